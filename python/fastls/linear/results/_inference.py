"""What a fit knows of its own uncertainty. Each way of fitting gives its `Fit` one of these objects."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._stored import State, damaged, require_shapes
from fastls.linear.results._covariance import Covariance

Doubles = NDArray[np.float64]

DUAL = "X has more columns than rows, so it was solved by the dual, without the features' Gram matrix"
ITERATIVE = "X has too many sparse columns for a Gram matrix, so it was solved by conjugate gradients"


class NoInference(ValueError, AttributeError):
    """An attribute that this fit lacks: `hasattr` says no, and using it says why."""


class UnitErrors(NamedTuple):
    """Standard errors for a noise variance of 1. The last axis runs over the targets."""

    coef: Doubles
    intercept: Doubles


class _Described(NamedTuple):
    rank: int
    effective_dof: Doubles
    errors: UnitErrors
    statistics: list[_native.core.Statistics]  # For each target.


@dataclass(eq=False, kw_only=True)
class Inference:
    """It pickles as its `kind` and its fields, so those are part of the stored format of `Fit`."""

    kind: ClassVar[str]
    # What `Fit.summary` prints below its table.
    note: ClassVar[str | None] = None

    alpha: float | Doubles
    fit_intercept: bool
    # One for each target, if each kept its own rows.
    known_rank: Any = None

    def along_path(self, alpha: float, coef: Doubles) -> Inference:
        """That of another fit to the same rows, whose `coef` is features × targets."""
        return replace(self, alpha=alpha)

    def rank(self) -> Any:
        return self.known_rank

    def dof_by_target(self) -> bool:
        return bool(np.ndim(self.alpha) or np.ndim(self.known_rank))

    def effective_dof(self) -> Doubles | None:
        """One for each target, or one for all."""
        return None

    def unit_errors(self) -> UnitErrors:
        raise NotImplementedError

    def errors_name(self) -> str:
        return "posterior" if np.any(self.alpha) else "classical"

    def standard_errors(self, noise: Doubles) -> UnitErrors:
        """For these standard deviations of each target's noise."""
        return UnitErrors(*(noise * each for each in self.unit_errors()))

    def covariances(self, noise: Doubles) -> list[Covariance]:
        """One for each target."""
        raise NoInference(
            "one fit of many keeps its standard errors, and no covariance: fit its rows by lstsq"
        )

    def test_dof(self, residual_dof: Doubles) -> Doubles:
        """Those of its t and F tests."""
        return residual_dof

    def total_squares(self) -> tuple[Doubles, bool]:
        """y's squares, and whether they are about its mean: they are if the model can fit a constant."""
        raise NotImplementedError

    def shown(self, n_features: int) -> NDArray[np.bool_]:
        """The features that a summary lists."""
        return np.ones(n_features, dtype=bool)

    def check(self, owner: object, n_features: int, n_targets: int) -> None:
        """Raise `ValueError` unless this belongs to coefficients of that shape."""

    def state(self) -> State:
        found = {field.name: getattr(self, field.name) for field in fields(self)}
        moments = found.get("moments")
        return found | {"kind": self.kind, **({} if moments is None else {"moments": moments.state()})}


@dataclass(eq=False, kw_only=True)
class Classical(Inference):
    """Independent noise of one variance. Everything comes from the moments, on first use."""

    kind = "classical"
    moments: _native.core.Moments

    def rank(self) -> int:
        return self._described.rank if self.known_rank is None else self.known_rank

    def effective_dof(self) -> Doubles:
        return self._described.effective_dof

    def unit_errors(self) -> UnitErrors:
        return self._described.errors

    def covariances(self, noise: Doubles) -> list[Covariance]:
        pairs = zip(self._described.statistics, noise, strict=True)
        return [Covariance.classical(found, self.fit_intercept, each) for found, each in pairs]

    def total_squares(self) -> tuple[Doubles, bool]:
        centred = self.fit_intercept or _native.core.describe(self.moments, 0.0, True)["rank"] < self.rank()
        return self.moments.squares(centred)[self.moments.features + 1 :], centred

    def check(self, owner: object, n_features: int, n_targets: int) -> None:
        if (self.moments.features, self.moments.targets) != (n_features, n_targets):
            raise damaged(owner, "its moments and its coefficients differ in their columns")

    @cached_property
    def _described(self) -> _Described:
        return _describe(self.moments, np.full(self.moments.targets, self.alpha), self.fit_intercept)


