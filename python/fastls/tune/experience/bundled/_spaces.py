"""The spaces that the tables cover, under the names that the estimators' `set_params` takes."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

from fastls.tune.space._dimensions import Choice, Dimension, Float, Int

MAX_TREE_DEPTH = 9


def _svc() -> dict[str, Dimension]:
    return {
        "kernel": Choice(["linear", "poly", "rbf"]),
        "C": Float(2**-5, 2**6, log=True),
        "gamma": Float(1e-4, 1e3, log=True, when={"kernel": "rbf"}),
        "degree": Int(2, 10, when={"kernel": "poly"}),
    }


def _adaboost() -> dict[str, Dimension]:
    from sklearn.tree import DecisionTreeClassifier

    # `AdaBoostClassifier()` has no tree on which to set a depth, so whole trees stand under their depths.
    trees = {depth: DecisionTreeClassifier(max_depth=depth) for depth in range(1, MAX_TREE_DEPTH + 1)}
    return {"n_estimators": Int(2, 1000, log=True), "estimator": Choice(trees)}


def _hist_gradient_boosting() -> dict[str, Dimension]:
    return {
        "max_iter": Int(8, 128, log=True),
        "learning_rate": Float(0.02, 1, log=True),
        "max_leaf_nodes": Int(2, 32, log=True),
        "min_samples_leaf": Int(2, 64, log=True),
        "l2_regularization": Float(1e-3, 10, log=True),
        "max_features": Float(0.1, 1),
    }


# Functions, so that no two callers share an estimator.
SPACES: dict[str, Callable[[], dict[str, Dimension]]] = {
    "svc": _svc,
    "adaboost": _adaboost,
    "hist_gradient_boosting": _hist_gradient_boosting,
}


def estimator_classes() -> dict[str, Any]:
    from sklearn.ensemble import AdaBoostClassifier, HistGradientBoostingClassifier
    from sklearn.svm import SVC

    return dict(zip(SPACES, (SVC, AdaBoostClassifier, HistGradientBoostingClassifier), strict=True))


def nested(
    space: Mapping[str, Dimension], prefix: str, when: Mapping[str, Any] | None = None
) -> dict[str, Dimension]:
    """The space of a pipeline's step, under the pipeline's names and, if given, a further condition."""
    result = {}
    for name, dimension in space.items():
        result[prefix + name] = moved = copy.copy(dimension)
        moved.when = {prefix + parent: value for parent, value in dimension.when.items()} or dict(when or {})
    return result
