"""A whole fit: sort the ratings, settle the schedule, train, and return to the ratings' own units."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastls import _native
from fastls._inputs.keys._ratings import Ratings, as_ratings, require_some
from fastls._output._progress import Progress
from fastls._output._warnings import warn
from fastls.factorization.ratings._biases import Biases
from fastls.factorization.ratings._blocks import ITEMS, USERS, Part, Units, choose_units, sort_ratings
from fastls.factorization.ratings._gibbs import BYTES_PER_RATING, USUAL_SWEEPS, Spread, sample
from fastls.factorization.ratings._recipe import Recipe
from fastls.factorization.ratings._schedule import Schedule, Settings, search, without_search
from fastls.factorization.ratings._side import Penalties, Side
from fastls.factorization.ratings._solvers import LEAST_PENALTY, Diverged, Solver, Start
from fastls.factorization.serving._lists import Floats, Lists

_HELD_OUT_SHARE = 0.1
# Smaller tables are split several times, until about this many ratings have been held out in all.
_HELD_OUT_WANTED, _MOST_SPLITS = 10_000, 10
# Below this, holding out a few ratings changes the table too much to say anything about it.
_LEAST_FOR_SEARCH = 50
# An automatic step that diverges, as on ratings with wild outliers, is tried again at these shares.
_CAUTIONS = (1, 1 / 4, 1 / 16, 1 / 64, 1 / 256)
# Biases alone are refitted until none moves by this much.
_BIAS_TOLERANCE, _MOST_BIAS_SWEEPS = 1e-5, 200


class Trained(NamedTuple):
    """A model in the ratings' own units, but for `schedule`."""

    sides: list[Side]
    penalties: Penalties
    units: Units
    limits: tuple[float, float]
    schedule: Schedule
    loss_curve: list[float]
    names: tuple[str, ...] | None
    spread: Spread | None


class _Solution(NamedTuple):
    factors: list[Floats]
    biases: list[Floats]
    bias_penalties: list[float]
    least_penalty: float
    schedule: Schedule
    losses: list[float]
    spread: Spread | None = None


def train(X: Any, y: Any, recipe: Recipe) -> Trained:
    ratings = require_some(as_ratings(X, y))
    if ratings.lowest == ratings.highest and len(ratings.values) > 1:
        warn(
            f"all ratings are {ratings.lowest:g}, so every item will get the same score. For clicks, plays "
            "or purchases, use fastls.Recommender"
        )
    ids, names = [ratings.pairs.users.labels, ratings.pairs.items.labels], ratings.pairs.names
    limits = ratings.lowest, ratings.highest
    _native.core.require_memory(_peak_bytes(ratings, recipe), "this fit")
    units = choose_units(ratings, centred=recipe.biases)
    splits, validated = _sorted_splits(ratings, units, recipe)
    del ratings  # Its codes would add a third to the peak memory.

    mean = (units.mean - units.centre) / units.scale
    start = Start(recipe.n_factors, recipe.biases, mean, limits[0] == limits[1], recipe.seed)
    if recipe.solver is None:
        solution = _sample(splits[0], start, recipe.settings.n_epochs or USUAL_SWEEPS)
    elif recipe.n_factors == 0:
        solution = _fit_biases(splits[0], recipe.settings)
    else:
        solution = _fit_factors(splits, validated, start, recipe.solver, recipe.settings)

    for axis in USERS, ITEMS:
        solution.factors[axis] = solution.factors[axis][:, : recipe.n_factors] * math.sqrt(units.scale)
        solution.biases[axis] *= units.scale
    bounds, items, values = _native.core.list_ratings(splits[0], USERS, Part.ALL)
    values *= units.scale
    lists = [Lists.bounded(bounds, items, values), Lists.empty()]
    # Squared errors grow by scale² and squared factors by scale, so the factors' penalties gain one scale.
    penalties = Penalties(
        solution.schedule.alpha * units.scale, solution.least_penalty * units.scale, *solution.bias_penalties
    )
    sides = list(map(Side, ids, solution.factors, solution.biases, lists))
    loss_curve = [math.sqrt(loss) * units.scale for loss in solution.losses]
    spread = solution.spread and solution.spread.scaled(units.scale)
    return Trained(sides, penalties, units, limits, solution.schedule, loss_curve, names, spread)


