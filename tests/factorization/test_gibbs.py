import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastls import MatrixFactorization, _native
from fastls.factorization.ratings._gibbs import _Mean
from fastls.factorization.serving._lists import Lists

seeds, DRAWS = st.integers(0, 2**32), 1500


def gibbs(n_factors=8, **options):
    return MatrixFactorization(n_factors, **{"solver": "gibbs", "n_epochs": 60, "random_state": 0} | options)


def assert_standard_normal(draws):
    assert np.abs(draws.mean(axis=0)).max() < 6 / len(draws) ** 0.5
    assert np.abs(draws.T @ draws / len(draws) - np.eye(draws.shape[1])).max() < 8 / len(draws) ** 0.5


@pytest.mark.parametrize(("k", "n"), [(0, 3), (2, 0), (6, 2), (13, 130)])
def test_rows_are_drawn_from_their_posterior(isa, k, n):
    rng = np.random.default_rng(k)
    p, biases, y, prior = (rng.normal(size=shape).astype(np.float32) for shape in [(40, k), 40, n, k + 1])
    others, weights, precisions = (
        rng.integers(40, size=n, dtype=np.int32),
        rng.random(40, np.float32),
        0.1 + rng.random(k + 1),
    )
    lists = Lists.one(others, y).chosen(np.zeros(DRAWS, int))
    model = np.tile(prior, (DRAWS, 1)), precisions, np.full(DRAWS, 3, np.float32), weights
    means, draws, squares = _native.core.sample_rows(*lists, p, biases, *model, 1)
    Z, w, y = np.c_[p[others], np.ones(n)], weights[others].astype(float), y - biases[others].astype(float)
    system = 3 * Z.T * w @ Z + np.diag(precisions)
    assert_allclose(means[0], np.linalg.solve(system, 3 * Z.T * w @ y + precisions * prior), atol=1e-5)
    assert_standard_normal((draws - means) @ np.linalg.cholesky(system))
    assert_allclose(squares, np.square(y - draws @ Z.T) @ w, rtol=1e-4, atol=1e-5)


def test_implicit_effects_are_drawn_from_their_posterior(isa):
    rng = np.random.default_rng(0)
    counts, scales, rows = rng.integers(3, size=(4, 9)), rng.random(9, np.float32), rng.normal(size=(9, 1))
    raters = Lists.bounded(
        np.append(0, counts.sum(axis=1).cumsum()),
        np.tile(range(9), 4).repeat(counts.ravel()).astype(np.int32),
        np.empty(99),
    )
    # Each column is a chain of its own.
    effects, deviations = np.zeros((4, DRAWS), np.float32), np.tile(rows, DRAWS).astype(np.float32)
    for seed in range(40):
        _native.core.sample_effects(
            *raters[:3], scales, np.full(DRAWS, 2.0), np.full(DRAWS, 3.0), seed, effects, deviations
        )
    N = counts.T * scales[:, None]
    system = 2 * N.T @ N + 3 * np.eye(4)
    assert_allclose(deviations, rows - N @ effects, atol=1e-4)
    assert_standard_normal((effects - np.linalg.solve(system, 2 * N.T @ rows)).T @ np.linalg.cholesky(system))


@given(seeds, st.integers(1, 9), st.integers(1, 12))
def test_the_mean_of_the_draws_is_exact_while_its_rank_fits(isa, seed, n_users, count):
    rng, mean = np.random.default_rng(seed), _Mean([n_users, 30], 9)
    draws = [[rng.normal(size=(n, 4)).astype(np.float32) for n in (n_users, 30)] for _ in range(count)]
    for sides in draws:
        mean.add(*sides)
    (q, p), biases = mean.result()
    assert_allclose(q @ p.T, np.mean([a[:, :3] @ b[:, :3].T for a, b in draws], axis=0), atol=1e-3)
    assert_allclose(biases[1], np.mean([b[:, 3] for _, b in draws], axis=0), atol=1e-6)


@pytest.mark.parametrize("biases", [True, False])
def test_it_is_about_as_accurate_as_sgd_and_its_intervals_cover(ratings, biases):
    X, y, X_test, y_test = ratings
    model = pickle.loads(pickle.dumps(gibbs(biases=biases, clip=False).fit(X, y)))
    mean, spread = model.predict(X_test, return_std=True)
    assert model.score(X_test, y_test) + 0.01 > MatrixFactorization(8, biases=biases, random_state=0).fit(
        X, y
    ).score(X_test, y_test)
    assert 0.86 < np.mean(np.abs(y_test - mean) < 1.645 * spread) < 0.94
    scaled = gibbs(biases=biases, clip=False).fit(X, 1024 * y).predict(X_test, return_std=True)
    assert_allclose(scaled, (1024 * mean, 1024 * spread), rtol=1e-4)


def test_who_rated_what_tells_of_a_user_s_taste():
    rng = np.random.default_rng(0)
    users = np.arange(600).repeat(6)
    # Harsh users rate the odd items, and the ratings alone are too noisy to show who is harsh.
    X = np.c_[users, 2 * rng.integers(20, size=len(users)) + (users % 2 ^ (rng.random(len(users)) < 0.1))]
    model = gibbs(0).fit(X, rng.normal(-(users % 2), 2))
    own = np.bincount(users, rng.normal(-(users % 2), 2))
    truth = -(np.arange(600) % 2)
    assert np.corrcoef(model.user_biases_, truth)[0, 1] > np.corrcoef(own, truth)[0, 1] + 0.15


def test_the_spread_falls_as_a_new_user_rates(ratings):
    X, y = ratings[:2]
    model, own = gibbs().fit(X, y), X[:, 0] == X[0, 0]
    pairs = np.c_[np.full(own.sum(), 999), X[own, 1]]
    before = model.predict(pairs, return_std=True)
    after = model.partial_fit(pairs, y[own]).predict(pairs, return_std=True)
    assert (after[1] < before[1]).all()
    assert np.std(after[0] - y[own]) < 0.7 * np.std(before[0] - y[own])
    assert_array_equal(after[0], model.predict(pairs))


@pytest.mark.parametrize("n_factors", [0, 1, 12])
@pytest.mark.parametrize(
    ("X", "y"), [([(0, 0)], [3]), ([(0, 0)] * 40, range(40)), ([(0, 0), (1, 1)], [1, 1e20])]
)
def test_tiny_tables_give_numbers(n_factors, X, y):
    model = gibbs(n_factors, n_epochs=1 + 9 * bool(n_factors)).fit(X, y).partial_fit([(5, 0)], [2])
    assert np.isfinite(model.predict([(0, 0), (5, 0), (9, 9)], return_std=True)).all()


def test_options_that_it_would_ignore_or_lacks_are_refused(model, ratings):
    with pytest.raises(ValueError, match="alpha must be 'auto'"):
        gibbs(alpha=0.1).fit(*ratings[:2])
    with pytest.raises(ValueError, match="solver='gibbs'"):
        model.predict(ratings[2], return_std=True)
