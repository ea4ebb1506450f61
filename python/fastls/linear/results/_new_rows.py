"""The rows that a fit is asked about, held to its columns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastls._inputs import Doubles, Header, Table, as_targets, check_finite
from fastls._inputs._features import fitted_table
from fastls._inputs._parts import Positions
from fastls.linear.data._sample import NO_KEYS
from fastls.linear.effects._effects import Effects

if TYPE_CHECKING:
    from fastls._inputs.keys._factors import Factor
    from fastls.linear.formula._data import Data
    from fastls.linear.formula._design import Design


class NewRows(NamedTuple):
    """A formula's `data` may have missing values, and `x` then holds only its `complete` rows.

    extras: the formula's "slopes", "offset" and "exposure" in all rows, with NaN where they are missing.
    """

    x: Table
    factors: list[Factor]
    data: Data | None = None
    complete: Positions | None = None
    extras: Mapping[str, Doubles] = NO_KEYS

    def spread(self, values: Doubles) -> Doubles:
        """For all the rows, from the complete ones."""
        if self.data is None or self.complete is None:
            return values
        every = np.full((self.data.n_rows, *values.shape[1:]), np.nan)
        every[self.complete] = values
        return every

    def targets(self, y: Any, design: Design | None) -> Doubles:
        if design and self.data and y is None:
            return design.new_targets(self.data)
        targets = as_targets(y, self.data.n_rows if self.data else self.x)
        check_finite(targets)
        return targets.to_numpy()


def new_rows(X: Any, absorb: Any, design: Design | None, effects: Effects | None, header: Header) -> NewRows:
    if (absorb is not None) != bool(effects and not design):
        raise ValueError(
            "absorb must have the rows' keys after lstsq with absorbed effects, and be left out otherwise"
        )
    if design:
        return _of_formula(X, design, header.count)
    x = fitted_table(X, header, "this fit")
    if not effects:
        return NewRows(x, [])
    from fastls._inputs.keys._factors import as_factors

    return NewRows(x, as_factors(absorb, "absorb", x.n_rows, False, x.index))


def _of_formula(frame: Any, design: Design, n_features: int) -> NewRows:
    from fastls.linear.formula._data import Data

    data = Data(frame)
    x, complete = design.new_features(design.evaluated(design.features, data), data.n_rows)
    if x.n_rows == 0:
        x = Table("data", np.empty((0, n_features)), (0, n_features))
    if x.n_columns != n_features:
        raise ValueError(
            f"the formula gives {x.n_columns} columns for these rows, but the fit has {n_features}: fit again"
        )
    return NewRows(x, design.new_effects(data), data, complete, design.new_extras(data))
