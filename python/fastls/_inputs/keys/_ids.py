"""Numbers the distinct values of a column, which may be of any hashable kind."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs.keys._keys import as_series, key_columns

# The distinct labels, and each row's position among them.
Encoded = tuple[NDArray[Any], NDArray[np.int32]]

# Ids become Python objects this many at a time, which bounds their memory and the wait for Ctrl-C.
_BATCH = 1 << 18


def encode(column: Any, argument: str) -> Encoded:
    """The labels come in order of first appearance, in their own type. A missing value gets the code -1.

    Values are equal as Python compares them: 7 is 7.0, and is not "7".
    """
    labels, codes = _encode(column, argument)
    if not (missing := _missing(labels)).any():
        return _narrowed(labels) if isinstance(column, (list, tuple, range)) else labels, codes
    places = np.append(np.where(missing, -1, (~missing).cumsum() - 1), -1).astype(np.int32)
    return _narrowed(labels[~missing]), places.take(codes)


def object_array(values: Iterable[Any]) -> NDArray[Any]:
    """One cell for each value, even if the values are tuples."""
    return np.fromiter(values, dtype=object)


def as_values(labels: NDArray[Any]) -> list[Any]:
    """Python values, except for times, which `tolist` would turn into integers in some units."""
    return list(labels) if labels.dtype.kind in "mM" else labels.tolist()


def as_tuples(columns: Iterable[NDArray[Any]]) -> NDArray[Any]:
    return object_array(zip(*map(as_values, columns), strict=True))


def _missing(labels: NDArray[Any]) -> NDArray[np.bool_]:
    if labels.dtype.kind not in "OT":
        return np.asarray(labels != labels)
    na = getattr(sys.modules.get("pandas"), "NA", None)

    def is_missing(key: Any) -> bool:
        return any(map(is_missing, key)) if isinstance(key, tuple) else key is None or key is na or key != key

    return np.array([type(key) is not str and is_missing(key) for key in labels.tolist()], dtype=bool)


def _encode(column: Any, argument: str) -> Encoded:
    """As `encode`, but a missing value may still be among the labels."""
    if isinstance(column, np.ndarray):
        return _encode_array(column, argument)
    if isinstance(column, (list, tuple, range)):
        return _encode_objects(len(column), column.__getitem__, argument)
    if isinstance(column, (str, bytes, Mapping)) or not isinstance(column, Iterable):
        raise TypeError(f"{argument} must be an array, series or list of ids, not {type(column).__name__}")
    if hasattr(column, "factorize"):
        return _encode_pandas(column, argument)
    if (series := as_series(column)) is not None:
        return _encode_series(series, argument)
    if key_columns(column, argument):
        raise TypeError(f"{argument} must be one column of ids, not a frame")
    return encode(np.asarray(column) if hasattr(column, "__array__") else list(column), argument)


def _with_missing(present: Encoded, missing: NDArray[np.bool_]) -> Encoded:
    """From the codes of the rows that are not missing."""
    codes = np.full(len(missing), -1, np.int32)
    codes[~missing] = present[1]
    return present[0], codes


def _encode_array(array: NDArray[Any], argument: str) -> Encoded:
    if array.ndim != 1:
        raise ValueError(f"{argument} must have one id for each row, but its shape is {array.shape}")
    if type(array) is not np.ndarray:
        if array.dtype.names is None and np.ma.is_masked(array):
            return _with_missing(_encode_array(np.ma.compressed(array), argument), np.ma.getmaskarray(array))
        array = np.asarray(array)
    kind = array.dtype.kind
    if kind in "biufmM" and array.itemsize <= 8:
        # Equal values have equal bits, except for the two zeros.
        firsts, codes = _native.core.encode_integers(array.view(f"i{array.itemsize}"))
        labels = array[firsts].astype(array.dtype.newbyteorder("="), copy=False)
        if kind == "f" and np.count_nonzero(labels == 0) > 1:
            labels, merged = _encode_array(labels + 0, argument)
            codes = merged[codes]
        return labels, codes
    if kind == "O" and (text := _native.core.packed_text(array)):
        firsts, codes = _native.core.encode_text(*text)
        return array[firsts], codes
    labels, codes = _encode_objects(len(array), lambda rows: array[rows].tolist(), argument)
    return labels if kind == "V" else labels.astype(array.dtype, copy=False), codes


def _encode_objects(n_rows: int, read: Callable[[slice], Any], argument: str) -> Encoded:
    numbering: dict[Any, int] = defaultdict(count().__next__)
    _native.core.require_memory(4.0 * n_rows, "numbering the ids")
    codes = np.empty(n_rows, np.int32)
    for first in range(0, n_rows, _BATCH):
        rows = slice(first, first + _BATCH)
        batch = read(rows)
        try:
            codes[rows] = np.fromiter(map(numbering.__getitem__, batch), np.int32, len(batch))
        except TypeError:
            for row, value in enumerate(batch, first):
                try:
                    hash(value)
                except TypeError:
                    raise TypeError(
                        f"{argument} has {value!r:.60} at row {row}: an id must be hashable"
                    ) from None
            raise
    return object_array(numbering), codes


def _narrowed(labels: NDArray[Any]) -> NDArray[Any]:
    """Objects as an array of numbers, if they are of one type and none is changed by that."""
    kinds = set(map(type, labels)) if labels.dtype == object else set()
    kind = kinds.pop() if len(kinds) == 1 else object
    if kind in (int, float, bool) or issubclass(kind, (np.integer, np.floating, np.bool_)):
        try:
            return np.array(labels.tolist(), dtype=np.int64 if kind is int else kind)
        except OverflowError:
            pass
    return labels


def _encode_pandas(column: Any, argument: str) -> Encoded:
    if isinstance(column.dtype, np.dtype):
        return _encode_array(np.asarray(column), argument)
    if getattr(column.dtype, "storage", None) == "pyarrow" and column.dtype.type is str and len(column):
        import pyarrow as pa

        return _encode_text(pa.array(getattr(column, "array", column)))
    # Other text, categories and nullable numbers: pandas numbers these without an object for each row.
    codes, labels = column.factorize()
    return np.array(labels.to_numpy()), codes.astype(np.int32)


def _encode_text(column: Any) -> Encoded:
    """Arrow text, read in place. Arrow's own dictionary takes four times as long."""
    import pyarrow as pa

    text = column.cast(pa.large_string())
    if isinstance(text, pa.ChunkedArray):
        text = text.chunk(0) if text.num_chunks == 1 else text.combine_chunks()
    _, offsets, data = text.buffers()
    firsts, codes = _native.core.encode_text(
        np.frombuffer(offsets, np.int64, len(text) + 1, 8 * text.offset),
        np.frombuffer(data or b"", np.uint8),
        np.asarray(text.is_null()).view(np.uint8) if text.null_count else None,
    )
    return text.take(firsts).to_numpy(zero_copy_only=False), codes


