"""Checked rows, and parts of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs import (
    Table,
    as_targets,
    as_weights,
    check_finite,
    with_reference_levels,
    with_seen_levels,
)
from fastls._inputs._parts import Positions, blocks_of, consecutive, take_rows


class Sample(NamedTuple):
    x: Table
    y: Table
    weights: NDArray[Any] | None

    @classmethod
    def checked(cls, x: Table, y: Any, sample_weight: Any) -> Self:
        targets, weights = as_targets(y, x), as_weights(sample_weight, x)
        return cls(with_seen_levels(x, weights) if x.header else x, targets, weights)

    @property
    def data(self) -> tuple[Any, Any, NDArray[Any] | None]:
        """The arguments of a kernel."""
        return self.x.data, self.y.data, self.weights

    def layout(self) -> dict[str, Any]:
        """The arguments of `Fit` and `Fits` that describe the columns."""
        x, y = self.x, self.y
        return {"flat": y.flat, "feature_names": x.names, "target_names": y.names, "header": x.header}

    def for_alphas(self, alphas: Any, fit_intercept: bool) -> "Sample":
        """Without the reference levels, if no alpha is a penalty."""
        if self.x.header and not np.any(alphas):
            return self._replace(x=with_reference_levels(self.x, fit_intercept))
        return self

    def count(self) -> int:  # type: ignore[override]
        """The rows of positive weight."""
        return self.x.n_rows if self.weights is None else int(np.count_nonzero(self.weights))

    def counted(self) -> Positions:
        return np.arange(self.x.n_rows) if self.weights is None else np.flatnonzero(self.weights)

    def weights_at(self, rows: Positions) -> NDArray[np.float64]:
        return np.ones(len(rows)) if self.weights is None else self.weights[rows].astype(np.float64)

    def take(self, rows: Positions) -> "Sample":
        """A view of these rows if they are consecutive, and otherwise a copy."""
        index = slice(rows[0], rows[-1] + 1) if consecutive(rows) else rows
        weights = None if self.weights is None else self.weights[index]
        return Sample(take_rows(self.x, rows), take_rows(self.y, rows), weights)

    def blocks(self, rows: Positions) -> Iterator["Sample"]:
        return map(self.take, blocks_of(rows, self.x.n_columns + self.y.n_columns))

    @contextmanager
    def naming_bad_cells(self) -> Iterator[None]:
        try:
            yield
        except _native.core.NotFinite:
            refuse_bad_cells(self)


def refuse_bad_cells(sample: Sample) -> NoReturn:
    """Say why a kernel raised `NotFinite`."""
    check_finite(sample.x, sample.y)
    raise ValueError("the sums of squares overflow float64: bring X and y to less extreme units") from None


def columns_of(table: Table) -> list[NDArray[Any]]:
    """Views of a dense table's columns."""
    return table.data if type(table.data) is list else [table.data] if table.flat else list(table.data.T)
