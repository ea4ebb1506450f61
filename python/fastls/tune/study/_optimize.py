"""`Study.optimize`: the trial loop around a user's objective."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor
from contextlib import ExitStack
from numbers import Real

import numpy as np

from fastls._inputs import as_count
from fastls.tune.study._engine import Engine
from fastls.tune.study._executors import OnExecutor, executor_and_width
from fastls.tune.study._loop import Evaluator, InBatches, run_trials
from fastls.tune.study._trial import Outcome, Trial, outcome_of

# Enough that a space which fails in half its volume passes 999 times in 1,000; few enough to show a bug soon.
EARLY_FAILURES = 10


def optimize(
    engine: Engine,
    objective: Callable[..., float],
    n_trials: int | None,
    timeout: float | None = None,
    n_jobs: int | None = 1,
    executor: Executor | None = None,
    callbacks: Sequence[Callable[[Trial], object]] = (),
) -> None:
    if not callable(objective):
        raise TypeError(f"objective must be a function of a dict of hyperparameters, not {objective!r}")
    if timeout is not None and not isinstance(timeout, Real):
        raise TypeError(f"timeout must be a number of seconds, not {timeout!r}")
    if timeout is not None and not timeout >= 0:
        raise ValueError(f"timeout must not be negative, got {timeout}")
    n_trials = None if n_trials is None else as_count(n_trials, "n_trials", minimum=0)
    executor, width = executor_and_width(executor, n_jobs)
    rules = _StoppingRules(engine, timeout, callbacks, has_executor=executor is not None)
    with ExitStack() as cleanup:
        if executor is None and width > 1:
            executor = ThreadPoolExecutor(width, "fastls-trial")
            cleanup.callback(executor.shutdown, wait=False)
        evaluator: Evaluator
        if executor is None:
            evaluator = InBatches(lambda trials: [outcome_of(lambda: objective(dict(trials[0].params)))])
        else:
            evaluator = OnExecutor(objective, executor, width)
        run_trials(engine, evaluator, n_trials, may_start=rules.may_start, after=rules.notice)
    rules.raise_if_all_failed()


class _StoppingRules:
    """The timeout, the callbacks, and an objective that only fails."""

    def __init__(
        self,
        engine: Engine,
        timeout: float | None,
        callbacks: Sequence[Callable[[Trial], object]],
        *,
        has_executor: bool,
    ) -> None:
        self._engine, self._callbacks, self._has_executor = engine, callbacks, has_executor
        self._deadline = math.inf if timeout is None else time.monotonic() + timeout
        self._stopped = False
        self._failures = 0
        self._first_cause: Exception | None = None

    def may_start(self) -> bool:
        hopeless = self._failures >= EARLY_FAILURES and self._engine.best is None
        return not (self._stopped or hopeless) and time.monotonic() < self._deadline

    def notice(self, trial: Trial, outcome: Outcome) -> None:
        if outcome.state == "failed":
            self._failures += 1
            if self._first_cause is None:
                returned = f"the objective returned {outcome.score} for {trial.params}"
                self._first_cause = outcome.cause or ValueError(returned)
        if isinstance(outcome.cause, BrokenExecutor) and self._has_executor:
            raise outcome.cause
        for callback in self._callbacks:
            answer = callback(trial)
            self._stopped |= isinstance(answer, bool | np.bool_) and bool(answer)

    def raise_if_all_failed(self) -> None:
        if self._first_cause is not None and self._engine.best is None:
            self._first_cause.add_note(f"All {self._failures} trials failed; this is the first one's cause.")
            raise self._first_cause
