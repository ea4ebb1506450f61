"""The lasso and the elastic net as scikit-learn estimators."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from fastls import _native
from fastls.linear.data._prepare import prepare
from fastls.linear.penalised._grid import as_l1_ratio
from fastls.linear.penalised._problem import fit_net
from fastls.linear.results._fit import Fit
from fastls.linear.results._model import LinearModel, estimator_rows


class NetModel(LinearModel):
    """The attributes of scikit-learn's `ElasticNet`, which takes a y of one column for one target."""

    dual_gap_: Any

    def _adopt_net(self, fit: Fit, found: _native.core.NetPath) -> Self:
        self._adopt(fit)
        gaps, steps = found["duality_gap"][0], found["steps"][0].tolist()
        self.coef_ = self.coef_.ravel() if len(steps) == 1 else self.coef_
        self.dual_gap_, self.n_iter_ = (float(gaps[0]), steps[0]) if len(steps) == 1 else (gaps, steps)
        return self

    @property
    def sparse_coef_(self) -> Any:
        from scipy.sparse import csr_matrix

        return csr_matrix(np.atleast_2d(self.coef_))


class ElasticNet(NetModel):
    """Minimise Σ wᵢ (yᵢ − b − xᵢᵀβ)² / (2 Σ wᵢ) + α ρ ‖β‖₁ + α (1 − ρ) ‖β‖² / 2, exactly.

    That is scikit-learn's objective. There is no tolerance to set: the optimality conditions hold to 1e-9 of
    α, or as nearly as float64 coefficients can meet them, and zeros are exact.

    Parameters
    ----------
    alpha : float or array of shape (targets,), default 1.0
        The penalty α, for all targets or for each.
    l1_ratio : float, default 0.5
        The share ρ of it that is on ‖β‖₁.
    fit_intercept : bool, default True
    positive : bool, default False
        Whether to hold every coefficient at or above zero.

    Attributes
    ----------
    coef_ : ndarray of shape (features,) or (targets, features)
    sparse_coef_ : sparse matrix of shape (targets, features)
    intercept_ : float or ndarray of shape (targets,)
    dual_gap_ : float or ndarray of shape (targets,)
        How far the objective may lie above its minimum, which is a matter of rounding.
    n_iter_ : int or list of int
        The solver's steps.
    result_ : Fit

    Examples
    --------
    >>> import fastls
    >>> fastls.ElasticNet(1.0).fit([[1, 0], [-1, 0], [0, 1], [0, -1]], [4, -4, 1, -1]).coef_
    array([1.5, 0. ])
    """

    def __init__(
        self, alpha: Any = 1.0, *, l1_ratio: float = 0.5, fit_intercept: bool = True, positive: bool = False
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.positive = positive

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X (rows × features) and y, with the inputs and weights that `ridge` takes."""
        options = self.alpha, as_l1_ratio(self.l1_ratio), self.fit_intercept, self.positive
        return self._adopt_net(*fit_net(prepare(estimator_rows(X), y, sample_weight), *options))


class Lasso(ElasticNet):
    """Minimise Σ wᵢ (yᵢ − b − xᵢᵀβ)² / (2 Σ wᵢ) + α ‖β‖₁, exactly: `ElasticNet` with ``l1_ratio=1``.

    Of columns that are copies of each other, the first gets the coefficient.

    Parameters
    ----------
    alpha : float or array of shape (targets,), default 1.0
    fit_intercept : bool, default True
    positive : bool, default False

    Examples
    --------
    >>> import fastls
    >>> fastls.Lasso(1.0).fit([[1, 0], [-1, 0], [0, 1], [0, -1]], [4, -4, 1, -1]).coef_.round(12)
    array([2., 0.])
    """

    def __init__(self, alpha: Any = 1.0, *, fit_intercept: bool = True, positive: bool = False) -> None:
        super().__init__(alpha, l1_ratio=1.0, fit_intercept=fit_intercept, positive=positive)
