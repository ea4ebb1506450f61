"""Held-out pairs, on which methods and settings are compared."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastls.factorization.ranking._events import Events, Weighting, transposed
from fastls.factorization.ranking._scorer import Model, RankingScorer
from fastls.factorization.serving._lists import Codes, Lists
from fastls.factorization.serving._metrics import Relevant, pair_keys
from fastls.factorization.serving._top_n import Request, in_batches

LIST_LENGTH = 10
# The NDCG of each judged user.
Scores: TypeAlias = NDArray[np.float64]

# A judged user gives up this share of their items, and at least one. So does the whole log at most, since
# taking one from each of many short histories would leave little to learn from.
_HELD_OUT_SHARE = 0.2
# Users are judged until ranking for them costs this many scores, within these bounds.
_SCORES, _LEAST_USERS, _MOST_USERS = 5e7, 2_500, 20_000
# With fewer users to judge, a comparison says less than the usual settings do.
_LEAST_FOR_SEARCH = 50


class Validation(NamedTuple):
    """The `events` to train on, whose items have the rows `items` in the whole log."""

    events: Events
    items: Codes
    relevant: Relevant

    def ndcg(self, model: Model | None, weighting: str) -> Scores:
        users, (strengths, n_items, unit) = self.relevant.queries.astype(np.int32), self.events
        scorer = RankingScorer(model, strengths, strengths.occurrences(n_items), Weighting(weighting, unit))
        request = Request(strengths.chosen(users), np.arange(n_items, dtype=np.int32), LIST_LENGTH)
        found = in_batches(scorer.best, users, request, "user")[0]
        return self.relevant.scores(np.where(found < 0, found, self.items[found]))["ndcg"]

    def within(self, size: int) -> "Validation":
        """The same test. With over `size` of both users and items, models get only the most popular items."""
        if min(self.events.shape) <= size:
            return self
        by_item = transposed(self.events.strengths, len(self.items))
        head = np.argsort(-by_item.lengths, kind="stable")[:size]
        strengths = transposed(by_item.chosen(head), self.events.shape[0])
        return Validation(Events(strengths, size, self.events.unit), self.items[head], self.relevant)


def beats(scores: Scores, others: Scores, errors: float) -> bool:
    """Whether the mean gain is more than so many of its standard errors."""
    gains = scores - others
    return bool(gains.mean() > errors * gains.std() / np.sqrt(len(gains)))


def hold_out(events: Events, seed: int) -> Validation | None:
    """None if too few users have two items."""
    strengths, n_items, _ = events
    rng, lengths = np.random.default_rng(seed), strengths.lengths
    users = rng.permutation(np.flatnonzero(lengths > 1))[
        : int(np.clip(_SCORES / n_items, _LEAST_USERS, _MOST_USERS))
    ]
    quotas = (_HELD_OUT_SHARE * lengths[users]).astype(np.int64).clip(1)
    count = np.searchsorted(quotas.cumsum(), _HELD_OUT_SHARE * len(strengths.others), side="right")
    if count < _LEAST_FOR_SEARCH:
        return None
    users, quotas = users[:count], quotas[:count]

    # Each list is shuffled by sorting on its number plus a random fraction, and gives up its first entries.
    sizes = lengths[users]
    owners = np.arange(count).repeat(sizes)
    places = np.arange(len(owners)) - (sizes.cumsum() - sizes)[owners]
    shuffled = places[np.argsort(owners + rng.random(len(owners)))]
    taken = places < quotas[owners]
    held_users = users[owners[taken]]
    held = strengths.starts[held_users] + shuffled[taken]

    kept = np.ones(len(strengths.others), bool)
    kept[held], lengths[users] = False, sizes - quotas
    training = Lists.bounded(np.append(0, lengths.cumsum()), strengths.others[kept], strengths.values[kept])
    relevant = Relevant.of(pair_keys(held_users, strengths.others[held]))
    return Validation(events._replace(strengths=training), np.arange(n_items, dtype=np.int32), relevant)
