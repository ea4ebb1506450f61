"""How a call of the objective ended."""

import math
import traceback
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from fastls.tune.storage._record import Record


class Pruned(Exception):
    """Raised by an objective to end its trial early, as a rule when `trial.should_prune()` says so.

    Examples
    --------
    >>> from fastls import tune
    >>> def objective(params, trial):
    ...     for epoch in range(20):
    ...         trial.report(loss := params["x"] + 1 / (1 + epoch), epoch)
    ...         if trial.should_prune():
    ...             raise tune.Pruned
    ...     return loss
    >>> study = tune.Study({"x": tune.Int(0, 9)}, maximize=False, strategy="grid")
    >>> study.optimize(objective)
    >>> study.trials[0].state, study.trials[-1].state
    ('complete', 'pruned')
    """


class Outcome(NamedTuple):
    """How a trial ended. Only a complete one's score is finite."""

    state: Literal["complete", "pruned", "failed"]
    score: float = math.nan
    error: str | None = None
    cause: Exception | None = None
    traceback: str | None = None

    @classmethod
    def of_score(cls, score: float) -> "Outcome":
        return (
            cls("complete", score) if math.isfinite(score) else cls("failed", score, f"the score is {score}")
        )


def checked_score(score: Any, wanted: str = "score must be one number, or NaN for a failed trial") -> float:
    """A score as a float, which may be NaN or infinite."""
    if not isinstance(score, str | bytes | np.complexfloating) and getattr(score, "ndim", 0) == 0:
        try:
            return float(score)
        except OverflowError:
            return math.inf
        except (TypeError, ValueError):
            pass
    raise TypeError(f"{wanted}, not {score!r}")


def outcome_of(evaluate: Callable[[], object]) -> Outcome:
    try:
        return Outcome.of_score(checked_score(evaluate()))
    except Exception as cause:
        return outcome_of_exception(cause)


def outcome_of_exception(cause: Exception) -> Outcome:
    if isinstance(cause, Pruned):
        return Outcome("pruned")
    text = "".join(traceback.format_exception(cause))
    return Outcome("failed", error=f"{type(cause).__name__}: {cause}", cause=cause, traceback=text)


def finished(record: Record, outcome: Outcome, duration: float | None) -> Record:
    """The record with its result."""
    return record._replace(
        state=outcome.state,
        score=outcome.score if outcome.state == "complete" else None,
        error=_encodable(outcome.error),
        traceback=_encodable(outcome.traceback),
        duration=duration,
        worker=None,
    )


def _encodable(text: str | None) -> str | None:
    """SQLite would refuse the lone surrogates that stand for a file name which is not UTF-8."""
    return text and text.encode(errors="backslashreplace").decode()
