"""The strategies, by name. `_protocol` says what they are given and what they answer."""

from collections.abc import Callable

from fastls.tune.strategies._baselines import Grid, Random
from fastls.tune.strategies._protocol import Exhausted, History, Past, Problem, Strategy

__all__ = ["STRATEGIES", "Exhausted", "History", "Past", "Problem", "Strategy", "make_strategy"]

STRATEGIES: dict[str, Callable[[Problem], Strategy]] = {"grid": Grid, "random": Random}


def make_strategy(strategy: object, problem: Problem) -> Strategy:
    """The strategy of this name. An error says what is wrong with it, or what the problem lacks for it."""
    if not isinstance(strategy, str) or strategy not in STRATEGIES:
        raise ValueError(f"strategy must be one of {list(STRATEGIES)}, got {strategy!r}")
    return STRATEGIES[strategy](problem)
