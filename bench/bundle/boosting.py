"""Scores of both boosting models, with one fit serving every iteration count.

``Experience.from_datasets`` would give the same numbers at many times the cost; ``build.py`` checks that.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import qmc
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.tree import _criterion, _splitter, _tree

from bench.bundle.datasets import FOLDS, Dataset

Result = dict[str, Any]  # the hyperparameters and "accuracy"

ADABOOST_ITERATIONS = (2, 5, 10, 20, 30, 50, 75, 100, 200, 300, 500, 1000)
ADABOOST_DEPTHS = range(1, 10)
HGB_FITS = 32  # a power of two keeps Sobol points balanced
HGB_STAGES = 4  # iteration counts read from each fit


def _adaboost_stages(train: Dataset, X_test: NDArray[np.float64], depth: int) -> Iterator[NDArray[np.intp]]:
    """Yield the predictions of ``AdaBoostClassifier(DecisionTreeClassifier(depth), random_state=0)``.

    This is SAMME on scikit-learn's own tree builder. Through the public classes the argument checks of a
    million small trees take longer than growing them.
    """
    X, y, held_out = train[0].astype(np.float32), train[1], X_test.astype(np.float32)
    n_classes = np.array([y.max() + 1], dtype=np.intp)
    k, targets = int(n_classes[0]), y.astype(np.float64)[:, None]
    seeds, tree_rng = np.random.RandomState(0), np.random.RandomState(0)
    weights, votes = np.ones(len(y)) / len(y), np.zeros((len(held_out), k))
    vote_of = np.where(np.eye(k, dtype=bool), 1.0, -1 / (k - 1))
    for _ in range(ADABOOST_ITERATIONS[-1]):
        weights = np.maximum(weights, np.finfo(float).eps)
        tree_rng.seed(seeds.randint(np.iinfo(np.int32).max))
        splitter = _splitter.BestSplitter(_criterion.Gini(1, n_classes), X.shape[1], 1, 0.0, tree_rng, None)
        tree = _tree.Tree(X.shape[1], n_classes, 1)
        _tree.DepthFirstTreeBuilder(splitter, 2, 1, 0.0, depth, 0.0).build(tree, X, targets, weights, None)
        leaf_class = tree.value[:, 0].argmax(axis=1)
        wrong = leaf_class[tree.apply(X)] != y
        error = (wrong * weights).sum() / weights.sum()
        if error >= 1 - 1 / k:
            return
        say = np.log((1 - error) / error) + np.log(k - 1.0) if error > 0 else 1.0
        votes += say * vote_of[leaf_class[tree.apply(held_out)]]
        yield votes.argmax(axis=1)
        if error == 0:
            return
        weights = np.exp(np.log(weights) + say * wrong)
        weights /= weights.sum()


def _accuracy_at(counts: tuple[int, ...], stages: Iterator[NDArray[np.intp]], y: NDArray[np.intp]) -> Any:
    """A model that stopped early keeps its last predictions for all later counts."""
    predictions = list(stages)
    return [np.mean(predictions[min(count, len(predictions)) - 1] == y) for count in counts]


def adaboost(X: NDArray[np.float64], y: NDArray[np.intp]) -> Iterator[Result]:
    for depth in ADABOOST_DEPTHS:
        folds = [
            _accuracy_at(ADABOOST_ITERATIONS, _adaboost_stages((X[fit], y[fit]), X[test], depth), y[test])
            for fit, test in FOLDS.split(X, y)
        ]
        for count, accuracy in zip(ADABOOST_ITERATIONS, np.mean(folds, axis=0), strict=True):
            yield {"n_estimators": count, "estimator__max_depth": depth, "accuracy": accuracy}


def _hgb_design() -> Iterator[tuple[dict[str, Any], tuple[int, ...]]]:
    """Yield Sobol points, each with one iteration count from every octave from 8 to 128."""

    def spread(u: float, low: float, high: float) -> float:
        return float(low * (high / low) ** u)

    for u in qmc.Sobol(6, seed=0).random(HGB_FITS):
        params = {
            "learning_rate": float(f"{spread(u[0], 0.02, 1):.3g}"),
            "max_leaf_nodes": round(spread(u[1], 2, 32)),
            "min_samples_leaf": round(spread(u[2], 2, 64)),
            "l2_regularization": float(f"{spread(u[3], 1e-3, 10):.3g}"),
            "max_features": round(0.1 + 0.9 * float(u[4]), 2),
        }
        yield params, tuple(round(spread((s + u[5]) / HGB_STAGES, 8, 128)) for s in range(HGB_STAGES))


def hist_gradient_boosting(X: NDArray[np.float64], y: NDArray[np.intp]) -> Iterator[Result]:
    for params, counts in _hgb_design():
        model = HistGradientBoostingClassifier(max_iter=counts[-1], random_state=0, **params)
        folds = [
            _accuracy_at(counts, model.fit(X[fit], y[fit]).staged_predict(X[test]), y[test])
            for fit, test in FOLDS.split(X, y)
        ]
        for count, accuracy in zip(counts, np.mean(folds, axis=0), strict=True):
            yield {"max_iter": count, **params, "accuracy": accuracy}
