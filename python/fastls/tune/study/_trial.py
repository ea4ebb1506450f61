"""One evaluation of the objective."""

import math
import weakref
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from fastls._inputs import as_count
from fastls._output._warnings import warn
from fastls._stored import Stored
from fastls.tune.storage._record import Record, State
from fastls.tune.strategies.inputs._forecast import Curve, Leader
from fastls.tune.study._notes import Change, Notes, copied
from fastls.tune.study._outcome import checked_score

# A forecast reads every report, so the next one waits until their number has grown by this factor.
LOOK_GROWTH = 1.2
_REBUILT = ("_keeper", "_next_look", "_reports", "_constraints", "_notes")


class Keeper(Protocol):
    """What a trial asks of its study, as long as both are in one process."""

    def save_report(self, trial: "Trial", step: int, score: float) -> None: ...

    def save_change(self, trial: "Trial", change: Change) -> None: ...

    def leader(self) -> Leader | None: ...


class Trial(Stored):
    """One configuration of a study, and what came of it. `Study.ask` makes trials.

    Attributes
    ----------
    number : int
        Its position in `study.trials`.
    params : dict
        The active hyperparameters.
    state : {"pending", "complete", "pruned", "failed", "interrupted"}
        An interrupted trial was cut short by Ctrl-C or the like, and `ask` hands it out again.
    score : float or None
        None unless the trial is complete.
    error : str or None
        Why it failed.
    traceback : str or None
        Where, if the objective raised an exception.
    duration : float or None
        The seconds from `ask` to `tell`.
    notes : dict
        Yours to fill with JSON values. They are stored, and `Study.to_frame` shows them.
    reports : dict
        What `report` was given, as `{step: score}`.
    constraints : dict
        What `set_constraint` was given.

    Examples
    --------
    >>> from fastls import tune
    >>> tune.Study({"depth": tune.Int(1, 9)}, maximize=True, strategy="grid").ask()
    Trial(number=0, params={'depth': 1}, state='pending')
    """

    def __init__(self, record: Record, params: dict[str, Any], keeper: Keeper | None = None) -> None:
        self._record = record
        self.params = params
        self._begin(keeper, None)

    def _begin(self, keeper: Keeper | None, leader: Leader | None) -> None:
        # Weak, or no study would close its file before the garbage collector came by.
        self._keeper: Callable[[], Keeper | None] = _nobody if keeper is None else weakref.ref(keeper)
        # What `should_prune` goes by in another process.
        self._leader = leader
        self._next_look = 1
        self._reports = dict(self._record.reports)
        self._constraints = dict(self._record.constraints)
        self._notes = Notes(copied(self._record.notes), self._save)

    def report(self, score: float, step: int) -> None:
        """Record the score after so many epochs, rounds or folds. It is better the same way as the result.

        A step's first report stands. `tune.Pruned` has an example.
        """
        score, step = checked_score(score, "score must be one number"), as_count(step, "step", minimum=0)
        self._require_running()
        if step in self._reports:
            warn(f"step {step} has been reported before; that score stands")
            return
        if (keeper := self._keeper()) is not None:
            keeper.save_report(self, step, score)
        self._reports[step] = score

    def should_prune(self) -> bool:
        """Whether the reports so far leave little hope of a new best score. If so, raise `tune.Pruned`."""
        if len(self._reports) < self._next_look:
            return False
        keeper = self._keeper()
        leader = self._leader if keeper is None else keeper.leader()
        if leader is not None and leader.rules_out(Curve.of(self._reports, leader.sign)):
            return True
        self._next_look = int(LOOK_GROWTH * len(self._reports))
        return False

    def set_constraint(self, key: str, value: float) -> None:
        """Record a measured constraint. The trial is feasible if all of them are at or below zero.

        Examples
        --------
        >>> from fastls import tune
        >>> def objective(params, trial):
        ...     trial.set_constraint("size", params["depth"] - 5)
        ...     return params["depth"]
        >>> study = tune.Study({"depth": tune.Int(1, 9)}, maximize=True, strategy="grid")
        >>> study.optimize(objective)
        >>> study.best_params
        {'depth': 5}
        """
        if not isinstance(key, str):
            raise TypeError(f"key must be the constraint's name, not {key!r:.60}")
        if math.isnan(number := checked_score(value, f"constraint {key!r} must be one number")):
            raise ValueError(f"constraint {key!r} is NaN; pass infinity for one that cannot be met")
        if isinstance(value, bool | np.bool_):
            raise TypeError(
                f"constraint {key!r} must be a number that is at most 0 where it is met, not a bool"
            )
        self._require_running()
        self._save(lambda: self._constraints.update({key: number}))

    def _require_running(self) -> None:
        if self._record.worker is None or self.state == "interrupted":
            raise ValueError(f"trial {self.number} has ended: it is {self.state}")

    def _save(self, change: Change) -> None:
        if (keeper := self._keeper()) is None:
            change()
        else:
            keeper.save_change(self, change)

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

    @property
    def traceback(self) -> str | None:
        return self._record.traceback

    @property
    def notes(self) -> dict[str, Any]:
        return self._notes

    @notes.setter
    def notes(self, values: dict[str, Any]) -> None:
        if values is not self._notes:  # as it is after |=
            self._notes.update(values)
            for name in self._notes.keys() - values.keys():
                del self._notes[name]

    @property
    def reports(self) -> dict[int, float]:
        return dict(sorted(self._reports.items()))

    @property
    def constraints(self) -> dict[str, float]:
        return dict(self._constraints)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in super().__getstate__().items() if name not in _REBUILT}
        leader = self._leader and self._leader.to_state()
        return state | {"_record": record_of(self)._asdict(), "_leader": leader}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._record, leader = Record(**vars(self)["_record"]), vars(self).get("_leader")
        self._begin(None, leader and Leader.from_state(leader))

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


def record_of(trial: Trial) -> Record:
    """Its record, with all that it has been given since."""
    notes, constraints = copied(trial._notes), trial.constraints
    return trial._record._replace(notes=notes, constraints=constraints, reports=trial.reports)


def set_record(trial: Trial, record: Record) -> None:
    """Show a newer record. What the trial's objective has added in the meantime stays."""
    before, trial._record = trial._record, record
    if record.started != before.started:
        trial._reports, trial._constraints = {}, {}
    if record.started != before.started or before.notes != record.notes != trial._notes:
        dict.clear(trial._notes)
        dict.update(trial._notes, copied(record.notes))
    trial._reports.update(record.reports)
    trial._constraints.update(record.constraints)
    if record.worker is None:
        trial._leader = None


def take_over(trial: Trial, record: Record) -> None:
    """Add what a copy of the trial was given in another process."""
    trial._reports.update(record.reports)
    trial._constraints.update(record.constraints)
    dict.update(trial._notes, record.notes)


def hand_out(trial: Trial, leader: Leader | None) -> None:
    trial._leader = leader


def is_of(trial: Trial, record: Record) -> bool:
    """Whether it is that record's trial or a copy of it, and not its twin in another study."""
    return (trial._record.started, trial._record.labels) == (record.started, record.labels)


def _nobody() -> None:
    return None
