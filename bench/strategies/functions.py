"""Tuning without experience, on standard functions, beside Optuna's samplers.

    python -m bench.strategies.functions [METHOD,... [N_SEEDS [FUNCTION,...]]]

Resumes like `bench.strategies.replay`.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import optuna
from scipy.optimize import rosen

from bench.harness import seconds
from bench.strategies.replay import WORK, keep
from fastls import tune
from fastls.tune.space._dimensions import Array

N_TRIALS = 60
METHODS = ("auto", "optuna-tpe", "optuna-gp")
# One function is searched for long. It has fewer seeds, and GPSampler would take hours.
LONG, N_LONG_TRIALS, N_LONG_SEEDS = "rosenbrock10", 1000, 6

_WEIGHTS = np.array([1, 1.2, 3, 3.2])
_WIDTHS = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
_CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def branin(x: list[float]) -> float:
    """The height above the minimum."""
    valley = x[1] - 5.1 * (x[0] / (2 * np.pi)) ** 2 + 5 * x[0] / np.pi - 6
    return float(valley**2 + 10 * (1 - 1 / (8 * np.pi)) * (np.cos(x[0]) + 1))


def hartmann6(x: list[float]) -> float:
    """The height above the minimum."""
    return float(3.32236801 - _WEIGHTS @ np.exp(-(_WIDTHS * (x - _CENTRES) ** 2).sum(axis=1)))


FUNCTIONS = {
    "branin": (branin, [(-5, 10), (0, 15)]),
    "hartmann6": (hartmann6, [(0, 1)] * 6),
    LONG: (rosen, [(-5, 10)] * 10),
}


def search(method: str, function: str, seed: int) -> Array:
    """Each trial's regret so far, and its seconds."""
    height, bounds = FUNCTIONS[function]
    n_trials = N_LONG_TRIALS if function == LONG else N_TRIALS
    values: list[float] = []

    def measure(x: list[float]) -> float:
        values.append(height(x))
        return values[-1]

    if method == "auto":
        space = {f"x{i}": tune.Float(*pair) for i, pair in enumerate(bounds)}
        ours = tune.Study(space, maximize=False, seed=seed)
        times = [seconds(lambda: ours.optimize(lambda p: measure([*p.values()]), 1)) for _ in range(n_trials)]
    else:

        def objective(trial: optuna.Trial) -> float:
            return measure([trial.suggest_float(f"x{i}", *pair) for i, pair in enumerate(bounds)])

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            sampler = optuna.samplers.GPSampler if method == "optuna-gp" else optuna.samplers.TPESampler
            theirs = optuna.create_study(sampler=sampler(seed=seed))
        times = [seconds(lambda: theirs.optimize(objective, 1)) for _ in range(n_trials)]
    return np.array([np.minimum.accumulate(values), times])


def folder(method: str, function: str) -> Path:
    return WORK / function / method


def main(methods: str = ",".join(METHODS), n_seeds: str = "20", functions: str = ",".join(FUNCTIONS)) -> None:
    for seed in range(int(n_seeds)):
        for method in methods.split(","):
            for function in functions.split(","):
                if function == LONG and (seed >= N_LONG_SEEDS or method == "optuna-gp"):
                    continue
                if not (path := folder(method, function) / f"{seed}.npy").exists():
                    keep(path, search(method, function, seed))


if __name__ == "__main__":
    main(*sys.argv[1:])
