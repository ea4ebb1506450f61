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
    """The best `n` of the `candidates`, which are items' rows. Each query has a list of `excluded` items.

    `repeats` says that those do not include all of a user's own items.
    """

    excluded: Lists
    candidates: Codes
    n: int
    repeats: bool = False

    def part(self, queries: NDArray[Any] | slice) -> "Request":
        return self._replace(excluded=self.excluded.chosen(queries))


class Scorer(Protocol):
    """A fitted model, in rows instead of ids."""

    def best(self, users: Codes, request: Request) -> Ranked:
        """The best items for these users, some of whom may be UNKNOWN."""

    def best_for(
        self, items: Codes, values: NDArray[Any] | None, times: NDArray[np.float64] | None, request: Request
    ) -> Ranked:
        """The best items for one new user who has these, with any values and times that were given."""

    def nearest(self, items: Codes, request: Request) -> Ranked:
        """The items most like these."""


def empty_ranking(n_queries: int, n: int) -> Ranked:
    return np.empty((n_queries, n), np.int32), np.empty((n_queries, n))


def parts_of(count: int, size: int) -> list[slice]:
    return [slice(first, first + size) for first in range(0, count, size)]


def table_rows(n_items: int) -> int:
    """The most queries in one table of scores."""
    return max(_TABLE_CELLS // n_items // _LANES, 1) * _LANES


def in_batches(rank: Callable[[Codes, Request], Ranked], rows: Codes, request: Request, unit: str) -> Ranked:
    """The result holds the items' rows, not their places among the candidates."""
    _native.core.require_memory(20.0 * len(rows) * request.n, "the ranked items")
    places, scores = empty_ranking(len(rows), request.n)
    with Progress("ranking", len(rows), unit) as progress:
        for batch in parts_of(len(rows), _BATCH):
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


def by_table(table: Floats, scales: Floats, biases: Floats, request: Request) -> Ranked:
    """For query q, item i scores table[q, i] · scales[i] + biases[i]. The table may lie by columns."""
    (starts, ends, excluded, _), transposed = request.excluded, not table.flags.c_contiguous
    return _native.core.top_n_given(
        table.T if transposed else table,
        transposed,
        scales,
        biases,
        starts,
        ends,
        excluded,
        request.candidates,
        request.n,
    )


def in_slices(rank: Callable[[slice, Request], Ranked], size: int, request: Request) -> Ranked:
    """Calls `rank` on so many queries at a time."""
    places, scores = empty_ranking(len(request.excluded.starts), request.n)
    for part in parts_of(len(places), size):
        places[part], scores[part] = rank(part, request.part(part))
    return places, scores
