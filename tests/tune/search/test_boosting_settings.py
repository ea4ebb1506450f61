"""Under any setting of a boosting library, plain cross-validation of `best_params_` repeats `best_score_`."""

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import is_classifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from xgboost import XGBClassifier, XGBRegressor

from fastls import tune
from fastls.tune.models._boosting import Booster
from fastls.tune.models._catalogue import FAMILIES, family_of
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

# The libraries comment on some of these settings.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# Missing cells, and levels of which some occur in one fold only.
FRAME = pd.DataFrame(np.where(X > 1.5, np.nan, X)[:, :5]).add_prefix("x")
FRAME["kind"] = pd.Categorical(
    [f"k{row % 7 if row > 5 else 10 + row}" for row in np.argsort(np.argsort(Y)) // 3]
)
FRAME["side"] = pd.Categorical(np.where(np.arange(len(Y)) == 7, "rare", np.where(X[:, 8] > 0, "a", "b")))
THREE = np.digitize(Y, [1, 2])
RISING = [1, 0, 1, 0, 0, 0, 0, 0, 1, 0]
BASES = {
    "LGBM": LIGHT,
    "XGBR": {"n_jobs": 1},
    "XGBC": {"n_jobs": 1},
    "CatB": CAT,
    "Hist": {"random_state": 0},
}


def squared_error(y, predicted):
    return predicted - y, np.ones(len(y))


def case(kind, X=X, y=None, fit=None, **settings):
    given = BASES[kind.__name__[:4]] | settings
    model = kind(**{name: value for name, value in given.items() if value is not ...})
    y = (CLASSES if is_classifier(model) else Y) if y is None else y
    return pytest.param(model, X, y, fit or {}, id="-".join([kind.__name__, *[*settings, *(fit or ())][:2]]))


SAFE = [
    case(LGBMRegressor, metric="None"),
    case(LGBMRegressor, metrics=["l1", "huber"], first_metric_only=True, fit={"eval_metric": "mape"}),
    case(LGBMRegressor, n_iter_no_change=3, early_stopping_min_delta=0.1, num_round=7, boost="gbdt"),
    case(LGBMRegressor, max_depth=2, min_split_gain=0.1, max_delta_step=0.5, reg_alpha=1, path_smooth=2),
    case(LGBMRegressor, feature_fraction_bynode=0.5, bagging_seed=1, feature_fraction_seed=2, extra_seed=3),
    case(LGBMRegressor, monotone_constraints=RISING, mc_method="advanced", monotone_penalty=0.5),
    case(LGBMRegressor, interaction_constraints=[[0, 2], [3, 8]], feature_contri=[0.5, 1] * 5),
    case(LGBMRegressor, linear_tree=True, linear_lambda=0.1),
    case(LGBMRegressor, use_quantized_grad=True, deterministic=True, force_col_wise=True, device="cpu"),
    case(LGBMRegressor, max_bin=15, min_data_in_bin=5, subsample_for_bin=100, data_random_seed=4),
    case(LGBMRegressor, max_bin_by_feature=[9] * 10, force_row_wise=True, data_sample_strategy="bagging"),
    case(
        LGBMRegressor, use_missing=False, zero_as_missing=True, feature_pre_filter=False, enable_bundle=False
    ),
    case(LGBMRegressor, boost_from_average=False, reg_sqrt=True, importance_type="gain"),
    case(LGBMRegressor, objective="quantile", alpha=0.7),
    case(LGBMRegressor, objective="fair", fair_c=2),
    case(LGBMRegressor, loss="poisson", poisson_max_delta_step=0.3),
    case(LGBMRegressor, objective="tweedie", tweedie_variance_power=1.2, fit={"sample_weight": WEIGHTS}),
    case(LGBMRegressor, objective=squared_error),
    case(
        LGBMRegressor,
        FRAME,
        min_data_per_group=3,
        max_cat_threshold=4,
        cat_l2=1,
        cat_smooth=1,
        max_cat_to_onehot=2,
    ),
    case(
        LGBMRegressor,
        np.abs(X * 3).round(),
        fit={"categorical_feature": [2], "feature_name": list("abcdefghij")},
    ),
    case(LGBMClassifier, pos_bagging_fraction=0.6, neg_bagging_fraction=0.8, sigmoid=2, metric="auc"),
    case(LGBMClassifier, y=np.where(CLASSES, "yes", "no"), class_weight={"yes": 3, "no": 1}),
    case(LGBMClassifier, unbalance=True),
    case(LGBMClassifier, scale_pos_weight=3),
    case(LGBMClassifier, y=THREE, objective="multiclassova", num_class=3, class_weight="balanced"),
    case(XGBRegressor, early_stopping_rounds=2, eval_metric=["mae", "mape"], fit={"verbose": False}),
    case(XGBRegressor, eval_metric=lambda y, predicted: 0.0, booster="gbtree", device="cpu", verbosity=0),
    case(XGBRegressor, eta=0.01, min_split_loss=0.1, alpha=1, max_delta_step=1, base_score=0, seed=3),
    case(XGBRegressor, grow_policy="lossguide", max_leaves=4, max_bin=16, sampling_method="uniform"),
    case(XGBRegressor, colsample_bylevel=0.7, colsample_bynode=0.7, feature_weights=np.arange(1.0, 11)),
    case(XGBRegressor, num_parallel_tree=2, tree_method="exact", validate_parameters=True, n_estimators=5),
    case(XGBRegressor, tree_method="approx", missing=0.0, importance_type="gain", use_label_encoder=False),
    case(XGBRegressor, y=np.c_[Y, -Y], multi_strategy="multi_output_tree"),
    case(XGBRegressor, monotone_constraints=tuple(RISING), interaction_constraints="[[0, 2], [3, 8]]"),
    case(XGBRegressor, FRAME, enable_categorical=True, max_cat_threshold=4, max_cat_to_onehot=2),
    case(XGBRegressor, objective="reg:pseudohubererror", huber_slope=2, feature_types=["q"] * 10),
    case(XGBRegressor, objective="reg:quantileerror", quantile_alpha=0.7, fit={"sample_weight": WEIGHTS}),
    case(XGBRegressor, objective="reg:tweedie", tweedie_variance_power=1.2),
    case(XGBRegressor, objective=squared_error),
    case(XGBClassifier, scale_pos_weight=3, eval_metric="auc"),
    case(XGBClassifier, y=THREE, objective="multi:softprob", num_class=3),
    case(CatBoostRegressor, od_type="Iter", od_wait=3, use_best_model=True, best_model_min_trees=2),
    case(CatBoostRegressor, od_type="IncToDec", od_pval=0.01, metric_period=5, eval_metric="R2"),
    case(CatBoostRegressor, early_stopping_rounds=2, custom_metric="MAE", verbose=..., silent=True),
    case(
        CatBoostRegressor,
        iterations=...,
        n_estimators=9,
        eta=0.1,
        max_depth=2,
        random_state=3,
        task_type="CPU",
    ),
    case(CatBoostRegressor, grow_policy="Lossguide", num_leaves=4, min_child_samples=5, score_function="L2"),
    case(CatBoostRegressor, boosting_type="Ordered", bootstrap_type="Bernoulli", subsample=0.7, rsm=0.7),
    case(CatBoostRegressor, bootstrap_type="Bayesian", bagging_temperature=2, boost_from_average=False),
    case(
        CatBoostRegressor,
        loss_function="MAE",
        leaf_estimation_method="Gradient",
        leaf_estimation_iterations=2,
    ),
    case(
        CatBoostRegressor,
        feature_border_type="Median",
        nan_mode="Max",
        ignored_features=(1,),
        train_dir="unused",
    ),
    case(CatBoostRegressor, FRAME, cat_features=("kind", "side"), has_time=True, max_ctr_complexity=2),
    case(CatBoostRegressor, FRAME, fit={"cat_features": ["kind", "side"], "sample_weight": WEIGHTS}),
    case(CatBoostClassifier, FRAME, cat_features=("kind", "side"), one_hot_max_size=9),
    case(CatBoostClassifier, verbose=..., logging_level="Silent", custom_loss="AUC", scale_pos_weight=3),
    case(CatBoostClassifier, class_weights=(1, 3), fit={"early_stopping_rounds": 2, "verbose": False}),
    case(CatBoostClassifier, y=THREE, auto_class_weights="Balanced", fit={"silent": True}),
    case(CatBoostClassifier, eval_metric="AUC", fit={"logging_level": "Silent"}),
    case(HistGradientBoostingRegressor, early_stopping=True, scoring="r2", n_iter_no_change=2, tol=0.1),
    case(HistGradientBoostingRegressor, loss="quantile", quantile=0.7, max_bins=16, warm_start=True),
    case(HistGradientBoostingRegressor, monotonic_cst=RISING, interaction_cst="pairwise", max_depth=2),
    case(HistGradientBoostingClassifier, FRAME, class_weight="balanced", fit={"sample_weight": WEIGHTS}),
]
OTHERS = [
    case(LGBMRegressor, fit={"callbacks": [lightgbm.reset_parameter(learning_rate=lambda i: 0.001)]}),
    case(LGBMRegressor, fit={"init_score": Y * 0.9}),
    case(LGBMRegressor, fit={"eval_set": [(X[:50], Y[:50])]}, early_stopping_round=2),
    case(LGBMRegressor, fit={"init_model": LGBMRegressor(n_estimators=3, **LIGHT).fit(X, Y)}),
    case(LGBMRegressor, start_iteration_predict=2, cegb_penalty_split=0.001),
    case(LGBMClassifier, pred_early_stop=True, pred_early_stop_margin=0.5),
    case(XGBRegressor, callbacks=[xgboost.callback.LearningRateScheduler(lambda i: 0.001)]),
    case(XGBRegressor, fit={"base_margin": Y * 0.9}),
    case(XGBRegressor, early_stopping_rounds=2, fit={"eval_set": [(X[:50], Y[:50])], "verbose": False}),
    case(CatBoostRegressor, monotone_constraints="0:1,2:1"),
    case(CatBoostRegressor, model_shrink_rate=0.1),
    case(CatBoostRegressor, posterior_sampling=True),
    case(CatBoostRegressor, eval_fraction=0.2),
    case(CatBoostRegressor, FRAME, cat_features=("kind", "side"), counter_calc_method="Full"),
    case(CatBoostRegressor, fit={"baseline": Y * 0.9}),
    case(
        HistGradientBoostingRegressor, early_stopping=True, max_iter=9, fit={"X_val": X[:50], "y_val": Y[:50]}
    ),
]


def checked(model, X, y, fit, space=None, **options):
    """The search, and whether it found the rounds."""
    scoring = "neg_log_loss" if is_classifier(model) else "neg_mean_squared_error"
    options = {"n_iter": 1, "refit": False, "scoring": scoring} | options
    search = searched(model, X, y, fit, space=space or quick_space(model), **options)
    assert_plain_fits_score_the_same(search, X, y, fit)
    family = family_of(model)
    return search, bool(search.best_params_.keys() & set(family.aliases(family.rounds)))


@pytest.mark.parametrize(("model", "X", "y", "fit"), SAFE)
def test_safe_settings_get_their_rounds(model, X, y, fit):
    assert checked(model, X, y, fit)[1]


@pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")
@pytest.mark.parametrize(("model", "X", "y", "fit"), OTHERS)
def test_any_other_setting_is_fitted_as_it_stands(model, X, y, fit):
    assert not checked(model, X, y, fit)[1]


@pytest.mark.parametrize(
    "family", [f for f in FAMILIES.values() if isinstance(f, Booster)], ids=lambda f: f.name
)
def test_every_setting_that_counts_as_safe_is_tested(family):
    cases = [each.values for each in SAFE if family_of(each.values[0]) is family]
    tested = {name for model, *_ in cases for name, value in model.get_params().items() if value is not None}
    tested |= set(family.dimensions())
    assert [name for name in family.safe_params.split() if not tested & set(family.aliases(name))] == []
    assert set(family.safe_fit_params.split()) <= {name for *_, fit in cases for name in fit}


def test_a_setting_is_judged_for_each_candidate():
    model = LGBMRegressor(n_estimators=9, **LIGHT)
    space = quick_space(model) | {"boosting_type": ["gbdt", "dart"]}
    tried = checked(model, X, Y, {}, space, n_iter=4)[0].cv_results_["params"]
    assert {(p["boosting_type"], "n_estimators" in p) for p in tried} == {("gbdt", True), ("dart", False)}


@pytest.mark.parametrize("seed", range(4))
def test_a_round_that_adds_no_tree_still_counts(seed):
    model = LGBMRegressor(**LIGHT | {"random_state": seed})
    space = quick_space(model, min_child_samples=40, subsample=0.8, colsample_bytree=0.2, extra_trees=True)
    search, _ = checked(model, X, Y, {}, space)
    train = next(FOLDS.split(X))[0]
    fitted = model.set_params(**search.best_params_).fit(X[train], Y[train])
    assert fitted.n_iter_ < search.best_params_["n_estimators"]


@pytest.mark.parametrize(
    "model", [BOOSTERS[i][0] for i in (1, 3, 5, 7)], ids=lambda model: type(model).__name__
)
@pytest.mark.parametrize("common", [CLASSES, THREE], ids=["two", "three"])
def test_a_class_with_one_row(model, common):
    y = np.where(np.arange(len(Y)) == 3, common.max() + 1, common)
    assert checked(model, X, y, {}, scoring="accuracy", refit=True)[1]


def test_splits_as_masks_on_a_polars_frame():
    half = np.arange(len(Y)) % 2 == 0
    masks, rows = [(half, ~half), (list(~half), list(half))], [np.flatnonzero(half), np.flatnonzero(~half)]
    model, options = BOOSTERS[0][0], {"n_iter": 1, "space": quick_space(BOOSTERS[0][0])}
    ours = searched(model, pl.DataFrame(X), pl.Series(Y), cv=masks, **options)
    assert ours.best_score_ == searched(model, cv=[rows, rows[::-1]], **options).best_score_


def in_effect(booster):
    lines = (line.strip("[]").partition(": ") for line in booster.model_to_string().splitlines())
    return {name: value for name, _, value in lines}


@pytest.mark.parametrize(
    ("name", "main", "values"),
    [
        ("min_child_samples", "min_data_in_leaf", (150, 7)),
        ("learning_rate", "learning_rate", (0.001, 0.25)),
        ("num_leaves", "num_leaves", (2, 5)),
        ("reg_lambda", "lambda_l2", (99, 3)),
        ("subsample", "bagging_fraction", (0.5, 0.75)),
    ],
)
def test_no_alias_of_lightgbm_overrules_a_tuned_value(name, main, values):
    (own, tuned), aliases = values, FAMILIES["lightgbm"].aliases(name)
    for alias in aliases:
        model = LGBMRegressor(n_estimators=3, **LIGHT | {alias: own})
        (spelt,) = tune.space_for(model).keys() & set(aliases)
        for space in {spelt: [tuned]}, {name: [tuned]}, {alias: [tuned]}:
            search = searched(model, space=space, strategy="grid")
            assert float(in_effect(search.best_estimator_.booster_)[main]) == tuned
            assert {search.best_params_[each] for each in aliases if each in search.best_params_} == {tuned}


def test_no_alias_of_xgboost_overrules_a_tuned_value():
    model, plain = XGBRegressor(eta=0.001, learning_rate=0.002, n_jobs=1), XGBRegressor(n_jobs=1)
    for name in "eta", "learning_rate":
        scores = [
            searched(each, space={name: [0.25], "n_estimators": [5]}).best_score_ for each in (model, plain)
        ]
        assert scores[0] == scores[1]
