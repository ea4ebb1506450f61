"""Ridge biases whose penalties come from the data: see cpp/factorization/ratings/biases.hpp."""

from collections.abc import Sequence

import numpy as np

from fastls import _native
from fastls.factorization.ratings._blocks import ITEMS, USERS, Part
from fastls.factorization.serving._lists import Floats, Offsets

# That of the kernel's priors.
_FIRST_PENALTY = 3.0


class Biases:
    """Fits the users' and the items' biases in turn. `values` and `penalties` have an entry for each."""

    def __init__(self, blocks: "_native.core.RatingBlocks", part: Part, counts: Sequence[Offsets]) -> None:
        self._blocks, self._part = blocks, part
        self._counts = counts
        self._n_ratings = int(counts[USERS].sum())
        self._dof = [0.0, 0.0]
        self.values: list[Floats] = [np.zeros(len(count), np.float32) for count in counts]
        self.penalties = [_FIRST_PENALTY] * 2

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
        other = self.values[1 - axis], self._dof[1 - axis]
        self.values[axis], self.penalties[axis], self._dof[axis], squares = _native.core.fit_biases(
            self._blocks, axis, self._part, self._counts[axis], *other, self.penalties[axis]
        )
        return squares
