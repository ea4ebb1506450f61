"""The strategy "auto": a portfolio, then a Gaussian process, and in a long study a local one and restarts."""

from dataclasses import replace

import numpy as np

from fastls._native._blas import one_blas_thread
from fastls.tune.space._dimensions import Array
from fastls.tune.space._space import Labels, row_key
from fastls.tune.strategies import _catalogue
from fastls.tune.strategies._feasible_set import FeasibleSet
from fastls.tune.strategies._local import LocalProcess
from fastls.tune.strategies._portfolio import portfolio
from fastls.tune.strategies._restarts import REFINE_EVERY, current_phase, line_search, trials_since
from fastls.tune.strategies._smbo import MAX_INITIAL, SMBO
from fastls.tune.strategies.inputs._protocol import History, Problem
from fastls.tune.strategies.inputs._scores import Observations
from fastls.tune.strategies.surrogates._hypervolume import Hypervolume
from fastls.tune.strategies.surrogates._transfer import TransferProcess

# Below this many trials, only the global Gaussian process is used.
LOCAL_FROM = 100
# After that, the global process makes one suggestion in this many, to keep looking for other optima.
GLOBAL_EVERY = 3
# The fewest trials before a search can count as converged, which leaves time for the local process.
MIN_SEARCH = 150


class Auto(SMBO):
    def __init__(self, problem: Problem) -> None:
        super().__init__(_catalogue.auto, problem)
        self._portfolio: Array | None = None
        self._local = LocalProcess(problem.space.n_features)
        # The position of the first trial since the last restart, and the strategy of that restart, if any.
        self._start = 0
        self._restarted: Auto | None = None

    def propose(
        self, history: History, rng: np.random.Generator, feasible_set: FeasibleSet | None = None
    ) -> Labels:
        if feasible_set is not None or not self._is_long(history):
            return self._propose_here(history, rng, feasible_set)
        start = self._start if self._start <= len(history) else 0
        phase = current_phase(history, self.problem.space, start, MIN_SEARCH)
        if phase.start != self._start:
            self._start, self._restarted = phase.start, Auto(replace(self.problem, past=None))
        rows: Array = np.empty((0, 0))
        if (phase.start or phase.peak is not None) and len(history) % REFINE_EVERY == 0:
            with one_blas_thread():
                rows = self._refined(history, rng)
        elif phase.peak is not None:
            rows = line_search(history, self.feasible_set, phase.peak, self.problem.seed)
        for row in rows:
            if row_key(row) not in history.seen:
                return self.problem.space.labels(row)
        if phase.start and self._restarted is not None:
            return self._restarted._propose_here(history.take(trials_since(history, phase.start)), rng, None)
        return self._propose_here(history, rng, None)

    def _is_long(self, history: History) -> bool:
        """Whether local search and restarts apply: not to an enumerated space, nor to several objectives."""
        return (
            len(history) >= LOCAL_FROM and self.feasible_set.listed is None and self.problem.n_objectives == 1
        )

    def _propose_here(
        self, history: History, rng: np.random.Generator, feasible_set: FeasibleSet | None
    ) -> Labels:
        if feasible_set is None:
            with one_blas_thread():
                for source in self._from_portfolio, self._near_best:
                    for row in source(history, rng):
                        if row_key(row) not in history.seen:
                            return self.problem.space.labels(row)
        return super().propose(history, rng, feasible_set)

    def _from_portfolio(self, history: History, rng: np.random.Generator) -> Array:
        """The portfolio; only its first row once results are many, or contradict the experience."""
        process = self.surrogate.surrogates[0] if isinstance(self.surrogate, Hypervolume) else self.surrogate
        if not isinstance(process, TransferProcess):
            return np.empty(0)
        if self._portfolio is None:
            self._portfolio = portfolio(
                process.prior, self.feasible_set, np.random.default_rng(self.problem.seed)
            )
        if len(history) >= MAX_INITIAL or all(row_key(row) in history.seen for row in self._portfolio[1:]):
            return self._portfolio[:1]
        seen = Observations.of(history, self.problem.space)
        process.fit(seen, rng)
        contradicted = process.in_doubt or seen.failed.any() or seen.infeasible is not None
        return self._portfolio[:1] if contradicted else self._portfolio

    def _near_best(self, history: History, rng: np.random.Generator) -> Array:
        return (
            self._refined(history, rng)
            if self._is_long(history) and len(history) % GLOBAL_EVERY
            else np.empty(0)
        )

    def _refined(self, history: History, rng: np.random.Generator) -> Array:
        scores = history.feasible_scores
        if scores.max() == -np.inf:
            return np.empty(0)
        best, seen = history.rows[scores.argmax()], Observations.of(history, self.problem.space)
        if not self._local.fit(seen, self.problem.space.features(best[None])[0]):
            return np.empty(0)
        objective = self.acquisition(self._local.predict, seen, history, rng, self._local.radius)
        return self._local.ranked_rows(objective, self.feasible_set, best, rng)
