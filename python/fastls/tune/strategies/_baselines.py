"""Grid search and random search."""

import numpy as np

from fastls.tune.space._space import Labels, row_key
from fastls.tune.strategies._feasible_set import FeasibleSet
from fastls.tune.strategies.inputs._protocol import Exhausted, History, Problem


class Grid:
    """The candidates, or the configurations of a finite space, in order."""

    def __init__(self, problem: Problem) -> None:
        if problem.candidates is None and problem.space.continuous:
            raise ValueError(
                f'strategy "grid" needs a finite space: give the Float {problem.space.continuous[0]!r} '
                "step= or points="
            )
        self._feasible_set = FeasibleSet(problem)
        self._history: History | None = None

    def propose(
        self, history: History, rng: np.random.Generator, feasible_set: FeasibleSet | None = None
    ) -> Labels:
        if feasible_set is not None:
            row = next((row for row in feasible_set.in_order() if row_key(row) not in history.seen), None)
        else:
            # Resume the iterator only if the last call ended normally: the user's constraint may have raised.
            resumes, self._history = history is self._history, None
            if not resumes:
                self._rows = self._feasible_set.in_order()
                self._next = next(self._rows, None)
            while self._next is not None and row_key(self._next) in history.seen:
                self._next = next(self._rows, None)
            row, self._history = self._next, history
        if row is None:
            raise Exhausted("the whole grid has been proposed")
        return self._feasible_set.space.labels(row)


class Random:
    """Independent draws, without repeats."""

    def __init__(self, problem: Problem) -> None:
        self._feasible_set = FeasibleSet(problem)

    def propose(
        self, history: History, rng: np.random.Generator, feasible_set: FeasibleSet | None = None
    ) -> Labels:
        return (feasible_set or self._feasible_set).draw(history, rng)
