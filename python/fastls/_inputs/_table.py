"""Any table of numbers as the view that kernels read."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs._arrays import real_array


class Table:
    """A checked view of the caller's numbers. Finiteness is left to the kernel's own pass.

    `data` is what the compiled module takes: an array, a list of columns, or the parts of a CSR matrix.
    `names` are the columns' labels if all are text. `flat` says that the input had one dimension.
    """

    __slots__ = ("argument", "data", "flat", "n_columns", "n_rows", "names")

    def __init__(
        self, argument: str, data: Any, shape: tuple[int, ...], names: tuple[str, ...] | None = None
    ) -> None:
        self.argument = argument
        self.data = data
        self.flat = len(shape) == 1
        self.n_rows = shape[0]
        self.n_columns = 1 if self.flat else shape[1]
        self.names = names

    @property
    def sparse(self) -> bool:
        return type(self.data) is tuple

    def to_numpy(self) -> NDArray[np.float64]:
        """The rows × columns as float64, for small tables such as targets: this may copy, or make dense."""
        if self.sparse:
            from scipy.sparse import csr_array

            shape = (self.n_rows, self.n_columns)
            return np.asarray(csr_array(self.data[2::-1], shape=shape).toarray(), dtype=np.float64)
        array = np.column_stack(self.data) if type(self.data) is list else self.data
        return np.asarray(array, dtype=np.float64).reshape(self.n_rows, self.n_columns)


def as_table(value: Any, argument: str, *, allow_empty: bool = False) -> Table:
    """View an array, list, frame, series or sparse matrix. One dimension means one column.

    `allow_empty` admits a table with no rows.
    """
    table = None if type(value) is np.ndarray else _foreign_table(value, argument)
    if table is None:
        array = real_array(value, argument)
        if not 1 <= array.ndim <= 2:
            raise ValueError(f"{argument} must have one or two dimensions, but its shape is {array.shape}")
        table = Table(argument, array, array.shape)
    if table.n_columns == 0 or (table.n_rows == 0 and not allow_empty):
        lacking = "feature" if table.n_columns == 0 else "sample"
        raise ValueError(
            f"{argument} is empty: it has 0 {lacking}(s) (shape={(table.n_rows, table.n_columns)}) "
            "while a minimum of 1 is required."
        )
    return table


def is_dask(value: Any) -> bool:
    """Whether this is a Dask collection, without importing Dask."""
    return type(value) is not np.ndarray and type(value).__module__.startswith("dask")


def is_sparse(value: Any) -> bool:
    """Whether this is a sparse matrix, without importing scipy."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(value))


def _foreign_table(value: Any, argument: str) -> Table | None:
    if isinstance(value, Table):
        return value
    if is_sparse(value):
        return _sparse_table(value, argument)
    if value is None or isinstance(value, (np.ndarray, list, tuple, range)):
        return None
    from fastls._inputs._frames import frame_columns

    found = frame_columns(value, argument)
    if found is None:
        return None
    columns, labels, flat = found
    names = tuple(map(str, labels)) if all(isinstance(label, str) for label in labels) else None
    return Table(argument, columns, (len(value),) if flat else (len(value), len(columns)), names)


def _sparse_table(matrix: Any, argument: str) -> Table:
    shape = matrix.shape
    if len(shape) > 2:
        raise ValueError(f"{argument} must have one or two dimensions, but its shape is {shape}")
    rows = (matrix.reshape(-1, 1) if len(shape) == 1 else matrix).tocsr()
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    indices = map(np.ascontiguousarray, (rows.indptr, rows.indices))
    return Table(argument, (*indices, real_array(rows.data, argument), rows.shape[1]), shape)


def check_finite(*tables: Table | None) -> None:
    """Raise an error that names the first cell that is missing or infinite, if there is one.

    A kernel that meets such a cell raises `core.NotFinite`; call this then, rather than on every input.
    """
    for table in tables:
        cell = None if table is None else _native.core.find_non_finite(table.data)
        if table is None or cell is None:
            continue
        row, column = cell
        label = repr(table.names[column]) if table.names else column
        where = f"row {row}" if table.flat else f"row {row}, column {label}"
        cause = "infinity" if np.isinf(_cell(table, row, column)) else "a missing value (NaN, null or masked)"
        raise ValueError(f"{table.argument} contains {cause} at {where}") from None


@contextmanager
def naming_bad_cells(*tables: Table) -> Iterator[None]:
    """Turn a kernel's `NotFinite` into the error of `check_finite`."""
    try:
        yield
    except _native.core.NotFinite:
        check_finite(*tables)
        raise


def _cell(table: Table, row: int, column: int) -> float:
    if table.sparse:
        starts, columns, values, _ = table.data
        entries = slice(starts[row], starts[row + 1])
        return float(values[entries][columns[entries] == column][0])
    if type(table.data) is list:
        return float(table.data[column][row])
    return float(table.data[row] if table.flat else table.data[row, column])
