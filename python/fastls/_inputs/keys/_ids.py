"""Ids of any hashable kind as consecutive codes."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls import _native

# Ids become Python objects this many at a time, which bounds their memory and the wait for Ctrl-C.
_BATCH = 1 << 18


class Ids(NamedTuple):
    """Row i has the id `keys[codes[i]]`. The keys are distinct, and keep the type that they came in."""

    keys: NDArray[Any]
    codes: NDArray[np.int32]

    def sorted(self) -> "Ids":
        """The same rows, with the keys in rising order."""
        order = np.argsort(self.keys)
        return Ids(self.keys[order], np.argsort(order).astype(np.int32)[self.codes])


def encode_ids(column: Any, argument: str) -> Ids:
    """Number the ids of an array, series or other iterable in order of first appearance.

    The codes so depend only on which rows are equal, as Python compares them: 7 is 7.0, and is not "7".
    A missing id is an error that names its row.
    """
    return _complete(_encode(column, argument), argument)


def merged_ids(values: list[Any], codes: NDArray[np.int32], argument: str) -> Ids:
    """As `encode_ids`, where row i has the id `values[codes[i]]` and the values may repeat."""
    keys, merged = _encode(values, argument)
    return _complete(Ids(keys, codes if len(keys) == len(values) else merged[codes]), argument)


def _complete(ids: Ids, argument: str) -> Ids:
    missing = _missing(ids.keys)
    if missing.any():
        raise missing_id(argument, missing[ids.codes])
    return ids


def object_array(values: Iterable[Any]) -> NDArray[Any]:
    """One cell for each value, even if the values are tuples."""
    return np.fromiter(values, dtype=object)


def as_values(keys: NDArray[Any]) -> list[Any]:
    """Python's own, but for times, which `tolist` would turn into integers in some units."""
    return list(keys) if keys.dtype.kind in "mM" else keys.tolist()


def as_tuples(columns: Iterable[NDArray[Any]]) -> NDArray[Any]:
    return object_array(zip(*map(as_values, columns), strict=True))


class MissingId(ValueError):
    rows: NDArray[np.bool_]


def missing_id(argument: str, missing: Any) -> MissingId:
    rows = np.asarray(missing)
    error = MissingId(f"{argument} has a missing id (None, NaN, null or masked) at row {rows.argmax()}")
    error.rows = rows
    return error


def _missing(keys: NDArray[Any]) -> NDArray[np.bool_]:
    if keys.dtype.kind not in "OT":
        return np.asarray(keys != keys)
    na = getattr(sys.modules.get("pandas"), "NA", None)

    def has_gap(key: Any) -> bool:
        return any(map(has_gap, key)) if isinstance(key, tuple) else key is None or key is na or key != key

    return np.array([has_gap(key) for key in keys.tolist()], dtype=bool)


def _encode(column: Any, argument: str) -> Ids:
    if isinstance(column, np.ndarray):
        return _encode_array(column, argument)
    if isinstance(column, (str, bytes, Mapping)) or not isinstance(column, Iterable):
        raise TypeError(f"{argument} must be an array, series or list of ids, not {type(column).__name__}")
    if not isinstance(column, (list, tuple, range)):
        if hasattr(column, "factorize"):
            return _encode_pandas(column, argument)
        if (ids := _encode_series(column, argument)) is not None:
            return ids
        if hasattr(column, "__array__"):
            return _encode_array(np.asarray(column), argument)
        column = list(column)
    keys, codes = _encode_objects(len(column), column.__getitem__, argument)
    return Ids(_narrowed(keys), codes)


def _encode_array(array: NDArray[Any], argument: str) -> Ids:
    if array.ndim != 1:
        raise ValueError(f"{argument} must have one id for each row, but its shape is {array.shape}")
    if type(array) is not np.ndarray:
        if array.dtype.names is None and np.ma.is_masked(array):
            raise missing_id(argument, np.ma.getmaskarray(array))
        array = np.asarray(array)
    kind = array.dtype.kind
    if kind in "biufmM" and array.itemsize <= 8:
        # Equal values have equal bits, but for the two zeros.
        firsts, codes = _native.core.encode_integers(array.view(f"i{array.itemsize}"))
        keys = array[firsts].astype(array.dtype.newbyteorder("="), copy=False)
        if kind == "f" and np.count_nonzero(keys == 0) > 1:
            keys, merged = _encode_array(keys + 0, argument)
            codes = merged[codes]
        return Ids(keys, codes)
    keys, codes = _encode_objects(len(array), lambda rows: array[rows].tolist(), argument)
    return Ids(keys if kind == "V" else keys.astype(array.dtype, copy=False), codes)


def _encode_objects(n_rows: int, read: Callable[[slice], Any], argument: str) -> Ids:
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
    return Ids(object_array(numbering), codes)


def _narrowed(keys: NDArray[Any]) -> NDArray[Any]:
    """Keys from a list as an array of numbers, if they are of one type and none is changed by that."""
    kinds = set(map(type, keys))
    kind = kinds.pop() if len(kinds) == 1 else object
    if kind in (int, float, bool) or issubclass(kind, (np.integer, np.floating, np.bool_)):
        try:
            return np.array(keys.tolist(), dtype=np.int64 if kind is int else kind)
        except OverflowError:
            pass
    return keys


def _encode_pandas(column: Any, argument: str) -> Ids:
    if isinstance(column.dtype, np.dtype) and sys.modules["pandas"].api.types.infer_dtype(column) != "string":
        return _encode_array(np.asarray(column), argument)
    # Text, categories and nullable numbers: pandas numbers these without making an object for each row.
    codes, keys = column.factorize()
    if codes.min(initial=0) < 0:
        raise missing_id(argument, codes < 0)
    return Ids(np.array(keys.to_numpy()), codes.astype(np.int32))


def _encode_series(column: Any, argument: str) -> Ids | None:
    """A polars or Arrow column. None for anything else."""
    import narwhals.stable.v2 as nw

    arrow = sys.modules.get("pyarrow")
    if arrow is not None and isinstance(column, arrow.Array):
        column = arrow.chunked_array([column])
    series = nw.from_native(column, pass_through=True, allow_series=True)
    if isinstance(series, (nw.DataFrame, nw.LazyFrame)):
        raise TypeError(f"{argument} must be one column of ids, not a frame")
    if not isinstance(series, nw.Series):
        return None
    if series.null_count():
        raise missing_id(argument, series.is_null().to_numpy())
    dtype = series.dtype
    plain = dtype.is_integer() or dtype.is_float() or dtype in (nw.Boolean, nw.Date, nw.Duration)
    naive = isinstance(dtype, nw.Datetime) and dtype.time_zone is None
    if (plain or naive) and dtype not in (nw.Int128, nw.UInt128):
        return _encode_array(series.to_numpy(), argument)
    keys, codes = _encode_objects(len(series), lambda rows: series[rows].to_list(), argument)
    return Ids(_narrowed(keys), codes)
