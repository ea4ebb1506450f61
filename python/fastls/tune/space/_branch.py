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
# Codes are cached only for domains of at most this many values.
_MAX_REMEMBERED = 10_000


class Variable:
    """One hyperparameter in one alternative: its dimension, its column and the conditions on it."""

    def __init__(self, dimension: Dimension, axis: Axis, column: int) -> None:
        self.dimension = dimension
        self.axis = axis
        self.column = column
        self.domain = domain_of(dimension, axis)
        self.conditions: dict[Variable, list[float]] = {}
        choices = dimension.labels if isinstance(dimension, Choice) else ()
        self._positions = {axis.code(label): i for i, label in enumerate(choices)}
        # A cache of codes by value, since long lists of candidates repeat their values.
        self._codes: dict[tuple[type, object], float] = {(type(v), v): axis.code(v) for v in choices}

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
    """The variables of one alternative, parents before the variables that depend on them."""

    def __init__(self, dimensions: Mapping[str, Dimension], axes: Mapping[str, Axis]) -> None:
        columns = {name: column for column, name in enumerate(axes)}
        self.n_columns = len(axes)
        self.by_name = {name: Variable(d, axes[name], columns[name]) for name, d in dimensions.items()}
        for name, variable in self.by_name.items():
            for parent, wanted in variable.dimension.when.items():
                if parent not in dimensions:
                    raise ValueError(f"space: {name!r} has a condition on {parent!r}, which is not beside it")
                try:
                    variable.conditions[self.by_name[parent]] = _condition(self.by_name[parent], wanted)
                except ValueError as error:
                    raise ValueError(f"space: the condition of {name!r} can never hold: {error}") from None
        try:
            order = graphlib.TopologicalSorter({n: d.when for n, d in dimensions.items()}).static_order()
            self.variables = [self.by_name[name] for name in order]
        except graphlib.CycleError as error:
            raise ValueError(f"space: the conditions form a circle: {' -> '.join(error.args[1])}") from None

    def at(self, unit: Array) -> Array:
        """The rows at these points of the unit cube."""
        rows = np.full((len(unit), self.n_columns), np.nan)
        for variable in self.variables:
            rows[:, variable.column] = np.where(
                variable.active(rows), variable.domain.at(unit[:, variable.column]), np.nan
            )
        return rows

    def nearest(self, rows: Array) -> Array:
        """The configurations of this alternative that are nearest to `rows`."""
        nearest = np.full(rows.shape, np.nan)
        for variable in self.variables:
            codes = variable.nearest(np.nan_to_num(rows[:, variable.column]))
            nearest[:, variable.column] = np.where(variable.active(nearest), codes, np.nan)
        return nearest

    def holds(self, rows: Array) -> NDArray[np.bool_]:
        """Which rows are exactly configurations of this alternative."""
        nearest = self.nearest(rows)
        return np.asarray(((nearest == rows) | (np.isnan(nearest) & np.isnan(rows))).all(axis=1))

    def grid(self, row: list[float] | None = None, depth: int = 0) -> Iterator[list[float]]:
        """Every row of a finite alternative, the last variable changing fastest."""
        row = [math.nan] * self.n_columns if row is None else row
        if depth == len(self.variables):
            yield row
        elif (variable := self.variables[depth]).active_in(row):
            for index in range(int(variable.domain.size)):
                filled = row.copy()
                filled[variable.column] = variable.domain.nth(index)
                yield from self.grid(filled, depth + 1)
        else:
            yield from self.grid(row, depth + 1)

    def pin(self, params: Mapping[str, Any]) -> None:
        """Fix these hyperparameters, and restrict their parents to the values that make them active."""
        allowed: dict[Variable, set[float]] = {}
        for name, value in params.items():
            try:
                if name not in self.by_name:
                    raise ValueError(f"{name!r} is not among the hyperparameters {list(self.by_name)}")
                allowed[self.by_name[name]] = {self.by_name[name].code(value)}
            except ValueError:
                if not _is_empty(value):
                    raise
        for variable in reversed(self.variables):
            if variable in allowed:
                variable.domain = Listed(np.array(sorted(allowed[variable])))
                for parent, codes in variable.conditions.items():
                    allowed[parent] = allowed.get(parent, set(codes)) & set(codes)
                    if not allowed[parent]:
                        raise ValueError(f"{variable.axis.name!r} exists only when {variable.dimension.when}")

    def row(self, params: Mapping[str, Any]) -> list[float]:
        """The row of a configuration. Raises ValueError if it does not belong to this alternative."""
        row = [math.nan] * self.n_columns
        used = set()
        for variable in self.variables:
            if variable.active_in(row):
                if variable.axis.name not in params:
                    raise ValueError(f"{variable.axis.name!r} is missing")
                row[variable.column] = variable.code(params[variable.axis.name])
                used.add(variable.axis.name)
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


def _condition(parent: Variable, wanted: object) -> list[float]:
    if parent.domain.size == math.inf:
        raise ValueError(f"{parent.axis.name!r} is continuous; give it step= or points=")
    is_value = isinstance(parent.dimension, Choice) and position_in(parent.dimension, wanted) is not None
    if is_value or not isinstance(wanted, list | tuple | set | frozenset | range | np.ndarray):
        return [parent.code(wanted)]
    if len(wanted) == 0:
        raise ValueError(f"it lists no value of {parent.axis.name!r}")
    return sorted({parent.code(value) for value in wanted})
