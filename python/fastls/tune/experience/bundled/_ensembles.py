"""The runs of boosting and forests, translated for an estimator and a space, and the time that they took."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastls.tune.experience.bundled._tables import ENSEMBLES, ScoreTable, read
from fastls.tune.models._boosting import Booster
from fastls.tune.models._catalogue import tunes_family
from fastls.tune.models._family import Family
from fastls.tune.models._wrappers import final_model
from fastls.tune.space._dimensions import Array, Choice
from fastls.tune.space._space import Space

# The penalty on the squares and products of a quadratic in features from -1 to 1. There are about half as
# many of those as runs. Leave-one-out errors on the bundle change little from 1 to 10.
RIDGE = 3.0


def ensemble_runs(family: Family, model: Any, prefix: str, space: Space, staged: bool) -> ScoreTable:
    """The runs under the space's names. `staged`: the search finds the rounds, as the runs did."""
    table = read(family.name)
    if isinstance(family, Booster) and not staged:
        table = _with_rounds(table, family, model, _tuned_names(family, [family.rounds], prefix, space))
    names = _tuned_names(family, list(table.columns), prefix, space)
    # Runs say nothing about a parameter that has only words in the space, such as max_features="sqrt".
    names = {
        n: own for n, own in names.items() if space.axes[own].numeric or isinstance(table.columns[n][0], bool)
    }
    if staged or not isinstance(family, Booster):
        table = _within_bounds(table, family, names, space)
    return table.with_columns({names[name]: table.columns[name] for name in names})


def log_cost(estimator: Any, space: Space) -> Callable[[Array], Array] | None:
    """A function from the space's features to the logarithm of a fit's time, up to a constant."""
    family = tunes_family(estimator, space.axes)
    if family is None or family.name not in ENSEMBLES:
        return None
    table = read(family.name, "seconds")
    names = _tuned_names(family, list(table.columns), final_model(estimator)[0], space)
    seconds = table.scores.reshape(len(set(table.datasets)), -1)
    rows = [space.row({names[n]: table.columns[n][i] for n in names}) for i in range(seconds.shape[1])]
    return _quadratic(space.features(np.array(rows)), np.log(seconds).mean(axis=0))


def _tuned_names(family: Family, names: list[str], prefix: str, space: Space) -> dict[str, str]:
    """What the space calls those of the parameters that it has."""
    spelt = {name: [prefix + a for a in family.aliases(name) if prefix + a in space.axes] for name in names}
    return {name: found[0] for name, found in spelt.items() if found}


def _with_rounds(table: ScoreTable, family: Booster, model: Any, tuned: dict[str, str]) -> ScoreTable:
    rounds = read(family.name, "rounds").scores.astype(int)
    if tuned:
        return table.with_columns({**table.columns, family.rounds: rounds})
    # With fixed rounds, the rate that takes a model as far is what matches a run at its best round.
    fixed = family.value(model.get_params(), family.rounds) or 100
    return table.with_columns(
        {**table.columns, "learning_rate": table.columns["learning_rate"] * rounds / fixed}
    )


def _within_bounds(table: ScoreTable, family: Family, names: dict[str, str], space: Space) -> ScoreTable:
    """Each run moved to the nearest point within the space's bounds, so that no edit of them loses it.

    Its loss changes as a quadratic fit to its data set's runs does, as far as those were measured.
    """
    moved = dict(table.columns)
    for name, cells in table.columns.items():
        if (axis := space.axes.get(names.get(name, ""))) is None:
            continue
        if not isinstance(cells[0], bool) and axis.numeric:
            moved[name] = np.clip(cells.astype(float), axis.low, axis.high).astype(object)
        elif isinstance(only := axis.dimensions[0], Choice) and len(only.labels) == 1:
            moved[name] = np.full(len(cells), only.labels[0], dtype=object)
    if all((moved[name] == table.columns[name]).all() for name in names):
        return table
    measured, losses = (
        Space(family.dimensions()),
        np.log(table.scores).reshape(len(set(table.datasets)), -1).T,
    )
    before, after = (
        measured.features(
            np.array([measured.row({n: c[i] for n, c in each.items()}) for i in range(len(losses))])
        )
        for each in (table.columns, moved)
    )
    smooth = _quadratic(before, losses)
    return ScoreTable(moved, table.datasets, np.exp(losses + smooth(after) - smooth(before)).T.ravel())


def _quadratic(X: Array, Y: Array) -> Callable[[Array], Array]:
    """A ridge fit of Y on the columns of X and their products. It is constant beyond the range of X."""
    low, high = X.min(axis=0), X.max(axis=0)
    i, j = np.triu_indices(X.shape[1])

    def terms(points: Array) -> Array:
        Z = (2 * np.clip(points, low, high) - low - high) / np.where(high > low, high - low, 1)
        return np.column_stack([np.ones(len(Z)), Z, Z[:, i] * Z[:, j]])

    F = terms(X)
    penalty = np.diag(np.r_[np.full(1 + X.shape[1], 1e-3), np.full(len(i), RIDGE)])
    weights = np.linalg.solve(F.T @ F + penalty, F.T @ Y)
    return lambda points: terms(points) @ weights
