"""Least squares of rows in memory, with absorbed effects and any kind of errors."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastls import _native
from fastls._inputs import Doubles
from fastls.linear.data._sample import Sample
from fastls.linear.effects._absorb import Within, frequencies_of, within, without_singletons
from fastls.linear.effects._effects import Effects, LevelErrors
from fastls.linear.effects._factors import Slopes
from fastls.linear.inference._base import Inference, positive_or_nan
from fastls.linear.inference._bread import Bread
from fastls.linear.inference._kinds import Classical, classical_inference
from fastls.linear.inference._options import CovarianceType
from fastls.linear.inference._robust import POWERS, Refit, robust_inference
from fastls.linear.solving._solution import Solution


class Estimate(NamedTuple):
    """`notes` are lines for the summary."""

    solution: Solution
    inference: Inference
    effects: Effects | None
    notes: list[str]


def estimate(sample: Sample, fit_intercept: bool, cov: CovarianceType, slopes: Slopes = ()) -> Estimate:
    """Drop singletons, absorb, solve and infer. The columns are fitted as they are."""
    sample, notes = counted_rows(sample, cov, slopes)

    def refit(weights: Doubles) -> Doubles:
        rows = within(sample._replace(weights=weights), fit_intercept, slopes)
        solution = rows.solve()
        return identified_values(solution, classical_of(rows, solution))

    rows = within(sample, fit_intercept, slopes)
    solution = rows.solve()
    inference = infer(rows, solution, cov, refit)
    found = with_effects(rows, solution, inference, notes)
    if found.effects and isinstance(inference, Classical):
        found.effects.errors = _level_errors(rows, solution, inference, cov)
    return found


def counted_rows(sample: Sample, cov: CovarianceType, slopes: Slopes) -> tuple[Sample, list[str]]:
    """The sample without singletons, with frequencies folded into its weights, and notes for the summary."""
    absorbed, notes = sample.keys.get("absorb", ()), []
    if (
        len(absorbed) + bool(slopes and not any(constant for constant, _ in slopes)) > 1
        and cov.kind in POWERS
    ):
        raise ValueError(
            f"{cov.kind} needs each row's leverage, which several absorbed factors hide: use HC1 or "
            "clusters, or fit all but one as categorical columns"
        )
    if absorbed and cov.kind == "HAC" and "time" not in sample.keys:
        raise ValueError(
            "cov='HAC' with absorbed effects cannot tell which rows follow each other: give time, the "
            "column of each row's period, and for a panel also entity, the column of its series"
        )
    if (frequencies := frequencies_of(sample)) is not None:
        if (wrong := np.flatnonzero((frequencies < 0) | (frequencies != np.rint(frequencies)))).size:
            raise ValueError(
                f"frequency counts equal rows, so it cannot be {frequencies[wrong[0]]:g}, as in row "
                f"{sample.position(wrong[0])}. Other weights are sample_weight"
            )
        sample = sample._replace(
            weights=frequencies if sample.weights is None else frequencies * sample.weights
        )
        notes.append("Each row counts as many times as its frequency.")
    elif sample.weights is not None:
        sample = sample._replace(weights=np.ascontiguousarray(sample.weights, np.float64))
    sample, singletons = without_singletons(sample, slopes)
    return sample, notes + [f"{singletons:,} singleton row(s) dropped."] * bool(singletons)


def classical_of(rows: Within, solution: Solution) -> Inference:
    sample = rows.sample
    if (frequencies := frequencies_of(sample)) is not None:
        solution = solution._replace(n_rows=int(frequencies[sample.counted()].sum()))
    dof = rows.absorbed.dof if rows.absorbed else 0
    squares = None if rows.squares is None else rows.squares[len(solution.coef) :]
    return classical_inference(solution, absorbed_dof=dof, overall_squares=squares)


def infer(rows: Within, solution: Solution, cov: CovarianceType, refit: Refit) -> Inference:
    classical = classical_of(rows, solution)
    if cov.kind == "classical":
        return classical
    return robust_inference(Bread.of(classical, solution.coef), cov, rows, refit)


def identified_values(solution: Solution, inference: Inference) -> Doubles:
    """The intercept and then the coefficients, by target, with NaN for what is not identified."""
    values = np.vstack([solution.intercept, solution.coef])
    if not isinstance(inference, Classical):
        return np.full_like(values, np.nan)
    return np.where(np.isnan(inference.unit_errors().stacked()), np.nan, values)


def with_effects(rows: Within, solution: Solution, inference: Inference, notes: list[str]) -> Estimate:
    solution, effects = rows.with_effects(solution)
    return Estimate(solution, inference, effects, [effects.describe(), *notes] if effects else notes)


def _level_errors(
    rows: Within, solution: Solution, inference: Classical, cov: CovarianceType
) -> LevelErrors | None:
    """Standard errors of the fixed effects. They are known for one factor without slopes, under independent
    noise, where each effect comes from a plain mean of y.
    """
    absorbed, sample, (p, k) = rows.absorbed, rows.sample, solution.coef.shape
    assert absorbed is not None
    assert rows.removed is not None
    if (
        len(absorbed.factors) > 1
        or absorbed.factors[0].variables
        or not (cov.kind == "classical" or cov.kind[:2] == "HC")
    ):
        return None
    seen = absorbed.seen(0)
    means, totals = rows.removed[0][seen, 0, :p], absorbed.squares[0][seen]
    if cov.kind == "classical":
        return LevelErrors(means=means, variances=inference.scale() ** 2 / totals, covariances=None)

    # Each row adds v = (w e)^2 / f, corrected as in the meat. Its level's variance is sum(v) / W^2, and the
    # covariance with the coefficients is (X'WX)^-1 sum(v x) / W.
    x, root = sample.x.to_numpy(), inference.covariances()[0].basis[1:]
    weights, frequencies = sample.weights, frequencies_of(sample)
    each = np.reshape(
        (1.0 if weights is None else weights) / (1.0 if frequencies is None else frequencies), (-1, 1)
    )
    squares = each * (sample.y.to_numpy() - _native.core.multiply(x, solution.coef)) ** 2
    if power := POWERS.get(cov.kind, 0):
        u = _native.core.multiply(x, root)
        squares /= (1 - each * (absorbed.leverages() + np.einsum("ir,ir->i", u, u))[:, None]) ** power
    elif cov.kind == "HC1":
        squares *= inference.n_rows / positive_or_nan(inference.residual_dof())
    basis = np.zeros((p + 1, p + 1))
    basis[:p, :p], basis[p, p] = _native.core.multiply(root, np.ascontiguousarray(root.T)), 1
    scores: _native.core.Scores = x, squares, weights, np.zeros(p + 1 + k), np.zeros((p + 1, k)), [], basis
    sums = _native.core.cluster_scores(scores, [absorbed.factors[0].factor.data])[0][seen] / totals[..., None]
    return LevelErrors(means=means, variances=sums[..., p] / totals, covariances=sums[..., :p])
