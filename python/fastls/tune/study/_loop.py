"""The trial loop: ask, evaluate, tell. Its users differ in how they evaluate, and in when they stop."""

import math
import secrets
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Protocol

from fastls._output._progress import Progress
from fastls.tune.storage._workers import this_worker
from fastls.tune.strategies import Exhausted
from fastls.tune.study._engine import Engine
from fastls.tune.study._outcome import Outcome
from fastls.tune.study._trial import Trial


class Evaluator(Protocol):
    """Turns trials into outcomes: one at a time, in batches or asynchronously."""

    def has_room(self) -> bool:
        """Whether it wants another trial before it gives results."""

    def start(self, trial: Trial) -> None: ...

    def results(self) -> Iterator[tuple[Trial, Outcome]]:
        """The trials that have ended, after a short wait if none has."""

    def abandon(self) -> Iterator[tuple[Trial, Outcome]]:
        """Cancel what can be cancelled, and give the results that are there already."""


def run_trials(
    engine: Engine,
    evaluator: Evaluator,
    n_trials: int | None,
    *,
    may_start: Callable[[], bool] = lambda: True,
    after: Callable[[Trial, Outcome], None] = lambda trial, outcome: None,
    quiet: bool = False,
) -> None:
    """Run until the trials or the space are used up, or none is running and `may_start` refuses another.

    `after` is called once a result is in the log. An exception from anywhere frees the running trials.
    """
    worker = this_worker(secrets.token_hex(4))
    remaining, running = math.inf if n_trials is None else n_trials, 0
    states: Counter[str] = Counter()
    try:
        with Progress("Tuning", n_trials, "trial") as progress:
            while True:
                while remaining > 0 and evaluator.has_room() and may_start():
                    try:
                        trial = engine.ask(worker)
                    except Exhausted:
                        remaining = 0
                    else:
                        evaluator.start(trial)
                        remaining, running = remaining - 1, running + 1
                if not running:
                    return
                for trial, outcome in evaluator.results():
                    engine.tell(trial, outcome)
                    running -= 1
                    states[outcome.state] += 1
                    if not quiet:
                        progress.advance(note=_note(engine.best, states))
                    after(trial, outcome)
    except BaseException:
        # If the storage is what failed, its first error is the one to show.
        for trial, outcome in evaluator.abandon():
            with suppress(OSError, RuntimeError, ValueError):
                engine.tell(trial, outcome)
        with suppress(OSError, RuntimeError, ValueError):
            engine.interrupt(worker)
        raise


class InBatches:
    """Evaluates up to `size` trials with one call, in this thread."""

    def __init__(self, evaluate: Callable[[list[Trial]], list[Outcome]], size: int = 1) -> None:
        self._evaluate, self._size = evaluate, size
        self._batch: list[Trial] = []

    def has_room(self) -> bool:
        return len(self._batch) < self._size

    def start(self, trial: Trial) -> None:
        self._batch.append(trial)

    def results(self) -> Iterator[tuple[Trial, Outcome]]:
        batch, self._batch = self._batch, []
        return zip(batch, self._evaluate(batch), strict=True)

    def abandon(self) -> Iterator[tuple[Trial, Outcome]]:
        return iter(())


def _note(best: Trial | None, states: Counter[str]) -> str:
    notes = [f"best {best.score:.6g}"] if best else []
    return ", ".join(
        [*notes, *(f"{states[state]} {state}" for state in ("pruned", "failed") if states[state])]
    )
