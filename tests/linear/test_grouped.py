import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastls
from fastls import _native
from reference import many as reference


def assert_each_group(fits, X, y, keys, alpha=0.0, *, fit_intercept, sample_weight=None):
    np.testing.assert_array_equal(fits.groups, np.unique(keys))
    for key, fit in zip(fits.groups, fits, strict=True):
        rows = keys == key
        w = None if sample_weight is None else sample_weight[rows]
        if w is not None and not w.any():
            assert np.isnan(fit.coef).all()
            continue
        reference.assert_fits_its_rows(
            fit, X[rows], y[rows], alpha, fit_intercept=fit_intercept, sample_weight=w
        )


@pytest.mark.parametrize("kind", reference.KINDS)
@settings(max_examples=10)
@given(
    seed=st.integers(0, 2**32),
    p=st.integers(1, 6),
    alpha=st.sampled_from([0.0, 0.0, 1e-6, 3.0, 1e14]),
    weighted=st.booleans(),
    shuffled=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_each_group_is_the_fit_of_its_rows(isa, kind, seed, p, alpha, weighted, shuffled, fit_intercept):
    rng = np.random.default_rng(seed)
    keys = np.repeat(rng.permutation(9), np.exp(rng.uniform(0, 6.5, 9)).astype(int))
    keys = rng.permutation(keys) if shuffled else keys
    X, y = reference.table(kind, rng, len(keys), p)
    options = {
        "fit_intercept": fit_intercept,
        "sample_weight": reference.weights(rng, len(y)) if weighted else None,
    }
    assert_each_group(fastls.grouped(X, y, keys, alpha=alpha, **options), X, y, keys, alpha, **options)


@given(
    seed=st.integers(0, 2**32),
    p=st.integers(1, 6),
    log_condition=st.floats(0, 2) | st.floats(0, 11),
    log_offset=st.floats(-2, 9),
    log_noise=st.floats(-12, 2),
    fit_intercept=st.booleans(),
)
def test_as_accurate_as_qr(isa, seed, p, log_condition, log_offset, log_noise, fit_intercept):
    rng = np.random.default_rng(seed)
    X, y = reference.graded(rng, 40, p, log_condition, log_offset, log_noise)
    options = {"fit_intercept": fit_intercept, "sample_weight": 10 ** rng.uniform(-2, 2, 40)}
    reference.assert_as_accurate_as_qr(fastls.grouped(X, y, np.zeros(40), **options)[0], X, y, **options)


@pytest.mark.parametrize("kind", ["plain", "timestamps", "trap"])
@pytest.mark.parametrize(("sizes", "p"), [([100_000, 60_000, 5], 4), ([300, 120, 60], 40)])
def test_long_and_wide_groups_on_any_threads(isa, on_threads, kind, sizes, p):
    rng = np.random.default_rng(0)
    keys = rng.permutation(np.repeat(np.arange(3), sizes))
    X, y = reference.table(kind, rng, len(keys), p)
    first, *others = on_threads(lambda: fastls.grouped(X, y, keys, fit_intercept=True))
    assert_each_group(first, X, y, keys, fit_intercept=True)
    for other in others:
        reference.assert_same_bits(first, other)


def test_many_groups_give_the_same_bits_on_any_threads(isa, on_threads):
    rng = np.random.default_rng(0)
    X, y = reference.table("rare", rng, 60_000, 3)
    keys = rng.integers(0, 6000, len(y))
    first, *others = on_threads(lambda: fastls.grouped(X, y, keys, fit_intercept=True))
    for other in others:
        reference.assert_same_bits(first, other)


def test_a_singular_or_tiny_group_spoils_no_other(isa):
    x, y = [0, 1, 2, 0, 0, 0, 5], [1, 3, 5, 1, 2, 6, 7]
    fits = fastls.grouped(x, y, list("aaabbbc"), fit_intercept=True)
    np.testing.assert_allclose(fits.coef[:, 0], [2, 0, 0], rtol=1e-15)
    np.testing.assert_allclose(fits.intercept, [1, 3, 7], rtol=1e-15)
    assert fits.rank.tolist() == [1, 0, 0]
    assert np.isnan(fits.stderr[:, 0]).tolist() == [False, True, True]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_columns_that_differ_by_their_own_rounding_are_one(isa, dtype):
    x = np.tile(np.array([0.1, 0.7, 0.3, 0.9, 0.4, 0.6], dtype), 2)
    fits = fastls.grouped(np.c_[x, x + dtype(273.15)], 1 + 2 * x, np.arange(12) // 6, fit_intercept=True)
    assert fits.rank.tolist() == [1, 1]
    np.testing.assert_allclose(fits.coef, 1, rtol=1e3 * np.finfo(dtype).eps)


@pytest.mark.parametrize("unit", [1e-200, 1e-16, 1e200])
@pytest.mark.parametrize("weight", [1e-150, 1.0, 1e150])
def test_t_values_ignore_units(isa, unit, weight):
    X, y = reference.table("plain", np.random.default_rng(0), 40, 2)
    X[:20, 0] = np.tile([1, -1], 10)  # Its mean is zero, so underflow leaves it like a column of zeros.
    plain, scaled = (
        fastls.grouped(X * [u, 1], y, np.arange(40) // 20, fit_intercept=True, sample_weight=w)
        for u, w in [(1, 1), (unit, weight)]
    )
    np.testing.assert_allclose(scaled.coef / scaled.stderr, plain.coef / plain.stderr, rtol=1e-10)


@pytest.mark.parametrize("form", reference.FORMS)
@pytest.mark.parametrize("shuffled", [False, True])
def test_any_form_of_table_gives_the_same(form, shuffled):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 256, (90, 3)) * (rng.random((90, 3)) < 0.7) * 1.0, rng.standard_normal((90, 2))
    keys = np.arange(90) % 3 if shuffled else np.arange(90) // 30
    reference.assert_same_bits(fastls.grouped(reference.FORMS[form](X), y, keys), fastls.grouped(X, y, keys))


@pytest.mark.parametrize(
    "pair",
    [
        ("a", "b"),
        (-(2**62), 5),
        (0.5, 1.5),
        ((1, "x"), (1, "y")),
        (datetime.date(2020, 1, 1), datetime.date.max),
        (7, "8"),
    ],
)
@pytest.mark.parametrize("container", [list, pd.Series])
def test_keys_of_any_kind(pair, container):
    fits = fastls.grouped([1, 1, 2, 2], [2, 5, 4, 10], container([*pair, *pair]))
    assert fits.groups.tolist() == list(pair)
    assert fits.coef.tolist() == [[2], [5]]


@pytest.mark.parametrize("p", [2, 40])
def test_rows_with_a_nan_can_be_dropped(isa, p):
    rng = np.random.default_rng(0)
    X, y = reference.table("plain", rng, 300, p)
    keys, w = np.arange(300) % 3, rng.uniform(1, 2, 300)
    X[3, 1] = y[4] = w[6] = y[2::3] = np.nan
    fits = fastls.grouped(X, y, keys, sample_weight=w, missing="drop")
    kept = ~np.isnan(X.sum(axis=1) + y + w)
    assert_each_group(fits[:2], X[kept], y[kept], keys[kept], fit_intercept=False, sample_weight=w[kept])
    assert (fits.n_rows[2], fits.rank[2]) == (0, 0)
    assert np.isnan([*fits.coef[2], fits.intercept[2], fits.rss[2], *fits.stderr[2]]).all()


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"X": [0, np.nan, 2]}, ValueError, "X contains a missing value .* at row 1"),
        ({"X": [0, np.nan, 2], "sample_weight": [1, 2, 1]}, ValueError, "X contains a missing value"),
        ({"y": np.ma.masked_equal([1, 2, 3], 3)}, ValueError, "y contains a missing value .* at row 2"),
        ({"X": [np.nan, 1, np.inf], "missing": "drop"}, ValueError, "X contains infinity at row 2"),
        ({"groups": [0, None, 1]}, ValueError, "groups has a missing id .* at row 1"),
        ({"groups": [0, 1]}, ValueError, "X has 3 rows but groups has 2"),
        ({"missing": "skip"}, ValueError, "missing must be 'raise', 'drop' or 'drop_each'"),
        ({"alpha": -1}, ValueError, "alpha must be finite and at least 0"),
        ({"X": np.ones((3, 1025))}, ValueError, "at most 1024"),
    ],
)
def test_bad_input_is_named(change, error, message):
    with pytest.raises(error, match=message):
        fastls.grouped(**{"X": [0, 1, 2], "y": [1, 2, 3], "groups": [0, 0, 1]} | change)


@pytest.mark.parametrize("codes", [[0, 2], [-1, 0], [0]])
def test_the_kernel_checks_the_codes(codes):
    with pytest.raises(ValueError, match="code"):
        _native.core.fit_groups(
            (np.ones(2), np.ones(2), None, 0.0, False, "raise", 1), np.array(codes, np.int32), 2
        )
