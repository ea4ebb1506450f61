"""Least squares and ridge regression as scikit-learn estimators."""

import copy
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastls._inputs import Table, as_flag, as_number, estimator_table
from fastls._inputs._features import check_header, remembered_header
from fastls._inputs._levels import relevelled
from fastls._inputs._table import header_of_table
from fastls.linear._moments import sums_of_chunk, sums_of_fit
from fastls.linear._regress import regress
from fastls.linear.data._prepare import Data, prepare, summed
from fastls.linear.data._sums import Sums
from fastls.linear.results._fit import Fit, classical_fit, parts_of
from fastls.linear.results._model import LinearModel, estimator_rows
from fastls.linear.results._posterior import predictive_deviations
from fastls.linear.selection._alphas import alpha_of_dof
from fastls.linear.solving._problem import Gram, problem_of


class StreamedModel(LinearModel):
    """An estimator that needs only the `Moments` of its rows, which may so come in chunks."""

    def _fit(self, data: Data) -> Fit:
        raise NotImplementedError

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows to those of the last `fit` and of every `partial_fit` since, and fit them all.

        Each call solves, so `Moments` is quicker for many small chunks.
        """
        X, before = estimator_rows(X), sums_of_fit(self.result_) if hasattr(self, "result_") else None
        if before and isinstance(X, Table):
            check_header(header_of_table(X), remembered_header(self), "X", type(self).__name__)
        added = sums_of_chunk(X, y, sample_weight, before)
        return self._adopt(self._fit(before + added if before else added))


class LinearRegression(StreamedModel):
    """Least squares: `lstsq` as an estimator.

    Parameters
    ----------
    fit_intercept : bool, default True
    positive : bool, default False
        Whether to hold every coefficient at or above zero. Such a fit has no standard errors.
    copy_X, tol, n_jobs
        scikit-learn's options for its solvers. They change nothing: X is never modified, the answer is
        exact, and `set_num_threads` limits the threads.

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

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        positive: bool = False,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X (rows × features) and y, with the inputs and weights that `lstsq` takes."""
        data = prepare(estimator_rows(X), y, sample_weight)
        return self._adopt(self._fit(data), data)

    def _fit(self, data: Data) -> Fit:
        return regress(data, 0.0, self.fit_intercept, positive=self.positive)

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
    solver, tol, max_iter, copy_X, random_state
        scikit-learn's options for its solvers. They change nothing: X is never modified, and the answer
        is exact.

    Attributes
    ----------
    alpha_ : float or ndarray of shape (targets,)
        The penalty that was used.
    coef_ : ndarray of shape (features,) or (targets, features)
    intercept_ : float or ndarray of shape (targets,)
    n_iter_ : int
        Always 1, for code that reads it from scikit-learn's estimator.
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
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int | None = None,
        copy_X: bool = True,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.effective_dof = effective_dof
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X (rows × features) and y, with the inputs and weights that `ridge` takes."""
        data = prepare(estimator_rows(X), y, sample_weight)
        return self._adopt(self._fit(data), data)

    def _fit(self, data: Data) -> Fit:
        if self.effective_dof is None:
            return regress(data, self.alpha, self.fit_intercept, positive=self.positive)
        dof, fit_intercept = self._checked_dof(), as_flag(self.fit_intercept, "fit_intercept")
        rows = summed(data)
        if isinstance(rows, Sums):
            return regress(rows, alpha_of_dof(Gram(rows.moments, fit_intercept), dof), fit_intercept)
        with rows.naming_bad_cells():
            problem = problem_of(rows, fit_intercept)
            return classical_fit(problem.solution(alpha_of_dof(problem, dof)))

    def _checked_dof(self) -> float:
        if not np.array_equal(self.alpha, 1):
            raise ValueError("give alpha or effective_dof, not both: each sets the penalty")
        if as_flag(self.positive, "positive"):
            raise ValueError("effective_dof is that of a fit without a bound: with positive=True, give alpha")
        return as_number(self.effective_dof, "effective_dof", positive=True)

    @property
    def alpha_(self) -> Any:
        return copy.copy(parts_of(self.result_).inference.alpha)

    @property
    def n_iter_(self) -> int:
        check_is_fitted(self, "result_")
        return 1

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The fitted values and, with `return_std`, the standard deviation of a new y about each.

        That reads ridge as Bayes does: the noise has the variance σ², estimated from the residuals, and each
        coefficient has a normal prior of variance σ² / α. It counts both the noise (of a row of weight 1)
        and the uncertainty of the coefficients. A fit to more columns than rows raises `ValueError`.
        """
        if not as_flag(return_std, "return_std"):
            return super().predict(X)
        header = remembered_header(self)
        given = estimator_table(X, categorical=header.levels)
        values, x = super().predict(given), relevelled(given, header) if header.levels else given
        return values, predictive_deviations(parts_of(self.result_).inference, x).reshape(values.shape)
