"""Penalised fits of rows in memory or in Dask chunks, by the loop in cpp/linear/glm."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs import Doubles
from fastls._output._progress import Progress
from fastls.linear.data._sample import Sample
from fastls.linear.glm._family import Family, refuse_start

# The intercept of a class that has no weight. Its probability is exactly zero, and predictions stay finite.
_NEVER = -1e10
# A column takes part in a separation if its share is above this much of the largest.
_LEAST_SHARE = 1e-3
_MOST_NAMED = 8


class Problem(NamedTuple):
    """What one path fits.

    means: the mean of y, or each class's share. penalties: the pairs (l1, l2) that are added to the total
    loss. present: which of a multinomial's classes are fitted, if not all.
    """

    family: Family
    fit_intercept: bool
    means: Doubles
    penalties: Sequence[tuple[float, float]]
    present: NDArray[np.bool_] | None = None

    @classmethod
    def of_classes(
        cls,
        totals: Doubles,
        classes: NDArray[Any],
        fit_intercept: bool,
        penalties: Sequence[tuple[float, float]],
    ) -> Problem:
        """`totals` are the classes' weights."""
        present = totals > 0
        if present.sum() < 2:
            found = f"only one class, {classes[present].tolist()[0]!r:.60}," if present.any() else "no class"
            raise ValueError(
                f"a classifier needs two or more classes, but y has {found} in the rows of positive weight"
            )
        shares = totals / totals.sum()
        if len(totals) == 2:
            return cls(
                Family("binomial", "logit"), fit_intercept, np.minimum(shares[1:], 1 - 1e-15), penalties
            )
        if present.all() or not fit_intercept:
            return cls(Family("multinomial", "logit", 0, len(totals)), fit_intercept, shares, penalties)
        return cls(
            Family("multinomial", "logit", 0, int(present.sum())), True, shares[present], penalties, present
        )

    def targets(self, y: NDArray[Any]) -> NDArray[Any]:
        """With the classes that are fitted numbered from zero."""
        return y if self.present is None else np.maximum(self.present.cumsum() - 1, 0).take(y)

    def path(self, found: _native.core.GlmPath) -> Path:
        coef, steps, divergence = found
        if self.present is not None:
            fitted, coef = coef, np.zeros((*coef.shape[:2], len(self.present)))
            coef[:, -1] = _NEVER
            coef[..., self.present] = fitted
        return Path(
            coef[:, :-1], coef[:, -1], steps, np.abs(divergence).max(axis=1) if len(divergence) else None
        )


class Path(NamedTuple):
    """`coef` is fits x features x classes, where two classes count as one.

    divergence: if a fit has no optimum, the size of each feature's last step.
    """

    coef: Doubles
    intercept: Doubles
    steps: NDArray[np.intp]
    divergence: Doubles | None


def fit_paths(
    sample: Sample, jobs: Sequence[tuple[NDArray[Any], NDArray[Any] | None, Problem]]
) -> list[Path]:
    """A path for each target, weights and problem. Several share the threads, one path each."""
    given = [(problem.targets(y), weights, *problem[:4]) for y, weights, problem in jobs]
    try:
        with Progress("Fitting", None, "step") as progress:
            found = _native.core.glm_paths(sample.x.data, given, progress.advance)
    except _native.core.NotFinite:
        raise refuse_start(sample) from None
    return [job[2].path(each) for job, each in zip(jobs, found, strict=True)]


def separating_columns(sizes: Doubles, least: float = _LEAST_SHARE) -> list[int]:
    """Those whose part in a separating combination is more than rounding, the largest first."""
    order = np.argsort(-sizes, kind="stable")
    return list(order[sizes[order] > least * sizes.max(initial=0)])


def listed(columns: Sequence[int], names: Sequence[str] | None) -> str:
    shown = [repr(names[j]) if names else f"x{j}" for j in columns[:_MOST_NAMED]]
    return ", ".join(shown) + f" and {len(columns) - _MOST_NAMED:,} more" * (len(columns) > _MOST_NAMED)
