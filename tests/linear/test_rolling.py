import _thread
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastls
from reference import many as reference


def assert_windows(fits, ends, X, y, window, min_rows, alpha=0.0, *, fit_intercept, sample_weight=None):
    for end in ends:
        rows = slice(max(0, end + 1 - (window or len(y))), end + 1)
        w = None if sample_weight is None else sample_weight[rows]
        count = len(y[rows]) if w is None else np.count_nonzero(w)
        assert fits.n_rows[end] == count
        if count < min_rows:
            assert np.isnan([*fits.coef[end], fits.intercept[end], fits.rss[end], *fits.stderr[end]]).all()
        else:
            reference.assert_fits_its_rows(
                fits[end], X[rows], y[rows], alpha, fit_intercept=fit_intercept, sample_weight=w
            )


@pytest.mark.parametrize("kind", reference.KINDS)
@settings(max_examples=10)
@given(
    seed=st.integers(0, 2**32),
    p=st.integers(1, 5),
    window=st.none() | st.integers(1, 12) | st.integers(1, 700),
    alpha=st.sampled_from([0.0, 0.0, 1e-6, 3.0]),
    weighted=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_each_window_is_the_fit_of_its_rows(isa, kind, seed, p, window, alpha, weighted, fit_intercept):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(8, 400 if kind == "trap" else 1000))
    X, y = reference.table(kind, rng, n, p)
    options = {
        "fit_intercept": fit_intercept,
        "sample_weight": reference.weights(rng, n) if weighted else None,
    }
    min_rows = int(rng.integers(1, min(window or n, 20) + 1))
    fits = fastls.rolling(X, y, window, alpha=alpha, min_rows=min_rows, **options)
    assert_windows(fits, [0, n - 1, *rng.integers(0, n, 5)], X, y, window, min_rows, alpha, **options)


@pytest.mark.parametrize("window", [1, 2, 31, 33, 256, 257, 511, 1025, 2559, 5000, 8999, 9000, 9001, None])
def test_every_row_is_in_exactly_its_windows(isa, window):
    y = np.random.default_rng(0).integers(0, 1000, 9000)
    counts = np.minimum(np.arange(1, 9001), window or 9000)
    totals = np.cumsum(np.r_[0, y])
    # The second target is fitted perfectly, which sends every window on to double-double.
    for targets in (np.c_[y], np.c_[y, np.full(9000, 0.3)]):
        fits = fastls.rolling(np.ones(9000), targets, window, min_rows=1)
        np.testing.assert_array_equal(fits.n_rows, counts)
        np.testing.assert_allclose(
            fits.coef[:, 0, 0] * counts, totals[1:] - totals[np.arange(1, 9001) - counts], rtol=1e-13
        )


@given(
    seed=st.integers(0, 2**32),
    p=st.integers(1, 6),
    window=st.sampled_from([20, 300]),
    log_condition=st.floats(0, 2) | st.floats(0, 11),
    log_offset=st.floats(-2, 9),
    log_noise=st.floats(-12, 2),
    fit_intercept=st.booleans(),
)
def test_as_accurate_as_qr(isa, seed, p, window, log_condition, log_offset, log_noise, fit_intercept):
    X, y = reference.graded(np.random.default_rng(seed), window + 7, p, log_condition, log_offset, log_noise)
    fit = fastls.rolling(X, y, window, fit_intercept=fit_intercept)[-1]
    reference.assert_as_accurate_as_qr(fit, X[7:], y[7:], fit_intercept=fit_intercept)


@pytest.mark.parametrize("offset", [0, 1.7e9])
@pytest.mark.parametrize("outlier", [1e9, -1e300, np.nan])
@pytest.mark.parametrize(("n", "window"), [(60, 10), (1500, 600)])
def test_an_outlier_outside_the_window_leaves_no_trace(isa, offset, outlier, n, window):
    x = offset + np.sin(np.arange(n))
    y = 1 + 4 * (x - offset)
    clean = fastls.rolling(x, y, window, min_rows=3, fit_intercept=True)
    x[12] = outlier
    fits = fastls.rolling(x, y, window, min_rows=3, fit_intercept=True, missing="drop")
    np.testing.assert_allclose(fits.coef[12 + window :], 4, rtol=1e-14)
    for outside in (slice(12), slice(12 + window, None)):
        reference.assert_same_bits(fits[outside], clean[outside])


