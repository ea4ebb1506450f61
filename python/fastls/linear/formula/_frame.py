"""The one way from a formula and a frame to the rows of a fit, for `ols` and `glm`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs import Table, as_weights
from fastls._inputs._frames import Categorical, categorical
from fastls._inputs._parts import Positions
from fastls._inputs._rows import aligned_table, has_row_weights
from fastls._inputs._text import refuse_typed_twice
from fastls._inputs.keys._factors import Factor
from fastls.linear.data._missing import drops_missing
from fastls.linear.data._sample import NO_KEYS, Sample, take_keys
from fastls.linear.formula._coding import (
    Block,
    Coding,
    absorbed_margins,
    binary_coding,
    blocks_of,
    coding_of,
    recoded,
    seen_levels,
    sums_to_one,
)
from fastls.linear.formula._data import Data
from fastls.linear.formula._design import Design, crossed_cells, refuse_infinity
from fastls.linear.formula._evaluation import Variable, learn, options_of
from fastls.linear.formula._mistakes import check_operand
from fastls.linear.formula._parsing import Parts, Term, parse
from fastls.linear.formula._syntax import Expression, Operand, column_expression, expressions_of, items_of
from fastls.linear.formula._values import Mask, Numbers, Values, missing_in, take


@dataclass(frozen=True, eq=False)
class ModelFrame:
    """A formula's variables on the rows that are fitted, before levels and references are chosen.

    options: the arguments of `C` and `i`. numbers: the keys of the variables that arguments name.
    rows: the positions in the caller's data, or None for all. dropped: how many had a missing value.
    fixed: the codings that no later choice of rows changes.
    """

    formula: str
    parts: Parts
    variables: dict[str, Variable]
    options: dict[str, dict[str, Any]]
    numbers: dict[str, str]
    values: dict[str, Values]
    keys: Mapping[str, list[Factor]]
    weights: NDArray[Any] | None
    n_rows: int
    rows: Positions | None = None
    dropped: int = 0
    fixed: Mapping[str, Coding] = field(default_factory=dict)

    def without(self, mask: Mask) -> ModelFrame:
        """The frame without the rows where `mask` is true."""
        if not mask.any():
            return self
        remaining = np.flatnonzero(~mask)
        width = sum(len(each.columns) if isinstance(each, Numbers) else 1 for each in self.values.values())
        _native.core.require_memory(8.0 * len(remaining) * width, "a copy of the complete rows")
        return replace(
            self,
            values={key: take(each, remaining) for key, each in self.values.items()},
            keys=take_keys(self.keys, remaining),
            weights=None if self.weights is None else self.weights[remaining],
            n_rows=len(remaining),
            rows=remaining if self.rows is None else self.rows[remaining],
        )

    def sample(self, unused: Mask | None = None) -> tuple[Sample, Design]:
        """Choose levels and references, ignoring the `unused` rows, which the caller must drop later."""
        parts, values, codings = self.parts, dict(self.values), {}
        used = None if unused is None else ~unused
        for key, each in self.values.items():
            if isinstance(each, Categorical):
                expression, levels = self.variables[key].expression, seen_levels(each, used)
                codings[key] = self.fixed.get(key) or coding_of(expression, self.options[key], levels)
                values[key] = recoded(each, codings[key].levels)
        spanning = {key for key, coding in codings.items() if coding.spans}
        spanning |= {key for key, each in values.items() if isinstance(each, Numbers) and sums_to_one(each)}
        absorbed = zip(self.keys.get("absorb", ()), parts.effects, strict=True)
        effects = [factor.data for factor, effect in absorbed if effect.intercept]
        constant: list[Term] = [()] if parts.intercept or effects else []

        def blocks(terms: Sequence[Term], before: Sequence[Term]) -> list[Block]:
            return blocks_of(
                terms, before, spanning, absorbed_margins(terms, before, values, codings, effects)
            )

        controls = blocks(parts.terms, constant)
        instrumented = blocks(parts.instrumented, [*constant, *parts.terms])
        instruments = blocks(parts.instruments, [*constant, *parts.terms])
        design = Design(
            self.formula,
            self.variables,
            codings,
            parts.intercept,
            instrumented + controls,
            _plain_blocks(term[0] for term in parts.targets),
            parts.effects,
            self.numbers,
        )
        for block in design.features + instruments:
            crossed = tuple(key for key, _ in block if key in codings)
            if len(crossed) > 1 and crossed not in design.cells:
                cells = crossed_cells([values[key] for key in crossed])
                design.cells[crossed] = np.flatnonzero(np.bincount(cells if used is None else cells[used]))
        return self._sample(design, values, instrumented, instruments), design

    def _sample(
        self,
        design: Design,
        values: Mapping[str, Values],
        instrumented: list[Block],
        instruments: list[Block],
    ) -> Sample:
        def table(argument: str, blocks: list[Block], flat: bool = False) -> Table:
            found = design.table(argument, blocks, values, self.n_rows)
            one = flat and found.n_columns == 1
            return Table(argument, found.data, (self.n_rows,), found.names) if one else found

        x, y = table("data", design.features), table("data", design.targets, flat=True)
        if x.n_columns == 0 and not (design.intercept or design.effects):
            raise ValueError(f"the formula {self.formula!r:.200} has nothing to fit")
        extras = {name: table(name, _plain_blocks([key]), flat=True) for name, key in self.numbers.items()}
        if design.slope_keys:
            extras["slopes"] = table("slopes", _plain_blocks(design.slope_keys))
        if instrumented:
            design.n_instrumented = table("data", instrumented).n_columns
            design.first_stage = design.features[len(instrumented) :] + instruments
            extras["instruments"] = table("instruments", instruments)
            if not design.n_instrumented:
                raise ValueError("the instrumented term has only one level in the rows that are fitted")
        return Sample(x, y, self.weights, self.keys, self.dropped, extras, self.rows)


def _plain_blocks(keys: Any) -> list[Block]:
    return [((key, False),) for key in keys]


def model_frame(
    formula: str,
    data: Any,
    sample_weight: Any = None,
    missing: Any = "drop",
    *,
    keys: Mapping[str, Any] = NO_KEYS,
    numbers: Mapping[str, Any] = NO_KEYS,
    binary: bool = False,
) -> ModelFrame:
    """Evaluate a formula, and keep the complete rows of positive weight.

    `keys` and `numbers` map the names of other arguments to the columns that they name, or to None. A key
    may be a list, or cross columns as "a:b". A number may be an expression. If `binary`, a target of two
    levels, or of two numbers that are not shares, is 1 at the later and 0 at the other.
    """
    if not isinstance(formula, str):
        raise TypeError(
            f"formula must be text such as 'y ~ x', not {type(formula).__name__}: lstsq takes arrays"
        )
    drop, columns = drops_missing(missing), Data(data)
    if columns.n_rows == 0:
        raise ValueError("data has no rows")
    parts = parse(formula, columns.labels)
    named = {name: _named_number(each, name, columns) for name, each in numbers.items() if each is not None}
    expressions = {each.key: each for each in named.values()} | parts.expressions
    variables, values = {}, {}
    for key, expression in expressions.items():
        variables[key], values[key] = learn(expression, columns)
    _check_kinds(parts._replace(targets=()) if binary else parts, named, expressions, values)
    factors = {name: _named_keys(each, name, columns) for name, each in keys.items() if each is not None}
    if parts.effects:
        factors["absorb"] = [_key(effect.columns, columns) for effect in parts.effects]
    options = {key: options_of(expression, columns) for key, expression in expressions.items()}
    weights, weight_missing = _weights(sample_weight, columns)
    numbered = {name: each.key for name, each in named.items()}
    frame = ModelFrame(formula, parts, variables, options, numbered, values, factors, weights, columns.n_rows)
    frame = _counted_rows(frame, weight_missing, drop)
    return reduce(_with_binary_target, (key for (key,) in parts.targets), frame) if binary else frame


def _with_binary_target(frame: ModelFrame, key: str) -> ModelFrame:
    values, variable = frame.values[key], frame.variables[key]
    if isinstance(values, Numbers):
        column = values.columns[0]
        low, high = column.min().item(), column.max().item()
        shares = low >= 0 and high <= 1
        if shares or low == high or len(values.columns) > 1 or ((column > low) & (column < high)).any():
            return frame
        values, variable.suffixes = categorical((column == high).view(np.int8), [low, high]), None
    coding = binary_coding(variable.expression, frame.options[key], seen_levels(values))
    return replace(frame, values=frame.values | {key: values}, fixed={**frame.fixed, key: coding})


def _counted_rows(frame: ModelFrame, weight_missing: Mask | None, drop: bool) -> ModelFrame:
    """A row of weight zero is left out whatever it holds, and is not counted as dropped."""
    suspect = {key: mask for key, each in frame.values.items() if (mask := missing_in(each)) is not None}
    masks = [(frame.variables[key].expression.label, mask) for key, mask in suspect.items()]
    factors = [factor for each in frame.keys.values() for factor in each]
    masks += [(factor.name, factor.codes < 0) for factor in factors if factor.codes.min() < 0]
    masks += [] if weight_missing is None else [("sample_weight", weight_missing)]
    weights = [] if frame.weights is None else [frame.weights]
    if isinstance(frequency := frame.values.get(frame.numbers.get("frequency", "")), Numbers):
        weights += frequency.columns
    if not masks and not weights:
        return frame
    ignored, incomplete = np.zeros(frame.n_rows, bool), np.zeros(frame.n_rows, bool)
    for each in weights:
        ignored |= each == 0
    if weight_missing is not None:
        ignored &= ~weight_missing
    for label, mask in masks:
        incomplete |= (mask := mask & ~ignored)
        if not drop and mask.any():
            raise ValueError(
                f"data contains a missing value (NaN, null or masked) at row {mask.argmax()}, "
                f"column {label!r}"
            )
    if (ignored | incomplete).all():
        if not incomplete.any():
            raise ValueError("the weight is zero for every row: at least one weight must be non-zero")
        label, mask = max(masks, key=lambda each: int(each[1].sum()))
        raise ValueError(
            f"there is nothing to fit: every row has a missing value, and {label!r} has {mask.sum():,} of "
            f"{frame.n_rows:,}"
        )
    frame = replace(frame.without(ignored | incomplete), dropped=int(np.count_nonzero(incomplete)))
    for key in suspect:
        refuse_infinity(frame.values[key], frame.variables[key].expression.label, frame.rows)
    return frame


def _check_kinds(
    parts: Parts,
    named: Mapping[str, Expression],
    expressions: Mapping[str, Expression],
    values: Mapping[str, Values],
) -> None:
    for (key,) in parts.targets:
        if isinstance(each := values[key], Categorical):
            label, level = expressions[key].label, each.levels[-1] if each.levels else "yes"
            written = f"`{label}`" if expressions[key].column == label and not label.isidentifier() else label
            raise ValueError(f"the target {label!r} has levels: write I({written} == {level!r:.60})")
    single = [(name, each.key) for name, each in named.items()]
    for role, key in single + [("a slope", key) for effect in parts.effects for key in effect.slopes]:
        if not isinstance(each := values[key], Numbers) or len(each.columns) > 1:
            raise ValueError(f"{role} must be one column of numbers, and {expressions[key].label!r} is not")
    for keys, message in parts.quotients:
        left = [values[key] for key in keys if key in values]
        if all(isinstance(each, Numbers) and each.columns[0].dtype != bool for each in left):
            raise ValueError(message)


def _named_number(name: Any, argument: str, data: Data) -> Expression:
    if not isinstance(name, str):
        raise TypeError(f"{argument} must be the name of a column of data, not {name!r:.60}")
    if data.has(name):
        return column_expression(name)
    items = list(items_of(name, data.labels))
    if len(items) != 1 or not isinstance(items[0], Operand):
        raise data.absent(name)
    check_operand(items[0])
    return expressions_of(items[0])[0]


def _named_keys(names: Any, argument: str, data: Data) -> list[Factor]:
    listed = [names] if isinstance(names, str) else names
    if not (isinstance(listed, (list, tuple)) and listed and all(isinstance(name, str) for name in listed)):
        raise TypeError(
            f"{argument} must be the name of a column of data, or a list of them, not {names!r:.60}"
        )
    return [
        _key([name] if data.has(name) else [part.strip() for part in name.replace("^", ":").split(":")], data)
        for name in listed
    ]


def _key(names: Sequence[str], data: Data) -> Factor:
    for name in names:
        refuse_typed_twice(data.factor([name]).labels, f"column {name!r} of data", case=False)
    return data.factor(names)


def _weights(sample_weight: Any, data: Data) -> tuple[NDArray[Any] | None, Mask | None]:
    """The weights, with zero where one is missing, and the mask of those rows."""
    if isinstance(sample_weight, str):
        data.check_text(sample_weight)
        sample_weight = data.native(sample_weight)
    if not has_row_weights(sample_weight):
        return as_weights(sample_weight, data.n_rows), None
    rows = Table("data", None, (data.n_rows, 0), index=data.index)
    table = aligned_table(sample_weight, "sample_weight", rows)
    if _native.core.find_non_finite(table.data) is None:
        return as_weights(table, data.n_rows), None
    weights = table.to_numpy()
    weight_missing = np.isnan(weights)
    return as_weights(np.where(weight_missing, 0, weights), data.n_rows, allow_all_zero=True), weight_missing[
        :, 0
    ]
