"""Brings bench/results/tuning_curves.csv up to date with the replays that are complete, and draws it.

python -m bench.strategies.report
"""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bench.strategies.replay import GRIDS, TARGET_TRIALS
from bench.tuning_strategies import SHOWN, TITLES, replayed

ROOT = Path(__file__).parents[2]
CURVES = ROOT / "bench" / "results" / "tuning_curves.csv"


def main() -> None:
    curves = pd.read_csv(CURVES)
    for (table, name), rows in curves.groupby(["table", "strategy"]):
        if (found := replayed(table, name)) is not None:
            each = found[1].mean(axis=1)[:, rows.trial - 1]
            curves.loc[rows.index, "regret"] = each.mean(axis=0)
            curves.loc[rows.index, "regret_stderr"] = each.std(axis=0, ddof=1) / np.sqrt(len(each))
    curves.to_csv(CURVES, index=False, float_format="%.3g")

    figure = Figure(figsize=(10, 4), layout="constrained")
    for table, ax in zip(GRIDS, figure.subplots(1, len(GRIDS)), strict=True):
        for name in SHOWN:
            rows = curves[(curves.table == table) & (curves.strategy == name)]
            ax.plot(rows.trial, 100 * rows.regret, label=name, linewidth=2.6 if name == "auto" else 1.2)
        ax.set(
            title=TITLES[table], xlabel="trials", ylabel="regret, %", yscale="log", xlim=(1, TARGET_TRIALS)
        )
        ticks = [tick for tick in (0.5, 1, 2, 5, 10, 20, 50) if tick > ax.get_ylim()[0]]
        ax.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    figure.savefig(ROOT / "docs" / "tuning-strategies.png", dpi=90)


if __name__ == "__main__":
    main()
