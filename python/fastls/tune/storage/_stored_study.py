"""Studies and their trials as rows of a `Database`. Every value is a number, text or JSON."""

import json
import math
import sqlite3
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, get_args

from fastls.tune.space._space import Labels
from fastls.tune.storage._database import Database
from fastls.tune.storage._record import Header, Record, State, is_feasible

_TRIAL_COLUMNS = (
    "number, params, state, score, error, started, duration, worker, traceback, notes, constraints, "
    "found, scores"
)


class Results(NamedTuple):
    """The complete, feasible trials of one study, with the scores of its first objective."""

    name: str
    uid: str
    maximize: bool
    meta_features: dict[str, float]
    labels: list[Labels]
    scores: list[float]


@dataclass
class Changes:
    """What one transaction writes: the changed trials, and the whole queue of enqueued configurations."""

    queue: list[Labels]
    records: list[Record] = field(default_factory=list)


class StoredStudy:
    """One study in a file that other processes may be changing.

    Every write gives its trial the study's next revision number, so catching up reads only what is new.
    """

    def __init__(self, database: Database, header: Header, uid: str | None = None, revision: int = 0) -> None:
        self.database, self.header, self.uid, self.revision = database, header, uid, revision
        self._header_written = False

    def to_state(self) -> dict[str, Any]:
        header = self.header._asdict()
        place = {"path": self.database.path, "closed": self.database.closed}
        return place | {"header": header, "uid": self.uid, "revision": self.revision}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "StoredStudy":
        database = Database.known(state["path"])
        database.closed = state["closed"]
        return cls(database, Header(**state["header"]), state["uid"], state["revision"])

    @classmethod
    def existing(cls, database: Database, name: str) -> "StoredStudy":
        """The study as the file describes it."""
        names = study_names(database)
        if name not in names:
            raise ValueError(f"name: storage {database.path!r} has no study {name!r}, only {names!r:.500}")
        with database.transaction(write=False) as connection:
            found = _read_header(connection, name)
        assert found is not None
        return cls(database, found[1], found[0])

    def look_up(self) -> None:
        """Read the study's id, model and meta-features from the file, if it is there. Nothing is written."""
        with self.database.transaction(write=False) as connection:
            self._resume(connection)

    def register(self) -> None:
        """Create the study if it is new. An existing study's header is updated by the first write."""
        if self.uid is None:
            with self.database.transaction(write=True) as connection:
                self._resume(connection)
                self.uid = self.uid or uuid.uuid4().hex
                write_header(connection, self.uid, self.header)

    def update_settings(self, **settings: Any) -> None:
        """Change the study's settings. They are stored by the next write."""
        self.header = self.header._replace(settings={**self.header.settings, **settings})
        self._header_written = False

    @contextmanager
    def exchange(self, *, write: bool, again: Iterable[int] = ()) -> Iterator[tuple[list[Record], Changes]]:
        """A transaction: the records that changed since the last, and the changes to write at its end.

        The next transaction reads this one's writes back. A report does not count as a change of its record,
        so `again` names the trials to read in any case.
        """
        with self.database.transaction(write=write) as connection:
            study, text = self._row(connection)
            rows = connection.execute(
                f"""SELECT revision, {_TRIAL_COLUMNS} FROM trials INDEXED BY trials_by_revision
                WHERE study = ? AND revision > ? ORDER BY number""",
                (study, self.revision),
            ).fetchall()
            latest = max((row[0] for row in rows), default=self.revision)
            for number in set(again) - {row[1] for row in rows}:
                query = f"SELECT revision, {_TRIAL_COLUMNS} FROM trials WHERE study = ? AND number = ?"
                rows += connection.execute(query, (study, number))
            queue = json.loads(text)
            if not isinstance(queue, list) or set(map(type, queue)) - {dict}:
                raise self.database.damaged(f"the queue of {self.header.name!r} is unreadable")
            changes = Changes([*queue])
            yield [self._record(connection, study, row[1:]) for row in rows], changes
            if write and not self._header_written:
                assert self.uid is not None
                write_header(connection, self.uid, self.header)
            if changes.queue != queue:
                statement = "UPDATE studies SET queue = ? WHERE id = ?"
                connection.execute(statement, (json.dumps(changes.queue), study))
            for revision, record in enumerate(changes.records, latest + 1):
                _write_record(connection, study, revision, record)
        self.revision = latest
        self._header_written |= write

    def report(self, number: int, step: int, score: float) -> None:
        with self.database.transaction(write=True) as connection:
            _write_reports(connection, self._row(connection)[0], number, [(step, score)])

    def _row(self, connection: sqlite3.Connection) -> tuple[int, str]:
        """The study's id in the file, and its queue."""
        found: tuple[int, str] | None = connection.execute(
            "SELECT id, queue FROM studies WHERE name = ? AND uid = ?", (self.header.name, self.uid)
        ).fetchone()
        if found is None:
            raise ValueError(f"storage {self.database.path!r} no longer holds study {self.header.name!r}")
        return found

    def _record(self, connection: sqlite3.Connection, study: int, row: Sequence[Any]) -> Record:
        number, labels, *plain, notes, constraints, found, scores = row
        query = "SELECT step, score FROM reports WHERE study = ? AND number = ? ORDER BY step"
        reports = {s: math.nan if v is None else v for s, v in connection.execute(query, (study, number))}
        record = Record(number, json.loads(labels), *plain)._replace(
            notes=_loads(notes), constraints=_loads(constraints), reports=reports, found=_loads(found)
        )
        if not (
            record.state in get_args(State)
            and isinstance(record.score, float) == (record.state == "complete")
            and isinstance(record.labels, dict)
            and isinstance(record.notes, dict)
            and isinstance(record.found, dict)
            and _holds_floats(record.constraints)
            and _holds_floats(reports)
        ):
            raise self.database.damaged(f"trial {number} is unreadable")
        if record.state != "complete" or not isinstance(self.header.maximize, tuple):
            return record
        scores = json.loads(scores or "[]")
        if not isinstance(scores, list) or list(map(type, scores)) != [float] * len(self.header.maximize):
            raise self.database.damaged(f"the scores of trial {number} are unreadable")
        return record._replace(score=tuple(scores))

    def _resume(self, connection: sqlite3.Connection) -> None:
        """Check the stored header against ours, and take its id and whatever ours leaves out."""
        header = self.header
        if (found := _read_header(connection, header.name)) is None:
            return
        uid, stored = found
        for argument in ("maximize", "model"):
            old, new = getattr(stored, argument), getattr(header, argument)
            if None not in (old, new) and old != new:
                raise ValueError(
                    f"study {header.name!r} in {self.database.path!r} has {argument}={old!r}, not {new!r}; "
                    "pass that to resume it, or another name to start a new study"
                )
        self.uid = uid
        self.header = header._replace(
            model=header.model or stored.model, meta_features=header.meta_features or stored.meta_features
        )


