"""Ridge fits of many sparse columns: conjugate gradients, the sparse factor, and their cross-validation."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold

import fastls
from fastls import _native
from fastls._inputs import as_table
from fastls.linear.selection import _iterative
from reference import choosing
from reference.linear import minimum_norm

seeds = st.integers(0, 2**32)
MSE = "neg_mean_squared_error"


def padded(X):
    """Empty columns change the route and not the answer."""
    X = scipy.sparse.csr_array(X)
    return scipy.sparse.hstack([X, scipy.sparse.csr_array((X.shape[0], 2100), dtype=X.dtype)], "csr")


def words(rng, n, p, length=3.0):
    """Some columns are nearly full, and many have one entry or none."""
    X = (rng.random((n, p)) < length / np.arange(3, p + 3)) * rng.lognormal(0, 0.5, (n, p))
    return X, X @ rng.normal(size=p) + rng.normal(size=n)


def differences(order, n):
    steps = np.polynomial.polynomial.polypow([1.0, -1], order)
    return scipy.sparse.diags_array(steps, offsets=-np.arange(order + 1), shape=(n + order, n), format="csr")


@given(
    seed=seeds,
    alpha=st.sampled_from([0, 1e-2, 1, 1e4]),
    ones=st.booleans(),
    weighted=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_it_equals_the_dense_fit(isa, seed, alpha, ones, weighted, fit_intercept):
    rng = np.random.default_rng(seed)
    X, y = words(rng, *rng.integers(2, 70, 2))
    X = np.sign(X) if ones else X
    w = np.append(1, rng.choice([0, 0.1, 1, 5], len(y) - 1)) if weighted else None
    options = {"fit_intercept": fit_intercept, "sample_weight": w}
    fit, wanted = fastls.ridge(padded(X), y, alpha, **options), fastls.ridge(X, y, alpha, **options)
    size = np.abs(wanted.coef).max() + 1
    assert_allclose(fit.coef, np.append(wanted.coef, np.zeros(2100)), atol=1e-8 * size)
    assert fit.intercept == pytest.approx(wanted.intercept, abs=1e-8 * size)
    assert fit.rss == pytest.approx(wanted.rss, rel=1e-8, abs=1e-14 * (y @ y))


@pytest.mark.parametrize(("order", "n"), [(1, 12_000), (2, 2100)])
@pytest.mark.parametrize("alpha", [0, 1e-30])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_a_sparse_factor_solves_what_stalls_the_iteration(isa, order, n, alpha, fit_intercept):
    X, coef = differences(order, n), np.random.default_rng(0).normal(size=n).cumsum()
    # A constant is orthogonal to every column of differences.
    fit = fastls.ridge(X, X @ coef + 3, alpha, fit_intercept=fit_intercept)
    assert_allclose(fit.coef, coef, atol=1e-8 * np.abs(coef).max())
    assert fit.rank == (n if alpha == 0 else None)


def test_a_stalled_iteration_still_gives_the_minimum_norm(isa):
    X, y = differences(1, 6000).T.tocsr(), np.random.default_rng(0).normal(size=6000)
    coef = np.append(0, -y.cumsum())
    assert_allclose(fastls.lstsq(X, y).coef, coef - coef.mean(), atol=1e-8)


def test_dependent_columns_of_unlike_units_get_the_minimum_norm(isa):
    rng = np.random.default_rng(0)
    X = (rng.random((600, 250)) < 0.4) * rng.normal(size=(600, 250)) * np.geomspace(1, 1e4, 250)
    X, y = np.c_[X, 2 * X[:, 3], X[:, 7] + X[:, 20]], rng.normal(size=600)
    coef, _ = minimum_norm(X, y, fit_intercept=True)
    assert_allclose(fastls.lstsq(padded(X), y, fit_intercept=True).coef[:252], coef, atol=1e-9)


@pytest.mark.parametrize("alpha", [1e-3, 1.0])
def test_a_block_of_the_fullest_columns_changes_only_the_steps(isa, alpha):
    X, y = words(np.random.default_rng(0), 2500, 1000, 4)
    X[:, 1], w = X[:, 0], np.arange(2500) % 3
    found, wanted = (fastls.ridge(x, y, alpha, fit_intercept=True, sample_weight=w) for x in (padded(X), X))
    assert_allclose(found.coef[:1000], wanted.coef, atol=1e-7)


def test_what_nothing_solves_is_an_error():
    with pytest.raises(ValueError, match=r"did not converge.* larger alpha"):
        fastls.lstsq(differences(5, 2100), np.random.default_rng(0).normal(size=2105))


@pytest.mark.parametrize("shape", [(12, 40), (3000, 2100)])
def test_large_integers_are_shifted_before_they_are_rounded(shape):
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array(shape, density=3 / shape[1], random_state=rng).sign().astype(np.int64)
    times, y, start = rng.integers(0, 9, (shape[0], 1)), rng.integers(0, 99, shape[0]), 17 * 10**17
    found, wanted = (
        fastls.ridge(scipy.sparse.hstack([X, times + each]), y + each, 1.0, fit_intercept=True)
        for each in (start, 0)
    )
    assert_allclose(found.coef, wanted.coef, atol=1e-9)


def test_iterating_first_loses_nothing_of_the_direct_fit(isa):
    X, y = words(np.random.default_rng(0), 900, 700)
    sparse = scipy.sparse.csr_array(X)
    assert _native.core.fit_if_iterating_is_quicker(as_table(sparse, "X").data, y, None, 3.0, True)
    model, wanted = fastls.Ridge(3.0).fit(sparse, y), fastls.Ridge(3.0).fit(X, y)
    sparse.data[:] = 0
    assert_allclose(model.coef_, wanted.coef_, rtol=0, atol=1e-13)
    for fit in (pickle.loads(pickle.dumps(model)).result_, model.result_):
        assert_allclose(fit.stderr, wanted.result_.stderr, rtol=1e-9)
    assert_allclose(model.partial_fit(X[:9], y[:9]).coef_, wanted.partial_fit(X[:9], y[:9]).coef_, atol=1e-11)


@given(seed=seeds, length=st.sampled_from([0, 1, 15, 16, 17, 1500]), repeats=st.booleans())
def test_unsorted_rows_are_sorted(isa, seed, length, repeats):
    rng = np.random.default_rng(seed)
    rows = [rng.choice(2000, size, replace=repeats) for size in (length, 3, 0, 40)]
    starts, columns = np.cumsum([0, *map(len, rows)], dtype=np.int32), np.concatenate(rows).astype(np.int32)
    X = scipy.sparse.csr_array((rng.random(len(columns)), columns.copy(), starts), (4, 2000))
    assert_allclose(_native.core.multiply(as_table(X, "X").data, np.ones((2000, 1)))[:, 0], X @ np.ones(2000))
    assert_array_equal(X.indices, columns)
    assert_allclose(as_table(X, "X").to_numpy(), X.toarray())


@pytest.fixture
def small_is_large(monkeypatch):
    monkeypatch.setattr(_iterative, "_LEAST_SIZE", 20)
    monkeypatch.setattr(_iterative, "_MOST_OPERATIONS", 1e6)


@pytest.mark.filterwarnings("ignore:the best alpha lies on the edge")
@pytest.mark.parametrize("shape", [(90, 45), (40, 70)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_iterated_folds_equal_refits(isa, small_is_large, shape, fit_intercept):
    X, y = words(np.random.default_rng(0), *shape, 9)
    y, w, alphas = np.c_[y, y**2], np.arange(len(y)) % 4, [1, 1e-2, 100, 3]
    model = fastls.RidgeCV(
        alphas, cv=KFold(3), scoring=MSE, alpha_per_target=True, fit_intercept=fit_intercept
    )
    wanted = choosing.folds(X, y, alphas, list(KFold(3).split(X)), weights=w, fit_intercept=fit_intercept)
    assert_allclose(-model.fit(scipy.sparse.csr_array(X), y, w).cv_scores_, wanted, rtol=1e-6)
    model.set_params(scoring="neg_mean_absolute_error")
    assert_allclose(model.fit(scipy.sparse.csr_array(X), y).cv_scores_, model.fit(X, y).cv_scores_, rtol=1e-6)


@pytest.mark.parametrize("kind", ["words", "a column of large units", "noise", "levels"])
def test_five_shuffled_folds_stand_in_for_a_slow_leave_one_out(small_is_large, kind):
    rng = np.random.default_rng(0)
    X, y = words(rng, 400, 90, 9)
    X[:, 0] *= 1e7 if kind == "a column of large units" else 1
    y, given = rng.normal(size=400) if kind == "noise" else y, scipy.sparse.csr_array(X)
    if kind == "levels":
        given = pd.DataFrame({"id": pd.Categorical(rng.integers(0, 90, 400))})
        X = pd.get_dummies(given, dtype=float).to_numpy()
        y = X @ rng.normal(size=X.shape[1]) + rng.normal(size=400)
    model = fastls.RidgeCV().fit(given, y)
    wanted = fastls.RidgeCV(cv=KFold(5, shuffle=True, random_state=0), scoring=MSE).fit(X, y)
    assert (model.cv_method_, wanted.cv_method_) == ("5 shuffled folds", "cv")
    assert model.best_score_ == pytest.approx(wanted.best_score_, rel=1e-5)
    assert_allclose(model.coef_, fastls.Ridge(model.alpha_).fit(X, y).coef_, atol=1e-9)
    assert fastls.RidgeCV().fit(X, y).cv_method_ == "leave-one-out"


def test_an_alpha_that_does_not_converge_scores_nan_unless_it_may_be_the_best(small_is_large, monkeypatch):
    def failing(*arguments, solve=_native.core.iterate_path):
        coef, intercept = solve(*arguments)
        return coef, np.where(arguments[3][:, None] < 1e-3, np.nan, intercept)

    monkeypatch.setattr(_native.core, "iterate_path", failing)
    X, y = words(np.random.default_rng(0), 120, 90, 9)
    model = fastls.RidgeCV([1e-6, 1e-2, 1, 1e3]).fit(scipy.sparse.csr_array(X), y)
    assert np.isnan(model.cv_scores_).tolist() == [True, False, False, False] and model.alpha_ == 1
    with pytest.raises(ValueError, match="did not converge at an alpha of 1e-06"):
        fastls.RidgeCV([1e-6, 1, 1e3]).fit(scipy.sparse.csr_array(X), y)
