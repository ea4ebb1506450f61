"""The covariance of one target's coefficients, in a form that large offsets do not cancel in."""

from typing import NamedTuple

import numpy as np

from fastls import _native
from fastls._inputs import Doubles


class Covariance(NamedTuple):
    """That of the fitted value at `means` and of the coefficients is basis · meat · basisᵀ."""

    basis: Doubles
    means: Doubles
    meat: Doubles

    @classmethod
    def classical(
        cls, found: "_native.core.Statistics", fit_intercept: bool, scale: float = 1.0
    ) -> "Covariance":
        p, rank = found["root"].shape
        basis = np.zeros((1 + p, max(rank + fit_intercept, 1)))
        basis[1:, :rank] = found["root"]
        if fit_intercept:
            basis[0, -1] = found["weight"] ** -0.5
        return cls(basis, found["means"], scale**2 * np.eye(basis.shape[1]))

    def coordinates(self, rows: Doubles) -> Doubles:
        """Each row has a factor for the intercept, and then one for each coefficient."""
        return _native.core.multiply(np.c_[rows[:, 0], rows[:, 1:] - rows[:, :1] * self.means], self.basis)

    def between(self, rows: Doubles) -> Doubles:
        u = self.coordinates(rows)
        between: Doubles = np.einsum("ir,jr->ij", self._times_meat(u), u, optimize=len(u) > 100)
        return between

    def variances(self, rows: Doubles | None = None) -> Doubles:
        """By default, of the intercept and of each coefficient."""
        if rows is None:
            u = np.vstack([self.coordinates(np.eye(1, len(self.basis))), self.basis[1:]])
        else:
            u = self.coordinates(rows)
        variances: Doubles = np.einsum("ir,ir->i", self._times_meat(u), u)
        return variances

    def _times_meat(self, u: Doubles) -> Doubles:
        return (
            _native.core.multiply(u, self.meat) if np.isfinite(self.meat).all() else np.full_like(u, np.nan)
        )
