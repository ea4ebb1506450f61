"""The inference of a fit with robust or clustered errors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fastls._inputs import Doubles
from fastls._stored import require_shapes
from fastls.linear.inference._base import StandardErrors, positive_or_nan
from fastls.linear.inference._covariance import Covariance
from fastls.linear.inference._kinds import Classical


@dataclass(eq=False, kw_only=True)
class Sandwich(Classical):
    """Robust or clustered errors. Each target has its own `meat`: see `Covariance`."""

    kind = "sandwich"
    name: str
    basis: Doubles
    means: Doubles
    meat: Doubles
    dof: float
    # The classical errors at a scale of 1, whose NaN says what is not identified.
    unit: tuple[Doubles, ...]
    # See `Covariance`. `noise` has one value for each target.
    noise: float | Doubles = 0.0
    lost: NDArray[np.bool_] | None = None

    def effective_dof(self) -> Doubles:
        return np.full(len(self.meat), float(self.rank()))

    def unit_errors(self) -> StandardErrors:
        return StandardErrors(*self.unit)

    def errors_name(self) -> str:
        return self.name

    def standard_errors(self) -> StandardErrors:
        errors = np.sqrt(self._variances)
        return StandardErrors(errors[1:], errors[0])

    def covariances(self) -> list[Covariance]:
        pairs = zip(self.meat, np.broadcast_to(self.noise, len(self.meat)), strict=True)
        return [Covariance(self.basis, self.means, meat, noise, self.lost) for meat, noise in pairs]

    def test_dof(self) -> Doubles:
        return positive_or_nan(np.full(len(self.meat), self.dof))

    def negative(self) -> NDArray[np.bool_]:
        """Which variances are negative, as clusters in several ways allow."""
        found = np.transpose([each.raw_variances() < -each.floors() for each in self.covariances()])
        negative: NDArray[np.bool_] = found & ~np.isnan(self.unit_errors().stacked())
        return negative

    def notes(self) -> list[str]:
        notes, negative = super().notes(), self.negative()
        if negative.any():
            notes.append(
                "An error of nan has a negative variance, which few clusters in several ways can give."
            )
        missing = np.isnan(self._variances) & ~np.isnan(self.unit_errors().stacked()) & ~negative
        if missing[not self.fit_intercept :].any() and np.isfinite(self.meat).all():
            notes.append(
                "An error of nan has no variance to estimate: too few clusters or rows decide that "
                "coefficient, and it fits them exactly."
            )
        return notes

    def check(self, owner: object, n_features: int, n_targets: int) -> None:
        super().check(owner, n_features, n_targets)
        rank = self.basis.shape[-1]
        require_shapes(owner, (n_features + 1, rank), basis=self.basis)
        require_shapes(owner, (n_features,), means=self.means)
        require_shapes(owner, (n_targets, rank, rank), meat=self.meat)
        require_shapes(owner, (n_features + 1,), lost=self.lost)

    @cached_property
    def _variances(self) -> Doubles:
        """Of the intercept and of each coefficient, by target."""
        found = np.transpose([each.variances() for each in self.covariances()])
        return np.where(np.isnan(self.unit_errors().stacked()), np.nan, found)
