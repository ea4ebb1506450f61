"""From the caller's ids to a model's rows, and back."""

from itertools import repeat
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls._inputs._ids import object_array
from fastls._warnings import warn
from fastls.factorization.serving._lists import Codes

UNKNOWN = -1

# A mistaken type affects a whole column, so it shows among the first unknown ids.
_INSPECTED = 200


def _hashable(ids: NDArray[Any]) -> list[Any]:
    # tolist() would turn some dates into integers.
    return list(ids) if ids.dtype.kind in "mM" else ids.tolist()


class IdIndex:
    """The row of each of `ids`, which are those of the model's users or items, as `noun` says."""

    def __init__(self, ids: NDArray[Any], noun: str) -> None:
        self.ids, self.noun = ids, noun
        self._rows = dict(zip(_hashable(ids), range(len(ids)), strict=True))

    def __contains__(self, key: Any) -> bool:
        return key in self._rows

    def extend(self, ids: NDArray[Any]) -> None:
        """Move on to `ids`, which begin with the present ones."""
        known = len(self.ids)
        self.ids = ids
        self._rows.update(zip(_hashable(ids[known:]), range(known, len(ids)), strict=True))

    def find(self, keys: NDArray[Any]) -> Codes:
        """The rows of distinct ids, or UNKNOWN. Warns of ids that seem unknown only for their type."""
        rows = np.fromiter(map(self._rows.get, _hashable(keys), repeat(UNKNOWN)), np.int32, len(keys))
        for key in _hashable(keys[rows == UNKNOWN][:_INSPECTED]):
            if (known := self._lookalike(key)) is not None:
                warn(
                    f"type mismatch: the {self.noun} id {key!r} is of type {type(key).__name__}, but the "
                    f"model was fitted on ids of type {type(known).__name__}, such as {known!r}. It counts "
                    f"as an unknown {self.noun}: convert the ids to one type"
                )
                break
        return rows

    def _lookalike(self, key: Any) -> Any:
        """A known id that is `key` in another type, or else one that shows its type to be wrong."""
        spellings = _spellings(key)
        for spelling in spellings:
            if spelling in self._rows:
                return spelling
        first = _hashable(self.ids[:1])[0]
        if isinstance(first, Number) != isinstance(key, Number) and any(
            isinstance(value, Number) for value in (key, *spellings)
        ):
            return first
        return None


def _spellings(key: Any) -> list[Any]:
    """The same id as a number, as text and as bytes, where it is not that already."""
    if isinstance(key, bytes):
        text = key.decode(errors="replace")
        return [text, *_spellings(text)[1:]]
    if isinstance(key, str):
        for number in int, float:
            try:
                return [key.encode(errors="replace"), number(key)]
            except ValueError:
                continue
        return [key.encode(errors="replace")]
    if isinstance(key, float) and key.is_integer():
        return [str(key), str(int(key))]
    return [str(key)]


def in_one_type(ids: NDArray[Any], new: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Both arrays in the type of `ids` if that changes no value, or else in the nearest that does not."""
    if ids.dtype == new.dtype:
        return ids, new
    kinds = {ids.dtype.kind, new.dtype.kind}
    if kinds <= set("iuf") or len(kinds) == 1:
        with np.errstate(all="ignore"):
            for dtype in ids.dtype, np.result_type(ids, new):
                cast = new.astype(dtype)
                if dtype.kind == ids.dtype.kind and _hashable(cast) == _hashable(new):
                    return ids.astype(dtype, copy=False), cast
    return ids if ids.dtype == object else object_array(_hashable(ids)), object_array(_hashable(new))


def ids_at(ids: NDArray[Any], places: Codes, known: NDArray[Any]) -> NDArray[Any]:
    """`ids[places]`, with padding where a place is negative. The padding is in neither `ids` nor `known`."""
    empty = places < 0
    if not empty.any():
        return ids[places]
    padding = _padding(ids.dtype, {*_hashable(ids), *_hashable(known)})
    padded = object_array([*_hashable(ids), None]) if padding is None else np.append(ids, padding)
    return padded[places]


def _padding(dtype: np.dtype[Any], taken: set[Any]) -> NDArray[Any] | None:
    choices: Any = {"f": ["nan"], "m": ["NaT"], "M": ["NaT"], "U": [""], "T": [""], "S": [b""]}.get(
        dtype.kind, ()
    )
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        choices = range(-1 if dtype.kind == "i" else limits.max, limits.min - 1, -1)
    return next((np.array([choice], dtype) for choice in choices if choice not in taken), None)
