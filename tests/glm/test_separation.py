"""Separated rows are those that a linear programme finds, and their columns are named."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning

import fastls
from reference.glm import separated_rows


def small_table(rng, family, absorbed):
    """Few rows of few values, in which some combination often separates, and the design's columns."""
    n, p = rng.integers(8, 50), rng.integers(1, 6)
    X = rng.integers(-2, 3, (n, p)) * (rng.random((n, p)) < rng.uniform(0.15, 1)) * 1.0
    X[:, 0] *= rng.lognormal(0, 2, n) if rng.random() < 0.3 else 1
    g, h = rng.integers(0, rng.integers(2, 7), n), rng.integers(0, rng.integers(2, 7), n)
    y = (
        rng.random(n) < rng.uniform(0.15, 0.6)
        if rng.random() < 0.6
        else X @ rng.integers(-1, 2, p) + rng.normal(0, 0.3, n) > 0
    )
    y = np.r_[0, 1, y[2:]] * (1 if family == "binomial" else rng.integers(1, 30, n))
    data = pd.DataFrame(X * 10.0 ** rng.integers(-3, 4, p)).add_prefix("x").assign(y=y, g=g, h=h)
    effects = np.c_[g[:, None] == range(6), h[:, None] == range(6)] if absorbed else np.ones(n)
    return "y ~ " + " + ".join(data.columns[:p]) + " | g + h" * absorbed, data, np.c_[X, effects]


def check_against_the_programme(seed, family, link, absorbed):
    formula, data, design = small_table(np.random.default_rng(seed), family, absorbed)
    y = data.y.to_numpy()
    kept = ~separated_rows(design, (y == 1) * (family == "binomial") * 1 - (y == 0))
    for key in [data.g, data.h] * len(data) * absorbed:
        kept &= np.bincount(key, kept)[key] > 1
    if not kept.any():
        with pytest.raises(ValueError, match="there is nothing to fit"):
            fastls.glm(formula, data, family, link=link)
        return
    fit = fastls.glm(formula, data, family, link=link)
    assert fit.n_rows == kept.sum()
    means = fit.predict(data[kept])
    assert np.isfinite(means).all()
    if link != "probit":
        assert np.abs((y[kept] - means) @ design[kept]).max() < 1e-6 * (1 + np.abs(design).max())


@pytest.mark.parametrize(
    ("family", "link"), [("poisson", "log"), ("binomial", "logit"), ("binomial", "probit")]
)
@settings(max_examples=30, phases=[Phase.generate])
@given(seed=st.integers(0, 2**32 - 1), absorbed=st.booleans())
def test_the_separated_rows_are_those_of_a_linear_programme(isa, family, link, seed, absorbed):
    check_against_the_programme(seed, family, link, absorbed)


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"x": rng.normal(size=400), "z": rng.normal(size=400), "g": rng.choice(list("abcd"), 400)}
    )
    return data.assign(y=rng.poisson(np.exp(0.5 * data.x)), firm=np.arange(400) // 20)


def same_fit(fit, other, names):
    ours, theirs = (each.summary().to_frame().loc[names, ["coef", "stderr"]] for each in (fit, other))
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)


@pytest.mark.parametrize("effects", ["", " | firm"])
@pytest.mark.parametrize(
    "options", [{"family": "poisson"}, {"family": "tweedie", "power": 1.5}, {"family": "negative_binomial"}]
)
def test_a_combination_of_columns_is_named_and_its_rows_have_no_prediction(data, effects, options):
    separated = (data.y == 0) & (data.index % 5 == 0)
    data["twin"] = data.z + separated * np.geomspace(1e-3, 1e3, 400)
    fit = fastls.glm("y ~ x + z + twin" + effects, data, **options)
    same_fit(fit, fastls.glm("y ~ x + z" + effects, data[~separated], **options), ["x"])
    assert np.isnan(fit.stderr).tolist() == [False, True, True]
    assert "predicted perfectly by 'twin', 'z'" in str(fit.summary())
    assert (np.isnan(fit.predict(data)) == separated).all()


@pytest.mark.parametrize("units", [1e-9, 1, 1e12])
@pytest.mark.parametrize("level", ["a", "c"])
def test_a_level_without_events_leaves_the_others_identified(data, level, units):
    data["y"] = data.y * (data.g != level) * units
    fit, rest = (fastls.glm("y ~ x + g", each, "poisson") for each in (data, data[data.g != level]))
    same_fit(fit, rest, list(rest.summary().names))
    text = str(fit.summary())
    assert f"Separation: {(data.g == level).sum()} row(s) dropped" in text
    assert ("level(s) 'a' of 'g'" if level == "a" else "not identified") in text


def test_absorbed_levels_that_never_vary_are_dropped(data):
    data["late"] = np.where(data.firm < 2, data.firm, data.y > 0)
    fit = fastls.glm("late ~ x | firm", data, "binomial", cluster="firm")
    same_fit(fit, fastls.glm("late ~ x | firm", data[40:], "binomial", cluster="firm"), ["x"])
    assert "40 row(s) dropped, in absorbed levels" in str(fit.summary())


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_complete_separation_is_an_error_that_names_the_column(data, link):
    with pytest.raises(ValueError, match=r"predicted perfectly by 'z' \(complete separation\)"):
        fastls.glm("I(z > 0.3) ~ x + z + g", data, "binomial", link=link)


@pytest.mark.parametrize("size", [30, 1e4, 1e8])
@pytest.mark.parametrize("sign", [-1, 1])
def test_an_outlier_that_is_fitted_all_but_perfectly_is_not_separated(data, size, sign):
    data.loc[0, ["x", "y"]] = sign * size, 0
    assert fastls.glm("y ~ x + z", data, "poisson").n_rows == 400
    assert fastls.glm("I(y > 0) ~ x + z | firm", data, "binomial").n_rows == 400
    fastls.LogisticRegression(C=np.inf).fit(data[["x", "z"]], data.y > 0)


@pytest.mark.parametrize("classes", [2, 3])
def test_an_estimator_without_a_penalty_separates_and_warns(data, classes):
    y = np.minimum(data.y, classes - 1)
    X = data[["x", "z"]].assign(leak=(y == 0) & (data.index % 3 == 0))
    with pytest.warns(ConvergenceWarning, match=r"column\(s\) 'leak' of X predict some rows perfectly"):
        model = fastls.LogisticRegression(penalty=None).fit(X, y)
    rest = fastls.LogisticRegression(penalty=None).fit(X[~X.leak], y[~X.leak])
    assert model.predict_proba(X[X.leak])[:, 0].min() > 1 - 1e-6
    np.testing.assert_allclose(model.predict_proba(X[~X.leak]), rest.predict_proba(X[~X.leak]), atol=1e-7)
