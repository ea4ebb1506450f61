"""Tables with the faults that real ones have."""

from typing import NamedTuple

import numpy as np
import pandas as pd

YEAR = 365 * 86400


def _unix_times(rng, n):
    per_second = rng.choice([1, 10**3, 10**6, 10**9])
    span = rng.choice([3600, 86400, YEAR]) * per_second
    return [1_700_000_000 * per_second + np.sort(rng.integers(0, span, n))]


def _start_and_end(rng, n):
    start = 1.7e9 + YEAR * rng.random(n)
    return [start, start + rng.exponential(rng.choice([0.1, 60, 86400]), n)]


def _years_and_powers(rng, n):
    years = rng.integers(rng.choice([1950, 2015]), 2025, n)
    return [years**power for power in range(1, rng.integers(3, 5))]


def _missing_codes(rng, n):
    code = rng.choice([-999, 9999, 99999999])
    return [np.where(rng.random(n) < 0.15, code, rng.normal(20, 2, n).round(1))]


def _dummies(rng, n):
    """All levels, which is a trap beside an intercept, or all but one."""
    count = rng.integers(2, 5)
    levels = rng.choice(count, n, p=rng.dirichlet(np.ones(count)))
    return [levels == level for level in range(rng.integers(2), count)]


def _rare_dummies(rng, n):
    return [np.isin(np.arange(n), rng.integers(0, n, rng.integers(1, 3))) for _ in range(rng.integers(1, 3))]


def _near_copies(rng, n):
    x = rng.normal(rng.choice([0, 10]), 1, n)
    return [x, x + 10 ** rng.uniform(-9, -2) * rng.normal(size=n)]


def _parts_and_total(rng, n):
    parts = rng.poisson(rng.choice([3, 3000]), (2, n))
    return [*parts, parts.sum(axis=0)]


def _outliers(rng, n):
    x = rng.normal(size=n)
    x[rng.integers(n)] *= 10 ** rng.uniform(2, 9)
    return [x]


def _trend(rng, n):
    time = np.arange(n)
    return [time, 100 * np.exp(time / n + 0.01 * rng.normal(size=n).cumsum())]


def _unlike_units(rng, n):
    return [rng.lognormal(size=n) * 10 ** rng.uniform(-9, 14)]


def _plain(rng, n):
    return [rng.normal(size=n)]


KINDS = (
    _unix_times,
    _start_and_end,
    _years_and_powers,
    _missing_codes,
    _dummies,
    _rare_dummies,
    _near_copies,
    _parts_and_total,
    _outliers,
    _trend,
    _unlike_units,
    _plain,
    _plain,
)


class Awkward(NamedTuple):
    """X is a frame whose columns each have their own type."""

    X: pd.DataFrame
    y: np.ndarray
    weights: np.ndarray | None
    fit_intercept: bool

    @property
    def options(self):
        return {"fit_intercept": self.fit_intercept, "sample_weight": self.weights}

    def take(self, rows):
        weights = None if self.weights is None else self.weights[rows]
        return self._replace(X=self.X.iloc[rows].reset_index(drop=True), y=self.y[rows], weights=weights)

    def tiled(self, copies):
        """Copies of the rows multiply the normal equations, so a small solution serves a large fit."""
        return self.take(np.tile(np.arange(len(self.y)), copies))

    def as_type(self, dtype):
        return self._replace(X=self.X.astype(dtype))


def awkward(rng, n, p):
    columns = []
    while len(columns) < p:
        columns += KINDS[rng.integers(len(KINDS))](rng, n)
    X = pd.DataFrame({f"x{j}": column for j, column in enumerate(columns[:p])})
    X = X.astype(rng.choice(["f8", "f4"])) if rng.random() < 0.4 else X
    if rng.random() < 0.2:
        X = X.iloc[np.sort(rng.integers(0, n, n))].reset_index(drop=True)
    weights = [None, None, rng.lognormal(size=n), 10 ** rng.uniform(-6, 6, n)][rng.integers(4)]
    return Awkward(X, _target(rng, X.to_numpy(dtype=float)), weights, bool(rng.random() < 0.8))


def _target(rng, values):
    """Of the columns, and often of the small difference between two neighbours."""
    n, p = values.shape
    first = rng.integers(p)
    signals = np.c_[values, values[:, first] - values[:, first - 1]]
    spreads = signals.std(axis=0)
    effects = rng.normal(size=p + 1) * rng.integers(0, 2, p + 1) / np.where(spreads > 0, spreads, np.inf)
    noise = rng.choice([1e-7, 1e-3, 0.1, 1]) * rng.normal(size=n)
    return (signals - signals[0]) @ effects + noise + rng.choice([0, 0, 100, 1.7e9])
