"""Several objectives: a surrogate for each, and the expected gain in hypervolume (Emmerich et al. 2006).

The region that the front does not dominate is cut into boxes [l, u]. With independent predictions f,

    gain = sum over boxes of the product over objectives of  E max(f - l, 0) - E max(f - u, 0)
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastls.tune.space._dimensions import Array
from fastls.tune.strategies.inputs._pareto import free_boxes, non_dominated
from fastls.tune.strategies.inputs._scores import Observations
from fastls.tune.strategies.surrogates._acquisition import Surrogate, log_expected_improvement
from fastls.tune.strategies.surrogates._gp import MAX_TRIALS

# The volume is measured from so many of the front's extents beyond its worst values, and at least from this
# share of the range of all scores. Less would never widen the front, and more would only work on its ends.
MARGIN, MIN_MARGIN = 0.3, 0.05


@dataclass(frozen=True)
class JointPrediction:
    """`mean` and `std` are (objectives, points), and the boxes' corners (boxes, objectives)."""

    mean: Array
    std: Array
    lower: Array
    upper: Array

    def log_expected_improvement(self) -> Array:
        gains = np.ones((len(self.lower), self.mean.shape[1]))
        for mean, std, lower, upper in zip(self.mean, self.std, self.lower.T, self.upper.T, strict=True):
            # The boxes share few distinct edges, of which the last is infinity.
            edges, places = np.unique(np.concatenate([lower, upper, [np.inf]]), return_inverse=True)
            beyond = np.zeros((len(edges), len(mean)))
            beyond[:-1] = np.exp(log_expected_improvement(mean, std, edges[:-1, None]))
            gains *= np.maximum(beyond[places[: len(lower)]] - beyond[places[len(lower) : -1]], 0)
        return np.asarray(np.log(gains.sum(axis=0) + np.finfo(float).tiny))


class Hypervolume:
    """One surrogate for each objective."""

    informed = False

    def __init__(self, surrogates: Sequence[Surrogate]) -> None:
        self.surrogates = surrogates

    def fit(self, seen: Observations, rng: np.random.Generator) -> None:
        assert seen.objectives is not None
        scores = seen.objectives
        usable = np.flatnonzero(~(seen.failed if seen.infeasible is None else seen.failed | seen.infeasible))
        on_front = usable[non_dominated(scores[usable])]
        # A long study is thinned to the front, the latest trials and random others.
        priority = rng.random(len(scores))
        priority[rng.permutation(on_front)[: MAX_TRIALS // 2]] = priority[-MAX_TRIALS // 4 :] = -1
        kept, front = np.sort(np.argsort(priority)[:MAX_TRIALS]), scores[on_front]
        for surrogate, y in zip(self.surrogates, scores.T, strict=True):
            surrogate.fit(replace(seen, y=y).take(kept), rng)
        ends = front if len(front) else scores
        reference = ends.min(axis=0) - np.maximum(MARGIN * np.ptp(ends, axis=0), 2 * MIN_MARGIN)
        if len(seen.pending):  # Running trials are taken to score as predicted.
            front = np.vstack([front, self._beliefs(seen.pending)[0].T])
        self._boxes = free_boxes(front, reference)

    def predict(self, X: Array) -> JointPrediction:
        return JointPrediction(*self._beliefs(X), *self._boxes)

    def _beliefs(self, X: Array) -> tuple[Array, Array]:
        low, mean, high = np.swapaxes([each.predict(X).band() for each in self.surrogates], 0, 1)
        return mean, (high - low) / 4
