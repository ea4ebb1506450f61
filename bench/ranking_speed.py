"""Top-10 lists: speed

With given settings `Recommender` is faster than implicit; choosing its own, it costs a few of implicit's fits
and makes better lists.

Named logs are the real data above. The events are the pairs of the generated rating tables: 10,000 items, 7
users in 1,000 events, and some repeats. fastls is timed on the whole `fit` from raw ids. The peers start from
a finished CSR matrix, and implicit has BLAS on one thread, as it asks. For ALS, "Answers" gives the loss that
both minimise, ours over the peer's; for EASE, the difference of 500 users' ten best scores; and for the fits
with no arguments, NDCG@10 on the random split: ours, then the peer's.
"""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from threadpoolctl import threadpool_limits

from bench.harness import THREADS, Figure, Race, close, race, with_peak_memory
from bench.ranking_quality import Log, load, ndcg
from bench.ratings_data import generated
from fastls import MatrixFactorization, Recommender

PEERS = ["implicit", "scipy"]

_ALPHA, _CONFIDENCE, _EPOCHS = 100.0, 5.0, 10


def _events(quick: bool) -> tuple[Any, Any]:
    """The pairs, and the matrix of their counts."""
    X = generated(500_000, 2_000, 0).X if quick else generated(10_000_000, n_test=0).X
    return X, scipy.sparse.csr_matrix((np.ones(len(X), np.float32), tuple(X.T)))


def _als(X: Any, n_factors: int) -> Recommender:
    settings = {"alpha": _ALPHA, "confidence": _CONFIDENCE, "n_epochs": _EPOCHS}
    return Recommender("als", n_factors=n_factors, random_state=0, **settings).fit(X)


def _implicit(counts: Any, **settings: Any) -> Any:
    from implicit.cpu.als import AlternatingLeastSquares

    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(random_state=0, num_threads=THREADS, **settings)
        model.fit(counts, show_progress=False)
    return model


def _loss(counts: Any, q: Any, p: Any) -> float:
    """Σ score² over all pairs, put right for those with events, and the penalty."""
    entries, (qq, pp) = counts.tocoo(), (side.T.astype(float) @ side for side in (q, p))
    total = np.sum(qq * pp) + _ALPHA * (qq.trace() + pp.trace())
    for first in range(0, entries.nnz, 10_000):
        part = slice(first, first + 10_000)
        scores = np.einsum("ij,ij->i", q[entries.row[part]], p[entries.col[part]]).astype(float)
        total += np.sum(_CONFIDENCE * entries.data[part] * (1 - scores) ** 2 - scores**2)
    return total


def _als_race(events: str, X: Any, counts: Any, n_factors: int, turns: int) -> Race:
    def agree(ours: Recommender, theirs: Any) -> str:
        loss = _loss(counts[ours.user_ids_][:, ours.item_ids_], ours.user_factors_, ours.item_factors_)
        ratio = loss / _loss(counts, theirs.user_factors, theirs.item_factors)
        if not ratio <= 1.001:
            raise AssertionError(f"our loss is {ratio:.4f} times the peer's")
        return f"{ratio:.4f}"

    settings = {"factors": n_factors, "regularization": _ALPHA, "alpha": _CONFIDENCE, "iterations": _EPOCHS}
    case, peers = f"ALS, {events}, {n_factors} factors", {"implicit": partial(_implicit, counts, **settings)}
    [row] = race(case, partial(_als, X, n_factors), peers, agree=agree, turns=turns)
    row.note = f"alpha={_ALPHA:g}, confidence={_CONFIDENCE:g}, n_epochs={_EPOCHS}"
    return row


def als_real(quick: bool) -> Iterator[Race]:
    for name in ["MovieLens 100k"] + ["Groceries"] * (not quick):
        log = load(name)
        yield _als_race(f"{name}, {len(log.pairs):,} pairs", log.pairs, log.matrix(), 64, 5)


def als(n_factors: int, target: float, quick: bool) -> Iterator[Race]:
    X, counts = _events(quick)
    row = _als_race(f"{len(X):,} events", X, counts, n_factors, 1 if quick else 2)
    row.target = None if quick else target
    yield row


