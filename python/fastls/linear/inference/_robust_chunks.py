"""Robust errors of a Dask fit, from a second pass. Only each chunk's meat or its clusters' scores travel."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fastls import _native
from fastls._inputs import Doubles, Header
from fastls._inputs._levels import relevelled
from fastls._inputs.keys._factors import crossed
from fastls.linear.data._sample import Sample
from fastls.linear.data._sums import Sums
from fastls.linear.inference._base import Inference
from fastls.linear.inference._bread import Bread, Meat
from fastls.linear.inference._estimate import identified_values
from fastls.linear.inference._kinds import classical_inference
from fastls.linear.inference._options import CovarianceType
from fastls.linear.inference._robust import (
    ever_lost,
    from_cluster_meats,
    independent_errors,
    intersections,
    require_clusters,
    warning_of_negatives,
)
from fastls.linear.inference._sandwich import Sandwich
from fastls.linear.solving._solution import Solution, solve

if TYPE_CHECKING:
    from fastls.linear.data._chunks import Chunks


@dataclass
class _Sums:
    """{cluster: summed scores} for each way of clustering and each intersection, or else {None: meat}."""

    names: list[str]
    ways: list[dict[Any, Doubles]]

    def __add__(self, other: _Sums) -> _Sums:
        if not (self.ways and other.ways):
            return self if self.ways else other
        pairs = zip(self.ways, other.ways, strict=True)
        return _Sums(self.names, [a | b | {key: a[key] + b[key] for key in a if key in b} for a, b in pairs])


def check_chunked(cov: CovarianceType, absorbs: bool) -> None:
    if absorbs or cov.kind not in ("classical", "HC0", "HC1", "cluster"):
        what = "absorbed effects" if absorbs else f"{cov.kind} errors"
        raise ValueError(
            f"Dask input takes classical, HC0, HC1 and clustered errors, and no {what}: compute it first"
        )


def robust_inference_of_chunks(
    classical: Inference, solution: Solution, cov: CovarianceType, chunks: Chunks, fit_intercept: bool
) -> Sandwich:
    bread = Bread.of(classical, solution.coef)
    total = chunks.reduce(partial(_of_chunk, solution.layout.header, cov, bread.scores(()).data))
    if cov.kind != "cluster":
        return bread.sandwich(*independent_errors(bread, cov, Meat(total.ways[0][None])))
    names, counts = total.names, [len(way) for way in total.ways[: len(total.names)]]
    require_clusters(names, counts)
    meats = [_native.core.meat_of_sums(np.array(list(way.values())), None, 0) for way in total.ways]
    found = bread.sandwich(*from_cluster_meats(bread, bread.scores(()), meats, names, counts))
    if 2 in counts:
        # As in memory, a coefficient has a variance only if each of two clusters identifies it alone.
        way, header, fits = counts.index(2), solution.layout.header, []
        for label in total.ways[way]:
            sums = chunks.reduce(partial(_sums_of_cluster, way, label))
            alone = solve(sums.with_header(header) if header else sums, 0.0, fit_intercept)
            fits.append(identified_values(alone, classical_inference(alone)))
        found = replace(found, lost=ever_lost(np.array(fits)))
    return warning_of_negatives(found, names, counts)


def _sums_of_cluster(way: int, label: Any, chunk: Sample) -> Sums:
    if chunk.x.n_rows == 0:
        return Sums.of(chunk)
    clusters = crossed([chunk.keys["cluster"][way]])
    inside = np.array([each == label for each in clusters.labels.tolist()])[clusters.codes]
    return Sums.of(
        chunk._replace(weights=np.where(inside, 1.0 if chunk.weights is None else chunk.weights, 0.0))
    )


def _of_chunk(header: Header | None, cov: CovarianceType, bread: _native.core.Scores, chunk: Sample) -> _Sums:
    if chunk.x.n_rows == 0:
        return _Sums([], [])
    x, weights = relevelled(chunk.x, header) if header and header.levels else chunk.x, chunk.weights
    scores = x.data, chunk.y.data, weights, *bread
    if "cluster" not in chunk.keys:
        return _Sums([], [{None: _native.core.independent_meat(scores, 0, None, None)}])
    cov.check_ways(len(clusters := chunk.keys["cluster"]))
    ways = [crossed([clusters[j] for j in chosen]) for chosen in intersections(len(clusters))]
    found = []
    for way, sums in zip(
        ways, _native.core.cluster_scores(scores, [each.data for each in ways]), strict=True
    ):
        counted = np.unique(way.codes if weights is None else way.codes[weights > 0])
        found.append(dict(zip(way.labels[counted].tolist(), sums[counted], strict=True)))
    return _Sums([each.name for each in clusters], found)
