"""From prepared rows to a `Fit`: the dispatcher behind `lstsq`, `ridge`, `ols`, `Moments` and estimators."""

from typing import Any

from fastls._inputs import as_alpha, as_flag
from fastls.linear.data._prepare import Data, summed
from fastls.linear.data._sample import Sample
from fastls.linear.data._sums import Sums
from fastls.linear.effects._absorb import solve_within
from fastls.linear.formula._design import Design
from fastls.linear.inference._kinds import classical_inference
from fastls.linear.inference._robust import CLASSICAL, CovarianceType, robust_inference
from fastls.linear.inference._robust_chunks import check_chunked, robust_inference_of_chunks
from fastls.linear.penalised._problem import fit_net
from fastls.linear.results._fit import Fit
from fastls.linear.solving._solution import solve


def regress(
    data: Data,
    alpha: Any,
    fit_intercept: Any,
    *,
    positive: Any = False,
    cov: CovarianceType = CLASSICAL,
    design: Design | None = None,
) -> Fit:
    """Absorb, solve and infer. The options are checked first, since a pass over chunks may take hours."""
    alpha, fit_intercept = as_alpha(alpha), as_flag(fit_intercept, "fit_intercept")
    keys = {} if isinstance(data, Sums) else data.keys
    absorbs = "absorb" in keys
    if as_flag(positive, "positive"):
        if absorbs or cov.kind != "classical":
            raise ValueError(
                "positive=True gives no standard errors and absorbs no effects: leave out absorb, cov, "
                "cluster and lags"
            )
        return fit_net(data, alpha, None, fit_intercept, True)[0]
    if absorbs and cov.kind in ("HC2", "HC3"):
        raise ValueError(
            f"{cov.kind} needs each row's leverage, which absorbed effects hide: use HC1 or clusters"
        )
    if not isinstance(data, Sample):
        check_chunked(cov, absorbs)

    rows = summed(data).for_alphas(alpha, fit_intercept or absorbs)
    effects, notes = None, []
    if absorbs:
        assert isinstance(rows, Sample)
        n_rows = rows.count()
        solution, effects, rows = solve_within(rows)
        inference = classical_inference(solution, absorbed_dof=effects.dof, overall_squares=effects.squares)
        notes.append(effects.describe())
        if singletons := n_rows - solution.n_rows:
            notes.append(f"{singletons:,} singleton row(s) dropped.")
    else:
        solution = solve(rows, as_alpha(alpha, rows.n_targets), fit_intercept)
        inference = classical_inference(solution)

    if cov.kind != "classical" and isinstance(rows, Sample):
        inference = robust_inference(inference, solution, cov, rows, effects)
    elif cov.kind != "classical":
        assert not isinstance(data, (Sample, Sums))
        inference = robust_inference_of_chunks(inference, solution, cov, data)
    return Fit(solution.coef, solution.intercept, inference, solution.layout, effects, design, notes)
