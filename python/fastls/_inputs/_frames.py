"""The columns of pandas, polars and Arrow frames."""

import sys
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs._arrays import real_array
from fastls._inputs._header import Levels

# Making a pandas series of a column takes as long as copying this many rows, and taking all columns of one
# type as long as making so many series. No more values than the last figure are ever copied.
_MOST_COPIED_ROWS, _COLUMNS_FOR_TYPE, _MOST_COPIED = 8192, 12, 2**20


class Categorical(NamedTuple):
    """Row i has the level `levels[places[codes[i]]]`. A code that is no index of `places` is missing."""

    codes: NDArray[Any]
    places: NDArray[np.int32]
    levels: Levels


Column = NDArray[Any] | Categorical


class Frame(NamedTuple):
    """Columns in their library's own type. `flat` says that it was a series."""

    columns: list[Any]
    labels: list[Any]
    flat: bool


class NotNumeric(ValueError):
    """A column of text, dates or the like."""


def as_frame(value: Any, argument: str, *, arrays: bool = False) -> Frame | None:
    """None for anything but a frame or a series. `arrays` allows numbers to come as NumPy arrays."""
    if nw.dependencies.is_pandas_dataframe(value):
        # narwhals takes five times as long a column, and refuses repeated labels.
        columns = (arrays and _columns_by_type(value)) or [column for _, column in value.items()]
        return Frame(columns, value.columns.tolist(), False)
    if nw.dependencies.is_pandas_series(value):
        return Frame([value], [value.name], True)
    if type(value).__name__ == "RecordBatch":
        return Frame(value.columns, value.schema.names, False)
    if _is_arrow(value):
        return Frame([value], [None], True)
    frame = nw.from_native(value, pass_through=True, allow_series=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"{argument} is a lazy frame: collect it first")
    if isinstance(frame, nw.Series):
        return Frame([value], [frame.name or None], True)
    if isinstance(frame, nw.DataFrame):
        return Frame([column.to_native() for column in frame.iter_columns()], frame.columns, False)
    return None


def _columns_by_type(frame: Any) -> list[NDArray[Any]]:
    """The columns of a short pandas frame of many numbers, or none. pandas copies those that lie apart."""
    n_rows, n_columns = frame.shape
    if n_columns < _COLUMNS_FOR_TYPE or n_rows > _MOST_COPIED_ROWS or n_rows * n_columns > _MOST_COPIED:
        return []
    dtypes = frame.dtypes.tolist()
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return []
    positions: dict[Any, list[int]] = {}
    for j, dtype in enumerate(dtypes):
        positions.setdefault(dtype, []).append(j)
    if n_columns < _COLUMNS_FOR_TYPE * len(positions):
        return []
    columns = {}
    for dtype, at in positions.items():
        adjacent = at[-1] - at[0] == len(at) - 1
        part = frame if len(at) == n_columns else frame.iloc[:, slice(at[0], at[-1] + 1) if adjacent else at]
        columns[dtype] = iter(part.to_numpy().T)
    return [next(columns[dtype]) for dtype in dtypes]


def read_column(column: Any, what: str) -> Column:
    """Numbers, with NaN where missing, or codes. Either is a view where the library allows it."""
    if type(column) is np.ndarray:
        return real_array(column, what)
    if isinstance(column, getattr(sys.modules.get("pandas"), "Series", ())):
        return _pandas_column(column, what)
    return _arrow_column(column, what) if _is_arrow(column) else _polars_column(column, what)


def read_levels(column: Any, what: str, fitted: Levels) -> Column:
    """A column that was categorical in a fit, and may now be plain text or numbers, as a file gives them."""
    with suppress(ValueError):
        found = read_column(column, what)
        # Numbers for levels that are text may be their codes, and are left for the caller to refuse.
        if isinstance(found, Categorical) or any(isinstance(level, (str, bytes)) for level in fitted):
            return found
    import pandas as pd

    codes, labels = pd.factorize(column if isinstance(column, pd.Series) else np.asarray(column))
    return categorical(codes, list(labels))


def categorical(codes: NDArray[Any], labels: Sequence[Any]) -> Categorical:
    """From the label of each code."""
    levels = tuple(labels if set(map(type, labels)) <= _PLAIN else map(plain_label, labels))
    if len(set(levels)) == len(levels):
        return Categorical(codes, np.arange(len(levels), dtype=np.int32), levels)
    place = {level: j for j, level in enumerate(dict.fromkeys(levels))}
    return Categorical(codes, np.array([place[level] for level in levels], np.int32), tuple(place))


_PLAIN = {str, int, float, bool, bytes}


