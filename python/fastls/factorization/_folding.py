"""New ratings for a fitted model, by one ridge solve for each user or item that they concern."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs._ids import Ids
from fastls.factorization._blocks import Codes, Floats
from fastls.factorization._index import UNKNOWN, in_one_type
from fastls.factorization._side import Penalties, RatingLists, Side
from fastls.factorization._workspace import Workspace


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
        users, user_rows = self._with_new_ids("user", users, user_batch)
        items, item_rows = self._with_new_ids("item", items, item_batch)
        users = self._with_ratings("user", users, user_rows, item_rows, values)

        # The items of the fit stay fixed: moving one would shift every user's scores. A known user's rating
        # of an item added since is spent on that item, or the user would explain away what it should learn.
        added = item_rows >= first_added
        moved = np.unique(user_rows[(user_rows >= n_users) | ~added])
        users = self._solved("user", users, moved, items)
        if added.any():
            items = self._with_ratings("item", items, item_rows[added], user_rows[added], values[added])
            items = self._solved("item", items, np.unique(item_rows[added]), users)
            users = self._solved("user", users, np.intersect1d(moved, user_rows[added]), items)
        return users, items

    def undo(self) -> None:
        for array, rows, values in reversed(self._overwritten):
            array[rows] = values

    def _written(self, name: str, array: NDArray[Any], rows: NDArray[Any], values: Any) -> NDArray[Any]:
        array = self._workspace.appended(name, array, array[:0])
        self._overwritten.append((array, rows, array[rows]))
        array[rows] = values
        return array

    def _with_new_ids(self, noun: str, side: Side, batch: Batch) -> tuple[Side, Codes]:
        """The side with a row for each new id, and the row of each rating."""
        new = batch.found == UNKNOWN
        rows, count = batch.found.copy(), int(np.count_nonzero(new))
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
        return side, rows[batch.ids.codes]

    def _with_ratings(self, noun: str, side: Side, rows: Codes, others: Codes, values: Floats) -> Side:
        """Each list that grows is written anew, behind all others."""
        lists, owners = side.lists, rows - side.first_listed
        touched = np.unique(owners)
        old = lists.packed(touched)
        # Lists that move leave gaps, which are closed once they take half the room.
        if len(old.others) and len(lists.others) > 2 * (lists.ends - lists.starts).sum():
            lists = lists.packed(np.arange(len(lists.starts)))
        owners = np.concatenate([touched.repeat(old.ends - old.starts), owners])
        order = owners.argsort(kind="stable")
        owners, first = owners[order], len(lists.others)
        append = self._workspace.appended
        lists = RatingLists(
            self._written(f"{noun} starts", lists.starts, touched, first + owners.searchsorted(touched)),
            self._written(f"{noun} ends", lists.ends, touched, first + owners.searchsorted(touched, "right")),
            append(f"{noun} others", lists.others, np.concatenate([old.others, others])[order]),
            append(f"{noun} values", lists.values, np.concatenate([old.values, values])[order]),
        )
        return side._replace(lists=lists)

    def _solved(self, noun: str, side: Side, rows: Codes, fixed: Side) -> Side:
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
