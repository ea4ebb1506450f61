"""Characteristics of a data set, by which tuning tells which earlier data sets are like it."""

from collections import Counter
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from fastls._inputs._frames import NotNumeric, read_column
from fastls.tune.space._dimensions import Array

# The moments come from an even sample of the table, so that they take milliseconds at any size.
MAX_ROWS = 2000
MAX_COLUMNS = 200


def meta_features(X: Any, y: Any = None) -> dict[str, float]:
    """Compute characteristics of a data set.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_rows, n_features)
        Missing cells and columns that are not numbers are counted, and left out of the moments.
    y : array of shape (n_rows,), optional
        Class labels. For any other target, or none, the class characteristics are 0.

    Returns
    -------
    dict
        Finite numbers, always under the same names: the table's size, the classes' balance, the kinds of
        column, and the columns' skewness, kurtosis and correlation (from at most 2,000 rows and 200
        columns, evenly spread).

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastls import tune
    >>> tune.meta_features(*load_iris(return_X_y=True))["n_classes"]
    3.0
    """
    (n_rows, n_features), columns = _sample(X)
    numeric = [values for values in map(_numbers, columns) if values is not None]
    found = {
        "log_n_rows": np.log(n_rows),
        "log_n_features": np.log(n_features),
        "log_rows_per_feature": np.log(n_rows / n_features),
        **_classes(y, n_rows),
        "non_numeric_share": 1 - len(numeric) / len(columns),
        **_moments(numeric),
    }
    return {name: float(value) for name, value in found.items()}


def _spread(count: int, limit: int) -> list[int]:
    return list(map(int, np.linspace(0, count - 1, min(count, limit))))


def _sample(X: Any) -> tuple[tuple[int, int], list[Any]]:
    """The shape of X, and a sample of it as columns."""
    table: Any = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(table, nw.DataFrame):
        table = sparse.csr_array(X) if sparse.issparse(X) else _array(X)
        table = table.reshape(-1, 1) if table.ndim == 1 else table
    if len(table.shape) < 2 or 0 in table.shape:
        raise ValueError(f"X must be a table with at least one row and one column, got shape {table.shape}")
    shape = table.shape[0], int(np.prod(table.shape[1:]))
    rows, columns = _spread(shape[0], MAX_ROWS), _spread(shape[1], MAX_COLUMNS)
    if isinstance(table, nw.DataFrame):
        return shape, [_frame_column(table[:, j][rows]) for j in columns]
    if sparse.issparse(table):
        return shape, list(table[rows][:, columns].toarray().T)
    return shape, [table[(rows, *np.unravel_index(j, table.shape[1:]))] for j in columns]


def _frame_column(series: Any) -> Any:
    """As numbers if it holds them, and otherwise as text. Categories always count as text."""
    if series.dtype == nw.Object:
        return np.fromiter(series.to_list(), dtype=object)
    try:
        column = None if series.dtype == nw.String else read_column(series.to_native(), "a column")
    except NotNumeric:
        column = None
    return column if isinstance(column, np.ndarray) else np.full(len(series), "")


def _array(values: Any) -> Any:
    if isinstance(values, list | tuple):
        return np.array(values, dtype=object)
    return np.asanyarray(values)


def _numbers(column: Any) -> Array | None:
    """The column with NaN in its missing cells, or None if it does not hold numbers."""
    if column.dtype.kind == "O":
        if any(isinstance(cell, str | bytes) for cell in column):
            return None
        column = np.fromiter((None if str(cell) == "<NA>" else cell for cell in column), dtype=object)
    elif column.dtype.kind not in "biuf":
        return None
    try:
        return np.asarray(np.ma.filled(column.astype(float), np.nan))
    except (TypeError, ValueError):
        return None


def _classes(y: Any, n_rows: int) -> dict[str, Any]:
    counts: Any = ()
    if y is not None and not sparse.issparse(y):
        labels = np.asarray(y)
        if labels.shape[:1] != (n_rows,):
            raise ValueError(f"y must have one entry for each of X's {n_rows} rows, got shape {labels.shape}")
        if labels.size == n_rows and labels.dtype.kind == "O":
            counts = np.array(list(Counter(map(str, labels.ravel())).values()))
        elif labels.size == n_rows and (labels.dtype.kind != "f" or np.all(labels == np.round(labels))):
            counts = np.unique(labels, return_counts=True)[1]
    # Whole numbers that hardly repeat are a regression target.
    classes = len(counts) > 0 and len(counts) <= max(20, np.sqrt(n_rows))
    shares = np.sort(counts) / n_rows if classes else np.ones(1)
    return {
        "n_classes": classes * len(shares),
        "class_entropy": (shares @ np.log(1 / shares)) / np.log(max(len(shares), 2)),
        "largest_class_share": classes * shares[-1],
        "smallest_class_share": classes * shares[0],
    }


def _moments(columns: list[Array]) -> dict[str, Any]:
    standard, n_binary = [], 0
    for column in columns:
        known = np.isfinite(column)
        values = column[known]
        n_distinct = len(np.unique(values))
        n_binary += n_distinct == 2
        if n_distinct > 1:
            values = values / np.abs(values).max()  # so that the squares cannot overflow
            scores = np.zeros(len(column))
            scores[known] = values - values.mean()
            standard.append(scores / np.sqrt(np.mean(scores**2)))
    Z = np.array(standard or [[0.0]])
    squares = Z * Z
    skewness = np.log1p(np.abs(np.mean(squares * Z, axis=1)))
    kurtosis = np.log(np.maximum(np.mean(squares * squares, axis=1), 1))
    correlation = Z @ Z.T / Z.shape[1]
    return {
        "missing_share": np.mean(~np.isfinite(columns)) if columns else 0,
        "binary_share": n_binary / max(len(columns), 1),
        "log_skewness_mean": skewness.mean(),
        "log_skewness_max": skewness.max(),
        "log_kurtosis_mean": kurtosis.mean(),
        "log_kurtosis_max": kurtosis.max(),
        "correlation_mean": np.abs(np.triu(correlation, 1)).sum() / max(len(Z) * (len(Z) - 1) / 2, 1),
        "first_component_share": np.linalg.eigvalsh(correlation)[-1] / len(Z),
    }
