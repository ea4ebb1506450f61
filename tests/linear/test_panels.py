"""Windows by entity, by time and by half-life, and what the fits of a panel then give."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastls
from reference import many as reference

SECOND = np.timedelta64(1, "s")


@given(
    seed=st.integers(0, 2**32),
    kind=st.sampled_from(list(reference.KINDS)),
    window=st.none() | st.integers(1, 300) | st.integers(1, 900).map(lambda count: count * SECOND),
    halflife=st.none() | st.floats(2, 300) | st.integers(20, 900).map(lambda count: count * SECOND),
    entities=st.sampled_from([0, 2, 9]),
    alpha=st.sampled_from([0.0, 0.0, 3.0]),
    fit_intercept=st.booleans(),
)
def test_each_window_is_the_fit_of_its_rows(
    isa, seed, kind, window, halflife, entities, alpha, fit_intercept
):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(8, 900))
    X, y = reference.table(kind, rng, n, int(rng.integers(1, 5)))
    y = np.where(rng.random((n, 2)) < 0.1, np.nan, np.c_[y, rng.normal(size=n)])
    groups = rng.integers(0, max(entities, 1), n)
    times = np.datetime64("2024-01-01T00:00:00") + rng.geometric(0.3, n).cumsum() // 2 * SECOND
    weights = reference.weights(rng, n)
    options = {"times": times, "halflife": halflife, "groups": groups if entities else None, "min_rows": 1}
    fits = fastls.rolling(
        X,
        y,
        window,
        alpha=alpha,
        fit_intercept=fit_intercept,
        sample_weight=weights,
        missing="drop_each",
        **options,
    )
    for end, t in zip(rng.integers(0, n, 6), [0, 1] * 3, strict=True):
        rows = np.flatnonzero(groups[: end + 1] == groups[end])
        if window is not None:
            rows = rows[-window:] if type(window) is int else rows[times[end] - times[rows] < window]
        ages = np.arange(len(rows))[::-1] if type(halflife) is float else times[end] - times[rows]
        w = weights[rows] * (0.5 ** (ages / halflife) if halflife else 1) * ~np.isnan(y[rows, t])
        assert fits.n_rows[end, t] == np.count_nonzero(w)
        if not w.any():
            assert np.isnan(fits.coef[end, :, t]).all()
            continue
        alone = fastls.ridge(
            X[rows], np.nan_to_num(y[rows, t]), alpha, fit_intercept=fit_intercept, sample_weight=w
        )
        found = X[rows] @ fits.coef[end, :, t] + fits.intercept[end, t]
        size = np.sqrt(w @ (abs(X[rows]) @ abs(alone.coef) + abs(alone.intercept)) ** 2)
        assert np.sqrt(w @ (found - alone.predict(X[rows])) ** 2) <= 1e-9 * size
        assert fits.rank[end, t] == alone.rank


@pytest.mark.parametrize("seconds", [40, 700, 3000, 10**6])
@pytest.mark.parametrize("entities", [1, 3])
def test_every_row_is_in_exactly_its_windows(isa, seconds, entities):
    rng = np.random.default_rng(0)
    times = pd.to_datetime(rng.geometric(0.5, 9000).cumsum() // 2, unit="s")
    y, groups = pd.Series(rng.integers(0, 1000, 9000), times), rng.integers(0, entities, 9000)
    fits = fastls.rolling(np.ones(9000), y, seconds * SECOND, times=times, groups=groups)
    wanted = y.groupby(groups).rolling(f"{seconds}s").mean()
    assert_allclose(fits.coef[np.argsort(groups, kind="stable"), 0], wanted, rtol=1e-13)


ZONED = pd.Series(
    pd.Timestamp("2023-10-28", tz="Europe/Berlin") + pd.to_timedelta(np.arange(90) ** 1.3 // 3, "h")
)
Y = np.sin(np.arange(90))
TIMES = {
    "pandas": ZONED,
    "index": pd.DatetimeIndex(ZONED).as_unit("s"),
    "on Arrow": ZONED.astype(pd.ArrowDtype(pa.timestamp("ms", "Europe/Berlin"))),
    "polars": pl.from_pandas(ZONED),
    "Arrow": pa.array(ZONED),
    "list": [time.to_pydatetime() for time in ZONED],
    "NumPy hours": ZONED.dt.tz_convert(None).to_numpy().astype("M8[h]"),
    "durations": ZONED - ZONED[0],
}


@pytest.mark.parametrize("form", TIMES)
@pytest.mark.parametrize(
    "span", ["6h", "5h 30min", datetime.timedelta(hours=6), pd.Timedelta("6h"), pd.offsets.Hour(6)]
)
def test_spans_and_half_lives_are_those_of_pandas(form, span):
    series, wanted = pd.Series(Y, ZONED), pd.Timedelta(span)
    fits = fastls.rolling(np.ones(90), Y, span, times=TIMES[form])
    assert_allclose(fits.coef[:, 0], series.rolling(wanted).mean(), atol=1e-14)
    fits = fastls.rolling(np.ones(90), Y, halflife=span, times=TIMES[form])
    assert_allclose(
        fits.coef[:, 0], series.ewm(halflife=wanted, times=series.index.as_unit("ns")).mean(), atol=1e-14
    )


@pytest.mark.parametrize("halflife", [0.3, 7, 4000])
def test_a_long_series_does_not_underflow(isa, halflife):
    y = pd.Series(2 + np.sin(np.arange(60_000))).mask(np.arange(60_000) % 7 == 3)
    fits = fastls.rolling(np.ones(len(y)), y, halflife=halflife, missing="drop")
    assert_allclose(fits.coef[:, 0], y.ewm(halflife=halflife).mean(), rtol=1e-12)


@pytest.mark.parametrize("halflife", [None, "3h"])
def test_an_outlier_that_has_left_its_span_leaves_no_trace(isa, halflife):
    x = np.cos(np.arange(90.0))
    clean = fastls.rolling(x, Y, "12h", times=ZONED, halflife=halflife, groups=np.arange(90) % 2)
    x[10] = 1e300
    fits = fastls.rolling(x, Y, "12h", times=ZONED, halflife=halflife, groups=np.arange(90) % 2)
    reference.assert_same_bits(fits[25:], clean[25:])
    reference.assert_same_bits(fits[1::2], clean[1::2])


@pytest.fixture
def panel():
    rng = np.random.default_rng(0)
    index = pd.Index(rng.permutation(120) + 1000, name="id")
    frame = pd.DataFrame({"firm": rng.choice(["b", "a"], 120), "year": np.arange(120) // 40 + 2020}, index)
    return frame.assign(x=rng.normal(size=120), u=rng.normal(size=120), v=rng.normal(size=120))


@pytest.mark.parametrize("lag", [0, 1, 3, 500])
def test_each_row_is_predicted_by_its_own_window(panel, lag):
    fits = fastls.rolling(panel[["x"]], panel.u, 9, groups=panel.firm, fit_intercept=True)
    fits = pickle.loads(pickle.dumps(fits))
    earlier = fits.to_frame().groupby("group").shift(lag)
    for groups in None, panel.firm:
        found = fits.predict_rows(panel[["x"]], groups=groups, lag=lag)
        assert_allclose(found, earlier.x * panel.x + earlier.intercept)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_a_frame_of_keys(panel, convert):
    keys = panel[["firm", "year"]].reset_index(drop=True)
    X, y = panel[["x"]].to_numpy(), panel.u.to_numpy()
    fits = fastls.grouped(X, y, convert(keys), fit_intercept=True)
    zipped = fastls.grouped(X, y, list(zip(keys.firm, keys.year, strict=True)), fit_intercept=True)
    reference.assert_same_bits(fits, zipped)
    assert fits.groups.tolist() == zipped.groups.tolist()
    assert fits.to_frame("polars")[:, :2].rows() == fits.groups.tolist()
    assert fits[4:].to_frame(pa)["year"].to_pylist() == [2021, 2022]
    for lag in 0, 1:
        own = keys.assign(year=keys.year - lag).merge(fits.to_frame(), how="left")
        assert_allclose(fits.predict_rows(X, groups=keys, lag=lag), own.x0 * X[:, 0] + own.intercept)
    assert_array_equal(zipped.predict_rows(X, groups=convert(keys)), fits.predict_rows(X, groups=keys))


def test_keys_match_in_any_unit_and_an_unseen_one_is_nan():
    days = np.array(["2024-01-01", "2024-01-02", "2024-01-03"], "M8[D]")
    fits = fastls.grouped([1, 1], [5, 7], days[:2])
    for form in days.astype("M8[ns]"), pl.Series(days), days.tolist(), pd.Series(days):
        with pytest.warns(UserWarning, match="first row 2, have a key that no fit has"):
            assert_array_equal(fits.predict_rows([2, 2, 2], groups=form), [10, 14, np.nan])


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_each_target_keeps_its_own_rows(panel, fit_intercept):
    Y = panel[["u", "v"]].assign(u=panel.u.mask(panel.x > 0.5))
    options = {"fit_intercept": fit_intercept, "min_rows": 3}
    fits = fastls.grouped(panel[["x"]], Y, panel.firm, missing="drop_each", **options)
    fits = pickle.loads(pickle.dumps(fits))
    for t, name in enumerate(Y):
        alone = fastls.grouped(panel[["x"]], Y[name], panel.firm, missing="drop", **options)
        for field in (*reference.FIELDS, "r2"):
            assert_array_equal(getattr(fits, field)[..., t], getattr(alone, field))
        assert_array_equal(fits.to_frame().n_rows[t::2], alone.n_rows)
        assert str(alone[1].summary()) in str(fits[1].summary())
        assert fits[1].effective_dof[t] == 1


def test_min_rows_of_groups():
    fits = fastls.grouped([1, 1, 1], [2, 4, 9], ["a", "a", "b"], min_rows=2)
    assert_array_equal(np.c_[fits.coef, fits.n_rows], [[3, 2], [np.nan, 1]])


@pytest.mark.parametrize("alpha", [0, 1e-9])
def test_r2_is_about_the_mean_if_the_columns_span_a_constant(isa, alpha):
    y = np.array([100.0, 102, 99, 101])
    for X in np.c_[np.ones(4), 0:4], np.eye(2)[[0, 1, 1, 0]], np.c_[1:5, [1, 0, 0, 7]]:
        wanted = fastls.ridge(X, y, alpha).summary().r2
        many = fastls.grouped(X, y, [0] * 4, alpha=alpha), fastls.rolling(X, y, 4, alpha=alpha)
        for fits in (*many, fastls.ridge_path(X, y, [alpha])):
            assert_allclose([fits.r2[-1], fits[-1].summary().r2], wanted, atol=1e-9)


@pytest.mark.parametrize("dates", [False, True])
def test_the_frame_of_windows_has_the_index_of_x(dates):
    data = pd.DataFrame({"x": [1, 2, np.nan, 4, 5], "y": [2, 4, 0, 8, 25]})
    data = (data.set_index(pd.date_range("2024", periods=5, tz="UTC")) if dates else data).dropna()
    fits = fastls.rolling(data[["x"]], data.y, 1)
    assert data.assign(beta=fits.to_frame()["x"]).beta.tolist() == [2, 2, 2, 5]
    assert fits[1:].to_frame().index.equals(data.index[1:])
    assert fastls.rolling(data[["x"]], data, 1).to_frame().index.equals(data.index.repeat(2))


@pytest.mark.parametrize("lag", [1, 2])
@pytest.mark.parametrize("by_index", [False, True])
@pytest.mark.parametrize("n_firms", [1, 3])
def test_a_forecast_sees_only_earlier_times(lag, by_index, n_firms):
    rng = np.random.default_rng(0)
    days, firms = np.sort(rng.integers(9, size=90)).astype("M8[D]"), rng.integers(n_firms, size=90)
    ones = pd.Series(1.0, days if by_index else range(90))
    fits = fastls.rolling(ones, Y, times=None if by_index else days, groups=firms if n_firms > 1 else None)
    expected = []
    for day, firm in zip(days, firms, strict=True):
        earlier = np.unique(days[(firms == firm) & (days < day)])
        known = (firms == firm) & np.isin(days, earlier[: max(len(earlier) + 1 - lag, 0)])
        expected.append(Y[known].mean() if known.any() else np.nan)
    assert_allclose(pickle.loads(pickle.dumps(fits)).predict_rows(ones, lag=lag), expected)
    assert_allclose(fits[:50].predict_rows(ones.iloc[:50], lag=lag), expected[:50])


DAYS, NOON = np.array([0, 2, 1], "M8[D]"), pd.Timestamp("2024-01-01 12:00")
AMBIGUOUS = ["6m", "1.5 m", "6M", "6MS", "P6M", "6m 3D", "1,5h", "1y", ""]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"window": np.timedelta64(365, "ns")}, ValueError, "window is a span .* pass times"),
        ({"halflife": "3D"}, ValueError, "halflife is a span .* pass times"),
        ({"min_rows": np.timedelta64(1, "ns")}, TypeError, "whole number"),
        ({"window": "3D", "times": [1, 2, 3]}, ValueError, "times holds numbers"),
        ({"window": "1M", "times": DAYS}, ValueError, "fixed length"),
        ({"window": "30", "times": DAYS}, ValueError, "fixed length"),
        *[({"halflife": text, "times": DAYS}, ValueError, "months or minutes") for text in AMBIGUOUS],
        ({"times": [NOON, NOON, NOON.tz_localize("UTC")]}, ValueError, "mixes time zones: row 2"),
        ({"window": "0D", "times": DAYS}, ValueError, "positive span"),
        ({"halflife": 0}, ValueError, "above 0"),
        ({"times": DAYS}, ValueError, "backwards at row 2"),
        ({"times": DAYS, "groups": [0, 1, 1]}, ValueError, "row 2, .* row 1 of the same group"),
        ({"times": pl.Series([datetime.date.min, None, None])}, ValueError, "missing value at row 1"),
        ({"times": pd.Series(["2024-01-01"] * 3)}, TypeError, "convert it to dates"),
        ({"times": DAYS[:2]}, ValueError, "each row needs one time"),
    ],
)
def test_bad_windows_are_named(change, error, message):
    with pytest.raises(error, match=message):
        fastls.rolling(**{"X": [0, 1, 2], "y": [1, 2, 3], "window": 2} | change)


@pytest.mark.parametrize(
    ("fits", "options", "message"),
    [
        (fastls.grouped([1, 2], [1, 2], [0, 1]), {}, "pass groups"),
        (fastls.rolling([1, 2, 3], [1, 2, 3], 1), {}, "there are 3 windows"),
        (
            fastls.rolling([1, 2], [1, 2], 1, groups=[0, 1]),
            {"groups": [1, 0]},
            "those that rolling was given",
        ),
        (fastls.rolling([1, 2], [1, 2], 1), {}, "missing value .* at row 1"),
        (fastls.ridge_path([1, 2], [1, 2], [1]), {}, "use predict"),
    ],
)
def test_bad_predictions_are_named(fits, options, message):
    with pytest.raises(ValueError, match=message):
        fits.predict_rows([1, np.nan], **options)
