"""Checked options: numbers, counts, flags and seeds."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

_Number = TypeVar("_Number", int, float)


def _unwrapped(value: Any) -> Any:
    return value[()] if isinstance(value, np.ndarray) and value.ndim == 0 else value


def as_number(value: Any, argument: str, *, positive: bool = False) -> float:
    """A finite number that is at least zero or, if `positive`, above it."""
    if type(value) is not float:
        value = _unwrapped(value)
        if isinstance(value, (bool, np.timedelta64)) or not isinstance(value, Real):
            raise TypeError(f"{argument} must be a number, not {value!r:.60}")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if not 0 <= number < math.inf or (positive and number == 0):
        raise ValueError(
            f"{argument} must be finite and {'above' if positive else 'at least'} 0, not {number}"
        )
    return number


def as_count(value: Any, argument: str, *, minimum: int = 1, maximum: int = 2**62) -> int:
    value = _unwrapped(value)
    if isinstance(value, (bool, np.timedelta64)) or not isinstance(value, Integral):
        raise TypeError(f"{argument} must be a whole number, not {value!r:.60}")
    count = int(value)
    if not minimum <= count <= maximum:
        bound = f"at least {minimum}" if count < minimum else f"at most {maximum}"
        raise ValueError(f"{argument} must be {bound}, not {count}")
    return count


def unless_auto(value: Any, argument: str, check: Callable[[Any, str], _Number]) -> _Number | None:
    """The checked number, or None for "auto"."""
    if not isinstance(value, str):
        return check(value, argument)
    if value != "auto":
        raise ValueError(f"{argument} must be 'auto' or a number, not {value!r:.60}")
    return None


def as_flag(value: Any, argument: str) -> bool:
    if value is True or value is False or isinstance(value, np.bool_):
        return bool(value)
    raise TypeError(f"{argument} must be True or False, not {value!r:.60}")


def as_choice(value: Any, argument: str, choices: tuple[str, ...]) -> str:
    if not (isinstance(value, str) and value in choices):
        listed = ", ".join(map(repr, choices[:-1]))
        raise ValueError(f"{argument} must be {listed} or {choices[-1]!r}, not {value!r:.60}")
    return value


def as_seed(random_state: Any) -> int:
    """A kernel's seed from None, a whole number, a `RandomState` or a `Generator`, as in scikit-learn."""
    if random_state is None:
        random_state = np.random  # So that numpy.random.seed has its usual effect.
    if random_state is np.random or isinstance(random_state, (np.random.RandomState, np.random.Generator)):
        return int.from_bytes(random_state.bytes(7), "little")
    return as_count(random_state, "random_state", minimum=0, maximum=2**64 - 1)
