"""Tuning: the time to suggest

After the first, a suggestion takes hundredths of a second, even with a million past results.

The time of `ask` and `tell` with an objective that costs nothing. The first suggestion includes building
the `Study` and learning from the experience; a later one is the median of the next 30. The experience is
random configurations of a continuous, conditional space of four hyperparameters. Without experience, the
peer is Optuna's `GPSampler` over trials 11 to 60 of Hartmann-6.
"""

import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.harness import Figure, seconds
from fastls import tune

PEERS = ["optuna", "torch", "greenlet"]

SPACE = {
    "kernel": tune.Choice(["linear", "poly", "rbf"]),
    "C": tune.Float(2**-5, 2**6, log=True),
    "gamma": tune.Float(1e-4, 1e3, log=True, when={"kernel": "rbf"}),
    "degree": tune.Int(2, 10, when={"kernel": "poly"}),
}


def _score(C: Any, gamma: Any = np.nan, degree: Any = np.nan, shift: Any = 0.0, kernel: Any = None) -> Any:
    width = np.nan_to_num(1 - np.tanh(np.log10(gamma) + shift) ** 2)
    return np.tanh(np.log10(C) - shift) + width - np.nan_to_num(degree) / 10


def _experience(n_datasets: int, n_runs: int) -> tune.Experience:
    rng, count = np.random.default_rng(0), n_datasets * n_runs
    kernel, dataset = rng.choice(["linear", "poly", "rbf"], count), np.arange(n_datasets).repeat(n_runs)
    runs = {
        "kernel": kernel,
        "C": 2 ** rng.uniform(-5, 6, count),
        "gamma": np.where(kernel == "rbf", 10 ** rng.uniform(-4, 3, count), np.nan),
        "degree": np.where(kernel == "poly", rng.integers(2, 11, count), np.nan),
    }
    score = _score(**runs, shift=rng.normal(size=n_datasets)[dataset]) + rng.normal(0, 0.02, count)
    table = runs | {"dataset": dataset, "score": score}
    return tune.Experience.from_frame(table, dataset="dataset", score="score", maximize=True)


def _times(strategy: str, past: tune.Experience) -> tuple[float, float]:
    studies: list[tune.Study] = []

    def step() -> None:
        if not studies:
            studies.append(tune.Study(SPACE, maximize=True, strategy=strategy, experience=past, seed=0))
        trial = studies[0].ask()
        studies[0].tell(trial, _score(**trial.params))

    return seconds(step), statistics.median(seconds(step) for _ in range(30))


def with_experience(quick: bool) -> Iterator[Figure]:
    for n_datasets, n_runs, limit in [(50, 280, 2), (1000, 1000, 30)][: 1 if quick else None]:
        past = _experience(n_datasets, n_runs)
        for strategy in ("auto", "fmlp"):
            first, later = _times(strategy, past)
            case = f'"{strategy}", {len(past):,} past results'
            yield Figure(f"{case}: first suggestion", first, "s", at_most=limit)
            yield Figure(f"{case}: a later one", 1e3 * later, "ms", at_most=20 if limit == 2 else None)


def long_study(quick: bool) -> Iterator[Figure]:
    if quick:
        return
    from bench.strategies.functions import FUNCTIONS, LONG

    height, bounds = FUNCTIONS[LONG]
    study = tune.Study({f"x{i}": tune.Float(*pair) for i, pair in enumerate(bounds)}, maximize=False, seed=0)
    times = [seconds(lambda: study.optimize(lambda p: height([*p.values()]), 100)) for _ in range(10)]
    yield Figure(
        '"auto", trials 901 to 1,000 in 10 dimensions: a suggestion', 10 * times[-1], "ms", at_most=30
    )
    yield Figure("The importances of those 1,000 trials", seconds(study.importances), "s", at_most=1)


def without_experience(quick: bool) -> Iterator[Figure]:
    if quick:
        return
    from bench.strategies.functions import search

    ours, theirs = (float(np.mean(search(name, "hartmann6", 0)[1, 10:])) for name in ("auto", "optuna-gp"))
    yield Figure('"auto", no experience: a suggestion', 1e3 * ours, "ms")
    yield Figure("Optuna's GPSampler: a suggestion", 1e3 * theirs, "ms")
    yield Figure('"auto" as a share of GPSampler\'s time', ours / theirs, at_most=0.333)


PARTS = {"experience": with_experience, "alone": without_experience, "long": long_study}
