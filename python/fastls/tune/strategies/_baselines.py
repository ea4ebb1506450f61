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
        self._pool = Pool(problem)
        self._history: History | None = None

    def propose(self, history: History, rng: np.random.Generator, pool: Pool | None = None) -> Labels:
        if pool is not None:
            row = next((row for row in pool.in_order() if row_key(row) not in history.seen), None)
        else:
            # The walk is only taken up again if nothing, not the user's constraint either, broke it off.
            resumes, self._history = history is self._history, None
            if not resumes:
                self._rows = self._pool.in_order()
                self._next = next(self._rows, None)
            while self._next is not None and row_key(self._next) in history.seen:
                self._next = next(self._rows, None)
            row, self._history = self._next, history
        if row is None:
            raise Exhausted("the whole grid has been proposed")
        return self._pool.space.labels(row)


class Random:
    """Independent draws, without repeats."""

    def __init__(self, problem: Problem) -> None:
        self._pool = Pool(problem)

    def propose(self, history: History, rng: np.random.Generator, pool: Pool | None = None) -> Labels:
        return (pool or self._pool).draw(history, rng)
