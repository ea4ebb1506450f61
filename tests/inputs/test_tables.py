"""An ordinary table in another form gives the same fit, or an error that names the cause."""

import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import fastls
from alike import assert_alike
from fastls._inputs import as_table

COLUMNS = {
    "count": [255, 3, 200, 7, 90, 14],
    "size": [0.5, 2.25, 1.0, 4.5, 3.0, 0.25],
    "flag": [True, False] * 3,
}
X = np.array(list(COLUMNS.values()), dtype=float).T.copy()
y = np.array([1.0, 4, 2, 8, 5, 7])


def unsorted_csr_with_repeats():
    columns = np.tile([2, 1, 0, 1], 6)
    return scipy.sparse.csr_array(
        ((X[:, [2, 1, 0, 1]] * [1, 0.5, 1, 0.5]).ravel(), columns, 4 * np.arange(7))
    )


FRAMES = {
    "pandas": pd.DataFrame(COLUMNS),
    "pandas, nullable": pd.DataFrame(COLUMNS).convert_dtypes(),
    "pandas on Arrow": pd.DataFrame(COLUMNS).convert_dtypes(dtype_backend="pyarrow"),
    "pandas, objects": pd.DataFrame(COLUMNS, dtype=object),
    "pandas, sparse": pd.DataFrame(COLUMNS).astype(pd.SparseDtype(float, 0)),
    "pandas, other index": pd.DataFrame(COLUMNS, index=[5, 5, 3, 2, 1, 0]),
    "polars": pl.DataFrame(COLUMNS),
    "polars, narrow": pl.DataFrame(COLUMNS).cast({"count": pl.UInt8, "size": pl.Decimal(9, 2)}),
    "Arrow": pa.table(COLUMNS),
    "Arrow, chunked": pa.concat_tables([pa.table(COLUMNS)[:2], pa.table(COLUMNS)[2:]]),
    **{
        f"{library}, {kind}": convert(pa.table(COLUMNS | {"size": pa.array(COLUMNS["size"]).cast(kind)}))
        for kind in (getattr(pa, f"decimal{bits}")(5, 2) for bits in (32, 64, 128, 256))
        for library, convert in [
            ("Arrow", pa.table),
            ("pandas", lambda t: t.to_pandas(types_mapper=pd.ArrowDtype)),
        ]
    },
    "polars, wide": pl.DataFrame(COLUMNS).cast({"count": pl.Int128}),
    "Arrow, batch": pa.record_batch(COLUMNS),
}
OTHERS = {
    "lists": X.tolist(),
    "decimals": [[decimal.Decimal(v) for v in row] for row in X],
    "long double": X.astype(np.longdouble),
    "masked, nothing hidden": np.ma.masked_invalid(X),
    "pandas, numbered columns": pd.DataFrame(X),
    "untidy CSR": unsorted_csr_with_repeats(),
}


@pytest.mark.parametrize("form", FRAMES | OTHERS)
def test_other_forms_of_x(form):
    table = (FRAMES | OTHERS)[form]
    fit, clean = (fastls.lstsq(each, y, fit_intercept=True) for each in (table, X))
    assert_allclose(fit.coef, clean.coef, rtol=1e-14)
    assert_allclose(fit.predict(table), clean.predict(X), rtol=1e-13)
    assert fit.feature_names == (tuple(COLUMNS) if form in FRAMES else None)


@pytest.mark.parametrize("form", FRAMES)
def test_other_forms_have_the_same_meta_features(form):
    assert fastls.tune.meta_features(FRAMES[form]) == pytest.approx(fastls.tune.meta_features(X))


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        pd.Series,
        pl.Series,
        pa.array,
        lambda v: pa.chunked_array([v]),
        lambda v: pd.array(v, "Int64"),
    ],
)
def test_other_forms_of_a_column(form):
    fit = fastls.lstsq(form(X[:, 0]), form(y), sample_weight=form(y))
    assert_alike(fit.coef, fastls.lstsq(X[:, :1], y, sample_weight=y).coef, rtol=1e-14)


def test_read_only_mapped_and_broadcast_arrays(tmp_path):
    np.save(tmp_path / "X.npy", X)
    assert_allclose(fastls.lstsq(np.load(tmp_path / "X.npy", mmap_mode="r"), y).coef, fastls.lstsq(X, y).coef)
    assert_allclose(
        fastls.lstsq(np.broadcast_to([3.0, 4.0], (6, 2)), y).coef, y.mean() * np.array([3, 4]) / 25
    )


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frame_columns_are_read_in_place(frame):
    table = frame({"a": np.arange(9.0), "b": np.arange(9, dtype=np.float32)})
    for first, second in zip(as_table(table, "X").data, as_table(table, "X").data, strict=True):
        assert np.shares_memory(first, second)


def with_cell(value):
    spoiled = X.copy()
    spoiled[4, 1] = value
    return spoiled


