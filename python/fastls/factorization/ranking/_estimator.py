"""The scikit-learn estimator."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from fastls._inputs import Doubles, as_count, is_sparse
from fastls._inputs.keys._factors import Factor
from fastls._inputs.keys._ratings import Pairs, as_events, as_pairs, require_some
from fastls._inputs.keys._vocabulary import UNKNOWN, Vocabulary
from fastls._stored import State, damaged
from fastls.factorization.ranking._als import Factors
from fastls.factorization.ranking._events import Events
from fastls.factorization.ranking._features import Described, as_described
from fastls.factorization.ranking._scorer import RankingScorer
from fastls.factorization.ranking._search import choose, choose_in_time
from fastls.factorization.ranking._settings import as_options
from fastls.factorization.ranking._state import (
    News,
    all_lists,
    as_scorer,
    as_state,
    fitted,
    with_features,
    with_news,
)
from fastls.factorization.ranking._timeline import as_event_times, as_log, as_period
from fastls.factorization.ranking._validation import LIST_LENGTH
from fastls.factorization.serving._change import Batch, Change
from fastls.factorization.serving._lists import Floats, Lists
from fastls.factorization.serving._requests import as_query
from fastls.factorization.serving._serving import Serving, ranking_scores
from fastls.factorization.serving._workspace import Workspace


class Recommender(Serving, BaseEstimator):  # type: ignore[misc]
    """Ranks the items that each user is likely to take next, from clicks, plays or purchases.

    Whatever is "auto" is chosen by NDCG@10 on held-out pairs: the latest ones, if `fit` gets times. The
    model is then fitted on all of them.

    Parameters
    ----------
    method : {"auto", "ease", "als", "popularity"}, default "auto"
        "ease" is the ridge regression of each item on all others, and takes 4·min(n_users, n_items)² bytes.
        "als" is alternating least squares for implicit feedback. "popularity" ranks items by their number of
        users, or with times by their recent events; a given `weighting` makes it sum the weights. "auto"
        tries all three, but "ease" only if it fits in memory and would not take too long.
    n_factors : int, default 64
        The length of the factors of "als".
    alpha : float or "auto", default "auto"
        The ridge penalty. For "als", it is the `regularization` of the implicit package.
    confidence : float or "auto", default "auto"
        For "als", a pair with events counts confidence · weight times as much as one without. It is the
        `alpha` of the implicit package.
    weighting : {"auto", "binary", "log", "linear"}, default "auto"
        A pair's weight: 1, log₂(1 + strength / median strength), or its strength. "auto" tries the first two.
        But it is "linear" for "als" with a given confidence, and "log" for "ease" with a given alpha.
    n_epochs : int or "auto", default "auto"
        The passes of "als". "auto" is 15.
    horizon : span or number, optional
        With times, the period that one list must serve, such as "14D", or a number if the times are numbers.
        By default a list is for each user's next event.
    random_state : int, Generator, RandomState or None, default None
        With an integer, a fit gives the same bits on any number of threads.

    Attributes
    ----------
    method_, weighting_ : str
    alpha_, confidence_, n_epochs_ : float, float, int
        What was used. None where the method has no use for it.
    validation_scores_ : dict
        The best held-out NDCG@10 of "popularity" and of each method that was tried. It is empty if there was
        nothing to choose, or if the events were too few to hold some out.
    user_ids_, item_ids_ : ndarray
        The known ids: in order of first appearance, or rising with times or a sparse matrix. Items that are
        only in `item_features` come last.
    user_factors_, item_factors_ : float32 ndarray of shape (n_ids, n_factors)
        Only for "als".

    Examples
    --------
    >>> from fastls import Recommender
    >>> X = [("Ann", "Up"), ("Bo", "Up"), ("Bo", "Cars"), ("Cy", "Jaws"), ("Cy", "Alien"), ("Di", "Jaws")]
    >>> model = Recommender(random_state=0).fit(X)
    >>> model.recommend("Ann", n=2)[0].tolist()
    ['Cars', 'Jaws']
    >>> model.recommend_for(["Jaws"], n=1)[0].tolist()
    ['Alien']
    """

    _format = 3
    # With metadata routing, a search passes these on unasked.
    __metadata_request__fit: ClassVar = {"times": True, "item_features": True}

    def __init__(
        self,
        method: Literal["auto", "ease", "als", "popularity"] = "auto",
        *,
        n_factors: int = 64,
        alpha: float | Literal["auto"] = "auto",
        confidence: float | Literal["auto"] = "auto",
        weighting: Literal["auto", "binary", "log", "linear"] = "auto",
        n_epochs: int | Literal["auto"] = "auto",
        horizon: Any = None,
        random_state: Any = None,
    ) -> None:
        self.method = method
        self.n_factors = n_factors
        self.alpha = alpha
        self.confidence = confidence
        self.weighting = weighting
        self.n_epochs = n_epochs
        self.horizon = horizon
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, times: Any = None, item_features: Any = None) -> Self:
        """Train from scratch. The strengths of a repeated pair add up.

        Parameters
        ----------
        X : frame, array or list of shape (n_events, 2), or sparse matrix of shape (n_users, n_items)
            User ids and item ids, of any hashable kind. In a sparse matrix the ids are the row and column
            numbers, and the entries are the strengths.
        y : array-like of shape (n_events,), optional
            The strengths, such as play counts: 1 by default, and never negative. A strength of 0 is no event.
        times : array-like of shape (n_events,), optional
            Dates or numbers, in any order. One user's events of one time are a basket. The model then learns
            how fast a history fades, what is taken again, and what is popular lately.
        item_features : frame or sparse matrix, optional
            Lets items without events be recommended. A frame has a row for each item, with its id in the
            column that is named as in X, or else in the first; the other columns hold levels, numbers, text
            or lists of tags. Row i of a matrix describes the item with the id i.
        """
        options, given = as_options(self), require_some(as_events(X, y))
        users, items, names = given.pairs
        if times is None and self.horizon is not None:
            raise ValueError("horizon is a period of time, so it needs each event's time: pass times to fit")
        if times is not None and is_sparse(X):
            raise ValueError("times needs X as a row for each event, not as a sparse matrix")
        when = None if times is None else as_event_times(times, len(given.values), X)
        horizon = as_period(self.horizon, "horizon", when.kind) if when and self.horizon is not None else None
        item_name = names[1] if names else None
        described = None if item_features is None else as_described(item_features, item_name)
        if is_sparse(X) or when:
            # So that the order of the rows changes nothing.
            users, items = users.sorted(), items.sorted()
        batch = _batch_of(described, Vocabulary(items.labels, "item")) if described else None
        events, user_ids, item_ids = Events.of(users, items, given.values), users.labels, items.labels
        log = when and as_log(users.codes, len(user_ids), items.codes, when.values, given.values)
        del given, users, items  # Their codes would add a third to the peak memory.
        choice = choose_in_time(events, log, horizon, options) if log else choose(events, options)
        scorer = fitted(events, choice, options, log, when.kind if when else "")
        if described and batch:
            item_ids, rows = Change(Workspace()).with_ids("item", item_ids, batch)
            scorer = with_features(scorer, described, rows, len(item_ids), options.seed)

        self.user_ids_, self.item_ids_, self.validation_scores_ = user_ids, item_ids, choice.scores
        self.method_, self.weighting_, _, self.confidence_, self.n_epochs_ = choice.settings
        self._n_fitted_items = events.n_items
        self._start_serving(names)
        self._keep(scorer)
        return self

    def partial_fit(self, X: Any, y: Any = None, *, times: Any = None, item_features: Any = None) -> Self:
        """Add events, users and items, with the settings of the last `fit`. If there was none, this is `fit`.

        The users' lists follow their events at once. What the model knows of the items of the last `fit`
        stays as it is, but for their popularity. An item that came since is fitted to its own users; once
        such items have a tenth of all pairs, "ease" is solved again.

        Parameters
        ----------
        X, y
            The new events only, as in `fit`. There may be none.
        times
            As in `fit`, and needed if that had times. They may lie before earlier events.
        item_features
            Those of new items, with the columns that `fit` had.
        """
        X = list(X) if isinstance(X, Iterator) else X
        given = as_events(X, y)
        if len(given.values) == 0 and item_features is None:
            return self
        if not hasattr(self, "n_features_in_"):
            return self.fit(X, y, times=times, item_features=item_features)
        scorer, items = self._scorer(), self._indexes()[1]
        if scorer.timeline and times is None and len(given.values):
            raise ValueError("this model was fitted with times, so new events need theirs: pass times")
        if scorer.content is None and item_features is not None:
            raise ValueError("this model was fitted without item_features: pass them to fit")
        when = None if times is None else self._checked_times(times, len(given.values), X)
        described = None if item_features is None else as_described(item_features, items.column)
        batches = self._batches(given.pairs)
        with self._changing() as change:
            self.user_ids_, users = change.with_ids("user", self.user_ids_, batches[0])
            self.item_ids_, rows = change.with_ids("item", self.item_ids_, batches[1])
            news = News(given, users, rows, when)
            if described:
                items.extend(self.item_ids_)
                self.item_ids_, rows = change.with_ids("item", self.item_ids_, _batch_of(described, items))
            shape = len(self.user_ids_), len(self.item_ids_)
            content = scorer.content and scorer.content.updated(change, shape[1], described, rows)
            self._keep(with_news(scorer, change, news, shape, self._n_fitted_items)._replace(content=content))
        return self

    def predict(self, X: Any) -> Doubles:
        """Score given pairs as `recommend` does with ``exclude_seen=False``. An unknown item scores 0.

        A score orders one user's items. It is no probability, and no strength.

        Parameters
        ----------
        X : frame, array or list of shape (n_pairs, 2)
            User ids and item ids.
        """
        scorer, (users, items) = self._scorer(), self._batches(as_pairs(X))
        scores = scorer.pairs(users.found[users.ids.codes], items.found[items.ids.codes])
        self._refuse_nan(scores)
        return scores

    def explain(self, user: Any, item: Any, *, n: int = 10) -> tuple[NDArray[Any], Doubles]:
        """Find the user's items that add most to their score of an item.

        Parameters
        ----------
        user, item : id
            The item must be known. An unknown user has no items.
        n : int, default 10
            The most items to give.

        Returns
        -------
        items, contributions : ndarray of shape (at most n,)
            Largest first. Those of all the user's items add up to the score, less the part that is the same
            for every user. The item is among them itself if its score counts the user's repeats of it.

        Examples
        --------
        >>> from fastls import Recommender
        >>> X = [("Ann", "Up"), ("Ann", "Heat"), ("Bo", "Up"), ("Bo", "Cars")]
        >>> Recommender().fit(X).explain("Ann", "Cars", n=1)[0].tolist()
        ['Up']
        """
        scorer, n, rows = self._scorer(), as_count(n, "n"), []
        for value, index in zip((user, item), self._indexes(), strict=True):
            query, single = as_query(value, index, index.name)
            if not single:
                raise TypeError(f"{index.name} must be one id, not {type(value).__name__}")
            rows.append(int(index.find(query.labels)[0]))
        if rows[1] == UNKNOWN:
            raise ValueError(f"item is the unknown id {item!r:.60}")
        items, parts = scorer.contributions(*rows)
        self._refuse_nan(parts)
        order = np.argsort(-parts, kind="stable")[:n]
        return self.item_ids_[items[order]], parts[order]

    def score(self, X: Any, y: Any = None) -> float:
        """NDCG@10 on held-out events, as in `ranking_scores`.

        Parameters
        ----------
        X, y
            As in `fit`.
        """
        return ranking_scores(self, X, y, n=LIST_LENGTH)["ndcg"]

    @property
    def user_factors_(self) -> Floats:
        """A row for each of `user_ids_`."""
        return self._factors().users

    @property
    def item_factors_(self) -> Floats:
        """A row for each of `item_ids_`."""
        return self._factors().items

    def _factors(self) -> Factors:
        if not isinstance(model := self._scorer().model, Factors):
            raise AttributeError(f"only method='als' has factors, and this model's is {self.method_!r}")
        return model

    def _test_pairs(self, X: Any, y: Any) -> tuple[Pairs, NDArray[np.bool_]]:
        given = as_events(X, y)
        return given.pairs, given.values > 0

    def _checked_times(self, times: Any, n_rows: int, X: Any) -> Doubles:
        timeline = self._scorer().timeline
        return (
            timeline.checked_times(times, n_rows, X) if timeline else super()._checked_times(times, n_rows, X)
        )

    def _scorer(self) -> RankingScorer:
        self._require_fit()
        scorer, shape = (
            as_scorer(vars(self), self._workspace.cache),
            (*self.user_ids_.shape, *self.item_ids_.shape),
        )
        if not (
            shape == scorer.events.shape
            and 0 not in shape
            and scorer.popularity.shape == shape[1:]
            and all(part.well_shaped(*shape) for part in (scorer.model, scorer.timeline) if part)
            and (scorer.content is None or scorer.content.well_shaped(shape[1]))
        ):
            raise damaged(self, "its ids, parameters and lists of events differ in shape")
        return scorer

    def _check(self) -> None:
        super()._check()
        for lists, n_ids in all_lists(as_scorer(vars(self), {})) if hasattr(self, "_user_lists") else ():
            if not (
                lists.well_formed()
                and 0 <= lists.others.min(initial=0) <= lists.others.max(initial=0) < n_ids
            ):
                raise damaged(self, "its lists name items that it does not have")

    def _keep(self, scorer: RankingScorer) -> None:
        self.__dict__.update(as_state(scorer))
        self._workspace.cache = {}
        self.alpha_ = scorer.model.alpha if scorer.model else None

    @classmethod
    def _upgrade(cls, state: State, found: int) -> State:
        if found < 3 and "_form" in state:
            state |= dict.fromkeys(["_added", "_item_totals", "_timeline", "_content"])
            parameters = state["_parameters"]
            if state["_form"] == "dual":
                by_item = Lists(*parameters[4:])
                state["_parameters"] = (
                    *parameters[:4],
                    tuple(by_item),
                    tuple(by_item.transposed(len(parameters[0]))),
                    np.empty((0, 0)),
                )
            if state["_form"] in ("primal", "dual"):
                pivots = parameters[1]
                state["_added"] = np.ones(len(pivots), bool), pivots, tuple(Lists.empty(len(pivots)))
        return state


def _batch_of(described: Described, items: Vocabulary) -> Batch:
    codes = np.arange(len(described.ids), dtype=np.int32)
    return Batch(Factor("item", described.ids, codes), items.find(described.ids))
