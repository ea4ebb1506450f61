"""The location and size of each column, for the models that learn by gradient descent."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs._table import Table, check_finite
from fastls._stored import Stored, require_shapes

# Deviations between these sizes have squares, and sums of squares, that float64 holds.
_SMALLEST, _LARGEST = 1e-140, 1e140
# A spread this small beside the mean is the rounding of a constant.
_ROUNDING = 4 * np.finfo(np.float64).eps


def relative_weights(weights: NDArray[Any] | None, n_rows: int) -> tuple[NDArray[np.float64] | None, float]:
    """Checked weights as float64 with a mean of 1, and their former total."""
    if weights is None:
        return None, float(n_rows)
    largest = float(weights.max())
    relative = weights.astype(np.float64) / largest
    mean = float(relative.mean())
    if largest * mean * n_rows > _LARGEST**2:
        raise ValueError("sample_weight is too large to add up in float64: rescale it")
    if largest * mean < _SMALLEST**2:
        raise ValueError("sample_weight is too small to divide by in float64: rescale it")
    return relative / mean, largest * mean * n_rows


class Scales(Stored):
    """Each column's weighted mean, variance and share of non-zero values. `a + b` pools two sets of rows."""

    def __init__(self, table: Table, weights: NDArray[np.float64] | None, total_weight: float) -> None:
        origin_row = 0 if weights is None else int(weights.argmax())
        origin, offset, square, size, self.filled = _native.core.column_averages(
            table.data, weights, origin_row
        )
        unusable = ~((square < _LARGEST**2) & (abs(origin) < _LARGEST)) | ((size > 0) & (size < _SMALLEST))
        if unusable.any():
            check_finite(table)
            j = int(unusable.argmax())
            where = "" if table.flat else f"column {table.names[j] if table.names else j!r} of "
            raise ValueError(
                f"{where}{table.argument} is too large or too small to square in float64: rescale it"
            )
        self.mean = origin + offset
        self.variance = np.maximum(square - offset**2, 0)
        self.weight = total_weight
        self.n_rows = table.n_rows

    def _check(self) -> None:
        columns = max(np.size(self.mean), 1)
        require_shapes(self, (columns,), mean=self.mean, variance=self.variance, filled=self.filled)

    def __add__(self, other: Self) -> Self:
        if self.mean.shape != other.mean.shape:
            raise ValueError("the stored scales have the wrong shape")
        pooled = object.__new__(type(self))
        pooled.weight, pooled.n_rows = self.weight + other.weight, self.n_rows + other.n_rows
        mine, theirs, gap = self.weight / pooled.weight, other.weight / pooled.weight, other.mean - self.mean
        pooled.mean = self.mean + theirs * gap
        pooled.variance = mine * self.variance + theirs * other.variance + mine * theirs * gap**2
        pooled.filled = mine * self.filled + theirs * other.filled
        return pooled

    def scaling(
        self, *, centre: bool = True, per_nonzero: bool = True, damping: float = 0.0
    ) -> NDArray[np.float64]:
        """Shifts and scales, 2 × columns, that standardise. A column with nothing to tell gets the scale 0.

        Columns that are at least half zeros keep their zeros, however they are stored. With `per_nonzero`
        their other values get unit size, so that a rare indicator stays 1. `damping` adds to every variance.
        """
        centred = centre & (self.filled > 0.5)
        square = np.where(centred, self.variance, self.variance + self.mean**2)
        varies = square > (_ROUNDING * self.mean) ** 2
        if per_nonzero:
            square = square / np.where(centred | ~varies, 1, self.filled)
        scale = np.divide(1, np.sqrt(square + damping), out=np.zeros_like(square), where=varies)
        return np.array([np.where(centred, self.mean, 0), scale])
