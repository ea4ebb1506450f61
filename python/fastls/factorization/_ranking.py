"""The best items for users, and the nearest items to items."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs._ids import Ids, encode_ids
from fastls._progress import Progress
from fastls.factorization._blocks import Codes, Floats
from fastls.factorization._index import UNKNOWN, IdIndex
from fastls.factorization._side import Side

# Users in one call of the kernel: enough to hide its packing of the items, few enough to show progress.
_BATCH = 96 * 256


def as_query(value: Any, index: IdIndex, argument: str) -> tuple[Ids, bool]:
    """One id or many, and whether it was one. A tuple is one id if the model's ids are tuples."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, (tuple, frozenset)):
        compound = isinstance(index.ids[0], type(value))
        flat = not any(isinstance(part, (tuple, frozenset, list)) for part in value)
        single = (compound and flat) or (_can_hash(value) and value in index)
    else:
        single = isinstance(value, (str, bytes)) or not hasattr(value, "__iter__")
    return encode_ids([value] if single else value, argument), single


def _can_hash(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def best_items(
    users: Side, items: Side, rows: Codes, candidates: Codes, n: int, *, stranger: Floats, exclude_seen: bool
) -> tuple[Codes, NDArray[np.float64]]:
    """Places in `candidates`, and q·p + b_i. An unknown user has the factors `stranger`."""
    _native.core.require_memory(20.0 * len(rows) * n, "the ranked items")
    places, scores = np.empty((len(rows), n), np.int32), np.empty((len(rows), n))
    with Progress("ranking", len(rows), "user") as progress:
        for first in range(0, len(rows), _BATCH):
            batch = slice(first, first + _BATCH)
            known = rows[batch] != UNKNOWN
            queries = users.factors[rows[batch]]
            queries[~known] = stranger
            starts, ends = users.lists.starts[rows[batch]], users.lists.ends[rows[batch]]
            places[batch], scores[batch] = _native.core.top_n(
                queries,
                starts,
                np.where(known & exclude_seen, ends, starts),
                users.lists.others,
                items.factors,
                items.biases,
                candidates,
                n,
            )
            progress.advance(len(queries))
    return places, scores


def nearest_items(factors: Floats, rows: Codes, n: int) -> tuple[Codes, NDArray[np.float64]]:
    """Rows and cosines, leaving out each item itself."""
    # In float64, since factors that the penalty drove to 1e-30 still have a direction.
    lengths = np.sqrt(np.einsum("ij,ij->i", factors, factors, dtype=np.float64))[:, None]
    directions = np.divide(factors, lengths, out=np.zeros_like(factors), where=lengths > 0)
    own = np.arange(len(rows), dtype=np.int64)
    everything = np.arange(len(factors), dtype=np.int32)
    places, cosines = _native.core.top_n(
        directions[rows], own, own + 1, rows, directions, np.zeros(len(factors), np.float32), everything, n
    )
    return places, np.clip(cosines, -1, 1, out=cosines, where=places >= 0)
