"""The choice of a `Blend`, on the latest events.

A blend's weights are those of non-negative least squares: of hit or miss on the signals, centred for each
user, over the items that any signal ranks high. One period is thin evidence for the next, so no half-life is
shorter than the horizon, and a plain rule stands unless something beats it by more than the noise.
"""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from fastls import _native
from fastls._inputs import Doubles
from fastls.factorization.ranking._events import Events, Weighting, product
from fastls.factorization.ranking._scores import Model, Product, Table, in_parts, tie_breaks
from fastls.factorization.ranking._timeline import (
    OF_ALL,
    OF_NEW,
    TIME,
    Blend,
    Repeats,
    as_shares,
    latest,
    successors_in,
    trend,
)
from fastls.factorization.ranking._validation import (
    LEAST_JUDGED,
    LIST_LENGTH,
    Scores,
    Validation,
    first_unless_beaten,
)
from fastls.factorization.serving._lists import Floats, Lists, Rows
from fastls.factorization.serving._metrics import Relevant, pair_keys

# The half-lives that are tried, as shares of the log's span, and those that stand without evidence.
_HALFLIVES, _USUAL_TREND, _USUAL_REPEATS = (math.inf, 1 / 4, 1 / 16, 1 / 64, 1 / 256), 1 / 16, 1 / 4
# For repeats also one so long that it only puts the later of two equal counts first.
_TIES_BY_AGE = 4
# Without a horizon, the trend for strangers is judged on this last share of the events.
_LATEST_SHARE = 0.05
# A blend is fitted on each signal's best items, of which a list could hardly hold any other.
_CANDIDATES = 3 * LIST_LENGTH
# In the plain rules, the most popular item counts as so many of the user's own baskets. The first is usual.
_BASKETS_OF_TOP_ITEM = (1, 1e-3, 4)
# A hit in a small basket is a larger part of a perfect list, by about this power of the size. A whole
# period's items fill the list whatever the baskets, so it is for the next basket only.
_SIZE_POWER = 0.3
# The signal that sets the scale of the scores keeps at least this share of a blend's largest term.
_LEAST_SHARE = 1e-3
# Far below any score: for a log in which nothing is taken twice.
_NEVER = -1e6


class Pairs(NamedTuple):
    """A judged user's number and an item, sorted by the first; and their two personal signals."""

    owners: Rows
    items: NDArray[Any]
    modelled: Floats
    following: Floats

    def personal(self, blend: Blend) -> Floats:
        return np.asarray(self.modelled + np.float32(blend.successor_weight) * self.following)


class Proposal(NamedTuple):
    """A blend for one model, its NDCG on new items, the users' likely `new` items, and their `own`."""

    blend: Blend
    scores: Scores
    new: Pairs
    own: Pairs


def usual_blend(events: Events, log: Lists, horizon: float | None, weighting: str) -> Blend:
    """Needs no model and no judged users. Its trend is the best for a stranger in the last period."""
    times, n_items = log.values[:, TIME], events.n_items
    halflife, own = _halflives(log, horizon, [_USUAL_TREND])[0], _halflives(log, horizon, [_USUAL_REPEATS])[0]
    start = (
        np.quantile(times, 1 - _LATEST_SHARE, method="lower") if horizon is None else times.max() - horizon
    )
    last = Relevant.of(pair_keys(*log.where(times > start).entries()[:2]))
    if len(last.queries) >= LEAST_JUDGED and len((before := log.where(times <= start)).others):

        def judged(halflife: float) -> tuple[float, Scores]:
            totals = trend(before, n_items, float(start), halflife, Weighting(weighting, events.unit))
            best = np.argsort(-totals, kind="stable")[:LIST_LENGTH].astype(np.int32)
            return halflife, last.scores(np.broadcast_to(best, (len(last.queries), len(best))))["ndcg"]

        finite = _halflives(log, horizon, [_USUAL_TREND, 1, *_HALFLIVES[1:]])
        halflife = first_unless_beaten(map(judged, finite))[0]
    return Blend(
        trend_halflives=(halflife, halflife),
        trend_weighting=weighting,
        repeat_halflife=own,
        basket_size_power=_SIZE_POWER * (horizon is None),
    )


def _halflives(log: Lists, horizon: float | None, shares: Iterable[float] = _HALFLIVES) -> list[float]:
    span = float(np.ptp(log.values[:, TIME])) or math.inf
    return list(dict.fromkeys(max(span * share, horizon or 0) for share in shares))


