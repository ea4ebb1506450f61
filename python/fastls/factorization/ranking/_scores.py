"""What every method of ranking provides: the scores of all items for some users' histories."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls.factorization.ranking._events import Events
from fastls.factorization.serving._change import Change
from fastls.factorization.serving._lists import Codes, Floats, Lists, Offsets, Rows
from fastls.factorization.serving._top_n import Ranked, Request, by_product, by_table, parts_of, table_rows

# Popularity is added on this scale, which orders the items that a model scores 0 and is lost in other scores.
_TIE_BREAK = 1e-12


class Table(NamedTuple):
    """Query q gives item i the score values[q, i] · scales[i]. `values` lies by rows or by columns."""

    values: Floats
    scales: Floats

    def best(self, biases: Floats, request: Request) -> Ranked:
        return by_table(self.values, self.scales, biases, request)

    def at(self, queries: NDArray[Any], items: NDArray[Any]) -> Floats:
        return np.asarray(self.values[queries, items] * self.scales[items])

    def table(self) -> "Table":
        return self

    def dense(self) -> Floats:
        return self.values * self.scales


class Product(NamedTuple):
    """Query q gives item i the score queries[q]·factors[i]."""

    queries: Floats
    factors: Floats

    @classmethod
    def of_zeros(cls, n_queries: int, n_items: int) -> "Product":
        return cls(np.empty((n_queries, 0), np.float32), np.empty((n_items, 0), np.float32))

    def best(self, biases: Floats, request: Request) -> Ranked:
        places, scores = by_product(self.queries, self.factors, biases, request)
        # Without the digits past the factors' own, which only the biases that break ties have reached.
        return places, scores.astype(np.float32).astype(np.float64)

    def at(self, queries: NDArray[Any], items: NDArray[Any]) -> Floats:
        zeros = np.zeros(max(len(self.queries), len(self.factors)), np.float32)
        sides = self.queries, zeros[: len(self.queries)], self.factors, zeros[: len(self.factors)]
        codes = queries.astype(np.int32), items.astype(np.int32)
        return _native.core.score_pairs(*sides, *codes).astype(np.float32)

    def table(self) -> Table:
        values = _native.core.multiply_matrices(self.factors, np.ascontiguousarray(self.queries.T))
        return Table(values.T, np.ones(len(self.factors), np.float32))


class Model(Protocol):
    """A fitted method, as a tuple of plain values."""

    @property
    def alpha(self) -> float:
        """The penalty that was used, which float32 may have kept from being the one asked for."""

    def __iter__(self) -> Iterator[Any]: ...

    def well_shaped(self, n_users: int, n_items: int) -> bool: ...

    def batch_size(self, n_items: int) -> int:
        """The most histories for one call of `scores`."""

    def scores(self, users: Codes | None, histories: Lists) -> Table | Product:
        """`histories` are lists of weights. `users` are their owners, if those weights are their own."""

    def contributions(self, history: Lists, item: int) -> Floats:
        """The part of the item's score that is due to each entry of one packed history."""

    def nearest(self, items: Codes, request: Request) -> Ranked: ...

    def updated(self, change: Change, events: Events, weighting: str, users: Rows, late: Rows) -> "Model":
        """The model once these users have new `events`, whose `late` items came after the fit."""


def in_parts(
    model: Model | None, users: Codes | None, histories: Lists, n_items: int, tabular: bool = False
) -> Iterator[tuple[slice, Table | Product]]:
    """The scores of as many histories at a time as suit the model, or a table. With no model they are 0."""
    size = table_rows(n_items) if tabular else model.batch_size(n_items) if model else 2**31
    for part in parts_of(len(histories.starts), size):
        chosen = histories.chosen(part)
        if model is None:
            yield part, Product.of_zeros(len(chosen.starts), n_items)
        else:
            yield part, model.scores(None if users is None else users[part], chosen)


def shares(totals: NDArray[Any], n_users: int) -> Floats:
    """Each item's total for each user: from counts, the share of the users who have it."""
    return totals.astype(np.float32) * np.float32(1 / n_users)


def tie_breaks(counts: Offsets, n_users: int) -> Floats:
    return counts.astype(np.float32) * np.float32(_TIE_BREAK / n_users)
