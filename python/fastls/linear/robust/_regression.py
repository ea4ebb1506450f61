"""Least squares with the errors and the absorbed effects that were asked for."""

from typing import Any

import numpy as np

from fastls import _native
from fastls._inputs import Table, with_reference_levels
from fastls._inputs.keys._factors import Factor
from fastls._output._warnings import warn
from fastls.linear.formula._design import Design
from fastls.linear.results._effects import Effects
from fastls.linear.results._fit import Fit
from fastls.linear.results._inference import Inference, inference_by
from fastls.linear.robust._errors import Bread, Errors, check_clusters, clustered_errors, robust_errors
from fastls.linear.solving._fitting import fit_of, fit_rows
from fastls.linear.solving._gaps import complete_rows, gaps_note, require_rows
from fastls.linear.solving._sample import Sample


def regress(
    x: Table,
    y: Any,
    sample_weight: Any,
    *,
    fit_intercept: bool,
    drop: bool,
    factors: list[Factor],
    clusters: list[Factor],
    errors: Errors,
    design: Design | None = None,
) -> Fit:
    check_clusters(clusters)
    if factors and errors.kind in ("HC2", "HC3"):
        raise ValueError(
            f"{errors.kind} needs each row's leverage, which absorbed effects hide: use HC1 or clusters"
        )
    n_rows = x.n_rows
    if drop:
        keyless = [each.codes < 0 for each in (*factors, *clusters) if each.codes.min(initial=0) < 0]
        x, y, sample_weight, kept = complete_rows(
            x, y, sample_weight, np.logical_or.reduce(keyless) if keyless else None
        )
        require_rows(x)
        factors, clusters = _taken(kept, factors, clusters)
    notes = gaps_note(n_rows - x.n_rows)
    sample = Sample.checked(x, y, sample_weight)
    sample = sample._replace(x=with_reference_levels(sample.x, fit_intercept or bool(factors)))

    found: _native.core.RowsFit
    if factors:
        found, effects, rows, kept = _absorb(sample, factors)
        factors, clusters = _taken(kept, factors, clusters)
        levels = ", ".join(
            f"{name} ({len(each):,})" for name, each in zip(effects.names, effects.labels, strict=True)
        )
        alone = sample.count() - found["rows"]
        notes = (
            f"Absorbed effects: {levels}.",
            *notes,
            *[f"{alone:,} singleton row(s) dropped."] * bool(alone),
        )
    else:
        found, effects, rows = fit_rows(sample, 0.0, fit_intercept), None, sample.data
    options = {"alpha": 0.0, "fit_intercept": fit_intercept and not factors, "known_rank": found["rank"]}
    inference: Inference = inference_by(found["method"], found["moments"], **options)
    if clusters:
        counts = [len(each) for each in effects.labels] if effects else []
        inference = clustered_errors(
            Bread.of(inference, found["coef"]), clusters, rows, list(zip(factors, counts, strict=True))
        )
    elif errors.kind != "classical":
        inference = robust_errors(
            Bread.of(inference, found["coef"]), errors, rows, effects.dof if effects else 0
        )
    return fit_of(sample, found, inference, found["rows"], effects=effects, design=design, notes=notes)


def _taken(rows: Any, factors: list[Factor], clusters: list[Factor]) -> tuple[list[Factor], list[Factor]]:
    return [each.take(rows) for each in factors], [each.take(rows) for each in clusters]


def _absorb(
    sample: Sample, factors: list[Factor]
) -> tuple["_native.core.Absorbed", Effects, tuple[Any, Any, Any], Any]:
    """The fit, its effects, the rows less their effects, and which rows those are, unless they are all."""
    with sample.naming_bad_cells():
        found = _native.core.absorb(*sample.data, [factor.data for factor in factors])
    if found["unconverged"]:
        from sklearn.exceptions import ConvergenceWarning

        warn(
            f"the absorbed effects did not converge: {found['unconverged']:.1e} of a column's norm is left, "
            "where 1e-11 was wanted. Few rows connect their levels",
            ConvergenceWarning,
        )
    coef, p = found["coef"], sample.x.n_columns

    def unexplained(columns: Any) -> Any:
        return columns[..., p:] - np.einsum("...j,jt->...t", columns[..., :p], coef)

    found["intercept"] = unexplained(found["means"]).tolist()
    labels = [
        factor.labels[weights > 0] for factor, (weights, _) in zip(factors, found["levels"], strict=True)
    ]
    values = [unexplained(each)[weights > 0] for weights, each in found["levels"]]
    effects = Effects(tuple(factor.name for factor in factors), labels, values, found["squares"][p:])
    kept = None if len(found["values"]) == sample.x.n_rows else found["kept"].view(bool)
    weights = sample.weights if sample.weights is None or kept is None else sample.weights[kept]
    return found, effects, (found["values"][:, :p], found["values"][:, p:], weights), kept
