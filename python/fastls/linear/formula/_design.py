"""What a fit keeps of its formula, which turns any frame into the fit's columns."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs import Doubles, Table
from fastls._inputs._frames import Categorical
from fastls._inputs._levels import describe_unseen
from fastls._inputs._parts import Positions
from fastls._inputs.keys._factors import Factor
from fastls._output._warnings import warn
from fastls._stored import State, Stored
from fastls.linear.formula._coding import Block, Coding, recoded, unseen_levels
from fastls.linear.formula._data import Data
from fastls.linear.formula._evaluation import Variable, evaluate
from fastls.linear.formula._parsing import Effect, Term
from fastls.linear.formula._syntax import Expression
from fastls.linear.formula._values import (
    Mask,
    Numbers,
    Values,
    level_numbers,
    missing_in,
    rounding_of,
    take,
    with_rounding,
)

# The memory for the name and the index of one combination of levels.
_CELL_BYTES = 100


class Slopes(NamedTuple):
    """Of one absorbed factor: whether each level has a constant, and its columns among the slopes."""

    intercept: bool
    columns: tuple[int, ...]


@dataclass(eq=False)
class Design(Stored):
    """The model specification: all that is needed to build the fit's columns. Variables are named by key.

    features, targets: the blocks that give their columns. The first `n_instrumented` features are
    instrumented. numbers: the variables named by arguments such as `offset`. cells: for each interaction of
    factors, the combinations of levels that the fit saw. dense: whether interactions are dense columns, in
    the order of format 2. first_stage: the controls and then the instruments, if any.
    """

    _format = 3

    formula: str
    variables: dict[str, Variable]
    codings: dict[str, Coding]
    intercept: bool
    features: list[Block]
    targets: list[Block]
    effects: tuple[Effect, ...]
    numbers: dict[str, str] = field(default_factory=dict)
    cells: dict[Term, NDArray[np.intp]] = field(default_factory=dict)
    n_instrumented: int = 0
    dense: bool = False
    first_stage: list[Block] = field(default_factory=list)

    @property
    def slope_keys(self) -> list[str]:
        return list(dict.fromkeys(key for effect in self.effects for key in effect.slopes))

    @property
    def slopes(self) -> list[Slopes]:
        keys = self.slope_keys
        return [Slopes(each.intercept, tuple(map(keys.index, each.slopes))) for each in self.effects]

    def label(self, key: str) -> str:
        return self.variables[key].expression.label

    def evaluated(self, blocks: Iterable[Block], data: Data) -> dict[str, Values]:
        keys = dict.fromkeys(key for block in blocks for key, _ in block)
        return {key: evaluate(self.variables[key], data) for key in keys}

    def new_features(
        self, values: Mapping[str, Values], n_rows: int, quiet: bool = False
    ) -> tuple[Table, Positions | None]:
        """The design matrix of the rows that can be predicted, and their positions (None if all can)."""
        coded, incomplete = dict(values), np.zeros(n_rows, bool)
        for key, each in values.items():
            if (missing := missing_in(each)) is not None:
                incomplete |= missing
                refuse_infinity(each, self.label(key), None)
            if isinstance(each, Categorical):
                coded[key] = known = recoded(each, levels := self.codings[key].levels)
                if known is not each and (unseen := unseen_levels(each, levels, self.label(key))):
                    incomplete |= level_numbers(known) < 0
                    if not quiet:
                        warn(f"{describe_unseen(self.label(key), 'data', unseen)}, whose rows get NaN")
        for keys, seen in self.cells.items():
            if coded.keys() >= set(keys):
                incomplete |= ~np.isin(crossed_cells([coded[key] for key in keys]), seen)
        rows = np.flatnonzero(~incomplete) if incomplete.any() else None
        coded = {key: take(each, rows) for key, each in coded.items()}
        return self.table("data", self.features, coded, n_rows if rows is None else len(rows)), rows

    def new_targets(self, data: Data) -> Doubles:
        values, incomplete = self.evaluated(self.targets, data), np.zeros(data.n_rows, bool)
        for key, each in values.items():
            if isinstance(each, Categorical):
                values[key] = known = recoded(each, self.codings[key].levels)
                incomplete |= level_numbers(known) < 0
        targets = self.table("data", self.targets, values, data.n_rows).to_numpy()
        return np.where(incomplete[:, None], np.nan, targets)

    def new_effects(self, data: Data) -> list[Factor]:
        return [data.factor(effect.columns) for effect in self.effects]

    def new_extras(self, data: Data) -> dict[str, Doubles]:
        """What a prediction needs besides features and effects."""
        wanted = {name: [self.numbers[name]] for name in ("offset", "exposure") if name in self.numbers}
        found = {}
        for name, keys in (wanted | ({"slopes": self.slope_keys} if self.slope_keys else {})).items():
            blocks: list[Block] = [((key, False),) for key in keys]
            columns = self.table("data", blocks, self.evaluated(blocks, data), data.n_rows).to_numpy()
            found[name] = columns if name == "slopes" else columns[:, 0]
        return found

    def table(
        self, argument: str, blocks: Sequence[Block], values: Mapping[str, Values], n_rows: int
    ) -> Table:
        """The design matrix of these blocks. `values` must be coded with the fit's levels."""
        columns: list[Any] = []
        names: list[str] = []
        for block in blocks:
            self._add(block, values, columns, names)
        if not columns:
            return Table(argument, np.empty((n_rows, 0)), (n_rows, 0), ())
        return Table.of_columns(argument, columns, n_rows, names)

    def _add(self, block: Block, values: Mapping[str, Values], columns: list[Any], names: list[str]) -> None:
        """Append a block's columns: each level combination times each numeric term. Levels vary fastest."""
        if len(block) == 1 and isinstance(only := values[block[0][0]], Numbers):
            ((key, reduced),) = block
            columns += only.columns[reduced:]
            names += [self.label(key) + suffix for suffix in only.suffixes[reduced:]]
            return
        numeric, indicated = {}, {}
        for key, reduced in block:
            found = self._coded(key, reduced, values[key], self.dense and len(block) > 1)
            if isinstance(found, Numbers):
                numeric[key] = [*zip(found.suffixes, found.columns, strict=True)]
            else:
                indicated[key] = found
        crossed, cells = self._crossed(block, indicated, values) if indicated else (None, [{}])
        labels = [(key, self.label(key)) for key, _ in block]
        for choice in product(*reversed(numeric.values())) if cells else ():
            suffixes = dict(zip(reversed(numeric), (suffix for suffix, _ in choice), strict=True))
            for cell in cells:
                ends = suffixes | cell
                names.append(":".join([label + ends[key] for key, label in labels]))
            multiplier = [_product([column for _, column in choice], names[-1])] if choice else []
            columns.append(multiplier[0] if crossed is None else (*crossed, *multiplier))

    def _coded(self, key: str, reduced: bool, values: Values, dense: bool) -> Numbers | NDArray[np.intp]:
        """Numeric columns, or the indices of the levels that have an indicator."""
        if isinstance(values, Numbers):
            return Numbers(values.columns[reduced:], values.suffixes[reduced:])
        coding = self.codings[key]
        reduced |= coding.pinned
        if reduced in coding.contrasts:
            suffixes, matrix = coding.contrasts[reduced]
            _native.core.require_memory(8.0 * len(values.codes) * len(suffixes), "the columns of contrasts")
            rows = level_numbers(values)
            return Numbers([column[rows] for column in matrix.T], suffixes)
        included = np.array(
            [j for j in range(len(coding.levels)) if not (reduced and j in coding.references)], np.intp
        )
        if dense:
            rows = level_numbers(values)
            return Numbers([rows == j for j in included], tuple(f"[{coding.levels[j]}]" for j in included))
        return included

    def _crossed(
        self, block: Block, included: Mapping[str, NDArray[np.intp]], values: Mapping[str, Values]
    ) -> tuple[tuple[Any, ...], list[dict[str, str]]]:
        """(codes, places, width) for the kernels, and each indicator's name suffixes, by variable."""
        levels = [self.codings[key].levels for key in included]
        shape = [*map(len, levels)]
        if len(included) == 1:
            ((key, cells),) = included.items()
            first = values[key]
            assert isinstance(first, Categorical)
            places = np.full(shape[0] + 1, -1, np.int32)
            places[cells] = np.arange(len(cells))
            codes, places, indices = first.codes, places[first.places], [cells]
        else:
            codes = crossed_cells([values[key] for key in included])
            cells = np.ravel_multi_index(np.ix_(*included.values()), shape, order="F").ravel(order="F")
            if any(self.variables[key].expression.by_i for key, _ in block) and tuple(included) in self.cells:
                cells = cells[np.isin(cells, self.cells[tuple(included)])]
            places = np.full(math.prod(shape), -1, np.int32)
            places[cells] = np.arange(len(cells))
            indices = [*np.unravel_index(cells, shape, order="F")]
        ends = [[f"[{each[j]}]" for j in at.tolist()] for each, at in zip(levels, indices, strict=True)]
        return (codes, places, len(cells)), [
            dict(zip(included, cell, strict=True)) for cell in zip(*ends, strict=True)
        ]

    def __getstate__(self) -> State:
        variables = {
            key: vars(each) | {"expression": tuple(each.expression)} for key, each in self.variables.items()
        }
        codings = {key: tuple(each) for key, each in self.codings.items()}
        plain = {"variables": variables, "codings": codings, "effects": tuple(map(tuple, self.effects))}
        return super().__getstate__() | plain

    def _load(self, state: State) -> State:
        variables = {
            key: Variable(**each | {"expression": Expression(*each["expression"])})
            for key, each in state["variables"].items()
        }
        codings = {key: Coding(*each) for key, each in state["codings"].items()}
        effects = tuple(Effect(*each) for each in state["effects"])
        return state | {"variables": variables, "codings": codings, "effects": effects}


