"""Fits of Dask collections. A first pass finds the levels, and then each step makes one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs import Doubles, Header, Table
from fastls._inputs._features import check_header
from fastls._inputs._levels import relevelled
from fastls._inputs._table import header_of_table
from fastls._output._progress import Progress
from fastls.linear.data._chunks import Blocks, Chunks
from fastls.linear.data._sample import Sample, columns_of
from fastls.linear.glm._classes import encode_classes, reweighted, sorted_classes
from fastls.linear.glm._family import refuse_start
from fastls.linear.glm._path import Path, Problem

# The rows of each chunk from which the columns' typical values are taken.
_SAMPLED_ROWS = 3


@dataclass(frozen=True, eq=False)
class Survey:
    """What the first pass finds. `totals` are those of the caller's function, and `rows` a few of X.

    Every level seen so far has an indicator in `header`, and `rows` has the other columns.
    """

    header: Header
    count: int
    totals: Doubles
    rows: Doubles

    @classmethod
    def of(cls, totals: Callable[[Sample], Doubles], sample: Sample) -> Survey:
        header, counted = header_of_table(sample.x), sample.counted()
        few = sample.take(counted[:: len(counted) // _SAMPLED_ROWS + 1]).x.to_numpy()
        numeric = [span[0] for j, span in enumerate(header.spans()) if j not in header.levels]
        return cls(header, len(counted), totals(sample), few[:, numeric])

    def __add__(self, other: Survey) -> Survey:
        check_header(other.header, self.header, "X", "the first chunk")
        rows = np.vstack([self.rows, other.rows])
        header, count = self.header.joined(other.header), self.count + other.count
        return Survey(
            header, count, self.totals + other.totals, rows[:: len(rows) // (8 * _SAMPLED_ROWS) + 1]
        )


def survey(chunks: Chunks, totals: Callable[[Sample], Doubles]) -> Survey:
    found = chunks.reduce(partial(Survey.of, totals))
    if found.count == 0:
        raise ValueError("there is nothing to fit: no row has a positive weight")
    return found


@dataclass(frozen=True, eq=False)
class _Pass:
    """What `glm_chunk` returns, summed over chunks. There is no Hessian if they had no rows."""

    gradient: Any = 0.0
    totals: Any = 0.0
    hessian: tuple[_native.core.Moments, ...] = ()

    @classmethod
    def of(
        cls,
        header: Header,
        problem: Problem,
        factors: Doubles | None,
        shift: Doubles,
        coef: Doubles,
        sample: Sample,
    ) -> _Pass:
        [y] = columns_of(sample.y)
        if problem.family.distribution != "tweedie":
            y = y.astype(np.intp)
        weights = reweighted(sample.weights, y, factors)
        if not len(y) or (weights is not None and not weights.any()):
            return cls()
        x: Table = relevelled(sample.x, header) if header.levels else sample.x
        try:
            gradient, totals, hessian = _native.core.glm_chunk(
                x.data, problem.targets(y), weights, problem.family, shift, coef
            )
        except _native.core.NotFinite:
            raise refuse_start(sample) from None
        return cls(gradient, totals, tuple(hessian))

    def __add__(self, other: _Pass) -> _Pass:
        if not (self.hessian and other.hessian):
            return self if self.hessian else other
        with np.errstate(all="ignore"):  # A step that overflows is refused.
            gradient, totals = self.gradient + other.gradient, self.totals + other.totals
        return _Pass(gradient, totals, tuple(map(_native.core.add_moments, self.hessian, other.hessian)))

    def __reduce__(self) -> Any:
        return _load_pass, (self.gradient, self.totals, [each.state() for each in self.hessian])


def _load_pass(gradient: Doubles, totals: Doubles, states: list[dict[str, Any]]) -> _Pass:
    return _Pass(gradient, totals, tuple(map(_native.core.load_moments, states)))


def fit_chunks(
    chunks: Chunks, found: Survey, header: Header, problem: Problem, factors: Doubles | None
) -> tuple[Path, _native.core.Moments]:
    """The path, and the features' moments at its start. `factors` multiply the weights of each class."""
    spans = list(header.spans())
    shift = np.zeros(spans[-1].stop)
    first: list[_native.core.Moments] = []
    if problem.fit_intercept:
        shift[[span[0] for j, span in enumerate(spans) if j not in header.levels]] = np.median(
            found.rows, axis=0
        )

    def make_pass(coef: Doubles) -> tuple[Doubles, Doubles, tuple[_native.core.Moments, ...]]:
        total = chunks.reduce(partial(_Pass.of, header, problem, factors, shift, coef))
        if not first:
            first.append(total.hessian[0])
        return total.gradient, total.totals, total.hessian

    with Progress("Fitting", None, "step") as progress:
        path = _native.core.glm_path_of_chunks(make_pass, found.count, shift, problem[:4], progress.advance)
    return problem.path(path), first[0]


def encode_lazily(y: Any) -> tuple[NDArray[Any], Any]:
    """The sorted classes of a Dask array or series, which takes a pass over it, and its lazy codes."""
    if y.ndim != 1:
        raise ValueError(f"y must have one class for each row, but it has {y.ndim} dimensions")
    found = dask.compute(*map(dask.delayed(_classes_in), Blocks(y, "y").blocks))
    classes = sorted_classes(np.concatenate([each for each in found if len(each)] or found))
    codes = partial(_codes_in, classes)
    return classes, y.map_blocks(codes, meta=np.empty(0, np.intp)) if hasattr(
        y, "chunks"
    ) else y.map_partitions(codes, meta=(y.name, np.intp))


def _classes_in(block: Any) -> NDArray[Any]:
    return encode_classes(block)[0]


def _codes_in(classes: NDArray[Any], block: Any) -> Any:
    own, codes = encode_classes(block)
    places = np.searchsorted(classes, own).take(codes)
    return type(block)(places, block.index, name=block.name) if hasattr(block, "iloc") else places
