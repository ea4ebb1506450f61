"""The estimators as replacements for scikit-learn's, in memory and on Dask."""

import inspect
from functools import partial

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, StratifiedKFold, cross_val_score
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import check_estimator

import fastls

NAMES = [
    "LogisticRegression",
    "LogisticRegressionCV",
    "PoissonRegressor",
    "GammaRegressor",
    "TweedieRegressor",
]
EXACT = {"solver": "newton-cholesky", "tol": 1e-12}


def assert_alike(ours, theirs, tolerance):
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    assert_allclose(ours, theirs, atol=tolerance)


def wine(classes):
    X, y = datasets.load_wine(return_X_y=True)
    return scale(X[:, :5]), np.array(["barolo", "grignolino", "barbera"])[y % classes]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("name", NAMES)
def test_scikit_learn_accepts_it_and_it_accepts_scikit_learns_arguments(name):
    ours, theirs = (set(inspect.signature(getattr(each, name)).parameters) for each in (fastls, linear_model))
    assert theirs - {"multi_class"} <= ours
    check_estimator(getattr(fastls, name)(**({"Cs": 2, "cv": 3} if name.endswith("CV") else {})))


def test_alpha_is_the_inverse_of_c():
    X, y = wine(3)
    for alpha, C in (4, 0.25), (0, np.inf):
        ours, same = (fastls.LogisticRegression(**each).fit(X, y) for each in ({"alpha": alpha}, {"C": C}))
        assert_array_equal(ours.coef_, same.coef_)
    ours, same = (
        fastls.LogisticRegressionCV(**each).fit(X, y) for each in ({"alphas": [64, 2]}, {"Cs": [1 / 64, 0.5]})
    )
    assert_array_equal(ours.coef_, same.coef_)
    assert list(same.alphas_) == [64, 2] and list(same.alpha_) == list(1 / same.C_)
    for both in fastls.LogisticRegression(alpha=2, C=2), fastls.LogisticRegressionCV(alphas=3, Cs=[1]):
        with pytest.raises(ValueError, match="only one of alpha"):
            both.fit(X, y)


@pytest.mark.parametrize(
    "form", [np.asarray, scipy.sparse.csr_array, partial(da.from_array, chunks=(60, -1))]
)
@pytest.mark.parametrize("l1_ratio", [0.5, 1])
@pytest.mark.parametrize("power", [0, 1, 1.5, 2, 3])
def test_a_regressor_with_an_l1_penalty_ends_at_the_optimum(power, l1_ratio, form):
    table = datasets.load_wine().data
    X, y, alpha = scale(table[:, 2:]), table[:, 1], 0.1 / (1 + power)
    model = fastls.TweedieRegressor(power=power, link="log", alpha=alpha, l1_ratio=l1_ratio).fit(form(X), y)
    means, coef = model.predict(X), model.coef_
    pull = X.T @ ((y - means) * means ** (1 - power)) / len(y) / alpha - (1 - l1_ratio) * coef
    assert 0 < np.count_nonzero(coef) < len(coef)
    assert_allclose(pull[coef != 0], l1_ratio * np.sign(coef[coef != 0]), atol=1e-6)
    assert np.abs(pull[coef == 0]).max() <= l1_ratio


@pytest.mark.filterwarnings("ignore:'C' was deprecated")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [{}, {"class_weight": "balanced", "C": 0.1}, {"class_weight": {"barolo": 3}, "fit_intercept": False}],
)
def test_logistic_regression_is_scikit_learns(classes, options):
    (X, y), weights = wine(classes), 1 + np.arange(178) % 3
    ours, theirs = (
        each.LogisticRegression(**options, **EXACT).fit(X, y, weights) for each in (fastls, linear_model)
    )
    for name in ("coef_", "intercept_"):
        assert_alike(getattr(ours, name), getattr(theirs, name), 1e-7)
    for name in ("decision_function", "predict_proba", "predict_log_proba"):
        assert_alike(getattr(ours, name)(X), getattr(theirs, name)(X), 1e-6)
    assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)


@pytest.mark.parametrize(
    ("name", "options"),
    [("PoissonRegressor", {}), ("GammaRegressor", {"alpha": 0.01}), ("TweedieRegressor", {"power": 1.5})],
)
def test_the_regressors_are_scikit_learns(name, options):
    X, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    ours, theirs = (
        getattr(each, name)(**options, **EXACT).fit(X, y, X[:, 1]) for each in (fastls, linear_model)
    )
    assert_allclose(ours.coef_, theirs.coef_, rtol=1e-6)
    assert_allclose(ours.score(X, y, X[:, 1]), theirs.score(X, y, X[:, 1]))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("classes", "options"),
    [
        (2, {}),
        (3, {"scoring": "neg_log_loss"}),
        (2, {"scoring": "roc_auc", "refit": False}),
        (3, {"class_weight": "balanced"}),
    ],
)
def test_cross_validation_is_scikit_learns(classes, options):
    if classes > 2 and sklearn.__version__.startswith("1.7."):
        pytest.skip("its warm starts stop short of the optimum with three classes")
    X, y = wine(classes)
    ours, theirs = (
        each.LogisticRegressionCV(Cs=[1, 0.01, 30], cv=3, **options, **EXACT).fit(X, y)
        for each in (fastls, linear_model)
    )
    assert_allclose(ours.C_, theirs.C_)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    if isinstance(theirs.scores_, dict):
        assert ours.n_iter_.shape == theirs.n_iter_.shape
        for label in theirs.scores_:
            assert_alike(ours.scores_[label], theirs.scores_[label], 1e-6)
            assert_alike(ours.coefs_paths_[label], theirs.coefs_paths_[label], 1e-5)


