"""Summaries, degrees of freedom and the Bayesian reading of ridge."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import fastls

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{i}" for i in range(1, 6))]


def data(n=30, p=4):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p)) + 1
    return X, X[:, 0] + rng.normal(size=n) + 2, rng.random(n) + 0.1


@pytest.mark.parametrize("name", NIST)
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_nist_certified_statistics(isa, reference_data, name, fit_intercept):
    problem = json.loads((reference_data / "nist/certified.json").read_text())[name]
    table = np.loadtxt(reference_data / f"nist/{name}.csv", delimiter=",", skiprows=1)
    y, X = table[:, 0], table[:, 1:]
    if problem["degree"] > 1:
        X = np.vander(X[:, 0], problem["degree"] + 1, increasing=True)[:, 1:]
    if problem["intercept"] and not fit_intercept:
        X = np.c_[np.ones(len(X)), X]
    summary = fastls.lstsq(X, y, fit_intercept=fit_intercept and problem["intercept"]).summary()
    certified = np.array([*problem["standard_errors"], problem["residual_sd"], problem["r2"]], dtype=float)
    # A certified zero is judged on the scale of y.
    scale = np.where(certified == 0, 1e-3 * np.abs(y).max(), certified)
    found = np.r_[summary.stderr, summary.residual_sd, summary.r2]
    assert np.max(np.abs(found - certified) / scale) < (1e-7 if name == "Filip" else 1e-12)


@pytest.mark.parametrize("constant", ["intercept", "ones", "dummies", "none"])
@pytest.mark.parametrize("weighted", [False, True])
def test_agrees_with_statsmodels(constant, weighted):
    X, y, weights = data()
    weights = weights if weighted else np.ones(30)
    extra = {"dummies": np.eye(3).repeat(10, axis=0), "none": np.empty((30, 0))}.get(constant, np.ones(30))
    theirs = sm.WLS(y, np.c_[extra, X], weights).fit()
    model = fastls.LinearRegression(fit_intercept=constant == "intercept")
    ours = model.fit(X if constant == "intercept" else np.c_[extra, X], y, weights).summary()
    found = [ours.coef, ours.stderr, ours.t, ours.p, ours.lower, ours.upper]
    assert_allclose(found, [theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues, *theirs.conf_int().T])
    assert_allclose(
        [ours.r2, ours.adjusted_r2, ours.residual_sd**2, ours.residual_dof],
        [theirs.rsquared, theirs.rsquared_adj, theirs.scale, theirs.df_resid],
    )
    assert ("uncentred" in str(ours)) == (constant == "none")


def test_units_and_rows_of_no_weight_change_no_t_value():
    X, y, _ = data()
    expected = fastls.lstsq(X[:20], y[:20], fit_intercept=True).summary()
    found = fastls.lstsq(X * 1e-16, y, fit_intercept=True, sample_weight=np.arange(30) < 20).summary()
    assert_allclose([found.t, found.p], [expected.t, expected.p], rtol=1e-10)


def test_a_dummy_trap_is_marked_and_spoils_nothing_else():
    X, y, _ = data()
    dummies = np.eye(3).repeat(10, axis=0)
    trapped, clean = (
        fastls.lstsq(np.c_[X, d], y, fit_intercept=True).summary() for d in (dummies, dummies[:, 1:])
    )
    assert_array_equal(trapped.identified, [0, 1, 1, 1, 1, 0, 0, 0])
    assert_allclose(trapped.p[1:5], clean.p[1:5])
    assert str(trapped).count("not identified") == trapped._repr_html_().count("not identified") == 4


def test_each_target_has_its_table_and_names_stay_text():
    X, y, _ = data(p=2)
    frame, targets = pd.DataFrame(X, columns=["<b>", "a&b"]), pd.DataFrame({"<y>": y, "z": y**2})
    summary = pickle.loads(pickle.dumps(fastls.Ridge([0, 2]).fit(frame, targets).summary()))
    assert_allclose(summary.upper[:, 1], fastls.Ridge(2).fit(X, y**2).summary().upper)
    assert "Least squares of <y>" in str(summary) and "Ridge (alpha 2) of z" in str(summary)
    page = summary._repr_html_()
    assert page.count("<table>") == 2 and "&lt;b&gt;" in page and "<b>" not in page and "<y>" not in page


def test_what_has_no_errors_says_why():
    assert "No degree of freedom" in str(fastls.lstsq([0, 1], [1, 3], fit_intercept=True).summary())
    with pytest.raises(ValueError, match="more columns than rows"):
        fastls.Ridge().fit(*data(5, 40)).summary()
    with pytest.raises(NotFittedError):
        fastls.RidgeCV().summary()


@pytest.mark.parametrize("shape", [(30, 6), (7, 40)])
@pytest.mark.parametrize("dof", [1e-6, 0.5, 4.16, 5.999])
@pytest.mark.parametrize("units", [1, 1e-20])
def test_effective_dof_is_the_trace_of_the_hat_matrix(shape, dof, units):
    X, y, weights = data(*shape)
    model = fastls.Ridge(effective_dof=dof).fit(X * units, y, weights)
    centred = (X - np.average(X, axis=0, weights=weights)) * np.sqrt(weights)[:, None] * units
    squares = np.linalg.svd(centred, compute_uv=False) ** 2
    assert np.sum(squares / (squares + model.alpha_)) == pytest.approx(dof, rel=1e-8)
    assert model.result_.effective_dof == pytest.approx(dof, rel=1e-8)
    assert_allclose(model.coef_, fastls.Ridge(model.alpha_).fit(X * units, y, weights).coef_)


def test_effective_dof_holds_for_rows_in_chunks():
    X, y, _ = data()
    whole = fastls.Ridge(effective_dof=2.5).fit(X, y)
    for start in (fastls.Ridge.fit, fastls.Ridge.partial_fit):
        model = start(fastls.Ridge(effective_dof=2.5), X[:20], y[:20]).partial_fit(X[20:], y[20:])
        assert_allclose(np.r_[model.alpha_, model.coef_], np.r_[whole.alpha_, whole.coef_])


def test_a_summary_of_one_fit_among_many():
    X, y, _ = data()
    expected = fastls.lstsq(X[:15], y[:15], fit_intercept=True).summary()
    grouped = fastls.grouped(X, y, np.arange(30) // 15, fit_intercept=True)
    for fit in grouped[0], fastls.ridge_path(X[:15], y[:15], [0, 1], fit_intercept=True)[0]:
        assert str(fit.summary()) == str(expected)


def test_a_fit_that_lacks_rows_says_so():
    X, y, _ = data()
    fit = fastls.rolling(X, y, 10)[0]
    for call in (fit.summary, lambda: fit.predict(X)):
        with pytest.raises(ValueError, match="too few rows"):
            call()


def test_effective_dof_reaches_the_rank_and_no_further():
    X, y = np.eye(3).repeat(4, axis=0), np.arange(12)
    assert fastls.Ridge(effective_dof=2).fit(X, y).alpha_ == 0
    assert fastls.Ridge(effective_dof=1).fit(X, y).alpha_ == pytest.approx(4)
    for options, message in [({"effective_dof": 2.1}, "which is 2"), ({"effective_dof": 0}, "above 0")]:
        with pytest.raises(ValueError, match=message):
            fastls.Ridge(**options).fit(X, y)
    with pytest.raises(ValueError, match="not both"):
        fastls.Ridge(3.0, effective_dof=1).fit(X, y)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
def test_return_std_is_that_of_the_posterior_predictive(fit_intercept, storage):
    X, y, weights = data()
    alphas, new = [0, 7], 3 * X[:5]
    model = fastls.Ridge(alphas, fit_intercept=fit_intercept).fit(X, np.c_[y, y], weights)
    mean, std = model.predict(storage(new), return_std=True)
    assert_allclose(mean, model.predict(new))
    A, B = (np.c_[x, np.ones((len(x), int(fit_intercept)))] for x in (X, new))
    for t, alpha in enumerate(alphas):
        gram = A.T * weights @ A
        covariance = np.linalg.inv(gram + np.diag([alpha] * 4 + [0] * fit_intercept))
        noise = model.result_.rss[t] / (30 - np.trace(covariance @ gram))
        assert_allclose(std[:, t] ** 2, noise * (1 + np.diag(B @ covariance @ B.T)))


def test_return_std_is_refused_where_nothing_bounds_it():
    X, y, _ = data()
    for alpha, rows, message in [(0, X[:, [0, 0]], "dependent"), (1, data(30, 40)[0], "more columns")]:
        with pytest.raises(ValueError, match=message):
            fastls.Ridge(alpha).fit(rows, y).predict(rows, return_std=True)


@pytest.mark.parametrize(("n_features", "in_groups"), [(3, False), (3, True), (100, True)])
@pytest.mark.parametrize("constant", [1e100, -1e160, 1e300])
def test_the_intercepts_error_follows_a_penalised_constant_of_any_size(isa, constant, n_features, in_groups):
    """The data say nothing of that column's coefficient, and the intercept makes up for all its doubt."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, n_features)), rng.normal(size=30)
    X[:, 1] = constant
    options = {"alpha": 2.0, "fit_intercept": True}
    fit = fastls.grouped(X, y, np.zeros(30), **options)[0] if in_groups else fastls.ridge(X, y, **options)
    assert fit.intercept_stderr == pytest.approx(abs(constant) * fit.stderr[1], rel=1e-12)
