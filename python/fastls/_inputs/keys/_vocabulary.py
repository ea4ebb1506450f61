"""From labels to their codes and back: for effects, groups, users and items."""

import math
from itertools import repeat
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls._inputs._text import as_typed
from fastls._inputs.keys._ids import as_values, object_array
from fastls._inputs.keys._times import TIME_TYPES, numpy_time

UNKNOWN = -1


class Vocabulary:
    """The code of each of the distinct `labels` is its position. `name` is what messages call one."""

    def __init__(self, labels: NDArray[Any], name: str) -> None:
        self.labels, self.name = labels[:0], name
        self._codes: dict[Any, int] = {}
        self._families: set[type] = set()
        # Built when it is first needed, since most look-ups find every label.
        self._by_meaning: dict[Any, Any] | None = None
        self.extend(labels)

    def __contains__(self, label: Any) -> bool:
        return _hashed(label) in self._codes

    def extend(self, labels: NDArray[Any]) -> None:
        """Move on to `labels`, which begin with the present ones."""
        known, self.labels = len(self.labels), labels
        keys = _keys(labels[known:])
        self._codes.update(zip(keys, range(known, len(labels)), strict=True))
        self._families |= _families(keys)
        if self._by_meaning is not None:
            self._by_meaning.update(zip(map(_meaning, keys), as_values(labels[known:]), strict=True))

    def codes_of(self, labels: NDArray[Any]) -> NDArray[np.int32]:
        """Each label's code, or UNKNOWN. Equal instants match in any type, unit or zone."""
        return np.fromiter(map(self._codes.get, _keys(labels), repeat(UNKNOWN)), np.int32, len(labels))

    def find(self, labels: NDArray[Any]) -> NDArray[np.int32]:
        """As `codes_of`, but a label that is unknown only for its type or its spaces is an error."""
        codes = self.codes_of(labels)
        if len(self.labels) and len(unknown := labels[codes == UNKNOWN]):
            self._refuse_lookalikes(unknown)
        return codes

    def labels_at(self, codes: NDArray[np.int32]) -> NDArray[Any]:
        """Each code's label. A negative code gets padding, which is not among the labels."""
        labels = self.labels
        if (codes < 0).any():
            padding = next((each for each in _paddings(labels.dtype) if each[0] not in self), None)
            labels = (
                object_array([*as_values(labels), None]) if padding is None else np.append(labels, padding)
            )
        return labels[codes]

    def _refuse_lookalikes(self, unknown: NDArray[Any]) -> None:
        keys = _keys(unknown)
        families = _families(keys) | self._families
        if len(families) == 1 and not families & {str, tuple}:
            return
        if self._by_meaning is None:
            self._by_meaning = dict(zip(map(_meaning, self._codes), as_values(self.labels), strict=False))
        for label, key in zip(as_values(unknown), keys, strict=True):
            meaning = _meaning(key)
            if meaning in self._by_meaning and _confusable(key, known := self._by_meaning[meaning]):
                raise self._mismatch(label, known)
        for label, key in zip(as_values(unknown), keys, strict=True):
            family = _family(type(key))
            # Among numbers, a word such as "guest" is a fair name for a stranger.
            word = family in (str, bytes) and Number in self._families and isinstance(_meaning(key), str)
            if family not in self._families and not word:
                raise self._mismatch(label, as_values(self.labels[:1])[0])

    def _mismatch(self, label: Any, known: Any) -> ValueError:
        texts = isinstance(label, str) and isinstance(known, str)
        return ValueError(
            f"{self.name} {_described(label)} is unknown, but the fit has {_described(known)}: "
            + ("strip the spaces and normalise the accents" if texts else "convert the ids to one type")
        )


