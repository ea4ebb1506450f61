"""The covariance of one target's coefficients, centred so that large column means cause no cancellation."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs import Doubles

# The rounding error of a variance, relative to the Cauchy-Schwarz bound on the sum of its terms.
_ROUNDING = 1e-15


class Covariance(NamedTuple):
    """The covariance of (the fitted value at `means`, the coefficients) is basis · meat · basisᵀ.

    A robust meat may give a linear combination a zero or negative variance. The result is NaN if the variance
    is below `noise` times the squared norm of the combination's coordinates, or if the combination involves a
    parameter marked in `lost`: one that is not identified once some cluster is left out.
    """

    basis: Doubles
    means: Doubles
    meat: Doubles
    noise: float = 0.0
    lost: NDArray[np.bool_] | None = None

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
        """Linear combinations in the basis. Each row weights the intercept, and then the coefficients."""
        return _native.core.multiply(np.c_[rows[:, 0], rows[:, 1:] - rows[:, :1] * self.means], self.basis)

    def between(self, rows: Doubles) -> Doubles:
        u = self.coordinates(rows)
        between: Doubles = np.einsum("ir,jr->ij", self._times_meat(u), u, optimize=len(u) > 100)
        unknown = self._unknown(rows, u, between.diagonal())
        return np.where(unknown[:, None] | unknown, np.nan, between)

    def variances(self, rows: Doubles | None = None) -> Doubles:
        """The variances of linear combinations; by default of the intercept and each coefficient."""
        u = self._parameters() if rows is None else self.coordinates(rows)
        variances = np.einsum("ir,ir->i", self._times_meat(u), u)
        return np.where(self._unknown(rows, u, variances), np.nan, variances)

    def raw_variances(self) -> Doubles:
        """The variances of the intercept and each coefficient, including zero and negative ones."""
        u = self._parameters()
        variances: Doubles = np.einsum("ir,ir->i", self._times_meat(u), u)
        return variances

    def floors(self, u: Doubles | None = None) -> Doubles:
        """The variances that cannot be told from zero, for these coordinates or for the parameters."""
        u = self._parameters() if u is None else u
        largest = np.einsum("ir,r->i", abs(u), np.sqrt(abs(self.meat.diagonal()))) ** 2
        floors: Doubles = _ROUNDING * largest + self.noise * np.einsum("ir,ir->i", u, u)
        return floors

    def _parameters(self) -> Doubles:
        return np.vstack([self.coordinates(np.eye(1, len(self.basis))), self.basis[1:]])

    def _unknown(self, rows: Doubles | None, u: Doubles, variances: Doubles) -> NDArray[np.bool_]:
        unknown = variances < self.floors(u)
        if self.lost is not None:
            unknown |= self.lost if rows is None else rows[:, self.lost].any(axis=1)
        return unknown

    def _times_meat(self, u: Doubles) -> Doubles:
        return (
            _native.core.multiply(u, self.meat) if np.isfinite(self.meat).all() else np.full_like(u, np.nan)
        )
