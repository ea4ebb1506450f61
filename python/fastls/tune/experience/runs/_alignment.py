"""Encodes past runs as rows of a study's space, and reports the runs and columns that do not fit."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls.tune.experience.runs._cells import Cells
from fastls.tune.experience.runs._frames import find_name
from fastls.tune.experience.runs._matching import code_of_empty, match
from fastls.tune.experience.runs._run_table import RunTable
from fastls.tune.space._branch import Branch
from fastls.tune.space._dimensions import Array
from fastls.tune.space._space import Space
from fastls.tune.strategies import PastRuns

_NOTHING = -1


class Omissions:
    """What did not overlap, gathered for one warning."""

    def __init__(self) -> None:
        self.total = self.used = 0
        self.outside: Counter[str] = Counter()
        self.examples: dict[str, str] = {}
        self.extra: dict[str, None] = {}
        self.unrecorded: dict[str, None] = {}

    def describe(self, subject: str) -> str:
        """One sentence, or nothing if all overlapped."""
        parts = [
            f"left out {count:,} whose {name!r} is not in the space (such as {self.examples[name]})"
            for name, count in self.outside.items()
        ]
        if self.extra:
            parts.append(f"left out {', '.join(map(repr, self.extra))}, which the space lacks")
        if self.unrecorded:
            parts.append(f"some or all did not record {', '.join(map(repr, self.unrecorded))}")
        return f"{self.used:,} of {self.total:,} {subject} are used: {'; '.join(parts)}" if parts else ""


class _Fit(NamedTuple):
    """Runs in one alternative of the space."""

    rows: Array
    unrecorded: NDArray[np.bool_]  # shaped like rows
    bad_column: NDArray[np.intp]  # a column whose value is not in the alternative, or _NOTHING
    is_typo: NDArray[np.bool_]  # whether that value looks like a typing error
    distance: Array  # lower for the alternative that suits a run better


def align(
    sources: Sequence[RunTable], space: Space, omissions: Omissions | None = None, own: str | None = None
) -> PastRuns | None:
    """The runs as strategies take them, or None if none overlaps. The study `own` is left out."""
    omissions = omissions or Omissions()
    sources = [runs for runs in sources if len(runs.scores) and (own is None or runs.origin != own)]
    indices: dict[tuple[str, str, bool], int] = {}
    names: list[Any] = []
    described: dict[str, dict[str, float]] = {}
    parts = []
    for runs in sources:
        rows, keep = place(runs, space, omissions)
        merged = np.zeros(len(runs.datasets), np.intp)
        for code in np.flatnonzero(np.bincount(runs.codes[keep])):
            name = runs.datasets[code]
            # An error and an accuracy on one data set are not on one scale, so they stay apart.
            merged[code] = indices.setdefault((str(name), runs.metric, runs.maximize), len(names))
            if merged[code] == len(names):
                names.append(name)
        for name, features in runs.meta_features.items():
            described[name] = described.get(name, {}) | features
        scores = runs.scores[keep]
        parts.append((rows[keep], scores if runs.maximize else -scores, merged[runs.codes[keep]]))
    if not names:
        return None
    known = [described.get(str(name), {}) for name in names]
    meta_features = {
        feature: np.array([features.get(feature, np.nan) for features in known])
        for feature in dict.fromkeys(feature for features in known for feature in features)
    }
    rows, scores, datasets = map(np.concatenate, zip(*parts, strict=True))
    return PastRuns(rows, scores, datasets, names, meta_features or None)


def place(runs: RunTable, space: Space, omissions: Omissions) -> tuple[Array, NDArray[np.bool_]]:
    """Each run's row in the space, and whether it has one."""
    columns = _columns(runs, space, omissions)
    best = _fit(runs, columns, space.branches[0])
    for branch in space.branches[1:]:
        other = _fit(runs, columns, branch)
        better = other.distance < best.distance
        for mine, theirs in zip(best, other, strict=True):
            mine[better] = theirs[better]

    names = list(space.axes)
    if not runs.exact and best.is_typo.any():
        row = int(best.is_typo.argmax())
        name = names[best.bad_column[row]]
        raise ValueError(
            f"experience: column {name!r} has {columns[name].value(row)!r} for data set "
            f"{runs.datasets[runs.codes[row]]!r}, which is not clearly one value of "
            f"{space.axes[name].dimensions[0]!r}; correct it, or drop those rows"
        )
    for column in np.unique(best.bad_column[best.bad_column != _NOTHING]):
        name, outside = names[column], best.bad_column == column
        row = int(outside.argmax())
        omissions.outside[name] += int(outside.sum())
        example = repr(columns[name].value(row)) if columns[name].filled[row] else "an empty cell"
        omissions.examples.setdefault(name, example)
    keep = best.bad_column == _NOTHING
    omissions.unrecorded |= {names[j]: None for j in np.flatnonzero(best.unrecorded[keep].any(axis=0))}
    keep &= ~(np.isnan(best.rows).all(axis=1) & best.unrecorded.any(axis=1))
    omissions.total += len(keep)
    omissions.used += int(keep.sum())
    return best.rows, keep


def _columns(runs: RunTable, space: Space, omissions: Omissions) -> dict[str, Cells]:
    """The columns by the space's names, which they may spell in another letter case."""
    spare = dict(runs.columns)
    columns = {name: spare.pop(name) for name in space.axes if name in spare}
    for name in space.axes:
        # The prefixes are those of scikit-learn's cv_results_ and Optuna's trials_dataframe.
        for wanted in (name, f"param_{name}", f"params_{name}"):
            if name not in columns and (found := find_name(wanted, spare)) is not None:
                columns[name] = spare.pop(found)
    omissions.extra |= dict.fromkeys(spare)
    return columns


def _fit(runs: RunTable, columns: dict[str, Cells], branch: Branch) -> _Fit:
    count = len(runs.scores)
    rows = np.full((count, branch.n_columns), np.nan, order="F")
    unrecorded = np.zeros(rows.shape, bool, order="F")
    bad_column, is_typo, distance = np.full(count, _NOTHING, np.intp), np.zeros(count, bool), np.zeros(count)
    for variable in branch.variables:
        cells = columns.get(variable.axis.name)
        filled = np.zeros(count, bool) if cells is None else cells.filled
        active = np.ones(count, bool)
        for parent, wanted in variable.conditions.items():
            # Where the parent was not recorded, a value shows that the condition held.
            active &= np.isin(rows[:, parent.column], wanted) | (unrecorded[:, parent.column] & filled)
        if cells is None:
            unrecorded[:, variable.column] = active
            continue
        codes, typos = match(cells, variable)
        if not runs.exact:
            codes[~filled] = code_of_empty(variable)
        missing = active & ~filled & np.isnan(codes)
        if not runs.gaps:
            missing &= (np.bincount(runs.codes[filled], minlength=len(runs.datasets)) == 0)[runs.codes]
        unrecorded[:, variable.column] = missing
        rows[:, variable.column] = np.where(active, codes, np.nan)
        outside = active & np.isnan(codes) & ~unrecorded[:, variable.column]
        first = outside & ~is_typo & (typos | (bad_column == _NOTHING))
        bad_column[first], is_typo[first] = variable.column, typos[first]
        # Pick the alternative that fits best. A value out of range costs more than any number of missing
        # ones. A likely typing error costs less, so that it is reported and not blamed on the alternative.
        distance += outside * np.where(typos, 2.0, 3.0) * (branch.n_columns + 1) - (active & filled)
    return _Fit(rows, unrecorded, bad_column, is_typo, distance + unrecorded.sum(axis=1))
