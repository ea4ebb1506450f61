"""What a trainer gives the serving layer, and the top-n kernels that it can build that from."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._progress import Progress
from fastls.factorization.serving._lists import Codes, Floats, Lists

# For each query, n places among the candidates and their scores, best first. Padding is −1 and −inf.
Ranked: TypeAlias = tuple[Codes, NDArray[np.float64]]

# Queries in one call of a kernel: enough to hide its packing of the items, few enough to show progress.
_BATCH = 96 * 256


class Request(NamedTuple):
    """The best `n` of the `candidates`, which are items' rows. Each query has a list of `excluded` items."""

    excluded: Lists
    candidates: Codes
    n: int

    def part(self, queries: slice) -> "Request":
        starts, ends, others, values = self.excluded
        return Request(Lists(starts[queries], ends[queries], others, values), self.candidates, self.n)


class Scorer(Protocol):
    """A fitted model, in rows instead of ids."""

    def best(self, users: Codes, request: Request) -> Ranked:
        """The best items for these users, some of whom may be UNKNOWN."""

    def nearest(self, items: Codes, request: Request) -> Ranked:
        """The items most like these."""


def in_batches(rank: Callable[[Codes, Request], Ranked], rows: Codes, request: Request, unit: str) -> Ranked:
    _native.core.require_memory(20.0 * len(rows) * request.n, "the ranked items")
    places, scores = np.empty((len(rows), request.n), np.int32), np.empty((len(rows), request.n))
    with Progress("ranking", len(rows), unit) as progress:
        for first in range(0, len(rows), _BATCH):
            batch = slice(first, first + _BATCH)
            places[batch], scores[batch] = rank(rows[batch], request.part(batch))
            progress.advance(len(rows[batch]))
    return places, scores


def by_product(queries: Floats, factors: Floats, biases: Floats, request: Request) -> Ranked:
    """Item i scores query·factors[i] + biases[i]."""
    starts, ends, excluded, _ = request.excluded
    return _native.core.top_n(queries, starts, ends, excluded, factors, biases, request.candidates, request.n)


def by_cosine(factors: Floats, rows: Codes, request: Request) -> Ranked:
    # In float64, since factors that the penalty drove to 1e-30 still have a direction.
    lengths = np.sqrt(np.einsum("ij,ij->i", factors, factors, dtype=np.float64))[:, None]
    directions = np.divide(factors, lengths, out=np.zeros_like(factors), where=lengths > 0)
    places, cosines = by_product(directions[rows], directions, np.zeros(len(factors), np.float32), request)
    return places, np.clip(cosines, -1, 1, out=cosines, where=places >= 0)
