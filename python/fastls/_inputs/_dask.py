"""Dask collections: their shuffles, and loading one for a model that needs all rows at once."""

import math
import re
from typing import Any

from fastls import _native
from fastls._output._warnings import warn

# The tasks that end a shuffle, by any of Dask's methods.
_SHUFFLE = re.compile(r"(disk|task|simple|p2p)shuffle|shuffle.p2p|hashjoinp2p")
SHUFFLE_HAZARD = (
    "A shuffle (as in a merge, a sort or set_index) may order the rows differently each time that it runs"
)


def shuffles_of(collection: Any) -> set[str]:
    """The names of the shuffles that the rows pass through. Those of one name are computed once."""
    blocks = collection.to_delayed(optimize_graph=False)
    keys = (blocks[0] if isinstance(blocks, list) else blocks.flat[0]).__dask_graph__()
    return set(filter(_SHUFFLE.match, {str(key[0] if isinstance(key, tuple) else key) for key in keys}))


def load_whole(collection: Any, argument: str) -> Any:
    """The collection in memory. Unless its size is known, finding it takes a pass of its own."""
    if not hasattr(collection, "to_delayed"):
        raise TypeError(f"{argument} must be a Dask array, frame or series, not {type(collection).__name__}")
    if shuffles_of(collection):
        raise ValueError(
            f"{argument} is a Dask collection that this call must load whole, apart from the others. "
            f"{SHUFFLE_HAZARD}, so call persist() or compute() on the frame before you take columns from it"
        )
    if not hasattr(collection, "chunks"):
        usage = collection.memory_usage(deep=True).compute()
        size = float(usage.sum() if collection.ndim == 2 else usage)
    elif math.isnan(size := collection.nbytes):
        size = collection.copy().compute_chunk_sizes().nbytes
    # The chunks and their concatenation are in memory together.
    _native.core.require_memory(2.0 * size, f"loading the Dask collection {argument} whole")
    warn(
        f"{argument} is a Dask collection, but this call needs all rows at once, and so loads it whole "
        f"({size / 1e6:,.1f} MB). Pass {argument}.compute() to do that yourself"
    )
    return collection.compute()
