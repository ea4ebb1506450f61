"""Whatever a row of weight zero holds is ignored, by every model that takes weights."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import fastls

N = 60


def estimator(name, **options):
    return lambda X, y, w: getattr(fastls, name)(**options).fit(X, y, sample_weight=w).coef_


MODELS = {
    "lstsq": lambda X, y, w: fastls.lstsq(X, y, sample_weight=w, cov="HC3").stderr,
    "drop": lambda X, y, w: fastls.lstsq(X, y, sample_weight=w, missing="drop").coef,
    "absorb": lambda X, y, w: fastls.lstsq(X, y, sample_weight=w, absorb=np.arange(N) % 5).coef,
    "ridge_path": lambda X, y, w: fastls.ridge_path(X, y, [0.1, 1], sample_weight=w).coef,
    "grouped": lambda X, y, w: fastls.grouped(X, y, np.arange(N) % 2, sample_weight=w).coef,
    "rolling": lambda X, y, w: fastls.rolling(X, y, 20, sample_weight=w).coef,
    "Moments": lambda X, y, w: fastls.Moments().update(X, y, w).solve().coef,
    "RidgeCV": estimator("RidgeCV"),
    "Lasso": estimator("Lasso", alpha=0.1),
    "Adaline": estimator("Adaline", random_state=0),
    "FMLP": lambda X, y, w: (
        fastls.FMLPRegressor(random_state=0).partial_fit(X, y, sample_weight=w).predict(np.eye(3))
    ),
}


def rows(cell):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(N, 3)), rng.random(N)
    y = X.sum(axis=1) + rng.normal(size=N)
    weights[[0, 17, 40]] = 0
    X[0, 1] = X[17, 2] = y[40] = cell
    return X, y, weights


@pytest.mark.parametrize("cell", [np.inf, np.nan])
@pytest.mark.parametrize("name", MODELS)
def test_every_model_ignores_the_cell(name, cell):
    assert_allclose(MODELS[name](*rows(cell)), MODELS[name](*rows(0)), rtol=1e-10)


@pytest.mark.parametrize("form", [np.float32, pd.DataFrame, scipy.sparse.csr_array])
def test_any_storage_is_left_unchanged_and_other_rows_are_still_checked(form):
    X, y, weights = rows(-np.inf)
    given, clean = form(X), form(rows(0)[0])
    assert_allclose(*(fastls.lstsq(each, y, sample_weight=weights).coef for each in (given, clean)))
    weights[17] = 1
    with pytest.raises(ValueError, match="infinity at row 17, column 2"):
        fastls.lstsq(given, y, sample_weight=weights)


def test_a_missing_level_is_ignored():
    _, y, weights = rows(0)
    levels = pd.Series(np.arange(N) % 3, dtype="category")
    fits = [fastls.lstsq(each, y, sample_weight=weights) for each in (levels, levels.mask(weights == 0))]
    assert_allclose(fits[0].coef, fits[1].coef)