def crossed_cells(values: Sequence[Values]) -> NDArray[np.int32]:
    """Each row's combination of levels, with the first variable's varying fastest."""
    levels = [each for each in values if isinstance(each, Categorical)]
    count = math.prod(len(each.levels) for each in levels)
    _native.core.require_memory(float(_CELL_BYTES * count), f"the {count:,} combinations of crossed levels")
    cells, stride = np.zeros(len(levels[0].codes), np.int32), 1
    for each in levels:
        cells += (np.append(each.places, np.int32(0)).clip(0) * np.int32(stride)).take(each.codes)
        stride *= len(each.levels)
    return cells


def _product(columns: list[NDArray[Any]], name: str) -> NDArray[Any]:
    if len(columns) == 1:
        return columns[0]
    try:
        with np.errstate(over="raise", under="ignore", invalid="ignore"):
            found = reduce(lambda a, b: np.multiply(a, b, dtype=np.float64), columns)
    except FloatingPointError:
        raise ValueError(f"the term {name!r} overflows float64: bring it to less extreme units") from None
    return with_rounding(found, max(map(rounding_of, columns)))


def refuse_infinity(values: Values, label: str, rows: Positions | None) -> None:
    """Raise if a value is infinite. `rows` are the positions in the caller's data, for the message."""
    for column in values.columns if isinstance(values, Numbers) else ():
        infinite: Mask = np.isinf(column)
        if infinite.any():
            row = int(infinite.argmax() if rows is None else rows[infinite.argmax()])
            raise ValueError(f"data contains infinity at row {row}, column {label!r}")
