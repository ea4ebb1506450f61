"""The values that one dimension allows, as codes, and their map to and from the unit interval."""

import math
from decimal import Decimal
from typing import Protocol

import numpy as np

from fastls.tune.space._axis import Axis
from fastls.tune.space._dimensions import Array, Choice, Dimension, Int, Range


class Domain(Protocol):
    size: float  # infinite for a continuous range

    def at(self, unit: Array) -> Array:
        """The quantile function: the codes at points of [0, 1]."""

    def unit(self, codes: Array) -> Array:
        """The inverse of `at`: a point of [0, 1] that gives each code, or the nearest allowed one."""

    def nth(self, index: int) -> float:
        """A code of a finite domain."""


class Listed:
    """Codes held in an array."""

    def __init__(self, codes: Array) -> None:
        self._listed = codes
        self._sorted = np.sort(codes)
        self.size: float = len(codes)

    def at(self, unit: Array) -> Array:
        return self._sorted[np.minimum(unit * self.size, self.size - 1).astype(np.intp)]

    def unit(self, codes: Array) -> Array:
        borders = (self._sorted[1:] + self._sorted[:-1]) / 2
        return (np.searchsorted(borders, codes) + 0.5) / self.size

    def nth(self, index: int) -> float:
        return float(self._listed[index])


class Interval:
    """Every number between two bounds."""

    size = math.inf

    def __init__(self, low: float, high: float, log: bool) -> None:
        self._bounds = low, high
        self._log = log
        self._start, self._end = (math.log(low), math.log(high)) if log else (low, high)

    def at(self, unit: Array) -> Array:
        values = self._start + unit * (self._end - self._start)
        values = np.clip(np.exp(values) if self._log else values, *self._bounds)
        return np.where(unit <= 0, self._bounds[0], np.where(unit >= 1, self._bounds[1], values))

    def unit(self, codes: Array) -> Array:
        values = np.clip(codes, *self._bounds)
        return ((np.log(values) if self._log else values) - self._start) / (self._end - self._start or 1.0)

    def nth(self, index: int) -> float:
        raise TypeError("a continuous range has no list of values")


class Stepped:
    """The values low, low + step, ..., sampled by rounding a continuous interval."""

    def __init__(self, low: float, high: float, step: float, log: bool) -> None:
        self._low, self._high, self._step = low, high, step
        start, stride = Decimal(repr(low)), Decimal(repr(step))
        self.size: float = int((Decimal(repr(high)) - start) / stride + Decimal("1e-9")) + 1
        # Rounding to the decimals that the user wrote turns 0.1 + 0.2 into 0.3.
        self._decimals = -min(int(start.as_tuple().exponent), int(stride.as_tuple().exponent), 0)
        self._interval = Interval(low - step / 2, low + (self.size - 0.5) * step, log)

    def _values(self, index: Array) -> Array:
        values = self._low + np.clip(index, 0, self.size - 1) * self._step
        if self._decimals <= 15 and max(-self._low, self._high) * 10**self._decimals < 2**53:
            values = np.round(values, self._decimals)
        return np.asarray(np.minimum(values, self._high) + 0.0)

    def at(self, unit: Array) -> Array:
        return self._values(np.rint((self._interval.at(unit) - self._low) / self._step))

    def unit(self, codes: Array) -> Array:
        return self._interval.unit(codes)

    def nth(self, index: int) -> float:
        return float(self._values(np.array(float(index))))


def domain_of(dimension: Dimension, axis: Axis) -> Domain:
    """The values of `dimension`, in the codes of `axis`."""
    if isinstance(dimension, Choice):
        return Listed(np.array([axis.code(label) for label in dimension.labels]))
    assert isinstance(dimension, Range)
    low, high, whole = dimension.low, dimension.high, isinstance(dimension, Int)
    if dimension.points or low == high:
        values = Interval(low, high, dimension.log).at(np.linspace(0, 1, dimension.points or 1))
        # Thirteen digits drop the error of exp and log, so that powers of 2 and 10 come out exact.
        values[1:-1] = [float(f"{value:.13g}") for value in values[1:-1]]
        if not dimension.log:
            values[np.abs(values) < 1e-13 * (high - low)] = 0.0
        return Listed(np.unique(np.clip(np.rint(values) if whole else values, low, high)))
    if dimension.step or whole:
        return Stepped(low, high, dimension.step or 1, dimension.log)
    return Interval(low, high, dimension.log)