def plain_label(label: Any) -> Hashable:
    """A level as a pickle may hold it: an interval or a date becomes its text."""
    if isinstance(label, (np.number, np.bool_, np.character)) and not isinstance(label, np.timedelta64):
        label = label.item()
    return label if type(label) in _PLAIN else str(label)


def _is_arrow(value: Any) -> bool:
    arrow = sys.modules.get("pyarrow")
    return arrow is not None and isinstance(value, (arrow.Array, arrow.ChunkedArray))


def _not_numeric(what: str, dtype: object) -> NotNumeric:
    return NotNumeric(
        f"{what} has type {dtype}: convert it to numbers or, if its values are levels, to the categorical "
        "type, or leave it out"
    )


def _pandas_column(column: Any, what: str) -> Column:
    dtype, pandas = column.dtype, sys.modules["pandas"]
    if isinstance(dtype, np.dtype) and dtype.kind not in "mM":
        # The quickest way to a series' memory, which shows in a frame of a few thousand rows.
        return real_array(column.values, what)
    if isinstance(dtype, pandas.CategoricalDtype):
        text = dtype.categories.array
        if isinstance(text, pandas.arrays.ArrowStringArray):
            return categorical(column.array.codes, sys.modules["pyarrow"].array(text).to_pylist())
        return categorical(column.array.codes, dtype.categories.tolist())
    if dtype.kind in "biuf":
        # Nullable, Arrow-backed or sparse. A float type keeps its own precision.
        if column.hasnans:
            return real_array(column.to_numpy(dtype=np.float64, na_value=np.nan), what)
        return real_array(column.to_numpy(dtype=getattr(dtype, "numpy_dtype", None)), what)
    if hasattr(dtype, "pyarrow_dtype"):
        return _arrow_column(sys.modules["pyarrow"].array(column.array), what)
    raise _not_numeric(what, dtype)


def _arrow_column(column: Any, what: str) -> Column:
    arrow, kind = sys.modules["pyarrow"], column.type
    types = arrow.types
    if isinstance(column, arrow.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if types.is_dictionary(kind):
        if column.dictionary.null_count:
            column = column.dictionary_decode().dictionary_encode()
        codes = column.indices.cast(arrow.int64()).fill_null(-1) if column.null_count else column.indices
        return categorical(codes.to_numpy(), column.dictionary.to_pylist())
    if types.is_decimal(kind):
        # Arrow's own cast to float64 is not the nearest float, as that from text is.
        column = column.cast(arrow.string()).cast(arrow.float64())
    elif not (
        types.is_floating(kind) or types.is_integer(kind) or types.is_boolean(kind) or types.is_null(kind)
    ):
        raise _not_numeric(what, kind)
    elif column.null_count and not types.is_floating(kind):
        column = column.cast(arrow.float64(), safe=False)
    return real_array(column.to_numpy(zero_copy_only=False), what)


def _polars_column(native: Any, what: str) -> Column:
    """Or that of any other library that narwhals knows."""
    column = nw.from_native(native, series_only=True)
    dtype = column.dtype
    if dtype in (nw.Categorical, nw.Enum) and nw.dependencies.is_polars_series(native):
        return _polars_categorical(native, dtype == nw.Enum)
    if not (dtype.is_numeric() or dtype == nw.Boolean):
        raise _not_numeric(what, dtype)
    if not dtype.is_float() and (column.null_count() or dtype in (nw.Decimal, nw.Int128, nw.UInt128)):
        column = column.cast(nw.Float64)
    return real_array(column.to_numpy(), what)


def _polars_categorical(column: Any, ordered: bool) -> Categorical:
    physical = column.to_physical()
    codes = (physical.cast(int).fill_null(-1) if column.null_count() else physical).to_numpy()
    if ordered:
        return categorical(codes, column.dtype.categories.to_list())
    # The codes are those of a pool that the whole process shares, and polars orders the levels by their text.
    return in_rising_order(codes, int(codes.max(initial=0)) + 1, lambda rows: column.gather(rows).to_list())


def in_rising_order(
    codes: NDArray[Any], n_codes: int, labels_at: Callable[[NDArray[np.int64]], list[Any]]
) -> Categorical:
    """From codes that stand for distinct labels, of which `labels_at` reads those of some rows."""
    rows = _native.core.rows_of_codes(codes, n_codes, None)
    used = np.flatnonzero(rows >= 0)
    labels = labels_at(rows[used])
    order = sorted(range(len(labels)), key=labels.__getitem__)
    places = np.full(n_codes, -1, np.int32)
    places[used[order]] = np.arange(len(order))
    return Categorical(codes, places, tuple(labels[j] for j in order))
