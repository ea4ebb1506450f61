"""Where candidates are cross-validated, and what becomes of one that hangs or whose worker dies."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import sklearn
from joblib.externals.loky.process_executor import TerminatedWorkerError
from sklearn.utils.parallel import Parallel

from fastls.tune.integrations.search._candidates import Candidate, Evaluation, Rivals
from fastls.tune.integrations.search._folds import Fold
from fastls.tune.study._processes import Processes, WorkerDied

# However many jobs there are, a search learns from its results at least this many times.
MIN_BATCHES = 5

# Cross-validates a batch of candidates on so many of the folds, and returns them with their results.
Runner = Callable[[Sequence[Candidate], Rivals, int], list[Candidate]]


@contextmanager
def runner(
    evaluation: Evaluation, jobs: int, pre_dispatch: Any, trial_timeout: float | None, n_iter: int | None
) -> Iterator[tuple[Runner, int]]:
    """The runner, and the size of its batches."""
    most = math.inf if n_iter is None else n_iter // MIN_BATCHES
    if trial_timeout is None:
        with Parallel(jobs, pre_dispatch=pre_dispatch) as parallel:
            yield (
                partial(_by_folds, evaluation, parallel, jobs),
                int(max(min(jobs // len(evaluation.splits), most), 1)),
            )
    else:
        width = int(max(min(jobs, most), 1))
        function = partial(_in_worker, evaluation, sklearn.get_config(), jobs // width)
        with Processes(function, width, trial_timeout) as workers:
            yield partial(_by_trials, evaluation, workers), width


def _by_folds(
    evaluation: Evaluation,
    parallel: Parallel,
    jobs: int,
    batch: Sequence[Candidate],
    rivals: Rivals,
    n_folds: int,
) -> list[Candidate]:
    """Run the folds with joblib. If a worker dies, all fits fail, so each candidate is rerun alone."""
    started = time.perf_counter()
    try:
        replace(evaluation, splits=evaluation.splits[:n_folds]).run(batch, rivals, parallel, jobs)
    except TerminatedWorkerError as error:
        if evaluation.job.error_score == "raise":
            raise
        if len(batch) == 1:
            return [_failed(batch[0], error, n_folds, time.perf_counter() - started)]
        return [_by_folds(evaluation, parallel, jobs, [each], rivals, n_folds)[0] for each in batch]
    return list(batch)


def _by_trials(
    evaluation: Evaluation, workers: Processes, batch: Sequence[Candidate], rivals: Rivals, n_folds: int
) -> list[Candidate]:
    """Each candidate runs whole in a process that can be ended."""
    started, done = time.perf_counter(), []
    for candidate, future in [(each, workers.submit(each, rivals, n_folds)) for each in batch]:
        try:
            done.append(replace(future.result(), tuned=candidate.tuned))
        except (TimeoutError, WorkerDied) as error:
            if evaluation.job.error_score == "raise":
                raise
            done.append(_failed(candidate, error, n_folds, time.perf_counter() - started))
    return done


def _in_worker(
    evaluation: Evaluation,
    config: dict[str, Any],
    threads: int,
    candidate: Candidate,
    rivals: Rivals,
    n_folds: int,
) -> Candidate:
    with sklearn.config_context(**config):
        parallel = Parallel(threads, backend="threading")
        replace(evaluation, splits=evaluation.splits[:n_folds]).run([candidate], rivals, parallel, threads)
    return replace(candidate, tuned={}, tasks=[])


def _failed(candidate: Candidate, error: Exception, n_folds: int, seconds: float) -> Candidate:
    text = f"{type(error).__name__}: {error}"
    return Candidate(candidate.tuned, folds=[Fold(seconds / n_folds, error=text) for _ in range(n_folds)])
