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

# A finite space up to this size is enumerated and scored in full: that costs no more than searching it.
MAX_LISTED = 3000
# Rejection sampling under a constraint gives up after this many draws, a few seconds' work.
MAX_DRAWS = 300_000
# After this many draws, a sample smaller than requested is accepted.
ENOUGH_DRAWS = 2000


class _Listing(NamedTuple):
    rows: Array
    features: Array
    positions: dict[bytes, int]


class FeasibleSet:
    """The configurations that satisfy the problem's constraint and have the `given` values.

    Candidates and small finite spaces are enumerated. Other spaces are sampled by rejection.
    """

    def __init__(self, problem: Problem, given: Labels | None = None) -> None:
        self.space = problem.space.pinned(given) if given else problem.space
        self._problem, self._given = problem, given
        # No cached_property here: up to Python 3.11 it has one lock for all objects, which `fork` can copy.
        self._listing: _Listing | None = None
        self._listing_known = False
        self._history: History | None = None
        self._n_read = 0
        self._free = np.ones(0, dtype=bool)

    @property
    def listed(self) -> _Listing | None:
        """All rows, or None if they are too many."""
        if not self._listing_known:
            self._listing, self._listing_known = self._list(), True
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
        """The indices into `listed` that have not been tried. Raises `Exhausted` if there is none."""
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

    def sample_unit(self, count: int, rng: np.random.Generator) -> Array:
        """`count` random points of the unit cube whose rows are allowed; fewer if such points are rare."""
        unit = rng.random((count, len(self.space.axes) + 1))
        if self._problem.constraint is None:
            return unit
        unit, n_drawn = unit[self.allowed(self.space.at(unit))], count
        while len(unit) < count and n_drawn < ENOUGH_DRAWS:
            more = rng.random((n_drawn, unit.shape[1]))
            unit, n_drawn = np.vstack([unit, more[self.allowed(self.space.at(more))]]), 2 * n_drawn
        return unit[:count]

    def first_new(self, rows: Array, history: History, rng: np.random.Generator) -> Labels:
        """The first untried row of the allowed `rows`, or else any untried and allowed row of the space."""
        for row in itertools.chain(rows, self._others(rng)):
            if row_key(row) not in history.seen:
                return self.space.labels(row)
        raise Exhausted("all configurations of the space have been proposed")

    def draw(self, history: History, rng: np.random.Generator) -> Labels:
        """A random configuration that has not been tried."""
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
                rows = rows[self.space.holds(rows)]
                if not len(rows):
                    raise ValueError(f"no candidate has {self._given}")
        elif (
            self.space.continuous
            or any(
                math.prod(variable.domain.size for variable in branch.variables if not variable.conditions)
                > MAX_LISTED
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
