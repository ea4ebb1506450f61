"""The columns of a frame, by the names that a formula gives."""

from collections.abc import Container, Iterable, Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np

from fastls._inputs import is_dask
from fastls._inputs._frames import Categorical, Column, as_frame, categorical, read_column
from fastls._inputs._table import index_of
from fastls._inputs.keys._factors import Factor, as_factor, crossed
from fastls._inputs.keys._keys import as_series


class Data:
    """Each column is read once. `gaps` says whether a key may be missing."""

    def __init__(self, data: Any, gaps: bool) -> None:
        if isinstance(data, Mapping):
            import pandas as pd

            data = pd.DataFrame(data)
        frame = None if is_dask(data) or isinstance(data, (np.ndarray, list)) else as_frame(data, "data")
        if frame is None or frame.flat:
            raise TypeError(f"data must be a pandas, polars or Arrow frame, not {type(data)}")
        self.n_rows, self.index, self._gaps = len(data), index_of(data), gaps
        self._labels, self._columns = frame.labels, frame.columns
        self._read: dict[str, Column] = {}
        self._factors: dict[str, Factor] = {}

    def has(self, name: str) -> bool:
        return name in self._labels

    def native(self, name: str) -> Any:
        if (count := self._labels.count(name)) == 1:
            return self._columns[self._labels.index(name)]
        if count:
            raise ValueError(f"data has {count} columns that are called {name!r}")
        by_case = {label.lower(): label for label in self._labels if isinstance(label, str)}
        near = [by_case[each] for each in get_close_matches(str(name).lower(), by_case, 3, 0.5)]
        hint = f"the nearest are {near}" if near else f"it has {self._labels!r:.200}"
        raise ValueError(f"data has no column {name!r}: {hint}")

    def column(self, name: str) -> Column:
        """Numbers, or the levels of text or of a categorical column."""
        if name not in self._read:
            native = self.native(name)
            try:
                self._read[name] = read_column(native, f"column {name!r} of data")
            except (TypeError, ValueError):
                if not all(isinstance(label, str) for label in self._factor(name, True).labels):
                    raise
                self._read[name] = self.levels(name)
        return self._read[name]

    def levels(self, name: str) -> Categorical:
        """Whatever its type."""
        if getattr(getattr(native := self.native(name), "dtype", None), "name", "") == "category":
            return categorical(native.array.codes, native.dtype.categories.tolist())
        factor = self._factor(name, True)
        return categorical(factor.codes, list(factor.labels) or [""])

    def factor(self, names: Iterable[str]) -> Factor:
        return crossed([self._factor(name, self._gaps) for name in names])

    def _factor(self, name: str, gaps: bool) -> Factor:
        if name not in self._factors or not gaps:
            self._factors[name] = as_factor(
                self.native(name), name, f"column {name!r} of data", self.n_rows, gaps
            )
        return self._factors[name]

    def to_pandas(self, names: Iterable[str], levels: Container[str]) -> Any:
        """Text and categories become categorical columns, with only the levels that occur.

        Numbers become float64, in which no power wraps around, unless they are to name `levels`.
        """
        import pandas as pd

        def series(name: str) -> Any:
            native = self.native(name)
            if isinstance(native, pd.Series) and isinstance(native.dtype, pd.CategoricalDtype):
                return native.array.remove_unused_categories()
            try:
                column = self.column(name)
            except (TypeError, ValueError):  # Dates and the like, for a transform to read.
                return native.array if isinstance(native, pd.Series) else as_series(native).to_numpy()
            if not isinstance(column, Categorical):
                return column if name in levels or column.dtype == bool else np.asarray(column, np.float64)
            codes = np.where(column.codes < 0, -1, column.places[column.codes])
            return pd.Categorical.from_codes(codes, list(column.levels)).remove_unused_categories()

        return pd.DataFrame({name: series(name) for name in names}, index=range(self.n_rows), copy=False)
