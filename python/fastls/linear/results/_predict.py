"""Fitted values of a linear model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs import Doubles, Header, Table, check_finite
from fastls._inputs._features import check_header
from fastls._inputs._levels import describe_unseen, relevelled
from fastls._inputs._table import check_no_infinity, header_of_table
from fastls._output._warnings import warn
from fastls.linear.inference._kinds import Classical

# Dependent columns may differ by this share of their size, which is well above the rounding of float32.
_DEPARTURE = 1e-5


def fitted_values(x: Table, coef: Any, intercept: Any) -> NDArray[np.float64]:
    """X · coef + intercept, where `coef` is features, or features × targets."""
    coef = np.asarray(coef, dtype=np.float64)
    matrix = coef.reshape(-1, 1) if coef.ndim < 2 else coef
    intercepts = np.full(matrix.shape[1], intercept, dtype=np.float64)
    try:
        values = _native.core.predict(x.data, matrix, intercepts)
    except _native.core.NotFinite:
        check_finite(x)
        raise ValueError(
            "a prediction is not finite: X or the coefficients are too large for float64"
        ) from None
    return values[:, 0] if coef.ndim == 1 else values


def values_by_row(
    x: Table, coef: Any, intercept: Any, fits: NDArray[np.int64], allow_missing: bool
) -> NDArray[np.float64]:
    """Row i by the fit `fits[i]` of a stack, or NaN if that is negative. `allow_missing` admits NaN in X."""
    matrices = coef[..., None] if coef.ndim == 2 else coef
    try:
        values = _native.core.predict_rows(
            x.data, matrices, intercept.reshape(matrices.shape[::2]), fits, allow_missing
        )
    except _native.core.NotFinite:
        (check_no_infinity if allow_missing else check_finite)(x)
        raise
    return values[:, 0] if coef.ndim == 2 else values


def with_unseen_rows(
    x: Table, fitted: Header, owner: str, outcome: str
) -> tuple[Table, dict[int, NDArray[np.bool_]]]:
    """The rows with a model's indicators and, by column, those whose level it did not see.

    A warning names the levels, and ends with `outcome`.
    """
    given, unseen = header_of_table(x), {}
    check_header(given, fitted, x.argument, owner)
    for j, levels in given.levels.items():
        if levels == fitted.levels[j] or (known := set(fitted.levels[j])).issuperset(levels):
            continue
        codes, places, _ = x.data[j]
        numbers = np.append(places, [-1])[codes]
        if (rows := np.array([*(level not in known for level in levels), False])[numbers]).any():
            unseen[j], names = rows, [levels[k] for k in np.unique(numbers[rows]).tolist()]
            warn(f"{describe_unseen(given.label(j), x.argument, names)}, {outcome}")
    return relevelled(x, fitted) if given.levels else x, unseen


def estimated_values(
    x: Table, coef: Doubles, intercept: Any, fitted: Header, owner: str, means: Doubles | None
) -> Doubles:
    """An estimator's linear predictor. An unseen level has the mean effect of the fit's rows.

    `means` are those of the features. They are None under a penalty, which draws each effect towards zero.
    """
    outcome = "which get no effect" if means is None else "which get the rows' mean effect"
    x, unseen = with_unseen_rows(x, fitted, owner, outcome)
    values = fitted_values(x, coef, intercept)
    for j, span in enumerate(fitted.spans()) if unseen else ():
        if j in unseen and means is not None:
            values[unseen[j]] += means[span] @ coef[span]
    return values


def level_shares(x: Table, weights: NDArray[Any] | None, fitted: Header) -> Doubles:
    """The mean of each of a model's indicators over these rows, and zero for its other features."""
    shares = []
    for column in relevelled(x, fitted).data:
        if type(column) is tuple:
            codes, places, width = column
            totals = np.bincount(places[codes] + 1, weights, width + 1)
            shares.append(totals[1:] / totals.sum())
        else:
            shares.append(np.zeros(1))
    return np.concatenate(shares)


def not_estimable(x: Table, inference: Classical) -> NDArray[np.bool_]:
    """The rows for which equally good fits disagree, since columns that were dependent are not so in them."""
    p, covariance = x.n_columns, inference.covariances()[0]
    sizes = np.sqrt(inference.moments.squares(False)[:p] / inference.moments.weight)
    independent = np.asarray(covariance.basis[1:].any(axis=1))
    shortest, basic = (inference.solution_on(each)[:, 0] for each in (np.ones(p, bool), independent))
    # A column that never varied is zero in both fits. Unlike factors keep such columns from cancelling.
    factors = np.where(~independent & (shortest[1:] == 0), np.sqrt(2 + np.arange(p)), 0)
    constant = np.divide(factors, sizes, np.zeros(p), where=sizes > 0)
    directions = np.c_[(shortest - basic)[1:], constant, factors * (sizes == 0)]
    departures = fitted_values(x, directions, [shortest[0] - basic[0], -constant @ covariance.means, 0])
    # The two fits are themselves rounded, however small their difference.
    allowed = _DEPARTURE * (sizes @ np.abs(directions) + [_DEPARTURE * sizes @ np.abs(basic[1:]), 0, 0])
    found: NDArray[np.bool_] = (np.abs(departures) > allowed).any(axis=1)
    return found