class Blender:
    """Judges blends on a split by time. Its users are numbered by their place among the judged ones."""

    def __init__(self, validation: Validation, usual: Blend, log: Lists, horizon: float | None) -> None:
        assert validation.past is not None
        halflives = _halflives(log, horizon)
        self._validation, self._usual = validation, usual
        self._own_halflives = _halflives(log, horizon, [_USUAL_REPEATS, _TIES_BY_AGE, *_HALFLIVES])
        (self._log, self._held), (n_users, n_items) = validation.past, validation.events.shape
        self._users = self._held.queries
        counts = validation.events.strengths.occurrences(n_items)
        self._tie_breaks = tie_breaks(counts, n_users)
        now = float(self._log.values[:, TIME].max())
        weighting = Weighting(usual.trend_weighting, validation.events.unit)
        self._trends = {
            halflife: as_shares(trend(self._log, n_items, now, halflife, weighting), counts, n_users)
            for halflife in dict.fromkeys([usual.trend_halflives[OF_ALL], *halflives])
        }
        self._request = validation.request(self._users, _CANDIDATES)
        zeros = Product.of_zeros(len(self._users), n_items)
        self._popular = np.hstack([zeros.best(each, self._request)[0] for each in self._trends.values()])

    def for_new_items(
        self, model: Model | None, weighting: str, halflife: float, within: Validation
    ) -> Proposal:
        """The model, which knows the items of `within`, alone or blended. With no model, the best trend."""
        new, own = self._pairs(model, weighting, halflife, within)
        blend = self._usual._replace(history_halflife=halflife, trend_weight=float(model is None))
        relevant, options = self._validation.relevant, [blend]

        def blended(halflife: float, successor_weight: float, trend_weight: float) -> Blend:
            halflives = halflife, blend.trend_halflives[OF_ALL]
            return blend._replace(
                trend_halflives=halflives, trend_weight=trend_weight, successor_weight=successor_weight
            )

        if self._validation.conclusive and model is None:
            options += [blended(each, 0, 1) for each in self._trends]
        elif self._validation.conclusive:
            signals = [new.modelled, new.following, *(totals[new.items] for totals in self._trends.values())]
            gram = _centred_gram(new.owners, signals, self._hits(new, relevant))
            fits = {each: _fit(gram, [0, 1, j]) for j, each in enumerate(self._trends, 2)}
            best = min(fits, key=lambda each: fits[each][1])
            options.append(blended(best, *fits[best][0]))
        judged = [(each, self._ndcg(new, self._new_scores(each, new), relevant)) for each in options]
        return Proposal(*first_unless_beaten(judged), new, own)

    def for_repeats(self, proposal: Proposal) -> Blend:
        """The proposal's blend, with the weights by which a user's own items compete with new ones."""
        blend, new, own = proposal.blend, proposal.new, proposal.own
        log, new_scores, personal = (
            self._log.chosen(self._users),
            self._new_scores(blend, new),
            own.personal(blend),
        )
        leading = self._top(new, new_scores, _CANDIDATES)
        leading = leading[leading >= 0]
        order = np.argsort(np.concatenate([own.owners, new.owners[leading]]), kind="stable")
        pairs = Pairs(
            *(np.concatenate([a, np.asarray(b)[leading]])[order] for a, b in zip(own, new, strict=True))
        )
        trends = [self._trends[halflife][own.items] for halflife in blend.trend_halflives]
        halflives = self._own_halflives
        repeats = {halflife: Repeats.of(log, halflife, blend.basket_size_power) for halflife in halflives}

        def merged(of_own: Any, of_new: Any = 0) -> Floats:
            values = np.empty(len(order), np.float32)
            values[: len(personal)], values[len(personal) :] = of_own, of_new
            return values[order]

        def judged(halflife: float, *weights: float) -> tuple[Blend, Scores]:
            option = blend._replace(repeat_halflife=halflife, repeat_weights=weights)
            scores = merged(option.of_repeats(repeats[halflife], personal, *trends), new_scores[leading])
            return option, self._ndcg(pairs, scores, self._held)

        # The plain rules: own count plus trend; the trend alone; own items as if they were new; and never.
        top = float(self._trends[blend.trend_halflives[OF_ALL]].max())
        # The typical best new item must not stand higher than the most popular one does in such a rule.
        level = max(top, float(np.append(new_scores, [0])[self._top(new, new_scores, 1)].mean()))
        rules = [
            judged(each, level / n, 0, 0, 0, level / top, 0)
            for each in halflives
            for n in _BASKETS_OF_TOP_ITEM
        ]
        others = (0, 0, 0, 0, level / top, 0), (0, 0, 1, blend.trend_weight, 0, 0), (0, 0, 1, 1, 0, _NEVER)
        rule = first_unless_beaten([*rules, *(judged(blend.repeat_halflife, *each) for each in others)])

        counts, shares = repeats[rule[0].repeat_halflife]
        used = merged(0, 1) > 0
        for signal in counts.values, personal, trends[OF_ALL]:
            best = self._top(pairs, merged(signal, -np.inf), _CANDIDATES)
            used[best[best >= 0]] = True
        signals = [
            merged(0, new_scores[leading]),
            *map(merged, (counts.values, shares, personal, *trends, 1, -1)),
        ]
        gram = _centred_gram(
            pairs.owners[used], [each[used] for each in signals], self._hits(pairs, self._held)[used]
        )
        *weights, above, below = _fit(gram, list(range(len(signals))))[0]
        return first_unless_beaten([rule, judged(rule[0].repeat_halflife, *weights, above - below)], 2)[0]

    @cached_property
    def _successors(self) -> Lists:
        return successors_in(self._log, len(self._tie_breaks))

    def _pairs(
        self, model: Model | None, weighting: str, halflife: float, within: Validation
    ) -> tuple[Pairs, Pairs]:
        """Each user's likely new items, and their own items."""
        n_items, request = len(self._tie_breaks), within.request(self._users, _CANDIDATES)
        places, biases = np.full(n_items, -1), self._tie_breaks[within.items]
        places[within.items] = np.arange(len(within.items))
        last = latest(self._log.chosen(self._users))
        new: list[Any] = []
        own: list[Any] = []
        for part, scores in in_parts(
            model, *within.histories(self._users, weighting, halflife), n_items, True
        ):
            found, following = self._popular[part], scores
            if model:
                following = Table(
                    product(last.chosen(part), self._successors, n_items), np.ones(n_items, np.float32)
                )
                best = np.append(within.items, [-1])[scores.best(biases, request.part(part))[0]]
                found = np.hstack(
                    [found, best, following.best(self._tie_breaks, self._request.part(part))[0]]
                )
            found = np.sort(found)
            distinct = (found >= 0) & (np.diff(found, prepend=-1) > 0)
            seen = self._request.excluded.chosen(part).entries()[:2]
            for pairs, (owners, items) in (new, (distinct.nonzero()[0], found[distinct])), (own, seen):
                modelled = scores.at(owners, places[items].clip(0)) * (places[items] >= 0)
                pairs.append((owners + part.start, items, modelled, following.at(owners, items)))
        return Pairs(*map(np.concatenate, zip(*new, strict=True))), Pairs(
            *map(np.concatenate, zip(*own, strict=True))
        )

    def _new_scores(self, blend: Blend, new: Pairs) -> Floats:
        recent = np.float32(blend.trend_weight) * self._trends[blend.trend_halflives[OF_NEW]]
        return np.asarray(new.personal(blend) + (self._tie_breaks + recent)[new.items])

    def _hits(self, pairs: Pairs, relevant: Relevant) -> NDArray[np.bool_]:
        return relevant.holds(pair_keys(self._users[pairs.owners], pairs.items))

    def _top(self, pairs: Pairs, scores: NDArray[Any], n: int) -> Rows:
        bounds = pairs.owners.searchsorted(np.arange(len(self._users) + 1))
        return _native.core.top_entries(bounds, scores.astype(np.float64), n)

    def _ndcg(self, pairs: Pairs, scores: Floats, relevant: Relevant) -> Scores:
        best = self._top(pairs, scores, LIST_LENGTH)[self._users.searchsorted(relevant.queries)]
        return relevant.scores(np.append(pairs.items, [-1])[best])["ndcg"]


