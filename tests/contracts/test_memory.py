"""No call leaks, and one that cannot fit says so at once."""

import ctypes
import gc
import os
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from contracts.calls import CALLS, build, model_of, run, shared
from contracts.child import forks, in_child
from contracts.state import fingerprint, leaves

pytestmark = [pytest.mark.memory, forks]

_ROOM_BYTES = 300e6
_REPEATS = 10


class _Heap(ctypes.Structure):
    """glibc's struct mallinfo2."""

    _fields_ = (
        ("before", ctypes.c_size_t * 4),
        ("mapped", ctypes.c_size_t),
        ("between", ctypes.c_size_t * 2),
        ("used", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    )


def holdings(job):
    """The bytes from malloc, Python's own blocks, the threads, and the references to the job's arrays."""
    heap_of = getattr(ctypes.CDLL(None), "mallinfo2", None) or pytest.skip("it takes glibc 2.33 or later")
    heap_of.restype = _Heap
    gc.collect()
    arrays = [leaf for _, leaf in leaves((job.args, model_of(job))) if isinstance(leaf, np.ndarray)]
    heap = heap_of()
    threads = len(os.listdir("/proc/self/task"))
    return np.array(
        [(heap.used + heap.mapped) / 32, sys.getallocatedblocks(), threads, sum(map(sys.getrefcount, arrays))]
    )


@pytest.fixture(scope="module")
def quick_collections():
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.mark.parametrize("name", CALLS)
def test_many_calls_take_no_more_memory_than_one(name, quick_collections):
    """Caches fill up and stop growing. A leak adds at least one unit of `holdings` with every call."""
    job = shared(name, "small")
    for _ in range(30):
        before = holdings(job)
        for _ in range(_REPEATS):
            run(job)
        growth = holdings(job) - before
        if (growth < _REPEATS).all():
            break
    assert (growth < _REPEATS).all(), growth


def run_capped(name, limit="RLIMIT_AS"):
    import resource

    job = build(name, "huge")
    before = fingerprint(model_of(job))
    pages = Path("/proc/self/statm").read_text().split()[0 if limit == "RLIMIT_AS" else 5]
    used = int(pages) * resource.getpagesize()
    resource.setrlimit(getattr(resource, limit), (used + int(_ROOM_BYTES),) * 2)
    start = time.process_time()
    with pytest.raises(MemoryError, match=r"[0-9.] [MGT]i?B"):
        job()
    assert time.process_time() - start < 3
    assert fingerprint(model_of(job)) == before
    return fingerprint(run(shared(name, "small")))


@pytest.mark.parametrize("name", [name for name, call in CALLS.items() if call.huge])
def test_a_job_past_the_memory_cap_is_refused_at_once_with_its_size(name):
    assert fingerprint(run(shared(name, "small"))) == in_child(lambda: run_capped(name))


def test_a_cap_on_the_data_segment_is_heeded_too():
    name = next(name for name, call in CALLS.items() if call.huge)
    assert fingerprint(run(shared(name, "small"))) == in_child(lambda: run_capped(name, "RLIMIT_DATA"))
