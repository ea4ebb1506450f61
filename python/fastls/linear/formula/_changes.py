"""How a formula's variables change with each of its inputs, for marginal effects."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastls._inputs import Doubles
from fastls._inputs._frames import Categorical
from fastls._inputs._parts import Positions
from fastls.linear.formula._data import Data
from fastls.linear.formula._design import Design
from fastls.linear.formula._evaluation import evaluate
from fastls.linear.formula._values import Numbers, Values, level_numbers, places_among, take

# The step of a central difference, relative to the value or its spread. The truncation and rounding errors
# are then both near 1e-10.
_STEP = 1e-5
# A step that moves a variable by this share of its whole range has crossed a jump.
_JUMP = 1e-3


class Slope(NamedTuple):
    """The derivatives of the variables that depend on an input."""

    label: str
    derivatives: dict[str, Numbers]


class Contrast(NamedTuple):
    """The variables that depend on an input, with every row at its reference and then at each other level."""

    reference: dict[str, Values]
    levels: Iterator[tuple[str, dict[str, Values]]]


def changes_of(
    design: Design, data: Data, values: Mapping[str, Values], rows: Positions | None
) -> Iterator[Slope | Contrast]:
    """The derivatives or contrasts for each input, on `rows` of the data, whose variables are `values`.

    An input is a column. But a variable that is not a smooth function of its own row's numbers, such as
    `pd.cut(x, edges)` or `lag(x)`, is an input by itself.
    """
    readers: dict[str, list[str]] = {}
    for key in values:
        for column in design.variables[key].columns if design.variables[key].reach == "row" else ():
            readers.setdefault(column, []).append(key)
    # A change in these would also change the absorbed effects.
    absorbed = {column for effect in design.effects for column in effect.columns}
    absorbed |= {column for key in design.slope_keys for column in design.variables[key].columns}
    covered = {key for column in absorbed for key in readers.get(column, ())}
    for column, keys in readers.items():
        series = data.series(column)
        bare = [key for key in keys if design.variables[key].expression.column == column]
        coded = [key for key in bare if key in design.codings]
        smooth = [key for key in keys if _is_smooth(values[key])]
        if column in absorbed:
            continue
        if series.dtype.kind in "iuf" and smooth and not coded:
            found = _derivatives(design, data, column, {key: values[key] for key in smooth}, rows)
            # One that is flat between its jumps, such as np.floor(x), is a step too.
            if found := {key: each for key, each in found.items() if any(map(np.any, each.columns))}:
                covered.update(found)
                yield Slope(column, found)
        elif coded or series.dtype.kind in "bOU":
            covered.update(keys)
            yield _column_contrast(design, data, column, keys, coded, rows)
    for key, each in values.items():
        if key not in covered:
            yield from _own_changes(design, key, each)


def _is_smooth(values: Values) -> bool:
    return isinstance(values, Numbers) and values.columns[0].dtype != bool


def _own_changes(design: Design, key: str, values: Values) -> Iterator[Slope | Contrast]:
    label = design.label(key)
    if isinstance(values, Categorical):
        coding, zeros = design.codings[key], np.zeros(len(values.codes), np.int8)
        at: list[dict[str, Values]] = [
            {key: Categorical(zeros, np.array([j], np.int32), coding.levels)}
            for j in range(len(coding.levels))
        ]
        others = [
            (f"{label}[{level}]", at[j])
            for j, level in enumerate(coding.levels)
            if j not in coding.references
        ]
        yield Contrast(at[coding.references[0]], iter(others))
    elif not _is_smooth(values) and len(values.columns) == 1:
        off, on = (values._replace(columns=[np.full(len(values.columns[0]), flag)]) for flag in (False, True))
        yield Contrast({key: off}, iter([(label, {key: on})]))
    else:
        for j, suffix in enumerate(values.suffixes):
            unit = [np.full(len(column), float(i == j)) for i, column in enumerate(values.columns)]
            yield Slope(label + suffix, {key: values._replace(columns=unit)})


def _column_contrast(
    design: Design, data: Data, column: str, keys: list[str], coded: list[str], rows: Positions | None
) -> Contrast:
    """The contrasts of a categorical column, over the levels that occur in `rows`."""
    import pandas as pd

    series, levels = data.series(column), data.levels(column)
    cells: Any
    if series.dtype.kind == "b" and not coded:
        cells, names, first = np.array([False, True]), [column] * 2, 0
    else:
        numbers = level_numbers(levels)
        counted = np.arange(data.n_rows) if rows is None else rows
        present, firsts = np.unique(numbers[counted], return_index=True)
        present, firsts = present[present >= 0], firsts[present >= 0]
        found = tuple(levels.levels[j] for j in present.tolist())
        cells, names, first = series.array.take(counted[firsts]), [f"{column}[{level}]" for level in found], 0
        if coded:
            coding = design.codings[coded[0]]
            first = int(places_among([coding.levels[coding.references[0]]], found)[0])
            if first < 0:
                raise ValueError(
                    f"marginal effects compare with {coding.levels[coding.references[0]]!r:.60}, the "
                    f"reference of {column!r}, so some row of data must have it"
                )

    def at(j: int) -> dict[str, Values]:
        changed = data.replaced(column, pd.Series(cells.take(np.full(data.n_rows, j)), series.index))
        return {key: take(evaluate(design.variables[key], changed), rows) for key in keys}

    return Contrast(at(first), ((name, at(j)) for j, name in enumerate(names) if j != first))


def _derivatives(
    design: Design, data: Data, column: str, values: Mapping[str, Values], rows: Positions | None
) -> dict[str, Numbers]:
    """Finite differences, within the column's range, since a spline or a root may be undefined outside."""
    import pandas as pd

    series = data.series(column)
    x = series.to_numpy(np.float64, na_value=np.nan)
    own = x if rows is None else x[rows]
    step = _steps(x, own[np.isfinite(own)])
    low, high = (np.nanmin(own), np.nanmax(own)) if np.nanmax(own) > np.nanmin(own) else (-np.inf, np.inf)
    sides = [np.clip(x + sign * step, low, high) for sign in (-1, 1)]
    changed = [data.replaced(column, pd.Series(side, series.index)) for side in sides]
    down, up = (np.abs((side if rows is None else side[rows]) - own) for side in sides)
    found = {}
    for key, centre in values.items():
        assert isinstance(centre, Numbers)
        if design.variables[key].expression.column is not None:
            found[key] = centre._replace(columns=[np.ones(len(own))])
            continue
        below, above = (take(evaluate(design.variables[key], each), rows) for each in changed)
        assert isinstance(below, Numbers)
        assert isinstance(above, Numbers)
        triples = zip(below.columns, centre.columns, above.columns, strict=True)
        found[key] = centre._replace(columns=[_difference(*each, down, up) for each in triples])
    return found


def _steps(x: Doubles, known: Doubles) -> Doubles:
    spread = known.std() or np.abs(known).max() or 1.0
    # A relative step vanishes near zero, so such values take the step of the 10% quantile of the others.
    sizes = np.abs(known)[np.abs(known) > _STEP**2 * spread]
    least = np.quantile(sizes, 0.1) if len(sizes) else spread
    steps: Doubles = _STEP * np.minimum(np.where(np.abs(x) > _STEP**2 * spread, np.abs(x), least), spread)
    return steps


def _difference(below: Any, centre: Any, above: Any, down: Doubles, up: Doubles) -> Doubles:
    with np.errstate(all="ignore"):
        below, centre, above = (np.asarray(each, np.float64) for each in (below, centre, above))
        backward, forward, central = (
            (centre - below) / down,
            (above - centre) / up,
            (above - below) / (down + up),
        )
        jump = _JUMP * (np.nanmax(centre) - np.nanmin(centre) or np.inf)
        backward[np.abs(centre - below) > jump], forward[np.abs(above - centre) > jump] = np.nan, np.nan
        one_sided = np.nan_to_num(np.where(np.isnan(backward), forward, backward))
    found: Doubles = np.where(np.isnan(backward + forward), one_sided, central)
    return found
