"""Calls with a time limit, in joblib's worker processes.

Each worker is an executor of its own, because an executor that loses one process fails all of its calls.
"""

import faulthandler
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, Self

import psutil
from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from fastls.tune.storage._workers import is_alive, this_worker

POLL_SECONDS = 0.1
# Starting a worker imports the function's libraries and copies its data. That is not part of any call's time.
START_SECONDS = 600.0
START_ATTEMPTS = 3
# A worker ends itself this long after a call's limit, in case its parent is gone and the call holds the GIL.
GRACE_SECONDS = 5.0
# faulthandler's timer overflows after 24 days on Windows.
MAX_TIMER_SECONDS = 2e6
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


class WorkerDied(RuntimeError):
    """A worker's process ended during a call."""


class Processes:
    """Runs `function(*args)` in up to `width` processes. Leaving the `with` block ends them all.

    The function is sent to each worker once, by cloudpickle. A call that outlasts its `timeout` raises
    `TimeoutError`, and one whose process ends raises `WorkerDied`. No other call is affected. If no worker
    can be started with the function, calls raise `BrokenExecutor`.
    """

    def __init__(self, function: Callable[..., Any], width: int, timeout: float) -> None:
        self._function, self._timeout = function, timeout
        self._closed = threading.Event()
        self._idle: list[_Worker] = []
        self._waiters = ThreadPoolExecutor(width, "fastls-worker")
        # As in joblib.Parallel, the workers share out the CPUs.
        threads = str(max(cpu_count() // width, 1))
        self._env = {name: os.environ.get(name, threads) for name in _THREAD_LIMITS if width > 1}

    def submit(self, *args: Any, timeout: float | None = None) -> Future[Any]:
        """The clock starts when a worker is ready for the call."""
        return self._waiters.submit(self._call, args, self._timeout if timeout is None else timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed.set()
        self._waiters.shutdown(cancel_futures=True)
        while self._idle:
            self._idle.pop().kill()

    def _call(self, args: tuple[Any, ...], timeout: float) -> Any:
        worker = self._ready_worker()
        try:
            return worker.run(timeout, _call_in_worker, args, timeout)
        finally:
            if worker.alive:
                self._idle.append(worker)

    def _ready_worker(self) -> "_Worker":
        with suppress(IndexError, WorkerDied):  # None is idle, or it has died while it was.
            worker = self._idle.pop()
            if worker.run(START_SECONDS, os.getpid) == worker.pid:
                return worker
            worker.kill()  # joblib has replaced a process whose memory grew, and the new one is not set up.
        for _ in range(START_ATTEMPTS):
            worker = _Worker(self._env, self._closed)
            try:
                worker.pid = worker.run(START_SECONDS, _set_up, self._function, this_worker(), time.time())
                return worker
            except Exception as error:
                worker.kill()
                cause = error
                if not isinstance(error, WorkerDied):
                    break
        raise BrokenExecutor(
            "trial_timeout runs trials in other processes, and none could be started. Everything that a "
            f"trial uses must be picklable, so open files, locks and connections inside it. Cause: {cause}"
        ) from cause


def call_in_process(function: Callable[..., Any], timeout: float, *args: Any) -> Any:
    """One call, from a worker of the user's own executor, which thus survives whatever the call does."""
    # Dask's workers are daemons, which may not have children lest those outlive them. Ours never do.
    if multiprocessing.current_process().daemon:
        multiprocessing.current_process().daemon = False
    with Processes(function, 1, timeout) as workers:
        return workers.submit(*args).result()


class _Worker:
    """One process, used by one thread at a time."""

    def __init__(self, env: dict[str, str], closed: threading.Event) -> None:
        self._executor, self._closed = ProcessPoolExecutor(1, env=env), closed
        self.alive = True
        self.pid: int | None = None

    def run(self, timeout: float, function: Callable[..., Any], *args: Any) -> Any:
        deadline = time.monotonic() + timeout
        try:
            future = self._executor.submit(function, *args)
            while not wait([future], min(max(deadline - time.monotonic(), 0), POLL_SECONDS)).done:
                if self._closed.is_set() or time.monotonic() >= deadline:
                    self.kill()
                    raise TimeoutError(f"it was ended after the trial_timeout of {timeout:.4g} seconds")
            return future.result()
        except (BrokenExecutor, SystemExit) as error:
            self.kill()
            raise WorkerDied("its worker died") from error

    def kill(self) -> None:
        if self.alive:
            self.alive = False
            self._executor.shutdown(kill_workers=True)
            # joblib kills the process's descendants, but cannot find those of one that has already died.
            if sys.platform != "win32" and self.pid is not None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self.pid, signal.SIGKILL)


# What follows runs in a worker.
_state: dict[str, Any] = {}


def _set_up(function: Callable[..., Any], parent: str, now: float) -> int:
    if sys.platform != "win32":
        os.setsid()
    _state.update(function=function, sink=os.open(os.devnull, os.O_WRONLY))
    threading.Thread(target=_end_with_parent, args=(parent, now), daemon=True).start()
    return os.getpid()


def _end_with_parent(parent: str, seen: float) -> None:
    while is_alive(parent, seen) is not False:
        seen = time.time()
        time.sleep(5 * POLL_SECONDS)
    if sys.platform != "win32":
        os.killpg(0, signal.SIGKILL)
    psutil.Process().kill()


def _call_in_worker(args: tuple[Any, ...], timeout: float) -> Any:
    if timeout < MAX_TIMER_SECONDS:
        faulthandler.dump_traceback_later(timeout + GRACE_SECONDS, exit=True, file=_state["sink"])
    try:
        return _state["function"](*args)
    finally:
        faulthandler.cancel_dump_traceback_later()
