"""What every model that recommends must do."""

import copy
import datetime
import io
import pickle
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from fastls import LeaveLastOut, MatrixFactorization, Recommender, SMBOSearchCV, ranking_scores, tune
from reference import ranking as reference

# Each model, and its numbers of users and items.
MODELS = {
    "ratings": (MatrixFactorization(4, alpha=0.05, n_epochs=5, random_state=0), 90, 60),
    "primal": (Recommender("ease", alpha=10), 90, 60),
    "dual": (Recommender("ease", alpha=10), 40, 60),
    "als": (Recommender("als", n_factors=4, alpha=2, confidence=2, random_state=0), 90, 60),
    "popularity": (Recommender("popularity"), 90, 60),
}
USERS = [3, 999, 7, 3, *range(10, 30)]


@pytest.fixture(params=MODELS)
def case(request):
    """A fitted model, and its distinct pairs and their values."""
    model, *shape = MODELS[request.param]
    X = pd.DataFrame(reference.tastes(1200, *shape)).drop_duplicates().to_numpy()
    y = 1 + X.sum(axis=1) % 5
    return clone(model).fit(X, y), X, y


def filtered(ranked, allowed, n):
    """The first n of each full list that `allowed(row, item)`."""
    return [
        [item for item in items if item >= 0 and allowed(row, item)][:n]
        for row, items in enumerate(ranked[0])
    ]


def test_filters_keep_the_order_of_the_full_list(case):
    model, X, _ = case
    counts, full = np.bincount(X[:, 1]), model.recommend(USERS, 60)
    banned, least = set(full[0][:, 0].tolist()) | {777}, int(np.median(counts))
    assert not {(user, item) for user, items in zip(USERS, full[0], strict=True) for item in items} & {
        *map(tuple, X)
    }
    for options, allowed in [
        ({"exclude": banned}, lambda _, item: item not in banned),
        ({"exclude": iter(banned)}, lambda _, item: item not in banned),
        ({"exclude": []}, lambda _, item: True),
        ({"exclude": full[0][0, 0]}, lambda _, item: item != full[0][0, 0]),
        ({"min_count": least}, lambda _, item: counts[item] >= least),
        (
            {"items": model.item_ids_[5:], "exclude": [0, 1], "min_count": 5},
            lambda _, item: item in model.item_ids_[5:] and item > 1 and counts[item] >= 5,
        ),
    ]:
        assert model.recommend(USERS, 4, **options)[0].tolist() == filtered(full, allowed, 4)

    full, among = model.similar_items([0, 1, 2], 60), model.item_ids_[::2]
    expected = filtered(full, lambda _, item: item in among and counts[item] >= 5, 4)
    assert model.similar_items([0, 1, 2], 4, among=among, min_count=5)[0].tolist() == expected


@pytest.mark.parametrize(
    "form",
    [
        list,
        set,
        iter,
        np.array,
        pd.DataFrame,
        lambda pairs: pl.DataFrame(pairs, orient="row"),
        lambda pairs: scipy.sparse.coo_array((np.ones(len(pairs)), tuple(np.array(pairs).T))),
    ],
)
def test_excluded_pairs_concern_their_own_user(case, form):
    full = case[0].recommend(USERS, 60)
    pairs = [(USERS[row], int(full[0][row, place])) for row in (0, 1, 5) for place in (0, 2)] + [
        (888, 0),
        (7, 777),
    ]
    expected = filtered(full, lambda row, item: (USERS[row], item) not in pairs, 4)
    assert case[0].recommend(USERS, 4, exclude=form(pairs))[0].tolist() == expected


def test_min_count_follows_new_events(case):
    model = case[0].partial_fit([(user, 500) for user in range(3)], [4, 5, 4])
    assert 500 in model.recommend(9, 61, min_count=3)[0]
    assert 500 not in model.recommend(9, 61, min_count=4)[0]


