"""One least-squares or ridge solution, by whichever method suits the rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from fastls import _native
from fastls._inputs import Doubles, Header, Table
from fastls.linear.data._sample import Layout, Sample, refuse_bad_cells
from fastls.linear.data._sums import Sums

# The most columns that a warning names.
_MOST_NAMED = 8


class Solution(NamedTuple):
    """What a solver found, and for which problem. `coef` is features × targets.

    method: "primal", "dual" or that of an iterative solver. moments: those that the solver formed, if any.
    """

    coef: Doubles
    intercept: list[float]
    rss: list[float]
    rank: int | None
    method: str
    moments: _native.core.Moments | None
    n_rows: int
    alpha: float | Doubles
    fit_intercept: bool
    layout: Layout

    @classmethod
    def of_moments(
        cls,
        found: _native.core.Solution,
        moments: _native.core.Moments,
        alpha: float | Doubles,
        fit_intercept: bool,
        layout: Layout,
    ) -> Solution:
        values = found["coef"], found["intercept"], found["rss"], found["rank"]
        return cls(*values, "primal", moments, moments.rows, alpha, fit_intercept, layout)

    @classmethod
    def of_rows(
        cls, found: _native.core.RowsFit, alpha: float | Doubles, fit_intercept: bool, layout: Layout
    ) -> Solution:
        values = found["coef"], found["intercept"], found["rss"], found["rank"]
        return cls(*values, found["method"], found["moments"], found["rows"], alpha, fit_intercept, layout)


def solve(data: Sample | Sums, alpha: float | Doubles, fit_intercept: bool) -> Solution:
    """Fit the columns as they are: `for_alphas` is the caller's step."""
    if isinstance(data, Sums):
        solution = _native.core.solve_moments(data.moments, alpha, fit_intercept)
        refuse_unresolved(data.x, solution["doubtful"])
        moments = solution["moments"] or data.moments
        return Solution.of_moments(solution, moments, alpha, fit_intercept, data.layout)
    try:
        found = _native.core.fit(data.x.data, data.y.data, data.weights, alpha, fit_intercept)
    except _native.core.NotFinite:
        refuse_bad_cells(data)
    if found["doubtful"]:
        refuse_unresolved(data.x, found["doubtful"])
    return Solution.of_rows(found, alpha, fit_intercept, data.layout)


def refuse_unresolved(x: Table | Header, features: Sequence[int]) -> None:
    """See `Solution::doubtful` in ladder.hpp."""
    if not features:
        return
    names = x.feature_names() if isinstance(x, Header) and x.levels else x.names
    named = [repr(names[j]) if names else str(j) for j in sorted(set(features))]
    shown = ", ".join(named[:_MOST_NAMED]) + ", ..." * (len(named) > _MOST_NAMED)
    what = f"column {shown} of X varies" if len(named) == 1 else f"columns {shown} of X are independent"
    raise ValueError(
        f"{what} only in the last digits of float64, and yet that explains y, so no fit can be trusted: "
        "subtract their offset or each other before they are rounded, or give a penalty"
    )