@dataclass(eq=False, kw_only=True)
class Selected(Classical):
    """The same for the features that a search kept. The others were fitted as columns of zeros."""

    kind = "selected"
    note = "The same rows chose these features, so the errors and p values are too small."
    selection: NDArray[np.bool_]

    def shown(self, n_features: int) -> NDArray[np.bool_]:
        return self.selection

    def check(self, owner: object, n_features: int, n_targets: int) -> None:
        super().check(owner, n_features, n_targets)
        require_shapes(owner, (n_features,), selection=self.selection)
        if self.selection.dtype != bool:
            raise damaged(owner, f"its selection of features has the type {self.selection.dtype}")


@dataclass(eq=False, kw_only=True)
class Sandwich(Classical):
    """Errors that assume less of the noise. Each target has its own `meat`: see `Covariance`."""

    kind = "sandwich"
    name: str
    basis: Doubles
    means: Doubles
    meat: Doubles
    dof: float
    # The classical ones, whose NaN says what is not identified.
    unit: tuple[Doubles, ...]

    def effective_dof(self) -> Doubles:
        return np.full(len(self.meat), float(self.rank()))

    def unit_errors(self) -> UnitErrors:
        return UnitErrors(*self.unit)

    def errors_name(self) -> str:
        return self.name

    def standard_errors(self, noise: Doubles) -> UnitErrors:
        errors = np.sqrt(np.where(self.negative(), np.nan, self._variances))
        return UnitErrors(errors[1:], errors[0])

    def covariances(self, noise: Doubles) -> list[Covariance]:
        return [Covariance(self.basis, self.means, each) for each in self.meat]

    def test_dof(self, residual_dof: Doubles) -> Doubles:
        return np.full_like(residual_dof, self.dof)

    def negative(self) -> NDArray[np.bool_]:
        """Which variances are, as two-way clusters allow."""
        return self._variances < 0

    def check(self, owner: object, n_features: int, n_targets: int) -> None:
        super().check(owner, n_features, n_targets)
        rank = self.basis.shape[-1]
        require_shapes(owner, (n_features + 1, rank), basis=self.basis)
        require_shapes(owner, (n_features,), means=self.means)
        require_shapes(owner, (n_targets, rank, rank), meat=self.meat)

    @cached_property
    def _variances(self) -> Doubles:
        """Of the intercept and of each coefficient, by target."""
        found = np.transpose([each.variances() for each in self.covariances(self.means)])
        return np.where(np.isnan(np.vstack(self.unit[::-1])), np.nan, found)


@dataclass(eq=False, kw_only=True)
class Precomputed(Inference):
    """One fit of many keeps no moments, but what they gave. The last axis runs over the targets."""

    kind = "precomputed"
    dof: Doubles
    errors: Doubles
    intercept_errors: Doubles
    squares: Doubles
    centred: bool

    def effective_dof(self) -> Doubles:
        return self.dof

    def unit_errors(self) -> UnitErrors:
        return UnitErrors(self.errors, self.intercept_errors)

    def total_squares(self) -> tuple[Doubles, bool]:
        return self.squares, self.centred

    def check(self, owner: object, n_features: int, n_targets: int) -> None:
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

    def unit_errors(self) -> UnitErrors:
        raise NoInference(f"this fit has no standard errors: {self.reason}")

    def total_squares(self) -> tuple[Doubles, bool]:
        raise NoInference(f"this fit has no R²: {self.reason}")

    @cached_property
    def _described(self) -> _Described:
        assert self.moments is not None
        return _describe(self.moments, np.atleast_1d(self.alpha), centred=False)


