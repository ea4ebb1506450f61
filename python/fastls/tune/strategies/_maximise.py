"""The search for the acquisition function's maximum in a space too large to list.

It uses no gradients, so it serves every surrogate and every kind of hyperparameter: random rows first,
then ever smaller steps from the best of them and from the best trials.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from fastls.tune.space._dimensions import Array
from fastls.tune.space._space import Space, row_keys
from fastls.tune.strategies.inputs._protocol import History

Objective: TypeAlias = Callable[[Array], Array]

N_CLIMBERS = 6
N_TRIES = 18


class Effort(NamedTuple):
    n_random: int
    steps: tuple[float, ...]


# What a suggestion can afford in 20 ms. Surrogates with experience take longer to predict.
THOROUGH = Effort(400, (0.2, 0.1, 0.05, 0.03, 0.015, 0.005))
QUICK = Effort(256, (0.15, 0.05, 0.015))


def ranked_rows(
    objective: Objective, space: Space, history: History, effort: Effort, rng: np.random.Generator
) -> Array:
    """Rows of the space, by falling `objective` of their features."""

    def evaluate(unit: Array) -> tuple[Array, Array]:
        rows = space.at(unit)
        values = objective(space.features(rows))
        values[[key in history.seen for key in row_keys(rows)]] = -np.inf
        return rows, values

    width = len(space.axes) + 1
    unit = rng.random((effort.n_random, width))
    rows, values = evaluate(unit)
    found = [(rows, values)]
    complete = np.flatnonzero(history.having("complete"))
    leaders = history.rows[complete[np.argsort(-history.scores[complete])[: N_CLIMBERS // 3]]]
    top = np.argsort(-values)[: N_CLIMBERS - len(leaders)]
    places = np.vstack([unit[top], _places(space, leaders, rng)])
    heights = np.append(values[top], np.full(len(leaders), -np.inf))
    climbers = np.arange(N_CLIMBERS)
    for step in effort.steps:
        shape = N_CLIMBERS, N_TRIES, width
        moves = step * rng.standard_normal(shape) * np.exp(rng.normal(-0.5, 0.7, (*shape[:2], 1)))
        moves *= rng.random(shape) < max(0.3, 4 / width)
        tries = np.clip(places[:, None] + moves, 0, 1)
        # Small steps never leave a label or a coarse value, so some coordinates are drawn afresh.
        tries = np.where(rng.random(shape) < 0.2 / width, rng.random(shape), tries)
        rows, values = evaluate(tries.reshape(-1, width))
        found.append((rows, values))
        values = values.reshape(shape[:2])
        winners = values.argmax(axis=1)
        higher = values[climbers, winners] > heights
        places[higher], heights[higher] = tries[climbers, winners][higher], values[climbers, winners][higher]
    rows, values = (np.concatenate(part) for part in zip(*found, strict=True))
    return rows[np.argsort(-values, kind="stable")]


def _places(space: Space, rows: Array, rng: np.random.Generator) -> Array:
    """Places in the unit cube at or near `rows`."""
    unit = rng.random((len(rows), len(space.axes) + 1))
    for place, row, index in zip(unit, rows, space.alternative_of(rows), strict=True):
        place[-1] = (index + 0.5) / len(space.branches)
        for slot in space.branches[index].slots:
            if not np.isnan(row[slot.column]):
                place[slot.column] = slot.domain.unit(row[slot.column, None])[0]
    return unit
