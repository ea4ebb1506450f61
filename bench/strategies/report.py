"""Publishes the replays that are complete: curves, pictures, and the tables of docs/tuning-strategies.md.

python -m bench.strategies.report
"""

import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bench.strategies import functions, pruning
from bench.strategies.curves import FAMILIES, TABLES
from bench.strategies.replay import GRIDS, METHODS, TARGET_TRIALS, files
from bench.strategies.tables import TRIALS, load
from fastls import plot, tune
from fastls.tune.space._dimensions import Array

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs" / "tuning-strategies.md"
SHOWN = ("auto", "fmlp", "mlp", "smac", "scot", "mkl-gp", "gp", "tpe", "random", "grid")
TITLES = {"adaboost": "AdaBoost", "svm": "SVM", "random_forest": "Random forest"}


def replays(table: str, name: str) -> Array | None:
    """(rank and regret, data sets, seeds, trials) for the seeds that have run on every data set."""
    seeds = [[path for _, path in files(table, name, seed)] for seed in range(METHODS[name].n_seeds)]
    done = [[np.load(path) for path in paths] for paths in seeds if all(map(Path.exists, paths))]
    return np.transpose(done, (2, 1, 0, 3)) if done else None


def _mean(values: Array, digits: int = 1) -> str:
    return f"{values.mean():.{digits}f} ± {values.std(ddof=1) / np.sqrt(len(values)):.{digits}f}"


def _regret(found: Array | None, first: int = 1) -> str:
    if found is None:
        return ""
    return f"{_mean(100 * found[1, ..., first - 1 : TARGET_TRIALS].mean(axis=(1, 2)), 2)} ({found.shape[2]})"


def _markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def _pruning() -> str:
    cases = list(itertools.product(pruning.VARIANTS, FAMILIES))

    def cell(method: str, runs: int, variant: str, family: str) -> str:
        seeds = range(pruning.N_SEEDS)
        paths = [[pruning.file(method, variant, family, table, seed) for seed in seeds] for table in TABLES]
        if not all(path.exists() for own in paths for path in own):
            return ""
        return _mean(
            100 * np.array([[np.load(path)[runs - 1] for path in own] for own in paths]).mean(axis=1)
        )

    rows = [(method, pruning.N_RUNS) for method in pruning.METHODS]
    rows.insert(1, ("pruned", pruning.N_RUNS // 2))
    return _markdown(
        ["Method", "Budget", *(f"{family}, {variant}" for variant, family in cases)],
        [[method, str(runs), *(cell(method, runs, *case) for case in cases)] for method, runs in rows],
    )


def _functions() -> str:
    rows = []
    for function, method in itertools.product(functions.FUNCTIONS, functions.METHODS):
        found = np.array([np.load(path)[0] for path in functions.folder(method, function).glob("*.npy")])
        counts = (300, functions.N_LONG_TRIALS) if function == functions.LONG else (functions.N_TRIALS,)
        for count in counts if len(found) > 1 else ():
            ends, digits = found[:, count - 1], 1 if function == functions.LONG else 5
            figures = _mean(ends, digits), f"{np.median(ends):.{digits}f}"
            rows.append([function, str(count), method, str(len(ends)), *figures])
    return _markdown(["Function", "Trials", "Method", "Seeds", "Mean regret", "Median"], rows)


def tables() -> dict[str, str]:
    moments = list(itertools.product(GRIDS, (1, TARGET_TRIALS)))
    misled = [
        [name, *(_regret(replays(table, name), first) for table, first in moments)]
        for name in ("auto", "auto-misled", "random")
    ]
    short_cuts = []
    for name in ("smac", "scot", "mkl-gp"):
        for table in GRIDS:
            usual, full = replays(table, name), replays(table, f"{name}-full")
            if usual is not None and full is not None:
                usual = usual[:, :: METHODS[f"{name}-full"].every.get(table, 1), ..., :TARGET_TRIALS]
                cost = _mean(100 * (usual - full)[1].mean(axis=(1, 2)), 2)
                size = str(full.shape[1])
                short_cuts.append([name, TITLES[table], size, _regret(usual), _regret(full), cost])
    regrets = [[name, *(_regret(replays(table, name)) for table in TRIALS)] for name in SHOWN]
    return {
        "regret": _markdown(["Strategy", *TITLES.values()], regrets),
        "misled": _markdown(
            [
                "Regret",
                *(f"{TITLES[t]}, {'trials 1 to' if first == 1 else 'trial'} 30" for t, first in moments),
            ],
            misled,
        ),
        "short cuts": _markdown(
            ["Strategy", "Table", "Data sets", "As shipped", "In full", "Cost"], short_cuts
        ),
        "functions": _functions(),
        "pruning": _pruning(),
    }


def comparison(table: str) -> tune.Comparison:
    found = {name: values for name in SHOWN if (values := replays(table, name)) is not None}
    # Ranks pair the strategies seed by seed. Those with fewer seeds repeat theirs.
    common = np.arange(np.lcm.reduce([values.shape[2] for values in found.values()]))
    paired = {name: values[:, :, common % values.shape[2]] for name, values in found.items()}
    return tune.Comparison(load(table)[0].datasets, paired)


def main() -> None:
    results = {table: comparison(table) for table in TRIALS if replays(table, "auto") is not None}
    curves = pd.concat({table: result.to_frame() for table, result in results.items()}, names=["table"])
    curves = curves[(curves.trial <= TARGET_TRIALS) | (curves.trial % 10 == 0)].droplevel(1)
    curves.to_csv(ROOT / "bench" / "results" / "tuning_curves.csv", float_format="%.3g")

    figure = Figure(figsize=(12, 7), layout="constrained")
    for table, axes in zip(GRIDS, figure.subplots(len(GRIDS), 3), strict=True):
        plot.comparison(results[table], axes=axes)[1].set_title(TITLES[table])
    figure.savefig(PAGE.with_suffix(".png"), dpi=90)

    text = PAGE.read_text(encoding="utf-8")
    for name, table in tables().items():
        text = re.sub(rf"(<!-- {name} -->\n\n)(\|.*\n)*", rf"\g<1>{table}", text)
    PAGE.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
