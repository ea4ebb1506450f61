"""The result of one linear fit."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs import as_table, check_features
from fastls._stored import Stored, damaged, require_shapes
from fastls.linear.results._predict import fitted_values

if TYPE_CHECKING:
    from fastls.linear.results._summary import Summary

Doubles = NDArray[np.float64]

_NOT_A_TUPLE = "a Fit is not a tuple as in numpy.linalg.lstsq: use its .coef, .rss and .rank"
_WITHOUT_ERRORS = {
    "dual": "X has more columns than rows, so it was solved by the dual, without the features' Gram matrix",
    "iterative": "X has too many sparse columns for a Gram matrix, so it was solved by conjugate gradients",
}


class _Unavailable(ValueError, AttributeError):
    """An attribute that this fit lacks: `hasattr` says no, and using it says why."""


class _Inference(NamedTuple):
    """The last axis runs over the targets, and the errors are those for a noise variance of 1."""

    rank: int
    effective_dof: Doubles
    errors: Doubles
    intercept_errors: Doubles


def check_moments(owner: object, n_features: int, moments: tuple[Any, ...] | None, method: str) -> None:
    """The compiled module checks the moments themselves, but not that they are those of the coefficients."""
    if moments is not None and method == "primal" and np.shape(moments[0])[:1] != (n_features + 2,):
        raise damaged(owner, "its moments and its coefficients differ in their features")


class Fit(Stored):
    """A fitted linear model, as `lstsq` and `ridge` return it. It holds no reference to X or y.

    Attributes
    ----------
    coef : ndarray of shape (features,) or (features, targets)
    intercept : float or ndarray of shape (targets,)
        Zero if none was fitted.
    rss : float or ndarray of shape (targets,)
        The weighted sum of squared residuals, without the penalty.
    n_rows : int
        The rows of positive weight.
    feature_names : tuple of str, or None
        The columns' names, if X was a frame.

    Examples
    --------
    >>> import fastls
    >>> fit = fastls.lstsq([0, 1, 2, 3], [0, 1.5, 1.5, 3], fit_intercept=True)
    >>> fit.coef, fit.rank, fit.stderr.round(4)
    (array([0.9]), 1, array([0.2121]))
    """

    __module__ = "fastls"

    # The features that a search kept, if one did. The others were fitted as columns of zeros.
    _selected: NDArray[np.bool_] | None = None

    def __init__(
        self,
        solution: tuple[Doubles, list[float], list[float], list[int]],
        *,
        flat: bool,
        n_rows: int,
        alpha: float | Doubles,
        fit_intercept: bool,
        moments: tuple[Any, ...] | None,
        method: str = "primal",
        feature_names: tuple[str, ...] | None = None,
        target_names: tuple[str, ...] | None = None,
        known: dict[str, Doubles] | None = None,
    ) -> None:
        coef, intercept, rss, ranks = solution
        self.coef: Doubles = coef[:, 0] if flat else coef
        self.intercept: Any = intercept[0] if flat else np.array(intercept)
        self.rss: Any = rss[0] if flat else np.array(rss)
        self.n_rows = n_rows
        self.feature_names = feature_names
        self._target_names = target_names
        self._rank = max(ranks)  # Negative until it is known.
        self._alpha = alpha
        self._fit_intercept = fit_intercept
        self._moments = moments
        self._method = method
        # One fit of many keeps no moments, but what they gave: `effective_dof`, `errors`, `intercept_errors`
        # and `total_squares` (of y, about its mean if there is an intercept). The last axis is the targets'.
        self._known = known

    @property
    def rank(self) -> int | None:
        """The rank of X, leaving the intercept out. None if an iterative fit could not tell."""
        if self._rank >= 0:
            return self._rank
        return None if self._moments is None else self._inference.rank

    @property
    def effective_dof(self) -> Any:
        """The trace of the hat matrix, leaving the intercept out: the rank, less what the penalty takes.

        It is an array if each target has its own alpha, and None if an iterative fit could not tell.
        """
        if np.ndim(self._alpha) == 0 and self._alpha == 0 and self._rank >= 0:
            return float(self._rank)
        if self._moments is None and self._known is None:
            return None
        dof = self._inference.effective_dof
        return dof.copy() if np.ndim(self._alpha) else float(dof[0])

    @property
    def stderr(self) -> Doubles:
        """The standard errors of `coef`; for ridge, the posterior standard deviations.

        NaN marks a coefficient that the data cannot identify, and all of them if no degree of freedom is
        left to estimate the noise. A dual or iterative fit has none, and raises `ValueError`.
        """
        errors: Doubles = self._noise() * self._inference.errors
        return errors.reshape(self.coef.shape)

    @property
    def intercept_stderr(self) -> Any:
        """The standard error of `intercept`, as for `stderr`. Zero if none was fitted."""
        noise = self._noise()
        errors = noise * self._inference.intercept_errors if self._fit_intercept else np.zeros_like(noise)
        return float(errors[0]) if self.coef.ndim == 1 else errors

    def predict(self, X: Any) -> Doubles:
        """The fitted values for new rows, which must have the columns of the fit."""
        x = as_table(X, "X", allow_empty=True)
        check_features(x, len(self.coef), self.feature_names, "this fit")
        self._require_rows()
        return fitted_values(x, self.coef, self.intercept)

    def summary(self) -> "Summary":
        """The coefficients with their standard errors, t and p values and 95% intervals, and R².

        It prints as a table, in a terminal or a notebook. A dual or iterative fit raises `ValueError`.

        Returns
        -------
        summary
            ``names``, ``coef``, ``stderr``, ``t``, ``p``, ``lower``, ``upper`` and ``identified`` have an
            entry for the intercept, if there is one, and then for each feature. ``r2``, ``adjusted_r2``,
            ``residual_sd`` and ``residual_dof`` are numbers. Several targets add a last axis to all but
            ``names``.

        Examples
        --------
        >>> import fastls
        >>> fastls.lstsq([0, 1, 2, 3], [0, 1.5, 1.5, 3], fit_intercept=True).summary()
        Least squares of y on 4 rows, 2 residual degrees of freedom
        R² 0.9, adjusted 0.85, residual sd 0.474342
                   coef   stderr      t       p        2.5%    97.5%
        intercept  0.15  0.39686  0.378   0.742    -1.55756  1.85756
        x0          0.9  0.21213  4.243  0.0513  -0.0127305  1.81273
        """
        from fastls.linear.results._summary import summarise

        self._require_rows()
        return summarise(self)

    def _require_rows(self) -> None:
        if self._known is not None and np.isnan(self.intercept).any():
            raise ValueError(f"this fit has too few rows ({self.n_rows}), so it has no coefficients")

    def _residual_dof(self) -> Doubles:
        return self.n_rows - self._fit_intercept - self._inference.effective_dof

    def _noise(self) -> Doubles:
        """Each target's estimated noise standard deviation."""
        if self._method != "primal":
            raise _Unavailable(f"this fit has no standard errors: {_WITHOUT_ERRORS[self._method]}")
        dof = self._residual_dof()
        noise: Doubles = np.sqrt(self.rss / np.where(dof > 0, dof, np.nan))
        return noise

    @cached_property
    def _inference(self) -> _Inference:
        if self._known is not None:
            parts = [self._known[name] for name in ("effective_dof", "errors", "intercept_errors")]
            return _Inference(self._rank, *parts)
        assert self._moments is not None
        alphas, which = np.unique(np.full(np.size(self.rss), self._alpha), return_inverse=True)
        # A dual fit's moments have the intercept already removed.
        centred = self._fit_intercept and self._method == "primal"
        described = [_native.core.describe(self._moments, float(alpha), centred)[:4] for alpha in alphas]
        ranks, *parts = zip(*described, strict=True)
        return _Inference(ranks[0], *(np.array(part)[which].T for part in parts))

    def _check(self) -> None:
        if self.coef.ndim not in (1, 2):
            raise damaged(self, f"coef has the shape {self.coef.shape}")
        require_shapes(self, self.coef.shape[1:], intercept=self.intercept, rss=self.rss)
        require_shapes(self, self.coef.shape[:1], selection=self._selected)
        if self._selected is not None and self._selected.dtype != bool:
            raise damaged(self, f"its selection of features has the type {self._selected.dtype}")
        check_moments(self, len(self.coef), self._moments, self._method)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("_inference", None)
        return state

    def __iter__(self) -> NoReturn:
        raise TypeError(_NOT_A_TUPLE)

    def __getitem__(self, index: Any) -> NoReturn:
        raise TypeError(_NOT_A_TUPLE)

    def __repr__(self) -> str:
        with np.printoptions(threshold=12, precision=6):
            coef, intercept = (
                np.array2string(np.asarray(v), separator=", ") for v in (self.coef, self.intercept)
            )
        return f"Fit(coef={coef}, intercept={intercept}, n_rows={self.n_rows})"
