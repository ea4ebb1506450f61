"""Least squares and ridge regression as functions."""

from typing import Any

from fastls._inputs import as_table, is_dask
from fastls.linear._moments import solve_dask
from fastls.linear.results._fit import Fit
from fastls.linear.solving._fitting import solve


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
