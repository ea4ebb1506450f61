"""Small data and one-thread models for the tests of boosting, and the check against plain fits."""

import numpy as np
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from sklearn.datasets import load_diabetes
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import GridSearchCV, KFold
from xgboost import XGBClassifier, XGBRegressor

from fastls import SMBOSearchCV, tune

X, Y = load_diabetes(return_X_y=True)
X, Y = X[:240] * 20, Y[:240] / 100
CLASSES = (Y > 1.4).astype(int)
WEIGHTS = 1.0 + np.arange(len(Y)) % 3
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
    (HistGradientBoostingRegressor(random_state=0, max_iter=20), "max_iter"),
    (HistGradientBoostingClassifier(random_state=0, max_iter=20), "max_iter"),
]
_QUICK = {"learning_rate": 0.25, "num_leaves": 4, "max_leaf_nodes": 4, "depth": 3, "max_depth": 3}
_QUICK |= {"min_child_samples": 5, "min_samples_leaf": 5, "min_child_weight": 1, "extra_trees": False}


def quick_space(model, **values):
    """The model's own space, narrowed to small trees and a high rate. `values` narrow it further."""
    values = _QUICK | values
    short = {name: name.rpartition("__")[2] for name in tune.space_for(model)}
    return tune.space_for(model) | {
        name: tune.Choice([values[n]]) for name, n in short.items() if n in values
    }


def target_for(model):
    return CLASSES if is_classifier(model) else Y


def searched(model, X=X, y=None, fit=None, **options):
    defaults = {"n_iter": 3, "cv": FOLDS, "random_state": 0, "error_score": "raise", "experience": None}
    return SMBOSearchCV(model, **defaults | options).fit(
        X, target_for(model) if y is None else y, **fit or {}
    )


def assert_plain_fits_score_the_same(search, X=X, y=None, fit=None):
    grid = [{name: [value] for name, value in params.items()} for params in search.cv_results_["params"]]
    options = {name: getattr(search, name) for name in ("scoring", "cv", "return_train_score", "error_score")}
    plain = GridSearchCV(search.estimator, grid, refit=False, **options)
    results = plain.fit(X, target_for(search) if y is None else y, **fit or {}).cv_results_
    for key in (key for key in results if key.startswith("split")):
        assert_allclose(search.cv_results_[key], results[key], rtol=1e-9)
