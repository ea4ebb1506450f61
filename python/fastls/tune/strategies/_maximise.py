"""The search for the acquisition function's maximum in a space too large to list.

It uses no gradients, so it serves every surrogate and every kind of hyperparameter: random rows first,
then ever smaller steps from the best of them and from the best trials.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastls.tune.space._dimensions import Array
from fastls.tune.space._space import row_keys
from fastls.tune.strategies._pool import Pool
from fastls.tune.strategies.inputs._pareto import non_dominated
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
# Only short steps from members of the Pareto front, where the surrogates can be trusted.
NEAR_FRONT = Effort(N_CLIMBERS, (0.1, 0.07, 0.04, 0.02))


def ranked_rows(
    objective: Objective, pool: Pool, history: History, effort: Effort, rng: np.random.Generator
) -> Array:
    """Rows of the pool, by falling `objective` of their features."""
    space = pool.space

    def evaluate(rows: Array, allowed: NDArray[np.bool_]) -> Array:
        values = np.full(len(rows), -np.inf)
        usable = allowed & np.array([key not in history.seen for key in row_keys(rows)], bool)
        if usable.any():
            values[usable] = objective(space.features(rows[usable]))
        return values

    width = len(space.axes) + 1
    unit = pool.places(effort.n_random, rng)
    rows = space.at(unit)
    values = evaluate(rows, np.ones(len(rows), bool))
    found = [(rows, values)]
    complete = np.flatnonzero(history.having("complete") & history.feasible)
    if history.objectives.shape[1] > 1:
        leaders = history.rows[rng.permutation(complete[non_dominated(history.objectives[complete])])]
        leaders = leaders[: 2 * N_CLIMBERS // 3]
        if effort is NEAR_FRONT and len(leaders):
            leaders = np.resize(leaders, (N_CLIMBERS, leaders.shape[1]))
    else:
        leaders = history.rows[complete[np.argsort(-history.scores[complete])[: N_CLIMBERS // 3]]]
    top = np.argsort(-values)[: N_CLIMBERS - len(leaders)]
    places = np.vstack([unit[top], space.places(leaders, rng)])
    heights = np.append(values[top], np.full(len(leaders), -np.inf))
    climbers = np.arange(len(places))
    for step in effort.steps:
        shape = len(places), N_TRIES, width
        moves = step * rng.standard_normal(shape) * np.exp(rng.normal(-0.5, 0.7, (*shape[:2], 1)))
        moves *= rng.random(shape) < max(0.3, 4 / width)
        tries = np.clip(places[:, None] + moves, 0, 1)
        # Small steps never leave a label or a coarse value, so some coordinates are drawn afresh.
        tries = np.where(rng.random(shape) < 0.2 / width, rng.random(shape), tries)
        rows = space.at(tries.reshape(-1, width))
        values = evaluate(rows, pool.allowed(rows))
        found.append((rows, values))
        values = values.reshape(shape[:2])
        winners = values.argmax(axis=1)
        higher = values[climbers, winners] > heights
        places[higher], heights[higher] = tries[climbers, winners][higher], values[climbers, winners][higher]
    rows, values = (np.concatenate(part) for part in zip(*found, strict=True))
    return rows[np.argsort(-values, kind="stable")[: np.count_nonzero(values > -np.inf)]]
