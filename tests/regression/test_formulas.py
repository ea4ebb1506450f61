"""Formulas on any frame, and what is done with their fits."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastls
from stored.relocation import Unpickler

rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "x": rng.normal(size=200),
        "count": rng.integers(1, 10**6, 200),
        "kind": rng.choice(list("bca"), 200),
        "shop": rng.choice(list("uvwxyz"), 200),
        "a $b$ <i>": rng.random(200),
    }
)
DATA = DATA.assign(y=DATA.x + rng.normal(size=200), day=pd.date_range("2024", periods=200))
HOLED = DATA.assign(
    x=DATA.x.mask(DATA.index == 3), kind=DATA.kind.mask(DATA.index == 5), shop=DATA.shop.mask(DATA.index == 7)
)
FORMULAS = [
    "y ~ x * kind + np.log(count) | shop",
    "y ~ scale(x) + bs(count, df=4, extrapolation='extend') + C(kind, contr.sum) + shop",
    "np.exp(y) + y ~ poly(count, 2) + x + `a $b$ <i>` + C(day.dt.day_of_week) + I(kind == 'a') | shop:kind",
]


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.table, lambda frame: frame.astype({"kind": "category", "shop": object})]
)
def test_any_frame_gives_the_same_and_new_rows_get_the_same_transforms(formula, convert):
    wanted = fastls.ols(formula, HOLED, cluster="shop")
    reader = Unpickler(pickle.dumps(fastls.ols(formula, convert(HOLED), cluster="shop")))
    found = reader.load()
    assert not any(module.startswith(("formulaic", "pandas", "fastls.")) for module, _ in reader.named)
    assert str(found.summary()) == str(wanted.summary())
    assert "3 row(s) with a missing value dropped" in str(found.summary())
    fitted = wanted.predict(HOLED)
    assert np.flatnonzero(np.isnan(fitted.reshape(200, -1)[:, 0])).tolist() == [3, 5, 7]
    for rows in [9], [20, 3, 11]:
        assert_allclose(found.predict(convert(HOLED.iloc[rows].drop(columns="y"))), fitted[rows], rtol=1e-10)


def test_a_column_may_have_the_name_of_a_transform():
    data = DATA.rename(columns={"x": "exp", "count": "scale"})
    found, wanted = (
        fastls.ols("y ~ I(exp ** 2) + center(scale)", data),
        fastls.ols("y ~ I(x ** 2) + count", DATA),
    )
    assert_allclose(found.coef, wanted.coef)


def test_integers_do_not_wrap_around():
    wanted = fastls.lstsq(DATA["count"].astype(float) ** 4, DATA.y, fit_intercept=True).coef
    assert_allclose(fastls.ols("y ~ I(count ** 4)", DATA).coef, wanted)
    assert_allclose(
        fastls.ols("y ~ I(count ** 4):x", DATA).coef, fastls.ols("y ~ I(count ** 4 * x)", DATA).coef
    )


def test_names_and_levels_are_never_code(capsys):
    code = "print('ran')"
    data = DATA.assign(**{code: DATA.x**2}, kind=DATA.kind.replace("c", code))
    fit = fastls.ols(
        f"y ~ `{code}` + kind * x | `{code}`:shop",
        pd.concat([data, data.assign(y=1)]),
        cluster=code,
        sample_weight=code,
    )
    fit.predict(data), fit.summary()
    fit = fastls.ols(f"y ~ `{code}`", data)
    assert_allclose(fit.wald_test(f"{code} = 0").p, fit.summary().p[1])
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ Kinds", {}, r"no column 'Kinds': the nearest are \['kind'"),
        ("y ~ np.log(cuont)", {}, r"nearest are \['count'"),
        ("y ~ x | shpo", {}, r"nearest are \['shop'"),
        ("y ~ x", {"cluster": "shops"}, r"nearest are \['shop'"),
        ("y ~ x", {"cluster": DATA.shop}, "name of a column"),
        ("y ~ x", {"missing": "raise"}, "missing value .* at row 3, column 'x'"),
        ("y ~ I(1 / (count - count))", {}, r"infinity at row 0, column 'I\(1 /"),
        ("y ~ day", {}, "'day' of data has type"),
        ("kind ~ x", {}, "has levels"),
        ("x + y", {}, "must read"),
        ("y ~ x +", {}, "cannot be read"),
        ("y ~ 0", {}, "nothing to fit"),
        ("y ~ x | np.log(count)", {}, "must be a column"),
        ("y ~ np.nothing(x)", {}, "cannot be evaluated"),
    ],
)
def test_mistakes_are_named(formula, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fastls.ols(formula, HOLED, **options)


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("z = 0", "no coefficient"),
        ("x * x = 0", "linear"),
        ("x = 0, 2 * x = 0", "follows from"),
        ("I(2 * count) = 0", "not identified"),
    ],
)
def test_hypotheses_that_cannot_be_tested(hypothesis, message):
    with pytest.raises(ValueError, match=message):
        fastls.ols("y ~ x + count + I(2 * count)", DATA).wald_test(hypothesis)


def test_the_summary_keeps_text_as_text_and_tiny_p_above_zero():
    fit = fastls.ols("I(x + 1e-9 * y) ~ x", DATA.assign(**{"<b>": DATA.shop}), cov="HC1")
    assert "<1e-300" in str(fit.summary())
    clustered = fastls.ols("y ~ x", DATA.assign(**{"<b>": DATA.shop}), cluster="<b>")
    assert "<b>" not in clustered.summary()._repr_html_()
    assert "198.01 residual" in str(fastls.ridge(DATA.x, DATA.y, 2, fit_intercept=True).summary())


def test_several_fits_in_a_table_and_a_plot():
    import matplotlib.pyplot as plt

    fits = {
        "plain": fastls.ols("y ~ x", DATA),
        "$a$": fastls.ols("y ~ `a $b$ <i>` + x | shop", DATA, cluster="shop"),
    }
    table = fastls.table(fits)
    assert [name for name in table.index if name] == [
        "intercept",
        "x",
        "a $b$ <i>",
        "shop effects",
        "Errors",
        "Rows",
        "R2",
        "Within R2",
    ]
    assert table.loc["x", "plain"] == f"{fits['plain'].coef[0]:.4g}***"
    assert_array_equal(table.loc["shop effects"], ["", "yes"])
    ax = fastls.plot.coefficients(fits)
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x", r"a \$b\$ <i>"]
    assert_allclose(ax.containers[1].lines[0].get_xdata().astype(float), fits["$a$"].coef)
    plt.close(ax.figure)


def test_a_table_claims_no_errors_for_fits_that_have_none():
    X, y = DATA[["x"]], DATA.x + DATA.y / 100
    table = fastls.table([fastls.Lasso(0.01).fit(X, y), fastls.lstsq(X, y, positive=True)])
    assert_array_equal(table.loc["Errors"], ["none", "none"])
    assert not table.loc[["R2", "Uncentred R2"]].all(axis=None)
    assert table.loc["x"].all()
    assert not table.loc[""].to_numpy().any()
