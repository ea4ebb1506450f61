"""Inputs whose numbers are easy to get wrong in silence, each in every entry point that it can reach."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import fastls
from reference import linear
from reference.awkward import YEAR, Awkward
from reference.precise import Precise

OPTIONS = {"fit_intercept": True}
ENTRIES = {
    "ridge": lambda X, y, alpha: fastls.ridge(X, y, alpha, **OPTIONS),
    "path": lambda X, y, alpha: fastls.ridge_path(X, y, [alpha, 7], **OPTIONS)[0],
    "Moments": lambda X, y, alpha: (
        fastls.Moments().update(X[:4], y[:4]).update(X[4:], y[4:]).solve(alpha, **OPTIONS)
    ),
    "grouped": lambda X, y, alpha: fastls.grouped(X, y, np.zeros(len(y)), alpha=alpha, **OPTIONS)[0],
    "rolling": lambda X, y, alpha: fastls.rolling(X, y, len(y), alpha=alpha, **OPTIONS)[-1],
    "sparse": lambda X, y, alpha: fastls.ridge(scipy.sparse.csr_array(X), y, alpha, **OPTIONS),
}
each_entry = pytest.mark.parametrize("fit", ENTRIES.values(), ids=ENTRIES)


def truth_of(X, y, alpha):
    return Precise(Awkward(pd.DataFrame(X), y, None, True), alpha)


def assert_exact(fit, X, y, alpha):
    wanted = truth_of(X, y, alpha).parameters
    assert linear.scaled_error(linear.parameters(fit, True), wanted, X, **OPTIONS) < 1e-12


@each_entry
@pytest.mark.parametrize("large", [1, 3])
@pytest.mark.parametrize("unit", [1e5, 1e14, 1e60])
def test_wide_columns_in_unlike_units(isa, fit, large, unit):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(8, 18)), rng.normal(size=8)
    X[:, :large] *= unit
    assert_exact(fit(X, y, 1.0), X, y, 1.0)


def test_a_large_wide_table_is_graded_only_as_far_as_it_needs(isa):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 1200)), rng.normal(size=100)
    X[:, :12] *= np.geomspace(1e4, 1e15, 12)
    wanted = linear.householder(X, y, 1.0, **OPTIONS)
    found = linear.parameters(fastls.ridge(X, y, 1.0, **OPTIONS), True)
    assert linear.scaled_error(found, wanted, X, **OPTIONS) < 1e-12


@each_entry
@pytest.mark.parametrize("p", [3, 20])
@pytest.mark.parametrize("step", [86400, 64])
def test_a_penalised_fit_drops_no_direction(isa, fit, p, step):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(10, p)).astype(np.float32), rng.normal(size=10)
    X[:, 0] = 1.7e9 + step * np.arange(10)
    assert_exact(fit(X, y, 1e-6), X, y, 1e-6)


@each_entry
def test_whole_numbers_carry_no_rounding(isa, fit):
    years = np.arange(2020, 2025, dtype=np.float32)
    assert_allclose(fit(np.c_[years, years**2], (years - 2022) ** 2, 0).coef, [-4044, 1], rtol=1e-12)


@each_entry
@pytest.mark.parametrize("p", [1, 20])
def test_large_integers_are_shifted_before_they_are_rounded(isa, fit, p):
    X = np.zeros((10, p), np.int64)
    X[:, 0] = 17 * 10**17 + 200 * np.arange(10)
    assert fit(X, 200.0 * np.arange(10), 0).coef[0] == pytest.approx(1, rel=1e-12)


@each_entry
@pytest.mark.parametrize("n", [100, 50_000])
def test_twins_behind_a_scaler(isa, fit, n):
    rng = np.random.default_rng(0)
    X = rng.normal(20, 2, (n, 1)) + np.array([0, 273.15])
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    found = fit(X, X[:, 0] + rng.normal(size=n), 0)
    assert found.rank == 1
    assert found.coef[0] == pytest.approx(found.coef[1], rel=1e-9)


@each_entry
@pytest.mark.parametrize("n", [60, 60_000])
@pytest.mark.parametrize("shared", [YEAR, 0])
def test_a_direction_within_the_rounding_is_kept_only_if_it_explains_y(fit, n, shared):
    rng = np.random.default_rng(0)
    start, gap = shared * rng.random(n), 128.0 * rng.integers(0, 3, n)
    X = np.c_[1.7e9 + start if shared else rng.normal(size=n), 1.7e9 + start + gap].astype(np.float32)
    y = gap + rng.normal(size=n)
    found, wanted = fit(X, y, 0), fit(X.astype(float), y, 0)
    assert found.rank == 2 and found.coef[1] == pytest.approx(1, abs=0.01)
    assert np.allclose([found.coef, found.stderr], [wanted.coef, wanted.stderr], rtol=1e-6, atol=0)
    assert fit(X, rng.normal(size=n), 0).rank == 1


@each_entry
def test_a_direction_too_small_to_solve_for_that_explains_y_is_an_error(fit):
    x, z = np.random.default_rng(0).normal(size=(2, 200))
    with pytest.raises(ValueError, match=r"columns 0, 1 of X .* explains y"):
        fit(np.c_[x, x + 3e-14 * z], z, 0)


def spans(rng, n, mean):
    start = 1.7e9 + YEAR * rng.random(n)
    return start, start + rng.exponential(mean, n)


@pytest.mark.parametrize("seed", range(3))
def test_leave_one_out_does_not_cancel(isa, seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack(spans(rng, 50, 0.1))
    y, alphas = 2 * X[:, 1] - X[:, 0] + 1e-3 * rng.normal(size=50), np.append(0, np.geomspace(1e-8, 1e4, 7))
    wanted = [np.mean(truth_of(X, y, alpha).left_out_errors() ** 2) for alpha in alphas]
    assert_allclose(-fastls.RidgeCV(alphas).fit(X, y).cv_scores_, wanted, rtol=1e-6)


def test_rare_dummies_and_a_repeated_wide_row_need_no_refit(monkeypatch):
    monkeypatch.delattr("fastls.linear.selection._leave_one_out.held_out")
    rng = np.random.default_rng(0)
    dummies = np.eye(12)[np.append(np.arange(8), rng.integers(8, 12, 52))] * np.append(1e-3, np.ones(11))
    wide = rng.normal(size=(9, 20))[[0, *range(9)]]
    for X in dummies, wide:
        y = rng.normal(size=len(X))
        model = fastls.RidgeCV().fit(X, y)
        assert model.alphas_[0] > 1e-12
        wanted = np.mean(truth_of(X, y, model.alphas_[0]).left_out_errors() ** 2)
        assert -model.cv_scores_[0] == pytest.approx(wanted, rel=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_subsets_keep_both_close_pairs(isa, seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([*spans(rng, 100, 0.2), *spans(rng, 100, 0.2), rng.normal(size=100)])
    y = X[:, 1] - X[:, 0] + (X[:, 3] - X[:, 2]) + 0.01 * rng.normal(size=100)
    model = fastls.BestSubset(4).fit(X, y)
    assert model.support_.tolist() == [True] * 4 + [False]
    assert model.rss_[4] == pytest.approx(truth_of(X, y, 0).rss_of(range(4)), rel=1e-6)


@pytest.mark.parametrize(("offset", "dtype"), [(17 * 10**14, float), (17 * 10**17, np.int64)])
@pytest.mark.parametrize("alpha", [0.0, 1.0])
@pytest.mark.parametrize("categorical", [False, True])
def test_an_offset_does_not_disturb_an_iterative_fit(offset, dtype, alpha, categorical):
    rng = np.random.default_rng(0)
    codes, steps = rng.integers(0, 2100, 20_000), 10 * np.arange(20_000)
    y = 1e-4 * steps + rng.normal(size=2100)[codes] + rng.normal(size=20_000)

    def fit(times):
        if categorical:
            return fastls.ridge(pd.DataFrame({"g": pd.Categorical(codes), "t": times}), y, alpha, **OPTIONS)
        dummies = scipy.sparse.eye_array(2100, dtype=dtype, format="csr")[codes][:, int(alpha == 0) :]
        return fastls.ridge(scipy.sparse.hstack([dummies, times[:, None]]), y, alpha, **OPTIONS)

    found, wanted = fit((offset + steps).astype(dtype)), fit(steps.astype(dtype))
    assert not hasattr(found, "stderr")
    assert_allclose(found.coef, wanted.coef, rtol=1e-9, atol=1e-9)
    assert found.intercept == pytest.approx(wanted.intercept - offset * wanted.coef[-1], rel=1e-9)


def test_a_million_levels_are_fitted_iteratively_or_refused_with_the_size():
    X = pd.DataFrame({"id": pd.Categorical(np.arange(1_000_000))})
    y = np.arange(1_000_000.0) % 7
    assert_allclose(fastls.ridge(X, y, 1.0).predict(X), y / 2)
    with pytest.raises(MemoryError, match="GB"):
        fastls.Moments().update(X, y)


@pytest.mark.parametrize("p", [150, 250, 420])
def test_many_columns_with_traps_twins_and_a_faint_direction(isa, p):
    rng = np.random.default_rng(0)
    X = np.c_[np.eye(9)[rng.integers(0, 9, 900)], rng.integers(-99, 99, (900, p - 9))]
    X[:, 20], X[:, -1], X[:, 100] = 0, X[:, 30] - X[:, 110], X[:, 99] + 2.0**-14 * rng.integers(-3, 3, 900)
    y = rng.normal(size=900)
    fit = fastls.lstsq(X, y, **OPTIONS)
    assert fit.rank == p - 3
    assert np.flatnonzero(np.isnan(fit.stderr)).tolist() == [*range(9), 20, 30, 110, p - 1]
    assert_allclose(fit.coef, linear.minimum_norm(X, y, **OPTIONS)[0], rtol=1e-6, atol=1e-7)
