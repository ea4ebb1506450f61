"""Any table of numbers as the view that kernels read."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs._arrays import real_array
from fastls._inputs._header import Header, Levels, header_of

TakesLevels = bool | dict[int, Levels]

_TAKE_LEVELS = "lstsq, ridge, the paths, Moments, FMLPRegressor and the estimators of linear models"


class Table:
    """A checked view of the caller's numbers. Finiteness is left to the kernel's own pass.

    `data` is what the compiled module takes: an array, a list of columns, or the parts of a CSR matrix. In a
    list, (codes, places, width) stands for the `width` indicators of a categorical column: row i has a 1 in
    the one numbered places[codes[i]], unless that is -1. (codes, places, width, values) has values[i] for the
    1. `n_columns` counts each indicator. A column in a list that was computed from less precise numbers gives
    their relative rounding as `metadata={"epsilon": ...}` in its dtype.

    `names`: the features' names, if the labels are all text or some column is categorical.
    `header`: a frame's labels and levels, if the labels are not all text or some column is categorical.
    `index`: that of a pandas object. `flat`: whether the input had one dimension.
    """

    __slots__ = ("_names", "argument", "data", "flat", "header", "index", "n_columns", "n_rows")

    def __init__(
        self,
        argument: str,
        data: Any,
        shape: tuple[int, ...],
        names: tuple[str, ...] | None = None,
        header: Header | None = None,
        index: Any = None,
    ) -> None:
        self.argument = argument
        self.data = data
        self.flat = len(shape) == 1
        self.n_rows = shape[0]
        self.n_columns = 1 if self.flat else shape[1]
        self._names = names
        self.header = header
        self.index = index

    @classmethod
    def of_frame(cls, argument: str, data: list[Any], n_rows: int, header: Header, index: Any = None) -> Self:
        return cls(argument, data, (n_rows, sum(map(_width, data))), None, header, index)

    @classmethod
    def of_columns(
        cls, argument: str, data: list[Any], n_rows: int, names: Sequence[str] | None, index: Any = None
    ) -> Self:
        """From columns whose levels are already chosen, with a name for each feature."""
        shape = n_rows, sum(map(_width, data))
        return cls(argument, data, shape, None if names is None else tuple(names), None, index)

    @property
    def names(self) -> tuple[str, ...] | None:
        if self._names is None and self.header and self.header.levels:
            self._names = self.header.feature_names()
        return self._names

    def with_rows(self, data: Any, n_rows: int) -> "Table":
        """Other rows of the same columns."""
        shape = (n_rows,) if self.flat else (n_rows, self.n_columns)
        return Table(self.argument, data, shape, self._names, self.header)

    @property
    def sparse(self) -> bool:
        return type(self.data) is tuple

    def to_numpy(self) -> NDArray[np.float64]:
        """The rows × columns as float64, for small tables such as targets: this may copy, or make dense."""
        if self.sparse:
            from scipy.sparse import csr_array

            shape = (self.n_rows, self.n_columns)
            return np.asarray(csr_array(self.data[2::-1], shape=shape).toarray(), dtype=np.float64)
        array = np.column_stack([*map(_dense, self.data)]) if type(self.data) is list else self.data
        return np.asarray(array, dtype=np.float64).reshape(self.n_rows, self.n_columns)


def _width(column: Any) -> int:
    return column[2] if type(column) is tuple else 1


def _dense(column: Any) -> NDArray[Any]:
    if type(column) is not tuple:
        return np.asarray(column)
    codes, places, width, *multiplier = column
    known = (codes >= 0) & (codes < len(places))
    indicators = np.full((len(codes), width), np.nan)
    indicators[known] = places[codes[known], None] == np.arange(width)
    for values in multiplier:
        with np.errstate(invalid="ignore"):
            indicators *= values[:, None]
    return indicators


def as_table(
    value: Any, argument: str, *, allow_empty: bool = False, categorical: TakesLevels = False
) -> Table:
    """View an array, list, frame, series or sparse matrix. One dimension means one column.

    `allow_empty` admits a table with no rows, and `categorical` one with such columns. For new rows it
    holds the fit's levels by position, and those columns need not have the categorical type.
    """
    if type(value) is np.ndarray and value.size and 1 <= value.ndim <= 2:
        return Table(argument, real_array(value, argument), value.shape)
    if is_dask(value):
        from fastls._inputs._dask import load_whole

        value = load_whole(value, argument)
    table = _foreign_table(value, argument, categorical if isinstance(categorical, dict) else {})
    if table is None:
        array = real_array(value, argument)
        if not 1 <= array.ndim <= 2:
            raise ValueError(f"{argument} must have one or two dimensions, but its shape is {array.shape}")
        table = Table(argument, array, array.shape)
    levels = table.header and table.header.levels
    if levels and not categorical:
        what = (
            argument
            if len(table.data) == 1
            else f"column {header_of_table(table).label(min(levels))!r} of {argument}"
        )
        raise ValueError(
            f"{what} is categorical, which only the X of {_TAKE_LEVELS} may be: convert it to numbers or "
            "to dummy columns, or leave it out"
        )
    # A formula may have no feature but its intercept or its effects.
    if (table.n_columns == 0 and not levels and table is not value) or (
        table.n_rows == 0 and not allow_empty
    ):
        lacking = "feature" if table.n_columns == 0 else "sample"
        raise ValueError(
            f"{argument} is empty: it has 0 {lacking}(s) (shape={(table.n_rows, table.n_columns)}) "
            "while a minimum of 1 is required."
        )
    return table


def header_of_table(table: Table) -> Header:
    return table.header or header_of(table.n_columns, table.names)


def index_of(value: Any) -> Any:
    """The index of a pandas frame or series, and otherwise None."""
    pandas = sys.modules.get("pandas")
    return value.index if pandas and isinstance(value, (pandas.DataFrame, pandas.Series)) else None


def is_dask(value: Any) -> bool:
    """Whether this is a Dask collection, without importing Dask."""
    return type(value) is not np.ndarray and type(value).__module__.startswith("dask")


def is_sparse(value: Any) -> bool:
    """Whether this is a sparse matrix, without importing scipy."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(value))


