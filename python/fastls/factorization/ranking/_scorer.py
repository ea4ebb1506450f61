"""What a fitted ranking model says."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs.keys._ratings import as_strengths
from fastls._inputs.keys._vocabulary import UNKNOWN
from fastls.factorization.ranking._events import Events, Weighting, merged, transposed
from fastls.factorization.serving._change import Change
from fastls.factorization.serving._lists import Codes, Floats, Lists, Offsets, Rows
from fastls.factorization.serving._top_n import Ranked, Request, as_cosines, by_product, by_table, in_parts

# Popularity is added on this scale, which orders the items that a model scores 0 and is lost in other scores.
_TIE_BREAK = 1e-12


class Model(Protocol):
    """What a method has learnt: a tuple of plain values."""

    def __iter__(self) -> Iterator[Any]: ...

    def well_shaped(self, n_users: int, n_items: int) -> bool: ...

    def best(self, users: Codes | None, histories: Lists, biases: Floats, request: Request) -> Ranked:
        """For these users, or new ones. Their `histories` are packed lists of weights, none empty."""

    def nearest(self, items: Codes, request: Request) -> Ranked: ...

    def updated(self, change: Change, events: Events, weighting: str, users: Rows, late: Rows) -> "Model":
        """The model once these users have new `events`, whose `late` items came after the fit."""


class RankingScorer(NamedTuple):
    """Without a model, or for a user without events, an item scores the share of the users who have it."""

    model: Model | None
    strengths: Lists
    counts: Offsets
    weighting: Weighting

    def best(self, users: Codes, request: Request) -> Ranked:
        histories = self.strengths.chosen(users, users != UNKNOWN)
        known = histories.lengths > 0
        if self.model is None or not known.any():
            return self._most_popular(request)
        places, scores = np.empty((len(users), request.n), np.int32), np.empty((len(users), request.n))
        weights, biases = self.weighting.applied(histories.packed(known)), self._shares(_TIE_BREAK)
        places[known], scores[known] = self.model.best(users[known], weights, biases, request.part(known))
        if not known.all():
            places[~known], scores[~known] = self._most_popular(request.part(~known))
        return places, scores

    def best_for(self, items: Codes, values: NDArray[Any] | None, request: Request) -> Ranked:
        strengths = np.full(len(items), self.weighting.unit) if values is None else values
        history = merged(Lists.one(items, as_strengths(strengths)))
        if self.model is None or len(history.others) == 0:
            return self._most_popular(request)
        return self.model.best(None, self.weighting.applied(history), self._shares(_TIE_BREAK), request)

    def nearest(self, items: Codes, request: Request) -> Ranked:
        return (
            self._by_shared_users(items, request)
            if self.model is None
            else self.model.nearest(items, request)
        )

    def _shares(self, scale: float = 1) -> Floats:
        shares = self.counts.astype(np.float32)
        shares *= np.float32(scale / len(self.strengths.starts))
        return shares

    def _most_popular(self, request: Request) -> Ranked:
        n_queries, n_items = len(request.excluded.starts), len(self.counts)
        queries, factors = np.empty((n_queries, 0), np.float32), np.empty((n_items, 0), np.float32)
        return by_product(queries, factors, self._shares(), request)

    def _by_shared_users(self, items: Codes, request: Request) -> Ranked:
        by_user, n_items = (
            self.strengths._replace(values=np.ones_like(self.strengths.values)),
            len(self.counts),
        )
        by_item, scales = transposed(by_user, n_items), 1 / np.sqrt(self.counts.clip(1), dtype=np.float32)

        def rank(queries: slice, part: Request) -> Ranked:
            shared = _native.core.multiply_lists(
                *by_item.chosen(items[queries]), *by_user, n_items, False, False
            )
            shared *= scales[items[queries], None]
            return by_table(shared, scales, np.zeros_like(scales), part)

        return as_cosines(in_parts(rank, n_items, request))
