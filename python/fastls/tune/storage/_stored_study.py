"""Studies and their trials as rows of a `Database`. Every value is a number, text or JSON."""

import itertools
import json
import sqlite3
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, get_args

from fastls.tune.space._space import Labels
from fastls.tune.storage._database import Database
from fastls.tune.storage._record import Header, Record, State

_TRIAL_COLUMNS = "number, params, state, score, error, started, duration, worker"


class Results(NamedTuple):
    """The complete trials of one study."""

    name: str
    uid: str
    maximize: bool
    meta_features: dict[str, float]
    labels: list[Labels]
    scores: list[float]


class Exchange(NamedTuple):
    """One transaction: the records that changed since the last, and those to write at its end."""

    news: list[Record]
    writes: list[Record]


class StoredStudy:
    """One study in a file that other processes may be changing.

    Every write gives its trial the study's next revision number, so catching up reads only what is new.
    """

    def __init__(self, database: Database, header: Header, uid: str | None = None, revision: int = 0) -> None:
        self.database, self.header, self.uid, self.revision = database, header, uid, revision

    def to_state(self) -> dict[str, Any]:
        header = self.header._asdict()
        return {"path": self.database.path, "header": header, "uid": self.uid, "revision": self.revision}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "StoredStudy":
        return cls(Database.known(state["path"]), Header(**state["header"]), state["uid"], state["revision"])

    def look_up(self) -> None:
        """Adopt what the file knows of this study, and change nothing."""
        with self.database.transaction(write=False) as connection:
            self._resume(connection)

    def register(self) -> None:
        """Create the study, or bring its description up to date."""
        with self.database.transaction(write=True) as connection:
            if self._resume(connection):
                return
            self.uid = self.uid or uuid.uuid4().hex
            _write_header(connection, self.uid, self.header)

    @contextmanager
    def exchange(self, *, write: bool) -> Iterator[Exchange]:
        """A transaction. The news count as delivered once it has ended; its own writes are the next news."""
        with self.database.transaction(write=write) as connection:
            found = connection.execute(
                "SELECT id FROM studies WHERE name = ? AND uid = ?", (self.header.name, self.uid)
            ).fetchone()
            if found is None:
                raise ValueError(f"storage {self.database.path!r} no longer holds study {self.header.name!r}")
            rows = connection.execute(
                f"""SELECT revision, {_TRIAL_COLUMNS} FROM trials INDEXED BY trials_by_revision
                WHERE study = ? AND revision > ? ORDER BY number""",
                (found[0], self.revision),
            ).fetchall()
            latest = max((row[0] for row in rows), default=self.revision)
            exchange = Exchange([_record(row[1:], self.database) for row in rows], [])
            yield exchange
            for revision, record in enumerate(exchange.writes, latest + 1):
                connection.execute(
                    f"REPLACE INTO trials (study, revision, {_TRIAL_COLUMNS}) VALUES (?{', ?' * 9})",
                    (found[0], revision, record.number, json.dumps(record.labels), *record[2:]),
                )
        self.revision = latest

    def _resume(self, connection: sqlite3.Connection) -> bool:
        """Adopt what the file knows of this study. Returns whether the file is up to date."""
        header = self.header
        found = connection.execute(
            "SELECT uid, model, maximize, space, meta_features FROM studies WHERE name = ?", (header.name,)
        ).fetchone()
        if found is None:
            return False
        stored = Header(header.name, found[1], bool(found[2]), json.loads(found[3]), json.loads(found[4]))
        for argument in ("maximize", "model"):
            old, new = getattr(stored, argument), getattr(header, argument)
            if None not in (old, new) and old != new:
                raise ValueError(
                    f"study {header.name!r} in {self.database.path!r} has {argument}={old!r}, not {new!r}; "
                    "pass that to resume it, or another name to start a new study"
                )
        self.uid = found[0]
        self.header = header._replace(
            model=header.model or stored.model, meta_features=header.meta_features or stored.meta_features
        )
        return self.header == stored


def claim_name(database: Database, header: Header) -> str:
    """Start a new study, with a number after its name if that is taken. Returns the name."""
    with database.transaction(write=True) as connection:
        taken = {name for (name,) in connection.execute("SELECT name FROM studies")}
        names = itertools.chain([header.name], (f"{header.name} #{n}" for n in itertools.count(2)))
        name = next(name for name in names if name not in taken)
        _write_header(connection, uuid.uuid4().hex, header._replace(name=name))
    return name


def read_results(database: Database, model: str | None) -> list[Results]:
    """The complete trials of each study of a model; with None, of the file's only model."""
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
                params, scores = [], []
                for text, score in connection.execute(
                    "SELECT params, score FROM trials WHERE study = ? AND state = 'complete'", (study,)
                ):
                    params.append(text)
                    scores.append(score)
                # One call parses them several times faster than one call each.
                labels = json.loads(f"[{','.join(params)}]")
                if set(map(type, labels)) - {dict} or set(map(type, scores)) - {float}:
                    raise database.damaged(f"a trial of {name!r} is unreadable")
                found.append(Results(name, uid, bool(maximize), json.loads(features), labels, scores))
    return found


def _write_header(connection: sqlite3.Connection, uid: str, header: Header) -> None:
    name, model, maximize, space, features = header
    connection.execute(
        """INSERT INTO studies (uid, name, model, maximize, space, meta_features)
        VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (name) DO UPDATE
        SET model = excluded.model, space = excluded.space, meta_features = excluded.meta_features""",
        (uid, name, model, maximize, json.dumps(space), json.dumps(features)),
    )


def _record(row: Sequence[Any], database: Database) -> Record:
    record = Record(row[0], json.loads(row[1]), *row[2:])
    scored = isinstance(record.score, float) == (record.state == "complete")
    if not (isinstance(record.labels, dict) and record.state in get_args(State) and scored):
        raise database.damaged(f"trial {record.number} is unreadable")
    return record
