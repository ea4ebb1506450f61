"""Robust errors of a Dask fit, from a second pass. Only each chunk's meat or its clusters' scores travel."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastls import _native
from fastls._inputs import Header, as_table, as_targets, as_weights
from fastls._inputs._header import header_of
from fastls._inputs._levels import relevelled
from fastls._inputs.keys._factors import as_factors, crossed
from fastls.linear._dask import add_chunks
from fastls.linear.results._fit import Fit, header_of_fit, inference_of, with_inference
from fastls.linear.results._inference import Doubles
from fastls.linear.robust._errors import Bread, Errors, check_clusters, corrected, from_cluster_sums
from fastls.linear.solving._gaps import complete_rows


@dataclass
class _Sums:
    """For each way of clustering and their intersection, each cluster's scores. Or the meat, under no key."""

    names: list[str]
    ways: list[dict[Any, Doubles]]

    def __radd__(self, other: Any) -> _Sums:
        return self

    def __add__(self, other: _Sums) -> _Sums:
        if not (self.ways and other.ways):
            return self if self.ways else other
        pairs = zip(self.ways, other.ways, strict=True)
        return _Sums(self.names, [a | b | {key: a[key] + b[key] for key in a if key in b} for a, b in pairs])


def check_dask_errors(errors: Errors, absorb: Any, missing_keys: bool) -> None:
    if absorb is not None or errors.kind in ("HC2", "HC3", "HAC"):
        what = "absorbed effects" if absorb is not None else f"{errors.kind} errors"
        raise ValueError(
            f"Dask input takes classical, HC0, HC1 and clustered errors, and no {what}: compute it first"
        )
    if missing_keys:
        raise ValueError(
            "with a Dask collection and cluster, drop the incomplete rows first, as with dropna()"
        )


def with_dask_errors(
    fit: Fit, errors: Errors, X: Any, y: Any, sample_weight: Any, cluster: Any, drop: bool
) -> Fit:
    bread = Bread.of(inference_of(fit), fit.coef.reshape(len(fit.coef), -1))
    header = header_of(len(fit.coef), fit.feature_names, header_of_fit(fit))
    gather = partial(_of_chunk, vars(header), bread.scores, drop)
    keys = (
        []
        if cluster is None
        else list(cluster)
        if isinstance(cluster, (list, tuple)) and hasattr(cluster[0], "shape")
        else [cluster]
    )
    total = add_chunks(gather, X, y, sample_weight, *keys)
    if cluster is None:
        return with_inference(fit, corrected(bread, errors, total.ways[0][None]))
    counts = {
        name + " " * j: len(way) for j, (name, way) in enumerate(zip(total.names, total.ways, strict=False))
    }
    sums = [np.array(list(way.values())) for way in total.ways]
    return with_inference(fit, from_cluster_sums(bread, counts, sums))


def _of_chunk(
    header: dict[str, Any],
    scores: _native.core.Scores,
    drop: bool,
    X: Any,
    y: Any,
    sample_weight: Any,
    *keys: Any,
) -> _Sums:
    x = as_table(X, "X", allow_empty=True, categorical=True)
    if drop:
        x, y, sample_weight, _ = complete_rows(x, y, sample_weight)
    if x.n_rows == 0:
        return _Sums([], [])
    weights = as_weights(sample_weight, x, allow_all_zero=True)
    rows = (relevelled(x, Header(**header)) if header["levels"] else x).data, as_targets(y, x).data, weights
    if not keys:
        return _Sums([], [{None: _native.core.meat(*rows, scores, 0, 0)}])
    clusters = [factor for each in keys for factor in as_factors(each, "cluster", x.n_rows, False)]
    check_clusters(clusters)
    ways = [*clusters, crossed(clusters)] if len(clusters) == 2 else clusters
    found = []
    for way, sums in zip(
        ways, _native.core.cluster_scores(*rows, scores, [each.data for each in ways]), strict=True
    ):
        counted = np.unique(way.codes if weights is None else way.codes[weights > 0])
        found.append(dict(zip(way.labels[counted].tolist(), sums[counted], strict=True)))
    return _Sums([each.name for each in clusters], found)
