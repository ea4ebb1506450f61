"""Replays the public tables with every strategy, leaving one data set out at a time.

    python -m bench.strategies.replay [TABLE,... [METHOD,... [SEED,...]]]

Each replay is kept in the work folder as it ends, so the same command resumes. Delete a method's files
after changing it. `bench.tuning_strategies` and `bench.strategies.report` publish them.
"""

import dataclasses
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from bench.strategies.tables import TRIALS, load
from bench.strategies.tpe import TPE
from fastls import tune
from fastls.tune.space._dimensions import Array
from fastls.tune.strategies import STRATEGIES, History, Problem, make_strategy

WORK = Path(os.environ.get("FASTLS_BENCH_WORK", "build")) / "strategies"
GRIDS = ("adaboost", "svm")
TARGET_TRIALS = 30


class Misled:
    """ "auto" with every past score negated."""

    def __init__(self, problem: Problem) -> None:
        assert problem.past is not None
        past = dataclasses.replace(problem.past, scores=-problem.past.scores)
        self._strategy = make_strategy("auto", dataclasses.replace(problem, past=past))

    def propose(self, history: History, rng: np.random.Generator) -> Any:
        return self._strategy.propose(history, rng)


class Method(NamedTuple):
    strategy: Any
    tables: tuple[str, ...] = GRIDS
    n_seeds: int = 3
    n_trials: int | None = None
    every: Mapping[str, int] = {}  # on these tables, holds out only every so many data sets
    constants: Mapping[str, float] = {}


def _in_full(name: str, every: Mapping[str, int], constants: Mapping[str, float]) -> Method:
    """A slow rival without its short cuts."""
    return Method(name, n_seeds=1, n_trials=TARGET_TRIALS, every=every, constants=constants)


METHODS = {
    **{name: Method(name) for name in STRATEGIES},
    **{name: Method(name, tuple(TRIALS)) for name in ("auto", "fmlp", "random")},
    **{name: Method(name, n_seeds=1) for name in ("smac", "scot", "mkl-gp", "grid")},
    "tpe": Method(TPE),
    "auto-misled": Method(Misled, n_trials=TARGET_TRIALS),
    "smac-full": _in_full("smac", {"svm": 5}, {"_forest.MAX_PAST_RUNS": 10**6, "_forest.N_REGROWN": 10}),
    "scot-full": _in_full(
        "scot",
        dict.fromkeys(GRIDS, 5),
        {"_scot.MAX_PAST_PAIRS": 30_000, "_scot.MAX_PAST_RUNS": 2000, "_scot.N_LANDMARKS": 600},
    ),
    "mkl-gp-full": _in_full("mkl-gp", {"svm": 5}, {"_mkl.MAX_PAST_RUNS": 10**6}),
}


def files(table: str, name: str, seed: int) -> Iterator[tuple[Any, Path]]:
    """Each held-out data set, and where its replay is kept."""
    for index, dataset in list(enumerate(load(table)[0].datasets))[:: METHODS[name].every.get(table, 1)]:
        yield dataset, WORK / table / name / f"{seed}-{index}.npy"


def replay(table: str, name: str, seed: int, dataset: Any) -> Array:
    """The hyperparameter rank and the regret after each trial."""
    method = METHODS[name]
    with ExitStack() as patches:
        for constant, value in method.constants.items():
            patches.enter_context(mock.patch(f"fastls.tune.strategies.surrogates.{constant}", value))
        past, space = load(table)
        n_trials = method.n_trials or TRIALS[table]
        result = tune.compare(past, space, {name: method.strategy}, n_trials, [seed], datasets=[dataset])
    return np.array([result.hyperparameter_rank[name], result.regret[name]])


def keep(path: Path, values: Array) -> None:
    """Write the whole file or none of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path.with_suffix(".part"), "wb") as file:
        np.save(file, values)
    path.with_suffix(".part").replace(path)


def main(tables: str = ",".join(TRIALS), names: str = ",".join(METHODS), seeds: str = "0,1,2") -> None:
    for seed in map(int, seeds.split(",")):
        for name in names.split(","):
            for table in tables.split(","):
                if seed >= METHODS[name].n_seeds or table not in METHODS[name].tables:
                    continue
                regrets = []
                for dataset, path in files(table, name, seed):
                    if not path.exists():
                        keep(path, replay(table, name, seed, dataset))
                    regrets.append(100 * np.load(path)[1, :TARGET_TRIALS])
                mean, last = np.mean(regrets), np.mean(regrets, axis=0)[-1]
                print(
                    f"{table} {name} seed {seed}: mean regret {mean:.2f}%, at trial 30 {last:.2f}%",
                    flush=True,
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
