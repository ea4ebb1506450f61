"""Lasso.

The exact lasso is faster than the approximate peers on tall tables, ties on wide data, and loses on large
sparse data.

The seven real tables as arrays, with standardised columns, and two synthetic ones: 500 × 20,000 with
correlated columns, and a sparse 20,000 × 50,000 with a million entries. Paths have scikit-learn's grid of 100
alphas down to a thousandth of the largest, unless a row says otherwise; our `LassoCV` goes on past it where
that predicts better. Peers run at their default
tolerances, and get the grid and a column-major X for free. adelie takes the better of one and two threads,
and is also timed on a Gram matrix from NumPy, which is its quickest way with a tall table. Past 100,000 rows
it is timed only so, as a path on the rows can take minutes. skglm is left out of the synthetic cases, where
it takes over 8 times as long as adelie. "Answers" is the most by which the peer's objective lies above ours,
relatively; ours is never the higher. The note says how far the peer is from the optimality conditions, as a
share of alpha. Ours are within 1e-9.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np
import scipy.sparse

import fastls
from bench.harness import THREADS, Figure, Race, fastest, race

PEERS = ["scikit-learn", "adelie", "skglm"]
ON_GRAM = "adelie, on a Gram matrix"
MAX_ROWS = 100_000


def _real(name: str) -> tuple[Any, Any]:
    from sklearn.preprocessing import StandardScaler

    from bench import tables

    X, y = tables.array(name)
    return np.ascontiguousarray(StandardScaler().fit_transform(X[:, X.std(axis=0) > 0])), y


def _target(rng: np.random.Generator, X: Any, kept: int) -> Any:
    coef = np.zeros(X.shape[1])
    coef[rng.choice(len(coef), kept, replace=False)] = rng.normal(size=kept)
    signal = X @ coef
    return signal + signal.std() / 3 * rng.normal(size=len(signal))


def _wide(n: int, p: int) -> tuple[Any, Any]:
    """Neighbours have a correlation of 0.68, and any two columns at least 0.2."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    for j in range(1, p):
        X[:, j] = 0.6 * X[:, j - 1] + 0.8 * X[:, j]
    X += 0.5 * rng.normal(size=(n, 1))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    return X, _target(rng, X, n // 10)


def _sparse(n: int, p: int) -> tuple[Any, Any]:
    from sklearn.preprocessing import StandardScaler

    rng = np.random.default_rng(0)
    X = scipy.sparse.random(n, p, 20 / n, "csr", random_state=rng, data_rvs=rng.standard_normal)
    X = StandardScaler(with_mean=False).fit_transform(X)
    return X, _target(rng, X, n // 40)


def _judged(X: Any, y: Any, alphas: Any, coef: Any) -> tuple[Any, float]:
    """Each fit's objective, with its best intercept, and the worst violation of its optimality conditions."""
    coef = (coef.toarray() if scipy.sparse.issparse(coef) else coef).T
    # NumPy sums pairwise only along contiguous memory, and plain sums would round by more than peers differ.
    residuals = np.asfortranarray(y[:, None] - X @ coef)
    residuals -= residuals.mean(axis=0)
    pull = X.T @ residuals / len(y) / alphas
    violation = np.where(coef == 0, np.abs(pull) - 1, np.abs(pull - np.sign(coef))).max()
    return (residuals**2).mean(axis=0) / 2 + alphas * np.abs(coef).sum(axis=0), violation


def _agree(X: Any, y: Any, alphas: Any, ours: Any, theirs: Any) -> str:
    (low, exact), (high, loose) = (_judged(X, y, alphas, coef) for coef in (ours, theirs))
    excess = high / low - 1
    assert exact <= 1e-9 and excess.min() > -1e-12 and excess.max() < 0.5, (exact, excess)
    return f"{excess.max():.0e}|{loose:.2g} from optimal"


def _with_notes(rows: list[Race]) -> list[Race]:
    for row in rows:
        row.agreement, row.note = row.agreement.split("|")
    return rows


def _path_peers(X: Any, y: Any, alphas: Any) -> dict[str, Callable[[], Any]]:
    import adelie
    import skglm
    from sklearn.linear_model import lasso_path

    sparse = scipy.sparse.issparse(X)
    columns = X.tocsc() if sparse else np.asfortranarray(X)
    options = {"lmda_path": alphas, "early_exit": False, "progress_bar": False}

    def on_rows(threads: int) -> Any:
        matrix = (adelie.matrix.sparse if sparse else adelie.matrix.dense)(columns, n_threads=threads)
        return adelie.grpnet(matrix, adelie.glm.gaussian(y), n_threads=threads, **options).betas

    def on_gram() -> Any:
        # The columns are centred already.
        gram, pull = columns.T @ columns / len(y), columns.T @ y / len(y)
        return adelie.solver.gaussian_cov(np.asfortranarray(gram), pull, **options).betas

    peers = {
        "adelie, 1 thread": partial(on_rows, 1),
        "adelie": partial(on_rows, THREADS),
    }
    if X.shape[0] < X.shape[1]:
        return peers
    peers["skglm"] = lambda: skglm.Lasso().path(columns, y, alphas)[1][:-1].T
    return (peers if X.shape[0] <= MAX_ROWS else {}) | {
        ON_GRAM: on_gram,
        "scikit-learn `lasso_path`": lambda: lasso_path(columns, y - y.mean(), alphas=alphas)[1].T,
    }


def _path_race(name: str, X: Any, y: Any, turns: int, eps: float = 1e-3) -> list[Race]:
    def ours() -> Any:
        return fastls.elastic_net_path(X, y, eps=eps, fit_intercept=True)

    alphas, case = ours().alphas, "`elastic_net_path`, {}, {:,} × {:,}".format(name, *X.shape)
    case += "" if eps == 1e-3 else f", eps {eps:g}"
    with warnings.catch_warnings(action="ignore"):
        peers, agree = _path_peers(X, y, alphas), partial(_agree, X, y, alphas)
        return _with_notes(race(case, lambda: ours().coef, peers, agree=agree, turns=turns))


def _validation_race(name: str, turns: int) -> Race:
    from sklearn.linear_model import LassoCV

    X, y = _real(name)
    columns = np.asfortranarray(X)

    def agree(ours: Any, theirs: Any) -> str:
        np.testing.assert_allclose(ours.alphas_[:100], theirs.alphas_, rtol=1e-9)
        # Both choices must validate equally well, and the fits are compared at the peer's.
        errors = ours.mse_path_[:100].mean(axis=1)
        np.testing.assert_allclose(errors[theirs.mse_path_.mean(axis=1).argmin()], errors.min(), rtol=1e-2)
        exact = fastls.Lasso(theirs.alpha_).fit(X, y).coef_
        return _agree(X, y, np.array([theirs.alpha_]), exact[None], theirs.coef_[None])

    peers = {"scikit-learn `LassoCV`": lambda: LassoCV(n_jobs=THREADS).fit(columns, y)}
    with warnings.catch_warnings(action="ignore"):
        rows = race(f"`LassoCV`, {name}", lambda: fastls.LassoCV().fit(X, y), peers, agree=agree, turns=turns)
    rows[0].target = 25 if name == "flights, levels" else 1
    return _with_notes(rows)[0]


def _names(quick: bool) -> tuple[str, ...]:
    from bench.tables import NAMES

    return ("wages", "chicago") if quick else NAMES


def validation(quick: bool) -> Iterator[Race | Figure]:
    rows = [_validation_race(name, 2 if quick else 5) for name in _names(quick)]
    yield from rows
    mean = geometric_mean(row.ratio for row in rows)
    yield Figure("`LassoCV` against scikit-learn, geometric mean", mean, "×", at_least=10)


def paths(quick: bool) -> Iterator[Race | Figure]:
    ratios = []
    for name in _names(quick):
        *rows, on_gram, usual = _path_race(name, *_real(name), 2 if quick else 3)
        shown = [fastest(each, 2) for each in (rows, [on_gram], [usual]) if each]
        yield from shown
        ratios.append(min(row.ratio for row in shown))
    yield Figure("Paths against the fastest peer, geometric mean", geometric_mean(ratios), "×", at_least=2)


def wide(quick: bool) -> Iterator[Race]:
    yield fastest(_path_race("correlated", *_wide(*(100, 2000) if quick else (500, 20_000)), 3), 1)


def sparse(quick: bool) -> Iterator[Race]:
    X, y = _sparse(*(2000, 5000) if quick else (20_000, 50_000))
    for eps in (1e-2, 1e-3):
        yield fastest(_path_race("sparse", X, y, 3, eps), 1)


PARTS = {"validation": validation, "paths": paths, "wide": wide, "sparse": sparse}
