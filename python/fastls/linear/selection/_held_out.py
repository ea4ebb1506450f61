"""The errors of ridge fits on rows that they did not see. Symbols as in _spectrum.py."""

import math

import numpy as np

from fastls import _native
from fastls._inputs import Doubles
from fastls._inputs._parts import Positions
from fastls.linear.data._sample import Sample
from fastls.linear.selection._errors import (
    AMPLIFICATION,
    DUAL_AMPLIFICATION,
    ROUNDOFF,
    TOLERANCE,
    Errors,
    Rounding,
    add_rows,
    exact_errors,
)
from fastls.linear.solving._problem import Centre, Primal, RidgeProblem
from fastls.linear.solving._spectrum import Spectrum, spectra

# Eigenvalues closer than this share are not divided by their difference, and errors below the next share of
# y's squares are measured on the rows. Together they leave eight digits.
_CLOSE, _LEAST_SQUARES = 1e-4, 1e-4
# Up to this many targets, each fit's error is taken from the test rows' moments.
_FEW_TARGETS = 8
# A test row may lie this far outside the training rows. That is allowed for where exact errors cost little.
_FAR, _FEW_VALUES = 1e5, 10_000


def held_out(
    training: RidgeProblem,
    sample: Sample,
    rows: Positions,
    alphas: Doubles,
    keep: bool,
    moments: "_native.core.Moments | None" = None,
) -> Errors:
    """The errors on these rows of the sample, of fits to the training problem. `moments` are those rows'."""
    k = sample.y.n_columns
    errors = Errors(len(alphas), len(rows), k, keep)
    hard = np.ones(len(alphas), dtype=bool)
    products = moments.products(*training.centre) if moments and not keep and k <= _FEW_TARGETS else None
    amplification = AMPLIFICATION if isinstance(training, Primal) else DUAL_AMPLIFICATION
    for spectrum in spectra(alphas, training.predicting_root, amplification):
        which, (basis, loadings) = spectrum.which, training.factors(spectrum)
        squares = None if products is None else _by_products(products, spectrum, loadings)
        if squares is None and not keep:
            squares = _by_gram(sample, rows, training.centre, spectrum, basis, loadings)
        if squares is None:
            add_rows(errors, which, sample, rows, training.centre, basis, spectrum.filters, loadings)
        else:
            errors.squares[which] = squares
        hard[which] = False
        if isinstance(training, Primal):
            rounding = Rounding.of(training, spectrum, loadings).fitted * _reach(
                training, sample, rows, moments
            )
            hard[which] = (rounding > TOLERANCE * np.sqrt(errors.squares[which])).any(axis=1)

    which = np.flatnonzero(hard)
    errors.squares[which] = 0
    if len(which) and isinstance(training, Primal):
        for places, weights, each in exact_errors(training, alphas[which], sample, rows, left_out=False):
            errors.add(which, places, np.einsum("ait,ait,i->at", each, each, weights), each)
    elif len(which):
        for one, coef in zip(which[:, None], training.solve(alphas[which]).coef, strict=True):
            p = len(coef)
            basis, loadings = (coef, np.eye(k)) if k <= p else (np.eye(p), coef)
            add_rows(errors, one, sample, rows, training.centre, basis, np.ones((1, min(p, k))), loadings)
    return errors


def _reach(
    training: Primal, sample: Sample, rows: Positions, moments: "_native.core.Moments | None"
) -> float:
    """How much larger the rounding of the fitted values may be on these rows than on the training rows."""
    weight = moments.weight if moments else sample.weights_at(rows).sum()
    few = len(rows) * sample.x.n_columns <= _FEW_VALUES
    return math.sqrt(weight / training.moments.weight) * (_FAR if few else 1)


def _by_products(products: Doubles, spectrum: Spectrum, loadings: Doubles) -> Doubles | None:
    filtered = spectrum.filters.T[:, :, None] * loadings[:, None]
    coef = _native.core.multiply(spectrum.basis, filtered.reshape(len(loadings), -1))
    return squares_from(products, coef.reshape(len(coef), len(spectrum.filters), -1))


def squares_from(products: Doubles, coef: Doubles) -> Doubles | None:
    """Σ w e² = yᵀy − 2 βᵀXᵀy + βᵀXᵀXβ, or None if that cancels. `coef` is features × fits × targets."""
    p = len(coef)
    image = _native.core.multiply(products[:p, :p], coef.reshape(p, -1)).reshape(coef.shape)
    total = products[p, p + 1 :]
    squares: Doubles = total + np.einsum("jat,jat->at", coef, image - 2 * products[:p, None, p + 1 :])
    magnitude = total + np.einsum("jat,jat,j->at", coef, coef, products[p, :p])
    return squares if (TOLERANCE * squares >= 8 * ROUNDOFF * magnitude).all() else None


def _by_gram(
    sample: Sample, rows: Positions, centre: Centre, spectrum: Spectrum, basis: Doubles, loadings: Doubles
) -> Doubles | None:
    """Σ w e² for all alphas at the cost of one, from the rows' own Gram matrix H in the basis.

    The costly term is Σᵢⱼ Hᵢⱼ fᵢ fⱼ tᵢ tⱼ, for loadings t. But fᵢ fⱼ = (μᵢ fᵢ − μⱼ fⱼ) / (μᵢ − μⱼ), so the
    sum over j does not depend on alpha. Returns None if the rows would be quicker, or more accurate.
    """
    (p, r), k, n = basis.shape, loadings.shape[1], len(rows)
    mu, filters = spectrum.eigenvalues, spectrum.filters
    if 4 * (n * k + n * r + r * k) > n * k * len(filters):
        return None
    gaps = mu[:, None] - mu
    close = np.abs(gaps) <= _CLOSE * np.maximum(mu[:, None], mu)
    if np.count_nonzero(close) > 4 * r:
        return None

    gram, cross, total = np.zeros((r, r)), np.zeros((r, k)), np.zeros(k)
    for block in sample.blocks(rows):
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

    cross -= _native.core.multiply(gram * mu[:, None] / np.where(close, np.inf, gaps), loadings)
    cross *= loadings
    i, j = np.nonzero(close)
    squares = total - 2 * _native.core.multiply(filters, cross)
    squares += _native.core.multiply(filters[:, i] * filters[:, j] * gram[i, j], loadings[i] * loadings[j])
    return squares if (squares >= _LEAST_SQUARES * total).all() else None
