"""The parts of a fitted model, in the ratings' own units."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls.factorization._blocks import Codes, Floats, Offsets


class RatingLists(NamedTuple):
    """List j is `others[starts[j]:ends[j]]` with its `values`, less the intercept. Lists may leave gaps."""

    starts: Offsets
    ends: Offsets
    others: Codes
    values: Floats

    @classmethod
    def empty(cls) -> "RatingLists":
        return cls(
            np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, np.float32)
        )

    def well_formed(self) -> bool:
        """Whether the lists lie within their arrays. The kernels check the codes in them."""
        starts, ends, others, values = self
        return (
            [(part.dtype, part.ndim) for part in self] == [(part.dtype, 1) for part in self.empty()]
            and (len(starts), len(others)) == (len(ends), len(values))
            and bool(((starts >= 0) & (starts <= ends) & (ends <= len(others))).all())
        )

    def packed(self, rows: NDArray[Any]) -> "RatingLists":
        """A copy of some lists, without gaps."""
        starts = self.starts[rows]
        counts = self.ends[rows] - starts
        ends = counts.cumsum()
        entries = (starts - ends + counts).repeat(counts)
        entries += np.arange(len(entries))
        return RatingLists(ends - counts, ends, self.others[entries], self.values[entries])


class Side(NamedTuple):
    """The users or the items. Every user has a list of ratings, and so has each item added since the fit."""

    ids: NDArray[Any]
    factors: Floats
    biases: Floats
    lists: RatingLists

    @property
    def first_listed(self) -> int:
        return len(self.ids) - len(self.lists.starts)

    def well_shaped(self) -> bool:
        rows = self.ids.shape
        return self.factors.ndim == 2 and rows == self.biases.shape == self.factors.shape[:1] != (0,)


class Penalties(NamedTuple):
    """For folding-in. Factors with n ratings have max(alpha·n, least). Infinity keeps a bias at 0."""

    alpha: float
    least: float
    user_bias: float
    item_bias: float


def sorted_by_id(users: Side, items: Side) -> tuple[Side, Side]:
    """The same freshly fitted model, with its ids in rising order."""
    rows, columns = np.argsort(users.ids), np.argsort(items.ids)
    starts, ends, others, values = users.lists
    lists = RatingLists(starts[rows], ends[rows], np.argsort(columns).astype(np.int32)[others], values)
    return (
        Side(users.ids[rows], users.factors[rows], users.biases[rows], lists),
        Side(items.ids[columns], items.factors[columns], items.biases[columns], items.lists),
    )
