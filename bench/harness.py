"""Times fastls beside its peers.

A topic is a module of this package that is listed in `TOPICS`. Its docstring is what the benchmark page
prints: a title, one sentence of what the figures show, and the method. Its `PARTS` maps a name to a function
that takes `quick` and yields `Race` and `Figure` rows, and its `PEERS` lists the distributions whose versions
to record. It imports its peers inside those functions.
"""

import ctypes
import gc
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

TOPICS = [
    "real_tables",
    "least_squares",
    "sweep",
    "formulas",
    "regression",
    "generalised",
    "choosing",
    "lasso",
    "text",
    "many_fits",
    "descent",
    "ratings",
    "ratings_gibbs",
    "ranking_quality",
    "ranking_times",
    "ranking_speed",
    "fmlp",
    "accuracy",
    "tuning_storage",
    "ensembles",
    "searches",
    "bundled_experience",
    "loading",
    "tuning_speed",
    "tuning_strategies",
    "tuning_objectives",
]
# What `--quick` runs unless it is given parts: the README's headlines, in under five minutes.
QUICK = [
    "real_tables",
    "formulas",
    "regression:fixest-flights",
    "regression:real",
    "generalised:flights",
    "generalised:small_tables",
    "generalised:effects",
    "lasso:paths",
    "text:ridge",
    "many_fits:panels",
    "ratings:surprise",
    "ranking_speed:als_real",
    "ranking_speed:defaults_100k",
    "accuracy",
    "loading",
    "tuning_speed:experience",
]
THREADS = 2

# A turn repeats a short call until it has lasted this long, so that the clock's grain does not matter.
_TURN_SECONDS = 0.02
# BLAS and OpenMP threads spin for about this long after a call, and would slow the next contestant.
_SETTLE_SECONDS = 0.15


@dataclass
class Race:
    """One call beside one peer. A ratio is the peer's time over ours, so above 1 is a win."""

    case: str
    peer: str
    seconds: float
    peer_seconds: float
    ratio: float
    lowest_ratio: float
    highest_ratio: float
    megabytes: float | None
    peer_megabytes: float | None
    agreement: str
    target: float | None = None
    note: str = ""


@dataclass
class Figure:
    """Any other measured value, with the bounds that it should keep."""

    case: str
    value: float
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None
    note: str = ""


def _status_megabytes(field: str) -> float:
    return int(Path("/proc/self/status").read_text().split(field + ":")[1].split()[0]) * 1024 / 1e6


def with_peak_memory(call: Callable[[], Any]) -> tuple[Any, float | None]:
    """The result of `call`, and the most resident megabytes that it added (on Linux)."""
    if sys.platform != "linux":
        return call(), None
    gc.collect()
    # Without this the call could reuse freed pages unseen.
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _status_megabytes("VmRSS")
    result = call()
    return result, max(_status_megabytes("VmHWM") - before, 0)


def seconds(call: Callable[[], Any], repeats: int = 1) -> float:
    """The mean time of `repeats` calls in a row."""
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def close(tolerance: float) -> Callable[[Any, Any], str]:
    """An `agree` function for two arrays that should be equal within a relative, norm-wise tolerance."""

    def agree(ours: Any, theirs: Any) -> str:
        gap = np.linalg.norm(np.asarray(ours) - np.asarray(theirs)) / np.linalg.norm(theirs)
        if not gap <= tolerance:
            raise AssertionError(f"the answers differ by {gap:.1e}, more than {tolerance:.0e}")
        return f"{gap:.0e}"

    return agree


def race(
    case: str,
    ours: Callable[[], Any],
    peers: Mapping[str, Callable[[], Any]],
    *,
    agree: Callable[[Any, Any], str],
    targets: Mapping[str, float] | None = None,
    turns: int = 5,
) -> list[Race]:
    """Time whole calls in turns, and return a row for each peer.

    A first, untimed call of each warms it up and gives its peak memory and its answer. `agree(ours, theirs)`
    raises if two answers differ, and otherwise says in a few characters how close they are.
    """
    calls = [ours, *peers.values()]
    answers, megabytes, repeats = [], [], []
    for call in calls:
        start = time.perf_counter()
        answer, peak = with_peak_memory(call)
        short = time.perf_counter() - start < 1
        answers.append(answer)
        megabytes.append(peak)
        repeats.append(max(1, int(_TURN_SECONDS / seconds(call))) if short else 1)
    agreements = [agree(answers[0], answer) for answer in answers[1:]]
    answers.clear()

    times = np.empty((turns, len(calls)))
    for turn, i in np.ndindex(times.shape):
        time.sleep(_SETTLE_SECONDS)
        times[turn, i] = seconds(calls[i], repeats[i])

    rows = []
    for i, peer in enumerate(peers, start=1):
        ratios = (times[:, i] / times[:, 0]).tolist()
        rows.append(
            Race(
                case=case,
                peer=peer,
                seconds=float(np.median(times[:, 0])),
                peer_seconds=float(np.median(times[:, i])),
                ratio=statistics.median(ratios),
                lowest_ratio=min(ratios),
                highest_ratio=max(ratios),
                megabytes=megabytes[0],
                peer_megabytes=megabytes[i],
                agreement=agreements[i - 1],
                target=(targets or {}).get(peer),
            )
        )
    return rows


def fastest(rows: list[Race], target: float | None) -> Race:
    """The row of the fastest of these peers, with the target that applies to it."""
    row = min(rows, key=lambda row: row.peer_seconds)
    row.target = target
    return row
