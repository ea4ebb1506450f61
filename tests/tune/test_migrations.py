"""A study file of an earlier schema: read as it is, and migrated whole or not at all."""

import multiprocessing
import os
import shutil
import signal
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from fastls import tune
from fastls.tune.storage._database import Database
from fastls.tune.storage.migrations import MIGRATIONS
from stored.specimens import objective, space

RELEASED = Path(__file__).parents[1] / "stored" / "format_1" / "studies.sqlite"
# A later change that rewrites every trial, and outgrows SQLite's cache, so that pages reach the file early.
LATER = (
    "PRAGMA cache_size = 1",
    "ALTER TABLE trials ADD COLUMN padding BLOB",
    "UPDATE trials SET padding = zeroblob(50000)",
    "CREATE TABLE later (id)",
)


@pytest.fixture
def path(tmp_path):
    MIGRATIONS.append(LATER)
    yield Path(shutil.copy(RELEASED, tmp_path))
    MIGRATIONS.pop()


def query(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


def schema(path):
    return query(path, "PRAGMA user_version"), sorted(query(path, "SELECT name, sql FROM sqlite_master"))


def resume(path, name="first"):
    return tune.Study(space(), maximize=False, strategy="random", storage=path, name=name)


def test_reading_shows_the_new_schema_and_changes_nothing(path):
    database = Database(path, create=False)
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")  # So a reader that took the write lock would wait for ever.
        with database.transaction(write=False) as connection:
            assert connection.execute("SELECT count(padding) FROM trials").fetchall() == [(12,)]
        assert len(tune.Experience.open(path)) == 10
    assert (path.read_bytes(), os.listdir(path.parent)) == (RELEASED.read_bytes(), [path.name])


def test_a_reader_sees_what_an_older_release_goes_on_writing(path):
    database = Database(path, create=False)
    for score in 1.0, 2.0:
        query(path, f"UPDATE trials SET score = {score} WHERE number = 0")
        with database.transaction(write=False) as connection:
            assert connection.execute("SELECT score FROM trials WHERE number = 0").fetchone() == (score,)


def test_the_first_write_gives_the_schema_of_a_new_file_and_keeps_every_trial(path):
    before = query(path, "SELECT number, params, state, score, error FROM trials WHERE study = 2")
    resume(path).optimize(objective, 1)
    resume(new := path.with_name("new.db"))
    assert schema(path) == schema(new)
    assert schema(path)[0] == [(len(MIGRATIONS),)]
    assert query(path, "SELECT number, params, state, score, error FROM trials WHERE study = 2") == before
    assert len(resume(path).trials) == 7


def test_a_write_that_fails_takes_its_migration_with_it(path):
    with pytest.raises(KeyError), Database(path, create=False).transaction(write=True):
        raise KeyError
    assert path.read_bytes() == RELEASED.read_bytes()


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_kill_before_any_statement_of_a_migration_leaves_the_old_file(path):
    def work(fatal):
        database, statements = Database(path, create=False), []

        def trace(statement):
            statements.append(statement)
            if len(statements) == fatal and "COMMIT" not in statements[:-1]:
                os.kill(os.getpid(), signal.SIGKILL)

        database._connection.set_trace_callback(trace)
        with database.transaction(write=True):
            pass

    old, torn = schema(path), 0
    for fatal in range(1, 100):
        process = multiprocessing.get_context("fork").Process(target=work, args=[fatal])
        process.start()
        process.join()
        if process.exitcode == 0:
            break
        assert process.exitcode == -signal.SIGKILL
        torn += path.read_bytes() != RELEASED.read_bytes()
        assert len(tune.Experience.open(path)) == 10
        assert (schema(path), query(path, "PRAGMA integrity_check")) == (old, [("ok",)])
    assert torn > 0
    assert schema(path)[0] == [(len(MIGRATIONS),)]
    assert len(tune.Experience.open(path)) == 10
