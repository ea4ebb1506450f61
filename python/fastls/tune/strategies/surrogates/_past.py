"""Past runs as surrogates read them: features and scaled scores, data set by data set."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastls.tune.space._dimensions import MAX_NUMBER, Array
from fastls.tune.space._space import Space
from fastls.tune.strategies.inputs._protocol import PastRuns, Problem
from fastls.tune.strategies.inputs._scores import scaled
from fastls.tune.strategies.surrogates._kernel import Kernel

# Larger experience is sampled down to this, which bounds the time to the first suggestion.
MAX_DATASETS = 256
MAX_RUNS_EACH = 1000
# The shared kernel is fitted to the largest designs (sets of configurations that data sets have in common):
# to KERNEL_RUNS runs of one, or to fewer runs of each of several, which takes about the same time.
KERNEL_DESIGNS = 12
KERNEL_RUNS = 150
KERNEL_STEPS = 20
# The most that one data set may outweigh the median one, as it would with a best score near zero or another
# metric.
MAX_WEIGHT = 2.0


@dataclass(frozen=True)
class Tasks:
    """The past data sets that have at least two different scores.

    Attributes
    ----------
    samples : (features, scores from -1 to 1) of each
    meta : (data sets + 1, meta-features) within ±1, the last row for the new data set; maybe no columns
    rows : the runs of each as codes, with random values for what was not recorded
    weights : about 1 each: the data set's range of scores relative to its best score
    """

    samples: list[tuple[Array, Array]]
    meta: Array
    rows: list[Array]
    weights: Array

    @classmethod
    def of(cls, problem: Problem, rng: np.random.Generator) -> "Tasks":
        past, space = problem.past, problem.space
        if past is None:
            return cls([], np.zeros((1, 0)), [], np.ones(0))
        order = np.argsort(past.datasets, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(past.datasets[order])) + 1)
        groups = [g for g in groups if len(g) > 1 and past.scores[g].min() < past.scores[g].max()]
        if not groups:
            return cls([], np.zeros((1, 0)), [], np.ones(0))
        meta = _meta_features(problem, past, [int(past.datasets[group[0]]) for group in groups])
        if len(groups) > MAX_DATASETS:
            sizes = np.array([min(len(group), MAX_RUNS_EACH) for group in groups])
            subset = np.sort(np.lexsort((rng.random(len(groups)), -sizes, distances(meta)))[:MAX_DATASETS])
            groups, meta = [groups[i] for i in subset], meta[[*subset, -1]]
        groups = [_subsample(group, past.scores, rng) for group in groups]
        rows = imputed(space, past.rows[np.concatenate(groups)], rng)
        starts, scores = np.cumsum([len(group) for group in groups])[:-1], [past.scores[g] for g in groups]
        ys = list(map(scaled, scores))
        samples = list(zip(np.split(space.features(rows), starts), ys, strict=True))
        return cls(samples, meta, np.split(rows, starts), _weights(scores, ys))

    def stacked(self) -> tuple[Array, Array, NDArray[np.intp]]:
        """Features, scores and the data set's position, for all runs."""
        X, y = (np.concatenate(part) for part in zip(*self.samples, strict=True))
        return X, y, np.repeat(np.arange(len(self.samples)), [len(scores) for _, scores in self.samples])

    def described(self) -> tuple[Array, Array]:
        """Features with the data set's meta-features appended, and scores, for all runs."""
        X, y, datasets = self.stacked()
        return np.hstack([X, self.meta[datasets]]), y

    def with_meta(self, X: Array) -> Array:
        """Features with the new data set's meta-features appended."""
        return np.hstack([X, np.tile(self.meta[-1], (len(X), 1))])

    def designs(self) -> list[tuple[Array, Array, list[int]]]:
        """The data sets that ran the same configurations, and so share the linear algebra.

        For each such group: the features, a column of scores for each data set, and their positions.
        """
        groups: dict[bytes, list[int]] = {}
        for index, (X, _) in enumerate(self.samples):
            groups.setdefault(X.tobytes(), []).append(index)
        return [
            (self.samples[members[0]][0], np.column_stack([self.samples[i][1] for i in members]), members)
            for members in groups.values()
        ]

    def kernel(self, rng: np.random.Generator) -> Kernel:
        """One kernel for the scores of every data set."""
        designs = sorted(self.designs(), key=lambda design: -design[1].size)[:KERNEL_DESIGNS]
        samples = []
        for X, Y, _ in designs:
            subset = rng.permutation(len(X))[: round(KERNEL_RUNS / len(designs) ** 0.4)]
            samples.append((X[subset], Y[subset]))
        default = Kernel.default(self.samples[0][0].shape[1])
        return Kernel(default.lengths * 2, 0.03).fitted(samples, default, KERNEL_STEPS)


