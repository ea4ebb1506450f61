"""Random formulas on awkward frames, against dense dummies. `FASTLS_FORMULA_CASES` sets how many."""

import os
import pickle
import re
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import fastls

CASES, BATCHES = int(os.environ.get("FASTLS_FORMULA_CASES", "80")), 4
COLUMNS = ["y", "x", "z", "n", "f", "g", "h", "year", "t", "u", "v"]
ODD_NAMES = [
    *("Treatment", "Sum", "C", "i", "I", "np", "scale", "yield", "intercept", "v0", "1", "a b", "x ~ z | w"),
    *("price ($)", "price (\u20ac)", "it's", 'say "no"', "a.b", "\xb5", "a)", "[T.", "back\\slash", "lambda"),
]
ODD_LEVELS = sorted(["T.Rex", "a]", "[b", "c:d", "it's", "`", "{0}", "\xe9", "nan", "None", "a) + b", "%s"])


class Variable(NamedTuple):
    """Its text in a formula, the columns that it reads, and its values from a clean frame of those."""

    text: str
    columns: str
    values: object
    levels: bool = False
    without: object = None


def standardised(x):
    return (x - x.mean()) / x.std()


def powers(x):
    return np.c_[x - x.mean(), x**2 - (x**2).mean()]


VARIABLES = [
    Variable("{x}", "x", lambda d: d.x),
    Variable("{z}", "z", lambda d: d.z),
    Variable("{f}", "f", lambda d: d.f),
    Variable("np.log({n})", "n", lambda d: np.log(d.n)),
    Variable("sqrt({n})", "n", lambda d: d.n**0.5),
    Variable("I({n} ** 3)", "n", lambda d: d.n**3.0),
    Variable("I({x} > 0)", "x", lambda d: d.x > 0),
    Variable("I(~{f})", "f", lambda d: 1 - d.f),
    Variable("I(({x} > 0) + {f})", "x f", lambda d: (d.x > 0) * 1.0 + d.f),
    Variable("I({g} == {a})", "g", lambda d: d.g == "a"),
    Variable("np.where({f}, {x}, {z})", "f x z", lambda d: np.where(d.f, d.x, d.z)),
    Variable("I({t}.dt.hour)", "t", lambda d: d.t.dt.hour),
    Variable("scale({z})", "z", lambda d: standardised(d.z)),
    Variable("center({x} * {z})", "x z", lambda d: d.x * d.z - (d.x * d.z).mean()),
    Variable("poly({x}, 2)", "x", lambda d: powers(d.x)),
    Variable("{g}", "g", lambda d: d.g, True),
    Variable("{h}", "h", lambda d: d.h, True),
    Variable("C({f})", "f", lambda d: d.f, True),
    Variable("C({year})", "year", lambda d: d.year, True),
    Variable("C({n} % 2)", "n", lambda d: d.n % 2, True),
    Variable("C({g}, Treatment({b}))", "g", lambda d: d.g, True),
    Variable("C({g}, Sum)", "g", lambda d: d.g, True),
    Variable("pd.cut({z}, [-9, 0, 9])", "z", lambda d: d.z > 0, True),
    Variable("i({year}, ref=2001)", "year", lambda d: d.year, True, 2001),
]


def clean_frame(rng):
    count = rng.integers(90, 160)
    frame = pd.DataFrame({name: rng.normal(size=count) for name in "yxz"}).assign(
        n=rng.integers(1, 9, count),
        f=rng.integers(0, 2, count),
        g=rng.choice(list("abc"), count),
        h=rng.choice(list("de"), count),
        year=rng.integers(2000, 2003, count),
        t=pd.Timestamp("2024", tz="Asia/Tokyo") + pd.to_timedelta(rng.integers(0, 99, count), "h"),
        u=rng.integers(0, 7, count),
        v=rng.choice(list("pq"), count),
    )
    frame.loc[:2, "g"], frame.loc[:2, "y"] = "0", np.nan  # The first level is only in dropped rows.
    frame.loc[5, "u"] = 9  # A singleton.
    holed = rng.choice(COLUMNS, rng.integers(0, 5), replace=False)
    return frame.assign(**{name: frame[name].mask(rng.random(count) < 0.05) for name in holed})


def typed(frame, rng):
    """With the types that a user's frame may have."""
    flags = frame.f.astype("boolean")
    return frame.assign(
        f=[flags, flags.astype(object).where(flags.notna(), None)][rng.integers(2)],
        n=frame.n.astype(rng.choice(["Int8", "UInt16", "int64[pyarrow]"])),
        x=frame.x.astype(rng.choice(["float64", "Float64", "double[pyarrow]"])),
        year=frame.year.astype("Int64"),
        g=frame.g.astype(rng.choice(["object", "string", "category"])),
    )


def dummies(values, without=None):
    return np.array([values == level for level in values.dropna().unique() if level != without], float).T


def columns_of(variable, frame):
    own = frame[variable.columns.split()].dropna()
    values = variable.values(own)
    found = dummies(values, variable.without) if variable.levels else np.array(values, float)
    return pd.DataFrame(found, own.index).reindex(frame.index).to_numpy()


