"""Least squares and ridge.

On synthetic shapes the lead is largest for tall tables and small or none for square or wide ones. So it is
for `predict`, against NumPy.

Whole calls with an intercept, on standard normal float64 columns with unit noise, and alpha 1. The fastest
peer is the better of scikit-learn-intelex and normal equations written by hand in NumPy (`X.T @ X`, a
correction for the means, and a Cholesky solve). `numpy.linalg.lstsq` is given its column of ones beforehand.
The machine's limit is the longer of one read of X and rows × columns² operations at the peak rate of fused
multiply-adds, both measured in the same run by a small C++ program.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.typing import NDArray

import fastls
from bench.harness import Figure, Race, close, fastest, race, with_peak_memory
from bench.machine import limits

PEERS = ["scikit-learn", "scikit-learn-intelex"]
Doubles = NDArray[np.float64]

# Against scikit-learn's Ridge, the fastest peer and numpy.linalg.lstsq.
TARGETS = {
    (4_000_000, 10): (10, 3, 25),
    (1_000_000, 30): (9, 3, 30),
    (400_000, 100): (5, 2.2, 35),
    (40_000, 1_000): (1.5, 1.1, 6),
    (100, 8): (40, None, 2),
}
LARGE = list(TARGETS)[:4]


def table(n: int, p: int) -> tuple[Doubles, Doubles]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    return X, X @ rng.standard_normal(p) + 3 + rng.standard_normal(n)


def ridge(X: Any, y: Any) -> Doubles:
    return fastls.ridge(X, y, 1.0, fit_intercept=True).coef


def lstsq(X: Any, y: Any) -> Doubles:
    return fastls.lstsq(X, y, fit_intercept=True).coef


def normal_equations(X: Doubles, y: Doubles) -> Any:
    n, p = X.shape
    means = np.ones(n) @ X / n
    gram = X.T @ X - n * np.outer(means, means) + np.eye(p)
    return scipy.linalg.cho_solve(scipy.linalg.cho_factor(gram, check_finite=False), y @ X - y.sum() * means)


def tall(shape: tuple[int, int], quick: bool) -> Iterator[Race]:
    import sklearn.linear_model
    import sklearnex.linear_model

    against_sklearn, against_fastest, against_numpy = TARGETS[shape]
    n, p = shape[0] // (8 if quick and shape in LARGE else 1), shape[1]
    X, y = table(n, p)
    rows = race(
        f"`ridge`, {n:,} × {p:,}",
        lambda: ridge(X, y),
        {
            "scikit-learn `Ridge`": lambda: sklearn.linear_model.Ridge().fit(X, y).coef_,
            "scikit-learn-intelex": lambda: sklearnex.linear_model.Ridge().fit(X, y).coef_,
            "NumPy normal equations": lambda: normal_equations(X, y),
        },
        agree=close(1e-10),
        targets={"scikit-learn `Ridge`": against_sklearn},
        turns=3 if quick else 9,
    )
    with_ones = np.column_stack([X, np.ones(n)])
    (unpenalised,) = race(
        f"`lstsq`, {n:,} × {p:,}",
        lambda: lstsq(X, y),
        {"`numpy.linalg.lstsq`": lambda: np.linalg.lstsq(with_ones, y)[0][:-1]},
        agree=close(1e-10),
        targets={"`numpy.linalg.lstsq`": against_numpy},
        turns=3 if quick or shape in LARGE else 15,
    )
    best = fastest(rows[1:], against_fastest)
    if shape in LARGE:
        bandwidth, peak = limits(X.nbytes)
        limit, bound = max(
            (X.nbytes / bandwidth, f"memory, {bandwidth / 1e9:.0f} GB/s"),
            (n * p**2 / peak, f"arithmetic, {peak / 1e9:.0f} GFLOP/s"),
        )
        for row in (rows[0], best, unpenalised):
            row.note = f"{limit / row.seconds:.0%} of the limit ({bound})"
    yield from (rows[0], best, unpenalised)


def broad(shape: tuple[int, int], target: float, quick: bool) -> Iterator[Race]:
    from sklearn.linear_model import Ridge

    X, y = table(shape[0], shape[1] // (5 if quick else 1))
    peer = "scikit-learn `Ridge`"
    yield from race(
        "`ridge`, {:,} × {:,}".format(*X.shape),
        lambda: ridge(X, y),
        {peer: lambda: Ridge().fit(X, y).coef_},
        agree=close(1e-10),
        targets={peer: target},
    )


def predictions(quick: bool) -> Iterator[Race]:
    for n, p in LARGE:
        X, y = table(n // (8 if quick else 1), p)
        fit, peer = fastls.lstsq(X, y), "NumPy `X @ coef`"
        case, peers = "`predict`, {:,} × {:,}".format(*X.shape), {peer: partial(np.matmul, X, fit.coef)}
        yield from race(
            case,
            partial(fit.predict, X),
            peers,
            agree=close(1e-12),
            targets={peer: 1},
            turns=3 if quick else 15,
        )


def relative(
    case: str,
    plain: Callable[[], Any],
    others: dict[str, Callable[[], Any]],
    at_most: dict[str, float],
    agree: Any,
    turns: int = 5,
) -> Iterator[Figure]:
    """The times of other calls of fastls, as multiples of a plain one."""
    for row in race(case, plain, others, agree=agree, turns=turns):
        spread = f"{row.lowest_ratio:.2f}–{row.highest_ratio:.2f} over the turns"
        yield Figure(
            f"{case}, {row.peer}", row.ratio, "× the plain time", at_most=at_most[row.peer], note=spread
        )


def forms(shape: tuple[int, int], quick: bool) -> Iterator[Figure]:
    import pandas as pd
    import polars as pl

    if quick and shape != (1_000_000, 30):
        return
    X, y = table(*shape)
    by_columns, narrow = np.asfortranarray(X), X.astype(np.float32)
    others = {
        "column-major": partial(ridge, by_columns, y),
        "pandas": partial(ridge, pd.DataFrame(by_columns), pd.Series(y)),
        "polars": partial(ridge, pl.DataFrame(by_columns, orient="row"), pl.Series(y)),
        "`Ridge`": lambda: fastls.Ridge().fit(X, y).coef_,
        "float32": partial(ridge, narrow, y.astype(np.float32)),
    }
    bounds = dict.fromkeys(others, 1.25) | {"float32": 1}
    # These differences are smaller than the noise in one short call.
    turns = 5 if quick or shape[1] > 100 else 21
    yield from relative(
        "{:,} × {:,}".format(*shape), partial(ridge, X, y), others, bounds, close(1e-6), turns
    )


def hard(quick: bool) -> Iterator[Figure]:
    n, p = 100_000 if quick else 400_000, 100
    X, y = table(n, p)
    rng = np.random.default_rng(1)
    trap = np.column_stack([np.eye(10)[rng.integers(0, 10, n)], X[:, 10:]])
    traps = np.eye(10)[rng.integers(0, 10, (n, 10))].reshape(n, p)
    ill = X * np.geomspace(1, 1e-6, p) @ np.linalg.qr(rng.standard_normal((p, p)))[0]
    others = {
        "a dummy trap": partial(lstsq, trap, y),
        "ten dummy traps": partial(lstsq, traps, y),
        "condition 1e6": partial(lstsq, ill, ill @ rng.standard_normal(p) + rng.standard_normal(n)),
    }
    case = f"`lstsq`, {n:,} × {p}"
    yield from relative(
        case, partial(lstsq, X, y), others, dict.fromkeys(others, 4), lambda *different_data: ""
    )


def memory(quick: bool) -> Iterator[Figure]:
    X, y = table(4_000_000, 10)
    for copies in (1,) if quick else (1, 10):
        _, peak = with_peak_memory(partial(ridge, np.tile(X, (copies, 1)), np.tile(y, copies)))
        if peak is not None:
            yield Figure(f"Extra memory, {copies * len(X):,} × 10", peak, "MB", at_most=20)


def sparse(quick: bool) -> Iterator[Race | Figure]:
    from sklearn.linear_model import Ridge

    n, p, entries = (100_000, 10_000, 20) if quick else (1_000_000, 100_000, 20)
    rng = np.random.default_rng(0)
    columns = rng.integers(0, p, n * entries, dtype=np.int32)
    starts = entries * np.arange(n + 1, dtype=np.int32)
    X = scipy.sparse.csr_array((rng.standard_normal(n * entries), columns, starts), shape=(n, p))
    X.sum_duplicates()
    y = X @ rng.standard_normal(p) + rng.standard_normal(n)
    case = f"`ridge`, sparse {n:,} × {p:,}, {entries} entries a row"
    peers = {"scikit-learn `Ridge(tol=1e-12)`": lambda: Ridge(tol=1e-12).fit(X, y).coef_}
    (row,) = race(case, lambda: ridge(X, y), peers, agree=close(1e-9), turns=3)
    yield row
    if row.megabytes is not None:
        yield Figure(f"Extra memory, sparse {n:,} × {p:,}", row.megabytes, "MB", at_most=1000)


PARTS = {
    **{f"{n}x{p}": partial(tall, (n, p)) for n, p in TARGETS},
    "square": partial(broad, (5_000, 3_000), 1.5),
    "wide": partial(broad, (1_000, 20_000), 1),
    "predict": predictions,
    "sparse": sparse,
    **{f"forms-{n}x{p}": partial(forms, (n, p)) for n, p in LARGE},
    "hard": hard,
    "memory": memory,
}
