"""One evaluation of the objective."""

import math
import weakref
from collections.abc import Callable
from typing import Any, Protocol, cast

import numpy as np

from fastls._inputs import as_count
from fastls._output._warnings import warn
from fastls._stored import Stored
from fastls.tune.storage._record import Record, State
from fastls.tune.strategies.inputs._forecast import Curve, Incumbent
from fastls.tune.study._notes import Change, Notes, copied
from fastls.tune.study._outcome import CannotPrune, checked_score

# A forecast reads every report, so the next one waits until their number has grown by this factor.
CHECK_GROWTH = 1.2


class Log(Protocol):
    """What a trial asks of its study's log, as long as both are in one process."""

    def save_report(self, trial: "Trial", step: int, score: float) -> None: ...

    def save_change(self, trial: "Trial", change: Change) -> None: ...

    def incumbent(self) -> Incumbent | None: ...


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
    score : float, tuple or None
        None unless the trial is complete. A tuple in a study of several objectives.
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

    _format = 3

    def __init__(
        self, record: Record, params: dict[str, Any], n_objectives: int, log: Log | None = None
    ) -> None:
        self.params, self._n_objectives = params, n_objectives
        # Weak, or no study would close its file before the garbage collector came by.
        self._log: Callable[[], Log | None] = _no_log if log is None else weakref.ref(log)
        # The incumbent, for `should_prune` in another process. Pickles hold it under this name.
        self._leader: Incumbent | None = None
        self._next_check = 1
        self._record = record._replace(
            notes=Notes(record.notes, self._save),
            constraints=dict(record.constraints),
            reports=dict(record.reports),
        )

    def report(self, score: float, step: int) -> None:
        """Record the score after so many epochs, rounds or folds. It is better the same way as the result.

        A step's first report stands. `tune.Pruned` has an example.
        """
        score, step = checked_score(score, "score must be one number"), as_count(step, "step", minimum=0)
        self._require_one_objective()
        self._require_running()
        if step in self._record.reports:
            warn(f"step {step} has been reported before; that score stands")
            return
        if (log := self._log()) is not None:
            log.save_report(self, step, score)
        self._record.reports[step] = score

    def should_prune(self) -> bool:
        """Whether the reports so far leave little hope of a new best score. If so, raise `tune.Pruned`."""
        self._require_one_objective()
        if len(self._record.reports) < self._next_check:
            return False
        log = self._log()
        incumbent = self._leader if log is None else log.incumbent()
        if incumbent is not None and incumbent.rules_out(Curve.of(self._record.reports, incumbent.sign)):
            return True
        self._next_check = int(CHECK_GROWTH * len(self._record.reports))
        return False

    def set_constraint(self, key: str, value: float) -> None:
        """Record a measured constraint. It is met at or below zero.

        A trial is feasible if it has set and met every constraint that any trial of the study has set.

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
        self._save(lambda: self._record.constraints.update({key: number}))

    def _require_one_objective(self) -> None:
        if self._n_objectives > 1:
            raise CannotPrune

    def _require_running(self) -> None:
        if self._record.worker is None or self.state == "interrupted":
            raise ValueError(f"trial {self.number} has ended: it is {self.state}")

    def _save(self, change: Change) -> None:
        if (log := self._log()) is None:
            change()
        else:
            log.save_change(self, change)

    @property
    def number(self) -> int:
        return self._record.number

    @property
    def state(self) -> State:
        return self._record.state

    @property
    def score(self) -> Any:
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
        return self._record.notes

    @notes.setter
    def notes(self, values: dict[str, Any]) -> None:
        if values is not self._record.notes:  # as it is after |=
            self._record.notes.update(values)
            for name in self._record.notes.keys() - values.keys():
                del self._record.notes[name]

    @property
    def reports(self) -> dict[int, float]:
        return dict(sorted(self._record.reports.items()))

    @property
    def constraints(self) -> dict[str, float]:
        return dict(self._record.constraints)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: v for name, v in super().__getstate__().items() if name not in ("_log", "_next_check")}
        incumbent = self._leader and self._leader.to_state()
        return state | {"_record": copy_record(self)._asdict(), "_leader": incumbent}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        record, incumbent = Record(**vars(self)["_record"]), vars(self).get("_leader")
        Trial.__init__(self, record, self.params, self._n_objectives)
        self._leader = incumbent and Incumbent.from_state(incumbent)

    @classmethod
    def _upgrade(cls, state: dict[str, Any], found: int) -> dict[str, Any]:
        if found < 2:
            state["_record"] = Record(*state["_record"])._asdict()
        if found < 3:
            state["_n_objectives"] = 1
        return state

    def __repr__(self) -> str:
        outcome = "".join(
            f", {name}={value!r}"
            for name, value in [("score", self.score), ("error", self.error)]
            if value is not None
        )
        return f"Trial(number={self.number}, params={self.params}, state={self.state!r}{outcome})"


def record_of(trial: Trial) -> Record:
    """The trial's own record, whose dicts go on changing while it runs."""
    return trial._record


def copy_record(trial: Trial) -> Record:
    record = trial._record
    return record._replace(notes=copied(record.notes), constraints=trial.constraints, reports=trial.reports)


def set_record(trial: Trial, record: Record) -> None:
    """Take a newer version of the record. What the trial's objective has added in the meantime stays."""
    own = trial._record
    if record.started != own.started:  # It was interrupted, and has started again.
        own = own._replace(notes=Notes({}, trial._save), constraints={}, reports={})
    cast("Notes", own.notes).load(record.notes)
    own.constraints.update(record.constraints)
    own.reports.update(record.reports)
    if record.worker is None:
        trial._leader = None
    trial.params.update(record.found)
    trial._record = record._replace(notes=own.notes, constraints=own.constraints, reports=own.reports)


def merge_from(trial: Trial, record: Record) -> None:
    """Add the reports, constraints and notes of a copy of the trial that ran in another process."""
    trial._record.reports.update(record.reports)
    trial._record.constraints.update(record.constraints)
    dict.update(trial._record.notes, record.notes)


def set_incumbent(trial: Trial, incumbent: Incumbent | None) -> None:
    trial._leader = incumbent


def count_objectives(trial: Trial) -> int:
    return trial._n_objectives


def _no_log() -> None:
    return None
