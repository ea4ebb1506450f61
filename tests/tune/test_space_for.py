"""Searches with no space: which estimators have one, and the rounds of boosting."""

import pickle
import subprocess
import sys
from functools import wraps

import numpy as np
import pandas as pd
import pytest
import sklearn
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_diabetes, make_classification
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC, SVR
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier, XGBRegressor, XGBRFClassifier

import fastls
from fastls import SMBOSearchCV, tune
from fastls.tune.integrations import _boosting

X, Y = load_diabetes(return_X_y=True)
X, Y = X[:240] * 20, Y[:240] / 100
CLASSES = (Y > 1.4).astype(int)
FOLDS = KFold(2, shuffle=True, random_state=0)
LIGHT = {"n_jobs": 1, "verbose": -1, "random_state": 0}
CAT = {
    "thread_count": 1,
    "verbose": False,
    "allow_writing_files": False,
    "iterations": 20,
    "border_count": 16,
}
BOOSTERS = [
    (LGBMRegressor(**LIGHT), "n_estimators"),
    (LGBMClassifier(**LIGHT), "n_estimators"),
    (XGBRegressor(n_jobs=1), "n_estimators"),
    (XGBClassifier(n_jobs=1), "n_estimators"),
    (CatBoostRegressor(**CAT), "iterations"),
    (CatBoostClassifier(**CAT), "iterations"),
    (ensemble.HistGradientBoostingRegressor(random_state=0, max_iter=20), "max_iter"),
    (ensemble.HistGradientBoostingClassifier(random_state=0, max_iter=20), "max_iter"),
]


@pytest.fixture(autouse=True)
def _one_thread():
    with threadpool_limits(1):
        yield


def searched(model, X=X, y=None, fit=None, **options):
    y = (CLASSES if is_classifier(model) else Y) if y is None else y
    options = {
        "n_iter": 3,
        "cv": FOLDS,
        "random_state": 0,
        "error_score": "raise",
        "experience": None,
    } | options
    return SMBOSearchCV(model, **options).fit(X, y, **fit or {})


