"""Dependent columns: the rank, the minimum norm, and what cannot be identified."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastls
from reference import linear as reference

# Small problems go straight to double-double; large ones verify a float64 factor against the rows.
sizes = pytest.mark.parametrize("copies", [1, 200_000])


def tiled(X, y, copies, **options):
    return fastls.lstsq(np.tile(X, (copies, 1)), np.tile(y, copies), **{"fit_intercept": True} | options)


@sizes
def test_dummy_trap(isa, copies):
    X = np.repeat(np.eye(3), 2, axis=0)
    fit = tiled(X, X @ [1, 2, 6] + [-1, 1] * 3, copies)
    assert_allclose([*fit.coef, fit.intercept, fit.rank], [-2, -1, 3, 3, 2], rtol=1e-13)
    assert np.isnan([*fit.stderr, fit.intercept_stderr]).all()


@sizes
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-4)])
def test_the_same_column_shifted(isa, copies, dtype, tolerance):
    x = np.array([0.1, 0.7, 0.3, 0.9, 0.4, 0.6])
    fit = tiled(np.c_[x, x + 273.15].astype(dtype), 1 + 2 * x, copies)
    assert fit.rank == 1
    assert_allclose(fit.coef, [1, 1], rtol=tolerance)


@sizes
@pytest.mark.parametrize("constant", [0.1, 0.0, 1e300])
def test_a_constant_column(isa, copies, constant):
    x = np.arange(7.0)
    fit = tiled(np.c_[x, np.full(7, constant)], 1 + 2 * x, copies)
    assert_allclose([*fit.coef, fit.intercept, fit.rank], [2, 0, 1, 1], rtol=1e-13)
    assert np.isnan(fit.stderr).tolist() == [False, True]
    assert np.isnan(fit.intercept_stderr) == (constant != 0)


@pytest.mark.parametrize("copies", [1, 50_000])
@pytest.mark.parametrize("unit", [1e-14, 1e14])
def test_a_trap_does_not_disturb_columns_in_other_units(isa, copies, unit):
    rng = np.random.default_rng(0)
    x, groups = rng.standard_normal((24, 2)), np.tile(np.eye(3), (8, 1))
    x[:, 1] = x[:, 0] + 1e-3 * x[:, 1]
    y = rng.standard_normal(24)
    coef, _ = reference.minimum_norm(np.c_[x, groups], y, fit_intercept=True)
    fit = tiled(np.c_[x * unit, groups], y, copies)
    assert_allclose(fit.coef * [unit, unit, 1, 1, 1], coef, rtol=1e-9)
    assert np.isnan(fit.stderr).tolist() == [False, False, True, True, True]


@sizes
def test_the_norm_is_that_of_the_callers_units(isa, copies):
    x = np.arange(5.0)
    units = np.array([2.0**-30, 1, 2.0**30, 2.0**30])
    fit = tiled(x[:, None] * units, x, copies)
    assert_allclose(fit.coef * units, units**2 / (units @ units), atol=1e-14)


@sizes
def test_a_direction_above_the_rounding_counts(isa, copies):
    x, z = np.arange(6.0), np.array([1.0, -1, 0, 0, -1, 1])
    fit = tiled(np.c_[x, x + 2.0**-40 * z], z, copies)
    assert fit.rank == 2
    assert_allclose(fit.coef, [-(2.0**40), 2.0**40], rtol=1e-5)


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
@given(
    seed=st.integers(0, 2**32),
    n=st.sampled_from([1, 2, 7, 30, 400]),
    p=st.sampled_from([1, 5, 20, 120]),
    inner=st.integers(1, 25),
    alpha=st.sampled_from([0.0, 0.0, 0.5]),
    weighted=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_any_shape_and_rank_matches_the_svd(isa, storage, seed, n, p, inner, alpha, weighted, fit_intercept):
    rng = np.random.default_rng(seed)
    X = (rng.integers(-4, 5, (n, inner)) @ rng.integers(-4, 5, (inner, p))).astype(float)
    y = rng.standard_normal((n, 2))
    w = np.append(1.0, rng.integers(0, 3, n - 1)) if weighted else np.ones(n)
    options = {"fit_intercept": fit_intercept, "sample_weight": w if weighted else None}
    coef, intercept = reference.minimum_norm(X, y, alpha, **options)
    fit = fastls.ridge(storage(X), y, alpha, **options)
    assert_allclose(fit.coef, coef, atol=1e-9 * abs(coef).max(initial=1e-6))
    assert_allclose(fit.intercept, intercept, atol=1e-8)
    assert_allclose(fit.rss, w @ (y - X @ coef - intercept) ** 2, rtol=1e-7, atol=1e-16)
    s = np.linalg.svd((X - fit_intercept * np.average(X, axis=0, weights=w)) * np.sqrt(w)[:, None])[1]
    s = s[s > 1e-9]
    assert (fit.rank, fit.n_rows) == (len(s), np.count_nonzero(w))
    assert fit.effective_dof == pytest.approx(np.sum(s**2 / (s**2 + alpha)), rel=1e-7)


def test_a_wide_fit_sees_small_columns_beside_a_huge_one(isa):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((6, 1100)), rng.standard_normal(6)
    X[:, 0] *= 1e18
    for part in X[:, :30], X:
        fit = fastls.lstsq(part, y)
        assert fit.rank == 6
        assert_allclose(fit.predict(part), y, rtol=1e-10)
