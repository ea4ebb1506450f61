"""The one way from a call's arguments to the rows that a linear model is fitted to."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from fastls._inputs import is_dask
from fastls.linear.data._missing import drops_missing
from fastls.linear.data._sample import NO_KEYS, Sample
from fastls.linear.data._sums import Sums, require_rows

if TYPE_CHECKING:
    from fastls.linear.data._chunks import Chunks

# Rows in any of their three forms.
Data: TypeAlias = "Sample | Chunks | Sums"


def prepare(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    missing: Any = "raise",
    keys: Mapping[str, Any] = NO_KEYS,
    *,
    extras: Mapping[str, Any] = NO_KEYS,
    allow_empty: bool = False,
) -> Sample | Chunks:
    """Check the rows, their weights and their key columns, and drop incomplete rows if `missing` says so.

    `keys` maps an argument's name to its key columns, and `extras` a name to any other table with the same
    rows, such as an offset. A Dask collection is not read yet: each of its chunks is prepared in the same
    way, where it lies, whenever a pass is made. `allow_empty` is for one chunk of a stream, in which no row
    needs to count.
    """
    drop = drops_missing(missing)
    if is_dask(X):
        from fastls.linear.data._chunks import Chunks

        return Chunks(X, y, sample_weight, drop, keys, extras)
    return Sample.checked(X, y, sample_weight, drop, keys, extras=extras, allow_empty=allow_empty)


def summed(data: Data) -> Sample | Sums:
    """What a solver can take: chunks are reduced to their moments, which makes one pass over them."""
    if isinstance(data, Sample):
        return data
    return require_rows(data if isinstance(data, Sums) else data.reduce(Sums.of))
