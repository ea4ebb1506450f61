"""The configurations that a strategy may still propose."""

import itertools
import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fastls.tune.space._dimensions import Array
from fastls.tune.space._space import Labels, row_key, row_keys
from fastls.tune.strategies.inputs._protocol import Exhausted, History, Problem

# A finite space up to this size is listed and scored whole: that costs no more than searching it.
MAX_LISTED = 3000


class Pool:
    """The candidates or a small finite space as a list, or else the space as a source of samples."""

    def __init__(self, problem: Problem) -> None:
        self.space = problem.space
        self._candidates = problem.candidates
        self._history: History | None = None
        self._n_read = 0
        self._free = np.ones(0, dtype=bool)

    @cached_property
    def _by_key(self) -> dict[bytes, Array] | None:
        if self._candidates is not None:
            return _keyed([self.space.row(labels) for labels in self._candidates])
        if self.space.continuous:
            return None
        for branch in self.space.branches:
            if math.prod(slot.domain.size for slot in branch.slots if not slot.conditions) > MAX_LISTED:
                return None
        rows = list(itertools.islice(self.space.grid(), MAX_LISTED + 1))
        return _keyed(rows) if len(rows) <= MAX_LISTED else None

    @cached_property
    def listed(self) -> Array | None:
        """All rows, or None if they are too many."""
        if self._by_key is None:
            return None
        return np.array(list(self._by_key.values())).reshape(-1, len(self.space.axes))

    @cached_property
    def positions(self) -> dict[bytes, int]:
        """The place of each row's key in `listed`."""
        return {key: position for position, key in enumerate(self._by_key or ())}

    def free(self, history: History) -> NDArray[np.intp]:
        """The places in `listed` that no trial has taken; at least one."""
        if history is not self._history:
            self._history, self._n_read = history, 0
            self._free = np.ones(len(self.positions), dtype=bool)
        self._free[[self.positions[k] for k in history.keys[self._n_read :] if k in self.positions]] = False
        self._n_read = len(history)
        if not self._free.any():
            what = "configurations of the space" if self._candidates is None else "candidates"
            raise Exhausted(f"all {len(self._free)} {what} have been proposed")
        return np.flatnonzero(self._free)

    def first_new(self, rows: Array, history: History, rng: np.random.Generator) -> Labels:
        """The first of `rows` that no trial has taken, or else any such row of an unlisted space."""
        draws = (row for count in (1, 32, 1024) for row in self.space.sample(count, rng))
        rest = () if self.space.continuous else self.space.grid()
        for row in itertools.chain(rows, draws, rest):
            if row_key(row) not in history.seen:
                return self.space.labels(row)
        raise Exhausted("all configurations of the space have been proposed")

    def draw(self, history: History, rng: np.random.Generator) -> Labels:
        """A random configuration that no trial has taken."""
        if self.listed is None:
            return self.first_new(np.empty(0), history, rng)
        return self.space.labels(self.listed[rng.choice(self.free(history))])


def _keyed(rows: list[Array]) -> dict[bytes, Array]:
    return dict(zip(row_keys(np.array(rows)), rows, strict=True))
