"""Classical inference, and the partial inference of batched, penalised and iterative fits."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs import Doubles
from fastls._stored import damaged, require_shapes
from fastls.linear.inference._base import Inference, NoInference, StandardErrors, Statistics
from fastls.linear.inference._covariance import Covariance
from fastls.linear.solving._solution import Solution

DUAL = "X has more columns than rows, so it was solved by the dual, without the features' Gram matrix"
ITERATIVE = "X has too many sparse columns for a Gram matrix, so it was solved by conjugate gradients"


class _Described(NamedTuple):
    rank: int
    effective_dof: Doubles
    errors: StandardErrors
    statistics: list[_native.core.Statistics]  # For each target.


@dataclass(eq=False, kw_only=True)
class Classical(Inference):
    """Independent noise of one variance. Everything comes from the moments, on first use."""

    kind = "classical"
    moments: _native.core.Moments

    def rank(self) -> int:
        return self._described.rank if self.known_rank is None else self.known_rank

    def effective_dof(self) -> Doubles:
        return self._described.effective_dof

    def unit_errors(self) -> StandardErrors:
        return self._described.errors

    def covariances(self) -> list[Covariance]:
        return self.classical_covariances(self.scale())

    def classical_covariances(self, scale: Doubles) -> list[Covariance]:
        pairs = zip(self._described.statistics, scale, strict=True)
        return [Covariance.classical(found, self.fit_intercept, each) for found, each in pairs]

    def solution_on(self, features: NDArray[np.bool_]) -> Doubles:
        """The intercept and the coefficients, by target, of least squares with the other features at zero."""
        moments = self.moments.with_features(np.where(features, np.arange(len(features)), -1))
        found = _native.core.solve_moments(moments, 0.0, self.fit_intercept)
        return np.vstack([found["intercept"], found["coef"]])

    def total_squares(self) -> tuple[Doubles, bool]:
        centred = self.fit_intercept or _native.core.describe(self.moments, 0.0, True)["rank"] < self.rank()
        return self.moments.squares(centred)[self.moments.features + 1 :], centred

    def check(self, owner: object, n_features: int, n_targets: int) -> None:
        super().check(owner, n_features, n_targets)
        _check_moments(owner, self.moments, n_features, n_targets)

    @cached_property
    def _described(self) -> _Described:
        return _describe(self.moments, np.full(self.moments.targets, self.alpha), self.fit_intercept)


@dataclass(eq=False, kw_only=True)
class Selected(Classical):
    """Classical inference on the features that a subset search chose. The others were fitted as zeros."""

    kind = "selected"
    selection: NDArray[np.bool_]

    def shown(self, coef: Doubles) -> NDArray[np.bool_]:
        return self.selection

    def notes(self) -> list[str]:
        return [
            *super().notes(),
            "The same rows chose these features, so the errors and p values are too small.",
        ]

    def check(self, owner: object, n_features: int, n_targets: int) -> None:
        super().check(owner, n_features, n_targets)
        require_shapes(owner, (n_features,), selection=self.selection)
        if self.selection.dtype != bool:
            raise damaged(owner, f"its selection of features has the type {self.selection.dtype}")


@dataclass(eq=False, kw_only=True)
class Precomputed(Inference):
    """One of many grouped or rolling fits, which keeps its statistics and not its moments.

    The last axis runs over the targets. The errors are at a scale of 1.
    """

    kind = "precomputed"
    dof: Doubles
    errors: Doubles
    intercept_errors: Doubles
    squares: Doubles
    squares_centred: Any

    def effective_dof(self) -> Doubles:
        return self.dof

    def unit_errors(self) -> StandardErrors:
        return StandardErrors(self.errors, self.intercept_errors)

    def total_squares(self) -> tuple[Doubles, bool]:
        return self.squares, self.squares_centred

    def check(self, owner: object, n_features: int, n_targets: int) -> None:
        super().check(owner, n_features, n_targets)
        require_shapes(owner, (n_features, n_targets), errors=self.errors)
        require_shapes(owner, (n_targets,), dof=self.dof, errors=self.intercept_errors, squares=self.squares)


@dataclass(eq=False, kw_only=True)
class Unavailable(Inference):
    """No standard errors, for a reason that the user is told."""

    kind = "unavailable"
    reason: str
    # A Gram matrix that is already centred, and that gives the rank and the degrees of freedom.
    moments: _native.core.Moments | None = None

    def rank(self) -> int | None:
        return self._described.rank if self.known_rank is None and self.moments else self.known_rank

    def effective_dof(self) -> Doubles | None:
        return self._described.effective_dof if self.moments else None

    def unit_errors(self) -> StandardErrors:
        raise NoInference(f"this fit has no standard errors: {self.reason}")

    def total_squares(self) -> tuple[Doubles, bool]:
        raise NoInference(f"this fit has no R2: {self.reason}")

    @cached_property
    def _described(self) -> _Described:
        assert self.moments is not None
        return _describe(self.moments, np.atleast_1d(self.alpha), centred=False)


@dataclass(eq=False, kw_only=True)
class ActiveSet(Inference):
    """A lasso, an elastic net or a non-negative fit. Its support depends on the data, so it has no errors."""

    kind = "active_set"
    has_errors = False
    # None if alpha is ridge's.
    l1_ratio: float | None
    positive: bool
    # For each target: the total sum of squares, and the number of coefficients that are not zero.
    squares: Doubles
    counts: NDArray[np.intp]
    # Only for `partial_fit`.
    moments: _native.core.Moments | None = None

    def along_path(self, alpha: float, coef: Doubles, rss: Doubles) -> Inference:
        return replace(self, alpha=alpha, rss=rss, counts=np.count_nonzero(coef, axis=0))

    def errors_name(self) -> str:
        return "none"

    def dof_by_target(self) -> bool:
        return len(self.counts) > 1

    def effective_dof(self) -> Doubles | None:
        """The count is an unbiased estimate, unless ‖β‖² is penalised too (Zou, Hastie and Tibshirani)."""
        return self.counts.astype(np.float64) if self.l1_ratio == 1 or not np.any(self.alpha) else None

    def unit_errors(self) -> StandardErrors:
        raise NoInference(f"this fit has no standard errors: {self._reason}")

    def total_squares(self) -> tuple[Doubles, bool]:
        return self.squares, self.fit_intercept

    def shown(self, coef: Doubles) -> NDArray[np.bool_]:
        return np.asarray(coef.any(axis=1))

    def statistics(self) -> Statistics:
        r2 = self.r2()
        return Statistics(r2, r2 * np.nan, r2 * np.nan, r2 * np.nan)

    def titles(self, targets: tuple[str, ...], n_features: int) -> list[str]:
        alphas, r2 = np.broadcast_to(self.alpha, len(targets)), self.r2()
        return [
            f"{self._model(alphas[i])} of {target} on {self.n_rows:,} rows, "
            f"{self.counts[i]:,} of {n_features:,} features kept\n"
            f"{'' if self.fit_intercept else 'uncentred '}R2 {r2[i]:.6g}"
            for i, target in enumerate(targets)
        ]

    def notes(self) -> list[str]:
        return [f"No standard errors: {self._reason}."]

    def check(self, owner: object, n_features: int, n_targets: int) -> None:
        super().check(owner, n_features, n_targets)
        require_shapes(owner, (n_targets,), squares=self.squares, counts=self.counts)
        if self.moments:
            _check_moments(owner, self.moments, n_features, n_targets)

    @property
    def _reason(self) -> str:
        cause = "the penalty" if self.l1_ratio and np.any(self.alpha) else "the bound" * self.positive
        if not cause:
            return "fastls.ridge gives them for a fit without an L1 penalty"
        return f"{cause} sets coefficients to zero by the same rows, so the usual ones would mislead"

    def _model(self, alpha: float) -> str:
        if self.l1_ratio is None:
            name = f"ridge (alpha {alpha:.6g})" if alpha else "least squares"
        elif self.l1_ratio == 1:
            name = f"lasso (alpha {alpha:.6g})"
        else:
            name = f"elastic net (alpha {alpha:.6g}, l1_ratio {self.l1_ratio:.6g})"
        return f"Non-negative {name}" if self.positive else name.capitalize()


def classical_inference(solution: Solution, **absorbed: Any) -> Classical | Unavailable:
    """Classical, if the solver formed the features' Gram matrix. `absorbed` are fields of `Inference`."""
    shared = {
        "alpha": solution.alpha,
        "fit_intercept": solution.fit_intercept,
        "n_rows": solution.n_rows,
        "known_rank": solution.rank,
        "rss": solution.rss,
        **absorbed,
    }
    if solution.method == "primal" and solution.moments is not None:
        return Classical(moments=solution.moments, **shared)
    return Unavailable(
        reason=DUAL if solution.method == "dual" else ITERATIVE, moments=solution.moments, **shared
    )


def _check_moments(owner: object, moments: _native.core.Moments, n_features: int, n_targets: int) -> None:
    if (moments.features, moments.targets) != (n_features, n_targets):
        raise damaged(owner, "its moments and its coefficients differ in their columns")


def _describe(moments: _native.core.Moments, alphas: Doubles, centred: bool) -> _Described:
    distinct, which = np.unique(alphas, return_inverse=True)
    each = [_native.core.describe(moments, float(alpha), centred) for alpha in distinct]
    dof = np.array([found["effective_dof"] for found in each])
    coef = np.array([found["errors"] for found in each])
    intercept = np.array([found["intercept_error"] for found in each])
    errors = StandardErrors(coef[which].T, intercept[which])
    return _Described(each[0]["rank"], dof[which], errors, [each[i] for i in which])