HOLED = COLUMNS | {"size": [1, 2, 3, 4, None, 6]}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (with_cell(np.nan), "missing value .* at row 4, column 1"),
        (with_cell(-np.inf), "infinity at row 4, column 1"),
        (scipy.sparse.csc_array(with_cell(np.inf)), "infinity at row 4, column 1"),
        (np.ma.masked_equal(with_cell(-1), -1), "masked.* at row 4, column 1"),
        (pd.DataFrame(HOLED).convert_dtypes(), "missing value .* at row 4, column 'size'"),
        (pd.DataFrame(HOLED).convert_dtypes().to_numpy(), "missing value .* at row 4, column 1"),
        (pl.DataFrame(HOLED), "missing value .* at row 4, column 'size'"),
        (pa.table(HOLED), "missing value .* at row 4, column 'size'"),
        (pl.DataFrame({"flag": [True, None] * 3}), "at row 1, column 'flag'"),
        (pd.DataFrame({"city": list("abcdef")}, dtype="string"), "column 'city' of X has type"),
        (pd.DataFrame({"city": list("abcdef")}, dtype=object), "column 'city' of X has 'a' at row 0"),
        (pd.DataFrame({"n": [1, 2, "1,5", 4, 5, 6]}), "column 'n' of X has '1,5' at row 2"),
        (pd.DataFrame({"kind": pd.Categorical([1, 2, None] * 2)}), "missing .* row 2, column 'kind'"),
        (pd.DataFrame({"day": pd.date_range("2020", periods=6)}), "column 'day' of X has type datetime"),
        (pl.DataFrame({"city": list("abcdef")}), "column 'city' of X has type String"),
        (pl.LazyFrame(COLUMNS), "collect"),
        (X.astype(str), "text"),
        (X + 0j, "real numbers"),
        ([[1, 2], [3]] * 3, "rows of one length"),
        (X[:5], "5 rows but y has 6"),
        (X[:0], "empty"),
        (X[:, :0], "empty"),
        (X[None], "one or two dimensions"),
        (None, "not NoneType"),
        (COLUMNS, "not dict"),
    ],
)
def test_bad_tables_are_named(table, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fastls.lstsq(table, y)


@pytest.mark.parametrize("shape", [(40_000, 9), (20, 60)])
@pytest.mark.parametrize("storage", ["dense", "sparse", "iterative"])
@pytest.mark.parametrize("weight", [1e-9, 1])
def test_every_route_finds_a_bad_cell(isa, shape, storage, weight):
    n, p = shape
    table = np.eye(n, p)
    weights, targets = np.ones(n), np.ones(n)
    weights[-1] = weight

    def fit():
        stored = table if storage == "dense" else scipy.sparse.csr_array(table)
        if storage == "iterative":
            stored.resize(n, 3000)
        fastls.ridge(stored, targets, 1.0, sample_weight=weights)

    targets[-1] = np.inf
    with pytest.raises(ValueError, match=f"y contains infinity at row {n - 1}"):
        fit()
    targets[-1], table[-1, 8] = 1, np.nan
    with pytest.raises(ValueError, match=f"X contains .* at row {n - 1}, column 8"):
        fit()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": -1}, "alpha must be finite and at least 0"),
        ({"alpha": np.nan}, "alpha must be finite"),
        ({"alpha": "1"}, "alpha must be a number"),
        ({"alpha": [1, 2]}, "alpha has 2 values for 1 target"),
        ({"fit_intercept": "no"}, "fit_intercept must be True or False"),
        ({"sample_weight": [1, 1, -2, 1, 1, 1]}, "negative, but it is -2 at row 2"),
        ({"sample_weight": [1, np.nan, 1, 1, 1, 1]}, "sample_weight contains a missing value .* row 1"),
        ({"sample_weight": np.zeros(6)}, "zero for every row"),
        ({"sample_weight": X}, "one value for each row"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fastls.ridge(X, y, **{"alpha": 1} | options)


def test_a_damaged_sparse_matrix_is_refused():
    matrix = scipy.sparse.csr_array(X)
    matrix.indices[-1] = 10**6
    with pytest.raises(ValueError, match="damaged"):
        fastls.lstsq(matrix, y)


@pytest.mark.parametrize("types", [["f8"], ["f4", "i8"], ["f8", "?", "u1"]])
def test_a_short_frame_of_many_columns_gives_those_of_its_series(types):
    values = np.random.default_rng(0).integers(0, 2**62, (9, 40))
    frame = pd.concat([pd.Series(values[:, j]).astype(types[j % len(types)]) for j in range(40)], axis=1)
    frame.columns = ["same"] * 40
    for found, (_, wanted) in zip(as_table(frame, "X").data, frame.items(), strict=True):
        assert found.dtype == wanted.dtype and np.array_equal(found, wanted)
