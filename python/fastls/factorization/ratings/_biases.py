"""Ridge biases whose penalties come from the data.

If biases vary by τ² and the noise by σ², the best penalty is σ²/τ². Both are estimated by MacKay's
fixed-point rule for the marginal likelihood, which needs no held-out ratings.
"""

from collections.abc import Sequence

import numpy as np

from fastls import _native
from fastls.factorization.ratings._blocks import ITEMS, USERS, Part
from fastls.factorization.serving._lists import Floats, Offsets

# Priors on σ² and τ² for standardised ratings, each worth two observations. They decide for tiny tables.
_PRIOR_WEIGHT, _PRIOR_NOISE, _PRIOR_SPREAD = 2.0, 0.6, 0.2
# Updates of a penalty for each pass over the ratings, which costs far more.
_UPDATES = 3


class Biases:
    """Fits the users' and the items' biases in turn. `values` and `penalties` have an entry for each."""

    def __init__(self, blocks: "_native.core.RatingBlocks", part: Part, counts: Sequence[Offsets]) -> None:
        self._blocks, self._part = blocks, part
        self._counts = [count.astype(np.float64) for count in counts]
        self._n_ratings = int(counts[USERS].sum())
        self._dof = [0.0, 0.0]
        self.values: list[Floats] = [np.zeros(len(count), np.float32) for count in counts]
        self.penalties = [_PRIOR_NOISE / _PRIOR_SPREAD] * 2

    def sweep(self) -> float:
        """Refit both sides. Returns the mean squared error."""
        self._refit(ITEMS)
        squares = self._refit(USERS)
        # Moving a constant from one side to the other changes no error, so sweeps alone take long to find
        # the split with the least penalty.
        weights = [penalty * len(b) for penalty, b in zip(self.penalties, self.values, strict=True)]
        means = [float(b.mean(dtype=np.float64)) for b in self.values]
        shift = (weights[ITEMS] * means[ITEMS] - weights[USERS] * means[USERS]) / sum(weights)
        self.values[USERS] += shift
        self.values[ITEMS] -= shift
        return squares / self._n_ratings

    def _refit(self, axis: int) -> float:
        counts = self._counts[axis]
        sums, total = _native.core.residual_sums(self._blocks, axis, self._part, self.values[1 - axis])
        for _ in range(_UPDATES):
            shares = 1 / (counts + self.penalties[axis])
            biases = sums * shares
            squares = max(total - float((biases * (2 * sums - counts * biases)).sum()), 0)
            self._dof[axis] = float((counts * shares).sum())
            free = max(self._n_ratings - sum(self._dof), 0)
            noise = _with_prior(squares, free, _PRIOR_NOISE)
            spread = _with_prior(float((biases * biases).sum()), self._dof[axis], _PRIOR_SPREAD)
            self.penalties[axis] = noise / spread
        self.values[axis][:] = biases
        return squares


def _with_prior(squares: float, dof: float, prior: float) -> float:
    return (squares + _PRIOR_WEIGHT * prior) / (dof + _PRIOR_WEIGHT)
