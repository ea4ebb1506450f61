"""Grid search and random search."""

import numpy as np

from fastls.tune.space._space import Labels, row_key
from fastls.tune.strategies._pool import Pool
from fastls.tune.strategies.inputs._protocol import Exhausted, History, Problem


class Grid:
    """The candidates, or the configurations of a finite space, in order."""

    def __init__(self, problem: Problem) -> None:
        if problem.candidates is None and problem.space.continuous:
            raise ValueError(
                f'strategy "grid" needs a finite space: give the Float {problem.space.continuous[0]!r} '
                "step= or points="
            )
        self._problem = problem
        self._history: History | None = None

    def propose(self, history: History, rng: np.random.Generator) -> Labels:
        space, candidates = self._problem.space, self._problem.candidates
        if history is not self._history:
            self._rows = space.grid() if candidates is None else map(space.row, candidates)
            self._history, self._next = history, next(self._rows, None)
        while self._next is not None and row_key(self._next) in history.seen:
            self._next = next(self._rows, None)
        if self._next is None:
            raise Exhausted("the whole grid has been proposed")
        return space.labels(self._next)


class Random:
    """Independent draws, without repeats."""

    def __init__(self, problem: Problem) -> None:
        self._pool = Pool(problem)

    def propose(self, history: History, rng: np.random.Generator) -> Labels:
        return self._pool.draw(history, rng)