def reference(frame, terms, intercept, effects, weights):
    """The rows that count, their fitted values, and the rank of the whole model."""
    blocks = [np.ones((len(frame), int(intercept or bool(effects))))]
    for term in terms:
        block = np.ones((len(frame), 1))
        for variable in term:
            block = (block[:, :, None] * columns_of(variable, frame)[:, None]).reshape(len(frame), -1)
        blocks.append(block)
    X = np.hstack(blocks)
    keys = [frame[list(effect)] for effect in effects]
    rows = ~np.isnan(X).any(axis=1) & frame.y.notna() & (weights > 0)
    for key in keys:
        rows &= key.notna().all(axis=1)
    keys = [key.groupby(list(key)).ngroup() for key in keys]
    for key in keys * 3:
        rows &= key.map(key[rows].value_counts()) > 1
    rows = rows.to_numpy()
    X = np.hstack([X[rows], *(dummies(key[rows]) for key in keys)])
    X /= np.maximum(np.abs(X).max(axis=0), 1e-9)
    root = np.sqrt(weights[rows])
    coef, _, rank, singular = np.linalg.lstsq(X * root[:, None], frame.y[rows] * root, rcond=1e-11)
    return rows, X @ coef, rank, singular[0] / singular[rank - 1] if rank else 1


def written(terms, intercept, effects, names, levels):
    words = {name: f"`{new}`" for name, new in names.items()} | {key: repr(levels[key]) for key in "ab"}
    right = " + ".join(":".join(variable.text for variable in term) for term in terms)
    absorbed = " + ".join("^".join(f"{{{name}}}" for name in effect) for effect in effects)
    return f"{{y}} ~ {int(intercept)} + {right}{absorbed and ' | '}{absorbed}".format_map(words)


def check_names(fit, frame, rows, terms):
    """Each coefficient's name must say which column it belongs to."""
    variables = {re.sub("[{}]", "", v.text.format_map(Plain())): v for term in terms for v in term}
    if not all(each.columns == each.text.strip("C({})") for each in variables.values()):
        return
    columns = []
    for name in fit.feature_names:
        columns.append(np.ones(rows.sum()))
        for label, level in re.findall(r"([^:\[]+)(?:\[(\w+)\])?", name.replace("`", "")):
            values = frame[variables[label].columns][rows]
            level = {"False": 0, "True": 1}.get(level, int(level) if level.isdigit() else level)
            columns[-1] *= values if level == "" else values == level
    assert_allclose(np.transpose(columns) @ fit.coef + fit.intercept, fit.predict(frame)[rows], atol=1e-8)


class Plain(dict):
    def __missing__(self, name):
        return name


def check(seed):
    rng = np.random.default_rng(seed)
    frame = clean_frame(rng)
    pool = [VARIABLES[j] for j in rng.choice(len(VARIABLES), 4, replace=False)]
    chosen = {
        tuple(rng.choice(4, rng.choice([1, 1, 2, 2, 3]), replace=False)) for _ in range(rng.integers(1, 5))
    }
    terms = [[pool[j] for j in term] for term in {frozenset(term): term for term in sorted(chosen)}.values()]
    intercept, effects = rng.random() < 0.7, [[], [], ["u"], ["u", "v"], ["uv"], ["h"]][rng.integers(6)]
    effects = [] if effects == ["h"] and [VARIABLES[16]] in terms else effects
    weights = np.ones(len(frame)) if rng.random() < 0.5 else rng.choice([0, 0.5, 1, 2, 3, 4], len(frame))
    rows, fitted, rank, condition = reference(frame, terms, intercept, effects, weights)

    data, same = typed(frame, rng), {name: name for name in [*COLUMNS, "a", "b"]}
    formula = written(terms, intercept, effects, same, same)
    fit = fastls.ols(formula, data, sample_weight=weights)
    predicted, tolerance = fit.predict(data), 1e-10 * max(condition, 100)
    assert fit.n_rows == rows.sum(), formula
    assert_allclose(predicted[rows], fitted, atol=tolerance, err_msg=formula)
    if not effects:
        assert fit.rank + intercept == rank, formula
        check_names(fit, frame, rows, terms)

    names = dict(zip(COLUMNS, map(str, rng.choice(ODD_NAMES, len(COLUMNS), replace=False)), strict=True))
    levels = dict(zip("0abc", sorted(map(str, rng.choice(ODD_LEVELS, 4, replace=False))), strict=True))
    renamed = data.assign(g=data.g.astype(object).map(levels)).rename(columns=names)
    convert = [pl.from_pandas, pa.table, lambda frame: pa.table(pl.from_pandas(frame)), pd.DataFrame][
        seed % 4
    ]
    other = fastls.ols(
        written(terms, intercept, effects, names, levels), convert(renamed), sample_weight=weights
    )
    assert_allclose(other.coef, fit.coef, atol=tolerance, err_msg=formula)
    some = rng.choice(len(frame), rng.integers(1, 4), replace=False)
    new = renamed.iloc[some].drop(columns=names["y"]).reset_index(drop=True)
    found = pickle.loads(pickle.dumps(other)).predict([new, convert(new)][seed // 4 % 2])
    assert_allclose(found, predicted[some], atol=tolerance, err_msg=formula)


@pytest.mark.parametrize("batch", range(BATCHES))
def test_random_formulas(batch):
    for seed in range(batch * CASES // BATCHES, (batch + 1) * CASES // BATCHES):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*the fit did not see")
            try:
                check(seed)
            except Exception as error:
                error.add_note(f"seed {seed}")
                raise