def assert_plain_fits_score_the_same(search, X=X, y=None, fit=None):
    y = (CLASSES if is_classifier(search) else Y) if y is None else y
    grid = [{name: [value] for name, value in params.items()} for params in search.cv_results_["params"]]
    options = {"scoring": search.scoring, "cv": FOLDS, "refit": False, "error_score": "raise"}
    plain = GridSearchCV(search.estimator, grid, **options).fit(X, y, **fit or {}).cv_results_
    for key in (key for key in plain if key.startswith("split")):
        assert_allclose(search.cv_results_[key], plain[key], rtol=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model",
    [
        ensemble.RandomForestClassifier(5, random_state=0),
        ensemble.RandomForestRegressor(5, bootstrap=False, random_state=0),
        ensemble.ExtraTreesClassifier(5, random_state=0),
        ensemble.ExtraTreesRegressor(5, random_state=0),
        LogisticRegression(),
        make_pipeline(StandardScaler(), make_pipeline(SVC())),
        SVR(),
        SVR(kernel="linear"),
        KNeighborsClassifier(metric="cosine"),
        KNeighborsRegressor(),
        MLPClassifier(max_iter=5, random_state=0),
        MLPRegressor(max_iter=5, solver="lbfgs", random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_estimator_as_given_is_the_first_trial(model, tmp_path):
    search = searched(model, storage=tmp_path / "runs.db")
    as_given = cross_val_score(model, X, CLASSES if is_classifier(model) else Y, cv=FOLDS).mean()
    scores, own = search.cv_results_["mean_test_score"], model.get_params()
    assert scores[0] == as_given <= search.best_score_
    assert all(own[name] == value for name, value in search.cv_results_["params"][0].items())
    assert set(search.cv_results_["params"][1]) <= set(tune.space_for(model)) <= set(own)
    for study in (
        search.study_,
        pickle.loads(pickle.dumps(search)).study_,
        tune.Study.load(search.storage, "search"),
    ):
        assert [trial.score for trial in study.trials] == scores.tolist()
        assert len(study.to_frame()) == 3


@pytest.mark.parametrize(
    "model",
    [fastls.MatrixFactorization(), *map(fastls.Recommender, ["auto", "ease", "als"])],
    ids=repr,
)
def test_our_recommenders_have_spaces(model):
    pairs = np.random.default_rng(0).integers(0, 40, (900, 2))
    search = searched(model, pairs, 1.0 + pairs.sum(axis=1) % 5, n_iter=5, cv=fastls.LeaveLastOut(2))
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    if getattr(model, "method", "auto") != "auto":
        assert search.best_estimator_.method == model.method


@pytest.mark.filterwarnings("ignore:`XGBRFClassifier` is deprecated")
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (Ridge, {}),
        (LogisticRegressionCV, {}),
        (XGBRFClassifier, {}),
        (LGBMRegressor, {"boosting_type": "dart"}),
        (XGBRegressor, {"booster": "gblinear"}),
    ],
)
def test_any_other_estimator_is_told_what_has_a_space(kind, settings):
    model = kind(**settings)
    with pytest.raises(
        ValueError, match=r"(?s)space is needed.*LightGBM.*Recommender.*\"step__alpha\": tune"
    ):
        tune.space_for(sklearn.pipeline.Pipeline([("step", model)]))
    with pytest.raises(TypeError, match="instance"):
        tune.space_for(type(model))


def test_no_library_is_imported_to_recognise_another():
    code = (
        "import sys, fastls; from sklearn.svm import SVR; fastls.SMBOSearchCV; fastls.tune.space_for(SVR());"
        "assert not {'lightgbm', 'xgboost', 'catboost'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("model", "rounds"), BOOSTERS, ids=lambda each: type(each).__name__)
def test_one_fit_a_fold_finds_the_rounds(model, rounds, monkeypatch):
    fits, fit = [], type(model).fit
    monkeypatch.setattr(
        type(model), "fit", wraps(fit)(lambda *given, **more: fits.append(1) or fit(*given, **more))
    )
    metrics = ["neg_log_loss", "roc_auc", "accuracy"] if is_classifier(model) else ["r2"]
    search = searched(model, scoring=metrics, refit=metrics[0], return_train_score=True)
    assert len(fits) == 3 * 2 + 1
    assert rounds not in search.study_.space
    assert search.best_estimator_.get_params()[rounds] == search.best_params_[rounds]
    assert_plain_fits_score_the_same(search)
    assert search.study_.trials[1].notes == {rounds: search.cv_results_["params"][1][rounds]}


@pytest.mark.parametrize(("model", "rounds"), BOOSTERS, ids=lambda each: type(each).__name__)
def test_far_fewer_or_far_more_rounds_are_worse(model, rounds):
    space = tune.space_for(model)
    # On so few rows, large leaves or random splits would give a curve that is all noise.
    space |= {name: [5] for name in space if name.startswith("min_")}
    space |= {name: [False] for name in space if name == "extra_trees"}
    y, scoring = (CLASSES, "neg_log_loss") if is_classifier(model) else (Y, "neg_mean_squared_error")
    search = searched(model, space=space | {"learning_rate": [0.2]}, n_iter=1, scoring=scoring)
    for other in search.best_params_[rounds] // 3, search.best_params_[rounds] * 5:
        worse = clone(search.best_estimator_).set_params(**{rounds: other})
        assert cross_val_score(worse, X, y, cv=FOLDS, scoring=scoring).mean() < search.best_score_


@pytest.mark.parametrize(
    "model", [model for model, _ in BOOSTERS[1::2]], ids=lambda model: type(model).__name__
)
@pytest.mark.parametrize("prune", [False, True])
def test_boosting_at_the_end_of_a_pipeline_with_weights_and_three_classes(model, prune, tmp_path):
    frame, y = pd.DataFrame(X).add_prefix("x"), np.digitize(Y, [1, 2])
    pipeline = make_pipeline(
        StandardScaler(), make_pipeline(FunctionTransformer(np.exp), model), memory=str(tmp_path)
    )
    fit = {f"pipeline__{type(model).__name__.lower()}__sample_weight": 1.0 + np.arange(len(y)) % 3}
    search = searched(
        pipeline.set_output(transform="pandas"), frame, y, fit, scoring="neg_log_loss", prune=prune, n_iter=2
    )
    assert_plain_fits_score_the_same(search, frame, y, fit)


def test_routed_weights_reach_a_booster_in_a_pipeline():
    with sklearn.config_context(enable_metadata_routing=True):
        booster = clone(BOOSTERS[6][0]).set_fit_request(sample_weight=True)
        scoring = get_scorer("r2").set_score_request(sample_weight=True)
        model = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), booster)
        fit = {"sample_weight": 1.0 + np.arange(len(Y)) % 3}
        assert_plain_fits_score_the_same(searched(model, fit=fit, scoring=scoring), fit=fit)


@pytest.mark.parametrize(
    "model",
    [
        LGBMClassifier(**LIGHT),
        CatBoostClassifier(**CAT, cat_features=("kind",)),
        ensemble.HistGradientBoostingClassifier(random_state=0, max_iter=20),
    ],
    ids=lambda model: type(model).__name__,
)
def test_categorical_columns_missing_cells_and_classes_in_words(model):
    frame = pd.DataFrame(np.where(X > 1.5, np.nan, X)).add_prefix("x")
    frame["kind"] = pd.Categorical([f"k{row % 70}" for row in range(len(X))])
    y = pd.Series(np.where(CLASSES, "yes", "no"))
    assert_plain_fits_score_the_same(searched(model, frame, y), frame, y)


