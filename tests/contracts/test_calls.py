"""Every call repeats, leaves its inputs alone, and gets on with threads and forks."""

import inspect
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest

import fastls
from contracts.calls import CALLS, build, model_of, run, shared
from contracts.child import forks, in_child
from contracts.spy import KERNELS, spying
from contracts.state import fingerprint
from fastls._output import _progress

each_call = pytest.mark.parametrize("name", CALLS)


def outcome(name):
    return fingerprint(run(shared(name, "threaded")))


expected = cache(outcome)


def test_the_table_reaches_every_kernel_and_estimator():
    reached = set()
    with spying(lambda name, kernel, *arguments: reached.add(name) or kernel(*arguments)):
        for name in CALLS:
            run(shared(name, "small"))
    assert sorted(reached) == KERNELS
    models = {type(model_of(shared(name, "small"))) for name in CALLS}
    learners = {each for name in fastls.__all__ if hasattr(each := getattr(fastls, name), "fit")}
    # It has no kernel of its own.
    assert learners - models == {fastls.SMBOSearchCV}


@each_call
def test_the_bits_are_the_same_on_any_number_of_threads(name, on_threads):
    assert on_threads(lambda: outcome(name)) == [expected(name)] * 3


@each_call
@pytest.mark.threads
def test_callers_in_several_threads_get_the_same_bits(name):
    wanted, together = expected(name), threading.Barrier(3)

    def caller(_):
        together.wait()
        return outcome(name)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(caller, range(3))) == [wanted] * 3


@each_call
@forks
def test_a_forked_child_gets_the_same_bits(name):
    assert outcome(name) == in_child(lambda: outcome(name))


@forks
def test_a_fork_during_another_thread_s_call_works():
    def fork_meanwhile():
        wanted, job, start = expected("lstsq"), build("Fit.predict", "endless"), time.process_time()
        threading.Thread(target=job, daemon=True).start()
        while time.process_time() < start + 0.2:
            time.sleep(0.01)
        return in_child(lambda: outcome("lstsq")) == wanted

    assert in_child(fork_meanwhile)


@each_call
@pytest.mark.parametrize("size", ["small", "threaded"])
def test_inputs_stay_as_they_are_and_nothing_is_printed(name, size, capfd, monkeypatch):
    monkeypatch.setattr(_progress, "DELAY_SECONDS", 0)
    job = build(name, size)
    inputs = model_of(job), job.args, job.keywords
    before = fingerprint(inputs)
    run(job)
    assert fingerprint(inputs) == before
    assert capfd.readouterr() == ("", "")


@pytest.fixture
def ticks():
    """A list that another thread adds to, which it can only while this one has let go of the GIL."""
    ticked, done, interval = [], threading.Event(), sys.getswitchinterval()

    def tick():
        while not done.wait(1e-4):
            ticked.append(None)

    ticker = threading.Thread(target=tick)
    sys.setswitchinterval(1000)
    ticker.start()
    yield ticked
    done.set()
    ticker.join()
    sys.setswitchinterval(interval)


@each_call
@pytest.mark.skipif(sys.platform == "win32", reason="its thread clock is too coarse to time a kernel")
def test_the_gil_is_released(name, ticks):
    seconds, released = {}, {"packed_text"}  # That one reads Python's strings, so it needs the GIL.

    def watch(kernel_name, kernel, *arguments):
        count, start = len(ticks), time.thread_time()
        try:
            return kernel(*arguments)
        finally:
            seconds.setdefault(kernel_name, []).append(time.thread_time() - start)
            if len(ticks) > count:
                released.add(kernel_name)

    # On a busy machine the other thread may miss its chance many times, but it never gets a false one.
    for _ in range(300):
        with spying(watch):
            run(shared(name, "threaded"))
        typical = {kernel: sorted(spent)[len(spent) // 2] for kernel, spent in seconds.items()}
        slow = {kernel for kernel, spent in typical.items() if spent >= min(1e-3, max(typical.values()))}
        if slow <= released:
            break
    assert slow <= released


def _leave_daemons_in_kernels():
    import threading
    import time

    import numpy as np

    import fastls

    def fit_for_ever(X):
        while True:
            fastls.lstsq(X, X[:, 0])

    class Lingering:
        def __del__(self, sleep=time.sleep):
            sleep(0.2)

    for n, p in (1000, 3), (10**6, 500):
        X = np.lib.stride_tricks.sliding_window_view(np.random.default_rng(0).random(n), p)
        threading.Thread(target=fit_for_ever, args=[X], daemon=True).start()
    due = time.process_time() + 0.1
    while time.process_time() < due:
        time.sleep(0.01)
    # The exit must last until one thread has returned from a kernel and the other has polled.
    time.lingering = Lingering()


def test_python_can_exit_while_daemon_threads_are_in_kernels():
    script = inspect.getsource(_leave_daemons_in_kernels) + "_leave_daemons_in_kernels()"
    child = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=600)
    assert (child.returncode, child.stderr) == (0, "")
