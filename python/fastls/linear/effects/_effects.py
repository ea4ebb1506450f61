"""The absorbed effects of a fit."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from fastls._inputs import Doubles
from fastls._stored import State, Stored, damaged, require_shapes

if TYPE_CHECKING:
    from fastls._inputs.keys._factors import Factor

# A new row is in the span of its level's rows if its residual is below this share of its terms' size.
_IN_SPAN = 1e-9


class LevelSlopes(TypedDict):
    """The varying slopes of one factor.

    columns: their indices among the fit's slope variables. values: levels x slopes x targets.
    dependent: levels x slopes x (1 + slopes). Zeros for a slope that is identified, and otherwise a
    combination of [1, variables] that is zero on all the level's rows.
    """

    names: tuple[str, ...]
    columns: tuple[int, ...]
    constant: bool
    values: Doubles
    dependent: Doubles


class LevelErrors(TypedDict):
    """What intervals need of a single factor: each level's means of X, and the uncertainty of its mean of y.

    variances: levels x targets. covariances: with the coefficients, as levels x targets x features.
    """

    means: Doubles
    variances: Doubles
    covariances: Doubles | None


@dataclass(eq=False)
class Effects(Stored):
    """For each factor: the levels that were fitted, and their constants as levels x targets.

    squares: the total sum of squares of y, before absorbing.
    groups: for each pair of factors whose levels are not all connected, each level's connected group.
    slopes: by the position of their factor.
    """

    _format = 3
    names: tuple[str, ...]
    labels: list[NDArray[Any]]
    values: list[Doubles]
    squares: Doubles
    groups: dict[tuple[int, int], tuple[NDArray[np.int32], NDArray[np.int32]]] = field(default_factory=dict)
    slopes: dict[int, LevelSlopes] = field(default_factory=dict)
    errors: LevelErrors | None = None

    def terms(self) -> dict[str, tuple[int, Doubles]]:
        """By name, such as "firm" and "firm[trend]": the factor's position, and levels x targets."""
        terms = {}
        for f, name in enumerate(self.names):
            slopes = self.slopes.get(f)
            if not slopes or slopes["constant"]:
                terms[name] = f, self.values[f]
            for s, variable in enumerate(slopes["names"] if slopes else ()):
                unknown = self.slopes[f]["dependent"][:, s].any(axis=1, keepdims=True)
                terms[f"{name}[{variable}]"] = f, np.where(unknown, np.nan, self.slopes[f]["values"][:, s])
        return terms

    def describe(self) -> str:
        levels = ", ".join(f"{name} ({len(values):,})" for name, (_, values) in self.terms().items())
        return f"Absorbed effects: {levels}."

    def by_level(self, flat: bool) -> dict[str, dict[Any, Any]]:
        from fastls._inputs.keys._ids import as_values

        return {
            name: dict(
                zip(as_values(self.labels[f]), values[:, 0].tolist() if flat else values.copy(), strict=True)
            )
            for name, (f, values) in self.terms().items()
        }

    def levels(self, factors: list[Factor]) -> list[NDArray[np.intp]]:
        """For each factor, each row's index among the fitted levels, or -1 if it has none."""
        from fastls._inputs.keys._vocabulary import Vocabulary

        if len(factors) != len(self.names):
            raise ValueError(f"absorb must have {len(self.names)} key column(s): {list(self.names)}")
        given = [factor.name for factor in factors]
        if sorted(given) == sorted(self.names) and len(set(given)) == len(given):
            factors = [factors[given.index(name)] for name in self.names]
        return [
            np.r_[Vocabulary(labels, name).find(factor.labels), -1][factor.codes]
            for factor, name, labels in zip(factors, self.names, self.labels, strict=True)
        ]

    def total(self, factors: list[Factor], variables: Doubles | None = None) -> Doubles:
        """The sum of each row's effects, or NaN if it has no estimate. `variables` are the slopes'."""
        levels = self.levels(factors)
        total: Doubles = np.sum([each[rows] for each, rows in zip(self.values, levels, strict=True)], axis=0)
        unknown = np.min(levels, axis=0) < 0
        for (f, g), (first, second) in self.groups.items():
            unknown |= first[levels[f]] != second[levels[g]]
        for f, slopes in self.slopes.items():
            if variables is None:
                raise ValueError("varying slopes need their variables, so only the fit of a formula predicts")
            own = variables[:, slopes["columns"]]
            total += np.einsum("is,ist->it", own, slopes["values"][levels[f]])
            misses = slopes["dependent"][levels[f]] * np.c_[np.ones(len(own)), own][:, None]
            unknown |= (abs(misses.sum(axis=2)) > _IN_SPAN * abs(misses).sum(axis=2)).any(axis=1)
        total[unknown] = np.nan
        return total

    def about_levels(self, x: Doubles, levels: NDArray[np.intp]) -> tuple[Doubles, Any]:
        """Rows less their levels' means, and what the levels add to the variance of their fitted values."""
        assert self.errors is not None
        x, variances = x - self.errors["means"][levels], self.errors["variances"][levels]
        if (covariances := self.errors["covariances"]) is not None:
            variances += 2 * np.einsum("ij,itj->it", x, covariances[levels])
        return x, variances

    @classmethod
    def _upgrade(cls, state: State, found: int) -> State:
        return state | {"groups": {}, "slopes": {}, "errors": None}

    def _check(self) -> None:
        if not len(self.names) == len(self.labels) == len(self.values) > 0:
            raise damaged(self, "its factors differ in number")
        for labels, values in zip(self.labels, self.values, strict=True):
            require_shapes(self, (*labels.shape, *self.squares.shape), effects=values)
        if not {*self.slopes, *(f for pair in self.groups for f in pair)} <= set(range(len(self.names))):
            raise damaged(self, "it names a factor that it lacks")
        for pair, groups in self.groups.items():
            for f, each in zip(pair, groups, strict=True):
                require_shapes(self, self.labels[f].shape, groups=each)
        if self.errors:
            require_shapes(self, self.values[0].shape, variances=self.errors["variances"])
            require_shapes(
                self, (len(self.labels[0]), self.errors["means"].shape[-1]), means=self.errors["means"]
            )
        for f, slopes in self.slopes.items():
            shape = len(self.labels[f]), len(slopes["columns"])
            require_shapes(self, (*shape, *self.squares.shape), slopes=slopes["values"])
            require_shapes(self, (*shape, 1 + shape[1]), slopes=slopes["dependent"])
