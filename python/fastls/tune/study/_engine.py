"""The one interface to a study, under `Study`, the searches, the comparisons and the plots."""

import copy
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fastls.tune.experience import _meta_table
from fastls.tune.experience._alignment import Omissions, align
from fastls.tune.experience._run_table import RunTable
from fastls.tune.space._space import Labels, Space
from fastls.tune.storage._database import Database
from fastls.tune.storage._record import Header, Record
from fastls.tune.storage._stored_study import StoredStudy
from fastls.tune.strategies import SMBO, Exhausted, History, Past, Problem, Surrogate, make_strategy
from fastls.tune.study._trial import Outcome, Trial, finished, is_of, set_record
from fastls.tune.study._trial_log import TrialLog


class Snapshot(NamedTuple):
    """A study at one moment, for whatever shows it."""

    name: str | None
    maximize: bool
    method: Any
    problem: Problem
    path: str | None
    records: list[Record]
    best: Record | None

    def having(self, *states: str) -> list[Record]:
        return [record for record in self.records if record.state in states]


class Engine:
    """A strategy and a trial log. Its arguments have been checked. Threads may share it.

    Attributes
    ----------
    method : the `strategy` argument of the study
    """

    def __init__(
        self, problem: Problem, method: Any, maximize: bool, name: str | None, stored: StoredStudy | None
    ) -> None:
        self.problem, self.method, self.maximize, self.name = problem, method, maximize, name
        self._strategy = make_strategy(method, problem)
        self._log = TrialLog(problem.space, maximize, stored)

    @classmethod
    def open(
        cls,
        space: Space,
        *,
        maximize: bool,
        method: Any,
        seed: int,
        experience: Sequence[RunTable] = (),
        omissions: Omissions | None = None,
        candidates: Sequence[Labels] | None = None,
        meta_features: _meta_table.Features | None = None,
        storage: str | os.PathLike[str] | None = None,
        name: str | None = None,
        model: str | None = None,
    ) -> "Engine":
        """A new study or a stored one, which `register` then enters in its file.

        `omissions` learns what of the experience does not fit the space.
        """
        features, stored = meta_features or {}, None
        if storage is not None:
            if name is None:
                raise ValueError("storage needs a name for the study, such as name='churn'")
            header = Header(name, model, maximize, space.to_json(), features)
            stored = StoredStudy(Database(storage, create=True), header)
            stored.look_up()
            features = stored.header.meta_features
        past = align(experience, space, omissions, own=stored.uid if stored else None)
        problem = Problem(space, candidates, past, _meta_table.renamed(features, past), seed)
        engine = cls(problem, method, maximize, name, stored)
        if stored and stored.uid:
            engine._log.refresh()
        return engine

    def register(self) -> None:
        if self._log.stored is not None:
            self._log.stored.register()

    def ask(self, worker: str) -> Trial:
        """Start a trial for a worker: an interrupted one, or else the strategy's suggestion."""
        log = self._log
        with log.lock:
            # A suggestion can take seconds, above all the first. So draft it before locking the file, and
            # make another only if other workers have changed the study in the meantime.
            draft, drafted_at = None, log.changes
            if log.stored and not log.interrupted:
                with suppress(Exhausted):
                    draft = self._propose()
            with log.changing() as writes:
                if log.interrupted:
                    number = min(log.interrupted)
                    labels = log.records[number].labels
                else:
                    number = len(log.records)
                    labels = draft if draft is not None and drafted_at == log.changes else self._propose()
                writes.append(Record(number, labels, "pending", None, None, time.time(), None, worker))
            log.trials[number].params = log.params(number)
            return log.trials[number]

    def tell(self, trial: Trial | int, outcome: Outcome) -> None:
        if isinstance(trial, bool) or not isinstance(trial, Trial | Integral):
            raise TypeError(f"trial must come from ask(), or be its number, not {trial!r}; see also add()")
        number = trial.number if isinstance(trial, Trial) else int(trial)
        with self._log.changing() as writes:
            known = self._log.records
            record = known[number] if 0 <= number < len(known) else None
            if record is None or (isinstance(trial, Trial) and not is_of(trial, record)):
                raise ValueError(f"trial {number} was not asked of this study")
            if record.worker is None:
                raise ValueError(f"trial {number} has already been told: it is {record.state}")
            writes.append(finished(record, outcome, max(time.time() - record.started, 0.0)))
        if isinstance(trial, Trial):
            set_record(trial, writes[-1])

    def add(self, labels: Labels, outcome: Outcome) -> Trial:
        """Record a result that was obtained elsewhere."""
        with self._log.changing() as writes:
            record = Record(len(self._log.records), labels, "pending", None, None, time.time(), None, None)
            writes.append(finished(record, outcome, None))
        return self._log.trials[record.number]

    def interrupt(self, worker: str) -> None:
        """Free a worker's pending trials to be handed out again."""
        with self._log.changing() as writes:
            for number in self._log.pending.get(worker, ()):
                writes.append(self._log.records[number]._replace(state="interrupted"))

    def refresh(self) -> None:
        """Catch up with other workers, as `ask`, `tell`, `trials` and `snapshot` do by themselves."""
        self._log.refresh()

    @property
    def best(self) -> Trial | None:
        """The first of the trials with the best score."""
        return self._log.best

    @property
    def uid(self) -> str | None:
        """The identity of a stored study."""
        return self._log.stored.uid if self._log.stored else None

    @property
    def misfits(self) -> Omissions:
        """What the strategy does not see of the trials that were stored under another space."""
        return self._log.omissions

    def params(self, number: int) -> dict[str, Any]:
        """A fresh copy, whatever the user has done to `trial.params`."""
        return self._log.params(number)

    def labels(self, number: int) -> Labels:
        return self._log.records[number].labels

    def trials(self) -> list[Trial]:
        self._log.refresh()
        return list(self._log.trials)

    def snapshot(self) -> Snapshot:
        log = self._log
        with log.lock:
            log.refresh()
            path = log.stored.database.path if log.stored else None
            best = log.records[log.best.number] if log.best else None
            return Snapshot(self.name, self.maximize, self.method, self.problem, path, [*log.records], best)

    def surrogate(self) -> tuple[Surrogate | None, History]:
        """Copies of the strategy's surrogate, if it has one, and of what it would learn from."""
        with self._log.lock:
            self._log.refresh()
            surrogate = self._strategy.surrogate if isinstance(self._strategy, SMBO) else None
            return copy.deepcopy(surrogate), self._log.history.copy()

    def to_state(self) -> dict[str, Any]:
        """Plain values and public objects. The strategy is built again from them."""
        with self._log.lock:
            log = self._log
            return engine_state(self.problem, self.method, self.maximize, self.name, log.stored, log.records)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Engine":
        past = state["past"] and Past(**state["past"])
        space = Space(state["space"])
        problem = Problem(space, state["candidates"], past, state["meta_features"], state["seed"])
        stored = state["storage"] and StoredStudy.from_state(state["storage"])
        engine = cls(problem, state["strategy"], state["maximize"], state["name"], stored)
        engine._log.take_in([Record(**fields) for fields in state["trials"]])
        return engine

    def _propose(self) -> Labels:
        rng = np.random.default_rng([self.problem.seed, len(self._log.records)])
        return self._strategy.propose(self._log.history, rng)


def engine_state(
    problem: Problem,
    method: Any,
    maximize: bool,
    name: str | None,
    stored: StoredStudy | None,
    records: Sequence[Record],
) -> dict[str, Any]:
    """The state of an engine with these parts, which are also those of a study that release 0.1 pickled."""
    return {
        "space": problem.space.alternatives,
        "candidates": problem.candidates,
        "past": problem.past and dict(vars(problem.past)),
        "meta_features": problem.meta_features,
        "seed": problem.seed,
        "strategy": method,
        "maximize": maximize,
        "name": name,
        "storage": stored and stored.to_state(),
        "trials": [Record(*record)._asdict() for record in records],
    }
