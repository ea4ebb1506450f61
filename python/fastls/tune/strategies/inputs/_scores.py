"""Scores on a common scale, whatever their units and outliers."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fastls.tune.space._dimensions import Array
from fastls.tune.space._space import Space
from fastls.tune.strategies.inputs._protocol import History

# A score this many spreads from the median is an outlier. Accuracies that fall to chance stay below it.
OUTLIER = 100.0
# Where there is one, only scores within this many spreads keep their proportions.
FENCE = 3.0
# With fewer scores nothing can be called an outlier.
MIN_FOR_OUTLIERS = 5
# A gap this many times the range of the scores above it marks diverged trials. It is shrunk to a tenth of
# that range.
DIVERGENCE_GAP = 1000.0
# How much `stretched` favours good scores. From 1 to 2 it did equally well on six resampled tables.
STRETCH = 1.5


def scaled(scores: Array) -> Array:
    """Scores from -1 (the worst) to 1 (the best) in the same order, outliers pulled in; 0 if all equal."""
    if len(scores) == 0 or scores.min() == scores.max():
        return np.zeros(len(scores))
    values = np.ldexp(scores, -np.frexp(np.abs(scores).max())[1])  # exact, and nothing can overflow
    values = _close_gap(values)
    values -= np.sort(values)[len(values) // 2]
    above = np.unique(values[values > 0])
    if len(values) >= MIN_FOR_OUTLIERS:
        # The better half sets the spread, since any share of the worse half may have diverged. The very
        # best is left out of it, as it may be an outlier too.
        size = np.abs(values)
        spread = above[-2] if len(above) > 1 else np.quantile(size[size > 0], 0.5, method="lower")
        fence = FENCE * spread
        if size.max() / OUTLIER > spread:
            tail = np.log1p(np.log(np.maximum(size, fence)) - np.log(fence))
            values = np.sign(values) * (np.minimum(size, fence) / fence + tail)
    return np.asarray((values - values.min()) / (values.max() - values.min()) * 2 - 1)


def stretched(values: Array) -> Array:
    """Scaled scores with the good ones spread out and the bad ones pressed together; ±1 stay in place."""
    inside = np.clip(values, -1, 1)
    return np.asarray((np.exp(STRETCH * inside) - math.cosh(STRETCH)) / math.sinh(STRETCH) + values - inside)


def unstretched(values: Array) -> Array:
    inside = np.clip(values, -1, 1)
    return np.asarray(np.log(inside * math.sinh(STRETCH) + math.cosh(STRETCH)) / STRETCH + values - inside)


def _close_gap(values: Array) -> Array:
    """Move the few values below such a gap to just under the others, which keep their proportions."""
    ordered = np.sort(values)
    lowest = ordered[: len(values) // 4 + 1]
    ranges = ordered[-1] - lowest[1:]
    large = np.flatnonzero((np.diff(lowest) > DIVERGENCE_GAP * ranges) & (ranges > 0))
    if len(large) == 0:
        return values
    edge, width = lowest[large[-1] + 1], ranges[large[-1]]
    return np.where(
        values < edge, edge - width * 0.1 * (1 + (edge - values) / (edge - ordered[0])) / 2, values
    )


@dataclass(frozen=True)
class Observations:
    """A history as surrogates read it: features and scaled scores of the finished trials.

    A pruned trial has the score that its curve was heading for. Without a curve, it counts as failed.
    """

    X: Array
    y: Array
    failed: NDArray[np.bool_]
    pending: Array
    # The trials that break a measured constraint, if any does. Their scores are not the ones to beat.
    infeasible: NDArray[np.bool_] | None = None
    # The standard deviation of each score, if any is a forecast.
    deviations: Array | None = None
    # (trials, objectives) scaled scores, if there are several objectives. `y` is the first column.
    objectives: Array | None = None

    @classmethod
    def of(cls, history: History, space: Space) -> "Observations":
        features, done = features_of(history, space), ~history.having("pending")
        scores, errors = history.estimates()
        scored = np.isfinite(scores)
        y, objectives = _scaled_with_failures(scores, scored), None
        if history.objectives.shape[1] > 1:
            objectives = np.array([_scaled_with_failures(each, scored) for each in history.objectives.T]).T[
                done
            ]
        infeasible = None if history.feasible.all() else ~history.feasible[done]
        deviations = None
        if errors.any() and scored.any():
            reach = scores + np.outer([-1, 1], errors)
            low, high = np.interp(reach, np.sort(scores[scored]), np.sort(y[scored]))
            deviations = np.where(scored, (high - low) / 2, 0.0)[done]
        return cls(
            features[done], y[done], ~scored[done], features[~done], infeasible, deviations, objectives
        )

    @property
    def penalised(self) -> Array:
        """The scores, with the infeasible trials' below all others."""
        return (
            self.y if self.infeasible is None else np.where(self.infeasible | self.failed, self.y - 3, self.y)
        )

    @property
    def best(self) -> float:
        return float(self.penalised.max(initial=-1.0))

    def take(self, indices: NDArray[np.intp]) -> "Observations":
        parts = {name: part for name, part in vars(self).items() if name != "pending" and part is not None}
        return replace(self, **{name: part[indices] for name, part in parts.items()})

    def noises(self) -> Array:
        """What a forecast's uncertainty adds to each score's variance, as a share of the variance of all."""
        if self.deviations is None:
            return np.zeros(len(self.y))
        return np.asarray(self.deviations**2 / (self.y.var() or 1.0))

    def at_most(self, count: int, rng: np.random.Generator) -> "Observations":
        """A subsample of `count` trials: a quarter the best, a quarter the latest, the worst, the rest
        random.
        """
        if len(self.y) <= count:
            return self
        priority = rng.random(len(self.y))
        priority[np.argsort(self.penalised)[-count // 4 :]] = priority[-count // 4 :] = -1
        priority[self.y.argmin()] = -1  # a kernel fitted without an outlier would overshoot around it
        return self.take(np.sort(np.argsort(priority)[:count]))


def _scaled_with_failures(scores: Array, scored: NDArray[np.bool_]) -> Array:
    results = scaled(scores[scored])
    # A failure counts as a mediocre result. As the worst, it would spoil its whole neighbourhood, and the
    # best settings often lie next to those that fail.
    y = np.full(len(scores), results.mean() if results.any() else -1.0)
    y[scored] = results
    return y


def features_of(history: History, space: Space) -> Array:
    # Trials from before a change of space can lie anywhere.
    return np.asarray(np.clip(space.features(history.rows), -3, 3))
