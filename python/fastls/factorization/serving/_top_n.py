"""What a trainer gives the serving layer, and the top-n kernels that it can build that from."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._output._progress import Progress
from fastls.factorization.serving._lists import Codes, Floats, Lists

# For each query, n places among the candidates and their scores, best first. Padding is −1 and −inf.
Ranked: TypeAlias = tuple[Codes, NDArray[np.float64]]

# Queries in one call of a kernel: enough to hide its packing of the items, few enough to show progress.
_BATCH = 96 * 256
# A table of scores stays within the last cache level, and has queries for a whole number of vectors.
_TABLE_CELLS, _LANES = 1 << 22, 64


class Request(NamedTuple):
    """The best `n` of the `candidates`, which are items' rows. Each query has a list of `excluded` items."""

    excluded: Lists
    candidates: Codes
    n: int

    def part(self, queries: NDArray[Any] | slice) -> "Request":
        return self._replace(excluded=self.excluded.chosen(queries))


class Scorer(Protocol):
    """A fitted model, in rows instead of ids."""

    def best(self, users: Codes, request: Request) -> Ranked:
        """The best items for these users, some of whom may be UNKNOWN."""

    def best_for(self, items: Codes, values: NDArray[Any] | None, request: Request) -> Ranked:
        """The best items for one new user who has these, with the caller's values or as a plain basket."""

    def nearest(self, items: Codes, request: Request) -> Ranked:
        """The items most like these."""


def in_batches(rank: Callable[[Codes, Request], Ranked], rows: Codes, request: Request, unit: str) -> Ranked:
    """The result holds the items' rows, not their places among the candidates."""
    _native.core.require_memory(20.0 * len(rows) * request.n, "the ranked items")
    places, scores = np.empty((len(rows), request.n), np.int32), np.empty((len(rows), request.n))
    with Progress("ranking", len(rows), unit) as progress:
        for first in range(0, len(rows), _BATCH):
            batch = slice(first, first + _BATCH)
            found, scores[batch] = rank(rows[batch], request.part(batch))
            filled = found >= 0
            found[filled] = request.candidates[found[filled]]
            places[batch] = found
            progress.advance(len(rows[batch]))
    return places, scores


def by_product(queries: Floats, factors: Floats, biases: Floats | None, request: Request) -> Ranked:
    """Item i scores query·factors[i] + biases[i] or, without biases, query·factors[i] / ‖factors[i]‖."""
    starts, ends, excluded, _ = request.excluded
    return _native.core.top_n(queries, starts, ends, excluded, factors, biases, request.candidates, request.n)


def by_cosine(factors: Floats, rows: Codes, request: Request) -> Ranked:
    # In float64, since factors that the penalty drove to 1e-30 still have a direction.
    queries = factors[rows]
    lengths = np.sqrt(np.einsum("ij,ij->i", queries, queries, dtype=np.float64))[:, None]
    directions = np.divide(queries, lengths, out=np.zeros_like(queries), where=lengths > 0)
    return as_cosines(by_product(directions, factors, None, request))


def as_cosines(ranked: Ranked) -> Ranked:
    """Without the rounding that takes a score past ±1."""
    places, scores = ranked
    return places, np.clip(scores, -1, 1, out=scores, where=places >= 0)


def by_table(
    table: Floats, scales: Floats, biases: Floats, request: Request, *, transposed: bool = False
) -> Ranked:
    """For query q, item i scores table[q, i] · scales[i] + biases[i]."""
    starts, ends, excluded, _ = request.excluded
    return _native.core.top_n_given(
        table, transposed, scales, biases, starts, ends, excluded, request.candidates, request.n
    )


def in_parts(rank: Callable[[slice, Request], Ranked], n_items: int, request: Request) -> Ranked:
    """Calls `rank` on so few queries at a time that their table of scores stays small."""
    count, size = len(request.excluded.starts), max(_TABLE_CELLS // n_items // _LANES, 1) * _LANES
    parts = (slice(first, first + size) for first in range(0, count, size))
    places, scores = zip(*(rank(part, request.part(part)) for part in parts), strict=True)
    return np.concatenate(places), np.concatenate(scores)
