"""Each family's space, under the names that the estimators' `set_params` takes."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

from fastls.tune.experience.bundled._families import Family
from fastls.tune.space._dimensions import Choice, Dimension, Float, Int

MAX_TREE_DEPTH = 9

Dimensions = dict[str, Dimension]


def _adaboost() -> Dimensions:
    from sklearn.tree import DecisionTreeClassifier

    # `AdaBoostClassifier()` has no tree on which to set a depth, so whole trees stand under their depths.
    trees = {depth: DecisionTreeClassifier(max_depth=depth) for depth in range(1, MAX_TREE_DEPTH + 1)}
    return {"n_estimators": Int(2, 1000, log=True), "estimator": Choice(trees)}


# Functions, so that no two callers share a dimension. A space that has a table of runs must stay as measured.
SPACES: dict[str, Callable[[], Dimensions]] = {
    "lightgbm": lambda: {
        "learning_rate": Float(0.02, 0.3, log=True),
        "num_leaves": Int(3, 192, log=True),
        "min_child_samples": Int(2, 128, log=True),
        "colsample_bytree": Float(0.2, 1),
        "subsample": Float(0.5, 1),
        "subsample_freq": Choice([1]),  # Without it, `subsample` does nothing.
        "reg_lambda": Float(0.01, 100, log=True),
        "extra_trees": Choice([False, True]),
    },
    "xgboost": lambda: {
        "learning_rate": Float(0.02, 0.3, log=True),
        "max_depth": Int(2, 10),
        "min_child_weight": Float(0.1, 64, log=True),
        "colsample_bytree": Float(0.2, 1),
        "subsample": Float(0.5, 1),
        "reg_lambda": Float(0.01, 100, log=True),
    },
    "catboost": lambda: {
        "learning_rate": Float(0.02, 0.3, log=True),
        "depth": Int(3, 8),
        "l2_leaf_reg": Float(0.3, 30, log=True),
        "random_strength": Float(0.1, 10, log=True),
    },
    "hist_boosting": lambda: {
        "learning_rate": Float(0.03, 0.3, log=True),
        "max_leaf_nodes": Int(3, 96, log=True),
        "min_samples_leaf": Int(2, 128, log=True),
        "l2_regularization": Float(0.01, 100, log=True),
        "max_features": Float(0.1, 1),
    },
    "random_forest": lambda: {
        "max_features": Float(0.1, 1),
        "min_samples_leaf": Int(1, 64, log=True),
        "max_samples": Float(0.2, 1),
    },
    "extra_trees": lambda: {"max_features": Float(0.1, 1), "min_samples_leaf": Int(1, 32, log=True)},
    "adaboost": _adaboost,
    "logistic_regression": lambda: {"C": Float(1e-4, 1e4, log=True)},
    "svc": lambda: {
        "kernel": Choice(["linear", "poly", "rbf"]),
        "C": Float(2**-5, 2**6, log=True),
        "gamma": Float(1e-4, 1e3, log=True, when={"kernel": "rbf"}),
        "degree": Int(2, 10, when={"kernel": "poly"}),
    },
    "svr": lambda: {
        "C": Float(0.03, 300, log=True),
        "epsilon": Float(0.01, 1, log=True),
        "gamma": Float(1e-4, 3, log=True),
    },
    "neighbours": lambda: {
        "n_neighbors": Int(1, 64, log=True),
        "weights": Choice(["uniform", "distance"]),
        "p": Choice([1, 2]),
    },
    "mlp": lambda: {
        "hidden_layer_sizes": Choice({"32": (32,), "128": (128,), "64-64": (64, 64), "256-128": (256, 128)}),
        "activation": Choice(["relu", "tanh"]),
        "alpha": Float(1e-5, 10, log=True),
        "learning_rate_init": Float(3e-4, 0.03, log=True),
    },
    "ratings": lambda: {"n_factors": Int(4, 256, log=True), "alpha": Float(0.01, 0.3, log=True)},
    "ranking": lambda: {
        "method": Choice(["ease", "als"]),
        "alpha": Float(1, 1e4, log=True),
        "weighting": Choice(["binary", "log"]),
        "n_factors": Int(8, 256, log=True, when={"method": "als"}),
        "confidence": Float(1, 100, log=True, when={"method": "als"}),
    },
    # That of the small tables, where the rounds are a hyperparameter like the others.
    "hist_gradient_boosting": lambda: {
        "max_iter": Int(8, 128, log=True),
        "learning_rate": Float(0.02, 1, log=True),
        "max_leaf_nodes": Int(2, 32, log=True),
        "min_samples_leaf": Int(2, 64, log=True),
        "l2_regularization": Float(1e-3, 10, log=True),
        "max_features": Float(0.1, 1),
    },
}


def space_of(family: Family, estimator: Any) -> Dimensions:
    """The family's space, without what this estimator's other settings rule out."""
    space, given = SPACES[family.name](), estimator.get_params()
    if family.name == "adaboost" and estimator.estimator is not None:
        # The user's own tree keeps its other settings.
        del space["estimator"]
        space["estimator__max_depth"] = Int(1, MAX_TREE_DEPTH)
    if family.name == "ranking" and given["method"] == "ease":
        space = {name: space[name] for name in ("alpha", "weighting")}
    if family.name == "ranking" and given["method"] == "als":
        space["method"] = Choice(["als"])
    if family.name == "logistic_regression" and "alpha" in given and given.get("C") in (None, "deprecated"):
        # scikit-learn 1.10 replaces C by its inverse, which has the same range.
        space = {"alpha": space["C"]}
    unfit = {
        "max_samples": not given.get("bootstrap"),
        "gamma": family.name == "svr" and given["kernel"] != "rbf",
        "p": given.get("metric") != "minkowski",
        "learning_rate_init": given.get("solver") == "lbfgs",
    }
    return {family.spelt(name, estimator): each for name, each in space.items() if not unfit.get(name)}


def nested(space: Mapping[str, Dimension], prefix: str, when: Mapping[str, Any] | None = None) -> Dimensions:
    """The space of a pipeline's step, under the pipeline's names and, if given, a further condition."""
    result = {}
    for name, dimension in space.items():
        result[prefix + name] = moved = copy.copy(dimension)
        moved.when = {prefix + parent: value for parent, value in dimension.when.items()} or dict(when or {})
    return result
