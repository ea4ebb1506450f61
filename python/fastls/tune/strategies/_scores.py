"""Scores on a common scale, whatever their units and outliers."""

from dataclasses import dataclass

import numpy as np

from fastls.tune._dimensions import Array
from fastls.tune._space import Space
from fastls.tune.strategies._protocol import History

# A score this many spreads from the median is an outlier. Accuracies that fall to chance stay below it.
OUTLIER = 100.0
# Where there is one, only scores within this many spreads keep their proportions.
FENCE = 3.0
# With fewer scores nothing can be called an outlier.
MIN_FOR_OUTLIERS = 5
# A failed trial counts as a little worse than the worst result.
FAILED_SCORE = -1.2


def scaled(scores: Array) -> Array:
    """Scores from -1 (the worst) to 1 (the best) in the same order, outliers pulled in; 0 if all equal."""
    if len(scores) == 0 or scores.min() == scores.max():
        return np.zeros(len(scores))
    values = np.ldexp(scores, -np.frexp(np.abs(scores).max())[1])  # exact, and nothing can overflow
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


@dataclass(frozen=True)
class Observations:
    """A history as surrogates read it: features and scaled scores of the finished trials."""

    X: Array
    y: Array
    pending: Array

    @classmethod
    def of(cls, history: History, space: Space) -> "Observations":
        # Trials from before a change of space can lie anywhere.
        features, scores = np.clip(space.features(history.rows), -3, 3), history.scores
        complete, pending = np.isfinite(scores), np.isnan(scores)
        y = np.full(len(scores), FAILED_SCORE)
        y[complete] = scaled(scores[complete])
        return cls(features[~pending], y[~pending], features[pending])

    @property
    def best(self) -> float:
        return float(self.y.max(initial=FAILED_SCORE))

    def at_most(self, count: int, rng: np.random.Generator) -> "Observations":
        """The best and the latest quarter of `count`, and random others."""
        if len(self.y) <= count:
            return self
        priority = rng.random(len(self.y))
        priority[np.argsort(self.y)[-count // 4 :]] = priority[-count // 4 :] = -1
        kept = np.sort(np.argsort(priority)[:count])
        return Observations(self.X[kept], self.y[kept], self.pending)
