import numpy as np
import pytest

from fastls.factorization.serving import _top_n
from reference.factorization import top_n


def all_scores(model, users, items):
    pairs = [(user, item) for user in users for item in items]
    return model.set_params(clip=False).predict(pairs).reshape(len(users), len(items))


@pytest.mark.parametrize("exclude_seen", [True, False])
@pytest.mark.parametrize("candidates", [None, [70, 3, 41, *range(5, 30)]])
@pytest.mark.parametrize("n_factors", [0, 5])
def test_recommend_ranks_unclipped_predictions(
    quick, ratings, monkeypatch, exclude_seen, candidates, n_factors
):
    monkeypatch.setattr(_top_n, "_BATCH", 50)
    X, y = ratings[:2]
    model = quick(n_factors=n_factors).fit(X, y.clip(2.5, 3.5))
    users, items = [*range(120), 999, 7], np.array(candidates or model.item_ids_)
    found, scores = model.recommend(users, 5, exclude_seen=exclude_seen, items=candidates)
    expected = all_scores(model, users, items)
    for row, user in enumerate(users if exclude_seen else []):
        expected[row, np.isin(items, X[X[:, 0] == user, 1])] = -np.inf
    places, best = top_n(expected, 5)
    np.testing.assert_array_equal(found, items[places])
    np.testing.assert_array_equal(scores, best)
    one = model.recommend(7, 5, exclude_seen=exclude_seen, items=candidates)
    np.testing.assert_array_equal(one, (found[7], scores[7]))


@pytest.mark.parametrize("biases", [True, False])
def test_an_unknown_user_gets_the_best_items_overall(quick, ratings, biases):
    model = quick(biases=biases).fit(*ratings[:2])
    means = all_scores(model, range(120), range(80)).mean(axis=0)
    assert means[model.recommend("nobody", 5)[0]].min() > np.quantile(means, 0.75)


@pytest.mark.parametrize(
    ("items", "padding"),
    [
        (np.array([4, 5, 6]), -1),
        (np.array([-1, -2, 6], np.int8), -3),
        (np.array([255, 1, 2], np.uint8), 254),
        (np.array([0.5, 1, 2]), np.nan),
        (np.array(["a", "b", "c"]), ""),
        (np.array(["a", "b", "c"], object), None),
    ],
)
def test_padding_is_never_an_item(quick, items, padding):
    model = quick().fit(np.c_[items[[0, 0, 1]], items], [1, 2, 3])
    found, scores = model.recommend(items[0], 4)
    np.testing.assert_array_equal(found, np.array([items[2], *[padding] * 3], items.dtype), strict=True)
    assert np.isneginf(scores).tolist() == [False, True, True, True]
    np.testing.assert_array_equal(model.recommend(items[0], 1, items=[])[0], found[-1:], strict=True)
    np.testing.assert_array_equal(model.similar_items(items[0], 3)[0][-1:], found[-1:], strict=True)


def test_padding_is_none_where_the_type_has_no_free_value(quick):
    model = quick().fit(np.array([["u", ""], ["v", "a"]]), [1, 2])
    assert model.recommend("u", 2)[0].tolist() == ["a", None]


def test_a_tuple_is_one_id_only_among_tuples(quick, model):
    assert model.recommend((1, 2))[0].shape == (2, 10)
    compound = quick().fit([((1, 2), "a"), ((3, 4), "b")], [1, 2])
    assert compound.recommend((1, 2), 1)[0].tolist() == ["b"]
    assert compound.recommend((9, 9), 1)[0].shape == (1,)
    assert compound.recommend(((1, 2), (3, 4)), 1)[0].tolist() == [["b"], ["a"]]


def test_similar_items_are_the_nearest_by_cosine(model):
    directions = model.item_factors_ / np.linalg.norm(model.item_factors_, axis=1, keepdims=True)
    places, best = top_n(directions @ directions.T - np.diag([np.inf] * 80), 4)
    found, cosines = model.similar_items(model.item_ids_, 4)
    np.testing.assert_array_equal(found, model.item_ids_[places])
    np.testing.assert_allclose(cosines, best, atol=1e-6)
    np.testing.assert_array_equal(model.similar_items(model.item_ids_[9], 4), (found[9], cosines[9]))


def test_bad_requests_are_named(quick, model, ratings):
    with pytest.raises(ValueError, match="unknown id 999"):
        model.similar_items([1, 999])
    with pytest.raises(ValueError, match="n_factors=0"):
        quick(n_factors=0).fit(*ratings[:2]).similar_items(1)
    for call in model.recommend, model.similar_items:
        with pytest.raises(ValueError, match="n must be at least 1"):
            call(1, 0)
        with pytest.raises(ValueError, match=r"missing id .* row 1"):
            call([1, None])
        with pytest.raises(MemoryError, match="GB"):
            call(1, 10**13)
