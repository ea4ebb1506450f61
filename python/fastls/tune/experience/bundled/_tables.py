"""Reads the data files, which have a row for each configuration and a column for each data set.

Those of this folder hold accuracies on small tables. Those of ``ensembles`` hold losses on larger ones, and
beside them the best number of rounds and the seconds of each fit.
"""

import csv
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls.tune.experience.runs._frames import read_columns
from fastls.tune.experience.runs._run_table import RunTable

_FOLDER = files(__package__)
SMALL = ("svc", "adaboost", "hist_gradient_boosting")
ENSEMBLES = ("lightgbm", "xgboost", "hist_boosting", "random_forest")


@dataclass(frozen=True)
class ScoreTable:
    """Run i scored `scores[i]` on `datasets[i]`. A hyperparameter's cell is NaN where it is inactive."""

    columns: Mapping[str, NDArray[np.object_]]
    datasets: NDArray[np.object_]
    scores: NDArray[np.float64]

    def take(self, keep: NDArray[np.bool_]) -> "ScoreTable":
        columns = {name: cells[keep] for name, cells in self.columns.items()}
        return ScoreTable(columns, self.datasets[keep], self.scores[keep])

    def with_columns(self, columns: Mapping[str, Any]) -> "ScoreTable":
        """The same runs with these columns. A single value fills its column."""
        filled = {name: np.full(len(self.scores), cells, dtype=object) for name, cells in columns.items()}
        return ScoreTable(filled, self.datasets, self.scores)


@cache
def meta_features(ensembles: bool = False) -> dict[str, dict[str, float]]:
    about = json.loads(((_FOLDER / "ensembles" if ensembles else _FOLDER) / "about.json").read_text("utf-8"))
    return {name: entry["meta_features"] for name, entry in about["datasets"].items()}


def _value(cell: str) -> int | float | str:
    try:
        return int(cell) if cell.isdigit() else float(cell or "nan")
    except ValueError:
        return {"True": True, "False": False}.get(cell, cell)


@cache
def read(model: str, measure: str = "loss") -> ScoreTable:
    file = (
        _FOLDER / "ensembles" / f"{model}_{measure}.csv" if model in ENSEMBLES else _FOLDER / f"{model}.csv"
    )
    header, *rows = csv.reader(file.read_text("utf-8").splitlines())
    cells = dict(zip(header, zip(*rows, strict=True), strict=True))
    cells.pop("found_on", None)
    names = list(meta_features(model in ENSEMBLES))
    scores = np.array([cells.pop(name) for name in names], dtype=float)
    columns = {
        name: np.tile(np.array([_value(cell) for cell in column], dtype=object), len(names))
        for name, column in cells.items()
    }
    return ScoreTable(columns, np.repeat(np.array(names, dtype=object), len(rows)), scores.ravel())


def joined(tables: Sequence[ScoreTable]) -> ScoreTable:
    """All the tables' runs. Each is inactive in the columns that only the others have."""
    columns = {
        name: np.concatenate([t.columns.get(name, np.full(len(t.scores), np.nan)) for t in tables])
        for name in dict.fromkeys(name for table in tables for name in table.columns)
    }
    datasets, scores = [t.datasets for t in tables], [t.scores for t in tables]
    return ScoreTable(columns, np.concatenate(datasets), np.concatenate(scores))


def as_runs(table: ScoreTable, ensembles: bool = False) -> RunTable:
    columns = read_columns({**table.columns, "<dataset>": table.datasets, "<score>": table.scores}, "columns")
    runs = RunTable.from_columns(columns, "<dataset>", "<score>", not ensembles, meta_features(ensembles))
    # A grid without conditions gives the linear kernel a gamma too. Those runs hold for any value of it.
    return replace(runs, gaps=True)
