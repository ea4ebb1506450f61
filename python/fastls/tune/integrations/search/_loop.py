"""The trials of one fit of `SMBOSearchCV`, and what `verbose` prints of them."""

import itertools
import time
from typing import Any

import numpy as np
from joblib import effective_n_jobs

from fastls.tune.integrations.search._callbacks import observed, subtask
from fastls.tune.integrations.search._candidates import Candidate, Evaluation, Rivals, mean_score
from fastls.tune.integrations.search._folds import Fold
from fastls.tune.integrations.search._runners import Runner, runner
from fastls.tune.integrations.search._study import AS_GIVEN, SearchStudy
from fastls.tune.models._family import Params
from fastls.tune.space._dimensions import label_of
from fastls.tune.space._space import Space
from fastls.tune.strategies import FeasibleSet
from fastls.tune.study._loop import InBatches, run_trials
from fastls.tune.study._outcome import Outcome
from fastls.tune.study._trial import Trial

_RESULTS = "fit_time", "score_time", "test", "train", "error", "cause"


class SearchLoop:
    """Runs trials until the study has `n_iter` of them, or the `deadline` has passed."""

    _run: Runner

    def __init__(
        self, search: Any, study: SearchStudy, evaluation: Evaluation, n_iter: int | None, deadline: float
    ) -> None:
        self._search, self._study, self._engine, self._evaluation = search, study, study.engine, evaluation
        self._n_iter, self._deadline, self._n_folds = n_iter, deadline, len(evaluation.splits)
        self._by_number = self._resumed()
        self._fit_numbers, self._task = itertools.count(), None
        self._has_checked_errors = self.timed_out = False

    @property
    def candidates(self) -> list[Candidate]:
        """Those of the finished trials, in order."""
        finished = self._engine.snapshot().having("complete", "pruned", "failed")
        return [self._by_number[record.number] for record in finished if record.number in self._by_number]

    def run(self, root_task: Any) -> None:
        search, job, most = self._search, self._evaluation.job, self._n_iter
        if listed := FeasibleSet(self._engine.problem).listed:
            size = len(listed.rows) + self._study.tries_as_given
            most = size if most is None else min(most, size)
        self._say(
            f"Fitting {self._n_folds} folds for each "
            + (f"of up to {most} candidates" if most else "candidate")
        )
        if resumed := len(self.candidates):
            self._say(f"Resuming {self._engine.name!r}, which has {resumed} of them")
        n_fits = most and most * self._n_folds
        self._task = subtask(root_task, "search", max_subtasks=n_fits, sequential_subtasks=False)
        options = effective_n_jobs(search.n_jobs), search.pre_dispatch, search.trial_timeout, self._n_iter
        with (
            runner(self._evaluation, *options) as (self._run, width),
            observed(self._task, search, None, job.X, job.y, {}),
        ):
            if self._study.tries_as_given and not self._engine.trials():
                self._try_as_given()
            left = None if self._n_iter is None else max(self._n_iter - len(self.candidates), 0)
            evaluator = InBatches(self._evaluate, width)
            run_trials(self._engine, evaluator, left, may_start=self._has_time, quiet=search.verbose > 0)
        self.timed_out &= most is None or len(self.candidates) < most

    def _has_time(self) -> bool:
        """Whether another trial may start. The first always may, so that a search has a result."""
        self.timed_out = bool(self._by_number) and time.monotonic() >= self._deadline
        return not self.timed_out

    def _try_as_given(self) -> None:
        params, labels = self._study.as_given()
        given = self._search.estimator.get_params()
        overridden = _listed({name: given.get(name) for name in [*self._study.space.axes, *params]})
        self._say(f"The first is the estimator as given. The others override its {overridden}")
        (candidate,) = self._cross_validate([Candidate(params, False, self._new_tasks())])
        outcome = self._conclude(0, candidate)
        self._engine.add(
            labels, outcome._replace(found=_labels({n: params[n] for n in params if n not in labels}))
        )

    def _evaluate(self, trials: list[Trial]) -> list[Outcome]:
        finds_rounds = not self._study.is_grid
        batch = self._cross_validate(
            [Candidate(_tuned(t.params), finds_rounds, self._new_tasks()) for t in trials]
        )
        for trial, candidate in zip(trials, batch, strict=True):
            # The running mean is a curve, from which the surrogate learns where a pruned trial was heading.
            for fold, total in enumerate(itertools.accumulate(candidate.running)):
                trial.report(total / (fold + 1), fold)
        return [
            self._conclude(trial.number, candidate) for trial, candidate in zip(trials, batch, strict=True)
        ]

    def _new_tasks(self) -> list[Any]:
        numbers = itertools.islice(self._fit_numbers, self._n_folds)
        return [subtask(self._task, "candidate-split-evaluation", task_id=number) for number in numbers]

    def _cross_validate(self, batch: list[Candidate]) -> list[Candidate]:
        rivals = Rivals.of(self._by_number.values(), self._evaluation.job)
        batch = self._run(batch, rivals, self._n_folds)
        if not self._has_checked_errors:
            self._has_checked_errors = True
            self._raise_shared_error(batch[0], rivals)
        return batch

    def _raise_shared_error(self, first: Candidate, rivals: Rivals) -> None:
        """If the first candidate failed on every fold, look for the same error at the ends of the space."""
        folds, cause = first.folds, first.folds[0].cause
        # The message of a fit may quote its own rows. That of a scorer must be the same for all.
        none_fits = all(fold.error for fold in folds)
        none_scores = all(fold.cause == cause and not fold.error for fold in folds)
        if cause is None or not (none_fits or none_scores):
            return
        probes = _spanning(self._study.space)
        for params in probes:
            (probe,) = self._run([Candidate(_tuned(params), not self._study.is_grid)], rivals, 1)
            if probe.folds[0].cause != cause:
                return
        raise ValueError(
            f"All the {len(folds) + len(probes)} fits failed, with the same error all over the space, so the "
            f"search ends here. error_score='raise' shows more. The cause:\n{folds[0].error or cause}"
        )

    def _conclude(self, number: int, candidate: Candidate) -> Outcome:
        """Store and print a candidate's results, and return the outcome of its trial."""
        folds, found = candidate.folds, _labels(candidate.found)
        if failed := next((fold for fold in folds if fold.error), None):
            outcome = Outcome("failed", error=failed.cause or failed.error, traceback=failed.error)
        elif candidate.pruned:
            outcome = Outcome("pruned")
        else:
            outcome = Outcome.of_score(mean_score(candidate, self._evaluation.job))
        self._by_number[number] = candidate
        if self._study.stored is not None:
            results = [{name: getattr(fold, name) for name in _RESULTS} for fold in folds]
            self._study.stored.write_folds(
                number, {"folds": results, "running": candidate.running, "pruned": candidate.pruned}
            )
        texts = {
            "complete": f"{outcome.score:.6g}",
            "pruned": f"pruned after fold {len(folds)}",
            "failed": "failed",
        }
        seconds = sum(fold.fit_time + fold.score_time for fold in folds)
        self._say(f"[{number}] {texts[outcome.state]} in {seconds:.1f} s: {_listed(candidate.params)}")
        for index, fold in enumerate(folds if self._search.verbose > 1 else (), start=1):
            self._say(f"    fold {index}: {fold.cause or fold.error or fold.test}")
        return outcome._replace(found=found)

    def _resumed(self) -> dict[int, Candidate]:
        stored = {} if self._study.stored is None else self._study.stored.read_folds()
        candidates = {}
        for record in self._engine.snapshot().having("complete", "pruned", "failed"):
            as_given = record.number == 0 and self._study.tries_as_given
            params = self._study.as_given()[0] if as_given else _tuned(self._engine.params(record.number))
            # A trial that killed the search each time has failed without results.
            lost = {
                "folds": [{"fit_time": 0.0, "error": record.error or "its results are lost"}] * self._n_folds
            }
            results = stored.get(record.number, lost)
            candidates[record.number] = Candidate(
                params, **results | {"folds": [Fold(**f) for f in results["folds"]]}
            )
        return candidates

    def _say(self, text: str) -> None:
        if self._search.verbose > 0:
            print(text, flush=True)


def _spanning(space: Space) -> list[Params]:
    """A few configurations that have, between them, both ends of each range and each choice's options."""
    rows = []
    for branch in space.branches:
        count = (
            max(len(variable.axis.labels) + 2 * variable.axis.numeric for variable in branch.variables)
            if branch.variables
            else 1
        )
        rows += list(branch.at(np.linspace(0, 1 - 1e-12, count)[:, None].repeat(len(space.axes) + 1, axis=1)))
    return space.params_of_each(np.array(rows))


def _tuned(params: Params) -> Params:
    return {name: value for name, value in params.items() if name != AS_GIVEN}


def _labels(params: Params) -> dict[str, Any]:
    return {name: label_of(value) for name, value in params.items()}


def _listed(params: Params) -> str:
    """On one line, and without the prefixes of wrappers unless those are needed to tell two names apart."""
    short = [name.rpartition("__")[2] for name in params]
    names = short if len(set(short)) == len(short) else list(params)
    texts = [f"{v:.3g}" if isinstance(v, float) else " ".join(repr(v).split()) for v in params.values()]
    return ", ".join(f"{name}={text}" for name, text in zip(names, texts, strict=True))
