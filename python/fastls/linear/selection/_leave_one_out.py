"""Each row's error when the fit lacks that row. Symbols as in _spectrum.py."""

from collections.abc import Sequence

import numpy as np

from fastls import _native
from fastls._inputs import Doubles
from fastls._inputs._parts import Positions, blocks_of
from fastls.linear.selection._errors import (
    AMPLIFICATION,
    DUAL_AMPLIFICATION,
    TOLERANCE,
    HeldOut,
    Residuals,
    Rounding,
    exact_errors,
    measure,
    weighted_squares,
)
from fastls.linear.selection._held_out import held_out
from fastls.linear.solving._problem import Dual, Primal, training_problem
from fastls.linear.solving._spectrum import Spectrum, residual_squares, spectra

# If float64 serves only the rows with 1 − leverage above this, all are measured exactly.
_MOST_SLACK = 0.25
# A dual row whose precision is below this share of the largest has under seven digits.
_LEAST_PRECISION = 1e-9


def leave_one_out(problem: Primal | Dual, alphas: Doubles, keep: bool) -> Residuals:
    """By e / (1 − leverage). Where that cancels it is taken in double-double, or else the row is refitted."""
    sample = problem.sample
    errors = Residuals(len(alphas), sample.x.n_rows, sample.y.n_columns, keep)
    if isinstance(problem, Dual):
        for spectrum in spectra(alphas, problem.accurate_root, 0 if problem.steep else DUAL_AMPLIFICATION):
            for row in _add_dual(problem, spectrum, errors):
                _refit(problem, alphas, spectrum.which, row, errors)
    else:
        for spectrum in spectra(alphas, problem.accurate_root, AMPLIFICATION):
            _add_primal(problem, alphas, spectrum, errors)
    return errors


def _add_primal(problem: Primal, alphas: Doubles, spectrum: Spectrum, errors: Residuals) -> None:
    sample, keep = problem.sample, errors.each is not None
    basis, loadings = problem.factors(spectrum)
    rounding = Rounding.of(problem, spectrum, loadings)
    total = problem.moments.squares(problem.fit_intercept)[len(basis) + 1 :]
    with np.errstate(all="ignore"):
        rss = residual_squares(spectrum, alphas, loadings, total) - 4 * rounding.fitted * np.sqrt(total)
        shares = np.where(total > 0, rounding.fitted / np.sqrt(np.maximum(rss, 0)), 0)
    least_slack = np.maximum(rounding.leverage, shares.max(axis=1)) / TOLERANCE
    easy = least_slack < _MOST_SLACK
    if easy.any():
        left_out = problem.fit_intercept / problem.moments.weight, least_slack[easy]
        filters, which = spectrum.filters[easy], spectrum.which[easy]
        squares, pivotal, each = measure(sample, problem.centre, basis, filters, loadings, keep, left_out)
        errors.add(which, np.arange(sample.x.n_rows if keep else 0), squares, each)
        if pivotal:
            own, exact = alphas[spectrum.which], problem.exact_moments()
            for rows in blocks_of(np.array(pivotal), len(alphas) * sample.n_targets):
                found = _native.core.pivotal_errors(
                    *sample.take(rows).data,
                    exact,
                    own,
                    problem.fit_intercept,
                    basis,
                    spectrum.filters,
                    loadings,
                    least_slack,
                )[easy]
                sound = np.isfinite(found.sum(axis=(1, 2)))
                errors.add(
                    which[sound], rows, weighted_squares(found[sound], sample.weights_at(rows)), found[sound]
                )
                if not sound.all():
                    _add_exactly(problem, alphas, which[~sound], rows, errors)
    if not easy.all():
        _add_exactly(problem, alphas, spectrum.which[~easy], sample.counted(), errors)


def _add_exactly(
    problem: Primal, alphas: Doubles, which: Positions, rows: Positions, errors: Residuals
) -> None:
    for places, weights, each in exact_errors(problem, alphas[which], problem.sample, rows, left_out=True):
        lost = np.isnan(each.sum(axis=2))
        each[lost] = 0
        errors.add(which, rows[places], weighted_squares(each, weights), each)
        for i in np.flatnonzero(lost.any(axis=0)):
            _refit(problem, alphas, which[lost[:, i]], rows[places[i]], errors)


def _refit(problem: Primal | Dual, alphas: Doubles, which: Positions, row: int, errors: Residuals) -> None:
    counted, alone = problem.sample.counted(), np.array([row])
    training = training_problem(problem, counted[counted != row])
    refit = held_out(training, HeldOut(problem.sample, alone), alphas[which], errors.each is not None)
    errors.add(which, alone, refit.squares, refit.each)


def _add_dual(problem: Dual, spectrum: Spectrum, errors: Residuals) -> Sequence[int]:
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
