"""`glm` against statsmodels and pyfixest on real data, and its refusals."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import fastls

FAMILIES, LINKS = sm.families, sm.families.links
TERMS = " ~ lncoins + idp + physlm + disea"


@pytest.fixture(scope="module")
def visits():
    """Every eighth person-year of the RAND health insurance experiment."""
    data = sm.datasets.randhie.load_pandas().data[::8].reset_index(drop=True)
    rows = data.index.to_numpy()
    return data.assign(
        any=(data.mdvis > 0) * 1,
        more=data.mdvis + 0.5,
        years=0.5 + rows % 3 / 2,
        site=rows // 90,
        wave=rows % 7,
        times=1 + rows % 3,
    )


@pytest.mark.filterwarnings("ignore:The InversePower link", "ignore::RuntimeWarning:statsmodels")
@pytest.mark.parametrize(
    ("target", "options", "family"),
    [
        ("any", {"family": "binomial"}, lambda: FAMILIES.Binomial()),
        ("any", {"family": "binomial", "link": "probit"}, lambda: FAMILIES.Binomial(LINKS.Probit())),
        ("mdvis", {"family": "poisson", "exposure": "years"}, lambda: FAMILIES.Poisson()),
        ("more", {"family": "gamma", "offset": "years"}, lambda: FAMILIES.Gamma(LINKS.Log())),
        ("more", {"family": "gamma", "link": "inverse"}, lambda: FAMILIES.Gamma()),
        ("mdvis", {"family": "tweedie", "power": 1.5}, lambda: FAMILIES.Tweedie(var_power=1.5)),
    ],
)
def test_as_statsmodels(visits, target, options, family):
    columns = {name: visits[options[name]] for name in ("offset", "exposure") if name in options}
    free = options["family"] in ("gamma", "tweedie")
    fit = fastls.glm(target + TERMS, visits, **options)
    ours = fit.summary()
    # From its own start, statsmodels ends with negative means under the inverse link.
    theirs = smf.glm(target + TERMS, visits, family=family(), **columns).fit(
        0.9 * ours.coef, tol=1e-13, use_t=free
    )
    assert_allclose(
        [ours.coef, ours.stderr, ours.lower], [theirs.params, theirs.bse, theirs.conf_int()[0]], rtol=1e-5
    )
    assert_allclose(ours.p, theirs.pvalues, rtol=1e-3)
    assert_allclose(
        [fit.deviance, fit.rss, fit.r2],
        [theirs.deviance, theirs.pearson_chi2, 1 - theirs.deviance / theirs.null_deviance],
        rtol=1e-6,
    )
    likelihood = theirs.family.loglike(
        visits[target].to_numpy(), theirs.mu, scale=theirs.deviance / len(visits) if free else 1
    )
    assert_allclose(fit.log_likelihood, likelihood, rtol=1e-9)
    assert_allclose([fit.aic, fit.bic], np.array([2, np.log(len(visits))]) * 5 - 2 * likelihood, rtol=1e-9)
    predicted = theirs.get_prediction(visits, **{name: each.to_numpy() for name, each in columns.items()})
    assert_allclose(fit.predict(visits), theirs.mu, rtol=1e-6)
    assert_allclose(fit.predict(visits, kind="link"), theirs.family.link(theirs.mu), atol=1e-6)
    assert_allclose(fit.residuals(visits), theirs.resid_response, atol=1e-5)
    # Under the inverse link, statsmodels gives a negative bound for one that is infinite.
    bounds, expected = np.transpose(fit.interval(visits, kind="mean")), np.sort(predicted.conf_int())
    bounded = expected[:, 0] > 0
    assert_allclose(1 / bounds[bounded], 1 / expected[bounded], rtol=2e-3 if free else 1e-6, atol=1e-4 * free)
    assert str(pickle.loads(pickle.dumps(fit)).summary()) == str(ours)


def test_a_negative_binomial_estimates_its_dispersion(visits):
    fit = fastls.glm("mdvis" + TERMS, visits, "negative_binomial", exposure="years")
    model = smf.negativebinomial("mdvis" + TERMS, visits, exposure=visits.years)
    theirs = model.fit([*0.9 * fit.summary().coef, 1], method="newton", disp=0, tol=1e-12)
    assert_allclose(fit.summary().coef, theirs.params[:-1], rtol=1e-7)
    assert_allclose([fit.log_likelihood, fit.aic], [theirs.llf, theirs.aic], rtol=1e-10)
    assert f"theta {1 / theirs.params['alpha']:.6g}" in str(fit.summary())
    absorbed, dummies = (
        fastls.glm("mdvis ~ disea" + rest, visits, "negative_binomial") for rest in (" | site", " + C(site)")
    )
    assert_allclose(
        [absorbed.coef[0], absorbed.stderr[0], absorbed.aic],
        [dummies.coef[0], dummies.stderr[0], dummies.aic],
        rtol=1e-7,
    )


def test_counts_without_overdispersion_get_the_poisson_fit(visits):
    fit = fastls.glm("any ~ disea", visits, "negative_binomial")
    assert_allclose(fit.coef, fastls.glm("any ~ disea", visits, "poisson").coef)
    assert "this is the Poisson fit" in str(fit.summary())


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_effects_and_clusters_are_as_in_pyfixest(visits):
    pyfixest = pytest.importorskip("pyfixest")
    formula = "mdvis ~ physlm + disea | site + wave"
    theirs = pyfixest.fepois(formula, visits, vcov={"CRV1": "site"}, iwls_tol=1e-12)
    fit = fastls.glm(formula, visits, "poisson", cluster="site")
    assert_allclose([fit.coef, fit.stderr], [theirs.coef(), theirs.se()], rtol=1e-5)


def test_robust_errors_are_as_in_statsmodels(visits):
    model = smf.glm("any" + TERMS, visits, family=FAMILIES.Binomial())
    for ours, theirs in (
        ({"cov": "HC0"}, {"cov_type": "HC0"}),
        ({"cluster": "site"}, {"cov_type": "cluster", "cov_kwds": {"groups": visits.site}}),
    ):
        summary, expected = (
            fastls.glm("any" + TERMS, visits, "binomial", **ours).summary(),
            model.fit(tol=1e-13, **theirs),
        )
        assert_allclose([summary.stderr, summary.p], [expected.bse, expected.pvalues], rtol=1e-5)


def test_the_jackknife_refits(visits):
    fit = fastls.glm("mdvis ~ disea", visits, "poisson", cov="CRV3", cluster="wave")
    changes = [
        fastls.glm("mdvis ~ disea", visits[visits.wave != each], "poisson").coef - fit.coef
        for each in range(7)
    ]
    n = len(visits)
    assert_allclose(fit.stderr**2, np.sum(np.square(changes)) * 7 / 6 * (n - 1) / (n - 2), rtol=1e-6)


@pytest.mark.parametrize(
    ("absorbed", "built"), [("site[lpi]", "C(site) * lpi"), ("site[[lpi]]", "C(site):lpi")]
)
def test_varying_slopes_are_their_columns(visits, absorbed, built):
    data = visits.assign(site=visits.site // 5)
    one, other = (
        fastls.glm("mdvis ~ disea" + rest, data, "poisson") for rest in (f" | {absorbed}", f" + {built}")
    )
    assert_allclose(
        [one.coef[0], one.stderr[0], one.aic], [other.coef[0], other.stderr[0], other.aic], rtol=1e-7
    )
    assert_allclose(one.predict(data), other.predict(data), rtol=1e-7)


@pytest.mark.parametrize(
    ("formula", "family"), [("more ~ disea | wave", "gamma"), ("I((mdvis % 4) / 3) ~ disea", "binomial")]
)
def test_a_frequency_repeats_its_row(visits, formula, family):
    data = visits[:300].assign(trials=3 if family == "binomial" else 1)
    counted = fastls.glm(formula, data, family, sample_weight="trials", frequency="times", cov="HC1")
    repeated = fastls.glm(
        formula, data.loc[data.index.repeat(data.times)], family, sample_weight="trials", cov="HC1"
    )
    assert_allclose(
        *([*each.coef, *each.stderr, each.deviance, each.bic] for each in (counted, repeated)), rtol=1e-7
    )


def test_shares_with_their_trials_are_the_single_rows(visits):
    groups = visits.groupby(["idp", "lncoins"])["any"].agg(["mean", "size", "sum"]).reset_index()
    fit = fastls.glm("mean ~ idp + lncoins", groups, "binomial", sample_weight="size")
    single = fastls.glm("any ~ idp + lncoins", visits, "binomial")
    assert_allclose([fit.coef, fit.stderr], [single.coef, single.stderr], rtol=1e-7)
    assert_allclose(
        fit.log_likelihood, stats.binom.logpmf(groups["sum"], groups["size"], fit.predict(groups)).sum()
    )


@pytest.mark.parametrize(
    "values", [("no", "yes"), (False, True), (1, 2), (-1.0, 1.0), pd.Categorical(["z", "a"], ["z", "a"])]
)
def test_a_binomial_target_has_two_values_of_any_type(visits, values):
    data = visits.assign(seen=pd.Series(values).iloc[visits["any"]].reset_index(drop=True))
    fit, plain = (fastls.glm(f"{target} ~ disea", data, "binomial") for target in ("seen", "any"))
    assert_allclose(fit.residuals(data), plain.residuals(data), atol=1e-12)


@pytest.mark.parametrize(
    ("options", "draw"),
    [
        ({"family": "poisson"}, lambda rng, mean: rng.poisson(40 * mean)),
        ({"family": "negative_binomial"}, lambda rng, mean: rng.poisson(rng.gamma(9, 9 * mean))),
        ({"family": "gamma"}, lambda rng, mean: rng.gamma(2, mean)),
        (
            {"family": "tweedie", "power": 1.5},
            lambda rng, mean: rng.gamma(rng.poisson(6 * mean**0.5), mean**0.5),
        ),
    ],
)
def test_prediction_intervals_cover_new_rows(options, draw):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.uniform(size=4000)})
    data["y"] = draw(rng, np.exp(data.x))
    lower, upper = fastls.glm("y ~ x", data[:2000], **options).interval(data[2000:], level=0.8)
    assert 0.77 < data.y[2000:].between(lower, upper).mean() < 0.86


def test_a_row_with_no_exposure_and_no_events_says_nothing(visits):
    data = visits.assign(years=np.where(visits.mdvis == 0, visits.wave, visits.years))
    fit = fastls.glm("mdvis ~ disea", data, "poisson", exposure="years")
    assert_allclose(
        fit.coef, fastls.glm("mdvis ~ disea", data[data.years > 0], "poisson", exposure="years").coef
    )
    assert ((fit.predict(data) == 0) == (data.years == 0)).all()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("I(y - 1) ~ x", {"family": "poisson"}, "must not be negative, but .* is -1 at row 2"),
        ("y ~ x", {"family": "gamma"}, "must be above 0, but 'y' is 0 at row 2"),
        ("y ~ x", {"family": "binomial"}, "two values, or be a share from 0 to 1, but 'y' is 2 at row 3"),
        ("I(y > 9) ~ x", {"family": "binomial"}, "only one class"),
        ("I(y * 0) ~ x", {"family": "poisson"}, "is 0 in every row"),
        ("y ~ x", {"family": "poisson", "exposure": "t"}, "it is 0 at row 3, where 'y' is 2"),
        ("I(y > 0) ~ x", {"family": "binomial", "exposure": "t"}, "exposure needs a log link"),
        ("y ~ x", {"family": "tweedie"}, "power go together"),
        ("y ~ x", {"family": "poisson", "link": "logit"}, "must be 'log'"),
        ("y ~ x", {"family": "gaussian"}, "use fastls.ols"),
        ("y + t ~ x", {"family": "poisson"}, "one target"),
        ("y ~ 1 | x ~ t", {"family": "poisson"}, "no instruments"),
    ],
)
def test_refusals_name_the_row_or_the_cause(formula, options, message):
    data = pd.DataFrame({"y": [1, 1, 0, 2, 5], "x": [np.nan, 1, 2, 3, 4], "t": [1, 1, 1, 0, 1]})
    with pytest.raises(ValueError, match=message):
        fastls.glm(formula, data, **options)
