"""The runs on small tables, cut to an estimator's fixed settings and to a space."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls.tune.experience.bundled._tables import SMALL, ScoreTable, joined, meta_features, read
from fastls.tune.models._catalogue import family_of
from fastls.tune.models._sklearn import MAX_TREE_DEPTH
from fastls.tune.space._axis import Axis
from fastls.tune.space._dimensions import is_number
from fastls.tune.space._space import Space

_DEPTH = "estimator__max_depth"
# The tables that are full grids, and so have a slice near any fixed value of a hyperparameter.
_GRIDS = ("svc", "adaboost")
# On standardised columns both mean one over their number.
_GAMMA_RULES = ("scale", "auto")


def small_table(estimator: Any) -> str | None:
    """The name of the table for this model, if there is one."""
    from sklearn.base import is_classifier

    family = family_of(estimator)
    if family is not None and family.name == "hist_boosting" and is_classifier(estimator):
        return "hist_gradient_boosting"
    return family.name if family is not None and family.name in SMALL else None


def small_runs(model: str, estimator: Any, prefix: str, space: Space) -> ScoreTable:
    """The model's runs under the space's names, at the estimator's own values of what is not tuned."""
    table = read(model)
    names = {name: prefix + name for name in table.columns}
    fixed = estimator.get_params()
    if model == "adaboost":
        trees = space.axes.get(prefix + "estimator")
        if trees is None:
            fixed[_DEPTH] = fixed.get(_DEPTH, 1) or MAX_TREE_DEPTH
        elif trees.numeric:
            names[_DEPTH] = trees.name
        else:
            fixed.pop(_DEPTH, None)
    if model == "svc" and names["gamma"] in space.axes:
        table = _with_gamma_rules(table, space.axes[names["gamma"]].labels)
    untuned = [name for name in names if names[name] not in space.axes]
    for name in untuned if model in _GRIDS else ():
        table = table.take(_nearest(table.columns[name], _settings(name, fixed.get(name), table.datasets)))
    for name in names if model in _GRIDS else ():
        if name not in untuned:
            table = _moved_to_bound(table, name, space.axes[names[name]])
    return table.with_columns({names[n]: cells for n, cells in table.columns.items() if n not in untuned})


def _moved_to_bound(table: ScoreTable, name: str, axis: Axis) -> ScoreTable:
    """If no measured number lies within the bounds, the runs of the nearest one stand for the bound."""
    cells = table.columns[name]
    numbers = np.array([cell if is_number(cell) else np.nan for cell in cells], dtype=float)
    inside = np.clip(numbers, axis.low, axis.high)
    if not axis.numeric or np.isnan(numbers).all() or (inside == numbers).any():
        return table
    nearest = numbers == numbers[np.nanargmin(np.abs(inside - numbers))]
    return table.with_columns({**table.columns, name: np.where(nearest, inside, cells)})


def _with_gamma_rules(table: ScoreTable, labels: Collection[Any]) -> ScoreTable:
    """The table, and the runs that stand for gamma="scale" and "auto" if these are among the labels."""
    rbf, tables = table.take(table.columns["kernel"] == "rbf"), [table]
    for rule in _GAMMA_RULES:
        if rule in labels:
            runs = rbf.take(_nearest(rbf.columns["gamma"], _settings("gamma", rule, rbf.datasets)))
            tables.append(runs.with_columns({**runs.columns, "gamma": rule}))
    return joined(tables)


def _settings(name: str, value: Any, datasets: Collection[str]) -> Any:
    """What a fixed value comes to in each run."""
    if name == "gamma" and value in _GAMMA_RULES:
        described = meta_features()
        return np.exp([-described[dataset]["log_n_features"] for dataset in datasets])
    return value


def _nearest(cells: NDArray[np.object_], wanted: Any) -> NDArray[np.bool_]:
    """The cells that hold the wanted word, or the number nearest in ratio, or nothing."""
    if isinstance(wanted, str):
        return np.asarray(cells == wanted)
    if not len(cells) or not (isinstance(wanted, np.ndarray) or (is_number(wanted) and wanted > 0)):
        return np.ones(len(cells), bool)
    logs = np.log(cells.astype(float))
    inactive: NDArray[np.bool_] = np.isnan(logs)
    if inactive.all():
        return inactive
    levels = np.unique(logs[~inactive])
    nearest = levels[np.abs(np.log(np.reshape(wanted, (-1, 1))) - levels).argmin(axis=1)]
    return np.asarray(inactive | (logs == nearest))
