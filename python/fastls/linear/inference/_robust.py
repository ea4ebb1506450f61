"""Sandwich covariances. Symbols as in cpp/linear/inference/sandwich.hpp.

The small-sample corrections are those of statsmodels for HC and HAC, and of pyfixest for clusters.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs import Doubles, as_choice, as_count
from fastls._inputs.keys._factors import Factor, crossed_codes
from fastls._output._warnings import warn
from fastls.linear.data._sample import Sample
from fastls.linear.effects._effects import Effects
from fastls.linear.inference._base import Inference
from fastls.linear.inference._covariance import Covariance
from fastls.linear.inference._kinds import Classical, Unavailable
from fastls.linear.inference._sandwich import Sandwich
from fastls.linear.solving._solution import Solution

_KINDS = ("classical", "HC0", "HC1", "HC2", "HC3", "HAC")
_POWERS = {"HC2": 1, "HC3": 2}
# Rows that nearly always show that a factor is not nested in a cluster.
_FIRST_ROWS = 4096


class CovarianceType(NamedTuple):
    """The standard errors that were asked for: one of `_KINDS`, or "cluster"."""

    kind: str
    lags: int = 0

    @classmethod
    def checked(cls, cov: Any, cluster: Any, lags: Any) -> CovarianceType:
        if cov is None and cluster is None and lags is None:
            return CLASSICAL
        usual = "classical" if lags is None else "HAC"
        kind = usual if cov is None else as_choice(cov, "cov", _KINDS)
        if cluster is not None and (cov is not None or lags is not None):
            raise ValueError("cluster chooses the errors by itself: leave out cov and lags")
        if (kind == "HAC") != (lags is not None):
            raise ValueError(
                "cov='HAC' and lags go together: lags is the longest one that Newey-West errors allow for"
            )
        return cls(
            "cluster" if cluster is not None else kind,
            0 if lags is None else as_count(lags, "lags", minimum=0),
        )


CLASSICAL = CovarianceType("classical")


class Bread(NamedTuple):
    """A classical inference, its covariance for a noise of 1, and what kernels need for the scores."""

    inference: Classical
    covariance: Covariance
    scores: _native.core.Scores

    @classmethod
    def of(cls, inference: Inference, coef: Doubles) -> Bread:
        if isinstance(inference, Unavailable):
            raise ValueError(
                f"this fit can have no robust errors: {inference.reason}. Absorb columns of many levels"
            )
        assert isinstance(inference, Classical)
        covariance, p = inference.classical_covariances(np.ones(coef.shape[1]))[0], len(coef)
        shift, rest = inference.moments.centres(inference.fit_intercept)
        slopes = covariance.basis[1:]
        basis = np.vstack([slopes, covariance.basis[0] - np.einsum("j,jr->r", rest[:p], slopes)])
        fitted = np.vstack([coef, rest[p + 1 :] - np.einsum("j,jt->t", rest[:p], coef)])
        return cls(inference, covariance, (shift, basis, fitted))

    def free_rows(self, absorbed: int = 0) -> float:
        """The rows less the parameters. NaN if none is left."""
        free = self.inference.moments.rows - self.inference.rank() - self.inference.fit_intercept - absorbed
        return free if free > 0 else np.nan

    def sandwich(self, name: str, meat: Doubles, dof: float) -> Sandwich:
        classical = self.inference
        return Sandwich(
            alpha=0.0,
            fit_intercept=classical.fit_intercept,
            n_rows=classical.n_rows,
            known_rank=classical.rank(),
            rss=classical.rss,
            absorbed_dof=classical.absorbed_dof,
            overall_squares=classical.overall_squares,
            moments=classical.moments,
            name=name,
            basis=self.covariance.basis,
            means=self.covariance.means,
            meat=meat,
            dof=dof,
            unit=tuple(classical.unit_errors()),
        )


def robust_inference(
    classical: Inference, solution: Solution, cov: CovarianceType, sample: Sample, effects: Effects | None
) -> Sandwich:
    """With effects, `sample` has the rows less their effects."""
    bread = Bread.of(classical, solution.coef)
    if cov.kind != "cluster":
        return robust_errors(bread, cov, sample.data, classical.absorbed_dof)
    check_clusters(sample.keys["cluster"])
    absorbed = list(zip(sample.keys["absorb"], map(len, effects.labels), strict=True)) if effects else []
    return clustered_errors(bread, sample.keys["cluster"], sample.data, absorbed)


def robust_errors(
    bread: Bread, errors: CovarianceType, rows: tuple[Any, Any, Any], absorbed: int
) -> Sandwich:
    """HC or HAC errors, where the effects have `absorbed` parameters."""
    if errors.lags >= (n := bread.inference.moments.rows):
        raise ValueError(f"lags must be below the {n} rows of the fit, not {errors.lags}")
    meat = _native.core.meat(*rows, bread.scores, _POWERS.get(errors.kind, 0), errors.lags)
    return corrected(bread, errors, meat, absorbed)


def corrected(bread: Bread, errors: CovarianceType, meat: Doubles, absorbed: int = 0) -> Sandwich:
    n, free = bread.inference.moments.rows, bread.free_rows(absorbed)
    name = f"Newey-West, {errors.lags} lags" if errors.kind == "HAC" else f"robust, {errors.kind}"
    return bread.sandwich(name, meat * (n if errors.kind in ("HC1", "HAC") else free) / free, free)


def check_clusters(clusters: list[Factor]) -> None:
    if len(clusters) > 2:
        raise ValueError(f"cluster takes one or two key columns, not {len(clusters)}")


def clustered_errors(
    bread: Bread, clusters: list[Factor], rows: tuple[Any, Any, Any], effects: list[tuple[Factor, int]]
) -> Sandwich:
    """`effects` are the absorbed factors, each with its number of fitted levels."""
    codes = [cluster.data for cluster in clusters]
    if len(clusters) == 2:
        firsts, both = crossed_codes(clusters)
        codes.append((both, len(firsts)))
    counted: Any = slice(None) if rows[2] is None else rows[2] > 0
    counts = {
        each.name + " " * j: int(np.count_nonzero(np.bincount(each.codes[counted])))
        for j, each in enumerate(clusters)
    }
    # The effects within a cluster take nothing from the variation between clusters.
    free = [
        count - 1 for effect, count in effects if not any(_is_nested(effect, each.codes) for each in clusters)
    ]
    sums = _native.core.cluster_scores(*rows, bread.scores, codes)
    return from_cluster_sums(bread, counts, sums, bool(effects) + sum(free))


def _is_nested(effect: Factor, clusters: NDArray[np.int32]) -> bool:
    cluster_of = np.empty(len(effect.labels), np.int32)
    for rows in () if effect.codes is clusters else (slice(_FIRST_ROWS), slice(None)):
        cluster_of[effect.codes[rows]] = clusters[rows]
        if not np.array_equal(cluster_of[effect.codes[rows]], clusters[rows]):
            return False
    return True


def from_cluster_sums(
    bread: Bread, counts: dict[str, int], sums: list[Doubles], absorbed: int = 0
) -> Sandwich:
    """With two ways, the third sums are those of their intersection, which both have counted."""
    name, fewest = min(counts.items(), key=lambda each: each[1])
    if fewest < 2:
        raise ValueError(f"clustered errors need two or more clusters, and {name.strip()!r} has only one")
    meats = [[_native.core.multiply(each[:, t].T, each[:, t]) for t in range(each.shape[1])] for each in sums]
    meat = np.tensordot((1, 1, -1)[: len(sums)], meats, 1)
    factor = (bread.inference.moments.rows - 1) / bread.free_rows(absorbed) * fewest / (fewest - 1)
    ways = " and ".join(f"{name.strip()} ({count:,})" for name, count in counts.items())
    found = bread.sandwich(f"clustered by {ways}", meat * factor, fewest - 1)
    if len(counts) == 2 and (negative := int(found.negative().any(axis=1).sum())):
        warn(
            f"two-way clustering gives {negative} coefficient(s) a negative variance, so their errors are "
            f"NaN. That happens with few clusters: cluster by {name.strip()!r} alone"
        )
    return found
