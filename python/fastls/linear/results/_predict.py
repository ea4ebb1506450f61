"""Fitted values of a linear model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs import Table, check_finite
from fastls._inputs._table import check_no_infinity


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
