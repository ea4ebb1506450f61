"""A study's trials in memory, kept in step with its file. No operation's cost grows with their number."""

import math
import os
import threading
import time
import weakref
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from fastls.tune.experience.runs._alignment import Omissions, place
from fastls.tune.experience.runs._run_table import RunTable
from fastls.tune.space._dimensions import holds_objects
from fastls.tune.space._space import Labels
from fastls.tune.storage._record import Directions, Record, is_feasible
from fastls.tune.storage._stored_study import Changes, StoredStudy
from fastls.tune.storage._workers import is_alive
from fastls.tune.strategies import History, Problem
from fastls.tune.strategies.inputs._forecast import Incumbent
from fastls.tune.strategies.inputs._pareto import non_dominated
from fastls.tune.study._notes import Change
from fastls.tune.study._trial import Trial, copy_record, record_of, set_record

# A worker on another machine counts as lost after this long, and this many times the longest trial so far.
# Giving up too early costs little, since a late result is still accepted.
LEASE_SECONDS = 3600.0
LEASE_TRIALS = 5
# The errors of a retried trial, in turn. After the last it fails, since it may be what kills the workers.
RETRY_ERRORS = ("its worker died", "its worker died twice")

_LOGS: "weakref.WeakSet[TrialLog]" = weakref.WeakSet()


