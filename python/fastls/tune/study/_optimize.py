"""`Study.optimize`: the trial loop around a user's objective."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

from fastls._inputs import as_count
from fastls._output._warnings import warn
from fastls.tune.study._engine import Engine, NoBestTrial
from fastls.tune.study._executors import make_evaluator
from fastls.tune.study._loop import run_trials
from fastls.tune.study._objective import Objective
from fastls.tune.study._outcome import CannotPrune, Outcome
from fastls.tune.study._settings import checked_seconds
from fastls.tune.study._trial import Trial

# Enough that a space which fails in half its volume passes 999 times in 1,000; few enough to show a bug soon.
EARLY_FAILURES = 10


class _Default(int):
    """A number of trials that the caller did not choose, and that a timeout therefore replaces."""


DEFAULT_TRIALS: int = _Default(30)


def optimize(
    engine: Engine,
    objective: Callable[..., Any],
    n_trials: int | None,
    timeout: float | None = None,
    n_jobs: int | None = 1,
    executor: Executor | None = None,
    callbacks: Sequence[Callable[[Trial], object]] = (),
    *,
    trial_timeout: float | None = None,
    warns: bool = True,
) -> None:
    checked, timeout = Objective(objective), checked_seconds("timeout", timeout)
    limit = checked_seconds("trial_timeout", trial_timeout, positive=True)
    if n_trials is DEFAULT_TRIALS and timeout is not None:
        n_trials = None
    n_trials = None if n_trials is None else as_count(n_trials, "n_trials", minimum=0)
    engine.require_resumable()
    rules = _StoppingRules(engine, timeout, callbacks, warns=warns)
    with ExitStack() as cleanup:
        evaluator = make_evaluator(checked, n_jobs, executor, limit, cleanup)
        run_trials(engine, evaluator, n_trials, may_start=rules.may_start, after=rules.notice)
    rules.conclude()


class _StoppingRules:
    """The timeout, the callbacks, and an objective that only fails."""

    def __init__(
        self,
        engine: Engine,
        timeout: float | None,
        callbacks: Sequence[Callable[[Trial], object]],
        *,
        warns: bool,
    ) -> None:
        self._engine, self._callbacks, self._warns = engine, callbacks, warns
        self._deadline = math.inf if timeout is None else time.monotonic() + timeout
        self._stopped = False
        self._n_ended = self._n_failed = self._n_raised = 0
        # The first exception of each type.
        self._causes: dict[type, Exception] = {}

    def may_start(self) -> bool:
        hopeless = self._n_ended == self._n_raised >= EARLY_FAILURES and not self._engine.has_result
        return not (self._stopped or hopeless) and time.monotonic() < self._deadline

    def notice(self, trial: Trial, outcome: Outcome) -> None:
        self._n_ended += 1
        self._n_failed += outcome.state == "failed"
        self._n_raised += outcome.cause is not None
        if isinstance(outcome.cause, CannotPrune):
            raise outcome.cause
        if outcome.cause is not None and type(outcome.cause) not in self._causes:
            self._causes[type(outcome.cause)] = outcome.cause
            if self._warns:
                warn(
                    f"trial {trial.number} failed with {outcome.error} for {trial.params}. The search goes "
                    f"on, and away from such trials; each keeps its traceback.\n{outcome.traceback}"
                )
        for callback in self._callbacks:
            with suppress(NoBestTrial):
                answer = callback(trial)
                self._stopped |= isinstance(answer, bool | np.bool_) and bool(answer)

    def conclude(self) -> None:
        """Raise the first cause if every trial raised one, and warn if the others gave no score either."""
        if not self._n_ended == self._n_failed > 0 or self._engine.has_result:
            return
        if self._n_raised == self._n_ended:
            first = next(iter(self._causes.values()))
            first.add_note(f"All {self._n_ended} trials failed; this is the first one's cause.")
            raise first
        if self._warns:
            warn(f"none of the {self._n_ended} trials gave a finite score, so the study has no result yet")
