"""The errors of ridge fits on rows that they did not see. Symbols as in _spectrum.py."""

from collections.abc import Sequence

import numpy as np

from fastls import _native
from fastls.linear.results._inference import Doubles
from fastls.linear.solving._problem import Centre, Dual, Primal, RidgeProblem, training_problem
from fastls.linear.solving._sample import Positions, Sample
from fastls.linear.solving._spectrum import Spectrum, spectra

# Leaves the filters ten digits.
_AMPLIFICATION = 1e6
# A dual row whose precision is below this share of the largest has under seven digits.
_LEAST_PRECISION = 1e-9
# Eigenvalues closer than this share are not divided by their difference, and errors below the next share of
# y's squares are measured on the rows. Together they leave eight digits.
_CLOSE, _LEAST_SQUARES = 1e-4, 1e-4


class Errors:
    """Σ w e² as fits × targets and, if asked for, each e as fits × rows × targets."""

    def __init__(self, fits: int, rows: int, targets: int, keep: bool) -> None:
        self.squares = np.zeros((fits, targets))
        self.each = np.zeros((fits, rows, targets)) if keep else None

    def add(self, which: Positions, rows: Positions, squares: Doubles, each: Doubles | None) -> None:
        self.squares[which] += squares
        if self.each is not None:
            self.each[np.ix_(which, rows)] = each


def leave_one_out(problem: RidgeProblem, alphas: Doubles, keep: bool) -> Errors:
    """Each row's error when the fit lacks that row. A row for which the formula cancels is refitted."""
    sample = problem.sample
    errors = Errors(len(alphas), sample.x.n_rows, sample.y.n_columns, keep)
    for spectrum in spectra(alphas, problem.accurate_root, _AMPLIFICATION):
        if isinstance(problem, Dual):
            pivotal = _add_dual(problem, spectrum, errors)
        else:
            assert isinstance(problem, Primal)
            level = problem.fit_intercept / problem.moments.weight
            basis, loadings = problem.factors(spectrum)
            squares, pivotal, each = measure(
                sample, problem.centre, basis, spectrum.filters, loadings, keep, level
            )
            errors.add(spectrum.which, np.arange(sample.x.n_rows if keep else 0), squares, each)
        for row in pivotal:
            counted, alone = sample.counted(), np.array([row])
            training = training_problem(problem, counted[counted != row])
            refit = held_out(training, sample, alone, alphas[spectrum.which], keep)
            errors.add(spectrum.which, alone, refit.squares, refit.each)
    return errors


def _add_dual(problem: Dual, spectrum: Spectrum, errors: Errors) -> Sequence[int]:
    """With P = (ZZᵀ + αI)⁻¹, e = (Pt)ᵢ / Pᵢᵢ. Unlike 1 − leverage, neither side cancels as α → 0."""
    rows = problem.reflected.rows
    if spectrum.basis.shape[1] < len(spectrum.basis) or not spectrum.basis.any():
        return list(rows)
    size = np.abs(spectrum.basis).max()
    basis, loadings = problem.reflected.unreflect(spectrum.basis / size), problem.loadings(spectrum) / size
    precisions = _native.core.multiply(basis**2, spectrum.filters.T)
    sound = (precisions > _LEAST_PRECISION * precisions.max(axis=0)).all(axis=1)
    basis, roots = basis[sound], problem.reflected.roots[sound, None]
    for a, filters in enumerate(spectrum.filters):
        weighted = _native.core.multiply(basis * filters / precisions[sound, a, None], loadings)
        squares = np.einsum("it,it->t", weighted, weighted)
        errors.add(spectrum.which[[a]], rows[sound], squares, weighted / roots)
    return list(rows[~sound])


def held_out(training: RidgeProblem, sample: Sample, rows: Positions, alphas: Doubles, keep: bool) -> Errors:
    """The errors on these rows of the sample, of fits to the training problem."""
    k = sample.y.n_columns
    errors = Errors(len(alphas), len(rows), k, keep)
    hard = np.ones(len(alphas), dtype=bool)
    for spectrum in spectra(alphas, lambda alpha: training.root(alpha, "predictions"), _AMPLIFICATION):
        hard[spectrum.which] = False
        basis, loadings = training.factors(spectrum)
        squares = None if keep else _by_gram(sample, rows, training.centre, spectrum, basis, loadings)
        if squares is None:
            add_rows(errors, spectrum.which, sample, rows, training.centre, basis, spectrum.filters, loadings)
        else:
            errors.squares[spectrum.which] = squares
    if hard.any():
        for which, coef in zip(np.argwhere(hard), training.solve(alphas[hard]).coef, strict=True):
            p = len(coef)
            basis, loadings = (coef, np.eye(k)) if k <= p else (np.eye(p), coef)
            add_rows(errors, which, sample, rows, training.centre, basis, np.ones((1, min(p, k))), loadings)
    return errors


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


def measure(
    sample: Sample,
    centre: Centre,
    basis: Doubles,
    filters: Doubles,
    loadings: Doubles,
    keep: bool,
    level: float | None = None,
) -> tuple[Doubles, Sequence[int], Doubles]:
    """See cpp/linear/selection/held_out.hpp."""
    p = len(basis)
    with_ones = np.vstack([basis, -np.einsum("j,jr->r", centre.rest[:p], basis)])
    return _native.core.held_out(
        *sample.data, centre.shift, with_ones, filters, loadings, centre.rest[p + 1 :], level, keep
    )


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
