"""Chooses levels and references on the rows of a fit, and which variables of each term leave a level out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs import Doubles
from fastls._inputs._frames import Categorical
from fastls._inputs._header import Levels
from fastls._inputs._text import as_typed, refuse_typed_twice, typed_twice
from fastls.linear.formula import _formulaic
from fastls.linear.formula._parsing import Term
from fastls.linear.formula._syntax import Expression
from fastls.linear.formula._values import Numbers, Values, level_numbers, level_of, places_among

# A product of variables, as (key, reduced) pairs. A reduced variable omits its reference level.
Block = tuple[tuple[str, bool], ...]
# Each row's group, and the number of groups.
Grouping = tuple[NDArray[Any], int]

# This many rows are checked first: they nearly always show that a variable is not constant within groups.
_FIRST_ROWS = 2048
# How far from 1 the columns of a basis may sum, by rounding, and still count as spanning the constant.
_SUMS_TO_ONE = 1e-10


class Coding(NamedTuple):
    """How a variable's levels become columns.

    references: the indices of the levels that are omitted when the variable is reduced. contrasts: {reduced:
    (suffixes of the column names, levels × columns matrix)}, where these replace indicators. spans: whether
    the unreduced columns span the intercept. pinned: whether it is reduced in every term, as by `i(year,
    ref=2004)`.
    """

    levels: Levels
    references: tuple[int, ...]
    contrasts: dict[bool, tuple[tuple[str, ...], Doubles]]
    spans: bool
    pinned: bool


def seen_levels(values: Categorical, weights: NDArray[Any] | None = None) -> Levels:
    used = values.places[_native.core.rows_of_codes(values.codes, len(values.places), weights) >= 0]
    return tuple(values.levels[j] for j in sorted(set(used.tolist())))


def coding_of(expression: Expression, options: Mapping[str, Any], levels: Levels) -> Coding:
    """The coding of a categorical variable, given the levels that occur in the fitted rows."""
    label = expression.label
    if options.get("levels") is None:
        listing = f"list them, as in C({expression.column or '...'}, levels={list(levels)!r:.100})"
        refuse_typed_twice(levels, repr(label), remedy=listing)
    else:
        places = places_among(levels, tuple(map(level_of, options["levels"])))
        if (places < 0).any():
            raise ValueError(f"{label!r} does not list the level {levels[int(places.argmin())]!r:.60}")
        levels = tuple(levels[j] for j in np.argsort(places).tolist())
    spans = bool(options.get("spans_intercept", True))
    if (named := options.get("ref")) is not None:
        named = list(named) if np.iterable(named) and not isinstance(named, str) else [named]
        return Coding(levels, _references(label, named, levels), {}, False, True)
    if options.get("contrasts") is None:
        return Coding(levels, (0,), {}, spans, False)
    try:
        contrasts = _formulaic.as_contrasts(options["contrasts"])
        named = _formulaic.reference_of(contrasts, levels)
        matrices = {} if named or len(levels) < 2 else _formulaic.contrast_matrices(contrasts, levels)
    except (TypeError, ValueError, IndexError):
        raise ValueError(
            f"the contrasts of {label!r} do not suit its {len(levels):,} levels. For a reference, write "
            f"C({expression.column or '...'}, Treatment({levels[0]!r:.60}))"
        ) from None
    return Coding(levels, _references(label, named, levels) if named else (0,), matrices, spans, False)


def binary_coding(expression: Expression, options: Mapping[str, Any], levels: Levels) -> Coding:
    """For a target: one column, which is 1 at the level that is not the reference."""
    coding = coding_of(expression, options, levels)
    if len(levels) != 2:
        raise ValueError(
            f"the target {expression.label!r} must have two levels in the rows that are fitted, but it has "
            f"{list(levels)!r:.200}. For one against the rest, write I(y == {levels[-1]!r:.60})"
        )
    one = 1 - coding.references[0]
    return coding._replace(contrasts={False: ((f"[{coding.levels[one]}]",), np.eye(2)[:, [one]])})


def _references(label: str, named: list[Any], levels: Levels) -> tuple[int, ...]:
    places = places_among([*map(level_of, named)], levels)
    if (places < 0).any():
        raise ValueError(
            f"the reference {named[int(places.argmin())]!r:.60} of {label!r} is not a level in the rows that "
            f"are fitted, which have {list(levels)!r:.200}"
        )
    return tuple(places.tolist())


def recoded(values: Categorical, levels: Levels) -> Categorical:
    """The same values, coded by these levels. Any other level gets the index -1."""
    if values.levels == levels:
        return values
    places = np.append(places_among(values.levels, levels), np.int32(-1))
    return Categorical(values.codes, places[values.places], levels)


def unseen_levels(values: Categorical, levels: Levels, label: str) -> list[Any]:
    """The levels of new rows that the fit lacks. Another spelling of one that it has is an error."""
    present = seen_levels(values)
    unseen = [present[j] for j in np.flatnonzero(places_among(present, levels) < 0).tolist()]
    known = {as_typed(level): level for level in levels} if unseen else {}
    if len(known) == len(levels):
        for level in unseen:
            if as_typed(level) in known:
                raise typed_twice(
                    known[as_typed(level)], level, f"{label!r}, in the fit and in the new rows,"
                )
    return unseen


def sums_to_one(values: Numbers) -> bool:
    """Whether the columns sum to one in every row, as those of some spline bases do."""
    return len(values.columns) > 1 and all(
        np.abs(sum(column[rows].astype(np.float64) for column in values.columns) - 1).max() < _SUMS_TO_ONE
        for rows in (slice(_FIRST_ROWS), slice(None))
    )


def blocks_of(
    terms: Sequence[Term], before: Sequence[Term], spanning: set[str], margins: Sequence[Term] = ()
) -> list[Block]:
    """The products that give these terms full rank.

    `before` are the terms that the model already has, with the intercept. `margins` are lower-order terms
    that it spans without columns of their own: see `absorbed_margins`.
    """
    if not any(key in spanning for term in terms for key in term):
        return [tuple((key, False) for key in term) for term in terms]
    ordered = [*before, *sorted([*terms, *margins], key=len)]
    keys = list(dict.fromkeys(key for term in ordered for key in term))
    number = {key: j for j, key in enumerate(keys)}
    found = _formulaic.full_rank_codings(
        tuple(tuple(number[key] for key in term) for term in ordered),
        frozenset(number[key] for key in spanning.intersection(keys)),
    )
    by_term = dict(zip(ordered, found, strict=True))
    return [tuple((keys[j], reduced) for j, reduced in block) for term in terms for block in by_term[term]]


def absorbed_margins(
    terms: Sequence[Term],
    before: Sequence[Term],
    values: Mapping[str, Values],
    codings: Mapping[str, Coding],
    effects: list[Grouping],
) -> list[Term]:
    """Terms that the formula leaves out, but that its effects or the levels of another term already span.

    In `C(year):treated | id`, `treated` is constant within each id. So one year must be a reference, as
    it would be if the formula had `treated` itself.
    """
    present, found = set(map(frozenset, [*before, *terms])), []
    spanning = {key for key, coding in codings.items() if coding.spans and False not in coding.contrasts}
    # Contrasts of the user's own may span less than the levels do.
    mains = [term[0] for term in (*before, *terms) if len(term) == 1 and term[0] in spanning]
    for term in terms:
        for key in [key for key in term if key in spanning and len(term) > 1]:
            margin = tuple(other for other in term if other != key)
            if frozenset(margin) in present:
                continue
            groupings = effects + [_grouping(values[main]) for main in mains if main not in term]
            if any(all(_constant_within(values[each], by) for each in margin) for by in groupings):
                present.add(frozenset(margin))
                found.append(margin)
    return found


def _grouping(values: Values) -> Grouping:
    assert isinstance(values, Categorical)
    return values.codes, len(values.places)


def _constant_within(values: Values, grouping: Grouping) -> bool:
    codes, count = grouping
    for rows in slice(_FIRST_ROWS), slice(None):
        if isinstance(values, Categorical):
            columns: list[NDArray[Any]] = [level_numbers(values._replace(codes=values.codes[rows]))]
        else:
            columns = [column[rows] for column in values.columns]
        for column in columns:
            by_group = np.empty(count, column.dtype)
            by_group[codes[rows]] = column
            if not np.array_equal(by_group[codes[rows]], column):
                return False
    return True
