"""A formula means what it says, or is refused with the form to write."""

import copy
import io
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastls

rng = np.random.default_rng(0)
DATA = pd.DataFrame({name: rng.normal(size=240) for name in "yxzw"}).assign(
    id=np.arange(240) // 8, year=2000 + np.arange(240) % 8, g=rng.choice(list("abc"), 240)
)
DATA["treated"] = DATA.id % 2
HOLED = DATA.assign(x=DATA.x.mask(DATA.index % 10 == 3))
NOISE = rng.normal(size=240)
LIBRARIES = [pd.DataFrame, pl.from_pandas, lambda frame: pa.table(pl.from_pandas(frame))]


def assert_same(found, wanted):
    assert found.n_rows == wanted.n_rows
    assert_allclose(found.coef, wanted.coef, rtol=1e-9, atol=1e-12)
    assert_allclose(found.stderr, wanted.stderr, rtol=1e-9)


@pytest.mark.parametrize("convert", LIBRARIES)
def test_a_comparison_does_not_hide_a_missing_value(convert):
    answers = convert(pd.DataFrame({"answer": ["yes", "yes", None, "yes", "no", None]}))
    assert fastls.ols("I(answer == 'yes') ~ 1", answers).intercept == 0.75
    fit = fastls.ols("y ~ I(x > 0)", convert(HOLED))
    assert_array_equal(np.isnan(fit.predict(convert(HOLED))), HOLED.x.isna())
    with pytest.raises(ValueError, match=r"missing value .* row 3"):
        fastls.ols("y ~ I(x > 0)", convert(HOLED), missing="raise")


def lagged(series):
    return series.shift()


def above(series):
    return (series > 0).where(series.notna()).astype(float)


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ("x.gt(0)", lambda d: above(d.x)),
        ("np.where(x > 0, 1, 0)", lambda d: above(d.x)),
        ("I(0 < x < 99)", lambda d: above(d.x)),
        ("I(np.log(z) > 0)", lambda d: above(np.log(d.z.where(d.z > 0)))),
        ("x.fillna(0)", lambda d: d.x.fillna(0)),
        ("x.isna()", lambda d: d.x.isna()),
        ("np.where(np.isnan(x), z, x)", lambda d: d.x.fillna(d.z)),
        ("I(z.fillna(0) * (x > 0))", lambda d: d.z * above(d.x)),
        ("lag(x)", lambda d: d.x.shift()),
        ("lagged(x)", lambda d: d.x.shift()),
        ("x.diff()", lambda d: d.x.diff()),
        ("x.rolling(3).mean()", lambda d: d.x.rolling(3).mean()),
        ("x.groupby(id).shift()", lambda d: d.x.groupby(d.id).shift()),
        ("lag(x > 0)", lambda d: above(d.x).shift()),
        ("I(lag(x) > 0)", lambda d: above(d.x).shift()),
        ("center(lag(x))", lambda d: d.x.shift() - d.x.shift().mean()),
        ("I(center(x) * center(x))", lambda d: (d.x - d.x.mean()) ** 2),
        ("x.sort_values()", lambda d: d.x),
        ("x.map(lambda v: np.sin(v))", lambda d: np.sin(d.x)),
    ],
)
def test_a_term_is_the_column_that_one_would_make(term, column):
    data = HOLED.set_axis(HOLED.index[::-1] * 2)
    made = data.assign(made=column(data))
    found, wanted = fastls.ols(f"y ~ {term}", data), fastls.ols("y ~ made", made)
    assert_same(found, wanted)
    assert_allclose(found.predict(data[8:32])[2:], wanted.predict(made[8:32])[2:])


@pytest.mark.parametrize(
    "term",
    [
        *(
            "I(z / np.std(z))",
            "I(z - z.mean())",
            "I(z > z.median())",
            "z.rank()",
            "z.cumsum()",
            "pd.cut(z, 3)",
        ),
        *("x.fillna(x.mean())", "z.groupby(id).transform('mean')", "z.clip(upper=z.quantile(0.99))"),
        *("pd.qcut(z, 4, labels=False)", "I(year - year.min())", "np.arange(240)"),
        *("I(x > np.median(x))", "I(z * NOISE)", "x.round().fillna(x.round().median())"),
    ],
)
def test_a_transform_of_all_rows_is_not_redone_on_others(term):
    fit = fastls.ols(f"y ~ {term}", HOLED)
    assert_allclose(np.nansum(fit.residuals(HOLED) ** 2), fit.rss)
    with pytest.raises(ValueError, match=r"Use scale|a value for each|cannot be evaluated"):
        fit.predict(HOLED[:4])


