"""Finds the cells of one column of past runs among the values of one hyperparameter."""

import re

import numpy as np
from numpy.typing import NDArray

from fastls.tune.experience.runs._cells import NO_LABEL, Cells, is_whole, spelling
from fastls.tune.space._branch import TOLERANCE, Variable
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


def match(cells: Cells, variable: Variable) -> tuple[Array, NDArray[np.bool_]]:
    """Each cell's code, NaN if it is empty or outside the variable; and which of those look like mistakes."""
    numbers = _undo_float32(cells.numbers)
    bounds = _bounds(variable)
    codes = np.full(len(numbers), np.nan) if bounds is None else _snap(numbers, variable, *bounds)
    is_typo = np.zeros(len(numbers), bool)
    if isinstance(variable.dimension, Int):
        is_typo = ~np.isnan(codes) & ~is_whole(codes)
        codes[is_typo] = np.nan
    spellings = _spellings(variable)
    for key, found in spellings.items():
        if isinstance(key, float) and key not in found:
            same = numbers == key
            codes[same] = found[0] if len(found) == 1 else np.nan
            is_typo[same] = len(found) > 1

    listed = variable.dimension.labels if isinstance(variable.dimension, Choice) else ()
    exact = {label_key(label): variable.axis.code(label) for label in listed}
    label_codes, label_typos = np.full(len(cells.labels), np.nan), np.zeros(len(cells.labels), bool)
    for index, label in enumerate(cells.labels):
        code = exact.get(label_key(label))
        found = [code] if code is not None else spellings.get(spelling(label), [])
        if len(found) == 1:
            label_codes[index] = found[0]
        else:
            label_typos[index] = len(found) > 1 or (bounds is not None and _is_mistake(label, variable))
    labelled = cells.codes != NO_LABEL
    codes[labelled] = label_codes[cells.codes[labelled]]
    is_typo[labelled] = label_typos[cells.codes[labelled]]
    return codes, is_typo


def code_of_empty(variable: Variable) -> float:
    """The code of an empty cell of an active hyperparameter: pandas writes and reads None as empty."""
    listed = variable.dimension.labels if isinstance(variable.dimension, Choice) else ()
    return next((variable.axis.code(label) for label in (None, "nan", "") if label in listed), np.nan)


def _bounds(variable: Variable) -> tuple[float, float] | None:
    if isinstance(variable.dimension, Range):
        return variable.dimension.low, variable.dimension.high
    assert isinstance(variable.dimension, Choice)
    numbers = [variable.axis.code(label) for label in variable.dimension.labels if is_number(label)]
    return (min(numbers), max(numbers)) if numbers else None


def _snap(numbers: Array, variable: Variable, low: float, high: float) -> Array:
    """Snap each number to an allowed value within rounding. Others stay if within bounds, or become NaN."""
    codes = np.full(len(numbers), np.nan)
    usable = np.abs(numbers) < MAX_NUMBER
    values = numbers[usable]
    nearest = variable.nearest(values)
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


def _spellings(variable: Variable) -> dict[str | float, list[float]]:
    """The codes that each spelling may mean. Labels come before the objects that they stand for."""
    if not isinstance(variable.dimension, Choice):
        return {}
    by_label: dict[str | float, list[float]] = {}
    by_value: dict[str | float, list[float]] = {}
    for label, value in zip(variable.dimension.labels, variable.dimension.values, strict=True):
        code = variable.axis.code(label)
        by_label.setdefault(spelling(label), []).append(code)
        by_value.setdefault(spelling(label_of(value)), []).append(code)
        if isinstance(value, list):
            by_value.setdefault(spelling(tuple(value)), []).append(code)
        if label in (0, 1):
            # Spreadsheets and databases exchange True and 1.
            other = int(label) if isinstance(label, bool) else bool(label)
            by_value.setdefault(spelling(other), []).append(code)
    return by_value | by_label


def _is_mistake(label: object, variable: Variable) -> bool:
    if not isinstance(label, str) or spelling(label) in _KEYWORDS:
        return False
    takes_words = any(isinstance(known, str) for known in variable.axis.labels)
    return not takes_words or _MISWRITTEN_NUMBER.fullmatch(label) is not None
