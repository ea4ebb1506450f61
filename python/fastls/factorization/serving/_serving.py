"""The base of every estimator that recommends."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from fastls._inputs import as_count, as_flag, check_features, is_sparse, remember_features
from fastls._inputs.keys._ratings import Pairs, as_pairs, as_ratings
from fastls._inputs.keys._vocabulary import UNKNOWN
from fastls._stored import Stored, damaged, require_shapes
from fastls.factorization.serving._change import Batch, Change
from fastls.factorization.serving._lists import Codes, Lists, Offsets
from fastls.factorization.serving._metrics import Relevant, pair_keys
from fastls.factorization.serving._requests import (
    as_banned,
    as_banned_pairs,
    as_candidates,
    as_history,
    as_query,
    holds_pairs,
)
from fastls.factorization.serving._top_n import Ranked, Request, Scorer, in_batches
from fastls.factorization.serving._workspace import Ids, Workspace


class Serving(Stored):
    """Turns the caller's ids into rows, asks the trainer's `Scorer`, and turns its answer into ids.

    A fit sets the attributes below and calls `_start_serving`. A later change happens within `_changing`.
    """

    user_ids_: NDArray[Any]
    item_ids_: NDArray[Any]
    # The `Lists` of the users' items, as a plain tuple.
    _user_lists: tuple[Any, ...]
    # How often each item occurs in them.
    _item_counts: Offsets

    def _scorer(self) -> Scorer:
        """The fitted model, once its arrays are seen to belong together."""
        raise NotImplementedError

    def _test_pairs(self, X: Any, y: Any) -> tuple[Pairs, NDArray[np.bool_] | slice]:
        """Held-out pairs, and which of them count."""
        return as_ratings(X, None).pairs if is_sparse(X) else as_pairs(X), slice(None)

    def _checked_times(self, times: Any, n_rows: int, X: Any) -> NDArray[np.float64]:
        raise ValueError("this model was fitted without times, so it has no use for them: leave times out")

    def recommend(
        self,
        users: Any,
        n: int = 10,
        *,
        exclude_seen: bool = True,
        items: Any = None,
        exclude: Any = None,
        min_count: int | None = None,
    ) -> tuple[NDArray[Any], NDArray[np.float64]]:
        """Find each user's best items. An unknown user gets the best items overall.

        Parameters
        ----------
        users : id or sequence of ids
            Pass ``model.user_ids_`` for all. The users × items matrix of scores is never formed.
        n : int, default 10
            Items for each user.
        exclude_seen : bool, default True
            Whether to leave out the items that the user had in `fit` or `partial_fit`. If not, a
            `Recommender` that was fitted with times ranks them by how likely they are to be taken again.
        items : sequence of ids, optional
            Choose only among these. Unknown ids are left out, with a warning.
        exclude : sequence of ids, or (user, item) pairs, optional
            Items that nobody may get, or that the user of each pair may not. The columns of a frame are
            matched to those of the fit by name.
        min_count : int, optional
            Leave out items with fewer ratings or, in a `Recommender`, fewer users.

        Returns
        -------
        items, scores : ndarray of shape (len(users), n), or (n,) for one id
            Best first. Predicted ratings are not clipped. If fewer than n items are left, the rest have the
            score −inf and an id that is no item's: −1 for integers if that is free, None for objects.
        """
        scorer, n, exclude_seen = self._scorer(), as_count(n, "n"), as_flag(exclude_seen, "exclude_seen")
        user_index, item_index = self._indexes()
        query, single = as_query(users, user_index, "users")
        rows = user_index.find(query.labels)[query.codes]
        excluded = Lists(*self._user_lists).chosen(rows, (rows != UNKNOWN) & exclude_seen)
        exclude = list(exclude) if isinstance(exclude, Iterator) else exclude
        if holds_pairs(exclude, item_index):
            excluded, exclude = excluded.joined(as_banned_pairs(exclude, query, user_index, item_index)), None
        request = Request(excluded, self._candidates(items, "items", min_count, exclude), n, not exclude_seen)
        return self._as_ids(in_batches(scorer.best, rows, request, "user"), single)

    def recommend_for(
        self,
        history: Any,
        n: int = 10,
        *,
        exclude_seen: bool = True,
        items: Any = None,
        exclude: Any = None,
        min_count: int | None = None,
        times: Any = None,
    ) -> tuple[NDArray[Any], NDArray[np.float64]]:
        """Find the best items for somebody whom the model does not know.

        It changes nothing, so many threads may call it at once.

        Parameters
        ----------
        history : sequence of item ids, or a dict or series from item ids to ratings or strengths
            An item of a plain sequence counts as the highest rating, or as one event of the median strength.
            Unknown items are ignored, with a warning if no other is left.
        n, exclude_seen, items, exclude, min_count
            As in `recommend`. `exclude` takes item ids only.
        times : sequence of dates or numbers, optional
            One for each item, for a `Recommender` that was fitted with times. By default all are one basket.

        Returns
        -------
        items, scores : ndarray of shape (n,)
            As from `recommend`.
        """
        scorer, n, exclude_seen = self._scorer(), as_count(n, "n"), as_flag(exclude_seen, "exclude_seen")
        index = self._indexes()[1]
        if holds_pairs(exclude, index):
            raise ValueError("exclude must hold item ids here, not pairs: the history has no user id")
        rows, values = as_history(history, index)
        known = rows != UNKNOWN
        when = None if times is None else self._checked_times(times, len(rows), history)[known]
        rows, values = rows[known], None if values is None else values[known]
        seen = Lists.one(rows, np.ones(len(rows), np.float32)).chosen(slice(None), exclude_seen)
        request = Request(seen, self._candidates(items, "items", min_count, exclude), n, not exclude_seen)
        nobody = np.array([UNKNOWN], np.int32)
        rank = (lambda _, part: scorer.best_for(rows, values, when, part)) if len(rows) else scorer.best
        return self._as_ids(in_batches(rank, nobody, request, "user"), True)

    def similar_items(
        self, items: Any, n: int = 10, *, among: Any = None, min_count: int | None = None
    ) -> tuple[NDArray[Any], NDArray[np.float64]]:
        """Find the other items that are most like each of these.

        Parameters
        ----------
        items : id or sequence of ids
            Items that the model knows.
        n : int, default 10
            Neighbours for each item.
        among : sequence of ids, optional
            Choose only among these. Unknown ids are left out, with a warning.
        min_count : int, optional
            As in `recommend`. Without it, rare items are often among the neighbours by chance.

        Returns
        -------
        items, similarities : ndarray of shape (len(items), n), or (n,) for one id
            Nearest first, from 1 to −1, and padded as in `recommend`. The similarity is the cosine of two
            items' factors. For "ease" it is their partial correlation, and for "popularity" the cosine of
            their sets of users. For an item without events it is the cosine of their features.
        """
        scorer, index, n = self._scorer(), self._indexes()[1], as_count(n, "n")
        query, single = as_query(items, index, "items")
        rows = index.find(query.labels)
        if UNKNOWN in rows:
            raise ValueError(f"items has the unknown id {query.labels[rows == UNKNOWN].tolist()[0]!r:.60}")
        rows = rows[query.codes]
        request = Request(Lists.singles(rows), self._candidates(among, "among", min_count), n)
        return self._as_ids(in_batches(scorer.nearest, rows, request, "item"), single)

    def _candidates(self, chosen: Any, argument: str, min_count: Any, exclude: Any = None) -> Codes:
        index = self._indexes()[1]
        return as_candidates(chosen, argument, index, self._item_counts, min_count, as_banned(exclude, index))

    def _as_ids(self, ranked: Ranked, single: bool) -> tuple[NDArray[Any], NDArray[np.float64]]:
        found, scores = self._indexes()[1].labels_at(ranked[0]), ranked[1]
        self._refuse_nan(scores)
        return (found[0], scores[0]) if single else (found, scores)

    def _ranking_scores(self, X: Any, y: Any, n: int, exclude_seen: bool) -> dict[str, float]:
        scorer, n_items = self._scorer(), len(self.item_ids_)
        pairs, counted = self._test_pairs(X, y)
        users, items = self._batches(pairs)
        # Unknown items get numbers past the model's, so that each is a miss of its own.
        numbers = np.where(items.found == UNKNOWN, n_items + np.arange(len(items.found)), items.found)
        keys = pair_keys(pairs.users.codes, numbers[pairs.items.codes])[counted]
        seen = Lists(*self._user_lists).chosen(users.found, (users.found != UNKNOWN) & exclude_seen)
        relevant = Relevant.of(keys).without(pair_keys(*seen.entries()[:2]))
        if len(relevant.queries) == 0:
            raise ValueError("X has no pair that is new to the model: score on pairs that were held out")
        request = Request(
            seen.chosen(relevant.queries), np.arange(n_items, dtype=np.int32), n, not exclude_seen
        )
        found = in_batches(scorer.best, users.found[relevant.queries], request, "user")[0]
        means = {name: float(each.mean()) for name, each in relevant.scores(found).items()}
        return means | {"coverage": len(np.unique(found[found >= 0])) / n_items}

    def _require_fit(self) -> None:
        if not hasattr(self, "n_features_in_"):
            check_is_fitted(self, "n_features_in_")

    def _start_serving(self, names: tuple[str, ...] | None) -> None:
        self._workspace = Workspace()
        remember_features(self, 2, names)

    def _indexes(self) -> tuple[Ids, Ids]:
        user, item = getattr(self, "feature_names_in_", (None, None))
        return self._workspace.index("user", self.user_ids_, user), self._workspace.index(
            "item", self.item_ids_, item
        )

    def _batches(self, pairs: Pairs) -> tuple[Batch, Batch]:
        """The users and the items of `pairs`, once its columns are seen to be the fitted ones."""
        check_features(pairs.header, 2, getattr(self, "feature_names_in_", None), type(self).__name__)
        users, items = self._indexes()
        return Batch(pairs.users, users.find(pairs.users.labels)), Batch(
            pairs.items, items.find(pairs.items.labels)
        )

    @contextmanager
    def _changing(self) -> Iterator[Change]:
        """If the block fails, the model is as it was."""
        change, (users, items), before = Change(self._workspace), self._indexes(), dict(vars(self))
        try:
            yield change
            users.extend(self.user_ids_)
            items.extend(self.item_ids_)
        except BaseException:
            change.undo()
            self.__dict__ = {**before, "_workspace": Workspace()}
            raise

    def _refuse_nan(self, scores: NDArray[np.float64]) -> None:
        if np.isnan(scores).any():
            raise damaged(self, "its factors or biases are not finite")

    def _check(self) -> None:
        if hasattr(self, "_user_lists") and not Lists(*self._user_lists).well_formed():
            raise damaged(self, "its users' lists are out of range")
        if hasattr(self, "item_ids_"):
            require_shapes(self, self.item_ids_.shape, item_counts=self._item_counts)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("_workspace", Workspace()).disown()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._workspace = Workspace()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.categorical = tags.input_tags.string = tags.input_tags.sparse = True
        return tags


def ranking_scores(
    model: Serving, X_test: Any, y_test: Any = None, *, n: int = 10, exclude_seen: bool = True
) -> dict[str, float]:
    """Judge a model's top-n lists by the pairs that were held out from it.

    Each user of `X_test` gets the list of `recommend`, and each of their distinct test items is relevant.
    An unknown user gets the best items overall, and an unknown item is a miss.

    Parameters
    ----------
    model : Recommender or MatrixFactorization
        A fitted model.
    X_test : frame, array or list of shape (n_pairs, 2), or sparse matrix
        User ids and item ids.
    y_test : array-like of shape (n_pairs,), optional
        Lets this function be the `scoring` of a search. A `Recommender` ignores the pairs whose strength is
        0. Ratings make no difference.
    n : int, default 10
        The length of the lists.
    exclude_seen : bool, default True
        If True, the lists leave out each user's own items, and test pairs that the model has seen are
        ignored. If False, repeats are in the lists and count as hits.

    Returns
    -------
    dict
        Three means over the users. "ndcg" sums 1 / log₂(1 + rank) over the hits, as a share of the best
        possible sum. "recall" is the hits over the relevant items, and "precision" the hits over n.
        "coverage" is the share of the model's items that are in any list.

    Examples
    --------
    >>> from fastls import Recommender, ranking_scores
    >>> X = [("Ann", "Up"), ("Bo", "Up"), ("Bo", "Cars"), ("Cy", "Jaws"), ("Cy", "Alien")]
    >>> ranking_scores(Recommender().fit(X), [("Ann", "Cars"), ("Ann", "Heat")], n=1)
    {'ndcg': 1.0, 'recall': 0.5, 'precision': 1.0, 'coverage': 0.25}
    """
    if not isinstance(model, Serving):
        raise TypeError(
            f"model must be a Recommender or a MatrixFactorization, not {type(model).__name__}: of a search, "
            "pass its best_estimator_"
        )
    return model._ranking_scores(X_test, y_test, as_count(n, "n"), as_flag(exclude_seen, "exclude_seen"))
