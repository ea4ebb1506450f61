"""Scores for items without events, from their features.

Let F hold the features of the items that have events. A user's row x of zeros and ones has the ridge
coefficients (FᵀF + λI)⁻¹Fᵀx, which give a new item the chance that the user would have taken it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls.factorization.ranking._ease import penalised_inverse
from fastls.factorization.ranking._events import Events, product
from fastls.factorization.ranking._features import Described, Encoder
from fastls.factorization.ranking._validation import LEAST_JUDGED, LIST_LENGTH, Scores, first_unless_beaten
from fastls.factorization.serving._change import Change
from fastls.factorization.serving._lists import Floats, Lists, Offsets, Rows
from fastls.factorization.serving._metrics import Relevant, pair_keys
from fastls.factorization.serving._top_n import Ranked, Request, as_cosines, by_table, in_slices, table_rows

# The penalties that are tried. The first stands if there is too little to judge by.
_PENALTIES = (32.0, 8.0, 128.0, 512.0)
# One item in so many is held out for that, up to a number; and so many users are judged.
_HELD_OUT, _MOST_HELD_OUT, _MOST_JUDGED = 5, 5_000, 1_000
# The features count half once a new item has this many users, whose events then say more.
_USERS_TO_HALVE = 10


class Content(NamedTuple):
    """`features` has a list for every item. The `new` ones had no event at the fit."""

    features: Lists
    new: NDArray[np.bool_]
    inverse: Floats
    encoder: Encoder

    @classmethod
    def of(cls, described: Described, rows: Rows, events: Events, counts: Offsets, seed: int) -> "Content":
        """`rows` are those of the described items, among the `counts` of all items."""
        if not (taken := counts[rows] > 0).any():
            raise ValueError(
                "no item of item_features has an event in X, so its features say nothing: check "
                "that its ids, which for a matrix are the row numbers, are those of X"
            )
        encoder, places = Encoder.of(described, taken), np.full(len(counts), -1)
        places[rows] = np.arange(len(rows))
        features, width = encoder.rows(described).chosen(places, places >= 0), len(encoder.scales) + 1
        penalty = _best_penalty(features, np.sort(rows[taken]), width, events, seed)
        return cls(features, counts == 0, _inverse(features.chosen(counts > 0), width, penalty), encoder)

    def well_shaped(self, n_items: int) -> bool:
        width = len(self.encoder.terms) + 1
        shapes = self.features.starts.shape, self.new.shape, self.inverse.shape, self.encoder.scales.shape
        return shapes == ((n_items,), (n_items,), (width, width), (width - 1,)) and self.new.dtype == bool

    @property
    def scored(self) -> Rows:
        return np.flatnonzero(self.new & (self.features.lengths > 0))

    def scores(self, histories: Lists, items: Rows, counts: Offsets) -> Floats:
        """Histories × items, for some of the `scored` items."""
        fitted = self.features.chosen(slice(None), ~self.new)
        fading = (_USERS_TO_HALVE / (_USERS_TO_HALVE + counts[items])).astype(np.float32)
        return _predicted(histories, fitted, self.inverse, self.features.chosen(items)) * fading

    def nearest(self, items: NDArray[np.int32], request: Request) -> Ranked:
        """By the cosine of the features, without the constant."""
        width, n_items = len(self.inverse), len(self.new)
        terms = self.features._replace(ends=np.maximum(self.features.ends - 1, self.features.starts))
        owners, _, values = terms.entries()
        scales = (1 / np.sqrt(np.bincount(owners, values**2, n_items).clip(1e-30))).astype(np.float32)
        by_term = terms.transposed(width)

        def rank(queries: slice, part: Request) -> Ranked:
            cosines = product(terms.chosen(items[queries]), by_term, n_items)
            return by_table(cosines * scales[items[queries], None], scales, 0 * scales, part)

        return as_cosines(in_slices(rank, table_rows(n_items), request))

    def updated(self, change: Change, n_items: int, described: Described | None, rows: Rows) -> "Content":
        """With the features of these rows, if they are new items."""
        count = n_items - len(self.new)
        new = change.extended("new items", self.new, count, True)
        features = change.with_empty_lists("features", self.features, count)
        if described is not None:
            given = self.encoder.rows(described).packed(new[rows])
            features = change.with_lists("features", features, rows[new[rows]], given)
        return self._replace(features=features, new=new)


def _inverse(features: Lists, width: int, penalty: float) -> Floats:
    # The constant's sum of squares is the number of items, which may dwarf the penalty in float32.
    inverse = penalised_inverse(
        features.transposed(width), features, penalty, len(features.starts) > 1e4 * penalty
    )
    return inverse.astype(np.float32, copy=False)


def _predicted(histories: Lists, fitted: Lists, inverse: Floats, new: Lists) -> Floats:
    sums = product(histories, fitted, len(inverse))
    coefficients = _native.core.multiply_matrices(sums, inverse)
    return _native.core.multiply_dense(*new, np.ascontiguousarray(coefficients.T)).T


def _best_penalty(features: Lists, taken: Rows, width: int, events: Events, seed: int) -> float:
    """By the NDCG among some items that are held out as if they were new."""
    rng, n_items = np.random.default_rng(seed), len(features.starts)
    held = rng.permutation(taken)[: min(len(taken) // _HELD_OUT, _MOST_HELD_OUT)]
    places, fitted = np.full(n_items, -1), np.zeros(n_items, bool)
    places[held], fitted[taken] = np.arange(len(held)), True
    fitted[held] = False
    histories = events.weights("binary", rng.permutation(events.shape[0])[:_MOST_JUDGED])
    owners, items, _ = histories.entries()
    relevant = Relevant.of(pair_keys(owners, places[items])[places[items] >= 0])
    if len(relevant.queries) < LEAST_JUDGED or len(held) <= LIST_LENGTH:
        return _PENALTIES[0]
    ones, training = np.ones(len(held), np.float32), features.chosen(slice(None), fitted)
    request = Request(Lists.empty(len(relevant.queries)), np.arange(len(held), dtype=np.int32), LIST_LENGTH)

    def ndcg(penalty: float) -> Scores:
        inverse = _inverse(features.chosen(fitted), width, penalty)
        scores = _predicted(histories.chosen(relevant.queries), training, inverse, features.chosen(held))
        return relevant.scores(by_table(scores, ones, 0 * ones, request)[0])["ndcg"]

    return first_unless_beaten(((penalty, ndcg(penalty)) for penalty in _PENALTIES), 2)[0]
