"""The training problems of a cross-validation, from one pass if its test sets partition the rows."""

from collections.abc import Iterator
from functools import reduce
from itertools import accumulate, chain, islice
from typing import NamedTuple

import numpy as np

from fastls import _native
from fastls._inputs._parts import Positions, consecutive
from fastls.linear.data._sample import Sample
from fastls.linear.solving._problem import Primal, RidgeProblem, problem_of, training_problem

Split = tuple[Positions, Positions]

# The folds' moments and their running sums may take this many bytes, or as many as X.
_MOST_BYTES = 2**28
# With more splits, their lists of rows outweigh what one pass saves.
_MOST_FOLDS = 20


class Fold(NamedTuple):
    """`moments` are those of the test rows, if they were needed anyway."""

    training: RidgeProblem
    test: Positions
    moments: "_native.core.Moments | None"


def folds_of(
    sample: Sample, fit_intercept: bool, splits: Iterator[Split]
) -> tuple[RidgeProblem, Iterator[Fold]]:
    """The problem of all rows, and each split's."""
    first = list(islice(splits, _MOST_FOLDS + 1))
    if not _is_partition(sample, first):
        whole = problem_of(sample, fit_intercept)
        return whole, (
            Fold(training_problem(whole, train), test, None) for train, test in chain(first, splits)
        )
    parts = [_moments_of(sample, test) for _, test in first]
    before = list(accumulate(parts, _native.core.add_moments))
    after = list(accumulate(parts[:0:-1], _native.core.add_moments))[::-1]

    def fold(i: int) -> Fold:
        moments = reduce(_native.core.add_moments, before[i - 1 : i] + after[i : i + 1])
        return Fold(_Training(sample, fit_intercept, moments, first[i][0]), first[i][1], parts[i])

    return Primal(sample, fit_intercept, before[-1]), map(fold, range(len(first)))


class _Training(Primal):
    """Its sample is the whole, of which it looks at its own rows only if the moments must be made exact."""

    def __init__(
        self, whole: Sample, fit_intercept: bool, moments: "_native.core.Moments", rows: Positions
    ) -> None:
        super().__init__(whole, fit_intercept, moments)
        self.rows = rows

    def exact_moments(self) -> "_native.core.Moments":
        if not self.moments.exact:
            self.gram = self.moments = _moments_of(self.sample, self.rows, exact=True)
        return self.moments


def _is_partition(sample: Sample, splits: list[Split]) -> bool:
    n, p, width = sample.count(), sample.x.n_columns, sample.x.n_columns + sample.y.n_columns
    if not 2 <= len(splits) <= _MOST_FOLDS or 48 * len(splits) * p * width > max(_MOST_BYTES, 8 * n * p):
        return False
    if any(len(train) + len(test) != n or len(train) <= p + 1 for train, test in splits):
        return False
    owner = np.full(sample.x.n_rows, -1, np.int8)
    for i, (_, test) in enumerate(splits):
        owner[test] = i
    if sum(len(test) for _, test in splits) != n or np.count_nonzero(owner >= 0) != n:
        return False
    return all(
        (owner[train] != i).all() and (train[1:] > train[:-1]).all() for i, (train, _) in enumerate(splits)
    )


def _moments_of(sample: Sample, rows: Positions, *, exact: bool = False) -> "_native.core.Moments":
    blocks = [sample.take(rows)] if consecutive(rows) else sample.blocks(rows)
    return reduce(
        _native.core.add_moments, (_native.core.gather_moments(*block.data, exact) for block in blocks)
    )
