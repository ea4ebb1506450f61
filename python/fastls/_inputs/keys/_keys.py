"""One or several key columns as the codes of groups, in the keys' own order."""

import datetime
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs.keys._ids import encode_ids, merged_ids, missing_id, object_array


class Keys(NamedTuple):
    """Row i is in group `codes[i]`, and group g has the value `columns[c][g]` in key column c.

    Every group has a row. `names` are those of a frame's columns, and None for a single column.
    """

    columns: tuple[NDArray[Any], ...]
    names: tuple[Any, ...] | None
    codes: NDArray[np.int32]

    @property
    def n_groups(self) -> int:
        return len(self.columns[0])


class _Column(NamedTuple):
    """Distinct values in order of first appearance, each row's place among them, and what sorts them."""

    values: NDArray[Any]
    codes: NDArray[np.int32]
    sort_by: NDArray[Any]

    def ranks(self) -> NDArray[np.intp]:
        try:
            return np.argsort(np.argsort(self.sort_by, kind="stable"))
        except TypeError:
            return np.arange(len(self.values))


def encode_keys(keys: Any, argument: str, n_rows: int) -> Keys:
    """Number the groups of a column or of a frame's columns. A missing key is an error that names its row.

    The groups rise by the first column, then by the second, and so on. Ordered categories keep their own
    order, and values that cannot be compared come in order of first appearance.
    """
    named = key_columns(keys, argument)
    if named is None:
        columns = [_encode_column(keys, argument)]
    else:
        columns = [_encode_column(column, f"column {name!r} of {argument}") for name, column in named]
    codes = columns[0].codes
    if len(codes) != n_rows:
        raise ValueError(f"X has {n_rows} rows but {argument} has {len(codes)}: each row needs one key")
    places = [np.arange(len(columns[0].values))]
    for count, column in enumerate(columns[1:], 2):
        firsts, codes = _native.core.encode_integers(
            codes.astype(np.int64) * len(column.values) + column.codes
        )
        places = [each.codes[firsts].astype(np.intp) for each in columns[:count]]
    order = np.lexsort([column.ranks()[at] for column, at in zip(columns, places, strict=True)][::-1])
    # Keys that already rise, as they often do, need no pass over the rows.
    if np.any(order[1:] < order[:-1]):
        codes = np.argsort(order).astype(np.int32).take(codes)
    values = tuple(column.values[at[order]] for column, at in zip(columns, places, strict=True))
    return Keys(values, None if named is None else tuple(name for name, _ in named), codes)


def places_among(keys: tuple[NDArray[Any], ...], known: tuple[NDArray[Any], ...]) -> NDArray[np.int64]:
    """For each row of these key columns, the last row of `known` that equals it, or -1."""
    place = {key: i for i, key in enumerate(zip(*map(_comparable, known), strict=True))}
    return np.array([place.get(key, -1) for key in zip(*map(_comparable, keys), strict=True)], np.int64)


def _comparable(values: NDArray[Any]) -> list[Any]:
    """Equal instants become equal values, whatever their type, unit or zone."""

    def plain(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(plain, value))
        if isinstance(value, datetime.datetime) and value.tzinfo:
            value = value.astimezone(datetime.UTC).replace(tzinfo=None)
        if isinstance(value, (datetime.date, datetime.timedelta)):
            kind = np.datetime64 if isinstance(value, datetime.date) else np.timedelta64
            value = value.to_numpy() if hasattr(value, "to_numpy") else kind(value)
        if isinstance(value, (np.datetime64, np.timedelta64)):
            coarse = value.astype(f"{value.dtype.kind}8[us]")
            return coarse.item(), int((value - coarse).astype("m8[ns]").astype(np.int64))
        return value

    return list(map(plain, values)) if values.dtype.kind in "OmM" else list(values.tolist())


def key_columns(keys: Any, argument: str) -> list[tuple[Any, Any]] | None:
    """The name and the series of each column of a frame. None for anything else."""
    if isinstance(keys, (np.ndarray, list, tuple, range)):
        return None
    from fastls._inputs._frames import as_frame

    frame = as_frame(keys, argument)
    if frame is None or frame.flat:
        return None
    if not frame.columns:
        raise ValueError(f"{argument} is a frame with no columns")
    return list(zip(frame.labels, frame.columns, strict=True))


def as_series(column: Any) -> Any:
    """A polars or Arrow column as a narwhals series. None for anything else."""
    if isinstance(column, (np.ndarray, list, tuple, range)) or hasattr(column, "factorize"):
        return None
    import narwhals.stable.v2 as nw

    arrow = nw.dependencies.get_pyarrow()
    if arrow is not None and isinstance(column, arrow.Array):
        column = arrow.chunked_array([column])
    series = nw.from_native(column, pass_through=True, allow_series=True)
    return series if isinstance(series, nw.Series) else None


def _encode_column(column: Any, argument: str) -> _Column:
    series = as_series(column)
    if series is not None and (encoded := _encode_by_library(series, argument)):
        return encoded
    values, codes = encode_ids(column, argument)
    ordered = getattr(getattr(column, "dtype", None), "ordered", False)
    return _Column(values, codes, column.dtype.categories.get_indexer(values) if ordered else values)


def _encode_by_library(series: Any, argument: str) -> _Column | None:
    """Text and categories, to make no object for each row; and times, which Python compares by the clock."""
    import narwhals.stable.v2 as nw

    dtype = series.dtype
    zoned = isinstance(dtype, nw.Datetime) and dtype.time_zone is not None
    if not (zoned or dtype in (nw.String, nw.Categorical, nw.Enum)) or len(series) == 0:
        return None
    if series.null_count():
        raise missing_id(argument, series.is_null().to_numpy())
    if zoned:
        instants = series.to_numpy()
        firsts, codes = _native.core.encode_integers(instants.view(np.int64))
        return _Column(object_array(series[firsts].to_list()), codes, instants[firsts])
    if series.implementation.is_polars():
        rows = series.alias("key").to_frame().with_row_index("row")
        first_rows = rows.select(nw.col("row").min().over("key"))["row"]
        firsts, codes = _native.core.encode_integers(np.asarray(first_rows, np.int64))
        found = series[firsts].to_list()
    else:
        encoded = series.to_native().dictionary_encode().combine_chunks()
        indices = np.asarray(encoded.indices, np.int64)
        firsts, codes = _native.core.encode_integers(indices)
        found = object_array(encoded.dictionary.to_pylist())[indices[firsts]].tolist()
    # An Arrow dictionary may hold a value twice, or a null.
    values, codes = merged_ids(found, codes, argument)
    if not nw.is_ordered_categorical(series):
        return _Column(values, codes, values)
    place = {level: i for i, level in enumerate(series.cat.get_categories().to_list())}
    return _Column(values, codes, np.array([place[value] for value in values.tolist()]))
