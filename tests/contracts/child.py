"""A forked child, in which a test may send signals and set limits."""

import multiprocessing
import os
import signal
import sys
import traceback
import warnings

import pytest

# The limits count CPU time, which a busy machine does not stretch. Only a deadlock meets the clock's.
_CPU_SECONDS, _CLOCK_SECONDS = 60, 600

forks = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can safely fork a process with BLAS")


def in_child(function):
    """What `function()` returns in a child process. Its exception, crash or hang fails the test."""
    reader, writer = multiprocessing.Pipe(duplex=False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)
        child = os.fork()
    if child == 0:
        _serve(function, writer)
    with reader:
        writer.close()
        try:
            assert reader.poll(_CLOCK_SECONDS), "the child hangs"
            failure, result = reader.recv()
        except EOFError:
            failure, result = "the child crashed, or used up its CPU time", None
        finally:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    assert failure is None, failure
    return result


def _serve(function, writer):
    import resource

    try:
        resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS, _CPU_SECONDS))
        writer.send((None, function()))
    except BaseException:
        writer.send((traceback.format_exc(), None))
    finally:
        os._exit(0)
