import pickle
import warnings

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_iris
from sklearn.exceptions import FitFailedWarning
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold, HalvingGridSearchCV, KFold
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from fastls import SMBOSearchCV, tune
from fastls.tune.space._grids import as_alternatives

X, y = load_iris(return_X_y=True)
GROUPS, WEIGHTS = np.arange(150) % 5, 1.0 + np.arange(150) % 7
TREE = DecisionTreeClassifier(random_state=0)
DEPTHS = {"max_depth": [1, 2, None]}


def assert_as_grid_search(estimator, grid, data=(X, y), fit=None, **options):
    options = {"cv": 2} | options
    ours = SMBOSearchCV(estimator, param_grid=grid, strategy="grid", **options).fit(*data, **fit or {})
    theirs = GridSearchCV(estimator, grid, **options).fit(*data, **fit or {})
    assert ours.cv_results_.keys() == theirs.cv_results_.keys()
    for key, values in theirs.cv_results_.items():
        if not key.endswith("_time"):
            np.testing.assert_array_equal(ours.cv_results_[key], values, err_msg=key)
    for name in ("best_params_", "best_score_", "best_index_", "n_splits_", "multimetric_"):
        assert getattr(ours, name, "none") == getattr(theirs, name, "none")
    return ours


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scoring": "neg_log_loss", "return_train_score": True},
        {"scoring": ["accuracy", "f1_macro"], "refit": "f1_macro"},
        {"scoring": ["accuracy", "f1_macro"], "refit": False},
        {"scoring": lambda model, X, y: {"a": model.score(X, y), "b": 0}, "refit": "a"},
        {"refit": lambda results: 0},
        {"cv": GroupKFold(2), "fit": {"groups": GROUPS, "sample_weight": WEIGHTS}},
        {"cv": list(KFold(2, shuffle=True, random_state=0).split(X))},
    ],
)
def test_results_equal_a_grid_searchs(options):
    assert_as_grid_search(TREE, DEPTHS, **options)


@pytest.mark.parametrize(
    "grid",
    [
        {},
        [{}, DEPTHS],
        {"max_features": [1, 1.0]},
        [{"max_features": [1]}, {"max_features": [1.0]}],
        {"max_depth": range(1, 3)},
        {"class_weight": [{0: 1, 1: 9, 2: 1}, None]},
    ],
)
def test_grids_of_every_kind(grid):
    assert_as_grid_search(TREE, grid)


def test_text_no_target_and_precomputed_kernels():
    texts = ["good film", "bad film", "good book", "bad book"] * 3
    assert_as_grid_search(
        make_pipeline(CountVectorizer(), MultinomialNB()),
        {"countvectorizer__ngram_range": [(1, 1), (1, 2)]},
        (texts, [0, 1] * 6),
    )
    assert_as_grid_search(KernelDensity(), {"bandwidth": [0.5, 2]}, (X,))
    assert_as_grid_search(SVC(kernel="precomputed"), {"C": [0.01, 1]}, (X @ X.T, y))


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error", ["r2", "neg_mean_squared_error"]])
@pytest.mark.parametrize("form", ["list", "pandas", "polars", "coo"])
def test_rows_and_their_weights_of_every_form(form, scoring):
    data = {
        "list": (X.tolist(), y.tolist(), WEIGHTS.tolist()),
        "pandas": (
            pd.DataFrame(X, 500 - np.arange(150)),
            pd.Series(y),
            pd.Series(WEIGHTS, np.arange(150) + 9),
        ),
        "polars": (pl.DataFrame(X), pl.Series(y), pl.Series(WEIGHTS)),
        "coo": (sparse.coo_matrix(X), y, WEIGHTS),
    }[form]
    options = {"scoring": scoring, "refit": False, "cv": KFold(2, shuffle=True, random_state=0)}
    assert_as_grid_search(Ridge(), {"alpha": [1, 9]}, data[:2], {"sample_weight": data[2]}, **options)


def test_a_metric_without_weights_and_a_metric_that_fails():
    def unweighted(model, X, y):
        return 1 / (model.max_depth - 1)

    with pytest.warns(UserWarning) as caught:
        search = SMBOSearchCV(TREE, {"max_depth": [1, 2]}, scoring=unweighted, cv=2)
        search.fit(X, y, sample_weight=WEIGHTS)
    assert search.best_params_ == {"max_depth": 2}
    for part in ("does not support sample_weight", "ZeroDivisionError", "non-finite"):
        assert any(part in str(warning.message) for warning in caught)


