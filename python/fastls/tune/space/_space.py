"""A checked search space, and the forms that a configuration takes in it.

params    {name: value} of the active hyperparameters, as the objective gets them
labels    the same with each object replaced by its label: plain, fit for JSON
row       one float64 code for each name of the space, NaN where inactive (see `_axis`)
features  what surrogates read: numbers scaled to [-1, 1] and one-hot labels, 0 where inactive
"""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastls.tune.space._axis import Axis
from fastls.tune.space._branch import Branch, Variable
from fastls.tune.space._dimensions import (
    Array,
    Choice,
    Dimension,
    Float,
    Int,
    Label,
    arguments_of,
    holds_objects,
)

SpaceLike: TypeAlias = "Mapping[str, Dimension] | Sequence[Mapping[str, Dimension]] | Space"
Labels: TypeAlias = dict[str, Label]

# Release 0.1 did not store which choices held objects, so they are recognised by their labels' form.
_OBJECT_LABEL = re.compile(r"[\w.]*[(\[{<].*[)\]}>]|.* #\d+|-?inf|nan")


def row_keys(rows: Array) -> list[bytes]:
    """Equal for equal rows, whatever the sign of their zeros and NaNs."""
    values = np.ascontiguousarray(np.where(np.isnan(rows), np.inf, rows + 0.0))
    keys: list[bytes] = values.view(f"V{8 * rows.shape[1]}").ravel().tolist()
    return keys


def row_key(row: Array) -> bytes:
    return row_keys(row[None])[0]


class Space:
    """A mapping of names to dimensions, or a list of alternative mappings, checked.

    Attributes
    ----------
    alternatives : list of {name: dimension}
    axes : {name: Axis}, in the order of a row's columns
    """

    def __init__(self, space: SpaceLike) -> None:
        self.alternatives: list[dict[str, Dimension]] = _alternatives(space)
        self.axes: dict[str, Axis] = {}
        for name in dict.fromkeys(itertools.chain(*self.alternatives)):
            found = [mapping[name] for mapping in self.alternatives if name in mapping]
            self.axes[name] = Axis(name, found, optional=len(found) < len(self.alternatives))
        self.n_features = sum(axis.width for axis in self.axes.values())
        self.branches = [Branch(mapping, self.axes) for mapping in self.alternatives]

    @property
    def continuous(self) -> list[str]:
        """The names that have a continuous range; none in a finite space."""
        variables = [variable for branch in self.branches for variable in branch.variables]
        return list(dict.fromkeys(s.axis.name for s in variables if s.domain.size == math.inf))

    def __reduce__(self) -> tuple[Any, ...]:
        return Space, (self.alternatives,)

    def to_json(self) -> list[dict[str, Any]]:
        """Lists, dicts and labels only. Objects of a `Choice` are left behind."""
        return [
            {name: _describe(variable) for name, variable in branch.by_name.items()}
            for branch in self.branches
        ]

    @classmethod
    def from_json(cls, described: list[dict[str, Any]]) -> tuple["Space", list[str]]:
        """The space with labels in place of any objects, and the names that held objects."""
        entries = [pair for alternative in described for pair in alternative.items()]
        lost = [name for name, entry in entries if _held_objects(entry)]
        space = cls([{name: _rebuild(entry) for name, entry in each.items()} for each in described])
        return space, list(dict.fromkeys(lost))

    def pinned(self, params: Mapping[str, Any]) -> "Space":
        """The configurations that have these values, with the same rows and features as here."""
        narrow, causes = Space(self), []
        for branch in [*narrow.branches]:
            try:
                branch.pin(params)
            except ValueError as error:
                causes.append(str(error))
                narrow.branches.remove(branch)
        if not narrow.branches:
            raise _not_in_space(causes)
        return narrow

    def check_part(self, params: Mapping[str, Any]) -> Labels:
        """The labels of a partial configuration. Raises ValueError if it cannot be completed."""
        _require_mapping(params)
        with suppress(ValueError):
            return self.check(params)
        labels = {}
        for name, variable in self.pinned(params).branches[0].by_name.items():
            with suppress(KeyError, ValueError):  # not given, or an empty cell
                labels[name] = variable.label(variable.code(params[name]))
        return labels

    def _locate(self, params: Mapping[str, Any]) -> list[tuple[Variable, float]]:
        _require_mapping(params)
        causes = []
        for branch in self.branches:
            try:
                row = branch.row(params)
            except ValueError as error:
                causes.append(str(error))
            else:
                return [(s, row[s.column]) for s in branch.by_name.values() if not math.isnan(row[s.column])]
        raise _not_in_space(causes)

    def check(self, params: Mapping[str, Any]) -> Labels:
        """The labels of params or labels. A ValueError says why they are not in the space."""
        return {variable.axis.name: variable.label(code) for variable, code in self._locate(params)}

    def params(self, labels: Mapping[str, Label]) -> dict[str, Any]:
        """What the objective gets for these labels, which must be in the space."""
        return {variable.axis.name: variable.value(code) for variable, code in self._locate(labels)}

    def row(self, labels: Mapping[str, Label]) -> Array:
        """The row of any labels: extra names are ignored, and unknown labels become NaN."""
        return np.array([a.code(labels[n]) if n in labels else np.nan for n, a in self.axes.items()])

    def labels(self, row: Array) -> Labels:
        """The labels of a row that is in the space."""
        return self.labels_of_each(row[None])[0]

    def labels_of_each(self, rows: Array) -> list[Labels]:
        """The labels of rows that are in the space."""
        return self._read(rows, Variable.label)

    def params_of_each(self, rows: Array) -> list[dict[str, Any]]:
        """What the objective would get for rows that are in the space."""
        return self._read(rows, Variable.value)

    def _read(self, rows: Array, read: Callable[[Variable, float], Any]) -> list[dict[str, Any]]:
        variables = [list(branch.by_name.values()) for branch in self.branches]
        return [
            {s.axis.name: read(s, row[s.column]) for s in variables[index] if not math.isnan(row[s.column])}
            for index, row in zip(self.alternative_of(rows), rows.tolist(), strict=True)
        ]

    def holds(self, rows: Array) -> NDArray[np.bool_]:
        """Which rows are exactly configurations of the space."""
        return np.asarray(np.any([branch.holds(rows) for branch in self.branches], axis=0))

    def alternative_of(self, rows: Array) -> list[int]:
        """The position of the first alternative that holds each row, or else of the last one."""
        held = [branch.holds(rows) for branch in self.branches[:-1]]
        return list(np.argmax([*held, np.ones(len(rows), dtype=bool)], axis=0))

    def nearest(self, rows: Array) -> Array:
        """The rows of the space that are nearest to these."""
        each, wanted = np.array([branch.nearest(rows) for branch in self.branches]), self.features(rows)
        distances = [((self.features(found) - wanted) ** 2).sum(axis=1) for found in each]
        return np.asarray(each[np.argmin(distances, axis=0), np.arange(len(rows))])

    def to_unit(self, rows: Array, rng: np.random.Generator) -> Array:
        """The inverse of `at`: points of the unit cube for `rows`. Inactive coordinates are random."""
        unit = rng.random((len(rows), len(self.axes) + 1))
        picked = np.array(self.alternative_of(rows), np.intp)
        unit[:, -1] = (picked + 0.5) / len(self.branches)
        for index in np.unique(picked):
            for variable in self.branches[index].variables:
                active = (picked == index) & ~np.isnan(rows[:, variable.column])
                unit[active, variable.column] = variable.domain.unit(rows[active, variable.column])
        return unit

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Random rows. The alternatives are equally likely."""
        return self.at(rng.random((count, len(self.axes) + 1)))

    def at(self, unit: Array) -> Array:
        """The rows at these points of the unit cube. An extra last coordinate picks the alternative."""
        if len(self.branches) == 1:
            return self.branches[0].at(unit)
        picked = np.minimum(unit[:, -1] * len(self.branches), len(self.branches) - 1).astype(int)
        rows = np.empty((len(unit), len(self.axes)))
        for index in np.unique(picked):
            rows[picked == index] = self.branches[index].at(unit[picked == index])
        return rows

    def grid(self) -> Iterator[Array]:
        """Every row of a finite space, lazily. Rows that alternatives share come more than once."""
        return (np.array(row) for branch in self.branches for row in branch.grid())

    def features(self, rows: Array) -> Array:
        """The surrogates' inputs, one row each."""
        columns = [c for j, axis in enumerate(self.axes.values()) for c in axis.features(rows[:, j])]
        return np.column_stack(columns)


