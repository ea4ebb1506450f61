"""An unseen level is NaN in a `Fit` and the rows' mean effect in an estimator, or zero under a penalty."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastls


def rows(n_levels):
    rng, count = np.random.default_rng(0), 3 * n_levels + 50
    X = pd.DataFrame({"x": rng.normal(size=count), "g": pd.Categorical(np.arange(count) % n_levels)})
    return X, rng.normal(size=count) + X.g.cat.codes.to_numpy() % 3, rng.uniform(0.5, 2, count)


NEW = pd.DataFrame({"x": [0.0, 0.0], "g": pd.Categorical([-1, 1])})


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_a_fit_has_no_estimate(fit_intercept):
    X, y, _ = rows(4)
    fit = fastls.lstsq(X, y, fit_intercept=fit_intercept)
    for ask in fit.predict, lambda X: fit.residuals(X, [0, 0]), lambda X: fit.interval(X)[0]:
        with pytest.warns(UserWarning, match="did not see .-1., whose rows get NaN"):
            assert np.isnan(ask(NEW)).tolist() == [True, False]
    penalised = fastls.ridge(X, y, 1.0, fit_intercept=fit_intercept)
    with pytest.warns(UserWarning, match="no effect"):
        assert penalised.predict(NEW)[0] == penalised.intercept


@pytest.mark.parametrize("n_levels", [4, 3000])
@pytest.mark.parametrize(
    "model", [fastls.LinearRegression(), fastls.Ridge(0, fit_intercept=False), fastls.Lasso(0)]
)
def test_an_estimator_gives_the_mean_effect(model, n_levels):
    X, y, weights = rows(n_levels)
    wanted = np.average(model.fit(X, y, weights).predict(X.assign(x=0.0)), weights=weights)
    with pytest.warns(UserWarning, match="mean effect"):
        assert_allclose(model.predict(NEW)[0], wanted)


def test_chunks_and_a_lazy_prediction_give_the_same():
    import dask.dataframe as dd

    X, y, _ = rows(4)
    model = fastls.LinearRegression().partial_fit(X[:30], y[:30]).partial_fit(X[30:], y[30:])
    with pytest.warns(UserWarning, match="mean effect"):
        found = model.predict(dd.from_pandas(NEW, 1)).compute(scheduler="sync")
    assert_allclose(found[0], model.predict(X.assign(x=0.0)).mean())
