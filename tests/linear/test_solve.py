"""The kernels behind lstsq and ridge, against NumPy, over shapes, layouts and types."""

import pickle
import weakref

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastls
from reference import linear as reference


def unaligned(array):
    out = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), offset=1)
    out[...] = array
    return out


def among_nans(array):
    """A slice of a wider array, whose other columns a vector load may touch."""
    wide = np.full((len(array), array.shape[1] + 3), np.nan, np.result_type(array, np.float32))
    wide[:, 1:-2] = array
    return wide[:, 1:-2]


LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "reversed rows": lambda a: a[::-1].copy()[::-1],
    "reversed columns": lambda a: a[:, ::-1].copy()[:, ::-1],
    "every other": lambda a: a.repeat(2, axis=0).repeat(2, axis=1)[::2, ::2],
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
    "unaligned": unaligned,
    "among NaNs": among_nans,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@given(
    seed=st.integers(0, 2**32),
    spare_rows=st.sampled_from([2, 9, 130, 1100]),
    p=st.integers(1, 35),
    k=st.sampled_from([1, 2, 9, 20]),
    dtype=st.sampled_from(["f8", "f8", "f4", "f4", "f2", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1"]),
    weighted=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_fit_and_predict_match_numpy(isa, layout, seed, spare_rows, p, k, dtype, weighted, fit_intercept):
    rng = np.random.default_rng(seed)
    n = p + spare_rows
    X, y = rng.integers(0, 128, (n, p)).astype(float), rng.standard_normal((n, k))
    options = {"fit_intercept": fit_intercept, "sample_weight": rng.random(n) if weighted else None}
    stored = LAYOUTS[layout](X.astype(dtype))
    fit = fastls.ridge(stored, LAYOUTS[layout](y), 300.0, **options)
    coef, intercept = reference.minimum_norm(X, y, 300.0, **options)
    assert_allclose(fit.coef, coef, atol=1e-11 * abs(coef).max())
    assert_allclose(fit.predict(stored), X @ coef + intercept, atol=1e-10)
    assert_array_equal(stored, X)


def problem(kind):
    rng = np.random.default_rng(0)
    n, p = {"many columns": (700, 300), "exact, shared": (600, 270), "wide": (300, 900)}.get(
        kind, (70_000, 12)
    )
    X = rng.standard_normal((n, p))
    if kind in ("refined", "exact", "exact, shared"):
        X[:, 0] = X[:, 1] + (1e-4 if kind == "refined" else 1e-8) * X[:, 0]
    if kind == "trap":
        X[:, :3] = np.eye(3)[rng.integers(0, 3, n)]
    if kind in ("sparse", "iterative"):
        p = 200 if kind == "sparse" else 2100
        X = scipy.sparse.random_array((n, p), density=4 / p, format="csr", random_state=rng)
    return X, X @ rng.standard_normal((p, 2)) + rng.standard_normal((n, 2)), rng.uniform(0.5, 2, n)


@pytest.mark.parametrize(
    "kind",
    ["plain", "refined", "exact", "exact, shared", "trap", "many columns", "wide", "sparse", "iterative"],
)
def test_every_route_is_optimal_and_repeatable(isa, on_threads, kind):
    X, y, w = problem(kind)
    fit, *others = on_threads(lambda: fastls.lstsq(X, y, fit_intercept=True, sample_weight=w))
    for other in others:
        assert_array_equal(
            np.r_[other.coef, [other.intercept, other.rss]], np.r_[fit.coef, [fit.intercept, fit.rss]]
        )
    residuals = y - fit.predict(X)
    rounding = 1e-11 + 1e-15 * abs(fit.coef).max()
    assert abs(X.T @ (w[:, None] * residuals)).max() <= rounding * len(y)
    assert_allclose(fit.rss, w @ residuals**2, rtol=1e-7, atol=1e-20)


@pytest.mark.parametrize("shape", [(50, 6), (10, 40)])
def test_an_alpha_for_each_target(isa, shape):
    rng = np.random.default_rng(0)
    X, y, alphas = rng.standard_normal(shape), rng.standard_normal((shape[0], 4)), [3, 0, 0.1, 3]
    fit = fastls.ridge(X, y, alphas, fit_intercept=True)
    for t, alpha in enumerate(alphas):
        single = fastls.ridge(X, y[:, t], alpha, fit_intercept=True)
        assert_allclose([*fit.coef[:, t], fit.effective_dof[t]], [*single.coef, single.effective_dof])


def test_large_offset():
    x, y = 1.7e9 + np.arange(10), 3 + 0.5 * np.arange(10)
    assert fastls.lstsq(x, y, fit_intercept=True).coef[0] == 0.5
    assert fastls.lstsq(np.c_[np.ones(10), x], y).coef[1] == pytest.approx(0.5, rel=1e-12)


def test_unlike_units():
    X = np.c_[1e5 * np.array([1, 4, 2, 8, 5, 7]), [0.03, 0.01, 0.04, 0.01, 0.05, 0.09]]
    assert_allclose(fastls.lstsq(X, 1 + X @ [2e-5, 100], fit_intercept=True).coef, [2e-5, 100], rtol=1e-14)


def test_a_million_float32_rows():
    X = np.random.default_rng(0).integers([1000, 0], [2000, 8], (1_000_000, 2)).astype(np.float32)
    fit = fastls.lstsq(X, 5 + X @ np.float32([2, 3]), fit_intercept=True)
    assert fit.intercept == pytest.approx(5, abs=1e-9)
    assert fit.coef.dtype == np.float64


@pytest.mark.parametrize("ignored", [9, 1e305])
def test_rows_of_weight_zero_do_not_count(isa, ignored):
    y = [0, 1.5, 1.5, 3, *[ignored] * 4]
    fit = fastls.lstsq([0, 1, 2, 3, 4, 5, 6, ignored], y, fit_intercept=True, sample_weight=[1] * 4 + [0] * 4)
    assert (fit.n_rows, fit.stderr[0]) == (4, pytest.approx(0.21213, abs=1e-5))


def test_t_values_ignore_units():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((20, 2)), rng.standard_normal(20)
    plain, tiny = (fastls.lstsq(X * [unit, 1], y, fit_intercept=True) for unit in (1, 1e-16))
    assert_allclose(tiny.coef / tiny.stderr, plain.coef / plain.stderr, rtol=1e-12)


@pytest.mark.parametrize("storage", ["csr", "csc", "coo", "lil"])
def test_sparse_storage_gives_the_dense_answer(storage):
    rng = np.random.default_rng(0)
    X = rng.random((60, 12)) * (rng.random((60, 12)) < 0.4) * np.logspace(0, 4, 12)
    dense, sparse = (
        fastls.ridge(x, X.sum(axis=1), 1e-3, fit_intercept=True)
        for x in (X, scipy.sparse.coo_matrix(X).asformat(storage))
    )
    assert_allclose([*sparse.coef, *sparse.stderr], [*dense.coef, *dense.stderr], rtol=1e-12)


@pytest.mark.memory
def test_more_than_two_to_the_31_elements():
    # Overlapping rows make a huge matrix from little memory: X[i, j] = series[i + j].
    series = np.random.default_rng(0).integers(-9, 9, 2**27 + 32, dtype=np.int8)
    X = np.lib.stride_tricks.sliding_window_view(series, 17)
    assert X.size > 2**31
    y = X[:, 3] - X[:, 16]
    y[-1] += 100
    fit = fastls.lstsq(X, y)
    assert_allclose(fit.coef, np.eye(17)[3] - np.eye(17)[16], atol=1e-5)
    assert fit.rss == pytest.approx(100**2, rel=1e-4)


@pytest.mark.parametrize("alpha", [0.0, 0.3])
@pytest.mark.parametrize("n", [300, 900])
def test_conjugate_gradients_find_the_minimum_norm(isa, n, alpha):
    rng = np.random.default_rng(0)
    used = rng.random((n, 400)) * (rng.random((n, 400)) < 0.05)
    used[:, 0], used[:, 1] = 3 * used[:, 2], 0.1
    y = rng.standard_normal(n)
    X = scipy.sparse.hstack([scipy.sparse.csr_array(used), scipy.sparse.csr_array((n, 2000))])
    fit = fastls.ridge(X, y, alpha, fit_intercept=True)
    coef, intercept = reference.minimum_norm(used, y, alpha, fit_intercept=True)
    assert_allclose([*fit.coef, fit.intercept], [*coef, *[0] * 2000, intercept], atol=1e-8)
    assert fit.rank is None
    with pytest.raises(ValueError, match="conjugate gradients"):
        _ = fit.stderr


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    "powers",
    [(0, 600, 0), (0, -600, 0), (0, -990, 200), (200, -200, 990), (200, -300, -990), (-200, -990, 0)],
)
def test_dual_and_iterative_fits_ignore_extreme_units(storage, powers):
    rng = np.random.default_rng(0)
    X, y, weights = rng.standard_normal((5, 2100)), rng.standard_normal(5), rng.random(5)
    x_unit, y_unit, weight_unit = np.ldexp(1.0, powers)
    fit = fastls.lstsq(
        storage(X * x_unit), y * y_unit, fit_intercept=True, sample_weight=weights * weight_unit
    )
    coef, _ = reference.minimum_norm(X, y, fit_intercept=True, sample_weight=weights)
    assert_allclose(np.ldexp(fit.coef, powers[0] - powers[1]), coef, atol=1e-12)


def test_conjugate_gradients_refuse_a_column_whose_squares_vanish():
    with pytest.raises(ValueError, match=r"column 0 .* too small"):
        fastls.lstsq(scipy.sparse.eye_array(3, 2100) * 1e-200, [1, 2, 3])


def test_a_fit_is_plain_and_independent_of_its_input():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((20, 3)), rng.standard_normal(20)
    fit, watched = fastls.ridge(X, y, 1.0), [weakref.ref(X), weakref.ref(y)]
    del X, y
    assert [ref() for ref in watched] == [None, None]
    assert_array_equal(pickle.loads(pickle.dumps(fit)).stderr, fit.stderr)
    with pytest.raises(TypeError, match=r"\.coef"):
        _, _, _, _ = fit
    with pytest.raises(TypeError, match=r"\.coef"):
        fit[0]


def test_a_dual_fit_says_why_it_has_no_errors():
    fit = fastls.ridge(np.eye(3, 40), [1, 2, 3], 1.0)
    assert not hasattr(fit, "stderr")
    with pytest.raises(ValueError, match="more columns than rows"):
        _ = fit.intercept_stderr


def test_a_gram_matrix_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match=r"Gram matrix needs \d+\.\d+ GB"):
        fastls.lstsq(np.broadcast_to(1.0, (10**6, 10**6)), np.ones(10**6))
