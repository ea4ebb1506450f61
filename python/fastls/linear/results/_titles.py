"""The fits that a table or a plot shows side by side."""

from collections.abc import Mapping
from typing import Any

from fastls.linear.results._fit import Fit


def named_fits(fits: Any) -> dict[str, Fit]:
    """Fits of one target by their titles, from one fit or estimator, a list or a dict."""
    if not isinstance(fits, Mapping):
        fits = {f"({i})": fit for i, fit in enumerate(fits if isinstance(fits, (list, tuple)) else [fits], 1)}
    named = {str(title): getattr(fit, "result_", fit) for title, fit in fits.items()}
    if not named or not all(isinstance(fit, Fit) and fit.coef.ndim == 1 for fit in named.values()):
        raise TypeError("fits must be one or more fits of one target each, as a list or a dict from titles")
    return named
