"""The strategies, by name. `inputs/_protocol.py` says what they are given."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from fastls.tune.space._space import Labels
from fastls.tune.strategies import _catalogue
from fastls.tune.strategies._auto import Auto
from fastls.tune.strategies._baselines import Grid, Random
from fastls.tune.strategies._feasible_set import FeasibleSet
from fastls.tune.strategies._smbo import SMBO
from fastls.tune.strategies.inputs._protocol import Exhausted, History, PastRuns, Problem, Status
from fastls.tune.strategies.surrogates._acquisition import Surrogate
from fastls.tune.strategies.surrogates._past import require_meta_features
from fastls.tune.strategies.surrogates._regressor import is_regressor

__all__ = [
    "SMBO",
    "STRATEGIES",
    "Exhausted",
    "FeasibleSet",
    "History",
    "PastRuns",
    "Problem",
    "Status",
    "Strategy",
    "Surrogate",
    "make_strategy",
]


class Strategy(Protocol):
    """Built from a `Problem`, quickly: any training waits for the first proposal. Not thread-safe."""

    def propose(
        self, history: History, rng: np.random.Generator, feasible_set: FeasibleSet | None = None
    ) -> Labels:
        """A configuration that is not in `history`. Raises `Exhausted` if there is none.

        `feasible_set` narrows the choice, to fill in a configuration that was enqueued in part.
        """


STRATEGIES: dict[str, Callable[[Problem], Strategy]] = {
    "auto": Auto,
    "fmlp": partial(SMBO, partial(_catalogue.networks, 4)),
    "mlp": partial(SMBO, partial(_catalogue.networks, 0)),
    "gp": partial(SMBO, _catalogue.gp),
    "smac": partial(SMBO, _catalogue.smac),
    "scot": partial(SMBO, _catalogue.scot),
    "mkl-gp": partial(SMBO, _catalogue.mkl_gp),
    "random": Random,
    "grid": Grid,
}
_NEED_META_FEATURES = ("smac", "scot", "mkl-gp")


def make_strategy(strategy: object, problem: Problem) -> Strategy:
    """The strategy for a name, a regressor or a class that follows the protocol.

    An error says what is wrong with it, or what the problem lacks for it.
    """
    if isinstance(strategy, str):
        if strategy not in STRATEGIES:
            raise ValueError(f"strategy must be one of {list(STRATEGIES)} or a regressor, got {strategy!r}")
        if strategy in _NEED_META_FEATURES:
            require_meta_features(problem, strategy)
        return STRATEGIES[strategy](problem)
    if is_regressor(strategy):
        return SMBO(partial(_catalogue.regressor, strategy), problem)
    if isinstance(strategy, type) and hasattr(strategy, "propose"):
        built: Strategy = strategy(problem)
        return built
    raise TypeError(
        f"strategy must be one of {list(STRATEGIES)}, or a regressor object with fit(X, y) and "
        f"predict(X, return_std=True), got {strategy!r}"
    )
