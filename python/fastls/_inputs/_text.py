"""Checks on text that is about to become levels, for the slips that a saved table often has."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A zero-width space and a byte order mark.
_INVISIBLE = dict.fromkeys([0x200B, 0xFEFF])
# So many distinct quantities are hardly levels, even in several units or among many other cells.
_MANY = 10
# A number as any locale writes it, between an optional currency and an optional unit.
_QUANTITY = re.compile(
    r"""[-+\u2212(]? \s* (?P<currency> [A-Z]{0,2}[$\xa3\xa5\u20a0-\u20bf] | [A-Z]{3}\s )? \s* [-+\u2212]?
    (?: \d{1,3} (?:,\d\d)* (?:[.,'\u2019\s]\d{3})+ (?:[.,]\d+)? | \d+ (?:[.,]\d*)? | [.,]\d+ )
    (?:[eE][-+]?\d+)? [-)]? \s* (?P<unit> (?!(?:st|nd|rd|th)\b) [^\d\s.,:+-] \D{0,11} | [ck]?m[23] )?""",
    re.VERBOSE,
)


def as_typed(label: Any, *, case: bool = True) -> str:
    """What is left of a label without its stray spaces, its way to write accents and, if `case`, its case."""
    text = " ".join(unicodedata.normalize("NFC", str(label)).translate(_INVISIBLE).split())
    return text.casefold() if case else text


def refuse_typed_twice(
    labels: Sequence[Any] | NDArray[Any], what: str, *, case: bool = True, remedy: str = ""
) -> None:
    """Raise if two of these distinct labels look like one, or if one is blank.

    `case` says whether labels that differ in letter case look alike. Those of ids do not.
    """
    if isinstance(labels, np.ndarray):
        labels = labels.tolist() if labels.dtype.kind in "OUT" else ()
    if len(kinds := set(map(type, labels))) == 1 and not issubclass(kinds.pop(), str):
        return
    if not case and not kinds and (joined := "".join(labels)).isascii() and joined.split() == [joined]:
        return
    first: dict[str, Any] = {}
    for label in labels:
        typed = as_typed(label, case=case)
        if not typed and label != "":
            raise ValueError(f"{what} has the blank value {label!a}: make such cells missing, or name them")
        if (other := first.setdefault(typed, label)) is not label:
            raise typed_twice(other, label, what, remedy)


def typed_twice(first: Any, second: Any, what: str, remedy: str = "") -> ValueError:
    """The error for two labels that look like one. `remedy` says how to keep them apart if case matters."""
    both = f"{first!r:.60} and {second!r:.60}"
    if not (isinstance(first, str) and isinstance(second, str)):
        cause = "type: convert them to one type, as by .astype(str)"
    elif as_typed(first, case=False) != as_typed(second, case=False):
        cause = f"letter case: make them one, as by .str.lower(){remedy and f'. If they are two, {remedy}'}"
    elif unicodedata.normalize("NFC", first) == unicodedata.normalize("NFC", second):
        cause = f"how an accent is stored ({first!a:.60}, {second!a:.60}): use .str.normalize('NFC')"
    else:
        cause = "spaces: make them one, as by .str.strip()"
    return ValueError(f"{what} has both {both}, which differ only in {cause}")


def refuse_numbers_as_text(labels: Sequence[Any], codes: NDArray[Any], what: str, remedy: str) -> None:
    """Raise if most rows or most labels are numbers as text. Text that is all digits is taken for codes.

    Row i has the label `labels[codes[i]]`, or none if its code is negative. `remedy` says how to ask for
    levels.
    """
    found = [_QUANTITY.fullmatch(str(label).strip()) for label in labels]
    if not any(found) or all(isinstance(label, str) and label.isdecimal() for label in labels):
        return
    units = [each and as_typed(f"{each['currency'] or ''} {each['unit'] or ''}") for each in found]
    counts = np.bincount(codes[codes >= 0], minlength=len(labels))
    rows: Counter[str | None] = Counter()
    for unit, count in zip(units, counts.tolist(), strict=True):
        rows[unit] += count
    rows.pop(None, None)
    commonest, count = rows.most_common(1)[0]
    quantities = sum(map(bool, found))
    mostly = 2 * count > counts.sum() or (quantities >= _MANY and 2 * quantities > len(labels))
    # Two quantities, such as "36 months" and "60 months", give the same model as levels or as numbers.
    if not mostly or (len(labels) <= 2 and commonest):
        return
    unreadable = np.array([not _is_number(label) for label in labels])
    odd = unreadable & np.array([unit != commonest for unit in units])
    text = np.array([isinstance(label, str) for label in labels])
    shown = next(each for each in (odd, unreadable, text, ~text) if each.any())
    row = int(np.argmax(shown[codes] & (codes >= 0)))
    raise ValueError(
        f"{what} holds numbers as text, such as {labels[codes[row]]!r:.60} at row {row}: convert it to "
        "numbers (pandas.read_csv takes decimal=, thousands= and na_values=) or, if they are levels, "
        f"{remedy}"
    )


def _is_number(label: Any) -> bool:
    try:
        float(label)
    except (TypeError, ValueError):
        return False
    return True
