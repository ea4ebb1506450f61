"""Finds the cells of one column of past runs among the values of one hyperparameter."""

import re

import numpy as np
from numpy.typing import NDArray

from fastls.tune.experience.runs._cells import NO_LABEL, Cells, is_whole, spelling
from fastls.tune.space._branch import TOLERANCE, Slot
from fastls.tune.space._dimensions import (
    MAX_NUMBER,
    Array,
    Choice,
    Int,
    Range,
    is_number,
    label_key,
    label_of,
)

# What models accept in place of a number. Any other word in a numeric column is taken for a mistake.
_KEYWORDS = {"auto", "scale", "sqrt", "log2", "mle", "all", "none"}
_MISWRITTEN_NUMBER = re.compile(r"[-+−]?[\d.,'\s]+([eE][-+]?\d+)?\s*%?")
# float32 keeps any number of this many decimal digits, so such a number can be told from its rounding.
_FLOAT32_DIGITS = 6


def match(cells: Cells, slot: Slot) -> tuple[Array, NDArray[np.bool_]]:
    """Each cell's code, NaN if it is empty or outside the slot; and which of those look like mistakes."""
    numbers = _undo_float32(cells.numbers)
    bounds = _bounds(slot)
    codes = np.full(len(numbers), np.nan) if bounds is None else _place(numbers, slot, *bounds)
    doubtful = np.zeros(len(numbers), bool)
    if isinstance(slot.dimension, Int):
        doubtful = ~np.isnan(codes) & ~is_whole(codes)
        codes[doubtful] = np.nan
    spellings = _spellings(slot)
    for key, found in spellings.items():
        if isinstance(key, float) and key not in found:
            same = numbers == key
            codes[same] = found[0] if len(found) == 1 else np.nan
            doubtful[same] = len(found) > 1

    listed = slot.dimension.labels if isinstance(slot.dimension, Choice) else ()
    exact = {label_key(label): slot.axis.code(label) for label in listed}
    label_codes, label_doubts = np.full(len(cells.labels), np.nan), np.zeros(len(cells.labels), bool)
    for place, label in enumerate(cells.labels):
        code = exact.get(label_key(label))
        found = [code] if code is not None else spellings.get(spelling(label), [])
        if len(found) == 1:
            label_codes[place] = found[0]
        else:
            label_doubts[place] = len(found) > 1 or (bounds is not None and _is_mistake(label, slot))
    labelled = cells.codes != NO_LABEL
    codes[labelled] = label_codes[cells.codes[labelled]]
    doubtful[labelled] = label_doubts[cells.codes[labelled]]
    return codes, doubtful


def code_of_empty(slot: Slot) -> float:
    """What an empty cell means where a value is due: pandas both writes and reads None as one."""
    listed = slot.dimension.labels if isinstance(slot.dimension, Choice) else ()
    return next((slot.axis.code(label) for label in (None, "nan", "") if label in listed), np.nan)


def _bounds(slot: Slot) -> tuple[float, float] | None:
    if isinstance(slot.dimension, Range):
        return slot.dimension.low, slot.dimension.high
    assert isinstance(slot.dimension, Choice)
    numbers = [slot.axis.code(label) for label in slot.dimension.labels if is_number(label)]
    return (min(numbers), max(numbers)) if numbers else None


def _place(numbers: Array, slot: Slot, low: float, high: float) -> Array:
    """The allowed value that a number is but for rounding; else the number, if it is within the bounds."""
    codes = np.full(len(numbers), np.nan)
    usable = np.abs(numbers) < MAX_NUMBER
    values = numbers[usable]
    nearest = slot.nearest(values)
    between = np.where((low <= values) & (values <= high), values, np.nan)
    codes[usable] = np.where(np.abs(values - nearest) <= TOLERANCE * np.abs(nearest), nearest, between)
    return codes


def _undo_float32(numbers: Array) -> Array:
    """Turn 0.10000000149 back into 0.1."""
    rows = np.flatnonzero((np.abs(numbers) > 1e-16) & (np.abs(numbers) < 1e6) & ~is_whole(numbers))
    values = numbers[rows]
    # Powers of ten up to 1e22 are exact, which makes the quotient the nearest float to the decimal.
    scale = 10.0 ** (_FLOAT32_DIGITS - 1 - np.floor(np.log10(np.abs(values))))
    short = np.rint(values * scale) / scale
    rounded = np.abs(short.astype(np.float32) - values) <= 1e-9 * np.abs(values)
    result = numbers.copy()
    result[rows[rounded]] = short[rounded]
    return result


def _spellings(slot: Slot) -> dict[str | float, list[float]]:
    """The codes that each spelling may mean. Labels come before the objects that they stand for."""
    if not isinstance(slot.dimension, Choice):
        return {}
    by_label: dict[str | float, list[float]] = {}
    by_value: dict[str | float, list[float]] = {}
    for label, value in zip(slot.dimension.labels, slot.dimension.values, strict=True):
        code = slot.axis.code(label)
        by_label.setdefault(spelling(label), []).append(code)
        by_value.setdefault(spelling(label_of(value)), []).append(code)
        if isinstance(value, list):
            by_value.setdefault(spelling(tuple(value)), []).append(code)
        if label in (0, 1):
            # Spreadsheets and databases exchange True and 1.
            other = int(label) if isinstance(label, bool) else bool(label)
            by_value.setdefault(spelling(other), []).append(code)
    return by_value | by_label


def _is_mistake(label: object, slot: Slot) -> bool:
    if not isinstance(label, str) or spelling(label) in _KEYWORDS:
        return False
    takes_words = any(isinstance(known, str) for known in slot.axis.labels)
    return not takes_words or _MISWRITTEN_NUMBER.fullmatch(label) is not None