def study_names(database: Database) -> list[str]:
    return _column(database, "name")


def model_names(database: Database) -> list[str | None]:
    return _column(database, "model")


def read_results(database: Database, model: str | None) -> list[Results]:
    """The results of each study of a model; with None, of the file's only model."""
    if database.blank:
        return []
    with database.transaction(write=False) as connection:
        studies = connection.execute(
            "SELECT model, id, uid, name, maximize, meta_features FROM studies ORDER BY id"
        ).fetchall()
        models = list(dict.fromkeys(study[0] for study in studies))
        if model is None and len(models) > 1:
            raise ValueError(f"model: storage {database.path!r} holds studies of {models}; name one")
        found = []
        for study_model, study, uid, name, maximize, features in studies:
            if model in (None, study_model):
                query = "SELECT params, score, constraints FROM trials WHERE study = ? AND worker IS NULL"
                ended = [(*row[:2], _loads(row[2])) for row in connection.execute(query, (study,))]
                if not all(_holds_floats(constraints) for *_, constraints in ended):
                    raise database.damaged(f"a trial of {name!r} is unreadable")
                required = {key for *_, constraints in ended for key in constraints}
                usable = [row for row in ended if row[1] is not None and is_feasible(row[2], required)]
                params, scores = [row[0] for row in usable], [row[1] for row in usable]
                # One call parses them several times faster than one call each.
                labels = json.loads(f"[{','.join(params)}]")
                if set(map(type, labels)) - {dict} or set(map(type, scores)) - {float}:
                    raise database.damaged(f"a trial of {name!r} is unreadable")
                found.append(Results(name, uid, bool(maximize), json.loads(features), labels, scores))
    return found


def _column(database: Database, column: str) -> list[Any]:
    """The distinct values that the studies have, oldest first."""
    if database.blank:
        return []
    with database.transaction(write=False) as connection:
        rows = connection.execute(f"SELECT {column} FROM studies ORDER BY id")
        return list(dict.fromkeys(value for (value,) in rows))


def _read_header(connection: sqlite3.Connection, name: str) -> tuple[str, Header] | None:
    """The study's identity and description, if there is one of that name."""
    found = connection.execute(
        "SELECT uid, model, maximize, directions, space, meta_features, settings FROM studies WHERE name = ?",
        (name,),
    ).fetchone()
    if found is None:
        return None
    uid, model, first, directions, *described = found
    maximize = bool(first) if directions is None else tuple(json.loads(directions))
    return uid, Header(name, model, maximize, *map(json.loads, described))


def write_header(connection: sqlite3.Connection, uid: str, header: Header) -> None:
    connection.execute(
        """INSERT INTO studies (uid, name, model, maximize, directions, space, meta_features, settings)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (name) DO UPDATE
        SET model = coalesce(excluded.model, model), space = excluded.space, settings = excluded.settings,
            meta_features = coalesce(nullif(excluded.meta_features, '{}'), meta_features)""",
        (uid, *header[:2], *_first_and_all(header.maximize), *map(json.dumps, header[3:])),
    )


def _write_record(connection: sqlite3.Connection, study: int, revision: int, record: Record) -> None:
    score, scores = _first_and_all(record.score)
    number, labels, *plain, notes, constraints, reports, found = record._replace(score=score)
    texts = map(json.dumps, (notes, constraints, found))
    connection.execute(
        f"REPLACE INTO trials (study, revision, {_TRIAL_COLUMNS}) VALUES (?{', ?' * 14})",
        (study, revision, number, json.dumps(labels), *plain, *texts, scores),
    )
    if reports:
        _write_reports(connection, study, number, record.reports.items())
    elif record.state == "pending":  # An interrupted trial starts afresh.
        connection.execute("DELETE FROM reports WHERE study = ? AND number = ?", (study, number))


def _write_reports(
    connection: sqlite3.Connection, study: int, number: int, reports: Iterable[tuple[int, float]]
) -> None:
    rows = ((study, number, step, score) for step, score in reports)
    connection.executemany("INSERT OR IGNORE INTO reports VALUES (?, ?, ?, ?)", rows)


def _first_and_all(value: Any) -> tuple[Any, str | None]:
    """The two columns of a score or a direction, which is a tuple if there are several objectives."""
    return (value[0], json.dumps(value)) if isinstance(value, tuple) else (value, None)


def _loads(text: str) -> Any:
    return {} if text == "{}" else json.loads(text)  # most are empty, and a parse takes ten times as long


def _holds_floats(mapping: object) -> bool:
    return isinstance(mapping, dict) and all(type(value) is float for value in mapping.values())
