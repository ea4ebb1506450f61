"""The ensemble behind `FMLPRegressor` and the tuning strategies: weights, steps and outputs."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastls import _native
from fastls._inputs import as_table, naming_bad_cells
from fastls._stored import Stored
from fastls.fmlp._layout import Layers, count_weights, layer_views

# The members that share a SIMD vector, a thread and an order of rows: kGroup in cpp/fmlp/network.hpp.
GROUP = 8
_CACHE_LINE = 64
# The factors start large enough to leave the saddle at zero, and small enough that the pairs add little.
_FACTOR_SCALE = 0.3


class Rows:
    """The rows that an ensemble sees. Only their non-zero inputs cost time.

    The first inputs are X's columns, dense or sparse, as (x - scaling[0]) * scaling[1] if `scaling` is given.
    The others are indicators: `indicator[i]` says which of them is 1 in row i, or is -1 for none.
    """

    def __init__(
        self, X: Any, indicator: ArrayLike | None = None, *, scaling: NDArray[np.float64] | None = None
    ) -> None:
        self.table = as_table(X, "X", allow_empty=True)
        codes = None if indicator is None else np.ascontiguousarray(indicator, dtype=np.int64)
        self.parts = (self.table.data, scaling, codes)


def _aligned_copy(weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """A copy that starts on a cache line: vectors that straddle two lines halve the speed of a step."""
    space = np.empty(weights.size + _CACHE_LINE // 4, np.float32)
    aligned = space[-space.ctypes.data % _CACHE_LINE // 4 :][: weights.size].reshape(weights.shape)
    aligned[...] = weights
    return aligned


class Ensemble(Stored):
    """Networks of one shape from different random starts. Inputs and targets should be of about unit size.

    `fan_in` is the typical squared length of a row, indicator included, which sizes the first weights.
    """

    def __init__(
        self,
        n_inputs: int,
        hidden_layer_sizes: Sequence[int] = (16, 16),
        *,
        n_factors: int = 4,
        n_members: int = 16,
        fan_in: float = 4.0,
        seed: int | np.random.Generator,
    ) -> None:
        self.sizes = (n_inputs, *hidden_layer_sizes, 1)
        self.n_factors = n_factors
        self.n_members = n_members
        shape = (-(-n_members // GROUP), count_weights(self.sizes, n_factors), GROUP)
        # Training keeps up to two more copies.
        _native.core.require_memory(3 * 4.0 * shape[0] * shape[1] * GROUP, "the ensemble's weights")
        self.weights = _aligned_copy(np.broadcast_to(np.float32(0), shape))
        rng = np.random.default_rng(seed)
        for group in self.weights:
            for _, w, *v in layer_views(group, self.sizes, n_factors):
                deviation = (fan_in if v else len(w)) ** -0.5
                w[...] = deviation * rng.standard_normal(w.shape, np.float32)
                if v:
                    v[0][...] = _FACTOR_SCALE * deviation * rng.standard_normal(v[0].shape, np.float32)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.weights = _aligned_copy(self.weights)
        return twin

    @property
    def input_weights(self) -> NDArray[np.float32]:
        """A writable view of all w and v, with the input first. Take it anew after `train`."""
        size = self.sizes[1] * (1 + self.n_factors)
        rows = self.weights[:, : self.sizes[0] * size]
        return rows.reshape(len(rows), self.sizes[0], size, GROUP).swapaxes(0, 1)

    def member(self, index: int) -> Layers:
        """Views of one member's weights, as `forward` takes them."""
        return layer_views(self.weights[index // GROUP, :, index % GROUP], self.sizes, self.n_factors)

    def train(
        self,
        rows: Rows,
        y: ArrayLike,
        visits: ArrayLike,
        first_rate: float,
        last_rate: float,
        *,
        held_out: NDArray[np.uint8] | None = None,
    ) -> None:
        """Take one step on each of the row numbers in `visits`, which the caller draws at random.

        The rate changes linearly, and is cut where a step would overshoot. Member m skips the rows where
        `held_out` is m % GROUP. An interrupted call leaves the weights part-trained, so train a `copy`.
        """
        if self.weights.ctypes.data % _CACHE_LINE or not self.weights.flags.writeable:
            self.weights = _aligned_copy(self.weights)
        targets, order = np.asarray(y, np.float32), np.asarray(visits, np.int64)
        with naming_bad_cells(rows.table):
            _native.core.fmlp_train(
                self.sizes,
                self.n_factors,
                self.weights,
                rows.parts,
                targets,
                held_out,
                order,
                first_rate,
                last_rate,
            )

    def outputs(self, rows: Rows, visits: ArrayLike | None = None) -> NDArray[np.float32]:
        """Each member's output for all rows, or for those in `visits`: rows × members."""
        order = np.asarray(np.arange(rows.table.n_rows) if visits is None else visits, np.int64)
        with naming_bad_cells(rows.table):
            outputs = _native.core.fmlp_predict(self.sizes, self.n_factors, self.weights, rows.parts, order)
        return outputs[:, : self.n_members]
