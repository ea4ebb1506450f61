"""Who asked for a trial, and whether that process still lives."""

import functools
import os
import socket
import sys
from pathlib import Path


def this_worker(task: str = "") -> str:
    """A name for a task of this process, which holds the machine, the process id and its start time."""
    return f"{_process(os.getpid())}|{task}"


def is_alive(worker: str) -> bool | None:
    """Whether the process of that name runs, or None where this process cannot tell."""
    if worker.startswith(this_worker()):
        return True
    if not worker.startswith(f"{_machine()}|"):
        return None
    _, pid, started, _ = worker.rsplit("|", 3)
    # On Windows, signal 0 is Ctrl-C.
    if sys.platform == "win32":
        return None
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    now = _start_time(int(pid))
    # Without a start time, the id may have gone to another process since.
    return now == started if now and started else None


@functools.cache
def _process(pid: int) -> str:
    return f"{_machine()}|{pid}|{_start_time(pid)}"


@functools.cache
def _machine() -> str:
    """Where process ids mean the same as here: containers may share a host name, but not their ids."""
    try:
        return f"{socket.gethostname()} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return socket.gethostname()


def _start_time(pid: int) -> str:
    """When the process began, in Linux's clock ticks; "ended" for a zombie, and empty if unknown."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        return "ended" if fields[0] == b"Z" else fields[19].decode()
    except (OSError, IndexError):
        return ""
