"""One evaluation of the objective."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from fastls._stored import Stored
from fastls.tune.storage._record import Record, State


class Outcome(NamedTuple):
    """How a trial ended. Only a complete one's score is finite."""

    state: Literal["complete", "failed"]
    score: float = math.nan
    error: str | None = None
    cause: Exception | None = None

    @classmethod
    def of_score(cls, score: float) -> "Outcome":
        return (
            cls("complete", score) if math.isfinite(score) else cls("failed", score, f"the score is {score}")
        )


class Trial(Stored):
    """One configuration of a study, and what came of it. `Study.ask` makes trials.

    Attributes
    ----------
    number : int
        Its position in `study.trials`.
    params : dict
        The active hyperparameters.
    state : {"pending", "complete", "failed", "interrupted"}
        An interrupted trial was cut short by Ctrl-C or the like, and `ask` hands it out again.
    score : float or None
        None unless the trial is complete.
    error : str or None
        Why it failed.
    duration : float or None
        The seconds from `ask` to `tell`.

    Examples
    --------
    >>> from fastls import tune
    >>> tune.Study({"depth": tune.Int(1, 9)}, maximize=True, strategy="grid").ask()
    Trial(number=0, params={'depth': 1}, state='pending')
    """

    __module__ = "fastls.tune"

    def __init__(self, record: Record, params: dict[str, Any]) -> None:
        self._record = record
        self.params = params

    @property
    def number(self) -> int:
        return self._record.number

    @property
    def state(self) -> State:
        return self._record.state

    @property
    def score(self) -> float | None:
        return self._record.score

    @property
    def error(self) -> str | None:
        return self._record.error

    @property
    def duration(self) -> float | None:
        return self._record.duration

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_record": self._record._asdict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._record = Record(**vars(self)["_record"])

    @classmethod
    def _upgrade(cls, state: dict[str, Any], found: int) -> dict[str, Any]:
        if found < 2:
            state["_record"] = Record(*state["_record"])._asdict()
        return state

    def __repr__(self) -> str:
        outcome = "".join(
            f", {name}={value!r}"
            for name, value in [("score", self.score), ("error", self.error)]
            if value is not None
        )
        return f"Trial(number={self.number}, params={self.params}, state={self.state!r}{outcome})"


def set_record(trial: Trial, record: Record) -> None:
    trial._record = record


def is_of(trial: Trial, record: Record) -> bool:
    """Whether it is that record's trial or a copy of it, and not its twin in another study."""
    return (trial._record.started, trial._record.labels) == (record.started, record.labels)


def checked_score(score: Any) -> float:
    """A score as a float, which may be NaN or infinite."""
    if not isinstance(score, str | bytes | np.complexfloating) and getattr(score, "ndim", 0) == 0:
        try:
            return float(score)
        except OverflowError:
            return math.inf
        except (TypeError, ValueError):
            pass
    raise TypeError(f"score must be one number, or NaN for a failed trial, not {score!r}")


def outcome_of(evaluate: Callable[[], object]) -> Outcome:
    try:
        return Outcome.of_score(checked_score(evaluate()))
    except Exception as cause:
        return Outcome("failed", error=f"{type(cause).__name__}: {cause}", cause=cause)


def finished(record: Record, outcome: Outcome, duration: float | None) -> Record:
    """The record with its result."""
    score = outcome.score if outcome.state == "complete" else None
    # SQLite would refuse the lone surrogates that stand for a file name which is not UTF-8.
    error = outcome.error and outcome.error.encode(errors="backslashreplace").decode()
    return record._replace(state=outcome.state, score=score, error=error, duration=duration, worker=None)
