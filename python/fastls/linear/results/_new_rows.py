"""The rows that a fit is asked about, held to its columns."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastls._inputs import Doubles, Header, Table, as_targets, check_features, check_finite
from fastls._inputs._features import fitted_table
from fastls._inputs._parts import Positions, take_rows
from fastls._inputs._table import mark_missing
from fastls.linear.effects._effects import Effects
from fastls.linear.formula._design import Design

if TYPE_CHECKING:
    from fastls._inputs.keys._factors import Factor
    from fastls.linear.formula._data import Data


class NewRows(NamedTuple):
    """A formula's `data` may have missing values, and `x` then holds only its `complete` rows."""

    x: Table
    factors: list[Factor]
    data: Data | None = None
    complete: Positions | None = None

    def spread(self, values: Doubles) -> Doubles:
        """For all the rows, from the complete ones."""
        if self.data is None or self.complete is None:
            return values
        every = np.full((self.data.n_rows, *values.shape[1:]), np.nan)
        every[self.complete] = values
        return every

    def targets(self, y: Any, design: Design | None) -> Doubles:
        if design and self.data and y is None:
            return design.targets(self.data).to_numpy()
        targets = as_targets(y, self.data.n_rows if self.data else self.x)
        check_finite(targets)
        return targets.to_numpy()


def new_rows(X: Any, absorb: Any, design: Design | None, effects: Effects | None, header: Header) -> NewRows:
    if (absorb is not None) != bool(effects and not design):
        raise ValueError(
            "absorb must have the rows' keys after lstsq with absorbed effects, and be left out otherwise"
        )
    if design:
        return _of_formula(X, design, header)
    x = fitted_table(X, header, "this fit")
    if not effects:
        return NewRows(x, [])
    from fastls._inputs.keys._factors import as_factors

    return NewRows(x, as_factors(absorb, "absorb", x.n_rows, False, x.index))


def _of_formula(frame: Any, design: Design, header: Header) -> NewRows:
    from fastls.linear.formula._data import Data

    data = Data(frame, gaps=True)
    x, missing = design.features(data), np.zeros(data.n_rows, dtype=bool)
    mark_missing(x, missing)
    complete = np.flatnonzero(~missing) if missing.any() else None
    x = check_features(
        x if complete is None else take_rows(x, complete), header.count, None, "this fit", header
    )
    return NewRows(x, design.effects(data), data, complete)
