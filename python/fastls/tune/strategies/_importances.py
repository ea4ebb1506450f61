"""How much each hyperparameter moves the score: total Sobol indices of a Gaussian process's mean.

With x and x' random configurations that differ only in one hyperparameter, its index is proportional to
E[(f(x) - f(x'))²] (Jansen 1999). Configurations are made from points of the unit cube, so a conditional
hyperparameter counts where it exists, and its parent is credited with what it switches on and off.
"""

import numpy as np
from numpy.typing import NDArray

from fastls._native._blas import one_blas_thread
from fastls.tune.space._dimensions import Array
from fastls.tune.space._space import Space
from fastls.tune.strategies.inputs._protocol import History
from fastls.tune.strategies.inputs._scores import features_of
from fastls.tune.strategies.surrogates._kernel import Kernel, inverse_factor

# These sizes take a few tenths of a second, and leave a share within about 0.03.
MAX_TRIALS, MAX_TRIALS_FOR_KERNEL, KERNEL_STEPS = 400, 200, 30
N_POINTS = 2000
# Those trials are selected from a random sample of at most this many.
MAX_SOURCES = 5000
# Scores are winsorised at this many interquartile ranges from the median, or a diverged trial would dominate.
FENCE = 10
# The fewest trials from which the quartiles are estimated.
MIN_FOR_FENCE = 12


def importances(history: History, space: Space) -> dict[str, float]:
    """Shares that sum to 1, the largest first. It is deterministic, and modifies `history`."""
    has_score, rng = history.having("complete"), np.random.default_rng(0)
    has_score[history.curves.forecast_positions()] = True
    scored = rng.permutation(np.flatnonzero(has_score))[:MAX_SOURCES]
    if len(scored) < 2:
        raise ValueError(f"importances need at least 2 trials with a score, and the study has {len(scored)}")
    X = features_of(history, space)
    with one_blas_thread():
        # A search crowds around its best trial, which says little about the rest of the space.
        selected = scored[_farthest_points(X[scored], MAX_TRIALS)]
        history.curves.keep_only(selected.tolist())
        scores = history.estimates()[0]
        selected = selected[np.isfinite(scores[selected])]
        X, y = X[selected], _winsorised(scores[selected])
        prior = Kernel.default(space.n_features)
        sample = X[:MAX_TRIALS_FOR_KERNEL], y[:MAX_TRIALS_FOR_KERNEL, None]
        kernel = prior.fitted([sample], prior, KERNEL_STEPS)
        R = inverse_factor(kernel(X, X) + kernel.noise * np.eye(len(X)))
        weights = R.T @ (R @ (y - y.mean()))

        def mean(unit: Array) -> Array:
            return np.asarray(kernel(space.features(space.at(unit)), X) @ weights)

        width = len(space.axes) + 1
        unit, other = np.hsplit(rng.random((N_POINTS, 2 * width)), 2)
        before = mean(unit)
        effects = np.array(
            [
                np.mean((mean(np.where(np.arange(width) == j, other, unit)) - before) ** 2)
                for j in range(width)
            ]
        )
    # The last column picks the alternative. Its effect goes to the hyperparameters that differ between them.
    apart = _distinguishing(space)
    effects = effects[:-1] + effects[-1] * apart / max(apart.sum(), 1)
    shares = effects / (effects.sum() or 1.0)
    return dict(sorted(zip(space.axes, shares.tolist(), strict=True), key=lambda pair: -pair[1]))


def _winsorised(scores: Array) -> Array:
    """Winsorised scores within ±1. The quartiles come from the first trials, which cover the space best."""
    scores = scores / (np.abs(scores).max() or 1.0)
    low, middle, high = np.quantile(scores[: max(len(scores) // 4, MIN_FOR_FENCE)], [0.25, 0.5, 0.75])
    reach = FENCE * (high - low) or 2.0
    scores = np.clip(scores - middle, -reach, reach)
    return np.asarray(scores / (np.abs(scores).max() or 1.0))


def _distinguishing(space: Space) -> NDArray[np.bool_]:
    """The hyperparameters that all alternatives have with different values, or else all that differ."""
    found = [[each.get(name) for each in space.alternatives] for name in space.axes]
    differ = np.array([any(dimension != row[0] for dimension in row) for row in found])
    everywhere = np.array([None not in row for row in found])
    return np.asarray(differ & everywhere if (differ & everywhere).any() else differ)


def _farthest_points(X: Array, count: int) -> list[int]:
    """Farthest-point sampling: the positions of `count` rows. Duplicates come last."""
    distances, selected = np.full(len(X), np.inf), []
    for _ in range(min(count, len(X))):
        selected.append(pick := int(distances.argmax()))
        distances = np.minimum(distances, ((X - X[pick]) ** 2).sum(axis=1))
        distances[pick] = -1
    return selected
