"""The result of one linear fit."""

from __future__ import annotations

from typing import Any, ClassVar, NoReturn

import numpy as np

from fastls import _native
from fastls._inputs import Header, Table, as_table, check_features
from fastls._stored import State, Stored, damaged, require_shapes
from fastls.linear.results._inference import (
    Doubles,
    Inference,
    Precomputed,
    Selected,
    inference_of_format_1,
    load_inference,
)
from fastls.linear.results._predict import fitted_values
from fastls.linear.results._summary import Estimates, Summary, summarise

_NOT_A_TUPLE = "a Fit is not a tuple as in numpy.linalg.lstsq: use its .coef, .rss and .rank"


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
        The columns' names, if X was a frame. A categorical column gives names such as ``carrier[UA]``.

    Examples
    --------
    >>> import fastls
    >>> fit = fastls.lstsq([0, 1, 2, 3], [0, 1.5, 1.5, 3], fit_intercept=True)
    >>> fit.coef, fit.rank, fit.stderr.round(4)
    (array([0.9]), 1, array([0.2121]))
    """

    __module__ = "fastls"
    _parts: ClassVar = {"_header": Header}

    def __init__(
        self,
        solution: _native.core.Coefficients,
        inference: Inference,
        *,
        flat: bool,
        n_rows: Any,
        feature_names: tuple[str, ...] | None = None,
        target_names: tuple[str, ...] | None = None,
        header: Header | None = None,
    ) -> None:
        self.coef: Doubles = solution["coef"][:, 0] if flat else solution["coef"]
        self.intercept: Any = solution["intercept"][0] if flat else np.array(solution["intercept"])
        self.rss: Any = solution["rss"][0] if flat else np.array(solution["rss"])
        self.n_rows = n_rows
        self.feature_names = feature_names
        self._target_names = target_names
        self._header = header
        self._inference = inference

    @property
    def rank(self) -> Any:
        """The rank of X, leaving the intercept out. None if an iterative fit could not tell."""
        return self._inference.rank()

    @property
    def effective_dof(self) -> Any:
        """The trace of the hat matrix, leaving the intercept out: the rank, less what the penalty takes.

        It is an array if each target has its own alpha, and None if an iterative fit could not tell.
        """
        alpha, rank = self._inference.alpha, self._inference.known_rank
        if np.ndim(alpha) == 0 and alpha == 0 and isinstance(rank, int):
            return float(rank)
        dof = self._inference.effective_dof()
        return None if dof is None else dof.copy() if np.ndim(alpha) or np.ndim(rank) else float(dof[0])

    @property
    def stderr(self) -> Doubles:
        """The standard errors of `coef`; for ridge, the posterior standard deviations.

        NaN marks a coefficient that the data cannot identify, and all of them if no degree of freedom is
        left to estimate the noise. A dual or iterative fit has none, and raises `ValueError`.
        """
        errors: Doubles = noise_of(self) * self._inference.unit_errors().coef
        return errors.reshape(self.coef.shape)

    @property
    def intercept_stderr(self) -> Any:
        """The standard error of `intercept`, as for `stderr`. Zero if none was fitted."""
        noise, inference = noise_of(self), self._inference
        errors = (
            noise * inference.unit_errors().intercept if inference.fit_intercept else np.zeros_like(noise)
        )
        return float(errors[0]) if self.coef.ndim == 1 else errors

    def predict(self, X: Any) -> Doubles:
        """The fitted values for new rows, which must have the columns of the fit."""
        return fitted_values(self._features(X), self.coef, self.intercept)

    def summary(self) -> Summary:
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
        self._require_rows()
        noise, dof = noise_of(self), self._residual_dof()
        estimates = Estimates(self.coef, self.intercept, self.rss, noise, dof, self.n_rows)
        names = self.feature_names or (self._header.feature_names() if self._header else None)
        return summarise(estimates, self._inference, names, self._target_names)

    def _features(self, X: Any) -> Table:
        x = as_table(X, "X", allow_empty=True, categorical=bool(self._header and self._header.levels))
        x = check_features(x, len(self.coef), self.feature_names, "this fit", self._header)
        self._require_rows()
        return x

    def _require_rows(self) -> None:
        if np.any(self._inference.known_rank == 0) and np.isnan(self.intercept).any():
            raise ValueError(f"this fit has too few rows ({self.n_rows}), so it has no coefficients")

    def _residual_dof(self) -> Doubles:
        dof = self._inference.effective_dof()
        assert dof is not None
        left: Doubles = self.n_rows - self._inference.fit_intercept - dof
        return left

    @classmethod
    def _upgrade(cls, state: State, found: int) -> State:
        if found < 2:
            state["_header"] = None
            rank, known, selection = state.pop("_rank"), state.pop("_known"), state.pop("_selected", None)
            inference = inference_of_format_1(state.pop("_method"), state.pop("_moments"))
            if known is not None:
                inference = {
                    "kind": Precomputed.kind,
                    "dof": known["effective_dof"],
                    "errors": known["errors"],
                    "intercept_errors": known["intercept_errors"],
                    "squares": known["total_squares"],
                    "centred": state["_fit_intercept"],
                }
            elif selection is not None:
                inference |= {"kind": Selected.kind, "selection": selection}
            state["_inference"] = inference | {
                "alpha": state.pop("_alpha"),
                "fit_intercept": state.pop("_fit_intercept"),
                "known_rank": rank if rank >= 0 else None,
            }
        return state

    def __getstate__(self) -> State:
        return super().__getstate__() | {"_inference": self._inference.state()}

    def _load(self, state: State) -> State:
        return state | {"_inference": load_inference(self, state["_inference"])}

    def _check(self) -> None:
        if self.coef.ndim not in (1, 2):
            raise damaged(self, f"coef has the shape {self.coef.shape}")
        require_shapes(self, self.coef.shape[1:], intercept=self.intercept, rss=self.rss)
        self._inference.check(self, len(self.coef), np.size(self.rss))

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


# What the rest of fastls reads of a fit, which is not for its users.


def inference_of(fit: Fit) -> Inference:
    return fit._inference


def header_of_fit(fit: Fit) -> Header | None:
    return fit._header


def target_names_of(fit: Fit) -> tuple[str, ...] | None:
    return fit._target_names


def noise_of(fit: Fit) -> Doubles:
    """Each target's estimated noise standard deviation. Raises if the fit has no standard errors."""
    fit._inference.unit_errors()
    dof = fit._residual_dof()
    noise: Doubles = np.sqrt(fit.rss / np.where(dof > 0, dof, np.nan))
    return noise
