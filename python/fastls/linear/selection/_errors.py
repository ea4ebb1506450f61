"""The errors of ridge fits on some rows: in float64 with a bound on its rounding, or exactly."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastls import _native
from fastls._inputs import Doubles
from fastls._inputs._parts import Positions, blocks_of
from fastls.linear.data._sample import Sample
from fastls.linear.solving._problem import Centre, Primal
from fastls.linear.solving._spectrum import Spectrum

# Leaves the filters eight digits.
AMPLIFICATION = 1e8
# Nothing bounds the dual's rounding afterwards, so its filters keep ten digits.
DUAL_AMPLIFICATION = 1e6
# The share of the errors that rounding may reach, which leaves a score six digits.
TOLERANCE = 2e-7
ROUNDOFF = 2.0**-53


class Errors:
    """Σ w e² as fits × targets and, if asked for, each e as fits × rows × targets."""

    def __init__(self, fits: int, rows: int, targets: int, keep: bool) -> None:
        self.squares = np.zeros((fits, targets))
        self.each = np.zeros((fits, rows, targets)) if keep else None

    def add(self, which: Positions, rows: Positions, squares: Doubles, each: Doubles | None) -> None:
        self.squares[which] += squares
        if self.each is not None:
            self.each[np.ix_(which, rows)] = each


class Rounding(NamedTuple):
    """The errors of a spectrum's fits: in a leverage, and in the norm of each target's fitted values."""

    leverage: Doubles
    fitted: Doubles

    @classmethod
    def of(cls, problem: Primal, spectrum: Spectrum, loadings: Doubles) -> "Rounding":
        norms, p = np.sqrt(problem.moments.squares(problem.fit_intercept)), len(spectrum.basis)
        scaled, y = spectrum.basis * norms[:p, None], norms[p + 1 :]
        condition = np.sqrt(np.einsum("jr,jr->j", scaled, scaled).max())
        terms = np.maximum(np.hypot.reduce(_native.core.multiply(scaled, loadings)), y)
        amplified = np.minimum(1 / spectrum.filters[:, -1], AMPLIFICATION)
        return cls(
            ROUNDOFF * (condition + amplified), ROUNDOFF * (condition * terms + amplified[:, None] * y)
        )


def measure(
    sample: Sample,
    centre: Centre,
    basis: Doubles,
    filters: Doubles,
    loadings: Doubles,
    keep: bool,
    left_out: tuple[float, Doubles] | None = None,
) -> tuple[Doubles, Sequence[int], Doubles]:
    """See cpp/linear/selection/held_out.hpp. `left_out` is its level and its least slacks."""
    p = len(basis)
    with_ones = np.vstack([basis, -np.einsum("j,jr->r", centre.rest[:p], basis)])
    return _native.core.held_out(
        *sample.data, centre.shift, with_ones, filters, loadings, centre.rest[p + 1 :], left_out, keep
    )


def add_rows(
    errors: Errors, which: Positions, sample: Sample, rows: Positions, centre: Centre, *factors: Doubles
) -> None:
    """Measure the fits with this basis, filters and loadings on each of the rows."""
    basis, filters, loadings = factors
    first = 0
    for block in sample.blocks(rows):
        squares, _, each = measure(block, centre, basis, filters, loadings, errors.each is not None)
        errors.add(which, first + np.arange(block.x.n_rows), squares, each)
        first += block.x.n_rows


def exact_errors(
    problem: Primal, alphas: Doubles, sample: Sample, rows: Positions, *, left_out: bool
) -> Iterator[tuple[Positions, Doubles, Doubles]]:
    """For each block of the rows: its places among them, its weights and its errors."""
    moments = problem.exact_moments()
    for places in blocks_of(np.arange(len(rows)), len(alphas) * sample.y.n_columns):
        block = sample.take(rows[places])
        each = _native.core.exact_errors(*block.data, moments, alphas, problem.fit_intercept, left_out)
        yield places, sample.weights_at(rows[places]), each
