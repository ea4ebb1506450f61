"""Ridge regression for many alphas at once."""

from typing import Any

import numpy as np

from fastls import _native
from fastls._inputs import Doubles, as_flag, as_number
from fastls.linear.data._prepare import prepare, summed
from fastls.linear.data._sums import Sums
from fastls.linear.inference._kinds import classical_inference
from fastls.linear.inference._stacks import PathStack
from fastls.linear.results._fits import Fits
from fastls.linear.solving._problem import FromMoments, Path, Primal, Summed, solve_as_targets
from fastls.linear.solving._solution import Solution
from fastls.linear.solving._spectrum import decompose, residual_squares

# With fewer columns or alphas, a Cholesky factor for each alpha is quicker than one decomposition.
_LEAST_COLUMNS, _LEAST_ALPHAS = 32, 8
# The most that the filters may amplify the eigenvalues' rounding, within the accuracy promise.
_AMPLIFICATION = 64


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
    data, alphas = prepare(X, y, sample_weight), as_alphas(alphas)
    fit_intercept = as_flag(fit_intercept, "fit_intercept")
    rows = summed(data).for_alphas(alphas, fit_intercept)
    p, n = (
        (rows.moments.features, rows.moments.rows)
        if isinstance(rows, Sums)
        else (rows.x.n_columns, rows.count())
    )
    _native.core.require_memory(24.0 * len(alphas) * p * rows.n_targets, "the path's coefficients")
    if isinstance(rows, Sums):
        path = _primal_path(Summed(rows, fit_intercept), alphas)
    elif _native.core.choose_method(rows.x.data, not alphas.all()) == "primal":
        with rows.naming_bad_cells():
            path = _primal_path(Primal(rows, fit_intercept), alphas)
    else:
        path = solve_as_targets(rows, alphas, fit_intercept)
    values = path.coef[0], path.intercept[0].tolist(), path.rss[0].tolist(), None, path.method, path.moments
    shared = classical_inference(Solution(*values, n, 0.0, fit_intercept, rows.layout))
    return Fits(path.coef, path.intercept, PathStack(shared, alphas, path.coef, path.rss), rows.layout)


def as_alphas(alphas: Any) -> Doubles:
    values = np.asarray(alphas, dtype=object)
    if values.ndim > 1 or values.size == 0:
        raise ValueError(f"alphas must be a list of one or more numbers, but its shape is {values.shape}")
    return np.array([as_number(value, f"alphas[{i}]") for i, value in enumerate(values.flat)])


def _primal_path(problem: FromMoments, alphas: Doubles) -> Path:
    p, k = problem.moments.features, problem.moments.targets
    coef, intercept, rss = np.empty((len(alphas), p, k)), *np.empty((2, len(alphas), k))
    hard = np.ones(len(alphas), dtype=bool)
    if p >= _LEAST_COLUMNS and len(alphas) >= _LEAST_ALPHAS:
        hard[_fill_from_spectrum(problem, alphas, coef, intercept, rss)] = False
    if hard.any():
        solved = problem.solve(alphas[hard])
        coef[hard], intercept[hard], rss[hard] = solved.coef, solved.intercept, solved.rss
    return Path(coef, intercept, rss, "primal", problem.moments)


def _fill_from_spectrum(
    problem: FromMoments, alphas: Doubles, coef: Doubles, intercept: Doubles, rss: Doubles
) -> Any:
    """Returns the positions of the alphas for which it is accurate enough."""
    moments, least = problem.moments, float(alphas.min())
    root = problem.root(least, "path")
    if root is None:
        return []
    spectrum = decompose(root, alphas, np.argsort(alphas), _AMPLIFICATION)
    basis, loadings = problem.factors(spectrum)
    which = spectrum.which
    for place, each in zip(which, spectrum.filters, strict=True):
        coef[place] = _native.core.multiply(basis * each, loadings)
    total = moments.squares(problem.fit_intercept)[moments.features + 1 :]
    rss[which] = residual_squares(spectrum, alphas, loadings, total)
    intercept[which], accurate = _native.core.judge_path(
        moments, problem.fit_intercept, coef[which], rss[which]
    )
    return which[accurate]