def distances(meta: Array) -> Array:
    """The squared distance of each past data set from the new one."""
    return np.asarray(((meta[:-1] - meta[-1]) ** 2).sum(axis=1))


def require_meta_features(problem: Problem, strategy: str) -> None:
    """Refuse experience that `strategy` could not relate to the new data set."""
    if problem.past is None or len(problem.past.scores) == 0:
        return
    known, own = list(problem.past.meta_features or ()), list(problem.meta_features or ())
    if not set(known) & set(own):
        cause = f"the experience's {known} and the study's {own} share no name"
        if not known or not own:
            cause = f"the {'study' if known else 'experience'} has none"
        raise ValueError(
            f'strategy "{strategy}" needs meta-features to use experience, but {cause}: pass meta_features= '
            "to both Experience.from_frame and Study (tune.meta_features(X, y) computes them)"
        )


def imputed(space: Space, rows: Array, rng: np.random.Generator) -> Array:
    """Each row in the alternative that fits it best, with random values for what it lacks.

    Random values have no bearing on the score, so a surrogate learns nothing false about them.
    """
    result, least = rows.copy(), np.full(len(rows), np.inf)
    for branch in space.branches:
        filled, cost = np.full(rows.shape, np.nan), np.zeros(len(rows))
        for variable in branch.variables:
            given, active = rows[:, variable.column], variable.active(filled)
            values = np.where(np.isnan(given), variable.domain.at(rng.random(len(rows))), given)
            filled[:, variable.column] = np.where(active, values, np.nan)
            if len(space.branches) > 1:
                nearest = variable.nearest(values)
                # A wrong label rules an alternative out; a number off its values only breaks ties.
                weight = np.where(np.maximum(values, nearest) > MAX_NUMBER, rows.shape[1], 0.01)
                cost += active * (nearest != values) * weight
        cost += (np.isnan(filled) != np.isnan(rows)).sum(axis=1)
        better = cost < least
        result[better], least[better] = filled[better], cost[better]
    return result


def _weights(scores: list[Array], scaled_scores: list[Array]) -> Array:
    """The loss that each data set's range stands for, relative to its best score."""
    best, half = np.array([(each.max(), np.quantile(each, 0.5, method="lower")) for each in scores]).T
    levels = np.array([1 - np.quantile(each, 0.5, method="lower") for each in scaled_scores])
    with np.errstate(all="ignore"):
        # Taken from the better half, which no diverged run reaches.
        weights = np.abs(1 - half / best) / levels
    known = np.isfinite(weights) & (weights > 0)
    typical = np.median(weights[known]) if known.any() else 1.0
    return np.clip(np.where(known, weights / typical, 1.0), 1 / MAX_WEIGHT, MAX_WEIGHT)


def _subsample(group: NDArray[np.intp], scores: Array, rng: np.random.Generator) -> NDArray[np.intp]:
    """At most `MAX_RUNS_EACH` runs: the best tenth of that, the worst run, and random others."""
    if len(group) <= MAX_RUNS_EACH:
        return group
    priority, order = rng.random(len(group)), np.argsort(scores[group])
    priority[order[-MAX_RUNS_EACH // 10 :]] = priority[order[0]] = -1
    return group[np.argsort(priority)[:MAX_RUNS_EACH]]


def _meta_features(problem: Problem, past: PastRuns, datasets: list[int]) -> Array:
    """Ranks, scaled to ±1, of the meta-features that both sides have: these are often heavy-tailed."""
    columns = []
    for name, own in (problem.meta_features or {}).items():
        if name in (past.meta_features or {}) and np.isfinite(own):
            assert past.meta_features is not None
            values = np.append(past.meta_features[name][datasets], own)
            known = np.sort(values[np.isfinite(values)])
            if known[0] < known[-1]:
                ranks = np.searchsorted(known, values, "left") + np.searchsorted(known, values, "right")
                columns.append(np.where(np.isfinite(values), ranks / len(known) - 1, 0.0))
    return np.array(columns).reshape(len(columns), len(datasets) + 1).T
