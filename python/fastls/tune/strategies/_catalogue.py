"""Which surrogate each model-based strategy uses, with experience and without."""

import math

import numpy as np

from fastls.tune.strategies.inputs._protocol import Problem
from fastls.tune.strategies.surrogates._acquisition import Surrogate
from fastls.tune.strategies.surrogates._gp import GaussianProcess
from fastls.tune.strategies.surrogates._kernel import Kernel
from fastls.tune.strategies.surrogates._mkl import MultipleKernelProcess
from fastls.tune.strategies.surrogates._neural import Networks
from fastls.tune.strategies.surrogates._past import Tasks
from fastls.tune.strategies.surrogates._prior import Prior
from fastls.tune.strategies.surrogates._regressor import Regressor
from fastls.tune.strategies.surrogates._scot import RankingProcess
from fastls.tune.strategies.surrogates._transfer import TransferProcess

# With several objectives, the hyperparameters that govern the trade-off dominate the fit, and the others'
# length scales diverge. So length scales are capped at this multiple of sqrt(number of features).
MAX_LENGTH_FACTOR = 1.25


def gp(problem: Problem, rng: np.random.Generator) -> Surrogate:
    size = problem.space.n_features
    if problem.n_objectives > 1:
        return GaussianProcess(Kernel.default(size, max(MAX_LENGTH_FACTOR * math.sqrt(size), 3.0)))
    return GaussianProcess(Kernel.default(size))


def auto(problem: Problem, rng: np.random.Generator) -> Surrogate:
    tasks = Tasks.of(problem, rng)
    return TransferProcess(Prior(tasks, rng)) if tasks.samples else gp(problem, rng)


def smac(problem: Problem, rng: np.random.Generator) -> Surrogate:
    from fastls.tune.strategies.surrogates._forest import Forest  # scikit-learn takes a second to import

    return Forest(Tasks.of(problem, rng))


def scot(problem: Problem, rng: np.random.Generator) -> Surrogate:
    tasks = Tasks.of(problem, rng)
    return RankingProcess(tasks, rng) if tasks.samples else gp(problem, rng)


def mkl_gp(problem: Problem, rng: np.random.Generator) -> Surrogate:
    tasks = Tasks.of(problem, rng)
    return MultipleKernelProcess(tasks, rng) if tasks.samples else gp(problem, rng)


def networks(n_factors: int, problem: Problem, rng: np.random.Generator) -> Surrogate:
    return Networks(n_factors, problem.space.n_features, Tasks.of(problem, rng), rng)


def regressor(template: object, problem: Problem, rng: np.random.Generator) -> Surrogate:
    return Regressor(template, Tasks.of(problem, rng), rng)