def test_the_warnings_of_a_search_point_at_the_call():
    runs = {"dataset": ["a"] * 3, "max_depth": [1, 2, 9], "score": [1, 2, 3]}
    past = tune.Experience.from_frame(runs, maximize=True)
    search = SMBOSearchCV(TREE, {"max_depth": [1, 2]}, experience=past, scoring=lambda *_: np.nan, cv=2)
    with pytest.warns(UserWarning) as caught:
        search.fit(X, y)
    assert any("past runs" in str(warning.message) for warning in caught)
    assert {warning.filename for warning in caught} == {__file__}


def test_a_later_fit_leaves_nothing_of_an_earlier_one():
    search = SMBOSearchCV(TREE, DEPTHS, cv=2).fit(X, y)
    assert not hasattr(search.set_params(refit=False).fit(X, y), "best_estimator_")


@pytest.mark.parametrize("jobs", [1, 2])
def test_pruning_skips_the_later_folds_of_the_hopeless_and_keeps_the_winner(jobs):
    data, grid = load_diabetes(return_X_y=True), {"alpha": [0.01, 0.1, 1, 1e2, 0.03, 1e3]}
    with joblib.parallel_config("threading"):
        search = SMBOSearchCV(Ridge(), grid, strategy="grid", prune=True, n_jobs=jobs).fit(*data)
    whole, results = GridSearchCV(Ridge(), grid).fit(*data), search.cv_results_
    assert (search.best_params_, search.best_score_) == (whole.best_params_, whole.best_score_)
    pruned = np.array([trial.state == "pruned" for trial in search.study_.trials])
    assert pruned[[2, 3, 5]].all()
    assert np.isnan(results[f"split{jobs}_test_score"][[3, 5]]).all()
    assert (results["rank_test_score"][pruned] > results["rank_test_score"][~pruned].max()).all()
    np.testing.assert_array_equal(results["split0_test_score"], whole.cv_results_["split0_test_score"])
    np.testing.assert_array_equal(np.isnan(results["mean_test_score"]), pruned)


@pytest.mark.parametrize("routing", [False, True])
def test_callbacks_see_the_tasks_of_a_grid_search(routing):
    base = pytest.importorskip("sklearn.callback").FitCallback

    class Recorder(base):
        def __init__(self):
            self.seen = []

        def setup(self, estimator, context):
            self.seen.append("setup")

        def teardown(self, estimator, context):
            self.seen.append("teardown")

        def on_fit_task_begin(self, estimator, context, *, X=None):
            self.seen.append((context.task_name, context.task_id, context.max_subtasks))

        def on_fit_task_end(self, estimator, context):
            self.seen.append((context.task_name, context.task_id))

    ours, theirs = Recorder(), Recorder()
    with sklearn.config_context(enable_metadata_routing=routing):
        tree = clone(TREE)
        if routing:
            tree.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        for kind, recorder in (SMBOSearchCV, ours), (GridSearchCV, theirs):
            kind(tree, DEPTHS, cv=2).set_callbacks(recorder).fit(X, y, sample_weight=WEIGHTS)
    assert ours.seen == theirs.seen


def test_callbacks_get_the_weights_that_they_request():
    callback = pytest.importorskip("sklearn.callback")
    if not hasattr(callback.FitCallback, "get_metadata_routing"):
        pytest.skip("callbacks make requests since scikit-learn 1.10")

    class Weigher(callback.FitCallback):
        def on_fit_task_begin(self, estimator, context):
            pass

        def on_fit_task_end(self, estimator, context, *, sample_weight=None):
            if sample_weight is not None:
                totals[type(estimator)].append(sample_weight.sum())

    totals = {SMBOSearchCV: [], GridSearchCV: []}
    with sklearn.config_context(enable_metadata_routing=True):
        tree = clone(TREE).set_fit_request(sample_weight=False).set_score_request(sample_weight=False)
        for kind in totals:
            weigher = Weigher().set_on_fit_task_end_request(sample_weight=True)
            kind(tree, DEPTHS, cv=2).set_callbacks(weigher).fit(X, y, sample_weight=WEIGHTS)
    assert totals[SMBOSearchCV] == totals[GridSearchCV] != []


def test_metadata_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        tree = clone(TREE).set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        assert_as_grid_search(
            tree, DEPTHS, fit={"groups": GROUPS, "sample_weight": WEIGHTS}, cv=GroupKFold(2)
        )


@pytest.mark.filterwarnings("ignore:One or more of the")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"error_score": 0, "return_train_score": True},
        {"scoring": ["accuracy", "f1_macro"], "refit": "accuracy"},
        {"scoring": lambda model, X, y: {"a": model.score(X, y)}, "refit": "a"},
    ],
)
def test_failed_candidates_are_reported_as_in_a_grid_search(options):
    with pytest.warns(FitFailedWarning, match="4 fits failed out of a total of 8") as caught:
        search = assert_as_grid_search(TREE, {"max_depth": [-1, 1, 2, -2]}, **options)
    assert sum(warning.category is FitFailedWarning for warning in caught) == 2
    assert [trial.state for trial in search.study_.trials] == ["failed", "complete", "complete", "failed"]
    assert "'max_depth' parameter" in search.study_.trials[0].error


