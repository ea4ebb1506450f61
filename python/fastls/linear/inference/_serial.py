"""The meat for noise that is correlated over time: Newey and West's, and Driscoll and Kraay's."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs.keys._factors import Factor
from fastls.linear.data._sample import Sample
from fastls.linear.effects._absorb import frequencies_of
from fastls.linear.inference._bread import Bread, Meat
from fastls.linear.inference._options import CovarianceType


def serial_meat(bread: Bread, cov: CovarianceType, sample: Sample) -> tuple[str, Meat, int | None]:
    """Its name, the meat, and the number of periods if they limit the degrees of freedom."""
    keys, lags = sample.keys, cov.lags
    frequencies = frequencies_of(sample)
    if cov.kind == "HAC" and frequencies is not None and frequencies.max() > 1:
        raise ValueError("cov='HAC' takes one row for each period, so no frequency: use cov='Driscoll-Kraay'")
    if "time" not in keys:
        if lags >= (n := bread.inference.n_rows):
            raise ValueError(f"lags must be below the {n} rows of the fit, not {lags}")
        scores = bread.scores(sample.data)
        return f"Newey-West, {lags} lags", scores.meat(_native.core.serial_meat(scores.data, lags)), None

    counted = sample.counted()
    time, entity = (_single(keys[name], name) if name in keys else None for name in ("time", "entity"))
    assert time is not None
    periods, count = _periods(time, counted)
    if count < 2 or lags >= (len(counted) if entity and cov.kind == "HAC" else count):
        raise ValueError(
            f"{time.name!r} has {count} period(s): there must be two or more, and more than lags"
        )
    scores = bread.sparse_scores(sample.data)
    if cov.kind == "Driscoll-Kraay":
        name, cells, times = f"Driscoll-Kraay by {time.name} ({count:,})", periods, np.arange(count)
    else:
        name = f"Newey-West by {time.name}" + (f" within {entity.name}" if entity else "")
        # The entities follow each other on one time axis, further apart than any lag.
        times = periods[counted] + (entity.codes[counted].astype(np.int64) * (count + lags) if entity else 0)
        order = np.argsort(times, kind="stable")
        cells, times = np.zeros(len(periods), np.int32), times[order].astype(np.int64)
        cells[counted[order]] = np.arange(len(order))
        if (repeats := np.flatnonzero(times[1:] == times[:-1])).size:
            first, second = (sample.position(row) for row in counted[order[repeats[0] : repeats[0] + 2]])
            same = " and ".join(repr(each.name) for each in (time, entity) if each)
            raise ValueError(
                f"rows {first} and {second} have the same {same}, but cov='HAC' takes one row for each "
                "period of each entity. Give the column of the series as entity, "
                "or use cov='Driscoll-Kraay'"
            )
    [sums] = _native.core.cluster_scores(scores.data, [(cells, len(times))])
    meat = scores.meat(_native.core.meat_of_sums(sums, times, lags))
    return f"{name}, {lags} lags", meat, count if cov.kind == "Driscoll-Kraay" else None


def _single(factors: list[Factor], argument: str) -> Factor:
    if len(factors) != 1:
        raise ValueError(f"{argument} takes one key column, not {len(factors)}")
    return factors[0]


def _periods(time: Factor, counted: NDArray[np.intp]) -> tuple[NDArray[np.int32], int]:
    """Each row's rank among the distinct times of the rows that count, and how many those are."""
    seen = np.flatnonzero(np.bincount(time.codes[counted]))
    if time.labels.dtype.kind in "OUS":
        labels = time.labels.tolist()
        # Single labels rise, unless an ordered categorical gave them an order of its own.
        if type(labels[0]) is tuple or labels == sorted(labels):
            _require_order(time.labels[seen].tolist(), time.name)
            seen = seen[np.argsort(time.labels[seen])]
    ranks = np.zeros(len(time.labels), np.int32)
    ranks[seen] = np.arange(len(seen))
    return ranks[time.codes], len(seen)


def _require_order(labels: list[Any], name: str) -> None:
    """Text sorts in order of time if it starts with the year, and differs only in its digits."""
    texts = [
        part
        for each in labels
        for part in (each if type(each) is tuple else [each])
        if isinstance(part, (str, bytes))
    ]
    patterns = {re.sub(r"\d", "0", str(each)) for each in texts}
    if patterns and (len(patterns) > 1 or not patterns.pop().startswith("0000")):
        raise ValueError(
            f"time {name!r} is text such as {texts[0]!r:.40}, of uncertain order: give numbers or dates"
        )
