"""The public face of the lasso, the elastic net and non-negative fits."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.linear_model
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit, cross_validate
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastls
from alike import assert_alike
from fastls import _native

TIGHT = {"tol": 1e-13, "max_iter": 10**6}
MODELS = [
    fastls.Lasso(0.05),
    fastls.ElasticNet(0.05, positive=True),
    fastls.LinearRegression(positive=True),
    fastls.Ridge(3.0, positive=True),
]
VALIDATED = [fastls.LassoCV(alphas=8), fastls.ElasticNetCV(l1_ratio=[0.3, 1], alphas=8)]


def table(n=60, p=6, k=None):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) + 2
    y = X[:, :4] @ rng.normal(size=(4, k or 1)) + rng.normal(size=(n, k or 1))
    return X, y if k else y[:, 0], rng.random(n)


def with_levels(n=300, levels=4):
    X, y, _ = table(n)
    codes = np.random.default_rng(1).permutation(n) % levels
    frame = pd.DataFrame(X[:, :2], columns=["a", "b"]).assign(shop=pd.Categorical(codes))
    return frame, y + codes % 3


@parametrize_with_checks(
    [
        fastls.Lasso(),
        fastls.ElasticNet(),
        fastls.LassoCV(),
        fastls.ElasticNetCV(),
        fastls.Ridge(positive=True),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["Lasso", "ElasticNet"])
@pytest.mark.parametrize("shape", [(60, 6, None), (60, 6, 1), (60, 6, 3), (20, 40, None), (20, 40, 2)])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"positive": True}])
def test_a_fit_is_that_of_its_namesake(name, shape, options):
    X, y, w = table(*shape)
    ours = getattr(fastls, name)(0.1, **options).fit(X, y, w)
    theirs = getattr(sklearn.linear_model, name)(0.1, **options, **TIGHT).fit(X, y, w)
    assert_alike(ours.coef_, theirs.coef_, atol=1e-8)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-7)
    assert_alike(ours.predict(X), theirs.predict(X), atol=1e-7)
    assert_allclose(ours.sparse_coef_.toarray(), theirs.sparse_coef_.toarray(), atol=1e-8)
    assert np.shape(ours.dual_gap_) == np.shape(ours.n_iter_) == np.shape(theirs.dual_gap_)
    assert np.max(ours.dual_gap_) < 1e-11


@pytest.mark.parametrize(
    "cv",
    [None, KFold(3, shuffle=True, random_state=0), ShuffleSplit(2, random_state=0), TimeSeriesSplit(4), 25],
)
@pytest.mark.parametrize("shape", [(60, 6), (25, 40), (30, 28)])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LassoCV", {"eps": 0.02}),
        ("LassoCV", {"alphas": [0.1, 3, 0.5], "fit_intercept": False}),
        ("ElasticNetCV", {"l1_ratio": [0.2, 0.9], "eps": 0.05}),
        ("ElasticNetCV", {"l1_ratio": [0.2, 0.9], "alphas": [0.1, 3, 0.5], "positive": True}),
    ],
)
def test_cross_validation_is_that_of_its_namesake(cv, shape, name, options):
    X, y, w = table(*shape)
    ours = getattr(fastls, name)(cv=cv, **options).fit(X, y, w)
    theirs = getattr(sklearn.linear_model, name)(cv=cv, **options, **TIGHT).fit(X, y, w)
    for attribute in ["alphas_", "alpha_", "mse_path_", "coef_", "intercept_"] + ["l1_ratio_"] * (
        "Net" in name
    ):
        found, wanted = getattr(ours, attribute), getattr(theirs, attribute)
        assert np.shape(found) == np.shape(wanted)
        assert_allclose(found, wanted, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("noise", [1, 1e-7])
def test_held_out_errors_survive_offsets_and_a_nearly_perfect_fit(isa, noise):
    rng = np.random.default_rng(0)
    X = np.c_[1.7e9 + rng.integers(0, 10**5, 3000), rng.normal(size=(3000, 11))]
    y = np.c_[X[:, 0] - 1.7e9, X[:, 1:3]] @ rng.normal(size=(3, 2)) * 1e-3 + noise * rng.normal(
        size=(3000, 2)
    )
    model = fastls.LassoCV(alphas=4, eps=1e-14, cv=3).fit(X, y)
    X[:, 0] -= 1.7e9
    for fold, (train, test) in enumerate(KFold(3).split(X)):
        path = fastls.elastic_net_path(X[train], y[train], model.alphas_, fit_intercept=True)
        assert_allclose(model.mse_path_[:, fold], ((path.predict(X[test]) - y[test]) ** 2).mean((1, 2)), 1e-6)


def test_groups_reach_the_splitter():
    (X, y, _), groups = table(), np.arange(60) % 6
    listed = fastls.LassoCV(cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y)
    assert_array_equal(fastls.LassoCV(cv=GroupKFold(3)).fit(X, y, groups=groups).mse_path_, listed.mse_path_)
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_validate(fastls.LassoCV(cv=GroupKFold(3)), X, y, params={"groups": groups})
    assert scores["test_score"].min() > 0


@pytest.mark.parametrize("shape", [(60, 6, 2), (20, 40, 2)])
def test_a_path_keeps_the_order_given_and_equals_its_fits(shape):
    X, y, w = table(*shape)
    alphas = [0.1, 5, 0.01, 0.1, 1e300]
    path = fastls.elastic_net_path(X, y, alphas, sample_weight=w, fit_intercept=True)
    assert_array_equal(path.effective_dof, np.count_nonzero(path.coef, axis=1))
    for alpha, fit in zip(alphas, pickle.loads(pickle.dumps(path)), strict=True):
        single = fastls.Lasso(alpha).fit(X, y, w)
        assert_allclose(fit.coef, single.coef_.T, atol=1e-11)
        assert_allclose(fit.r2.mean(), single.score(X, y, w), atol=1e-11)
        assert repr(fit.summary()).split("\n")[0] == repr(single.summary()).split("\n")[0]
    assert_allclose(fastls.Lasso([0.01, 5]).fit(X, y, w).coef_, [path.coef[2, :, 0], path.coef[1, :, 1]])


@pytest.mark.parametrize("l1_ratio", [1, 0.3])
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("shape", [(60, 6), (20, 40)])
def test_the_grid_starts_where_the_first_feature_is_about_to_enter(l1_ratio, positive, shape):
    X, y, _ = table(*shape)
    X[:, 0] *= -1
    path = fastls.elastic_net_path(X, y, 2, eps=1 - 1e-8, l1_ratio=l1_ratio, positive=positive)
    assert np.count_nonzero(path.coef, axis=1).tolist() == [0, 1]


def test_without_one_of_its_penalties_it_is_ridge():
    X, y, _ = table()
    assert_allclose(fastls.Lasso(0).fit(X, y).coef_, fastls.LinearRegression().fit(X, y).coef_, rtol=1e-12)
    assert_allclose(
        fastls.ElasticNet(0.5, l1_ratio=0).fit(X, y).coef_, fastls.Ridge(30).fit(X, y).coef_, 1e-12
    )


@pytest.mark.parametrize("model", MODELS + VALIDATED)
@pytest.mark.parametrize("size", [(300, 4), (2400, 2100)])
def test_levels_and_sparse_columns_are_their_dummies(model, size):
    frame, y = with_levels(*size)
    dummies = pd.get_dummies(frame, drop_first=isinstance(model, fastls.LinearRegression), dtype=float)
    matrix = scipy.sparse.csc_array(dummies)
    on_levels, on_sparse = clone(model).fit(frame, y), clone(model).fit(matrix, y)
    assert on_levels.result_.feature_names[-1] == f"shop[{size[1] - 1}]"
    assert_allclose(on_levels.predict(frame), on_sparse.predict(matrix), atol=1e-6)
    if size[1] < 10:
        assert_allclose(on_levels.coef_, clone(model).fit(dummies, y).coef_, atol=1e-10)


@pytest.mark.parametrize("model", MODELS)
def test_dask_gives_the_same_fit(model):
    frame, y = with_levels()
    parts = dd.from_pandas(frame.assign(y=y), npartitions=3)
    with dask.config.set(scheduler="synchronous"):
        found = clone(model).fit(parts[list(frame)], parts["y"])
        path = fastls.elastic_net_path(parts[list(frame)], parts["y"], 5, l1_ratio=0.5)
    assert_allclose(found.coef_, clone(model).fit(frame, y).coef_, atol=1e-11)
    assert_allclose(path.coef, fastls.elastic_net_path(frame, y, 5, l1_ratio=0.5).coef, atol=1e-11)


@pytest.mark.parametrize("model", MODELS[2:])
@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_a_non_negative_fit_takes_more_rows(model, first):
    frame, y = with_levels()
    streamed = getattr(clone(model), first)(frame[:100], y[:100])
    streamed = pickle.loads(pickle.dumps(streamed)).partial_fit(frame[100:], y[100:])
    assert_allclose(streamed.coef_, clone(model).fit(frame, y).coef_, atol=1e-11)


def test_a_summary_lists_what_was_kept_and_says_why_it_has_no_errors():
    X, y, _ = table(k=2)
    X = pd.DataFrame(X, columns=["<a>", *"bcdef"])
    model = fastls.Lasso(0.4).fit(X, y)
    summary, kept = model.summary(), model.coef_ != 0
    assert summary.names == ("intercept", *X.columns[kept.any(axis=0)]) and not kept.all()
    assert summary.to_frame().stderr.isna().all() and "<a>" not in summary._repr_html_()
    *tables, note = repr(summary).replace("\nNo", "\n\nNo").split("\n\n")
    assert note.startswith("No standard errors")
    for text, own in zip(tables, kept, strict=True):
        assert f"{own.sum()} of 6 features kept" in text
        assert [line.split()[0] for line in text.split("\n")[4:]] == list(X.columns[own])
    fit = fastls.lstsq(X.mask(X > 6), y[:, 0], positive=True, missing="drop")
    assert "Non-negative least squares" in repr(fit.summary()) and "missing" in repr(fit.summary())
    for ask in (lambda: fit.stderr, lambda: fit.cov, lambda: fit.interval(X), lambda: model.result_.stderr):
        with pytest.raises(ValueError, match="no standard errors"):
            ask()


@pytest.mark.parametrize("model", [*MODELS, *VALIDATED, fastls.RidgeCV(cv=3)])
@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("p", [6, 2100])
def test_a_bad_cell_is_named(model, storage, p):
    X, y, w = table(20, p)
    X[7, 3] = np.nan
    with pytest.raises(ValueError, match="row 7, column 3"):
        clone(model).fit(storage(X), y, w)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (fastls.ElasticNet(l1_ratio=1.5).fit, "between 0 and 1"),
        (fastls.Lasso(-1).fit, "at least 0"),
        (fastls.Lasso([1, 2]).fit, "2 values for 1 target"),
        (fastls.Lasso(positive="yes").fit, "True or False"),
        (fastls.LassoCV(eps=0).fit, "above 0"),
        (fastls.LassoCV(alphas=0).fit, "at least 1"),
        (fastls.ElasticNetCV(l1_ratio=[0, 1]).fit, "give a list of alphas"),
        (fastls.ElasticNetCV(l1_ratio=[]).fit, "list of some"),
        (fastls.Ridge(effective_dof=2, positive=True).fit, "give alpha"),
        (lambda X, y: fastls.lstsq(X, y, positive=True, cov="HC1"), "no standard errors"),
        (
            lambda X, y: fastls.Ridge(positive=True).fit(X, y).predict(X, return_std=True),
            "no standard errors",
        ),
    ],
)
def test_a_bad_option_is_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(*table()[:2])


@pytest.mark.parametrize("model", [fastls.LassoCV(), fastls.ElasticNetCV(l1_ratio=[0.5, 1], alphas=30)])
@pytest.mark.parametrize(("unit", "extra"), [(2e4, 0), (1e9, 0), (2e4, 120)])
@pytest.mark.parametrize("seed", range(3))
def test_the_grid_goes_on_for_a_column_of_small_units(model, unit, extra, seed):
    rng = np.random.default_rng(seed)
    X = np.c_[unit * (2.5 + rng.normal(size=100)), rng.random(100), 0.1 * rng.random((100, extra))]
    y = X[:, 0] / unit + 3 * X[:, 1] + 0.1 * rng.normal(size=100)
    fitted = clone(model).fit(X, y)
    assert fitted.score(X, y) > 0.98
    assert fitted.mse_path_.shape[-2] == fitted.alphas_.shape[-1] > model.alphas
    assert clone(model).set_params(eps=2e-3).fit(X, y).alphas_.shape[-1] == model.alphas


def test_the_grid_is_scikit_learns_where_going_on_gains_nothing():
    X, y, _ = table(p=12)
    X[:, -1] *= 1e-6
    assert_allclose(fastls.LassoCV().fit(X, y).alphas_, sklearn.linear_model.LassoCV().fit(X, y).alphas_)
    assert len(fastls.LassoCV().fit(X, X[:, 0]).alphas_) < 300


@pytest.mark.parametrize("name", ["Lasso", "ElasticNet", "LassoCV", "ElasticNetCV", "RidgeCV"])
def test_scikit_learns_solver_options_are_taken_and_change_nothing(name):
    X, y, _ = table()
    ours, theirs = getattr(fastls, name), getattr(sklearn.linear_model, name)
    assert theirs().get_params().keys() - ours().get_params().keys() <= {"store_cv_results", "n_alphas"}
    options = {"tol": 1.0, "max_iter": 1, "selection": "random", "n_jobs": -1, "gcv_mode": "svd"}
    model = clone(ours(**{key: value for key, value in options.items() if key in ours().get_params()}))
    assert_array_equal(model.fit(X, y).coef_, ours().fit(X, y).coef_)


def test_sparse_folds_that_iterate_side_by_side_equal_the_direct_ones(isa, on_threads):
    rng = np.random.default_rng(0)
    X = (rng.random((900, 530)) < 8 / np.arange(20, 550)) * rng.lognormal(0, 0.3, (900, 530))
    X[:, 0] *= 300
    y, w = X[:, :200] @ rng.normal(size=200) + 0.3 * rng.normal(size=900), rng.integers(0, 3, 900)
    model = fastls.LassoCV(alphas=7, cv=3)
    first, *others = on_threads(lambda: clone(model).fit(scipy.sparse.csr_array(X), y, w).mse_path_)
    assert_array_equal(others, [first] * len(others))
    wanted = model.fit(X, y, w).mse_path_
    assert len(first) > 7
    assert_allclose(first, wanted, rtol=1e-6)


@pytest.mark.parametrize("model", [fastls.Lasso(0.1), fastls.LassoCV()])
def test_a_fit_that_does_not_converge_is_an_error(monkeypatch, model):
    solve = _native.core.columns_paths
    monkeypatch.setattr(
        _native.core, "columns_paths", lambda *given: [each | {"converged": False} for each in solve(*given)]
    )
    with pytest.raises(ValueError, match=r"did not converge.*larger alpha"):
        model.fit(*table(20, 40)[:2])
