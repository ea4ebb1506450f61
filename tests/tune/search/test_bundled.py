import json
import pickle
from importlib.resources import files

import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.stats import loguniform
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_wine
from sklearn.ensemble import AdaBoostClassifier, HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from fastls import SMBOSearchCV, tune
from fastls.tune.experience._experience import experience_of, tables_of
from fastls.tune.experience.bundled import bundled_runs, log_cost
from fastls.tune.experience.runs._alignment import align
from fastls.tune.integrations.search._strategies import strategy_for
from fastls.tune.space._grids import as_alternatives
from fastls.tune.space._space import Space
from fastls.tune.strategies import History, Problem, make_strategy

FOLDER = files("fastls.tune.experience.bundled")
ABOUT = json.loads((FOLDER / "about.json").read_text("utf-8"))
N_DATASETS = len(ABOUT["datasets"])
CHOOSER = Pipeline([("scale", StandardScaler()), ("model", SVC())])
TABLES = {
    "svc": (SVC(), 288),
    "adaboost": (AdaBoostClassifier(), 108),
    "hist_gradient_boosting": (HistGradientBoostingClassifier(), 128),
    "classifiers": (CHOOSER, 288 + 108 + 128),
}
X, y = load_wine(return_X_y=True)
X = scale(X)


def usable_runs(estimator, grid=None):
    """How many runs of each data set reach the strategy."""
    space = Space(tune.space_for(estimator) if grid is None else as_alternatives(grid, "grid"))
    return len(align(bundled_runs(estimator, space), space).scores) / N_DATASETS


def test_the_files_are_small_credited_and_dated():
    assert sum(path.stat().st_size for path in FOLDER.rglob("*") if path.suffix in (".csv", ".json")) < 3e6
    assert N_DATASETS >= 40
    assert ABOUT["versions"]["scikit-learn"]
    for entry in ABOUT["datasets"].values():
        assert ABOUT["credits"][entry["credit"]]
        assert entry["rows"] <= 600
        # If this fails, tune.meta_features has changed: run bench.bundle.build again.
        assert list(entry["meta_features"]) == list(tune.meta_features(X, y))


@pytest.mark.parametrize("name", TABLES)
def test_every_run_is_in_the_space_and_the_space_suits_the_estimator(name):
    (estimator, count), past = TABLES[name], tune.Experience.bundled(name)
    frame, space = past.to_frame(), Space(past.space)
    assert frame.groupby("dataset").size().tolist() == [count] * N_DATASETS
    assert frame["score"].between(0, 1).all()
    rows = align(tables_of(past), space).rows
    assert len(rows) == len(frame)
    assert space.branches[0].holds(rows).all()
    study = tune.Study(past.space, maximize=True, strategy="random", experience=past, seed=0)
    for _ in range(12):
        model = clone(estimator).set_params(**study.ask().params)
        (model[-1] if isinstance(model, Pipeline) else model)._validate_params()
    assert len(pickle.loads(pickle.dumps(past))) == len(past)


def test_loads_share_no_estimator():
    tune.Experience.bundled("classifiers").space["model"].values[0].set_params(C=7)
    assert tune.Experience.bundled("classifiers").space["model"].values[0].C == 1


@pytest.mark.parametrize(
    ("name", "error"), [("svm", ValueError), ("../about", ValueError), (SVC(), TypeError)]
)
def test_an_unknown_name_lists_the_known(name, error):
    with pytest.raises(error, match="'svc', 'adaboost'"):
        tune.Experience.bundled(name)


@pytest.mark.parametrize(
    ("estimator", "count"),
    [*list(TABLES.values())[:2], (AdaBoostClassifier(DecisionTreeClassifier(criterion="entropy")), 108)],
)
@pytest.mark.parametrize("depth", [0, 1, 2])
def test_estimators_are_recognised_at_the_end_of_pipelines(estimator, count, depth):
    for _ in range(depth):
        estimator = make_pipeline(StandardScaler(), estimator)
    assert set(tune.space_for(estimator)) <= set(estimator.get_params())
    assert usable_runs(estimator) == count


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (SVR(), {"C": [1, 2]}),
        (SVC(kernel="precomputed"), {"C": [1, 2]}),
        (SVC(kernel=np.dot), {"C": [1, 2]}),
        (SVC(kernel="sigmoid"), {"C": [1, 2]}),
        (SVC(), {"tol": [0.1, 0.01]}),
        (AdaBoostClassifier(LogisticRegression()), {"n_estimators": [2, 5]}),
        (Pipeline([("svc", SVC()), ("last", "passthrough")]), {"svc__C": [1, 2]}),
        (CHOOSER, {"model": [LogisticRegression()], "model__C": [1, 2]}),
        (CHOOSER, {"model": [LogisticRegression(), SVC()], "model__C": [1, 2]}),
    ],
)
def test_other_models_get_no_experience(estimator, grid):
    assert bundled_runs(estimator, Space(as_alternatives(grid, "grid")), is_grid=True) == []


