"""Least squares and ridge regression as scikit-learn estimators."""

import copy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import check_is_fitted

from fastls._inputs import as_flag, as_number, estimator_features, estimator_table, is_dask, remember_features
from fastls._inputs._features import check_header, remembered_header
from fastls._inputs._table import header_of_table
from fastls._stored import Stored
from fastls.linear._moments import Moments, filled, moments_of_fit, solve_dask
from fastls.linear._net import fit_net
from fastls.linear.results._fit import Fit, header_of_fit, inference_of
from fastls.linear.results._predict import fitted_values
from fastls.linear.results._summary import Summary
from fastls.linear.selection._alphas import alpha_of_dof
from fastls.linear.solving._fitting import solve
from fastls.linear.solving._posterior import predictive_deviations
from fastls.linear.solving._problem import Gram, problem_of
from fastls.linear.solving._sample import Sample


def estimator_rows(X: Any) -> Any:
    """X as a table, unless it is a Dask collection."""
    return X if is_dask(X) and X.ndim == 2 else estimator_table(X, categorical=True)


class LinearModel(Stored, MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """An estimator whose fitted state is a `Fit`."""

    def _adopt(self, fit: Fit) -> Self:
        self.result_ = fit
        self.coef_ = fit.coef.T.copy()
        self.intercept_ = fit.intercept.copy() if np.ndim(fit.intercept) else fit.intercept
        remember_features(self, len(fit.coef), fit.feature_names, header_of_fit(fit))
        return self

    def predict(self, X: Any) -> Any:
        """The fitted values for new rows, which must have the columns of the fit. For Dask, a lazy array."""
        if is_dask(X) and X.ndim == 2 and hasattr(self, "result_"):
            from fastls.linear._dask import predict_lazily

            header, owner = remembered_header(self), type(self).__name__
            return predict_lazily(X, np.transpose(self.coef_), self.intercept_, header, owner)
        return fitted_values(estimator_features(self, X), np.transpose(self.coef_), self.intercept_)

    def summary(self) -> Summary:
        """The coefficients with their uncertainty, and R²: see `Fit.summary`."""
        check_is_fitted(self, "result_")
        return self.result_.summary()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class ValidatedModel(LinearModel):
    """An estimator whose `fit` hands `groups` to its splitter."""

    cv: Any

    def get_metadata_routing(self) -> Any:
        """What scikit-learn's meta-estimators are to pass on: `groups`, if `cv` asks for them."""
        request = super().get_metadata_routing()
        if request.fit.requests.get("groups") is None:
            wanted = bool(get_routing_for_object(self.cv).consumes("split", ["groups"]))
            request.fit.add_request(param="groups", alias=wanted)
        return request


class StreamedModel(LinearModel):
    """An estimator that needs only the `Moments` of its rows, which may so come in chunks."""

    fit_intercept: bool
    positive: bool

    def _solve(self, X: Any, y: Any, alpha: Any, sample_weight: Any) -> Fit:
        if as_flag(self.positive, "positive"):
            return fit_net(estimator_rows(X), y, sample_weight, alpha, None, self.fit_intercept, True)[0]
        if is_dask(X) and X.ndim == 2:
            return solve_dask(X, y, alpha, self.fit_intercept, sample_weight)
        return solve(estimator_table(X, categorical=True), y, alpha, self.fit_intercept, sample_weight)

    def _alpha_for(self, moments: Moments) -> Any:
        return 0.0

    def _solve_moments(self, moments: Moments) -> Fit:
        alpha = self._alpha_for(moments)
        if as_flag(self.positive, "positive"):
            return fit_net(moments, None, None, alpha, None, self.fit_intercept, True)[0]
        return moments.solve(alpha, fit_intercept=self.fit_intercept)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows to those of the last `fit` and of every `partial_fit` since, and fit them all.

        Each call solves, so `Moments` is quicker for many small chunks.
        """
        fitted = hasattr(self, "result_")
        moments = moments_of_fit(self.result_) if fitted else Moments()
        if not (is_dask(X) and X.ndim == 2):
            X = estimator_table(X, categorical=True)
            if fitted:
                check_header(header_of_table(X), remembered_header(self), "X", type(self).__name__)
        return self._adopt(self._solve_moments(moments.update(X, y, sample_weight)))


class LinearRegression(StreamedModel):
    """Least squares: `lstsq` as an estimator.

    Parameters
    ----------
    fit_intercept : bool, default True
    positive : bool, default False
        Whether to hold every coefficient at or above zero. Such a fit has no standard errors.

    Attributes
    ----------
    coef_ : ndarray of shape (features,) or (targets, features)
    intercept_ : float or ndarray of shape (targets,)
    rank_ : int
        The rank of X, leaving the intercept out. None with `positive`.
    result_ : Fit
        The whole fit, with its standard errors.

    Examples
    --------
    >>> import fastls
    >>> fastls.LinearRegression().fit([[0], [1], [2]], [1, 3, 5]).predict([[10]])
    array([21.])
    """

    def __init__(self, *, fit_intercept: bool = True, positive: bool = False) -> None:
        self.fit_intercept = fit_intercept
        self.positive = positive

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X (rows × features) and y, with the inputs and weights that `lstsq` takes."""
        return self._adopt(self._solve(X, y, 0.0, sample_weight))

    @property
    def rank_(self) -> int | None:
        rank: int | None = self.result_.rank
        return rank


class Ridge(StreamedModel):
    """Ridge regression: `ridge` as an estimator.

    Parameters
    ----------
    alpha : float or array of shape (targets,), default 1.0
        The penalty on ‖β‖², for all targets or for each.
    fit_intercept : bool, default True
    effective_dof : float, optional
        In place of `alpha`: the degrees of freedom that the penalty is to leave, above 0 and at most the
        rank of X. They are the trace of the hat matrix, leaving the intercept out.
    positive : bool, default False
        Whether to hold every coefficient at or above zero. Such a fit has no standard errors.

    Attributes
    ----------
    alpha_ : float or ndarray of shape (targets,)
        The penalty that was used.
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

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        effective_dof: float | None = None,
        positive: bool = False,
    ) -> None:
        self.alpha = alpha
        self.effective_dof = effective_dof
        self.fit_intercept = fit_intercept
        self.positive = positive

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X (rows × features) and y, with the inputs and weights that `ridge` takes."""
        if self.effective_dof is None:
            return self._adopt(self._solve(X, y, self.alpha, sample_weight))
        dof, fit_intercept = self._checked_dof(), as_flag(self.fit_intercept, "fit_intercept")
        if is_dask(X) and X.ndim == 2:
            return self._adopt(self._solve_moments(Moments().update(X, y, sample_weight)))
        sample = Sample.checked(estimator_table(X, categorical=True), y, sample_weight)
        with sample.naming_bad_cells():
            problem = problem_of(sample, fit_intercept)
            return self._adopt(problem.fit(alpha_of_dof(problem, dof)))

    def _alpha_for(self, moments: Moments) -> Any:
        if self.effective_dof is None:
            return self.alpha
        gram = Gram(filled(moments).sums, as_flag(self.fit_intercept, "fit_intercept"))
        return alpha_of_dof(gram, self._checked_dof())

    def _checked_dof(self) -> float:
        if not np.array_equal(self.alpha, 1):
            raise ValueError("give alpha or effective_dof, not both: each sets the penalty")
        if as_flag(self.positive, "positive"):
            raise ValueError("effective_dof is that of a fit without a bound: with positive=True, give alpha")
        return as_number(self.effective_dof, "effective_dof", positive=True)

    @property
    def alpha_(self) -> Any:
        return copy.copy(inference_of(self.result_).alpha)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The fitted values and, with `return_std`, the standard deviation of a new y about each.

        That reads ridge as Bayes does: the noise has the variance σ², estimated from the residuals, and each
        coefficient has a normal prior of variance σ² / α. It counts both the noise (of a row of weight 1)
        and the doubt about the coefficients. A fit to more columns than rows raises `ValueError`.
        """
        if not as_flag(return_std, "return_std"):
            return super().predict(X)
        x = estimator_features(self, X)
        return fitted_values(x, np.transpose(self.coef_), self.intercept_), predictive_deviations(
            self.result_, x
        )
