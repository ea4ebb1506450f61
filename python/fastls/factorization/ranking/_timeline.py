"""What times add to a model: a history that fades, what follows what, repeats, and recent popularity."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs import Doubles, as_number
from fastls._inputs._rows import check_order
from fastls._inputs._table import index_of
from fastls._inputs.keys._times import as_span, as_times
from fastls.factorization.ranking._events import Weighting
from fastls.factorization.serving._change import Change
from fastls.factorization.serving._lists import Codes, Floats, Lists, Offsets, Rows

# The columns of a log's values.
TIME, STRENGTH = 0, 1
# The two trends: the one in the scores of new items; and the one for repeats and strangers.
OF_NEW, OF_ALL = 0, 1
# In baskets, as the counts of successors fade.
_LATEST_HALFLIFE = 2.0
# Events become float64 weights this many at a time, in the second-level cache.
_BATCH = 1 << 16


class EventTimes(NamedTuple):
    """Seconds, or the caller's own numbers. Times of different kinds cannot be compared."""

    values: Doubles
    kind: str


def as_event_times(times: Any, n_rows: int, X: Any = None) -> EventTimes:
    check_order(index_of(X), index_of(times), "times")
    given = as_times(times, n_rows, one_zone=True)
    values = given.as_floats()
    if np.isinf(values).any():
        raise ValueError(f"times has infinity at row {np.isinf(values).argmax()}")
    dates = "dates in a time zone" if given.zoned else "dates without a time zone"
    return EventTimes(values, {"M": dates, "m": "durations"}.get(given.values.dtype.kind, "numbers"))


def as_period(value: Any, argument: str, kind: str) -> float:
    """A length of time in the unit of `EventTimes` of this kind."""
    span = as_span(value, argument)
    if span is not None and kind == "numbers":
        raise ValueError(
            f"{argument} is a span of time, but times holds numbers: give a number in their unit, or convert "
            "them to dates, as pandas.to_datetime(times, unit='s') does"
        )
    if span is None and kind != "numbers":
        raise ValueError(f"times holds {kind}, so {argument} must be a span such as '14D', not {value!r:.60}")
    return as_number(value, argument, positive=True) if span is None else float(span)


def as_log(owners: NDArray[Any], count: int, items: NDArray[Any], times: Doubles, strengths: Any) -> Lists:
    """Each owner's events, oldest first, with a time and a strength as values. Strength 0 is no event."""
    _native.core.require_memory(60.0 * len(times), "sorting the events by time")
    order = np.argsort(times, kind="stable")
    order = order[strengths[order] > 0] if strengths.min(initial=1) == 0 else order
    order = order[np.argsort(owners[order], kind="stable")]
    values: Any = np.empty((len(order), 2))
    values[:, TIME], values[:, STRENGTH] = times[order], strengths[order]
    bounds = np.append(0, np.bincount(owners[order], minlength=count).cumsum())
    return Lists.bounded(bounds, items[order].astype(np.int32, copy=False), values)


def decayed(log: Lists, weighting: Weighting, halflife: float) -> Lists:
    """Each user's items with their weights, once an event has halved for every `halflife` later baskets."""
    binary = weighting.name == "binary"
    lists = Lists.bounded(*_native.core.decay_events(*log, halflife, True, not binary, 0.0)[0])
    return lists._replace(values=lists.values.clip(max=1)) if binary else weighting.applied(lists)


def latest(log: Lists) -> Lists:
    """The weights with which each user's last items pass on their successors."""
    return decayed(log, Weighting("binary", 1), _LATEST_HALFLIFE)


def successors_in(log: Lists, n_items: int) -> Lists:
    """For each item, those that most often come with it or soon after: see `find_successors` in C++."""
    return Lists.bounded(*_native.core.find_successors(*log, n_items)).packed()


class Repeats(NamedTuple):
    """For each of a user's items, the decayed number of their baskets that held it, and its share of all.

    A basket of n events counts n to the minus `size_power`.
    """

    counts: Lists
    shares: Floats

    @classmethod
    def of(cls, log: Lists, halflife: float, size_power: float) -> "Repeats":
        lists, totals = _native.core.decay_events(*log, halflife, False, False, size_power)
        counts = Lists.bounded(*lists)
        # One more basket stands for the doubt about a user who has few.
        return cls(counts, counts.values / (totals + 1).astype(np.float32).repeat(counts.lengths))


def trend(log: Lists, n_items: int, now: float, halflife: float, weighting: Weighting) -> Doubles:
    """Each item's events, halved for every `halflife` before `now`. The log has no unused entries."""
    totals, size = np.zeros(n_items), max(_BATCH, n_items)
    for first in range(0, len(log.others), size):
        values = log.values[first : first + size]
        weights = np.exp2((values[:, TIME] - now) / halflife)
        if weighting.name != "binary":
            weights *= weighting.weights(values[:, STRENGTH].astype(np.float32))
        totals += np.bincount(log.others[first : first + size], weights, n_items)
    return totals


