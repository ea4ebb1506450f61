"""Keeps `fork` from copying a transaction that another thread has open.

SQLite remembers a process's locks in memory. A child that inherits one would wait for it for ever, and one
that closed the inherited connection would roll back its parent's change in the file.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# A commit takes milliseconds. A transaction that outlasts this may be waiting for the fork itself.
WAIT_SECONDS = 1.0

_gate = threading.RLock()
# The file on which each thread has a transaction open, and those that were open when this process began.
_open: dict[int, str] = {}
_inherited: set[str] = set()


def is_inherited(path: str) -> bool:
    return bool(_inherited) and os.path.realpath(path) in _inherited


@contextmanager
def holding_off_forks(path: str) -> Iterator[None]:
    if is_inherited(path):
        raise RuntimeError(
            f"storage {path!r} cannot be used in this process, which was forked while its parent had the "
            "file locked; start processes with multiprocessing's 'spawn' or 'forkserver' method"
        )
    thread = threading.get_ident()
    try:
        with _gate:
            _open[thread] = path
        yield
    finally:
        _open.pop(thread, None)


def _before_fork() -> None:
    _gate.acquire()
    deadline = time.monotonic() + WAIT_SECONDS
    while _open.copy().keys() - {threading.get_ident()} and time.monotonic() < deadline:
        time.sleep(0.001)


def _in_child() -> None:
    _inherited.update(map(os.path.realpath, _open.values()))
    _open.clear()
    _gate.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_gate.release, after_in_child=_in_child)
