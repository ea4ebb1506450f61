"""The ids that a caller asks about."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls._inputs import as_count, is_sparse
from fastls._inputs._table import index_of
from fastls._inputs.keys._factors import Factor, as_ids
from fastls._inputs.keys._ratings import as_pairs, as_values
from fastls._inputs.keys._vocabulary import UNKNOWN, Vocabulary
from fastls._output._warnings import warn
from fastls.factorization.serving._lists import Codes, Lists
from fastls.factorization.serving._workspace import Ids


def as_query(value: Any, index: Ids, argument: str) -> tuple[Factor, bool]:
    """One id or many, and whether it was one. A tuple is one id if the model's ids are tuples."""
    if _is_tally(value, index):
        raise ValueError(
            f"{argument} is a series of numbers with the {index.name} ids in its index: pass its .index"
        )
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


def _is_tally(value: Any, index: Ids) -> bool:
    """Whether a pandas series says by its names that it is indexed by ids, as from `value_counts`."""
    if not _is_numeric_series(value):
        return False
    if index.column is not None and value.index.name == index.column:
        return not np.array_equal(value, value.index)
    return value.name in ("count", "proportion") and value.name != index.column


def _is_numeric_series(value: Any) -> bool:
    return index_of(value) is not None and value.ndim == 1 and value.dtype.kind in "iuf"


def _is_mapping(history: Any, index: Ids) -> bool:
    """Whether a pandas series has the ids in its index. It is an error if they could be either."""
    if _is_tally(history, index):
        return True
    if not _is_numeric_series(history) or (history.name == index.column and history.name is not None):
        return False
    labels = history.index
    if not labels.is_unique or (labels.name is None and labels.tolist() == list(range(len(labels)))):
        return False
    in_index, in_values = ((index.codes_of(each.to_numpy()) != UNKNOWN).any() for each in (labels, history))
    if in_index and in_values:
        raise ValueError(
            "history is a series with item ids both in its index and among its values: pass .to_dict() if "
            "the values are strengths or ratings, or .to_list() if they are the items"
        )
    return bool(in_index)


def _can_hash(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def _are_flags(keys: NDArray[Any]) -> bool:
    return 0 < len(keys) <= 2 and all(isinstance(key, (bool, np.bool_)) for key in keys)


def as_candidates(
    chosen: Any, argument: str, index: Ids, counts: NDArray[Any], min_count: Any, banned: Codes | None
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


def holds_pairs(exclude: Any, items: Ids) -> bool:
    """Whether it has rows of a user and an item. Where items' ids are tuples, a pair's second part is one."""
    if len(getattr(exclude, "shape", ())) == 2:
        return True
    first = next(iter(exclude), None) if isinstance(exclude, (list, tuple, set, frozenset)) else None
    if not isinstance(first, (tuple, list, np.ndarray)) or len(first) != 2:
        return False
    if isinstance(first, tuple) and _can_hash(first) and first in items:
        return False
    return isinstance(first[1], tuple) or not isinstance(items.labels[0], tuple)


def as_banned(exclude: Any, index: Ids) -> Codes | None:
    """The rows of the items that nobody may get. An unknown one needs no ban."""
    if exclude is None:
        return None
    rows = index.find(as_query(exclude, index, "exclude")[0].labels)
    return rows.compress(rows != UNKNOWN)


def as_banned_pairs(exclude: Any, query: Factor, users: Ids, items: Ids) -> Lists:
    """For each user of the query, whether the model knows them or not, the items of their pairs."""
    if is_sparse(exclude):
        exclude = np.column_stack(exclude.nonzero())
    pairs = as_pairs(exclude, "exclude")
    if pairs.names and (pairs.names[0] == items.column or pairs.names[1] == users.column):
        pairs = pairs._replace(users=pairs.items, items=pairs.users)
    users.find(pairs.users.labels)  # Refuses ids of the wrong type.
    owners = Vocabulary(query.labels, "user").codes_of(pairs.users.labels)[pairs.users.codes]
    rows = items.find(pairs.items.labels)[pairs.items.codes]
    known = (owners != UNKNOWN) & (rows != UNKNOWN)
    values = np.ones(np.count_nonzero(known), np.float32)
    return Lists.grouped(owners[known], rows[known], values, len(query.labels)).chosen(query.codes)


def as_history(history: Any, index: Ids) -> tuple[Codes, NDArray[Any] | None]:
    """The row of each item or UNKNOWN, and their values if it is a mapping."""
    history = history.to_dict() if _is_mapping(history, index) else history
    rated = isinstance(history, Mapping)
    query = as_query(list(history) if rated else history, index, "history")[0]
    rows = index.find(query.labels)[query.codes]
    if len(rows) and (rows == UNKNOWN).all():
        warn("history has no item that the model knows, so the result is that of an unknown user")
    return rows, as_values(list(history.values()), "history") if rated else None
