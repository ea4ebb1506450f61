"""One alternative of a space: hyperparameters and the conditions among them."""

import graphlib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls.tune.space._axis import Axis
from fastls.tune.space._dimensions import (
    Array,
    Choice,
    Dimension,
    Int,
    Label,
    Range,
    is_number,
    label_of,
    position_in,
)
from fastls.tune.space._domain import Listed, domain_of

# A number this close to an allowed one is that one: float32 rounds by up to 6e-8.
TOLERANCE = 2e-7
_PLAIN = (str, int, float, bool, type(None))
# A slot remembers the codes of at most so many values.
_MAX_REMEMBERED = 10_000


class Slot:
    """One dimension in one alternative."""

    def __init__(self, dimension: Dimension, axis: Axis, column: int) -> None:
        self.dimension = dimension
        self.axis = axis
        self.column = column
        self.domain = domain_of(dimension, axis)
        self.conditions: dict[Slot, list[float]] = {}
        listed = dimension.labels if isinstance(dimension, Choice) else ()
        self._positions = {axis.code(label): i for i, label in enumerate(listed)}
        # The codes of values that were met before: long lists of candidates repeat them.
        self._codes: dict[tuple[type, object], float] = {(type(v), v): axis.code(v) for v in listed}

    def label(self, code: float) -> Label:
        if isinstance(self.dimension, Choice):
            return self.dimension.labels[self._positions[code]]
        return int(code) if isinstance(self.dimension, Int) else float(code)

    def value(self, code: float) -> Any:
        if isinstance(self.dimension, Choice):
            return self.dimension.values[self._positions[code]]
        return self.label(code)

    def nearest(self, codes: Array) -> Array:
        """The allowed code that is nearest to each of `codes`, which hold no NaN."""
        if isinstance(self.dimension, Range) and self.domain.size == math.inf:
            return np.clip(codes, self.dimension.low, self.dimension.high)
        return self.domain.at(self.domain.unit(codes))

    def code(self, value: object) -> float:
        """The code of an allowed value or label."""
        if type(value) in _PLAIN and (type(value), value) in self._codes:
            return self._codes[type(value), value]
        if isinstance(self.dimension, Choice) and (found := position_in(self.dimension, value)) is not None:
            return self.axis.code(self.dimension.labels[found])
        if self.axis.numeric and is_number(value):
            number = self.axis.code(label_of(value))
            nearest = float(self.nearest(np.array([number]))[0])
            tolerance = 0 if isinstance(self.dimension, Int) else TOLERANCE
            if math.isclose(number, nearest, rel_tol=tolerance):
                if self.domain.size <= _MAX_REMEMBERED and value == nearest:
                    self._codes[type(value), value] = nearest
                return nearest
        raise ValueError(f"{self.axis.name!r} is {value!r}, which is not in {self.dimension!r}")

    def active(self, rows: Array) -> NDArray[np.bool_]:
        active = np.ones(len(rows), dtype=bool)
        for parent, codes in self.conditions.items():
            active &= (rows[:, parent.column, None] == codes).any(axis=1)
        return active

    def active_in(self, row: Sequence[float]) -> bool:
        return all(row[parent.column] in codes for parent, codes in self.conditions.items())


