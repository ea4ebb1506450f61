"""Least squares and ridge regression as functions."""

import warnings
from typing import Any

from fastls import _native
from fastls._inputs import Table, as_alpha, as_flag, as_table, as_targets, as_weights, check_finite, is_dask
from fastls.linear._moments import solve_dask
from fastls.linear.results._fit import Fit


def lstsq(X: Any, y: Any, *, fit_intercept: bool = False, sample_weight: Any = None) -> Fit:
    """Minimise Σ wᵢ (yᵢ − b − xᵢᵀβ)², as accurately as QR.

    If columns are dependent to within the rounding of the inputs, the answer is the one of minimum norm.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (rows, features)
        One dimension means one feature. Arrays and frame columns are read in place. A Dask array or frame
        is reduced chunk by chunk, where the chunks lie.
    y : array, series or frame of shape (rows,) or (rows, targets)
        Matched to X by position.
    fit_intercept : bool, default False
        Whether to fit b, or leave it at zero.
    sample_weight : array of shape (rows,), optional
        The rows' precisions wᵢ ≥ 0. Rows of weight zero do not count.

    Returns
    -------
    Fit

    Examples
    --------
    >>> import fastls
    >>> fit = fastls.lstsq([[0, 1], [1, 0], [2, 2], [3, 1]], [4, 3, 11, 10], fit_intercept=True)
    >>> fit.coef, fit.intercept
    (array([2., 3.]), 1.0)
    """
    if is_dask(X):
        return solve_dask(X, y, 0.0, fit_intercept, sample_weight)
    return solve(as_table(X, "X"), y, 0.0, fit_intercept, sample_weight)


def ridge(X: Any, y: Any, alpha: Any, *, fit_intercept: bool = False, sample_weight: Any = None) -> Fit:
    """Minimise Σ wᵢ (yᵢ − b − xᵢᵀβ)² + α‖β‖², as accurately as QR.

    Parameters
    ----------
    X, y, fit_intercept, sample_weight
        As for `lstsq`. The intercept is not penalised; to penalise it, pass a column of ones instead.
    alpha : float or array of shape (targets,)
        The penalty α ≥ 0, for all targets or for each.

    Returns
    -------
    Fit

    Examples
    --------
    >>> import fastls
    >>> fastls.ridge([-1, 0, 1], [1, 3, 5], 2.0, fit_intercept=True)
    Fit(coef=[1.], intercept=3., n_rows=3)
    """
    if is_dask(X):
        return solve_dask(X, y, alpha, fit_intercept, sample_weight)
    return solve(as_table(X, "X"), y, alpha, fit_intercept, sample_weight)


def solve(x: Table, y: Any, alpha: Any, fit_intercept: Any, sample_weight: Any) -> Fit:
    """Check the other arguments, and fit."""
    targets = as_targets(y, x.n_rows)
    weights = as_weights(sample_weight, x.n_rows)
    alpha = as_alpha(alpha, targets.n_columns)
    fit_intercept = as_flag(fit_intercept, "fit_intercept")
    core = _native.core
    try:
        method, solution, n_rows, moments, converged, minimum_norm = core.fit(
            x.data, targets.data, weights, alpha, fit_intercept
        )
    except core.NotFinite:
        check_finite(x, targets)
        raise ValueError(
            "the sums of squares overflow float64: bring X and y to less extreme units"
        ) from None
    if not (converged and minimum_norm):
        _warn_of_iterations(converged)
    return Fit(
        solution,
        flat=targets.flat,
        n_rows=n_rows,
        alpha=alpha,
        fit_intercept=fit_intercept,
        moments=moments,
        method=method,
        feature_names=x.names,
        target_names=targets.names,
    )


def _warn_of_iterations(converged: bool) -> None:
    from sklearn.exceptions import ConvergenceWarning

    if converged:
        cause = "did not converge to the minimum norm, so this is another of the equally good solutions"
    else:
        cause = "did not converge, so the coefficients are inexact"
    warnings.warn(
        f"conjugate gradients on the sparse X {cause}: a larger alpha, "
        "or fewer nearly dependent columns, will help",
        ConvergenceWarning,
        stacklevel=4,
    )
