"""The ridge problem of some rows, for any alpha: by the Gram matrix of the columns, or of the rows."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fastls import _native
from fastls._inputs import Doubles, Table
from fastls._inputs._parts import Positions, consecutive
from fastls.linear.data._sample import Sample, columns_of
from fastls.linear.data._sums import Sums
from fastls.linear.solving._solution import Solution, refuse_unresolved, solve
from fastls.linear.solving._spectrum import Spectrum

# The squared norms of the dual's rows are steep if the largest is this many times a small one.
_STEEP = 1e5


class Centre(NamedTuple):
    """The means of [x, 1, y], or zeros without an intercept, as a rounded part and what rounding left."""

    shift: Doubles
    rest: Doubles


class Path(NamedTuple):
    """The first axis runs over the alphas, and the last over the targets. The rest is as in `Solution`."""

    coef: Doubles
    intercept: Doubles
    rss: Doubles
    method: str
    moments: _native.core.Moments | None


class Gram:
    """A Gram matrix, as moments that are to be centred or not."""

    def __init__(self, gram: _native.core.Moments, centred: bool) -> None:
        self.gram = gram
        self.centred = centred

    def root(self, alpha: float, use: _native.core.Use) -> Doubles | None:
        """W with WWᵀ = (Gram + αI)⁻¹, or None if float64 is not enough for this use."""
        return _native.core.inverse_root(self.gram, alpha, self.centred, use)

    def accurate_root(self, alpha: float) -> Doubles:
        """The same, in double-double if leverages need it. It has a column for each direction present."""
        root = self.root(alpha, "leverages")
        return self.exact_root(alpha) if root is None else root

    def exact_root(self, alpha: float) -> Doubles:
        if not self.gram.exact:
            self.gram = self._exact_gram()
        root = self.root(alpha, "anything")
        assert root is not None
        return root

    def _exact_gram(self) -> _native.core.Moments:
        """Without rows, the sums that there are must do."""
        return self.gram


class RidgeProblem(Gram):
    """What both forms share."""

    fit_intercept: bool
    centre: Centre
    n_targets: int

    def factors(self, spectrum: Spectrum) -> tuple[Doubles, Doubles]:
        """The features' basis and the loadings: the coefficients are basis · diag(filters) · loadings."""
        raise NotImplementedError

    def predicting_root(self, alpha: float) -> Doubles | None:
        """A root that serves for new rows, if there is one."""
        return self.root(alpha, "predictions")

    def solve(self, alphas: Doubles) -> Path:
        """Each alpha by the solver."""
        raise NotImplementedError

    def solution(self, alpha: float | Doubles) -> Solution:
        raise NotImplementedError


class FromMoments(RidgeProblem):
    """The primal form, for which the moments are enough."""

    def __init__(self, moments: _native.core.Moments, fit_intercept: bool) -> None:
        super().__init__(moments, fit_intercept)
        self.moments, self.fit_intercept, self.n_targets = moments, fit_intercept, moments.targets
        self.centre = Centre(*moments.centres(fit_intercept))

    def exact_moments(self) -> _native.core.Moments:
        if not self.moments.exact:
            self.gram = self.moments = self._gather_exactly()
        return self.moments

    def _gather_exactly(self) -> _native.core.Moments:
        """Without rows, the sums that there are must do."""
        return self.moments

    def _exact_gram(self) -> _native.core.Moments:
        return self.exact_moments()

    def predicting_root(self, alpha: float) -> Doubles | None:
        root = self.root(alpha, "predictions")
        root = self.exact_root(alpha) if root is None else root
        # One that leaves directions out does not give the minimum norm.
        return root if root.shape[1] == len(root) else None

    def factors(self, spectrum: Spectrum) -> tuple[Doubles, Doubles]:
        return spectrum.basis, _native.core.loadings(self.moments, self.fit_intercept, spectrum.basis)


class Summed(FromMoments):
    """The problem of rows that were summed, and cannot be read again."""

    def __init__(self, sums: Sums, fit_intercept: bool) -> None:
        super().__init__(sums.moments, fit_intercept)
        self.sums = sums

    def solve(self, alphas: Doubles) -> Path:
        each = [self.solution(alpha) for alpha in alphas.tolist()]
        coef, intercept, rss = map(np.array, zip(*((s.coef, s.intercept, s.rss) for s in each), strict=True))
        return Path(coef, intercept, rss, "primal", self.moments)

    def solution(self, alpha: float | Doubles) -> Solution:
        return solve(self.sums, alpha, self.fit_intercept)