def test_a_far_row_of_tiny_weight_blurs_nothing(isa):
    X, y = reference.table("plain", np.random.default_rng(0), 60, 2)
    w = np.ones(60)
    X[::10], w[::10] = 1e12, 1e-40
    fits = fastls.rolling(X, y, 20, fit_intercept=True, sample_weight=w)
    assert_windows(fits, range(60), X, y, 20, 20, fit_intercept=True, sample_weight=w)


def test_min_rows_defaults():
    X, y = reference.table("plain", np.random.default_rng(0), 10, 2)

    def absent(window, **options):
        return np.isnan(fastls.rolling(X, y, window, **options).rss).sum()

    assert [absent(5), absent(11), absent(None), absent(None, fit_intercept=True)] == [4, 10, 1, 2]


def test_a_dropped_row_keeps_its_place():
    fits = fastls.rolling(np.ones(6), [1, 3, np.nan, 5, 7, 9], 3, min_rows=2, missing="drop")
    np.testing.assert_allclose(fits.coef[:, 0], [np.nan, 2, 2, 4, 6, 7])
    assert fits.n_rows.tolist() == [1, 2, 2, 2, 2, 3]


@pytest.mark.parametrize("form", reference.FORMS)
def test_any_form_of_table_gives_the_same(form):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 256, (90, 3)) * (rng.random((90, 3)) < 0.7) * 1.0, rng.standard_normal(90)
    reference.assert_same_bits(fastls.rolling(reference.FORMS[form](X), y, 20), fastls.rolling(X, y, 20))


@pytest.mark.parametrize(("n", "p", "window"), [(30_000, 3, 40), (30_000, 3, 5000), (1200, 30, 200)])
def test_the_same_bits_on_any_threads(isa, on_threads, n, p, window):
    X, y = reference.table("outliers", np.random.default_rng(0), n, p)
    first, *others = on_threads(lambda: fastls.rolling(X, np.c_[y, X[:, 1] ** 2], window, fit_intercept=True))
    for other in others:
        reference.assert_same_bits(first, other)
    single = fastls.lstsq(X[-window:], X[-window:, 1] ** 2, fit_intercept=True)
    np.testing.assert_allclose(first.coef[-1, :, 1], single.coef, rtol=1e-9)
    np.testing.assert_allclose(first.stderr[-1, :, 1], single.stderr, rtol=1e-9)


def test_ctrl_c_stops_a_long_call():
    X, y = reference.table("trap", np.random.default_rng(0), 100_000, 80)  # Minutes of work.
    timer = threading.Timer(0.1, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        fastls.rolling(X, y, 200, fit_intercept=True)


def test_fits_that_cannot_be_kept_are_refused_at_once():
    column = np.broadcast_to(1.0, 10**12)
    with pytest.raises(MemoryError, match="GB"):
        fastls.rolling(column, column, 10)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"X": [[0, 1], [1, 0], [2, np.nan]]}, ValueError, "missing value .* at row 2, column 1"),
        ({"y": [1, np.nan, -np.inf], "missing": "drop"}, ValueError, "y contains infinity at row 2"),
        ({"window": 0}, ValueError, "window must be at least 1"),
        ({"window": 2.5}, TypeError, "window must be a whole number"),
        ({"min_rows": 0}, ValueError, "min_rows must be at least 1"),
        ({"min_rows": 3}, ValueError, "a window of 2 rows can never hold"),
    ],
)
def test_bad_input_is_named(change, error, message):
    with pytest.raises(error, match=message):
        fastls.rolling(**{"X": [0, 1, 2], "y": [1, 2, 3], "window": 2} | change)
