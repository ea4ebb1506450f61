"""The README's chart: the races on real data, against the fastest peer and against the usual one."""

import re
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

Row = dict[str, Any]


class Headline(NamedTuple):
    label: str
    cases: str
    """A pattern for the cases. Several give a geometric mean."""
    usual: str
    """How the name of the usual choice starts."""


HEADLINES = [
    Headline("Ridge, flights as a frame", r"`ridge`, .*categorical columns", "scikit-learn"),
    Headline("Logit, Poisson and gamma, four fits", r"(logit|Poisson|gamma), .* × \d+", ""),
    Headline(
        "Fixed effects, clustered errors", r"flights, (aircraft and date|destination) effects.*", "fixest"
    ),
    Headline("Instruments or slopes, with effects", r"flights, (an instrument|aircraft slopes).*", "fixest"),
    Headline("Logit and Poisson with effects", r"(logit|Poisson), (flights|trade), \w+ effects.*", "fixest"),
    Headline("A formula, robust errors", r"wages, .*categorical columns, HC1", "statsmodels"),
    Headline("Ridge, seven arrays", r"`ridge`, [a-z, ]+, [\d,]+ × \d+", "scikit-learn `Ridge`"),
    Headline("Ridge, the smallest of those", r"`ridge`, chicago.*", "scikit-learn `Ridge`"),
    Headline("Ridge on text and ids, five tables", r"`Ridge`, .* × [\d,]+", "scikit-learn"),
    Headline("Rolling fits by entity", r"rolling, flights.*", "polars-ols"),
    Headline("Lasso paths, seven tables", r"`elastic_net_path`, (?!correlated|sparse).*", "scikit-learn"),
    Headline("Top-10 lists by ALS, two logs", r"ALS, (Groceries|MovieLens).*", "implicit"),
    Headline("Top-10 lists that tune themselves", r"No arguments, [A-Z].*", "implicit"),
    Headline("Ratings, MovieLens 100k", r"MovieLens 100k, fold 1: no arguments", "Surprise"),
    Headline(
        "Tuning boosting, in 10 trials", r"(LightGBM|XGBoost|Histogram boosting): 10 trials.*", "Optuna"
    ),
]


def _peers(rows: list[Row]) -> str:
    return " or ".join(dict.fromkeys(re.sub(r",.*| `.*| [\d.]+$", "", row["peer"]) for row in rows))


def _bars(headline: Headline, races: list[Row]) -> list[tuple[list[Row], str]]:
    """The rows of each bar, and its role. It is one bar where the usual choice is the fastest peer."""
    races = [row for row in races if re.fullmatch(headline.cases, row["case"])]
    by_case = groupby(sorted(races, key=itemgetter("case")), itemgetter("case"))
    fastest = [min(rows, key=itemgetter("ratio")) for _, rows in by_case]
    usual = [row for row in races if row["peer"].startswith(headline.usual)]
    bars = [(fastest, "the fastest peer"), (usual, "the usual choice")]
    return [bar for bar in bars[: 1 if all(row in fastest for row in usual) else 2] if bar[0]]


def draw(races: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 7), layout="constrained")
    ax = figure.subplots()
    colours, handles, longest = {"the fastest peer": "#2a6fb0", "the usual choice": "#b8c4d0"}, {}, 1.0
    for place, headline in enumerate(HEADLINES):
        bars = _bars(headline, races)
        for i, (rows, role) in enumerate(bars):
            ratio, y = geometric_mean(row["ratio"] for row in rows), place + 0.38 * (i - (len(bars) - 1) / 2)
            handles[f"against {role}"] = ax.barh(y, ratio - 1, 0.36, left=1, color=colours[role])
            text = f"{ratio:.2g}× {_peers(rows)}" + " (we are slower)" * (ratio < 1)
            ax.text(max(ratio, 1) * 1.05, y, text, va="center", size=8)
            longest = max(longest, ratio)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set_yticks(range(len(HEADLINES)), [headline.label for headline in HEADLINES], size=9)
    ax.set(xscale="log", xlabel="times as fast, on real data", ylim=(len(HEADLINES) - 0.5, -0.5))
    ax.set_xlim(right=4 * longest)
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(handles.values(), handles, loc="lower right", frameon=False, fontsize=9)
    figure.savefig(path, dpi=110)
