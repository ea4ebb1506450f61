"""Rows and columns are matched by position, and labels that say otherwise are not passed over in silence."""

import pickle
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.dummy import DummyRegressor
from sklearn.metrics import explained_variance_score, make_scorer
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, cross_validate

import fastls

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(30, 2)), columns=["a", "b"])
y = X.a - X.b + rng.normal(size=30)
groups = pd.Series(np.arange(30) % 5)

FITS = {
    "lstsq": fastls.lstsq,
    "gaps": lambda X, y, **options: fastls.ridge(X, y, 1.0, missing="drop", **options),
    "path": lambda X, y, **options: fastls.ridge_path(X, y, [1, 2], **options),
    "grouped": lambda X, y, **options: fastls.grouped(X, y, np.arange(len(X)) % 2, **options),
    "rolling": lambda X, y, **options: fastls.rolling(X, y, 9, missing="drop", **options),
    "Moments": lambda X, y, **options: fastls.Moments().update(X, y, **options).solve(),
    "Ridge": fastls.Ridge().fit,
    "partial_fit": lambda *rows, **options: fastls.Ridge().partial_fit(*rows, **options),
    "RidgeCV": fastls.RidgeCV().fit,
    "BestSubset": fastls.BestSubset(2).fit,
    "Adaline": fastls.Adaline(n_epochs=2, random_state=0).fit,
    "Perceptron": lambda X, y, **options: fastls.Perceptron(n_epochs=2).fit(X, y > 0, **options),
    "FMLP": lambda *rows, **options: fastls.FMLPRegressor(2, n_members=1).partial_fit(*rows, **options),
}


@pytest.mark.parametrize("name", FITS)
def test_an_index_in_another_order_is_refused(name):
    ordered = X.sort_values("a")
    with pytest.raises(ValueError, match="X and y have the same index labels in another order"):
        FITS[name](ordered, y)
    with pytest.raises(ValueError, match="X and sample_weight have"):
        FITS[name](ordered, y[ordered.index], sample_weight=y**2)


