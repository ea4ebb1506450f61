import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import fastls
from reference import many as reference


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X, y = reference.table("trap", rng, 200, 5)
    X[:, 0] = 1.7e9 + np.arange(200)
    with dask.config.set(scheduler="synchronous"):
        yield X, y, reference.weights(rng, 200)


def as_frame(X, partitions):
    return dd.from_pandas(pd.DataFrame(X).add_prefix("c"), npartitions=partitions)


TABLES = {
    "array": lambda X: da.from_array(X, chunks=(17, 2)),
    "empty chunks": lambda X: da.from_array(X, chunks=((0, 150, 0, 50, 0), -1)),
    "frame": lambda X: as_frame(X, 4),
    "unknown lengths": lambda X: as_frame(X, 3).to_dask_array(),
}
COLUMNS = {
    "array": lambda y: da.from_array(y, chunks=30),
    "series": lambda y: as_frame(y, 4)["c0"],
    "numpy": np.asarray,
    "pandas": lambda y: pd.Series(y, index=np.arange(len(y))[::-1]),
    "list": list,
}


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("column", COLUMNS)
def test_any_chunks_give_the_fit_in_memory(data, table, column):
    X, y, w = data
    fit = fastls.lstsq(
        TABLES[table](X), COLUMNS[column](y), fit_intercept=True, sample_weight=COLUMNS[column](w)
    )
    reference.assert_fits_its_rows(fit, X, y, fit_intercept=True, sample_weight=w)


@pytest.mark.parametrize("table", ["array", "frame"])
@pytest.mark.parametrize("model", [fastls.LinearRegression(), fastls.Ridge(3.0)], ids=repr)
def test_estimators_fit_go_on_and_predict_lazily(data, table, model):
    X, y, _ = data
    Y, lazy = np.c_[y, y**2], TABLES[table]
    expected = model.fit(X, Y).predict(X)
    model.fit(lazy(X[:100]), lazy(Y[:100])).partial_fit(lazy(X[100:]), Y[100:])
    predicted = model.predict(lazy(X))
    assert isinstance(predicted, da.Array)
    np.testing.assert_allclose(predicted.compute(), expected, atol=1e-7)
    assert model.score(TABLES["array"](X), Y) == pytest.approx(model.score(X, Y))
    assert hasattr(model, "feature_names_in_") == (table == "frame")
    with pytest.raises(ValueError, match="feature"):
        model.predict(lazy(X[:, :4]))


def test_columns_of_one_frame_are_computed_once(data):
    X, y, _ = data
    loaded = []

    def load(rows):
        loaded.append(len(rows))
        return pd.DataFrame(np.c_[X[rows], y[rows]], columns=list("abcdey"))

    frame = dd.from_map(load, np.split(np.arange(200), 4), meta=load([]))
    kept = frame[frame.b > 0]
    fit = fastls.ridge(kept[list("abcde")], kept.y, 2.0)
    assert (sum(loaded), fit.feature_names) == (200, tuple("abcde"))
    reference.assert_fits_its_rows(fit, X[X[:, 1] > 0], y[X[:, 1] > 0], 2.0)


@pytest.mark.parametrize("method", ["disk", "tasks"])
@pytest.mark.parametrize(
    "apart",
    [
        lambda G: (G[["c1"]], G.y.values),
        lambda G: (G[["c1"]], G.y.compute()),
        lambda G: (G[["c1"]].to_dask_array(lengths=True), G.y.to_dask_array(lengths=True)),
        lambda G: (G[["c1"]].persist(), G.y),
    ],
)
def test_rows_that_a_shuffle_may_have_put_out_of_step_are_refused(data, method, apart):
    left = as_frame(data[0], 4)
    G = left.merge(left[["c0"]].assign(y=3 * left.c1), on="c0", shuffle_method=method)
    with pytest.raises(ValueError, match="X and y do not come from the same shuffle"):
        fastls.lstsq(*apart(G))
    assert fastls.lstsq(G[["c1"]], G.y, sample_weight=G.y**2).coef == pytest.approx([3])
    assert fastls.lstsq(*apart(G.persist())).coef == pytest.approx([3])


