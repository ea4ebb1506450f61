"""A `RankingScorer` from events, with more events, and as the plain values that an estimator holds."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastls._inputs import Doubles
from fastls._inputs.keys._ratings import Ratings, as_events
from fastls._stored import State
from fastls.factorization.ranking._als import Factors
from fastls.factorization.ranking._content import Content
from fastls.factorization.ranking._ease import Dual, Primal
from fastls.factorization.ranking._ease_model import Ease
from fastls.factorization.ranking._events import Events, with_events
from fastls.factorization.ranking._features import Described, Encoder
from fastls.factorization.ranking._scorer import RankingScorer
from fastls.factorization.ranking._scores import Model
from fastls.factorization.ranking._search import Choice
from fastls.factorization.ranking._settings import Options, fit_model
from fastls.factorization.ranking._timeline import Blend, Timeline, as_log
from fastls.factorization.serving._change import Change
from fastls.factorization.serving._lists import Lists, Rows
from fastls.factorization.serving._workspace import Workspace

# The name under which each kind of model is stored.
_FORMS: dict[str, Any] = {"primal": Primal, "dual": Dual, "factors": Factors}


class News(NamedTuple):
    """New events, with the model's row for each of their distinct users and items."""

    given: Ratings
    users: Rows
    items: Rows
    times: Doubles | None


def fitted(events: Events, choice: Choice, options: Options, log: Lists | None, kind: str) -> RankingScorer:
    """`kind` is that of the log's times."""
    (settings, _, blend), counts = choice, events.strengths.occurrences(events.n_items)
    timeline = Timeline.of(log, counts, kind, blend, events.unit) if log and blend else None
    model: Model | None = None
    popularity: Any = counts
    if settings.method != "popularity":
        model = fit_model(events.matrix(settings.weighting), settings, options)
    elif timeline is None and settings.weighting != "binary":
        popularity = events.weights(settings.weighting).totals(events.n_items)
    return RankingScorer(
        model, events, settings.weighting, counts, popularity, timeline, None, {}
    ).with_decayed()


def with_features(
    scorer: RankingScorer, described: Described, rows: Rows, n_items: int, seed: int
) -> RankingScorer:
    """Of a fresh fit. `rows` are those of the described items, some of which may be past its own."""
    events, nothing = scorer.events, News(as_events([], None), rows[:0], rows[:0], None)
    scorer = with_news(scorer, Change(Workspace()), nothing, (events.shape[0], n_items), events.n_items)
    return scorer._replace(content=Content.of(described, rows, events, scorer.counts, seed))


def with_news(
    scorer: RankingScorer, change: Change, news: News, shape: tuple[int, int], n_fitted: int
) -> RankingScorer:
    """`shape` counts the new ids too. Items from `n_fitted` on came after the fit."""
    (given, users, items, times), unit = news, scorer.events.unit
    owners, rows = given.pairs.users.codes, items[given.pairs.items.codes]
    before = change.with_empty_lists("user", scorer.events.strengths, shape[0] - scorer.events.shape[0])
    old = Events(before, shape[1], unit).weights(scorer.weighting, users)
    lists, gainers, gains = with_events(before.chosen(users), owners, rows, given.values)
    events = Events(change.with_lists("user", before, users, lists), shape[1], unit)
    counts = change.with_counts(scorer.counts, shape[1], gainers, gains)
    popularity: Any = counts
    if scorer.popularity is not scorer.counts:
        popularity = np.pad(scorer.popularity, (0, shape[1] - len(scorer.popularity)))
        popularity += events.weights(scorer.weighting, users).totals(shape[1]) - old.totals(shape[1])
    model, timeline = scorer.model, scorer.timeline
    if model is not None:
        model = model.updated(change, events, scorer.weighting, users, items[items >= n_fitted])
    if timeline is not None:
        log = as_log(owners, len(users), rows, np.empty(0) if times is None else times, given.values)
        timeline = timeline.updated(change, users, log, shape[0], counts, unit)
    return RankingScorer(model, events, scorer.weighting, counts, popularity, timeline, scorer.content, {})


def as_state(scorer: RankingScorer) -> State:
    model, timeline, content = scorer.model, scorer.timeline, scorer.content
    fitted: Any = model.form if isinstance(model, Ease) else model
    return {
        "_form": next((name for name, form in _FORMS.items() if type(fitted) is form), None),
        "_parameters": _plain(fitted or ()),
        "_added": _plain(model[1:]) if isinstance(model, Ease) else None,
        "_user_lists": tuple(scorer.events.strengths),
        "_unit": scorer.events.unit,
        "_item_counts": scorer.counts,
        "_item_totals": None if scorer.popularity is scorer.counts else scorer.popularity,
        "_timeline": _plain(timeline),
        "_content": _plain(content),
    }


def _plain(value: Any) -> Any:
    return tuple(map(_plain, value)) if isinstance(value, tuple) else value


def as_scorer(state: Mapping[str, Any], cache: dict[str, Any]) -> RankingScorer:
    model: Model | None = None
    if state["_form"] is not None:
        model = _rebuilt(_FORMS[state["_form"]], state["_parameters"])
    if state["_added"] is not None:
        model = _rebuilt(Ease, (model, *state["_added"]))
    counts, totals = state["_item_counts"], state["_item_totals"]
    events = Events(Lists(*state["_user_lists"]), len(counts), state["_unit"])
    timeline, content = _rebuilt(Timeline, state["_timeline"]), _rebuilt(Content, state["_content"])
    return RankingScorer(
        model,
        events,
        state["weighting_"],
        counts,
        counts if totals is None else totals,
        timeline,
        content,
        cache,
    )


# The fields that are named tuples themselves.
_NESTED: dict[str, Any] = dict.fromkeys(
    ["by_item", "by_user", "overlaps", "log", "successors", "features"], Lists
)
_NESTED |= {"blend": Blend, "encoder": Encoder}


def _rebuilt(form: Any, values: Any) -> Any:
    if values is None:
        return None
    return form(
        *(
            _NESTED[name](*each) if name in _NESTED else each
            for name, each in zip(form._fields, values, strict=True)
        )
    )


def all_lists(scorer: RankingScorer) -> list[tuple[Lists, int]]:
    """Its lists, each with the number of ids that they may name."""
    n_items, model = len(scorer.counts), scorer.model
    lists = [(scorer.events.strengths, n_items)]
    if scorer.timeline:
        log = scorer.timeline.log
        lists.append((scorer.timeline.successors, n_items))
        lists.append((log._replace(values=np.empty(len(log.values), np.float32)), n_items))
    if scorer.content:
        lists.append((scorer.content.features, len(scorer.content.inverse)))
    if isinstance(model, Ease):
        lists.append((model.overlaps, n_items))
        if isinstance(model.form, Dual):
            lists += [(model.form.by_item, len(model.form.inverse)), (model.form.by_user, n_items)]
    return lists
