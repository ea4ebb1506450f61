"""The base of every estimator that recommends."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from fastls._inputs import as_count, as_flag, check_features, remember_features
from fastls._inputs._ratings import Pairs
from fastls._stored import Stored, damaged
from fastls.factorization.serving._change import Batch, Change
from fastls.factorization.serving._index import UNKNOWN, IdIndex, ids_at
from fastls.factorization.serving._lists import Lists
from fastls.factorization.serving._requests import as_query
from fastls.factorization.serving._top_n import Request, Scorer, in_batches
from fastls.factorization.serving._workspace import Workspace


class Serving(Stored):
    """Turns the caller's ids into rows, asks the trainer's `Scorer`, and turns its answer into ids.

    A fit sets the attributes below and calls `_start_serving`. A later change happens within `_changing`.
    """

    user_ids_: NDArray[Any]
    item_ids_: NDArray[Any]
    # The `Lists` of the users' items, as a plain tuple.
    _user_lists: tuple[Any, ...]

    def _scorer(self) -> Scorer:
        """The fitted model, once its arrays are seen to belong together."""
        raise NotImplementedError

    def recommend(
        self, users: Any, n: int = 10, *, exclude_seen: bool = True, items: Any = None
    ) -> tuple[NDArray[Any], NDArray[np.float64]]:
        """Find each user's best items. An unknown user gets the best items overall.

        Parameters
        ----------
        users : id or sequence of ids
            Pass ``model.user_ids_`` for all. The users × items matrix of scores is never formed.
        n : int, default 10
            Items for each user.
        exclude_seen : bool, default True
            Whether to leave out the items that the user has rated.
        items : sequence of ids, optional
            Choose only among these.

        Returns
        -------
        items, scores : ndarray of shape (len(users), n), or (n,) for one id
            Best first. Scores are unclipped predictions. If fewer than n items are left, the rest have the
            score −inf and an id that is no item's: −1 for integers if that is free, None for objects.
        """
        scorer, n, exclude_seen = self._scorer(), as_count(n, "n"), as_flag(exclude_seen, "exclude_seen")
        user_index, item_index = self._indexes()
        query, single = as_query(users, user_index, "users")
        rows = user_index.find(query.keys)[query.codes]
        ids, candidates = self.item_ids_, np.arange(len(self.item_ids_), dtype=np.int32)
        if items is not None:
            ids = as_query(items, item_index, "items")[0].keys
            candidates = item_index.find(ids)
            if UNKNOWN not in candidates:
                ids = self.item_ids_[candidates]
        seen = Lists(*self._user_lists).chosen(rows, (rows != UNKNOWN) & exclude_seen)
        places, scores = in_batches(scorer.best, rows, Request(seen, candidates, n), "user")
        self._refuse_nan(scores)
        found = ids_at(ids, places, self.item_ids_)
        return (found[0], scores[0]) if single else (found, scores)

    def similar_items(self, items: Any, n: int = 10) -> tuple[NDArray[Any], NDArray[np.float64]]:
        """Find the other items whose factors point most nearly the same way.

        Parameters
        ----------
        items : id or sequence of ids
            Items that the model knows.
        n : int, default 10
            Neighbours for each item.

        Returns
        -------
        items, cosines : ndarray of shape (len(items), n), or (n,) for one id
            Nearest first, and padded as in `recommend`.
        """
        scorer, index, n = self._scorer(), self._indexes()[1], as_count(n, "n")
        query, single = as_query(items, index, "items")
        rows = index.find(query.keys)
        if UNKNOWN in rows:
            raise ValueError(f"items has the unknown id {query.keys[rows == UNKNOWN].tolist()[0]!r:.60}")
        rows, own = rows[query.codes], np.arange(len(query.codes), dtype=np.int64)
        themselves = Lists(own, own + 1, rows, np.ones(len(rows), np.float32))
        request = Request(themselves, np.arange(len(self.item_ids_), dtype=np.int32), n)
        places, cosines = in_batches(scorer.nearest, rows, request, "item")
        found = ids_at(self.item_ids_, places, self.item_ids_)
        return (found[0], cosines[0]) if single else (found, cosines)

    def _require_fit(self) -> None:
        if not hasattr(self, "n_features_in_"):
            check_is_fitted(self, "n_features_in_")

    def _start_serving(self, names: tuple[str, ...] | None) -> None:
        self._workspace = Workspace()
        remember_features(self, 2, names)

    def _indexes(self) -> tuple[IdIndex, IdIndex]:
        return self._workspace.index("user", self.user_ids_), self._workspace.index("item", self.item_ids_)

    def _batches(self, pairs: Pairs) -> tuple[Batch, Batch]:
        """The users and the items of `pairs`, once its columns are seen to be the fitted ones."""
        check_features(pairs.header, 2, getattr(self, "feature_names_in_", None), type(self).__name__)
        users, items = self._indexes()
        return Batch(pairs.users, users.find(pairs.users.keys)), Batch(
            pairs.items, items.find(pairs.items.keys)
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
