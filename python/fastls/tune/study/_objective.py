"""Calls of a user's objective, here or on an executor's worker."""

import inspect
import pickle
from collections.abc import Callable
from typing import Any

from fastls.tune.storage._record import Record
from fastls.tune.study._outcome import Outcome, outcome_of
from fastls.tune.study._trial import Trial, copy_record, count_objectives, merge_from


class Objective:
    """A user's function, called with the trial if it asks for it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"objective must be a function of a dict of hyperparameters, not {function!r}")
        parameter = _trial_parameter(function)
        self.function, self.takes_trial = function, parameter is not None
        self._by_position = parameter is not None and parameter.kind is parameter.POSITIONAL_ONLY

    def __call__(self, trial: Trial) -> Outcome:
        args = (dict(trial.params), trial) if self._by_position else (dict(trial.params),)
        keywords = {"trial": trial} if self.takes_trial and not self._by_position else {}
        return outcome_of(lambda: self.function(*args, **keywords), count_objectives(trial))

    def on_worker(self, trial: Trial) -> "Returned":
        return Returned(self(trial), copy_record(trial))


def _trial_parameter(objective: Callable[..., Any]) -> inspect.Parameter | None:
    """The parameter named `trial`, if it is not the first and has no default other than None."""
    try:
        later = list(inspect.signature(objective).parameters.values())[1:]
        # A decorator may supply arguments, so only its own parameters show what a call needs.
        own = list(inspect.signature(objective, follow_wrapped=False).parameters.values())[1:]
    except (TypeError, ValueError):  # Some compiled functions have no signature.
        return None
    for p in own:
        if p.name != "trial" and p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            raise TypeError(
                f"the objective's parameter {p.name!r} would get no value: it is called as "
                "objective(params), and gets the trial if its second parameter is named `trial`"
            )
    return next((p for p in later if p.name == "trial" and (p.default is p.empty or p.default is None)), None)


class Returned:
    """A worker's answer: the outcome, and the record of its copy of the trial, also if it failed."""

    def __init__(self, outcome: Outcome, record: Record) -> None:
        self._outcome, self._record = outcome, record

    def hand_to(self, trial: Trial) -> Outcome:
        merge_from(trial, self._record)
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
