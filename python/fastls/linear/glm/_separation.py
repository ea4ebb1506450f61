"""The maximum of a likelihood, after dropping the rows that keep it from having one."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs import Doubles, as_table
from fastls._output._progress import Progress
from fastls.linear.data._sample import Sample, columns_of
from fastls.linear.effects._absorb import within, without_singletons
from fastls.linear.effects._factors import Slopes, absorbed_factors
from fastls.linear.glm._family import Family, checked_mean, refuse_start, weighted_total
from fastls.linear.glm._path import listed, separating_columns

# A column is no part of a separating combination if its share of that is below this.
_ROUNDING = 1e-4


class Model(NamedTuple):
    """`offsets` has one for each row of the sample, if there are any."""

    family: Family
    fit_intercept: bool
    slopes: Slopes
    offsets: Doubles | None


class Separation:
    """The rows that have been dropped from a sample so far, and why. They get a weight of zero."""

    def __init__(self, sample: Sample, model: Model) -> None:
        self.sample, self.model = sample, model
        [self._y] = columns_of(sample.y)
        self.by_levels = self.by_columns = self.singletons = 0
        # The coefficients of each separating combination, by the columns' names, the largest part first.
        self.combinations: list[dict[str, float]] = []

    @property
    def dropped(self) -> NDArray[np.bool_] | None:
        return None if self.sample.weights is None or self.sample.weights.all() else self.sample.weights == 0

    def drop_levels(self) -> None:
        """Those in which every y is at the same end of its range, and the singletons that this leaves."""
        factors = self._factors()
        while factors:
            weights = self.sample.weights
            kept = np.ones(len(self._y), np.uint8) if weights is None else (weights > 0).view(np.uint8)
            if not (count := _native.core.drop_separated_levels(self._y, self.model.family, factors, kept)):
                return
            self.by_levels += count
            self._drop(kept == 0)

    def maximise(self) -> _native.core.GlmOptimum:
        start = np.empty(0)
        while len((found := self._optimum(start))["separation"]):
            start = found["reached"]
            self._name(found["separation"])
            self.by_columns += int(np.count_nonzero(found["separation"]))
            self._drop(found["separation"] != 0)
            self.drop_levels()
        return found

    def notes(self) -> list[str]:
        notes = [
            f"Separation: {self.by_levels:,} row(s) dropped, in absorbed levels whose y is "
            f"always {self._ends}."
        ] * bool(self.by_levels)
        if self.by_columns:
            notes.append(
                f"Separation: {self.by_columns:,} row(s) dropped, which are predicted perfectly by "
                f"{self._culprits()}."
            )
        return notes + [f"{self.singletons:,} more row(s) dropped, which that left as singletons."] * bool(
            self.singletons
        )

    def directions(self) -> Doubles:
        """See `Likelihood.separating`. A combination counts only if the sample still has its columns."""
        names = self.sample.x.names or ()
        found = []
        for each in self.combinations:
            if each and each.keys() <= set(names):
                coef = np.array([each.get(name, 0.0) for name in names])
                values = _native.core.multiply(self.sample.x.data, coef[:, None])[:, 0]
                kept = values[self.sample.counted()]
                found.append(np.append(-kept[0], coef) / max(10 * np.ptp(kept), 1e-9 * np.abs(values).max()))
        return np.reshape(found, (len(found), len(names) + 1))

    @property
    def _ends(self) -> str:
        return "0 or always 1" if self.model.family.distribution == "binomial" else "0"

    def _culprits(self) -> str:
        names = list(dict.fromkeys(name for each in self.combinations for name in each))
        if not names:
            return "the absorbed effects"
        return listed(range(len(names)), names) + " with the absorbed effects" * (
            "absorb" in self.sample.keys
        )

    def _factors(self) -> list[_native.core.Factor]:
        absorbs = "absorb" in self.sample.keys
        return [each.data for each in absorbed_factors(self.sample, self.model.slopes)] if absorbs else []

    def _drop(self, rows: NDArray[np.bool_]) -> None:
        weights = np.where(rows, 0.0, 1.0 if self.sample.weights is None else self.sample.weights)
        left = self._y[weights > 0]
        constant = self.model.fit_intercept or "absorb" in self.sample.keys
        one_end = not left.any() or (self.model.family.distribution == "binomial" and left.min() == 1)
        if not len(left) or (one_end and constant):
            raise ValueError(
                f"there is nothing to fit: every row is predicted perfectly by {self._culprits()} (complete "
                "separation), so no coefficients are best. Leave that out, or fit with a penalty, as by "
                "LogisticRegression"
            )
        self.sample, count = without_singletons(self.sample._replace(weights=weights), self.model.slopes)
        self.singletons += count

    def _optimum(self, start: Doubles) -> _native.core.GlmOptimum:
        (family, intercept, slopes, offsets), sample, factors = self.model, self.sample, self._factors()
        constant = any(each for each, _ in slopes) or (bool(factors) and not slopes)
        if factors and intercept and not constant:
            factors.append((np.zeros(len(self._y), np.int32), 1))
        totals, intercept = weighted_total(self._y, sample.weights), intercept or constant
        # Without a constant, what is left after separation may well be all zeros.
        mean = checked_mean(totals, family) if intercept else totals[1:] / totals[0]
        try:
            with Progress("Fitting", None, "step") as progress:
                return _native.core.glm_optimum(
                    sample.x.data,
                    self._y,
                    sample.weights,
                    offsets,
                    factors,
                    family,
                    intercept,
                    mean,
                    progress.advance,
                    start,
                )
        except _native.core.NotFinite:
            raise refuse_start(sample) from None

    def _name(self, combination: Doubles) -> None:
        """Find the columns of a combination, by least squares."""
        sample = self.sample._replace(y=as_table(combination, "y"))
        rows = within(sample, self.model.fit_intercept, self.model.slopes)
        solution, names = rows.solve(), sample.x.names or ()
        assert solution.moments is not None
        coef = solution.coef[:, 0]
        sizes = np.abs(coef) * np.sqrt(solution.moments.squares(rows.fit_intercept)[: len(coef)])
        sizes[sizes < _ROUNDING * np.sqrt(weighted_total(combination**2, sample.weights)[1])] = 0
        columns = separating_columns(sizes, 0)
        # With every row separated, any column can join in a little. The largest may need none of them.
        if len(columns) > 1 and np.count_nonzero(combination) == sample.count():
            alone = _native.core.multiply(sample.x.data, (coef * (sizes == sizes.max()))[:, None])[:, 0]
            if alone[combination > 0].min(initial=np.inf) > alone[combination < 0].max(initial=-np.inf):
                columns = columns[:1]
        self.combinations.append({names[j]: coef[j] for j in columns})
