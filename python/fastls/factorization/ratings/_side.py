"""The parts of a fitted model, in the ratings' own units."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls.factorization.serving._lists import Floats, Lists


class Side(NamedTuple):
    """The users or the items.

    Every user has a list of ratings, less the intercept, and so has each item added since the fit.
    """

    ids: NDArray[Any]
    factors: Floats
    biases: Floats
    lists: Lists

    @property
    def first_with_list(self) -> int:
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
    lists = Lists(starts[rows], ends[rows], np.argsort(columns).astype(np.int32)[others], values)
    return (
        Side(users.ids[rows], users.factors[rows], users.biases[rows], lists),
        Side(items.ids[columns], items.factors[columns], items.biases[columns], items.lists),
    )
