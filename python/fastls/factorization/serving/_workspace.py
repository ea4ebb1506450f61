"""What makes calls on a fitted model quick, and is rebuilt instead of stored."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs.keys._vocabulary import Vocabulary

# An array that outgrows its room moves to one this much larger, so that adding a row rarely copies the rest.
_GROWTH, _LEAST_SPARE_ROWS = 1.25, 64


class Ids(Vocabulary):
    """The model's users or items. `column` is the name that they had in X, if any."""

    def __init__(self, labels: NDArray[Any], name: str, column: str | None) -> None:
        super().__init__(labels, name)
        self.column = column


class Workspace:
    def __init__(self) -> None:
        self.cache: dict[str, Any] = {}
        self._indexes: dict[str, Ids] = {}
        self._rooms: dict[str, NDArray[Any]] = {}

    def index(self, noun: str, ids: NDArray[Any], column: str | None) -> Ids:
        index = self._indexes.get(noun)
        if index is None or index.labels is not ids:
            index = self._indexes[noun] = Ids(ids, noun, column)
        return index

    def appended(self, name: str, array: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
        """`array` and then `rows`, in memory that belongs to this model and so may be written to."""
        room, used, needed = self._rooms.get(name), len(array), len(array) + len(rows)
        if room is None or array.base is not room or len(room) < needed:
            _native.core.require_memory(_GROWTH * (array.nbytes + rows.nbytes), "the grown model")
            shape = (int(_GROWTH * needed) + _LEAST_SPARE_ROWS, *array.shape[1:])
            room = self._rooms[name] = np.empty(shape, array.dtype)
            room[:used] = array
        room[used:needed] = rows
        return room[:needed]

    def writable(self, name: str, array: NDArray[Any]) -> NDArray[Any]:
        owned = name in self._rooms and array.base is self._rooms[name]
        return array if owned else self.appended(name, array, array[:0])

    def disown(self) -> None:
        """A copy of the model may share its arrays from now on, so the next change must copy them."""
        self._rooms.clear()
