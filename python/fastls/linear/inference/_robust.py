"""Sandwich covariances of every kind, from a bread and the rows that give the scores.

The small-sample corrections are those of statsmodels for HC and HAC, and of pyfixest for clusters.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs import Doubles, Table
from fastls._inputs.keys._factors import Factor, crossed_codes
from fastls._output._warnings import warn
from fastls.linear.data._sample import columns_of
from fastls.linear.effects._absorb import Within, frequencies_of, less_effects
from fastls.linear.effects._factors import AbsorbedFactor, count_levels
from fastls.linear.inference._bread import Bread, Meat, Scores
from fastls.linear.inference._kinds import classical_inference
from fastls.linear.inference._options import CovarianceType
from fastls.linear.inference._sandwich import Sandwich
from fastls.linear.inference._serial import serial_meat

POWERS = {"HC2": 1, "HC3": 2}
# A coefficient depends on a direction that has more than this share of its classical variance.
_DEPENDS = 1e-10
# The jackknife builds at most this many indicator columns, or a gigabyte of them. Beyond that it refits.
_MOST_COLUMNS, _MOST_CELLS = 400, 2**27

# A refit with other weights: the intercept and the coefficients by target, NaN where not identified.
Refit: TypeAlias = Callable[[Doubles], Doubles]


class Errors(NamedTuple):
    """A meat, its name in a summary, its small-sample correction and the degrees of freedom of its tests."""

    name: str
    meat: Meat
    correction: float
    dof: float


def robust_inference(
    bread: Bread, cov: CovarianceType, rows: Within, refit: Refit, linear: bool = True
) -> Sandwich:
    """`linear` says that the fit is least squares on `rows`, so that the jackknife need not refit."""
    if "cluster" not in rows.sample.keys:
        return bread.sandwich(*robust_errors(bread, cov, rows))
    clusters = _Clusters.of(cov, rows)
    if cov.kind == "CRV3":
        return _jackknife(bread, rows, clusters, refit, linear)
    found = bread.sandwich(*_clustered_errors(bread, rows, clusters))
    if 2 in clusters.counts:
        # With two clusters, the scores of a contrast between them cancel, so its variance cannot be
        # estimated.
        way = clusters.ways[clusters.counts.index(2)]
        found = replace(found, lost=ever_lost(_leaving_out(way, rows, refit)))
    return warning_of_negatives(found, clusters.names, clusters.counts)


def robust_errors(bread: Bread, cov: CovarianceType, rows: Within) -> Errors:
    """For any kind but the jackknife."""
    sample, absorbed = rows.sample, rows.absorbed
    if "cluster" in sample.keys:
        return _clustered_errors(bread, rows, _Clusters.of(cov, rows))
    if cov.kind in ("HAC", "Driscoll-Kraay"):
        name, meat, periods = serial_meat(bread, cov, sample)
        free = bread.free_rows()
        return Errors(name, meat, bread.inference.n_rows / free, free if periods is None else periods - 1)
    power = POWERS.get(cov.kind, 0)
    scores = bread.scores(sample.data) if power else bread.sparse_scores(sample.data)
    leverages = absorbed.leverages() if absorbed and power else None
    sums = _native.core.independent_meat(scores.data, power, frequencies_of(sample), leverages)
    return independent_errors(bread, cov, scores.meat(sums))


def independent_errors(bread: Bread, cov: CovarianceType, meat: Meat) -> Errors:
    free = bread.free_rows()
    return Errors(
        f"robust, {cov.kind}", meat, (bread.inference.n_rows if cov.kind == "HC1" else free) / free, free
    )


class _Clusters(NamedTuple):
    """ways: the cluster variables. counts: the clusters of each. nested: the absorbed factors that are nested
    in clusters. absorbed: the fixed effects that count as parameters in the small-sample correction.
    """

    ways: list[Factor]
    counts: list[int]
    nested: list[int]
    absorbed: int

    @classmethod
    def of(cls, cov: CovarianceType, rows: Within) -> _Clusters:
        ways, weights = rows.sample.keys["cluster"], rows.sample.weights
        cov.check_ways(len(ways))
        counts = [
            rows.absorbed.count_levels(way) if rows.absorbed else count_levels(way, weights) for way in ways
        ]
        require_clusters([way.name for way in ways], counts)
        nested = rows.absorbed.nested_in(ways) if rows.absorbed else []
        return cls(ways, counts, nested, rows.absorbed.dof_beyond(nested) if rows.absorbed else 0)

    @property
    def names(self) -> list[str]:
        return [way.name for way in self.ways]


def require_clusters(names: Sequence[str], counts: Sequence[int]) -> None:
    if min(counts) < 2:
        name = names[int(np.argmin(counts))]
        raise ValueError(f"clustered errors need two or more clusters, and {name!r} has only one")


def intersections(count: int) -> list[tuple[int, ...]]:
    """The ways of clustering one by one, then in pairs, and so on."""
    return [each for size in range(1, count + 1) for each in combinations(range(count), size)]


def _clustered_errors(bread: Bread, rows: Within, clusters: _Clusters) -> Errors:
    codes = [way.data for way in clusters.ways]
    for chosen in intersections(len(codes))[len(codes) :]:
        firsts, cells = crossed_codes([clusters.ways[j] for j in chosen])
        codes.append((cells, len(firsts)))
    scores = bread.sparse_scores(rows.sample.data)
    # A cluster for each row needs no table of sums.
    summed = [j for j, (each, count) in enumerate(codes) if j < len(clusters.ways) or count < len(each)]
    sums = dict(
        zip(summed, _native.core.cluster_scores(scores.data, [codes[j] for j in summed]), strict=True)
    )
    meats = [
        _native.core.meat_of_sums(sums[j], None, 0)
        if j in sums
        else _native.core.independent_meat(scores.data, 0, None, None)
        for j in range(len(codes))
    ]
    return from_cluster_meats(bread, scores, meats, clusters.names, clusters.counts, clusters.absorbed)


def from_cluster_meats(
    bread: Bread, scores: Scores, meats: list[Doubles], names: list[str], counts: list[int], absorbed: int = 0
) -> Errors:
    """By inclusion and exclusion over the `intersections` (Cameron, Gelbach and Miller, 2011)."""
    signs = [1 if len(each) % 2 else -1 for each in intersections(len(names))]
    meat = scores.meat(np.einsum("w,wtij->tij", signs, meats))
    meat = meat._replace(cancellation=meat.cancellation + len(meats) - 1)
    ways = " and ".join(f"{name} ({count:,})" for name, count in zip(names, counts, strict=True))
    return Errors(f"clustered by {ways}", meat, _correction(bread, min(counts), absorbed), min(counts) - 1)


def _correction(bread: Bread, clusters: int, absorbed: int) -> float:
    return float((bread.inference.n_rows - 1) / bread.free_rows(absorbed) * clusters / (clusters - 1))


def warning_of_negatives(found: Sandwich, names: list[str], counts: list[int]) -> Sandwich:
    if len(names) > 1 and (negative := int(found.negative().any(axis=1).sum())):
        warn(
            f"{'two' if len(names) == 2 else 'three'}-way clustering gives {negative} coefficient(s) a "
            "negative variance, so their errors are NaN. That happens with few clusters: cluster by "
            f"{names[int(np.argmin(counts))]!r} alone"
        )
    return found


def _jackknife(bread: Bread, rows: Within, clusters: _Clusters, refit: Refit, linear: bool) -> Sandwich:
    """CRV3. Effects nested in clusters stay absorbed. Others change when a cluster is left out, so they
    become indicator columns, or the model is refitted.
    """
    factors = rows.absorbed.factors if rows.absorbed else []
    others = [each for f, each in enumerate(factors) if f not in clusters.nested]
    columns = sum(len(each.factor.labels) for each in others)
    most = min(_MOST_COLUMNS, _MOST_CELLS // rows.sample.x.n_rows, 2 * clusters.counts[0])
    if not linear or any(each.variables for each in others) or columns > most:
        return _by_refits(bread, rows, clusters, refit)
    wide, count = bread, len(bread.covariance.basis)
    if others:
        rows = _with_indicators(rows, [each.factor for each in others], [factors[f] for f in clusters.nested])
        solution = rows.solve()
        wide = Bread.of(classical_inference(solution), solution.coef)
    sums = _native.core.jackknife_meat(wide.scores(rows.sample.data).data, clusters.ways[0].data)
    unit = wide.covariance._replace(basis=wide.covariance.basis[:count], means=bread.covariance.means)
    lost = unit._replace(meat=sums[-1]).raw_variances() > _DEPENDS * unit.raw_variances()
    return replace(_as_jackknife(bread, clusters, sums[:-1], lost), basis=unit.basis)


def _with_indicators(rows: Within, fitted: list[Factor], absorbed: list[AbsorbedFactor]) -> Within:
    """The same model, with some of its factors as further columns."""
    x = rows.sample.x
    levels = [(each.codes, np.arange(len(each.labels), dtype=np.int32), len(each.labels)) for each in fitted]
    wide = Table.of_columns("X", [*columns_of(x), *levels], x.n_rows, None)
    sample = rows.sample._replace(x=wide)
    found = (
        less_effects(sample, absorbed)
        if absorbed
        else Within(sample, False, rounding=np.zeros(wide.n_columns))
    )
    assert found.rounding is not None
    found.rounding[: x.n_columns] = rows.rounding
    return found


def _by_refits(bread: Bread, rows: Within, clusters: _Clusters, refit: Refit) -> Sandwich:
    weights = rows.sample.weights
    whole = refit(np.ones(rows.sample.x.n_rows) if weights is None else weights)
    changes = _leaving_out(clusters.ways[0], rows, refit) - whole
    # In units of the classical errors, which then serve as the basis.
    units = np.nan_to_num(bread.inference.unit_errors().stacked()[:, 0])
    scaled = np.nan_to_num(changes) / np.where(units > 0, units, np.inf)[:, None]
    sums = _native.core.meat_of_sums(scaled.swapaxes(1, 2), None, 0)
    found = _as_jackknife(bread, clusters, sums, ever_lost(changes))
    return replace(found, basis=np.diag(units), means=np.zeros(len(units) - 1))


def _as_jackknife(bread: Bread, clusters: _Clusters, sums: Doubles, lost: NDArray[np.bool_]) -> Sandwich:
    [name], [count] = clusters.names, clusters.counts
    correction = _correction(bread, count, clusters.absorbed)
    return replace(
        bread.sandwich(f"jackknife (CRV3) by {name} ({count:,})", Meat(sums), correction, count - 1),
        lost=lost,
    )


def ever_lost(fits: Doubles) -> NDArray[np.bool_]:
    return np.asarray(np.isnan(fits).any(axis=(0, 2)))


def _leaving_out(way: Factor, rows: Within, refit: Refit) -> Doubles:
    """The fits without each cluster in turn."""
    weights = 1.0 if rows.sample.weights is None else rows.sample.weights
    present = np.flatnonzero(np.bincount(way.codes, rows.sample.weights))
    return np.array([refit(np.where(way.codes == each, 0.0, weights)) for each in present])
