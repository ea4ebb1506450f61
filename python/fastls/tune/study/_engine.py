"""The one interface to a study, under `Study`, the searches, the comparisons and the plots."""

import copy
import os
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np

from fastls.tune.experience.runs import _meta_table
from fastls.tune.experience.runs._alignment import Omissions, align
from fastls.tune.experience.runs._run_table import RunTable
from fastls.tune.space._space import Labels, Space
from fastls.tune.storage._database import Database
from fastls.tune.storage._record import Directions, Header, Record
from fastls.tune.storage._stored_study import StoredStudy
from fastls.tune.strategies import (
    SMBO,
    STRATEGIES,
    Exhausted,
    FeasibleSet,
    History,
    PastRuns,
    Problem,
    make_strategy,
)
from fastls.tune.study._outcome import Outcome, finished
from fastls.tune.study._snapshot import Snapshot
from fastls.tune.study._trial import Trial, copy_record, merge_from, record_of, set_incumbent, set_record
from fastls.tune.study._trial_log import TrialLog


class NoBestTrial(ValueError):
    """No feasible trial is complete yet."""


class Engine:
    """A strategy and a trial log. Its arguments have been checked. Threads may share it.

    Attributes
    ----------
    method : the `strategy` argument of the study
    strategy : what proposes the trials; it may be replaced before the first
    lacking : what a loaded study needs to continue and no file holds: its constraint, or its objects
    """

    def __init__(
        self,
        problem: Problem,
        method: Any,
        maximize: Directions,
        name: str | None,
        stored: StoredStudy | None,
        prunes: bool = True,
        lacking: Sequence[str] = (),
        as_given: bool = True,
        refused: Collection[int] = (),
    ) -> None:
        self.problem, self.method, self.maximize, self.name = problem, method, maximize, name
        self.lacking = list(lacking)
        self.strategy = make_strategy("random" if lacking else method, problem)
        self._log = TrialLog(problem, maximize, stored, prunes=prunes, as_given=as_given, refused=refused)

    @classmethod
    def open(
        cls,
        space: Space,
        *,
        maximize: Directions,
        method: Any,
        seed: int,
        experience: Sequence[RunTable] = (),
        omissions: Omissions | None = None,
        candidates: Sequence[Labels] | None = None,
        meta_features: _meta_table.Features | None = None,
        storage: str | os.PathLike[str] | None = None,
        name: str | None = None,
        model: str | None = None,
        prunes: bool = True,
        constraint: Callable[[dict[str, Any]], bool] | None = None,
        as_given: bool = True,
        retries: bool = False,
    ) -> "Engine":
        """A new or resumed study. Nothing is written to its file before `register`.

        `omissions` collects the past runs that do not fit the space. `TrialLog` explains the last two.
        """
        features, stored = meta_features or {}, None
        if storage is not None:
            if name is None:
                raise ValueError("storage needs a name for the study, such as name='churn'")
            settings = {
                "strategy": method if isinstance(method, str) else "auto",
                "seed": seed,
                "prunes": prunes,
                "constraint": constraint is not None,
                "candidates": candidates,
                "as_given": as_given,
            }
            header = Header(name, model, maximize, space.to_json(), features, settings)
            stored = StoredStudy(Database(storage, create=True), header)
            stored.look_up()
            features = stored.header.meta_features
        past = align(experience, space, omissions, own=stored.uid if stored else None)
        renamed = _meta_table.renamed(features, past)
        problem = Problem(space, candidates, past, renamed, seed, constraint, int(np.size(maximize)))
        engine = cls(problem, method, maximize, name, stored, prunes, as_given=as_given)
        engine._log.retries = retries
        if stored and stored.uid:
            engine._log.refresh()
        return engine

    @classmethod
    def load(cls, storage: str | os.PathLike[str], name: str) -> "Engine":
        """A stored study as its file describes it."""
        stored = StoredStudy.existing(Database(storage, create=False), name)
        header = stored.header
        try:
            space, objects = Space.from_json(header.space)
            settings = {"strategy": "auto", "seed": 0, "prunes": True, "as_given": True, **header.settings}
            method = settings["strategy"] if settings["strategy"] in STRATEGIES else "auto"
            candidates = settings.get("candidates") and list(map(space.check, settings["candidates"]))
            seed, n_objectives = int(settings["seed"]), int(np.size(header.maximize))
            problem = Problem(space, candidates, None, header.meta_features, seed, None, n_objectives)
            refused = set(settings.get("refused", ()))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise stored.database.damaged(f"the description of {name!r} is unreadable: {error}") from error
        lacking = [f"the objects of {name!r}" for name in objects]
        lacking += ["its constraint"] if settings.get("constraint") else []
        prunes, as_given = bool(settings["prunes"]), bool(settings["as_given"])
        engine = cls(problem, method, header.maximize, name, stored, prunes, lacking, as_given, refused)
        engine._log.refresh()
        return engine

    def register(self) -> None:
        if self._log.stored is not None:
            self._log.stored.register()

    def close(self) -> None:
        """Release the file. From now on reads use memory, and a write opens the file just for itself."""
        with self._log.lock:
            if self._log.stored is not None:
                self._log.stored.database.close()

    def require_resumable(self) -> None:
        if self.lacking:
            raise ValueError(
                f"study {self.name!r} can be read but cannot go on, as a file does not hold "
                f"{' or '.join(self.lacking)}; resume it with the call of Study(...) that began it"
            )

    def ask(self, worker: str) -> Trial:
        """Start a trial for a worker: an interrupted one, an enqueued one, or the strategy's suggestion."""
        self.require_resumable()
        log = self._log
        with log.lock:
            # A suggestion can take seconds, above all the first. So draft it before locking the file, and
            # make another only if other workers have changed the study in the meantime.
            draft, drafted_at = None, (log.changes, log.queue)
            if log.stored and not log.interrupted:
                with suppress(Exhausted):
                    draft = self._suggest()
            with log.changing() as changes:
                resumable = (n for n in sorted(log.interrupted) if self.problem.allows(log.params(n)))
                if (number := next(resumable, len(log.trials))) < len(log.trials):
                    labels, error = log.record(number).labels, log.record(number).error
                    log.renew(number)
                else:
                    fresh, error = drafted_at == (log.changes, log.queue), None
                    labels, changes.queue = draft if draft and fresh else self._suggest()
                changes.records.append(
                    Record(number, labels, "pending", None, error, time.time(), None, worker)
                )
            trial = log.trials[number]
            trial.params = log.params(number)
            set_incumbent(trial, log.incumbent())
            return trial

    def enqueue(self, params: Mapping[str, Any]) -> None:
        """Have these values tried next. A ValueError says why no configuration can have them."""
        labels = self.problem.space.check_part(params)
        self._complete(labels, np.random.default_rng(self.problem.seed))
        with self._log.changing() as changes:
            changes.queue.append(labels)

    def tell(self, trial: Trial | int, outcome: Outcome) -> None:
        if isinstance(trial, bool) or not isinstance(trial, Trial | Integral):
            raise TypeError(f"trial must come from ask(), or be its number, not {trial!r}; see also add()")
        log, number = self._log, trial.number if isinstance(trial, Trial) else int(trial)
        with log.changing() as changes:
            record = log.record(number) if 0 <= number < len(log.trials) else None
            told = record_of(trial) if isinstance(trial, Trial) else record
            # A trial of another study can have the same number.
            if (
                record is None
                or told is None
                or (told.started, told.labels) != (record.started, record.labels)
            ):
                raise ValueError(f"trial {number} was not asked of this study")
            if record.worker is None:
                raise ValueError(f"trial {number} has already been told: it is {record.state}")
            if isinstance(trial, Trial) and trial is not log.trials[number]:
                merge_from(log.trials[number], copy_record(trial))
            duration = max(time.time() - record.started, 0.0)
            changes.records.append(finished(copy_record(log.trials[number]), outcome, duration))
        if isinstance(trial, Trial):
            set_record(trial, changes.records[-1])

    def add(self, labels: Labels, outcome: Outcome) -> Trial:
        """Record a result that was obtained elsewhere. The strategy sees it as far as it is in the space."""
        with self._log.changing() as changes:
            record = Record(len(self._log.trials), labels, "pending", None, None, time.time(), None, None)
            changes.records.append(finished(record, outcome, None))
        return self._log.trials[record.number]

    def interrupt(self, worker: str) -> None:
        """Free a worker's pending trials to be handed out again."""
        with self._log.changing() as changes:
            for number in self._log.pending.get(worker, ()):
                changes.records.append(copy_record(self._log.trials[number])._replace(state="interrupted"))

    def refresh(self) -> None:
        """Catch up with other workers, as `ask`, `tell`, `trials` and `snapshot` do by themselves."""
        self._log.refresh()

    @property
    def best(self) -> Trial | None:
        """The first of the feasible trials with the best score. None with several objectives."""
        return self._log.best

    def front(self) -> list[Trial]:
        self._log.refresh()
        return self._log.front()

    @property
    def has_result(self) -> bool:
        """Whether any trial is complete or pruned, feasible or not."""
        return self._log.has_result

    @property
    def uid(self) -> str | None:
        """The identity of a stored study."""
        return self._log.stored.uid if self._log.stored else None

    @property
    def omissions(self) -> Omissions:
        """The trials and values from an earlier space that the strategy cannot use."""
        return self._log.omissions

    def params(self, number: int) -> dict[str, Any]:
        """A fresh copy, whatever the user has done to `trial.params`."""
        return self._log.params(number)

    def labels(self, number: int) -> Labels:
        return self._log.record(number).labels

    def trials(self) -> list[Trial]:
        self._log.refresh()
        return list(self._log.trials)

    def snapshot(self) -> Snapshot:
        log = self._log
        with log.lock:
            log.refresh()
            path = log.stored.database.path if log.stored else None
            records = [copy_record(trial) for trial in log.trials]
            infeasible = {record.number for record in records if not log.is_feasible(record.number)}
            front = [records[trial.number] for trial in log.front()]
            about = self.name, self.maximize, self.method, self.problem, path
            return Snapshot(*about, records, infeasible, front, [*log.queue])

    def history(self) -> History:
        """A copy of what the strategy learns from."""
        with self._log.lock:
            self._log.refresh()
            return self._log.history.copy()

    def surrogate(self) -> Any:
        """A copy of the strategy's surrogate, if it has one."""
        with self._log.lock:
            return copy.deepcopy(self.strategy.surrogate) if isinstance(self.strategy, SMBO) else None

    def to_state(self) -> dict[str, Any]:
        """Plain values and public objects. The strategy is built again from them."""
        with self._log.lock:
            log = self._log
            records = [copy_record(trial) for trial in log.trials]
            state = engine_state(self.problem, self.method, self.maximize, self.name, log.stored, records)
            state |= {"queue": [*log.queue], "prunes": log.prunes, "lacking": self.lacking}
            return state | {"as_given": log.as_given, "refused": sorted(log.refused)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Engine":
        past = state["past"] and PastRuns(**state["past"])
        given = {name: state[name] for name in ("candidates", "meta_features", "seed", "constraint")}
        n_objectives = int(np.size(state["maximize"]))
        problem = Problem(Space(state["space"]), past=past, n_objectives=n_objectives, **given)
        stored = state["storage"] and StoredStudy.from_state(state["storage"])
        settings = (state[name] for name in ("prunes", "lacking", "as_given", "refused"))
        engine = cls(problem, state["strategy"], state["maximize"], state["name"], stored, *settings)
        engine._log.queue = state["queue"]
        engine._log.load([Record(**fields) for fields in state["trials"]])
        return engine

    def _suggest(self) -> tuple[Labels, list[Labels]]:
        """The next configuration, and the queue that it leaves."""
        log, rng = self._log, np.random.default_rng([self.problem.seed, len(self._log.trials)])
        for index, given in enumerate(log.queue):
            try:
                labels, feasible_set = self._complete(given, rng)
            except ValueError:
                continue  # It waits for a worker whose space has it.
            if feasible_set is not None:
                # With no new completion left, it repeats one, as a whole configuration would.
                with suppress(Exhausted):
                    labels = self.strategy.propose(log.history, rng, feasible_set)
            return labels, log.queue[:index] + log.queue[index + 1 :]
        return self.strategy.propose(log.history, rng), [*log.queue]

    def _complete(self, given: Labels, rng: np.random.Generator) -> tuple[Labels, FeasibleSet | None]:
        """An allowed configuration with the `given` values, and all such configurations if some are unset."""
        space = self.problem.space
        try:
            labels = space.check(given)
        except ValueError:
            feasible_set = FeasibleSet(self.problem, given)
            return feasible_set.draw(History(space), rng), feasible_set
        if not self.problem.allows(space.params(labels)):
            raise ValueError(f"the study's constraint refuses {labels}")
        return labels, None


def engine_state(
    problem: Problem,
    method: Any,
    maximize: Directions,
    name: str | None,
    stored: StoredStudy | None,
    records: Sequence[Record],
) -> dict[str, Any]:
    """An engine's state as plain values. It also converts what release 0.1 pickled."""
    return {
        "space": problem.space.alternatives,
        "candidates": problem.candidates,
        "past": problem.past and dict(vars(problem.past)),
        "meta_features": problem.meta_features,
        "seed": problem.seed,
        "constraint": problem.constraint,
        "strategy": method,
        "maximize": maximize,
        "name": name,
        "storage": stored and stored.to_state(),
        "trials": [Record(*record)._asdict() for record in records],
        "queue": [],
        "prunes": True,
        "lacking": [],
    }
