"""Durable studies

A stored trial costs milliseconds however long the study, and killing the process loses no result.

The time of one `ask` and `tell` with random search over three hyperparameters, so that the strategy costs
next to nothing. Each figure is the median of 100 trials, in a study that already holds the given number.
The stored times include both commits, each flushed to the disk. Optuna runs its `RandomSampler` on its
SQLite storage. The kills are those of `python -m bench.kills`.
"""

import itertools
import json
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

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


PARTS = {"storage": storage, "durability": durability, "experience": experience}
