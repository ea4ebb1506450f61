"""Drops the rows that have a missing value."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fastls import _native
from fastls._inputs import Table, as_choice, as_targets, as_weights, without_ignored_cells
from fastls._inputs._parts import Positions, take_rows
from fastls._inputs._rows import aligned_table, has_row_weights
from fastls._inputs._table import mark_missing
from fastls._inputs.keys._factors import Factor


def drops_missing(missing: Any) -> bool:
    """Whether the option `missing` asks for incomplete rows to be dropped."""
    if type(missing) is str and missing == "raise":
        return False
    return as_choice(missing, "missing", ("raise", "drop")) == "drop"


def complete_rows(
    x: Table, y: Any, sample_weight: Any, keys: Iterable[Factor], extras: Iterable[Table] = ()
) -> tuple[Table, Table, Any, Positions | None]:
    """X, y and the weights of the complete rows, and their positions: None, and no copy, if all are complete.

    A negative weight is an error in any row, and an infinity in any row whose weight is not zero.
    """
    tables = [x, as_targets(y, x), *extras]
    weighted = has_row_weights(sample_weight)
    if weighted:
        sample_weight = aligned_table(sample_weight, "sample_weight", x)
        given = sample_weight.to_numpy()[:, 0]
        tables = [*(without_ignored_cells(table, given) for table in tables), sample_weight]
    _native.core.require_memory(x.n_rows, "finding the missing values")
    missing = np.zeros(x.n_rows, dtype=bool)
    for key in keys:
        if key.codes.min(initial=0) < 0:
            missing |= key.codes < 0
    for table in tables:
        mark_missing(table, missing)
    if not missing.any():
        return x, tables[1], sample_weight, None
    rows = np.flatnonzero(~missing)
    if weighted:
        weights = as_weights(np.nan_to_num(sample_weight.to_numpy()), x, allow_all_zero=True)
        sample_weight = None if weights is None else weights[rows]
    stored = x.n_columns if isinstance(x.data, np.ndarray) else len(x.data)
    _native.core.require_memory(8.0 * len(rows) * stored, "a copy of the complete rows")
    return take_rows(x, rows), take_rows(tables[1], rows), sample_weight, rows
