"""The keys of many fits, and which fit predicts each row."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls._inputs.keys._ids import as_tuples
from fastls._inputs.keys._keys import encode_keys, places_among
from fastls._output._warnings import warn

Places = NDArray[np.int64]


class FitKeys(NamedTuple):
    """As `Keys`. Without `codes` each fit is a group, and with them each fit is a window of that entity."""

    columns: tuple[NDArray[Any], ...]
    names: tuple[Any, ...] | None
    codes: NDArray[np.int32] | None

    def of_fits(self) -> tuple[NDArray[Any], ...]:
        return self.columns if self.codes is None else tuple(each[self.codes] for each in self.columns)

    def labels(self) -> NDArray[Any]:
        """One for each fit: a tuple if there are several columns."""
        labels = self.columns[0] if len(self.columns) == 1 else as_tuples(self.columns)
        return labels if self.codes is None else labels[self.codes]

    def sliced(self, part: slice) -> "FitKeys":
        if self.codes is None:
            return self._replace(columns=tuple(each[part] for each in self.columns))
        return self._replace(codes=self.codes[part])

    def places(self, groups: Any, n_rows: int) -> Places:
        """The place of each row's key among these, or -1."""
        given = encode_keys(groups, "groups", n_rows)
        if given.names and self.names and given.names != self.names:
            raise ValueError(
                f"groups has the columns {list(given.names)}, but the fits have {list(self.names)}"
            )
        ours, theirs = self.columns, given.columns
        if len(ours) != len(theirs):
            ours, theirs = ((FitKeys(each, None, None).labels(),) for each in (ours, theirs))
        return places_among(theirs, ours)[given.codes]


def fits_of_groups(keys: FitKeys, groups: Any, n_rows: int, lag: int) -> Places:
    """With several key columns, a lag goes back along the last one."""
    if groups is None:
        raise ValueError("these fits are those of groups, so predict_rows needs each row's key: pass groups")
    places = keys.places(groups, n_rows)
    if unseen := np.count_nonzero(places < 0):
        warn(f"{unseen:,} row(s), first row {np.argmin(places)}, have a key that no fit has, and get NaN")
    count = len(keys.columns[0])
    series = places_among(keys.columns[:-1], keys.columns[:-1]) if len(keys.columns) > 1 else None
    earlier: Places = np.append(_earlier(series, count, lag), -1)[places]
    return earlier


def fits_of_windows(keys: FitKeys | None, count: int, groups: Any, n_rows: int, lag: int) -> Places:
    if n_rows != count:
        raise ValueError(f"X has {n_rows} rows, but there are {count} windows: each row needs its own")
    codes = keys.codes if keys else None
    if groups is not None and not (
        keys and codes is not None and np.array_equal(keys.places(groups, n_rows), codes)
    ):
        raise ValueError("groups must be those that rolling was given, and may be left out")
    return _earlier(codes, count, lag)


def _earlier(series: NDArray[Any] | None, count: int, lag: int) -> Places:
    """For each place, the one `lag` before it in the same series, or -1."""
    if series is None or lag == 0 or lag >= count:
        return np.maximum(np.arange(count, dtype=np.int64) - lag, -1)
    order = np.argsort(series, kind="stable")
    earlier = np.full(count, -1, np.int64)
    earlier[order[lag:]] = np.where(series[order[lag:]] == series[order[:-lag]], order[:-lag], -1)
    return earlier
