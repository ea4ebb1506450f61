"""The estimator's parameters, checked."""

from functools import partial
from typing import Any, NamedTuple

from fastls._inputs import as_choice, as_count, as_flag, as_number, as_seed, unless_auto
from fastls.factorization.ratings._schedule import Settings
from fastls.factorization.ratings._solvers import SOLVERS, Solver

# Far past any use. Folding-in solves a system of this size.
_MOST_FACTORS = 4096
# Far past the point where all factors vanish, and within the kernels' float32.
_LARGEST_ALPHA = 1e6


class Recipe(NamedTuple):
    n_factors: int
    settings: Settings
    # None for the Gibbs sampler.
    solver: type[Solver] | None
    biases: bool
    seed: int


def as_recipe(estimator: Any) -> Recipe:
    n_factors = as_count(estimator.n_factors, "n_factors", minimum=0, maximum=_MOST_FACTORS)
    alpha = unless_auto(estimator.alpha, "alpha", as_number)
    rate = unless_auto(estimator.learning_rate, "learning_rate", partial(as_number, positive=True))
    n_epochs = unless_auto(estimator.n_epochs, "n_epochs", as_count)
    as_choice(estimator.solver, "solver", (*SOLVERS, "gibbs"))
    if estimator.solver == "gibbs" and alpha is not None:
        raise ValueError("solver='gibbs' learns its own priors, so alpha must be 'auto'")
    biases = as_flag(estimator.biases, "biases")
    if n_factors == 0 and not biases:
        raise ValueError("n_factors=0 with biases=False leaves nothing to fit")
    as_flag(estimator.clip, "clip")
    settings = Settings(
        alpha and min(alpha, _LARGEST_ALPHA), rate if estimator.solver == "sgd" else None, n_epochs
    )
    return Recipe(n_factors, settings, SOLVERS.get(estimator.solver), biases, as_seed(estimator.random_state))
