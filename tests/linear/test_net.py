"""The solvers of the lasso, the elastic net and non-negative fits."""

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastls
from reference.awkward import Awkward, awkward
from reference.optimality import PROMISE, violations
from reference.precise import Precise

seeds = st.integers(0, 2**32)


def padded(X, width):
    """Empty columns change the route and not the answer."""
    return scipy.sparse.hstack([scipy.sparse.csr_array(X), scipy.sparse.csr_array((len(X), width))], "csr")


def on_route(route, rng):
    """A table, and its X as that route takes it."""
    n, p = (rng.integers(3, 15), rng.integers(17, 40)) if route == "wide" else rng.integers([2, 1], [80, 12])
    table = awkward(rng, n, p)
    if route == "large":
        return table, table.tiled(2000 // n + 1)
    if route.startswith("sparse"):
        table = table.as_type(float)
        return table, table._replace(X=padded(table.X.to_numpy(), 2100 * (route == "sparse columns")))
    return table, table


def own_columns(fit, table, given):
    p = table.X.shape[1]
    assert not fit.coef[p:].any()
    fit.coef, fit.rss = fit.coef[:p], fit.rss * len(table.y) / len(given.y)
    return fit


ROUTES = ["tall", "large", "wide", "sparse", "sparse columns"]


@pytest.mark.parametrize("route", ROUTES)
@given(seed=seeds, l1_ratio=st.sampled_from([1, 1, 0.5, 0.01]), positive=st.booleans())
def test_the_optimality_conditions_hold_on_awkward_tables(isa, route, seed, l1_ratio, positive):
    rng = np.random.default_rng(seed)
    table, given = on_route(route, rng)
    options = {"l1_ratio": l1_ratio, "positive": positive, **given.options}
    path = fastls.elastic_net_path(given.X, given.y, 6, eps=rng.choice([1e-3, 1e-9, 1e-16]), **options)
    alpha = 10 ** rng.uniform(-6, 1)
    [single] = fastls.elastic_net_path(given.X, given.y, [alpha], **options)
    fits = [
        (a, own_columns(fit, table, given))
        for a, fit in [*zip(path.alphas, path, strict=True), (alpha, single)]
    ]
    for found in violations(table, fits, l1_ratio, positive):
        assert max(found.values()) <= 1, found


@pytest.mark.parametrize("route", ROUTES)
@given(seed=seeds, alpha=st.sampled_from([1e-6, 1.0, 1e6]))
def test_non_negative_ridge_is_ridge_on_what_it_keeps(isa, route, seed, alpha):
    table, given = on_route(route, np.random.default_rng(seed))
    copies = len(given.y) / len(table.y)
    fit = own_columns(
        fastls.ridge(given.X, given.y, alpha * copies, positive=True, **given.options), table, given
    )
    weight = len(table.y) if table.weights is None else table.weights.sum()
    [found] = violations(table, [(alpha / weight, fit)], 0, positive=True)
    assert max(found.values()) <= 1, found
    assume(fit.coef.any())
    precise = Precise(table._replace(X=table.X.loc[:, fit.coef > 0]), alpha)
    assert fit.rss == pytest.approx(precise.rss, rel=1e-8, abs=1e-26 * precise.terms)


@given(
    seed=seeds,
    shape=st.sampled_from([(40, 1), (60, 12), (300, 70), (30, 30), (15, 60)]),
    storage=st.sampled_from([np.asarray, np.asfortranarray, scipy.sparse.csc_array]),
    correlation=st.sampled_from([0, 3, 100]),
)
def test_non_negative_least_squares_agrees_with_scipy(isa, seed, shape, storage, correlation):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=shape) + correlation * rng.random((shape[0], 1))
    y = X @ rng.normal(size=shape[1]) + rng.normal(size=shape[0])
    coef, norm = scipy.optimize.nnls(X, y, maxiter=10**4)
    fit = fastls.lstsq(storage(X), y, positive=True)
    assert fit.coef.min() >= 0
    assert fit.rss == pytest.approx(norm**2, rel=1e-9, abs=1e-20 * (y @ y))
    assert_allclose(X @ fit.coef, X @ coef, atol=1e-9 * np.abs(y).max())
    if shape[0] > shape[1]:
        assert_array_equal(fit.coef == 0, coef == 0)
        assert_allclose(fit.coef, coef, atol=1e-10 * np.abs(coef).max())


@pytest.mark.parametrize("width", [0, 2100])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_non_negative_fit_does_not_mine_the_rounding_of_a_scaled_dummy_trap(isa, width, dtype):
    rng = np.random.default_rng(0)
    levels, y = rng.integers(0, 6, 500), rng.normal(size=500)
    X = np.eye(6)[levels]
    X = ((X - X.mean(axis=0)) / X.std(axis=0)).astype(dtype)
    fit = fastls.lstsq(padded(X, width).astype(dtype), y - y.mean() + 1, positive=True)
    assert fit.coef.max() < 1
    assert_allclose(X @ fit.coef[:6], pd.Series(y).groupby(levels).transform("mean") - y.mean(), atol=1e-5)


