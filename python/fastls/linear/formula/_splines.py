"""Natural cubic splines, in the basis that R's `ns` has."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastls._inputs import Doubles, as_count


def natural_splines(
    x: Any,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    _state: Any = None,
) -> dict[int, Doubles]:
    """`df` columns, with no constant. They are cubic between knots at quantiles, and straight outside."""
    from scipy.interpolate import BSpline

    x = np.asarray(x, np.float64)
    if "knots" not in _state:
        if (df is None) == (knots is None):
            raise ValueError("give either df or knots, as in ns(x, df=4)")
        low, high = (
            x.min() if lower_bound is None else lower_bound,
            x.max() if upper_bound is None else upper_bound,
        )
        shares = np.linspace(0, 1, as_count(df, "df") + 1)[1:-1] if knots is None else None
        inner = (
            np.sort(np.ravel(np.asarray(knots)))
            if shares is None
            else np.quantile(x[(x >= low) & (x <= high)], shares)
        )
        if not (np.diff([low, *inner, high]) > 0).all():
            raise ValueError("the knots must differ, and lie within the values: lower df, or give the knots")
        _state["knots"] = np.r_[[low] * 4, inner, [high] * 4].astype(np.float64).tolist()
    padded = _state["knots"]
    ends, count = [padded[0], padded[-1]], len(padded) - 4
    # The combinations of all B-splines but the first that have no curvature at either end.
    curvature = BSpline(padded, np.eye(count)[:, 1:], 3)(ends, nu=2)
    natural = np.linalg.qr(curvature.T, mode="complete")[0][:, 2:]
    basis = BSpline(padded, np.vstack([np.zeros(count - 3), natural]), 3)
    inside = np.clip(x, *ends)
    values = basis(inside) + (x - inside)[:, None] * basis(ends, nu=1)[(x > inside).astype(np.intp)]
    return dict(enumerate(np.ascontiguousarray(values.T), 1))
