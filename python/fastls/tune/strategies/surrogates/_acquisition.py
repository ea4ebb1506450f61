"""Expected improvement, as a logarithm so that it still ranks points where it would underflow."""

import math
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from scipy.special import erfcx, ndtr

from fastls.tune.space._dimensions import Array
from fastls.tune.strategies.inputs._scores import Observations, unstretched

# Scores are scaled to ±1, so a smaller spread than this is rounding.
MIN_STD = 1e-9
# Below this z the Mills ratio's series is more exact than 1 - |z| · ratio, which cancels.
SERIES_BELOW = -1e3


def log_expected_improvement(mean: Array, std: Array, best: Array | float) -> Array:
    """log E[max(f - best, 0)] for normal f: log(std · (φ(z) + z Φ(z))) with z = (mean - best) / std."""
    std = np.maximum(std, MIN_STD)
    z = (mean - best) / std
    log_density = -0.5 * z * z - 0.5 * math.log(2 * math.pi)
    result = np.empty(z.shape)
    near, far = z > -1, z < SERIES_BELOW
    between = ~(near | far)
    result[near] = np.log(np.exp(log_density[near]) + z[near] * ndtr(z[near]))
    t = -z[between]
    result[between] = log_density[between] + np.log1p(-t * math.sqrt(math.pi / 2) * erfcx(t / math.sqrt(2)))
    result[far] = log_density[far] - 2 * np.log(-z[far]) + np.log1p(-3 / z[far] ** 2)
    return np.asarray(result + np.log(std))


@dataclass(frozen=True)
class Prediction:
    """A normal predictive distribution of each point's score, or a mixture of them, and the score to beat.

    `mean` and `std` are (points,), or (components, points) with `weights` that sum to 1. Each
    component may have a `best` of its own, as a column. If `is_stretched`, all are on that scale.
    """

    mean: Array
    std: Array
    best: Array | float
    weights: Array = field(default_factory=lambda: np.ones(1))
    is_stretched: bool = False

    def log_expected_improvement(self) -> Array:
        each = np.atleast_2d(log_expected_improvement(self.mean, self.std, self.best))
        top = each.max(axis=0)
        return np.asarray(top + np.log(self.weights @ np.exp(each - top)))

    def band(self) -> Array:
        """Three rows of scaled scores: the mixture's mean - 2 sd, its mean, and its mean + 2 sd."""
        means, stds = np.atleast_2d(self.mean), np.atleast_2d(self.std)
        mean = self.weights @ means
        band = mean + np.outer([-2, 0, 2], np.sqrt(self.weights @ (stds**2 + (means - mean) ** 2)))
        return unstretched(band) if self.is_stretched else band


class Surrogate(Protocol):
    """A model of this data set's scaled scores over the features of configurations."""

    @property
    def informed(self) -> bool:
        """Whether it has experience, and so can predict before the first result."""

    def fit(self, seen: Observations, rng: np.random.Generator) -> None: ...

    def predict(self, X: Array) -> Prediction: ...
