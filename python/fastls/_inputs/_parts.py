"""Some of a table's rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs._table import Table

Positions = NDArray[np.intp]

# Scattered rows are copied about 16 MB at a time, but never so few that a pass's fixed costs show.
_BLOCK_VALUES, _LEAST_BLOCK_ROWS = 2**21, 2048


def blocks_of(rows: Positions, width: int) -> Iterator[Positions]:
    size = max(_BLOCK_VALUES // width, _LEAST_BLOCK_ROWS)
    return (rows[first : first + size] for first in range(0, len(rows), size))


def consecutive(rows: Positions) -> bool:
    return len(rows) > 0 and bool(rows[-1] - rows[0] == len(rows) - 1 and (np.diff(rows) == 1).all())


def _take(column: Any, index: Any) -> Any:
    if type(column) is not tuple:
        return column[index]
    codes, places, width, *multiplier = column
    return (codes[index], places, width, *(values[index] for values in multiplier))


def take_rows(table: Table, rows: Positions) -> Table:
    index = slice(rows[0], rows[-1] + 1) if consecutive(rows) else rows
    if table.sparse:
        starts, columns, values, width = table.data
        lengths = starts[1:][index] - starts[:-1][index]
        new_starts = np.append(0, np.cumsum(lengths, dtype=np.int64))
        entries = np.repeat(starts[:-1][index] - new_starts[:-1], lengths) + np.arange(new_starts[-1])
        data: Any = (new_starts, columns[entries], values[entries], width)
    elif type(table.data) is list:
        data = [_take(column, index) for column in table.data]
    else:
        data = table.data[index]
    return table.with_rows(data, len(rows))


def without_ignored_cells(table: Table, weights: NDArray[Any] | None) -> Table:
    """With zeros for the missing and infinite cells in rows of weight zero, which do not count.

    Only an array or column that has such a cell is copied.
    """
    if weights is None or (counted := weights != 0).all():
        return table
    if not _native.core.has_non_finite(table.data, np.flatnonzero(~counted)):
        return table
    if table.sparse:
        starts, columns, values, width = table.data
        stored = np.repeat(counted, np.diff(starts))
        data: Any = (starts, columns, _blanked(values[: len(stored)], stored), width)
    elif type(table.data) is list:
        data = [_blanked(column, counted) for column in table.data]
    else:
        data = _blanked(table.data, counted if table.flat else counted[:, None])
    blanked = table.with_rows(data, table.n_rows)
    blanked.index = table.index
    return blanked


def _blanked(column: Any, counted: NDArray[np.bool_]) -> Any:
    if type(column) is not tuple:
        kept = counted | np.isfinite(column)
        return column if kept.all() else np.where(kept, column, column.dtype.type(0))
    codes, places, width, *multiplier = column
    kept = counted | ((codes >= 0) & (codes < len(places)))
    return (np.where(kept, codes, 0), places, width, *(_blanked(values, counted) for values in multiplier))
