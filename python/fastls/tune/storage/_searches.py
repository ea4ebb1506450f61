"""The stored state of a search over an estimator, beside its study.

A search's *call* is a digest of its arguments and data. Its *origin* is shared by all clones of one search.
"""

import itertools
import json
import time
import uuid
from typing import Any

from fastls.tune.storage._database import Database
from fastls.tune.storage._record import Header
from fastls.tune.storage._stored_study import write_header
from fastls.tune.storage._workers import is_alive, this_worker


class StoredSearch:
    """Claims the unfinished search of the same call, if no one is running it, or else a new study.

    Attributes
    ----------
    name, uid : those of the study. A new one gets a number after its name if that is taken.
    seed : that of the call which began the study, for folds that are drawn at random
    """

    def __init__(self, database: Database, header: Header, call: str, origin: str, seed: int) -> None:
        self._database = database
        with database.transaction(write=True) as connection:
            unfinished = connection.execute(
                """SELECT uid, name, seed, worker, claimed FROM searches JOIN studies USING (uid)
                WHERE call = ? AND NOT finished ORDER BY id DESC""",
                (call,),
            ).fetchall()
            free = [row[:3] for row in unfinished if row[3] is None or not is_alive(*row[3:])]
            if free:
                self.uid, self.name, self.seed = free[0]
            else:
                taken = {name for (name,) in connection.execute("SELECT name FROM studies")}
                names = itertools.chain([header.name], (f"{header.name} #{n}" for n in itertools.count(2)))
                self.uid, self.name = uuid.uuid4().hex, next(name for name in names if name not in taken)
                self.seed = seed
                write_header(connection, self.uid, header._replace(name=self.name))
            connection.execute(
                """INSERT INTO searches VALUES (?, ?, ?, ?, ?, ?, 0)
                ON CONFLICT (uid) DO UPDATE SET worker = excluded.worker, claimed = excluded.claimed""",
                (self.uid, call, origin, self.seed, this_worker(), time.time()),
            )

    def read_folds(self) -> dict[int, Any]:
        """What `write_folds` was given for each trial."""
        with self._database.transaction(write=False) as connection:
            rows = connection.execute("SELECT number, folds FROM search_folds WHERE uid = ?", (self.uid,))
            return {number: json.loads(text) for number, text in rows}

    def write_folds(self, number: int, folds: Any) -> None:
        with self._database.transaction(write=True) as connection:
            connection.execute(
                "REPLACE INTO search_folds VALUES (?, ?, ?)", (self.uid, number, json.dumps(folds))
            )

    def release(self, finished: bool) -> None:
        with self._database.transaction(write=True) as connection:
            connection.execute(
                "UPDATE searches SET worker = NULL, finished = ? WHERE uid = ?", (finished, self.uid)
            )


def studies_of_origin(database: Database, origin: str) -> set[str]:
    """The identities of the studies that one search and its clones have stored."""
    with database.transaction(write=False) as connection:
        return {uid for (uid,) in connection.execute("SELECT uid FROM searches WHERE origin = ?", (origin,))}