def test_a_mean_that_fills_in_is_not_taken_from_new_rows():
    with pytest.raises(ValueError, match="depends on all the rows"):
        fastls.ols("y ~ x.fillna(x.mean())", DATA).predict(HOLED)
    assert np.isfinite(fastls.ols("y ~ x.fillna(0)", DATA).predict(HOLED)).all()


@pytest.mark.parametrize("convert", LIBRARIES[1:])
def test_categories_of_polars_keep_their_order_in_arrow(convert):
    data = HOLED.assign(g=DATA.g.mask(DATA.index == 9)).sort_values("g", ascending=False)
    formula = "y ~ g * x + C(g):z | g^year"
    assert_same(fastls.ols(formula, convert(data.astype({"g": "category"}))), fastls.ols(formula, data))


def test_a_transform_learns_from_its_own_rows():
    data = DATA.assign(z=DATA.z.mask(DATA.x > 0.5))
    assert_same(fastls.ols("y ~ scale(x) + z:w", data), fastls.ols("y ~ scale(x) + I(z * w)", data))


@pytest.mark.parametrize("weighted", [False, True])
def test_the_reference_is_a_level_of_the_rows_that_count(weighted):
    first = DATA.year == 2000
    data = DATA.assign(y=DATA.y.mask(first, np.inf if weighted else np.nan))
    found = fastls.ols("y ~ x * C(year)", data, sample_weight=1.0 * ~first if weighted else None)
    assert_same(found, fastls.ols("y ~ x * C(year)", DATA[~first]))
    assert found.summary().identified.all()


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ C(year, Treatment(2004)):treated | id + year",
        "y ~ treated:C(year, contr.treatment(base=2004)) | id + year",
        "y ~ i(year, treated, ref=2004) | id + year",
        "y ~ C(id) + C(year) + C(year, Treatment(2004)):treated",
    ],
)
def test_a_named_reference_is_left_out(formula):
    made = {f"d{year}": (DATA.year == year) * DATA.treated for year in range(2000, 2008) if year != 2004}
    wanted = fastls.ols(f"y ~ {' + '.join(made)} | id + year", DATA.assign(**made))
    found = fastls.ols(formula, DATA)
    assert_allclose([found.coef[-7:], found.stderr[-7:]], [wanted.coef, wanted.stderr])


def test_a_reference_stays_where_leaving_it_out_would_change_the_model():
    assert len(fastls.ols("y ~ C(g, Treatment('b')):x | id", DATA).coef) == 3
    assert len(fastls.ols("y ~ 0 + C(g, Treatment('b'))", DATA).coef) == 3
    assert fastls.ols("y ~ i(g, x, ref=['a', 'c'])", DATA).feature_names == ("g[b]:x",)


@pytest.mark.parametrize("convert", LIBRARIES)
def test_times_as_levels_match_in_any_library_and_unit(convert):
    data = DATA.assign(day=pd.to_datetime(DATA.year.astype(str)))
    fit = fastls.ols("y ~ i(day, treated, ref='2004-01-01')", convert(data))
    assert fit.feature_names[0] == "day[2000-01-01]:treated"
    for day in data.day.dt.date, data.day.dt.as_unit("ns"), data.day.dt.tz_localize("UTC"):
        assert_allclose(fit.predict(data.assign(day=day)), fit.predict(convert(data)))


@pytest.mark.parametrize("term", ["age * z", "center(age) + z", "I(2 * age) + z", "age:g + z"])
def test_rounding_is_not_taken_for_variation(term):
    data = DATA.assign(age=(DATA.year - rng.uniform(1940, 1980, 30)[DATA.id]).astype(np.float32), g="a")
    found = fastls.ols(f"y ~ x + {term} | id + year", data)
    wanted = fastls.ols(f"y ~ x + z{' + age:z' * ('*' in term and 'I' not in term)} | id + year", data)
    assert found.summary().identified.sum() == len(found.coef) - 1
    assert_allclose(found.coef[0], wanted.coef[0], rtol=1e-5)


