"""Calls of a user's objective, here or on an executor's worker."""

import inspect
import pickle
from collections.abc import Callable
from typing import Any

from fastls.tune.storage._record import Record
from fastls.tune.study._outcome import Outcome, outcome_of
from fastls.tune.study._trial import Trial, record_of, take_over


def takes_trial(objective: Callable[..., float]) -> bool:
    """Whether a parameter after the first is named `trial`, and has no value of the user's own."""
    try:
        later = list(inspect.signature(objective).parameters.values())[1:]
        # A decorator may supply arguments, so only its own parameters show what a call needs.
        own = list(inspect.signature(objective, follow_wrapped=False).parameters.values())[1:]
    except (TypeError, ValueError):  # Some compiled functions have no signature.
        return False
    for p in own:
        if p.name != "trial" and p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            raise TypeError(
                f"the objective's parameter {p.name!r} would get no value: it is called as "
                "objective(params), and gets the trial if its second parameter is named `trial`"
            )
    return any(p.name == "trial" and (p.default is p.empty or p.default is None) for p in later)


def evaluate(objective: Callable[..., float], trial: Trial) -> Outcome:
    """The outcome of an objective that takes the trial."""
    if inspect.signature(objective).parameters["trial"].kind is inspect.Parameter.POSITIONAL_ONLY:
        return outcome_of(lambda: objective(dict(trial.params), trial))
    return outcome_of(lambda: objective(dict(trial.params), trial=trial))


def evaluate_on_worker(objective: Callable[..., float], trial: Trial) -> "Returned":
    return Returned(evaluate(objective, trial), record_of(trial))


class Returned:
    """A worker's answer: the outcome, and what its copy of the trial was given, also if it failed."""

    def __init__(self, outcome: Outcome, record: Record) -> None:
        self._outcome, self._record = outcome, record

    def hand_to(self, trial: Trial) -> Outcome:
        take_over(trial, self._record)
        return self._outcome

    def __getstate__(self) -> dict[str, Any]:
        """An exception loses its traceback on the way, and one that cannot be rebuilt breaks the pool."""
        outcome = self._outcome
        if outcome.cause is not None:
            try:
                cause = pickle.loads(pickle.dumps(outcome.cause))
            except Exception:
                cause = RuntimeError(outcome.error)
            cause.add_note(f"On its worker:\n{outcome.traceback}")
            outcome = outcome._replace(cause=cause)
        return vars(self) | {"_outcome": outcome}