def test_bad_input_is_named(data):
    X, y, _ = data
    with pytest.raises(ValueError, match="X has 200 rows but y has 199"):
        fastls.lstsq(TABLES["array"](X), da.from_array(y[1:], chunks=17))
    with pytest.raises(ValueError, match=r"in chunk \d .* X has 50 rows but y has 20"):
        fastls.lstsq(as_frame(X, 4), as_frame(y[:80], 4))
    X[40, 1] = np.nan
    with pytest.raises(ValueError, match=r"chunk 2 \(from row 34 on\).* at row 6, column 1"):
        fastls.lstsq(TABLES["array"](X), y)
    with pytest.raises(ValueError, match="alpha"):
        fastls.ridge(TABLES["array"](X), y, -1)


def test_a_cluster_that_loses_a_worker_gives_the_same_answer(tmp_path, cluster):
    X, y = reference.table("timestamps", np.random.default_rng(0), 2000, 4)
    table = da.from_array(np.c_[X, y], chunks=(100, -1))
    with dask.config.set(scheduler="synchronous"):
        expected = fastls.lstsq(table[:, :-1], table[:, -1], fit_intercept=True)
    killed = tmp_path / "killed"

    def kill_once(block, block_id=None):
        if block_id[0] == 10 and not killed.exists():
            killed.touch()
            os._exit(1)
        return block

    table = table.map_blocks(kill_once, meta=table)
    with cluster(2, 1):
        fit = fastls.lstsq(table[:, :-1], table[:, -1], fit_intercept=True)
    assert killed.exists()
    reference.assert_same_bits(fit, expected)
    reference.assert_fits_its_rows(fit, X, y, fit_intercept=True)


def test_an_effective_dof_gives_the_alpha_that_it_gives_in_memory(data):
    X, y, w = data
    chunked, whole = (fastls.Ridge(effective_dof=2.5).fit(x, y, w) for x in (TABLES["array"](X), X))
    assert chunked.result_.effective_dof == pytest.approx(2.5)
    assert chunked.alpha_ == pytest.approx(whole.alpha_)
    assert chunked.coef_ == pytest.approx(whole.coef_)


def test_a_summary_counts_the_rows_that_chunks_dropped(data):
    X, y, _ = data
    X[[3, 70, 150], 1] = np.nan
    keys = np.where(np.arange(200) == 9, np.nan, np.arange(200) % 7)
    chunked, whole = (
        fastls.lstsq(x, y, fit_intercept=True, missing="drop", cluster=keys) for x in (TABLES["array"](X), X)
    )
    assert "4 row(s) with a missing value dropped" in repr(chunked.summary())
    assert chunked.stderr == pytest.approx(
        whole.stderr, rel=1e-6, nan_ok=True
    )  # Three columns are collinear.


@pytest.mark.parametrize("table", TABLES)
def test_a_call_that_needs_all_rows_says_that_it_loads_them(data, table):
    X, y, _ = data
    with pytest.warns(UserWarning, match="X is a Dask collection.*loads it whole"):
        fits = fastls.rolling(TABLES[table](X), y, 20)
    np.testing.assert_array_equal(fits.coef, fastls.rolling(X, y, 20).coef)


def test_a_collection_is_not_loaded_if_it_cannot_fit_or_may_be_out_of_step(data):
    with pytest.raises(MemoryError, match="loading the Dask collection X"):
        fastls.rolling(da.zeros((10**12, 5), chunks=(10**11, 5)), data[1], 20)
    left = as_frame(data[0], 4)
    merged = left.merge(left[["c0"]].assign(y=3 * left.c1), on="c0")
    with pytest.raises(ValueError, match="persist"):
        fastls.rolling(merged[["c1"]], merged.y, 20)
