"""The scikit-learn estimator."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from fastls import _native
from fastls._inputs import as_count, as_flag, check_features, is_sparse, remember_features
from fastls._inputs._ratings import Pairs, as_pairs, as_ratings
from fastls._stored import Stored, damaged
from fastls.factorization._folding import Batch, FoldIn
from fastls.factorization._index import UNKNOWN, IdIndex, ids_at
from fastls.factorization._ranking import as_query, best_items, nearest_items
from fastls.factorization._recipe import as_recipe
from fastls.factorization._side import Penalties, RatingLists, Side, sorted_by_id
from fastls.factorization._training import train
from fastls.factorization._workspace import Workspace


class MatrixFactorization(Stored, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts user u's rating of item i as mean + b_u + b_i + q_u·p_i.

    A fit minimises the sum over ratings of e² + alpha·(‖q_u‖² + ‖p_i‖²), on ratings scaled to unit
    variance. The biases have a ridge penalty of their own, which is estimated from the ratings.

    Parameters
    ----------
    n_factors : int, default 64
        The length of q_u and p_i. With 0 the model has biases only.
    alpha : float or "auto", default "auto"
        The penalty. "auto" lowers it during training, as far as held-out ratings gain from that.
    learning_rate : float or "auto", default "auto"
        The step of SGD, which falls towards zero over the last third of the epochs. ALS has none.
    n_epochs : int or "auto", default "auto"
        Passes over the ratings. "auto" stops where the error on held-out ratings is lowest. If this or
        `alpha` is "auto", the model is trained twice: without a tenth of the ratings, then on all.
    solver : {"sgd", "als"}, default "sgd"
        Stochastic gradient descent, or alternating least squares.
    biases : bool, default True
        If False, the model is the plain product q_u·p_i.
    clip : bool, default True
        Whether `predict` keeps within the range of the training ratings.
    random_state : int, Generator, RandomState or None, default None
        With an integer, a fit gives the same bits on any number of threads.

    Attributes
    ----------
    user_ids_, item_ids_ : ndarray
        The id of each row of the arrays below: in order of first appearance, or rising for a sparse matrix.
    user_factors_, item_factors_ : float32 ndarray of shape (n_ids, n_factors)
    user_biases_, item_biases_ : float32 ndarray of shape (n_ids,)
    intercept_ : float
        The mean rating, or 0 without biases. These seven give a prediction in the ratings' own units.
    loss_curve_ : list of float
        The root mean squared error on the training ratings in each epoch.
    alpha_, n_epochs_ : float, int
        The last epoch's penalty, and the number of epochs.

    Examples
    --------
    >>> from fastls import MatrixFactorization
    >>> X = [("Ann", "Up"), ("Ann", "Jaws"), ("Bo", "Up"), ("Bo", "Cars"), ("Bo", "Alien"), ("Cy", "Jaws")]
    >>> model = MatrixFactorization(random_state=0).fit(X, [5, 2, 5, 5, 1, 3])
    >>> items, scores = model.recommend("Ann", n=2)
    >>> items.tolist()
    ['Cars', 'Alien']
    """

    __module__ = "fastls"

    def __init__(
        self,
        n_factors: int = 64,
        *,
        alpha: float | Literal["auto"] = "auto",
        learning_rate: float | Literal["auto"] = "auto",
        n_epochs: int | Literal["auto"] = "auto",
        solver: Literal["sgd", "als"] = "sgd",
        biases: bool = True,
        clip: bool = True,
        random_state: Any = None,
    ) -> None:
        self.n_factors = n_factors
        self.alpha = alpha
        self.learning_rate = learning_rate
        self.n_epochs = n_epochs
        self.solver = solver
        self.biases = biases
        self.clip = clip
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train from scratch. If a pair occurs twice, both ratings count.

        Parameters
        ----------
        X : frame, array or list of shape (n_ratings, 2), or sparse matrix of shape (n_users, n_items)
            User ids and item ids, of any hashable kind. In a sparse matrix the ids are the row and column
            numbers, and every stored entry is a rating, even a zero.
        y : array-like of shape (n_ratings,)
            The ratings. None for a sparse matrix.
        """
        trained = train(X, y, as_recipe(self))
        users, items = sorted_by_id(*trained.sides) if is_sparse(X) else trained.sides
        self._keep(users, items, trained.limits)
        self.intercept_ = trained.units.centre
        self.loss_curve_ = trained.loss_curve
        self.alpha_, self.n_epochs_ = trained.schedule.alpha, trained.schedule.n_epochs
        self._mean, self._penalties = trained.units.mean, tuple(trained.penalties)
        self._workspace = Workspace()
        remember_features(self, 2, trained.names)
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add ratings, users and items without retraining. On an unfitted model this is `fit`.

        The items of the last `fit` stay as they are. Each user who is new or rates one of them gets a ridge
        solve on all their ratings, old and new. So does each item that came since and is rated now.

        Parameters
        ----------
        X, y
            The new ratings only, as in `fit`.
        """
        if not hasattr(self, "n_features_in_"):
            return self.fit(X, y)
        sides, ratings = self._sides(), as_ratings(X, y)
        indexes = self._indexes(ratings.pairs)
        user_batch = Batch(ratings.pairs.users, indexes[0].find(ratings.pairs.users.keys))
        item_batch = Batch(ratings.pairs.items, indexes[1].find(ratings.pairs.items.keys))
        values = np.subtract(ratings.values, self.intercept_, dtype=np.float64).astype(np.float32)
        limits = min(self._limits[0], ratings.lowest), max(self._limits[1], ratings.highest)
        fold_in = FoldIn(self._workspace, Penalties(*self._penalties))
        before = dict(vars(self))
        try:
            users, items = fold_in.run(*sides, user_batch, item_batch, values)
            self._keep(users, items, limits)
            indexes[0].extend(users.ids)
            indexes[1].extend(items.ids)
        except BaseException:
            fold_in.undo()
            self.__dict__ = {**before, "_workspace": Workspace()}
            raise
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Predict ratings. With an unknown user or item, that is the mean plus the known side's bias.

        Parameters
        ----------
        X : frame, array or list of shape (n_pairs, 2)
            User ids and item ids.
        """
        users, items = self._sides()
        pairs = as_pairs(X)
        user_index, item_index = self._indexes(pairs)
        rows = user_index.find(pairs.users.keys)[pairs.users.codes]
        columns = item_index.find(pairs.items.keys)[pairs.items.codes]
        scores = _native.core.score_pairs(
            users.factors, users.biases, items.factors, items.biases, rows, columns
        )
        scores += self._user_levels(rows)
        if not self._biased:
            scores[(rows == UNKNOWN) | (columns == UNKNOWN)] = self._mean
        self._refuse_nan(scores)
        return scores.clip(*self._limits, out=scores) if as_flag(self.clip, "clip") else scores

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
        user_side, item_side = self._sides()
        n, exclude_seen = as_count(n, "n"), as_flag(exclude_seen, "exclude_seen")
        user_index, item_index = self._indexes()
        query, single = as_query(users, user_index, "users")
        rows = user_index.find(query.keys)[query.codes]
        ids, candidates = item_side.ids, np.arange(len(item_side.ids), dtype=np.int32)
        if items is not None:
            ids = as_query(items, item_index, "items")[0].keys
            candidates = item_index.find(ids)
            if UNKNOWN not in candidates:
                ids = item_side.ids[candidates]
        stranger = np.zeros(user_side.factors.shape[1:], np.float32)
        if not self._biased and UNKNOWN in rows:
            stranger = user_side.factors.mean(axis=0)
        places, scores = best_items(
            user_side, item_side, rows, candidates, n, stranger=stranger, exclude_seen=exclude_seen
        )
        scores += self._user_levels(rows)[:, None]
        self._refuse_nan(scores)
        found = ids_at(ids, places, item_side.ids)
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
        side, index, n = self._sides()[1], self._indexes()[1], as_count(n, "n")
        if side.factors.shape[1] == 0:
            raise ValueError("similar_items compares factors, and this model was fitted with n_factors=0")
        query, single = as_query(items, index, "items")
        rows = index.find(query.keys)
        if UNKNOWN in rows:
            raise ValueError(f"items has the unknown id {query.keys[rows == UNKNOWN].tolist()[0]!r:.60}")
        places, cosines = nearest_items(side.factors, rows[query.codes], n)
        found = ids_at(side.ids, places, side.ids)
        return (found[0], cosines[0]) if single else (found, cosines)

    @property
    def _biased(self) -> bool:
        return Penalties(*self._penalties).user_bias < np.inf

    def _user_levels(self, rows: NDArray[np.int32]) -> NDArray[np.float64]:
        biases = np.where(rows == UNKNOWN, 0, self.user_biases_[rows])
        return np.add(biases, self.intercept_, dtype=np.float64)

    def _sides(self) -> tuple[Side, Side]:
        if not hasattr(self, "n_features_in_"):
            check_is_fitted(self, "n_features_in_")
        users = Side(self.user_ids_, self.user_factors_, self.user_biases_, RatingLists(*self._user_lists))
        items = Side(self.item_ids_, self.item_factors_, self.item_biases_, RatingLists(*self._item_lists))
        if not (
            users.well_shaped() and items.well_shaped() and users.first_listed == 0 <= items.first_listed
        ):
            raise damaged(self, "its ids, factors, biases and lists of ratings differ in shape")
        return users, items

    def _check(self) -> None:
        for name in vars(self).keys() & {"_user_lists", "_item_lists"}:
            if not RatingLists(*getattr(self, name)).well_formed():
                raise damaged(self, "its lists of ratings are out of range")

    def _refuse_nan(self, scores: NDArray[np.float64]) -> None:
        if np.isnan(scores).any():
            raise damaged(self, "its factors or biases are not finite")

    def _keep(self, users: Side, items: Side, limits: tuple[float, float]) -> None:
        self.user_ids_, self.user_factors_, self.user_biases_ = users.ids, users.factors, users.biases
        self.item_ids_, self.item_factors_, self.item_biases_ = items.ids, items.factors, items.biases
        self._user_lists: tuple[Any, ...] = tuple(users.lists)
        self._item_lists: tuple[Any, ...] = tuple(items.lists)
        self._limits = limits

    def _indexes(self, pairs: Pairs | None = None) -> tuple[IdIndex, IdIndex]:
        """The users' and the items' rows, once the columns of `pairs` are seen to be the fitted ones."""
        if pairs is not None:
            check_features(pairs.header, 2, getattr(self, "feature_names_in_", None), type(self).__name__)
        return self._workspace.index("user", self.user_ids_), self._workspace.index("item", self.item_ids_)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("_workspace", Workspace()).disown()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._workspace = Workspace()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = tags.input_tags.sparse = True
        return tags
