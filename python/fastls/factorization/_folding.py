"""New ratings for a fitted model, by one ridge solve for each user or item that they concern."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs._ids import Ids
from fastls.factorization._blocks import Codes, Floats
from fastls.factorization._index import UNKNOWN, in_one_type
from fastls.factorization._side import Penalties, RatingLists, Side
from fastls.factorization._workspace import Workspace

# NumPy indexes fastest with these.
Rows: TypeAlias = NDArray[np.intp]


class Batch(NamedTuple):
    """One column of the new ratings: its ids, and the row of each of their keys in the model."""

    ids: Ids
    found: Codes


class FoldIn:
    """One change to a model. Its cost follows the new ratings, not the model, so it writes in place."""

    def __init__(self, workspace: Workspace, penalties: Penalties) -> None:
        self._workspace, self._penalties = workspace, penalties
        self._overwritten: list[tuple[NDArray[Any], NDArray[Any], NDArray[Any]]] = []

    def run(
        self, users: Side, items: Side, user_batch: Batch, item_batch: Batch, values: Floats
    ) -> tuple[Side, Side]:
        n_users, first_added = len(users.ids), items.first_listed
        users, raters = self._with_new_ids("user", users, user_batch)
        items, rated = self._with_new_ids("item", items, item_batch)
        user_rows, item_rows = raters[user_batch.ids.codes], rated[item_batch.ids.codes]
        users = self._with_ratings("user", users, raters, user_batch.ids.codes, item_rows, values)
        # The items of the fit stay fixed: moving one would shift every user's scores.
        if rated.max() < first_added:
            return self._solved("user", users, raters, items), items

        # A known user's rating of an item added since is spent on that item, or the user would explain away
        # what the item should learn.
        added = item_rows >= first_added
        moved = np.unique(user_rows[(user_rows >= n_users) | ~added])
        users = self._solved("user", users, moved, items)
        rated, owners = np.unique(item_rows[added], return_inverse=True)
        items = self._with_ratings("item", items, rated, owners, user_rows[added], values[added])
        items = self._solved("item", items, rated, users)
        return self._solved("user", users, np.intersect1d(moved, user_rows[added]), items), items

    def undo(self) -> None:
        for array, rows, values in reversed(self._overwritten):
            array[rows] = values

    def _written(self, name: str, array: NDArray[Any], rows: NDArray[Any], values: Any) -> NDArray[Any]:
        array = self._workspace.writable(name, array)
        self._overwritten.append((array, rows, array[rows]))
        array[rows] = values
        return array

    def _with_new_ids(self, noun: str, side: Side, batch: Batch) -> tuple[Side, Rows]:
        """The side with a row for each new id, and the row of each of the batch's keys."""
        new = batch.found == UNKNOWN
        rows, count = batch.found.astype(np.intp), int(np.count_nonzero(new))
        if count:
            rows[new] = np.arange(len(side.ids), len(side.ids) + count)
            factors = np.zeros((count, side.factors.shape[1]), np.float32)
            if noun == "item" and self._penalties.item_bias == np.inf:
                # Without biases, a new user who rates only new items could never leave zero.
                factors += side.factors.mean(axis=0)
            append, nothing = self._workspace.appended, np.zeros(count, np.int64)
            side = Side(
                append(f"{noun} ids", *in_one_type(side.ids, batch.ids.keys[new])),
                append(f"{noun} factors", side.factors, factors),
                append(f"{noun} biases", side.biases, nothing),
                side.lists._replace(
                    starts=append(f"{noun} starts", side.lists.starts, nothing),
                    ends=append(f"{noun} ends", side.lists.ends, nothing),
                ),
            )
        return side, rows

    def _with_ratings(
        self, noun: str, side: Side, rows: Rows, owners: NDArray[Any], others: Rows, values: Floats
    ) -> Side:
        """Rating r belongs to `rows[owners[r]]`. Each list that grows is written anew, behind all others."""
        lists, listed = side.lists, rows - side.first_listed
        old_counts = lists.ends[listed] - lists.starts[listed]
        if np.count_nonzero(old_counts):
            old = lists.packed(listed)
            owners = np.concatenate([np.arange(len(rows)).repeat(old_counts), owners])
            others, values = np.concatenate([old.others, others]), np.concatenate([old.values, values])
            # Lists that move leave gaps, which are closed once they take half the room.
            if len(lists.others) > 2 * (lists.ends - lists.starts).sum():
                lists = lists.packed(np.arange(len(lists.starts)))
        order, counts = owners.argsort(kind="stable"), np.bincount(owners)
        ends = len(lists.others) + counts.cumsum()
        lists = RatingLists(
            self._written(f"{noun} starts", lists.starts, listed, ends - counts),
            self._written(f"{noun} ends", lists.ends, listed, ends),
            self._workspace.appended(f"{noun} others", lists.others, others[order]),
            self._workspace.appended(f"{noun} values", lists.values, values[order]),
        )
        return Side(side.ids, side.factors, side.biases, lists)

    def _solved(self, noun: str, side: Side, rows: Rows, fixed: Side) -> Side:
        if len(rows) == 0:
            return side
        alpha, least, user_bias, item_bias = self._penalties
        lists, listed = side.lists, rows - side.first_listed
        factors, biases = _native.core.ridge_rows(
            lists.starts[listed],
            lists.ends[listed],
            lists.others,
            lists.values,
            fixed.factors,
            fixed.biases,
            alpha,
            least,
            user_bias if noun == "user" else item_bias,
        )
        if not (np.isfinite(factors).all() and np.isfinite(biases).all()):
            raise ValueError("y is on a scale too far from that of the fitted ratings")
        return side._replace(
            factors=self._written(f"{noun} factors", side.factors, rows, factors),
            biases=self._written(f"{noun} biases", side.biases, rows, biases),
        )
