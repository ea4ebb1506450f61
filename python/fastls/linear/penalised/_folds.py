"""The held-out errors of lasso and elastic net paths, with a column for each l1_ratio."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from fastls import _native
from fastls._inputs import Doubles
from fastls.linear.data._sample import Layout, Sample
from fastls.linear.penalised._problem import NetProblem, OnColumns, OnMoments, scored_paths
from fastls.linear.selection._errors import HeldOut
from fastls.linear.selection._folds import Folds
from fastls.linear.selection._scores import check_units
from fastls.linear.selection._validation import MSE, Curve, Split, cross_validate
from fastls.linear.solving._problem import Dual, FromMoments, RidgeProblem

# The folds' sparse copies are kept for an extension of the grid if they take at most about 50 MB.
_MOST_KEPT = 2**22
# The problem of all rows, and what gives the curve of some alphas, as alphas × l1_ratios.
Validation = tuple[NetProblem, Callable[[Doubles], Curve]]


def on_grams(
    whole: RidgeProblem, folds: Folds[RidgeProblem], layout: Layout, l1_ratios: list[float], positive: bool
) -> Validation:
    def net(problem: RidgeProblem) -> NetProblem:
        if isinstance(problem, FromMoments):
            return OnMoments(problem, layout, positive)
        assert isinstance(problem, Dual)
        return OnColumns(problem.sample, problem.fit_intercept, positive)

    def evaluate(fold: tuple[RidgeProblem, HeldOut], alphas: Doubles) -> Doubles:
        (training, test), problem = fold, net(fold[0])
        paths = (problem.path(own[:, None], ratio) for own, ratio in zip(alphas.T, l1_ratios, strict=True))
        return np.transpose([_scores(test, test.squares(each["coef"], training.centre)) for each in paths])

    return net(whole), lambda alphas: cross_validate(alphas, folds, evaluate, MSE)


def on_columns(
    sample: Sample, splits: list[Split], fit_intercept: bool, l1_ratios: list[float], positive: bool
) -> Validation:
    """Sparse folds are solved side by side, since each has too little work in a step to share."""
    size = _native.core.thread_limit() if sample.x.sparse else 1
    groups = [range(first, min(first + size, len(splits))) for first in range(0, len(splits), size)]
    # Where each split's path ended, from which an extension of the grid goes on.
    ends: dict[tuple[int, float], Doubles] = {}

    @lru_cache(len(splits) if sample.x.sparse and len(splits) * len(sample.x.data[1]) <= _MOST_KEPT else 0)
    def problem_of(split: int) -> OnColumns:
        return OnColumns(sample.take(splits[split][0]), fit_intercept, positive)

    def evaluate(group: range, alphas: Doubles) -> Doubles:
        problems = [problem_of(i) for i in group]
        scores = np.empty((*alphas.shape, len(group)))
        for column, ratio in enumerate(l1_ratios):
            paths = scored_paths(problems, alphas[:, column], ratio, [ends.get((i, ratio)) for i in group])
            for i, found in zip(group, paths, strict=True):
                test, ends[i, ratio] = HeldOut(sample, splits[i][1]), found["coef"][-1].copy()
                squares = test.predicted_errors(found["coef"], found["intercept"]).squares
                scores[:, column, i - group.start] = _scores(test, squares)
        return scores

    return OnColumns(sample, fit_intercept, positive), lambda alphas: cross_validate(
        alphas, groups, evaluate, MSE
    )


def _scores(test: HeldOut, squares: Doubles) -> Doubles:
    check_units(test, squares)
    scores: Doubles = -squares.mean(axis=1) / test.weight
    return scores
