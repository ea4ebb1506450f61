"""One small object of each kind that can be stored, and what to ask of it.

The inputs and the questions are as frozen as the files: add to them, but change none.
"""

import math

import numpy as np
import pandas as pd

import fastls
from fastls import tune

_STEPS = np.arange(1.0, 25)
X = np.column_stack([np.sin(_STEPS), np.cos(_STEPS * 0.7) * 100, _STEPS % 5 + 1000])
Y = X @ [2, 0.03, 0] + np.sin(_STEPS**2)
NEW = X[:4] + 0.25
PAIRS = [(f"user {i % 7}", i * i % 11) for i in range(40)]
RATINGS = [1 + i * 7 % 5 for i in range(40)]


def space():
    return {
        "kind": tune.Choice(["plain", "deep"]),
        "rate": tune.Float(1e-3, 1, log=True),
        "depth": tune.Int(1, 9, step=2, when={"kind": "deep"}),
    }


def objective(params):
    return math.log10(params["rate"]) ** 2 + params.get("depth", 4)


def experience():
    rows = [(name, 10.0**-i, i + size) for name, size in (("small", 1), ("large", 2)) for i in range(4)]
    runs = dict(zip(("dataset", "rate", "score"), zip(*rows, strict=True), strict=True))
    features = {"small": {"size": 1}, "large": {"size": 2}}
    return tune.Experience.from_frame(runs | {"kind": ["plain"] * 8}, maximize=False, meta_features=features)


def study(**options):
    made = tune.Study(space(), maximize=False, meta_features={"size": 3}, seed=0, **options)
    made.optimize(objective, n_trials=4)
    made.tell(made.ask(), math.nan)
    made.add({"kind": "deep", "rate": 0.5, "depth": 1}, 1.25)
    return made


def training(params, trial):
    trial.notes["rounds"] = [trial.number, "é"]
    trial.set_constraint("size", params.get("depth", 0) - 3)
    for step in range(8):
        trial.report(objective(params) + 1 / (1 + step), step)
        if trial.number == 2 and step == 3:
            raise tune.Pruned
    return objective(params)


def study_with_reports(**options):
    made = tune.Study(space(), maximize=False, strategy="random", seed=0, **options)
    made.optimize(training, n_trials=4)
    made.enqueue({"kind": "plain", "rate": 0.25})
    return made


def study_of_two(**options):
    made = tune.Study(space(), maximize=[False, True], strategy="random", seed=0, **options)
    made.optimize(lambda params: (objective(params), -params["rate"]), n_trials=4)
    return made


def sampler():
    return tune.OptunaSampler(experience(), seed=0)


def search():
    alphas = {"alpha": tune.Float(0.01, 100, log=True)}
    return fastls.SMBOSearchCV(fastls.Ridge(), alphas, n_iter=3, cv=2, random_state=0).fit(X, Y)


def of_fit(fit):
    names = "coef", "intercept", "rss", "rank", "effective_dof", "n_rows", "stderr", "intercept_stderr"
    return [fit.predict(NEW), *(getattr(fit, name) for name in names)]


def of_summary(summary):
    names = "names", "coef", "stderr", "t", "p", "lower", "upper", "identified", "r2", "residual_dof"
    return [*(getattr(summary, name) for name in names), "intercept" in repr(summary)]


def sparse_fit():
    from scipy import sparse

    return fastls.ridge(sparse.eye(2100, format="csr"), np.sin(np.arange(2100.0)), 1.0, fit_intercept=True)


