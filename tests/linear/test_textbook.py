import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastls


def test_collinearity():
    X, y = np.c_[np.ones(3), [-0.2, 0.2, 1], [-0.1996, 0.1993, 1.0017]], [0.49, 0.64, 1.39]
    assert_allclose(fastls.lstsq(X[:, :2], y).coef, [0.5811, 0.7768], atol=5e-5)
    path = fastls.ridge_path(X, y, [0, 0.01])
    assert path.coef[0, 0] == pytest.approx(0.5797, abs=5e-5)
    assert_allclose(path.coef[0, 1:], [-97.182, 97.826], atol=5e-4)
    assert_allclose(path.coef[1], [0.5800, 0.3793, 0.3945], atol=5e-5)


def test_prostate_cancer(reference_data):
    table = pd.read_csv(reference_data / "prostate.csv")
    table.loc[31, "lweight"] = 6.10758
    X, y, train = table.iloc[:, :8], table["lpsa"], table["train"] == "T"
    X = (X - X.mean()) / X.std()
    models = fastls.LinearRegression(), fastls.BestSubset(2), fastls.Ridge(effective_dof=4.16)
    errors = [
        np.mean((model.fit(X[train], y[train]).predict(X[~train]) - y[~train]) ** 2) for model in models
    ]
    assert_allclose(errors, [0.58633, 0.57368, 0.54140], atol=5e-6)
    assert list(X.columns[models[1].support_]) == ["lcavol", "lweight"]
    assert models[2].alpha_ == pytest.approx(38.40, abs=5e-3)
