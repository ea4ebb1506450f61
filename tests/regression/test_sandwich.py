"""Robust and clustered errors against their definitions, on plain and on awkward columns."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastls
from fastls import _native


def plain_covariance(A, y, w, cov=None, cluster=None, lags=None):
    A, y = A[w > 0] * np.sqrt(w[w > 0, None]), y[w > 0] * np.sqrt(w[w > 0])
    (n, k), inverse = A.shape, np.linalg.pinv(A)
    e, slack = y - A @ inverse @ y, 1 - np.sum(A * inverse.T, axis=1)
    if cluster is not None:
        keys = cluster[w > 0]
        fewest = min(len(set(column)) for column in keys.T)
        kernel = (keys[:, None] == keys).any(axis=2) * (n - 1) / (n - k) * fewest / (fewest - 1)
    elif cov == "HAC":
        kernel = np.maximum(1 - abs(np.arange(n) - np.arange(n)[:, None]) / (lags + 1), 0) * n / (n - k)
    else:
        kernel = np.eye(n) * {"HC0": 1, "HC1": n / (n - k), "HC2": 1 / slack, "HC3": 1 / slack**2}[cov]
    return (inverse * e) @ kernel @ (inverse * e).T


def options_of(kind, rng, n):
    if kind in WAYS:
        return {"cluster": rng.integers(0, 25, (n, WAYS[kind]))}
    return {"cov": kind, "lags": int(rng.integers(0, 40)) if kind == "HAC" else None}


WAYS = {"one way": 1, "two ways": 2, "three ways": 3}
KINDS = ["HC0", "HC1", "HC2", "HC3", "HAC", *WAYS]


@pytest.mark.filterwarnings("ignore:.*-way clustering")
@given(
    seed=st.integers(0, 2**32),
    kind=st.sampled_from(KINDS),
    p=st.integers(1, 30),
    fit_intercept=st.booleans(),
    form=st.sampled_from([np.asarray, np.asfortranarray, scipy.sparse.csr_array]),
)
def test_each_kind_is_its_definition(isa, seed, kind, p, fit_intercept, form):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(120, 1500))
    X = rng.normal(size=(n, p)) * (rng.random((n, p)) < 0.6)
    Y, w = rng.normal(size=(n, 2)) * (1 + abs(X[:, :1])), rng.integers(0, 4, n) * 0.7
    options = options_of(kind, rng, n)
    fit = pickle.loads(
        pickle.dumps(fastls.lstsq(form(X), Y, fit_intercept=fit_intercept, sample_weight=w, **options))
    )
    for t in 0, 1:
        wanted = plain_covariance(np.c_[np.ones((n, int(fit_intercept))), X], Y[:, t], w, **options)
        known = wanted.diagonal() > 0
        assert_allclose(
            fit.cov[..., t], np.where(known[:, None] & known, wanted, np.nan), atol=1e-11 * wanted.max()
        )
        variances = wanted.diagonal()[-p:]
        assert_allclose(fit.stderr[:, t] ** 2, np.where(variances < 0, np.nan, variances), rtol=1e-8)


@pytest.mark.filterwarnings("ignore:.*-way clustering")
@pytest.mark.parametrize("kind", KINDS)
def test_timestamps_close_pairs_and_a_trap_cost_no_digits(isa, kind):
    rng = np.random.default_rng(0)
    start, gap = rng.integers(0, 3 * 10**7, 600), rng.integers(0, 64, 600) / 64
    dummies = np.eye(3)[rng.integers(0, 3, 600)]
    y, options = gap + rng.normal(size=600), options_of(kind, rng, 600)
    fit = fastls.lstsq(np.c_[1.7e9 + start, 1.7e9 + start + gap, dummies], y, fit_intercept=True, **options)
    wanted = plain_covariance(np.c_[gap, start / 1e7, dummies], y, np.ones(600), **options)
    assert fit.stderr[1] == pytest.approx(np.sqrt(wanted[0, 0]), rel=1e-7)
    assert np.isnan(fit.stderr).tolist() == [False, False, True, True, True]


@pytest.mark.parametrize(
    "options", [{"cov": "HC0"}, {"cov": "HC1"}, {"cluster": "a"}, {"cluster": ["a", "b", "w"]}]
)
def test_dask_gives_the_same(options):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(400, 2)), columns=["x", "y"]).assign(
        a=rng.integers(0, 40, 400),
        b=rng.choice(list("klmnopqrstuvw"), 400),
        g=np.repeat(list("wzyx"), 100),
        w=rng.integers(0, 3, 400),
    )

    def fit(frame):
        frame = frame.astype({"g": "category"})
        given = {"cluster": frame[options["cluster"]]} if "cluster" in options else options
        return fastls.lstsq(frame[["x", "g"]], frame.y, fit_intercept=True, sample_weight=frame.w, **given)

    with dask.config.set(scheduler="synchronous"):
        found, wanted = fit(dd.from_pandas(data, npartitions=11)), fit(data)
        assert str(found.summary()) == str(wanted.summary())
        with pytest.raises(ValueError, match="HC0, HC1 and clustered errors, and no HC3"):
            fastls.lstsq(dd.from_pandas(data[["x"]], npartitions=2), data.y, cov="HC3")


@given(
    seed=st.integers(0, 2**32),
    kind=st.sampled_from(["HC1", "one way", "two ways"]),
    fit_intercept=st.booleans(),
    offset=st.sampled_from([0, 1e6]),
)
@settings(max_examples=16)
@pytest.mark.filterwarnings("ignore:.*-way clustering")
def test_columns_of_many_levels_give_what_their_dummies_define(isa, seed, kind, fit_intercept, offset):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(400, 600))
    X = pd.DataFrame(
        {
            "g": pd.Categorical(rng.permutation(n) % 40),
            "x": rng.normal(size=n) + offset,
            "h": pd.Categorical(rng.permutation(n) % 12),
        }
    )
    Y, w, options = rng.normal(size=(n, 2)), rng.integers(0, 9, n) * 0.7, options_of(kind, rng, n)
    fit = fastls.lstsq(X, Y, fit_intercept=fit_intercept, sample_weight=w, **options)
    A = np.c_[np.eye(40)[X.g], X.x - offset, np.eye(12)[X.h, 1:]]
    wanted = plain_covariance(A, Y[:, 1], w, **options)[-12:, -12:]
    known = wanted.diagonal() > 0
    assert_allclose(
        fit.cov[-12:, -12:, 1][known][:, known], wanted[known][:, known], atol=1e-8 * wanted.max()
    )


def test_a_sandwich_takes_any_residuals_and_bread_under_changing_weights(isa):
    rng = np.random.default_rng(0)
    X, residuals, root = rng.normal(size=(500, 3)), rng.normal(size=500), rng.normal(size=(4, 4))
    codes = rng.integers(0, 9, 500, np.int32)
    for w in None, rng.random(500), rng.integers(0, 3, 500):
        given = X, residuals, w, np.zeros(5), np.zeros((4, 1)), [], root
        scores = np.c_[X, np.ones(500)] @ root * (residuals * (1 if w is None else w))[:, None]
        assert_allclose(_native.core.independent_meat(given, 0, None, None)[0], scores.T @ scores, rtol=1e-10)
        [sums] = _native.core.cluster_scores(given, [(codes, 9)])
        assert_allclose(sums[:, 0], np.eye(9)[codes].T @ scores, atol=1e-11)


@pytest.mark.parametrize(
    ("formula", "name"),
    [
        ("y ~ treated * post", "treated:post"),
        ("y ~ x + treated * post", "treated:post"),
        ("y ~ both | treated + post", "both"),
        ("y ~ x + both | treated + post", "both"),
        ("y ~ x + both | unit + period", "both"),
    ],
)
@pytest.mark.parametrize("cov", [None, "CRV3"])
def test_a_difference_in_differences_with_two_clusters_has_no_variance(formula, name, cov):
    rng = np.random.default_rng(0)
    unit, period = np.divmod(np.arange(120), 6)
    data = pd.DataFrame({"unit": unit, "period": period, "treated": unit % 2, "post": period // 3})
    data = data.assign(both=data.treated * data.post, x=rng.normal(size=120), y=rng.normal(1e4, size=120))
    summary = fastls.ols(formula, data, cluster="treated", cov=cov).summary()
    assert np.isnan(summary.to_frame().loc[name, ["stderr", "p", "lower"]]).all()
    assert "no variance to estimate" in str(summary)


@pytest.mark.parametrize("ways", [["treated"], ["unit", "treated"]])
@pytest.mark.parametrize("levels", [[], ["g"]])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.filterwarnings("ignore:two-way clustering gives")
def test_two_clusters_lose_the_same_variances_in_chunks(ways, levels, weighted):
    rng = np.random.default_rng(0)
    unit, period = np.divmod(np.arange(120), 6)
    data = pd.DataFrame({"unit": unit, "treated": unit // 10, "post": period // 3, "w": period % 3})
    data = data.assign(both=data.treated * data.post, x=rng.normal(size=120), y=rng.normal(size=120))
    data["g"] = pd.Categorical(np.where(unit < 3, "rare", rng.choice(["a", "b"], 120)))

    def errors(frame):
        frame = frame[frame.unit != 4]  # That empties a chunk.
        X, weights = frame[["both", "treated", "post", "x", *levels]], frame.w if weighted else None
        return fastls.lstsq(X, frame.y, fit_intercept=True, sample_weight=weights, cluster=frame[ways]).stderr

    with dask.config.set(scheduler="synchronous"):
        found = errors(dd.from_pandas(data, npartitions=20))
    assert np.isnan(found[:2]).all()
    assert_allclose(found, errors(data), rtol=1e-8)


def test_a_mean_of_one_cluster_has_no_variance():
    group = np.arange(90) % 9
    fit = fastls.lstsq(np.eye(8)[np.minimum(group, 7)], np.sin(np.arange(90)), cluster=group)
    assert np.isnan(fit.stderr).tolist() == [True] * 7 + [False]


def test_a_negative_variance_is_explained():
    a, b = np.divmod(np.arange(16), 4)
    with pytest.warns(UserWarning, match="1 coefficient.* negative variance"):
        fit = fastls.lstsq(np.ones(16), (-1.0) ** (a + b), cluster={"a": a, "b": b})
    assert np.isnan(fit.stderr[0])
    assert "negative variance" in str(fit.summary())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": [7] * 5}, "two or more clusters"),
        ({"cluster": [1, 1, None, 2, 2]}, "missing id .* at row 2"),
        ({"cluster": np.zeros((5, 4))}, "one to three key columns"),
        ({"cluster": [1, 2]}, "each row needs one key"),
        ({"cluster": "firm"}, "only ols takes names"),
        ({"cluster": range(5), "cov": "HC1"}, "leave out cov"),
        ({"cov": "HC3"}, "row 4 .* leverage 1"),
        ({"cov": "HC2", "absorb": [[0, 0, 1, 1, 1]] * 2}, "use HC1 or clusters"),
        ({"cov": "hc1"}, "cov must be"),
        ({"cov": "HAC"}, "go together"),
        ({"lags": 5}, "below the 5 rows"),
    ],
)
def test_what_cannot_be_had_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fastls.lstsq(np.c_[1:6, [0, 0, 0, 0, 1]], [1, 3, 2, 5, 4], **options)
