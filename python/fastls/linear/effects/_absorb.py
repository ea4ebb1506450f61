"""Least squares with absorbed effects."""

from typing import Any

import numpy as np

from fastls import _native
from fastls._inputs import as_table
from fastls._output._warnings import warn
from fastls.linear.data._sample import Sample, take_keys
from fastls.linear.effects._effects import Effects
from fastls.linear.solving._solution import Solution


def solve_within(sample: Sample) -> tuple[Solution, Effects, Sample]:
    """The solution, its effects, and the rows less their effects, without the singletons."""
    factors = sample.keys["absorb"]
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
    x = sample.x.with_rows(found["values"][:, :p], len(found["values"]))
    within = Sample(x, as_table(found["values"][:, p:], "y"), weights, take_keys(sample.keys, kept))
    return Solution.of_rows(found, 0.0, False, sample.layout), effects, within