def test_a_history_gets_the_list_that_it_would_as_a_new_user(case):
    model, history = case[0], {4: 5, 10: 4, 13: 1}
    before, later = pickle.dumps(model), copy.deepcopy(model)
    later.partial_fit([(500, item) for item in history], list(history.values()))
    for form in history, history | {777: 2}, pd.Series(history).to_dict():
        found = model.recommend_for(form, 3, exclude=[0], min_count=2)
        assert_array_equal(found[0], later.recommend(500, 3, exclude=[0], min_count=2)[0])
    assert pickle.dumps(model) == before
    assert_array_equal(model.recommend_for([]), model.recommend(999))
    with pytest.warns(UserWarning, match="no item that the model knows"):
        assert_array_equal(model.recommend_for([777]), model.recommend(999))
    for basket in {4, 10}, (4, 10), np.array([4, 10]), pd.Series([4, 10]), pl.Series([4, 10]):
        assert_array_equal(model.recommend_for(basket), model.recommend_for([4, 10]))


def test_many_threads_may_ask_a_freshly_loaded_model(case):
    baskets = [[item, item + 6] for item in range(40)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(pickle.loads(pickle.dumps(case[0])).recommend_for, baskets))
    assert_array_equal(found, list(map(case[0].recommend_for, baskets)))


def test_candidates_must_be_ids(case):
    model = case[0]
    mask = np.arange(len(model.item_ids_)) < 9
    for call, argument in (
        (model.recommend, "items"),
        (model.recommend_for, "items"),
        (model.similar_items, "among"),
    ):
        for form in mask, mask.tolist(), pd.Series(mask), pl.Series(mask), np.ones_like(mask):
            with pytest.raises(TypeError, match=rf"{argument} must hold ids.*item_ids_\[mask\]"):
                call(3, **{argument: form})
        with pytest.warns(UserWarning, match=f"{argument} has 1 unknown id.* 777"):
            assert_array_equal(call(3, **{argument: [777, 1, 2]}), call(3, **{argument: [1, 2]}))
    with pytest.raises(TypeError, match="exclude must hold ids"):
        model.recommend(3, exclude=mask)
    with pytest.raises(ValueError, match="not pairs"):
        model.recommend_for([3], exclude=[(1, 2)])


@pytest.mark.parametrize("make", [lambda n: uuid.UUID(int=n), lambda n: datetime.date(2020, 1, 1 + n)])
def test_the_text_of_an_id_is_refused(case, make):
    model = case[0].fit([(make(n), make(n % 3)) for n in range(9)], range(1, 10))
    for call in model.recommend, model.recommend_for, lambda text: model.recommend(make(1), exclude=[text]):
        with pytest.raises(ValueError, match="one type"):
            call(str(make(1)))


@pytest.mark.parametrize("unit", ["D", "s", "ns"])
def test_equal_dates_match_in_any_unit(case, unit):
    model, X, y = case
    expected = model.recommend([5, 6])
    model.fit(list(zip(X[:, 0].astype("M8[D]").astype(f"M8[{unit}]"), X[:, 1], strict=True)), y)
    days = np.array([5, 6], "M8[D]")
    for asked in days, days.astype("M8[ns]"), days.astype("M8[h]"), days.tolist(), list(pd.to_datetime(days)):
        assert_array_equal(model.recommend(asked), expected)


def test_a_quiet_night_changes_nothing(case):
    model, X, y = case
    before = pickle.dumps(model)
    for nothing in ([], []), ([], None), (X[:0], y[:0]), (pd.DataFrame(X[:0]), None), (pd.DataFrame(), []):
        assert pickle.dumps(model.partial_fit(*nothing)) == before
    with pytest.raises(NotFittedError):
        clone(model).partial_fit([], []).recommend(1)


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pl.Series, lambda y: pd.Series(y, dtype=object)])
def test_text_among_the_values_is_named(case, form):
    with pytest.raises(ValueError, match="'n/a' at row 2"):
        case[0].partial_fit(case[1][:4], form(["4", "3.5", "n/a", "1"]))


@pytest.mark.parametrize("n", [1, 10, 70])
def test_ranking_scores_equal_a_plain_count(case, n):
    model, X, _ = case
    # With repeats, seen pairs, unknown users and unknown items.
    test, relevant = reference.tastes(400, 100, 72, seed=1), {}
    for user, item in {*map(tuple, test)} - {*map(tuple, X)}:
        relevant.setdefault(user, set()).add(item)
    lists = {user: [item for item in model.recommend(user, n)[0] if item >= 0] for user in relevant}
    expected = reference.ranking_scores(lists, relevant, n, len(model.item_ids_))
    assert ranking_scores(model, test, n=n) == pytest.approx(expected)
    matrix = scipy.sparse.coo_array((np.ones(len(test)), tuple(test.T)))
    assert ranking_scores(model, matrix, n=n) == pytest.approx(expected)
    with pytest.raises(ValueError, match="no pair that is new"):
        ranking_scores(model, X)


