"""The one target of an estimator: numbers, or class labels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from fastls._inputs._rows import as_targets, check_order
from fastls._inputs._table import Table, index_of
from fastls._output._warnings import warn


def single_target(y: Any, x: Table) -> Table:
    """One number for each row. A single column is taken with a warning, in scikit-learn's words."""
    table = as_targets(y, x)
    if table.n_columns != 1:
        raise ValueError(f"y must be one target, but it has {table.n_columns} columns: fit a model for each")
    if not table.flat:
        message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel() instead."
        warn(message, DataConversionWarning)
    return table


def class_labels(y: Any, x: Table) -> NDArray[Any]:
    """One label for each row, none of them missing."""
    if y is None:
        raise ValueError("a fit requires y to be passed, but the target y is None")
    n_rows = x.n_rows
    check_order(x.index, index_of(y), "y")
    labels: NDArray[Any] = column_or_1d(np.ma.getdata(y) if np.ma.isMaskedArray(y) else y, warn=True)
    if len(labels) != n_rows:
        raise ValueError(f"X has {n_rows} rows but y has {len(labels)}: inconsistent numbers of samples")
    missing = np.ma.getmaskarray(y).ravel() if np.ma.isMaskedArray(y) else np.zeros(n_rows, bool)
    if labels.dtype.kind == "f":
        missing = missing | ~np.isfinite(labels)
    elif labels.dtype.kind == "O":
        # pandas' NA is equal to nothing, and has no truth value either.
        missing = missing | [each is None or str(each == each) != "True" for each in labels]
    if missing.any():
        raise ValueError(
            f"y contains a missing value (NaN, null or masked) or infinity at row {missing.argmax()}"
        )
    check_classification_targets(labels)
    return labels
