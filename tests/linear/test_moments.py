import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastls
from alike import assert_alike
from fastls import _native
from reference import many as reference


def streamed(X, y, size, sample_weight=None):
    moments = fastls.Moments()
    for first in range(0, len(y), size):
        rows = slice(first, first + size)
        moments.update(X[rows], y[rows], None if sample_weight is None else sample_weight[rows])
    return moments


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_nist_five_rows_at_a_time(isa, reference_data, fit_intercept):
    problems = json.loads((reference_data / "nist/certified.json").read_text())
    for path in sorted((reference_data / "nist").glob("*.csv")):
        problem, table = problems[path.stem], np.loadtxt(path, delimiter=",", skiprows=1)
        y, X = table[:, 0], table[:, 1:]
        if problem["degree"] > 1:
            X = np.vander(X[:, 0], problem["degree"] + 1, increasing=True)[:, 1:]
        if problem["intercept"] and fit_intercept:
            fit = streamed(X, y, 5).solve(fit_intercept=True)
            found = [fit.intercept, *fit.coef]
        else:
            found = streamed(np.c_[np.ones(len(X)), X] if problem["intercept"] else X, y, 5).solve().coef
        error = max(
            abs(Decimal(f) / Decimal(c) - 1) for f, c in zip(found, problem["coefficients"], strict=True)
        )
        assert error <= 10 ** (0.5 - problem["float64_ceiling_digits"]), path.stem


@pytest.mark.parametrize("kind", reference.KINDS)
@settings(max_examples=10)
@given(
    seed=st.integers(0, 2**32),
    p=st.integers(1, 6),
    alpha=st.sampled_from([0.0, 3.0]),
    weighted=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_any_chunks_added_in_any_order_give_the_fit_of_all_rows(
    isa, kind, seed, p, alpha, weighted, fit_intercept
):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(5, 200))
    X, y = reference.table(kind, rng, n, p)
    w = reference.weights(rng, n) if weighted else None
    chunks = np.split(np.arange(n), np.sort(rng.integers(0, n, 4)))
    parts = [fastls.Moments().update(X[rows], y[rows], w[rows] if weighted else None) for rows in chunks]
    total = pickle.loads(pickle.dumps(parts[3] + parts[0])) + sum([parts[4], parts[1], parts[2]])
    fit = total.solve(alpha, fit_intercept=fit_intercept)
    reference.assert_fits_its_rows(fit, X, y, alpha, fit_intercept=fit_intercept, sample_weight=w)


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_drifting_means(isa, fit_intercept):
    # Each chunk is well conditioned, and all of them together are far from it.
    X, y = reference.table("plain", np.random.default_rng(0), 120, 5)
    steps = 1e6 * (np.arange(120) // 40)
    X, y = X + steps[:, None], y + steps
    moments = streamed(np.repeat(X, 256, axis=0), np.repeat(y, 256), 40 * 256)
    reference.assert_as_accurate_as_qr(
        moments.solve(fit_intercept=fit_intercept), X, y, fit_intercept=fit_intercept
    )


@pytest.mark.parametrize("kind", reference.KINDS)
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_chunks_large_enough_for_float64(isa, kind, fit_intercept):
    X, y = reference.table(kind, np.random.default_rng(0), 30_000, 5)
    fit = streamed(X, y, 10_000).solve(fit_intercept=fit_intercept)
    reference.assert_fits_its_rows(fit, X, y, fit_intercept=fit_intercept)


def test_a_long_stream_keeps_a_dummy_trap(isa):
    rng = np.random.default_rng(0)
    X, y = reference.table("trap", rng, 6000, 4)
    X[:, 0] = 1.7e9 + np.arange(6000) / 7
    w = 1.002 ** np.arange(6000)
    fit = streamed(X, y, 3, w).solve(fit_intercept=True)
    assert fit.rank == 3
    reference.assert_fits_its_rows(fit, X, y, fit_intercept=True, sample_weight=w)


@pytest.mark.parametrize("units", [(0, 1e-200), (1e-200, 1e-190), (1, 1e200), (1e170, 1e160)])
@pytest.mark.parametrize("weights", [(1, 1), (1e-200, 1e-195), (1e200, 1e190)])
def test_chunks_of_any_magnitude(isa, units, weights):
    X, y = reference.table("plain", np.random.default_rng(0), 40, 2)
    X[:, 0] *= np.repeat(units, 20)
    w = np.repeat(weights, 20)
    fit, single = (
        streamed(X, y, 20, w).solve(fit_intercept=True),
        fastls.lstsq(X, y, fit_intercept=True, sample_weight=w),
    )
    for name in reference.FIELDS:
        np.testing.assert_allclose(getattr(fit, name), getattr(single, name), rtol=1e-10)


@pytest.mark.parametrize("form", reference.FORMS)
def test_chunks_may_differ_in_form(form):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 256, (400, 3)) * (rng.random((400, 3)) < 0.05) * 1.0, rng.standard_normal(400)
    moments = fastls.Moments().update(X[:200], y[:200]).update(reference.FORMS[form](X[200:]), y[200:])
    reference.assert_fits_its_rows(moments.solve(fit_intercept=True), X, y, fit_intercept=True)


