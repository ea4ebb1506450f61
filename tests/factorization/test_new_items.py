"""Items that have only features, and items that came after the fit."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from fastls import Recommender
from fastls.factorization.ranking import _content, _ease_model
from reference import ranking as reference

# Users mostly take the items of their group: the id modulo 6. Items from 120 on have no events.
EVENTS = pd.DataFrame(reference.tastes(4000), columns=["user", "item"])
IDS, NEW, GROUPS = np.arange(132), np.arange(120, 132), np.arange(132) % 6
WORDS = np.array(["red", "green", "blue", "cyan", "pink", "grey"])[GROUPS]
FEATURES = {
    "levels": pd.DataFrame({"kind": pd.Categorical(GROUPS * 1000), "item": IDS}),
    "text": pd.DataFrame(
        {"id": IDS, "title": [f"The {word.title()} no. {i}x" for i, word in enumerate(WORDS)]}
    ),
    "numbers": pd.DataFrame({"item": IDS, "size": 10.0**GROUPS, "none": np.nan}).sample(
        frac=1, random_state=0
    ),
    "index": pd.DataFrame({"kind": WORDS}).rename_axis("item"),
    "dummies": pd.get_dummies(pd.DataFrame({"item": IDS, "kind": WORDS})),
    "tags": pl.DataFrame({"item": IDS, "tags": [[word, "all"] for word in WORDS.tolist()]}),
    "arrow": pa.table({"item": IDS, "kind": [None, *WORDS[1:]]}),
    "sparse": scipy.sparse.coo_array((np.full(132, 1e-4), (IDS, GROUPS * 1000))),
}
OPTIONS = {
    "ease": {"alpha": 20},
    "als": {"n_factors": 8, "alpha": 5, "confidence": 3, "weighting": "log"},
    "popularity": {},
}


def model_of(method="ease", X=EVENTS, features=FEATURES["text"], **options):
    return Recommender(method, random_state=0, **OPTIONS[method]).fit(X, item_features=features, **options)


def own_group_first(model, items):
    return (model.recommend(range(300), 1, items=items)[0][:, 0] % 6 == np.arange(300) % 6).mean() > 0.95


@pytest.mark.parametrize("form", FEATURES)
def test_every_form_of_features_finds_each_user_s_new_items(form):
    model = pickle.loads(pickle.dumps(model_of(features=FEATURES[form])))
    assert own_group_first(model, NEW)
    assert (model.similar_items(125, 3)[0] % 6 == 5).all()


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("method", OPTIONS)
def test_new_items_join_the_lists_and_change_no_other_score(method, timed):
    options = {"times": np.arange(len(EVENTS)) // 9} if timed else {}
    model, plain = model_of(method, **options), model_of(method, features=None, **options)
    assert own_group_first(model, NEW)
    users = [0, 1, 2, 999]
    assert_allclose(
        model.recommend(users, items=range(120))[1], plain.recommend(users)[1], rtol=1e-5, atol=1e-9
    )
    found, scores = model.recommend(users, 132, exclude_seen=False)
    assert (np.isin(found[:3, :45], NEW).any(axis=1)).all()
    assert_allclose(
        model.predict(np.c_[np.repeat(users, 132), found.ravel()]), scores.ravel(), rtol=1e-4, atol=1e-5
    )
    assert model.explain(0, 120, n=999)[1].sum() == pytest.approx(model.predict([(0, 120)])[0], rel=1e-4)


def test_a_new_item_scores_each_user_s_ridge_regression_on_the_features(isa, monkeypatch):
    monkeypatch.setattr(_content, "_PENALTIES", (3.0,))
    F = np.random.default_rng(0).normal(size=(132, 5))
    scores = model_of("popularity", features=scipy.sparse.csr_array(F)).predict([(7, item) for item in NEW])
    F = np.c_[F * 2 / np.sqrt(np.square(F).sum(axis=1).mean()), np.ones(132)]
    taken = np.isin(IDS[:120], EVENTS.item[EVENTS.user == 7])
    assert_allclose(
        scores, F[120:] @ np.linalg.solve(F[:120].T @ F[:120] + 3 * np.eye(6), taken @ F[:120]), atol=1e-5
    )


@pytest.mark.parametrize("method", OPTIONS)
def test_features_may_come_later_and_count_on_after_the_first_event(method):
    model = model_of(method, features=FEATURES["text"][:120])
    model.partial_fit([], item_features=FEATURES["text"][100:126])
    model.partial_fit([(0, 126)], item_features=FEATURES["text"][126:])
    assert own_group_first(model, NEW[:6])
    assert own_group_first(model, NEW[6:])


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (FEATURES["text"].iloc[[0, 1, 0]], "'id' of item_features repeats 0 at row 2"),
        (FEATURES["text"].astype(str), "'0' .str. is unknown, but the fit has 0"),
        (FEATURES["text"][120:], "no item of item_features has an event"),
        (FEATURES["text"][["id"]], "no column but the ids"),
        (scipy.sparse.csr_array([[1], [np.nan]]), "NaN or infinity at row 1"),
        ({"item": IDS}, "must be a frame or a sparse matrix"),
    ],
)
def test_bad_features_are_named_and_lose_nothing(features, message):
    model = model_of()
    before = pickle.dumps(model)
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(EVENTS, item_features=features)
    with pytest.raises(ValueError, match=r"has the columns \['kind'\], but the fit had \['title'\]"):
        model.partial_fit([(0, 500)], item_features=FEATURES["index"])
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("shape", [(70, 25), (25, 70)], ids=["primal", "dual"])
def test_an_added_item_gets_its_ridge_regression_without_a_refit(isa, monkeypatch, shape):
    X, n = np.sign(reference.play_counts(*shape)), shape[1]
    column = np.isin(range(shape[0]), [1, 4, 9, 11]).astype(float)
    model = Recommender("ease", alpha=3, weighting="binary").fit(scipy.sparse.csr_array(X))
    monkeypatch.setattr(_ease_model, "fit_ease", None)
    for users in [1, 4], [9, 11]:
        model.partial_fit([(user, n) for user in users])
    whole, old = reference.ease(np.c_[X, column], 3), reference.ease(X, 3)
    assert_allclose(model.predict([(user, n) for user in range(shape[0])]), X @ whole[:n, n], atol=1e-4)
    # In a history it counts as in the whole model, but for the change in the other items' pivots.
    before, after = (
        np.diag(np.linalg.inv(A.T @ A + 3 * np.eye(A.shape[1])))[:n] for A in (X, np.c_[X, column])
    )
    expected = X[4] @ old + whole[n, :n] * after / before
    assert_allclose(model.predict([(4, item) for item in range(n)]), expected, atol=1e-4)
    items, parts = model.explain(2, n, n=999)
    assert_allclose(parts, whole[items, n], atol=1e-4)
    assert_array_equal(np.sort(items), np.flatnonzero(X[2]))
