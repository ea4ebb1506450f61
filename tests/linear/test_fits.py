import pickle

import numpy as np
import pandas as pd
import pytest

import fastls
from alike import assert_alike
from reference import many as reference


@pytest.fixture
def data():
    X, y = reference.table("plain", np.random.default_rng(0), 60, 2)
    return pd.DataFrame(X, columns=["rank", "price"]), pd.DataFrame({"u": y, "v": y**2}), ["b", "a", "c"] * 20


@pytest.mark.parametrize("targets", ["u", ["u"], ["u", "v"]])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_each_field_is_that_of_one_fit_with_a_leading_axis(data, targets, fit_intercept):
    X, Y, keys = data
    fits = fastls.grouped(X, Y[targets], keys, alpha=0.5, fit_intercept=fit_intercept)
    single = fastls.ridge(X[1::3], Y[targets][1::3], 0.5, fit_intercept=fit_intercept)
    assert isinstance(fits[0], fastls.Fit)
    for name in reference.FIELDS:
        for found in (getattr(fits, name)[0], getattr(fits[-3], name)):
            assert_alike(found, getattr(single, name), rtol=1e-10)
    assert_alike(fits.predict(X)[0], single.predict(X))


def test_predictions_hold_the_columns_and_are_nan_for_absent_fits(data):
    X, Y, _ = data
    fits = fastls.rolling(X, Y["u"], 10)
    assert np.isnan(fits.predict(X[:2])).all(axis=1).tolist() == [True] * 9 + [False] * 51
    for model in (fits, fits[-1]):
        with pytest.raises(ValueError, match="price stands where rank was"):
            model.predict(X[["price", "rank"]])


@pytest.mark.parametrize("backend", [None, "polars"])
def test_to_frame(data, backend):
    fits = fastls.grouped(*data, fit_intercept=True)
    frame = fits.to_frame(backend)
    assert type(frame).__module__.startswith(backend or "pandas")
    assert " ".join(frame.columns) == (
        "group target rank_ price intercept rank_stderr price_stderr intercept_stderr "
        "rank effective_dof n_rows rss"
    )
    assert (list(frame["group"]), list(frame["target"])) == (list("aabbcc"), list("uvuvuv"))
    assert (frame["price"][3], frame["rank_stderr"][4]) == (fits.coef[1, 1, 1], fits.stderr[2, 0, 0])


def test_slices_and_pickles_keep_everything(data):
    fits = fastls.grouped(*data)
    assert fits.stderr.shape == (3, 2, 2)
    part = pickle.loads(pickle.dumps(fits))[1:]
    assert (len(part), part.groups.tolist(), len(fits[:0].to_frame())) == (2, ["b", "c"], 0)
    reference.assert_same_bits(part[1], fits[2])
    np.testing.assert_array_equal(part.stderr, fits.stderr[1:])


def test_a_bad_index_is_explained(data):
    fits = fastls.grouped(*data)
    with pytest.raises(TypeError, match="finds a fit by its key"):
        fits["a"]
    with pytest.raises(IndexError, match="there are 3 fits"):
        fits[3]