def growth(quick: bool) -> Iterator[Figure]:
    for count in [] if quick else [10_000_000, 100_000_000]:
        X, case = generated(count, n_test=0).X, f"ALS, {count:,} events, 64 factors"
        start = time.process_time()
        megabytes = with_peak_memory(partial(_als, X, 64))[1]
        yield Figure(
            f"{case}: CPU time", 1e9 * (time.process_time() - start) / count, "ns an event", note="one run"
        )
        if megabytes is not None:
            yield Figure(f"{case}: extra memory", 1e6 * megabytes / count, "bytes an event", at_most=30)


def ease(quick: bool) -> Iterator[Race]:
    (X, counts), alpha = _events(quick), 2000.0
    binary = counts.sign()

    def with_numpy() -> Any:
        gram = (binary.T @ binary).toarray()
        gram[np.diag_indices_from(gram)] += alpha
        coefficients = np.linalg.inv(gram)
        coefficients /= -coefficients.diagonal().copy()
        np.fill_diagonal(coefficients, 0)
        return coefficients

    def agree(ours: Recommender, coefficients: Any) -> str:
        best = np.sort(binary[:500] @ coefficients)[:, :-11:-1]
        return close(1e-3)(ours.recommend(range(500), exclude_seen=False)[1], best)

    fit = partial(Recommender("ease", alpha=alpha, weighting="binary").fit, X)
    case, peer = f"EASE, {len(X):,} events, alpha={alpha:g}", "SciPy and numpy.linalg.inv, float32"
    yield from race(case, fit, {peer: with_numpy}, agree=agree, targets={} if quick else {peer: 2.5}, turns=1)


def defaults(name: str, quick: bool) -> Iterator[Race]:
    if quick and name != "MovieLens 100k":
        return
    train, test = (Log.of(*_events(quick)[0].T) if name == "10,000,000 events" else load(name)).split(
        "random"
    )
    counts = train.matrix("raw")

    def agree(ours: Recommender, theirs: Any) -> str:
        lists = [
            lambda users: ours.recommend(users)[0],
            lambda users: theirs.recommend(users, counts[users])[0],
        ]
        return ", ".join(f"{ndcg(each, test).mean():.3f}" for each in lists)

    fit, peer = partial(Recommender(random_state=0).fit, train.pairs, train.counts), "implicit, one fit"
    peers, turns = {peer: partial(_implicit, counts)}, 3 if len(train.pairs) < 500_000 else 1
    yield from race(f"No arguments, {name}", fit, peers, agree=agree, targets={peer: 0.2}, turns=turns)


def requests(quick: bool) -> Iterator[Race]:
    n_items, rng = 20_000 if quick else 200_000, np.random.default_rng(0)
    X = np.column_stack([rng.integers(20_000, size=5 * n_items), np.arange(5 * n_items) % n_items])
    banned, peer = rng.choice(n_items, 100, replace=False), "a plain `recommend`"
    ratings = MatrixFactorization(alpha=0.05, n_epochs=2, random_state=0).fit(X, rng.normal(size=len(X)))
    for model in Recommender("als", alpha=1, confidence=5, n_epochs=2, random_state=0).fit(X), ratings:
        for label, call in [
            ("`similar_items`", partial(model.similar_items, 7)),
            ("`recommend` with 100 exclusions", partial(model.recommend, 7, exclude=banned)),
        ]:
            case, plain = f"{type(model).__name__}, {n_items:,} items: {label}", partial(model.recommend, 7)
            yield from race(case, call, {peer: plain}, agree=lambda *_: "", targets={peer: 0.5})


PARTS = {
    "als_real": als_real,
    "als64": partial(als, 64, 4.0),
    "als128": partial(als, 128, 3.0),
    "growth": growth,
    "ease": ease,
    "defaults_100k": partial(defaults, "MovieLens 100k"),
    "defaults_small": partial(defaults, "MovieLens small"),
    "defaults_groceries": partial(defaults, "Groceries"),
    "defaults_baskets": partial(defaults, "Basket categories"),
    "defaults_sparse": partial(defaults, "Sparse groceries"),
    "defaults_large": partial(defaults, "10,000,000 events"),
    "requests": requests,
}
