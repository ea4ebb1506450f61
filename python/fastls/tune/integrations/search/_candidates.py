"""Cross-validates a search's candidates, and prunes poor ones after a few folds."""

import math
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from fastls.tune.integrations.search._folds import Fold, Job, Split
from fastls.tune.integrations.search._rounds import Rounds
from fastls.tune.models._boosting import Booster, Stop
from fastls.tune.models._catalogue import alias_values, booster_to_stage
from fastls.tune.models._family import Params
from fastls.tune.models._wrappers import clone_with
from fastls.tune.space._dimensions import Array

# A candidate is pruned once it is this many standard errors behind the incumbent (the best so far) on the
# same folds. The margin can be small, since a candidate that is pruned wrongly was close to the incumbent
# anyway.
PRUNE_MARGIN = 0.5

Result = TypeVar("Result")
# A candidate's work is a generator that yields lists of arguments for `Job.fit`, and is sent their folds.
# So the fits of several candidates can share one parallel call.
Steps = Generator[list[tuple[Any, ...]], list[Fold], Result]


@dataclass
class Candidate:
    """One configuration, and its results.

    Attributes
    ----------
    tuned : the values from the space
    finds_rounds : whether its rounds are to be found, if it is a boosted model whose settings allow that
    tasks : for each fold, the context of scikit-learn's callbacks, if they exist
    found : what the search has added: the rounds, the settings that go with them, and aliases
    running : each fold's score as it came in, which pruning compares. A boosted model's is at the best
        rounds of that fold.
    """

    tuned: Params
    finds_rounds: bool = False
    tasks: list[Any] = field(default_factory=list)
    found: Params = field(default_factory=dict)
    folds: list[Fold] = field(default_factory=list)
    running: list[float] = field(default_factory=list)
    pruned: bool = False

    @property
    def params(self) -> Params:
        return self.tuned | self.found


class Rivals(NamedTuple):
    """The complete candidates so far: their running scores, the row of the best one, and its mean score."""

    running: Array
    incumbent: int
    best: float

    @classmethod
    def of(cls, candidates: Iterable[Candidate], job: Job) -> "Rivals":
        complete = [each for each in candidates if not each.pruned and not any(f.error for f in each.folds)]
        scored = [(mean_score(each, job), each.running) for each in complete]
        scored = [(score, running) for score, running in scored if np.isfinite([score, *running]).all()]
        scores = [score for score, _ in scored] or [-math.inf]
        return cls(np.array([running for _, running in scored]), int(np.argmax(scores)), max(scores))

    def far_ahead_of(self, scores: list[float]) -> bool:
        """Whether a candidate's first folds are too far behind those of the incumbent.

        Folds differ far more than candidates do, so the test is on paired differences. Their variance comes
        from the complete candidates, with a finite-population correction that is zero once all folds are in.
        """
        if not np.isfinite(scores).all():
            return True
        if len(self.running) < 2:
            return False
        done, total, incumbent = len(scores), self.running.shape[1], self.running[self.incumbent]
        differences = np.delete(self.running, self.incumbent, axis=0) - incumbent
        spread = np.median(differences.std(axis=1, ddof=1))
        return bool(
            np.mean(incumbent[:done] - scores) > PRUNE_MARGIN * spread * math.sqrt(1 / done - 1 / total)
        )


