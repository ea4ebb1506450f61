import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from fastls import Adaline, Ridge

solvers = pytest.mark.parametrize("solver", ["sgd", "batch"])


def noisy(X):
    rng = np.random.default_rng(1)
    return X, X @ (rng.normal(size=X.shape[1]) / (1e-9 + X.std(axis=0))) + rng.normal(size=len(X))


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


TABLES = {
    "diabetes": lambda: datasets.load_diabetes(return_X_y=True, scaled=False),
    "breast cancer": lambda: datasets.load_breast_cancer(return_X_y=True),
    "heavy tails": lambda: noisy(np.exp(3 * normal(2000, 8))),
    "wide": lambda: noisy(normal(15, 60)),
    "rare indicators": lambda: noisy(1.0 * (normal(300, 120) > 2)),
    "time, dummies, constant": lambda: (
        np.column_stack([1.7e9 + np.arange(90), np.tile(np.eye(3), (30, 1)), np.full(90, 0.1)]),
        normal(90),
    ),
}


@solvers
@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_default_step_reaches_the_ridge_solution(solver, name, fit_intercept):
    X, y = TABLES[name]()
    w = np.arange(len(y)) % 4
    exact = Ridge(2.0, fit_intercept=fit_intercept).fit(X, y, w)
    objective = (w @ (y - exact.predict(X)) ** 2 + 2 * exact.coef_ @ exact.coef_) / w.sum()
    for rows in (X, sparse.csr_array(X)):
        model = Adaline(2.0, solver=solver, fit_intercept=fit_intercept, random_state=0).fit(rows, y, w)
        assert np.linalg.norm(model.coef_ - exact.coef_) < 1e-7 * np.linalg.norm(exact.coef_)
        assert_allclose(model.predict(rows), exact.predict(X), atol=1e-7 * y.std())
        assert_allclose(model.loss_curve_[-1], objective, rtol=1e-8)
        assert (np.diff(model.loss_curve_) <= 0).all()


@pytest.mark.parametrize(("solver", "rate", "tolerance"), [("batch", 0.5, 1e-5), ("sgd", 0.002, 0.05)])
def test_a_fixed_step_settles_near_the_ridge_solution(solver, rate, tolerance):
    X, y = noisy(normal(500, 4) * [1, 10, 100, 1000] + 50)
    model = Adaline(100.0, solver=solver, learning_rate=rate, random_state=0).fit(X, y)
    assert_allclose(model.coef_ * X.std(axis=0), Ridge(100.0).fit(X, y).coef_ * X.std(axis=0), atol=tolerance)


def test_a_fixed_stochastic_step_is_the_widrow_hoff_rule():
    X, y = noisy(normal(40, 3))
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), y - y.mean()
    coef, bias = np.zeros(3), 0
    for i in list(range(40)) * 2:
        step = 0.05 * (y[i] - X[i] @ coef - bias)
        coef, bias = coef + step * X[i], bias + step
    model = Adaline(learning_rate=0.05, n_epochs=2, shuffle=False).fit(X, y)
    assert_allclose([*model.coef_, model.intercept_], [*coef, bias])
    assert len(model.loss_curve_) == 2


@solvers
@pytest.mark.parametrize("rate", [2.5, 100, 1e200])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_divergence_names_the_step(solver, rate, method):
    with pytest.raises(ValueError, match="learning_rate"):
        getattr(Adaline(solver=solver, learning_rate=rate, n_epochs=1), method)(*noisy(normal(50, 3)))


def test_a_step_too_small_to_arrive_warns():
    with pytest.warns(ConvergenceWarning, match="n_epochs"):
        Adaline(solver="batch", learning_rate=1e-5).fit(*noisy(normal(20, 2)))


@pytest.mark.parametrize("chunk", [1, 50, 3000])
def test_a_stream_approaches_the_ridge_solution(chunk):
    X, y = noisy(normal(3000, 3) * [1e-3, 1, 1e4] + [0, 1e6, 5])
    X[:100, 0] = 0
    model = Adaline(1e-4, random_state=0)
    for first in range(0, 3000, chunk):
        model.partial_fit(X[first : first + chunk], y[first : first + chunk])
    assert np.mean((model.predict(X) - Ridge(1e-4).fit(X, y).predict(X)) ** 2) < 0.05
    assert len(model.loss_curve_) == 3000 // chunk


@solvers
@pytest.mark.parametrize("rate", ["auto", 0.1])
def test_nothing_to_learn(solver, rate):
    model = Adaline(solver=solver, learning_rate=rate)
    assert model.fit(normal(9, 2), np.full(9, 0.1)).predict([[5, 5]]) == 0.1
    assert model.fit([[1, 2]], [3]).predict([[5, 5]]) == 3
    assert not model.fit(np.ones((9, 2)), normal(9)).coef_.any()


def test_in_a_pipeline_and_a_search():
    X = normal(60, 2)
    search = GridSearchCV(make_pipeline(PolynomialFeatures(), Adaline()), {"adaline__alpha": [100, 0]}, cv=2)
    assert search.fit(X, X[:, 0] * X[:, 1]).best_params_ == {"adaline__alpha": 0}


def test_automatic_steps_that_do_not_converge_are_an_error(monkeypatch):
    monkeypatch.setattr("fastls.linear.descent._adaline.MOST_EPOCHS", 3)
    X = np.random.default_rng(0).normal(size=(40, 20))
    with pytest.raises(ValueError, match=r"not converged.*Ridge"):
        Adaline().fit(X, X[:, 0] ** 2)
    assert len(Adaline(n_epochs=3).fit(X, X[:, 0] ** 2).loss_curve_) == 3
