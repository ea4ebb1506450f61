"""The ridge problem of some rows, for any alpha: by the Gram matrix of the columns, or of the rows."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastls import _native
from fastls._inputs import Table
from fastls.linear._solve import solve
from fastls.linear.results._fit import Doubles, Fit
from fastls.linear.results._sums import Sums
from fastls.linear.solving._sample import Positions, Sample, columns_of, consecutive
from fastls.linear.solving._spectrum import Spectrum, product

# Subtracting a fold's sums may cancel this much of a column's squares: four bits.
_MOST_CANCELLED = 16


class Centre(NamedTuple):
    """The means of [x, 1, y], or zeros without an intercept, as a rounded part and what rounding left."""

    shift: Doubles
    rest: Doubles


class Gram:
    """A Gram matrix, as moments without targets that are to be centred or not."""

    def __init__(self, gram: Sums, centred: bool) -> None:
        self.gram = gram
        self.centred = centred

    def root(self, alpha: float, condition: float) -> Doubles | None:
        """W with WWᵀ = (Gram + αI)⁻¹, or None if the scaled matrix has a worse condition than this."""
        return _native.core.inverse_root(self.gram, alpha, self.centred, condition)

    def accurate_root(self, alpha: float, condition: float) -> Doubles:
        """The same, in double-double if need be. Then it has a column only for each direction present."""
        root = self.root(alpha, condition)
        if root is None:
            if not self.gram.exact:
                self.gram = self._exact_gram()
            root = self.root(alpha, math.inf)
        assert root is not None
        return root

    def _exact_gram(self) -> Sums:
        """Without rows, the sums that there are must do."""
        return self.gram


class RidgeProblem(Gram):
    """What both forms share."""

    sample: Sample
    fit_intercept: bool
    centre: Centre

    def factors(self, spectrum: Spectrum) -> tuple[Doubles, Doubles]:
        """The features' basis and the loadings: the coefficients are basis · diag(filters) · loadings."""
        raise NotImplementedError

    def solve(self, alphas: Doubles) -> tuple[Doubles, Doubles, Doubles, Any, str]:
        """Each alpha by the solver: coefficients, intercepts and rss, and then the moments and the method."""
        raise NotImplementedError

    def fit(self, alpha: float | Doubles) -> Fit:
        return solve(self.sample.x, self.sample.y, alpha, self.fit_intercept, self.sample.weights)


class Primal(RidgeProblem):
    def __init__(
        self, sample: Sample, fit_intercept: bool, moments: Sums | None = None, *, exact: bool = False
    ) -> None:
        self.sample = sample
        self.fit_intercept = fit_intercept
        self.moments = moments or Sums(*_native.core.moments_of(*sample.data, exact))
        super().__init__(self.moments.with_targets(0), fit_intercept)
        means = self.moments.origin(True) / self.moments.scale * fit_intercept
        shift = self.moments.shift * fit_intercept
        self.centre = Centre(shift + means, means - (shift + means - shift))

    def _exact_gram(self) -> Sums:
        return Sums(*_native.core.moments_of(self.sample.x.data, None, self.sample.weights, True))

    @cached_property
    def _cross(self) -> Doubles:
        cross = self.moments.cross(self.fit_intercept)
        cross /= self.moments.scale[self.moments.features + 1 :] * self.moments.weight_scale
        return cross

    def factors(self, spectrum: Spectrum) -> tuple[Doubles, Doubles]:
        scale = self.moments.scale[: self.moments.features]
        return spectrum.basis, product(np.divide(spectrum.basis.T, scale, order="C"), self._cross)

    def _solutions(self, alphas: list[Any]) -> list[Any]:
        solutions, exact = _native.core.solve_path(
            *self.sample.data, self.moments, alphas, self.fit_intercept
        )
        if exact is not None:
            self.moments = Sums(*exact)
        return solutions

    def solve(self, alphas: Doubles) -> tuple[Doubles, Doubles, Doubles, Any, str]:
        coef, intercept, rss, _ = map(np.array, zip(*self._solutions(alphas.tolist()), strict=True))
        return coef, intercept, rss, tuple(self.moments), "primal"

    def fit(self, alpha: float | Doubles) -> Fit:
        return Fit(
            self._solutions([alpha])[0],
            flat=self.sample.y.flat,
            n_rows=self.moments.rows,
            alpha=alpha,
            fit_intercept=self.fit_intercept,
            moments=tuple(self.moments),
            feature_names=self.sample.x.names,
            target_names=self.sample.y.names,
        )

    def part(self, rows: Positions) -> "Primal":
        """The problem of these rows, which have positive weights and may repeat."""
        sample, exact = self.sample, self.moments.exact
        counts = np.bincount(rows, minlength=sample.x.n_rows)
        others = np.flatnonzero(
            counts == 0 if sample.weights is None else (counts == 0) & (sample.weights > 0)
        )
        weighted = sample._replace(weights=counts if sample.weights is None else counts * sample.weights)
        if len(others) < len(rows) and counts.max() == 1:
            moments, frame = self.moments, (self.moments.shift, self.moments.scale, self.moments.weight_scale)
            for block in sample.blocks(others):
                moments = moments.minus(_native.core.regather(*block.data, *frame, exact), block.x.n_rows)
            kept = moments.weight * _MOST_CANCELLED >= self.moments.weight
            if kept and (moments.squares(True) * _MOST_CANCELLED >= self.moments.squares(True)).all():
                return Primal(weighted, self.fit_intercept, moments)
        return Primal(sample.take(rows) if consecutive(rows) else weighted, self.fit_intercept, exact=exact)


