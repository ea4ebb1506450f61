"""The absorbed effects of a fit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastls._output._warnings import warn
from fastls._stored import Stored, damaged, require_shapes

if TYPE_CHECKING:
    from fastls._inputs.keys._factors import Factor


@dataclass(eq=False)
class Effects(Stored):
    """For each factor: the levels that were fitted, and their effects as levels × targets.

    `squares` are those of y about its mean, before the effects were taken from it.
    """

    names: tuple[str, ...]
    labels: list[NDArray[Any]]
    values: list[NDArray[np.float64]]
    squares: NDArray[np.float64]

    @property
    def dof(self) -> int:
        """One for the constant, and one for each level but the first of each factor."""
        return 1 + sum(len(each) - 1 for each in self.labels)

    def describe(self) -> str:
        levels = ", ".join(
            f"{name} ({len(each):,})" for name, each in zip(self.names, self.labels, strict=True)
        )
        return f"Absorbed effects: {levels}."

    def by_level(self, flat: bool) -> dict[str, dict[Any, Any]]:
        from fastls._inputs.keys._ids import as_values

        return {
            name: dict(zip(as_values(labels), values[:, 0].tolist() if flat else values.copy(), strict=True))
            for name, labels, values in zip(self.names, self.labels, self.values, strict=True)
        }

    def total(self, factors: list[Factor]) -> NDArray[np.float64]:
        """The sum of each row's effects, or NaN where a key is missing."""
        from fastls._inputs.keys._vocabulary import Vocabulary

        if len(factors) != len(self.names):
            raise ValueError(f"absorb must have {len(self.names)} key column(s): {list(self.names)}")
        if sorted(given := [factor.name for factor in factors]) == sorted(self.names):
            factors = (
                [factors[given.index(name)] for name in self.names]
                if len(set(given)) == len(given)
                else factors
            )
        total = np.zeros((len(factors[0].codes), len(self.squares)))
        for factor, name, labels, values in zip(factors, self.names, self.labels, self.values, strict=True):
            places = Vocabulary(labels, name).find(factor.labels)
            if len(unseen := factor.labels[places < 0]):
                warn(
                    f"{name!r} has {len(unseen):,} level(s), such as {unseen[:1].tolist()[0]!r:.40}, that "
                    "the fit did not see or dropped as singletons, which get no effect"
                )
            each = np.where(places[:, None] < 0, 0, values[places])
            total += np.vstack([each, np.full(len(self.squares), np.nan)])[factor.codes]
        return total

    def _check(self) -> None:
        if not len(self.names) == len(self.labels) == len(self.values) > 0:
            raise damaged(self, "its factors differ in number")
        for labels, values in zip(self.labels, self.values, strict=True):
            require_shapes(self, (*labels.shape, *self.squares.shape), effects=values)