def check_types(labels: NDArray[Any], argument: str) -> None:
    """Refuse distinct labels that hold one id in two types, or floats that may have merged several ids."""
    floats = labels
    if labels.dtype == object:
        values = labels.tolist()
        kinds = set(map(type, values))
        floats = np.array([each for each in values if type(each) is float] if float in kinds else [])
        if kinds == {tuple}:
            for part in zip(*values, strict=False):
                check_types(object_array(dict.fromkeys(part)), argument)
        elif len(set(map(_family, kinds))) > 1:
            first: dict[Any, Any] = {}
            for label in values:
                other = first.setdefault(_meaning(label), label)
                if _family(type(other)) is not _family(type(label)):
                    raise ValueError(
                        f"{argument} has both {_described(other)} and {_described(label)}: convert its "
                        "ids to one type"
                    )
    if floats.dtype.kind == "f":
        large = floats[np.isfinite(floats) & (np.abs(floats) >= 2 ** (np.finfo(floats.dtype).nmant + 1))]
        if len(large):
            raise ValueError(
                f"{argument} has ids such as {large[0]:.6g}, too large for {floats.dtype} to tell apart, so "
                "different ids may have become one: load them as text or as (nullable) integers"
            )


def in_one_type(labels: NDArray[Any], new: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Both arrays in the type of `labels` if that changes no value, or else in the nearest that does not."""
    if labels.dtype == new.dtype:
        return labels, new
    kinds = {labels.dtype.kind, new.dtype.kind}
    if kinds <= set("iuf") or len(kinds) == 1:
        with np.errstate(all="ignore"):
            for dtype in labels.dtype, np.result_type(labels, new):
                cast = new.astype(dtype)
                if dtype.kind == labels.dtype.kind and as_values(cast) == as_values(new):
                    return labels.astype(dtype, copy=False), cast
    return labels if labels.dtype == object else object_array(as_values(labels)), object_array(as_values(new))


def _keys(labels: NDArray[Any]) -> list[Any]:
    """The labels as keys of a dict."""
    if labels.dtype.kind in "mM" and ((coarse := labels.astype(f"{labels.dtype.kind}8[us]")) == labels).all():
        return list(coarse)
    keys = as_values(labels)
    if labels.dtype.kind in "OmM" and any(issubclass(k, (tuple, *TIME_TYPES)) for k in set(map(type, keys))):
        return list(map(_hashed, keys))
    return keys


def _hashed(label: Any) -> Any:
    """Equal times hash alike only in one type and unit, so they get one."""
    if isinstance(label, tuple):
        return tuple(map(_hashed, label))
    if not isinstance(label, TIME_TYPES):
        return label
    time = numpy_time(label)
    coarse = time.astype(f"{time.dtype.kind}8[us]")
    return coarse if coarse == time else time


def _family(kind: type) -> type:
    """Labels of different families are never equal."""
    if issubclass(kind, np.bool_):
        return Number
    return next(
        (each for each in (np.timedelta64, Number, str, bytes, tuple) if issubclass(kind, each)), kind
    )


def _families(keys: list[Any]) -> set[type]:
    return set(map(_family, set(map(type, keys))))


def _meaning(label: Any) -> Any:
    """What is left of a label without its type and its outer spaces: a number, text, or a tuple of those."""
    if isinstance(label, tuple):
        return tuple(map(_meaning, label))
    if _family(type(label)) is Number:
        return label
    text = _tidy(label.decode(errors="replace") if isinstance(label, bytes) else str(label))
    if text[-1:].isdigit():
        for kind in int, float:
            try:
                return number if -math.inf < (number := kind(text)) < math.inf else text
            except ValueError:
                continue
    return text


def _tidy(text: str) -> str:
    return as_typed(text, case=False)


def _confusable(a: Any, b: Any) -> bool:
    """Of two labels with one meaning. As text, "007" and "7" are different ids."""
    if isinstance(a, tuple):
        return all(map(_confusable, a, b))
    return not (isinstance(a, str) and isinstance(b, str)) or _tidy(a) == _tidy(b)


def _described(label: Any) -> str:
    return f"{label!a:.60} ({type(label).__name__})"


def _paddings(dtype: np.dtype[Any]) -> Any:
    """Values of this type that could stand for no label, each as an array."""
    choices: Any = {"f": ["nan"], "m": ["NaT"], "M": ["NaT"], "U": [""], "T": [""], "S": [b""]}.get(
        dtype.kind, ()
    )
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        choices = range(-1 if dtype.kind == "i" else limits.max, limits.min - 1, -1)
    return (np.array([choice], dtype) for choice in choices)
