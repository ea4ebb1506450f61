"""One regression for each group of rows, or for each window."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs import (
    as_choice,
    as_count,
    as_flag,
    as_number,
    as_table,
    as_targets,
    as_weights,
    check_finite,
    without_ignored_cells,
)
from fastls._inputs._rows import aligned_table, check_order, has_row_weights
from fastls._inputs._table import check_no_infinity, index_of
from fastls._inputs.keys._times import Times, as_span, as_times
from fastls.linear.data._sample import Layout
from fastls.linear.inference._stacks import SeparateStack
from fastls.linear.results._fit_keys import FitKeys, as_groups
from fastls.linear.results._fits import Fits
from fastls.linear.solving._solution import refuse_unresolved

# Past this, one fit of deficient rank takes many seconds, during which Ctrl-C goes unheard.
_MOST_FEATURES = 1024


def grouped(
    X: Any,
    y: Any,
    groups: Any,
    *,
    alpha: float = 0,
    min_rows: int | None = None,
    fit_intercept: bool = False,
    sample_weight: Any = None,
    missing: str = "raise",
) -> Fits:
    """Fit each group of rows on its own, with the accuracy and the rank of `lstsq`.

    Parameters
    ----------
    X, y, fit_intercept, sample_weight
        As for `lstsq`, with at most 1024 features.
    groups : array, series or list of shape (rows,), or frame
        Each row's key, of any hashable kind, or a frame of key columns. The rows may come in any order.
    alpha : float, default 0
        The ridge penalty of every fit.
    min_rows : int, optional
        A group in which fewer rows count is NaN. The default is 1. Rows of weight zero do not count.
    missing : {"raise", "drop", "drop_each"}, default "raise"
        With "drop", a row with a NaN in X, y or its weight does not count. With "drop_each", a NaN in one
        target leaves the row to the others.

    Returns
    -------
    Fits
        One fit for each key of ``.groups``. The keys rise or, if they cannot be compared, come in order of
        first appearance.

    Examples
    --------
    >>> import fastls
    >>> fits = fastls.grouped([1, 1, 2, 2], [5, 2, 10, 4], ["b", "a", "b", "a"])
    >>> fits.groups.tolist(), fits.coef.tolist()
    (['a', 'b'], [[2.0], [5.0]])
    """
    job = _Job(X, y, alpha, fit_intercept, sample_weight, missing)
    least = 1 if min_rows is None else as_count(min_rows, "min_rows")
    keys = job.keys(groups)
    arguments = keys.codes, len(keys.columns[0])
    return job.run(_native.core.fit_groups, least, arguments, keys._replace(codes=None))


def rolling(
    X: Any,
    y: Any,
    window: Any = None,
    *,
    groups: Any = None,
    times: Any = None,
    halflife: Any = None,
    alpha: float = 0,
    min_rows: int | None = None,
    fit_intercept: bool = False,
    sample_weight: Any = None,
    missing: str = "raise",
) -> Fits:
    """Fit the window that ends at each row, with the accuracy and the rank of `lstsq`.

    The time does not depend on the window's length, and a row outside a window has no effect on its fit.

    Parameters
    ----------
    X, y, fit_intercept, sample_weight
        As for `lstsq`, with at most 1024 features.
    window : int, span or None
        Fit i takes this many rows, up to and including row i; with None, all rows up to there. A span, such
        as "365D" or a timedelta, takes those of them that are less than this much earlier in `times`.
    groups : array, series, list or frame, optional
        Each row's entity, as for `grouped`. A window holds only rows of its own entity, wherever they lie.
    times : array, series or index of shape (rows,), optional
        Each row's date or time, which must not go backwards within an entity.
    halflife : float or span, optional
        A row's weight halves for every so many rows, or so much time, that it lies before row i.
    alpha : float, default 0
        The ridge penalty of every fit.
    min_rows : int, optional
        A window in which fewer rows count is NaN. The default is `window` if that counts rows, and otherwise
        the number of features plus one for an intercept. Rows of weight zero do not count.
    missing : {"raise", "drop", "drop_each"}, default "raise"
        As for `grouped`. A row that does not count keeps its place.

    Returns
    -------
    Fits
        One fit for each row, in the order of the rows.

    Examples
    --------
    >>> import fastls
    >>> fastls.rolling([0, 1, 2, 3], [0, 1, 4, 9], 2, fit_intercept=True).coef[:, 0]
    array([nan,  1.,  3.,  5.])
    """
    job = _Job(X, y, alpha, fit_intercept, sample_weight, missing)
    n_rows, span, decay = job.x.n_rows, as_span(window, "window"), as_span(halflife, "halflife")
    length = None if window is None or span else as_count(window, "window")
    least = as_count(
        length or job.x.n_columns + job.fit_intercept if min_rows is None else min_rows, "min_rows"
    )
    if length and least > length:
        raise ValueError(f"min_rows is {least}, which a window of {length} rows can never hold")
    check_order(job.x.index, index_of(times), "times")
    clock = None if times is None else as_times(times, n_rows)
    ticks = None if clock is None else clock.ticks
    reach = min(math.ceil(_in_ticks(span, clock, "window")), 2**64 - 1) if span else 0
    if decay:
        halflife = float(_in_ticks(decay, clock, "halflife"))
    halflife = 0.0 if halflife is None else as_number(halflife, "halflife", positive=True)
    keys = None if groups is None else job.keys(groups)
    entities = (keys.codes, len(keys.columns[0])) if keys else (None, 0)
    rule = (length or n_rows, ticks, reach, halflife, bool(decay), *entities)
    periods = _periods(ticks, job.x.index)
    return job.run(_native.core.fit_windows, least, rule, keys, _plain_index(job.x.index), periods)


def _periods(ticks: NDArray[np.int64] | None, index: Any) -> NDArray[np.int64] | None:
    """The rows' times, from `times` or an index of dates: a forecast must not use a fit of its own time."""
    if ticks is not None:
        return ticks.copy()
    return np.array(index.asi8) if type(index).__name__ in ("DatetimeIndex", "PeriodIndex") else None