def _encode_series(series: Any, argument: str) -> Encoded:
    """A polars or Arrow column. Text and categories are numbered by their library, which makes no objects."""
    import narwhals.stable.v2 as nw

    if series.null_count():
        return _with_missing(_encode_series(series.drop_nulls(), argument), series.is_null().to_numpy())
    dtype = series.dtype
    if isinstance(dtype, nw.Datetime) and dtype.time_zone is not None:
        import pandas as pd

        # Python's own times have no nanoseconds, and compare by the clock on the wall.
        instants, codes = _encode_array(series.to_numpy(), argument)
        return pd.DatetimeIndex(instants, tz="UTC").tz_convert(dtype.time_zone).to_numpy(object), codes
    plain = dtype.is_integer() or dtype.is_float() or dtype in (nw.Boolean, nw.Date, nw.Datetime, nw.Duration)
    if plain and dtype not in (nw.Int128, nw.UInt128):
        return _encode_array(series.to_numpy(), argument)
    if dtype not in (nw.String, nw.Categorical, nw.Enum) or len(series) == 0:
        labels, codes = _encode_objects(len(series), lambda rows: series[rows].to_list(), argument)
        return _narrowed(labels), codes
    if series.implementation.is_polars():
        rows = series.alias("key").to_frame().with_row_index("row")
        first_rows = rows.select(nw.col("row").min().over("key"))["row"]
        firsts, codes = _native.core.encode_integers(np.asarray(first_rows, np.int64))
        return object_array(series[firsts].to_list()), codes
    if dtype == nw.String:
        return _encode_text(series.to_native())
    encoded = series.to_native().dictionary_encode().combine_chunks()
    indices, codes = _encode_array(np.asarray(encoded.indices), argument)
    # An Arrow dictionary may hold a value twice, or a null.
    labels, merged = encode(object_array(encoded.dictionary.to_pylist())[indices], argument)
    return labels, merged[codes]