def _foreign_table(value: Any, argument: str, fitted: dict[int, Levels]) -> Table | None:
    if isinstance(value, Table):
        return value
    if is_sparse(value):
        return _sparse_table(value, argument)
    if value is None or isinstance(value, (np.ndarray, list, tuple, range)):
        return None
    from fastls._inputs._frames import Categorical, as_frame, read_column, read_levels

    frame = as_frame(value, argument, arrays=True)
    if frame is None:
        return None
    data: list[Any] = []
    levels = {}
    for j, (label, native) in enumerate(zip(frame.labels, frame.columns, strict=True)):
        what = argument if frame.flat else f"column {label!r} of {argument}"
        column = read_levels(native, what, fitted[j]) if j in fitted else read_column(native, what)
        if isinstance(column, Categorical):
            # A column of nothing but missing values still needs a feature, in which a kernel can find them.
            levels[j] = column.levels or ("",) * bool(len(value))
            data.append((column.codes, column.places, len(levels[j])))
        else:
            data.append(column)
    labels = None if frame.labels == [None] else tuple(map(str, frame.labels))
    named = all(isinstance(label, str) for label in frame.labels)
    header = Header(len(data), labels, named, levels, levels) if levels or (labels and not named) else None
    index = index_of(value)
    if header and levels:
        return Table.of_frame(argument, data, len(value), header, index)
    shape = (len(value),) if frame.flat else (len(value), len(data))
    return Table(argument, data, shape, labels if named else None, header, index)


def _sparse_table(matrix: Any, argument: str) -> Table:
    shape = matrix.shape
    if len(shape) > 2:
        raise ValueError(f"{argument} must have one or two dimensions, but its shape is {shape}")
    rows = (matrix.reshape(-1, 1) if len(shape) == 1 else matrix).tocsr()
    if not rows.has_canonical_format:
        # Text vectorizers leave rows of these types unsorted, and SciPy's sort takes longer than a fit.
        usual = (rows.indptr.dtype, rows.indices.dtype, rows.dtype) == (np.int32, np.int32, np.float64)
        if usual and (entries := _native.core.sorted_rows(rows.indptr, rows.indices, rows.data)):
            return Table(argument, (np.ascontiguousarray(rows.indptr), *entries, rows.shape[1]), shape)
        rows = rows.copy()
        rows.sum_duplicates()
    indices = map(np.ascontiguousarray, (rows.indptr, rows.indices))
    return Table(argument, (*indices, real_array(rows.data, argument), rows.shape[1]), shape)


def check_finite(*tables: Table | None) -> None:
    """Raise an error that names the first cell that is missing or infinite, if there is one.

    A kernel that meets such a cell raises `core.NotFinite`; call this then, rather than on every input.
    """
    for table in tables:
        if table is not None and (cell := _native.core.find_non_finite(table.data)) is not None:
            _refuse_cell(table, *cell)


def check_no_infinity(*tables: Table) -> None:
    """As `check_finite`, where missing values are allowed."""
    for table in tables:
        mark_missing(table, np.zeros(table.n_rows, dtype=bool))


def mark_missing(table: Table, missing: NDArray[np.bool_]) -> None:
    """Set `missing` at the rows that have a missing value. An infinity is an error that names its cell."""
    if cell := _native.core.mark_missing(table.data, missing.view(np.uint8)):
        _refuse_cell(table, *cell)


def _refuse_cell(table: Table, row: int, feature: int) -> NoReturn:
    header = header_of_table(table)
    column = _stored_column(table, feature) if header.levels else feature
    label = header.labels[column] if header.labels else column
    where = f"row {row}" if table.flat else f"row {row}, column {repr(label) if header.named else label}"
    infinite = np.isinf(_cell(table, row, feature))
    cause = "infinity" if infinite else "a missing value (NaN, null or masked)"
    raise ValueError(f"{table.argument} contains {cause} at {where}") from None


@contextmanager
def naming_bad_cells(*tables: Table) -> Iterator[None]:
    """Turn a kernel's `NotFinite` into the error of `check_finite`."""
    try:
        yield
    except _native.core.NotFinite:
        check_finite(*tables)
        raise


def _stored_column(table: Table, feature: int) -> int:
    """The position in a list of columns of the one that gives this feature."""
    return int(np.searchsorted(np.cumsum([*map(_width, table.data)]), feature, side="right"))


def _cell(table: Table, row: int, column: int) -> float:
    if table.sparse:
        starts, columns, values, _ = table.data
        entries = slice(starts[row], starts[row + 1])
        return float(values[entries][columns[entries] == column][0])
    if type(table.data) is list:
        stored = table.data[_stored_column(table, column)]
        if type(stored) is tuple:
            return float(stored[3][row]) if len(stored) == 4 else np.nan
        return float(stored[row])
    return float(table.data[row] if table.flat else table.data[row, column])
