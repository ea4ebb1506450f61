"""Sequential model-based optimisation: fit a surrogate, and propose where it expects most improvement."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fastls._native._blas import one_blas_thread
from fastls.tune.space._dimensions import Array
from fastls.tune.space._space import Labels
from fastls.tune.strategies._maximise import NEAR_FRONT, QUICK, THOROUGH, Objective, ranked_rows
from fastls.tune.strategies._pool import MAX_LISTED, Pool
from fastls.tune.strategies.inputs._protocol import History, Problem
from fastls.tune.strategies.inputs._scores import Observations, features_of
from fastls.tune.strategies.surrogates._acquisition import Prediction, Surrogate
from fastls.tune.strategies.surrogates._feasibility import Feasibility
from fastls.tune.strategies.surrogates._hypervolume import REFINE, Hypervolume, JointPrediction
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


class SMBO:
    """The strategy around a surrogate, which is built when it is first needed."""

    def __init__(self, build: Callable[[Problem, np.random.Generator], Surrogate], problem: Problem) -> None:
        self.problem = problem
        self._build = build
        self.pool = Pool(problem)
        self._space = problem.space
        self._n_initial = min(len(problem.space.axes) + EXTRA_INITIAL, MAX_INITIAL)
        self._surrogate: Surrogate | Hypervolume | None = None
        self._feasibility = Feasibility()

    @property
    def surrogate(self) -> Surrogate | Hypervolume:
        if self._surrogate is None:
            rng = np.random.default_rng(self.problem.seed)
            first = self._build(self.problem, rng)
            # Experience has one score for each run, which is taken to be the first objective's.
            plain = replace(self.problem, past=None)
            others = [self._build(plain, rng) for _ in range(1, self.problem.n_objectives)]
            self._surrogate = Hypervolume([first, *others]) if others else first
        return self._surrogate

    def propose(self, history: History, rng: np.random.Generator, pool: Pool | None = None) -> Labels:
        pool = pool or self.pool
        listed = pool.listed
        free = None if listed is None else pool.free(history)
        with one_blas_thread():
            seen = Observations.of(history, self._space)
            y = seen.y if seen.objectives is None else seen.objectives
            varied = len(y) >= self._n_initial and ((y != y[0]).any() or seen.infeasible is not None)
            if self.surrogate.informed or varied:
                self.surrogate.fit(seen, rng)
                objective, n_draws = self.acquisition(self.surrogate.predict, seen, history, rng), None
            else:
                tried = np.vstack([seen.X, seen.pending])
                objective, n_draws = partial(nearest_distances, tried), INITIAL_DRAWS
            if listed is not None and free is not None:
                # The shuffle also settles ties, whatever the order of the list.
                free = rng.permutation(free)[: n_draws or 10 * MAX_LISTED]
                if len(listed.rows) <= MAX_LISTED and not n_draws:
                    values = objective(listed.features)[free]  # one array each time, fit for caching
                else:
                    values = objective(listed.features[free])
                return self._space.labels(listed.rows[free[np.argmax(values)]])
            if n_draws:
                rows = pool.space.at(pool.places(n_draws, rng))
                rows = rows[np.argsort(-objective(self._space.features(rows)))]
            else:
                effort = QUICK if self.surrogate.informed else THOROUGH
                if isinstance(self.surrogate, Hypervolume) and self.surrogate.turn is REFINE:
                    effort = NEAR_FRONT
                rows = ranked_rows(objective, pool, history, effort, rng)
        return pool.first_new(rows, history, rng)

    def acquisition(
        self,
        predict: Callable[[Array], Prediction | JointPrediction],
        seen: Observations,
        history: History,
        rng: np.random.Generator,
        extent: float = 1.0,
    ) -> Objective:
        """Expected improvement, but last of all where a trial is pending or the nearest result is a failure.

        That holds for any surrogate, also one whose experience outweighs a few failures. Under measured
        constraints it is weighted by the chance to meet them, which alone counts until a trial has.
        `extent` is the radius of the region that is searched.
        """
        failed, radius = seen.failed, max(FAILURE_RADIUS, math.sqrt(self._space.n_features) / 2)
        if seen.infeasible is not None:
            self._feasibility.fit(history, features_of(history, self._space), rng)

        def objective(X: Array) -> Array:
            values = np.zeros(len(X)) if seen.infeasible is None else self._feasibility.log_weight(X)
            if seen.infeasible is None or not (seen.infeasible | failed).all():
                values += predict(X).log_expected_improvement()
            room = np.ones(len(X))
            if len(seen.pending):
                room = nearest_distances(seen.pending, X) / (PENDING_RADIUS * extent)
            if failed.any():
                reach = np.clip(nearest_distances(seen.X[~failed], X), 1e-9, radius)
                room = np.minimum(room, nearest_distances(seen.X[failed], X) / reach)
            return np.where(room < 1, (room - 1) * 1e100, values)

        return objective
