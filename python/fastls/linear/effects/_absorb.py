"""The within transformation: removes absorbed fixed effects from a sample's columns."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs import Doubles, Table, check_finite
from fastls._inputs.keys._factors import Factor
from fastls.linear.data._sample import Sample
from fastls.linear.effects._effects import Effects
from fastls.linear.effects._factors import (
    AbsorbedFactor,
    Slopes,
    WeightedFactors,
    absorbed_factors,
)
from fastls.linear.solving._solution import Solution, solve


def frequencies_of(sample: Sample) -> Doubles | None:
    """How many equal rows each one stands for, if that was given."""
    return (
        np.ascontiguousarray(sample.extras["frequency"].to_numpy()[:, 0])
        if "frequency" in sample.extras
        else None
    )


def singleton_rows(sample: Sample, slopes: Slopes = ()) -> NDArray[np.bool_] | None:
    """The rows that are alone in an absorbed level, or become so as others go. None if there are none."""
    if "absorb" not in sample.keys:
        return None
    counted = (
        np.ones(sample.x.n_rows, np.uint8) if sample.weights is None else (sample.weights > 0).view(np.uint8)
    )
    if (frequencies := frequencies_of(sample)) is not None:
        counted *= np.minimum(frequencies, 2).astype(np.uint8)
    remaining = counted.copy()
    dropped = _native.core.drop_singletons(
        [each.data for each in absorbed_factors(sample, slopes)], remaining
    )
    if dropped and not remaining.any():
        raise ValueError("there is nothing to fit: every row is alone in a level of the absorbed effects")
    return remaining != counted if dropped else None


def without_singletons(sample: Sample, slopes: Slopes = ()) -> tuple[Sample, int]:
    """The sample with singletons at weight zero, and their number. Their own effects fit them exactly."""
    if (alone := singleton_rows(sample, slopes)) is None:
        return sample, 0
    weights = np.where(alone, 0.0, 1.0 if sample.weights is None else sample.weights)
    return sample._replace(weights=weights), int(np.count_nonzero(alone))


class Within(NamedTuple):
    """Rows that are ready for least squares. All after `fit_intercept` is None without absorbed effects.

    removed: for each factor, the effects on [x, y], as levels x parameters x columns.
    rounding: the share of each column of x that may be noise. squares: those of [x, y] before absorbing.
    """

    sample: Sample
    fit_intercept: bool
    absorbed: WeightedFactors | None = None
    removed: list[Doubles] | None = None
    rounding: Doubles | None = None
    squares: Doubles | None = None

    def solve(self) -> Solution:
        if self.rounding is None:
            return solve(self.sample, 0.0, self.fit_intercept)
        found = _native.core.fit_computed(*self.sample.data, self.rounding.tolist(), self.fit_intercept)
        return Solution.of_rows(found, 0.0, self.fit_intercept, self.sample.layout)

    def with_effects(self, solution: Solution) -> tuple[Solution, Effects | None]:
        """The effects that go with these coefficients. Their mean level becomes the intercept."""
        if self.absorbed is None:
            return solution, None
        assert self.removed is not None
        assert self.squares is not None
        p, slopes = len(solution.coef), self.sample.extras.get("slopes")
        left = [
            each[..., p:] - np.einsum("lsj,jt->lst", each[..., :p], solution.coef) for each in self.removed
        ]
        names = (slopes and slopes.names) or ()
        effects, intercept = self.absorbed.effects(
            left, self.squares[p:], len(self.sample.keys["absorb"]), names
        )
        return solution._replace(intercept=intercept.tolist()), effects


def within(sample: Sample, fit_intercept: bool, slopes: Slopes = ()) -> Within:
    """Remove the effects of `sample.keys["absorb"]`, if any, from x and y. This makes one copy of them."""
    if "absorb" not in sample.keys:
        return Within(sample, fit_intercept)
    factors = absorbed_factors(sample, slopes)
    if fit_intercept and not any(each.constant for each in factors):
        factors.append(AbsorbedFactor(Factor("", np.zeros(1), np.zeros(sample.x.n_rows, np.int32)), True, {}))
    return less_effects(sample, factors)


def less_effects(sample: Sample, factors: list[AbsorbedFactor]) -> Within:
    x, y = sample[:2]
    weights = None if sample.weights is None else np.ascontiguousarray(sample.weights, np.float64)
    absorber = _native.core.Absorber([each.data for each in factors], x.n_rows)
    with sample.naming_bad_cells():
        try:
            levels = absorber.set_weights(weights)
        except _native.core.NotFinite:
            check_finite(*sample.extras.values())
            raise
        found = absorber.remove([x.data, y.data])
    del absorber
    p, values = x.n_columns, found["values"]
    targets = Table(
        "y",
        values[:, p] if y.flat else values[:, p:],
        (y.n_rows,) if y.flat else (y.n_rows, y.n_columns),
        y.names,
    )
    rows = sample._replace(x=x.with_rows(values[:, :p], x.n_rows), y=targets, weights=weights)
    absorbed = WeightedFactors(factors, weights, levels)
    return Within(rows, False, absorbed, found["effects"], found["rounding"][:p], found["squares"])