@pytest.mark.parametrize("n", [1, 3])
def test_leave_last_out_tests_on_each_user_s_last_rows(n):
    rows = pd.DataFrame(reference.tastes(400, 100)).astype(str)
    users = rows.groupby(0)
    last = (users.cumcount(ascending=False) < n) & (users[1].transform("size") > n)
    [(train, test)] = LeaveLastOut(n).split(rows)
    assert (train.tolist(), test.tolist()) == (rows.index[~last].tolist(), rows.index[last].tolist())
    with pytest.raises(ValueError, match="no user has more than n=99"):
        list(LeaveLastOut(99).split(rows))


@pytest.mark.parametrize("name", ["ratings", "primal", "als"])
def test_searches_judge_by_the_lists(name):
    model, X = MODELS[name][0], pd.DataFrame(reference.tastes(3000), columns=["user", "item"])
    y = 1 + X.user % 5 if name == "ratings" else None
    options = {"cv": LeaveLastOut(2), "error_score": "raise"}
    if name != "primal":
        options["scoring"] = lambda model, X, y=None: ranking_scores(model, X)["ndcg"]
    [(train, test)] = LeaveLastOut(2).split(X)
    for search in [
        GridSearchCV(model, {"alpha": [0.1, 5]}, **options),
        GridSearchCV(model, {"alpha": [0.1, 5]}, **options | {"scoring": ranking_scores, "refit": "ndcg"}),
        SMBOSearchCV(model, {"alpha": tune.Float(0.1, 5)}, n_iter=2, random_state=0, **options),
    ]:
        best = clone(search.fit(X, y).best_estimator_).fit(X.iloc[train], None if y is None else y[train])
        assert_allclose(search.best_score_, ranking_scores(best, X.iloc[test])["ndcg"])


def test_a_series_is_read_by_its_names_or_refused(case):
    model, X, y = case
    frame = pd.DataFrame(X, columns=["user", "item"])
    items, history = pd.Series([4, 4, 4, 10, 10, 13], name="item"), {4: 3, 10: 2, 13: 1}
    for fitted in model, clone(model).fit(frame, y):
        assert_array_equal(fitted.recommend_for(items.value_counts()), fitted.recommend_for(history))
        assert_array_equal(
            fitted.recommend_for(pd.Series({4: 0.5, 10: 2.5})), fitted.recommend_for({4: 0.5, 10: 2.5})
        )
        with pytest.raises(ValueError, match="both in its index and among its values"):
            fitted.recommend_for(pd.Series(history))
        for argument in "items", "exclude":
            with pytest.raises(ValueError, match=r"pass its \.index"):
                fitted.recommend(3, **{argument: items.value_counts()})
    assert_array_equal(fitted.recommend_for(items.groupby(items).count()), fitted.recommend_for(history))
    assert_array_equal(fitted.recommend_for(items[3:]), fitted.recommend_for([10, 10, 13]))


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame])
def test_excluded_pairs_are_matched_by_name(case, form):
    model, X, y = case
    found = model.fit(pd.DataFrame(X, columns=["user", "item"]), y).recommend(3, 3)[0]
    for banned in {"item": found[:1], "user": [3]}, {"item": found[:1], "who": [3]}:
        assert_array_equal(model.recommend(3, 2, exclude=form(banned))[0], found[1:])
    assert_array_equal(model.recommend("guest", exclude=form(banned)), model.recommend(999))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('u1,b,"4,5"', "'4,5' at row 1"),
        ("u1,b,4 stars", "'4 stars' at row 1"),
        (" u1 ,b,4", "differ only in spaces"),
        ("u1,a\xa0,4", "differ only in spaces"),
        ("u1, ,4", "blank"),
        ("u1,,4", "missing id .* row 1"),
    ],
)
def test_a_table_saved_with_a_slip_is_refused(case, row, message):
    frame = pd.read_csv(io.StringIO(f"user,item,rating\nu1,a,5\n{row}\nu2,a,3"))
    with pytest.raises(ValueError, match=message):
        case[0].fit(frame[["user", "item"]], frame.rating)