@pytest.mark.parametrize("error_score", [np.nan, "raise"])
def test_a_search_that_fails_raises_the_cause_and_keeps_the_last_fit(error_score):
    search = SMBOSearchCV(TREE, DEPTHS, cv=2, error_score=error_score, strategy="random").fit(X, y)
    study = search.study_
    with pytest.raises(ValueError, match="'max_depth' parameter"):
        search.set_params(space={"max_depth": [-1, -2]}, cv=3).fit(X, y)
    assert (search.study_, search.n_splits_) == (study, 2)


@pytest.mark.parametrize("cv", [lambda: KFold(2, shuffle=True), lambda: KFold(2, shuffle=True).split(X)])
def test_every_candidate_gets_the_same_folds(cv):
    search = SMBOSearchCV(Ridge(), {"max_iter": [10, 20, 30]}, cv=cv(), strategy="random").fit(X, y)
    assert len(set(search.cv_results_["split0_test_score"])) == 1


def test_spare_jobs_run_several_candidates_at_a_time():
    with joblib.parallel_config("threading"):
        search = assert_as_grid_search(TREE, {"max_depth": [1, 2, 3, 4, 5]}, n_jobs=4)
    assert [trial.score for trial in search.study_.trials] == search.cv_results_["mean_test_score"].tolist()


class Coin:
    def rvs(self, random_state):
        return ["heads", "tails"][random_state.randint(2)]


def test_distributions_keep_their_range_scale_and_type():
    given = {
        "a": stats.loguniform(1, 9),
        "b": stats.randint(2, 5),
        "c": stats.uniform(0, 4),
        "d": stats.expon(),
        "e": stats.poisson(3),
        "f": Coin(),
    }
    (space,) = as_alternatives(given, "space")
    assert (space["a"], space["b"]) == (tune.Float(1, 9, log=True), tune.Int(2, 4))
    assert 0 < space["c"].low < 1e-5 < 3.9999 < space["c"].high < 4
    assert np.mean(space["d"].values) == pytest.approx(1, rel=0.01)
    assert {type(value) for value in space["e"].values} == {int}
    assert set(space["f"].values) == {"heads", "tails"}


def test_a_seed_repeats_and_a_pickle_predicts():
    search = SMBOSearchCV(
        SVC(),
        param_distributions={"C": stats.expon(), "gamma": stats.loguniform(0.01, 1)},
        n_iter=5,
        cv=2,
        random_state=0,
    )
    first, second = clone(search).fit(X, y), pickle.loads(pickle.dumps(search.fit(X, y)))
    assert first.cv_results_["params"] == second.cv_results_["params"]
    assert first.best_params_ == second.study_.best_params
    np.testing.assert_array_equal(first.decision_function(X), second.decision_function(X))


def test_a_space_chooses_the_steps_of_a_pipeline(tmp_path):
    svc, path = SVC(), tmp_path / "runs.db"
    space = {
        "scale": tune.Choice({"z": StandardScaler(), "unit": MinMaxScaler(), "none": "passthrough"}),
        "model": tune.Choice({"svc": svc, "tree": TREE}),
        "model__C": tune.Float(0.1, 10, log=True, when={"model": "svc"}),
        "model__max_depth": tune.Int(1, 4, when={"model": "tree"}),
    }
    pipeline = Pipeline([("scale", "passthrough"), ("model", RidgeClassifier())])
    search = SMBOSearchCV(pipeline, space, n_iter=10, cv=2, random_state=0, storage=path).fit(X, y)
    assert {
        (p["model"] is svc, "model__C" in p, "model__max_depth" in p) for p in search.cv_results_["params"]
    } == {(True, True, False), (False, False, True)}
    assert search.score(X, y) > 0.9
    assert (svc.C, hasattr(svc, "classes_")) == (1.0, False)
    stored = tune.Experience.open(path, model="DecisionTreeClassifier or SVC")
    assert set(stored.to_frame()["model"]) == {"svc", "tree"}
    again = tune.Study(
        space,
        maximize=True,
        strategy="random",
        experience=tune.Experience.from_search(search, dataset="iris"),
    )
    assert len(again._engine.problem.past.scores) == 10