@pytest.mark.parametrize("scoring", ["accuracy", "neg_log_loss", "f1_macro"])
def test_the_scores_are_those_of_plain_fits(scoring):
    X, y = wine(2)
    X, groups = (
        pd.DataFrame(X).add_prefix("x").assign(cask=pd.Categorical(np.arange(178) % 4)),
        np.arange(178) % 5,
    )
    model = fastls.LogisticRegressionCV(
        Cs=[3, 0.05], l1_ratios=[0, 1], cv=GroupKFold(3), scoring=scoring, use_legacy_attributes=False
    )
    model.fit(X, y, groups=groups)
    for (i, ratio), (j, C) in [(a, b) for a in enumerate([0, 1]) for b in enumerate([3, 0.05])]:
        plain = cross_val_score(
            fastls.LogisticRegression(C=C, l1_ratio=ratio), X, y, groups=groups, cv=model.cv, scoring=scoring
        )
        assert_allclose(model.scores_[:, i, j], plain, rtol=1e-6)
    best = fastls.LogisticRegression(C=model.C_, l1_ratio=model.l1_ratio_).fit(X, y)
    assert_allclose(model.predict_proba(X), best.predict_proba(X), atol=1e-9)
    assert fastls.plot.cross_validation(model).get_xlabel() == "C"


def test_a_class_without_weight_is_never_predicted():
    X, y = wine(3)
    model = fastls.LogisticRegression(class_weight={"barolo": 0}).fit(X, y)
    assert not model.predict_proba(X)[:, 1].any()
    y[0] = "rare"
    with pytest.warns(UserWarning, match="least populated class"):
        assert fastls.LogisticRegressionCV(Cs=2, cv=StratifiedKFold(3)).fit(X, y).coef_.shape == (4, 5)


def test_an_unseen_level_gets_the_mean_effect_without_a_penalty():
    X = pd.DataFrame({"g": pd.Categorical(list("aaab"))})
    model = fastls.PoissonRegressor(alpha=0).fit(X, [1, 1, 1, 16])
    with pytest.warns(UserWarning, match="did not see"):
        assert_allclose(model.predict(pd.DataFrame({"g": pd.Categorical(["new", "b"])})), [2, 16])


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (fastls.LogisticRegression(), ["a"] * 4, "only one class, 'a'"),
        (fastls.LogisticRegression(), ["a", "b", None, "a"], "missing value .* at row 2"),
        (fastls.LogisticRegression(), ["a", "b", np.nan, "a"], "missing value .* at row 2"),
        (fastls.LogisticRegression(), ["1", 1, "2", 2], "give them one type"),
        (fastls.LogisticRegression(), [0, 0.5, 1, 1], "continuous"),
        (fastls.LogisticRegression(class_weight={"1": 2}), [0, 1, 0, 1], "which y does not have"),
        (fastls.LogisticRegression(C=0), [0, 1, 0, 1], "C must be"),
        (fastls.PoissonRegressor(), [1, 2, -1, 0], "y is -1 at row 2"),
        (fastls.GammaRegressor(), [1, 2, 3, 0], "y is 0 at row 3"),
    ],
)
def test_refusals_name_the_row_or_the_cause(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.arange(4.0)[:, None], y)
    assert not hasattr(model, "n_features_in_")


@pytest.fixture(scope="module")
def table():
    """Sorted, so that the chunks differ in their levels and their classes."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "x": rng.normal(size=300),
            "year": rng.normal(2e6, 3, 300),
            "g": pd.Categorical(np.sort(rng.choice(list("abcd"), 300))),
        }
    )
    visits = rng.poisson(np.exp(0.5 * data.x)) * (data.index > 20)
    return data.assign(
        visits=visits,
        kind=np.array(["none", "one", "many"])[np.minimum(visits, 2)],
        w=rng.integers(0, 3, 300) * (data.index < 280),
    )


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (fastls.PoissonRegressor(alpha=0), "visits"),
        (fastls.LogisticRegression(class_weight="balanced"), "kind"),
        (fastls.LogisticRegression(l1_ratio=0.5, C=0.3), "kind"),
    ],
)
def test_a_dask_frame_gives_the_fit_of_its_rows(table, model, target):
    lazy, columns = dd.from_pandas(table, chunksize=140), ["x", "year", "g"]
    chunked = clone(model).fit(lazy[columns], lazy[target], lazy.w)
    whole = clone(model).fit(table[columns], table[target], table.w)
    assert_allclose(chunked.coef_, whole.coef_, atol=1e-7)
    method = "predict_proba" if target == "kind" else "predict"
    assert_allclose(
        getattr(chunked, method)(lazy[columns]).compute(), getattr(whole, method)(table[columns]), atol=1e-6
    )


def test_a_cluster_makes_one_pass_a_step_and_names_a_separating_column(table, cluster):
    X, y = table[["x", "year"]].to_numpy(), table.visits.to_numpy() > 0
    with cluster(2, 1):
        model = fastls.LogisticRegression().fit(da.from_array(X, (160, 2)), da.from_array(y, 100))
        predicted = model.predict(da.from_array(X, (160, 2))).compute()
    whole = fastls.LogisticRegression().fit(X, y)
    assert_allclose(model.coef_, whole.coef_, rtol=1e-7)
    assert_array_equal(predicted, whole.predict(X))

    reads = []
    counted = da.from_array(X, (300, 2)).map_blocks(lambda block: reads.append(1) or block, meta=X[:0])
    assert fastls.LogisticRegression().fit(counted, y).n_iter_ + 1 == len(reads)
    with pytest.warns(ConvergenceWarning, match=r"column\(s\) x2 of X"):
        fastls.LogisticRegression(C=np.inf).fit(da.from_array(np.c_[X, y & (X[:, 0] > 1)], (300, 3)), y)
