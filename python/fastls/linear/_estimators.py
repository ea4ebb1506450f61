"""Least squares and ridge regression as scikit-learn estimators."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin

from fastls._inputs import estimator_features, estimator_table, is_dask, remember_features
from fastls._stored import Stored
from fastls.linear._fit import Fit
from fastls.linear._moments import Moments, solve_dask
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

    def predict(self, X: Any) -> Any:
        """The fitted values for new rows, which must have the columns of the fit. For Dask, a lazy array."""
        if is_dask(X) and X.ndim == 2 and hasattr(self, "result_"):
            from fastls.linear._dask import predict_lazily

            names, owner = self.result_.feature_names, type(self).__name__
            return predict_lazily(X, np.transpose(self.coef_), self.intercept_, names, owner)
        return fitted_values(estimator_features(self, X), np.transpose(self.coef_), self.intercept_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class StreamedModel(LinearModel):
    """An estimator that needs only the `Moments` of its rows, which may so come in chunks."""

    fit_intercept: bool

    def _solve(self, X: Any, y: Any, alpha: Any, sample_weight: Any) -> Fit:
        if is_dask(X) and X.ndim == 2:
            return solve_dask(X, y, alpha, self.fit_intercept, sample_weight)
        return solve(estimator_table(X), y, alpha, self.fit_intercept, sample_weight)

    def _solve_moments(self, moments: Moments) -> Fit:
        return moments.solve(fit_intercept=self.fit_intercept)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows to those of the last `fit` and of every `partial_fit` since, and fit them all.

        Each call solves, so `Moments` is quicker for many small chunks.
        """
        fitted = hasattr(self, "result_")
        moments = Moments._of_fit(self.result_) if fitted else Moments()
        if is_dask(X) and X.ndim == 2:
            moments.update(X, y, sample_weight)
        else:
            moments._update(estimator_features(self, X) if fitted else estimator_table(X), y, sample_weight)
        return self._adopt(self._solve_moments(moments))


class LinearRegression(StreamedModel):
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
        return self._adopt(self._solve(X, y, 0.0, sample_weight))

    @property
    def rank_(self) -> int | None:
        return self.result_.rank


class Ridge(StreamedModel):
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
        return self._adopt(self._solve(X, y, self.alpha, sample_weight))

    def _solve_moments(self, moments: Moments) -> Fit:
        return moments.solve(self.alpha, fit_intercept=self.fit_intercept)
