import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.linear_model
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastls
from alike import assert_alike
from fastls import _native
from fastls._inputs import _parts
from fastls.linear.selection import _errors, _scores
from reference import choosing as reference

pytestmark = pytest.mark.filterwarnings("ignore:the best alpha lies on the edge")
MSE = "neg_mean_squared_error"
ALPHAS = [10, 1e-3, 0.3, 1e3, 1e9]


def data(n=40, p=5, k=None, seed=0):
    rng = np.random.default_rng(seed)
    X, targets = rng.normal(size=(n, p)), () if k is None else (k,)
    return X, X @ rng.normal(size=(p, *targets)) + 2 * rng.normal(size=(n, *targets)) + 1


def errors(X, y, alphas=ALPHAS, weights=None, **options):
    scoring = None if options.get("cv") is None else MSE
    return (
        -fastls.RidgeCV(alphas, scoring=scoring, alpha_per_target=True, **options)
        .fit(X, y, weights)
        .cv_scores_
    )


@parametrize_with_checks([fastls.RidgeCV()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@given(
    seed=st.integers(0, 2**32),
    n=st.integers(4, 20),
    p=st.integers(1, 27),
    k=st.sampled_from([None, 2, 29]),
    weighted=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_leave_one_out_equals_refits(isa, seed, n, p, k, weighted, fit_intercept):
    X, y = data(n, p, k, seed)
    weights = np.arange(n) % 4 * 0.7 if weighted else None
    options = {"weights": weights, "fit_intercept": fit_intercept}
    alphas = [0, *ALPHAS]
    assert_allclose(
        errors(X, y, alphas, **options), reference.leave_one_out(X, y, alphas, **options), rtol=1e-7
    )


def test_many_rows_and_alphas_give_the_same_bits_on_any_threads(isa, on_threads):
    X, y = data(30_000, 11)
    alphas = np.geomspace(1, 1e5, 31)
    first, *others = on_threads(lambda: errors(X, y, alphas))
    assert_array_equal(others, [first] * 2)
    theirs = sklearn.linear_model.RidgeCV(alphas, store_cv_results=True).fit(X, y)
    assert_allclose(first, theirs.cv_results_.mean(axis=0), rtol=1e-11)


SPLITTERS = [
    model_selection.KFold(4),
    model_selection.KFold(2, shuffle=True, random_state=0),
    model_selection.TimeSeriesSplit(3, gap=1),
    model_selection.ShuffleSplit(3, train_size=0.6, test_size=0.2, random_state=0),
    [(np.arange(30) // 2, np.arange(14, 24))],
]


@pytest.mark.parametrize("cv", SPLITTERS)
@pytest.mark.parametrize("shape", [(24, 3, None), (24, 20, 2), (24, 40, 30)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_folds_equal_refits(isa, monkeypatch, cv, shape, fit_intercept):
    monkeypatch.setattr(_parts, "_BLOCK_VALUES", 0)
    monkeypatch.setattr(_parts, "_LEAST_BLOCK_ROWS", 5)
    X, y = data(*shape)
    options = {"weights": np.arange(24) % 5 * 0.5, "fit_intercept": fit_intercept}
    splits, alphas = list(model_selection.check_cv(cv).split(X)), [0, *ALPHAS]
    expected = reference.folds(X, y, alphas, splits, **options)
    assert_allclose(errors(X, y, alphas, cv=cv, **options), expected, rtol=1e-7)


@pytest.mark.parametrize("design", ["random", "balanced"])
def test_many_targets_are_scored_from_gram_matrices(monkeypatch, design):
    X, y = data(240, 12, 40)
    if design == "balanced":  # Two eigenvalues are equal in every fold.
        X[:, :2] = np.tile([[1, 0], [-1, 0], [0, 1], [0, -1]], (60, 1))
        X[:, 2:] = X[::4, 2:].repeat(4, axis=0)
    alphas, weights = np.geomspace(1e-3, 1e6, 20), np.arange(1, 61).repeat(4)
    expected = reference.folds(X, y, alphas, list(model_selection.KFold(3).split(X)), weights=weights)
    monkeypatch.delattr(_errors.HeldOut, "add_errors")
    assert_allclose(errors(X, y, alphas, weights, cv=3), expected, rtol=1e-9)


def hard_input(kind):
    X, y = data(12, 3)
    if kind == "wide":
        return 1e3 * data(8, 20)[0], y[:8]
    if kind == "wide, a row twice":
        return 1e3 * data(5, 7)[0][[0, 1, 2, 3, 4, 0]], y[:6]
    if kind == "wide, unlike units":
        return data(6, 8)[0] * [1e8, 1, 1, 1, 1, 1, 1, 1], y[:6]
    if kind == "nearly perfect":
        return X, X @ [1, 2, 3] + 1e-6 * y**2
    return {
        "units": X * [1e9, 1, 1e-5],
        "offset": X + 1e6,
        "dummy trap": np.c_[X, np.eye(3).repeat(4, axis=0)],
        "lone category": np.c_[X, np.eye(3)[[0] + [1] * 5 + [2] * 6]],
        "constant": np.c_[X, np.full(12, 0.1)],
        "outlier": X + 1e9 * (np.arange(12) == 3)[:, None] * [1, 0, 0],
        "polynomial": np.vander(np.linspace(3, 9, 12), 7),
    }[kind], y


KINDS = ["wide", "wide, a row twice", "wide, unlike units", "nearly perfect", "units", "offset"]
KINDS += ["dummy trap", "lone category", "constant", "outlier", "polynomial"]


@pytest.mark.parametrize("kind", KINDS)
def test_hard_inputs_equal_exact_refits(kind):
    X, y = hard_input(kind)
    alphas = [1e-8, 1e-2, 1e4, 1e17] if kind != "wide" else [1e-8]
    expected = reference.leave_one_out(X, y, alphas, solver=reference.rational)
    assert_allclose(errors(X, y, alphas), expected, rtol=1e-6)
    expected = reference.folds(
        X, y, alphas, list(model_selection.KFold(3).split(X)), solver=reference.rational
    )
    assert_allclose(errors(X, y, alphas, cv=3), expected, rtol=1e-6)


@pytest.mark.parametrize("cv", [None, 4])
@pytest.mark.parametrize("p", [4, 50])
def test_timestamps_and_rows_of_no_weight_change_nothing(cv, p):
    X, y = (np.round(8 * a) / 8 for a in data(30, p))
    expected = errors(X, y, cv=cv)
    assert_allclose(errors(X + 1.7e12, y + 1e12, cv=cv), expected, rtol=1e-10)
    padded = np.insert(X, [3, 9], 1e200, axis=0), np.insert(y, [3, 9], -1e200)
    assert_allclose(errors(*padded, weights=np.insert(np.ones(30), [3, 9], 0), cv=cv), expected, rtol=1e-10)


@pytest.mark.parametrize("cv", [None, SPLITTERS[1], 5])
@pytest.mark.parametrize(("p", "density"), [(6, 0.5), (20, 0.05), (150, 0.03)])
def test_every_storage_gives_the_same(cv, p, density):
    X, y = data(60, p)
    X = np.round(40 * np.abs(X)) * (np.random.default_rng(1).random(X.shape) < density)
    expected = fastls.RidgeCV(ALPHAS, cv=cv).fit(X, y)
    for form in (scipy.sparse.coo_array(X), pd.DataFrame(X, dtype="Int64"), X.astype("u1", order="F")):
        found = fastls.RidgeCV(ALPHAS, cv=cv).fit(form, y)
        assert_allclose(found.cv_scores_, expected.cv_scores_, rtol=1e-7)
        assert_allclose(found.coef_, expected.coef_, rtol=1e-7, atol=1e-13)


@pytest.mark.parametrize(
    "scoring", [None, "r2", MSE, "neg_root_mean_squared_error", "neg_mean_absolute_error"]
)
@pytest.mark.parametrize(("cv", "per_target"), [(None, False), (None, True), (3, False)])
@pytest.mark.parametrize("shape", [(40, 5, None), (40, 5, 7), (15, 30, 2)])
def test_agrees_with_its_namesake(monkeypatch, scoring, cv, per_target, shape):
    monkeypatch.setattr(_scores, "_MOST_VALUES", 100)
    X, y = data(*shape)
    per_target &= y.ndim > 1  # With a scorer, scikit-learn fails on one target.
    ours, theirs = (
        library.RidgeCV([0.1, 3, 30], scoring=scoring, cv=cv, alpha_per_target=per_target).fit(X, y)
        for library in (fastls, sklearn.linear_model)
    )
    for name in ("alpha_", "best_score_", "coef_", "intercept_"):
        assert_alike(getattr(ours, name), getattr(theirs, name), rtol=1e-8)


def test_groups_reach_the_splitter():
    X, y = data()
    groups, cv = np.arange(40) % 5, model_selection.GroupKFold(5)
    found = fastls.RidgeCV(ALPHAS, cv=cv, scoring=MSE).fit(X, y, groups=groups)
    assert_allclose(-found.cv_scores_, reference.folds(X, y, ALPHAS, list(cv.split(X, y, groups))))


def test_splits_of_one_row_are_scored_by_squared_error():
    X, y = data(12)
    found = fastls.RidgeCV(ALPHAS, cv=model_selection.LeaveOneOut()).fit(X, y)
    assert_allclose(-found.cv_scores_, errors(X, y))


@pytest.mark.parametrize("p", [20, 90])
@pytest.mark.parametrize("unit", [1e-60, 1e-6, 1, 1e8])
def test_the_default_grid_follows_the_units(p, unit):
    X, y = data(50, p)
    model = fastls.RidgeCV().fit(X * unit, y)
    assert -model.best_score_ < 1.005 * errors(X, y, np.geomspace(1e-4, 1e6, 200)).min()
    ends = fastls.ridge_path(X * unit, y, model.alphas_[[0, -1]], fit_intercept=True).effective_dof
    assert ends[0] > min(p, 49) - 0.01 and ends[1] < 0.011


def test_an_edge_of_the_users_grid_warns():
    X, y = data()
    with pytest.warns(UserWarning, match=r"the smallest \(1e\+03\)") as caught:
        fastls.RidgeCV([1e4, 1e3, 1e5]).fit(X, y)
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="largest .* for 2 of 2 targets"):
        fastls.RidgeCV([1e-9, 1e-3], alpha_per_target=True).fit(X, np.c_[y, y])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("alphas", [None, [5], [0, 1e4], [1e-6, 1, 1e6]])
def test_other_choices_do_not_warn(alphas):
    assert fastls.RidgeCV(alphas).fit(*data()).alpha_ < 1e3


@pytest.mark.parametrize("cv", [None, 2])
@pytest.mark.parametrize("shape", [(6, 2), (6, 9)])
def test_nothing_to_learn(cv, shape):
    assert fastls.RidgeCV(cv=cv).fit(np.ones(shape), np.arange(6)).intercept_ == 2.5
    assert fastls.RidgeCV([0, 1], cv=cv).fit(np.ones(shape), np.arange(6)).intercept_ == 2.5
    assert not fastls.RidgeCV(cv=cv).fit(data(*shape)[0], np.full(6, 0.1)).coef_.any()


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({"cv": 41}, {}, "41 folds"),
        ({"cv": 1}, {}, "cv must be at least 2"),
        ({"cv": [([0, 1], [40])]}, {}, "split 0 of cv"),
        ({"cv": [([], [1])]}, {}, "no training row"),
        ({"cv": []}, {}, "no test row"),
        ({"cv": 40, "scoring": "r2"}, {}, "one test row"),
        ({"scoring": "best"}, {}, "scoring"),
        ({"scoring": lambda *_: np.nan}, {}, "NaN for every alpha"),
        ({}, {"groups": np.arange(40)}, "GroupKFold"),
        ({}, {"X": np.where(np.eye(40, 5, -7), np.nan, 1)}, "row 7, column 0"),
        ({}, {"X": np.where(np.eye(40, 50, -7), np.inf, 1)}, "row 7, column 0"),
        ({}, {"y": 1e-200 * np.arange(40)}, "less extreme units"),
        ({}, {"y": 1e200 * np.arange(40)}, "less extreme units"),
        ({}, {"X": 1e200 * data()[0]}, "less extreme units"),
    ],
)
def test_a_refused_fit_says_why_and_changes_nothing(options, change, message):
    X, y = data()
    model = fastls.RidgeCV().fit(X, y).set_params(**options)
    before = dict(vars(model))
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": y, **change})
    assert all(vars(model)[name] is value for name, value in before.items())


def test_it_copies_no_tall_x():
    X, y = data(20_000, 60)
    fastls.RidgeCV().fit(X[:99], y[:99])
    tracemalloc.start()
    model = fastls.RidgeCV().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(peak, len(pickle.dumps(model))) < X.nbytes / 5


def test_in_a_pipeline_and_a_search():
    X, y = data()
    grid = {"ridgecv__cv": [None, 3]}
    search = model_selection.GridSearchCV(make_pipeline(StandardScaler(), fastls.RidgeCV()), grid).fit(X, y)
    assert search.score(X, y) == pytest.approx(fastls.LinearRegression().fit(X, y).score(X, y), abs=0.05)


@pytest.mark.parametrize("unit", [1, 1e-3, 1e-6, 1e5])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_rare_dummies_share_one_exact_factor_among_their_alphas(isa, monkeypatch, unit, fit_intercept):
    X, y = data(60, 3, 2)
    X = np.c_[X, np.eye(9)[np.append(np.arange(6), np.arange(54) % 3 + 6)][:, 1:]] * [
        unit,
        1,
        1,
        unit,
        *[1] * 7,
    ]
    options = {
        "alphas": np.geomspace(1e-16, 1e3, 39),
        "weights": 1 + np.arange(60) % 3,
        "fit_intercept": fit_intercept,
    }
    found = errors(X, y, **options)
    quick = _native.core.pivotal_errors
    monkeypatch.setattr(_native.core, "pivotal_errors", lambda *given: quick(*given) * np.nan)
    assert_allclose(found, errors(X, y, **options), rtol=5e-7)
