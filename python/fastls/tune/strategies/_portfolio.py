"""The first trials of a study with experience: measured configurations that complement each other.

Each is the one that most lowers the past data sets' mean loss, relative to each one's best, given those
before it (Wistuba et al. 2015).
"""

from collections.abc import Callable

import numpy as np

from fastls.tune.space._dimensions import Array
from fastls.tune.space._space import row_keys
from fastls.tune.strategies._feasible_set import MAX_LISTED, FeasibleSet
from fastls.tune.strategies.surrogates._past import Tasks
from fastls.tune.strategies.surrogates._prior import Prior

# After this many results, the surrogate can tell which past data sets the new one resembles.
SIZE = 3
# A configuration has to gain this share of a data set's range of scores, on average, to be worth a trial.
MIN_GAIN = 2e-3
# A data set's winner is its best run that the constraint allows, among this many best runs.
N_LOOKED_AT = 30


def portfolio(
    prior: Prior,
    feasible_set: FeasibleSet,
    rng: np.random.Generator,
    log_cost: Callable[[Array], Array] | None = None,
) -> Array:
    """At most `SIZE` rows of the feasible set, in the order in which to try them.

    With `log_cost`, a function of features, those after the first are chosen by their gain over their cost.
    """
    tasks = prior.tasks
    rows = _candidates(tasks, feasible_set, rng)
    if not len(rows):
        return rows
    losses = (1 - _scores(rows, tasks, prior, feasible_set)) / 2 * tasks.weights
    costs = np.ones(len(rows)) if log_cost is None else np.exp(log_cost(feasible_set.space.features(rows)))
    picks: list[int] = []
    reached = np.full(losses.shape[1], np.inf)
    while len(picks) < SIZE:
        left = np.minimum(losses, reached).mean(axis=1)
        if reached.mean() - left.min() < MIN_GAIN:
            break
        picks.append(int(((reached.mean() - left) / costs).argmax() if picks else left.argmin()))
        reached = np.minimum(reached, losses[picks[-1]])
    return rows[picks]


def _candidates(tasks: Tasks, feasible_set: FeasibleSet, rng: np.random.Generator) -> Array:
    """The past winners and the largest design that data sets share, as far as they are feasible."""
    best = [
        rows[np.argsort(-y)[:N_LOOKED_AT]] for rows, (_, y) in zip(tasks.rows, tasks.samples, strict=True)
    ]
    rows, datasets = (
        feasible_set.space.nearest(np.vstack(best)),
        np.arange(len(best)).repeat(list(map(len, best))),
    )
    allowed = feasible_set.allowed(rows)
    rows = rows[allowed][np.unique(datasets[allowed], return_index=True)[1]]
    if len(shared := max((members for _, _, members in tasks.designs()), key=len)) > 1:
        design = feasible_set.space.nearest(tasks.rows[shared[0]])
        rows = np.vstack([rows, design[feasible_set.allowed(design)]])
    if feasible_set.listed is None:
        return rows
    # Past runs need not be in a list of candidates at all, so any of those may stand in for them.
    indices = [
        feasible_set.listed.positions[key] for key in row_keys(rows) if key in feasible_set.listed.positions
    ]
    others = rng.permutation(len(feasible_set.listed.rows))[:MAX_LISTED].tolist()
    return feasible_set.listed.rows[[*indices, *others]]


def _scores(rows: Array, tasks: Tasks, prior: Prior, feasible_set: FeasibleSet) -> Array:
    """(rows, data sets) scaled scores: the smooth surfaces, moved towards what was measured.

    The residuals from smoothing recur only on very similar data. With few past data sets, the new one is
    likely to be a later version of one of them; with many, it is not.
    """
    # No prediction may beat a data set's best measured score.
    scores = np.clip(prior(feasible_set.space.features(rows), smooth=True)[0], -1, 1 - 4 * MIN_GAIN)
    trust = 1 / len(tasks.samples)
    indices: dict[bytes, list[int]] = {}
    for i, key in enumerate(row_keys(rows)):
        indices.setdefault(key, []).append(i)
    for index, (ran, (_, measured)) in enumerate(zip(tasks.rows, tasks.samples, strict=True)):
        found = dict(zip(row_keys(ran[measured.argsort()]), np.sort(measured), strict=True))
        for key in found.keys() & indices.keys():
            scores[indices[key], index] += trust * (found[key] - scores[indices[key], index])
    return scores
