"""The optimality conditions of an elastic net, in 300 digits."""

from decimal import Decimal

import numpy as np

from reference.precise import decimals, in_300_digits

PROMISE = 1e-9
# What rounding the coefficients to float64 may add, as a share of the terms that they bring to a gradient.
ROUNDING = 2.0**-52


@in_300_digits
def violations(table, fits, l1_ratio, positive=False):
    """For each of the (alpha, fit) of an `Awkward` table: its worst errors, as shares of what is allowed."""
    X, y = decimals(table.X), decimals(table.y)[:, 0]
    w = decimals(np.ones(len(y)) if table.weights is None else table.weights)[:, 0]
    w /= w.sum()
    means, level = (w @ X, w @ y) if table.fit_intercept else (0 * X[0], 0)
    X, y = X - means, y - level
    norms = (w @ X**2).astype(float) ** 0.5
    total = table.weights.sum() if table.weights is not None else len(y)
    for alpha, fit in fits:
        coef = decimals(fit.coef)[:, 0]
        l1, l2 = Decimal(alpha) * Decimal(l1_ratio), Decimal(alpha) * (1 - Decimal(l1_ratio))
        residuals = y - X @ coef
        pull = (w * residuals) @ X - l2 * coef
        outside = (pull if positive else abs(pull)) - l1
        errors = np.where(fit.coef == 0, outside, abs(pull - l1 * np.sign(fit.coef).astype(int))).astype(
            float
        )
        terms = np.abs(fit.coef) @ norms + 1e-12 * float(w @ y**2) ** 0.5
        allowed = PROMISE * alpha + ROUNDING * (norms * terms + float(l2) * np.abs(fit.coef))
        rss = float(w @ residuals**2)
        offsets = abs(float(level)) + np.abs(fit.coef) @ np.abs(means.astype(float))
        scale = terms + float(w @ y**2) ** 0.5
        tiny = np.finfo(float).tiny
        yield {
            "gradient": (errors / (allowed + tiny)).max(),
            "sign": np.inf if positive and (fit.coef < 0).any() else 0,
            "intercept": abs(fit.intercept - float(level - means @ coef))
            / (1e-15 * offsets + 1e-13 * scale + tiny),
            "rss": abs(fit.rss / total - rss)
            / (1e-7 * rss + 1e-14 * scale * rss**0.5 + 1e-27 * scale**2 + tiny),
        }
