"""The ids that a caller asks about."""

from typing import Any

import numpy as np

from fastls._inputs._ids import Ids, encode_ids
from fastls.factorization.serving._index import IdIndex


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