def _centred_gram(owners: Rows, signals: list[Floats], hits: NDArray[np.bool_]) -> Doubles:
    """That of the signals and, last, the hits, once each user's means are taken out."""
    sizes = np.bincount(owners).clip(1)
    centred = np.empty((len(owners), len(signals) + 1), np.float32)
    for j, column in enumerate([*signals, hits]):
        centred[:, j] = column - (np.bincount(owners, column) / sizes)[owners]
    return _native.core.factor_gram(centred)


def _fit(gram: Doubles, signals: list[int]) -> tuple[list[float], float]:
    """The weights of the later of these signals if the first has 1, and the residual's norm."""
    gram = gram[np.ix_([*signals, -1], [*signals, -1])]
    norms: Doubles = np.sqrt(gram.diagonal())
    norms[norms == 0] = 1
    values, vectors = np.linalg.eigh(gram / norms / norms[:, None])
    # SciPy's nnls up to 1.14 warns of signals that depend on each other exactly.
    root = np.sqrt(values.clip(1e-13))[:, None] * vectors.T
    terms, residual = nnls(root[:, :-1], root[:, -1])
    terms[0] = max(terms[0], _LEAST_SHARE * terms.max()) or 1
    weights = terms / norms[:-1]
    # Three digits hide the last bits of LAPACK's answer, which may depend on its threads.
    return [float(f"{weight / weights[0]:.3g}") for weight in weights[1:]], float(f"{residual:.9g}")
