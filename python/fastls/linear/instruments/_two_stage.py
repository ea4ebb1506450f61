"""Two-stage least squares."""

from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from fastls.linear.data._sample import Sample
from fastls.linear.formula._design import Design
from fastls.linear.inference._base import Inference
from fastls.linear.inference._bread import Bread
from fastls.linear.inference._estimate import classical_of, counted_rows, with_effects
from fastls.linear.inference._kinds import Unavailable
from fastls.linear.inference._options import CovarianceType
from fastls.linear.inference._robust import robust_inference
from fastls.linear.instruments._diagnostics import Diagnostics
from fastls.linear.instruments._stages import Stages
from fastls.linear.results._fit import Fit

_MOST_LISTED = 8


def two_stage(sample: Sample, design: Design, cov: CovarianceType) -> Fit:
    """The first columns of x are instrumented by the others and by `sample.extras["instruments"]`."""
    count, fit_intercept, slopes = design.n_instrumented, design.intercept, design.slopes
    instrumented, instruments = (sample.x.names or ())[:count], sample.extras["instruments"].names or ()
    if sample.n_targets > 1:
        raise ValueError("a formula with instruments takes one target: fit each by itself")
    if len(instruments) < count:
        raise ValueError(
            f"there are too few instruments: {_listed(instrumented)} need(s) at least {count}, besides the "
            f"controls, and the formula gives {_listed(instruments) or 'none'}"
        )
    sample, notes = counted_rows(sample, cov, slopes)
    stages = Stages(sample, count, fit_intercept, slopes)
    firsts = [stages.regress(partial(Stages.first, j=j), cov) for j in range(count)]
    if absorbed := _unidentified(firsts[0][1], instruments, slice(-len(instruments), None)):
        raise ValueError(
            f"the instrument(s) {absorbed} add nothing to the controls, the absorbed effects and the other "
            "instruments, so they cannot identify anything: leave them out, or find others"
        )
    rows, solution = stages.second([first for first, _ in firsts])
    inference = classical_of(rows, solution)
    inference.estimator = "Two-stage least squares"
    if unexplained := _unidentified(inference, instrumented, slice(count)):
        raise ValueError(
            f"the instrument(s) {_listed(instruments)} do not identify {unexplained}: beyond the controls, "
            "the absorbed effects and the other instrumented columns, they explain none of it"
        )
    if cov.kind != "classical":
        bread = Bread.of(inference, solution.coef).for_residuals(1)
        inference = robust_inference(bread, cov, rows, stages.refit, linear=False)

    diagnostics = Diagnostics(stages, cov, firsts, rows.sample.y, solution)
    solution, inference, effects, all_notes = with_effects(rows, solution, inference, notes)
    del rows
    first_stages = {}
    for j, name in enumerate(instrumented):
        first, errors, own_effects, own_notes = with_effects(stages.first(j), *firsts[j], notes)
        first_stages[name] = Fit(
            first.coef,
            first.intercept,
            errors,
            first.layout,
            own_effects,
            _first_design(design, j),
            own_notes,
        )
    all_notes.insert(
        0, f"Instrumented: {_listed(instrumented, False)}. Instruments: {_listed(instruments, False)}."
    )
    tests = diagnostics.tests(first_stages)
    return Fit(solution.coef, solution.intercept, inference, sample.layout, effects, design, all_notes, tests)


def _first_design(design: Design, j: int) -> Design:
    """Its target is instrumented column j, if each of those is a term of its own."""
    targets = [block for block in design.features if block not in design.first_stage]
    targets = targets[j : j + 1] if len(targets) == design.n_instrumented else targets
    return replace(design, features=design.first_stage, targets=targets, n_instrumented=0, first_stage=[])


def _unidentified(inference: Inference, names: tuple[str, ...], columns: slice) -> str:
    if isinstance(inference, Unavailable):
        raise ValueError(
            f"this fit can have no instruments: {inference.reason}. Absorb columns of many levels"
        )
    return _listed(tuple(compress(names, np.isnan(inference.unit_errors().coef[columns, 0]))))


def _listed(names: tuple[str, ...], quoted: bool = True) -> str:
    shown = ", ".join(repr(name) if quoted else name for name in names[:_MOST_LISTED])
    return shown + f" and {len(names) - _MOST_LISTED:,} more" * (len(names) > _MOST_LISTED)