@pytest.mark.parametrize(
    ("formula", "form"),
    [
        ("y - z ~ x", "I(y - z)"),
        ("y / z ~ x", "I(y / z)"),
        ("-y ~ x", "I(- y)"),
        ("np.log(y) * 100 ~ x", "I(np.log(y) * 100)"),
        ("y > 0 ~ x", "I(y > 0)"),
        ("y ~ x + x**2", "I(x ** 2)"),
        ("y ~ x + np.log(z)^2", "I(np.log(z) ** 2)"),
        ("y ~ x * x", "I(x * x)"),
        ("y ~ I(x^2)", "I(x**2)"),
        ("y ~ w + x - z", "I(x - z)"),
        ("y ~ w:(x - z)", "I(w * (x - z))"),
        ("y ~ x / z", "I(x / z)"),
        ("y ~ 1 / x", "I(1 / x)"),
        ("y ~ 2 * x", "I(2 * x)"),
        ("y ~ x >= 0", "I(x >= 0)"),
        ("y ~ x + z | w + z", "instrumented ~ instruments"),
        ("y ~ z + [x ~ w]", "instrumented ~ instruments"),
        ("y ~ z + (x = w)", "instrumented ~ instruments"),
        ("y ~ z | x | w", "instrumented ~ instruments"),
        ("y ~ x + z | x ~ w", "'x' is instrumented, and also a control"),
        ("y ~ x + (1 | id)", "y ~ x | group"),
        ("y ~ factor(g)", "C(g)"),
        ("y ~ I(x > 0 and z > 0)", "& or |"),
        ("y ~ x z", "`unit price`"),
        ("y ~ np.log(type)", "no column 'type'"),
        ("y ~ C(g, Treatment('d'))", "['a', 'b', 'c']"),
        ("y ~ C(g, levels=['a', 'b'])", "does not list the level 'c'"),
        ("y ~ i(year, treated, base=1)", "i(year, treated, ref=2004)"),
        ("g ~ x", "I(g == 'c')"),
    ],
)
def test_errors_show_the_form_to_write(formula, form):
    with pytest.raises(ValueError, match=r"^[ -~]*$") as error:
        fastls.ols(formula, DATA)
    assert form in str(error.value)


@pytest.mark.parametrize(
    ("formula", "plain"),
    [
        ("y ~ .", "y ~ x + z + w + id + year + g + treated"),
        ("y ~ . - id - w - treated | id + year", "y ~ x + z + g | id + year"),
        ("np.exp(y) ~ . - w - treated | id + year", "np.exp(y) ~ x + z + g | id + year"),
        ("y ~ x | g^treated", "y ~ x | g:treated"),
        ("y ~ (x + z + w)**2 - x:z", "y ~ x + z + w + x:w + z:w"),
        ("y ~ g / x", "y ~ g + g:x"),
        ("y ~ {x + z} + Q('w') - 1", "y ~ 0 + I(x + z) + w"),
        ("y ~ x | 0", "y ~ x"),
    ],
)
def test_the_grammar(formula, plain):
    found, wanted = fastls.ols(formula, DATA), fastls.ols(plain, DATA)
    assert_same(found, wanted)
    assert_allclose(pickle.loads(pickle.dumps(found)).predict(DATA.assign(more=1)), wanted.predict(DATA))


def test_names_need_no_backticks_unless_they_have_signs():
    data = DATA.rename(columns={"y": "yield", "x": "Sepal.Length", "z": "Sum", "g": "Treatment"})
    found = fastls.ols("np.exp(yield) ~ center(Sepal.Length) + I(Sum * 2) + C(Treatment, Sum)", data)
    assert_same(found, fastls.ols("np.exp(y) ~ x + I(z * 2) + C(g, Sum)", DATA))


def test_the_levels_of_an_index_are_columns():
    panel = DATA.set_index(["id", "year"])
    found = fastls.ols("y ~ x.groupby(level='id').shift() + center(year) | id", panel, cluster="id")
    assert_same(found, fastls.ols("y ~ x.groupby(id).shift() + year | id", DATA, cluster="id"))


def test_the_callers_names_are_kept_as_they_were():
    edges, scale = [-9, 0, 9], 3.0
    fits = [fastls.ols("y ~ pd.cut(x, edges) + I(scale * scale(z)) + above(w)", DATA) for _ in range(1)]
    wanted = fits[0].predict(DATA)
    edges[1] = scale = 1  # noqa: F841
    for fit in fits[0], pickle.loads(pickle.dumps(fits[0])):
        assert_array_equal(fit.predict(DATA.assign(scale=5)), wanted)


def test_a_fit_that_could_not_predict_says_so_when_it_is_pickled():
    def twice(x):
        return 2 * x

    fit = fastls.ols("y ~ twice(x)", DATA)
    assert_array_equal(copy.deepcopy(fit).predict(DATA), fit.predict(DATA))
    with pytest.warns(UserWarning, match="'twice', which a pickle cannot hold"):
        loaded = pickle.loads(pickle.dumps(fit))
    assert str(loaded.summary()) == str(fit.summary())
    with pytest.raises(ValueError, match="cannot predict"):
        loaded.predict(DATA)


