"""Across the switches between methods.

No switch of method makes a dense fit much slower, but sparse fits of one or two thousand columns lose to
scikit-learn.

Each sweep changes one thing in steps of 10% (a factor of 2 for the condition) and times `ridge` with an
intercept beside scikit-learn's `Ridge`, or `LinearRegression` without a penalty, as the best of three calls.
The first figure is the largest factor between the times of two neighbouring points, either way. The second is
the most that any point takes over scikit-learn, which iterates on sparse matrices, to 1e-4 or 1e-6.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

import fastls
from bench.harness import Figure, seconds

PEERS = ["scikit-learn"]
rng = np.random.default_rng(0)


def _steps(first: float, last: float, factor: float = 1.1) -> Any:
    return np.geomspace(first, last, int(np.ceil(np.log(last / first) / np.log(factor))) + 1)


def _counts(first: int, last: int) -> Any:
    return np.unique(_steps(first, last).round().astype(int))


def _normal(n: int, p: int) -> Any:
    return rng.standard_normal((n, p))


def _conditioned(n: int, p: int, condition: float) -> Any:
    rank = min(n, p)
    return _normal(n, rank) * np.geomspace(1, 1 / condition, rank) @ np.linalg.qr(_normal(p, rank))[0].T


def _wide(condition: float) -> Any:
    return np.ascontiguousarray(_conditioned(3000, 200, condition).T)


def _dummies(n: int, p: int, density: float) -> Any:
    return (rng.random((n, p)) < density) * 1.0


def _one_hot(n: int, p: int) -> Any:
    columns = rng.integers(0, p // 2, (n, 2)) + np.array([0, p // 2])
    return scipy.sparse.csr_array((np.ones(2 * n), columns.ravel(), 2 * np.arange(n + 1)), (n, p))


def _sparse(n: int, p: int, density: float) -> Any:
    return scipy.sparse.random_array((n, p), density=density, format="csr", rng=rng)


# For each sweep: its points, the X of a point, and the penalty.
SWEEPS: dict[str, tuple[Any, Callable[[Any], Any], float]] = {
    "rows, 20 columns": (_counts(10, 30_000), lambda n: _normal(n, 20), 1),
    "rows, 40 columns of condition 1e5": (_counts(30, 100_000), lambda n: _conditioned(n, 40, 1e5), 0),
    "columns, 300 rows": (_counts(8, 1500), lambda p: _normal(300, p), 0),
    "columns of condition 1e4, 5,000 rows": (_counts(8, 700), lambda p: _conditioned(5000, p, 1e4), 0),
    "condition, 50,000 × 60": (_steps(1, 1e12, 2), lambda c: _conditioned(50_000, 60, c), 0),
    "condition, 4,000 × 400": (_steps(1, 1e12, 2), lambda c: _conditioned(4000, 400, c), 0),
    "condition, 200 × 3,000": (_steps(1, 1e12, 2), _wide, 0),
    "density of dummies, 30,000 × 100": (_steps(0.005, 0.6), lambda d: _dummies(30_000, 100, d), 1),
    "density, sparse 20,000 × 300": (_steps(0.003, 0.5), lambda d: _sparse(20_000, 300, d), 1),
    "one-hot columns, sparse, 20,000 rows": (_counts(100, 3000), lambda p: _one_hot(20_000, p), 1),
    "one-hot columns, sparse, 20,000 rows, no penalty": (
        _counts(100, 3000),
        lambda p: _one_hot(20_000, p),
        0,
    ),
    "columns, sparse, 200 rows, 2% filled": (_counts(100, 3000), lambda p: _sparse(200, p, 0.02), 1),
    "columns, sparse, 200 rows, 2% filled, no penalty": (
        _counts(100, 3000),
        lambda p: _sparse(200, p, 0.02),
        0,
    ),
    "targets, 5,000 × 100 of condition 1e3": (_counts(1, 1000), lambda k: _conditioned(5000, 100, 1e3), 1e-3),
    "targets, 200 × 5,000 with a level in each row": (
        _counts(1, 1000),
        lambda k: _normal(200, 5000) + 10 * _normal(200, 1),
        1,
    ),
}


def _best(call: Callable[[], Any]) -> float:
    time.sleep(0.12)  # The other library's threads go on spinning after a call.
    return min(seconds(call) for _ in range(3))


def sweeps(quick: bool) -> Iterator[Figure]:
    from sklearn.linear_model import LinearRegression, Ridge

    for name, (points, table, alpha) in list(SWEEPS.items())[: 1 if quick else None]:
        times = []
        for point in points[:: 8 if quick else 1]:
            X = table(point)
            y = _normal(X.shape[0], point if name.startswith("targets") else 1)
            ours = _best(partial(fastls.ridge, X, y, alpha, fit_intercept=True))
            with warnings.catch_warnings(action="ignore"):
                times.append(
                    (ours, _best(partial((Ridge(alpha) if alpha else LinearRegression()).fit, X, y)))
                )
        own, theirs = np.transpose(times)
        at = [
            f"{point:.3g}" if isinstance(point, float) else f"{point:,}"
            for point in points[:: 8 if quick else 1]
        ]
        steps, shares = np.exp(abs(np.diff(np.log(own)))), own / theirs
        i, j = steps.argmax(), shares.argmax()
        note = f"from {at[i]} to {at[i + 1]}: {1e3 * own[i]:.3g} and {1e3 * own[i + 1]:.3g} ms"
        yield Figure(f"By {name}: largest step", steps[i], "×", at_most=None if quick else 4, note=note)
        note = f"at {at[j]}: {1e3 * own[j]:.3g} ms"
        yield Figure(f"By {name}: most over scikit-learn", shares[j], "×", at_most=3, note=note)


PARTS = {"sweeps": sweeps}
