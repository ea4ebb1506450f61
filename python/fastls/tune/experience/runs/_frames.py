"""Reads columns from pandas, polars and Arrow tables, and writes runs as a frame."""

import sys
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls._inputs.keys._ids import object_array
from fastls._output._frames import make_frame
from fastls.tune.experience.runs._cells import factorize, folded, is_whole, spelling


def read_columns(frame: Any, argument: str) -> dict[str, NDArray[Any]]:
    """The columns of a frame or a mapping, by their stripped names. A missing cell is NaN or None."""
    import narwhals.stable.v2 as nw

    if isinstance(frame, Mapping):
        pairs = [(name, _array(values, name, argument)) for name, values in frame.items()]
    else:
        try:
            table = nw.from_native(frame, eager_only=True)
        except TypeError:
            raise TypeError(
                f"{argument} must be a pandas, polars or Arrow table in memory, or a dict of columns, not "
                f"{type(frame).__name__}"
            ) from None
        index = nw.maybe_get_index(table)
        # A named pandas index, as left by groupby or set_index, is read as columns.
        if index is not None and all(name is not None and name not in table.columns for name in index.names):
            table = nw.from_native(frame.reset_index(), eager_only=True)
        pairs = [(series.name, _series_array(series)) for series in table.iter_columns()]
    columns: dict[str, NDArray[Any]] = {}
    for name, values in pairs:
        name = str(name).strip()
        if name in columns:
            raise ValueError(f"{argument} has two columns named {name!r}")
        if len(values) != len(pairs[0][1]):
            raise ValueError(
                f"{argument}: column {name!r} has {len(values)} rows, and the first has {len(pairs[0][1])}"
            )
        columns[name] = values
    return columns


def find_name(wanted: str, names: Iterable[str]) -> str | None:
    """The name that equals `wanted`, or else the one that differs only in letter case and spaces."""
    names = list(names)
    if wanted in names:
        return wanted
    alike = [name for name in names if spelling(name) == spelling(wanted)]
    if len(alike) > 1:
        raise ValueError(f"columns {alike[0]!r} and {alike[1]!r} could both mean {wanted!r}; drop one")
    return alike[0] if alike else None


def runs_frame(fixed: Mapping[str, NDArray[Any]], params: Mapping[str, NDArray[Any]]) -> Any:
    """A frame of the first fixed column, the hyperparameters and the other fixed columns."""
    first, *rest = fixed
    columns = {first: fixed[first]}
    for name, values in params.items():
        while name in fixed or name in columns:
            name = f"param_{name}"
        whole = values.dtype.kind == "f" and is_whole(values).all()
        columns[name] = values.astype(np.int64) if whole else values
    columns.update({name: fixed[name] for name in rest})
    frame = make_frame(columns).infer_objects()
    for name in columns.keys() - fixed.keys():
        # pandas would turn the value None into NaN, which stands for an inactive hyperparameter.
        if columns[name].dtype == object and None in columns[name].tolist():
            frame[name] = frame[name].astype(object)
            frame.loc[:, name] = columns[name]
    return frame


def _array(values: Any, name: object, argument: str) -> NDArray[Any]:
    import narwhals.stable.v2 as nw

    if nw.dependencies.is_into_series(values):
        return _series_array(nw.from_native(values, series_only=True))
    if isinstance(values, np.ma.MaskedArray):
        return object_array(values.tolist())
    is_array = isinstance(values, np.ndarray) and values.ndim == 1
    if is_array and values.dtype != object:
        return np.asarray(values)
    if not (is_array or isinstance(values, list | tuple | range)):
        raise TypeError(f"{argument}: column {name!r} must be a sequence, not {type(values).__name__}")
    missing = getattr(sys.modules.get("pandas"), "NA", None)
    return object_array(None if cell is missing else cell for cell in values)


def _series_array(series: Any) -> NDArray[Any]:
    missing = series.is_null().to_numpy()
    present: NDArray[Any] = (series.drop_nulls() if missing.any() else series).to_numpy()
    if present.ndim > 1:
        present = object_array(present.tolist())
    if not missing.any():
        return present
    # Integers become objects, since a float would round a long id.
    values = np.full(len(missing), np.nan if present.dtype.kind == "f" else None)
    values[~missing] = present
    return values


def read_datasets(values: NDArray[Any], column: str) -> tuple[list[Any], NDArray[np.intp]]:
    """The data sets' names, and each row's index among them; -1 where the cell is empty."""
    distinct, codes = factorize(values)
    names: list[Any] = []
    indices: dict[str, int] = {}
    merged = np.full(len(distinct), -1, np.intp)
    for code, name in enumerate(map(dataset_name, distinct)):
        if name is None:
            continue
        merged[code] = place = indices.setdefault(folded(name), len(names))
        if place == len(names):
            names.append(name)
        elif str(names[place]) != str(name):
            raise ValueError(
                f"column {column!r} has both {names[place]!r} and {name!r}; spell one data set one way, and "
                "let two differ by more than letter case and spaces"
            )
    return names, merged[codes]


def dataset_name(value: Any) -> str | int | None:
    """A data set's name as text or an integer, which an empty row may have turned into a float."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or value != value:
        return None
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    text = unicodedata.normalize("NFC", str(value).strip())
    return (text[:-2] if text.endswith(".0") and text[:-2].isdigit() else text) or None
