"""Ridge regression for many alphas at once."""

from typing import Any

import numpy as np

from fastls import _native
from fastls._inputs import as_flag, as_number, as_table
from fastls.linear.results._fit import Doubles
from fastls.linear.results._fits import Fits
from fastls.linear.solving._problem import Primal, solve_as_targets
from fastls.linear.solving._sample import Sample
from fastls.linear.solving._spectrum import decompose, product

# With fewer columns or alphas, a Cholesky factor for each alpha is quicker than one decomposition.
_LEAST_COLUMNS, _LEAST_ALPHAS = 32, 8
# The decomposition meets the accuracy contract within these limits: the scaled condition, the filters'
# amplification, and the growth of the error on moving the intercept to the caller's zero.
_CONDITION, _AMPLIFICATION, _GROWTH = 100, 64, 4
# An rss below this share of y's squares has cancelled too far.
_LEAST_RSS = 1e-5
# Above this condition the solver refines each alpha by a pass over the rows: kWellConditioned in rung.hpp.
_REFINED = 400
# Past this many sparse columns the solver does without a Gram matrix: kMostSparsePrimal in fit.cpp.
_MOST_SPARSE_COLUMNS = 2048


def ridge_path(
    X: Any, y: Any, alphas: Any, *, fit_intercept: bool = False, sample_weight: Any = None
) -> Fits:
    """`ridge` for each of many alphas, and as accurate, from one Gram matrix.

    Parameters
    ----------
    X, y, fit_intercept, sample_weight
        As for `lstsq`.
    alphas : array of shape (fits,)
        The penalties α ≥ 0, in any order.

    Returns
    -------
    Fits
        One for each alpha, in the order given.

    Examples
    --------
    >>> import fastls
    >>> path = fastls.ridge_path([-1, 0, 1], [1, 3, 5], [0, 2, 6], fit_intercept=True)
    >>> path.coef[:, 0], path.effective_dof
    (array([2. , 1. , 0.5]), array([1.  , 0.5 , 0.25]))
    """
    sample = Sample.checked(as_table(X, "X"), y, sample_weight)
    alphas = as_alphas(alphas)
    fit_intercept = as_flag(fit_intercept, "fit_intercept")
    x, p = sample.x, sample.x.n_columns
    _native.core.require_memory(24.0 * len(alphas) * p * sample.y.n_columns, "the path's coefficients")
    with sample.naming_bad_cells():
        if p > x.n_rows or (x.sparse and p > _MOST_SPARSE_COLUMNS):
            coef, intercept, rss, moments, method = solve_as_targets(sample, alphas, fit_intercept)
        else:
            coef, intercept, rss, moments, method = _tall_path(Primal(sample, fit_intercept), alphas)
    return Fits(
        coef,
        intercept,
        rss,
        flat=sample.y.flat,
        n_rows=sample.count(),
        alpha=alphas,
        fit_intercept=fit_intercept,
        moments=moments,
        method=method,
        feature_names=x.names,
        target_names=sample.y.names,
    )


def as_alphas(alphas: Any) -> Doubles:
    values = np.asarray(alphas, dtype=object)
    if values.ndim > 1 or values.size == 0:
        raise ValueError(f"alphas must be a list of one or more numbers, but its shape is {values.shape}")
    return np.array([as_number(value, f"alphas[{i}]") for i, value in enumerate(values.flat)])


def _tall_path(problem: Primal, alphas: Doubles) -> tuple[Doubles, Doubles, Doubles, Any, str]:
    p, k = problem.moments.features, problem.sample.y.n_columns
    path = np.empty((len(alphas), p, k)), np.empty((len(alphas), k)), np.empty((len(alphas), k))
    hard = np.ones(len(alphas), dtype=bool)
    if p >= _LEAST_COLUMNS and len(alphas) >= _LEAST_ALPHAS:
        hard[_fill_from_spectrum(problem, alphas, *path)] = False
    if hard.any():
        # Exact sums cost about as much as this many passes, and then no alpha needs one.
        worth_exact = not problem.moments.exact and hard.sum() > 4 + p / 2
        if worth_exact and problem.root(alphas[hard].min(), _REFINED) is None:
            problem = Primal(problem.sample, problem.fit_intercept, exact=True)
        solution: tuple[Any, ...] = problem.solve(alphas[hard])
        for part, solved in zip(path, solution, strict=False):
            part[hard] = solved
    return *path, tuple(problem.moments), "primal"


def _fill_from_spectrum(
    problem: Primal, alphas: Doubles, coef: Doubles, intercept: Doubles, rss: Doubles
) -> Any:
    """Returns the places of the alphas for which it is accurate enough."""
    moments, p, least = problem.moments, problem.moments.features, float(alphas.min())
    # Exact sums may lie far from the means, and scaled ones may overflow in the caller's units.
    plain = not moments.exact and (moments.scale == 1).all() and moments.weight_scale == 1
    root = problem.root(least, _CONDITION) if plain else None
    if root is None:
        return []
    spectrum = decompose(root, alphas, np.argsort(alphas), _AMPLIFICATION)
    basis, loadings = problem.factors(spectrum)
    which, filters = spectrum.which, spectrum.filters
    for place, each in zip(which, filters, strict=True):
        coef[place] = product(basis * each, loadings)
    means = problem.centre.shift
    intercept[which] = means[p + 1 :] - np.einsum("j,ajt->at", means[:p], coef[which])
    # rss = yᵀy − 2 βᵀXᵀy + βᵀGβ, and BᵀGB = I − α₀ BᵀB.
    squares, raw = moments.squares(problem.fit_intercept), moments.squares(False)
    explained = filters * (2 - filters * (1 - least * (basis**2).sum(axis=0)))
    rss[which] = squares[p + 1 :] - product(explained, loadings**2)

    with np.errstate(all="ignore"):
        about_means, about_zero = (np.einsum("j,ajt->at", s[:p], coef[which] ** 2) for s in (squares, raw))
        growth = np.sqrt(np.max(raw[:p] / squares[:p]) * about_means / about_zero)
    return which[((growth <= _GROWTH) & (rss[which] >= _LEAST_RSS * squares[p + 1 :])).all(axis=1)]
