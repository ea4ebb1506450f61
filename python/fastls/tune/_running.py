"""`Study.optimize`: runs trials here, in threads or on an executor."""

import math
import queue
import secrets
import time
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from fastls._inputs import as_count
from fastls._progress import Progress
from fastls.tune._trial import Trial, checked_score
from fastls.tune._workers import this_worker
from fastls.tune.strategies import Exhausted

if TYPE_CHECKING:
    from fastls.tune._study import Study

# Enough that a space which fails in half its volume passes 999 times in 1,000; few enough to show a bug soon.
EARLY_FAILURES = 10
# Windows delivers Ctrl-C only between waits.
WAIT_SECONDS = 0.2


class Run:
    """One call of `optimize`."""

    def __init__(
        self,
        study: "Study",
        objective: Callable[[dict[str, Any]], float],
        n_trials: int | None,
        timeout: float | None,
        n_jobs: int | None,
        executor: Executor | None,
        callbacks: Iterable[Callable[["Study", Trial], object]] | None,
    ) -> None:
        if not callable(objective):
            raise TypeError(f"objective must be a function of a dict of hyperparameters, not {objective!r}")
        if timeout is not None and not isinstance(timeout, Real):
            raise TypeError(f"timeout must be a number of seconds, not {timeout!r}")
        if timeout is not None and not timeout >= 0:
            raise ValueError(f"timeout must not be negative, got {timeout}")
        self.callbacks = [callbacks] if callable(callbacks) else list(callbacks or ())
        if not all(map(callable, self.callbacks)):
            raise TypeError(f"callbacks must be a list of functions, not {callbacks!r}")
        self.study, self.objective = study, objective
        total = None if n_trials is None else as_count(n_trials, "n_trials", minimum=0)
        self.remaining = math.inf if total is None else total
        self.deadline = math.inf if timeout is None else time.monotonic() + timeout
        self.executor, self.width = _executor_and_width(executor, n_jobs)
        self.worker = this_worker(secrets.token_hex(4))
        self.progress = Progress("Tuning", total, "trial")
        self.failures = 0
        self.first_cause: Exception | None = None

    def execute(self) -> None:
        try:
            with self.progress:
                if self.executor is not None:
                    self._in_parallel(self.executor)
                elif self.width > 1:
                    threads = ThreadPoolExecutor(self.width, "fastls-trial")
                    try:
                        self._in_parallel(threads)
                    finally:
                        threads.shutdown(wait=False)
                else:
                    while (trial := self._next()) is not None:
                        self._finish(trial, partial(self.objective, dict(trial.params)))
                        self._report(trial)
        except BaseException:
            # If the storage is what failed, its first error is the one to show.
            with suppress(OSError, ValueError):
                self.study._interrupt(self.worker)
            raise
        if self.first_cause is not None and self._hopeless():
            self.first_cause.add_note(f"All {self.failures} trials failed; this is the first one's cause.")
            raise self.first_cause

    def _in_parallel(self, executor: Executor) -> None:
        running: dict[Future[float], Trial] = {}
        done: queue.SimpleQueue[Future[float]] = queue.SimpleQueue()
        try:
            while True:
                # Results come first, so that each suggestion knows all there is to know.
                while len(running) < self.width and done.empty() and (trial := self._next()) is not None:
                    future = executor.submit(self.objective, dict(trial.params))
                    running[future] = trial
                    future.add_done_callback(done.put)
                if not running:
                    return
                try:
                    future = done.get(timeout=WAIT_SECONDS)
                except queue.Empty:
                    continue
                self._finish(running[future], future.result)
                self._report(running.pop(future))
        except BaseException:
            for future in running:
                future.cancel()
            for future, trial in running.items():
                if future.done() and not future.cancelled():
                    # What has finished is kept, unless Ctrl-C reached its process too.
                    with suppress(KeyboardInterrupt, SystemExit, Exception):
                        self._finish(trial, future.result)
            raise

    def _next(self) -> Trial | None:
        if self.failures >= EARLY_FAILURES and self._hopeless():
            return None
        if self.remaining <= 0 or time.monotonic() >= self.deadline:
            return None
        try:
            trial = self.study._ask(self.worker)
        except Exhausted:
            self.remaining = 0
            return None
        self.remaining -= 1
        return trial

    def _finish(self, trial: Trial, outcome: Callable[[], object]) -> None:
        cause: Exception | None = None
        try:
            score = checked_score(outcome())
        except Exception as error:
            score, cause = math.nan, error
        self.study._tell(trial, score, None if cause is None else f"{type(cause).__name__}: {cause}")
        if not math.isfinite(score):
            self.failures += 1
            if self.first_cause is None:
                self.first_cause = cause or ValueError(f"the objective returned {score} for {trial.params}")
        if isinstance(cause, BrokenExecutor) and self.executor is not None:
            raise cause

    def _report(self, trial: Trial) -> None:
        best = self.study._ledger.best
        notes = [f"best {best.score:.6g}"] if best else []
        if self.failures:
            notes.append(f"{self.failures} failed")
        self.progress.advance(note=", ".join(notes))
        for callback in self.callbacks:
            answer = callback(self.study, trial)
            if isinstance(answer, bool | np.bool_) and answer:
                self.remaining = 0

    def _hopeless(self) -> bool:
        return self.study._ledger.best is None


def _executor_and_width(executor: Any, n_jobs: int | None) -> tuple[Executor | None, int]:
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
