"""The loop against plain references, on each instruction set and by each way of finding a step."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import sparse, special

import fastls
from reference.glm import logistic_violation, scoring

# The options of glm, a draw from a linear predictor near zero, the variance, and a constant to start from.
FAMILIES = {
    "logit": (
        {"family": "binomial"},
        lambda rng, eta: rng.binomial(1, special.expit(eta)),
        lambda m: m * (1 - m),
        0,
    ),
    "probit": (
        {"family": "binomial", "link": "probit"},
        lambda rng, eta: rng.binomial(4, special.ndtr(eta)) / 4,
        lambda m: m * (1 - m),
        0,
    ),
    "poisson": ({"family": "poisson"}, lambda rng, eta: rng.poisson(np.exp(eta + 1)), lambda m: m, 1),
    "gamma": ({"family": "gamma"}, lambda rng, eta: rng.gamma(2, np.exp(eta)) * 1e6, lambda m: m**2, 14.5),
    "inverse": (
        {"family": "gamma", "link": "inverse"},
        lambda rng, eta: rng.gamma(5, 0.2 / (eta + 6)),
        lambda m: m**2,
        6,
    ),
    "tweedie": (
        {"family": "tweedie", "power": 1.4},
        lambda rng, eta: rng.gamma(rng.poisson(2 * np.exp(eta))),
        lambda m: m**1.4,
        1,
    ),
    "wald": ({"family": "tweedie", "power": 3}, lambda rng, eta: rng.wald(np.exp(eta), 9), lambda m: m**3, 0),
}
seeds = st.integers(0, 2**32 - 1)


def awkward_units(rng, Z):
    """Columns in units from 1e-6 to 1e6, some a million spreads from zero, and exactly what they hold."""
    units, origins = 2.0 ** rng.integers(-20, 21, Z.shape[1]), rng.choice([0, 0, 2**10, 2**20], Z.shape[1])
    X = (Z + origins) * units
    return X, X / units - origins, units


@pytest.mark.parametrize("name", FAMILIES)
@settings(max_examples=8, phases=[Phase.generate])
@given(seed=seeds, weighted=st.booleans(), offset=st.booleans(), absorbed=st.booleans())
def test_glm_ends_at_the_optimum(isa, name, seed, weighted, offset, absorbed):
    (options, draw, variance, constant), rng = FAMILIES[name], np.random.default_rng(seed)
    n, p = rng.integers(300, 700), rng.integers(1, 11)
    X, Z, units = awkward_units(rng, rng.standard_t(8, (n, p)) + rng.normal(size=(n, 1)))
    g, h, w = rng.integers(0, 3, n), rng.integers(0, 4, n), rng.integers(0, 4, n) if weighted else np.ones(n)
    shift = rng.uniform(-0.3, 0.3, n) * offset
    y = draw(rng, np.clip(Z @ rng.normal(size=p) * 0.3 / np.sqrt(p) + 0.2 * g - 0.1 * h + shift, -3, 3))
    data = pd.DataFrame(X).add_prefix("x").assign(y=y, g=g, h=h, shift=shift)
    formula = "y ~ " + " + ".join(data.columns[:p]) + (" | g + h" if absorbed else " + C(g) + C(h)")
    fit = fastls.glm(
        formula, data, **options, offset="shift" if offset else None, sample_weight=w if weighted else None
    )

    design = np.c_[Z, g[:, None] == [1, 2], h[:, None] == [1, 2, 3], np.ones(n)][w > 0]
    link = options.get("link", "logit" if name == "logit" else "log")
    start = np.eye(p + 6)[-1] * constant
    truth = scoring(design, y[w > 0], link, variance, start, w[w > 0], shift[w > 0])
    free = name not in ("logit", "probit", "poisson")
    stderr = truth.stderr[:p] * (np.sqrt(truth.pearson / (len(design) - p - 6)) if free else 1)
    assert np.abs((fit.coef[:p] * units - truth.coef[:p]) / stderr).max() < 1e-6
    np.testing.assert_allclose(fit.stderr[:p] * units, stderr, rtol=1e-6)
    np.testing.assert_allclose(fit.predict(data[w > 0]), truth.mean, rtol=1e-6)


LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "frame": pd.DataFrame,
    "sparse": sparse.csr_array,
}


@settings(max_examples=30, phases=[Phase.generate])
@given(
    seed=seeds,
    shape=st.sampled_from([(40, 2), (300, 9), (700, 20), (40, 700)]),
    layout=st.sampled_from(list(LAYOUTS)),
    classes=st.sampled_from([2, 2, 3, 9]),
    C=st.sampled_from([0.02, 1, 300]),
    l1_ratio=st.sampled_from([0, 0, 0.5, 1]),
    fit_intercept=st.booleans(),
    weighted=st.booleans(),
)
def test_logistic_regression_is_optimal(
    isa, seed, shape, layout, classes, C, l1_ratio, fit_intercept, weighted
):
    rng, (n, p) = np.random.default_rng(seed), shape
    X = (rng.normal(size=shape) + rng.normal(size=(n, 1))) * (rng.random(shape) < 0.4)
    y = (X[:, :2] @ rng.normal(size=(2, classes)) + rng.gumbel(size=(n, classes))).argmax(axis=1)
    y[:classes] = range(classes)
    X[:, -1] = X[:, 0]
    X *= 10.0 ** rng.integers(-2, 3, p)
    weights = np.r_[np.ones(classes), rng.integers(0, 4, n - classes)] if weighted else 1.0
    model = fastls.LogisticRegression(C=C, l1_ratio=l1_ratio, fit_intercept=fit_intercept)
    model.fit(LAYOUTS[layout](X), y, weights if weighted else None)
    assert logistic_violation(model, X, y, C, l1_ratio, weights) < 1e-6


@pytest.mark.parametrize(
    ("levels", "classes", "l1_ratio"),
    [(5, 2, 0), (5, 3, 1), (900, 2, 0), (900, 2, 1), (900, 3, 0), (900, 3, 0.5)],
)
def test_levels_are_their_indicators(isa, levels, classes, l1_ratio):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "year": rng.integers(2000, 2020, 1500),
            "g": pd.Categorical(rng.integers(0, levels, 1500)),
            "h": pd.Categorical(rng.choice(list("ab"), 1500)),
        }
    )
    y = (X.year // 7 + X.g.cat.codes + (rng.random(1500) < 0.3)) % classes
    model = fastls.LogisticRegression(C=3, l1_ratio=l1_ratio).fit(X, y)
    assert logistic_violation(model, pd.get_dummies(X).to_numpy(float), y, 3, l1_ratio) < 1e-6


@pytest.mark.parametrize(
    ("power", "link"),
    [
        (-1, "log"),
        (0, "log"),
        (0, "identity"),
        (1, "identity"),
        (1, "log"),
        (1.5, "log"),
        (2, "identity"),
        (2, "log"),
        (3, "log"),
    ],
)
@pytest.mark.parametrize(("p", "alpha"), [(4, 0), (4, 0.1), (250, 3)])
def test_the_regressors_end_at_the_optimum(isa, power, link, p, alpha):
    rng = np.random.default_rng(1)
    X, w = rng.normal(size=(60, p)), rng.uniform(0.5, 2, 60)
    y = rng.gamma(9, (3 + 0.4 * X[:, 0]) / 9)
    model = fastls.TweedieRegressor(power=power, link=link, alpha=alpha).fit(X, y, w)
    found, penalty = np.append(model.coef_, model.intercept_), np.append(np.full(p, alpha * w.sum()), 0)
    truth = scoring(np.c_[X, np.ones(60)], y, link, lambda m: m**power, found, w, l2=penalty)
    assert np.abs((found - truth.coef) / truth.stderr).max() < 1e-6 * np.sqrt(truth.pearson / 60)


def test_dependent_columns_get_the_minimum_norm():
    rng = np.random.default_rng(2)
    x = rng.normal(size=200)
    y = rng.poisson(np.exp(x))
    alone, both = (
        fastls.PoissonRegressor(alpha=0).fit(X, y) for X in (x[:, None], np.c_[x, 2 * x, np.ones(200)])
    )
    np.testing.assert_allclose(both.coef_, alone.coef_ * [0.2, 0.4, 0], atol=1e-9)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x | g"])
def test_the_units_of_y_move_only_the_intercept(scale, formula):
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"x": rng.standard_t(3, 500), "g": rng.integers(0, 9, 500)})
    y = np.exp(data.x + data.g + rng.normal(size=500)) * (rng.random(500) < 0.7)
    plain, scaled = (
        fastls.glm(formula, data.assign(y=y * each), "poisson", cov="HC1") for each in (3, scale)
    )
    assert abs(plain.coef - scaled.coef) < 1e-6 * plain.stderr
    np.testing.assert_allclose(scaled.stderr, plain.stderr, rtol=1e-6)


def test_a_polynomial_in_years_is_as_good_as_an_orthogonal_one():
    rng = np.random.default_rng(4)
    data = pd.DataFrame({"t": rng.integers(1950, 2021, 2000) * 1.0})
    data["y"] = rng.poisson(np.exp(np.sin(data.t / 12)))
    raw, plain = (
        fastls.glm(f"y ~ {terms}", data, "poisson")
        for terms in ("t + I(t**2) + I(t**3) + I(t**4)", "poly(t, 4)")
    )
    np.testing.assert_allclose(raw.predict(data), plain.predict(data), rtol=1e-6)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_a_perfect_fit_converges(family):
    data = pd.DataFrame({"x": np.arange(9.0), "y": 2.0 ** np.arange(9), "flat": 5.0})
    np.testing.assert_allclose(fastls.glm("y ~ x", data, family).coef, np.log(2), rtol=1e-12)
    np.testing.assert_allclose(fastls.glm("flat ~ x", data, family).coef, 0, atol=1e-12)
