"""Matrix factorization

`MatrixFactorization` reaches a lower error than Surprise and LIBMF, in a quarter of their time or less.

fastls is timed on the whole `fit` from raw ids. Surprise is timed without the building of its training set,
and LIBMF starts from consecutive ids. "Answers" gives the test RMSE of fastls, then the peer's.

MovieLens 100k (GroupLens Research) has its five official folds, and InstEval (R's lme4) five random ones.
The generated tables have 7 users for each 1,000 ratings, with log-normal activity, and 10,000 items with
popularity ∝ 1/(rank + 30). They have rank 16 with factor sd 0.4, biases of sd 0.3 and noise of sd 0.7.

LIBMF is built with AVX and OpenMP, and runs 20 epochs with no L1 and an L2 of 0.02 at 32 factors and 0.05
at 128. fastls runs with the settings shown, chosen to reach LIBMF's error in few epochs.
"""

import contextlib
import io
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from bench.harness import THREADS, Figure, Race, fastest, race, seconds, with_peak_memory
from bench.ratings_data import Split, generated, insteval_folds, movielens_folds
from fastls import MatrixFactorization

PEERS = ["scikit-surprise", "libmf", "implicit"]

# For each number of factors: our settings, LIBMF's L2 and the target.
_GIVEN = {
    32: ({"alpha": 0.02, "learning_rate": 0.02, "n_epochs": 8}, 0.02, 3.0),
    128: ({"alpha": 0.035, "learning_rate": 0.02, "n_epochs": 8}, 0.05, 2.5),
}


def _fit(data: Split, **settings: Any) -> MatrixFactorization:
    return MatrixFactorization(random_state=0, **settings).fit(data.X, data.y)


def _rmse(data: Split, **settings: Any) -> float:
    return data.rmse(_fit(data, **settings).predict(data.X_test))


def _spelt(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())


def _no_worse(data: Split, predict: Callable[[Any], Any], slack: float = 0) -> Callable[[Any, Any], str]:
    def agree(model: MatrixFactorization, peer: Any) -> str:
        ours, theirs = data.rmse(model.predict(data.X_test)), data.rmse(predict(peer))
        if not ours <= theirs + slack:
            raise AssertionError(f"our RMSE is {ours:.4f}, and the peer's {theirs:.4f}")
        return f"{ours:.4f}, {theirs:.4f}"

    return agree


def _surprise_ratings(data: Split) -> Any:
    import pandas as pd
    import surprise

    frame = pd.DataFrame(data.X).assign(rating=data.y)
    return surprise.Dataset.load_from_df(frame, surprise.Reader()).build_full_trainset()


def _surprise_predictions(data: Split, model: Any) -> list[float]:
    return [model.predict(user, item).est for user, item in data.X_test.tolist()]


def beside_surprise(quick: bool) -> Iterator[Race]:
    import surprise

    data = movielens_folds()[0]
    ratings = _surprise_ratings(data)
    for label, settings, target in [
        ("100 factors, 20 epochs", {"n_factors": 100, "n_epochs": 20, "alpha": 0.08}, 10.0),
        ("100 factors, 20 epochs, alpha found by validation", {"n_factors": 100, "n_epochs": 20}, None),
        ("no arguments", {}, 1.0),
    ]:
        [row] = race(
            f"MovieLens 100k, fold 1: {label}",
            partial(_fit, data, **settings),
            {"Surprise SVD": lambda: surprise.SVD(random_state=0).fit(ratings)},
            agree=_no_worse(data, partial(_surprise_predictions, data)),
            turns=1 if quick else 5,
        )
        row.target, row.note = target, _spelt(settings)
        yield row


def defaults(quick: bool) -> Iterator[Figure]:
    import surprise

    for name, folds in ("MovieLens 100k", movielens_folds()), ("InstEval", insteval_folds()):
        biases = statistics.mean(_rmse(data, n_factors=0) for data in folds)
        bound = biases if name == "InstEval" else 0.91
        yield Figure(f"{name}: no arguments", statistics.mean(map(_rmse, folds)), "RMSE", at_most=bound)
        yield Figure(f"{name}: n_factors=0", biases, "RMSE")
        if not quick:
            yield Figure(
                f"{name}: solver='als'", statistics.mean(_rmse(d, solver="als") for d in folds), "RMSE"
            )
            models = [surprise.SVD(random_state=0).fit(_surprise_ratings(data)) for data in folds]
            errors = [d.rmse(_surprise_predictions(d, model)) for d, model in zip(folds, models, strict=True)]
            yield Figure(f"{name}: Surprise SVD with no arguments", statistics.mean(errors), "RMSE")


def new_users(quick: bool) -> Iterator[Figure]:
    gaps, times = [], []
    for fold, data in enumerate(movielens_folds()[: 1 if quick else 5]):
        new, asked = (X[:, 0] % 10 == fold for X in (data.X, data.X_test))
        test = data._replace(X_test=data.X_test[asked], y_test=data.y_test[asked])
        model = _fit(data._replace(X=data.X[~new], y=data.y[~new]))
        for user in np.unique(data.X[new, 0]):
            own = data.X[:, 0] == user
            times.append(seconds(partial(model.partial_fit, data.X[own], data.y[own])))
        gaps.append(test.rmse(model.predict(test.X_test)) - _rmse(test))
    note = "MovieLens 100k; a tenth of the users, one call each"
    yield Figure(
        "partial_fit of a new user, median", 1e3 * statistics.median(times), "ms", at_most=1, note=note
    )
    yield Figure(
        "New users' error above a full retrain", statistics.mean(gaps), "RMSE", at_most=0.01, note=note
    )


