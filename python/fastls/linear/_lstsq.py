"""Least squares and ridge regression as functions."""

from typing import Any

from fastls.linear._regress import regress
from fastls.linear.data._prepare import prepare
from fastls.linear.inference._options import CovarianceType
from fastls.linear.results._fit import Fit


def lstsq(
    X: Any,
    y: Any,
    *,
    fit_intercept: bool = False,
    sample_weight: Any = None,
    missing: str = "raise",
    absorb: Any = None,
    cov: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
    time: Any = None,
    entity: Any = None,
    positive: bool = False,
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
        With "drop", a row with a missing value in X, y, its weight or its keys is left out.
    absorb : key column, or a frame or list of them, optional
        Each level of each gets an effect, without a column. They include the intercept. A row that is alone
        in a level is dropped.
    cov : {"classical", "HC0", "HC1", "HC2", "HC3", "HAC", "Driscoll-Kraay", "CRV3"}, optional
        The standard errors: for independent noise of one variance, which is the default; of any variances;
        Newey and West's, for noise that is correlated over time; Driscoll and Kraay's, if it is also
        correlated across a panel; or the jackknife that leaves out each `cluster` in turn.
    cluster : key column, or a frame or list of up to three, optional
        Errors that allow any dependence within a cluster. It needs no `cov`.
    lags : int, optional
        For "HAC" and "Driscoll-Kraay", the most periods apart at which the noise may be correlated.
    time : key column, optional
        For those, each row's period. Without it, "HAC" takes the rows as one series in order of time.
    entity : key column, optional
        For "HAC" in a panel, the series that each row belongs to.
    positive : bool, default False
        Whether to hold every coefficient, but not the intercept, at or above zero. Such a fit has no
        standard errors.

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
    kind = CovarianceType.checked(cov, cluster, lags, time, entity)
    given = {"absorb": absorb, "cluster": cluster, "time": time, "entity": entity}
    keys = {name: each for name, each in given.items() if each is not None}
    return regress(
        prepare(X, y, sample_weight, missing, keys), 0.0, fit_intercept, positive=positive, cov=kind
    )


def ridge(
    X: Any,
    y: Any,
    alpha: Any,
    *,
    fit_intercept: bool = False,
    sample_weight: Any = None,
    missing: str = "raise",
    positive: bool = False,
) -> Fit:
    """Minimise Σ wᵢ (yᵢ − b − xᵢᵀβ)² + α‖β‖², as accurately as QR.

    Parameters
    ----------
    X, y, fit_intercept, sample_weight, missing, positive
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
    return regress(prepare(X, y, sample_weight, missing), alpha, fit_intercept, positive=positive)
