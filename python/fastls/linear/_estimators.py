"""Least squares and ridge regression as scikit-learn estimators."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin

from fastls._inputs import estimator_features, estimator_table, remember_features
from fastls._stored import Stored
from fastls.linear._fit import Doubles, Fit
from fastls.linear._predict import fitted_values
from fastls.linear._solve import solve


class LinearModel(Stored, MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """An estimator whose fitted state is a `Fit`."""

    def _adopt(self, fit: Fit) -> Self:
        self.result_ = fit
        self.coef_ = fit.coef.T.copy()
        self.intercept_ = fit.intercept.copy() if np.ndim(fit.intercept) else fit.intercept
        remember_features(self, len(fit.coef), fit.feature_names)
        return self

    def predict(self, X: Any) -> Doubles:
        """The fitted values for new rows, which must have the columns of the fit."""
        return fitted_values(estimator_features(self, X), np.transpose(self.coef_), self.intercept_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LinearRegression(LinearModel):
    """Least squares: `lstsq` as an estimator.

    Parameters
    ----------
    fit_intercept : bool, default True

    Attributes
    ----------
    coef_ : ndarray of shape (features,) or (targets, features)
    intercept_ : float or ndarray of shape (targets,)
    rank_ : int
        The rank of X, leaving the intercept out.
    result_ : Fit
        The whole fit, with its standard errors.

    Examples
    --------
    >>> import fastls
    >>> fastls.LinearRegression().fit([[0], [1], [2]], [1, 3, 5]).predict([[10]])
    array([21.])
    """

    def __init__(self, *, fit_intercept: bool = True) -> None:
        self.fit_intercept = fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X (rows × features) and y, with the inputs and weights that `lstsq` takes."""
        return self._adopt(solve(estimator_table(X), y, 0.0, self.fit_intercept, sample_weight))

    @property
    def rank_(self) -> int | None:
        return self.result_.rank


class Ridge(LinearModel):
    """Ridge regression: `ridge` as an estimator.

    Parameters
    ----------
    alpha : float or array of shape (targets,), default 1.0
        The penalty on ‖β‖², for all targets or for each.
    fit_intercept : bool, default True

    Attributes
    ----------
    coef_ : ndarray of shape (features,) or (targets, features)
    intercept_ : float or ndarray of shape (targets,)
    result_ : Fit
        The whole fit, with its posterior standard deviations.

    Examples
    --------
    >>> import fastls
    >>> fastls.Ridge(alpha=2.0).fit([[-1], [0], [1]], [1, 3, 5]).coef_
    array([1.])
    """

    def __init__(self, alpha: Any = 1.0, *, fit_intercept: bool = True) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X (rows × features) and y, with the inputs and weights that `ridge` takes."""
        return self._adopt(solve(estimator_table(X), y, self.alpha, self.fit_intercept, sample_weight))
