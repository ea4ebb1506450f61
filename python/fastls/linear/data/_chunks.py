"""The rows of a Dask array or frame. Each chunk is reduced where it lies, and only the results travel."""

import operator
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from numbers import Real
from typing import Any, TypeVar

import dask
import numpy as np

from fastls._inputs import as_table, is_dask
from fastls._inputs._dask import SHUFFLE_HAZARD, shuffles_of
from fastls.linear.data._sample import NO_KEYS, Sample

# How many results one task adds: 10,000 chunks take five levels, and a task holds few results at a time.
_FAN_IN = 8

_Result = TypeVar("_Result")


class Blocks:
    """One Dask collection, as delayed blocks of whole rows."""

    def __init__(self, collection: Any, argument: str) -> None:
        dimensions = getattr(collection, "ndim", None)
        if not isinstance(dimensions, int) or not 1 <= dimensions <= 2:
            raise ValueError(f"{argument} must be a Dask array of one or two dimensions, a frame or a series")
        self._lengths: Sequence[int] | None = None
        if hasattr(collection, "chunks"):
            collection = collection.rechunk({1: -1}) if collection.numblocks[1:] > (1,) else collection
            self._lengths = None if np.isnan(collection.shape[0]) else collection.chunks[0]
        # Optimised apart, X and y would each run their common steps, and a shuffle could order them unalike.
        blocks = collection.to_delayed(optimize_graph=False)
        self.blocks: list[Any] = blocks if isinstance(blocks, list) else list(blocks.flat)
        self.shuffles = shuffles_of(collection)

    @property
    def measured(self) -> bool:
        """Whether the blocks' lengths are known without computing them."""
        return self._lengths is not None

    def bounds(self) -> list[int]:
        """Each block's first row, and the end. Unless they are known, this computes the collection."""
        if self._lengths is None:
            self._lengths = dask.compute(*map(dask.delayed(_length), self.blocks))
        return [0, *accumulate(self._lengths)]


class Chunks:
    """The arguments of `prepare` where X is a Dask collection. Nothing is computed before the first pass."""

    def __init__(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        drop: bool,
        keys: Mapping[str, Any],
        extras: Mapping[str, Any] = NO_KEYS,
    ) -> None:
        self.x = Blocks(X, "X")
        self.keys, self.extras = keys, extras
        self._y, self._sample_weight, self._drop = y, sample_weight, drop

    def counts(self) -> list[int]:
        """Each chunk's rows of positive weight. That takes a pass, unless all count and are numbered."""
        if self._sample_weight is None and not self._drop:
            return [end - start for start, end in pairwise(self.x.bounds())]
        return self.reduce(lambda sample: [sample.count()])

    def reduce(self, function: Callable[..., _Result], *each: Sequence[Any]) -> _Result:
        """One pass: `function` of each chunk, added in a tree that depends only on the number of chunks.

        After the chunk's `Sample`, `function` gets the chunk's entry in each of the other sequences.
        """
        chunks, starts = self._chunks, self.x.bounds() if self.x.measured else None
        parts = [
            dask.delayed(_apply)(
                function,
                f"chunk {i}" + (f" (from row {starts[i]} on)" if starts else ""),
                self._drop,
                *chunk,
                *(values[i] for values in each),
            )
            for i, chunk in enumerate(chunks)
        ]
        while len(parts) > 1:
            groups = (parts[i : i + _FAN_IN] for i in range(0, len(parts), _FAN_IN))
            parts = [dask.delayed(reduce)(operator.add, group) for group in groups]
        total: _Result = parts[0].compute()
        return total

    @cached_property
    def _chunks(self) -> list[tuple[Any, ...]]:
        """The delayed X, y, weights, keys and extras of each chunk."""
        x = self.x
        y, weights = _aligned(self._y, "y", x), _aligned(self._sample_weight, "sample_weight", x)
        keys: list[dict[str, Any]] = [{} for _ in x.blocks]
        for name, value in self.keys.items():
            several = isinstance(value, (list, tuple)) and hasattr(value[0], "shape")
            columns = [_aligned(each, name, x, key=True) for each in (value if several else [value])]
            for chunk, *parts in zip(keys, *columns, strict=True):
                chunk[name] = parts if several else parts[0]
        tables = {name: _aligned(value, name, x) for name, value in self.extras.items()}
        extras = [{name: parts[i] for name, parts in tables.items()} for i in range(len(x.blocks))]
        return list(zip(x.blocks, y, weights, keys, extras, strict=True))


def _apply(function: Callable[..., _Result], place: str, drop: bool, *chunk: Any) -> _Result:
    X, y, weights, keys, extras, *more = chunk
    try:
        return function(Sample.checked(X, y, weights, drop, keys, extras=extras, allow_empty=True), *more)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"in {place} of the Dask collection, {error}") from None


def _aligned(value: Any, argument: str, x: Blocks, key: bool = False) -> list[Any]:
    """The rows of `value` that go with each block of X."""
    if value is None or isinstance(value, Real):
        return [value] * len(x.blocks)
    other = Blocks(value, argument) if is_dask(value) else None
    if x.shuffles != (other.shuffles if other else set()):
        raise ValueError(
            f"X and {argument} do not come from the same shuffle. {SHUFFLE_HAZARD}, so they may not match: "
            'pass columns of one Dask frame, as in lstsq(frame[columns], frame["y"]), or persist it first'
        )
    if other is None:
        value = value if hasattr(value, "shape") else np.asarray(value)
        _check_length(x, argument, len(value) if key else as_table(value, argument, allow_empty=True).n_rows)
        return [dask.delayed(_cut(value, *span), traverse=False) for span in pairwise(x.bounds())]

    # Columns of one frame have the same partitions. Each task checks that, which saves a pass to count rows.
    if len(other.blocks) == len(x.blocks) and not (x.measured or other.measured):
        return other.blocks
    bounds = other.bounds()
    _check_length(x, argument, bounds[-1])
    if bounds == x.bounds():
        return other.blocks
    aligned = []
    for start, stop in pairwise(x.bounds()):
        first = min(bisect_right(bounds, start), len(other.blocks)) - 1
        last = max(bisect_right(bounds, stop - 1) - 1, first)
        pieces = [
            dask.delayed(_cut)(other.blocks[i], max(start - bounds[i], 0), stop - bounds[i])
            for i in range(first, last + 1)
        ]
        aligned.append(dask.delayed(_joined)(pieces))
    return aligned


def _check_length(x: Blocks, argument: str, n_rows: int) -> None:
    if n_rows != x.bounds()[-1]:
        raise ValueError(
            f"X has {x.bounds()[-1]} rows but {argument} has {n_rows}: inconsistent numbers of samples"
        )


def _length(block: Any) -> int:
    return int(block.shape[0])


def _cut(block: Any, start: int, stop: int) -> Any:
    return getattr(block, "iloc", block)[start:stop]


def _joined(pieces: list[Any]) -> Any:
    if hasattr(pieces[0], "iloc"):
        import pandas as pd

        return pd.concat(pieces)
    return (np.ma if any(map(np.ma.isMaskedArray, pieces)) else np).concatenate(pieces)
