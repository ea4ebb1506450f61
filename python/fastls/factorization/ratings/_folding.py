"""New ratings for a fitted model, by one ridge solve for each user or item that they concern."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls.factorization.ratings._side import Penalties, Side
from fastls.factorization.serving._change import Batch, Change
from fastls.factorization.serving._lists import Floats, Lists, Rows


def ridge_rows(noun: str, lists: Lists, fixed: Side, penalties: Penalties) -> tuple[Floats, Floats]:
    """The factors and biases of the users or items that have these lists."""
    bias_penalty = penalties.user_bias if noun == "user" else penalties.item_bias
    factors, biases = _native.core.ridge_rows(
        *lists, fixed.factors, fixed.biases, penalties.alpha, penalties.least, bias_penalty
    )
    if not (np.isfinite(factors).all() and np.isfinite(biases).all()):
        raise ValueError("the new ratings are on a scale too far from that of the fitted ratings")
    return factors, biases


class FoldIn:
    def __init__(self, change: Change, penalties: Penalties) -> None:
        self._change, self._penalties = change, penalties

    def run(
        self, users: Side, items: Side, user_batch: Batch, item_batch: Batch, values: Floats
    ) -> tuple[Side, Side, Rows]:
        """The users, the items, and the row of each of the batch's items."""
        n_users, first_added = len(users.ids), items.first_with_list
        users, raters = self._with_new_ids("user", users, user_batch)
        items, rated = self._with_new_ids("item", items, item_batch)
        user_rows, item_rows = raters[user_batch.ids.codes], rated[item_batch.ids.codes]
        users = self._with_ratings("user", users, raters, user_batch.ids.codes, item_rows, values)
        # The items of the fit stay fixed: moving one would shift every user's scores.
        if rated.max() < first_added:
            return self._solved("user", users, raters, items), items, rated

        # A known user's rating of an item added since is spent on that item, or the user would explain away
        # what the item should learn.
        added = item_rows >= first_added
        moved = np.unique(user_rows[(user_rows >= n_users) | ~added])
        users = self._solved("user", users, moved, items)
        later, owners = np.unique(item_rows[added], return_inverse=True)
        items = self._with_ratings("item", items, later, owners, user_rows[added], values[added])
        items = self._solved("item", items, later, users)
        return self._solved("user", users, np.intersect1d(moved, user_rows[added]), items), items, rated

    def _with_new_ids(self, noun: str, side: Side, batch: Batch) -> tuple[Side, Rows]:
        """The side with a row for each new id, and the row of each of the batch's keys."""
        ids, rows = self._change.with_ids(noun, side.ids, batch)
        if count := len(ids) - len(side.ids):
            # Without biases, a new user who rates only new items could never leave zero.
            unbiased = noun == "item" and self._penalties.item_bias == np.inf
            start = side.factors.mean(axis=0) if unbiased else 0
            side = Side(
                ids,
                self._change.extended(f"{noun} factors", side.factors, count, start),
                self._change.extended(f"{noun} biases", side.biases, count),
                self._change.with_empty_lists(noun, side.lists, count),
            )
        return side, rows

    def _with_ratings(
        self, noun: str, side: Side, rows: Rows, owners: NDArray[Any], others: Rows, values: Floats
    ) -> Side:
        """Rating r belongs to `rows[owners[r]]`."""
        lists = self._change.with_entries(
            noun, side.lists, rows - side.first_with_list, owners, others, values
        )
        return Side(side.ids, side.factors, side.biases, lists)

    def _solved(self, noun: str, side: Side, rows: Rows, fixed: Side) -> Side:
        if len(rows) == 0:
            return side
        factors, biases = ridge_rows(
            noun, side.lists.chosen(rows - side.first_with_list), fixed, self._penalties
        )
        return side._replace(
            factors=self._change.written(f"{noun} factors", side.factors, rows, factors),
            biases=self._change.written(f"{noun} biases", side.biases, rows, biases),
        )
