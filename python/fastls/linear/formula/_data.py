"""The columns of a frame, by the names that a formula gives."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastls._inputs import is_dask
from fastls._inputs._frames import Categorical, as_frame
from fastls._inputs._table import index_of
from fastls._inputs._text import refuse_numbers_as_text
from fastls._inputs.keys._factors import Factor, as_factor, crossed
from fastls._inputs.keys._keys import as_series
from fastls.linear.formula._values import (
    Numbers,
    Text,
    Values,
    arrow_type,
    as_categorical,
    level_numbers,
    read,
    read_levels,
)

# What pandas may infer of a column of objects that holds only numbers.
_NUMBERS = ("floating", "decimal", "mixed-integer-float", "empty")


class Data:
    """A pandas, polars or Arrow frame. The levels of a pandas index count as columns. Each is read once."""

    def __init__(self, data: Any) -> None:
        if isinstance(data, Mapping):
            import pandas as pd

            data = pd.DataFrame(data)
        self._columns: Any
        if nw.dependencies.is_pandas_dataframe(data):
            # pandas takes tens of microseconds to hand over a column, so only those that are used are taken.
            keys, self._columns = data.columns.tolist(), data
        else:
            frame = None if is_dask(data) or isinstance(data, (np.ndarray, list)) else as_frame(data, "data")
            if frame is None or frame.flat:
                raise TypeError(f"data must be a pandas, polars or Arrow frame, not {type(data)}")
            keys, self._columns = frame.labels, dict(zip(frame.labels, frame.columns, strict=True))
        self.n_rows, self.index, self.labels = len(data), index_of(data), [*map(str, keys)]
        self._keys = dict(zip(self.labels, keys, strict=True))
        self._index_names = [] if self.index is None else [*map(str, self.index.names)]
        self._read: dict[tuple[str, str], Any] = {}

    def has(self, name: str) -> bool:
        return name in self._keys or (name in self._index_names and name != "None")

    def absent(self, name: str) -> ValueError:
        by_case = {label.lower(): label for label in self.labels}
        near = [by_case[each] for each in get_close_matches(name.lower(), by_case, 3, 0.5)]
        hint = f"the nearest are {near}" if near else f"it has {self.labels!r:.200}"
        return ValueError(f"data has no column {name!r}: {hint}")

    def native(self, name: str) -> Any:
        """The column as a series of its own library."""
        if ("native", name) not in self._read:
            self._read["native", name] = self._fetch(name)
        return self._read["native", name]

    def _fetch(self, name: str) -> Any:
        if not self.has(name):
            raise self.absent(name)
        if name not in self._keys:
            return self.index.get_level_values(self._index_names.index(name)).to_series(self.index)
        if len(self._keys) < len(self.labels) and (count := self.labels.count(name)) > 1:
            raise ValueError(f"data has {count} columns that are called {name!r}")
        column = self._columns[self._keys[name]]
        # Arrow cannot yet filter or encode the views of text that polars exports.
        return column.cast("large_string") if str(arrow_type(column)) == "string_view" else column

    def replaced(self, name: str, series: Any) -> Data:
        """A shallow copy in which one column is replaced."""
        other, cached = copy.copy(self), {key: found for key, found in self._read.items() if key[1] != name}
        other._read = cached | {("native", name): series}
        return other

    def values(self, name: str) -> Values:
        """Numbers, or the levels of text or of a categorical column."""
        if not isinstance(found := self._as_read(name), Text):
            return found
        self.check_text(name)
        return as_categorical(found)

    def check_text(self, name: str) -> None:
        """Raise if the column holds numbers as text."""
        if isinstance(found := self._as_read(name), Text):
            written = name if name.isidentifier() else f"`{name}`"
            refuse_numbers_as_text(found.labels, found.codes, _what(name), f"write C({written})")

    def levels(self, name: str) -> Categorical:
        if ("levels", name) not in self._read:
            self._read["levels", name] = read_levels(self.native(name), _what(name))
        found: Categorical = self._read["levels", name]
        return found

    def factor(self, names: Iterable[str]) -> Factor:
        """The combinations of some key columns."""
        for name in names:
            if ("factor", name) not in self._read:
                self._read["factor", name] = as_factor(
                    self.native(name), name, _what(name), self.n_rows, True
                )
        return crossed([self._read["factor", name] for name in names])

    def series(self, name: str) -> Any:
        """The column as a pandas series, for expressions. Integers and booleans with nulls are nullable."""
        if ("series", name) not in self._read:
            import pandas as pd

            native = self.native(name)
            array = _from_pandas(native) if isinstance(native, pd.Series) else self._converted(name)
            same = array is native
            self._read["series", name] = (
                native if same else pd.Series(array, self.index, name=name, copy=False)
            )
        return self._read["series", name]

    def _as_read(self, name: str) -> Values | Text:
        if ("values", name) not in self._read:
            self._read["values", name] = read(self.native(name), _what(name))
        found: Values | Text = self._read["values", name]
        return found

    def _converted(self, name: str) -> Any:
        import pandas as pd

        column = as_series(self.native(name))
        dtype = column.dtype
        if isinstance(dtype, nw.Datetime) and dtype.time_zone:
            return pd.DatetimeIndex(column.to_numpy()).tz_localize("UTC").tz_convert(dtype.time_zone).array
        if dtype in (nw.Datetime, nw.Date, nw.Duration):
            return column.to_numpy()
        if dtype == nw.Boolean or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)):
            if not column.null_count():
                return column.to_numpy()
            known = column.fill_null(False if dtype == nw.Boolean else 0).to_numpy()
            nullable = pd.arrays.BooleanArray if dtype == nw.Boolean else pd.arrays.IntegerArray
            return nullable(known, column.is_null().to_numpy())
        if not (dtype.is_numeric() or dtype in (nw.String, nw.Categorical, nw.Enum, nw.Unknown)):
            return np.fromiter(column.to_list(), object)
        found = self._as_read(name)
        if isinstance(found, Numbers):
            return found.columns[0]
        if isinstance(found, Text):
            return np.array([*found.labels, None], object)[found.codes]
        return pd.Categorical.from_codes(
            level_numbers(found), found.levels, nw.is_ordered_categorical(column)
        )


def _what(name: str) -> str:
    return f"column {name!r} of data"


def _from_pandas(series: Any) -> Any:
    """The series itself, or its numbers and booleans in the types that all libraries' columns get."""
    import pandas as pd

    dtype, kind = series.dtype, series.dtype.kind
    if dtype == np.dtype(object):
        inferred = pd.api.types.infer_dtype(series)
        kind = "f" if inferred in _NUMBERS else {"boolean": "b", "integer": "i"}.get(inferred, "O")
    elif isinstance(dtype, np.dtype):
        return series
    if kind == "f":
        return series.to_numpy(getattr(dtype, "numpy_dtype", np.float64), na_value=np.nan)
    if kind in "biu":
        nullable = series.astype({"b": "boolean", "i": "Int64", "u": "UInt64"}[kind]).array
        return nullable if series.hasnans else nullable.to_numpy(nullable.dtype.numpy_dtype)
    return series
