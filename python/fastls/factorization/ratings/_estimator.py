"""The scikit-learn estimator."""

from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator

from fastls._inputs import as_flag, is_sparse
from fastls._inputs._scoring import RegressorMixin
from fastls._inputs.keys._ratings import as_pairs, as_ratings
from fastls._inputs.keys._vocabulary import UNKNOWN
from fastls._stored import State, damaged
from fastls.factorization.ratings._folding import FoldIn
from fastls.factorization.ratings._gibbs import Spread
from fastls.factorization.ratings._recipe import as_recipe
from fastls.factorization.ratings._scorer import RatingScorer
from fastls.factorization.ratings._side import Penalties, Side, sorted_by_id
from fastls.factorization.ratings._training import train
from fastls.factorization.serving._lists import Lists
from fastls.factorization.serving._serving import Serving


class MatrixFactorization(Serving, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts user u's rating of item i as mean + b_u + b_i + q_u·p_i.

    To choose which items to show, and for clicks or purchases, `Recommender` is the better model.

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
    solver : {"sgd", "als", "gibbs"}, default "sgd"
        Stochastic gradient descent, alternating least squares, or Gibbs sampling of the Bayesian model. That
        is slower and more accurate: it learns its own priors in place of `alpha`, uses who rated what, and
        gives each prediction a spread. Its epochs are sweeps, 100 by default.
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

    _format = 3

    def __init__(
        self,
        n_factors: int = 64,
        *,
        alpha: float | Literal["auto"] = "auto",
        learning_rate: float | Literal["auto"] = "auto",
        n_epochs: int | Literal["auto"] = "auto",
        solver: Literal["sgd", "als", "gibbs"] = "sgd",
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
        self._item_counts = users.lists.occurrences(len(items.ids))
        self.intercept_ = trained.units.centre
        self.loss_curve_ = trained.loss_curve
        self.alpha_, self.n_epochs_ = trained.schedule.alpha, trained.schedule.n_epochs
        self._mean, self._penalties = trained.units.mean, tuple(trained.penalties)
        self._spread: Any = trained.spread and tuple(trained.spread)
        self._start_serving(trained.names)
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add ratings, users and items without retraining. On an unfitted model this is `fit`.

        The items of the last `fit` stay as they are. Each user who is new or rates one of them gets a ridge
        solve on all their ratings, old and new. So does each item that came since and is rated now.

        Parameters
        ----------
        X, y
            The new ratings only, as in `fit`. With none, nothing happens.
        """
        X = list(X) if isinstance(X, Iterator) else X
        ratings = as_ratings(X, y)
        if len(ratings.values) == 0:
            return self
        if not hasattr(self, "n_features_in_"):
            return self.fit(X, y)
        sides = self._sides()
        batches = self._batches(ratings.pairs)
        values = np.subtract(ratings.values, self.intercept_, dtype=np.float64).astype(np.float32)
        limits = min(self._limits[0], ratings.lowest), max(self._limits[1], ratings.highest)
        with self._changing() as change:
            users, items, rated = FoldIn(change, Penalties(*self._penalties)).run(*sides, *batches, values)
            self._keep(users, items, limits)
            gains = np.bincount(ratings.pairs.items.codes)
            self._item_counts = change.with_counts(self._item_counts, len(items.ids), rated, gains)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict ratings. With an unknown user or item, that is the mean plus the known side's bias.

        Parameters
        ----------
        X : frame, array or list of shape (n_pairs, 2)
            User ids and item ids.
        return_std : bool, default False
            Whether to return each rating's standard deviation too, after ``solver="gibbs"``. It includes the
            user's noise, so about 90% of ratings lie within 1.645 of them.
        """
        scorer, batches = self._scorer(), self._batches(as_pairs(X))
        rows, columns = (batch.found[batch.ids.codes] for batch in batches)
        scores = scorer.pairs(rows, columns)
        if not scorer.biased:
            scores[(rows == UNKNOWN) | (columns == UNKNOWN)] = self._mean
        self._refuse_nan(scores)
        if as_flag(self.clip, "clip"):
            scores.clip(*self._limits, out=scores)
        if not as_flag(return_std, "return_std"):
            return scores
        if self._spread is None:
            raise ValueError("return_std needs a model that was fitted with solver='gibbs'")
        counts = (
            scorer.users.lists.chosen(rows).lengths * (rows != UNKNOWN),
            self._item_counts[columns] * (columns != UNKNOWN),
        )
        deviations = Spread(*self._spread).deviations(rows, counts)
        self._refuse_nan(deviations)
        return scores, deviations

    def _scorer(self) -> RatingScorer:
        return RatingScorer(*self._sides(), self.intercept_, Penalties(*self._penalties), self._limits[1])

    def _sides(self) -> tuple[Side, Side]:
        self._require_fit()
        users = Side(self.user_ids_, self.user_factors_, self.user_biases_, Lists(*self._user_lists))
        items = Side(self.item_ids_, self.item_factors_, self.item_biases_, Lists(*self._item_lists))
        if not (
            users.well_shaped()
            and items.well_shaped()
            and users.first_with_list == 0 <= items.first_with_list
        ):
            raise damaged(self, "its ids, factors, biases and lists of ratings differ in shape")
        return users, items

    @classmethod
    def _upgrade(cls, state: State, found: int) -> State:
        if found < 2 and "_user_lists" in state:
            lists = Lists(*state["_user_lists"])
            if lists.well_formed():
                state["_item_counts"] = lists.packed().occurrences(len(state["item_ids_"]))
        return state | {"_spread": None} if found < 3 and "_user_lists" in state else state

    def _check(self) -> None:
        super()._check()
        if hasattr(self, "_item_lists") and not Lists(*self._item_lists).well_formed():
            raise damaged(self, "its lists of ratings are out of range")
        if getattr(self, "_spread", None) and (np.ndim(noise := self._spread[0]) != 1 or len(noise) == 0):
            raise damaged(self, "it has lost its users' noise")

    def _keep(self, users: Side, items: Side, limits: tuple[float, float]) -> None:
        self.user_ids_, self.user_factors_, self.user_biases_ = users.ids, users.factors, users.biases
        self.item_ids_, self.item_factors_, self.item_biases_ = items.ids, items.factors, items.biases
        self._user_lists = tuple(users.lists)
        self._item_lists: tuple[Any, ...] = tuple(items.lists)
        self._limits = limits