def _in_ticks(span: Fraction, times: Times | None, argument: str) -> Fraction:
    if times is None:
        raise ValueError(f"{argument} is a span of time, so it needs each row's time: pass times")
    if times.unit is None:
        raise ValueError(
            f"{argument} is a span of time, but times holds numbers: convert it to dates or times"
        )
    return span / times.unit


def _plain_index(index: Any) -> Any:
    """So that a frame with no labels of its own leaves no pandas object in a pickle."""
    unlabelled = type(index).__name__ == "RangeIndex" and index.name is None
    return range(index.start, index.stop, index.step) if unlabelled else index


class _Job:
    """The checked arguments that both functions take."""

    def __init__(
        self, X: Any, y: Any, alpha: Any, fit_intercept: Any, sample_weight: Any, missing: Any
    ) -> None:
        self.missing = as_choice(missing, "missing", ("raise", "drop", "drop_each"))
        self.alpha = as_number(alpha, "alpha")
        self.fit_intercept = as_flag(fit_intercept, "fit_intercept")
        self.x = as_table(X, "X")
        if self.x.n_columns > _MOST_FEATURES:
            raise ValueError(
                f"X has {self.x.n_columns} features, and many fits at once take at most {_MOST_FEATURES}: "
                "call lstsq or ridge for each"
            )
        self.y = as_targets(y, self.x)
        if self.missing != "raise" and has_row_weights(sample_weight):
            weights = aligned_table(sample_weight, "sample_weight", self.x).to_numpy()
            sample_weight = np.where(np.isnan(weights), 0, weights)
        self.weights = as_weights(sample_weight, self.x)
        self.x, self.y = (without_ignored_cells(table, self.weights) for table in (self.x, self.y))

    def keys(self, groups: Any) -> FitKeys:
        keys = as_groups(groups, self.x.n_rows)
        check_order(self.x.index, index_of(groups), "groups")
        return keys

    def run(
        self,
        kernel: Callable[..., dict[str, NDArray[Any]]],
        min_rows: int,
        arguments: tuple[Any, ...],
        keys: FitKeys | None,
        index: Any = None,
        times: NDArray[np.int64] | None = None,
    ) -> Fits:
        x, y, allow_missing = self.x, self.y, self.missing != "raise"
        try:
            job = (x.data, y.data, self.weights, self.alpha, self.fit_intercept, self.missing, min_rows)
            found = kernel(job, *arguments)
        except _native.core.NotFinite:
            (check_no_infinity if allow_missing else check_finite)(x, y)
            raise
        refuse_unresolved(x, np.flatnonzero(found.pop("doubtful")).tolist())
        each = self.missing == "drop_each" and not y.flat
        found = {name: _by_target(name, values) if each else values[0] for name, values in found.items()}
        coef, intercept, rss = found.pop("coef"), found.pop("intercept"), found.pop("rss")
        inference = SeparateStack(self.alpha, self.fit_intercept, found, rss)
        layout = Layout(y.flat, x.names, y.names, x.header)
        return Fits(
            coef,
            intercept,
            inference,
            layout,
            keys=keys,
            index=index,
            times=times,
            allow_missing=allow_missing,
        )


def _by_target(name: str, values: NDArray[Any]) -> NDArray[Any]:
    """The kernel's first axis, over the targets, as the last one."""
    has_targets = name in ("coef", "intercept", "rss", "total_squares")
    return np.moveaxis(values[..., 0] if has_targets else values, 0, -1)
