"""What a frame's columns are called, and the levels of those that are categorical."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls._stored import Stored

Levels = tuple[Hashable, ...]


@dataclass(eq=False)
class Header(Stored):
    """The columns as the caller has them. A model keeps one if the names of its features do not say it all.

    The mappings go by a column's position. It is never changed, and holds plain values only.
    """

    count: int
    # As text, so that a year is the same label after a round trip through a file.
    labels: tuple[str, ...] | None = None
    # Whether the labels were text to begin with.
    named: bool = False
    # The levels that the table or the model knows, in order.
    levels: dict[int, Levels] = field(default_factory=dict)
    # The same among all that the column's type lists, which tells where a later chunk's levels belong.
    declared: dict[int, Levels] = field(default_factory=dict)
    # The columns whose first level has no indicator.
    reduced: tuple[int, ...] = ()

    @property
    def names(self) -> tuple[str, ...] | None:
        return self.labels if self.named else None

    @property
    def numbered(self) -> bool:
        """Whether the labels are those that pandas gives to columns without any."""
        return not self.named and self.labels in (None, tuple(map(str, range(self.count))))

    def label(self, j: int) -> str:
        return self.labels[j] if self.labels and not self.numbered else f"x{j}"

    def indicated(self, j: int) -> Levels:
        return self.levels[j][j in self.reduced :]

    def spans(self) -> Iterator[range]:
        """The features that each column stands for."""
        end = 0
        for j in range(self.count):
            yield range(
                end, end := end + (len(self.levels[j]) - (j in self.reduced) if j in self.levels else 1)
            )

    def feature_names(self) -> tuple[str, ...]:
        names = []
        for j, label in enumerate(
            [f"x{j}" for j in range(self.count)] if self.numbered else self.labels or ()
        ):
            names += [f"{label}[{level}]" for level in self.indicated(j)] if j in self.levels else [label]
        return tuple(names)

    def with_reference_levels(self, fit_intercept: bool) -> "Header":
        """For a fit with no penalty: each first level goes, as long as the model can still fit a constant."""
        if not self.levels:
            return self
        header = replace(self, reduced=tuple(self.levels)[not fit_intercept :])
        # A fit needs a feature, even if it is constant.
        return header if any(header.spans()) else replace(self, reduced=header.reduced[1:])

    def joined(self, other: "Header") -> "Header":
        """With the levels of both, which have the same columns and an indicator for every level."""
        first = self if self.named or not (other.named or self.labels is None) else other
        declared = {j: _in_common_order(self.declared[j], other.declared[j]) for j in self.levels}
        seen = {j: {*self.levels[j], *other.levels[j]} for j in self.levels}
        levels = {j: tuple(level for level in declared[j] if level in seen[j]) for j in self.levels}
        return replace(first, levels=levels, declared=declared)

    def sources(self, present: "Header") -> NDArray[np.intp]:
        """For each feature, its place among those of `present`, or -1."""
        found: list[int] = []
        for j, span in enumerate(present.spans()):
            if j in self.levels:
                place = dict(zip(present.indicated(j), span, strict=True))
                found += [place.get(level, -1) for level in self.indicated(j)]
            else:
                found += span
        return np.array(found, dtype=np.intp)


def header_of(n_columns: int, names: Sequence[str] | None, header: Header | None = None) -> Header:
    return header or Header(n_columns, None if names is None else tuple(names), names is not None)


def _in_common_order(a: Levels, b: Levels) -> Levels:
    """The order that one frame of both chunks would have, as far as they tell."""
    union: list[Any] = list(dict.fromkeys(a + b))
    if len(union) in (len(a), len(b)):
        return a if len(union) == len(a) else b
    lists: list[Any] = [a, b]
    try:
        return tuple(sorted(union) if all(x < y for each in lists for x, y in pairwise(each)) else union)
    except TypeError:
        return tuple(union)
