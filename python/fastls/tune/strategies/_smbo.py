"""Sequential model-based optimisation: fit a surrogate, and propose where it expects most improvement."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from fastls._native._blas import one_blas_thread
from fastls.tune.space._dimensions import Array
from fastls.tune.space._space import Labels
from fastls.tune.strategies._maximise import QUICK, THOROUGH, Objective, ranked_rows
from fastls.tune.strategies._pool import MAX_LISTED, Pool
from fastls.tune.strategies.inputs._protocol import History, Problem
from fastls.tune.strategies.inputs._scores import Observations
from fastls.tune.strategies.surrogates._acquisition import Prediction
from fastls.tune.strategies.surrogates._kernel import nearest_distances

# Without experience the first trials spread out: this many more than there are hyperparameters.
EXTRA_INITIAL = 3
MAX_INITIAL = 10
# Each of those is the farthest of so many draws from the trials before. More would favour the corners.
INITIAL_DRAWS = 4
# No suggestion comes this close to a pending trial (features span 2 units) while there is room elsewhere.
PENDING_RADIUS = 0.15
# A failure says nothing about points further away than half a range, or more in many dimensions.
FAILURE_RADIUS = 1.0


class Surrogate(Protocol):
    """A model of this data set's scaled scores over the features of configurations."""

    @property
    def informed(self) -> bool:
        """Whether it has experience, and so can predict before the first result."""

    def fit(self, seen: Observations, rng: np.random.Generator) -> None: ...

    def predict(self, X: Array) -> Prediction: ...


class SMBO:
    """The strategy around a surrogate, which is built when it is first needed."""

    def __init__(self, build: Callable[[Problem, np.random.Generator], Surrogate], problem: Problem) -> None:
        self._problem = problem
        self._build = build
        self._pool = Pool(problem)
        self._space = problem.space
        self._n_initial = min(len(problem.space.axes) + EXTRA_INITIAL, MAX_INITIAL)

    @cached_property
    def surrogate(self) -> Surrogate:
        return self._build(self._problem, np.random.default_rng(self._problem.seed))

    @cached_property
    def _listed_features(self) -> Array:
        assert self._pool.listed is not None
        return self._space.features(self._pool.listed)

    def propose(self, history: History, rng: np.random.Generator) -> Labels:
        listed = self._pool.listed
        free = None if listed is None else self._pool.free(history)
        seen = Observations.of(history, self._space)
        with one_blas_thread():
            if self.surrogate.informed or (len(seen.y) >= self._n_initial and np.ptp(seen.y) > 0):
                self.surrogate.fit(seen, rng)
                objective, n_draws = self._acquisition(seen), None
            else:
                objective, n_draws = (
                    partial(nearest_distances, np.vstack([seen.X, seen.pending])),
                    INITIAL_DRAWS,
                )
            if listed is not None and free is not None:
                # The shuffle also settles ties, whatever the order of the list.
                free = rng.permutation(free)[: n_draws or 10 * MAX_LISTED]
                if len(listed) <= MAX_LISTED and not n_draws:
                    values = objective(self._listed_features)[free]  # one array each time, fit for caching
                else:
                    values = objective(self._listed_features[free])
                return self._space.labels(listed[free[np.argmax(values)]])
            if n_draws:
                rows = self._space.sample(n_draws, rng)
                rows = rows[np.argsort(-objective(self._space.features(rows)))]
            else:
                effort = QUICK if self.surrogate.informed else THOROUGH
                rows = ranked_rows(objective, self._space, history, effort, rng)
        return self._pool.first_new(rows, history, rng)

    def _acquisition(self, seen: Observations) -> Objective:
        """Expected improvement, but last of all where a trial is pending or the nearest result is a failure.

        That holds for any surrogate, also one whose experience outweighs a few failures.
        """
        failed, radius = seen.failed, max(FAILURE_RADIUS, math.sqrt(self._space.n_features) / 2)

        def objective(X: Array) -> Array:
            values = self.surrogate.predict(X).log_expected_improvement()
            room = np.ones(len(X))
            if len(seen.pending):
                room = nearest_distances(seen.pending, X) / PENDING_RADIUS
            if failed.any():
                reach = np.clip(nearest_distances(seen.X[~failed], X), 1e-9, radius)
                room = np.minimum(room, nearest_distances(seen.X[failed], X) / reach)
            return np.where(room < 1, (room - 1) * 1e100, values)

        return objective
