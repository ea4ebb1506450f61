"""Paths and consecutive folds read a Dask collection chunk by chunk. Loading it whole would warn."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import KFold

import fastls

MODELS = [
    fastls.RidgeCV(cv=4),
    fastls.RidgeCV(cv=3, scoring="neg_mean_squared_error", alpha_per_target=True, fit_intercept=False),
    fastls.LassoCV(alphas=6),
    fastls.ElasticNetCV(l1_ratio=[0.4, 1], alphas=5, cv=7, positive=True),
]


@pytest.fixture(autouse=True)
def synchronous():
    with dask.config.set(scheduler="synchronous"):
        yield


def table(noise=1.0):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(0, 9, 150), rng.normal(size=(150, 3))]
    return X, X @ rng.random((4, 2)) + noise * rng.normal(size=(150, 2)), rng.integers(0, 3, 150)


def assert_same_choice(found, wanted, rtol=1e-8):
    for name in ("alphas_", "cv_scores_" if isinstance(found, fastls.RidgeCV) else "mse_path_", "coef_"):
        assert_allclose(getattr(found, name), getattr(wanted, name), rtol=rtol, err_msg=name)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("chunks", [17, (0, 140, 0, 10)])
@pytest.mark.parametrize("weighted", [False, True])
def test_folds_of_chunks_are_those_in_memory(model, chunks, weighted):
    X, y, w = table()
    X[:, 0] += 1.7e9 * model.fit_intercept
    w = w if weighted else None
    found = clone(model).fit(da.from_array(X, chunks=(chunks, -1)), da.from_array(y, chunks=40), w)
    assert_same_choice(found, clone(model).fit(X, y, w))


@pytest.mark.parametrize("model", [fastls.RidgeCV(cv=KFold(3)), fastls.LassoCV(alphas=6)], ids=repr)
def test_a_level_may_be_missing_from_a_fold(model):
    X, y, _ = table()
    frame = pd.DataFrame(X).add_prefix("x").assign(shop=pd.Categorical(np.arange(150) // 40), y=y[:, 0])
    lazy, columns = dd.from_pandas(frame, npartitions=4), list(frame)[:-1]
    found = clone(model).fit(lazy[columns], lazy["y"])
    assert_same_choice(found, clone(model).fit(frame[columns], frame["y"]), 1e-6)
    assert found.result_.feature_names[-1] == "shop[3]"


@pytest.mark.filterwarnings("ignore:the best alpha lies on the edge")
def test_a_nearly_perfect_fit_does_not_cancel(isa):
    X, y, _ = table(noise=1e-8)
    for model in (
        fastls.RidgeCV([0, 1e-7], cv=3, scoring="neg_mean_squared_error"),
        fastls.LassoCV(alphas=[1e-9, 1]),
    ):
        assert_same_choice(
            clone(model).fit(da.from_array(X, chunks=(60, -1)), y), clone(model).fit(X, y), 1e-5
        )


def test_a_ridge_path_of_chunks_is_that_in_memory():
    X, y, w = table()
    found, wanted = (
        fastls.ridge_path(x, y, [0, 1, 50], fit_intercept=True, sample_weight=w)
        for x in (da.from_array(X, chunks=(17, 2)), X)
    )
    for name in ("coef", "intercept", "rss", "stderr", "n_rows"):
        assert_allclose(getattr(found, name), getattr(wanted, name), rtol=1e-10)


@pytest.mark.parametrize(
    "model",
    [
        fastls.RidgeCV(),
        fastls.RidgeCV(cv=3, scoring="neg_mean_absolute_error"),
        fastls.LassoCV(cv=KFold(3, shuffle=True, random_state=0), alphas=4),
    ],
    ids=repr,
)
def test_what_needs_all_rows_says_that_it_loads_them(model):
    X, y, _ = table()
    with pytest.warns(UserWarning, match="loads it whole"):
        found = clone(model).fit(da.from_array(X, chunks=(60, -1)), y)
    assert_same_choice(found, clone(model).fit(X, y))


def test_a_bad_cell_is_named_with_its_chunk():
    X, y, _ = table()
    X[110, 2] = np.nan
    with pytest.raises(ValueError, match=r"chunk 1 .* row 35, column 2"):
        fastls.LassoCV().fit(da.from_array(X, chunks=(75, -1)), y)
