"""Least squares and ridge regression as functions."""

from typing import Any

from fastls._inputs import as_table, is_dask
from fastls.linear._moments import solve_dask
from fastls.linear.results._fit import Fit
from fastls.linear.solving._fitting import solve
from fastls.linear.solving._gaps import complete_rows, drops_gaps, require_rows


def lstsq(
    X: Any, y: Any, *, fit_intercept: bool = False, sample_weight: Any = None, missing: str = "raise"
) -> Fit:
    """Minimise Σ wᵢ (yᵢ − b − xᵢᵀβ)², as accurately as QR.

    If columns are dependent to within the rounding of the inputs, the answer is the one of minimum norm.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (rows, features)
        One dimension means one feature. Arrays and frame columns are read in place. A Dask array or frame
        is reduced chunk by chunk, where the chunks lie. A categorical column stands for the indicators of
        its levels but the first. Without an intercept, the first such column keeps them all.
    y : array, series or frame of shape (rows,) or (rows, targets)
        Matched to X by position.
    fit_intercept : bool, default False
        Whether to fit b, or leave it at zero.
    sample_weight : array of shape (rows,), optional
        The rows' precisions wᵢ ≥ 0. Rows of weight zero do not count.
    missing : {"raise", "drop"}, default "raise"
        With "drop", a row with a missing value in X, y or its weight is left out.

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
    return ridge(X, y, 0.0, fit_intercept=fit_intercept, sample_weight=sample_weight, missing=missing)


def ridge(
    X: Any,
    y: Any,
    alpha: Any,
    *,
    fit_intercept: bool = False,
    sample_weight: Any = None,
    missing: str = "raise",
) -> Fit:
    """Minimise Σ wᵢ (yᵢ − b − xᵢᵀβ)² + α‖β‖², as accurately as QR.

    Parameters
    ----------
    X, y, fit_intercept, sample_weight, missing
        As for `lstsq`. The intercept is not penalised; to penalise it, pass a column of ones instead.
        With a penalty, every level of a categorical column has an indicator.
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
    drop = drops_gaps(missing)
    if is_dask(X):
        return solve_dask(X, y, alpha, fit_intercept, sample_weight, drop)
    x = as_table(X, "X", categorical=True)
    if drop:
        x, y, sample_weight, _ = complete_rows(x, y, sample_weight)
        require_rows(x)
    return solve(x, y, alpha, fit_intercept, sample_weight)