def as_shares(totals: Doubles, counts: Offsets, n_users: int) -> Floats:
    """Trends on the scale of the items' shares of the users, whatever their half-life."""
    sums = totals.sum(axis=-1, keepdims=True)
    return np.asarray(totals * (counts.sum() / n_users / np.where(sums > 0, sums, 1)), np.float32)


class Blend(NamedTuple):
    """How the signals make a score. Half-lives are in the times' unit, but that of the history in baskets.

    An item's personal score is the model's plus successor_weight times that as a successor. If it is new to
    the user, trend_weight times a trend is added. One of their own items scores the sum of `repeat_weights`
    times its `Repeats` count and share, its personal score, the two trends, and 1.
    """

    history_halflife: float = math.inf
    trend_halflives: tuple[float, float] = (math.inf, math.inf)
    trend_weighting: str = "binary"
    trend_weight: float = 0.0
    successor_weight: float = 0.0
    repeat_halflife: float = math.inf
    basket_size_power: float = 0.0
    repeat_weights: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)

    def of_repeats(self, repeats: Repeats, personal: Floats, of_new: Floats, of_all: Floats) -> Floats:
        """From each signal's value for each entry of `repeats`."""
        signals = repeats.counts.values, repeats.shares, personal, of_new, of_all
        total = np.full(len(personal), self.repeat_weights[-1], np.float32)
        for weight, signal in zip(self.repeat_weights[:-1], signals, strict=True):
            total += np.float32(weight) * signal if weight else 0
        return total


class Timeline(NamedTuple):
    """The two `trends` are as of the last event's time, `now`; `shares` has them on the scores' scale."""

    log: Lists
    successors: Lists
    trends: Doubles
    shares: Floats
    now: float
    kind: str
    blend: Blend

    @classmethod
    def of(cls, log: Lists, counts: Offsets, kind: str, blend: Blend, unit: float) -> "Timeline":
        now, n_items = float(log.values[:, TIME].max()), len(counts)
        successors = successors_in(log, n_items) if blend.successor_weight else Lists.empty(n_items)
        trends = _trends(log, n_items, now, blend, unit)
        return cls(log, successors, trends, as_shares(trends, counts, len(log.starts)), now, kind, blend)

    def well_shaped(self, n_users: int, n_items: int) -> bool:
        shapes = self.log.starts.shape, self.log.values.shape, self.successors.starts.shape
        fitting = shapes == ((n_users,), (len(self.log.others), 2), (n_items,))
        return fitting and self.trends.shape == self.shares.shape == (2, n_items)

    def checked_times(self, times: Any, n_rows: int, X: Any = None) -> Doubles:
        given = as_event_times(times, n_rows, X)
        if given.kind != self.kind and n_rows:
            raise ValueError(f"times holds {given.kind} from row 0 on, but the fit had {self.kind}")
        return given.values

    def updated(
        self, change: Change, users: Rows, new: Lists, n_users: int, counts: Offsets, unit: float
    ) -> "Timeline":
        """With the `new` log of these users, whose events may be of any time. Successors stay as they are."""
        log, n_before = (
            change.with_empty_lists("log", self.log, n_users - len(self.log.starts)),
            len(self.shares[0]),
        )
        owners, items, values = log.chosen(users).joined(new).entries()
        joined = as_log(owners, len(users), items, values[:, TIME].astype(np.float64), values[:, STRENGTH])
        now = float(new.values[:, TIME].max(initial=self.now))
        trends = _trends(new, len(counts), now, self.blend, unit)
        trends[:, :n_before] += (
            self.trends * np.exp2((self.now - now) / np.array(self.blend.trend_halflives))[:, None]
        )
        log = change.with_lists("log", log, users, joined)
        successors = change.with_empty_lists("successors", self.successors, len(counts) - n_before)
        return Timeline(
            log, successors, trends, as_shares(trends, counts, n_users), now, self.kind, self.blend
        )


def _trends(log: Lists, n_items: int, now: float, blend: Blend, unit: float) -> Doubles:
    weighting = Weighting(blend.trend_weighting, unit)
    return np.array([trend(log, n_items, now, halflife, weighting) for halflife in blend.trend_halflives])


def one_log(items: Codes, times: Doubles | None, strengths: Floats) -> Lists:
    """That of one history, which without times is one basket."""
    return as_log(
        np.zeros(len(items), np.int8), 1, items, np.zeros(len(items)) if times is None else times, strengths
    )
