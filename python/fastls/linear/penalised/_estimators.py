"""The lasso and the elastic net as scikit-learn estimators."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import numpy as np

from fastls import _native
from fastls.linear.data._prepare import prepare
from fastls.linear.penalised._grid import as_l1_ratio
from fastls.linear.penalised._problem import fit_net
from fastls.linear.results._fit import Fit
from fastls.linear.results._model import LinearModel, estimator_rows


@dataclass(repr=False, eq=False, kw_only=True)
class NetModel(LinearModel):
    """The arguments and attributes that scikit-learn's lassos and elastic nets share."""

    fit_intercept: bool = True
    positive: bool = False
    # The options of scikit-learn's coordinate descent. The solver here is exact, so they change nothing.
    precompute: Any = False
    copy_X: bool = True
    max_iter: int = 1000
    tol: float = 1e-4
    random_state: Any = None
    selection: str = "cyclic"

    def _adopt_net(self, fit: Fit, found: _native.core.NetPath, data: object = None) -> Self:
        self._adopt(fit, data)
        gaps, steps = found["duality_gap"][0], np.maximum(found["steps"][0], 1).tolist()
        # As in scikit-learn, a y of one column counts as flat.
        self.coef_ = self.coef_.ravel() if len(steps) == 1 else self.coef_
        self.dual_gap_: Any
        self.dual_gap_, self.n_iter_ = (float(gaps[0]), steps[0]) if len(steps) == 1 else (gaps, steps)
        return self

    @property
    def sparse_coef_(self) -> Any:
        from scipy.sparse import csr_matrix

        return csr_matrix(np.atleast_2d(self.coef_))


@dataclass(repr=False, eq=False)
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
    precompute, copy_X, max_iter, tol, warm_start, random_state, selection
        Options of scikit-learn's solver, which change nothing here.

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

    alpha: Any = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.5
    warm_start: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X (rows × features) and y, with the inputs and weights that `ridge` takes."""
        options = self.alpha, as_l1_ratio(self.l1_ratio), self.fit_intercept, self.positive
        data = prepare(estimator_rows(X), y, sample_weight)
        return self._adopt_net(*fit_net(data, *options), data)


@dataclass(repr=False, eq=False)
class Lasso(ElasticNet):
    """Minimise Σ wᵢ (yᵢ − b − xᵢᵀβ)² / (2 Σ wᵢ) + α ‖β‖₁, exactly: `ElasticNet` with ``l1_ratio=1``.

    Of columns that are copies of each other, the first gets the coefficient.

    Parameters
    ----------
    alpha : float or array of shape (targets,), default 1.0
    fit_intercept : bool, default True
    positive : bool, default False
    precompute, copy_X, max_iter, tol, warm_start, random_state, selection
        Options of scikit-learn's solver, which change nothing here.

    Examples
    --------
    >>> import fastls
    >>> fastls.Lasso(1.0).fit([[1, 0], [-1, 0], [0, 1], [0, -1]], [4, -4, 1, -1]).coef_.round(12)
    array([2., 0.])
    """

    l1_ratio: float = field(default=1.0, init=False)
