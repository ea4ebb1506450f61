"""Fits of Dask arrays and frames. Each chunk becomes `Moments` where it lies, and only those travel."""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from numbers import Real
from typing import Any, TypeVar

import dask
import numpy as np

from fastls._inputs import Header, as_table, is_dask
from fastls._inputs._features import fitted_table
from fastls._output._warnings import warn
from fastls.linear.results._inference import Doubles
from fastls.linear.results._predict import fitted_values

# The moments that one task adds: 10,000 chunks take five levels, and a task holds few of them at a time.
_FAN_IN = 8

# The tasks that end a shuffle, by any of Dask's methods.
_SHUFFLE = re.compile(r"(disk|task|simple|p2p)shuffle|shuffle.p2p|hashjoinp2p")

_Sum = TypeVar("_Sum")


class _Chunks:
    """A Dask collection as delayed blocks of whole rows."""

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

    @property
    def measured(self) -> bool:
        return self._lengths is not None

    @cached_property
    def shuffles(self) -> set[str]:
        """The names of the shuffles that the rows pass through. Those of one name are computed once."""
        keys = self.blocks[0].__dask_graph__()
        return set(filter(_SHUFFLE.match, {str(key[0] if isinstance(key, tuple) else key) for key in keys}))

    def bounds(self) -> list[int]:
        """Each block's first row, and the end. Unless they are known, this computes the collection."""
        if self._lengths is None:
            self._lengths = dask.compute(*map(dask.delayed(_length), self.blocks))
        return [0, *accumulate(self._lengths)]


def add_chunks(gather: Callable[..., _Sum], X: Any, y: Any, sample_weight: Any, *clusters: Any) -> _Sum:
    """What `gather` gives for each chunk, added in a tree that depends only on their number."""
    x = _Chunks(X, "X")
    others = [("y", y), ("sample_weight", sample_weight), *(("cluster", each) for each in clusters)]
    columns = zip(x.blocks, *(_aligned(value, argument, x) for argument, value in others), strict=True)
    starts = x.bounds() if x.measured else None
    parts = [
        dask.delayed(_gather)(
            gather, f"chunk {i}" + (f" (from row {starts[i]} on)" if starts else ""), *chunk
        )
        for i, chunk in enumerate(columns)
    ]
    while len(parts) > 1:
        parts = [dask.delayed(sum)(parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)]
    total: _Sum = parts[0].compute()
    return total


def predict_lazily(X: Any, coef: Doubles, intercept: Any, header: Header, owner: str) -> Any:
    """The fitted values as a Dask array with the row chunks of X."""
    import dask.array

    x = _Chunks(X, "X")
    fitted_table(_no_rows(X), header, owner)
    lengths = np.diff(x.bounds()).tolist() if x.measured else [np.nan] * len(x.blocks)
    model = dask.delayed((coef.copy(), np.copy(intercept), vars(header), owner), traverse=False)
    return dask.array.concatenate(
        [
            dask.array.from_delayed(dask.delayed(_predict)(block, model), (length, *coef.shape[1:]), float)
            for block, length in zip(x.blocks, lengths, strict=True)
        ]
    )


def _no_rows(X: Any) -> Any:
    if hasattr(X, "chunks"):
        return np.empty((0, *X.shape[1:]))
    from dask.dataframe.utils import make_meta

    return make_meta(X)


def _aligned(value: Any, argument: str, x: _Chunks) -> list[Any]:
    """The rows of `value` that go with each block of X."""
    if value is None or isinstance(value, Real):
        return [value] * len(x.blocks)
    if not is_dask(value):
        _check_shuffles(x, argument, set())
        value = value if hasattr(value, "shape") else np.asarray(value)
        _check_length(
            x,
            argument,
            len(value) if argument == "cluster" else as_table(value, argument, allow_empty=True).n_rows,
        )
        return [dask.delayed(_cut(value, *span), traverse=False) for span in pairwise(x.bounds())]

    other = _Chunks(value, argument)
    _check_shuffles(x, argument, other.shuffles)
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


def _check_shuffles(x: _Chunks, argument: str, shuffles: set[str]) -> None:
    if x.shuffles != shuffles:
        warn(
            f"X and {argument} do not come from the same shuffle (as in a merge, a sort or set_index). "
            "A shuffle may order the rows differently each time that it runs, so they may not match: pass "
            'columns of one Dask frame, as in lstsq(frame[columns], frame["y"]), or persist that frame first'
        )


def _check_length(x: _Chunks, argument: str, n_rows: int) -> None:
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


def _gather(gather: Callable[..., _Sum], place: str, *chunk: Any) -> _Sum:
    try:
        return gather(*chunk)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"in {place} of the Dask collection, {error}") from None


def _predict(X: Any, model: tuple[Doubles, Doubles, dict[str, Any], str]) -> Doubles:
    coef, intercept, header, owner = model
    return fitted_values(fitted_table(X, Header(**header), owner), coef, intercept)
