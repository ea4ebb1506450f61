"""Several objectives: a surrogate for each, and the expected gain in hypervolume (Emmerich et al. 2006).

The region that the front does not dominate is cut into boxes [l, u]. With independent predictions f,

    gain = sum over boxes of the product over objectives of  E max(f - l, 0) - E max(f - u, 0)

The user names no reference point. A near one never widens the front, and a far one only works on its ends.
So suggestions take turns: most refine the front, and the others widen it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from fastls.tune.space._dimensions import Array
from fastls.tune.strategies.inputs._pareto import free_boxes, non_dominated
from fastls.tune.strategies.inputs._scores import Observations
from fastls.tune.strategies.surrogates._acquisition import MIN_STD, Surrogate
from fastls.tune.strategies.surrogates._gp import MAX_TRIALS


class _Turn(NamedTuple):
    # How much further the reference point lies. Scores span 2 units.
    distance: float
    # The factor on the surrogates' standard deviations.
    optimism: float
    # The power of a normal density around the front's configurations, which weights the gain. Without it,
    # hyperparameters that seem not to matter are pushed to their bounds.
    pull: float


REFINE, WIDEN = _Turn(0.0, 0.5, 0.3), _Turn(6.0, 2.0, 0.12)
WIDEN_EVERY = 3
# The near reference point lies this share of the front's extent beyond its worst values, and at least 0.1.
MARGIN, MIN_MARGIN = 0.3, 0.1
# An objective's predicted gain is capped at HEADROOM times the range of its N_LEADING best scores. Where many
# trials tie at a bound, such as an error of zero, a surrogate would otherwise keep predicting beyond it.
HEADROOM, N_LEADING, MIN_HEADROOM = 3.0, 4, 1e-3
# The density's variance has a prior worth PRIOR_TRIALS uniform configurations, and a floor that keeps every
# label possible.
PRIOR_TRIALS, MIN_VARIANCE = 3, 0.1


@dataclass(frozen=True)
class JointPrediction:
    """`mean` and `std` are (objectives, points), and the boxes' corners (boxes, objectives)."""

    mean: Array
    std: Array
    lower: Array
    upper: Array
    log_weight: Array

    def log_expected_improvement(self) -> Array:
        gains = np.ones((len(self.lower), self.mean.shape[1]))
        for mean, std, lower, upper in zip(self.mean, self.std, self.lower.T, self.upper.T, strict=True):
            # The boxes share few distinct edges.
            edges, inverse = np.unique(np.concatenate([lower, upper]), return_inverse=True)
            z = (mean - edges[:, None]) / std
            beyond = std * (z * ndtr(z) + np.exp(-0.5 * z * z) / math.sqrt(2 * math.pi))
            gains *= np.maximum(beyond[inverse[: len(lower)]] - beyond[inverse[len(lower) :]], 0)
        return np.asarray(np.log(gains.sum(axis=0) + np.finfo(float).tiny) + self.log_weight)


class Hypervolume:
    """One surrogate for each objective. After `fit`, `turn` says what the next suggestion is for."""

    informed = False

    def __init__(self, surrogates: Sequence[Surrogate]) -> None:
        self.surrogates, self.turn = surrogates, WIDEN

    def fit(self, seen: Observations, rng: np.random.Generator) -> None:
        assert seen.objectives is not None
        scores = seen.objectives
        self.turn = REFINE if (len(scores) + len(seen.pending)) % WIDEN_EVERY else WIDEN
        unusable = seen.failed if seen.infeasible is None else seen.failed | seen.infeasible
        # Until a trial is feasible, the acquisition ignores the gain, so any front will do.
        usable = np.flatnonzero(~unusable | unusable.all())
        on_front = usable[non_dominated(scores[usable])]
        # A long study is thinned to the front, the latest trials and random others.
        priority = rng.random(len(scores))
        priority[rng.permutation(on_front)[: MAX_TRIALS // 2]] = priority[-MAX_TRIALS // 4 :] = -1
        subset = np.sort(np.argsort(priority)[:MAX_TRIALS])
        for surrogate, y in zip(self.surrogates, scores.T, strict=True):
            surrogate.fit(replace(seen, y=y).take(subset), rng)

        X, front = seen.X[on_front], scores[on_front]
        variance = (len(X) * X.var(axis=0) + PRIOR_TRIALS / 3) / (len(X) + PRIOR_TRIALS)
        self._centre, self._variance = X.mean(axis=0), np.maximum(variance, MIN_VARIANCE)
        reference = front.min(axis=0) - np.maximum(MARGIN * np.ptp(front, axis=0), MIN_MARGIN)
        reference = np.minimum(reference, np.median(scores, axis=0)) - self.turn.distance
        if len(seen.pending):  # Running trials are taken to score as predicted.
            front = np.vstack([front, self._mean_and_std(seen.pending)[0].T])
        lower, upper = free_boxes(front, reference)
        leading = np.sort(scores[usable], axis=0)[-N_LEADING:]
        lead = np.ptp(leading, axis=0) if len(leading) == N_LEADING else 2.0
        self._boxes = (
            lower,
            np.maximum(np.minimum(upper, leading[-1] + HEADROOM * lead + MIN_HEADROOM), lower),
        )

    def predict(self, X: Array) -> JointPrediction:
        log_density = -0.5 * ((X - self._centre) ** 2 / self._variance).sum(axis=1)
        return JointPrediction(*self._mean_and_std(X), *self._boxes, self.turn.pull * log_density)

    def _mean_and_std(self, X: Array) -> tuple[Array, Array]:
        low, mean, high = np.swapaxes([each.predict(X).band() for each in self.surrogates], 0, 1)
        return mean, np.maximum(self.turn.optimism * (high - low) / 4, MIN_STD)
