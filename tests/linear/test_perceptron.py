import numpy as np
import pandas as pd
import pytest
import sklearn.linear_model
from numpy.testing import assert_allclose
from sklearn import datasets

from fastls import Perceptron


@pytest.mark.parametrize("solver", ["sgd", "batch"])
def test_separable_unscaled_classes_end_with_no_mistake(solver):
    X, y = datasets.load_wine(return_X_y=True)
    labels = np.array(["barolo", "grignolino", "barbera"])[y]
    model = Perceptron(solver=solver, random_state=0).fit(X, labels)
    assert model.score(X, labels) == 1
    assert model.loss_curve_[-1] == 0
    assert model.coef_.shape == (3, 13)


def test_an_epoch_is_that_of_its_namesake_on_standardised_columns():
    X, y = datasets.make_classification(80, 5, random_state=0)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    ours = Perceptron(shuffle=False).partial_fit(X, y)
    theirs = sklearn.linear_model.Perceptron(shuffle=False).partial_fit(X, y, [0, 1])
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-12)


def test_overlapping_classes_keep_the_best_epoch():
    X, y = datasets.make_classification(2000, 5, flip_y=0.3, random_state=0)
    w = np.arange(2000) % 3
    model = Perceptron(random_state=0).fit(X, y, w)
    assert_allclose(1 - model.score(X, y, w), min(model.loss_curve_))
    assert min(model.loss_curve_) < model.loss_curve_[-1]


def test_a_stream_may_bring_its_classes_late():
    X, y = datasets.make_blobs(300, centers=[[0, 0], [900, 0], [0, 900]], cluster_std=50, random_state=0)
    model = Perceptron(random_state=0).partial_fit(X[y == 0][:5], [0] * 5, classes=[0, 1, 2])
    for rows in np.split(np.arange(300), 10):
        model.partial_fit(X[rows], y[rows])
    assert model.score(X, y) > 0.95
    with pytest.raises(ValueError, match="7 at row 1"):
        model.partial_fit(X[:2], [0, 7])
    with pytest.raises(ValueError, match="classes must stay"):
        model.partial_fit(X[:2], [0, 1], classes=[0, 1])


@pytest.mark.parametrize(
    "y",
    [
        [0, 1, np.nan],
        np.array(["a", "b", None]),
        pd.Series(["a", "b", None], dtype="string"),
        pd.Series([True, False, None], dtype="boolean"),
        pd.Series(["a", "b", None], dtype="category"),
        np.ma.array([0, 1, 1], mask=[0, 0, 1]),
    ],
)
def test_a_missing_label_is_named(y):
    with pytest.raises(ValueError, match=r"missing value .* row 2"):
        Perceptron().fit([[0], [1], [2]], y)
