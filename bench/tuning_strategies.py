"""Tuning: how well the strategies search

Experience cuts the regret of the first 30 trials to between a quarter and two thirds of random search's.

Lower is better. Notes give the standard error, over data sets or seeds. These runs take hours, so `make
bench` only publishes what the following have finished; each resumes where it stopped. The first needs
`FASTLS_REFERENCE_DATA`, and `GPSampler` in the second needs PyTorch.

```sh
python -m bench.strategies.replay
python -m bench.strategies.functions
python -m bench.strategies.pruning
python -m bench.strategies.report    # the picture, and bench/results/tuning_curves.csv
```

**Replays** leave out one data set at a time. The figure is the regret over the data set's range of scores,
averaged over trials 1 to 30. AdaBoost (a grid of 108) and SVM (a conditional grid of 288) are the tables of
Schilling, Wistuba and Schmidt-Thieme on 50 data sets, with 22 meta-features. Random forest is that of van
Rijn and Hutter: 500 random configurations on each of 92 data sets, without two that have one constant score.
`tpe` is Optuna's TPE with its defaults, moved to the nearest untried configuration so that it never repeats
one. `auto-misled` has every past score negated. All tables use the same defaults, but were in view while
those were chosen. One data set can move a mean by half a point, so the leading methods are within each
other's errors. On a full grid `auto` draws next to nothing at random, so its seeds repeat each other.

![Regret against trials, on the AdaBoost and SVM tables](tuning-strategies.png)

The picture shows one seed of `auto`.

**Short cuts** compare a method as shipped with its full form, on every fifth data set where all would take
too long. In full, `smac` regrows every tree on all runs, `mkl-gp` keeps all its neighbours' runs, and `scot`
has 30,000 pairs, 600 landmarks and 2,000 past runs.

**Functions** give the gap to the minimum without experience, beside Optuna's `TPESampler` and `GPSampler`.

**Curves** test pruning. They are 100 rounds of LightGBM and 27 epochs of scikit-learn's MLP, measured on a
grid of four hyperparameters on 12 real tables and interpolated, with two seeds each. The figure is the regret
over the gap between the grid's median and its best, for a budget of so many whole runs. The noise is a
quarter of that gap on each report. `sampler` is `OptunaSampler`. Curves of these kinds also set the
forecast's priors.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.harness import Figure
from fastls.tune.space._dimensions import Array

PEERS = ["optuna"]
SHOWN = ("auto", "fmlp", "mlp", "smac", "scot", "mkl-gp", "gp", "tpe", "random", "grid")
TITLES = {"adaboost": "AdaBoost", "svm": "SVM", "random_forest": "Random forest"}


def replayed(table: str, name: str) -> Array | None:
    """(rank and regret, data sets, seeds, trials) for the seeds that have run on every data set."""
    from bench.strategies.replay import METHODS, WORK, files

    if not (WORK / table / name).exists():
        return None
    seeds = [[path for _, path in files(table, name, seed)] for seed in range(METHODS[name].n_seeds)]
    done = [[np.load(path) for path in paths] for paths in seeds if all(map(Path.exists, paths))]
    return np.transpose(done, (2, 1, 0, 3)) if done else None


def _regrets(found: Array, first: int = 1) -> Array:
    """Each data set's, in %, from trial `first` to 30."""
    return 100 * found[1, ..., first - 1 : 30].mean(axis=(1, 2))


def _error(values: Array, digits: int) -> str:
    return f"± {values.std(ddof=1) / np.sqrt(len(values)):.{digits}f}"


def _mean(values: Array, digits: int) -> str:
    return f"{values.mean():.{digits}f} {_error(values, digits)}"


def _figure(case: str, values: Array, digits: int, note: str, unit: str = "%") -> Figure:
    return Figure(case, round(float(values.mean()), digits), unit, note=_error(values, digits) + note)


def _seeds(count: int) -> str:
    return f", {count} seed{'s' * (count > 1)}"


def replays(quick: bool) -> Iterator[Figure]:
    from bench.strategies.replay import GRIDS, METHODS

    for table, name in itertools.product(TITLES, SHOWN):
        if (found := replayed(table, name)) is not None:
            yield _figure(f"{TITLES[table]}: {name}", _regrets(found), 2, _seeds(found.shape[2]))
    for table in GRIDS:
        each = {name: replayed(table, name) for name in ("auto-misled", "auto", "random")}
        if all(found is not None for found in each.values()):
            last = ", ".join(f"{name} {_mean(_regrets(found, 30), 2)}" for name, found in each.items())
            note = f"{_seeds(each['auto-misled'].shape[2])}; at trial 30: {last}"
            yield _figure(f"{TITLES[table]}: auto-misled", _regrets(each["auto-misled"]), 2, note)
    for name, table in itertools.product(("smac", "scot", "mkl-gp"), GRIDS):
        usual, full = replayed(table, name), replayed(table, f"{name}-full")
        if usual is not None and full is not None:
            cost = _regrets(usual[:, :: METHODS[f"{name}-full"].every.get(table, 1)]) - _regrets(full)
            note = f", {len(cost)} data sets; in full, the regret is {_mean(_regrets(full), 2)}"
            yield _figure(f"{TITLES[table]}: the cost of {name}'s short cuts", cost, 2, note)


def functions(quick: bool) -> Iterator[Figure]:
    from bench.strategies.functions import FUNCTIONS, LONG, METHODS, N_LONG_TRIALS, N_TRIALS, folder

    for function, method in itertools.product(FUNCTIONS, METHODS):
        found = np.array([np.load(path)[0] for path in folder(method, function).glob("*.npy")])
        counts, digits = ((300, N_LONG_TRIALS), 1) if function == LONG else ((N_TRIALS,), 5)
        for count in counts if len(found) > 1 else ():
            ends = found[:, count - 1]
            note = f"{_seeds(len(ends))}; median {np.median(ends):.{digits}f}"
            yield _figure(f"{function}, {count} trials: {method}", ends, digits, note, "")


def pruning(quick: bool) -> Iterator[Figure]:
    from bench.strategies.curves import FAMILIES, TABLES
    from bench.strategies.pruning import METHODS, N_RUNS, N_SEEDS, VARIANTS, file

    budgets = [(method, N_RUNS) for method in METHODS]
    budgets.insert(1, ("pruned", N_RUNS // 2))
    for family, (method, runs) in itertools.product(FAMILIES, budgets):
        cases = itertools.product(VARIANTS, TABLES, range(N_SEEDS))
        paths = [file(method, variant, family, table, seed) for variant, table, seed in cases]
        if all(map(Path.exists, paths)):
            ends = 100 * np.array([np.load(path)[runs - 1] for path in paths])
            measured, noisy = ends.reshape(len(VARIANTS), len(TABLES), N_SEEDS).mean(axis=2)
            note = f"; with noise {_mean(noisy, 1)}"
            yield _figure(f"Curves of {family}, {runs} runs: {method}", measured, 1, note)


PARTS = {"replays": replays, "functions": functions, "pruning": pruning}
