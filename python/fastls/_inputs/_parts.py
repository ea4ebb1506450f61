"""Some of a table's rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls._inputs._table import Table

Positions = NDArray[np.intp]

# Scattered rows are copied about 16 MB at a time, but never so few that a pass's fixed costs show.
_BLOCK_VALUES, _LEAST_BLOCK_ROWS = 2**21, 2048


def blocks_of(rows: Positions, width: int) -> Iterator[Positions]:
    size = max(_BLOCK_VALUES // width, _LEAST_BLOCK_ROWS)
    return (rows[first : first + size] for first in range(0, len(rows), size))


def consecutive(rows: Positions) -> bool:
    return len(rows) > 0 and bool(rows[-1] - rows[0] == len(rows) - 1 and (np.diff(rows) == 1).all())


def take_rows(table: Table, rows: Positions) -> Table:
    index = slice(rows[0], rows[-1] + 1) if consecutive(rows) else rows
    if table.sparse:
        starts, columns, values, width = table.data
        lengths = starts[1:][index] - starts[:-1][index]
        new_starts = np.append(0, np.cumsum(lengths, dtype=np.int64))
        entries = np.repeat(starts[:-1][index] - new_starts[:-1], lengths) + np.arange(new_starts[-1])
        data: Any = (new_starts, columns[entries], values[entries], width)
    elif type(table.data) is list:
        data = [(part[0][index], *part[1:]) if type(part) is tuple else part[index] for part in table.data]
    else:
        data = table.data[index]
    return table.with_rows(data, len(rows))
