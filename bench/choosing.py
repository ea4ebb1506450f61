"""Choosing a linear model.

Choosing alpha costs a few plain fits at most, which is far less than in scikit-learn or himalaya.

Whole calls with an intercept, on standard normal float64 columns, with 20 alphas from 0.01 to 1,000,000.
With many targets, their signals differ in strength, so that their best alphas differ too. himalaya runs on
its NumPy backend, and both sides score its five consecutive folds by mean squared error. `BestSubset` finds
the best subset of every size, in five training sets and then in all 500 rows; neighbouring columns have a
correlation of 0.7.
"""

import statistics
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fastls
from bench.harness import Figure, Race, close, race, seconds

PEERS = ["scikit-learn", "himalaya"]
Doubles = NDArray[np.float64]
ALPHAS = np.geomspace(1e-2, 1e6, 20)


def table(n: int, p: int, k: int) -> tuple[Doubles, Doubles]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    y = X @ (rng.standard_normal((p, k)) * np.geomspace(0.01, 1, k)) + 3 + rng.standard_normal((n, k))
    return X, y[:, 0] if k == 1 else y


def ridge_cv(X: Doubles, y: Doubles, **options: Any) -> Doubles:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the best alpha lies on the edge")
        return fastls.RidgeCV(ALPHAS, **options).fit(X, y).coef_


def tall(quick: bool) -> Iterator[Race | Figure]:
    from sklearn.linear_model import RidgeCV

    n = 40_000 if quick else 400_000
    X, y = table(n, 100, 1)
    yield from race(
        f"`RidgeCV`, leave-one-out, {n:,} × 100",
        lambda: ridge_cv(X, y),
        {"scikit-learn `RidgeCV`": lambda: RidgeCV(ALPHAS).fit(X, y).coef_},
        agree=close(1e-9),
        targets={"scikit-learn `RidgeCV`": 20},
        turns=2,
    )
    fit = partial(fastls.ridge, X, y, 1.0, fit_intercept=True)
    for name, call in {
        "`ridge_path`": partial(fastls.ridge_path, X, y, ALPHAS, fit_intercept=True),
        "`RidgeCV` by leave-one-out": partial(ridge_cv, X, y),
        "`RidgeCV` by 5 folds": partial(ridge_cv, X, y, cv=5),
    }.items():
        ratio = statistics.median(seconds(call) / seconds(fit) for _ in range(3))
        yield Figure(f"{name}, {n:,} × 100", ratio, "times one `ridge`")


def many_targets(quick: bool) -> Iterator[Race]:
    from sklearn.linear_model import RidgeCV

    n, p, k = (750, 125, 500) if quick else (3000, 500, 2000)
    X, y = table(n, p, k)
    yield from race(
        f"`RidgeCV`, leave-one-out, {n:,} × {p}, an alpha for each of {k:,} targets",
        lambda: ridge_cv(X, y, alpha_per_target=True),
        {"scikit-learn `RidgeCV`": lambda: RidgeCV(ALPHAS, alpha_per_target=True).fit(X, y).coef_},
        agree=close(1e-9),
        targets={"scikit-learn `RidgeCV`": 1.5},
        turns=2,
    )


def folds(quick: bool) -> Iterator[Race]:
    from himalaya.ridge import RidgeCV

    n, p, k = (750, 125, 500) if quick else (3000, 500, 2000)
    X, y = table(n, p, k)
    yield from race(
        f"`RidgeCV`, 5 folds, {n:,} × {p}, an alpha for each of {k:,} targets",
        lambda: ridge_cv(X, y, alpha_per_target=True, cv=5, scoring="neg_mean_squared_error"),
        {"himalaya `RidgeCV`": lambda: RidgeCV(ALPHAS, fit_intercept=True, cv=5).fit(X, y).coef_.T},
        agree=close(1e-9),
        targets={"himalaya `RidgeCV`": 10},
        turns=2,
    )


def rare_dummies(quick: bool) -> Iterator[Figure]:
    rng, n = np.random.default_rng(0), 2000 if quick else 5000
    levels = np.append(np.arange(60), rng.integers(60, 200, n - 60))
    X = np.c_[np.eye(200)[levels], rng.standard_normal((n, 10))]
    y = X @ rng.standard_normal(210) + rng.standard_normal(n)
    scaled, plain = (
        partial(fastls.RidgeCV().fit, X * np.append(unit, np.ones(209)), y) for unit in (1e-3, 1)
    )
    ratio = statistics.median(seconds(scaled) / seconds(plain) for _ in range(7))
    case = f"`RidgeCV()`, {n:,} × 210 with 60 dummies of one row, one of them times 0.001"
    yield Figure(case, ratio, "times the same unscaled", at_most=3)


def subsets(quick: bool) -> Iterator[Figure]:
    rng = np.random.default_rng(0)
    places = np.arange(30)
    X = rng.standard_normal((500, 30)) @ np.linalg.cholesky(0.7 ** np.abs(places[:, None] - places)).T
    cases = {"random effects": rng.standard_normal(30), "every third matters": places % 3 == 0}
    if not quick:
        cases["all matter equally (the hardest case)"] = np.ones(30)
    fastls.BestSubset(1).fit(X, X[:, 0])  # Loads scikit-learn.
    for name, coef in cases.items():
        time = seconds(partial(fastls.BestSubset().fit, X, X @ coef + rng.standard_normal(500)))
        yield Figure(f"`BestSubset`, 30 columns, {name}", time, "s", at_most=1)


PARTS = {
    "tall": tall,
    "many_targets": many_targets,
    "folds": folds,
    "rare_dummies": rare_dummies,
    "subsets": subsets,
}
