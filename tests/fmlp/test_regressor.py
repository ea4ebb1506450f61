import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import datasets
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from fastls import FMLPRegressor, Ridge


def small(**options):
    return FMLPRegressor(
        **{"hidden_layer_sizes": 4, "n_factors": 2, "n_members": 8, "random_state": 0} | options
    )


def table(n=60):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 9, (n, 4)) * (rng.random((n, 4)) < [1, 0.8, 0.2, 0])
    return X, X[:, 0] * X[:, 1] + X[:, 2]


def test_scikit_learn_checks():
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    check_estimator(
        small(), expected_failed_checks=dict.fromkeys(names, "rows are drawn at random"), on_skip=None
    )
    check_dataframe_column_names_consistency("FMLPRegressor", small())


def test_defaults_learn_an_unscaled_curved_table_and_doubt_far_from_it():
    X, y = datasets.make_friedman2(600, random_state=0)
    X, y = X + 1.7e9, 1e-6 * y + 3
    model = FMLPRegressor(random_state=0).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.99
    near, far = (model.predict(rows, return_std=True)[1] for rows in (X, X + 5 * X.std(axis=0)))
    assert far.mean() > 3 * near.mean() > 0
    assert np.isfinite(model.predict(np.full((1, 4), 1e300))).all()


def test_defaults_do_not_overfit_a_small_noisy_table():
    X, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    ours, ridge = (
        m.fit(X[:300], y[:300]).score(X[300:], y[300:]) for m in (FMLPRegressor(random_state=0), Ridge())
    )
    assert ours > ridge - 0.05


def test_a_search_finds_that_factors_help_with_pairs_of_categories():
    rng = np.random.default_rng(0)
    pairs, (u, v) = rng.integers(0, 30, (900, 2)), rng.normal(size=(2, 30))
    pipeline = make_pipeline(OneHotEncoder(), small())
    search = GridSearchCV(
        pipeline,
        {"fmlpregressor__n_factors": [0, 2]},
        cv=[(np.arange(700), np.arange(700, 900))],
        refit=False,
    )
    plain, factorized = search.fit(pairs, u[pairs[:, 0]] * v[pairs[:, 1]]).cv_results_["mean_test_score"]
    assert factorized > max(plain, 0.9)


def test_every_form_thread_count_and_pickle_gives_the_same_model(isa, on_threads):
    X, y = table()
    model = small(n_members=11)
    first, *others = on_threads(lambda: model.fit(X, y).predict(X, return_std=True))
    stored = pickle.dumps(model)
    assert not any(name in stored for name in (b"avx", b"baseline"))
    for other in (*others, pickle.loads(stored).predict(X, return_std=True)):
        assert_array_equal(other, first)
    for form in (sparse.csc_array, pd.DataFrame, np.uint8):
        assert_allclose(model.fit(form(X), y).predict(form(X), return_std=True), first, atol=1e-3)


def test_weights_steer_the_fit_and_zero_weights_do_not_count():
    X, y, w = np.zeros((90, 1)), np.tile([0, 1, 1e100], 30), np.tile([1, 3, 0], 30)
    assert_allclose(small().fit(X, y, w).predict([[0]]), 0.75, atol=0.05)


def test_a_stream_is_learned_and_resumes_from_a_pickle():
    X, y = table(4000)
    model = FMLPRegressor(random_state=0).partial_fit(X[:1], y[:1])
    for rows in np.split(np.arange(4000), 20):
        twin = pickle.loads(pickle.dumps(model))
        model.partial_fit(X[rows], y[rows])
    assert model.score(X, y) > 0.98
    assert_array_equal(twin.partial_fit(X[rows], y[rows]).predict(X), model.predict(X))
    with pytest.raises(ValueError, match="n_factors"):
        model.set_params(n_factors=1).partial_fit(X, y)


@pytest.mark.parametrize("n", [1, 2, 40])
def test_a_constant_target(n):
    mean, spread = (
        small(n_members=1).fit(table(n)[0], np.full(n, 0.1)).predict([[1, 2, 3, 4]], return_std=True)
    )
    assert (mean, spread) == (0.1, 0)


@pytest.mark.parametrize(
    ("options", "cell", "error", "message"),
    [
        ({}, np.inf, ValueError, "infinity at row 3, column 1"),
        ({"hidden_layer_sizes": ()}, 1, ValueError, "hidden_layer_sizes"),
        ({"hidden_layer_sizes": (4, 0.5)}, 1, TypeError, "hidden_layer_sizes"),
        ({"n_factors": -1}, 1, ValueError, "n_factors"),
        ({"n_members": 0}, 1, ValueError, "n_members"),
        ({"hidden_layer_sizes": (10**7, 10**7)}, 1, MemoryError, "weights"),
        ({"n_members": 10**15}, 1, MemoryError, "weights"),
    ],
)
def test_a_refused_fit_names_the_cause_and_changes_nothing(options, cell, error, message):
    X, y = table(10)
    model = small().fit(X, y).set_params(**options)
    before = pickle.dumps(model)
    X = X.astype(float)
    X[3, 1] = cell
    with pytest.raises(error, match=message):
        model.fit(X, y)
    assert pickle.dumps(model) == before


def polars_frame(frame):
    import polars  # Only here, since it crashes under TSan, which runs this file's other tests.

    return polars.from_pandas(frame)


@pytest.mark.parametrize("form", [pd.DataFrame, polars_frame])
def test_levels_and_missing_values_are_inputs(form):
    rng = np.random.default_rng(0)
    codes, x = rng.integers(-1, 4, 900), np.where(rng.random(900) < 0.2, np.nan, rng.normal(1e3, 1, 900))
    X = pd.DataFrame({"g": pd.Categorical.from_codes(codes, list("dcba")), "x": x, "z": rng.normal(size=900)})
    y = np.where(np.isnan(x), 3, (x - 1e3) * (codes % 2 - 0.5)) + 2 * (codes < 0)
    model = pickle.loads(
        pickle.dumps(FMLPRegressor(8, n_members=8, random_state=0).fit(form(X[:700]), y[:700]))
    )
    assert model.score(form(X[700:]), y[700:]) > 0.97
    assert model.feature_names_in_.tolist() == ["g", "x", "z"]
    reordered = X.assign(g=X.g.cat.reorder_categories(list("abcd")))
    assert_array_equal(model.predict(reordered[:3]), model.predict(X)[:3])
    assert_allclose(model.predict(X.assign(z=np.nan)), model.predict(X.assign(z=X.z[:700].mean())), atol=1e-5)
    assert model.partial_fit(X[:50], y[:50]).score(X, y) > 0.95


def test_missing_values_mean_the_same_in_every_form():
    X, y = table()
    X = np.where(X == 3, np.nan, X)
    first, *others = (
        small().fit(form(X), y).predict(form(X)) for form in (np.array, sparse.csc_array, pd.DataFrame)
    )
    assert_allclose(others, [first] * 2, atol=1e-3)