WIDE = loguniform(1e-5, 1e4)


@pytest.mark.parametrize(
    ("estimator", "grid", "count"),
    [
        (SVC(), {"C": WIDE, "gamma": WIDE}, 12 * 14),
        (SVC(), {"C": WIDE}, 12),
        (SVC(), {"C": WIDE, "gamma": ["scale", "auto"], "kernel": ["linear", "rbf"]}, 12 * 3),
        (SVC(), {"C": WIDE, "gamma": ["scale", 1]}, 12 * 2),
        (SVC(C=1000), {"gamma": WIDE}, 14),
        (SVC(kernel="linear"), {"C": WIDE}, 12),
        (SVC(), {"C": tune.Float(100, 1000), "gamma": WIDE}, 14),
        (SVC(), {"C": [1, 4], "kernel": ["linear", "poly"]}, 3 * 2),
        (SVC(), {"C": WIDE, "gamma": WIDE, "kernel": ["linear", "rbf"]}, 12 * 15),
        (SVC(), [{"C": WIDE, "kernel": ["linear"]}, {"C": WIDE, "gamma": WIDE, "kernel": ["rbf"]}], 12 * 15),
        (AdaBoostClassifier(), {"n_estimators": [2, 1000]}, 12),
        (AdaBoostClassifier(DecisionTreeClassifier()), {"estimator__max_depth": [1, 2, 3]}, 3),
        (HistGradientBoostingClassifier(), {"learning_rate": WIDE}, 128),
        (CHOOSER, tune.Experience.bundled("classifiers").space, 288 + 108 + 128),
        (CHOOSER, [{"model": [SVC()], "model__C": WIDE}, {"model": [AdaBoostClassifier()]}], 12 + 1),
    ],
)
def test_the_runs_are_cut_to_the_users_space(estimator, grid, count):
    assert usable_runs(estimator, grid) == count


@pytest.mark.parametrize(
    ("gamma", "dataset", "nearest"), [(3, "pima", 2), ("scale", "pima", 0.1), ("scale", "haberman", 0.5)]
)
def test_a_fixed_value_picks_the_nearest_runs(gamma, dataset, nearest):
    cut = experience_of(bundled_runs(SVC(gamma=gamma), Space({"C": tune.Float(0.01, 100)}))).to_frame()
    full = tune.Experience.bundled("svc").to_frame()
    expected = full[(full["dataset"] == dataset) & (full["gamma"] == nearest)]
    assert cut[cut["dataset"] == dataset]["score"].tolist() == expected["score"].tolist()


def test_the_first_suggestion_is_good_with_no_set_up():
    estimator = make_pipeline(StandardScaler(), SVC())
    for seed in range(3):
        search = SMBOSearchCV(estimator, n_iter=2, cv=3, random_state=seed).fit(X, y)
        assert search.cv_results_["mean_test_score"][1] > 0.95


def test_stored_runs_join_the_bundled(tmp_path):
    search = SMBOSearchCV(SVC(), n_iter=2, cv=2, strategy="random", storage=tmp_path / "runs.db", name="mine")
    names = search.fit(X, y).fit(X, y).study_._engine.problem.past.names
    assert list(names) == [*ABOUT["datasets"], "mine"]


def test_the_space_is_supplied_without_the_experience():
    search = SMBOSearchCV(SVC(), n_iter=2, cv=2, experience=None).fit(X, y)
    assert search.study_._engine.problem.past is None
    assert {"kernel", "C"} <= set(search.best_params_)


