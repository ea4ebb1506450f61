"""Cross-validates a search's candidates: agrees on boosting rounds, and drops the hopeless early."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from fastls.tune.experience.bundled import Family
from fastls.tune.experience.runs._pipelines import last_step
from fastls.tune.integrations._boosting import fixed_settings
from fastls.tune.integrations._folds import Fold, Job, Params, Score, Split
from fastls.tune.space._dimensions import Array
from fastls.tune.study._outcome import Outcome

# A candidate goes on while it is less than so many standard errors behind the leader, on the same folds.
# What this drops in error was near the leader anyway, so it can be small.
PRUNE_MARGIN = 0.5


@dataclass
class Candidate:
    """`boosting` is given if its rounds are to be found. `running` holds its score on each fold so far."""

    params: Params
    boosting: Family | None = None
    folds: list[Fold] = field(default_factory=list)
    running: list[float] = field(default_factory=list)
    pruned: bool = False
    found: Params = field(default_factory=dict)


class Evaluation:
    """The candidates of one search, in order, all on the same splits."""

    def __init__(
        self,
        job: Job,
        splits: list[Split],
        parallel: Parallel,
        prune: bool,
        metric: Any,
        new_task: Callable[[], Any],
    ) -> None:
        self.job, self.splits, self.candidates = job, splits, list[Candidate]()
        self._parallel, self._prune, self._metric, self._new_task = parallel, prune, metric, new_task
        self._complete: list[list[float]] = []
        self._best, self._leader = -math.inf, 0

    def run(self, batch: list[Candidate], jobs: int) -> list[Outcome]:
        for candidate in batch:
            candidate.params |= self._fixed(candidate.boosting)
        n_splits, done, going = len(self.splits), 0, batch
        while going and done < n_splits:
            wave = max(jobs // len(going), 1) if self._prune else n_splits
            self._fit(going, range(done, done := min(done + wave, n_splits)))
            for candidate in going if self._prune and done < n_splits else ():
                candidate.pruned = is_hopeless(candidate.running, np.array(self._complete), self._leader)
            going = [candidate for candidate in going if not candidate.pruned]
        self.candidates += batch
        return list(map(self._conclude, batch))

    def settings(self, boosting: Family | None) -> list[str]:
        """The parameters that finding the rounds overrides."""
        return [self._rounds_name(boosting), *self._fixed(boosting)] if boosting else []

    def _fixed(self, boosting: Family | None) -> Params:
        prefix, booster = last_step(self.job.estimator)
        return (
            {prefix + n: value for n, value in fixed_settings(boosting, booster).items()} if boosting else {}
        )

    def _rounds_name(self, boosting: Family) -> str:
        prefix, booster = last_step(self.job.estimator)
        return prefix + boosting.spelt(str(boosting.rounds), booster)

    def _fit(self, candidates: list[Candidate], positions: range) -> None:
        pairs = [(candidate, self.splits[position]) for candidate in candidates for position in positions]
        tasks = [self._new_task() for _ in pairs]
        folds = self._parallel(
            delayed(self.job.fit)(candidate.params, split, candidate.boosting, task)
            for (candidate, split), task in zip(pairs, tasks, strict=True)
        )
        for (candidate, split), fold in zip(pairs, folds, strict=True):
            if fold.staged is not None and self._prune:
                self.job.score(fold, split, int(fold.staged.losses.argmin()) + 1)
            candidate.folds.append(fold)
            candidate.running.append(self._followed(fold.test))

    def _conclude(self, candidate: Candidate) -> Outcome:
        if candidate.boosting is not None:
            self._agree_on_rounds(candidate, candidate.boosting)
        if failed := next((fold for fold in candidate.folds if fold.error), None):
            return Outcome("failed", error=failed.cause, traceback=failed.error)
        if candidate.pruned:
            return Outcome("pruned")
        outcome = Outcome.of_score(float(np.mean([self._followed(fold.test) for fold in candidate.folds])))
        if outcome.state == "complete" and np.isfinite(candidate.running).all():
            if outcome.score > self._best:
                self._best, self._leader = outcome.score, len(self._complete)
            self._complete.append(candidate.running)
        return outcome

    def _agree_on_rounds(self, candidate: Candidate, family: Family) -> None:
        """Score every fold at the rounds with the lowest mean loss, as plain fits of that many would."""
        fits = [fold.staged for fold in candidate.folds if fold.staged is not None]
        if not fits:
            return
        curves, prefix = [fit.losses for fit in fits], last_step(self.job.estimator)[0]
        reached = min(map(len, curves))
        rounds = int(np.mean([curve[:reached] for curve in curves], axis=0).argmin()) + 1
        for fold, split in zip(candidate.folds, self.splits, strict=False):
            if fold.staged is not None and not candidate.pruned:
                self.job.score(fold, split, rounds)
            fold.model = fold.staged = None
        candidate.found = {self._rounds_name(family): rounds}
        candidate.params |= candidate.found | {prefix + name: value for name, value in fits[0].chosen.items()}

    def _followed(self, score: Score | None) -> float:
        """The metric that guides the search."""
        if isinstance(score, dict):
            return score[self._metric if self._metric in list(score) else next(iter(score))]
        return (
            float(self.job.error_score) if score is None and self.job.error_score != "raise" else score or 0.0
        )


def is_hopeless(scores: list[float], complete: Array, leader: int) -> bool:
    """Whether these first folds are too far behind those of row `leader` of the complete candidates' scores.

    Folds differ far more than candidates do, so only differences on the same fold count. Their variance comes
    from the complete candidates, and is that of a sample of the folds, which vanishes once all are in.
    """
    if not np.isfinite(scores).all():
        return True
    if len(complete) < 2:
        return False
    done, total = len(scores), complete.shape[1]
    gaps = np.delete(complete, leader, axis=0) - complete[leader]
    spread = np.median(gaps.std(axis=1, ddof=1))
    behind = np.mean(complete[leader, :done] - scores)
    return bool(behind > PRUNE_MARGIN * spread * math.sqrt(1 / done - 1 / total))
