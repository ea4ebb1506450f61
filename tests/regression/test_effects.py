"""Absorbed effects give the fit of their dummies."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastls


def without_singletons(keys, counted):
    while True:
        alone = counted & np.any([np.bincount(each, counted)[each] == 1 for each in keys.T], axis=0)
        if not alone.any():
            return counted
        counted = counted & ~alone


@given(
    seed=st.integers(0, 2**32),
    count=st.integers(1, 4),
    p=st.sampled_from([1, 3, 10]),
    weighted=st.booleans(),
    parts=st.sampled_from([1, 3]),
)
def test_the_fit_is_that_of_the_dummies(isa, seed, count, p, weighted, parts):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(300, 900))
    # No level is in two parts, so the parts are not connected.
    keys = rng.geometric(rng.uniform(0.03, 0.5, count), (n, count)) * parts + rng.integers(0, parts, (n, 1))
    X = rng.normal(size=(n, p)) + np.sin(keys[:, :1])
    Y = X[:, :1] + np.cos(keys).sum(axis=1, keepdims=True) + rng.normal(size=(n, 2))
    w = rng.integers(0, 9, n) * 10 ** rng.uniform(-1, 1, n) if weighted else np.ones(n)
    fit = fastls.lstsq(X + 1.7e6, Y, absorb=keys, sample_weight=w if weighted else None)
    fit = pickle.loads(pickle.dumps(fit))

    rows = without_singletons(keys, w > 0)
    dummies = pd.get_dummies(pd.DataFrame(keys[rows]).astype("category")).to_numpy()
    A = np.c_[X[rows] + 1.7e6 - 1.7e6, dummies]
    wanted = fastls.lstsq(A, Y[rows], sample_weight=w[rows], fit_intercept=True)
    assert fit.n_rows == wanted.n_rows
    assert_allclose(fit.coef, wanted.coef[:p], atol=1e-9)
    assert_allclose([fit.rss, fit.r2], [wanted.rss, wanted.r2], rtol=1e-9)
    assert_allclose(
        fit.residuals(X[rows] + 1.7e6, Y[rows], absorb=keys[rows]), wanted.residuals(A, Y[rows]), atol=1e-6
    )
    scaled = [each.stderr[:p] / each.summary().residual_sd for each in (fit, wanted)]
    assert_allclose(*scaled, rtol=1e-7)


@pytest.fixture
def panel():
    rng = np.random.default_rng(0)
    worker, year = np.divmod(np.arange(6000), 6)
    firm = (worker // 10 + (rng.random(6000) < 0.1) * rng.integers(1, 3, 6000)) % 100
    data = pd.DataFrame({"worker": worker, "firm": firm, "year": year + 2000, "x": rng.normal(size=6000)})
    return data.assign(
        y=data.x + np.sin(worker) + firm / 9 + rng.normal(size=6000), born=rng.normal(1970, 9, 1000)[worker]
    )


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_what_the_effects_absorb_is_not_identified(isa, panel, dtype):
    data = panel.assign(age=(panel.year - panel.born).astype(dtype), size=np.sqrt(panel.firm), z=panel.x**2)
    data = data.assign(twin=data.z + data["size"])
    fit = fastls.ols("y ~ x + born + age + size + z + twin | worker + firm + year", data, cluster="firm")
    assert fit.summary().identified.tolist() == [True] + [False] * 5
    assert str(fit.summary()).count("not identified") == 5
    wanted = fastls.ols("y ~ x + z | worker + firm + year", data, cluster="firm")
    assert_allclose([fit.coef[0], fit.stderr[0]], [wanted.coef[0], wanted.stderr[0]], rtol=1e-8)


def test_the_effects_can_be_read_and_predict(panel):
    fit = fastls.ols("y ~ x | firm + year", panel)
    effects = fit.fixed_effects
    total = (
        fit.intercept
        + fit.coef[0] * panel.x
        + panel.firm.map(effects["firm"])
        + panel.year.map(effects["year"])
    )
    assert_allclose(fit.predict(panel), total, atol=1e-12)
    assert abs(panel.year.map(effects["year"]).mean()) < 1e-14
    assert np.isnan(fit.predict(panel.assign(year=2050))).all()
    with pytest.raises(ValueError, match="absorb must have the rows' keys"):
        fastls.lstsq(panel.x, panel.y, absorb=panel.firm).predict(panel.x)


def test_crossed_effects_and_effects_alone(panel):
    fit = fastls.ols("y ~ 1 | firm:year", panel)
    assert_allclose(fit.predict(panel), panel.groupby(["firm", "year"]).y.transform("mean"), atol=1e-12)
    assert (0, 2000) in fit.fixed_effects["firm:year"]


def test_a_dropped_singleton_has_no_residual(panel):
    data = panel.assign(worker=np.where(panel.index == 7, -1, panel.worker))
    residuals = fastls.ols("y ~ x | worker + year", data).residuals(data)
    assert np.flatnonzero(np.isnan(residuals)).tolist() == [7]


@pytest.mark.parametrize("order", ["a + b", "b + a", "c + a + b"])
def test_levels_that_no_rows_connect_predict_nothing(order):
    rng = np.random.default_rng(0)
    island = np.arange(200) % 2
    a, b, c = (rng.integers(0, 4, 200) + 10 * island * (name != "c") for name in "abc")
    data = pd.DataFrame({"a": a, "b": b, "c": c, "x": rng.normal(size=200)})
    data["y"] = data.x + 100 * island + rng.normal(size=200)
    fit = pickle.loads(pickle.dumps(fastls.ols(f"y ~ x | {order}", data)))
    new = pd.DataFrame({"a": [0, 0, 10, 10], "b": [0, 10, 0, 10], "c": 1, "x": 0.0})
    assert np.isnan(fit.predict(new)).tolist() == [False, True, True, False]


@pytest.mark.parametrize("order", [(0, 1), (1, 0), (2, 1, 0), (0, 2, 3, 1)])
def test_redundant_effects_take_no_degrees_of_freedom(order):
    rng = np.random.default_rng(0)
    firm, year = np.divmod(np.arange(600), 3)
    keys = np.c_[firm, firm // 2 * 3 + year, year, firm // 2][:, order]
    x, y = rng.normal(size=(2, 600))
    fit = fastls.lstsq(x, y, absorb=keys)
    dummies = pd.get_dummies(pd.DataFrame(keys[:, np.isin(order, (0, 1))]).astype("category")).to_numpy(float)
    wanted = fastls.lstsq(np.c_[x, dummies], y)
    assert fit.summary().residual_dof == 199 == wanted.summary().residual_dof
    assert fit.stderr[0] == pytest.approx(wanted.stderr[0], rel=1e-9)


@pytest.mark.parametrize("cov", ["classical", "HC0", "HC1", "HC2", "HC3"])
def test_errors_and_intervals_with_one_factor_are_those_of_the_dummies(panel, cov):
    data = panel[:900].assign(w=np.arange(900) % 4, z=panel.x**2)
    fit = pickle.loads(pickle.dumps(fastls.ols("y ~ x + z | year", data, cov=cov, sample_weight="w")))
    wanted = fastls.ols("y ~ x + z + C(year)", data, cov=cov, sample_weight="w")
    assert_allclose(fit.stderr, wanted.stderr[:2], rtol=1e-10)
    new = data[:20].assign(x=np.r_[np.nan, np.linspace(-3, 3, 19)])
    for kind in "mean", "prediction":
        assert_allclose(fit.interval(new, kind=kind), wanted.interval(new, kind=kind), atol=1e-10)
    assert np.isnan(fit.interval(new.assign(year=0))).all()


def test_a_level_that_only_singletons_have_is_no_reference(panel):
    data = panel.assign(worker=panel.worker.mask(panel.index == 0, -1), kind=np.where(panel.x > 0, "b", "c"))
    data.loc[0, "kind"] = "a"
    fit, wanted = (
        fastls.lstsq(each[["x", "kind"]].astype({"kind": "category"}), each.y, absorb=each.worker)
        for each in (data, data[1:])
    )
    assert fit.feature_names == wanted.feature_names
    assert_allclose(fit.stderr, wanted.stderr, rtol=1e-10)


def test_intervals_with_several_factors_are_refused(panel):
    with pytest.raises(ValueError, match="fit the effects as categorical columns"):
        fastls.ols("y ~ x | firm + year", panel).interval(panel)


def test_only_singletons_are_refused():
    with pytest.raises(ValueError, match="every row is alone"):
        fastls.lstsq([1, 2, 3], [1, 2, 4], absorb=[[0, 0, 1], [0, 1, 1]])
