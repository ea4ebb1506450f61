"""The SQLite file behind stored studies: its transactions, its version and its errors.

It uses the rollback journal, not the write-ahead log. Between transactions the database is therefore one
complete file on which nobody holds a lock, which is what makes forks and copies safe.
"""

import errno
import json
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fastls.tune.storage._forks import holding_off_forks, is_inherited
from fastls.tune.storage.migrations import MIGRATIONS, migrate

APPLICATION_ID = int.from_bytes(b"fstl", "big")
# SQLite's own wait for a lock ignores Ctrl-C and polls ever less often, so it is called with a short timeout.
WAIT_SLICE_SECONDS = 0.05
# Far longer than any worker holds the lock, which is the time of one suggestion.
LOCK_TIMEOUT_SECONDS = 600.0
# In a reference cycle, a connection could be finalized, with a warning, before its `Database` closes it.
_OPEN: set[sqlite3.Connection] = set()


class Database:
    """A checked fastls database. It is not thread-safe.

    A transaction always sees today's schema. The first that writes migrates an older file, as a part of
    itself. Until then, those that read see a migrated copy in memory.
    """

    _connection: sqlite3.Connection | None = None
    # The process that opened the connection, and the file that the path then led to.
    _opened_as: tuple[int, ...] = ()
    _keeps_journal = False
    closed = False
    # The migrated copy in memory, and the file's `data_version` when it was made.
    _copy: tuple[sqlite3.Connection, int] | None = None

    def __init__(self, storage: str | os.PathLike[str], *, create: bool) -> None:
        self.path = _checked_path(storage, create)
        try:
            self._check(create)
        except BaseException:
            self.close()  # The traceback keeps this object alive.
            raise

    def _check(self, create: bool) -> None:
        with self._transaction("rwc" if create else "rw", write=False) as connection:
            self.blank = self._version(connection) == 0
            verdict = connection.execute("PRAGMA quick_check(1)").fetchone()[0]
            if verdict != "ok":
                raise self.damaged(verdict)
        if self.blank and create:
            with self._transaction("rw", write=True) as connection:
                if self._version(connection) == 0:
                    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                    migrate(connection, 0)
            self.blank = False

    @classmethod
    def known(cls, path: str) -> "Database":
        """A database that was checked earlier. Nothing is opened until its first transaction."""
        database = cls.__new__(cls)
        database.path, database.blank = path, False
        return database

    def close(self) -> None:
        """Release the file. From now on it is open only during a transaction."""
        self.closed = True
        self._drop_copy()
        if self._connection is not None and not is_inherited(self.path):
            if self._keeps_journal and self._opened_as[:1] == (os.getpid(),):
                with suppress(sqlite3.Error):
                    self._connection.execute("PRAGMA journal_mode = DELETE")
            _close(self._connection)
            self._connection = None

    __del__ = close

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[sqlite3.Connection]:
        """All or nothing; once a writing block has ended, its changes are on the disk."""
        with self._transaction("rw", write=write) as connection:
            version = self._version(connection)
            if version == 0:
                raise self.damaged("it has been emptied")
            if version < len(MIGRATIONS) and not write:
                yield self._migrated_copy(connection, version)
                return
            self._drop_copy()
            if version < len(MIGRATIONS):
                migrate(connection, version)
            yield connection
        # Creating and deleting the journal is a third of a commit. Only now is the file known to be ours.
        # Windows would hold a kept journal open, and another connection's commit then fails to delete it.
        if write and not self._keeps_journal and not self.closed and os.name != "nt":
            with suppress(sqlite3.Error), holding_off_forks(self.path):
                connection.execute("PRAGMA journal_mode = PERSIST")
                self._keeps_journal = True

    def damaged(self, cause: object) -> ValueError:
        return ValueError(
            f"storage {self.path!r} is damaged or is not a fastls database ({cause}); it was left as it is"
        )

    @contextmanager
    def _transaction(self, mode: str, *, write: bool) -> Iterator[sqlite3.Connection]:
        try:
            with holding_off_forks(self.path):
                connection = self._connect(mode)
                try:
                    _execute_with_retry(connection, "BEGIN IMMEDIATE" if write else "BEGIN")
                    yield connection
                    _execute_with_retry(connection, "COMMIT")
                except BaseException:
                    with suppress(sqlite3.Error):
                        connection.rollback()
                    raise
        except sqlite3.Error as error:
            raise self._translated(error) from error
        except json.JSONDecodeError as error:
            raise self.damaged(error) from error
        finally:
            if self.closed:
                self.close()

    def _connect(self, mode: str) -> sqlite3.Connection:
        """Reuse the connection, which halves the cost of a trial, unless the process or the file changed."""
        try:
            status = os.stat(self.path)
            identity: tuple[int, ...] = os.getpid(), status.st_dev, status.st_ino
        except OSError:
            identity = ()
        if self._connection is not None:
            # Ctrl-C may have left a transaction open.
            if identity and identity == self._opened_as and not self._connection.in_transaction:
                return self._connection
            _close(self._connection)
        self._opened_as, self._keeps_journal = (), False
        self._drop_copy()
        uri = f"{_hostless(Path(self.path).as_uri())}?mode={mode}"
        self._connection = _open(uri)
        # The journal and the file are each flushed once at a commit.
        _execute_with_retry(self._connection, "PRAGMA synchronous = NORMAL")
        self._opened_as = identity
        return self._connection

    def _migrated_copy(self, connection: sqlite3.Connection, version: int) -> sqlite3.Connection:
        data_version = connection.execute("PRAGMA data_version").fetchone()[0]
        if self._copy is None or self._copy[1] != data_version:
            self._drop_copy()
            copy = _open(":memory:")
            # No file has this version, so a copy that fails halfway is dropped and never read.
            self._copy = copy, -1
            connection.backup(copy)
            migrate(copy, version)
            self._copy = copy, data_version
        return self._copy[0]

    def _drop_copy(self) -> None:
        copy, self._copy = self._copy, None
        if copy is not None:
            _close(copy[0])

    def _version(self, connection: sqlite3.Connection) -> int:
        """The schema's version, 0 for a new file. Whatever this release cannot use is refused."""
        owner = _execute_with_retry(connection, "PRAGMA application_id").fetchone()[0]
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if owner == APPLICATION_ID:
            if version > len(MIGRATIONS):
                raise ValueError(
                    f"storage {self.path!r} has schema version {version}, and this fastls reads up to "
                    f"{len(MIGRATIONS)}: it needs a newer fastls, and was left as it is"
                )
            if version < 1:
                raise self.damaged(f"its schema version is {version}")
            return version
        if owner or version or connection.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise ValueError(
                f"storage {self.path!r} is another program's database, not a fastls one, and was left as it "
                "is; give fastls a file of its own"
            )
        return 0

    def _translated(self, error: sqlite3.Error) -> Exception:
        code = _primary_code(error)
        if code == sqlite3.SQLITE_FULL:
            return OSError(errno.ENOSPC, f"the disk of storage {self.path!r} is full; nothing was changed")
        if code == sqlite3.SQLITE_IOERR:
            return OSError(
                f"storage {self.path!r} could not be read or written ({error}): the disk may be full, or "
                "over a quota or size limit; nothing was changed"
            )
        if code == sqlite3.SQLITE_BUSY:
            return TimeoutError(f"storage {self.path!r} has been locked by another process for too long")
        if code == sqlite3.SQLITE_CANTOPEN and not os.path.exists(self.path):
            return FileNotFoundError(f"storage {self.path!r} does not exist, or could not be created")
        if code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM):
            return PermissionError(f"storage {self.path!r} and its folder must be writable ({error})")
        return self.damaged(error)


