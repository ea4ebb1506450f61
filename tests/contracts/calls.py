"""Every public call that reaches a kernel, on each of its routes, with inputs of four sizes."""

import copy
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.model_selection import ShuffleSplit

import fastls
from fastls import fmlp

K, M = 1000, 1000_000


class Call(NamedTuple):
    """`build(*size)` gives the call as a partial function."""

    build: Callable
    small: tuple  # About a millisecond.
    threaded: tuple  # Enough work for several threads.
    endless: tuple  # From many seconds to hours, in little memory.
    huge: tuple | None  # Small inputs that call for gigabytes, if there can be such.
    warm_up: float = 0.15  # The CPU seconds after which the endless call is on its route.


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


# Windows of these series make tables that are well conditioned, fit for refinement, past it, and singular.
SERIES = {
    "white": lambda steps, p: steps,
    "walk": lambda steps, p: steps.cumsum(),
    "smooth": lambda steps, p: 1 + 1e-9 * steps,
    "periodic": lambda steps, p: np.resize(steps[: p // 2 + 1], len(steps)),
}


def table(n, p, series="white", seed=0):
    """A large one is a view in which the rows overlap, and a huge one repeats one row."""
    if n > 10 * M:
        return np.broadcast_to(noise(p, seed=seed), (n, p))
    windows = sliding_window_view(SERIES[series](noise(n + p - 1, seed=seed), p), p)
    return windows if n * p > 2 * M else windows.copy()


def target(n, k=None):
    return table(n, 1, seed=1)[:, 0] if k is None else table(n, k, seed=1)


def sparse_table(n, p, band):
    """Each row takes differences of `band` neighbouring columns, on which conjugate gradients are slow."""
    columns = np.arange(n)[:, None] % (p - band + 1) + np.arange(band)
    values = (-1.0) ** np.arange(band) + 1e-3 * noise(n, band)
    return scipy.sparse.csr_array((values.ravel(), columns.ravel(), np.arange(n + 1) * band), (n, p))


def weighted_fit(n, p):
    return partial(fastls.lstsq, table(n, p), target(n), fit_intercept=True, sample_weight=target(n) ** 2)


def fit_with_unused_rows(n, p):
    return partial(fastls.lstsq, table(n, p), target(n), sample_weight=np.arange(n) % 3 * 1.0)


def series_fit(series, n, p, k=None):
    return partial(fastls.lstsq, table(n, p, series), target(n, k))


def graded_fit(n, p):
    return partial(fastls.lstsq, table(n, p) * np.geomspace(1, 1e80, p), target(n))


def sparse_fit(n, p, band, k=None):
    # The empty rows keep the table sparse on the whole, however full the others are.
    X = scipy.sparse.vstack([sparse_table(n, p, band), scipy.sparse.csr_array((15 * n, p))], format="csr")
    return partial(fastls.ridge, X, target(16 * n, k), 1.0)


def iterative_fit(n, p, k, alpha):
    return partial(fastls.ridge, sparse_table(n, p, 2), target(n, k), alpha)


def iterative_validation(n, p):
    # Each row is unsorted, as from a text vectorizer.
    X = sparse_table(n, p, 2)
    X = scipy.sparse.csr_array(
        (X.data, (p - 1 - X.indices).astype(np.int32), X.indptr.astype(np.int32)), X.shape
    )

    # X goes by name, since the fuzzer would make it dense, and so large a dense problem is slow.
    def scores(y, *, X):
        return fastls.RidgeCV(cv=2).fit(X, y).cv_scores_

    return partial(scores, target(n), X=X)


def sparse_net_validation(n, p, eps):
    return partial(fastls.LassoCV(alphas=3, eps=eps, cv=2).fit, sparse_table(n, p, 2), target(n))


def rare_dummies(n, p):
    return partial(fastls.RidgeCV().fit, np.c_[table(n, p), np.eye(n, 2) * [1e-4, 1]], target(n))


def refused_fit(n, p):
    series = noise(n + p - 1)
    series[-n // 2 :] = np.nan

    def message(X, y):
        try:
            fastls.lstsq(X, y)
        except ValueError as error:
            return str(error)

    return partial(message, sliding_window_view(series, p), target(n))


def categorical_frame(n, levels):
    codes = np.random.default_rng(0).permutation(n) % levels
    return pd.DataFrame(
        {"x": noise(n), "g": pd.Categorical(codes), "h": pd.Categorical(codes // 2 % 3 + np.arange(n) % 2)}
    )


def categorical_fit(n, levels, k):
    X = categorical_frame(n, levels)
    X.loc[3, "x"] = np.nan
    return partial(fastls.lstsq, X, target(n, k), fit_intercept=True, missing="drop")


def further_levels(n, levels, k):
    X, y, first = categorical_frame(n, levels), target(n, k), np.arange(20) % 8
    return partial(fastls.LinearRegression().fit(X.iloc[first], y[first]).partial_fit, X, y)


def robust_fit(options, n, p):
    return partial(fastls.lstsq, table(n, p), target(n), **options)


def clustered_fit(n, p, chain):
    """Each level of one factor overlaps two of the other."""
    rows = np.arange(n)
    keys = np.c_[rows // chain, (rows + chain // 2) // chain]
    return partial(fastls.lstsq, table(n, p), target(n), absorb=keys, cluster=rows % 5)


def uneven_fit(n, p):
    rows = np.arange(n)
    weights = 10.0 ** (rows * 7 % 13)
    return partial(
        fastls.lstsq, table(n, p), target(n), absorb=np.c_[rows // 4, (rows + 2) // 4], sample_weight=weights
    )


def panel_fit(formula, options, n, periods):
    rows = np.arange(n)
    data = pd.DataFrame(noise(n, 3), columns=["y", "x", "z"]).assign(firm=rows // periods, t=rows % periods)
    return partial(fastls.ols, formula, data.assign(name=data.t.astype(str).astype(object)), **options)


def formula_fit(n, levels):
    data = categorical_frame(n, levels).assign(y=target(n))
    return partial(fastls.ols, "y ~ x * h + g", data, cov="HC3")


def linear_prediction(n, p, k):
    return partial(fastls.ridge(table(20, p), target(20, k), 1.0).predict, table(n, p))


def inference(n, p):
    def predict(X, y):
        model = fastls.Ridge().fit(X, y)
        return model.predict(X, return_std=True), model.summary().stderr

    return partial(predict, table(n, p), target(n))


def path(n, p, count):
    return partial(fastls.ridge_path, table(n, p), target(n), np.geomspace(1, 1e3, count))


def net_path(n, p, count, k=None):
    return partial(fastls.elastic_net_path, table(n, p), target(n, k), count, l1_ratio=0.9)


def iterative_net(n, p, eps):
    return partial(fastls.elastic_net_path, sparse_table(n, p, 2), target(n), 3, eps=eps)


def non_negative(n, p):
    return partial(fastls.lstsq, table(n, p), target(n), positive=True)


def groups(n, p, count):
    return partial(fastls.grouped, table(n, p), target(n), np.arange(n) % count)


def windows(n, p, window):
    return partial(fastls.rolling, table(n, p), target(n), window)


def panel(n, p, entities):
    def forecast(X, y, groups, times):
        fits = fastls.rolling(X, y, "900s", groups=groups, times=times, halflife=50, missing="drop_each")
        return np.nan_to_num(fits.predict_rows(X, lag=1))  # An entity's first rows have no forecast.

    return partial(forecast, table(n, p), target(n, 2), np.arange(n) % entities, np.arange(n).astype("M8[s]"))


def cancelling_scores(n, p):
    X = table(n, p)
    return partial(fastls.RidgeCV([1e-20]).fit, X, X[:, 0] - X[:, 1])


def repeated_row(n, p):
    return partial(fastls.RidgeCV().fit, table(n, p)[np.append(0, np.arange(n - 1))], target(n))


def stream(n, p):
    return partial(fastls.Moments().update, table(n, p), target(n))


def solved_stream(n, p, k):
    return partial(fastls.Moments().update(table(n, p), target(n, k)).solve, fit_intercept=True)


def fit(model, n, p):
    y = target(n)
    if isinstance(model, fastls.Perceptron) and n <= 10 * M:  # More rows are refused before y is read.
        y = y > 0
    return partial(copy.deepcopy(model).fit, table(n, p), y)


def further_fit(model, n, p, first_rows=12):
    rest = fit(model, n, p)
    return partial(rest.func.__self__.fit(*(a[:first_rows] for a in rest.args)).partial_fit, *rest.args)


def ratings(count, n_users, n_items, seed=0):
    """Every user and item occurs, if there are ratings enough."""
    rng = np.random.default_rng(seed)
    pairs = np.column_stack([rng.permutation(count) % n for n in (n_users, n_items)])
    return pairs, np.sin(pairs[:, 0]) * np.cos(pairs[:, 1]) + 0.1 * rng.standard_normal(count)


def factorization(solver, count, n_ids, n_factors, n_epochs, alpha=0.05):
    model = fastls.MatrixFactorization(
        n_factors, alpha=alpha, n_epochs=n_epochs, solver=solver, random_state=0
    )
    return partial(model.fit, *ratings(count, n_ids, n_ids))


def recommender(n_ids, n_factors):
    return factorization("sgd", 2 * n_ids, n_ids, n_factors, 1)()


def rating_prediction(count, n_factors):
    pairs = ratings(count, 50, 50)[0] if count <= 10 * M else np.broadcast_to([1, 2], (count, 2))
    return partial(recommender(50, n_factors).predict, pairs)


def ranking(method, n_ids, n_factors, queries, n):
    return partial(getattr(recommender(n_ids, n_factors), method), np.arange(queries) % n_ids, n)


def folding(count, n_users, n_factors):
    return partial(recommender(50, n_factors).partial_fit, *ratings(count, n_users, 55, seed=1))


def ranking_fit(method, count, n_users, n_items, n_factors=3, n_epochs=2, alpha=5.0):
    settings = {"n_factors": n_factors, "n_epochs": n_epochs, "alpha": alpha, "confidence": alpha}
    model = fastls.Recommender(method, random_state=0, **settings)
    return partial(model.fit, ratings(count, n_users, n_items)[0])


def timed_fit(count, n_users, n_items, method="ease"):
    pairs = ratings(count, n_users, n_items)[0]
    return partial(ranking_fit(method, count, n_users, n_items), times=pairs.sum(axis=1) % 30)


def described_fit(count, n_ids, n_terms):
    features = scipy.sparse.vstack([sparse_table(n_ids, n_terms, 3)] * 2)
    return partial(ranking_fit("popularity", count, n_ids, n_ids), item_features=features)


def pair_scores(n_users, n_items, count):
    model = ranking_fit("ease", 9 * max(n_users, n_items), n_users, n_items)()
    return partial(model.predict, ratings(count, n_users, n_items)[0])


def ranking_update(method, count, n_ids, n_factors=3):
    return partial(ranking_fit(method, 90, 20, 20, n_factors)().partial_fit, ratings(count, n_ids, n_ids)[0])


def ease_lists(method, n_users, n_items, queries, n):
    model = ranking_fit("ease", 9 * max(n_users, n_items), n_users, n_items)()
    return partial(getattr(model, method), np.arange(queries) % min(n_users, n_items), n)


def judging(n_ids, n):
    return partial(
        fastls.ranking_scores, recommender(n_ids, 16), ratings(n_ids, n_ids, n_ids, seed=1)[0], n=n
    )


def network(*hidden, n_members=16):
    return fastls.FMLPRegressor(hidden, n_members=n_members, random_state=0)


def network_fit(n, p, units):
    return fit(network(units), n, p)


def network_prediction(n, p):
    return partial(further_fit(network(8), 12, p)().predict, table(n, p), return_std=True)


def passes(function, n, p, units):
    first = (noise(units), table(p, units), np.broadcast_to(0.1, (p, units, 2)))
    weights = [first, (noise(1), noise(units, 1))]
    return partial(function, weights, table(n, p), *[target(n)] * (function is fmlp.backward))


def descent(kind, solver):
    model = kind(solver=solver, n_epochs=3, random_state=0)
    return Call(partial(fit, model), (30, 3), (20 * K, 20), (2 * M, 4 * K), (K * M, 3))


TALL = (2 * M, K)
BROAD = (21 * K, 20 * K)
ADALINE = fastls.Adaline(n_epochs=1, random_state=0)


def generalised_fit(model, n, p):
    y = target(n)
    if n <= 10 * M:
        y = np.digitize(y, [0] if model.get_params().get("l1_ratio") else [0, 1]) + 1
    return partial(model.fit, table(n, p), y)


def chunked_fit(n, p):
    import dask.array

    def coefficients(X, y):
        # Dask's own pool of threads hangs after a fork.
        with dask.config.set(scheduler="synchronous"):
            return (
                fastls.PoissonRegressor()
                .fit(dask.array.from_array(np.asarray(X), {0: n // 2}, name=False), y)
                .coef_
            )

    return partial(coefficients, table(n, p), target(n) ** 2)


def likelihood_fit(formula, family, n, levels):
    data = categorical_frame(n, levels).assign(y=np.rint(target(n) ** 2), k=np.arange(n) // 4 % levels)
    return partial(fastls.glm, formula, data, family, cov="HC1")


CALLS = {
    "glm": Call(
        partial(likelihood_fit, "y ~ x + g", "negative_binomial"),
        (40, 3),
        (20 * K, 9),
        (600 * K, 2 * K),
        None,
        1.0,
    ),
    "glm, effects": Call(
        partial(likelihood_fit, "I(y > 0) ~ x | g + k", "binomial"),
        (60, 3),
        (20 * K, 9),
        (2 * M, 300 * K),
        None,
        1.0,
    ),
    "LogisticRegression": Call(
        partial(generalised_fit, fastls.LogisticRegression()), (30, 3), (9 * K, 20), TALL, (K * M, 3)
    ),
    "LogisticRegression, lasso": Call(
        partial(generalised_fit, fastls.LogisticRegression(C=3, l1_ratio=1)),
        (6, 20),
        (200, 2 * K),
        (4 * K, 9 * K),
        (K, M),
        1.0,
    ),
    "LogisticRegressionCV": Call(
        partial(generalised_fit, fastls.LogisticRegressionCV(Cs=2, cv=2)),
        (30, 3),
        (3 * K, 9),
        (90 * K, K),
        None,
        0.5,
    ),
    "PoissonRegressor": Call(
        partial(generalised_fit, fastls.PoissonRegressor()), (30, 3), (9 * K, 20), TALL, None
    ),
    "PoissonRegressor, Dask": Call(chunked_fit, (30, 3), (20 * K, 20), (20 * K, K), None, 0.5),
    "GammaRegressor": Call(
        partial(generalised_fit, fastls.GammaRegressor()), (30, 3), (20 * K, 20), TALL, None
    ),
    "TweedieRegressor, wide": Call(
        partial(generalised_fit, fastls.TweedieRegressor(power=1.5)),
        (6, 20),
        (200, 2 * K),
        (100 * K, 50 * K),
        None,
    ),
    "lstsq": Call(weighted_fit, (30, 3), (40 * K, 20), TALL, BROAD),
    "lstsq, weights of zero": Call(fit_with_unused_rows, (30, 3), (40 * K, 20), TALL, BROAD),
    "lstsq, many columns": Call(partial(series_fit, "white"), (40, 20), (K, 300), TALL, BROAD),
    "lstsq, refined": Call(
        partial(series_fit, "walk"), (30, 3), (50 * K, 30), (6 * K, 500, 4 * K), BROAD, 0.8
    ),
    "lstsq, double-double": Call(
        partial(series_fit, "smooth"), (30, 3), (9 * K, 30), (20 * K, K), BROAD, 0.8
    ),
    "lstsq, singular": Call(
        partial(series_fit, "periodic"), (30, 5), (9 * K, 40), (3 * K, 2 * K), BROAD, 0.8
    ),
    "lstsq, many targets": Call(
        partial(series_fit, "white"), (30, 2, 9), (K, 40, 600), (M, 50, 20 * K), (K, 900, M)
    ),
    "lstsq, wide": Call(partial(series_fit, "white"), (6, 20), (60, 5 * K), (4 * K, 6 * K), (K, M)),
    "lstsq, wide and graded": Call(graded_fit, (6, 20), (60, 5 * K), (2 * K, 4 * K), None, 1.0),
    "lstsq, wide with many targets": Call(
        partial(series_fit, "white"), (6, 20, 3), (40, K, 300), (2 * K, 3 * K, 4 * K), (3, 100 * K, 100 * K)
    ),
    "lstsq, missing cell": Call(refused_fit, (30, 3), (200 * K, 20), (4 * M, 4 * K), BROAD),
    "lstsq, levels and gaps": Call(
        categorical_fit, (30, 3, 1), (60 * K, 20, 2), (6 * K, 2 * K, 2 * K), None, 0.5
    ),
    "LinearRegression.partial_fit, levels": Call(
        further_levels, (30, 3, 1), (20 * K, 9, 2), (6 * K, 2 * K, 2 * K), (60 * K, 30 * K, 1), 0.5
    ),
    "lstsq, HC3": Call(partial(robust_fit, {"cov": "HC3"}), (30, 3), (40 * K, 20), (200 * K, K), BROAD),
    "lstsq, HAC": Call(partial(robust_fit, {"lags": 5}), (30, 3), (40 * K, 20), (100 * M, 3), BROAD, 1.5),
    "lstsq, effects": Call(clustered_fit, (30, 2, 6), (40 * K, 9, 400), (M, 20, 4), (M, 2 * K, 4), 1.0),
    "lstsq, effects, uneven weights": Call(uneven_fit, (30, 2), (8 * K, 9), (M, 20), (M, 2 * K), 1.0),
    "ols, jackknife": Call(
        partial(panel_fit, "y ~ x | firm + name", {"cov": "CRV3", "cluster": "firm"}),
        (40, 4),
        (40 * K, 20),
        (200 * K, 300),
        None,
        1.0,
    ),
    "ols, instruments": Call(
        partial(panel_fit, "y ~ 1 | firm[t] | x ~ z", {"cov": "CRV3", "cluster": "t"}),
        (40, 4),
        (40 * K, 4),
        (M, K),
        None,
        1.0,
    ),
    "ols, panel HAC": Call(
        partial(panel_fit, "y ~ x * C(firm % 300) | firm", {"lags": 2, "time": "t", "entity": "firm"}),
        (64, 4),
        (4 * K, 400),
        (200 * K, 5),
        None,
        1.0,
    ),
    "ols": Call(formula_fit, (40, 3), (40 * K, 9), (300 * K, 1500), None, 1.0),
    "ridge, sparse": Call(
        sparse_fit, (9, 6, 2), (2 * K, 60, 5), (20 * K, 2 * K, 400, 500), (9, 2 * K, 2, 100 * K), 0.5
    ),
    "ridge, iterative": Call(
        iterative_fit,
        (9, 2100, 1, 1.0),
        (80 * K, 2100, 1, 1e3),
        (500 * K, 500 * K, 8, 1e-9),
        (9, K * M, 1, 1.0),
    ),
    "Fit.predict": Call(linear_prediction, (30, 3, 4), (30 * K, 20, 4), (4 * M, 20 * K, 3), (K * M, 3, 4)),
    "Ridge, inference": Call(inference, (30, 3), (9 * K, 70), TALL, BROAD),
    "Ridge.partial_fit": Call(partial(further_fit, fastls.Ridge()), (30, 3), (40 * K, 10), (K * M, 12), None),
    "ridge_path": Call(path, (300, 32, 8), (9 * K, 40, 12), (*TALL, 9), (*BROAD, 9)),
    "RidgeCV": Call(partial(fit, fastls.RidgeCV()), (30, 3), (9 * K, 40), TALL, BROAD),
    "RidgeCV, exactly": Call(cancelling_scores, (30, 3), (9 * K, 20), (30 * K, 700), BROAD, 1.0),
    "RidgeCV, folds": Call(partial(fit, fastls.RidgeCV(cv=3)), (30, 3), (9 * K, 40), TALL, BROAD),
    "RidgeCV, overlapping folds": Call(
        partial(fit, fastls.RidgeCV(cv=ShuffleSplit(2, random_state=0))), (30, 3), (9 * K, 40), TALL, BROAD
    ),
    "RidgeCV, rare dummies": Call(rare_dummies, (30, 3), (9 * K, 20), (30 * K, 700), None, 0.5),
    "LassoCV, sparse": Call(
        sparse_net_validation, (9, 600, 0.1), (4 * K, 4 * K, 0.1), (200 * K, 200 * K, 1e-9), None, 1.0
    ),
    "RidgeCV, iterative": Call(iterative_validation, (2100, 2100), (20 * K, 2100), (M, 500 * K), None, 1.0),
    "RidgeCV, wide and repeated": Call(repeated_row, (6, 20), (60, K), (3 * K, 4 * K), None, 0.5),
    "RidgeCV, wide": Call(partial(fit, fastls.RidgeCV()), (6, 20), (60, 3 * K), (3 * K, 4 * K), (K, M), 0.5),
    "Lasso": Call(partial(fit, fastls.Lasso(0.01)), (30, 3), (9 * K, 40), TALL, BROAD),
    "ElasticNet": Call(partial(fit, fastls.ElasticNet(0.01)), (30, 3), (9 * K, 40), TALL, BROAD),
    "LassoCV": Call(partial(fit, fastls.LassoCV(alphas=4)), (30, 3), (9 * K, 40), TALL, BROAD),
    "ElasticNetCV, wide": Call(
        partial(fit, fastls.ElasticNetCV(alphas=3, cv=2)), (6, 20), (60, 5 * K), (4 * K, 9 * K), (K, M), 1.0
    ),
    "elastic_net_path": Call(net_path, (30, 3, 4), (K, 90, 9, 5), (2 * K, 1500, 2 * K), (30, 9, M, K), 0.5),
    "elastic_net_path, iterative": Call(
        iterative_net, (9, 2100, 0.1), (9 * K, 9 * K, 0.05), (200 * K, 200 * K, 1e-9), (9, K * M, 0.1), 1.0
    ),
    "lstsq, positive": Call(non_negative, (30, 3), (9 * K, 40), (3 * K, 7 * K), BROAD, 1.0),
    "BestSubset": Call(partial(fit, fastls.BestSubset(cv=2)), (30, 3), (9 * K, 12), (20 * M, 40), (K * M, 3)),
    "grouped": Call(groups, (30, 2, 3), (30 * K, 4, 500), (M, K, 50), (200 * K, 900, 200 * K)),
    "rolling": Call(windows, (30, 2, 9), (20 * K, 4, 700), (40 * K, 200, 400), (K * M, 3, 9)),
    "rolling, panel": Call(panel, (30, 2, 3), (20 * K, 4, 7), (40 * K, 200, 2), (200 * K, 900, 2)),
    "Moments.update": Call(stream, (30, 3), (40 * K, 20), TALL, BROAD),
    "Moments.solve": Call(solved_stream, (30, 3, 2), (400, 200, 9), (9, 300, 9 * K), None, 1.0),
    "Adaline, sgd": descent(fastls.Adaline, "sgd"),
    "Adaline, batch": descent(fastls.Adaline, "batch"),
    "Adaline.partial_fit": Call(
        partial(further_fit, ADALINE), (30, 3), (40 * K, 20), (2 * M, 4 * K), (K * M, 3)
    ),
    "Perceptron, sgd": descent(fastls.Perceptron, "sgd"),
    "Perceptron, batch": descent(fastls.Perceptron, "batch"),
    "MatrixFactorization, sgd": Call(
        partial(factorization, "sgd"),
        (60, 9, 3, 2, "auto"),
        (90 * K, 2 * K, 16, 2),
        (50 * K, K, 64, M),
        (200 * K, 200 * K, 4096, 1),
    ),
    "MatrixFactorization, als": Call(
        partial(factorization, "als"),
        (40, 9, 3, 2),
        (30 * K, 500, 8, 2),
        (200 * K, 40, 2 * K, 9),
        (200 * K, 200 * K, 4096, 1),
    ),
    "MatrixFactorization, gibbs": Call(
        lambda *size: factorization("gibbs", *size, alpha="auto"),
        (40, 9, 3, 2),
        (30 * K, 500, 8, 2),
        (50 * K, K, 64, M),
        (200 * K, 200 * K, 4096, 1),
    ),
    "MatrixFactorization.predict": Call(rating_prediction, (30, 3), (90 * K, 64), (2 * K * M, 3), (K * M, 3)),
    "MatrixFactorization.partial_fit": Call(
        folding, (30, 60, 3), (9 * K, 300, 16), (200 * K, 60, 2 * K), (200 * K, 200 * K, 4096)
    ),
    "recommend": Call(
        partial(ranking, "recommend"), (20, 3, 9, 4), (2 * K, 16, 2 * K, 5), (30 * K, 64, M, 1), (20, 3, K, M)
    ),
    "similar_items": Call(
        partial(ranking, "similar_items"),
        (20, 3, 2, 4),
        (2 * K, 16, 2 * K, 5),
        (30 * K, 64, M, 1),
        (20, 3, K, M),
    ),
    "ranking_scores": Call(judging, (20, 3), (2 * K, 5), (200 * K, 5), (K, M), 0.5),
    "Recommender, search": Call(
        partial(ranking_fit, "auto"),
        (40, 9, 8, 3, 2, "auto"),
        (4 * K, 200, 200, 8, 2, "auto"),
        (500 * K, 9 * K, 9 * K, 64, 9, "auto"),
        (200 * K, 200 * K, 200 * K, 4096, 1, "auto"),
    ),
    "Recommender, als": Call(
        partial(ranking_fit, "als"),
        (40, 9, 8),
        (60 * K, 2 * K, K, 16),
        (50 * K, K, K, 64, M),
        (200 * K, 200 * K, 200 * K, 4096),
    ),
    "Recommender, ease": Call(
        partial(ranking_fit, "ease"),
        (40, 8, 9),
        (40 * K, 600, 700),
        (M, 9 * K, 9 * K),
        (M, 30 * K, 30 * K),
        0.8,
    ),
    "Recommender, times": Call(
        timed_fit, (900, 60, 70), (20 * K, 400, 300), (M, 9 * K, 9 * K), (M, 30 * K, 30 * K), 0.8
    ),
    "Recommender, item features": Call(
        described_fit, (40, 9, 5), (9 * K, 300, 200), (300 * K, 30 * K, 4 * K), None, 0.5
    ),
    "Recommender.predict": Call(pair_scores, (8, 9, 1), (200, 2 * K, 2 * K), (2 * K, 200 * K, 9 * K), None),
    "Recommender.partial_fit": Call(
        partial(ranking_update, "als"),
        (40, 22),
        (20 * K, 500, 16),
        (M, 9 * K, K),
        (200 * K, 200 * K, 512),
        0.5,
    ),
    "recommend, ease": Call(
        partial(ease_lists, "recommend"), (9, 8, 9, 4), (500, 400, 4 * K, 5), (K, K, 9 * M, 1), (9, 8, K, M)
    ),
    "similar_items, dual ease": Call(
        partial(ease_lists, "similar_items"),
        (8, 9, 2, 4),
        (200, 2 * K, 300, 5),
        (K, 50 * K, M, 1),
        (8, 9, K, M),
    ),
    "FMLPRegressor.fit": Call(network_fit, (12, 2, 2), (40, 3, 4), (9 * K, 500, 64), (12, 9 * K, 9 * K)),
    "FMLPRegressor.partial_fit": Call(
        partial(further_fit, network(16)), (30, 2), (3 * K, 5), (M, 100), (K * M, 2)
    ),
    "FMLPRegressor.predict": Call(network_prediction, (30, 2), (9 * K, 5), (2 * M, 200), (K * M, 2)),
    "fmlp.forward": Call(
        partial(passes, fmlp.forward), (30, 3, 4), (9 * K, 9, 32), (M, K, 300), (K * M, 3, 4)
    ),
    "fmlp.backward": Call(
        partial(passes, fmlp.backward), (30, 3, 4), (9 * K, 9, 32), (M, K, 300), (3, 30 * K, 30 * K)
    ),
}


def build(name, size):
    return CALLS[name].build(*getattr(CALLS[name], size))


# Nothing that `run` does may change a job, so the tests share them.
shared = cache(build)


def model_of(job):
    return getattr(job.func, "__self__", None)


def run(job):
    """The job's result. A method that learns does so on a copy of its model."""
    function = job.func
    if function.__name__ in ("fit", "partial_fit", "update"):
        function = getattr(copy.deepcopy(model_of(job)), function.__name__)
    return function(*job.args, **job.keywords)
