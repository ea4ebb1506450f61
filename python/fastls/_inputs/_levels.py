"""Which levels of a table's categorical columns get an indicator. No code is changed or copied."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs._header import Header, Levels
from fastls._inputs._table import Table, check_finite
from fastls._output._warnings import warn

# The most levels that a warning lists.
_MOST_SHOWN = 5


def with_seen_levels(table: Table, weights: NDArray[Any] | None) -> Table:
    """Without the levels that no row of positive weight has."""
    header = table.header
    if header is None or not header.levels or header.reduced:
        return table
    levels = {j: _seen(table.data[j], each, weights) for j, each in header.levels.items()}
    if levels == header.levels and table.n_rows:
        return table
    declared = header.declared if table.n_rows else levels
    return relevelled(table, replace(header, levels=levels, declared=declared))


def with_reference_levels(table: Table, fit_intercept: bool) -> Table:
    """See `Header.with_reference_levels`."""
    header = table.header
    if header is None or not header.levels or header.reduced:
        return table
    return relevelled(table, header.with_reference_levels(fit_intercept))


def with_fitted_levels(table: Table, fitted: Header) -> Table:
    """With a model's indicators. The table has the model's columns."""
    given = table.header
    if given is None or not given.levels:
        return table
    for j, levels in given.levels.items():
        if levels != fitted.levels[j] and not (known := set(fitted.levels[j])).issuperset(levels):
            unseen = [level for level in _seen(table.data[j], levels, None) if level not in known]
            if unseen:
                warn(f"{describe_unseen(given.label(j), table.argument, unseen)}, which get no effect")
    return relevelled(table, fitted)


def describe_unseen(label: str, argument: str, levels: list[Any]) -> str:
    shown = ", ".join(f"{level!r:.40}" for level in levels[:_MOST_SHOWN]) + ", ..." * (
        len(levels) > _MOST_SHOWN
    )
    return f"column {label!r} of {argument} has {len(levels):,} level(s) that the fit did not see ({shown})"


def _seen(column: Any, levels: Levels, weights: NDArray[Any] | None) -> Levels:
    codes, places, width = column
    seen = set(places[_native.core.rows_of_codes(codes, len(places), weights) >= 0].tolist()) - {-1}
    return levels if len(seen) == width else tuple(levels[place] for place in sorted(seen))


def relevelled(table: Table, header: Header) -> Table:
    assert table.header is not None
    data = list(table.data)
    for j in header.levels:
        present, wanted = table.header.indicated(j), header.indicated(j)
        if present == wanted:
            continue
        codes, places, _ = data[j]
        if not wanted:
            # No kernel will read this column, and so none would find its missing values.
            check_finite(table)
        place = dict(zip(wanted, range(len(wanted)), strict=True))
        moved = np.array([*(place.get(level, -1) for level in present), -1], dtype=np.int32)
        data[j] = (codes, moved[places], len(wanted))
    return Table.of_frame(table.argument, data, table.n_rows, header, table.index)
