"""Holds new rows to the columns that a model was fitted on."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastls._inputs._table import Table, as_table

# The most names that one line of a message lists.
_LISTED = 5


def _listing(title: str, names: Sequence[str]) -> str:
    shown = [*names[:_LISTED], "..."] if len(names) > _LISTED else names
    return title + "\n" + "".join(f"- {name}\n" for name in shown) if names else ""


def check_features(table: Table, n_columns: int, names: Sequence[str] | None, owner: str) -> None:
    """Require the fitted number of columns and, where both sides have names, the same in the same order.

    The wording is scikit-learn's, which its estimator checks and its users' code match on.
    """
    if names is not None and table.names is not None and tuple(names) != table.names:
        given, fitted = Counter(table.names), Counter(names)
        cause = _listing("Feature names unseen at fit time:", sorted(given - fitted))
        cause += _listing("Feature names seen at fit time, yet now missing:", sorted(fitted - given))
        if not cause:
            pairs = zip(table.names, names, strict=True)
            moved = [f"{new} stands where {old} was" for new, old in pairs if new != old]
            cause = _listing("Feature names must be in the same order as they were in fit.", moved)
        raise ValueError(f"The feature names should match those that were passed during fit.\n{cause}")
    if table.n_columns != n_columns:
        raise ValueError(
            f"{table.argument} has {table.n_columns} features, but {owner} is expecting "
            f"{n_columns} features as input"
        )


def estimator_table(X: Any) -> Table:
    """X for an estimator, which must have two dimensions."""
    table = as_table(X, "X")
    if table.flat:
        raise ValueError(
            "X must have two dimensions, but it has one. Reshape your data with X.reshape(-1, 1) if it is "
            "one feature, or X.reshape(1, -1) if it is one row"
        )
    return table


def remember_features(estimator: Any, n_columns: int, names: Sequence[str] | None) -> None:
    """Set `n_features_in_` and `feature_names_in_`, once a fit has succeeded."""
    estimator.n_features_in_ = n_columns
    if names is None:
        vars(estimator).pop("feature_names_in_", None)
    else:
        estimator.feature_names_in_ = np.array(names, dtype=object)


def estimator_features(estimator: Any, X: Any) -> Table:
    """X for a fitted estimator, held to the columns that `remember_features` recorded."""
    from sklearn.utils.validation import check_is_fitted

    check_is_fitted(estimator, "n_features_in_")
    table = estimator_table(X)
    names = getattr(estimator, "feature_names_in_", None)
    check_features(table, estimator.n_features_in_, names, type(estimator).__name__)
    return table
