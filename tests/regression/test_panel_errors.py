"""Errors for panels, the cluster jackknife, frequency weights and varying slopes, against plain routes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastls


def panel(seed=0, firms=24, years=9, kept=0.85):
    """Unbalanced, and in no order."""
    rng = np.random.default_rng(seed)
    firm, t = np.divmod(rng.permutation(firms * years)[: int(kept * firms * years)], years)
    n = len(firm)
    data = pd.DataFrame(
        {"firm": firm, "t": t, "year": 2000 + t, "state": firm // 4, "w": rng.uniform(0.2, 3, n)}
    )
    data = data.assign(z=rng.normal(size=n), v=rng.normal(size=n), f=rng.integers(0, 4, n))
    data["x"] = data.z + np.sin(firm) + rng.normal(size=n)
    return data.assign(y=data.x + np.cos(firm) * t + rng.normal(size=n))


@settings(max_examples=30)
@given(
    seed=st.integers(0, 2**32),
    cov=st.sampled_from(["HAC", "Driscoll-Kraay"]),
    lags=st.integers(0, 6),
    time=st.sampled_from(["year", "uneven", "date", "text", "ordered", "decade^digit"]),
)
def test_serial_errors_are_their_definitions_in_any_order_of_rows(isa, seed, cov, lags, time):
    data = panel(seed)
    data = data.assign(
        uneven=data.t**2 / 4,
        date=pd.to_datetime({"year": 2001, "month": 1 + data.t, "day": 1}),
        ordered=pd.Categorical.from_codes(data.t, list("zyxabcpqr"), ordered=True),
        decade=data.t // 4,
        digit=data.t % 4,
        text=data.year.map("{}Q1".format),
    )
    fit = fastls.ols(
        "y ~ x + v | state", data, cov=cov, lags=lags, time=time, entity="firm", sample_weight="w"
    )
    root, t, firm = np.sqrt(data.w.to_numpy()), data.t.to_numpy(), data.firm.to_numpy()
    A = np.c_[data.x, data.v, np.eye(6)[data.state]] * root[:, None]
    inverse, y = np.linalg.pinv(A), data.y.to_numpy() * root
    scores = (inverse * (y - A @ inverse @ y))[:2]
    kernel = np.maximum(1 - abs(t - t[:, None]) / (lags + 1), 0) * ((firm == firm[:, None]) | (cov != "HAC"))
    assert_allclose(fit.cov, scores @ kernel @ scores.T * len(A) / (len(A) - 8), rtol=1e-8)


def test_one_series_may_come_in_any_order():
    data = panel(firms=1, years=60, kept=1)
    wanted = fastls.ols("y ~ x", data.sort_values("t"), cov="HAC", lags=4)
    assert_allclose(
        fastls.lstsq(data.x, data.y, fit_intercept=True, lags=4, time=data.t).cov, wanted.cov, rtol=1e-10
    )


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + v",
        "y ~ x | firm",
        "y ~ x | firm[t]",
        "y ~ x | firm + year",
        "y ~ x + v | year",
        "y ~ v | year | x ~ z",
        "y ~ v | x ~ z",
    ],
)
def test_the_jackknife_leaves_out_each_cluster(isa, formula):
    data = panel()
    fit = fastls.ols(formula, data, cov="CRV3", cluster="state", sample_weight="w")
    changes = np.array(
        [
            fastls.ols(formula, data[data.state != each], sample_weight="w").coef - fit.coef
            for each in range(6)
        ]
    )
    k = len(fit.coef) + (9 if "year" in formula else 1) + 24 * ("[t]" in formula)
    assert_allclose(
        fit.stderr**2, (changes**2).sum(axis=0) * 6 / 5 * (len(data) - 1) / (len(data) - k), rtol=1e-8
    )
    assert_allclose(pickle.loads(pickle.dumps(fit)).stderr, fit.stderr, rtol=0)


def test_the_jackknife_refits_for_effects_of_many_levels_across_clusters():
    data = panel()
    fit, wanted = (
        fastls.ols(each, data, cov="CRV3", cluster="year") for each in ("y ~ x | firm", "y ~ x + C(firm)")
    )
    assert fit.stderr[0] == pytest.approx(wanted.stderr[0], rel=1e-9)


@pytest.mark.parametrize("effects", ["", "| year", "| year[z]"])
def test_the_jackknife_gives_nan_for_what_one_cluster_decides(isa, effects):
    data = panel().assign(lone=lambda each: (each.state == 2) * each.v)
    fit = fastls.ols(f"y ~ x + lone {effects}", data, cov="CRV3", cluster="state")
    assert np.isnan(fit.stderr).tolist() == [False, True]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("options", "theirs"),
    [
        ({"cov": "CRV3", "cluster": "state"}, {"vcov": {"CRV3": "state"}}),
        ({"frequency": "f", "cov": "HC1"}, {"vcov": "HC1", "weights": "f", "weights_type": "fweights"}),
    ],
)
def test_pyfixest_agrees(options, theirs):
    pyfixest = pytest.importorskip("pyfixest")

    data = panel().assign(f=lambda each: each.f + 1)
    for formula in "y ~ x + v", "y ~ x + v | firm + year":
        assert_allclose(
            fastls.ols(formula, data, **options).stderr,
            pyfixest.feols(formula, data, **theirs).se()[-2:],
            rtol=1e-6,
        )


@pytest.mark.parametrize("formula", ["y ~ x + C(year)", "y ~ x | pair", "y ~ v | state | x ~ z + w"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cov": "HC1"},
        {"cov": "HC3"},
        {"cluster": ["firm", "year"]},
        {"cov": "CRV3", "cluster": "state"},
        {"cov": "Driscoll-Kraay", "time": "t", "lags": 1},
    ],
)
@pytest.mark.filterwarnings("ignore:two-way")
def test_frequencies_are_repeated_rows(formula, options):
    data = panel().assign(pair=lambda each: np.arange(len(each)) // 2)
    fit = fastls.ols(formula, data, frequency="f", sample_weight="w", **options)
    wanted = fastls.ols(formula, data.loc[data.index.repeat(data.f)], sample_weight="w", **options)
    assert fit.n_rows == wanted.n_rows
    assert_allclose(fit.summary().to_frame(), wanted.summary().to_frame(), rtol=1e-7)
    assert fit.instrument_strength == pytest.approx(wanted.instrument_strength, nan_ok=True)
    assert fit.summary().adjusted_r2 == pytest.approx(wanted.summary().adjusted_r2)


@pytest.mark.parametrize(
    ("effects", "dummies"),
    [
        ("firm[year]", "C(firm) * t"),
        ("firm[year] + year", "C(firm) * t + C(year)"),
        ("firm[t, I(t**2)] + year", "C(firm) * (t + I(t**2)) + C(year)"),
        ("firm[v] + year[z]", "C(firm) * v + C(year) * z"),
        ("firm[t] + state[t] + year", "C(firm) * t + C(year)"),
        ("firm[t] + state^year", "C(firm) * t + C(state):C(year)"),
        ("firm + year[[v]]", "C(firm) + C(year):v"),
        ("firm[[v]]", "C(firm):v"),
        ("firm[state] + year", "C(firm) + C(year)"),
    ],
)
def test_varying_slopes_give_the_fit_of_their_interactions(isa, effects, dummies):
    data = panel(years=12, kept=0.97)
    fit = pickle.loads(pickle.dumps(fastls.ols(f"y ~ x | {effects}", data, cov="HC1", sample_weight="w")))
    wanted = fastls.ols(f"y ~ x + {dummies}", data, cov="HC1", sample_weight="w")
    assert fit.summary().residual_dof == wanted.summary().residual_dof
    assert_allclose(
        [*fit.coef, *fit.stderr, fit.r2], [wanted.coef[0], wanted.stderr[0], wanted.r2], rtol=1e-8
    )
    assert_allclose(fit.predict(data), wanted.predict(data), atol=1e-7)


def test_a_slope_that_its_level_cannot_identify_is_nan():
    data = panel().assign(v=lambda each: each.v.where(each.firm != 3, 0.7))
    fit = fastls.ols("y ~ x + v | firm[v]", data)
    assert fit.summary().identified.tolist() == [True, False]
    assert [level for level, slope in fit.fixed_effects["firm[v]"].items() if np.isnan(slope)] == [3]
    assert np.isnan(fit.predict(pd.DataFrame({"x": 0, "firm": [3, 3, 4], "v": [0.7, 1, 1]}))).tolist() == [
        False,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov": "HAC", "lags": 2}, "give time.* entity"),
        ({"lags": 2, "time": "year"}, "have the same 'year'.* entity"),
        ({"lags": 2, "time": "year", "entity": "state"}, "the same 'year' and 'state'"),
        ({"lags": 2, "entity": "firm"}, "needs time"),
        ({"cov": "Driscoll-Kraay", "lags": 2}, "needs time"),
        ({"cov": "Driscoll-Kraay", "time": "year"}, "go together"),
        ({"cov": "Driscoll-Kraay", "time": "year", "lags": 9}, "9 period"),
        ({"cov": "Driscoll-Kraay", "time": "month", "lags": 1}, "uncertain order"),
        ({"cov": "HC1", "time": "year"}, "only for"),
        ({"lags": 1, "time": "year", "entity": "firm", "frequency": "f"}, "no frequency"),
        ({"cov": "CRV3"}, "needs cluster"),
        ({"cov": "CRV3", "cluster": ["firm", "year"]}, "one key column"),
        ({"frequency": "w"}, "counts equal rows"),
    ],
)
def test_what_cannot_be_had_is_named(options, message):
    data = panel().assign(month=lambda each: np.array(["Jan", "Feb", "Mar"])[each.t % 3])
    with pytest.raises(ValueError, match=message):
        fastls.ols("y ~ x | firm", data, **options)
