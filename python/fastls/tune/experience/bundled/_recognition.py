"""`experience="auto"`: finds the shipped runs that apply to an estimator and to the user's space."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls.tune.experience._pipelines import last_step
from fastls.tune.experience._run_table import RunTable
from fastls.tune.experience.bundled._spaces import MAX_TREE_DEPTH, SPACES, estimator_classes, nested
from fastls.tune.experience.bundled._tables import ScoreTable, as_runs, joined, meta_features, read
from fastls.tune.space._dimensions import Choice, Dimension, Int, is_number
from fastls.tune.space._space import Space, SpaceLike

_DEPTH = "estimator__max_depth"
# The tables that are full grids, and so have a slice near any fixed value of a hyperparameter.
_GRIDS = ("svc", "adaboost")
# On standardised columns both mean one over their number.
_GAMMA_RULES = ("scale", "auto")


class Recognised(NamedTuple):
    """The space to search (the user's, if there is one), and the shipped runs under its names."""

    space: SpaceLike
    runs: RunTable


def recognise(estimator: Any, space: "SpaceLike | None" = None) -> Recognised | None:
    """What the bundle knows about tuning `estimator`, or the last step of a pipeline, over `space`."""
    tuned = None if space is None else Space(space)
    prefix, estimator = last_step(estimator, () if tuned is None else tuned.axes)
    if tuned is not None and (step := prefix.removesuffix("__")) in tuned.axes:
        return _recognise_choice(step, tuned)
    model = _model_of(estimator)
    if model is None:
        return None
    if space is None or tuned is None:
        space = nested(_default_space(model, estimator), prefix)
        tuned = Space(space)
    table = _slice(model, estimator, prefix, tuned)
    return Recognised(space, as_runs(table)) if table.columns and len(table.scores) else None


def _recognise_choice(step: str, space: Space) -> Recognised | None:
    """The runs for a space that chooses the pipeline's last step."""
    options: dict[Any, Any] = {}
    for dimension in space.axes[step].dimensions:
        if not isinstance(dimension, Choice):
            return None
        options |= dict(zip(dimension.labels, dimension.values, strict=True))
    tables = []
    for label, estimator in options.items():
        model = _model_of(estimator)
        # Runs of only some of the options would say nothing about which one to choose.
        if model is None:
            return None
        table = _slice(model, estimator, f"{step}__", space)
        if not len(table.scores):
            return None
        tables.append(table.with_columns({step: label, **table.columns}))
    return Recognised(space, as_runs(joined(tables)))


def _model_of(estimator: Any) -> str | None:
    from sklearn.tree import DecisionTreeClassifier

    model = next((name for name, kind in estimator_classes().items() if isinstance(estimator, kind)), None)
    if model == "svc" and (callable(estimator.kernel) or estimator.kernel == "precomputed"):
        return None  # X is not a table of features, so no other kernel may take this one's place.
    if model == "adaboost" and not isinstance(estimator.estimator, DecisionTreeClassifier | None):
        return None
    return model


def _default_space(model: str, estimator: Any) -> dict[str, Dimension]:
    space = SPACES[model]()
    if model == "adaboost" and estimator.estimator is not None:
        # The user's own tree keeps its other settings.
        del space["estimator"]
        space[_DEPTH] = Int(1, MAX_TREE_DEPTH)
    return space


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
