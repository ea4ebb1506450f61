"""The rounds of boosting, which a search finds from one fit of each fold."""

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
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import get_scorer
from sklearn.model_selection import FixedThresholdClassifier, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from xgboost import XGBClassifier, XGBRegressor

from fastls import tune
from fastls.tune.integrations.search._rounds import lowest_mean
from fastls.tune.models import _boosting
from tune.search.boosters import (
    BOOSTERS,
    CAT,
    CLASSES,
    FOLDS,
    LIGHT,
    WEIGHTS,
    X,
    Y,
    assert_plain_fits_score_the_same,
    quick_space,
    searched,
)


@pytest.mark.parametrize(("model", "rounds"), BOOSTERS, ids=lambda each: type(each).__name__)
def test_one_fit_a_fold_finds_the_rounds(model, rounds, monkeypatch):
    fits, fit = [], type(model).fit
    monkeypatch.setattr(
        type(model), "fit", wraps(fit)(lambda *given, **more: fits.append(1) or fit(*given, **more))
    )
    metrics = ["neg_log_loss", "roc_auc", "accuracy"] if is_classifier(model) else ["r2"]
    search = searched(model, scoring=metrics, refit=metrics[0], return_train_score=True)
    # A fold that stops well before the other is fitted again.
    assert 3 * 2 + 1 <= len(fits) <= 3 * 2 + 3
    assert rounds not in search.study_.space
    assert search.best_estimator_.get_params()[rounds] == search.best_params_[rounds]
    assert_plain_fits_score_the_same(search)
    assert [trial.params for trial in search.study_.trials] == search.cv_results_["params"]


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
def test_class_weights_and_rising_metrics_do_not_stop_a_fit_at_once(model, monkeypatch):
    monkeypatch.setattr(_boosting, "MAX_ROUNDS", 100)
    data = make_classification(1500, 8, n_informative=5, weights=[0.95], random_state=0)
    space = quick_space(model, learning_rate=0.03)
    found = searched(model, *data, space=space, n_iter=1, scoring="roc_auc").best_params_
    assert max(found.get(name, 0) for _, name in BOOSTERS) > 10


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
        (own | {"num_round": [5]}, 9),
        (
            {
                name: [dimension.low if name != "extra_trees" else False]
                for name, dimension in own.items()
                if name != "subsample_freq"
            },
            9,
        ),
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


def logged(model):
    return TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp)


class OwnPredictions(LGBMRegressor):
    def predict(self, X):
        return super().predict(X) + self.booster_.num_trees() / 1000


@pytest.mark.parametrize(
    ("model", "fit"),
    [
        (logged(BOOSTERS[0][0]), {"sample_weight": WEIGHTS}),
        (TransformedTargetRegressor(BOOSTERS[2][0], transformer=StandardScaler()), {}),
        (
            make_pipeline(
                StandardScaler(), logged(make_pipeline(FunctionTransformer(np.exp), BOOSTERS[4][0]))
            ),
            {},
        ),
        (logged(logged(BOOSTERS[6][0]).set_params(func=np.sinh, inverse_func=np.arcsinh)), {}),
        (CalibratedClassifierCV(BOOSTERS[1][0], cv=2), {"sample_weight": WEIGHTS}),
        (make_pipeline(StandardScaler(), CalibratedClassifierCV(BOOSTERS[3][0], cv=2, ensemble=False)), {}),
        (FixedThresholdClassifier(make_pipeline(StandardScaler(), BOOSTERS[1][0]), threshold=0.3), {}),
        (OwnPredictions(**LIGHT), {}),
    ],
    ids=lambda each: type(each).__name__,
)
def test_wrappers_keep_the_rounds(model, fit):
    search = searched(model, fit=fit, space=quick_space(model), n_iter=1, return_train_score=True)
    assert {name.rpartition("__")[2] for name in search.best_params_} & {name for _, name in BOOSTERS}
    assert_plain_fits_score_the_same(search, fit=fit)


def test_a_scorer_that_looks_inside_the_model_sees_a_plain_fit():
    def per_tree(model, X, y):
        return model.score(X, y) - model.booster_.num_trees() / 100

    model = BOOSTERS[0][0]
    assert_plain_fits_score_the_same(searched(model, space=quick_space(model), n_iter=1, scoring=per_tree))


