"""The schema, as the changes that built it. A file's `user_version` is the number of those that it has had.

To change the schema, add a module and list it here. A released one is never edited.
"""

import sqlite3

from fastls.tune.storage.migrations import (
    _1_studies_and_trials,
    _2_reports_and_notes,
    _3_objectives,
    _4_searches,
)

MIGRATIONS: list[tuple[str, ...]] = [
    _1_studies_and_trials.STATEMENTS,
    _2_reports_and_notes.STATEMENTS,
    _3_objectives.STATEMENTS,
    _4_searches.STATEMENTS,
]


def migrate(connection: sqlite3.Connection, version: int) -> None:
    """Bring a database from `version` up to date, within the caller's transaction."""
    for statements in MIGRATIONS[version:]:
        for statement in statements:
            connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
