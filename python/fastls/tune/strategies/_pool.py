"""The configurations that a strategy may still propose."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls.tune.space._dimensions import Array
from fastls.tune.space._space import Labels, row_key, row_keys
from fastls.tune.strategies.inputs._protocol import Exhausted, History, Problem

# A finite space up to this size is listed and scored whole: that costs no more than searching it.
MAX_LISTED = 3000
# A constraint is asked about so many random configurations, a few seconds' work, before the search gives up.
MAX_DRAWS = 300_000
# A sample that is merely smaller than wanted is good enough after this many.
ENOUGH_DRAWS = 2000


class _Listing(NamedTuple):
    rows: Array
    features: Array
    positions: dict[bytes, int]


class Pool:
    """The candidates or a small finite space as a list, or else the space as a source of samples.

    It holds only what the problem's constraint allows, and what has the `given` values.
    """

    def __init__(self, problem: Problem, given: Labels | None = None) -> None:
        self.space = problem.space.pinned(given) if given else problem.space
        self._problem, self._given = problem, given
        # No cached_property here: up to Python 3.11 it has one lock for all objects, which `fork` can copy.
        self._listing: _Listing | None = None
        self._looked = False
        self._history: History | None = None
        self._n_read = 0
        self._free = np.ones(0, dtype=bool)

    @property
    def listed(self) -> _Listing | None:
        """All rows, or None if they are too many."""
        if not self._looked:
            self._listing, self._looked = self._list(), True
        return self._listing

    def allowed(self, rows: Array) -> NDArray[np.bool_]:
        """Which rows of the space the constraint allows."""
        if self._problem.constraint is None:
            return np.ones(len(rows), dtype=bool)
        return np.fromiter(map(self._problem.allows, self.space.params_of_each(rows)), bool, len(rows))

    def in_order(self) -> Iterator[Array]:
        """The rows of the candidates or of a finite space, lazily."""
        if self._problem.candidates is not None and self.listed is not None:
            return iter(self.listed.rows)
        return (row for row in self.space.grid() if self.allowed(row[None])[0])

    def free(self, history: History) -> NDArray[np.intp]:
        """The places in `listed` that no trial has taken; at least one."""
        assert self.listed is not None
        positions = self.listed.positions
        if history is not self._history:
            self._history, self._n_read = history, 0
            self._free = np.ones(len(positions), dtype=bool)
        self._free[[positions[key] for key in history.keys[self._n_read :] if key in positions]] = False
        self._n_read = len(history)
        if not self._free.any():
            what = "configurations of the space" if self._problem.candidates is None else "candidates"
            allowed = "" if self._problem.constraint is None else " that the constraint allows"
            raise Exhausted(f"all {len(self._free)} {what}{allowed} have been proposed")
        return np.flatnonzero(self._free)

    def places(self, count: int, rng: np.random.Generator) -> Array:
        """Random places in the unit cube whose rows are allowed: `count` of them, unless they are rare."""
        unit = rng.random((count, len(self.space.axes) + 1))
        if self._problem.constraint is None:
            return unit
        unit, n_drawn = unit[self.allowed(self.space.at(unit))], count
        while len(unit) < count and n_drawn < ENOUGH_DRAWS:
            more = rng.random((n_drawn, unit.shape[1]))
            unit, n_drawn = np.vstack([unit, more[self.allowed(self.space.at(more))]]), 2 * n_drawn
        return unit[:count]

    def first_new(self, rows: Array, history: History, rng: np.random.Generator) -> Labels:
        """The first of the allowed `rows` that no trial has taken, or else any such row of the space."""
        for row in itertools.chain(rows, self._others(rng)):
            if row_key(row) not in history.seen:
                return self.space.labels(row)
        raise Exhausted("all configurations of the space have been proposed")

    def draw(self, history: History, rng: np.random.Generator) -> Labels:
        """A random configuration that no trial has taken."""
        if self.listed is None:
            return self.first_new(np.empty(0), history, rng)
        return self.space.labels(self.listed.rows[rng.choice(self.free(history))])

    def _others(self, rng: np.random.Generator) -> Iterator[Array]:
        """Allowed rows: random ones first, and then those of a finite space in order."""
        limited = self._problem.constraint is not None
        more = [1024] * (MAX_DRAWS // 1024) if limited and self.space.continuous else []
        for count in (1, 32, 1024, *more):
            rows = self.space.sample(count, rng)
            yield from rows[self.allowed(rows)]
        if self.space.continuous:
            if limited:
                raise _too_strict()
            return
        grid = self.space.grid()
        for start in itertools.count(0, 1024):
            if not (batch := list(itertools.islice(grid, 1024))):
                return
            if limited and start > MAX_DRAWS:
                raise _too_strict()
            # A large grid's first rows are all alike, so random ones go with them.
            rows = np.vstack([self.space.sample(1024, rng), batch]) if limited else np.array(batch)
            yield from rows[self.allowed(rows)]

    def _list(self) -> _Listing | None:
        if self._problem.candidates is not None:
            rows = np.array([self.space.row(labels) for labels in self._problem.candidates])
            if self._given:
                rows = rows[np.any([branch.holds(rows) for branch in self.space.branches], axis=0)]
                if not len(rows):
                    raise ValueError(f"no candidate has {self._given}")
        elif (
            self.space.continuous
            or any(
                math.prod(slot.domain.size for slot in branch.slots if not slot.conditions) > MAX_LISTED
                for branch in self.space.branches
            )
            or len(rows := np.array(list(itertools.islice(self.space.grid(), MAX_LISTED + 1)))) > MAX_LISTED
        ):
            return None
        by_key = dict(zip(row_keys(rows), rows, strict=True))
        rows = np.array(list(by_key.values()))
        if not len(rows := rows[self.allowed(rows)]):
            raise ValueError(f"the constraint refuses every one of the {len(by_key):,} configurations")
        return _Listing(rows, self.space.features(rows), {key: i for i, key in enumerate(row_keys(rows))})


def _too_strict() -> ValueError:
    return ValueError(
        f"the constraint allows no new configuration among {MAX_DRAWS:,} random ones; narrow the space, or "
        "describe it so that the constraint holds by itself"
    )
