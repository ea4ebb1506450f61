"""Pairs of ids and their ratings or strengths, from frames, arrays, lists and sparse matrices."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls._inputs._rows import as_targets, check_order
from fastls._inputs._table import Table, as_table, check_finite, index_of, is_sparse
from fastls._inputs.keys._factors import Factor, as_ids, check_spelling

# Factors and scores are float32, which ends at 3e38.
_LARGEST_RATING = 1e30
_RANGE = f"a rating or strength must not be NaN, infinity or larger in size than {_LARGEST_RATING}"
# A smaller strength is raised to this, so that it stays an event in float32.
_LEAST_STRENGTH = float(np.finfo(np.float32).tiny)
_NEGATIVE = "a strength must not be negative, so leave out returns and dislikes"


class Pairs(NamedTuple):
    """The two columns of X. `names` are their labels, if both are text."""

    users: Factor
    items: Factor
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


def as_pairs(X: Any, argument: str = "X") -> Pairs:
    columns, labels = _columns(X, argument)
    names = tuple(labels) if labels and all(isinstance(label, str) for label in labels) else None
    users, items = (
        check_spelling(as_ids(column, what), what)
        for column, what in zip(
            columns, (f"the user column of {argument}", f"the item column of {argument}"), strict=True
        )
    )
    return Pairs(users, items, names)


def as_ratings(X: Any, y: Any, *, default: float | None = None) -> Ratings:
    """There may be none. Pairs that come without y have the `default` rating, if there is one."""
    if is_sparse(X):
        pairs, values = _stored_entries(X, y)
    else:
        pairs = as_pairs(X)
        count = len(pairs.users.codes)
        if count == 0 and (y is None or np.size(y) == 0):
            values = np.empty(0)
        elif y is not None:
            check_order(index_of(X), index_of(y), "y")
            values = as_values(y, "y", count)
        elif default is not None:
            values = np.broadcast_to(np.float32(default), count)
        else:
            raise ValueError(
                "a fit requires y to be passed, but the target y is None: give X as two columns of ids and y "
                "as their ratings, or X as a sparse matrix of users by items. For pairs without ratings, use "
                "fastls.Recommender"
            )
    if len(values) == 0:
        return Ratings(pairs, values, np.inf, -np.inf)
    ratings = Ratings(pairs, values, float(values.min()), float(values.max()))
    if not (ratings.lowest >= -_LARGEST_RATING and ratings.highest <= _LARGEST_RATING):
        raise ValueError(f"{_cell(ratings, _out_of_range(values), y)}: {_RANGE}")
    return ratings


def as_events(X: Any, y: Any) -> Ratings:
    """The values are strengths: at least 0, and 1 unless they are given."""
    events = as_ratings(X, y, default=1)
    if events.lowest < 0:
        raise ValueError(f"{_cell(events, int(np.argmax(events.values < 0)), y)}: {_NEGATIVE}")
    if 0 < events.highest < 1 / _LARGEST_RATING and events.values[events.values > 0].min() < events.highest:
        raise ValueError(f"all strengths are below {1 / _LARGEST_RATING}: scale them up")
    return events if events.lowest >= _LEAST_STRENGTH else events._replace(values=as_strengths(events.values))


def as_strengths(values: NDArray[Any]) -> NDArray[np.float32]:
    if values.min(initial=0) < 0:
        raise ValueError(f"history has the strength {values.min()}: {_NEGATIVE}")
    return np.maximum(values.astype(np.float32), np.float32(_LEAST_STRENGTH) * (values > 0))


def require_some(ratings: Ratings) -> Ratings:
    if len(ratings.values) == 0:
        raise ValueError("X is empty: it has 0 pairs while a minimum of 1 is required")
    return ratings


def as_values(values: Any, argument: str, count: int | None = None) -> NDArray[Any]:
    """One rating or strength for each row, of any real type and stride."""
    try:
        table = as_table(values, argument, allow_empty=True) if count is None else as_targets(values, count)
    except ValueError:
        _name_text(values, argument)
        raise
    if table.n_columns != 1:
        raise ValueError(
            f"{argument} must have one rating for each row, but it has {table.n_columns} columns"
        )
    column: NDArray[Any] = table.data[0] if type(table.data) is list else table.data.reshape(table.n_rows)
    if not (
        -_LARGEST_RATING <= float(column.min(initial=0)) <= float(column.max(initial=0)) <= _LARGEST_RATING
    ):
        check_finite(table)
        row = _out_of_range(column)
        raise ValueError(f"{argument} has {column[row]} at row {row}: {_RANGE}")
    return column


def _name_text(values: Any, argument: str) -> None:
    """One cell such as "n/a" makes a CSV reader take the whole column for text. Name that one."""
    for row, cell in enumerate(np.asarray(values, dtype=object).ravel()):
        if isinstance(cell, (str, bytes)):
            try:
                if np.isfinite(float(cell)):
                    continue
            except ValueError:
                pass
            raise ValueError(
                f"{argument} has the text {cell!r:.60} at row {row}: it must be a number"
            ) from None


def _out_of_range(values: NDArray[Any]) -> int:
    return int(np.argmin(np.abs(values.astype(np.float64)) <= _LARGEST_RATING))


def _cell(ratings: Ratings, row: int, y: Any) -> str:
    if y is not None:
        return f"y has {ratings.values[row]} at row {row}"
    user, item = (side.labels[side.codes[row]] for side in (ratings.pairs.users, ratings.pairs.items))
    return f"X has {ratings.values[row]} at row {user}, column {item}"


def _stored_entries(matrix: Any, y: Any) -> tuple[Pairs, NDArray[Any]]:
    if y is not None:
        raise ValueError("y must be None when X is a sparse matrix, whose stored entries are the ratings")
    if matrix.ndim != 2:
        raise ValueError(f"a sparse X must be users by items, but its shape is {matrix.shape}")
    entries = matrix.tocoo()
    users, items = (as_ids(index, "X") for index in (entries.row, entries.col))
    return Pairs(users, items, None), as_targets(entries.data, len(entries.data)).data


def _not_two_columns(argument: str, found: str) -> ValueError:
    return ValueError(f"{argument} must have two columns, the user id and the item id, but {found}")


def _columns(X: Any, argument: str) -> tuple[list[Any], list[Any]]:
    if is_sparse(X):
        raise TypeError("X must have two columns of ids here, not be sparse: only a fit takes a matrix")
    if not isinstance(X, (np.ndarray, list, tuple)):
        from fastls._inputs._frames import as_frame

        if (frame := as_frame(X, argument)) is not None and not frame.flat:
            if not frame.columns and len(X) == 0:
                return [[], []], []
            if len(frame.columns) != 2:
                raise _not_two_columns(argument, f"it has {len(frame.columns)}")
            return frame.columns, frame.labels
        if isinstance(X, (str, bytes, Mapping)) or not isinstance(X, Iterable):
            raise TypeError(
                f"{argument} must be a frame, an array or a list of pairs, not {type(X).__name__}"
            )
        X = np.asarray(X) if getattr(X, "ndim", 1) == 2 else list(X)
    if isinstance(X, np.ndarray):
        if X.ndim == 1 and len(X.dtype.names or ()) == 2:
            return [X[name] for name in X.dtype.names or ()], []
        if X.shape == (0,):
            return [X, X], []
        if X.ndim != 2 or X.shape[1] != 2:
            raise _not_two_columns(argument, f"its shape is {X.shape}")
        array = np.asarray(X) if isinstance(X, np.matrix) else X
        return [array[:, 0], array[:, 1]], []
    # Not through NumPy, which would turn the 7 of (7, "Up") into text.
    for row, pair in enumerate(X):
        if not isinstance(pair, (tuple, list, np.ndarray)) or len(pair) != 2:
            raise _not_two_columns(argument, f"row {row} is {pair!r:.60}")
    return [[pair[0] for pair in X], [pair[1] for pair in X]], []
