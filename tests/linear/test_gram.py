"""The Gram kernels against exact sums, at every width that changes their tiling."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import fastls
from fastls import _native
from fastls._inputs import as_table

# Every count of strips and every remainder, for up to two of the widest tiles and a bit.
WIDTHS = range(1, 58)
# Past 255 columns the threads share a panel, in blocks of 12 by 18 strips.
MANY = [255, 256, 257, 301, 430]


def whole(rng, shape, bits):
    return rng.integers(-(2**bits), 2**bits, shape)


def assert_sums(X, y, weights, exact, form=np.asarray, tolerance=0.0):
    """For whole numbers, whose exact sums Python's integers hold."""
    state = _native.core.gather_moments(as_table(form(X), "X").data, y, weights, exact).state()
    assert (state["scale"] == 1).all() and state["weight_scale"] == 1
    # Whole shifts keep the reference whole. A shift to the mean would not be, and these data call for none.
    assert (state["shift"] % 1 == 0).all()
    kind = object if tolerance else np.int64
    z = (np.c_[X, np.ones(len(X)), y] - state["shift"]).astype(np.int64).astype(kind)
    wz = z if weights is None else z * weights.astype(np.int64).astype(kind)[:, None]
    p, squares = X.shape[1], (wz * z).sum(axis=0)
    wanted = np.vstack([np.triu(wz[:, : p + 1].T @ z), squares * (np.arange(z.shape[1]) > p)])
    halves = np.frompyfunc(int, 1, 1)(state["sums"]) if tolerance else state["sums"].astype(np.int64)
    norms = np.sqrt(squares.astype(float))
    limit = tolerance * np.vstack([norms[: p + 1, None] * norms, norms**2])
    assert (abs(halves.sum(axis=-1) - wanted) <= limit).all(), X.shape


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("weighted", [False, True])
def test_small_whole_numbers_sum_without_error(isa, exact, order, weighted):
    rng = np.random.default_rng(0)
    for p in [*WIDTHS, *MANY]:
        n, k = rng.choice([1, 3, 130, 261, 1100 if p < 20 else 300]), rng.choice([1, 1, 2, 13])
        X = np.asarray(whole(rng, (n, p), 9), rng.choice(["f8", "f8", "f4", "i2"]), order)
        weights = np.append(1.0, rng.integers(0, 4, n - 1) ** 2) if weighted else None
        assert_sums(X, whole(rng, (n, k), 9).astype(float), weights, exact)


@pytest.mark.parametrize(("exact", "tolerance"), [(False, 2.0**-49), (True, 2.0**-100)])
@pytest.mark.parametrize("weighted", [False, True])
def test_full_mantissas_sum_to_the_stated_precision(isa, exact, tolerance, weighted):
    rng = np.random.default_rng(1)
    for p in [1, 2, 5, 8, 11, 19, 26]:
        X, y = (whole(rng, (300, columns), 51).astype(float) for columns in (p, 2))
        weights = rng.integers(1, 2**50, 300).astype(float) if weighted else None
        assert_sums(X, y, weights, exact, tolerance=tolerance)


def as_bools(X):
    return pd.DataFrame(X).apply(lambda column: column.astype(bool) if column.isin([0, 1]).all() else column)


@pytest.mark.parametrize("n", [700, 9000])
@pytest.mark.parametrize("bits", [9, 40])
@pytest.mark.parametrize("weights", [None, 2, 9])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, scipy.sparse.csr_array, as_bools])
def test_indicators_sum_without_error(isa, n, bits, weights, form):
    """Rows of few entries and of many, beside columns that are small whole numbers or not."""
    rng = np.random.default_rng(3)
    for variables, levels in (1, 30), (5, 9), (11, 9):
        dummies = np.eye(levels)[rng.integers(0, levels, (n, variables))][..., 1:].reshape(n, -1)
        X = np.c_[dummies[:, :7], whole(rng, (n, 2), bits), dummies[:, 7:]]
        X[n // 2, :3] = 5
        w = weights and rng.integers(0, weights, n).astype(float)
        assert_sums(X, whole(rng, (n, 1), bits).astype(float), w, True, form, 2.0**-100 * (bits > 9))


def test_a_sparse_column_too_small_to_square_is_not_taken_for_empty(isa):
    X = np.eye(20)[np.arange(4000) % 20] * np.append(1e-200, np.ones(19))
    assert fastls.lstsq(X, np.ones(4000)).coef[0] == pytest.approx(1e200)


@pytest.mark.parametrize("density", [0.02, 0.2, 0.6])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_mostly_zero_columns_sum_without_error(isa, density, form):
    rng = np.random.default_rng(2)
    for p in [1, 7, 40, 150]:
        X = whole(rng, (1500, p), 9) * (rng.random((1500, p)) < density)
        X[:, ::2] = X[:, ::2] != 0
        weights = rng.integers(0, 4, 1500) ** 2.0 if p % 2 else None
        assert_sums(X.astype(float), whole(rng, (1500, 2), 9).astype(float), weights, False, form)
