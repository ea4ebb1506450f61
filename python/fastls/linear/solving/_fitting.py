"""One fit of checked rows, by whichever method suits their shape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fastls import _native
from fastls._inputs import Header, Table, as_alpha, as_flag
from fastls._output._warnings import warn
from fastls.linear.results._fit import Fit
from fastls.linear.results._inference import Doubles, Inference, inference_by
from fastls.linear.solving._sample import Sample, refuse_bad_cells

# The most columns that a warning lists.
_LISTED = 8


def solve(
    x: Table, y: Any, alpha: Any, fit_intercept: Any, sample_weight: Any, notes: tuple[str, ...] = ()
) -> Fit:
    """Check the other arguments, and fit."""
    sample = Sample.checked(x, y, sample_weight)
    alpha = as_alpha(alpha, sample.y.n_columns)
    fit_intercept = as_flag(fit_intercept, "fit_intercept")
    sample = sample.for_alphas(alpha, fit_intercept)
    found = fit_rows(sample, alpha, fit_intercept)
    inference = inference_by(
        found["method"], found["moments"], alpha=alpha, fit_intercept=fit_intercept, known_rank=found["rank"]
    )
    return fit_of(sample, found, inference, found["rows"], notes=notes)


def fit_rows(sample: Sample, alpha: float | Doubles, fit_intercept: bool) -> _native.core.RowsFit:
    try:
        found = _native.core.fit(sample.x.data, sample.y.data, sample.weights, alpha, fit_intercept)
    except _native.core.NotFinite:
        refuse_bad_cells(sample)
    if not (found["converged"] and found["minimum_norm"]):
        _warn_of_iterations(found["converged"])
    if found["doubtful"]:
        warn_of_doubt(sample.x, found["doubtful"])
    return found


def warn_of_doubt(x: Table | Header, features: Sequence[int]) -> None:
    """See `Solution::doubtful` in ladder.hpp."""
    if not features:
        return
    names = x.feature_names() if isinstance(x, Header) and x.levels else x.names
    listed = [repr(names[j]) if names else str(j) for j in sorted(set(features))]
    shown = ", ".join(listed[:_LISTED]) + ", ..." * (len(listed) > _LISTED)
    what = f"column {shown} of X varies" if len(listed) == 1 else f"columns {shown} of X are independent"
    warn(
        f"{what} only within the rounding of the values, so that direction was left out, and yet it explains "
        "y. Give them as float64 or integers, or subtract their offset or each other before they are rounded"
    )


def fit_of(
    sample: Sample, solution: _native.core.Solution, inference: Inference, n_rows: int, **extras: Any
) -> Fit:
    return Fit(solution, inference, n_rows=n_rows, **sample.layout(), **extras)


def _warn_of_iterations(converged: bool) -> None:
    from sklearn.exceptions import ConvergenceWarning

    if converged:
        cause = "did not converge to the minimum norm, so this is another of the equally good solutions"
    else:
        cause = "did not converge, so the coefficients are inexact"
    warn(
        f"conjugate gradients on X {cause}: a larger alpha, or fewer nearly dependent columns, will help",
        ConvergenceWarning,
    )
