"""What a fitted model of ratings says."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs.keys._vocabulary import UNKNOWN
from fastls.factorization.ratings._folding import ridge_rows
from fastls.factorization.ratings._side import Penalties, Side
from fastls.factorization.serving._lists import Codes, Lists
from fastls.factorization.serving._top_n import Ranked, Request, by_cosine, by_product


class RatingScorer(NamedTuple):
    """Scores are unclipped predictions."""

    users: Side
    items: Side
    intercept: float
    penalties: Penalties
    highest_rating: float

    @property
    def biased(self) -> bool:
        return self.penalties.user_bias < np.inf

    def pairs(self, users: Codes, items: Codes) -> NDArray[np.float64]:
        scores = _native.core.score_pairs(
            self.users.factors, self.users.biases, self.items.factors, self.items.biases, users, items
        )
        scores += self._levels(users)
        return scores

    def best(self, users: Codes, request: Request) -> Ranked:
        queries, unknown = self.users.factors[users], users == UNKNOWN
        if unknown.any():
            queries[unknown] = 0 if self.biased else self.users.factors.mean(axis=0)
        places, scores = by_product(queries, self.items.factors, self.items.biases, request)
        scores += self._levels(users)[:, None]
        return places, scores

    def best_for(self, items: Codes, values: NDArray[Any] | None, times: Any, request: Request) -> Ranked:
        ratings = np.full(len(items), self.highest_rating) if values is None else values
        history = Lists.one(items, np.subtract(ratings, self.intercept, dtype=np.float64).astype(np.float32))
        factors, bias = ridge_rows("user", history, self.items, self.penalties)
        places, scores = by_product(factors, self.items.factors, self.items.biases, request)
        return places, scores + (float(bias[0]) + self.intercept)

    def nearest(self, items: Codes, request: Request) -> Ranked:
        if self.items.factors.shape[1] == 0:
            raise ValueError("similar_items compares factors, and this model was fitted with n_factors=0")
        return by_cosine(self.items.factors, items, request)

    def _levels(self, users: Codes) -> NDArray[np.float64]:
        biases = np.where(users == UNKNOWN, 0, self.users.biases[users])
        return np.add(biases, self.intercept, dtype=np.float64)