def _describe(variable: Variable) -> dict[str, Any]:
    when = {
        parent.axis.name: [parent.label(c) for c in codes] for parent, codes in variable.conditions.items()
    }
    entry = {"kind": type(variable.dimension).__name__, **arguments_of(variable.dimension)}
    if isinstance(variable.dimension, Choice):
        entry["objects"] = holds_objects(variable.dimension)
    return entry | {"when": when} if when else entry


def _rebuild(entry: dict[str, Any]) -> Dimension:
    kind: Any = {"Choice": Choice, "Float": Float, "Int": Int}[entry["kind"]]
    arguments = {key: value for key, value in entry.items() if key not in ("kind", "objects")}
    when = {name: only[0] if len(only) == 1 else only for name, only in entry.get("when", {}).items()}
    built: Dimension = kind(**arguments | {"when": when})
    return built


def _held_objects(entry: dict[str, Any]) -> bool:
    texts = [label for label in entry.get("values", ()) if isinstance(label, str)]
    return bool(entry.get("objects", any(map(_OBJECT_LABEL.fullmatch, texts))))


def _require_mapping(params: object) -> None:
    if not isinstance(params, Mapping):
        raise TypeError(f"a configuration must map names to values, got {params!r}")


def _not_in_space(causes: list[str]) -> ValueError:
    prefix = "it fits no alternative of the space: " if len(causes) > 1 else ""
    return ValueError(prefix + "; ".join(dict.fromkeys(causes)))


def _alternatives(space: SpaceLike) -> list[dict[str, Dimension]]:
    if isinstance(space, Space):
        return space.alternatives
    mappings = [space] if isinstance(space, Mapping) else space
    if not isinstance(mappings, list | tuple) or not all(isinstance(m, Mapping) for m in mappings):
        raise TypeError(f"space must map names to Float, Int or Choice, or list such mappings, got {space!r}")
    if not any(mappings):
        raise ValueError("space has no hyperparameter")
    for name, dimension in itertools.chain(*(mapping.items() for mapping in mappings)):
        if not isinstance(name, str):
            raise TypeError(f"space: names must be strings, got {name!r}")
        if not isinstance(dimension, Dimension):
            raise TypeError(
                f"space[{name!r}] must be a tune.Float, tune.Int or tune.Choice([...]), got {dimension!r}"
            )
    return [dict(mapping) for mapping in mappings]
