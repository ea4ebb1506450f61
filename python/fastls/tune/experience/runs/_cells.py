"""Columns of past runs, whose cells may be numbers, labels or empty, in a form that NumPy can work on."""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls._inputs.keys._ids import object_array
from fastls.tune.space._dimensions import is_number, label_of

NO_LABEL = -1
_WORDS = {"true": True, "false": False}


@dataclass(frozen=True)
class Cells:
    """Cell i is `labels[codes[i]]`, or else `numbers[i]`; it is empty if it has no label and is NaN."""

    numbers: NDArray[np.float64]
    codes: NDArray[np.int32]
    labels: tuple[Any, ...] = ()

    @classmethod
    def from_array(cls, values: NDArray[Any]) -> "Cells":
        """Read a column as a file reader gave it: text is stripped and parsed, and None is an empty cell."""
        if values.dtype.kind in "iuf":
            return cls(values.astype(np.float64), np.full(len(values), NO_LABEL, np.int32))
        distinct, codes = factorize(values)
        return cls.from_values([_parsed(value) for value in distinct]).take(codes)

    @classmethod
    def from_values(cls, values: Sequence[Any]) -> "Cells":
        """Take values as they are: "1" stays text, None is a label, and only NaN is an empty cell."""
        found = [math.nan] * len(values)
        codes = [NO_LABEL] * len(values)
        labels: dict[Any, int] = {}
        for row, value in enumerate(values):
            if type(value) is float or is_number(value):
                found[row] = value
            else:
                codes[row] = labels.setdefault(label_of(value), len(labels))
        return cls(np.array(found, np.float64), np.array(codes, np.int32), tuple(labels))

    def take(self, rows: NDArray[Any]) -> "Cells":
        return Cells(self.numbers[rows], self.codes[rows], self.labels)

    @property
    def filled(self) -> NDArray[np.bool_]:
        return np.asarray((self.codes != NO_LABEL) | ~np.isnan(self.numbers))

    def value(self, row: int) -> Any:
        return float(self.numbers[row]) if self.codes[row] == NO_LABEL else self.labels[self.codes[row]]

    def to_array(self) -> NDArray[Any]:
        """Floats if no cell holds a label, and objects otherwise. Empty cells are NaN."""
        labelled = self.codes != NO_LABEL
        if not labelled.any():
            return self.numbers
        values = self.numbers.astype(object)
        whole = is_whole(self.numbers)
        values[whole] = self.numbers[whole].astype(np.int64)
        values[labelled] = object_array(self.labels)[self.codes[labelled]]
        return values


def is_whole(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Where the floats are integers that a float holds exactly."""
    whole: NDArray[np.bool_] = (values == np.rint(values)) & (np.abs(values) <= 2.0**53)
    return whole


def folded(value: object) -> str:
    """Its text without spaces, letter case and the variants of one Unicode character."""
    return "".join(unicodedata.normalize("NFKC", str(value)).split()).casefold()


def spelling(value: object) -> str | float:
    """What the spellings of one value have in common: `3`, `"3.0"`; `"RBF "`, `"rbf"`; `True`, `"TRUE"`."""
    text = folded(value)
    try:
        number = float(text)
    except ValueError:
        return text
    return text if math.isnan(number) else number


def factorize(values: NDArray[Any]) -> tuple[list[Any], NDArray[np.intp]]:
    """The distinct values in order of appearance, and each cell's index among them."""
    cells = values.tolist()
    kinds = set(map(type, cells))
    if kinds & {list, dict, set, np.ndarray}:
        cells = [
            _as_text(cell) if isinstance(cell, list | dict | set | np.ndarray) else cell for cell in cells
        ]
    # True equals 1, so where both may occur the type is part of the key.
    keys = list(zip(map(type, cells), cells, strict=True)) if bool in kinds and len(kinds) > 1 else cells
    distinct = dict(zip(keys, cells, strict=True))
    indices = {key: index for index, key in enumerate(distinct)}
    return list(distinct.values()), np.fromiter(map(indices.__getitem__, keys), np.intp, len(keys))


def _as_text(cell: Any) -> str:
    """Table formats turn a tuple such as `hidden_layer_sizes` into a list or an array."""
    return str(cell if isinstance(cell, dict | set) else tuple(np.asarray(cell, object).tolist()))


def _parsed(value: object) -> Any:
    if value is None:
        return math.nan
    if isinstance(value, bool | np.bool_) or type(value) is float:
        return value
    text = (
        value.strip()
        if isinstance(value, str)
        else str(value if isinstance(value, Decimal) else label_of(value))
    )
    try:
        return float(text or "nan")
    except ValueError:
        return None if text == "None" else _WORDS.get(text.casefold(), text)
