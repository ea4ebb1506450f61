"""Hypotheses, estimates, marginal effects and likelihoods, against dense references and statsmodels."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fastls

rng = np.random.default_rng(1)
DATA = pd.DataFrame({name: rng.normal(size=300) for name in "xz"}).assign(
    size=np.exp(3 * rng.normal(size=300)),
    years=rng.integers(0, 9, 300),
    g=rng.choice(list("abc"), 300),
    flag=rng.random(300) < 0.4,
    firm=np.arange(300) % 23,
    w=rng.uniform(0.5, 3, 300),
)
DATA["y"] = DATA.x * (1 + DATA.flag) + (DATA.g == "b") + rng.normal(size=300)
FIT = fastls.ols("y ~ x * g + z + I(z ** 2)", DATA, cov="HC1")


@pytest.mark.parametrize(
    ("hypothesis", "rows", "values"),
    [
        ("x = z = 0", [{"x": 1}, {"z": 1}], [0, 0]),
        (["x == z", "x"], [{"x": 1}, {"z": 1}], [0, 0]),
        ("z = -1", [{"z": 1}], [-1]),
        ("z = 1e-3", [{"z": 1}], [0.001]),
        ("-(x - 2 * z) / 4 = 2 ** -1 + z * 10^2", [{"x": -0.25, "z": -99.5}], [0.5]),
        ("x:g[b] = x:g[c] = g[b]", [{"x:g[b]": 1, "x:g[c]": -1}, {"x:g[c]": 1, "g[b]": -1}], [0, 0]),
        ("I(z**2) + `x` = 1, intercept = 0", [{"I(z ** 2)": 1, "x": 1}, {"intercept": 1}], [1, 0]),
    ],
)
def test_a_hypothesis_is_its_matrix(hypothesis, rows, values):
    summary = FIT.summary()
    R = np.array([[row.get(name, 0) for name in summary.names] for row in rows])
    misses = R @ summary.coef - values
    F = misses @ np.linalg.solve(R @ FIT.cov @ R.T, misses) / len(R)
    for test in FIT.wald_test(hypothesis), FIT.wald_test((R, values)):
        assert_allclose([test.statistic, test.p], [F, stats.f.sf(F, len(R), summary.residual_dof)])
    if not any(values):
        assert_allclose(FIT.wald_test(R).statistic, F)


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("x > 0", "equations"),
        ("g[d] = 0", r"no coefficient 'g\[d\]'"),
        ("_1 = 0", "no coefficient"),
        ("1 = 0", "linear"),
        ("x / 0 = 1", "not finite"),
        ("", "empty"),
        (np.eye(3), "8 columns"),
    ],
)
def test_a_hypothesis_that_cannot_be_read_says_why(hypothesis, message):
    with pytest.raises(ValueError, match=message):
        FIT.wald_test(hypothesis)


def test_estimates_of_sums_and_ratios():
    summary = FIT.summary(0.9).to_frame()
    assert_allclose(FIT.estimate(["x", {"g[b]": 1}], level=0.9), summary.loc[["x", "g[b]"]])
    a, b = summary.coef[["z", "I(z ** 2)"]]
    gradient = pd.Series({"z": -0.5 / b, "I(z ** 2)": 0.5 * a / b**2}).reindex(summary.index, fill_value=0)
    found = FIT.estimate("-z / (2 * I(z ** 2))").iloc[0]
    assert_allclose([found.coef, found.stderr], [-a / (2 * b), np.sqrt(gradient @ FIT.cov @ gradient)])
    assert_allclose(FIT.estimate("np.exp(z) - 1").stderr, np.exp(a) * summary.stderr["z"])
    both = fastls.ols("y + w ~ x * g + z + I(z ** 2)", DATA, cov="HC1")
    assert_allclose(both.estimate("x + x:g[b]").loc["y"], FIT.estimate("x + x:g[b]"))


@pytest.mark.parametrize("cov", ["classical", "HC1"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_the_overall_test_and_the_likelihood(cov, weights):
    import statsmodels.formula.api as sm

    model = sm.wls("y ~ x + z + g", DATA, weights=DATA.w if weights else 1.0)
    peer = model.fit(cov_type="nonrobust" if cov == "classical" else cov)
    for terms in "x + z + g", "x + z + g + I(1000 * x - z) + I(0 * x)":
        fit = fastls.ols(f"y ~ {terms}", DATA, cov=cov, sample_weight=weights)
        test = fit.wald_test()
        assert_allclose([test.statistic, test.p], [peer.fvalue, peer.f_pvalue])
        assert_allclose([fit.log_likelihood, fit.aic, fit.bic], [peer.llf, peer.aic, peer.bic])
        assert f"{test}.\nLog-likelihood {peer.llf:.2f}, AIC {peer.aic:.2f}" in str(fit.summary())


def test_the_likelihood_counts_effects_and_frequencies_and_no_singletons():
    data = DATA.assign(firm=DATA.firm.mask(DATA.index == 0, 99), n=DATA.years.mask(DATA.index == 0, 1))
    found = fastls.ols("y ~ x | firm", data, sample_weight="w", frequency="n")
    wanted = fastls.ols("y ~ x + C(firm)", data.loc[data.index.repeat(data.n)][1:], sample_weight="w")
    assert_allclose([found.aic, found.bic], [wanted.aic, wanted.bic])
    assert not hasattr(fastls.ridge(DATA.x, DATA.y, 1.0), "aic")


def test_the_overall_test_keeps_its_digits_on_nearly_dependent_columns():
    fit = fastls.ols("y ~ t + I(t ** 2) + I(t ** 3)", DATA.assign(t=DATA.years + 2000))
    assert_allclose(fit.wald_test().statistic, fit.r2 / (1 - fit.r2) * 296 / 3, rtol=1e-5)
    few = fastls.ols("y ~ x + z + w", DATA, cluster="g")
    assert "Overall test" not in str(few.summary())


def averaged(fit, before, after, step):
    """The mean change in the prediction, and its error by a numerical gradient."""
    moved, both = copy.copy(fit), pd.concat([after, before], ignore_index=True)

    def effect(change):
        moved.coef, moved.intercept = fit.coef + change[1:], fit.intercept + change[0]
        return np.mean(np.subtract(*np.split(moved.predict(both), 2)) / step)

    steps = 1e-3 * np.diag([1, *fit.stderr])[-len(fit.cov) :]
    centre = effect(0 * steps[0])
    gradient = np.array([(effect(each) - centre) / each.sum() for each in steps])
    return centre, np.sqrt(gradient @ fit.cov @ gradient)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x * g + x:z + I(x ** 2) + np.log(size) * flag + C(years)",
        "y ~ poly(x, 2) * C(g, Sum) + ns(z, df=3) + scale(size):x + I(x * flag) + I(g == 'a'):z "
        "+ C(years) | firm",
    ],
)
def test_marginal_effects_are_mean_changes_of_the_prediction(formula):
    data = DATA.assign(z=DATA.z.mask(DATA.index == 4))
    fit = fastls.ols(formula, data, cluster="firm")
    found, rows = fit.marginal_effects(data), data.dropna()
    assert list(found) == ["effect", "stderr", "p", "lower", "upper"]
    assert {*found.index} == {"x", "z", "size", "flag", "g[b]", "g[c]", *(f"years[{k}]" for k in range(1, 9))}
    for name in "x", "z", "size":
        step = 1e-4 * (rows[name] if name == "size" and "log" in formula else rows[name].std())
        sides = (rows.assign(**{name: rows[name] + sign * step}) for sign in (-1, 1))
        assert_allclose(found.loc[name][:2], averaged(fit, *sides, 2 * step), rtol=1e-4)
    for label, name, first, other in (
        ("flag", "flag", False, True),
        ("g[c]", "g", "a", "c"),
        ("years[3]", "years", 0, 3),
    ):
        sides = (rows.assign(**{name: level}) for level in (first, other))
        assert_allclose(found.loc[label][:2], averaged(fit, *sides, 1), rtol=1e-6)
    assert_allclose(fit.marginal_effects(pl.from_pandas(data)), found)


@pytest.mark.parametrize(
    ("target", "family", "options"),
    [
        ("I(y > 0)", "binomial", {}),
        ("I(y > 0)", "binomial", {"link": "probit"}),
        ("years", "poisson", {"exposure": "w"}),
    ],
)
def test_marginal_effects_and_tests_through_a_link(target, family, options):
    fit = fastls.glm(f"{target} ~ x * flag + I(x ** 2)", DATA, family, cov="HC1", **options)
    found = fit.marginal_effects(DATA)
    sides = (DATA.assign(x=DATA.x + step) for step in (-1e-4, 1e-4))
    assert_allclose(found.loc["x"][:2], averaged(fit, *sides, 2e-4), rtol=1e-3)
    assert_allclose(
        found.loc["flag"][:2], averaged(fit, DATA.assign(flag=False), DATA.assign(flag=True), 1), rtol=1e-3
    )
    statistic = fit.coef @ np.linalg.solve(fit.cov[1:, 1:], fit.coef)
    twice = fastls.glm(f"{target} ~ x * flag + I(x ** 2) + I(2 * x)", DATA, family, cov="HC1", **options)
    for test in fit.wald_test(), twice.wald_test():
        assert_allclose([test.statistic, test.p], [statistic, stats.chi2.sf(statistic, 4)], rtol=1e-5)
    assert_allclose(twice.predict(DATA), fit.predict(DATA))
    with pytest.warns(UserWarning, match="errors are NaN"):
        absorbed = fastls.glm(f"{target} ~ x | g", DATA, family, **options).marginal_effects(DATA)
    wanted = fastls.glm(f"{target} ~ x + g", DATA, family, **options).marginal_effects(DATA)
    assert_allclose(absorbed.loc["x"][:2], [wanted.effect["x"], np.nan], rtol=1e-6)


def test_steps_and_lags_are_inputs_of_their_own():
    fit = fastls.ols("y ~ years + I(years > 4) + np.floor(years / 3) + lag(x) + pd.cut(z, [-9, 0, 9])", DATA)
    found, summary = fit.marginal_effects(DATA), fit.summary().to_frame().drop(columns="t")
    assert len(found) == 5
    assert_allclose(found, summary.loc[found.index])


def test_a_marginal_effect_that_is_not_identified_is_nan():
    data = DATA.assign(old=DATA.firm % 2, g=DATA.g.mask(DATA.flag & (DATA.g == "c"), "a"))
    found = fastls.ols("y ~ old * x + g * C(flag) | firm", data).marginal_effects(data)
    assert found.effect.isna().to_dict() == {
        "old": True,
        "x": False,
        "g[b]": False,
        "g[c]": True,
        "flag[True]": True,
    }
    with pytest.raises(ValueError, match="need a formula"):
        fastls.lstsq(DATA.x, DATA.y).marginal_effects(DATA)