def test_one_float32_chunk_sets_the_precision():
    x = np.array([0.1, 0.7, 0.3, 0.9, 0.4, 0.6], np.float32)
    X = np.c_[x, x + np.float32(273.15)]
    moments = fastls.Moments().update(X[:3].astype(float), x[:3]).update(X[3:], x[3:])
    assert moments.solve(fit_intercept=True).rank == 1


def test_an_alpha_for_each_target():
    X, y = reference.table("plain", np.random.default_rng(0), 50, 3)
    Y = np.c_[y, y**2]
    fit, single = streamed(X, Y, 7).solve([1, 30]), fastls.ridge(X, Y, [1, 30])
    for name in reference.FIELDS:
        assert_alike(getattr(fit, name), getattr(single, name), rtol=1e-12)


def test_the_same_bits_on_any_threads(isa, on_threads):
    X, y = reference.table("plain", np.random.default_rng(0), 100_000, 12)
    first, *others = on_threads(lambda: streamed(X, y, 50_000).solve())
    for other in others:
        reference.assert_same_bits(first, other)


def test_updates_from_several_threads_all_count():
    X, y = reference.table("plain", np.random.default_rng(0), 2000, 30)
    moments = fastls.Moments()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(moments.update, np.split(X, 400), np.split(y, 400)))
    assert moments.n_rows == 2000


FRAME = pd.DataFrame({"a": [0.0, 1, 2], "b": [1.0, 0, 3]})


@pytest.mark.parametrize(
    ("chunk", "message"),
    [
        ((FRAME.replace(3, np.nan), FRAME), "X contains a missing value .* at row 2, column 'b'"),
        ((FRAME, FRAME.replace(2, np.inf), [0, 0, 1]), "y contains infinity at row 2"),
        ((FRAME[["b", "a"]], FRAME), "b stands where a was"),
        ((np.ones((3, 3)), FRAME), "X has 3 features, but Moments is expecting 2"),
        ((FRAME, FRAME["a"]), "y has 1 target.*earlier rows had 2"),
        ((FRAME, FRAME[["b", "a"]]), "y has the columns"),
        ((FRAME, FRAME, [1, -1, 1]), "must not be negative"),
    ],
)
def test_a_bad_chunk_changes_nothing(chunk, message):
    moments = fastls.Moments().update(FRAME, FRAME)
    before = pickle.dumps(moments)
    with pytest.raises(ValueError, match=message):
        moments.update(*chunk)
    assert pickle.dumps(moments) == before


def test_adding_checks_the_columns_and_changes_neither_side():
    one = fastls.Moments().update(FRAME, [1, 2, 3])
    with pytest.raises(ValueError, match="b stands where a was"):
        one + fastls.Moments().update(FRAME[["b", "a"]], [1, 2, 3])
    with pytest.raises(ValueError, match="differ in their columns"):
        _native.core.add_moments(*(_native.core.gather_part(np.eye(p), np.ones(p), None) for p in (2, 3)))
    assert (sum([one]).update(FRAME, [1, 2, 3]).n_rows, one.n_rows) == (6, 3)


def test_nothing_to_fit():
    for moments in (fastls.Moments(), fastls.Moments().update([1, 2], [1, 2], [0, 0])):
        with pytest.raises(ValueError, match="row of positive weight"):
            moments.solve()


@pytest.mark.parametrize("kind", reference.KINDS)
@pytest.mark.parametrize(("start", "n"), [("partial_fit", 60), ("fit", 60), ("fit", 20_000)])
@pytest.mark.parametrize(("alpha", "fit_intercept"), [(0.0, True), (0.0, False), (5.0, True)])
def test_partial_fit_goes_on_from_the_earlier_rows(kind, start, n, alpha, fit_intercept):
    X, y = reference.table(kind, np.random.default_rng(0), n, 5)
    model = (fastls.Ridge(alpha) if alpha else fastls.LinearRegression()).set_params(
        fit_intercept=fit_intercept
    )
    getattr(model, start)(X[: n // 2], y[: n // 2])
    for rows in np.split(np.arange(n // 2, n), 2):
        model = pickle.loads(pickle.dumps(model)).partial_fit(X[rows], y[rows])
    reference.assert_fits_its_rows(model.result_, X, y, alpha, fit_intercept=fit_intercept)
    np.testing.assert_array_equal(model.coef_, model.result_.coef)
    assert model.fit(X[:9], y[:9]).result_.n_rows == 9


def test_a_refused_partial_fit_leaves_the_model_as_it_was():
    wide = fastls.Ridge().fit(np.eye(3, 30), [1, 2, 3])
    with pytest.raises(ValueError, match="too wide"):
        wide.partial_fit(np.eye(3, 30), [1, 2, 3])
    model = fastls.Ridge().partial_fit(FRAME, [1, 2, 3])
    with pytest.raises(ValueError, match="alpha"):
        model.set_params(alpha=-1).partial_fit(FRAME, [1, 2, 3])
    assert (wide.result_.n_rows, model.set_params(alpha=1).partial_fit(FRAME, [1, 2, 3]).result_.n_rows) == (
        3,
        6,
    )
