"""Sequential model-based optimisation: fit a surrogate, and propose where it expects most improvement."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fastls._native._blas import one_blas_thread
from fastls.tune.space._dimensions import Array
from fastls.tune.space._space import Labels
from fastls.tune.strategies._feasible_set import MAX_LISTED, FeasibleSet
from fastls.tune.strategies._maximise import NEAR_FRONT, QUICK, THOROUGH, Objective, ranked_rows
from fastls.tune.strategies.inputs._protocol import History, Problem
from fastls.tune.strategies.inputs._scores import Observations, features_of
from fastls.tune.strategies.surrogates._acquisition import Prediction, Surrogate
from fastls.tune.strategies.surrogates._feasibility import Feasibility
from fastls.tune.strategies.surrogates._hypervolume import REFINE, Hypervolume, JointPrediction
from fastls.tune.strategies.surrogates._kernel import nearest_distances

# Without experience, the initial space-filling design has this many more trials than hyperparameters.
EXTRA_INITIAL = 3
MAX_INITIAL = 10
# Each initial trial is the draw, among this many, farthest from earlier trials. More would favour corners.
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
        self.feasible_set = FeasibleSet(problem)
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

    def propose(
        self, history: History, rng: np.random.Generator, feasible_set: FeasibleSet | None = None
    ) -> Labels:
        feasible_set = feasible_set or self.feasible_set
        listed = feasible_set.listed
        free = None if listed is None else feasible_set.free(history)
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
                    # the same array each time, which surrogates cache
                    values = objective(listed.features)[free]
                else:
                    values = objective(listed.features[free])
                return self._space.labels(listed.rows[free[np.argmax(values)]])
            if n_draws:
                rows = feasible_set.space.at(feasible_set.sample_unit(n_draws, rng))
                rows = rows[np.argsort(-objective(self._space.features(rows)))]
            else:
                effort = QUICK if self.surrogate.informed else THOROUGH
                if isinstance(self.surrogate, Hypervolume) and self.surrogate.turn is REFINE:
                    effort = NEAR_FRONT
                rows = ranked_rows(objective, feasible_set, history, effort, rng)
        return feasible_set.first_new(rows, history, rng)

    def acquisition(
        self,
        predict: Callable[[Array], Prediction | JointPrediction],
        seen: Observations,
        history: History,
        rng: np.random.Generator,
        extent: float = 1.0,
    ) -> Objective:
        """Log expected improvement. Points near a pending trial, or nearest to a failure, rank last.

        The penalty applies to any surrogate, even one whose experience outweighs a few failures. Under
        measured constraints, the improvement is weighted by the probability of feasibility, which is used
        alone until some trial is feasible. `extent` is the radius of the region that is searched.
        """
        failed, radius = seen.failed, max(FAILURE_RADIUS, math.sqrt(self._space.n_features) / 2)
        if seen.infeasible is not None:
            self._feasibility.fit(history, features_of(history, self._space), rng)

        def objective(X: Array) -> Array:
            values = np.zeros(len(X)) if seen.infeasible is None else self._feasibility.log_weight(X)
            if seen.infeasible is None or not (seen.infeasible | failed).all():
                values += predict(X).log_expected_improvement()
            clearance = np.ones(len(X))
            if len(seen.pending):
                clearance = nearest_distances(seen.pending, X) / (PENDING_RADIUS * extent)
            if failed.any():
                reach = np.clip(nearest_distances(seen.X[~failed], X), 1e-9, radius)
                clearance = np.minimum(clearance, nearest_distances(seen.X[failed], X) / reach)
            return np.where(clearance < 1, (clearance - 1) * 1e100, values)

        return objective