def beside_libmf(n_factors: int, quick: bool) -> Iterator[Race | Figure]:
    with contextlib.redirect_stdout(io.StringIO()):
        from libmf import mf
    if quick and n_factors > 32:
        return
    data = generated(2_000_000, 2_000) if quick else generated(10_000_000)
    settings, l2, target = _GIVEN[n_factors]
    triples = np.column_stack([data.X, data.y]).astype(np.float32)

    def fit_libmf() -> Any:
        penalties = {"lambda_p1": 0, "lambda_q1": 0, "lambda_p2": l2, "lambda_q2": l2}
        model = mf.MF(k=n_factors, nr_threads=THREADS, nr_iters=20, quiet=True, **penalties)
        model.fit(triples)
        return model

    def predict_libmf(model: Any) -> NDArray[Any]:
        # From the factors, since the wrapper's own predict gives other numbers. Unrated rows are NaN.
        products = np.einsum(
            "ij,ij->i", model.p_factors()[data.X_test[:, 0]], model.q_factors()[data.X_test[:, 1]]
        )
        return np.nan_to_num(products, nan=data.y.mean())

    case = f"{len(data.y):,} ratings, {n_factors} factors"
    fit = partial(_fit, data, n_factors=n_factors, **settings)
    agree = _no_worse(data, predict_libmf, slack=0.002)
    [row] = race(case, fit, {"LIBMF": fit_libmf}, agree=agree, turns=1 if quick else 2)
    row.target, row.note = None if quick else target, _spelt(settings)
    yield row
    if row.megabytes is not None:
        yield Figure(f"{case}: extra memory", row.megabytes, "MB", at_most=300)
    threaded = fit()
    with threadpool_limits(1):
        alone = fit()
    different = np.count_nonzero(alone.user_factors_.view(np.int32) != threaded.user_factors_.view(np.int32))
    yield Figure(f"{case}: factors that differ between 1 and {THREADS} threads", int(different), at_most=0)


def _on_one_thread(data: Split, **settings: Any) -> tuple[float, float | None, float]:
    """A fit's CPU seconds, extra megabytes and test RMSE."""
    with threadpool_limits(1):
        start = time.process_time()
        model, megabytes = with_peak_memory(partial(_fit, data, **settings))
        return time.process_time() - start, megabytes, data.rmse(model.predict(data.X_test))


def growth(quick: bool) -> Iterator[Figure]:
    for count in [] if quick else [10_000_000, 100_000_000]:
        elapsed, megabytes, error = _on_one_thread(generated(count), n_factors=32, **_GIVEN[32][0])
        case, note = f"{count:,} ratings, 32 factors", f"one run on one thread; test RMSE {error:.4f}"
        yield Figure(f"{case}: CPU time", 1e9 * elapsed / count, "ns a rating", note=note)
        if megabytes is not None:
            yield Figure(f"{case}: extra memory", 1e6 * megabytes / count, "bytes a rating")


def large_defaults(quick: bool) -> Iterator[Figure]:
    if not quick:
        elapsed, _, error = _on_one_thread(generated(10_000_000))
        note = f"one run on one thread: {elapsed:.0f} s of CPU time"
        yield Figure("10,000,000 ratings: no arguments", error, "RMSE", note=note)


def top_ten(quick: bool) -> Iterator[Race]:
    import scipy.sparse
    from implicit.cpu.topk import topk

    data = generated(500_000 if quick else 10_000_000)
    seen = scipy.sparse.coo_matrix((data.y, tuple(data.X.T)))
    # Without biases, so that the peers rank by the very same product.
    model = MatrixFactorization(32, biases=False, random_state=0, **_GIVEN[32][0]).fit(seen)
    seen = seen.tocsr()[model.user_ids_][:, model.item_ids_]
    q, p = model.user_factors_, model.item_factors_

    def with_numpy(batch: int = 256) -> tuple[NDArray[Any], NDArray[Any]]:
        items, best = np.empty((len(q), 10), np.int64), np.empty((len(q), 10), np.float32)
        for first in range(0, len(q), batch):
            rows = slice(first, first + batch)
            scores = q[rows] @ p.T
            scores[seen[rows].nonzero()] = -np.inf
            places = np.argpartition(scores, -10)[:, -10:]
            values = np.take_along_axis(scores, places, 1)
            order = np.argsort(-values)
            items[rows], best[rows] = (np.take_along_axis(a, order, 1) for a in (places, values))
        return items, best

    def agree(ours: Any, theirs: Any) -> str:
        np.testing.assert_allclose(ours[1], theirs[1], atol=1e-4)
        return f"{np.mean(ours[0] == model.item_ids_[theirs[0]]):.2%} the same items"

    peers = {
        "implicit": lambda: topk(p, q, 10, filter_query_items=seen, num_threads=THREADS),
        "NumPy, argpartition": with_numpy,
    }
    case = f"Top 10 unseen of {len(p):,} items for {len(q):,} users, 32 factors"
    rows = race(case, partial(model.recommend, model.user_ids_), peers, agree=agree, turns=1 if quick else 2)
    fastest(rows, None if quick else 4.0)
    yield from rows


PARTS = {
    "surprise": beside_surprise,
    "defaults": defaults,
    "new_users": new_users,
    "libmf32": partial(beside_libmf, 32),
    "libmf128": partial(beside_libmf, 128),
    "growth": growth,
    "large_defaults": large_defaults,
    "top_ten": top_ten,
}
