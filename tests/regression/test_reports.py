"""Tables for a paper, and plots of event studies."""

import pickle
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastls

rng = np.random.default_rng(2)
DATA = pd.DataFrame({"x": rng.normal(size=240), "g": rng.choice(["a", "<b|c>", "d_%"], 240)}).assign(
    id=np.arange(240) // 8, year=2000 + np.arange(240) % 8, treated=lambda frame: frame.id % 2
)
DATA["y"] = 17_500 * DATA.x + rng.normal(size=240)


def rows_of(table):
    return [name for name in table.index if name]


def test_a_column_called_intercept_keeps_its_row():
    fit = fastls.ols("y ~ intercept", DATA.assign(intercept=DATA.x))
    table = fastls.table([fastls.ols("y ~ x", DATA), fit])
    assert rows_of(table)[:3] == ["(intercept)", "x", "intercept"]
    assert table.loc["(intercept)"].nunique() == 1
    assert_allclose(fit.wald_test("(intercept) = 0").p, fit.summary().p[0])
    twice = fastls.lstsq(DATA[["x", "year"]].set_axis(["x", "x"], axis=1), DATA.y)
    assert rows_of(fastls.table([twice]))[:2] == ["x", "x"]


@pytest.mark.parametrize(
    ("unit", "text"), [(1, "17500"), (1e-3, "17500000"), (1e4, "1.75"), (1e10, "0.00000175")]
)
def test_numbers_are_plain_digits(unit, text):
    fit = fastls.ols("y ~ x", DATA.assign(x=DATA.x * unit, y=17_500 * DATA.x + 1e-7 * DATA.id))
    assert fastls.table([fit]).loc["x"].item() == f"{text}***"


def test_terms_are_kept_dropped_and_labelled():
    fits = [fastls.ols("y ~ x * g", DATA), fastls.ols("np.abs(y) ~ x + g | id", DATA, cluster="id")]
    labels = {"g": "Group", "x": "Dose", "id": "Person", "Rows": "N"}
    table = fastls.table(
        fits, keep=["x", "g", "x:g"], drop=re.compile(r"\[d"), labels=labels, digits=1, stars=None
    )
    assert rows_of(table) == [
        *("Target", "Dose", "Group[a]", "Dose:Group[a]", "Person effects", "Errors", "N", "R2", "Within R2")
    ]
    assert table.loc["Dose", "(1)"] == f"{fits[0].coef[0]:.1f}"
    assert pickle.loads(pickle.dumps(table)).equals(pd.DataFrame(table))
    with pytest.raises(ValueError, match="keep has 'z', which is none of"):
        fastls.table(fits, keep="z")


def test_text_stays_text_in_latex_and_html():
    table = fastls.table({"a & b": fastls.ols("y ~ 0 + g + I(-x)", DATA)}).drop(index="Errors")
    for latex in table.to_latex(), table.to_latex(escape=True):
        assert r"g{[}\textless{}b\textbar{}c\textgreater{}{]}" in latex
        assert r"g{[}d\_\%{]}" in latex
        assert r"a \& b" in latex
        assert "$-$17500$^{***}$" in latex
    assert "<b|" not in table.to_html()


@pytest.mark.parametrize("term", ["i(year, treated, ref=2004)", "treated:C(year, Treatment(2004)) + g"])
def test_an_event_study_has_its_reference_at_zero(term):
    fit = fastls.ols(f"y ~ x + {term} | id + year", DATA, cluster="id")
    ax = fastls.plot.event_study(fit, level=0.9)
    points, _, (bars,) = ax.containers[0].lines
    summary = fit.summary(0.9).to_frame()[-7:]
    assert_allclose(points.get_xydata(), np.c_[[2000, 2001, 2002, 2003, 2005, 2006, 2007], summary.coef])
    assert_allclose(np.array(bars.get_segments())[..., 1], summary[["lower", "upper"]])
    assert_allclose(ax.lines[-1].get_xydata(), [[2004, 0]])
    assert ax.get_xlabel() == "year"
    plt.close(ax.figure)


def test_event_studies_of_dates_text_and_units_that_are_never_treated():
    data = DATA.assign(day=pd.to_datetime(DATA.year.astype(str)), name="$" + DATA.year.astype(str) + "$")
    data["since"] = (data.year - 2004).where(data.treated == 1, -1000)
    for term in (
        "i(day, treated, ref='2003-01-01')",
        "i(name, treated, ref='$2003$')",
        "i(since, ref=[-1, -1000])",
    ):
        fit = fastls.ols(f"y ~ x + {term} | id + year", data)
        ax = fastls.plot.event_study({"a": fit, "b": fit})
        ax.figure.canvas.draw()
        across = np.sort([*ax.containers[1].lines[0].get_xdata(), *ax.lines[-1].get_xdata()])
        assert_allclose(np.diff(across), [across[1] - across[0]] * 7, rtol=0.01)
        plt.close(ax.figure)
    with pytest.raises(ValueError, match=r"Choose it with term=: this fit has \['g', 'C\(year\)'\]"):
        fastls.plot.event_study(fastls.ols("y ~ g + C(year)", DATA))


def test_the_residuals_of_a_formula_need_only_its_frame():
    data = DATA.assign(y=DATA.y.mask(DATA.index == 0))
    fit = fastls.ols("np.abs(y) ~ x", data)
    ax = fastls.plot.residuals(fit, data)
    assert_allclose(ax.lines[0].get_ydata(), fit.residuals(data))
    plt.close(ax.figure)
