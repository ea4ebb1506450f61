import numpy as np
import pandas as pd
import pytest
import sklearn.linear_model
from numpy.testing import assert_allclose
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import fastls


@parametrize_with_checks([fastls.LinearRegression(), fastls.Ridge()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
@pytest.mark.parametrize("y_shape", [(40,), (40, 3)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_agrees_with_its_namesake(name, y_shape, fit_intercept):
    rng = np.random.default_rng(0)
    X, y, w = rng.random((40, 5)), rng.random(y_shape), rng.random(40)
    ours, theirs = (
        getattr(library, name)(fit_intercept=fit_intercept).fit(X, y, w)
        for library in (fastls, sklearn.linear_model)
    )
    assert_allclose(ours.coef_, theirs.coef_)
    assert_allclose(ours.intercept_, theirs.intercept_)
    assert_allclose(ours.predict(X), theirs.predict(X))


def test_column_names_are_held():
    check_dataframe_column_names_consistency("Ridge", fastls.Ridge())
    frame = pd.DataFrame({"a": [1, 2, 4], "b": [3, 1, 2]})
    for model in (fastls.Ridge().fit(frame, [1, 2, 3]), fastls.lstsq(frame, [1, 2, 3])):
        with pytest.raises(ValueError, match="b stands where a was"):
            model.predict(frame[["b", "a"]])


def test_a_failed_fit_leaves_the_model_as_it_was():
    model = fastls.Ridge().fit([[1], [2]], [1, 2])
    before = dict(vars(model))
    with pytest.raises(ValueError, match="row 1, column 1"):
        model.fit([[1, 2], [3, np.nan]], [1, 2])
    assert vars(model) == before


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Ridge", {"solver": "sag", "tol": 0.1, "max_iter": 1, "copy_X": False, "random_state": 0}),
        ("LinearRegression", {"tol": 0.1, "copy_X": False, "n_jobs": -1}),
    ],
)
def test_the_solver_options_of_scikit_learn_change_nothing(name, options):
    from sklearn import linear_model

    ours = getattr(fastls, name)
    assert getattr(linear_model, name)().get_params().keys() <= ours().get_params().keys()
    X, y = np.vander(np.arange(9.0), 3), np.arange(9.0) ** 3
    assert np.array_equal(ours(**options).fit(X, y).coef_, ours().fit(X, y).coef_)