def test_natural_splines():
    from scipy.interpolate import CubicSpline

    knots = np.quantile(DATA.x, np.linspace(0, 1, 5))
    curve = CubicSpline(knots, [1, -1, 2, 0, 3], bc_type="natural")
    fit = fastls.ols("y ~ ns(x, df=4)", DATA.assign(y=curve(DATA.x)))
    assert_allclose(fit.predict(DATA), curve(DATA.x), atol=1e-10)
    assert_allclose(fit.predict({"x": [knots[-1] + 2]}), curve(knots[-1]) + 2 * curve(knots[-1], 1))
    for basis in "cr(x, df=4)", "bs(x, df=5, include_intercept=True)":
        assert fastls.ols(f"y ~ {basis}", DATA).summary().identified.all()


def test_what_has_no_estimate_is_nan():
    fit = fastls.ols("y ~ g * C(treated)", DATA[(DATA.g != "c") | (DATA.treated == 0)])
    with pytest.warns(UserWarning, match="did not see .'d'"):
        found = fit.predict({"g": list("acdc"), "treated": [1, 1, 0, 0]})
    assert np.isnan(found).tolist() == [False, True, True, False]
    with pytest.raises(ValueError, match="'b' and 'B '"):
        fit.predict({"g": ["B "], "treated": [1]})
    with pytest.raises(ValueError, match="1 and '1'"):
        fit.predict({"g": ["b"], "treated": ["1"]})


@pytest.mark.parametrize(
    ("terms", "change"),
    [
        ("C(treated) + C(id)", {"treated": 1}),
        ("x + z + total", {"total": 0.0}),
        ("0 + x + z + total", {"total": 0.0}),
        ("x + one", {"one": 2.0}),
        ("x + none + none:x", {"none": 1e-9}),
        ("x:C(treated):treated", {}),
    ],
)
def test_a_row_that_breaks_a_dependence_is_nan(terms, change):
    data = DATA.assign(total=(DATA.x + DATA.z).astype(np.float32), one=1.5, none=0.0)
    fit = fastls.ols(f"y ~ {terms}", data)
    assert np.isfinite(fit.predict(data)).all()
    assert np.isnan(fit.predict(data[:8].assign(**change))).tolist() == [bool(change)] * 8


SAVED = {
    "a decimal comma": ("x", lambda cell, row: cell.replace(".", ",")),
    "a unit": ("x", lambda cell, row: f"{cell} kg"),
    "a currency": ("id", lambda cell, row: f"${cell},000"),
    "an error": ("x", lambda cell, row: "#DIV/0!" if row == 7 else cell),
    "a dash among integers": ("id", lambda cell, row: "-" if row == 7 else cell),
    "a blank": ("x", lambda cell, row: " " if row == 7 else cell),
    "spaces around numbers": ("x", lambda cell, row: f" {cell} "),
    "a stray space": ("g", lambda cell, row: cell + " " * (row % 9 == 0)),
    "a space in every cell": ("g", lambda cell, row: f" {cell}"),
    "capitals": ("g", lambda cell, row: cell.upper() if row % 9 == 0 else cell),
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize(
    "formula",
    ["y ~ x + id + g", "x ~ I(2 * id) + I(g == 'b')", "y ~ np.abs(x):C(g) + id:z", "x ~ id + g.isin(['b'])"],
)
def test_no_way_to_save_a_table_changes_the_answer_in_silence(form, formula):
    name, saved = SAVED[form]
    cells = [saved(str(cell), row) for row, cell in enumerate(DATA[name])]
    data = pd.read_csv(io.StringIO(DATA.assign(**{name: cells}).to_csv(index=False)))
    if form == "spaces around numbers" or (form == "a space in every cell" and "'b'" not in formula):
        assert_same(fastls.ols(formula, data), fastls.ols(formula, DATA))
    else:
        with pytest.raises(ValueError, match=r"numbers as text|differ only in"):
            fastls.ols(formula, data)


def test_text_can_be_declared_to_be_levels():
    data = DATA.assign(g=DATA.g.map({"a": "AA", "b": "Aa", "c": "aa"}), dose=DATA.year.astype(str) + " mg")
    found = fastls.ols("y ~ C(g, levels=['AA', 'Aa', 'aa']) + C(dose)", data)
    assert_same(found, fastls.ols("y ~ g + code", DATA.assign(code=DATA.year.astype(str))))
    assert_same(fastls.ols("y ~ x | g", data), fastls.ols("y ~ x | g", DATA))


@pytest.mark.parametrize("terms", ["x * g", "0 + g", "C(g, Treatment(7))", "g * C(treated)", "poly(x, 2):g"])
def test_indicators_are_never_built(terms):
    data = pd.concat([DATA] * 100).assign(g=pd.Categorical(np.arange(24_000) % 199))
    fastls.ols(f"y ~ {terms}", data[:500])
    tracemalloc.start()
    fastls.ols(f"y ~ {terms}", data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 8 * len(data)
