"""Kills workers with SIGKILL at random moments, and checks that no result that `tell` accepted is lost.

    python -m bench.kills [kills]

The workers do nothing but ask and tell, so most kills land inside a transaction. It needs `fork`.
"""

import os
import random
import signal
import sqlite3
import struct
import sys
import tempfile
import time
import traceback
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, NoReturn

from fastls import tune

# A worker lives on for up to this many times its second trial's length, so that on any disk the kills reach
# every stage of a trial.
LIFE_TRIALS = 3
# Reopening reads every trial, so the kills are spread over several studies in the one file.
KILLS_PER_STUDY = 10
_RESULT = struct.Struct("qd")


class Outcome(NamedTuple):
    kills: int
    while_writing: int
    told: int
    lost: int
    left_pending: int


def _open(path: Path, name: str) -> tune.Study:
    return tune.Study({"x": tune.Float(0, 1)}, maximize=True, strategy="random", storage=path, name=name)


def _work(path: Path, name: str, pipe: int) -> NoReturn:
    try:
        study = _open(path, name)
        while True:
            trial = study.ask()
            study.tell(trial, trial.params["x"])
            os.write(pipe, _RESULT.pack(trial.number, trial.params["x"]))
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def _kill_one(path: Path, name: str, life: float) -> dict[int, float]:
    """The results for which `tell` had returned before the worker was killed."""
    reading, writing = os.pipe()
    pid = os.fork()
    if pid == 0:
        os.close(reading)
        _work(path, name, writing)
    os.close(writing)
    with open(reading, "rb") as pipe:
        first = pipe.read(_RESULT.size)
        started = time.perf_counter()
        first += pipe.read(_RESULT.size)
        time.sleep(life * min(time.perf_counter() - started, 1.0))
        os.kill(pid, signal.SIGKILL)
        if os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) != -signal.SIGKILL:
            raise AssertionError("a worker failed by itself")
        return dict(_RESULT.iter_unpack(first + pipe.read()))


def run(kills: int) -> Outcome:
    rng = random.Random(0)
    told: dict[str, dict[int, float]] = {}
    while_writing = lost = left_pending = 0
    with tempfile.TemporaryDirectory() as folder:
        path, journal = Path(folder, "runs.db"), Path(folder, "runs.db-journal")
        for kill in range(kills):
            name = f"study {kill // KILLS_PER_STUDY}"
            told.setdefault(name, {}).update(_kill_one(path, name, rng.uniform(0, LIFE_TRIALS)))
            # A commit ends by blanking the journal's header.
            while_writing += journal.exists() and any(journal.read_bytes()[:28])
        for name, results in told.items():
            trials = _open(path, name).trials
            scores = {trial.number: trial.score for trial in trials}
            lost += sum(scores.get(number) != score for number, score in results.items())
            left_pending += sum(trial.state == "pending" for trial in trials)
        with closing(sqlite3.connect(path)) as connection:
            if connection.execute("PRAGMA integrity_check").fetchall() != [("ok",)]:
                raise AssertionError("the file is damaged")
    return Outcome(kills, while_writing, sum(map(len, told.values())), lost, left_pending)


if __name__ == "__main__":
    outcome = run(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
    print(outcome)
    sys.exit(bool(outcome.lost or outcome.left_pending))
