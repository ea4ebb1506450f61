"""Kills workers with SIGKILL at random moments, and checks that nothing that a study accepted is lost.

    python -m bench.kills [kills]

The workers do nothing but ask, report, note and tell, so most kills land inside a transaction.
It needs `fork`.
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
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from fastls import tune

# A worker lives on for up to this many times its second trial's length, so that on any disk the kills reach
# every stage of a trial.
LIFE_TRIALS = 3
# Reopening reads every trial, so the kills are spread over several studies in the one file.
KILLS_PER_STUDY = 10
_RESULT = struct.Struct("qqd")
# What a worker stores of each trial, in order, and how it is read back.
STAGES: list[tuple[Callable[[tune.Study, tune.Trial, float], object], Callable[[tune.Trial], object]]] = [
    (lambda study, trial, x: trial.report(x, 0), lambda trial: trial.reports.get(0)),
    (lambda study, trial, x: trial.notes.update(x=x), lambda trial: trial.notes.get("x")),
    (lambda study, trial, x: trial.set_constraint("x", x), lambda trial: trial.constraints.get("x")),
    (lambda study, trial, x: study.tell(trial, x), lambda trial: trial.score),
]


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
            for stage, (store, _) in enumerate(STAGES):
                store(study, trial, trial.params["x"])
                os.write(pipe, _RESULT.pack(trial.number, stage, trial.params["x"]))
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def _kill_one(path: Path, name: str, life: float) -> list[tuple[Any, ...]]:
    """What the study had accepted before the worker was killed."""
    reading, writing = os.pipe()
    pid = os.fork()
    if pid == 0:
        os.close(reading)
        _work(path, name, writing)
    os.close(writing)
    with open(reading, "rb") as pipe:
        first = pipe.read(len(STAGES) * _RESULT.size)
        started = time.perf_counter()
        first += pipe.read(len(STAGES) * _RESULT.size)
        time.sleep(life * min(time.perf_counter() - started, 1.0))
        os.kill(pid, signal.SIGKILL)
        if os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) != -signal.SIGKILL:
            raise AssertionError("a worker failed by itself")
        return list(_RESULT.iter_unpack(first + pipe.read()))


def run(kills: int) -> Outcome:
    rng = random.Random(0)
    told: dict[str, list[tuple[Any, ...]]] = {}
    while_writing = lost = left_pending = 0
    with tempfile.TemporaryDirectory() as folder:
        path, journal = Path(folder, "runs.db"), Path(folder, "runs.db-journal")
        for kill in range(kills):
            name = f"study {kill // KILLS_PER_STUDY}"
            told.setdefault(name, []).extend(_kill_one(path, name, rng.uniform(0, LIFE_TRIALS)))
            # A commit ends by blanking the journal's header.
            while_writing += journal.exists() and any(journal.read_bytes()[:28])
        for name, results in told.items():
            trials = _open(path, name).trials
            lost += sum(n >= len(trials) or STAGES[stage][1](trials[n]) != x for n, stage, x in results)
            left_pending += sum(trial.state == "pending" for trial in trials)
        with closing(sqlite3.connect(path)) as connection:
            if connection.execute("PRAGMA integrity_check").fetchall() != [("ok",)]:
                raise AssertionError("the file is damaged")
    return Outcome(kills, while_writing, sum(map(len, told.values())), lost, left_pending)


if __name__ == "__main__":
    outcome = run(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
    print(outcome)
    sys.exit(bool(outcome.lost or outcome.left_pending))
