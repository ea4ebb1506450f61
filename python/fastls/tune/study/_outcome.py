"""How a call of the objective ended."""

import math
import traceback
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from fastls.tune.space._dimensions import Label
from fastls.tune.storage._record import Record, Score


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


class CannotPrune(ValueError):
    """Pruning in a study of several objectives. It ends the search, since every trial would meet it."""

    def __init__(self, *message: object) -> None:
        super().__init__(
            "a study of several objectives cannot prune, as it has no best trial to compare with: run each "
            "trial to its end without reports, and read study.best_trials"
        )


class Outcome(NamedTuple):
    """How a trial ended. Only a complete one's score is finite. `found` is as in `Record`."""

    state: Literal["complete", "pruned", "failed"]
    score: Any = math.nan
    error: str | None = None
    cause: Exception | None = None
    traceback: str | None = None
    found: Mapping[str, Label] = {}

    @classmethod
    def of_score(cls, score: Score) -> "Outcome":
        finite = all(map(math.isfinite, score)) if isinstance(score, tuple) else math.isfinite(score)
        return cls("complete", score) if finite else cls("failed", score, f"the score is {score}")


def checked_result(score: Any, n_objectives: int) -> Score:
    """What an objective returned: one float, or a tuple with one for each of several objectives."""
    if n_objectives == 1:
        hint = " (for several objectives, give maximize a list)" if isinstance(score, tuple | list) else ""
        return checked_score(score, f"score must be one number{hint}, or NaN for a failed trial")
    wanted = f"score must be {n_objectives} numbers, one for each entry of maximize"
    if isinstance(score, tuple | list) or getattr(score, "ndim", 0) == 1:
        if len(score) == n_objectives:
            return tuple(checked_score(each, wanted) for each in score)
    elif not math.isfinite(failure := checked_score(score, wanted)):
        return failure
    raise ValueError(f"{wanted}, not {score!r}")


def checked_score(score: Any, wanted: str) -> float:
    """A score as a float, which may be NaN or infinite."""
    if not isinstance(score, str | bytes | np.complexfloating) and getattr(score, "ndim", 0) == 0:
        try:
            return float(score)
        except OverflowError:
            return math.inf
        except (TypeError, ValueError):
            pass
    raise TypeError(f"{wanted}, not {score!r}")


def outcome_of(evaluate: Callable[[], object], n_objectives: int = 1) -> Outcome:
    try:
        return Outcome.of_score(checked_result(evaluate(), n_objectives))
    except Exception as cause:
        return outcome_of_exception(cause, n_objectives)


def outcome_of_exception(cause: Exception, n_objectives: int = 1) -> Outcome:
    if isinstance(cause, Pruned):
        return Outcome("pruned") if n_objectives == 1 else outcome_of_exception(CannotPrune())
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
        found=dict(outcome.found),
    )


def _encodable(text: str | None) -> str | None:
    """SQLite would refuse the lone surrogates that stand for a file name which is not UTF-8."""
    return text and text.encode(errors="backslashreplace").decode()
