"""A categorical column gives the fit of its dummies, whatever its library, its codes and its chunks."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import fastls
from stored.relocation import Unpickler

rng = np.random.default_rng(0)
N = 120
TEXT = pd.DataFrame(
    {
        "carrier": rng.choice(["UA", "AA", "DL", "B6"], N),
        "time": 1.7e9 + 60 * rng.permutation(N),
        "origin": rng.choice(["JFK", "EWR", "LGA"], N),
    }
)
X = TEXT.astype({"carrier": "category", "origin": "category"})
y = 1e-3 * (TEXT.time.to_numpy() - 1.7e9) + (TEXT.carrier == "UA").to_numpy() + rng.normal(size=N)
WEIGHTS = rng.random(N)


def dummies(frame, dropped=()):
    parts = [
        pd.get_dummies(column.astype(str))
        .iloc[:, int(name in dropped) :]
        .rename(columns=f"{name}[{{}}]".format)
        if name != "time"
        else column
        for name, column in frame.items()
    ]
    return pd.concat(parts, axis=1)


def listing(*levels):
    return X.assign(carrier=X.carrier.cat.set_categories(levels))


def arrow_in_pieces():
    table = pa.table(X)
    return pa.concat_tables([table[:50], pa.table(listing("UA", "DL", "XX", "B6", "AA"))[50:]])


FORMS = {
    "pandas": lambda: X,
    "pandas, unused levels": lambda: listing("9E", "AA", "B6", "CC", "DL", "UA", "ZZ"),
    "pandas on Arrow": lambda: pa.table(X).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda: pl.from_pandas(TEXT).cast({pl.String: pl.Categorical}),
    "polars, enum": lambda: pl.from_pandas(TEXT).cast(
        {"carrier": pl.Enum(["9E", "AA", "B6", "DL", "UA"]), "origin": pl.Categorical}
    ),
    "Arrow": lambda: pa.table(X),
    "Arrow, a dictionary a chunk": arrow_in_pieces,
    "Arrow, batch": lambda: pa.RecordBatch.from_pandas(X),
}
BOTH = ("carrier", "origin")
# Each gives a Fit, and drops these first levels.
FITS = {
    "lstsq": (lambda X: fastls.lstsq(X, y, fit_intercept=True, sample_weight=WEIGHTS), BOTH),
    "no intercept": (lambda X: fastls.lstsq(X, y), ("origin",)),
    "ridge": (lambda X: fastls.ridge(X, np.c_[y, y**2], [1, 2], fit_intercept=True), ()),
    "path": (lambda X: fastls.ridge_path(X, y, [0, 3], fit_intercept=True)[1], ()),
    "Moments": (lambda X: fastls.Moments().update(X, y).solve(fit_intercept=True), BOTH),
    "LinearRegression": (lambda X: fastls.LinearRegression().fit(X, y).result_, BOTH),
    "effective_dof": (lambda X: fastls.Ridge(effective_dof=3).fit(X, y).result_, ()),
    "RidgeCV": (lambda X: fastls.RidgeCV().fit(X, y).result_, ()),
    "RidgeCV, folds": (lambda X: fastls.RidgeCV(cv=3).fit(X, y, WEIGHTS).result_, ()),
}


def assert_same(found, wanted):
    assert (found.feature_names, found.n_rows) == (wanted.feature_names, wanted.n_rows)
    for name in ("coef", "intercept", "rss", "stderr"):
        assert_allclose(getattr(found, name), getattr(wanted, name), rtol=1e-7, atol=1e-11)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", FITS)
def test_the_fit_is_that_of_the_dummies(form, name):
    fit, dropped = FITS[name]
    built = dummies(X, dropped)
    found, wanted = pickle.loads(pickle.dumps(fit(FORMS[form]()))), fit(built)
    assert_same(found, wanted)
    assert found.summary().names == wanted.summary().names
    for other in (FORMS[form](), listing("UA", "XX", "DL", "AA", "B6")):
        assert_allclose(found.predict(other), wanted.predict(built), atol=1e-7)


def test_estimators_count_the_caller_s_columns():
    model, built = fastls.Ridge().fit(X, y), dummies(X)
    assert (model.n_features_in_, list(model.feature_names_in_), len(model.coef_)) == (3, list(X), 8)
    wanted = fastls.Ridge().fit(built, y).predict(built[:5], return_std=True)
    assert_allclose(model.predict(X[:5], return_std=True), wanted, atol=1e-7)


def test_an_unseen_level_has_no_estimate_and_a_warning():
    seen = (X.carrier != "DL").to_numpy()
    for fit in fastls.lstsq(X[seen], y[seen]), fastls.lstsq(X, y, sample_weight=seen):
        with pytest.warns(UserWarning, match=r"'carrier' of X has 1 level.*'DL'"):
            found = fit.predict(X)
        wanted = dummies(X)[list(fit.feature_names)].to_numpy(float) @ fit.coef
        assert_allclose(found, np.where(seen, wanted, np.nan), atol=1e-9)


def test_any_levels_pickle_as_plain_values():
    frame = pd.DataFrame(
        {
            "band": pd.cut(y, [-9, 3, 5, 99]),
            "day": pd.Categorical(pd.to_datetime(np.arange(N) % 2, unit="D")),
            7: pd.Categorical(np.arange(N) // 40),
        }
    )
    model = fastls.LinearRegression().fit(frame, y)
    loaded = (reader := Unpickler(pickle.dumps(model))).load()
    assert not any(module.startswith(("pandas", "fastls.")) for module, _ in reader.named)
    assert model.result_.feature_names[::2] == ("band[(3, 5]]", "day[1970-01-02 00:00:00]", "7[2]")
    as_floats = frame.copy()
    as_floats[7] = frame[7].astype(float).astype("category")
    assert_array_equal(loaded.predict(as_floats), model.predict(frame))


@pytest.mark.parametrize("alpha", [0, 2])
@pytest.mark.parametrize("own_levels", [True, False])
def test_chunks_may_bring_new_levels(alpha, own_levels):
    order = np.argsort(TEXT.carrier.to_numpy(), kind="stable")[::-1]
    frame = X if own_levels else listing("DL", "AA", "UA", "B6")
    chunks = [(frame.iloc[rows], y[rows]) for rows in np.split(order, [15, 15, 70, 100])]
    if own_levels:
        chunks = [(part.assign(carrier=part.carrier.cat.remove_unused_categories()), t) for part, t in chunks]
    wanted = fastls.ridge(frame, y, alpha, fit_intercept=True)
    parts = [pickle.loads(pickle.dumps(fastls.Moments().update(*chunk))) for chunk in chunks]
    assert_same(sum(parts).solve(alpha, fit_intercept=True), wanted)
    model = fastls.Ridge(alpha).fit(*chunks[0])
    for chunk in chunks[2:]:
        model.partial_fit(*chunk)
    assert_same(model.result_, wanted)


def test_chunks_may_list_their_levels_in_another_order():
    model = fastls.LinearRegression().fit(X[:60], y[:60], WEIGHTS[:60])
    model.partial_fit(pl.from_pandas(listing("UA", "DL", "B6", "AA")[60:]), y[60:], WEIGHTS[60:])
    assert_same(model.result_, FITS["lstsq"][0](X))


def test_dask_frames_with_unknown_levels_and_gaps():
    data = TEXT.assign(y=y).sort_values("carrier", ascending=False, ignore_index=True)
    frame = dd.from_pandas(data, npartitions=7).astype(dict.fromkeys(BOTH, "category"))
    with dask.config.set(scheduler="synchronous"):
        model = fastls.LinearRegression().fit(frame[list(X)], frame.y)
        assert_same(model.result_, fastls.lstsq(X, y, fit_intercept=True))
        assert_allclose(model.predict(frame[list(X)]).compute(), model.predict(frame[list(X)].compute()))
        found = fastls.ridge(frame[list(X)], frame.y.where(frame.carrier != "AA"), 1.0, missing="drop")
    assert_same(found, fastls.ridge(X[X.carrier != "AA"], y[X.carrier != "AA"], 1.0))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_rows_with_gaps_are_named_or_dropped(isa, convert):
    holed = X.assign(origin=X.origin.where(X.index != 7), time=X.time.where(X.carrier != "AA"))
    targets, weights = np.where(X.index == 9, np.nan, y), np.where(X.index == 11, np.nan, WEIGHTS)
    with pytest.raises(ValueError, match=r"missing value .* at row 7, column 'origin'"):
        fastls.lstsq(convert(holed.assign(time=X.time)), y)
    kept = holed.notna().all(axis=1).to_numpy() & np.isfinite(targets + weights)
    found = fastls.lstsq(convert(holed), targets, sample_weight=weights, missing="drop")
    assert_same(found, fastls.lstsq(X[kept], y[kept], sample_weight=WEIGHTS[kept]))


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, np.float32, scipy.sparse.csr_array])
def test_gaps_are_dropped_from_arrays_and_infinity_is_not(isa, form):
    table = np.random.default_rng(1).normal(size=(40_000, 3))
    table[::1001, 1] = np.nan
    kept, targets = np.isfinite(table[:, 1]), np.sin(np.arange(40_000))
    found = fastls.lstsq(form(table), targets, missing="drop")
    assert_same(found, fastls.lstsq(form(table[kept]), targets[kept]))
    table[33_333, 2] = -np.inf
    with pytest.raises(ValueError, match="infinity at row 33333, column 2"):
        fastls.lstsq(form(table), targets, missing="drop")


def test_a_column_of_one_level_or_none():
    single = pd.DataFrame({"kind": pd.Categorical(["a"] * 3)})
    assert fastls.lstsq(single, [1, 2, 3], fit_intercept=True).predict(single) == pytest.approx([2] * 3)
    for values in ["a", None, "a"], [None] * 3:
        with pytest.raises(ValueError, match=r"missing value .* column 'kind'"):
            fastls.lstsq(
                pd.DataFrame({"x": [1, 2, 4], "kind": pd.Categorical(values)}), [1, 2, 3], fit_intercept=True
            )
    with pytest.raises(ValueError, match="every row has a missing value"):
        fastls.lstsq(single, [np.nan] * 3, missing="drop")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fastls.grouped(X, y, np.arange(N) % 2), "'carrier' of X is categorical.* lstsq, ridge"),
        (lambda: fastls.rolling(X, y, 9), "is categorical"),
        (lambda: fastls.BestSubset().fit(X, y), "is categorical"),
        (lambda: fastls.Adaline().fit(X, y), "is categorical"),
        (lambda: fastls.lstsq(y, X.carrier), "y is categorical"),
        (lambda: fastls.lstsq(TEXT, y), "'carrier' of X has .* categorical type"),
        (lambda: fastls.lstsq(TEXT.astype(object), y), "'carrier' of X has '..' at row 0.* categorical type"),
        (lambda: fastls.lstsq(X, y).predict(X.assign(origin=X.origin.cat.codes)), "'origin' of X is numeric"),
        (lambda: fastls.lstsq(X, y).predict(X.astype("category")), "'time' of X is categorical"),
        (lambda: fastls.ridge(X, y, 1).predict(dummies(X).to_numpy(float)), "the categorical columns"),
        (lambda: fastls.Moments().update(X, y).update(X.astype("category"), y), "'time' of X is categorical"),
        (lambda: fastls.lstsq(X, y, missing="skip"), "missing must be 'raise' or 'drop'"),
    ],
)
def test_refusals_say_what_to_do(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_new_rows_may_have_their_levels_as_a_file_gives_them(library):
    rng = np.random.default_rng(0)
    plain = {"ward": rng.choice(["b", "a", "c"], 30).tolist(), "year": rng.integers(2020, 2023, 30).tolist()}
    fitted, target = pd.DataFrame(plain).astype("category"), rng.normal(size=30)
    module = pytest.importorskip(library)
    new = module.table(plain) if library == "pyarrow" else module.DataFrame(plain)
    for model in fastls.lstsq(fitted, target), fastls.Ridge().fit(fitted, target):
        assert np.array_equal(model.predict(new), model.predict(fitted))
