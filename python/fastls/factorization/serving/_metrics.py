"""How well top-n lists find held-out items."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls.factorization.serving._lists import Codes


def pair_keys(queries: NDArray[Any], items: NDArray[Any]) -> NDArray[np.int64]:
    """One number for each pair, which sorts by query. Items' numbers may run from −1 to 2³² − 2."""
    keys: NDArray[np.int64] = (queries.astype(np.int64) << 32) + items + 1
    return keys


class Relevant(NamedTuple):
    """The held-out pairs, as rising `pair_keys`; and the queries that have any, with how many."""

    keys: NDArray[np.int64]
    queries: NDArray[np.int64]
    counts: NDArray[np.intp]

    @classmethod
    def of(cls, keys: NDArray[np.int64]) -> "Relevant":
        keys = np.sort(keys)
        keys = keys[np.diff(keys, prepend=-1) > 0]
        return cls(keys, *np.unique(keys >> 32, return_counts=True))

    def holds(self, keys: NDArray[np.int64]) -> NDArray[np.bool_]:
        return np.asarray(self.keys.take(self.keys.searchsorted(keys), mode="clip") == keys)

    def without(self, keys: NDArray[np.int64]) -> "Relevant":
        places = self.keys.searchsorted(keys[self.holds(keys)]) if len(self.keys) else keys[:0]
        return Relevant.of(np.delete(self.keys, places))

    def scores(self, found: Codes) -> dict[str, NDArray[np.float64]]:
        """The scores of `queries`, each of which has a row of `found` items."""
        hits, n = self.holds(pair_keys(self.queries[:, None], found)), found.shape[1]
        discounts = 1 / np.log2(np.arange(n) + 2)
        ideal = discounts.cumsum()[np.minimum(self.counts, n) - 1]
        return {
            "ndcg": (hits * discounts).sum(axis=1) / ideal,
            "recall": hits.sum(axis=1) / self.counts,
            "precision": hits.mean(axis=1),
        }
