"""The ids that a caller asks about."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls._inputs import as_count, is_sparse
from fastls._inputs.keys._factors import Factor, as_ids
from fastls._inputs.keys._ratings import as_pairs, as_values
from fastls._inputs.keys._vocabulary import UNKNOWN, Vocabulary
from fastls._output._warnings import warn
from fastls.factorization.serving._lists import Codes, Lists


def as_query(value: Any, index: Vocabulary, argument: str) -> tuple[Factor, bool]:
    """One id or many, and whether it was one. A tuple is one id if the model's ids are tuples."""
    if is_sparse(value):
        raise TypeError(f"{argument} must hold ids, not be sparse: for a CSR row, pass its .indices")
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, (tuple, frozenset)):
        compound = isinstance(index.labels[0], type(value))
        flat = not any(isinstance(part, (tuple, frozenset, list)) for part in value)
        single = (compound and flat) or (_can_hash(value) and value in index)
    else:
        single = isinstance(value, (str, bytes)) or not hasattr(value, "__iter__")
    query = as_ids([value] if single else value, argument)
    if _are_flags(query.labels) and not _are_flags(index.labels):
        raise TypeError(
            f"{argument} must hold ids, not True and False: for a mask, pass model.{index.name}_ids_[mask]"
        )
    return query, single


def _can_hash(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def _are_flags(keys: NDArray[Any]) -> bool:
    return 0 < len(keys) <= 2 and all(isinstance(key, (bool, np.bool_)) for key in keys)


def as_candidates(
    chosen: Any, argument: str, index: Vocabulary, counts: NDArray[Any], min_count: Any, banned: Codes | None
) -> Codes:
    """The rows of the `chosen` items, or of all, less those that are too rare or `banned`."""
    if chosen is None:
        rows = np.arange(len(index.labels), dtype=np.int32)
    else:
        keys = as_query(chosen, index, argument)[0].labels
        rows = index.find(keys)
        if len(unknown := keys[rows == UNKNOWN]):
            warn(
                f"{argument} has {len(unknown):,} unknown id(s), such as {unknown[:1].tolist()[0]!r:.60}. "
                "The model has no score for them, so they are left out"
            )
        rows = rows[rows != UNKNOWN]
    if min_count is None and banned is None:
        return rows
    allowed = counts >= (0 if min_count is None else as_count(min_count, "min_count", minimum=0))
    if banned is not None:
        allowed[banned] = False
    return rows[allowed if chosen is None else allowed[rows]]


def holds_pairs(exclude: Any, items: Vocabulary) -> bool:
    """Whether it has rows of a user and an item. Where items' ids are tuples, a pair's second part is one."""
    if len(getattr(exclude, "shape", ())) == 2:
        return True
    first = next(iter(exclude), None) if isinstance(exclude, (list, tuple, set, frozenset)) else None
    if not isinstance(first, (tuple, list, np.ndarray)) or len(first) != 2:
        return False
    if isinstance(first, tuple) and _can_hash(first) and first in items:
        return False
    return isinstance(first[1], tuple) or not isinstance(items.labels[0], tuple)


def as_banned(exclude: Any, index: Vocabulary) -> Codes | None:
    """The rows of the items that nobody may get. An unknown one needs no ban."""
    if exclude is None:
        return None
    rows = index.find(as_query(exclude, index, "exclude")[0].labels)
    return rows.compress(rows != UNKNOWN)


def as_banned_pairs(exclude: Any, query: Factor, items: Vocabulary) -> Lists:
    """For each user of the query, whether the model knows them or not, the items of their pairs."""
    if is_sparse(exclude):
        exclude = np.column_stack(exclude.nonzero())
    pairs = as_pairs(exclude, "exclude")
    owners = Vocabulary(query.labels, "user").find(pairs.users.labels)[pairs.users.codes]
    rows = items.find(pairs.items.labels)[pairs.items.codes]
    known = (owners != UNKNOWN) & (rows != UNKNOWN)
    values = np.ones(np.count_nonzero(known), np.float32)
    return Lists.grouped(owners[known], rows[known], values, len(query.labels)).chosen(query.codes)


def as_history(history: Any, index: Vocabulary) -> tuple[Codes, NDArray[Any] | None]:
    """The rows of the known items, and their values if it is a mapping."""
    rated = isinstance(history, Mapping)
    query = as_query(list(history) if rated else history, index, "history")[0]
    rows = index.find(query.labels)[query.codes]
    known = rows != UNKNOWN
    if len(rows) and not known.any():
        warn("history has no item that the model knows, so the result is that of an unknown user")
    return rows[known], as_values(list(history.values()), "history")[known] if rated else None
