"""Categorical columns and missing values as the sparse inputs of a network."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs import Doubles, Table, as_table
from fastls._inputs._table import mark_missing


def needs_encoding(table: Table) -> bool:
    """An infinity is an error that names its cell."""
    mark_missing(table, missing := np.zeros(table.n_rows, bool))
    return bool(missing.any() or (table.header and table.header.levels))


def incomplete_columns(table: Table) -> NDArray[np.intp]:
    """Those of the caller's columns that have a missing value."""
    if table.sparse:
        return np.unique(table.data[1][np.isnan(table.data[2])]).astype(np.intp)
    return np.flatnonzero([_missing(column).any() for column in _columns(table)])


def encoded(table: Table, flagged: NDArray[np.intp], means: Doubles | None, weights: Doubles | None) -> Table:
    """The table's features, and then an indicator of missing values for each of the `flagged` columns.

    A level is an indicator, and a missing or unknown level has none. A missing number takes its feature's
    entry of `means`, or else the mean of the others.
    """
    shape = table.n_rows, table.n_columns
    if table.sparse:
        features = scipy.sparse.csr_array(table.data[2::-1], shape=shape).astype(np.float64)
        flags = features.copy()
        flags.data = np.isnan(flags.data).astype(np.float64)
        flags = flags[:, flagged]
    else:
        columns = _columns(table)
        _native.core.require_memory(
            36.0 * table.n_rows * (len(columns) + len(flagged)), "the network's inputs"
        )
        features = scipy.sparse.hstack([*map(_block, columns)], format="csr")
        flags = scipy.sparse.csr_array(
            np.array([_missing(columns[j]) for j in flagged], float).reshape(-1, shape[0]).T
        )
    missing = np.isnan(features.data)
    if means is None:
        counted = np.ones(shape[0]) if weights is None else weights
        each = counted.repeat(np.diff(features.indptr))
        absent = np.bincount(features.indices, each * missing, shape[1])
        sums = np.bincount(features.indices, each * np.nan_to_num(features.data), shape[1])
        means = sums / (counted.sum() - absent).clip(1e-300)
    features.data[missing] = means[features.indices[missing]]
    return as_table(scipy.sparse.hstack([features, flags], format="csr"), "X", allow_empty=True)


def _columns(table: Table) -> list[Any]:
    return table.data if type(table.data) is list else list(table.data.T)


def _missing(column: Any) -> NDArray[np.bool_]:
    if type(column) is tuple:
        return np.asarray((column[0] < 0) | (column[0] >= len(column[1])))
    return np.asarray(column != column)


def _block(column: Any) -> Any:
    if type(column) is not tuple:
        return scipy.sparse.csr_array(column.astype(np.float64)[:, None])
    codes, places, width = column
    found = np.where(_missing(column), -1, np.append(places, [-1]).take(codes, mode="clip"))
    bounds = np.append(0, (found >= 0).cumsum())
    return scipy.sparse.csr_array((np.ones(bounds[-1]), found[found >= 0], bounds), (len(codes), width))
