"""What a fitted `Recommender` says, in rows instead of ids."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls._inputs import Doubles
from fastls._inputs.keys._ratings import as_strengths
from fastls._inputs.keys._vocabulary import UNKNOWN
from fastls.factorization.ranking._als import Factors
from fastls.factorization.ranking._content import Content
from fastls.factorization.ranking._ease_model import Ease
from fastls.factorization.ranking._events import Events, Weighting, merged, product
from fastls.factorization.ranking._scores import Model, Product, Table, in_parts, shares, tie_breaks
from fastls.factorization.ranking._timeline import OF_ALL, OF_NEW, Repeats, Timeline, decayed, latest, one_log
from fastls.factorization.serving._lists import Codes, Floats, Lists, Offsets, Rows
from fastls.factorization.serving._metrics import pair_keys
from fastls.factorization.serving._top_n import (
    Ranked,
    Request,
    as_cosines,
    by_table,
    empty_ranking,
    in_slices,
    table_rows,
)


class Histories(NamedTuple):
    """Some users' summed strengths, none empty, and with a timeline their events. New users have no rows."""

    users: Codes | None
    strengths: Lists
    log: Lists | None


class RankingScorer(NamedTuple):
    """A score sums the model's, those of the latest items' successors and of features, and a popularity bias.

    With a timeline, a user's own items have scores of their own: see `Blend`. A user without events gets the
    items' popularity. `popularity` is the items' `counts` of users, or their summed weights.
    """

    model: Model | None
    events: Events
    weighting: str
    counts: Offsets
    popularity: NDArray[Any]
    timeline: Timeline | None
    content: Content | None
    # Values that follow from the others, and are worth keeping between calls.
    cache: dict[str, Any]

    def best(self, users: Codes, request: Request) -> Ranked:
        known = self._have_events(users)
        if known.all():
            return self._ranked(self._histories(users), request)
        places, scores = empty_ranking(len(users), request.n)
        zeros = Product.of_zeros(int((~known).sum()), len(self.counts))
        places[~known], scores[~known] = zeros.best(self._for_strangers(), request.part(~known))
        if known.any():
            places[known], scores[known] = self._ranked(self._histories(users[known]), request.part(known))
        return places, scores

    def best_for(
        self, items: Codes, values: NDArray[Any] | None, times: Doubles | None, request: Request
    ) -> Ranked:
        strengths = as_strengths(np.full(len(items), self.events.unit) if values is None else values)
        if not strengths.any():
            return self.best(np.array([UNKNOWN], np.int32), request)
        log = one_log(items, times, strengths) if self.timeline else None
        return self._ranked(Histories(None, merged(Lists.one(items, strengths)), log), request)

    def with_decayed(self) -> "RankingScorer":
        """Once, after the fit: the model may keep what it makes of each user's decayed history."""
        if not (
            isinstance(self.model, Ease) and self.timeline and self.timeline.blend.history_halflife < math.inf
        ):
            return self
        histories = Histories(None, self.events.strengths, self.timeline.log)
        return self._replace(model=self.model.with_decayed(self._weights(histories)[1]))

    def pairs(self, users: Codes, items: Codes) -> Doubles:
        """An unknown item scores 0."""
        found, known = np.zeros(len(users)), self._have_events(users)
        if (strange := ~known & (items != UNKNOWN)).any():
            found[strange] = self._for_strangers()[items[strange]]
        asked = np.flatnonzero(known & (items != UNKNOWN))
        asked = asked[users[asked].argsort(kind="stable")]
        distinct, owners = np.unique(users[asked], return_inverse=True)
        histories, biases = self._histories(distinct), self._biases()
        for part, scores in self._personal_scores(histories, False):
            entries = slice(*owners.searchsorted([part.start, part.stop]))
            queries, wanted = owners[entries] - part.start, items[asked[entries]]
            values = scores.at(queries, wanted) + biases[wanted]
            if histories.log:
                own_queries, own_items, own_scores = self._repeats(histories.log.chosen(part), scores)
                keys, sought = pair_keys(own_queries, own_items), pair_keys(queries, wanted)
                places = keys.searchsorted(sought).clip(max=len(keys) - 1)
                values = np.where(keys[places] == sought, own_scores[places], values)
            found[asked[entries]] = values
        return found

    def contributions(self, user: int, item: int) -> tuple[Codes, Doubles]:
        """The user's items, and what each adds to the item's score."""
        if not self._have_events(users := np.array([user], np.int32))[0]:
            return np.empty(0, np.int32), np.empty(0)
        histories = self._histories(users)
        items, weights = histories.strengths.packed().others, self._weights(histories)[1]
        parts = np.zeros(len(items))
        if self.model:
            parts[items.searchsorted(weights.others)] = self.model.contributions(weights, item)
        if self.content and item in self.content.scored:
            described = self.content.scores(Lists.singles(items), np.array([item]), self.counts)[:, 0]
            parts += self._content_scales(histories.strengths, weights)[0] * described
        if self.timeline and histories.log:
            blend, last = self.timeline.blend, latest(histories.log)
            owners, successors, values = self.timeline.successors.chosen(last.others).entries()
            following = np.bincount(owners, values * (successors == item), len(last.others)) * last.values
            parts[items.searchsorted(last.others)] += blend.successor_weight * following
            if item in items:
                counts, shares = Repeats.of(histories.log, blend.repeat_halflife, blend.basket_size_power)
                of_count, of_share, of_personal = blend.repeat_weights[:3]
                parts = of_personal * parts + (items == item) * (of_count * counts.values + of_share * shares)
        return items, parts

    def nearest(self, items: Codes, request: Request) -> Ranked:
        """Items without events have only their features to go by."""
        by_events = self.model.nearest if self.model else self._by_shared_users
        if self.content is None or not (new := self.counts[items] == 0).any():
            return by_events(items, request)
        places, scores = empty_ranking(len(items), request.n)
        for rows, rank in (new, self.content.nearest), (~new, by_events):
            if rows.any():
                places[rows], scores[rows] = rank(items[rows], request.part(rows))
        return places, scores

    def _have_events(self, users: Codes) -> NDArray[np.bool_]:
        return self.events.strengths.chosen(users, users != UNKNOWN).lengths > 0

    def _histories(self, users: Codes) -> Histories:
        log = self.timeline.log.chosen(users) if self.timeline else None
        return Histories(users, self.events.strengths.chosen(users), log)

    def _weights(self, histories: Histories) -> tuple[Codes | None, Lists]:
        """What `Model.scores` takes."""
        weighting = Weighting(self.weighting, self.events.unit)
        halflife = self.timeline.blend.history_halflife if self.timeline else math.inf
        if histories.log and halflife < math.inf:
            cached = isinstance(self.model, Ease) and self.model.has_decayed
            return histories.users if cached else None, decayed(histories.log, weighting, halflife)
        return histories.users, weighting.applied(histories.strengths.packed())

    def _personal_scores(
        self, histories: Histories, tabular: bool
    ) -> Iterator[tuple[slice, Table | Product]]:
        """All but the bias, for some histories at a time: as tables, if `tabular`."""
        n_items, (users, weights) = len(self.counts), self._weights(histories)
        new = self.content.scored if self.content else np.empty(0, np.intp)
        following = self.timeline.blend.successor_weight if self.timeline else 0
        tabular = tabular or len(new) > 0 or following > 0
        for part, scores in in_parts(self.model, users, weights, n_items, tabular):
            if not tabular:
                yield part, scores
                continue
            values, scales = table = scores.table()
            if following and self.timeline and histories.log:
                extra = product(latest(histories.log.chosen(part)), self.timeline.successors, n_items)
                values += np.multiply(extra, np.float32(following) / scales, out=extra)
            if len(new) and self.content:
                strengths = histories.strengths.packed(part)
                extra = self.content.scores(Weighting("binary", 1).applied(strengths), new, self.counts)
                values[:, new] += (
                    extra * self._content_scales(strengths, weights.chosen(part))[:, None] / scales[new]
                )
            yield part, table

    def _ranked(self, histories: Histories, request: Request) -> Ranked:
        biases, log = self._biases(), histories.log if request.repeats else None
        places, found = empty_ranking(len(histories.strengths.starts), request.n)
        for part, scores in self._personal_scores(histories, log is not None):
            if log and isinstance(scores, Table):
                queries, items, values = self._repeats(log.chosen(part), scores)
                scores.values[queries, items] = (values - biases[items]) / scores.scales[items]
            places[part], found[part] = scores.best(biases, request.part(part))
        return places, found

    def _trend(self, which: int, items: Any = slice(None)) -> Floats:
        if self.timeline is None:
            return shares(self.popularity[items], self.events.shape[0])
        return np.asarray(self.timeline.shares[which, items])

    @property
    def _trend_weight(self) -> float:
        return self.timeline.blend.trend_weight if self.timeline else float(self.model is None)

    def _biases(self) -> Floats:
        if (biases := self.cache.get("biases")) is None:
            biases = tie_breaks(self.counts, self.events.shape[0])
            self.cache["biases"] = biases = biases + np.float32(self._trend_weight) * self._trend(OF_NEW)
        return np.asarray(biases)

    def _for_strangers(self) -> Floats:
        scores = self._trend(OF_ALL).copy()
        if self.content and len(new := self.content.scored):
            average = Lists.one(np.arange(len(scores), dtype=np.int32), scores)
            scores[new] += self.content.scores(average, new, self.counts)[0]
        return scores + tie_breaks(self.counts, self.events.shape[0]) if self.timeline else scores

    def _repeats(self, log: Lists, scores: Table | Product) -> tuple[Rows, Codes, Floats]:
        """The query, the item and the score of each of the users' own items."""
        assert self.timeline is not None
        blend = self.timeline.blend
        repeats = Repeats.of(log, blend.repeat_halflife, blend.basket_size_power)
        queries, items = np.arange(len(log.starts)).repeat(repeats.counts.lengths), repeats.counts.others
        trends = self._trend(OF_NEW, items), self._trend(OF_ALL, items)
        return queries, items, blend.of_repeats(repeats, scores.at(queries, items), *trends)

    def _content_scales(self, strengths: Lists, weights: Lists) -> Floats:
        """Features give a chance. So do ALS and popularity, but EASE's scores grow with the weights."""
        if self.model is None or isinstance(self.model, Factors):
            return np.full(len(weights.starts), self._trend_weight + (self.model is not None), np.float32)
        owners, _, values = weights.entries()
        return np.asarray(self._trend_weight + np.bincount(owners, values) / strengths.lengths, np.float32)

    def _by_shared_users(self, items: Codes, request: Request) -> Ranked:
        by_user, n_items = self.events.weights("binary"), len(self.counts)
        by_item, scales = by_user.transposed(n_items), 1 / np.sqrt(self.counts.clip(1), dtype=np.float32)

        def rank(queries: slice, part: Request) -> Ranked:
            shared = product(by_item.chosen(items[queries]), by_user, n_items)
            shared *= scales[items[queries], None]
            return by_table(shared, scales, np.zeros_like(scales), part)

        return as_cosines(in_slices(rank, table_rows(n_items), request))
