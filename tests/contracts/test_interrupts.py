"""Ctrl-C stops every call, and leaves its model as it was."""

import os
import signal
import threading
import time

import pytest

from contracts.calls import CALLS, build, model_of, run, shared
from contracts.child import forks, in_child
from contracts.state import fingerprint

# A second on each of two threads, and a margin. Left alone, each call would take several times as long.
_CPU_SECONDS = 3


def interrupt(name):
    job, sent = build(name, "endless"), []
    before, due = fingerprint(model_of(job)), time.process_time() + CALLS[name].warm_up

    def press_ctrl_c():
        while time.process_time() < due:
            time.sleep(0.005)
        sent.append(time.process_time())
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=press_ctrl_c, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        job()
    assert time.process_time() - sent[0] < _CPU_SECONDS
    assert fingerprint(model_of(job)) == before
    return fingerprint(run(shared(name, "small")))


@forks
@pytest.mark.parametrize("name", CALLS)
def test_ctrl_c_stops_a_call_and_the_next_one_works(name, capfd):
    assert fingerprint(run(shared(name, "small"))) == in_child(lambda: interrupt(name))
    assert capfd.readouterr() == ("", "")
