"""The folds of a linear model. If their test sets partition the rows, one pass gives every Gram matrix."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, reduce
from itertools import accumulate, pairwise
from numbers import Integral
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from sklearn.model_selection import KFold

from fastls import _native
from fastls._inputs import check_finite, estimator_table, is_dask
from fastls._inputs._parts import Positions, consecutive
from fastls.linear.data._prepare import prepare
from fastls.linear.data._sample import Sample
from fastls.linear.data._sums import Sums
from fastls.linear.selection._errors import HeldOut
from fastls.linear.selection._validation import Split, check_sample, fold_bounds, refuse_groups
from fastls.linear.solving._problem import (
    FromMoments,
    Primal,
    RidgeProblem,
    Summed,
    problem_of,
    training_problem,
)

if TYPE_CHECKING:
    from fastls.linear.data._chunks import Chunks

_Problem = TypeVar("_Problem")
# A fold is the problem of its training rows, and its test rows.
Folds = Iterable[tuple[_Problem, HeldOut]]

# The folds' moments and their running sums may take this many bytes, or as many as X.
_MOST_BYTES = 2**28
# With more splits, their lists of rows outweigh what one pass saves.
_MOST_FOLDS = 20


@dataclass(frozen=True)
class EachFold(Generic[_Problem]):
    """Folds whose training problems are made as they are needed, so that only one is in memory."""

    sample: Sample
    splits: list[Split]
    problem: Callable[[Positions], _Problem]

    def __iter__(self) -> Iterator[tuple[_Problem, HeldOut]]:
        return ((self.problem(train), HeldOut(self.sample, test)) for train, test in self.splits)


@contextmanager
def validation_rows(
    X: Any, y: Any, sample_weight: Any, cv: Any, groups: Any, *, needs_rows: bool = False
) -> Iterator[Sample | list[Sums]]:
    """The checked rows or, for consecutive folds of a Dask collection, each fold's sums."""
    if type(cv) is KFold and not cv.shuffle and sample_weight is None and groups is None:
        cv = cv.n_splits
    if is_dask(X) and X.ndim == 2 and isinstance(cv, Integral) and not needs_rows:
        refuse_groups(groups)
        chunks = prepare(X, y, sample_weight)
        assert not isinstance(chunks, Sample)
        yield _sums_of_folds(chunks, cv)
        return
    sample = Sample.checked(estimator_table(X, categorical=True), y, sample_weight)
    check_sample(sample)
    with sample.naming_bad_cells():
        yield sample


def gram_folds(
    sample: Sample, fit_intercept: bool, splits: list[Split]
) -> tuple[RidgeProblem, Folds[RidgeProblem]]:
    """The problem of all rows, and the folds."""
    if not _is_partition(sample, splits):
        whole = problem_of(sample, fit_intercept)
        return whole, EachFold(sample, splits, lambda train: training_problem(whole, train))
    parts = [_moments_of(sample, test) for _, test in splits]
    total, others = _all_but_one(parts)

    @cache
    def exact_others() -> list[_native.core.Moments]:
        return _all_but_one([_moments_of(sample, test, exact=True) for _, test in splits])[1]

    return Primal(sample, fit_intercept, total), [
        (_Training(others[i], fit_intercept, exact_others, i), HeldOut(sample, test, parts[i]))
        for i, (_, test) in enumerate(splits)
    ]


def summed_folds(parts: list[Sums], fit_intercept: bool, alphas: Any) -> tuple[Summed, Folds[RidgeProblem]]:
    """The same from each fold's sums. Unless some of `alphas` is a penalty, the reference levels go."""
    header = reduce(lambda a, b: a.joined(b), (part.x for part in parts))
    parts = [part.with_header(header).for_alphas(alphas, fit_intercept) for part in parts]
    total, others = _all_but_one([part.moments for part in parts])
    return Summed(Sums(total, parts[0].flat, parts[0].x, parts[0].y), fit_intercept), [
        (Summed(Sums(moments, part.flat, part.x, part.y), fit_intercept), HeldOut.of_moments(part.moments))
        for moments, part in zip(others, parts, strict=True)
    ]


def _all_but_one(
    parts: list[_native.core.Moments],
) -> tuple[_native.core.Moments, list[_native.core.Moments]]:
    """The sum of all parts, and that of the others for each. Subtracting a part could cancel."""
    add = _native.core.add_moments
    before, after = list(accumulate(parts, add)), list(accumulate(parts[:0:-1], add))[::-1]
    return before[-1], [reduce(add, before[i - 1 : i] + after[i : i + 1]) for i in range(len(parts))]


class _Training(FromMoments):
    """One fold's. If its moments must be made exact, one more pass makes those of all folds."""

    def __init__(
        self,
        moments: _native.core.Moments,
        fit_intercept: bool,
        exact: Callable[[], list[_native.core.Moments]],
        fold: int,
    ) -> None:
        super().__init__(moments, fit_intercept)
        self._exact, self._fold = exact, fold

    def _gather_exactly(self) -> _native.core.Moments:
        return self._exact()[self._fold]


def _is_partition(sample: Sample, splits: list[Split]) -> bool:
    n, p, width = sample.count(), sample.x.n_columns, sample.x.n_columns + sample.y.n_columns
    if not 2 <= len(splits) <= _MOST_FOLDS or 64 * len(splits) * p * width > max(_MOST_BYTES, 8 * n * p):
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


def _moments_of(sample: Sample, rows: Positions, *, exact: bool = False) -> _native.core.Moments:
    blocks = [sample.take(rows)] if consecutive(rows) else sample.blocks(rows)
    return reduce(
        _native.core.add_moments, (_native.core.gather_moments(*block.data, exact) for block in blocks)
    )


@dataclass(frozen=True)
class _FoldSums:
    """The sums of some chunks, by the number of their fold."""

    sums: dict[int, Sums]

    def __add__(self, other: _FoldSums) -> _FoldSums:
        shared = {fold: self.sums[fold] + other.sums[fold] for fold in self.sums.keys() & other.sums.keys()}
        return _FoldSums(self.sums | other.sums | shared)

    @classmethod
    def of(cls, chunk: Sample, bounds: Positions) -> _FoldSums:
        """`bounds` are those of the folds, among the chunk's rows of positive weight."""
        counted = chunk.counted()
        spans = {i: counted[first:end] for i, (first, end) in enumerate(pairwise(bounds)) if first < end}
        if len(spans) <= 1:
            return cls({next(iter(spans), 0): Sums.of(chunk)})
        check_finite(chunk.x, chunk.y)
        runs = {fold: chunk.take(np.arange(rows[0], rows[-1] + 1)) for fold, rows in spans.items()}
        return cls({fold: Sums.of(run) for fold, run in runs.items()})


def _sums_of_folds(chunks: Chunks, cv: Any) -> list[Sums]:
    counts = chunks.counts()
    starts = [0, *accumulate(counts)]
    bounds = np.array(fold_bounds(cv, starts[-1]))
    within = [np.clip(bounds - start, 0, count) for start, count in zip(starts, counts, strict=False)]
    sums = chunks.reduce(_FoldSums.of, within).sums
    for part in sums.values():
        sums[0].check_columns(part.x, part.y)
    return [sums[fold] for fold in range(len(bounds) - 1)]
