"""One evaluation of the objective."""

import math
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from fastls._stored import Stored
from fastls.tune._space import Labels

State: TypeAlias = Literal["pending", "complete", "failed", "interrupted"]


class Record(NamedTuple):
    """All that is stored of a trial."""

    number: int
    labels: Labels
    state: State
    score: float | None
    error: str | None
    started: float
    duration: float | None
    # Who may still report a result. It stays on a trial that was given up because its worker vanished.
    worker: str | None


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

    def _is_of(self, record: Record) -> bool:
        """Whether this is that record's trial or a copy of it, and not its twin in another study."""
        return (self._record.started, self._record.labels) == (record.started, record.labels)

    def __repr__(self) -> str:
        outcome = "".join(
            f", {name}={value!r}"
            for name, value in [("score", self.score), ("error", self.error)]
            if value is not None
        )
        return f"Trial(number={self.number}, params={self.params}, state={self.state!r}{outcome})"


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


def finished(record: Record, score: float, error: str | None, duration: float | None) -> Record:
    """The record with its result."""
    if math.isfinite(score):
        return record._replace(state="complete", score=score, error=None, duration=duration, worker=None)
    # SQLite would refuse the lone surrogates that stand for a file name which is not UTF-8.
    error = (error or f"the score is {score}").encode(errors="backslashreplace").decode()
    return record._replace(state="failed", error=error, duration=duration, worker=None)
