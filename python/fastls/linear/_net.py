"""A lasso, an elastic net or a non-negative fit, of rows in any form."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastls import _native
from fastls._inputs import as_alpha, as_flag, as_table, is_dask
from fastls.linear._moments import Moments, dask_moments, filled
from fastls.linear.results._fit import Fit
from fastls.linear.solving._gaps import complete_rows, gaps_note, require_rows
from fastls.linear.solving._net import NetProblem, OnMoments, net_problem
from fastls.linear.solving._sample import Sample


def problem_of_rows(
    X: Any,
    y: Any,
    sample_weight: Any,
    alphas: Any,
    l1_ratio: float | None,
    fit_intercept: Any,
    positive: Any,
    drop: bool = False,
) -> NetProblem:
    """X may be `Moments`. The options are checked before any pass over the rows."""
    fit_intercept, positive = as_flag(fit_intercept, "fit_intercept"), as_flag(positive, "positive")
    if is_dask(X):
        X = dask_moments(X, y, sample_weight, drop)
    if isinstance(X, Moments):
        held = filled(X).for_alphas(alphas, fit_intercept)
        return OnMoments(held.sums, None, held.layout(), fit_intercept, positive)
    sample = Sample.checked(as_table(X, "X", categorical=True), y, sample_weight)
    exact = not (l1_ratio and np.all(alphas))
    return net_problem(sample.for_alphas(alphas, fit_intercept), fit_intercept, positive, exact=exact)


def fit_net(
    X: Any,
    y: Any,
    sample_weight: Any,
    alpha: Any,
    l1_ratio: float | None,
    fit_intercept: Any,
    positive: Any,
    drop: bool = False,
) -> tuple[Fit, _native.core.NetPath]:
    """With no `l1_ratio`, alpha is ridge's."""
    alpha, dropped = as_alpha(alpha, np.size(alpha)), 0
    if drop and not is_dask(X):
        x = as_table(X, "X", categorical=True)
        X, y, sample_weight, _ = complete_rows(x, y, sample_weight)
        require_rows(X)
        dropped = x.n_rows - X.n_rows
    problem = problem_of_rows(X, y, sample_weight, alpha, l1_ratio, fit_intercept, positive, drop)
    return problem.fit(as_alpha(alpha, problem.n_targets), l1_ratio, gaps_note(dropped))
