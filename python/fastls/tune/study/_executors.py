"""Trials that run at the same time: in threads, in processes or on a Dask cluster."""

import queue
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from numbers import Integral
from typing import Any

from joblib import cpu_count

from fastls.tune.study._loop import Evaluator, InBatches
from fastls.tune.study._objective import Objective, Returned
from fastls.tune.study._outcome import Outcome, outcome_of, outcome_of_exception
from fastls.tune.study._processes import Processes, call_in_process
from fastls.tune.study._trial import Trial, count_objectives

# Windows delivers Ctrl-C only between waits.
WAIT_SECONDS = 0.2


def make_evaluator(
    objective: Objective, n_jobs: int | None, executor: Any, limit: float | None, cleanup: ExitStack
) -> Evaluator:
    """The evaluator for `optimize`'s arguments. `limit` is the time that a trial may take."""
    n_jobs = 1 if n_jobs is None else n_jobs
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral):
        raise TypeError(f"n_jobs must be an integer, not {n_jobs!r}")
    if n_jobs == 0:
        raise ValueError("n_jobs must not be 0: pass a number of trials to run at a time, or -1")
    if executor is None:
        width = int(n_jobs) if n_jobs > 0 else max(cpu_count() + 1 + int(n_jobs), 1)
        if limit is not None:
            return Concurrent(
                cleanup.enter_context(Processes(objective.on_worker, width, limit)).submit, width
            )
        if width == 1:
            return InBatches(lambda trials: [objective(trials[0])])
        threads = ThreadPoolExecutor(width, "fastls-trial")
        cleanup.callback(threads.shutdown, wait=False)
        return Concurrent(partial(threads.submit, objective.on_worker), width)
    if hasattr(executor, "get_executor"):  # A Dask client
        width = int(n_jobs) if n_jobs > 1 else sum(executor.nthreads().values()) or 1
        return Concurrent(partial(_submit, executor.get_executor(pure=False), objective, limit), width)
    if not hasattr(executor, "submit"):
        raise TypeError(f"executor must be a concurrent.futures.Executor or a Dask client, not {executor!r}")
    submit = partial(_submit, executor, objective, limit)
    return Concurrent(submit, int(n_jobs)) if n_jobs > 1 else OnFreeWorkers(submit, executor)


def _submit(executor: Executor, objective: Objective, limit: float | None, trial: Trial) -> Future[Any]:
    if limit is not None:
        return executor.submit(call_in_process, objective.on_worker, limit, trial)
    if objective.takes_trial:
        return executor.submit(objective.on_worker, trial)
    return executor.submit(objective.function, dict(trial.params))  # Such a worker needs no fastls.


class Concurrent:
    """Keeps `width` trials running."""

    def __init__(self, submit: Callable[[Trial], Future[Any]], width: int) -> None:
        self._submit, self._width = submit, width
        self._running: dict[Future[Any], Trial] = {}
        self._done: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()

    def has_room(self) -> bool:
        # Collect finished trials first, so that the next suggestion uses their results.
        return not self._running or (len(self._running) < self._width and self._done.empty())

    def start(self, trial: Trial) -> None:
        future = self._submit(trial)
        self._running[future] = trial
        future.add_done_callback(self._done.put)

    def results(self) -> Iterator[tuple[Trial, Outcome]]:
        try:
            future = self._done.get(timeout=WAIT_SECONDS)
        except queue.Empty:
            return
        if future in self._running:
            if not future.cancelled() and isinstance(error := future.exception(), BrokenExecutor):
                raise error  # No later trial could run. `abandon` gives this one's failure.
            yield self._running[future], _outcome(future, self._running[future])
            del self._running[future]

    def abandon(self) -> Iterator[tuple[Trial, Outcome]]:
        for future in self._running:
            future.cancel()
        for future, trial in self._running.items():
            if future.done() and not future.cancelled():
                # Ctrl-C may have reached its process too.
                with suppress(KeyboardInterrupt, SystemExit):
                    yield trial, _outcome(future, trial)


class OnFreeWorkers(Concurrent):
    """Keeps all workers of an executor busy, though an executor does not say how many it has.

    An empty call is queued behind each trial. Once that has run, some worker is free for the next trial.
    """

    def __init__(self, submit: Callable[[Trial], Future[Any]], executor: Executor) -> None:
        super().__init__(submit, 1)
        self._executor = executor
        self._empty_call: Future[Any] | None = None

    def start(self, trial: Trial) -> None:
        super().start(trial)
        self._width = len(self._running)
        with suppress(BrokenExecutor):  # The trial's own result will say so.
            self._empty_call = self._executor.submit(int)
            self._empty_call.add_done_callback(self._done.put)

    def results(self) -> Iterator[tuple[Trial, Outcome]]:
        yield from super().results()
        free = self._empty_call is not None and self._empty_call.done()
        self._width = len(self._running) + free


def _outcome(future: Future[Any], trial: Trial) -> Outcome:
    n_objectives = count_objectives(trial)
    try:
        answer = future.result()
    except Exception as cause:
        return outcome_of_exception(cause, n_objectives)
    return answer.hand_to(trial) if isinstance(answer, Returned) else outcome_of(lambda: answer, n_objectives)
