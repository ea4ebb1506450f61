"""Held-out pairs, on which methods and settings are compared: drawn at random, or the latest ones."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastls.factorization.ranking._events import Events, Weighting
from fastls.factorization.ranking._scores import Model, Product, in_parts, tie_breaks
from fastls.factorization.ranking._timeline import TIME, decayed
from fastls.factorization.serving._lists import Codes, Floats, Lists, Offsets, Rows
from fastls.factorization.serving._metrics import Relevant, pair_keys
from fastls.factorization.serving._top_n import Request

_Option = TypeVar("_Option")

LIST_LENGTH = 10
# The NDCG of each judged user.
Scores: TypeAlias = NDArray[np.float64]

# A judged user gives up this share of their items, and at least one. So does the whole log at most, since
# taking one from each of many short histories would leave little to learn from.
_HELD_OUT_SHARE = 0.2
# Users are judged until ranking for them costs this many scores, within these bounds.
_SCORES, _LEAST_USERS, _MOST_USERS = 5e7, 2_500, 20_000
# With fewer users to judge, a comparison says less than the usual settings do.
LEAST_JUDGED = 50


class Past(NamedTuple):
    """Of a split by time: the packed `log` before it, and all held-out pairs, whether new or repeated."""

    log: Lists
    relevant: Relevant


@dataclass(frozen=True)
class Validation:
    """The `events` to train on, whose items have the rows `items` in the whole log, and the new pairs."""

    events: Events
    items: Codes
    relevant: Relevant
    past: Past | None = None

    @property
    def conclusive(self) -> bool:
        return len(self.relevant.queries) >= LEAST_JUDGED

    def histories(self, users: Rows, weighting: str, halflife: float) -> tuple[Codes | None, Lists]:
        """What `Model.scores` takes."""
        if self.past is None or halflife == math.inf:
            return users.astype(np.int32), self.events.weights(weighting, users)
        lists = decayed(self.past.log.chosen(users), Weighting(weighting, self.events.unit), halflife)
        if len(self.items) <= lists.others.max(initial=0) or (np.diff(self.items) != 1).any():
            by_item = lists.transposed(max(self.items.max(), lists.others.max(initial=0)) + 1)
            lists = by_item.chosen(self.items).transposed(len(users))
        return None, lists

    def request(self, users: Rows, n: int = LIST_LENGTH) -> Request:
        """For the items that are new to these users."""
        return Request(self.events.strengths.chosen(users), np.arange(len(self.items), dtype=np.int32), n)

    def ndcg(self, model: Model, weighting: str, halflife: float = math.inf) -> Scores:
        (n_users, n_items), users = self.events.shape, self.relevant.queries
        request, biases = self.request(users), tie_breaks(self.events.strengths.occurrences(n_items), n_users)
        parts = in_parts(model, *self.histories(users, weighting, halflife), n_items)
        return self._judged(
            np.concatenate([scores.best(biases, request.part(part))[0] for part, scores in parts])
        )

    def ndcg_of_popularity(self, popularity: Floats) -> Scores:
        users = self.relevant.queries
        return self._judged(
            Product.of_zeros(len(users), len(popularity)).best(popularity, self.request(users))[0]
        )

    def within(self, size: int) -> "Validation":
        """The same test. With over `size` of both users and items, models get only the most popular items."""
        if min(self.events.shape) <= size:
            return self
        by_item = self.events.strengths.transposed(len(self.items))
        head = np.argsort(-by_item.lengths, kind="stable")[:size]
        strengths = by_item.chosen(head).transposed(self.events.shape[0])
        return replace(self, events=Events(strengths, size, self.events.unit), items=self.items[head])

    def _judged(self, found: Codes) -> Scores:
        return self.relevant.scores(np.where(found < 0, found, self.items[found]))["ndcg"]


def beats(scores: Scores, others: Scores, errors: float) -> bool:
    """Whether the mean gain is more than so many of its standard errors."""
    gains = scores - others
    return bool(gains.mean() > errors * gains.std() / np.sqrt(len(gains)))


def first_unless_beaten(
    options: Iterable[tuple[_Option, Scores]], errors: float = 1
) -> tuple[_Option, Scores]:
    """The best option if it beats the first by so many standard errors, and otherwise the first."""
    first, *others = options
    if not others:
        return first
    best = max([first, *others], key=lambda option: option[1].mean())
    return best if beats(best[1], first[1], errors) else first


def _judged_users(eligible: NDArray[np.bool_], n_items: int, rng: np.random.Generator) -> Rows:
    return rng.permutation(np.flatnonzero(eligible))[
        : int(np.clip(_SCORES / n_items, _LEAST_USERS, _MOST_USERS))
    ]


def _within_share(users: Rows, quotas: Offsets, total: int) -> Rows:
    """The first of the users, as far as their `quotas` stay within the share of the total."""
    return users[: np.searchsorted(quotas[users].cumsum(), _HELD_OUT_SHARE * total, side="right")]


def hold_out(events: Events, seed: int) -> Validation | None:
    """Some of each judged user's items, at random. None if too few users have two."""
    strengths, n_items, _ = events
    rng, lengths = np.random.default_rng(seed), strengths.lengths
    quotas = (_HELD_OUT_SHARE * lengths).astype(np.int64).clip(1)
    users = _within_share(_judged_users(lengths > 1, n_items, rng), quotas, len(strengths.others))
    if len(users) < LEAST_JUDGED:
        return None

    # Each list is shuffled by sorting on its number plus a random fraction, and gives up its first entries.
    sizes = lengths[users]
    owners = np.arange(len(users)).repeat(sizes)
    places = np.arange(len(owners)) - (sizes.cumsum() - sizes)[owners]
    shuffled = places[np.argsort(owners + rng.random(len(owners)))]
    taken = places < quotas[users][owners]
    held_users = users[owners[taken]]
    held = strengths.starts[held_users] + shuffled[taken]

    kept = np.ones(len(strengths.others), bool)
    kept[held], lengths[users] = False, sizes - quotas[users]
    training = Lists.bounded(np.append(0, lengths.cumsum()), strengths.others[kept], strengths.values[kept])
    relevant = Relevant.of(pair_keys(held_users, strengths.others[held]))
    return Validation(events._replace(strengths=training), np.arange(n_items, dtype=np.int32), relevant)