class Dual(RidgeProblem):
    """With Z and t as in dual.cpp, the coefficients are Zᵀ(ZZᵀ + αI)⁻¹t. It copies X once."""

    def __init__(self, sample: Sample, fit_intercept: bool) -> None:
        self.sample = sample
        self.fit_intercept = fit_intercept
        rows = sample.counted()
        _native.core.require_memory(8.0 * len(rows) * sample.x.n_columns, "a dense copy of the wide X")
        # The heaviest row is the one that the reflection drops.
        self.rows = np.roll(rows, -np.argmax(sample.weights_at(rows)))
        self.roots = np.sqrt(sample.weights_at(self.rows))
        self._unit = self.roots / np.linalg.norm(self.roots)
        for table in sample.x, sample.y:
            if _native.core.find_non_finite(table.data):
                raise _native.core.NotFinite
        (self._z, *x_centre), (self._t, *y_centre) = self._reflect(sample.x), self._reflect(sample.y)
        self.centre = Centre(*(np.r_[x, 0, y] for x, y in zip(x_centre, y_centre, strict=True)))
        super().__init__(Sums(*_native.core.moments_of(self._z.T, None, None, False)), centred=False)

    def _reflect(self, table: Table) -> tuple[Doubles, Doubles, Doubles]:
        z = table.to_numpy()[self.rows]
        shift = rest = np.zeros(table.n_columns)
        if self.fit_intercept:
            shift = z[0].copy()
            z -= shift
            rest = np.einsum("i,ij->j", self._unit**2, z)
            z -= rest / (1 + self._unit[0])
        z *= self.roots[:, None]
        return z[int(self.fit_intercept) :], shift, rest

    def unreflect(self, basis: Doubles) -> Doubles:
        """A basis of the reflected rows as one of `rows`."""
        if not self.fit_intercept:
            return basis
        overlap = np.einsum("i,ij->j", self._unit[1:], basis)
        return np.vstack([-overlap, basis - self._unit[1:, None] * (overlap / (1 + self._unit[0]))])

    def _exact_gram(self) -> Sums:
        return Sums(*_native.core.moments_of(self._z.T, None, None, True))

    def loadings(self, spectrum: Spectrum) -> Doubles:
        return product(spectrum.basis.T, self._t)

    def factors(self, spectrum: Spectrum) -> tuple[Doubles, Doubles]:
        return product(self._z.T, spectrum.basis), self.loadings(spectrum)

    def solve(self, alphas: Doubles) -> tuple[Doubles, Doubles, Doubles, Any, str]:
        return solve_as_targets(self.sample, alphas, self.fit_intercept)


def solve_as_targets(
    sample: Sample, alphas: Doubles, fit_intercept: bool
) -> tuple[Doubles, Doubles, Doubles, Any, str]:
    """As `RidgeProblem.solve`, by one fit that sees every target once an alpha, and so by any method."""
    x, y, weights = sample
    count, k = len(alphas), y.n_columns
    repeated = Table("y", columns_of(y) * count, (y.n_rows, count * k))
    fit = solve(x, repeated, np.repeat(alphas, k), fit_intercept, weights)
    moments = tuple(Sums(*fit._moments).with_targets(k)) if fit._moments else None
    coef = np.ascontiguousarray(fit.coef.reshape(-1, count, k).swapaxes(0, 1))
    return coef, fit.intercept.reshape(count, k), fit.rss.reshape(count, k), moments, fit._method


def problem_of(sample: Sample, fit_intercept: bool) -> RidgeProblem:
    """The form with the smaller Gram matrix."""
    wide = 0 < sample.count() - fit_intercept <= sample.x.n_columns
    return Dual(sample, fit_intercept) if wide else Primal(sample, fit_intercept)


def training_problem(whole: RidgeProblem, rows: Positions) -> RidgeProblem:
    if isinstance(whole, Primal) and len(rows) - whole.fit_intercept >= whole.sample.x.n_columns:
        return whole.part(rows)
    return problem_of(whole.sample.take(rows), whole.fit_intercept)