@dataclass(eq=False, kw_only=True)
class Kept(Inference):
    """A lasso, an elastic net or a non-negative fit: the rows chose which coefficients are not zero."""

    kind = "kept"
    # None if alpha is ridge's.
    l1_ratio: float | None
    positive: bool
    # For each target: y's squares, and the coefficients that are not zero.
    squares: Doubles
    counts: NDArray[np.intp]
    # Only for `partial_fit`.
    moments: _native.core.Moments | None = None

    @property
    def reason(self) -> str:
        cause = "the penalty" if self.l1_ratio and np.any(self.alpha) else "the bound" * self.positive
        if not cause:
            return "fastls.ridge gives them for a fit without a penalty on ‖β‖₁"
        return f"{cause} sets coefficients to zero by the same rows, so the usual ones would mislead"

    def model(self, alpha: float) -> str:
        if self.l1_ratio is None:
            name = f"ridge (alpha {alpha:.6g})" if alpha else "least squares"
        elif self.l1_ratio == 1:
            name = f"lasso (alpha {alpha:.6g})"
        else:
            name = f"elastic net (alpha {alpha:.6g}, l1_ratio {self.l1_ratio:.6g})"
        return f"Non-negative {name}" if self.positive else name.capitalize()

    def along_path(self, alpha: float, coef: Doubles) -> Inference:
        return replace(self, alpha=alpha, counts=np.count_nonzero(coef, axis=0))

    def errors_name(self) -> str:
        return "none"

    def dof_by_target(self) -> bool:
        return len(self.counts) > 1

    def effective_dof(self) -> Doubles | None:
        """The count is an unbiased estimate, unless ‖β‖² is penalised too (Zou, Hastie and Tibshirani)."""
        return self.counts.astype(np.float64) if self.l1_ratio == 1 or not np.any(self.alpha) else None

    def unit_errors(self) -> UnitErrors:
        raise NoInference(f"this fit has no standard errors: {self.reason}")

    def total_squares(self) -> tuple[Doubles, bool]:
        return self.squares, self.fit_intercept

    def check(self, owner: object, n_features: int, n_targets: int) -> None:
        require_shapes(owner, (n_targets,), squares=self.squares, counts=self.counts)
        if self.moments and (self.moments.features, self.moments.targets) != (n_features, n_targets):
            raise damaged(owner, "its moments and its coefficients differ in their columns")


def _describe(moments: _native.core.Moments, alphas: Doubles, centred: bool) -> _Described:
    distinct, which = np.unique(alphas, return_inverse=True)
    each = [_native.core.describe(moments, float(alpha), centred) for alpha in distinct]
    dof = np.array([found["effective_dof"] for found in each])
    coef = np.array([found["errors"] for found in each])
    intercept = np.array([found["intercept_error"] for found in each])
    errors = UnitErrors(coef[which].T, intercept[which])
    return _Described(each[0]["rank"], dof[which], errors, [each[i] for i in which])


def inference_by(method: str, moments: _native.core.Moments | None, **options: Any) -> Inference:
    """For a fit by one of the compiled module's methods."""
    if method == "primal" and moments is not None:
        return Classical(moments=moments, **options)
    return Unavailable(reason=DUAL if method == "dual" else ITERATIVE, moments=moments, **options)


_KINDS: dict[str, type[Inference]] = {
    each.kind: each for each in (Classical, Sandwich, Selected, Precomputed, Unavailable, Kept)
}


def load_inference(owner: object, state: State) -> Inference:
    state = dict(state)
    kind = state.pop("kind")
    if kind not in _KINDS:
        raise damaged(owner, f"its inference is of the unknown kind {kind!r:.60}")
    if state.get("moments") is not None:
        state["moments"] = _native.core.load_moments(state["moments"])
    return _KINDS[kind](**state)


def moments_of_format_1(parts: tuple[Any, ...]) -> State:
    names = ("sums", "shift", "scale", "epsilon", "weight_scale", "rows", "exact")
    return dict(zip(names, parts, strict=True))


def inference_of_format_1(method: str, moments: tuple[Any, ...] | None) -> State:
    """The part of a state that says how it was fitted."""
    state = {"moments": moments and moments_of_format_1(moments)}
    if method == "primal":
        return state | {"kind": Classical.kind}
    return state | {"kind": Unavailable.kind, "reason": DUAL if method == "dual" else ITERATIVE}


def fit_inference_of_format_1(state: State) -> State:
    """It takes the parts out of the state of a `Fit`."""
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
    return inference | {
        "alpha": state.pop("_alpha"),
        "fit_intercept": state.pop("_fit_intercept"),
        "known_rank": rank if rank >= 0 else None,
    }
