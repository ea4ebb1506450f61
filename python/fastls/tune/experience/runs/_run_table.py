"""One source's past runs: a table of hyperparameters, scores and data sets."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls.tune.experience.runs import _meta_table
from fastls.tune.experience.runs._cells import NO_LABEL, Cells, spelling
from fastls.tune.experience.runs._frames import find_name, read_datasets

# How spreadsheets, R and databases write the score of a run that failed.
_NO_SCORE = {"none", "null", "na", "n/a", "#n/a", "<na>"}


@dataclass(frozen=True)
class RunTable:
    """Row i ran the hyperparameters in `columns` on `datasets[codes[i]]` and got the finite `scores[i]`."""

    columns: dict[str, Cells]
    datasets: list[Any]
    codes: NDArray[np.intp]
    scores: NDArray[np.float64]
    maximize: bool
    meta_features: dict[str, _meta_table.Features] = field(default_factory=dict)
    # The name of the score: one data set's runs from two sources share a scale only if it is the same.
    metric: str = ""
    # Whether the values come from a program, so that none can be a typing error.
    exact: bool = False
    # Whether an active hyperparameter's empty cell means "not recorded", rather than a value outside the
    # space.
    gaps: bool = False
    # The id of the study that produced these runs, so that it does not take its own trials as experience.
    origin: str | None = None

    @classmethod
    def from_columns(
        cls, columns: dict[str, NDArray[Any]], dataset: str, score: str, maximize: bool, meta_features: Any
    ) -> "RunTable":
        """Read a user's table, without its empty rows and columns and its failed runs."""
        dataset, score = _column("dataset", dataset, columns), _column("score", score, columns)
        if dataset == score:
            raise ValueError(f"dataset and score both name column {score!r}")
        names, codes = read_datasets(columns.pop(dataset), dataset)
        scores = _scores(Cells.from_array(columns.pop(score)), score)
        scored = np.isfinite(scores)
        if not scored.any():
            raise ValueError(f"column {score!r} holds no finite score")
        nameless = np.flatnonzero(scored & (codes < 0))
        if len(nameless):
            raise ValueError(f"column {dataset!r} is empty in row {nameless[0]}, which has a score")
        if isinstance(meta_features, list | tuple):
            chosen = [_column("meta_features", name, columns) for name in meta_features]
            described = _meta_table.from_rows(names, codes, {name: columns.pop(name) for name in chosen})
        else:
            described = {} if meta_features is None else _meta_table.each_dataset(meta_features, dataset)
        cells = {name: Cells.from_array(values) for name, values in columns.items()}
        runs = cls(cells, names, codes, scores, maximize, described, score.casefold()).take(scored)
        if not runs.columns:
            raise ValueError(f"frame has no hyperparameter column, only {dataset!r} and {score!r}")
        undescribed = [name for name in runs.datasets if str(name) not in described]
        if meta_features is not None and undescribed:
            raise ValueError(f"meta_features lacks data set {undescribed[0]!r} of column {dataset!r}")
        return runs

    @classmethod
    def from_trials(
        cls,
        dataset: Any,
        params: Sequence[Mapping[str, Any]],
        scores: Sequence[float],
        *,
        maximize: bool,
        meta_features: _meta_table.Features | None = None,
        origin: str | None = None,
    ) -> "RunTable":
        """The results of one search on one data set, without those that failed."""
        names = dict.fromkeys(name for trial in params for name in trial)
        columns = {name: Cells.from_values([trial.get(name, math.nan) for trial in params]) for name in names}
        described = {str(dataset): meta_features} if meta_features else {}
        codes, values = np.zeros(len(params), np.intp), np.array(scores, np.float64)
        runs = cls(
            columns, [dataset], codes, values, maximize, described, exact=True, gaps=True, origin=origin
        )
        return runs.take(np.isfinite(values))

    def to_state(self) -> dict[str, Any]:
        return vars(self) | {"columns": {name: dict(vars(cells)) for name, cells in self.columns.items()}}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "RunTable":
        columns = {name: Cells(**cells) for name, cells in state["columns"].items()}
        return replace(cls(**state), columns=columns)

    def renamed(self, names: Mapping[str, str]) -> "RunTable":
        """The same runs under other hyperparameter names."""
        return replace(self, columns={names.get(name, name): cells for name, cells in self.columns.items()})

    def column(self, name: str) -> NDArray[Any]:
        """A hyperparameter's values, NaN where it has none."""
        return self.columns[name].to_array() if name in self.columns else np.full(len(self.scores), np.nan)

    def take(self, keep: NDArray[np.bool_]) -> "RunTable":
        """The chosen rows, without the data sets and columns that they leave empty."""
        codes = self.codes[keep]
        present = np.bincount(codes, minlength=len(self.datasets)) > 0
        datasets = [name for name, is_present in zip(self.datasets, present, strict=True) if is_present]
        columns = {name: cells.take(keep) for name, cells in self.columns.items()}
        return replace(
            self,
            columns={name: cells for name, cells in columns.items() if cells.filled.any()},
            datasets=datasets,
            codes=(np.cumsum(present) - 1)[codes],
            scores=self.scores[keep],
            meta_features={n: self.meta_features[n] for n in map(str, datasets) if n in self.meta_features},
        )


def _column(argument: str, wanted: object, columns: Mapping[str, Any]) -> str:
    name = find_name(str(wanted), columns)
    if name is None:
        raise ValueError(f"{argument}: frame has no column {wanted!r}; its columns are {list(columns)}")
    return name


def _scores(cells: Cells, column: str) -> NDArray[np.float64]:
    unreadable = [code for code, label in enumerate(cells.labels) if spelling(label) not in _NO_SCORE]
    rows = np.flatnonzero((cells.codes != NO_LABEL) & np.isin(cells.codes, unreadable))
    if len(rows):
        raise ValueError(f"column {column!r} has {cells.value(rows[0])!r} in row {rows[0]}: not a number")
    return cells.numbers
