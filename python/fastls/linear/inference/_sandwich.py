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
    """Errors that assume less of the noise. Each target has its own `meat`: see `Covariance`."""

    kind = "sandwich"
    name: str
    basis: Doubles
    means: Doubles
    meat: Doubles
    dof: float
    # The classical errors at a scale of 1, whose NaN says what is not identified.
    unit: tuple[Doubles, ...]

    def effective_dof(self) -> Doubles:
        return np.full(len(self.meat), float(self.rank()))

    def unit_errors(self) -> StandardErrors:
        return StandardErrors(*self.unit)

    def errors_name(self) -> str:
        return self.name

    def standard_errors(self) -> StandardErrors:
        errors = np.sqrt(np.where(self.negative(), np.nan, self._variances))
        return StandardErrors(errors[1:], errors[0])

    def covariances(self) -> list[Covariance]:
        return [Covariance(self.basis, self.means, each) for each in self.meat]

    def test_dof(self) -> Doubles:
        return positive_or_nan(np.full(len(self.meat), self.dof))

    def negative(self) -> NDArray[np.bool_]:
        """Which variances are negative, as two-way clusters allow."""
        return self._variances < 0

    def notes(self) -> list[str]:
        note = "An error of nan has a negative variance, which two-way clusters can give if they are few."
        return super().notes() + [note] * bool(self.negative().any())

    def check(self, owner: object, n_features: int, n_targets: int) -> None:
        super().check(owner, n_features, n_targets)
        rank = self.basis.shape[-1]
        require_shapes(owner, (n_features + 1, rank), basis=self.basis)
        require_shapes(owner, (n_features,), means=self.means)
        require_shapes(owner, (n_targets, rank, rank), meat=self.meat)

    @cached_property
    def _variances(self) -> Doubles:
        """Of the intercept and of each coefficient, by target."""
        found = np.transpose([each.variances() for each in self.covariances()])
        return np.where(np.isnan(self.unit_errors().stacked()), np.nan, found)
