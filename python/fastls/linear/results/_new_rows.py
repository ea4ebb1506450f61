"""The rows that a fit is asked about, held to its columns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastls._inputs import Doubles, Header, Table, as_table, as_targets, check_finite
from fastls._inputs._parts import Positions, take_rows
from fastls.linear.data._sample import NO_KEYS
from fastls.linear.effects._effects import Effects
from fastls.linear.results._predict import fitted_values, with_unseen_rows

if TYPE_CHECKING:
    from fastls._inputs.keys._factors import Factor
    from fastls.linear.formula._data import Data
    from fastls.linear.formula._design import Design


class NewRows(NamedTuple):
    """Of `n_rows`, `x` holds those that have an estimate: the `complete` ones, or all if that is None.

    data: a formula's frame. extras: its "slopes", "offset" and "exposure" in all rows, NaN where missing.
    """

    x: Table
    factors: list[Factor]
    n_rows: int
    data: Data | None = None
    complete: Positions | None = None
    extras: Mapping[str, Doubles] = NO_KEYS

    def spread(self, values: Doubles) -> Doubles:
        """For all the rows, from the complete ones."""
        if self.complete is None:
            return values
        every = np.full((self.n_rows, *values.shape[1:]), np.nan)
        every[self.complete] = values
        return every

    def offsets(self, separating: Doubles) -> Doubles:
        """What a `glm` adds to each linear predictor: NaN where a separating combination is not zero."""
        exposure = self.extras.get("exposure", np.ones(1))
        if (exposure < 0).any():
            raise ValueError(f"the exposure must not be negative, but it is at row {(exposure < 0).argmax()}")
        with np.errstate(divide="ignore"):
            offsets: Doubles = self.extras.get("offset", 0.0) + np.log(exposure)
        if not len(separating):
            return offsets
        values = self.spread(fitted_values(self.x, separating[:, 1:].T, separating[:, 0]))
        return np.where((np.abs(values) > 1).any(axis=1), np.nan, offsets)

    def targets(self, y: Any, design: Design | None) -> Doubles:
        if design and self.data and y is None:
            return design.new_targets(self.data)
        index = self.data.index if self.data else self.x.index
        targets = as_targets(y, Table("X", None, (self.n_rows, 0), index=index))
        check_finite(targets)
        return targets.to_numpy()


def new_rows(
    X: Any, absorb: Any, design: Design | None, effects: Effects | None, header: Header, penalised: bool
) -> NewRows:
    """An unseen level has no estimate, unless a penalty makes its effect zero."""
    if (absorb is not None) != bool(effects and not design):
        raise ValueError(
            "absorb must have the rows' keys after lstsq with absorbed effects, and be left out otherwise"
        )
    if design:
        return _of_formula(X, design, header.count)
    given = as_table(X, "X", allow_empty=True, categorical=header.levels)
    outcome = "which get no effect" if penalised else "whose rows get NaN"
    (x, unseen), complete, factors = with_unseen_rows(given, header, "this fit", outcome), None, []
    if effects:
        from fastls._inputs.keys._factors import as_factors

        factors = as_factors(absorb, "absorb", x.n_rows, False, x.index)
    if unseen and not penalised:
        check_finite(x)
        complete = np.flatnonzero(~np.any(list(unseen.values()), axis=0))
        x = take_rows(x, complete)
        x.index = given.index
    return NewRows(x, factors, given.n_rows, None, complete)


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
    return NewRows(x, design.new_effects(data), data.n_rows, data, complete, design.new_extras(data))
