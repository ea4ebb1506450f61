"""Names of worker processes, and whether they are still alive."""

import functools
import os
import socket

import psutil

# A process's start time is derived from the clock, which may have been adjusted since.
CLOCK_SLACK_SECONDS = 60.0


def this_worker(task: str = "") -> str:
    """A name for a task of this process, which holds the machine, the process id and its start time."""
    return f"{_process(os.getpid())}|{task}"


def is_alive(worker: str, seen: float) -> bool | None:
    """Whether the process of that name, which existed at the time `seen`, runs. None if it is elsewhere."""
    if worker.startswith(this_worker()):
        return True
    if not worker.startswith(f"{_machine()}|"):
        return None
    pid = int(worker.rsplit("|", 3)[1])
    try:
        process = psutil.Process(pid)
        reused = pid == os.getpid() or process.create_time() > seen + CLOCK_SLACK_SECONDS
        return not reused and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return None


@functools.cache
def _process(pid: int) -> str:
    return f"{_machine()}|{pid}|{psutil.Process(pid).create_time()}"


@functools.cache
def _machine() -> str:
    """Where process ids mean the same as here: Linux containers may share a host name, but not their ids."""
    try:
        return f"{socket.gethostname()} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return socket.gethostname()
