"""The users × items matrix of a fit: summed strengths, and the weights that stand for them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs.keys._factors import Factor
from fastls.factorization.serving._lists import Codes, Floats, Lists, Rows

WEIGHTINGS = ("binary", "log", "linear")

# The median of this many evenly spaced strengths is as good a unit as that of all.
_SAMPLED = 100_000


class Weighting(NamedTuple):
    """A pair's weight is 1, log₂(1 + strength / unit), or its strength. `unit` is the median strength."""

    name: str
    unit: float

    def weights(self, strengths: Floats) -> Floats:
        if self.name == "linear":
            return strengths
        if self.name == "binary":
            return np.ones_like(strengths)
        # The limit keeps the quotient within float32.
        weights = np.minimum(strengths, np.float32(min(1e30 * self.unit, 1e38)))
        weights /= np.float32(self.unit)
        weights += 1
        return np.log2(weights, out=weights)

    def applied(self, lists: Lists) -> Lists:
        """It weighs the lists' whole array, so pack them first if they are few."""
        return lists._replace(values=self.weights(lists.values))


def list_events(owners: Codes, n_owners: int, others: Codes, n_others: int, strengths: NDArray[Any]) -> Lists:
    """Each owner's distinct others in rising order, with summed strengths. A strength of 0 is no event."""
    bounds, columns, sums = _native.core.list_events(owners, n_owners, others, n_others, strengths)
    if 2 * bounds[-1] <= len(columns):
        # A model would otherwise hold on to the room of all repeats.
        columns, sums = columns[: bounds[-1]].copy(), sums[: bounds[-1]].copy()
    return Lists.bounded(bounds, columns, sums)


def merged(lists: Lists) -> Lists:
    """A few lists in the form of `list_events`, at a cost that does not grow with the model."""
    owners, others, strengths = lists.entries()
    used, codes = np.unique(others, return_inverse=True)
    new = list_events(
        owners.astype(np.int32), len(lists.starts), codes.astype(np.int32), len(used), strengths
    )
    return new._replace(others=used[new.others])


def with_events(
    lists: Lists, owners: Codes, items: Rows, strengths: NDArray[Any]
) -> tuple[Lists, Rows, NDArray[np.intp]]:
    """The lists once event e has joined `owners[e]`; and the items that gained users, with how many."""
    new = merged(lists.joined(Lists.grouped(owners, items, strengths.astype(np.float32), len(lists.starts))))
    gainers, gains = np.unique(new.others, return_counts=True)
    gains -= np.bincount(gainers.searchsorted(lists.packed().others), minlength=len(gainers))
    return new, gainers[gains > 0].astype(np.intp), gains[gains > 0]


def product(left: Lists, right: Lists, width: int, in_double: bool = False) -> NDArray[Any]:
    """left · right as a dense matrix."""
    # The kernel checks all that it is given, so a few short rows get only the lists that they name.
    if left.lengths.sum() < len(right.starts):
        left = left.packed()
        left, right = (
            left._replace(others=np.arange(len(left.others), dtype=np.int32)),
            right.chosen(left.others),
        )
    return _native.core.multiply_lists(*left, *right, width, False, in_double)


class Matrix(NamedTuple):
    """The weights, by rows and by columns. Each list is in rising order."""

    by_user: Lists
    by_item: Lists

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.by_user.starts), len(self.by_item.starts)

    def norm(self) -> float:
        """About the largest singular value."""
        return _native.core.spectral_norm(*self.by_user, *self.by_item)


class Events(NamedTuple):
    """Each user's items in rising order, with their summed `strengths`. `unit` is the median of a fit's."""

    strengths: Lists
    n_items: int
    unit: float

    @classmethod
    def of(cls, users: Factor, items: Factor, strengths: NDArray[Any]) -> "Events":
        lists = list_events(users.codes, len(users.labels), items.codes, len(items.labels), strengths)
        if len(lists.values) == 0:
            raise ValueError("all strengths are 0, so there is no event to learn from")
        sample = lists.values[:: len(lists.values) // _SAMPLED + 1]
        return cls(lists, len(items.labels), float(np.median(sample.astype(np.float64))))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.strengths.starts), self.n_items

    def typical_weight(self, weighting: str) -> float:
        return self.unit if weighting == "linear" else 1

    def weights(self, weighting: str, users: NDArray[Any] | None = None) -> Lists:
        """Those of all users, or of a few."""
        lists = self.strengths if users is None else self.strengths.packed(users)
        return Weighting(weighting, self.unit).applied(lists)

    def matrix(self, weighting: str) -> Matrix:
        by_user = self.weights(weighting)
        return Matrix(by_user, by_user.transposed(self.n_items))
