"""Pairs of ids and their ratings, from frames, arrays, lists and sparse matrices."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls._inputs._ids import Ids, encode_ids
from fastls._inputs._rows import as_targets
from fastls._inputs._table import Table, check_finite, is_sparse
from fastls._warnings import warn

# Factors and scores are float32, which ends at 3e38.
_LARGEST_RATING = 1e30


class Pairs(NamedTuple):
    """The two columns of X. `names` are their labels, if both are text."""

    users: Ids
    items: Ids
    names: tuple[str, ...] | None

    @property
    def header(self) -> Table:
        """What `check_features` needs."""
        return Table("X", None, (len(self.users.codes), 2), self.names)


class Ratings(NamedTuple):
    """Finite ratings of any real type and stride, and their range."""

    pairs: Pairs
    values: NDArray[Any]
    lowest: float
    highest: float


def as_pairs(X: Any) -> Pairs:
    columns, labels = _columns(X)
    names = tuple(labels) if labels and all(isinstance(label, str) for label in labels) else None
    users = encode_ids(columns[0], "the user column of X")
    items = encode_ids(columns[1], "the item column of X")
    for keys in users.keys, items.keys:
        if keys.dtype.kind == "f" and np.abs(keys).max(initial=0) >= 2 ** (np.finfo(keys.dtype).nmant + 1):
            warn(
                f"X has ids too large for {keys.dtype} to tell apart, so different ids may have become one: "
                "pass them as integers or text"
            )
    return Pairs(users, items, names)


def as_ratings(X: Any, y: Any) -> Ratings:
    if is_sparse(X):
        pairs, values = _stored_entries(X, y)
    elif y is None:
        raise ValueError(
            "a fit requires y to be passed, but the target y is None: give X as two columns of ids and y as "
            "their ratings, or X as a sparse users × items matrix"
        )
    else:
        pairs = as_pairs(X)
        table = as_targets(y, len(pairs.users.codes))
        if table.n_columns != 1:
            raise ValueError(f"y must have one rating for each row, but it has {table.n_columns} columns")
        values = table.data[0] if type(table.data) is list else table.data.reshape(table.n_rows)
    if len(values) == 0:
        raise ValueError("X is empty: it has 0 ratings while a minimum of 1 is required")
    lowest, highest = float(values.min()), float(values.max())
    if not (lowest >= -_LARGEST_RATING and highest <= _LARGEST_RATING):
        row = int(np.argmin(np.abs(values.astype(np.float64)) <= _LARGEST_RATING))
        if y is None:
            user, item = (side.keys[side.codes[row]] for side in (pairs.users, pairs.items))
            place = f"X has {values[row]} at row {user}, column {item}"
        else:
            check_finite(table)
            place = f"y has {values[row]} at row {row}"
        raise ValueError(f"{place}: a rating must not be NaN, infinity or beyond ±{_LARGEST_RATING}")
    return Ratings(pairs, values, lowest, highest)


def _stored_entries(matrix: Any, y: Any) -> tuple[Pairs, NDArray[Any]]:
    if y is not None:
        raise ValueError("y must be None when X is a sparse matrix, whose stored entries are the ratings")
    if matrix.ndim != 2:
        raise ValueError(f"a sparse X must be users × items, but its shape is {matrix.shape}")
    entries = matrix.tocoo()
    users, items = (encode_ids(index, "X") for index in (entries.row, entries.col))
    return Pairs(users, items, None), as_targets(entries.data, len(entries.data)).data


def _not_two_columns(found: str) -> ValueError:
    return ValueError(f"X must have two columns, the user id and the item id, but {found}")


def _columns(X: Any) -> tuple[list[Any], list[Any]]:
    if is_sparse(X):
        raise TypeError("X must have two columns of ids here, not be sparse: only a fit takes a matrix")
    if not isinstance(X, (np.ndarray, list, tuple)):
        if (frame := _frame_columns(X)) is not None:
            if len(frame[0]) != 2:
                raise _not_two_columns(f"it has {len(frame[0])}")
            return frame
        if isinstance(X, (str, bytes, Mapping)) or not isinstance(X, Iterable):
            raise TypeError(f"X must be a frame, an array or a list of pairs, not {type(X).__name__}")
        X = np.asarray(X) if getattr(X, "ndim", 1) == 2 else list(X)
    if isinstance(X, np.ndarray):
        if X.ndim == 1 and len(X.dtype.names or ()) == 2:
            return [X[name] for name in X.dtype.names or ()], []
        if X.ndim != 2 or X.shape[1] != 2:
            raise _not_two_columns(f"its shape is {X.shape}")
        array = np.asarray(X) if isinstance(X, np.matrix) else X
        return [array[:, 0], array[:, 1]], []
    # Not through NumPy, which would turn the 7 of (7, "Up") into text.
    for row, pair in enumerate(X):
        if not isinstance(pair, (tuple, list, np.ndarray)) or len(pair) != 2:
            raise _not_two_columns(f"row {row} is {pair!r:.60}")
    return [[pair[0] for pair in X], [pair[1] for pair in X]], []


def _frame_columns(X: Any) -> tuple[list[Any], list[Any]] | None:
    import narwhals.stable.v2 as nw

    if nw.dependencies.is_pandas_dataframe(X):
        return [column for _, column in X.items()], list(X.columns)
    if type(X).__name__ == "RecordBatch":
        return list(X.columns), list(X.schema.names)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame: collect it first")
    if isinstance(frame, nw.DataFrame):
        return [column.to_native() for column in frame.iter_columns()], frame.columns
    return None
