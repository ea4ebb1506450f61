"""The errors of ridge fits on rows that they did not see. Symbols as in _spectrum.py."""

import math

import numpy as np

from fastls import _native
from fastls._inputs import Doubles
from fastls._inputs._parts import take_rows
from fastls.linear.selection._errors import (
    AMPLIFICATION,
    DUAL_AMPLIFICATION,
    TOLERANCE,
    HeldOut,
    Residuals,
    Rounding,
    exact_errors,
    weighted_squares,
)
from fastls.linear.solving._problem import Centre, FromMoments, RidgeProblem
from fastls.linear.solving._spectrum import Spectrum, spectra

# Eigenvalues closer than this share are not divided by their difference, and errors below the next share of
# y's squares are measured on the rows. Together they leave eight digits.
_CLOSE, _LEAST_SQUARES = 1e-4, 1e-4
# Up to this many targets, each fit's error is taken from the test rows' moments.
_FEW_TARGETS = 8
# A test row may lie this far outside the training rows. That, or how far they do lie, is allowed for where
# exact errors cost little.
_FAR, _FEW_VALUES = 1e5, 10_000


def held_out(training: RidgeProblem, test: HeldOut, alphas: Doubles, keep: bool) -> Residuals:
    """The errors on the test rows, of fits to the training problem."""
    k, centre, primal = training.n_targets, training.centre, isinstance(training, FromMoments)
    errors, hard = Residuals(len(alphas), test.n_rows, k, keep), np.ones(len(alphas), dtype=bool)
    by_moments = test.sample is None or (test.moments and not keep and k <= _FEW_TARGETS)
    for spectrum in spectra(
        alphas, training.predicting_root, AMPLIFICATION if primal else DUAL_AMPLIFICATION
    ):
        which, (basis, loadings) = spectrum.which, training.factors(spectrum)
        squares = test.squares_from_moments(spectrum.coefficients(loadings), centre) if by_moments else None
        if squares is None and not keep:
            squares = _by_gram(test, centre, spectrum, basis, loadings)
        if squares is None:
            test.add_errors(errors, which, centre, basis, spectrum.filters, loadings)
        else:
            errors.squares[which] = squares
        hard[which] = False
        if isinstance(training, FromMoments):
            rounding = Rounding.of(training, spectrum, loadings).fitted * _reach(training, test, basis)
            hard[which] = (rounding > TOLERANCE * np.sqrt(errors.squares[which])).any(axis=1)

    which = np.flatnonzero(hard)
    errors.squares[which] = 0
    if len(which) and test.sample is None:
        errors.squares[which] = test.squares(training.solve(alphas[which]).coef, centre)
    elif len(which) and isinstance(training, FromMoments):
        blocks = exact_errors(training, alphas[which], test.in_memory, test.rows, left_out=False)
        for places, weights, each in blocks:
            errors.add(which, places, weighted_squares(each, weights), each)
    elif len(which):
        for one, coef in zip(which[:, None], training.solve(alphas[which]).coef, strict=True):
            p = len(coef)
            basis, loadings = (coef, np.eye(k)) if k <= p else (np.eye(p), coef)
            test.add_errors(errors, one, centre, basis, np.ones((1, min(p, k))), loadings)
    return errors


def _reach(training: FromMoments, test: HeldOut, basis: Doubles) -> float:
    """How much larger the rounding of the fitted values may be on the test rows than on the training rows."""
    p, alike = len(basis), math.sqrt(test.weight / training.moments.weight)
    if test.sample is None or test.n_rows * p > _FEW_VALUES:
        return alike
    # In the basis, the training rows have a norm of at most 1 in every direction.
    rows = _native.core.multiply(
        take_rows(test.sample.x, test.rows).to_numpy() - training.centre.shift[:p], basis
    )
    measured = np.hypot.reduce((rows * np.sqrt(test.sample.weights_at(test.rows))[:, None]).ravel())
    return max(_FAR * alike, float(measured))


def _by_gram(
    test: HeldOut, centre: Centre, spectrum: Spectrum, basis: Doubles, loadings: Doubles
) -> Doubles | None:
    """Σ w e² for all alphas at the cost of one, from the rows' own Gram matrix H in the basis.

    The costly term is Σᵢⱼ Hᵢⱼ fᵢ fⱼ tᵢ tⱼ, for loadings t. But fᵢ fⱼ = (μᵢ fᵢ − μⱼ fⱼ) / (μᵢ − μⱼ), so the
    sum over j does not depend on alpha. Returns None if the rows would be quicker, or more accurate.
    """
    (p, r), k, n = basis.shape, loadings.shape[1], test.n_rows
    mu, filters = spectrum.eigenvalues, spectrum.filters
    if 4 * (n * k + n * r + r * k) > n * k * len(filters):
        return None
    differences = mu[:, None] - mu
    close = np.abs(differences) <= _CLOSE * np.maximum(mu[:, None], mu)
    if np.count_nonzero(close) > 4 * r:
        return None

    gram, cross, total = np.zeros((r, r)), np.zeros((r, k)), np.zeros(k)
    for block in test.in_memory.blocks(test.rows):
        u = _native.core.multiply(block.x.to_numpy() - centre.shift[:p] - centre.rest[:p], basis)
        y = block.y.to_numpy() - centre.shift[p + 1 :]
        y -= centre.rest[p + 1 :]
        if block.weights is not None:
            roots = np.sqrt(block.weights, dtype=np.float64)[:, None]
            u, y = u * roots, y * roots
        across = u.T.copy()
        gram += _native.core.multiply(across, u)
        cross += _native.core.multiply(across, y)
        total += np.einsum("it,it->t", y, y)

    cross -= _native.core.multiply(gram * mu[:, None] / np.where(close, np.inf, differences), loadings)
    cross *= loadings
    i, j = np.nonzero(close)
    squares = total - 2 * _native.core.multiply(filters, cross)
    squares += _native.core.multiply(filters[:, i] * filters[:, j] * gram[i, j], loadings[i] * loadings[j])
    return squares if (squares >= _LEAST_SQUARES * total).all() else None
