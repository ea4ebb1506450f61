"""New ids and events for a fitted model."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls._inputs.keys._factors import Factor
from fastls._inputs.keys._vocabulary import UNKNOWN, in_one_type
from fastls.factorization.serving._lists import Codes, Floats, Lists, Offsets, Rows
from fastls.factorization.serving._workspace import Workspace


class Batch(NamedTuple):
    """One column of the new events: its ids, and the row of each of their keys in the model."""

    ids: Factor
    found: Codes


class Change:
    """Its cost follows the new events, not the model, so it writes in place and remembers how to undo that.

    Each of a model's arrays has a name, under which the workspace keeps room for it.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._overwritten: list[tuple[NDArray[Any], NDArray[Any], NDArray[Any]]] = []

    def undo(self) -> None:
        for array, rows, values in reversed(self._overwritten):
            array[rows] = values

    def written(self, name: str, array: NDArray[Any], rows: NDArray[Any], values: Any) -> NDArray[Any]:
        array = self._workspace.writable(name, array)
        self._overwritten.append((array, rows, array[rows]))
        array[rows] = values
        return array

    def extended(self, name: str, array: NDArray[Any], count: int, fill: Any = 0) -> NDArray[Any]:
        """The array with `count` more rows."""
        if count == 0:
            return array
        return self._workspace.appended(name, array, np.full((count, *array.shape[1:]), fill, array.dtype))

    def with_ids(self, noun: str, ids: NDArray[Any], batch: Batch) -> tuple[NDArray[Any], Rows]:
        """The ids with the new ones behind them, and the row of each of the batch's keys."""
        new = batch.found == UNKNOWN
        rows, count = batch.found.astype(np.intp), int(np.count_nonzero(new))
        if count:
            rows[new] = np.arange(len(ids), len(ids) + count)
            ids = self._workspace.appended(f"{noun} ids", *in_one_type(ids, batch.ids.labels[new]))
        return ids, rows

    def with_counts(self, counts: Offsets, n_items: int, rows: Rows, gains: NDArray[Any]) -> Offsets:
        """The counts of `n_items` items, once those of the distinct `rows` have grown."""
        counts = self.extended("item counts", counts, n_items - len(counts))
        return self.written("item counts", counts, rows, counts[rows] + gains)

    def with_empty_lists(self, noun: str, lists: Lists, count: int) -> Lists:
        return lists._replace(
            starts=self.extended(f"{noun} starts", lists.starts, count),
            ends=self.extended(f"{noun} ends", lists.ends, count),
        )

    def with_entries(
        self, noun: str, lists: Lists, rows: Rows, owners: NDArray[Any], others: Rows, values: Floats
    ) -> Lists:
        """Entry e is added to the list `rows[owners[e]]`. Each of `rows` gets at least one."""
        new = Lists.grouped(owners, others, values, len(rows))
        if (old := lists.chosen(rows)).lengths.any():
            new = old.joined(new)
        return self.with_lists(noun, lists, rows, new)

    def with_lists(self, noun: str, lists: Lists, rows: Rows, new: Lists) -> Lists:
        """The lists `rows` are replaced by `new`, which is written behind all others."""
        # Lists that move leave unused entries, which are dropped once they take half the room.
        if lists.chosen(rows).lengths.any() and len(lists.others) > 2 * lists.lengths.sum():
            lists = lists.packed()
        return Lists(
            self.written(f"{noun} starts", lists.starts, rows, new.starts + len(lists.others)),
            self.written(f"{noun} ends", lists.ends, rows, new.ends + len(lists.others)),
            self._workspace.appended(f"{noun} others", lists.others, new.others),
            self._workspace.appended(f"{noun} values", lists.values, new.values),
        )
