"""The values of one variable in every row: columns of numbers, or the codes of levels."""

import datetime
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls._inputs._frames import Categorical, categorical, plain_label, read_column
from fastls._inputs._header import Levels
from fastls._inputs.keys._factors import as_factor
from fastls._inputs.keys._ids import as_values, object_array

Mask = NDArray[np.bool_]


class Numbers(NamedTuple):
    """NaN is missing. `suffixes` end the columns' names, as "[1]" does in a basis of splines."""

    columns: list[NDArray[Any]]
    suffixes: tuple[str, ...] = ("",)


Values = Numbers | Categorical


class Text(NamedTuple):
    """A column of text, which no type declares to be levels. `labels` may also hold numbers."""

    labels: list[Any]
    codes: NDArray[np.int32]


def read(native: Any, what: str) -> Values | Text:
    if _starts_with_text(native):
        return _labelled(native, what)
    try:
        found = read_column(native, what)
    except (TypeError, ValueError):
        text = _labelled(native, what)
        if text.labels and not any(isinstance(label, str) for label in text.labels):
            raise
        return text
    return _in_order(found, native) if isinstance(found, Categorical) else Numbers([found])


def arrow_type(native: Any) -> Any:
    """None for a column of another library."""
    return native.type if hasattr(type(native), "type") else None


def _in_order(values: Categorical, native: Any) -> Categorical:
    """polars orders categories by their text, but exports them to Arrow, as views, in order of appearance."""
    kind = arrow_type(native)
    if str(getattr(kind, "value_type", "")) != "string_view" or getattr(kind, "ordered", True):
        return values
    levels = tuple(sorted(values.levels, key=str))
    return Categorical(values.codes, places_among(values.levels, levels)[values.places], levels)


def _starts_with_text(native: Any) -> bool:
    """Spares a pandas column of objects the pass that would find it not to be numbers."""
    return getattr(native, "dtype", None) is np.dtype(object) and isinstance(next(iter(native), None), str)


def _labelled(native: Any, what: str) -> Text:
    factor = as_factor(native, what, what, len(native), True)
    return Text(as_values(factor.labels), factor.codes)


def read_levels(native: Any, what: str) -> Categorical:
    """Read a column of any type as a factor. A categorical column keeps its order of levels."""
    with suppress(TypeError, ValueError):
        if not _starts_with_text(native) and isinstance(found := read_column(native, what), Categorical):
            return _in_order(found, native)
    return as_categorical(_labelled(native, what))


def as_categorical(text: Text) -> Categorical:
    return categorical(
        text.codes, [label if type(label) is str else level_of(label) for label in text.labels]
    )


def level_of(label: Any) -> Hashable:
    """A plain value. A time becomes text, which is the same for every library and unit."""
    import pandas as pd

    if isinstance(label, (datetime.date, np.datetime64)):
        return str(pd.Timestamp(label)).removesuffix(" 00:00:00")
    if isinstance(label, (datetime.timedelta, np.timedelta64)):
        return str(pd.Timedelta(label))
    return plain_label(label)


def instant_of(level: Hashable) -> datetime.datetime | None:
    """The time that a level stands for, if any. One without a zone is taken for UTC."""
    if isinstance(level, str) and level[4:5] == "-":
        with suppress(ValueError):
            time = datetime.datetime.fromisoformat(level)
            return time if time.tzinfo else time.replace(tzinfo=datetime.UTC)
    return None


def places_among(labels: Sequence[Hashable], levels: Levels) -> NDArray[np.int32]:
    """Each label's index in `levels`, or -1. Times match if they are the same instant."""
    place: dict[Hashable, int] = {level: j for j, level in enumerate(levels)}
    if not all(label in place for label in labels):
        place |= {time: j for j, level in enumerate(levels) if (time := instant_of(level))}
        labels = [label if label in place else instant_of(label) for label in labels]
    return np.array([place.get(label, -1) for label in labels], np.int32)


def level_numbers(values: Categorical) -> NDArray[np.int32]:
    """Each row's index among the levels, or -1."""
    return np.append(values.places, np.int32(-1)).take(values.codes)


def missing_in(values: Values) -> Mask | None:
    """The mask of missing values, or None if all are present and finite."""
    if isinstance(values, Categorical):
        return values.codes < 0 if values.codes.min(initial=0) < 0 else None
    floats = [each for each in values.columns if each.dtype.kind == "f" and not np.isfinite(each).all()]
    if not floats:
        return None
    missing: Mask = reduce(np.logical_or, map(np.isnan, floats))
    return missing


def take(values: Values, rows: Any) -> Values:
    if rows is None:
        return values
    if isinstance(values, Categorical):
        return values._replace(codes=values.codes[rows])
    return values._replace(columns=[column[rows] for column in values.columns])


def spread(values: Values, present: Mask) -> Values:
    """Scatter the values of the `present` rows into all rows. The others are missing."""

    def filled(column: NDArray[Any], missing: float, dtype: Any) -> NDArray[Any]:
        every = np.full(len(present), missing, dtype)
        every[present] = column
        return every

    if isinstance(values, Categorical):
        return values._replace(codes=filled(values.codes, -1, np.int32))
    columns = [filled(c, np.nan, c.dtype if c.dtype.kind == "f" else np.float64) for c in values.columns]
    return values._replace(columns=columns)


def blanked(values: Values, missing: Mask) -> Values:
    return spread(take(values, ~missing), ~missing) if missing.any() else values


def cells_of(values: Values) -> NDArray[Any]:
    """Rows × columns of numbers or of levels, to compare two evaluations by. NaN is missing."""
    if isinstance(values, Categorical):
        return object_array([*values.levels, np.nan])[level_numbers(values), None]
    return np.array(values.columns, np.float64).T


def rounding_of(column: NDArray[Any]) -> float:
    """The relative rounding that a column carries, if that is more than float64's."""
    if column.dtype.kind == "f" and column.itemsize < 8:
        precision = np.finfo(column.dtype)
        whole = (
            not (np.abs(column - np.rint(column)) > 0).any() and not (abs(column) * precision.eps >= 1).any()
        )
        return 0.0 if whole else float(precision.eps)
    metadata = column.dtype.metadata
    return float(metadata.get("epsilon", 0.0)) if metadata else 0.0


def with_rounding(column: NDArray[Any], epsilon: float) -> NDArray[Any]:
    """Marks a column that was computed from float32, so that its rounding is not taken for variation."""
    if not epsilon or column.dtype != np.float64:
        return column
    return column.view(np.dtype(np.float64, metadata={"epsilon": epsilon}))
