"""`Study.optimize`: the trial loop around a user's objective."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor
from contextlib import ExitStack
from numbers import Real

import numpy as np

from fastls._inputs import as_count
from fastls._output._warnings import warn
from fastls.tune.study._engine import Engine
from fastls.tune.study._executors import OnExecutor, executor_and_width
from fastls.tune.study._loop import Evaluator, InBatches, run_trials
from fastls.tune.study._objective import evaluate, takes_trial
from fastls.tune.study._outcome import Outcome, outcome_of
from fastls.tune.study._trial import Trial

# Enough that a space which fails in half its volume passes 999 times in 1,000; few enough to show a bug soon.
EARLY_FAILURES = 10


class _Unasked(int):
    """A number of trials that the caller did not choose."""


DEFAULT_TRIALS: int = _Unasked(30)


def optimize(
    engine: Engine,
    objective: Callable[..., float],
    n_trials: int | None,
    timeout: float | None = None,
    n_jobs: int | None = 1,
    executor: Executor | None = None,
    callbacks: Sequence[Callable[[Trial], object]] = (),
    *,
    warns: bool = True,
) -> None:
    if not callable(objective):
        raise TypeError(f"objective must be a function of a dict of hyperparameters, not {objective!r}")
    if timeout is not None and not isinstance(timeout, Real):
        raise TypeError(f"timeout must be a number of seconds, not {timeout!r}")
    if timeout is not None and not timeout >= 0:
        raise ValueError(f"timeout must not be negative, got {timeout}")
    unasked = n_trials is DEFAULT_TRIALS
    n_trials = None if n_trials is None else as_count(n_trials, "n_trials", minimum=0)
    executor, width = executor_and_width(executor, n_jobs)
    engine.require_whole()
    rules = _StoppingRules(engine, timeout, callbacks, has_executor=executor is not None, warns=warns)
    with ExitStack() as cleanup:
        if executor is None and width > 1:
            executor = ThreadPoolExecutor(width, "fastls-trial")
            cleanup.callback(executor.shutdown, wait=False)
        evaluator: Evaluator
        if executor is not None:
            evaluator = OnExecutor(objective, executor, width)
        elif takes_trial(objective):
            evaluator = InBatches(lambda trials: [evaluate(objective, trials[0])])
        else:
            evaluator = InBatches(lambda trials: [outcome_of(lambda: objective(dict(trials[0].params)))])
        run_trials(engine, evaluator, n_trials, may_start=rules.may_start, after=rules.notice)
    rules.conclude()
    if unasked and timeout is not None and rules.n_ended == n_trials and rules.may_start():
        warn(
            f"optimize stopped at its default of {n_trials} trials, before the timeout; pass n_trials=None "
            "to use all of the time"
        )


class _StoppingRules:
    """The timeout, the callbacks, and an objective that only fails."""

    def __init__(
        self,
        engine: Engine,
        timeout: float | None,
        callbacks: Sequence[Callable[[Trial], object]],
        *,
        has_executor: bool,
        warns: bool,
    ) -> None:
        self._engine, self._callbacks, self._has_executor, self._warns = (
            engine,
            callbacks,
            has_executor,
            warns,
        )
        self._deadline = math.inf if timeout is None else time.monotonic() + timeout
        self._stopped = False
        self.n_ended = self._n_failed = self._n_raised = 0
        # The first exception of each type.
        self._causes: dict[type, Exception] = {}

    def may_start(self) -> bool:
        hopeless = self.n_ended == self._n_raised >= EARLY_FAILURES and not self._engine.has_result
        return not (self._stopped or hopeless) and time.monotonic() < self._deadline

    def notice(self, trial: Trial, outcome: Outcome) -> None:
        self.n_ended += 1
        self._n_failed += outcome.state == "failed"
        self._n_raised += outcome.cause is not None
        if isinstance(outcome.cause, BrokenExecutor) and self._has_executor:
            raise outcome.cause
        if outcome.cause is not None and type(outcome.cause) not in self._causes:
            self._causes[type(outcome.cause)] = outcome.cause
            if self._warns:
                warn(
                    f"trial {trial.number} failed with {outcome.error} for {trial.params}. The search goes "
                    f"on, and away from such trials; each keeps its traceback.\n{outcome.traceback}"
                )
        for callback in self._callbacks:
            answer = callback(trial)
            self._stopped |= isinstance(answer, bool | np.bool_) and bool(answer)

    def conclude(self) -> None:
        """Raise the first cause if every trial raised one, and warn if the others gave no score either."""
        if not self.n_ended == self._n_failed > 0 or self._engine.has_result:
            return
        if self._n_raised == self.n_ended:
            first = next(iter(self._causes.values()))
            first.add_note(f"All {self.n_ended} trials failed; this is the first one's cause.")
            raise first
        if self._warns:
            warn(f"none of the {self.n_ended} trials gave a finite score, so the study has no result yet")
