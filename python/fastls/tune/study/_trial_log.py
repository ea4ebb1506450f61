"""A study's trials in memory, kept in step with its file. No operation's cost grows with their number."""

import math
import os
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from fastls.tune.experience.runs._alignment import Omissions, place
from fastls.tune.experience.runs._run_table import RunTable
from fastls.tune.space._dimensions import holds_objects
from fastls.tune.space._space import Labels, Space
from fastls.tune.storage._record import Record
from fastls.tune.storage._stored_study import Changes, StoredStudy
from fastls.tune.storage._workers import is_alive
from fastls.tune.strategies import History
from fastls.tune.strategies.inputs._forecast import Leader
from fastls.tune.study._notes import Change
from fastls.tune.study._trial import Trial, record_of, set_record

# A worker that cannot be seen from here is given up after this long, and after this many times the longest
# trial so far. Giving up too early costs little, since a late result is still accepted.
LEASE_SECONDS = 3600.0
LEASE_TRIALS = 5

_LOGS: "weakref.WeakSet[TrialLog]" = weakref.WeakSet()


class TrialLog:
    """The trials, the best of them, and the history that the strategy sees.

    Attributes
    ----------
    records, trials : what is known of each trial, and the object that shows it to the user
    queue : the configurations, whole or in part, that are to be tried next
    changes : how many records have been taken in, so that a caller can tell whether any has since
    omissions : what was left out of trials that were stored under another space
    """

    def __init__(self, space: Space, maximize: bool, stored: StoredStudy | None, prunes: bool) -> None:
        self.space, self.sign, self.stored = space, 1.0 if maximize else -1.0, stored
        self.prunes = prunes
        self.lock = threading.RLock()
        _LOGS.add(self)
        self.records: list[Record] = []
        self.trials: list[Trial] = []
        self.history = History(space, self.sign)
        self.pending: dict[str | None, set[int]] = {}
        self.interrupted: set[int] = set()
        self.queue: list[Labels] = []
        self.changes = 0
        self.has_result = False
        self.omissions = Omissions()
        self._params: dict[int, dict[str, Any]] = {}
        # What the strategy sees of each trial that was stored under another space, if anything.
        self._overlaps: dict[int, Labels | None] = {}
        # Whether labels are their own params, which saves looking up those that this study has just made.
        self._plain = not any(holds_objects(d) for axis in space.axes.values() for d in axis.dimensions)
        self._backlog: Changes | None = None
        # The trials of vanished workers that have failed here, and are still pending in the file.
        self._given_up: set[int] = set()
        self._torn = False
        self._top = (-math.inf, 0)
        self._longest = 0.0

    @property
    def best(self) -> Trial | None:
        """The first of the feasible trials with the best score."""
        return self.trials[-self._top[1]] if self._top[0] > -math.inf else None

    @contextmanager
    def changing(self) -> Iterator[Changes]:
        """Catch up and keep other workers out. All of the changes are stored, or none is."""
        with self.lock:
            self._settle()
            if self.stored is None:
                changes = Changes([*self.queue])
                yield changes
            else:
                vanished = [record.number for record in self._abandoned()]
                with self.stored.exchange(write=True, again=vanished) as (news, changes):
                    self._catch_up(news, changes.queue)
                    changes.records += [self.records[number] for number in self._given_up]
                    yield changes
                self._given_up.clear()
            self._backlog = changes
            self._settle()

    def refresh(self) -> None:
        """Catch up with other workers, and with the reports of running trials. It writes nothing."""
        with self.lock:
            self._settle()
            if self.stored is not None:
                running = [number for numbers in self.pending.values() for number in numbers]
                with self.stored.exchange(write=False, again=running) as (news, unchanged):
                    self._catch_up(news, unchanged.queue)

    def current(self) -> list[Record]:
        """The records, with what unfinished trials have reported so far."""
        pairs = zip(self.trials, self.records, strict=True)
        return [record if record.worker is None else record_of(trial) for trial, record in pairs]

    def save_report(self, trial: Trial, step: int, score: float) -> None:
        if self.stored is not None:
            with self.lock:
                if trial is self.trials[trial.number]:
                    self.stored.report(trial.number, step, score)

    def save_change(self, trial: Trial, change: Change) -> None:
        with self.changing() as changes:
            change()
            if trial is self.trials[trial.number]:
                changes.records.append(record_of(trial))

    def leader(self) -> Leader | None:
        """What running trials are judged by."""
        with self.lock:
            return self.history.curves.judge() if self.prunes else None

    def renew(self, number: int) -> None:
        """Give an interrupted trial a new object: a thread may still be running with the old one."""
        self.trials[number] = Trial(self.records[number], self.params(number), self)

    def take_in(self, records: list[Record], *, own: bool = False) -> None:
        """Apply records, new trials in order. Doing so again is harmless, even after Ctrl-C midway."""
        fresh: list[Record] = []
        misfits = []
        for record in records:
            if record.number < len(self.records):
                continue
            if record.number != len(self.records) + len(fresh) and self.stored is not None:
                raise self.stored.database.damaged(f"trials before number {record.number} are missing")
            try:
                asked = own and record.worker is not None
                params = record.labels if asked and self._plain else self.space.params(record.labels)
            except ValueError:
                params = self._objects(record.labels)
                misfits.append(record)
            self._params[record.number] = params
            # No record equals this blank, so the last loop applies the real one.
            fresh.append(Record(record.number, record.labels, "pending", None, None, -1.0, None, None))
        if misfits:
            self._place(misfits)
        if self._torn:
            self._rebuild_history()
        self._torn = True
        self.trials[len(self.records) :] = [Trial(blank, self.params(blank.number), self) for blank in fresh]
        self.records += fresh
        for record in records:
            if record != self.records[record.number]:
                self._update(record)
        self._torn = False

    def params(self, number: int) -> dict[str, Any]:
        """A fresh copy, whatever the user has done to `trial.params`."""
        return dict(self._params[number])

    def _settle(self) -> None:
        """Apply the last writes: again, if Ctrl-C came while they were being applied."""
        if self._backlog is not None:
            self.take_in(self._backlog.records, own=True)
            self.queue, self._backlog = self._backlog.queue, None

    def _catch_up(self, news: list[Record], queue: list[Labels]) -> None:
        self._given_up -= {record.number for record in news}
        self.take_in(news)
        self.queue = [*queue]
        if failures := self._abandoned():
            self.take_in(failures)
            self._given_up |= {record.number for record in failures}

    def _rebuild_history(self) -> None:
        """Start it afresh: Ctrl-C may have left a trial half entered."""
        self.history = History(self.space, self.sign)
        for record in self.records:
            self._update(record)

    def _update(self, record: Record) -> None:
        number, worker = record.number, self.records[record.number].worker
        self.pending.get(worker, set()).discard(number)
        if not self.pending.get(worker, True):
            del self.pending[worker]
        self.interrupted.discard(number)
        score = math.nan if record.score is None else self.sign * record.score
        self.has_result |= record.state in ("complete", "pruned")
        if record.state == "complete":
            self._top = max(self._top, (score if record.feasible else -math.inf, -number))
            self._longest = max(self._longest, record.duration or 0.0)
        elif record.state == "pending":
            self.pending.setdefault(record.worker, set()).add(number)
        elif record.state == "interrupted" and number not in self._overlaps:
            self.interrupted.add(number)
        labels = self._overlaps.get(number, record.labels)
        if labels is not None:
            status = "pending" if record.state == "interrupted" else record.state
            self.history.record(number, labels, status, score, record.reports, record.constraints)
        self.changes += 1
        set_record(self.trials[number], record)
        self.records[number] = record

    def _objects(self, labels: Labels) -> dict[str, Any]:
        """The params of a trial from another space: objects for the labels that this space still has."""
        params: dict[str, Any] = dict(labels)
        for branch in reversed(self.space.branches):
            for name in labels.keys() & branch.by_name.keys():
                with suppress(ValueError):
                    params[name] = branch.by_name[name].value(branch.by_name[name].code(labels[name]))
        return params

    def _place(self, misfits: list[Record]) -> None:
        runs = RunTable.from_trials("", [r.labels for r in misfits], [0.0] * len(misfits), maximize=True)
        rows, keep = place(runs, self.space, self.omissions)
        for record, row, kept in zip(misfits, rows.tolist(), keep, strict=True):
            codes = zip(self.space.axes, row, strict=True)
            labels = {name: record.labels[name] for name, code in codes if not math.isnan(code)}
            self._overlaps[record.number] = labels if kept else None

    def _abandoned(self) -> list[Record]:
        """Failures for the pending trials of workers that have died."""
        failures = []
        for worker, numbers in self.pending.items():
            alive = is_alive(worker or "")
            if alive:
                continue
            overdue = time.time() - max(LEASE_SECONDS, LEASE_TRIALS * self._longest)
            error = "its worker died" if alive is False else "its worker did not report back in time"
            for record in (self.records[number] for number in numbers):
                if alive is False or record.started < overdue:
                    failures.append(record._replace(state="failed", error=error))
        return failures


def _unlock_in_child() -> None:
    """The thread that held a lock does not exist after `fork`. To its log, that is like Ctrl-C."""
    for log in _LOGS:
        log.lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_in_child)
