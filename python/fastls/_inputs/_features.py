"""Holds new rows to the columns that a model was fitted on."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastls._inputs._header import Header, header_of
from fastls._inputs._levels import with_fitted_levels
from fastls._inputs._table import Table, TakesLevels, as_table, header_of_table

# The most names that one line of a message lists.
_MOST_SHOWN = 5


def _listing(title: str, names: Sequence[str]) -> str:
    shown = [*names[:_MOST_SHOWN], "..."] if len(names) > _MOST_SHOWN else names
    return title + "\n" + "".join(f"- {name}\n" for name in shown) if names else ""


def check_features(
    table: Table, n_columns: int, names: Sequence[str] | None, owner: str, header: Header | None = None
) -> Table:
    """Require the columns of a model with these features, and return the table with its indicators."""
    fitted = header_of(n_columns, names, header)
    check_header(header_of_table(table), fitted, table.argument, owner)
    return with_fitted_levels(table, fitted)


def fitted_table(X: Any, fitted: Header, owner: str) -> Table:
    """New rows, perhaps none, for a model that has these columns."""
    table = as_table(X, "X", allow_empty=True, categorical=fitted.levels)
    return check_features(table, fitted.count, None, owner, fitted)


def check_header(given: Header, fitted: Header, argument: str, owner: str) -> None:
    """Require the fitted number and kinds of columns and, where both sides have labels, the same in order.

    The wording is scikit-learn's, which its estimator checks and its users' code match on.
    """
    if labels_differ(given, fitted):
        new, old = given.labels or (), fitted.labels or ()
        cause = _listing("Feature names unseen at fit time:", sorted(Counter(new) - Counter(old)))
        cause += _listing(
            "Feature names seen at fit time, yet now missing:", sorted(Counter(old) - Counter(new))
        )
        if not cause:
            moved = [f"{a} stands where {b} was" for a, b in zip(new, old, strict=True) if a != b]
            cause = _listing("Feature names must be in the same order as they were in fit.", moved)
        raise ValueError(f"The feature names should match those that were passed during fit.\n{cause}")
    if given.count != fitted.count:
        hint = ": a frame with the categorical columns themselves" * bool(fitted.levels)
        raise ValueError(
            f"{argument} has {given.count} features, but {owner} is expecting {fitted.count} features as "
            f"input{hint}"
        )
    for j in given.levels.keys() ^ fitted.levels.keys():
        now, then = ("categorical", "numbers") if j in given.levels else ("numeric", "categorical levels")
        raise ValueError(f"column {fitted.label(j)!r} of {argument} is {now}, but {owner} had {then} there")


def labels_differ(a: Header, b: Header) -> bool:
    """pandas's numbers for unlabelled columns count only against the same in another order."""
    if a.labels is None or b.labels is None or a.labels == b.labels:
        return False
    return not (a.numbered or b.numbered) or sorted(a.labels) == sorted(b.labels)


def estimator_table(X: Any, *, categorical: TakesLevels = False) -> Table:
    """X for an estimator, which must have two dimensions."""
    table = as_table(X, "X", categorical=categorical)
    if table.flat:
        raise ValueError(
            "X must have two dimensions, but it has one. Reshape your data with X.reshape(-1, 1) if it is "
            "one feature, or X.reshape(1, -1) if it is one row"
        )
    return table


def remember_features(
    estimator: Any, n_columns: int, names: Sequence[str] | None, header: Header | None = None
) -> None:
    """Set `n_features_in_` and `feature_names_in_` after a fit. They count the caller's columns."""
    columns, state = header_of(n_columns, names, header), vars(estimator)
    estimator.n_features_in_ = columns.count
    state.pop("feature_names_in_", None)
    state.pop("_header", None)
    if columns.names is not None:
        estimator.feature_names_in_ = np.array(columns.names, dtype=object)
    if header:
        state["_header"] = dict(vars(header))


def remembered_header(estimator: Any) -> Header:
    """The columns that `remember_features` recorded."""
    from sklearn.utils.validation import check_is_fitted

    state = vars(estimator)
    if "n_features_in_" not in state:
        check_is_fitted(estimator, "n_features_in_")
    if "_header" in state:
        return Header(**state["_header"])
    return header_of(estimator.n_features_in_, getattr(estimator, "feature_names_in_", None))


def estimator_features(estimator: Any, X: Any) -> Table:
    """X for a fitted estimator, held to its columns."""
    header = remembered_header(estimator)
    table = estimator_table(X, categorical=header.levels)
    return check_features(table, header.count, None, type(estimator).__name__, header)