def hold_out_latest(events: Events, log: Lists, horizon: float | None, seed: int) -> Validation | None:
    """The last `horizon` of a packed log or, if that is None or holds too few users, each one's last basket.

    None if too few users have two baskets.
    """
    rng, times, lengths = np.random.default_rng(seed), log.values[:, TIME], log.lengths
    users = np.empty(0, np.intp)
    if horizon is not None:
        earlier = log.where(times <= times.max() - horizon).lengths
        users = _judged_users((earlier > 0) & (earlier < lengths), events.n_items, rng)
    if len(users) < LEAST_JUDGED:
        sizes = lengths - log.where(times < times[log.ends - 1].repeat(lengths)).lengths
        users = _within_share(_judged_users(sizes < lengths, events.n_items, rng), sizes, len(times))
        earlier = lengths.copy()
        earlier[users] -= sizes[users]
    if len(users) < LEAST_JUDGED:
        return None

    before = log._replace(ends=log.starts + earlier).packed()
    owners, items, _ = log._replace(starts=log.starts + earlier).chosen(users).entries()
    held = Relevant.of(pair_keys(users[owners], items))
    strengths = decayed(before, Weighting("linear", events.unit), math.inf)
    owners, items, _ = strengths.chosen(users).entries()
    new = held.without(pair_keys(users[owners], items))
    rows = np.arange(events.n_items, dtype=np.int32)
    return Validation(events._replace(strengths=strengths), rows, new, Past(before, held))
