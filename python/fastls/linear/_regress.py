"""From prepared rows to a `Fit`: the dispatcher behind `lstsq`, `ridge`, `ols`, `Moments` and estimators."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastls._inputs import as_alpha, as_flag, with_seen_levels
from fastls.linear.data._prepare import Data, summed
from fastls.linear.data._sample import Sample
from fastls.linear.data._sums import Sums
from fastls.linear.effects._absorb import frequencies_of, singleton_rows, without_singletons
from fastls.linear.effects._factors import Slopes
from fastls.linear.inference._deferred import iterate_first
from fastls.linear.inference._estimate import estimate
from fastls.linear.inference._kinds import classical_inference
from fastls.linear.inference._options import CLASSICAL, CovarianceType
from fastls.linear.inference._robust_chunks import check_chunked, robust_inference_of_chunks
from fastls.linear.penalised._problem import fit_net
from fastls.linear.results._fit import Fit
from fastls.linear.solving._solution import solve

if TYPE_CHECKING:
    from fastls.linear.formula._design import Design


def regress(
    data: Data,
    alpha: Any,
    fit_intercept: Any,
    *,
    positive: Any = False,
    cov: CovarianceType = CLASSICAL,
    design: "Design | None" = None,
    slopes: Slopes = (),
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
    if not isinstance(data, Sample):
        check_chunked(cov, absorbs)

    if absorbs and isinstance(data, Sample) and data.x.header and data.x.header.levels:
        # A level that only singletons have must not become the reference.
        data = data._replace(x=with_seen_levels(data.x, without_singletons(data)[0].weights))
    rows = summed(data).for_alphas(alpha, fit_intercept or absorbs)
    if isinstance(rows, Sample) and (keys or rows.extras or cov is not CLASSICAL):
        solution, inference, effects, notes = estimate(rows, fit_intercept, cov, slopes)
        inference.log_weights = _log_weights(rows, slopes, design)
        return Fit(solution.coef, solution.intercept, inference, solution.layout, effects, design, notes)
    alpha = as_alpha(alpha, rows.n_targets)
    if isinstance(rows, Sample) and (iterated := iterate_first(rows, alpha, fit_intercept)):
        solution, inference = iterated
    else:
        solution = solve(rows, alpha, fit_intercept)
        inference = classical_inference(solution)
    if isinstance(rows, Sample) and isinstance(alpha, float) and not alpha:
        inference.log_weights = _log_weights(rows, slopes, design)
    if cov.kind != "classical":
        assert not isinstance(data, (Sample, Sums))
        inference = robust_inference_of_chunks(inference, solution, cov, data, fit_intercept)
    return Fit(solution.coef, solution.intercept, inference, solution.layout, None, design)


def _log_weights(sample: Sample, slopes: Slopes, design: "Design | None") -> float | None:
    """For the likelihood. It takes a pass over the weights, which only a formula's fit waits for."""
    if sample.weights is None or design is None:
        return 0.0 if sample.weights is None else None
    logs, frequencies = np.log(sample.weights, dtype=np.float64), frequencies_of(sample)
    alone = singleton_rows(sample, slopes)
    return float(
        np.sum(logs if frequencies is None else logs * frequencies, where=True if alone is None else ~alone)
    )