def _peak_bytes(ratings: Ratings, recipe: Recipe) -> float:
    """The blocks and the lists of ratings, and the factors both in training and as they are kept."""
    n_ids = len(ratings.pairs.users.labels) + len(ratings.pairs.items.labels)
    for_rating, for_factor = (
        (recipe.solver.bytes_per_rating, 8.0) if recipe.solver else (BYTES_PER_RATING, 32.0)
    )
    return for_rating * len(ratings.values) + for_factor * n_ids * (recipe.n_factors + 16)


def _sorted_splits(
    ratings: Ratings, units: Units, recipe: Recipe
) -> tuple[list["_native.core.RatingBlocks"], bool]:
    """Copies that each hold out other ratings, or one copy if there is no search; and which of the two."""
    count = len(ratings.values)
    if recipe.solver and recipe.settings.need_search and recipe.n_factors > 0 and count >= _LEAST_FOR_SEARCH:
        n_splits = int(np.clip(round(_HELD_OUT_WANTED / (_HELD_OUT_SHARE * count)), 1, _MOST_SPLITS))
        splits = [sort_ratings(ratings, units, _HELD_OUT_SHARE, recipe.seed ^ i) for i in range(n_splits)]
        # Repeats of a pair stay together, so a table of few pairs may fall wholly on one side.
        splits = [s for s in splits if 0 < _native.core.rating_counts(s, ITEMS, Part.HELD_OUT).sum() < count]
        if splits:
            return splits, True
    return [sort_ratings(ratings, units, 0.0, recipe.seed)], False


def _fit_biases(blocks: "_native.core.RatingBlocks", settings: Settings) -> _Solution:
    counts = [_native.core.rating_counts(blocks, axis, Part.ALL) for axis in (USERS, ITEMS)]
    biases, losses = Biases(blocks, Part.ALL, counts), []
    with Progress("fitting", settings.n_epochs, "epoch") as progress:
        for _ in range(settings.n_epochs or _MOST_BIAS_SWEEPS):
            before = np.concatenate(biases.values)
            losses.append(biases.sweep())
            progress.advance()
            if not settings.n_epochs and abs(np.concatenate(biases.values) - before).max() < _BIAS_TOLERANCE:
                break
    factors = [np.empty((len(count), 0), np.float32) for count in counts]
    alpha = settings.alpha or 0.0
    schedule = Schedule(0.0, alpha, alpha, len(losses))
    return _Solution(factors, biases.values, biases.penalties, LEAST_PENALTY, schedule, losses)


def _sample(blocks: "_native.core.RatingBlocks", start: Start, n_sweeps: int) -> _Solution:
    factors, biases, bias_penalties, penalty, losses, spread = sample(blocks, start, n_sweeps)
    return _Solution(
        factors, biases, bias_penalties, penalty, Schedule(0, 0.0, 0.0, n_sweeps), losses, spread
    )


def _fit_factors(
    splits: list["_native.core.RatingBlocks"],
    validated: bool,
    start: Start,
    method: type[Solver],
    settings: Settings,
) -> _Solution:
    for caution in _CAUTIONS[:1] if settings.learning_rate else _CAUTIONS:
        try:
            if not validated:
                schedule = without_search(settings, method.usual_epochs, caution)
            else:
                with Progress("validating", None, "epoch") as progress:
                    solvers = [method(blocks, Part.TRAINING, start) for blocks in splits]
                    schedule = search(settings, solvers, caution, progress)
                    solvers.clear()
            return _follow(schedule, method(splits[0], Part.ALL, start))
        except Diverged:
            continue
    raise ValueError(
        f"training diverged with learning_rate={settings.learning_rate or 'auto'!r}: use a smaller "
        "learning_rate, or solver='als', which has none"
    )


def _follow(schedule: Schedule, solver: Solver) -> _Solution:
    with Progress("fitting", schedule.n_epochs, "epoch") as progress:
        for number in range(schedule.n_epochs):
            solver.epoch(*schedule.epoch(number))
            progress.advance()
    if solver.diverged():
        raise Diverged
    return _Solution(
        solver.factors, solver.biases, solver.bias_penalties, solver.least_penalty(), schedule, solver.losses
    )
