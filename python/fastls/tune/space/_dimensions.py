"""The three kinds of hyperparameter: `Float`, `Int` and `Choice`.

A *label* is the plain value (None, bool, finite number or text) under which a value is stored.
"""

import copy
import inspect
import math
import re
from collections.abc import Iterable, Mapping, Set
from numbers import Integral, Real
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastls._stored import Stored

Label: TypeAlias = bool | int | float | str | None
Array: TypeAlias = NDArray[np.float64]

# Configurations are rows of float64, which holds integers exactly up to here.
MAX_INTEGER = 2**53
# Larger numbers are reserved as the codes of labels that are not numbers.
MAX_NUMBER = 1e299
# The points are held in memory; `step` has no such limit.
MAX_POINTS = 1_000_000


def is_number(value: object) -> bool:
    """Whether `value` is an ordinary number: not a bool, NaN or too large to be exact."""
    if isinstance(value, bool) or not isinstance(value, Real):
        return False
    if isinstance(value, Integral):
        return abs(int(value)) <= MAX_INTEGER
    return abs(float(value)) < MAX_NUMBER


def label_key(label: Label) -> tuple[bool, Label]:
    """A dictionary key that keeps True apart from 1."""
    return isinstance(label, bool), label


def label_of(value: object) -> Label:
    """The value itself if it is plain, or else a text that is the same in every process."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Real) and is_number(value):
        return int(value) if isinstance(value, Integral) else float(value)
    if inspect.isclass(value) or inspect.isroutine(value):
        return str(value.__name__)
    return " ".join(re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value)).split())


class Dimension(Stored):
    """What the three kinds share: a condition, and comparison by value."""

    when: dict[str, Any]

    def _set_condition(self, when: Mapping[str, Any] | None) -> None:
        if when is not None and not isinstance(when, Mapping):
            raise TypeError(f"when must map a hyperparameter's name to a value or a list, got {when!r}")
        self.when = dict(when or {})

    def _arguments(self) -> dict[str, Any]:
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and (self._arguments(), self.when) == (
            other._arguments(),
            other.when,
        )

    def __hash__(self) -> int:
        return hash((type(self), tuple(self._arguments())))

    def __repr__(self) -> str:
        arguments = self._arguments() | ({"when": self.when} if self.when else {})
        parts = [repr(v) if k in ("low", "high", "values") else f"{k}={v!r}" for k, v in arguments.items()]
        return f"{type(self).__name__}({', '.join(parts)})"


class Range(Dimension):
    """Numbers from `low` to `high`: all of them, every `step`, or so many `points`."""

    _whole: ClassVar[bool]

    def __init__(
        self,
        low: float,
        high: float,
        *,
        log: bool = False,
        step: float | None = None,
        points: int | None = None,
        when: Mapping[str, Any] | None = None,
    ) -> None:
        self.low = self._checked("low", low)
        self.high = self._checked("high", high)
        self.step = None if step is None else self._checked("step", step)
        if not isinstance(log, bool | np.bool_):
            raise TypeError(f"log must be True or False, got {log!r}")
        if self.low > self.high:
            raise ValueError(f"low must not exceed high, got low={low!r} and high={high!r}")
        if log and self.low <= 0:
            raise ValueError(f"log=True needs low > 0, got low={low!r}")
        if self.step is not None:
            if points is not None:
                raise ValueError("give step or points, not both")
            if self.step <= 0:
                raise ValueError(f"step must be positive, got {step!r}")
            if log and not (self._whole and self.step == 1):
                raise ValueError("step spaces values evenly, so it cannot go with log=True: use points")
            if not self._whole and self.step < 1e-12 * max(abs(self.low), abs(self.high)):
                raise ValueError(f"step={step!r} is lost in the rounding of low and high: leave it out")
        if points is not None:
            if isinstance(points, bool) or not isinstance(points, Integral):
                raise TypeError(f"points must be a count (list values with Choice), got {points!r}")
            if not (1 if low == high else 2) <= points <= MAX_POINTS:
                raise ValueError(f"points must be from 2 to {MAX_POINTS:,}, got {points!r}")
        self.log = bool(log)
        self.points = None if points is None else int(points)
        self._set_condition(when)

    def _checked(self, name: str, value: float) -> float:
        if isinstance(value, bool) or not isinstance(value, Real):
            raise TypeError(f"{name} must be a number, got {value!r}")
        if not is_number(value) or (self._whole and abs(float(value)) > MAX_INTEGER):
            limit = "2**53" if self._whole or isinstance(value, Integral) else f"{MAX_NUMBER:g}"
            raise ValueError(f"{name} must be finite and within ±{limit}, got {value!r}")
        if self._whole and value != math.floor(value):
            raise ValueError(f"{name} of an Int must be a whole number, got {value!r}")
        return int(value) if self._whole else float(value)

    def _arguments(self) -> dict[str, Any]:
        options = {"log": self.log, "step": self.step, "points": self.points}
        return {"low": self.low, "high": self.high} | {k: v for k, v in options.items() if v}


class Float(Range):
    """A real hyperparameter.

    Parameters
    ----------
    low, high : float
        The bounds, both included.
    log : bool, default False
        Search on a logarithmic scale.
    step : float, optional
        Allow only `low`, `low + step`, ... up to `high`.
    points : int, optional
        Allow only this many values, evenly spread over the scale from `low` to `high`.
    when : mapping, optional
        The hyperparameter exists only when each one named here has the given value, or one of a list.

    Examples
    --------
    >>> from fastls import tune
    >>> tune.Float(1e-4, 1e3, log=True, when={"kernel": "rbf"})
    Float(0.0001, 1000.0, log=True, when={'kernel': 'rbf'})
    """

    _whole = False


class Int(Range):
    """A whole-numbered hyperparameter.

    Parameters
    ----------
    low, high : int
        The bounds, both included.
    log : bool, default False
        Search on a logarithmic scale.
    step : int, optional
        Allow only `low`, `low + step`, ... up to `high`.
    points : int, optional
        Allow only this many values, evenly spread over the scale and rounded. Repeats count once.
    when : mapping, optional
        The hyperparameter exists only when each one named here has the given value, or one of a list.

    Examples
    --------
    >>> from fastls import tune
    >>> tune.Int(2, 10, step=2)
    Int(2, 10, step=2)
    """

    _whole = True


class Choice(Dimension):
    """A hyperparameter that takes one of the listed values.

    Numbers among them are treated as ordered, on a logarithmic scale if they are spaced so.

    Parameters
    ----------
    values : sequence or mapping
        The values. A mapping `{label: object}` hands the objects to the objective and stores the
        labels. An object in a sequence is stored under its `repr`.
    when : mapping, optional
        The hyperparameter exists only when each one named here has the given value, or one of a list.

    Examples
    --------
    >>> from fastls import tune
    >>> tune.Choice({"small": (16,), "deep": (64, 64)}).labels
    ('small', 'deep')
    """

    def __init__(
        self, values: Iterable[Any] | Mapping[Any, Any], *, when: Mapping[str, Any] | None = None
    ) -> None:
        if isinstance(values, str | bytes) or not isinstance(values, Iterable):
            raise TypeError(f"values must be a list or a mapping, got {values!r}")
        if isinstance(values, Set):
            # A set's order changes from one process to the next.
            values = sorted(values, key=lambda value: str(label_of(value)))
        if isinstance(values, Mapping):
            pairs = [(label_of(label), value) for label, value in values.items()]
        else:
            pairs = [(label_of(v), v.item() if isinstance(v, np.generic) else v) for v in values]
        if not pairs:
            raise ValueError("values must hold at least one value")
        by_label: dict[tuple[bool, Label], Any] = {}
        for first, value in pairs:
            by_label.setdefault(label_key(_free_label(first, value, by_label)), value)
        self.labels = tuple(label for _, label in by_label)
        self.values = tuple(by_label.values())
        self._set_condition(when)

    def _arguments(self) -> dict[str, Any]:
        return {"values": list(self.labels)}


def position_in(choice: Choice, value: object) -> int | None:
    """The position of a value, given as itself or as its label."""
    key = label_key(label_of(value))
    tests = (
        lambda label, known: known is value and not isinstance(value, str | Real),
        lambda label, known: label_key(label) == key and type(label) is type(key[1]),
        lambda label, known: _same(known, value),
        lambda label, known: key in (label_key(label), label_key(label_of(known))),
    )
    pairs = list(enumerate(zip(choice.labels, choice.values, strict=True)))
    return next((i for test in tests for i, pair in pairs if test(*pair)), None)  # type: ignore[no-untyped-call]


def with_distinct_labels(choice: Choice, other: Dimension) -> Choice:
    """A copy of `choice`, relabelled where a label collides with another value's in `other` (1.0 and 1)."""
    known: list[tuple[Label, Any]] = []
    if isinstance(other, Choice):
        known = list(zip(other.labels, other.values, strict=True))
    elif isinstance(other, Int):
        known = [(int(v), int(v)) for v in choice.values if is_number(v) and other.low <= v <= other.high]
    taken, labels = {label_key(label): value for label, value in known}, []
    for label, value in zip(choice.labels, choice.values, strict=True):
        labels.append(_free_label(label, value, taken))
        taken[label_key(labels[-1])] = value
    relabelled = copy.copy(choice)
    relabelled.labels = tuple(labels)
    return relabelled


def holds_objects(dimension: Dimension) -> bool:
    """Whether some value is not its own label."""
    pairs = zip(dimension.values, dimension.labels, strict=True) if isinstance(dimension, Choice) else ()
    return not all(type(value) is type(label) and value == label for value, label in pairs)


def arguments_of(dimension: Dimension) -> dict[str, Any]:
    """Its constructor's plain arguments, without `when` and without defaults."""
    return dimension._arguments()


def _free_label(first: Label, value: object, taken: Mapping[tuple[bool, Label], Any]) -> Label:
    """A label that is not taken. Different values with one label (two lambdas; 1 and 1.0) are numbered."""
    label, copies = first, 1
    while label_key(label) in taken and not _same(taken[label_key(label)], value):
        copies += 1
        label = f"{first} #{copies}"
    return label


def _same(a: object, b: object) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, str | Real | tuple) and repr(a) == repr(b))
