"""The keys of many fits, and which fit predicts each row."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls._inputs.keys._factors import as_factor, check_spelling, crossed_codes
from fastls._inputs.keys._ids import as_tuples, encode
from fastls._inputs.keys._keys import key_columns
from fastls._inputs.keys._vocabulary import Vocabulary
from fastls._output._warnings import warn

Places = NDArray[np.int64]


class FitKeys(NamedTuple):
    """Group g has the value `columns[c][g]` in key column c. `names` are those of a frame's columns.

    Without `codes` each fit is a group. With them, fit i is a window of the entity `codes[i]`.
    """

    columns: tuple[NDArray[Any], ...]
    names: tuple[Any, ...] | None
    codes: NDArray[np.int32] | None

    def of_fits(self) -> tuple[NDArray[Any], ...]:
        return self.columns if self.codes is None else tuple(each[self.codes] for each in self.columns)

    def labels(self) -> NDArray[Any]:
        """One for each fit: a tuple if there are several columns."""
        labels = _joined(self.columns)
        return labels if self.codes is None else labels[self.codes]

    def sliced(self, part: slice) -> "FitKeys":
        if self.codes is None:
            return self._replace(columns=tuple(each[part] for each in self.columns))
        return self._replace(codes=self.codes[part])

    def places(self, groups: Any, n_rows: int) -> NDArray[np.int32]:
        """The place of each row's key among these, or -1."""
        given = as_groups(groups, n_rows)
        if given.names and self.names and given.names != self.names:
            raise ValueError(
                f"groups has the columns {list(given.names)}, but the fits have {list(self.names)}"
            )
        return Vocabulary(_joined(self.columns), "the group").find(_joined(given.columns))[given.codes]


def as_groups(groups: Any, n_rows: int) -> FitKeys:
    """The groups of one key column or of a frame's, with each row's code. They rise column by column."""
    named, factors = key_columns(groups, "groups"), []
    for name, column in named or [("", groups)]:
        argument = f"column {name!r} of groups" if named else "groups"
        factors.append(check_spelling(as_factor(column, str(name), argument, n_rows, False), argument))
    names = None if named is None else tuple(name for name, _ in named)
    if len(factors) == 1:
        return FitKeys((factors[0].labels,), names, factors[0].codes)
    firsts, codes = crossed_codes(factors)
    order = np.lexsort([factor.codes[firsts] for factor in reversed(factors)])
    columns = tuple(factor.labels[factor.codes[firsts[order]]] for factor in factors)
    return FitKeys(columns, names, np.argsort(order).astype(np.int32).take(codes))


def _joined(columns: tuple[NDArray[Any], ...]) -> NDArray[Any]:
    return columns[0] if len(columns) == 1 else as_tuples(columns)


def fits_of_groups(keys: FitKeys, groups: Any, n_rows: int, lag: int) -> Places:
    """With several key columns, a lag goes back along the last one."""
    if groups is None:
        raise ValueError("these fits are those of groups, so predict_rows needs each row's key: pass groups")
    places = keys.places(groups, n_rows)
    if unseen := np.count_nonzero(places < 0):
        warn(f"{unseen:,} row(s), first row {np.argmin(places)}, have a key that no fit has, and get NaN")
    series = encode(_joined(keys.columns[:-1]), "groups")[1] if len(keys.columns) > 1 else None
    earlier: Places = np.append(_earlier(series, None, len(keys.columns[0]), lag), [-1])[places]
    return earlier


def fits_of_windows(
    keys: FitKeys | None, times: Places | None, count: int, groups: Any, n_rows: int, lag: int
) -> Places:
    if n_rows != count:
        raise ValueError(f"X has {n_rows} rows, but there are {count} windows: each row needs its own")
    codes = keys.codes if keys else None
    if groups is not None and not (
        keys and codes is not None and np.array_equal(keys.places(groups, n_rows), codes)
    ):
        raise ValueError("groups must be those that rolling was given, and may be left out")
    return _earlier(codes, times, count, lag)


def _earlier(series: NDArray[Any] | None, times: Places | None, count: int, lag: int) -> Places:
    """For each row, the last row of the period `lag` before its own in the same series, or -1.

    A period is a run of rows with one time or, without times, one row.
    """
    if lag == 0 or lag >= count or (series is None and times is None):
        return np.maximum(np.arange(count, dtype=np.int64) - lag, -1)
    series = np.zeros(count, np.int8) if series is None else series
    order, ends = np.argsort(series, kind="stable"), np.ones(count, bool)
    if times is not None:
        ends[:-1] = (np.diff(series[order]) != 0) | (np.diff(times[order]) != 0)
    wanted = ends.cumsum() - ends - lag
    found = order[ends][wanted.clip(0)]
    earlier = np.empty(count, np.int64)
    earlier[order] = np.where((wanted >= 0) & (series[found] == series[order]), found, -1)
    return earlier