def _checked_path(storage: object, create: bool) -> str:
    if not isinstance(storage, str | os.PathLike):
        raise TypeError(f"storage must be the path of a file, not {type(storage).__name__}")
    text = os.fsdecode(storage)
    if "://" in text or text in ("", ":memory:"):
        raise ValueError(f"storage must be the path of a file, such as 'runs.db', not {text!r}")
    path = Path(text).expanduser().absolute()
    if path.is_dir():
        raise ValueError(f"storage {text!r} is a folder; name a file in it")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"the folder of storage {text!r} does not exist")
    if not create and not path.exists():
        raise FileNotFoundError(f"storage {text!r} does not exist; the first Study that names it creates it")
    # SQLite takes a file of one byte for an empty one, and would overwrite it.
    if path.exists() and path.stat().st_size == 1:
        raise ValueError(f"storage {text!r} is damaged or is not a fastls database; it was left as it is")
    return str(path)


def _open(uri: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        uri, uri=True, timeout=WAIT_SLICE_SECONDS, isolation_level=None, check_same_thread=False
    )
    _OPEN.add(connection)
    return connection


def _close(connection: sqlite3.Connection) -> None:
    connection.close()
    _OPEN.discard(connection)


def _hostless(uri: str) -> str:
    """SQLite refuses a URI that names a host, so the server of a Windows UNC path goes into the path."""
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)


def _primary_code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _execute_with_retry(connection: sqlite3.Connection, statement: str) -> sqlite3.Cursor:
    """Run a statement that takes a lock, waiting for other workers to release theirs."""
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while True:
        try:
            return connection.execute(statement)
        except sqlite3.OperationalError as error:
            if _primary_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
