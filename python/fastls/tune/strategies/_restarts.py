"""After convergence: a line search along each coordinate through the best trial, then a restart.

All of it follows from the trials alone, so it holds for a resumed study and for many workers.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls.tune.space._dimensions import Array
from fastls.tune.space._space import Space, row_keys
from fastls.tune.strategies._feasible_set import FeasibleSet
from fastls.tune.strategies.inputs._protocol import History
from fastls.tune.strategies.inputs._scores import features_of

# A search has converged when its best trial has moved less than this (features span 2 units) in this many
# trials for each hyperparameter.
MIN_MOVE = 0.01
PATIENCE_PER_AXIS, MIN_PATIENCE = 10, 50
# The line searches then take this many trials for each hyperparameter.
LINE_TRIALS_PER_AXIS = 20
# From the first convergence on, one trial in so many still refines the study's best.
REFINE_EVERY = 4
# The grid points on a line, and the width (as a share of the line) below which an interval next to the best
# trial is not split again.
LINE_POINTS, MIN_PEAK_WIDTH = 513, 1 / 16


class Phase(NamedTuple):
    """The positions of the present search's first trial and, once it has converged, of its best."""

    start: int
    peak: int | None


def trials_since(history: History, start: int) -> NDArray[np.intp]:
    """The positions of the trials of the search that began at `start`."""
    positions = np.arange(start, len(history))
    return positions[positions % REFINE_EVERY > 0] if start else positions


def current_phase(history: History, space: Space, start: int, min_trials: int) -> Phase:
    """The phase after the last trial, given that some search began at `start`. Each lasts `min_trials`."""
    patience = max(PATIENCE_PER_AXIS * len(space.axes), MIN_PATIENCE)
    lines = LINE_TRIALS_PER_AXIS * len(space.axes)
    scores, X = history.feasible_scores, features_of(history, space)
    while True:
        own = trials_since(history, start)
        improvements = own[scores[own] > np.maximum.accumulate(np.append(-np.inf, scores[own]))[:-1]]
        converges_at, anchor, peak = start + min_trials, None, None
        for position in improvements.tolist():
            if position >= converges_at + lines:
                break
            if anchor is None or np.linalg.norm(X[position] - X[anchor]) > MIN_MOVE:
                converges_at, anchor = max(converges_at, position + patience), position
            peak = position if position < converges_at else peak
        if len(history) < converges_at + lines:
            return Phase(start, peak if len(history) >= converges_at else None)
        start = converges_at + lines


def line_search(history: History, feasible_set: FeasibleSet, peak: int, seed: int) -> Array:
    """The next row, if any is left, of the least searched line through the trial at `peak`."""
    space = feasible_set.space
    point = space.to_unit(history.rows[peak][None], np.random.default_rng(seed))[0]
    scores = np.where(history.feasible, history.estimates()[0], np.nan)
    # Halved, so that no difference overflows. Not negative, in case another search has done better.
    shortfalls = dict(zip(history.keys, np.maximum(history.scores[peak] / 2 - scores / 2, 0), strict=True))
    shortfalls[row_keys(space.at(point[None]))[0]] = 0.0
    lines = []
    for axis in range(len(point)):
        points = np.tile(point, (LINE_POINTS + 1, 1))
        points[1:, axis] = np.linspace(0, 1, LINE_POINTS)
        rows = space.at(points)
        # Integers and labels repeat. The peak comes first, and so stands for its own value.
        distinct = np.array(
            [*dict(zip(row_keys(rows)[::-1], range(LINE_POINTS, -1, -1), strict=True)).values()]
        )
        distinct = distinct[np.argsort(points[distinct, axis])]
        tried = np.array([key in shortfalls for key in row_keys(rows[distinct])])
        lines.append((tried.sum(), axis, points[distinct, axis], rows[distinct], tried))
    for _, _, at, rows, tried in sorted(lines, key=lambda line: line[:2]):
        known = np.array([shortfalls[key] for key in row_keys(rows[tried])])
        if (pick := _next_point(at, tried, known, ~tried & feasible_set.allowed(rows))) is not None:
            return np.asarray(rows[[pick]])
    return np.empty(0)


def _next_point(
    at: Array, tried: NDArray[np.bool_], shortfalls: Array, free: NDArray[np.bool_]
) -> int | None:
    """The ends first. Then the interval in which the flattest parabola reaches the peak's score, near that
    parabola's top (Langerman et al. 1994). A trial without a score counts as the worst on the line.
    """
    if not free.any():
        return None
    known, left = at[tried], np.flatnonzero(free)
    if at[left[0]] < known[0] or at[left[-1]] > known[-1]:
        return int(left[0] if at[left[0]] < known[0] else left[-1])
    roots, widths = np.sqrt(np.nan_to_num(shortfalls, nan=np.nanmax(shortfalls))), np.diff(known)
    interval = np.searchsorted(known, at[left]) - 1
    steepness = (roots[:-1] + roots[1:]) / widths
    steepness[(np.minimum(roots[:-1], roots[1:]) == 0) & (widths < MIN_PEAK_WIDTH)] = np.inf
    chosen = interval[np.lexsort([-widths[interval], steepness[interval]])[0]]
    low, high = roots[chosen : chosen + 2]
    share = np.clip(low / (low + high), 0.2, 0.8) if min(low, high) > 0 else 0.5
    left = left[interval == chosen]
    return int(left[np.abs(at[left] - known[chosen] - share * widths[chosen]).argmin()])
