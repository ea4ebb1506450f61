"""Tuning with pruning on the curves of `bench.strategies.curves`, beside Optuna's TPE and pruners.

    python -m bench.strategies.pruning [METHOD,... [N_SEEDS [VARIANT,...]]]

Between the measured configurations, curves are interpolated. Resumes like `bench.strategies.replay`.
"""

import contextlib
import itertools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import optuna

from bench.strategies.curves import FAMILIES, TABLES, measured
from bench.strategies.replay import WORK, keep
from fastls import tune
from fastls.tune.space._dimensions import Array

# The budget, as the steps of so many whole runs.
N_RUNS = 20
N_SEEDS = 2
# The noise on each report, as a share of the gap between the median configuration and the best.
VARIANTS = {"measured": 0.0, "noisy": 0.25}
PRUNERS: dict[str, Callable[[int], Any]] = {
    "median": lambda n_steps: optuna.pruners.MedianPruner(),
    "hyperband": lambda n_steps: optuna.pruners.HyperbandPruner(max_resource=n_steps),
    "halving": lambda n_steps: optuna.pruners.SuccessiveHalvingPruner(),
}
METHODS = ("pruned", "unpruned", *(f"{s}-{pruner}" for s in ("tpe", "sampler") for pruner in PRUNERS))


class Spent(BaseException):
    """The budget has run out."""


class Training:
    """Plays back one table's curves, counts the steps, and follows the regret of the best complete trial."""

    def __init__(self, family: str, table: str, noise: float, seed: int) -> None:
        self.grid, self.losses = FAMILIES[family].grid, measured(family, table)
        self.n_steps, ends = self.losses.shape[-1], self.losses[..., -1]
        self.lowest, self.unit = ends.min(), np.median(ends) - ends.min()
        self.noise, self.rng = noise * self.unit, np.random.default_rng(seed)
        self.spent, self.best = 0, np.inf
        self.regrets = np.full(N_RUNS, np.nan)

    def space(self) -> dict[str, Any]:
        return {
            name: tune.Choice(list(map(str, values)))
            if isinstance(values[0], tuple)
            else tune.Float(values[0], values[-1], log=True)
            for name, values in self.grid.items()
        }

    def curve(self, params: dict[str, Any]) -> Array:
        losses = self.losses
        for name, values in self.grid.items():
            if isinstance(values[0], tuple):
                losses = losses[list(map(str, values)).index(params[name])]
            else:
                place = np.interp(np.log(params[name]), np.log(values), np.arange(len(values)))
                losses = np.tensordot(np.maximum(1 - abs(np.arange(len(values)) - place), 0), losses, 1)
        return losses

    def run(self, params: dict[str, Any], trial: Any, pruned: type[Exception]) -> float:
        truth = self.curve(params)
        for step, loss in enumerate((truth + self.rng.normal(0, self.noise, self.n_steps)).tolist()):
            if self.spent == N_RUNS * self.n_steps:
                raise Spent
            self.spent += 1
            trial.report(loss, step)
            if step + 1 < self.n_steps and trial.should_prune():
                raise pruned
        if loss < self.best:
            self.best = loss
            self.regrets[(self.spent - 1) // self.n_steps :] = (truth[-1] - self.lowest) / self.unit
        return float(loss)


def search(method: str, training: Training, seed: int) -> Array:
    """The regret after the steps of each whole run, and then the number of trials."""
    space, study = training.space(), None
    with contextlib.suppress(Spent):
        if method in ("pruned", "unpruned"):
            study = tune.Study(
                space, maximize=False, seed=seed, pruner="auto" if method == "pruned" else None
            )
            study.optimize(lambda params, trial: training.run(params, trial, tune.Pruned), None)
        else:

            def objective(trial: optuna.Trial) -> float:
                params = {
                    name: trial.suggest_categorical(name, each.values)
                    if isinstance(each, tune.Choice)
                    else trial.suggest_float(name, each.low, each.high, log=True)
                    for name, each in space.items()
                }
                return training.run(params, trial, optuna.TrialPruned)

            optuna.logging.set_verbosity(optuna.logging.ERROR)
            name, pruner = method.split("-")
            sampler = optuna.samplers.TPESampler if name == "tpe" else tune.OptunaSampler
            # Hyperband's brackets follow from the study's name.
            study = optuna.create_study(
                study_name=str(seed), sampler=sampler(seed=seed), pruner=PRUNERS[pruner](training.n_steps)
            )
            study.optimize(objective)
    return np.append(training.regrets, len(study.trials) - 1)


def file(method: str, variant: str, family: str, table: str, seed: int) -> Path:
    return WORK / "pruning" / method / variant / family / f"{table}-{seed}.npy"


def main(
    methods: str = ",".join(METHODS), n_seeds: str = str(N_SEEDS), variants: str = ",".join(VARIANTS)
) -> None:
    for method, variant, family in itertools.product(methods.split(","), variants.split(","), FAMILIES):
        found = []
        for seed, (index, table) in itertools.product(range(int(n_seeds)), enumerate(TABLES)):
            if not (path := file(method, variant, family, table, seed)).exists():
                own = seed * len(TABLES) + index
                keep(path, search(method, Training(family, table, VARIANTS[variant], own), own))
            found.append(np.load(path))
        half, whole, n_trials = np.mean(found, axis=0)[[N_RUNS // 2 - 1, -2, -1]]
        print(
            f"{method} {variant} {family}: {half:.1%} half way, {whole:.1%} in {n_trials:.0f} trials",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
