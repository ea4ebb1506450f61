"""The errors of linear fits on held-out rows: in float64 with a bound on its rounding, or exactly."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastls import _native
from fastls._inputs import Doubles, Table
from fastls._inputs._parts import Positions, blocks_of, take_rows
from fastls.linear.data._sample import Sample, columns_of
from fastls.linear.results._predict import fitted_values
from fastls.linear.solving._problem import Centre, FromMoments
from fastls.linear.solving._spectrum import Spectrum

# The most that a spectrum's shrinkage factors may amplify rounding. This leaves them eight digits.
AMPLIFICATION = 1e8
# Nothing bounds the dual's rounding afterwards, so its factors keep ten digits.
DUAL_AMPLIFICATION = 1e6
# The share of the errors that rounding may reach, which leaves a score six digits.
TOLERANCE = 2e-7
_ROUNDOFF = 2.0**-53


class Residuals:
    """Σ w e² as fits × targets and, if they are to be kept, each e as fits × rows × targets."""

    def __init__(self, fits: int, rows: int, targets: int, keep: bool) -> None:
        self.squares = np.zeros((fits, targets))
        self.each = np.zeros((fits, rows, targets)) if keep else None

    def add(self, which: Positions, rows: Positions, squares: Doubles, each: Doubles | None) -> None:
        self.squares[which] += squares
        if self.each is not None:
            self.each[np.ix_(which, rows)] = each


class HeldOut(NamedTuple):
    """A fold's test rows: their positions in a sample, their moments, or both."""

    sample: Sample | None
    rows: Positions
    moments: _native.core.Moments | None = None

    @classmethod
    def of_moments(cls, moments: _native.core.Moments) -> HeldOut:
        return cls(None, np.arange(0), moments)

    @property
    def in_memory(self) -> Sample:
        assert self.sample is not None
        return self.sample

    @property
    def n_rows(self) -> int:
        return self.moments.rows if self.moments else len(self.rows)

    @property
    def weight(self) -> float:
        return self.moments.weight if self.moments else float(self.in_memory.weights_at(self.rows).sum())

    def target_moments(self) -> _native.core.Moments:
        """Moments that give the targets' means and variances."""
        if self.moments:
            return self.moments
        y, weights = take_rows(self.in_memory.y, self.rows), self.in_memory.weights_at(self.rows)
        return _native.core.gather_moments(np.broadcast_to(0.0, y.n_rows), y.data, weights, False)

    def squares_from_moments(self, coef: Doubles, centre: Centre) -> Doubles | None:
        """Σ w e² of fits × features × targets coefficients, or None if the rows must be read for it."""
        if not self.moments:
            return None
        return _native.core.squares_on_moments(self.moments, coef, *centre, self.sample is None)

    def squares(self, coef: Doubles, centre: Centre) -> Doubles:
        """The same, by the moments or the rows. Centring each row keeps offsets from costing digits."""
        if (squares := self.squares_from_moments(coef, centre)) is not None:
            return squares
        (fits, p, _), columns = coef.shape, []
        for t, y in enumerate(columns_of(self.in_memory.y)):
            errors, own = Residuals(fits, 0, 1, keep=False), np.r_[: p + 1, p + 1 + t]
            test = HeldOut(self.in_memory._replace(y=Table("y", y, y.shape)), self.rows)
            factors = coef[..., t].T.copy(), np.eye(fits), np.ones((fits, 1))
            test.add_errors(errors, np.arange(fits), Centre(centre.shift[own], centre.rest[own]), *factors)
            columns.append(errors.squares)
        return np.hstack(columns)

    def add_errors(self, errors: Residuals, which: Positions, centre: Centre, *factors: Doubles) -> None:
        """Add those of the fits with this basis, filters and loadings, from the rows."""
        basis, filters, loadings = factors
        first = 0
        for block in self.in_memory.blocks(self.rows):
            squares, _, each = measure(block, centre, basis, filters, loadings, errors.each is not None)
            errors.add(which, first + np.arange(block.x.n_rows), squares, each)
            first += block.x.n_rows

    def predicted_errors(self, coef: Doubles, intercept: Doubles, keep: bool = False) -> Residuals:
        """With the rounding that `predict` has. Sparse rows stay sparse."""
        sample, (fits, p, k) = self.in_memory, coef.shape
        errors, columns = Residuals(fits, len(self.rows), k, keep), coef.swapaxes(0, 1).reshape(p, -1)
        for places in blocks_of(np.arange(len(self.rows)), (0 if sample.x.sparse else p) + fits * k):
            part, weights = sample.take(self.rows[places]), sample.weights_at(self.rows[places])
            fitted = fitted_values(part.x, columns, intercept.ravel()).reshape(-1, fits, k)
            each = (part.y.to_numpy()[:, None] - fitted).swapaxes(0, 1)
            errors.add(np.arange(fits), places, weighted_squares(each, weights), each)
        return errors


def weighted_squares(each: Doubles, weights: Doubles) -> Doubles:
    squares: Doubles = np.einsum("ait,ait,i->at", each, each, weights)
    return squares


class Rounding(NamedTuple):
    """Bounds on the rounding of a spectrum's fits: of a leverage, and of each target's fitted values."""

    leverage: Doubles
    fitted: Doubles

    @classmethod
    def of(cls, problem: FromMoments, spectrum: Spectrum, loadings: Doubles) -> Rounding:
        norms, p = np.sqrt(problem.moments.squares(problem.fit_intercept)), len(spectrum.basis)
        scaled, y = spectrum.basis * norms[:p, None], norms[p + 1 :]
        condition = np.sqrt(np.einsum("jr,jr->j", scaled, scaled).max())
        terms = np.maximum(np.hypot.reduce(_native.core.multiply(scaled, loadings)), y)
        amplified = np.minimum(1 / spectrum.filters[:, -1], AMPLIFICATION)
        return cls(
            _ROUNDOFF * (condition + amplified), _ROUNDOFF * (condition * terms + amplified[:, None] * y)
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
    """See cpp/linear/selection/held_out.hpp. `left_out` holds its `level` and `least_slack`."""
    p = len(basis)
    with_ones = np.vstack([basis, -np.einsum("j,jr->r", centre.rest[:p], basis)])
    return _native.core.held_out(
        *sample.data, centre.shift, with_ones, filters, loadings, centre.rest[p + 1 :], left_out, keep
    )


def exact_errors(
    problem: FromMoments, alphas: Doubles, sample: Sample, rows: Positions, *, left_out: bool
) -> Iterator[tuple[Positions, Doubles, Doubles]]:
    """For each block of the rows: its positions among them, its weights and its errors."""
    moments = problem.exact_moments()
    for places in blocks_of(np.arange(len(rows)), len(alphas) * sample.y.n_columns):
        block = sample.take(rows[places])
        each = _native.core.exact_errors(*block.data, moments, alphas, problem.fit_intercept, left_out)
        yield places, sample.weights_at(rows[places]), each
