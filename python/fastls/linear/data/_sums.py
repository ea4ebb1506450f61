"""Rows that have been reduced to their moments."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastls import _native
from fastls._inputs import Header
from fastls._inputs._features import check_header, labels_differ
from fastls._inputs._table import header_of_table
from fastls._stored import State
from fastls.linear.data._sample import Layout, Sample


@dataclass(frozen=True, eq=False)
class Sums:
    """The moments of some rows, with the headers of their X and y. Two can be added.

    Every level seen so far has an indicator. flat and dropped are as in `Layout`.
    """

    moments: _native.core.Moments
    flat: bool
    x: Header
    y: Header
    dropped: int = 0

    @classmethod
    def of(cls, sample: Sample) -> Sums:
        with sample.naming_bad_cells():
            moments = _native.core.gather_part(*sample.data)
        return cls(
            moments, sample.y.flat, header_of_table(sample.x), header_of_table(sample.y), sample.dropped
        )

    @property
    def layout(self) -> Layout:
        x = self.x
        header = x if x.levels or x.labels != x.names else None
        return Layout(
            self.flat, x.feature_names() if x.levels else x.names, self.y.names, header, self.dropped
        )

    @property
    def n_targets(self) -> int:
        return self.moments.targets

    def for_alphas(self, alphas: Any, fit_intercept: bool) -> Sums:
        """Without the reference levels, if no alpha is a penalty."""
        return self if np.any(alphas) else self.with_header(self.x.with_reference_levels(fit_intercept))

    def with_header(self, x: Header) -> Sums:
        """With the levels of `x`. A level that is new gets sums of zero."""
        same = (x.levels, x.reduced) == (self.x.levels, self.x.reduced)
        return replace(
            self, x=x, moments=self.moments if same else self.moments.with_features(x.sources(self.x))
        )

    def check_columns(self, x: Header, y: Header) -> None:
        """Raise unless rows with these headers can be added."""
        check_header(x, self.x, "X", "Moments")
        if y.count != self.y.count:
            raise ValueError(f"y has {y.count} target(s), but the earlier rows had {self.y.count}")
        if y.count > 1 and labels_differ(y, self.y):
            raise ValueError(
                f"y has the columns {y.labels!r:.200}, but the earlier rows had {self.y.labels!r:.200}"
            )

    def __add__(self, other: Sums) -> Sums:
        self.check_columns(other.x, other.y)
        x = self.x.joined(other.x)
        moments = _native.core.add_moments(self.with_header(x).moments, other.with_header(x).moments)
        return Sums(moments, self.flat, x, self.y.joined(other.y), self.dropped + other.dropped)

    def state(self) -> State:
        """Part of the stored format of `Moments`."""
        return {"sums": self.moments.state(), "flat": self.flat, "x": vars(self.x), "y": vars(self.y)}

    @classmethod
    def from_state(cls, state: State, dropped: int = 0) -> Sums:
        moments = _native.core.load_moments(state["sums"])
        return cls(moments, state["flat"], Header(**state["x"]), Header(**state["y"]), dropped)

    def __reduce__(self) -> Any:
        return Sums.from_state, (self.state(), self.dropped)


def require_rows(sums: Sums | None) -> Sums:
    if sums is None or sums.moments.rows == 0:
        raise ValueError("there is nothing to fit: no complete row of positive weight has been seen")
    return sums
