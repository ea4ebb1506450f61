"""Leaves out the rows that have a missing value."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs import Table, as_choice, as_targets, as_weights
from fastls._inputs._parts import Positions, take_rows
from fastls._inputs._rows import aligned_table, has_row_weights
from fastls._inputs._table import mark_gaps


def drops_gaps(missing: Any) -> bool:
    if type(missing) is str and missing == "raise":
        return False
    return as_choice(missing, "missing", ("raise", "drop")) == "drop"


def complete_rows(
    x: Table, y: Any, sample_weight: Any, gaps: NDArray[np.bool_] | None = None
) -> tuple[Table, Table, Any, Positions | None]:
    """X, y and the weights without gaps, and the rows that they kept. With no gap, nothing is copied.

    `gaps` marks further rows to leave out. An infinity or a negative weight is an error in any row.
    """
    tables = [x, as_targets(y, x)]
    weighted = has_row_weights(sample_weight)
    if weighted:
        tables.append(sample_weight := aligned_table(sample_weight, "sample_weight", x))
    _native.core.require_memory(x.n_rows, "finding the missing values")
    gaps = np.zeros(x.n_rows, dtype=bool) if gaps is None else gaps.copy()
    for table in tables:
        mark_gaps(table, gaps)
    if not gaps.any():
        return x, tables[1], sample_weight, None
    rows = np.flatnonzero(~gaps)
    if weighted:
        weights = as_weights(np.nan_to_num(sample_weight.to_numpy()), x, allow_all_zero=True)
        sample_weight = None if weights is None else weights[rows]
    stored = x.n_columns if isinstance(x.data, np.ndarray) else len(x.data)
    _native.core.require_memory(8.0 * len(rows) * stored, "a copy of the complete rows")
    return take_rows(x, rows), take_rows(tables[1], rows), sample_weight, rows


def require_rows(x: Table) -> None:
    if x.n_rows == 0:
        raise ValueError("there is nothing to fit: every row has a missing value")


def gaps_note(count: int) -> tuple[str, ...]:
    """For the summary."""
    return (f"{count:,} row(s) with a missing value dropped.",) if count else ()
