"""The scikit-learn estimator."""

from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from fastls._inputs import is_sparse
from fastls._inputs.keys._ratings import Pairs, as_events, require_some
from fastls._stored import damaged
from fastls.factorization.ranking._als import Factors
from fastls.factorization.ranking._ease import Dual, Primal
from fastls.factorization.ranking._events import Events, Weighting, with_events
from fastls.factorization.ranking._scorer import Model, RankingScorer
from fastls.factorization.ranking._search import choose
from fastls.factorization.ranking._settings import as_options, fit_model
from fastls.factorization.ranking._validation import LIST_LENGTH
from fastls.factorization.serving._lists import Floats, Lists
from fastls.factorization.serving._serving import Serving, ranking_scores

# The name under which each kind of model is stored.
_FORMS: dict[str, Any] = {"primal": Primal, "dual": Dual, "factors": Factors}


class Recommender(Serving, BaseEstimator):  # type: ignore[misc]
    """Ranks the items that each user is likely to take next, from clicks, plays or purchases.

    Whatever is "auto" is chosen by NDCG@10 on held-out pairs. The model is then fitted on all of them.

    Parameters
    ----------
    method : {"auto", "ease", "als", "popularity"}, default "auto"
        "ease" is the ridge regression of each item on all others, and takes 4·min(n_users, n_items)² bytes.
        "als" is alternating least squares for implicit feedback. "popularity" ranks items by their number of
        users. "auto" tries all three, but "ease" only if it fits in memory and would not take too long.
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
    random_state : int, Generator, RandomState or None, default None
        With an integer, a fit gives the same bits on any number of threads.

    Attributes
    ----------
    method_, weighting_ : str
    alpha_, confidence_, n_epochs_ : float, float, int
        What was given or chosen. None where the method has no use for it.
    validation_scores_ : dict
        The best held-out NDCG@10 of "popularity" and of each method that was tried. It is empty if there was
        nothing to choose, or if the events were too few to hold some out.
    user_ids_, item_ids_ : ndarray
        The known ids: in order of first appearance, or rising for a sparse matrix.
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

    def __init__(
        self,
        method: Literal["auto", "ease", "als", "popularity"] = "auto",
        *,
        n_factors: int = 64,
        alpha: float | Literal["auto"] = "auto",
        confidence: float | Literal["auto"] = "auto",
        weighting: Literal["auto", "binary", "log", "linear"] = "auto",
        n_epochs: int | Literal["auto"] = "auto",
        random_state: Any = None,
    ) -> None:
        self.method = method
        self.n_factors = n_factors
        self.alpha = alpha
        self.confidence = confidence
        self.weighting = weighting
        self.n_epochs = n_epochs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train from scratch. The strengths of a repeated pair add up.

        Parameters
        ----------
        X : frame, array or list of shape (n_events, 2), or sparse matrix of shape (n_users, n_items)
            User ids and item ids, of any hashable kind. In a sparse matrix the ids are the row and column
            numbers, and the entries are the strengths.
        y : array-like of shape (n_events,), optional
            The strengths, such as play counts: 1 by default, and never negative. A strength of 0 is no event.
        """
        options, given = as_options(self), require_some(as_events(X, y))
        users, items, names = given.pairs
        if is_sparse(X):
            users, items = users.sorted(), items.sorted()
        events, user_ids, item_ids = Events.of(users, items, given.values), users.labels, items.labels
        del given, users, items  # Their codes would add a third to the peak memory.
        settings, scores = choose(events, options)
        popular = settings.method == "popularity"
        model = None if popular else fit_model(events.matrix(settings.weighting), settings, options)

        self._keep(model, events.strengths, events.strengths.occurrences(events.n_items))
        self.user_ids_, self.item_ids_, self.validation_scores_ = user_ids, item_ids, scores
        self.method_, self.weighting_, self.alpha_, self.confidence_, self.n_epochs_ = settings
        self._unit, self._n_fitted_items = events.unit, events.n_items
        self._start_serving(names)
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add events, users and items, with the settings of the last `fit`. If there was none, this is `fit`.

        The users' lists follow their events at once. Events on the items of the last `fit` change nothing
        else, and take next to no time. For an item that came since, "als" also solves that item's factors,
        and "ease" solves its whole model again: pass such events in batches.

        Parameters
        ----------
        X, y
            The new events only, as in `fit`. With none, nothing happens.
        """
        X = list(X) if isinstance(X, Iterator) else X
        given = as_events(X, y)
        if len(given.values) == 0:
            return self
        if not hasattr(self, "n_features_in_"):
            return self.fit(X, y)
        model, strengths, counts, _ = self._scorer()
        user_batch, item_batch = self._batches(given.pairs)
        with self._changing() as change:
            self.user_ids_, users = change.with_ids("user", self.user_ids_, user_batch)
            self.item_ids_, items = change.with_ids("item", self.item_ids_, item_batch)
            strengths = change.with_empty_lists(
                "user", strengths, len(self.user_ids_) - len(strengths.starts)
            )
            lists, gainers, gains = with_events(
                strengths.chosen(users), user_batch.ids.codes, items[item_batch.ids.codes], given.values
            )
            events = Events(
                change.with_lists("user", strengths, users, lists), len(self.item_ids_), self._unit
            )
            if model is not None:
                late = items[items >= self._n_fitted_items]
                model = model.updated(change, events, self.weighting_, users, late)
            self._keep(model, events.strengths, change.with_counts(counts, events.n_items, gainers, gains))
        return self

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

    def _scorer(self) -> RankingScorer:
        self._require_fit()
        model = None if self._form is None else _FORMS[self._form](*self._parameters)
        strengths, shape = Lists(*self._user_lists), (*self.user_ids_.shape, *self.item_ids_.shape)
        listed = (len(strengths.starts), len(self._item_counts))
        if shape != listed or 0 in shape or not (model is None or model.well_shaped(*shape)):
            raise damaged(self, "its ids, parameters and lists of events differ in shape")
        return RankingScorer(model, strengths, self._item_counts, Weighting(self.weighting_, self._unit))

    def _check(self) -> None:
        super()._check()
        if hasattr(self, "_user_lists"):
            items = Lists(*self._user_lists).others
            if items.min(initial=0) < 0 or items.max(initial=0) >= len(self._item_counts):
                raise damaged(self, "its users' lists name items that it does not have")

    def _keep(self, model: Model | None, strengths: Lists, counts: NDArray[np.int64]) -> None:
        self._form = next((name for name, form in _FORMS.items() if type(model) is form), None)
        self._parameters = tuple(model or ())
        self._user_lists, self._item_counts = tuple(strengths), counts
