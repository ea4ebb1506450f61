"""From the caller's ids to a model's rows, and back."""

from datetime import date, timedelta
from itertools import repeat
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls._inputs.keys._ids import as_values, object_array
from fastls._output._warnings import warn
from fastls.factorization.serving._lists import Codes

UNKNOWN = -1

# A mistaken type affects a whole column, so it shows among the first unknown ids.
_INSPECTED = 200
_TIMES = (date, timedelta, np.datetime64, np.timedelta64)


def _comparable(ids: NDArray[Any]) -> list[Any]:
    """The ids as keys of a dict. Equal times hash alike only in one type and unit, so they get one."""
    if ids.dtype.kind in "mM":
        coarse = ids.astype(f"{ids.dtype.kind}8[us]")
        if (coarse == ids).all():
            return list(coarse)
    elif ids.dtype != object:
        return as_values(ids)
    keys = as_values(ids)
    if any(issubclass(kind, _TIMES) for kind in set(map(type, keys))):
        return list(map(_in_one_unit, keys))
    return keys


def _in_one_unit(key: Any) -> Any:
    if not isinstance(key, _TIMES) or getattr(key, "tzinfo", None) is not None:
        return key
    if hasattr(key, "to_numpy"):  # pandas' times, which may have nanoseconds.
        key = key.to_numpy()
    time = np.datetime64(key) if isinstance(key, (date, np.datetime64)) else np.timedelta64(key)
    coarse = time.astype(f"{time.dtype.kind}8[us]")
    return coarse if coarse == time else time


def _family(kind: type) -> type:
    """Ids of different families are never equal."""
    families = (np.timedelta64, Number, str, bytes, tuple)
    return next((family for family in families if issubclass(kind, family)), kind)


class IdIndex:
    """The row of each of `ids`, which are those of the model's users or items, as `noun` says."""

    def __init__(self, ids: NDArray[Any], noun: str) -> None:
        self.ids, self.noun = ids[:0], noun
        self._rows: dict[Any, int] = {}
        self._families: set[type] = set()
        self.extend(ids)

    def __contains__(self, key: Any) -> bool:
        return key in self._rows

    def extend(self, ids: NDArray[Any]) -> None:
        """Move on to `ids`, which begin with the present ones."""
        known = len(self.ids)
        keys = _comparable(ids[known:])
        self.ids = ids
        self._rows.update(zip(keys, range(known, len(ids)), strict=True))
        self._families.update(map(_family, set(map(type, keys))))

    def find(self, keys: NDArray[Any], *, left_out_of: str | None = None) -> Codes:
        """The rows of distinct ids, or UNKNOWN.

        Warns of ids that seem unknown only for their type, and of any that are `left_out_of` an argument.
        """
        rows = np.fromiter(map(self._rows.get, _comparable(keys), repeat(UNKNOWN)), np.int32, len(keys))
        unknown = keys[rows == UNKNOWN]
        if len(unknown) == 0 or len(self.ids) == 0:
            return rows
        for key, comparable in zip(
            *(read(unknown[:_INSPECTED]) for read in (as_values, _comparable)), strict=True
        ):
            if (known := self._lookalike(comparable)) is not None:
                warn(
                    f"type mismatch: the {self.noun} id {key!r} is of type {type(key).__name__}, but the "
                    f"known ids are of type {type(known).__name__}, such as {known!r}. It counts as an "
                    f"unknown {self.noun}: convert the ids to one type"
                )
                return rows
        if left_out_of:
            warn(
                f"{left_out_of} has {len(unknown):,} unknown id(s), such as "
                f"{as_values(unknown[:1])[0]!r:.60}. The model has no score for them, so they are left out"
            )
        return rows

    def _lookalike(self, key: Any) -> Any:
        """A known id that is `key` in another type, or else one that shows its type to be wrong."""
        spellings = _spellings(key)
        for spelling in spellings:
            if spelling in self._rows:
                return spelling
        # Among numbers, a word such as "guest" is a fair name for a stranger.
        word = isinstance(key, (str, bytes)) and not isinstance(spellings[-1], Number)
        if _family(type(key)) in self._families or (word and Number in self._families):
            return None
        return as_values(self.ids[:1])[0]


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
                if dtype.kind == ids.dtype.kind and as_values(cast) == as_values(new):
                    return ids.astype(dtype, copy=False), cast
    return ids if ids.dtype == object else object_array(as_values(ids)), object_array(as_values(new))


def ids_at(ids: NDArray[Any], places: Codes) -> NDArray[Any]:
    """`ids[places]`, with padding where a place is negative. The padding is not among `ids`."""
    if not (places < 0).any():
        return ids[places]
    padding = _padding(ids.dtype, set(as_values(ids)))
    padded = object_array([*as_values(ids), None]) if padding is None else np.append(ids, padding)
    return padded[places]


def _padding(dtype: np.dtype[Any], taken: set[Any]) -> NDArray[Any] | None:
    choices: Any = {"f": ["nan"], "m": ["NaT"], "M": ["NaT"], "U": [""], "T": [""], "S": [b""]}.get(
        dtype.kind, ()
    )
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        choices = range(-1 if dtype.kind == "i" else limits.max, limits.min - 1, -1)
    return next((np.array([choice], dtype) for choice in choices if choice not in taken), None)
