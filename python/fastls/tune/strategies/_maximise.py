"""The search for the acquisition function's maximum in a space too large to list.

It uses no gradients, so it works with every surrogate and kind of hyperparameter: random search, then hill
climbing with shrinking steps from the best random points and the best trials.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastls.tune.space._dimensions import Array
from fastls.tune.space._space import row_keys
from fastls.tune.strategies._feasible_set import FeasibleSet
from fastls.tune.strategies.inputs._pareto import non_dominated
from fastls.tune.strategies.inputs._protocol import History

Objective: TypeAlias = Callable[[Array], Array]

N_STARTS = 6
N_TRIES = 18


class Effort(NamedTuple):
    n_random: int
    steps: tuple[float, ...]


# What a suggestion can afford in 20 ms. Surrogates with experience take longer to predict.
THOROUGH = Effort(400, (0.2, 0.1, 0.05, 0.03, 0.015, 0.005))
QUICK = Effort(256, (0.15, 0.05, 0.015))
# Only short steps from members of the Pareto front, where the surrogates can be trusted.
NEAR_FRONT = Effort(N_STARTS, (0.1, 0.07, 0.04, 0.02))


def ranked_rows(
    objective: Objective,
    feasible_set: FeasibleSet,
    history: History,
    effort: Effort,
    rng: np.random.Generator,
) -> Array:
    """Rows of the feasible set, by falling `objective` of their features."""
    space = feasible_set.space

    def evaluate(rows: Array, allowed: NDArray[np.bool_]) -> Array:
        values = np.full(len(rows), -np.inf)
        usable = allowed & np.array([key not in history.seen for key in row_keys(rows)], bool)
        if usable.any():
            values[usable] = objective(space.features(rows[usable]))
        return values

    width = len(space.axes) + 1
    unit = feasible_set.sample_unit(effort.n_random, rng)
    rows = space.at(unit)
    values = evaluate(rows, np.ones(len(rows), bool))
    found = [(rows, values)]
    complete = np.flatnonzero(history.having("complete") & history.feasible)
    if history.objectives.shape[1] > 1:
        starts = history.rows[rng.permutation(complete[non_dominated(history.objectives[complete])])]
        starts = starts[: 2 * N_STARTS // 3]
        if effort is NEAR_FRONT and len(starts):
            starts = np.resize(starts, (N_STARTS, starts.shape[1]))
    else:
        starts = history.rows[complete[np.argsort(-history.scores[complete])[: N_STARTS // 3]]]
    top = np.argsort(-values)[: N_STARTS - len(starts)]
    points = np.vstack([unit[top], space.to_unit(starts, rng)])
    current = np.append(values[top], np.full(len(starts), -np.inf))
    chains = np.arange(len(points))
    for step in effort.steps:
        shape = len(points), N_TRIES, width
        moves = step * rng.standard_normal(shape) * np.exp(rng.normal(-0.5, 0.7, (*shape[:2], 1)))
        moves *= rng.random(shape) < max(0.3, 4 / width)
        tries = np.clip(points[:, None] + moves, 0, 1)
        # Small steps never leave a label or a coarse value, so some coordinates are drawn afresh.
        tries = np.where(rng.random(shape) < 0.2 / width, rng.random(shape), tries)
        rows = space.at(tries.reshape(-1, width))
        values = evaluate(rows, feasible_set.allowed(rows))
        found.append((rows, values))
        values = values.reshape(shape[:2])
        winners = values.argmax(axis=1)
        higher = values[chains, winners] > current
        points[higher], current[higher] = tries[chains, winners][higher], values[chains, winners][higher]
    rows, values = (np.concatenate(part) for part in zip(*found, strict=True))
    return rows[np.argsort(-values, kind="stable")[: np.count_nonzero(values > -np.inf)]]