@dataclass(frozen=True)
class Evaluation:
    """How candidates are cross-validated: all on the same splits."""

    job: Job
    splits: Sequence[Split]
    prune: bool

    def run(self, batch: Sequence[Candidate], rivals: Rivals, parallel: Parallel, jobs: int) -> None:
        """Fill in the candidates' results. With pruning, `jobs` folds run between pruning decisions."""
        wave = max(jobs // len(batch), 1) if self.prune else len(self.splits)
        answers: list[tuple[Steps[None], Any]] = [(self._steps(each, rivals, wave), None) for each in batch]
        while requests := [(steps, fits) for steps, folds in answers if (fits := _next_fits(steps, folds))]:
            done = iter(parallel(delayed(self.job.fit)(*fit) for _, fits in requests for fit in fits))
            answers = [(steps, [next(done) for _ in fits]) for steps, fits in requests]

    def _steps(self, candidate: Candidate, rivals: Rivals, wave: int) -> Steps[None]:
        job = self.job
        estimator = clone_with(job.estimator, candidate.tuned)
        candidate.found = alias_values(estimator, candidate.tuned)
        estimator.set_params(**candidate.found)
        booster = (
            booster_to_stage(estimator, candidate.tuned, job.routed.fit) if candidate.finds_rounds else None
        )
        if booster is not None:
            rounds = Rounds(job, booster, estimator, self.splits)
            candidate.found |= _prefixed(rounds.prefix, booster.own_stopping_off(rounds.given))
            yield from self._first_fits(candidate, rounds, rivals, wave)
            chosen = yield from self._choose_rounds(candidate, rounds, rivals)
            if chosen:
                yield from self._score_chosen(candidate, rounds)
                for fold in candidate.folds:
                    fold.wrappers = fold.staged = None
                return
            # The library cannot use these rows as a validation set, or cannot fit at all.
            candidate.tasks = []
        yield from self._first_fits(candidate, None, rivals, wave)

    def _first_fits(
        self, candidate: Candidate, rounds: Rounds | None, rivals: Rivals, wave: int
    ) -> Steps[None]:
        """Fit the folds, until the candidate is pruned or a staged fit fails."""
        staging, tasks = (
            rounds and (rounds.booster, rounds.stop),
            candidate.tasks or [None] * len(self.splits),
        )
        candidate.folds, candidate.running, candidate.pruned = [], [], False
        for start in range(0, len(self.splits), wave):
            splits = self.splits[start : start + wave]
            folds = yield [
                (candidate.params, split, staging, tasks[start + i]) for i, split in enumerate(splits)
            ]
            candidate.folds += folds
            if rounds and any(fold.error for fold in folds):
                return
            for fold, split in zip(folds, splits, strict=True) if self.prune else ():
                if rounds and fold.staged:
                    self.job.score_at(fold, split, rounds.booster, int(fold.staged.losses.argmin()) + 1)
                candidate.running.append(self.job.guiding(fold))
            if len(candidate.folds) < len(self.splits) and rivals.far_ahead_of(candidate.running):
                candidate.pruned = True
                return

    def _choose_rounds(self, candidate: Candidate, rounds: Rounds, rivals: Rivals) -> Steps[int | None]:
        """Choose the number of rounds, refitting folds that stopped too early. None if a fit has failed."""
        folds, wanted = candidate.folds, 0
        while not any(fold.error for fold in folds):
            fits = [fold.staged for fold in folds if fold.staged is not None]
            pinned = _prefixed(rounds.prefix, fits[0].pinned)
            rounds.exact &= all(fit.pinned == fits[0].pinned for fit in fits)
            reached = wanted
            best, wanted = (
                (rounds.by_loss(folds), 0)
                if candidate.pruned
                else rounds.choose(folds, rivals.best, reached > 0)
            )
            short = [i for i, fit in enumerate(fits) if len(fit.losses) < wanted]
            if not short or wanted <= reached:
                candidate.found = {rounds.name: best} | candidate.found | pinned
                return best
            staging: tuple[Booster, Stop] = rounds.booster, Stop(wanted, wanted)
            longer = yield [(candidate.params | pinned, self.splits[i], staging, None) for i in short]
            for i, fold in zip(short, longer, strict=True):
                fold.fit_time += folds[i].fit_time
                folds[i] = fold
        return None

    def _score_chosen(self, candidate: Candidate, rounds: Rounds) -> Steps[None]:
        if candidate.pruned:
            return
        if rounds.exact:
            for fold, split in zip(candidate.folds, self.splits, strict=True):
                self.job.score_at(
                    fold, split, rounds.booster, candidate.found[rounds.name], self.job.train_scores
                )
            return
        plain = yield [(candidate.params, split, None, None) for split in self.splits]
        for fold, staged in zip(plain, candidate.folds, strict=True):
            fold.fit_time += staged.fit_time
        candidate.folds = plain


def mean_score(candidate: Candidate, job: Job) -> float:
    return float(np.mean([job.guiding(fold) for fold in candidate.folds]))


def _next_fits(steps: Steps[None], folds: Any) -> list[tuple[Any, ...]]:
    try:
        return steps.send(folds)
    except StopIteration:
        return []


def _prefixed(prefix: str, params: Any) -> Params:
    return {prefix + name: value for name, value in params.items()}
