"""`experience="auto"`: finds the shipped runs that apply to an estimator and to the user's space."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls.tune.experience.bundled._families import Family, family_of
from fastls.tune.experience.bundled._spaces import MAX_TREE_DEPTH, nested, space_of
from fastls.tune.experience.bundled._tables import (
    ENSEMBLES,
    SMALL,
    ScoreTable,
    as_runs,
    joined,
    meta_features,
    read,
)
from fastls.tune.experience.runs._pipelines import last_step
from fastls.tune.experience.runs._run_table import RunTable
from fastls.tune.space._dimensions import Choice, is_number
from fastls.tune.space._space import Space

_DEPTH = "estimator__max_depth"
# The tables that are full grids, and so have a slice near any fixed value of a hyperparameter.
_GRIDS = ("svc", "adaboost")
# On standardised columns both mean one over their number.
_GAMMA_RULES = ("scale", "auto")


def boosting_to_stage(estimator: Any, space: Space) -> Family | None:
    """The estimator's family, if the space is mostly its own, which leaves the number of rounds to be found.

    With any other space a search must score what a grid search would.
    """
    prefix, last = last_step(estimator, space.axes)
    family = family_of(last)
    if family is None or family.rounds is None:
        return None
    if {prefix.removesuffix("__"), prefix + family.spelt(family.rounds, last)} & space.axes.keys():
        return None
    own = nested(space_of(family, last), prefix)
    kept = [name for name in own.keys() & space.axes.keys() if own[name] in space.axes[name].dimensions]
    return family if 2 * len(kept) > len(own) else None


def bundled_runs(estimator: Any, space: Space) -> RunTable | None:
    """What the bundle knows about tuning `estimator`, or the last step of a pipeline, over `space`."""
    prefix, last = last_step(estimator, space.axes)
    if (step := prefix.removesuffix("__")) in space.axes:
        return _runs_of_choice(step, space)
    staged, family = boosting_to_stage(estimator, space) is not None, family_of(last)
    if not staged and (model := _small_table(last)):
        table = _slice(model, last, prefix, space)
        return as_runs(table) if table.columns and len(table.scores) else None
    if family is None or family.name not in ENSEMBLES:
        return None
    table = _ensemble_runs(family, last, prefix, space, staged)
    return as_runs(table, ensembles=True) if table.columns else None


def _ensemble_runs(family: Family, estimator: Any, prefix: str, space: Space, staged: bool) -> ScoreTable:
    table = read(family.name)
    columns = dict(table.columns)
    if family.rounds is not None and not staged:
        rounds, name = read(family.name, "rounds").scores.astype(int), family.spelt(family.rounds, estimator)
        columns[family.rounds] = rounds
        if prefix + name not in space.axes:
            # With fixed rounds, the rate that takes a model as far is what matches a run at its best round.
            columns["learning_rate"] = (
                columns["learning_rate"] * rounds / (estimator.get_params()[name] or 100)
            )
    named = {prefix + family.spelt(name, estimator): cells for name, cells in columns.items()}
    return table.with_columns({name: cells for name, cells in named.items() if name in space.axes})


def _runs_of_choice(step: str, space: Space) -> RunTable | None:
    """The runs for a space that chooses the pipeline's last step."""
    options: dict[Any, Any] = {}
    for dimension in space.axes[step].dimensions:
        if not isinstance(dimension, Choice):
            return None
        options |= dict(zip(dimension.labels, dimension.values, strict=True))
    tables = []
    for label, estimator in options.items():
        model = _small_table(estimator)
        # Runs of only some of the options would say nothing about which one to choose.
        if model is None:
            return None
        table = _slice(model, estimator, f"{step}__", space)
        if not len(table.scores):
            return None
        tables.append(table.with_columns({step: label, **table.columns}))
    return as_runs(joined(tables))


def _small_table(estimator: Any) -> str | None:
    from sklearn.base import is_classifier

    family = family_of(estimator)
    if family is not None and family.name == "hist_boosting" and is_classifier(estimator):
        return "hist_gradient_boosting"
    return family.name if family is not None and family.name in SMALL else None


def _slice(model: str, estimator: Any, prefix: str, space: Space) -> ScoreTable:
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
    return table.with_columns({names[n]: cells for n, cells in table.columns.items() if n not in untuned})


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