@pytest.mark.parametrize(
    "model",
    [
        LGBMClassifier(class_weight="balanced", **LIGHT),
        LGBMClassifier(class_weight={0: 1, 1: 20}, **LIGHT),
        LGBMClassifier(is_unbalance=True, **LIGHT),
        LGBMClassifier(scale_pos_weight=20, metric="auc", **LIGHT),
        XGBClassifier(scale_pos_weight=20, n_jobs=1),
        XGBClassifier(eval_metric="auc", n_jobs=1),
        ensemble.HistGradientBoostingClassifier(class_weight="balanced", max_iter=5),
        CatBoostClassifier(auto_class_weights="Balanced", **CAT),
        CatBoostClassifier(eval_metric="AUC", **CAT),
    ],
    ids=lambda model: type(model).__name__,
)
def test_class_weights_and_rising_metrics_do_not_stop_a_fit_at_once(model):
    data = make_classification(1500, 8, n_informative=5, weights=[0.95], random_state=0)
    space = tune.space_for(model) | {"learning_rate": tune.Choice([0.03])}
    (trial,) = searched(model, *data, space=space, n_iter=1, scoring="roc_auc").study_.trials
    assert min(trial.notes.values()) > 10


@pytest.mark.parametrize(
    "model", [model for model, _ in BOOSTERS[::2]], ids=lambda model: type(model).__name__
)
def test_the_units_of_the_target_do_not_stop_a_fit(model):
    large, small = (
        searched(model, y=Y * unit, n_iter=2).cv_results_["mean_test_score"][1] for unit in (1e4, 1e-2)
    )
    assert small == pytest.approx(large, abs=0.05)


@pytest.mark.filterwarnings("ignore:Found .* in params")
def test_other_names_and_stopping_rules_of_the_user_do_not_overrule_the_search():
    model = LGBMRegressor(num_iterations=7, min_data_in_leaf=100, feature_fraction=0.1, **LIGHT)
    search = searched(model)
    assert {"num_iterations", "min_data_in_leaf", "feature_fraction"} <= set(search.cv_results_["params"][1])
    assert_plain_fits_score_the_same(search)
    for model in (
        LGBMRegressor(early_stopping_rounds=1, **LIGHT),
        XGBRegressor(early_stopping_rounds=1, n_jobs=1),
    ):
        assert_plain_fits_score_the_same(searched(model, space=tune.space_for(model), n_iter=2))


def test_rounds_are_found_for_an_edited_space_but_not_for_ones_own():
    model = LGBMRegressor(n_estimators=9, **LIGHT)
    own = tune.space_for(model)
    for space, trees in [
        (own | {"num_leaves": [4], "reg_alpha": [0, 1]}, None),
        (own | {"n_estimators": [5]}, 5),
        (
            {
                name: [0.5] if name != "extra_trees" else [True]
                for name in ("learning_rate", "subsample", "extra_trees")
            },
            9,
        ),
    ]:
        found = searched(model, space=space, n_iter=1).best_estimator_.n_estimators
        assert found == trees or (trees is None and found > 9)


def test_an_estimator_with_more_rounds_may_use_them(monkeypatch):
    monkeypatch.setattr(_boosting, "MAX_ROUNDS", 3)
    for given, found in (1, 3), (6, 6):
        model = LGBMRegressor(n_estimators=given, **LIGHT)
        space = tune.space_for(model) | {"learning_rate": [0.02], "min_child_samples": [5]}
        assert searched(model, space=space, n_iter=1).best_params_["n_estimators"] == found


def test_verbose_names_what_is_overridden_and_the_libraries_stay_quiet(capfd):
    searched(LGBMRegressor(num_leaves=77, **LIGHT), verbose=1)
    lines = capfd.readouterr().out.splitlines()
    assert all(part in lines[1] for part in ("override", "num_leaves=77", "n_estimators=100"))
    assert [line[:3] for line in lines[2:]] == ["[0]", "[1]", "[2]"]
    for model in LGBMRegressor(n_jobs=1), XGBRegressor(n_jobs=1), CatBoostRegressor(thread_count=1):
        searched(model, space=tune.space_for(model), n_iter=1, refit=False)
    assert capfd.readouterr().out == ""


def test_boosted_folds_in_other_processes():
    model = BOOSTERS[7][0]
    apart, here = (searched(model, n_jobs=jobs, n_iter=2).cv_results_ for jobs in (2, 1))
    assert apart["params"] == here["params"]
    assert_allclose(apart["mean_test_score"], here["mean_test_score"])
