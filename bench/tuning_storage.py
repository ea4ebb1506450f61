"""Durable studies

A stored trial costs milliseconds however long the study, and killing the process loses no result.

The time of one `ask` and `tell` with random search over three hyperparameters, so that the strategy costs
next to nothing. Each figure is the median of 100 trials, in a study that already holds the given number.
The stored times include both commits, each flushed to the disk. Optuna runs its `RandomSampler` on its
SQLite storage. The kills are those of `python -m bench.kills`.

Under `trial_timeout`, two workers run trials of which some sleep for ever, spin holding the GIL, are stopped,
are killed or exit. Each of those has started a child process.
"""

import itertools
import json
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

from bench import kills
from bench.harness import Figure, seconds
from fastls import tune

PEERS = ["optuna"]
SPACE = {
    "kernel": tune.Choice(["linear", "rbf"]),
    "C": tune.Float(0.01, 100, log=True),
    "gamma": tune.Float(1e-4, 1, log=True),
}


def _milliseconds(trial: Callable[[], object]) -> float:
    return 1e3 * statistics.median(seconds(trial) for _ in range(100))


def _study(path: Path | None) -> tune.Study:
    return tune.Study(SPACE, maximize=True, strategy="random", storage=path, name="bench", seed=0)


def _fill(path: Path, source: tune.Study) -> None:
    """Copy trials into a new file in one transaction: telling 10,000 would take half a minute."""
    _study(path)
    rows = [(t.number, t.number + 1, json.dumps(t.params), t.score, time.time()) for t in source.trials]
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executemany(
            """INSERT INTO trials (study, number, revision, params, state, score, started, duration)
            VALUES (1, ?, ?, ?, 'complete', ?, ?, 0)""",
            rows,
        )


def _trial_time(study: tune.Study) -> float:
    return _milliseconds(lambda: study.tell(study.ask(), 1.0))


def storage(quick: bool) -> Iterator[Figure]:
    import optuna

    with tempfile.TemporaryDirectory() as folder:
        for count in (10, 10_000):
            in_memory, path = _study(None), Path(folder, f"{count}.db")
            in_memory.optimize(lambda params: params["C"], count)
            _fill(path, in_memory)
            yield Figure(f"A stored trial, after {count:,}", _trial_time(_study(path)), "ms", at_most=5)
            yield Figure(f"A trial in memory, after {count:,}", _trial_time(in_memory), "ms")
        trial, steps = (study := _study(path)).ask(), itertools.count()
        yield Figure("A stored report", _milliseconds(lambda: trial.report(1.0, next(steps))), "ms")
        study.tell(trial, 1.0)
        yield Figure("Resuming 10,000 trials", seconds(lambda: _study(path)), "s")

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.RandomSampler(0)
        peer = optuna.create_study(storage=f"sqlite:///{folder}/optuna.db", sampler=sampler)
        distributions: dict[str, optuna.distributions.BaseDistribution] = {
            "kernel": optuna.distributions.CategoricalDistribution(["linear", "rbf"]),
            "C": optuna.distributions.FloatDistribution(0.01, 100, log=True),
            "gamma": optuna.distributions.FloatDistribution(1e-4, 1, log=True),
        }
        yield Figure(
            "A stored trial in Optuna, in a new study",
            _milliseconds(lambda: peer.tell(peer.ask(distributions), 1.0)),
            "ms",
        )


def durability(quick: bool) -> Iterator[Figure]:
    outcome = kills.run(20 if quick else 200)
    note = f"{outcome.told:,} results, reports and notes; {outcome.while_writing} kills inside a write"
    yield Figure(f"Values lost in {outcome.kills} kills", outcome.lost, at_most=0, note=note)
    yield Figure("Trials left pending by them", outcome.left_pending, at_most=0)


def timeouts(quick: bool) -> Iterator[Figure]:
    faults = {
        1: lambda: time.sleep(1e6),
        3: lambda: sum(range(10**15)),
        5: lambda: psutil.Process().suspend(),
        7: lambda: psutil.Process().kill(),
        9: lambda: os._exit(1),
    }
    with tempfile.TemporaryDirectory() as folder:

        def objective(params: dict[str, int]) -> float:
            Path(folder, str(os.getpid())).touch()
            if fault := faults.get(params["x"] % 10):
                child = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(600)"])
                Path(folder, str(child.pid)).touch()
                fault()
            return 1.0

        study = tune.Study({"x": tune.Int(0, 9 if quick else 39)}, maximize=True, strategy="grid")
        with warnings.catch_warnings(action="ignore"):
            study.optimize(objective, None, n_jobs=2, trial_timeout=0.5)
        pids = {int(path.name) for path in Path(folder).iterdir()}
    time.sleep(0.2)
    running = [
        each for each in psutil.process_iter(["status"]) if each.info["status"] != psutil.STATUS_ZOMBIE
    ]
    errors = [trial.error or "" for trial in study.trials]
    note = f"{sum('Timeout' in e for e in errors)} hung and {sum('died' in e for e in errors)} died"
    wrong = sum((trial.state == "failed") != (trial.number % 10 in faults) for trial in study.trials)
    yield Figure(
        f"Trials in a wrong state, of {len(errors)} under `trial_timeout`", wrong, at_most=0, note=note
    )
    yield Figure(f"Processes left, of {len(pids)}", sum(each.pid in pids for each in running), at_most=0)


def experience(quick: bool) -> Iterator[Figure]:
    import pandas as pd

    count, rng = 100_000 if quick else 1_000_000, np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "dataset": rng.choice([f"data {i}" for i in range(1000)], count),
            "kernel": rng.choice(["linear", "rbf"], count),
            "C": 10 ** rng.uniform(-2, 2, count),
            "gamma": 10 ** rng.uniform(-4, 0, count),
            "score": rng.random(count),
        }
    )

    def start() -> None:
        past = tune.Experience.from_frame(frame, maximize=True)
        tune.Study(SPACE, maximize=True, strategy="random", experience=past)

    yield Figure(f"Reading {count:,} past runs from pandas and matching them to a space", seconds(start), "s")


PARTS = {"storage": storage, "durability": durability, "timeouts": timeouts, "experience": experience}
