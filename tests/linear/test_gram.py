"""The Gram kernels against exact sums, at every width that changes their tiling."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from threadpoolctl import threadpool_limits

import fastls
from fastls import _native
from fastls._inputs import Table, as_table

# Every count of strips and every remainder, for up to two of the widest tiles and a bit.
WIDTHS = range(1, 58)
# Past 255 columns the threads share a panel, in blocks of 12 by 18 strips.
MANY = [255, 256, 257, 301, 430]


@pytest.fixture(autouse=True, scope="module")
def _serial_blas():
    """The references are many small products, on which idle BLAS threads spin for longer than they work."""
    with threadpool_limits(1, "blas"):
        yield


def whole(rng, shape, bits):
    return rng.integers(-(2**bits), 2**bits, shape)


def limbs(values):
    """Pieces of 18 bits, whose products sum exactly in float64, from the lowest up."""
    size, sign = abs(values), np.sign(values)
    for shift in range(0, max(int(size.max()).bit_length(), 1), 18):
        yield shift, (sign * (size >> shift & 2**18 - 1)).astype(float)


def exact_products(left, right):
    pieces = list(limbs(right))
    parts = ((a.T @ b, i + j) for i, a in limbs(left) for j, b in pieces)
    return sum(product.astype(np.int64).astype(object) << shift for product, shift in parts)


def assert_sums(X, y, weights, exact, form=np.asarray, tolerance=0.0):
    """For whole numbers, whose exact sums Python's integers hold."""
    state = _native.core.gather_moments(as_table(form(X), "X").data, y, weights, exact).state()
    assert (state["scale"] == 1).all() and state["weight_scale"] == 1
    # Whole shifts keep the reference whole. A shift to the mean would not be, and these data call for none.
    assert (state["shift"] % 1 == 0).all()
    z = (np.c_[X, np.ones(len(X)), y] - state["shift"]).astype(np.int64)
    kind = object if weights is not None and weights.max() * abs(z).max() > 2**62 else np.int64
    wz = z if weights is None else z * weights.astype(np.int64).astype(kind)[:, None]
    products = exact_products(wz, z)
    p, squares = X.shape[1], products.diagonal()
    wanted = np.vstack([np.triu(products[: p + 1]), squares * (np.arange(z.shape[1]) > p)])
    halves = np.frompyfunc(int, 1, 1)(state["sums"])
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


# One crossing of all; several, with pairs; too many levels to cross; long rows; and more pairs than rows.
LEVELS = [(2, 3, 2), (5, 40, 3, 7), (300,), (4,) * 30, (200, 150)]


@pytest.mark.parametrize("levels", LEVELS, ids=lambda levels: f"{len(levels)}x{levels[0]}")
@pytest.mark.parametrize("weights", [None, 2, 9])
@pytest.mark.parametrize(("exact", "bits"), [(True, 9), (True, 40), (None, 9)])
def test_categorical_variables_sum_without_error(isa, levels, weights, exact, bits):
    """With and without reference levels, sorted codes and a multiplier. None asks for a Hessian's sums."""
    rng = np.random.default_rng([*levels, weights or 0, bits])
    n = 20_000 if sum(levels) < 20 else 9000 if sum(levels) < 99 else 1500
    parts = [whole(rng, n, bits).astype(float) for _ in range(rng.choice([1, 9]))]
    for count in levels:
        codes = rng.choice(count, n, p=rng.dirichlet(np.full(count, 2))).astype(rng.choice(["i2", "u4"]))
        places = np.arange(count, dtype=np.int32) - np.int32(rng.integers(2))
        parts.insert(
            rng.integers(len(parts)), (np.sort(codes) if count == 3 else codes, places, places[-1] + 1)
        )
    if rng.random() < 0.4:
        parts.append((codes, places, places[-1] + 1, whole(rng, n, bits)))
    table = Table.of_columns("X", parts, n, None)
    w = weights and rng.integers(0, weights, n) ** (1.0 if exact else 2.0)
    y = whole(rng, (n, 1), bits).astype(float)
    assert_sums(table.to_numpy(), y, w, exact, lambda _: table, 2.0**-100 * (bits > 9))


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


def test_subnormal_weights_add_next_to_nothing(isa):
    X, weights = np.random.default_rng(4).normal(size=(40, 3)), np.tile([0.3, 5e-324, 1e-310, 2.0], 10)
    found, wanted = (
        _native.core.gather_moments(X, None, each, True).squares(False)
        for each in (weights, np.where(weights > 0.1, weights, 0))
    )
    assert found == pytest.approx(wanted, rel=1e-15)