@pytest.mark.parametrize(
    ("name", "estimator"),
    [
        ("lightgbm", LGBMRegressor()),
        ("lightgbm", make_pipeline(StandardScaler(), LGBMClassifier(min_data_in_leaf=5))),
        ("lightgbm", TransformedTargetRegressor(make_pipeline(StandardScaler(), LGBMRegressor()))),
        ("xgboost", XGBClassifier()),
        ("xgboost", make_pipeline(StandardScaler(), CalibratedClassifierCV(XGBClassifier(eta=0.1)))),
        ("hist_boosting", HistGradientBoostingClassifier()),
        ("random_forest", RandomForestRegressor()),
    ],
)
def test_every_run_on_the_large_tables_reaches_the_search(name, estimator):
    about, past = (
        json.loads((FOLDER / "ensembles" / "about.json").read_text("utf-8")),
        tune.Experience.bundled(name),
    )
    tables = about["datasets"].values()
    assert len(past.datasets) == len(tables) >= 50
    assert 0.4 < np.mean([table["task"] == "regression" for table in tables]) < 0.6
    assert all(list(table["meta_features"]) == list(tune.meta_features(X, y)) for table in tables)
    space = Space(tune.space_for(estimator))
    aligned = align(bundled_runs(estimator, space), space)
    assert len(aligned.scores) == len(past)
    assert space.branches[0].holds(aligned.rows).all()
    # They are losses, and strategies take higher to be better.
    assert (aligned.scores < 0).all()


def test_runs_at_their_best_round_are_translated_for_a_space_of_ones_own():
    rate = {"learning_rate": tune.Float(1e-6, 10, log=True)}
    spaces = Space(rate), Space(rate | {"n_estimators": tune.Int(1, 1000)})
    fixed, searched = (align(bundled_runs(LGBMRegressor(n_estimators=50), s), s).rows for s in spaces)
    np.testing.assert_allclose(fixed[:, 0] * 50, searched[:, 0] * searched[:, 1])


@pytest.mark.parametrize(
    "edits",
    [
        {"learning_rate": tune.Float(0.001, 0.01, log=True)},
        {
            "num_leaves": tune.Int(500, 900),
            "extra_trees": tune.Choice([False]),
            "subsample": tune.Choice([1.0]),
        },
        {
            name: tune.Float(0.5, 0.6)
            for name in ("learning_rate", "colsample_bytree", "subsample", "reg_lambda")
        }
        | {name: tune.Int(20, 25) for name in ("num_leaves", "min_child_samples")},
    ],
)
def test_no_edit_of_the_bounds_loses_a_run(edits):
    space = Space(tune.space_for(LGBMRegressor()) | edits)
    past = align(bundled_runs(LGBMRegressor(), space), space)
    assert len(past.scores) == len(tune.Experience.bundled("lightgbm"))
    assert space.branches[0].holds(past.rows).all()


def test_words_in_place_of_numbers_lose_no_run():
    space = Space(tune.space_for(RandomForestRegressor()) | {"max_features": tune.Choice(["sqrt", None])})
    past = align(bundled_runs(RandomForestRegressor(), space), space)
    assert len(past.scores) == len(tune.Experience.bundled("random_forest"))


def test_the_first_trials_are_quicker_than_if_time_were_ignored():
    model = LGBMRegressor()
    space = Space(tune.space_for(model))
    problem, cost = Problem(space, None, align(bundled_runs(model, space), space)), log_cost(model, space)
    totals = []
    for strategy in make_strategy("auto", problem), strategy_for(model, problem, []):
        history = History(space)
        for number in range(7):
            labels = strategy.propose(history, np.random.default_rng(number))
            history.record(number, labels, "complete", -1 - labels["learning_rate"] / 100)
        totals.append(np.exp(cost(space.features(history.rows))).sum())
    assert totals[1] < 0.7 * totals[0]


def test_a_run_within_the_bounds_keeps_its_loss_and_a_moved_one_follows_its_neighbours():
    model, whole = LGBMRegressor(), tune.Experience.bundled("lightgbm").to_frame()
    space = Space(tune.space_for(model) | {"min_child_samples": tune.Int(2, 10)})
    moved = experience_of(bundled_runs(model, space)).to_frame()["score"] / whole["score"]
    np.testing.assert_allclose(moved[whole["min_child_samples"] <= 10], 1)
    # Large leaves are worse on average, and much worse on some tables.
    large = moved[whole["min_child_samples"] > 60]
    assert large.min() < 0.9 < large.mean() < 1
