"""Array-like values as real NumPy arrays, copied only if a kernel cannot read them where they lie."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]

_READABLE = frozenset(map(np.dtype, "?bBhHiIlLqQefd"))


def real_array(value: Any, argument: str) -> NDArray[Any]:
    """Masked and missing cells become NaN, which the finiteness check names later."""
    if type(value) is np.ndarray and value.dtype in _READABLE:
        return value
    masked = sys.modules.get("numpy.ma")
    if masked is not None and masked.is_masked(value):
        return np.where(value.mask, np.nan, real_array(value.data, argument))
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{argument} must have rows of one length: {error}") from None
    kind = array.dtype.kind
    if kind in "biuf":
        native = array.dtype.newbyteorder("=")
        return array.astype(native if native in _READABLE else np.float64, copy=False)
    if kind == "c":
        raise ValueError(f"Complex data not supported: {argument} must hold real numbers")
    if kind == "O" and array.ndim > 0:
        return _from_objects(array, argument)
    if kind in "SUT":
        raise ValueError(f"{argument} holds text: convert it to numbers")
    found = type(value).__name__ if array.ndim == 0 else f"values of type {array.dtype}"
    raise TypeError(f"{argument} must be an array, frame or sparse matrix of numbers, not {found}")


def _from_objects(array: NDArray[Any], argument: str) -> NDArray[np.float64]:
    # NumPy would also read text, as this locale does not, and turn dates into counts of any unit.
    suspect = (str, bytes, complex, np.complexfloating, np.datetime64, np.timedelta64)
    if not any(issubclass(kind, suspect) for kind in set(map(type, array.flat))):
        try:
            return array.astype(np.float64)
        except (TypeError, ValueError, OverflowError):
            pass  # The loop below names the cell.
    missing = getattr(sys.modules.get("pandas"), "NA", None)
    out = np.empty(array.shape)
    for place, cell in np.ndenumerate(array):
        try:
            if isinstance(cell, suspect):
                levels = " or, if it is a level, its column to the categorical type" * isinstance(cell, str)
                raise ValueError(f"convert it to a real number{levels}")
            out[place] = np.nan if cell is None or cell is missing else float(cell)
        except (TypeError, ValueError, OverflowError) as error:
            where = ", ".join(f"{axis} {i}" for axis, i in zip(("row", "column"), place, strict=False))
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{argument} has {cell!r:.60} at {where}: {error}") from None
    return out
