import _thread
import threading

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastls
from reference import choosing as reference
from reference.linear import conditioned


def planted(n=120, p=8):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    return X, 2 * X[:, 1] - 3 * X[:, 4] + 5 + rng.normal(size=n)


@parametrize_with_checks([fastls.BestSubset()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@given(
    seed=st.integers(0, 2**32),
    n=st.sampled_from([7, 12, 60]),
    p=st.integers(1, 9),
    condition=st.sampled_from([1, 1.5, 30, 1e5]),
    dependent=st.booleans(),
    weighted=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_every_size_matches_trying_all(isa, seed, n, p, condition, dependent, weighted, fit_intercept):
    rng = np.random.default_rng(seed)
    X = conditioned(rng, n, p, condition)
    if dependent and p > 4:
        X[:, 0], X[:, 1] = X[:, 2], X[:, 3] - X[:, 4]
    y, weights = X.sum(axis=1) + rng.normal(size=n), rng.random(n) + 0.1 if weighted else None
    rank = fastls.lstsq(X, y, fit_intercept=fit_intercept).rank
    units = 2.0 ** rng.integers(-40, 40, p)
    model = fastls.BestSubset(rank, fit_intercept=fit_intercept).fit(X * units, y, weights)
    expected, _ = reference.best_subsets(X, y, rank, fit_intercept=fit_intercept, weights=weights)
    assert_allclose(model.rss_, expected, rtol=1e-7, atol=1e-14)
    assert_array_equal(model.subsets_.sum(axis=1), range(rank + 1))
    for subset, rss in zip(model.subsets_, expected, strict=True):
        refit = fastls.lstsq(X * subset, y, fit_intercept=fit_intercept, sample_weight=weights)
        assert refit.rss == pytest.approx(rss, rel=1e-7, abs=1e-14)


@pytest.mark.parametrize(("p", "correlation"), [(12, 0), (16, -0.5), (17, 0.9), (21, 0), (22, 0.7)])
def test_equal_effects_where_the_bounds_are_tightest(isa, on_threads, p, correlation):
    """The larger searches take several rounds, which threads share."""
    rng = np.random.default_rng(p)
    root = np.linalg.cholesky(scipy.linalg.toeplitz(correlation ** np.arange(p)))
    X = rng.normal(size=(300, p)) @ root.T
    y = X.sum(axis=1) + rng.normal(size=300)
    first, *others = on_threads(lambda: fastls.BestSubset(p).fit(X, y))
    assert_allclose(first.rss_, reference.least_rss_of_each_size(X, y), rtol=1e-9)
    refits = [fastls.lstsq(X * subset, y, fit_intercept=True).rss for subset in first.subsets_]
    assert_allclose(refits, first.rss_, rtol=1e-9)
    for other in others:
        assert_array_equal(other.rss_, first.rss_)
        assert_array_equal(other.subsets_, first.subsets_)


def test_a_pair_that_no_greedy_search_finds_among_many_columns():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 100)), rng.normal(size=60)
    X[:, 70] = X[:, 9] + 1e-4 * y
    model = fastls.BestSubset(2).fit(X, y)
    assert_array_equal(np.flatnonzero(model.support_), [9, 70])
    assert_allclose(model.coef_[[9, 70]], [-1e4, 1e4])


@pytest.mark.parametrize("criterion", ["cv", "bic", "vc"])
@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array, pd.DataFrame])
def test_a_fit_without_noise_takes_only_what_it_needs(criterion, storage):
    X = planted()[0] + [0, 0, 0, 1.7e9, 0, 0, 0, 0]
    model = fastls.BestSubset(criterion=criterion).fit(storage(X), 0.1 * X[:, 1] + 0.7 * X[:, 6] + 3)
    assert model.n_features_ == 2
    assert_allclose(model.coef_, [0, 0.1, 0, 0, 0, 0, 0.7, 0])


def test_the_criteria_follow_their_formulas():
    X, y = planted()
    rss, n, h = reference.best_subsets(X, y, 8)[0], 120, np.arange(1, 10)
    held_out = []
    for train, test in KFold(5).split(X):
        subsets = reference.best_subsets(X[train], y[train], 8)[1]
        fits = [fastls.lstsq(np.c_[X[train][:, s], np.ones(96)], y[train]) for s in subsets]
        errors = [
            y[test] - f.predict(np.c_[X[test][:, s], np.ones(24)]) for f, s in zip(fits, subsets, strict=True)
        ]
        held_out.append(np.mean(np.square(errors), axis=1))
    expected = {
        "cv": np.mean(held_out, axis=0),
        "bic": n * np.log(rss / n) + h * np.log(n),
        "vc": rss / n / (1 - np.sqrt(h / n - h / n * np.log(h / n) + np.log(n) / (2 * n))),
    }
    for criterion, values in expected.items():
        model = fastls.BestSubset(criterion=criterion).fit(X, y)
        assert_allclose(model.criterion_values_, values)
        assert model.n_features_ == np.argmin(values) and model.support_[[1, 4]].all()


@pytest.mark.parametrize("criterion", ["cv", "bic"])
def test_with_few_rows_no_criterion_is_lured_to_a_perfect_fit(criterion):
    model = fastls.BestSubset(criterion=criterion).fit(*planted(11, 14))
    assert len(model.subsets_) <= 6 and model.rss_.min() > 0


def test_the_summary_shows_the_chosen_features():
    X, y = planted()
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    summary = fastls.BestSubset(2).fit(frame, y).summary()
    assert summary.names == ("intercept", "b", "e") and "too small" in str(summary)
    assert_allclose(summary.p, fastls.lstsq(frame[["b", "e"]], y, fit_intercept=True).summary().p)
    assert_allclose(fastls.BestSubset(0).fit(frame, y).summary().coef, [y.mean()])


@pytest.mark.parametrize("criterion", ["cv", "bic", "vc"])
def test_a_constant_target_takes_no_feature(criterion):
    model = fastls.BestSubset(criterion=criterion).fit(planted()[0], np.full(120, 0.1))
    assert (model.n_features_, model.intercept_) == (0, 0.1)


@pytest.mark.parametrize(
    ("options", "shape", "message"),
    [
        ({}, (99, 41), "over 40 columns.* at most 7"),
        ({"n_features": 5}, (99, 300), "at most 3"),
        ({"n_features": 1}, (99, 501), "at most 500 columns"),
        ({}, (25, 40), "more columns than rows"),
        ({"n_features": 9}, (99, 8), "n_features must be at most 8"),
        ({"n_features": 5}, (5, 8), "the rank of X, 4"),
        ({"criterion": "aic"}, (99, 8), "criterion"),
    ],
)
def test_refusals_say_what_would_work(options, shape, message):
    with pytest.raises(ValueError, match=message):
        fastls.BestSubset(**options).fit(*planted(*shape))


def test_ctrl_c_stops_a_search():
    X = np.linalg.qr(np.random.default_rng(0).normal(size=(400, 300)))[0]
    model, timer = fastls.BestSubset(3), threading.Timer(0.3, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        model.fit(X, X.sum(axis=1))
        timer.join()
    assert not hasattr(model, "coef_")


def test_in_a_pipeline_and_a_search():
    search = GridSearchCV(make_pipeline(fastls.BestSubset()), {"bestsubset__n_features": [0, 1, 2]})
    assert search.fit(*planted()).best_params_ == {"bestsubset__n_features": 2}