def scores_by_rounds(search, X, y, counts):
    models = [clone(search.best_estimator_).set_params(n_estimators=count) for count in counts]
    return [cross_val_score(model, X, y, cv=search.cv, scoring=search.scoring).mean() for model in models]


def test_a_fold_that_stops_early_does_not_cap_the_rounds():
    X, y = make_friedman1(900, noise=0.1, random_state=0)
    y[:225] = y.mean() + np.random.default_rng(0).normal(size=225) / 10  # The first fold learns only noise.
    model, options = BOOSTERS[0][0], {"cv": TimeSeriesSplit(3), "scoring": "neg_mean_squared_error"}
    search = searched(model, X, y, space=quick_space(model, learning_rate=0.05), n_iter=1, **options)
    assert search.best_score_ > 1.005 * max(scores_by_rounds(search, X, y, [41, 100, 200, 400]))
    assert_plain_fits_score_the_same(search, X, y)


def test_when_short_folds_are_lengthened():
    falling, short = np.linspace(2, 1, 100), np.array([1.0, 1.01])
    assert lowest_mean([falling, short], np.inf, False) == (2, 100)
    # A small gain is worth more fits only for a candidate that may lead.
    assert lowest_mean([1 + falling / 50, short], np.inf, False)[1] == 100
    assert lowest_mean([1 + falling / 50, short], 0.5, False)[1] == 2
    assert [lowest_mean([falling, falling], np.inf, again) for again in (False, True)] == [
        (100, 100),
        (100, 200),
    ]
    assert lowest_mean([short * np.inf, falling], np.inf, True) == (1, 2)


def test_the_rounds_follow_the_scoring():
    X, y = make_friedman1(400, noise=0.1, random_state=0)
    # Outliers that no model can learn make the squared error stop long before the median one does.
    y[::50] += 30 * (-1) ** np.arange(8)
    model = LGBMRegressor(**LIGHT)
    options = {"space": quick_space(model, learning_rate=0.1, min_child_samples=2), "n_iter": 1}
    squared, median = (
        searched(model, X, y, scoring=f"neg_{name}_error", **options)
        for name in ("mean_squared", "median_absolute")
    )
    own = squared.best_params_["n_estimators"]
    assert median.best_params_["n_estimators"] != own
    assert median.best_score_ > scores_by_rounds(median, X, y, [own])[0]


@pytest.mark.parametrize("peak", [1, 600])
def test_a_scorer_may_want_far_fewer_or_far_more_rounds_than_the_loss(peak):
    model, y = BOOSTERS[0][0], Y - Y.mean()
    train = next(FOLDS.split(X))[0]
    # The spread of the predictions grows with the rounds.
    spread = sklearn.metrics.make_scorer(lambda y, predicted: predicted.std(), greater_is_better=peak > 1)
    found = searched(
        model, X[train], y[train], space=quick_space(model, learning_rate=0.02), n_iter=1, scoring=spread
    )
    assert found.best_params_["n_estimators"] >= peak if peak > 1 else found.best_params_["n_estimators"] == 1


def test_a_scorer_that_fails_on_the_first_rounds_only_rules_those_out():
    def spread(y, predicted):
        if predicted.std() < 0.2:
            raise ValueError("too flat")
        return -predicted.std()

    model, scoring = BOOSTERS[0][0], sklearn.metrics.make_scorer(spread)
    assert -0.3 < searched(model, space=quick_space(model), n_iter=1, scoring=scoring).best_score_ <= -0.2


def test_the_stored_study_has_the_rounds(tmp_path):
    model = BOOSTERS[6][0]
    search = searched(model, space=quick_space(model), n_iter=2, storage=tmp_path / "runs.db")
    assert {"max_iter", "early_stopping"} <= search.best_params_.keys()
    assert tune.Study.load(tmp_path / "runs.db", "search").best_params == search.best_params_


def test_the_estimator_as_given_needs_no_eval_set_for_its_own_early_stopping():
    for model in (
        LGBMRegressor(early_stopping_rounds=1, **LIGHT),
        XGBRegressor(early_stopping_rounds=1, n_jobs=1),
    ):
        assert_plain_fits_score_the_same(searched(model, n_iter=1))
