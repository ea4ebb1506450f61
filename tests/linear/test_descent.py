"""The compiled passes, and what `Adaline` and `Perceptron` share."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from fastls import Adaline, Perceptron, _native
from fastls._inputs import as_table
from fastls._inputs._scales import Scales, relative_weights
from reference import descent as reference

FORMS = [np.asarray, np.float32, np.asfortranarray, np.int16, sparse.csr_array, pd.DataFrame]
both = pytest.mark.parametrize("kind", [Adaline, Perceptron])


def table(n, p, seed=0):
    """Whole numbers, which every form holds exactly, in columns from empty to full."""
    rng = np.random.default_rng(seed)
    X = rng.integers(1, 9, (n, p)) * (rng.random((n, p)) < np.linspace(1, 0, p))
    return X.astype(float), rng.choice([-1.0, 1.0], n), rng.integers(0, 4, n) + np.eye(n, 1)[:, 0]


@given(
    n=st.integers(1, 60),
    p=st.integers(1, 35),
    form=st.sampled_from(FORMS),
    flags=st.tuples(*[st.booleans()] * 3),
    slowing=st.sampled_from([0, 0.1]),
    lump=st.integers(1, 7),
)
def test_passes_follow_the_reference(isa, n, p, form, flags, slowing, lump):
    fit_intercept, sign_output, cut = flags
    X, y, w = table(n, p)
    rng = np.random.default_rng(1)
    scaling = np.array([rng.integers(0, 2, p) * 4.0, rng.random(p) / 4])
    Z = np.column_stack([(X - scaling[0]) * scaling[1], np.full(n, fit_intercept)])
    coef, drift, decay = *rng.normal(size=(2, p + 1)), rng.random(p + 1)
    neuron = (as_table(form(X), "X").data, scaling, fit_intercept, w, sign_output)
    steps = (0.2 if cut else 0.02, slowing, 5, cut, decay, drift, lump)
    found = (
        *_native.core.batch_pass(neuron, y, coef),
        *_native.core.stochastic_pass(neuron, y, coef, *steps, None),
    )
    data = (Z, y, w, coef, sign_output)
    expected = (*reference.batch_pass(*data), *reference.stochastic_pass(*data, *steps))
    assert_allclose(np.hstack(found), np.hstack(expected), rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize("n", [1, 2, 3, 64, 65, 20_000])
def test_a_shuffled_epoch_visits_each_row_once_in_no_order(isa, n):
    # Row i moves only coefficient i, and the rate falls with time, so the result tells when each row came.
    neuron = (as_table(sparse.eye_array(n), "X").data, None, False, None, False)
    zeros = np.zeros(n + 1)
    once, _ = _native.core.stochastic_pass(neuron, np.ones(n), zeros, 0.5, 0, 0, False, None, None, 1, 7)
    assert_array_equal(once[:-1], 0.5)
    rates, _ = _native.core.stochastic_pass(neuron, np.ones(n), zeros, 1, 1, 0, False, None, None, 1, 7)
    times = np.rint(rates[:-1] ** -2 - 1)
    assert_array_equal(np.sort(times), np.arange(n))
    if n > 60:
        assert abs(np.corrcoef(times, np.arange(n))[0, 1]) < 4 / n**0.5
        assert abs(np.corrcoef(times[1:], times[:-1])[0, 1]) < 4 / n**0.5


@given(n=st.integers(2, 3000), p=st.integers(1, 70), form=st.sampled_from(FORMS))
def test_scales_are_weighted_moments_and_pool(isa, n, p, form):
    X, _, w = table(n, p)
    w[-1] = 1
    parts = [(form(X[rows]), w[rows]) for rows in (slice(n // 2), slice(n // 2, n))]
    first, second = (Scales(as_table(x, "X"), *relative_weights(v, len(v))) for x, v in parts)
    scales, mean = first + second, np.average(X, 0, w)
    assert_allclose(scales.mean, mean, atol=1e-12)
    assert_allclose(scales.variance, np.average((X - mean) ** 2, 0, w), atol=1e-11)
    assert_allclose(scales.filled, np.average(X != 0, 0, w), atol=1e-12)


@both
@pytest.mark.parametrize("solver", ["sgd", "batch"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_same_bits_on_any_threads(isa, on_threads, kind, solver, form):
    X, y, w = table(40_000, 20)
    model = kind(0.1, solver=solver, n_epochs=2, random_state=0)
    first, *others = on_threads(lambda: np.append(model.fit(form(X), y, w).coef_, model.loss_curve_))
    for other in others:
        assert_array_equal(other, first)


@both
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_model(kind, form):
    X, y, w = table(200, 12)
    model = kind(0.01, learning_rate=0.01, n_epochs=3, random_state=0)
    assert_allclose(model.fit(form(X), y, w).coef_, model.fit(X, y, w).coef_, rtol=1e-9)


@pytest.mark.parametrize("model", [Adaline(), Adaline(solver="batch"), Perceptron(n_epochs=20)], ids=repr)
def test_scikit_learn_checks(model):
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    excused = dict.fromkeys(names if isinstance(model, Perceptron) else [], "the order of the rows matters")
    check_estimator(model, expected_failed_checks=excused, on_skip=None)
    check_dataframe_column_names_consistency(type(model).__name__, model)


@both
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("options", "cell", "message"),
    [
        ({}, np.nan, "missing value .* row 3, column 1"),
        ({}, 1e200, "column 1 of X is too large"),
        ({"learning_rate": 1e300}, 1, "learning_rate"),
        ({"learning_rate": 0}, 1, "learning_rate"),
        ({"learning_rate": "fast"}, 1, "learning_rate"),
        ({"solver": "adam"}, 1, "solver"),
        ({"n_epochs": 0}, 1, "n_epochs"),
        ({"alpha": -1}, 1, "alpha"),
    ],
)
def test_a_refused_call_names_the_cause_and_changes_nothing(kind, method, options, cell, message):
    X, y, _ = table(30, 3)
    model = kind(n_epochs=2).fit(X, y).set_params(**options)
    before = pickle.dumps(model)
    X[3, 1] = cell
    with pytest.raises((ValueError, TypeError), match=message):
        getattr(model, method)(X, y)
    assert pickle.dumps(model) == before


@both
def test_columns_too_small_to_square_are_refused(kind):
    X, y, _ = table(30, 3)
    with pytest.raises(ValueError, match="too small"):
        kind().fit(X * 1e-200, y)


@both
def test_damaged_coefficients_are_refused(kind):
    X, y, _ = table(30, 3)
    model = kind(n_epochs=2).fit(X, y)
    model.coef_ = model.coef_[..., :2]
    for call in (lambda: model.predict(X), lambda: model.partial_fit(X, y)):
        with pytest.raises(ValueError, match="shape"):
            call()
