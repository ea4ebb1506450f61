"""Publishes the replays that are complete: curves, pictures, and the tables of docs/tuning-strategies.md.

python -m bench.strategies.report
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bench.strategies import functions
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


def tables() -> dict[str, str]:
    misled = [
        [name, *(_regret(replays(table, name), TARGET_TRIALS) for table in GRIDS)]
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
    alone = []
    for function in functions.FUNCTIONS:
        for method in functions.METHODS:
            ends = np.array(
                [np.load(path)[0, -1] for path in functions.folder(method, function).glob("*.npy")]
            )
            if len(ends) > 1:
                alone.append([function, method, str(len(ends)), _mean(ends, 5), f"{np.median(ends):.5f}"])
    regrets = [[name, *(_regret(replays(table, name)) for table in TRIALS)] for name in SHOWN]
    return {
        "regret": _markdown(["Strategy", *TITLES.values()], regrets),
        "misled": _markdown(["Regret at trial 30", *(TITLES[table] for table in GRIDS)], misled),
        "short cuts": _markdown(
            ["Strategy", "Table", "Data sets", "As shipped", "In full", "Cost"], short_cuts
        ),
        "functions": _markdown(["Function", "Method", "Seeds", "Mean regret", "Median"], alone),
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
