"""How much each hyperparameter moves the score: total Sobol indices of a Gaussian process's mean.

With x and x' random configurations that differ only in one hyperparameter, its index is proportional to
E[(f(x) - f(x'))²] (Jansen 1999). Configurations are made from places in the unit cube, so a conditional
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
N_PLACES = 2000
# The most trials that are looked at for the choice of those.
MAX_SOURCES = 5000
# Scores are cut off so many interquartile ranges from the median, or a diverged trial would drown the rest.
FENCE = 10
# The least number of trials that those are taken from.
MIN_FOR_FENCE = 12


def importances(history: History, space: Space) -> dict[str, float]:
    """Shares of 1, the largest first. The same trials give the same shares. It uses up `history`."""
    has_score, rng = history.having("complete"), np.random.default_rng(0)
    has_score[history.curves.foreseeable()] = True
    scored = rng.permutation(np.flatnonzero(has_score))[:MAX_SOURCES]
    if len(scored) < 2:
        raise ValueError(f"importances need at least 2 trials with a score, and the study has {len(scored)}")
    X = features_of(history, space)
    with one_blas_thread():
        # A search crowds around its best trial, which says little about the rest of the space.
        kept = scored[_spread_out(X[scored], MAX_TRIALS)]
        history.curves.keep_only(kept.tolist())
        scores = history.estimates()[0]
        kept = kept[np.isfinite(scores[kept])]
        X, y = X[kept], _fenced(scores[kept])
        prior = Kernel.default(space.n_features)
        sample = X[:MAX_TRIALS_FOR_KERNEL], y[:MAX_TRIALS_FOR_KERNEL, None]
        kernel = prior.fitted([sample], prior, KERNEL_STEPS)
        R = inverse_factor(kernel(X, X) + kernel.noise * np.eye(len(X)))
        weights = R.T @ (R @ (y - y.mean()))

        def mean(unit: Array) -> Array:
            return np.asarray(kernel(space.features(space.at(unit)), X) @ weights)

        width = len(space.axes) + 1
        unit, other = np.hsplit(rng.random((N_PLACES, 2 * width)), 2)
        before = mean(unit)
        effects = np.array(
            [
                np.mean((mean(np.where(np.arange(width) == j, other, unit)) - before) ** 2)
                for j in range(width)
            ]
        )
    # The last column picks the alternative. That belongs to the hyperparameters that tell them apart.
    apart = _telling_apart(space)
    effects = effects[:-1] + effects[-1] * apart / max(apart.sum(), 1)
    shares = effects / (effects.sum() or 1.0)
    return dict(sorted(zip(space.axes, shares.tolist(), strict=True), key=lambda pair: -pair[1]))


def _fenced(scores: Array) -> Array:
    """Scores within ±1. The first ones are the most spread out, and so set the fence."""
    scores = scores / (np.abs(scores).max() or 1.0)
    low, middle, high = np.quantile(scores[: max(len(scores) // 4, MIN_FOR_FENCE)], [0.25, 0.5, 0.75])
    reach = FENCE * (high - low) or 2.0
    scores = np.clip(scores - middle, -reach, reach)
    return np.asarray(scores / (np.abs(scores).max() or 1.0))


def _telling_apart(space: Space) -> NDArray[np.bool_]:
    """Those that all alternatives have but not alike, such as a choice of model; or else all that differ."""
    found = [[each.get(name) for each in space.alternatives] for name in space.axes]
    differ = np.array([any(dimension != row[0] for dimension in row) for row in found])
    everywhere = np.array([None not in row for row in found])
    return np.asarray(differ & everywhere if (differ & everywhere).any() else differ)


def _spread_out(X: Array, count: int) -> list[int]:
    """The positions of `count` rows, each the farthest from those before it. Repeats come last."""
    distances, kept = np.full(len(X), np.inf), []
    for _ in range(min(count, len(X))):
        kept.append(pick := int(distances.argmax()))
        distances = np.minimum(distances, ((X - X[pick]) ** 2).sum(axis=1))
        distances[pick] = -1
    return kept
