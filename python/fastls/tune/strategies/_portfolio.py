"""The first trials of a study with experience: measured configurations that complement each other.

Each is the one that most lowers the past data sets' mean loss, relative to each one's best, given those
before it (Wistuba et al. 2015).
"""

from collections.abc import Callable

import numpy as np

from fastls.tune.space._dimensions import Array
from fastls.tune.space._space import row_keys
from fastls.tune.strategies._pool import MAX_LISTED, Pool
from fastls.tune.strategies.surrogates._past import Tasks
from fastls.tune.strategies.surrogates._prior import Prior

# After so many results the surrogate can tell which past data sets the new one resembles.
SIZE = 3
# A configuration has to gain this share of a data set's range of scores, on average, to be worth a trial.
MIN_GAIN = 2e-3
# A data set's winner is the best of its runs that the constraint allows, among so many.
N_LOOKED_AT = 30


def portfolio(
    prior: Prior, pool: Pool, rng: np.random.Generator, log_cost: Callable[[Array], Array] | None = None
) -> Array:
    """At most `SIZE` rows of the pool, in the order in which to try them.

    With `log_cost`, a function of features, those after the first are chosen by their gain over their cost.
    """
    tasks = prior.tasks
    rows = _candidates(tasks, pool, rng)
    if not len(rows):
        return rows
    losses = (1 - _scores(rows, tasks, prior, pool)) / 2 * tasks.stakes
    costs = np.ones(len(rows)) if log_cost is None else np.exp(log_cost(pool.space.features(rows)))
    picks: list[int] = []
    reached = np.full(losses.shape[1], np.inf)
    while len(picks) < SIZE:
        left = np.minimum(losses, reached).mean(axis=1)
        if reached.mean() - left.min() < MIN_GAIN:
            break
        picks.append(int(((reached.mean() - left) / costs).argmax() if picks else left.argmin()))
        reached = np.minimum(reached, losses[picks[-1]])
    return rows[picks]


def _candidates(tasks: Tasks, pool: Pool, rng: np.random.Generator) -> Array:
    """The past winners and the largest design that data sets share, as far as the pool has them."""
    best = [
        rows[np.argsort(-y)[:N_LOOKED_AT]] for rows, (_, y) in zip(tasks.rows, tasks.samples, strict=True)
    ]
    rows, datasets = pool.space.nearest(np.vstack(best)), np.arange(len(best)).repeat(list(map(len, best)))
    allowed = pool.allowed(rows)
    rows = rows[allowed][np.unique(datasets[allowed], return_index=True)[1]]
    if len(shared := max((members for _, _, members in tasks.designs()), key=len)) > 1:
        design = pool.space.nearest(tasks.rows[shared[0]])
        rows = np.vstack([rows, design[pool.allowed(design)]])
    if pool.listed is None:
        return rows
    # Past runs need not be in a list of candidates at all, so any of those may stand in for them.
    places = [pool.listed.positions[key] for key in row_keys(rows) if key in pool.listed.positions]
    others = rng.permutation(len(pool.listed.rows))[:MAX_LISTED].tolist()
    return pool.listed.rows[[*places, *others]]


def _scores(rows: Array, tasks: Tasks, prior: Prior, pool: Pool) -> Array:
    """(rows, data sets) scaled scores: the smooth surfaces, moved towards what was measured.

    What smoothing removes is real, but recurs only on much the same data. Of few past data sets the new
    one is likely to be such a successor, and of many it is not.
    """
    # No guess may outdo a data set's winner.
    scores = np.clip(prior(pool.space.features(rows), smooth=True)[0], -1, 1 - 4 * MIN_GAIN)
    trust = 1 / len(tasks.samples)
    places: dict[bytes, list[int]] = {}
    for place, key in enumerate(row_keys(rows)):
        places.setdefault(key, []).append(place)
    for index, (ran, (_, measured)) in enumerate(zip(tasks.rows, tasks.samples, strict=True)):
        found = dict(zip(row_keys(ran[measured.argsort()]), np.sort(measured), strict=True))
        for key in found.keys() & places.keys():
            scores[places[key], index] += trust * (found[key] - scores[places[key], index])
    return scores
