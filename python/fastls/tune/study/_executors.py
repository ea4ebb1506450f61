"""Trials in threads, in a process pool or on a Dask cluster."""

import queue
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import suppress
from numbers import Integral
from typing import Any

from fastls.tune.study._objective import Returned, evaluate_on_worker, takes_trial
from fastls.tune.study._outcome import Outcome, outcome_of, outcome_of_exception
from fastls.tune.study._trial import Trial

# Windows delivers Ctrl-C only between waits.
WAIT_SECONDS = 0.2


class OnExecutor:
    """Keeps `width` trials running."""

    def __init__(self, objective: Callable[..., float], executor: Executor, width: int) -> None:
        self._objective, self._executor, self._width = objective, executor, width
        self._takes_trial = takes_trial(objective)
        self._running: dict[Future[Any], Trial] = {}
        self._done: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()

    def has_room(self) -> bool:
        # Results come first, so that each suggestion knows all there is to know.
        return len(self._running) < self._width and self._done.empty()

    def start(self, trial: Trial) -> None:
        future: Future[Any]
        if self._takes_trial:
            future = self._executor.submit(evaluate_on_worker, self._objective, trial)
        else:
            future = self._executor.submit(self._objective, dict(trial.params))
        self._running[future] = trial
        future.add_done_callback(self._done.put)

    def results(self) -> Iterator[tuple[Trial, Outcome]]:
        try:
            future = self._done.get(timeout=WAIT_SECONDS)
        except queue.Empty:
            return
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


def _outcome(future: Future[Any], trial: Trial) -> Outcome:
    try:
        answer = future.result()
    except Exception as cause:
        return outcome_of_exception(cause)
    return answer.hand_to(trial) if isinstance(answer, Returned) else outcome_of(lambda: answer)


def executor_and_width(executor: Any, n_jobs: int | None) -> tuple[Executor | None, int]:
    """The executor to submit to, if any, and how many trials to keep running."""
    n_jobs = 1 if n_jobs is None else n_jobs
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral):
        raise TypeError(f"n_jobs must be an integer, not {n_jobs!r}")
    if n_jobs == 0:
        raise ValueError("n_jobs must not be 0: pass a number of trials to run at a time, or -1")
    if hasattr(executor, "get_executor"):
        executor = executor.get_executor(pure=False)
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"executor must be a concurrent.futures.Executor or a Dask client, not {executor!r}")
    if n_jobs > 1 or (n_jobs == 1 and executor is None):
        return executor, int(n_jobs)
    # Executors have no public way to tell their size.
    if hasattr(executor, "_max_workers"):
        return executor, executor._max_workers
    if hasattr(getattr(executor, "_client", None), "nthreads"):
        return executor, sum(executor._client.nthreads().values()) or 1
    from joblib import cpu_count

    return executor, max(cpu_count() + 1 + min(int(n_jobs), -1), 1)
