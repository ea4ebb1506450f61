"""The trials of one fit of `SMBOSearchCV`, and what `verbose` prints of them."""

import itertools
from typing import Any

from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel

from fastls.tune.experience.bundled import boosting_to_stage
from fastls.tune.integrations._callbacks import observed, subtask
from fastls.tune.integrations._candidates import Candidate, Evaluation
from fastls.tune.integrations._folds import Job, Params, Split
from fastls.tune.integrations._search_study import AS_GIVEN, open_engine, own_values, space_of
from fastls.tune.strategies import Pool
from fastls.tune.study._loop import InBatches, run_trials
from fastls.tune.study._outcome import Outcome
from fastls.tune.study._trial import Trial

# However many jobs there are, a search learns from its results at least this many times.
MIN_ROUNDS = 5


class SearchLoop:
    """After `run`, `engine` holds the study, and `evaluation.candidates` the folds of its trials."""

    def __init__(self, search: Any, job: Job, splits: list[Split], root_task: Any) -> None:
        self._search, self._jobs = search, effective_n_jobs(search.n_jobs)
        self._space, self._has_space = space_of(search)
        self._boosting = boosting_to_stage(search.estimator, self._space)
        self.engine = open_engine(search, self._space, job.X, job.y)
        listed = Pool(self.engine.problem).listed
        self._most = min(search.n_iter, len(listed.rows) + (not self._has_space)) if listed else search.n_iter
        self._task = subtask(
            root_task, "search", max_subtasks=self._most * len(splits), sequential_subtasks=False
        )
        self._fit_numbers = itertools.count()
        self._parallel = Parallel(search.n_jobs, pre_dispatch=search.pre_dispatch)
        self.evaluation = Evaluation(job, splits, self._parallel, search.prune, search.refit, self._fit_task)

    def run(self) -> None:
        search, job, n_splits = self._search, self.evaluation.job, len(self.evaluation.splits)
        self._say(f"Fitting {n_splits} folds for each of up to {self._most} candidates")
        width = max(min(self._jobs // n_splits, search.n_iter // MIN_ROUNDS), 1)
        with self._parallel, observed(self._task, search, None, job.X, job.y, {}):
            if not self._has_space:
                self._try_as_given()
            left = search.n_iter - len(self.evaluation.candidates)
            run_trials(self.engine, InBatches(self._evaluate, width), left, quiet=search.verbose > 0)

    def _fit_task(self) -> Any:
        return subtask(self._task, "candidate-split-evaluation", task_id=next(self._fit_numbers))

    def _try_as_given(self) -> None:
        estimator, settings = self._search.estimator, self.evaluation.settings(self._boosting)
        given = estimator.get_params()
        overridden = _listed({name: given.get(name) for name in [*self._space.axes, *settings]})
        self._say(f"The first is the estimator as given. The others override its {overridden}")
        params, labels = own_values(estimator, self._space, settings)
        (outcome,) = self.evaluation.run([candidate := Candidate(params)], self._jobs)
        self._show(self.engine.add(labels, outcome), candidate, outcome)

    def _evaluate(self, trials: list[Trial]) -> list[Outcome]:
        params = [
            {name: value for name, value in trial.params.items() if name != AS_GIVEN} for trial in trials
        ]
        batch = [Candidate(each, self._boosting) for each in params]
        outcomes = self.evaluation.run(batch, self._jobs)
        for trial, candidate, outcome in zip(trials, batch, outcomes, strict=True):
            trial.notes.update(candidate.found)
            # The running mean is a curve, from which the surrogate learns where a pruned trial was heading.
            for fold, total in enumerate(
                itertools.accumulate(candidate.running if self._search.prune else ())
            ):
                trial.report(total / (fold + 1), fold)
            self._show(trial, candidate, outcome)
        return outcomes

    def _say(self, text: str) -> None:
        if self._search.verbose > 0:
            print(text, flush=True)

    def _show(self, trial: Trial, candidate: Candidate, outcome: Outcome) -> None:
        folds = candidate.folds
        results = {
            "complete": f"{outcome.score:.6g}",
            "pruned": f"pruned after fold {len(folds)}",
            "failed": "failed",
        }
        seconds = sum(fold.fit_time + fold.score_time for fold in folds)
        self._say(
            f"[{trial.number}] {results[outcome.state]} in {seconds:.1f} s: {_listed(candidate.params)}"
        )
        for number, fold in enumerate(folds if self._search.verbose > 1 else (), start=1):
            self._say(f"    fold {number}: {fold.cause or fold.test}")


def _listed(params: Params) -> str:
    return ", ".join(f"{n}={v:.3g}" if isinstance(v, float) else f"{n}={v!r}" for n, v in params.items())
