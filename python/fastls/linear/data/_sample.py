"""The estimation sample: checked rows in memory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs import (
    Header,
    Table,
    as_table,
    as_targets,
    as_weights,
    check_finite,
    with_reference_levels,
    with_seen_levels,
    without_ignored_cells,
)
from fastls._inputs._parts import Positions, blocks_of, consecutive, take_rows
from fastls._inputs._rows import check_order
from fastls._inputs.keys._factors import Factor, as_factors
from fastls.linear.data._missing import complete_rows

NO_KEYS: Mapping[str, Any] = MappingProxyType({})


class Layout(NamedTuple):
    """What a result keeps of its data, besides numbers.

    flat: whether y had one dimension. dropped: how many rows were left out for a missing value.
    """

    flat: bool
    feature_names: tuple[str, ...] | None
    target_names: tuple[str, ...] | None
    header: Header | None
    dropped: int = 0


class Sample(NamedTuple):
    """The rows that a model is fitted to.

    keys: the key columns by their argument's name, such as "absorb" and "cluster".
    dropped: how many rows were left out for a missing value.
    extras: other tables with the same rows, by name, such as offsets and instruments.
    positions: the rows' numbers in the caller's data, or None if that is what they are here.
    """

    x: Table
    y: Table
    weights: NDArray[Any] | None
    keys: Mapping[str, list[Factor]] = NO_KEYS
    dropped: int = 0
    extras: Mapping[str, Table] = NO_KEYS
    positions: Positions | None = None

    @classmethod
    def checked(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any,
        drop: bool = False,
        keys: Mapping[str, Any] = NO_KEYS,
        *,
        extras: Mapping[str, Any] = NO_KEYS,
        allow_empty: bool = False,
    ) -> Sample:
        """See `prepare`."""
        x = as_table(X, "X", allow_empty=allow_empty, categorical=True)
        n_rows = x.n_rows
        if keys:
            keys = {name: as_factors(each, name, n_rows, drop, x.index) for name, each in keys.items()}
        kept = None
        if extras:
            extras = {name: _as_extra(each, name, x) for name, each in extras.items()}
        if drop:
            factors = [factor for each in keys.values() for factor in each]
            x, y, sample_weight, kept = complete_rows(x, y, sample_weight, factors, extras.values())
            keys, extras = take_keys(keys, kept), _take_extras(extras, kept)
            if x.n_rows == 0 and not allow_empty:
                raise ValueError("there is nothing to fit: every row has a missing value")
        targets, weights = as_targets(y, x), as_weights(sample_weight, x, allow_all_zero=allow_empty)
        if weights is not None:
            x, targets = without_ignored_cells(x, weights), without_ignored_cells(targets, weights)
            extras = {name: without_ignored_cells(each, weights) for name, each in extras.items()}
        if extras:
            check_finite(*extras.values())
            extras = {name: with_seen_levels(each, weights) for name, each in extras.items()}
        x = with_seen_levels(x, weights) if x.header else x
        return cls(x, targets, weights, keys, n_rows - x.n_rows, extras, kept)

    @property
    def data(self) -> tuple[Any, Any, NDArray[Any] | None]:
        """The arguments of a kernel."""
        return self.x.data, self.y.data, self.weights

    @property
    def layout(self) -> Layout:
        return Layout(self.y.flat, self.x.names, self.y.names, self.x.header, self.dropped)

    @property
    def n_targets(self) -> int:
        return self.y.n_columns

    def for_alphas(self, alphas: Any, fit_intercept: bool) -> Sample:
        """Without the reference levels, if no alpha is a penalty."""
        if self.x.header and not np.any(alphas):
            return self._replace(x=with_reference_levels(self.x, fit_intercept))
        return self

    def count(self) -> int:  # type: ignore[override]
        """The number of rows of positive weight."""
        return self.x.n_rows if self.weights is None else int(np.count_nonzero(self.weights))

    def counted(self) -> Positions:
        """The positions of the rows of positive weight."""
        return np.arange(self.x.n_rows) if self.weights is None else np.flatnonzero(self.weights)

    def weights_at(self, rows: Positions) -> NDArray[np.float64]:
        return np.ones(len(rows)) if self.weights is None else self.weights[rows].astype(np.float64)

    def take(self, rows: Positions) -> Sample:
        """A view of these rows if they are consecutive, and otherwise a copy."""
        index = slice(rows[0], rows[-1] + 1) if consecutive(rows) else rows
        weights = None if self.weights is None else self.weights[index]
        x, y, keys = take_rows(self.x, rows), take_rows(self.y, rows), take_keys(self.keys, index)
        positions = rows if self.positions is None else self.positions[index]
        return Sample(x, y, weights, keys, 0, _take_extras(self.extras, rows), positions)

    def position(self, row: int) -> int:
        """The number of this row in the caller's data, for messages."""
        return int(row if self.positions is None else self.positions[row])

    def blocks(self, rows: Positions) -> Iterator[Sample]:
        """These rows, a few megabytes at a time."""
        return map(self.take, blocks_of(rows, self.x.n_columns + self.y.n_columns))

    @contextmanager
    def naming_bad_cells(self) -> Iterator[None]:
        try:
            yield
        except _native.core.NotFinite:
            refuse_bad_cells(self)


def take_keys(keys: Mapping[str, list[Factor]], rows: Any) -> Mapping[str, list[Factor]]:
    return {name: [factor.take(rows) for factor in each] for name, each in keys.items()}


def _as_extra(value: Any, name: str, x: Table) -> Table:
    table = as_table(value, name, allow_empty=True, categorical=True)
    if table.n_rows != x.n_rows:
        raise ValueError(
            f"X has {x.n_rows} rows but {name} has {table.n_rows}: inconsistent numbers of samples"
        )
    check_order(x.index, table.index, name)
    return table


def _take_extras(extras: Mapping[str, Table], rows: Positions | None) -> Mapping[str, Table]:
    return extras if rows is None else {name: take_rows(each, rows) for name, each in extras.items()}


def refuse_bad_cells(sample: Sample) -> NoReturn:
    """Say why a kernel raised `NotFinite`."""
    check_finite(sample.x, sample.y)
    raise ValueError("the sums of squares overflow float64: bring X and y to less extreme units") from None


def columns_of(table: Table) -> list[NDArray[Any]]:
    """Views of a dense table's columns."""
    return table.data if type(table.data) is list else [table.data] if table.flat else list(table.data.T)