def test_stored_fits_teach_later_ones_of_the_same_model_only(tmp_path):
    options = {"cv": 2, "storage": tmp_path / "runs.db", "name": "iris", "strategy": "random"}
    SMBOSearchCV(RidgeClassifier(), {"alpha": [1, 2, 99]}, **options).fit(X, y)
    other = SMBOSearchCV(MultinomialNB(), {"alpha": [1, 2]}, **options).fit(X, y)
    same = SMBOSearchCV(
        make_pipeline(StandardScaler(), RidgeClassifier()), {"ridgeclassifier__alpha": [1, 2]}, **options
    ).fit(X, y)
    past = same.study_._engine.problem.past
    assert other.study_._engine.problem.past is None
    assert (past.names, sorted(past.rows[:, 0]), past.meta_features["n_classes"]) == (["iris"], [1, 2], [3])
    assert tune.Experience.open(options["storage"], model="RidgeClassifier").datasets == ["iris", "iris #3"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "space is needed"),
        ({"space": DEPTHS, "param_grid": DEPTHS}, "only one"),
        ({"param_grid": {"max_depth": 3}}, r"param_grid\['max_depth'\]"),
        ({"space": {"max_depth": []}}, "at least one value"),
        ({"space": {"depth": [1]}}, "Invalid parameter 'depth'"),
        ({"space": DEPTHS, "n_iter": 0}, "n_iter"),
        ({"space": DEPTHS, "prune": "yes"}, "prune"),
        ({"space": DEPTHS, "error_score": "ignore"}, "error_score"),
        ({"space": DEPTHS, "scoring": ["accuracy", "f1_macro"]}, "refit"),
        ({"space": DEPTHS, "scoring": lambda model, X, y: {"a": 1}}, "refit"),
        ({"space": DEPTHS, "scoring": lambda model, X, y: "good"}, "must return a number"),
        ({"space": DEPTHS, "cv": []}, "no splits"),
        ({"space": DEPTHS, "experience": "svc"}, "experience"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        SMBOSearchCV(TREE, strategy="random", **options).fit(X, y)


def test_experience_from_searches():
    search = GridSearchCV(TREE, DEPTHS, cv=2, scoring=["accuracy", "neg_log_loss"], refit=False)
    with pytest.raises(ValueError, match="fitted"):
        tune.Experience.from_search(search, dataset="iris")
    with pytest.raises(ValueError, match="neg_log_loss"):
        tune.Experience.from_search(search.fit(X, y), dataset="iris")
    frame = tune.Experience.from_search(search, dataset="iris", score="accuracy").to_frame()
    assert frame["max_depth"].tolist() == [1, 2, None]
    assert frame["score"].tolist() == search.cv_results_["mean_test_accuracy"].tolist()
    halving = HalvingGridSearchCV(TREE, DEPTHS, cv=2, random_state=0).fit(X, y)
    assert len(tune.Experience.from_search(halving, dataset="iris")) == 3 < sum(halving.n_candidates_)
    if not hasattr(halving, "all_cv_results_"):  # As scikit-learn 1.10 leaves it.
        rounds = halving.all_cv_results_ = halving.cv_results_
        halving.cv_results_ = {key: values[3:] for key, values in rounds.items()}
        assert len(tune.Experience.from_search(halving, dataset="iris")) == 3


@pytest.mark.parametrize("values", [[0.01, 0.1, 0.5], [1, 4, 9]])
def test_a_discrete_distribution_keeps_its_values_and_their_type(values):
    (space,) = as_alternatives({"a": stats.rv_discrete(values=(values, [0.2, 0.3, 0.5]))}, "space")
    assert list(map(repr, space["a"].values)) == list(map(repr, values))


@pytest.mark.parametrize(
    ("estimator", "options"), [(Ridge(), {}), (RidgeClassifier(), {"error_score": "raise"})]
)
def test_check_estimator(estimator, options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = check_estimator(
            SMBOSearchCV(estimator, {"alpha": [0.1, 1.0]}, cv=2, **options), on_fail=None
        )
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


UNDESCRIBED = tune.Experience.from_frame(
    {"data": ["a", "a"], "alpha": [1, 1], "score": [0, 1]}, dataset="data", score="score", maximize=True
)


@pytest.mark.parametrize(
    "wrong",
    [{"strategy": "best"}, {"strategy": 3}, {"experience": [1]}, {"random_state": -1}, {"n_iter": 0}]
    + [{"strategy": name, "experience": UNDESCRIBED} for name in ("smac", "scot", "mkl-gp")],
)
def test_a_refused_search_leaves_its_name_free(tmp_path, wrong):
    options = {"cv": 2, "storage": tmp_path / "runs.db", "name": "iris", "strategy": "random"}
    with pytest.raises((TypeError, ValueError), match=next(iter(wrong))):
        SMBOSearchCV(RidgeClassifier(), {"alpha": [1]}, **options | wrong).fit(X, y)
    SMBOSearchCV(RidgeClassifier(), {"alpha": [1]}, **options).fit(X, y)
    assert tune.Experience.open(options["storage"]).datasets == ["iris"]