@pytest.mark.parametrize(
    "model",
    [
        fastls.MatrixFactorization(),
        fastls.Recommender(),
        fastls.LogisticRegression(),
        fastls.PoissonRegressor(),
        fastls.SMBOSearchCV(DummyRegressor(), {"strategy": ["mean", "median"]}),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_models_refuse_it_too(model):
    pairs = pd.DataFrame({"user": np.arange(20) % 4, "item": np.arange(20) % 5})
    with pytest.raises(ValueError, match="X and y have the same index labels in another order"):
        model.fit(pairs.sort_values("item"), 1 + pairs.user % 2)


def predicts(value):
    return isinstance(value, type) and issubclass(value, (RegressorMixin, ClassifierMixin))


@pytest.mark.parametrize("name", [name for name in fastls.__all__ if predicts(getattr(fastls, name))])
def test_a_score_refuses_it_too(name):
    pairs = pd.DataFrame({"user": np.arange(20) % 4, "item": np.arange(20) % 5})
    target, ordered = 1 + pairs.user % 2, pairs.sort_values("item")
    model = getattr(fastls, name)().fit(pairs, target)
    assert model.score(ordered, target[ordered.index]) == pytest.approx(model.score(pairs, target))
    with pytest.raises(ValueError, match="X and y have the same index labels in another order"):
        model.score(ordered, target)
    with pytest.raises(ValueError, match="X and sample_weight have"):
        model.score(pairs, target, target[ordered.index])


def test_groups_in_another_order_are_refused():
    with pytest.raises(ValueError, match="X and groups have"):
        fastls.grouped(X, y, groups[::-1])
    with pytest.raises(ValueError, match="X and groups have"):
        fastls.RidgeCV(cv=GroupKFold(3)).fit(X, y, groups=groups[::-1])


@pytest.mark.parametrize(
    ("ours", "theirs", "doubt"),
    [
        (list("abcd"), list("dcba"), True),
        ([1, 1, 2, 2], [1, 2, 1, 2], True),
        ([9, 4, 7, 1], [4, 9, 2, 7], True),
        (
            pd.MultiIndex.from_product([[1, 2], ["a", "b"]]),
            pd.MultiIndex.from_product([[2, 1], ["a", "b"]]),
            True,
        ),
        ([0, 1, 2, 3], [1, 2, 3, 4], False),
        ([0, 1, 2, 3], [3, 9, 0, 7], False),
        ([1, 2, 3, 1], [2, 3, 1, 2], False),
        ([0, 1, 2, 3], pd.date_range("2020", periods=4), False),
        ([0, 1, 2, 3], pd.MultiIndex.from_product([[2, 1], ["a", "b"]]), False),
    ],
)
def test_only_a_reordering_is_refused_and_rows_go_by_position(ours, theirs, doubt):
    with pytest.raises(ValueError, match=r"y\.loc\[X\.index\]") if doubt else nullcontext():
        fit = fastls.lstsq(pd.Series([1, 2, 3, 4], ours), pd.Series([2, 4, 6, 8], theirs))
        assert fit.coef[0] == pytest.approx(2)


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize(
    "labels",
    [[2020, 2021], [0, 1], ["a", 1], [("a", 1), ("a", 2)], pd.date_range("2020", periods=2)],
    ids=str,
)
def test_labels_that_are_not_text_are_held(name, labels):
    frame = X.set_axis(labels, axis=1)
    model = pickle.loads(pickle.dumps(FITS[name](frame, y)))
    assert_allclose(model.predict(frame), model.predict(X.to_numpy()))
    assert_allclose(model.predict(frame), model.predict(pd.DataFrame(X.to_numpy())))
    assert not hasattr(model, "feature_names_in_")
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame.iloc[:, ::-1])


def test_chunks_and_summaries_know_such_labels():
    frame = X.set_axis([2020, 2021], axis=1)
    moments = fastls.Moments().update(frame, frame)
    assert moments.solve().summary().names == ("2020", "2021")
    with pytest.raises(ValueError, match="2021 stands where 2020 was"):
        moments.update(frame[[2021, 2020]], frame)
    with pytest.raises(ValueError, match="y has the columns"):
        moments.update(frame, frame[[2021, 2020]])


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("scoring", ["neg_max_error", lambda model, X, y: -abs(model.predict(X) - y).max()])
def test_a_scorer_that_takes_no_weights_scores_without_them(cv, scoring):
    weights, scores = 1 + np.arange(30) % 3, []
    for train, test in (KFold(3) if cv else LeaveOneOut()).split(X):
        model = fastls.Ridge(2.0).fit(X.iloc[train], y.iloc[train], weights[train])
        scores.append(-abs(model.predict(X.iloc[test]) - y.iloc[test]).max())
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        found = fastls.RidgeCV([2.0], cv=cv, scoring=scoring).fit(X, y, weights)
    assert found.best_score_ == pytest.approx(np.mean(scores) if cv else min(scores))


@pytest.mark.parametrize(
    "scoring", ["r2", "explained_variance", "d2_absolute_error_score", make_scorer(explained_variance_score)]
)
def test_a_score_that_one_row_cannot_give_is_refused(scoring):
    with pytest.raises(ValueError, match="undefined on a split of cv with one test row"):
        fastls.RidgeCV([1, 2], cv=LeaveOneOut(), scoring=scoring).fit(X, y)


@pytest.mark.parametrize("kind", [fastls.RidgeCV, fastls.BestSubset])
@pytest.mark.parametrize("cv", [GroupKFold(3), None])
def test_groups_are_routed_to_a_splitter_that_asks_for_them(kind, cv):
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(
            kind(cv=cv),
            X,
            y,
            cv=GroupKFold(5),
            params={"groups": groups},
            return_estimator=True,
            return_indices=True,
        )
    rows = found["indices"]["train"][0]
    alone = kind(cv=cv).fit(X.iloc[rows], y.iloc[rows], groups=groups.iloc[rows] if cv else None)
    assert_allclose(found["estimator"][0].coef_, alone.coef_)