class Primal(FromMoments):
    def __init__(
        self,
        sample: Sample,
        fit_intercept: bool,
        moments: _native.core.Moments | None = None,
        *,
        exact: bool = False,
    ) -> None:
        super().__init__(moments or _native.core.gather_moments(*sample.data, exact), fit_intercept)
        self.sample = sample

    def _gather_exactly(self) -> _native.core.Moments:
        return _native.core.gather_moments(*self.sample.data, True)

    def solutions(self, alphas: list[Any]) -> list[_native.core.Solution]:
        solutions, exact = _native.core.solve_path(
            *self.sample.data, self.moments, alphas, self.fit_intercept
        )
        self.moments = exact or self.moments
        refuse_unresolved(self.sample.x, [j for found in solutions for j in found["doubtful"]])
        return solutions

    def solve(self, alphas: Doubles) -> Path:
        each = self.solutions(alphas.tolist())
        return Path(
            np.array([found["coef"] for found in each]),
            np.array([found["intercept"] for found in each]),
            np.array([found["rss"] for found in each]),
            "primal",
            self.moments,
        )

    def solution(self, alpha: float | Doubles) -> Solution:
        [found] = self.solutions([alpha])
        return Solution.of_moments(found, self.moments, alpha, self.fit_intercept, self.sample.layout)

    def part(self, rows: Positions) -> Primal:
        """The problem of these rows, which have positive weights and may repeat."""
        sample, exact = self.sample, self.moments.exact
        counts = np.bincount(rows, minlength=sample.x.n_rows)
        others = np.flatnonzero(
            counts == 0 if sample.weights is None else (counts == 0) & (sample.weights > 0)
        )
        weighted = sample._replace(weights=counts if sample.weights is None else counts * sample.weights)
        if len(others) < len(rows) and counts.max() == 1:
            moments = self.moments
            for block in sample.blocks(others):
                moments = _native.core.subtract_rows(*block.data, moments)
            if _native.core.survives_subtraction(moments, self.moments):
                return Primal(weighted, self.fit_intercept, moments)
        return Primal(sample.take(rows) if consecutive(rows) else weighted, self.fit_intercept, exact=exact)


class Dual(RidgeProblem):
    """With Z and t as in dual_rows.hpp, the coefficients are Zᵀ(ZZᵀ + αI)⁻¹t. It copies X once."""

    def __init__(self, sample: Sample, fit_intercept: bool) -> None:
        self.sample, self.fit_intercept, self.n_targets = sample, fit_intercept, sample.n_targets
        self.reflected, gram = _native.core.dual_rows(*sample.data, fit_intercept)
        self.centre = Centre(*self.reflected.centres())
        super().__init__(gram, centred=False)
        squares = gram.squares(False)[: gram.features]
        # Eigenvectors mix the rows, and so lose what grading kept apart.
        self.steep = bool(len(squares) and squares.max() > _STEEP * np.quantile(squares, 0.25))

    def predicting_root(self, alpha: float) -> Doubles | None:
        return None if self.steep else super().predicting_root(alpha)

    def _exact_gram(self) -> _native.core.Moments:
        return _native.core.exact_dual_gram(self.reflected)

    def loadings(self, spectrum: Spectrum) -> Doubles:
        return _native.core.multiply(spectrum.basis.T, self.reflected.t)

    def factors(self, spectrum: Spectrum) -> tuple[Doubles, Doubles]:
        return _native.core.multiply(self.reflected.z.T, spectrum.basis), self.loadings(spectrum)

    def solve(self, alphas: Doubles) -> Path:
        return solve_as_targets(self.sample, alphas, self.fit_intercept)

    def solution(self, alpha: float | Doubles) -> Solution:
        return solve(self.sample.for_alphas(alpha, self.fit_intercept), alpha, self.fit_intercept)


def solve_as_targets(sample: Sample, alphas: Doubles, fit_intercept: bool) -> Path:
    """By one fit that sees every target once an alpha, and so by any method."""
    y, count, k = sample.y, len(alphas), sample.y.n_columns
    repeated = Table("y", columns_of(y) * count, (y.n_rows, count * k))
    found = solve(sample._replace(y=repeated), np.repeat(alphas, k), fit_intercept)
    moments = found.moments
    if moments and moments.targets:
        moments = moments.with_targets(k)
    return Path(
        np.ascontiguousarray(found.coef.reshape(-1, count, k).swapaxes(0, 1)),
        np.reshape(found.intercept, (count, k)),
        np.reshape(found.rss, (count, k)),
        found.method,
        moments,
    )


def problem_of(sample: Sample, fit_intercept: bool) -> Primal | Dual:
    """The dual if leaving out one row would make the problem wide, since 1 − leverage then cancels."""
    free = sample.count() - fit_intercept
    dual = free > 0 and _native.core.is_wide(free - 1, sample.x.n_columns)
    return Dual(sample, fit_intercept) if dual else Primal(sample, fit_intercept)


def training_problem(whole: Primal | Dual, rows: Positions) -> Primal | Dual:
    wide = _native.core.is_wide(len(rows) - whole.fit_intercept, whole.sample.x.n_columns)
    if isinstance(whole, Primal) and not wide:
        return whole.part(rows)
    return problem_of(whole.sample.take(rows), whole.fit_intercept)