def test_a_perfect_non_negative_fit_has_exact_zeros(isa):
    rng = np.random.default_rng(0)
    X, coef = rng.integers(0, 9, (80, 30)) + 20 * rng.integers(0, 3, (80, 1)), rng.integers(-3, 4, 30).clip(0)
    assert_array_equal(fastls.lstsq(X, X @ coef + 7, fit_intercept=True, positive=True).coef, coef)


@pytest.mark.parametrize("shape", [(100, 8), (20, 50)])
def test_copies_go_to_the_first_in_a_lasso_and_share_in_an_elastic_net(isa, shape):
    rng = np.random.default_rng(0)
    X, y, p = rng.normal(size=shape), rng.normal(size=shape[0]), shape[1]
    lasso, net = (model(0.02).fit(np.c_[X, X], y).coef_ for model in (fastls.Lasso, fastls.ElasticNet))
    assert_allclose(lasso, np.r_[fastls.Lasso(0.02).fit(X, y).coef_, np.zeros(p)], rtol=1e-9)
    assert_allclose(net[:p], net[p:], rtol=1e-9)


@pytest.mark.parametrize("shape", [(60, 8), (20, 50)])
@pytest.mark.parametrize(
    ("x_unit", "y_unit"), [(2.0**600, 1), (2.0**-600, 1), (1, 2.0**400), (2.0**-300,) * 2]
)
def test_units_change_nothing_else(isa, shape, x_unit, y_unit):
    rng = np.random.default_rng(0)
    X, y, w = rng.normal(size=shape), rng.normal(size=shape[0]), rng.random(shape[0])
    plain = fastls.elastic_net_path(X, y, 9, sample_weight=w, fit_intercept=True)
    scaled = fastls.elastic_net_path(X * x_unit, y * y_unit, 9, sample_weight=w * 1e-200, fit_intercept=True)
    assert_allclose(scaled.alphas, plain.alphas * x_unit * y_unit, rtol=1e-11)
    assert_allclose(scaled.coef, plain.coef * y_unit / x_unit, rtol=1e-8)


def crowded(kind, rng):
    """Tables that keep too many features for a factor."""
    if kind == "dense":
        X = rng.normal(size=(60, 900)) + rng.normal(size=(60, 1))
    elif kind == "levels":
        X = scipy.sparse.hstack(
            [scipy.sparse.eye(m, format="csr")[rng.integers(0, m, 3000)] for m in (2500, 40, 3)]
        )
        X = np.c_[X.toarray(), 1.7e9 + 3600 * rng.random(3000)]
    else:
        X = (rng.random((1200, 2200)) < 5 / np.arange(10, 2210)) * rng.lognormal(size=(1200, 2200))
        X[:, 100:200] = X[:, :100]
    return X, (X - X.mean(axis=0)) @ (rng.normal(size=X.shape[1]) / (X.std(axis=0) + 1)) + rng.normal(
        size=len(X)
    )


@pytest.mark.parametrize(
    ("kind", "l1_ratio", "positive"),
    [("dense", 0.01, False), ("levels", 1, False), ("words", 1, False), ("words", 0.5, True)],
)
def test_the_conditions_hold_where_it_iterates(isa, kind, l1_ratio, positive):
    rng = np.random.default_rng(0)
    X, y = crowded(kind, rng)
    w = rng.integers(0, 4, len(y))
    alphas = np.geomspace(0.1, 0.003, 11) / (30 if kind == "levels" else 1)
    options = {"l1_ratio": l1_ratio, "positive": positive, "fit_intercept": True, "sample_weight": w}
    path = fastls.elastic_net_path(X if kind == "dense" else scipy.sparse.csr_array(X), y, alphas, **options)
    assert np.count_nonzero(path.coef[-1]) > 300
    w, X = w / w.sum(), X - X[0]
    X, y = X - w @ X, y - w @ y
    for alpha, fit in zip(alphas, path, strict=True):
        residuals = y - X @ fit.coef
        pull, l1 = (w * residuals) @ X - alpha * (1 - l1_ratio) * fit.coef, alpha * l1_ratio
        outside = (pull if positive else np.abs(pull)) - l1
        errors = np.where(fit.coef == 0, outside, np.abs(pull - l1 * np.sign(fit.coef)))
        assert (errors <= PROMISE * alpha + 1e-13 * np.sqrt(w @ X**2 * (w @ y**2))).all()
        assert fit.rss == pytest.approx(options["sample_weight"] @ residuals**2, rel=1e-9)
        assert fit.coef.min() >= 0 or not positive


def test_a_factor_takes_over_where_the_iteration_stalls(isa):
    rng = np.random.default_rng(0)
    n = 280
    differences = scipy.sparse.eye(n) - scipy.sparse.eye(n, k=1)
    X = (differences @ differences @ differences).toarray()
    table = Awkward(pd.DataFrame(X), rng.normal(size=n), None, False)
    [fit] = fastls.elastic_net_path(padded(X, 2100), table.y, [1e-9])
    assert np.count_nonzero(fit.coef) > 270
    [found] = violations(table, [(1e-9, own_columns(fit, table, table))], 1)
    assert max(found.values()) <= 1, found