class Branch:
    """The slots of one alternative, parents before the slots that depend on them."""

    def __init__(self, dimensions: Mapping[str, Dimension], axes: Mapping[str, Axis]) -> None:
        columns = {name: column for column, name in enumerate(axes)}
        self.n_columns = len(axes)
        self.by_name = {name: Slot(d, axes[name], columns[name]) for name, d in dimensions.items()}
        for name, slot in self.by_name.items():
            for parent, wanted in slot.dimension.when.items():
                if parent not in dimensions:
                    raise ValueError(f"space: {name!r} has a condition on {parent!r}, which is not beside it")
                try:
                    slot.conditions[self.by_name[parent]] = _condition(self.by_name[parent], wanted)
                except ValueError as error:
                    raise ValueError(f"space: the condition of {name!r} can never hold: {error}") from None
        try:
            order = graphlib.TopologicalSorter({n: d.when for n, d in dimensions.items()}).static_order()
            self.slots = [self.by_name[name] for name in order]
        except graphlib.CycleError as error:
            raise ValueError(f"space: the conditions form a circle: {' -> '.join(error.args[1])}") from None

    def at(self, unit: Array) -> Array:
        """The rows at these places in the unit cube."""
        rows = np.full((len(unit), self.n_columns), np.nan)
        for slot in self.slots:
            rows[:, slot.column] = np.where(slot.active(rows), slot.domain.at(unit[:, slot.column]), np.nan)
        return rows

    def nearest(self, rows: Array) -> Array:
        """The configurations of this alternative that are nearest to `rows`."""
        nearest = np.full(rows.shape, np.nan)
        for slot in self.slots:
            codes = slot.nearest(np.nan_to_num(rows[:, slot.column]))
            nearest[:, slot.column] = np.where(slot.active(nearest), codes, np.nan)
        return nearest

    def holds(self, rows: Array) -> NDArray[np.bool_]:
        """Which rows are exactly configurations of this alternative."""
        nearest = self.nearest(rows)
        return np.asarray(((nearest == rows) | (np.isnan(nearest) & np.isnan(rows))).all(axis=1))

    def grid(self, row: list[float] | None = None, depth: int = 0) -> Iterator[list[float]]:
        """Every row of a finite alternative, the last slot changing fastest."""
        row = [math.nan] * self.n_columns if row is None else row
        if depth == len(self.slots):
            yield row
        elif (slot := self.slots[depth]).active_in(row):
            for index in range(int(slot.domain.size)):
                filled = row.copy()
                filled[slot.column] = slot.domain.nth(index)
                yield from self.grid(filled, depth + 1)
        else:
            yield from self.grid(row, depth + 1)

    def pin(self, params: Mapping[str, Any]) -> None:
        """Allow only these values, and of their parents only those under which they exist."""
        allowed: dict[Slot, set[float]] = {}
        for name, value in params.items():
            try:
                if name not in self.by_name:
                    raise ValueError(f"{name!r} is not among the hyperparameters {list(self.by_name)}")
                allowed[self.by_name[name]] = {self.by_name[name].code(value)}
            except ValueError:
                if not _is_empty(value):
                    raise
        for slot in reversed(self.slots):
            if slot in allowed:
                slot.domain = Listed(np.array(sorted(allowed[slot])))
                for parent, codes in slot.conditions.items():
                    allowed[parent] = allowed.get(parent, set(codes)) & set(codes)
                    if not allowed[parent]:
                        raise ValueError(f"{slot.axis.name!r} exists only when {slot.dimension.when}")

    def row(self, params: Mapping[str, Any]) -> list[float]:
        """The row of a configuration; a ValueError says why it is none of this alternative's."""
        row = [math.nan] * self.n_columns
        used = set()
        for slot in self.slots:
            if slot.active_in(row):
                if slot.axis.name not in params:
                    raise ValueError(f"{slot.axis.name!r} is missing")
                row[slot.column] = slot.code(params[slot.axis.name])
                used.add(slot.axis.name)
        for name, value in params.items():
            if name not in used and not _is_empty(value):
                if name not in self.by_name:
                    raise ValueError(f"{name!r} is not among the hyperparameters {list(self.by_name)}")
                when = self.by_name[name].dimension.when
                raise ValueError(f"{name!r} is {value!r}, but it exists only when {when}")
        return row


def _is_empty(value: object) -> bool:
    """A row of a table marks an inactive hyperparameter with an empty cell."""
    return label_of(value) in (None, "nan", "<NA>")


def _condition(parent: Slot, wanted: object) -> list[float]:
    if parent.domain.size == math.inf:
        raise ValueError(f"{parent.axis.name!r} is continuous; give it step= or points=")
    is_value = isinstance(parent.dimension, Choice) and position_in(parent.dimension, wanted) is not None
    if is_value or not isinstance(wanted, list | tuple | set | frozenset | range | np.ndarray):
        return [parent.code(wanted)]
    if len(wanted) == 0:
        raise ValueError(f"it lists no value of {parent.axis.name!r}")
    return sorted({parent.code(value) for value in wanted})