class TrialLog:
    """The trials, the best of them, and the history that the strategy sees.

    Attributes
    ----------
    trials : each holds the one record of its trial
    queue : the configurations, whole or in part, that are to be tried next
    changes : how many records have been applied, so that a caller can tell whether any has been since
    omissions : what was left out of trials that were stored under another space
    refused : the numbers of the trials that the problem's constraint does not allow
    required : the names of the constraints that finished trials have measured
    as_given : whether a trial 0 that was added is a search's own estimator, which may lie outside the space
    retries : whether the trial of a worker that died is handed out again
    """

    def __init__(
        self,
        problem: Problem,
        maximize: Directions,
        stored: StoredStudy | None,
        *,
        prunes: bool,
        as_given: bool,
        refused: Collection[int],
    ) -> None:
        self._problem, self.space, self.stored = problem, problem.space, stored
        self._signs = np.where(np.atleast_1d(maximize), 1.0, -1.0)
        self.prunes, self.as_given, self.refused = prunes, as_given, set(refused)
        self.retries = False
        self.required: set[str] = set()
        self.lock = threading.RLock()
        _LOGS.add(self)
        self.trials: list[Trial] = []
        self._clear_history()
        self.pending: dict[str | None, set[int]] = {}
        self.interrupted: set[int] = set()
        self.queue: list[Labels] = []
        self.changes = 0
        self.has_result = False
        self.omissions = Omissions()
        self._params: dict[int, dict[str, Any]] = {}
        # The trials outside the space, each with the labels that the strategy can still use, if any.
        self._outside: dict[int, Labels | None] = {}
        # Without objects in the space, a suggestion's labels need not be looked up.
        self._labels_are_params = not any(
            holds_objects(d) for axis in self.space.axes.values() for d in axis.dimensions
        )
        self._unapplied: Changes | None = None
        # The trials of vanished workers that have failed here, and are still pending in the file.
        self._given_up: set[int] = set()
        # Whether the history must be rebuilt: Ctrl-C may have left a trial half entered.
        self._stale = False
        self._longest = 0.0

    def record(self, number: int) -> Record:
        return record_of(self.trials[number])

    @property
    def best(self) -> Trial | None:
        """The first of the feasible trials with the best score. None with several objectives."""
        return self.trials[-self._top[1]] if self._top[0] > -math.inf else None

    def front(self) -> list[Trial]:
        """The feasible trials that no other beats: at least as good in each objective, and better in one."""
        with self.lock:
            numbers = [t.number for t in self.trials if t.state == "complete" and self.is_feasible(t.number)]
            scores = np.array([self.trials[n].score for n in numbers]).reshape(-1, len(self._signs))
            return [self.trials[numbers[i]] for i in non_dominated(scores * self._signs)]

    def is_feasible(self, number: int) -> bool:
        """Whether a trial is known to be allowed, by the space and by both kinds of constraint."""
        record = self.record(number)
        return self._allows(record) and is_feasible(record.constraints, self.required)

    @contextmanager
    def changing(self) -> Iterator[Changes]:
        """Catch up and keep other workers out. All of the changes are stored, or none is."""
        with self.lock:
            self._apply_writes()
            if self.stored is None:
                changes = Changes([*self.queue])
                yield changes
                self._resolve_params(changes.records, own=True)
            else:
                vanished = [record.number for record in self._abandoned()]
                with self.stored.exchange(write=True, again=vanished) as (updates, changes):
                    self._catch_up(updates, changes.queue)
                    changes.records += [copy_record(self.trials[number]) for number in self._given_up]
                    yield changes
                    self._resolve_params(changes.records, own=True)
                self._given_up.clear()
            self._unapplied = changes
            self._apply_writes()

    def refresh(self) -> None:
        """Catch up with other workers, and with the reports of running trials. It writes nothing."""
        with self.lock:
            self._apply_writes()
            if self.stored is not None and not self.stored.database.closed:
                running = [number for numbers in self.pending.values() for number in numbers]
                with self.stored.exchange(write=False, again=running) as (updates, unchanged):
                    self._catch_up(updates, unchanged.queue)

    def save_report(self, trial: Trial, step: int, score: float) -> None:
        if self.stored is not None:
            with self.lock:
                if trial is self.trials[trial.number]:
                    self.stored.report(trial.number, step, score)

    def save_change(self, trial: Trial, change: Change) -> None:
        with self.changing() as changes:
            change()
            if trial is self.trials[trial.number]:
                changes.records.append(copy_record(trial))

    def incumbent(self) -> Incumbent | None:
        """The best trial's learning curve, with which running trials are compared."""
        with self.lock:
            return self.history.curves.incumbent() if self.prunes else None

    def renew(self, number: int) -> None:
        """Give an interrupted trial a new object: a thread may still be running with the old one."""
        self.trials[number] = self._new_trial(copy_record(self.trials[number]))

    def load(self, records: list[Record]) -> None:
        """Apply records from a file or a pickle."""
        self._resolve_params(records, own=False)
        self._apply(records)

    def params(self, number: int) -> dict[str, Any]:
        """A fresh copy, whatever the user has done to `trial.params`."""
        return {**self._params[number], **self.record(number).found}

    def _new_trial(self, record: Record) -> Trial:
        return Trial(record, dict(self._params[record.number]), len(self._signs), self)

    def _resolve_params(self, records: list[Record], *, own: bool) -> None:
        """Find each new trial's params, and whether the space and the constraint allow them."""
        new = [record for record in records if record.number >= len(self.trials)]
        outside, n_refused = [], len(self.refused)
        for expected, record in enumerate(new, len(self.trials)):
            if record.number != expected and self.stored is not None:
                raise self.stored.database.damaged(f"trials before number {record.number} are missing")
            # The number may have been that of a trial which could not be stored.
            self._outside.pop(record.number, None)
            if self._problem.constraint is not None:
                self.refused.discard(record.number)
            suggested = own and record.worker is not None
            try:
                params = (
                    record.labels
                    if suggested and self._labels_are_params
                    else self.space.params(record.labels)
                )
            except ValueError:
                params = self._objects(record.labels)
                outside.append(record)
            else:
                if not suggested and not self._problem.allows(dict(params)):
                    self.refused.add(record.number)
            self._params[record.number] = params
        if outside:
            self._align_outside(outside)
        if self.stored is not None and len(self.refused) != n_refused:
            # A file cannot hold the constraint, but `Study.load` must find the same best trial.
            self.stored.update_settings(refused=sorted(self.refused))

    def _apply(self, records: list[Record]) -> None:
        """Update the trials and the history. It is idempotent, even after Ctrl-C midway."""
        names = {name for record in records if record.worker is None for name in record.constraints}
        # A constraint that is new makes earlier trials infeasible.
        rebuild, self._stale = self._stale or not names <= self.required, True
        self.required |= names
        if rebuild:
            self._clear_history()
            for trial in self.trials:
                self._update(copy_record(trial))
        # New trials start with a placeholder that equals no record, so the loop below applies the real one.
        self.trials += [
            self._new_trial(Record(record.number, record.labels, "pending", None, None, -1.0, None, None))
            for record in records
            if record.number >= len(self.trials)
        ]
        for record in records:
            if record != self.record(record.number):
                self._update(record)
            else:
                set_record(self.trials[record.number], record)
        self._stale = False

    def _apply_writes(self) -> None:
        """Apply the last writes: again, if Ctrl-C came while they were being applied."""
        if self._unapplied is not None:
            self._apply(self._unapplied.records)
            self.queue, self._unapplied = self._unapplied.queue, None

    def _catch_up(self, updates: list[Record], queue: list[Labels]) -> None:
        self._given_up -= {record.number for record in updates}
        self.load(updates)
        self.queue = [*queue]
        if failures := self._abandoned():
            self._apply(failures)
            self._given_up |= {record.number for record in failures}

    def _clear_history(self) -> None:
        self.history = History(self.space, *self._signs.tolist())
        self._top = (-math.inf, 0)

    def _allows(self, record: Record) -> bool:
        """Whether the space and the problem's constraint allow a trial's hyperparameters."""
        exempt = self.as_given and record.number == 0 and record.duration is None
        return record.number not in self.refused and (record.number not in self._outside or exempt)

    def _update(self, record: Record) -> None:
        number, worker = record.number, self.record(record.number).worker
        self.pending.get(worker, set()).discard(number)
        if not self.pending.get(worker, True):
            del self.pending[worker]
        self.interrupted.discard(number)
        scores = math.nan if record.score is None else self._signs * record.score
        self.has_result |= record.state in ("complete", "pruned")
        feasible = is_feasible(record.constraints, self.required if record.state == "complete" else ())
        if record.state == "complete":
            if feasible and self._allows(record) and isinstance(record.score, float):
                self._top = max(self._top, (self._signs[0] * record.score, -number))
            self._longest = max(self._longest, record.duration or 0.0)
        elif record.state == "pending":
            self.pending.setdefault(record.worker, set()).add(number)
        elif record.state == "interrupted" and number not in self._outside:
            self.interrupted.add(number)
        labels = self._outside.get(number, record.labels)
        if labels is not None:
            status = "pending" if record.state == "interrupted" else record.state
            feasible &= number not in self.refused
            self.history.record(number, labels, status, scores, record.reports, record.constraints, feasible)
        self.changes += 1
        set_record(self.trials[number], record)

    def _objects(self, labels: Labels) -> dict[str, Any]:
        """The params of a trial from another space: objects for the labels that this space still has."""
        params: dict[str, Any] = dict(labels)
        for branch in reversed(self.space.branches):
            for name in labels.keys() & branch.by_name.keys():
                with suppress(ValueError):
                    params[name] = branch.by_name[name].value(branch.by_name[name].code(labels[name]))
        return params

    def _align_outside(self, outside: list[Record]) -> None:
        runs = RunTable.from_trials("", [r.labels for r in outside], [0.0] * len(outside), maximize=True)
        rows, keep = place(runs, self.space, self.omissions)
        for record, row, usable in zip(outside, rows.tolist(), keep, strict=True):
            codes = zip(self.space.axes, row, strict=True)
            labels = {name: record.labels[name] for name, code in codes if not math.isnan(code)}
            self._outside[record.number] = labels if usable else None

    def _abandoned(self) -> list[Record]:
        """New records for the pending trials of workers that have died."""
        failures = []
        for worker, numbers in self.pending.items():
            if not numbers:
                continue
            alive = is_alive(worker or "", self.record(max(numbers)).started)
            if alive:
                continue
            overdue = time.time() - max(LEASE_SECONDS, LEASE_TRIALS * self._longest)
            error = "its worker died" if alive is False else "its worker did not report back in time"
            for record in (copy_record(self.trials[number]) for number in numbers):
                if alive is False and self.retries and record.error != RETRY_ERRORS[-1]:
                    failures.append(
                        record._replace(state="interrupted", error=RETRY_ERRORS[bool(record.error)])
                    )
                elif alive is False or record.started < overdue:
                    failures.append(record._replace(state="failed", error=error))
        return failures


def _unlock_in_child() -> None:
    """Replace the locks after `fork`, where their holders do not exist. A log recovers as from Ctrl-C."""
    for log in _LOGS:
        log.lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_in_child)
