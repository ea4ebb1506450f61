"""Penalties in the data's own terms: the default grid, and the alpha of some degrees of freedom."""

import math

import numpy as np

from fastls import _native
from fastls._inputs import Doubles
from fastls.linear.solving._problem import Gram

# The default grid starts where the weakest direction shrinks by about this share, and ends where at most
# the next figure of degrees of freedom is left.
LEAST_SHRINKAGE, LEAST_DOF = 1e-4, 1e-2
# Within a step of the best alpha, the error is flat to about a percent of what the penalty gains.
STEPS_IN_DECADE, _MOST_ALPHAS = 4, 100


def check_range(*sizes: float) -> None:
    if not all(1e-280 < size < 1e280 for size in sizes):
        raise ValueError("alphas for these columns do not fit in float64: bring X to less extreme units")


def _extent(problem: Gram) -> tuple[int, Doubles, float]:
    """The rank, the diagonal of the Gram matrix's inverse on a basis, and its trace."""
    root = problem.accurate_root(0.0)
    with np.errstate(over="ignore"):
        variances = (root**2).sum(axis=1)
        trace = float(problem.gram.squares(problem.centred)[: len(root)].sum())
    if root.size:
        check_range(variances.max(), trace)
    return root.shape[1], variances, trace


def default_alphas(problem: Gram) -> Doubles:
    """A logarithmic grid from nearly least squares to nearly no model at all."""
    rank, variances, trace = _extent(problem)
    if rank == 0:
        return np.ones(1)
    # Standardised columns put the bounds on whole steps, so they are rounded well away from those.
    low, high = STEPS_IN_DECADE * np.log10([LEAST_SHRINKAGE / variances.max(), trace / LEAST_DOF])
    first, last = math.floor(low + 0.01), math.ceil(high - 0.01)
    return 10 ** (np.linspace(first, last, min(last - first + 1, _MOST_ALPHAS)) / STEPS_IN_DECADE)


def alpha_of_dof(problem: Gram, dof: float) -> float:
    from scipy.optimize import brentq

    rank, variances, trace = _extent(problem)
    if dof > rank:
        raise ValueError(f"effective_dof must be at most the rank of X, which is {rank}, not {dof}")
    if dof == rank:
        return 0.0

    def excess(log_alpha: float) -> float:
        return (
            _native.core.describe(problem.gram, math.exp(log_alpha), problem.centred)["effective_dof"] / dof
            - 1
        )

    # rank − α · trace(G⁻¹) ≤ dof(α) ≤ trace(G) / α.
    low, high = math.log((rank - dof) / variances.sum() / 2), math.log(2 * trace) - math.log(dof)
    if high > 700:
        raise ValueError(f"effective_dof is so small, at {dof}, that its alpha does not fit in float64")
    return math.exp(brentq(excess, low, high, xtol=1e-12) if excess(low) > 0 else low)