def frame():
    import pandas as pd

    kinds = pd.Categorical(list("abc") * 8)
    return pd.DataFrame({"x": X[:, 0], "z": X[:, 1], "kind": kinds, "shop": _STEPS // 4 % 6, "y": Y})


def formula_fit():
    return fastls.ols("y ~ x * kind + scale(z) | shop", frame(), cluster="shop")


def of_linear_model(model):
    return [model.predict(NEW), model.summary().r2, *of_fit(model.result_)]


def of_streamed_model(model):
    return of_linear_model(model) + of_linear_model(model.partial_fit(NEW, Y[:4]))


def of_net(model):
    summary = model.summary()
    return [model.predict(NEW), model.coef_, summary.names, summary.r2, model.result_.rss]


def of_validated_net(model):
    return [model.alpha_, model.alphas_, model.mse_path_, *of_net(model)]


def of_descent(model, y=Y):
    # A later version may take other steps, but it must be able to go on.
    return [model.predict(NEW), np.isfinite(model.partial_fit(X, y).predict(NEW))]


def of_recommender(model):
    found = [model.predict(PAIRS[:4]), *model.recommend("user 1", 2, exclude_seen=False)]
    found += model.similar_items(4, 2)
    model.partial_fit([("newcomer", 4), ("newcomer", 12)], [5, 1])
    return [*found, np.isfinite(model.predict([("newcomer", 12)])), model.user_ids_]


def ranking_model(method, pairs=PAIRS):
    return lambda: fastls.Recommender(method, n_factors=3, random_state=0).fit(pairs, RATINGS)


def of_ranking_model(model):
    found = [model.recommend(model.user_ids_, 2)[1], model.similar_items(model.item_ids_, 2)[1]]
    return [
        *found,
        model.method_,
        model.partial_fit([("newcomer", model.item_ids_[0])]).user_ids_.astype(str),
    ]


def timed_ranking_model():
    items = sorted({item for _, item in PAIRS})
    features = pd.DataFrame({"item": [*items, 99], "size": range(len(items) + 1), "title": "a film"})
    return fastls.Recommender(random_state=0).fit(
        PAIRS, times=np.arange(len(PAIRS)) // 3, item_features=features
    )


def of_timed_ranking_model(model):
    found = [model.recommend(model.user_ids_, 2, exclude_seen=False)[1], model.predict([("user 1", 99)])]
    return [*found, model.partial_fit([("newcomer", 99)], times=[50]).recommend("newcomer", 2)[1]]


def of_experience(past):
    return [len(past), past.datasets, *(past.to_frame()[name] for name in ("rate", "score"))]


def of_trial(trial):
    return [trial.number, trial.state, repr(sorted(trial.params.items())), trial.score, trial.error]


def of_study(stored):
    found = [stored.best_score, *(part for trial in stored.trials for part in of_trial(trial))]
    stored.optimize(objective, n_trials=1)
    return [*found, stored.trials[-1].number, stored.trials[-1].state]


def of_study_with_reports(stored):
    given = [repr([trial.state, trial.notes, trial.constraints]) for trial in stored.trials]
    reports = [pair for trial in stored.trials for pair in trial.reports.items()]
    return [given, reports, stored.best_trial.number, stored.ask().params["rate"]]


def of_sampler(stored):
    import optuna

    made = optuna.create_study(sampler=stored)
    made.optimize(lambda trial: trial.suggest_float("rate", 1e-3, 1, log=True), n_trials=2)
    return [trial.state.name for trial in made.trials]


# Each file's name, how its object is made, and the list of answers that it gives.
def separated_fit():
    data = frame().assign(y=np.rint(Y**2) * (_STEPS % 3 > 0), years=_STEPS)
    return fastls.glm("y ~ x + kind", data, "poisson", exposure="years", cluster="shop")


def of_glm(fit):
    means = np.nan_to_num(fit.predict(frame().assign(years=2)), nan=-1)
    return [means, fit.coef, fit.stderr[0], fit.deviance, fit.aic, fit.r2]


def of_generalised_model(model):
    return [model.predict(NEW), model.coef_, model.intercept_]


SPECIMENS = {
    "Fit-glm": (separated_fit, of_glm),
    "LogisticRegression": (lambda: fastls.LogisticRegression().fit(X, _STEPS % 3), of_generalised_model),
    "LogisticRegressionCV": (
        lambda: fastls.LogisticRegressionCV(Cs=2, cv=2).fit(X, Y > 0),
        of_generalised_model,
    ),
    "PoissonRegressor": (lambda: fastls.PoissonRegressor().fit(X, Y**2), of_generalised_model),
    "GammaRegressor": (lambda: fastls.GammaRegressor().fit(X, Y**2), of_generalised_model),
    "TweedieRegressor": (lambda: fastls.TweedieRegressor(power=1.5).fit(X, Y**2), of_generalised_model),
    "Fit": (
        lambda: fastls.ridge(X, np.c_[Y, Y**2], [0, 2], fit_intercept=True, sample_weight=_STEPS),
        of_fit,
    ),
    "Fit-wide": (
        lambda: fastls.ridge(np.sin(np.outer([1, 2, 3], _STEPS)), Y[:3], 1.0),
        lambda fit: [fit.predict([_STEPS]), fit.rank, fit.effective_dof],
    ),
    "Fit-iterative": (sparse_fit, lambda fit: [fit.coef[:4], fit.intercept, fit.rss, fit.n_rows]),
    "Fit-of-group": (
        lambda: fastls.grouped(X, Y, ["a", "b"] * 12, fit_intercept=True)[1],
        lambda fit: of_fit(fit) + of_summary(fit.summary()),
    ),
    "Fit-formula": (
        formula_fit,
        lambda fit: [fit.predict(frame()[:4]), fit.cov, fit.r2, *of_summary(fit.summary())],
    ),
    "Fit-instruments": (
        lambda: fastls.ols("y ~ 1 | shop[z] | x ~ I(x**3) + I(x**5)", frame(), cov="CRV3", cluster="shop"),
        lambda fit: [
            fit.predict(frame()[:4]),
            fit.stderr,
            fit.instrument_strength,
            fit.first_stages["x"].stderr,
        ],
    ),
    "Fit-one-factor": (
        lambda: fastls.ols("y ~ x | shop", frame(), cov="HC3"),
        lambda fit: [*fit.interval(frame()[:4]), fit.stderr],
    ),
    "Fit-formula-terms": (
        lambda: fastls.ols(
            "y ~ ns(x, df=2) + i(kind, z, ref='b') + C(shop, Sum) + np.clip(z, 0, _STEPS[1])", frame()
        ),
        lambda fit: [fit.predict(frame()[:4]), fit.aic, fit.marginal_effects(frame()).to_numpy()],
    ),
    "Fit-levels": (
        lambda: fastls.lstsq(frame()[["x", "kind"]], Y, fit_intercept=True),
        lambda fit: [fit.predict(frame()[["x", "kind"]][:4]), fit.feature_names, fit.stderr],
    ),
    "Fits-panel": (
        lambda: fastls.rolling(X[:, :1], np.c_[Y, Y**2], 3, groups=_STEPS % 2, missing="drop_each"),
        lambda fits: [fits.groups, fits.n_rows, fits.r2, fits.predict_rows(X[:, :1], lag=1)],
    ),
    "Summary": (lambda: fastls.ridge(X, np.c_[Y, Y**2], [0, 2], fit_intercept=True).summary(), of_summary),
    "Fits-path": (lambda: fastls.ridge_path(X, Y, [0, 3]), lambda fits: [fits.alphas, *of_fit(fits)]),
    "Fits-grouped": (
        lambda: fastls.grouped(X, Y, ["a", "b"] * 12, fit_intercept=True),
        lambda fits: [fits.groups, *of_fit(fits), fits[1].summary().r2],
    ),
    "Fits-rolling": (lambda: fastls.rolling(X[:8], Y[:8], 6), of_fit),
    "Moments": (
        lambda: fastls.Moments().update(X, Y),
        lambda moments: of_fit(moments.update(NEW, Y[:4]).solve(0.5, fit_intercept=True)),
    ),
    "LinearRegression": (lambda: fastls.LinearRegression().fit(X, Y), of_streamed_model),
    "Ridge": (
        lambda: fastls.Ridge(2.0).fit(X, Y),
        lambda model: [*model.predict(NEW, return_std=True), *of_streamed_model(model)],
    ),
    "RidgeCV": (
        lambda: fastls.RidgeCV().fit(X, Y),
        lambda model: [model.alpha_, model.cv_scores_, *of_linear_model(model)],
    ),
    "Ridge-positive": (
        lambda: fastls.Ridge(positive=True).fit(X, Y),
        lambda model: of_net(model) + of_net(model.partial_fit(NEW, Y[:4])),
    ),
    "Lasso": (lambda: fastls.Lasso(0.1).fit(X, Y), of_net),
    "ElasticNet": (lambda: fastls.ElasticNet(0.1).fit(X, Y), of_net),
    "LassoCV": (lambda: fastls.LassoCV(alphas=4).fit(X, Y), of_validated_net),
    "ElasticNetCV": (lambda: fastls.ElasticNetCV(l1_ratio=[0.5, 1], alphas=4).fit(X, Y), of_validated_net),
    "Fits-lasso": (
        lambda: fastls.elastic_net_path(X, Y, 4),
        lambda fits: [fits.alphas, fits.predict(NEW), fits.effective_dof, fits[2].summary().names],
    ),
    "BestSubset": (
        lambda: fastls.BestSubset().fit(X, Y),
        lambda model: [model.support_, model.rss_, *of_linear_model(model)],
    ),
    "Adaline": (lambda: fastls.Adaline(random_state=0).fit(X, Y), of_descent),
    "Perceptron": (
        lambda: fastls.Perceptron(n_epochs=5, random_state=0).fit(X, Y > 0),
        lambda model: [model.decision_function(NEW), *of_descent(model, Y > 0)],
    ),
    "FMLPRegressor": (
        lambda: fastls.FMLPRegressor((3, 2), n_factors=2, n_members=3, random_state=0).fit(X, Y),
        lambda model: [*model.predict(NEW, return_std=True), *of_descent(model)],
    ),
    "MatrixFactorization": (
        lambda: fastls.MatrixFactorization(3, random_state=0).fit(PAIRS, RATINGS),
        of_recommender,
    ),
    "Recommender": (ranking_model("als"), of_ranking_model),
    "Recommender-timed": (timed_ranking_model, of_timed_ranking_model),
    "MatrixFactorization-gibbs": (
        lambda: fastls.MatrixFactorization(3, solver="gibbs", n_epochs=3, random_state=0).fit(PAIRS, RATINGS),
        lambda model: model.predict(PAIRS[:4], return_std=True),
    ),
    "Recommender-primal": (ranking_model("ease"), of_ranking_model),
    "Recommender-dual": (ranking_model("ease", [pair[::-1] for pair in PAIRS]), of_ranking_model),
    "SMBOSearchCV": (
        search,
        lambda found: [found.predict(NEW), found.best_params_["alpha"], found.cv_results_["mean_test_score"]],
    ),
    "Choice": (lambda: space()["kind"], lambda loaded: [loaded == space()["kind"]]),
    "Float": (lambda: space()["rate"], lambda loaded: [loaded == space()["rate"]]),
    "Int": (lambda: space()["depth"], lambda loaded: [loaded == space()["depth"]]),
    "Experience": (experience, of_experience),
    "Study": (lambda: study(experience=experience()), of_study),
    "Study-reports": (study_with_reports, of_study_with_reports),
    "Study-objectives": (study_of_two, lambda stored: [[trial.score for trial in stored.best_trials]]),
    "Trial": (lambda: study(strategy="random").trials[0], of_trial),
    "Comparison": (
        lambda: tune.compare(
            experience(), {"rate": space()["rate"], "kind": space()["kind"]}, ["random"], 3, 2
        ),
        lambda found: [found.regret["random"], found.average_rank["random"], len(found.to_frame())],
    ),
    "OptunaSampler": (sampler, of_sampler),
}

DATABASE = "studies.sqlite"


def write_database(path):
    for name in "first", "second":
        study(strategy="random", storage=path, name=name, model="example")
    study_with_reports(storage=path, name="reports", model="network")
    study_of_two(storage=path, name="objectives", model="network")


def of_database(path):
    """It adds a trial to the file."""
    past = tune.Experience.open(path, model="example")
    found = of_experience(past) + of_study(tune.Study(space(), maximize=False, storage=path, name="first"))
    if "reports" in tune.studies(path):  # from the second schema on
        found += of_study_with_reports(tune.Study.load(path, "reports"))
    if "objectives" in tune.studies(path):  # from the third
        found += [[trial.score for trial in tune.Study.load(path, "objectives").best_trials]]
    return found


# A pickled study that has `storage`, and the file that it refers to.
ATTACHED, ATTACHED_DATABASE = "Study-attached", "attached.sqlite"


def attached_study(path):
    return study(strategy="random", storage=path, name="attached", model="example")


def of_attached_study(stored, path):
    """It adds a trial to the file."""
    return [*of_study(stored), len(tune.Study(space(), maximize=False, storage=path, name="attached").trials)]


def plain(answers):
    return [np.asarray(answer).tolist() for answer in answers]
