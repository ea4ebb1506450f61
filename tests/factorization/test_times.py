import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

from fastls import LeaveLastOut, Recommender, SplitByTime, _native, ranking_scores
from fastls.factorization.ranking._timeline import as_log, successors_in
from fastls.factorization.serving._lists import Lists
from reference import ranking as reference

SHOP = reference.shop()
X, DAYS = SHOP[:, :2], SHOP[:, 2]
DATES = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(DAYS, "D"))
PAST = DAYS < 90
# Each model's options and log. The last has fewer users than items.
CASES = {
    "primal": ({"method": "ease", "alpha": 30}, SHOP),
    "als": ({"method": "als", "n_factors": 8, "alpha": 5, "confidence": 3, "n_epochs": 6}, SHOP),
    "popularity": ({"method": "popularity", "horizon": 10}, SHOP),
    "dual": ({"method": "ease", "alpha": 30}, reference.shop(90, 120, 20)),
}

events = st.lists(
    st.tuples(st.integers(0, 3), st.integers(0, 70), st.integers(-9, 9), st.integers(1, 3)),
    min_size=1,
    max_size=150,
)


def log_of(rows):
    users, items, times, strengths = np.array(rows).T
    return as_log(users, 4, items, times.astype(float), strengths)


def dense(lists, width):
    owners, columns, values = lists.entries()
    return scipy.sparse.coo_array((values, (owners, columns)), (len(lists.starts), width)).toarray()


@given(events, st.sampled_from([0.7, 3, np.inf]), st.booleans(), st.booleans(), st.sampled_from([0, 0.3]))
def test_decayed_sums_equal_a_plain_loop(isa, rows, halflife, in_baskets, of_strengths, power):
    expected, totals = np.zeros((4, 71)), np.zeros(4)
    for user, baskets in reference.baskets_of(rows).items():
        for back, (time, basket) in enumerate(baskets[::-1]):
            age = (back if in_baskets else baskets[-1][0] - time) / halflife
            totals[user] += (weight := 2.0**-age * (age <= 8 or not in_baskets))
            for item, strength in basket if of_strengths else {(item, 1) for item, _ in basket}:
                expected[user, item] += weight * strength * len(basket) ** -power
    lists, found = _native.core.decay_events(*log_of(rows), halflife, in_baskets, of_strengths, power)
    assert_allclose(dense(Lists.bounded(*lists), 71), expected, rtol=1e-6)
    assert_allclose(found, totals)


@given(events)
def test_successors_are_the_largest_of_a_plain_count(isa, rows):
    found, expected = dense(successors_in(log_of(rows), 71), 71), reference.successors(rows, 71)
    assert_allclose(found, expected * (found > 0), rtol=1e-5)
    assert_allclose(found.sum(axis=1), np.sort(expected)[:, -50:].sum(axis=1), rtol=1e-5)


@given(st.lists(st.lists(st.sampled_from([-np.inf, -1.0, 0.0, 2.0]), max_size=9)), st.integers(1, 5))
def test_the_top_entries_are_those_of_a_stable_sort(isa, lists, n):
    bounds, scores = np.cumsum([0, *map(len, lists)]), np.array([x for each in lists for x in each])
    for row, first, each in zip(_native.core.top_entries(bounds, scores, n), bounds, lists, strict=False):
        order = [first + e for e in np.argsort(np.negative(each), kind="stable") if each[e] > -np.inf]
        assert row.tolist() == (order + [-1] * n)[:n]


@pytest.fixture(scope="module", params=CASES)
def case(request):
    options, rows = CASES[request.param]
    return Recommender(random_state=0, **options).fit(rows[:, :2], times=rows[:, 2]), rows


def full_lists(model, users, **options):
    found, scores = model.recommend(users, len(model.item_ids_), exclude_seen=False, **options)
    return np.take_along_axis(scores, np.argsort(found), axis=-1)


def test_times_find_what_comes_next():
    rows = reference.shop(habit=0)
    [(train, test)] = LeaveLastOut().split(rows[:, :2])
    timed = Recommender(n_factors=8, random_state=0).fit(rows[train, :2], times=rows[train, 2])
    plain = Recommender("ease", random_state=0).fit(rows[train, :2])
    scores = [ranking_scores(model, rows[test, :2], n=2)["recall"] for model in (timed, plain)]
    assert scores[0] > 0.9 > 0.7 > scores[1]
    # Nothing is taken twice here, so repeats must not crowd the lists.
    assert ranking_scores(timed, rows[test, :2], n=2, exclude_seen=False)["recall"] > 0.9


@pytest.mark.parametrize("habit", [0.05, 0.3, 0.9])
def test_a_list_with_repeats_is_no_worse_than_own_counts_plus_popularity(habit):
    rows = reference.shop(habit=habit, seed=1)
    train, test = rows[rows[:, 2] < 90], rows[rows[:, 2] >= 90, :2]
    model = Recommender("ease", alpha=30, horizon=10, random_state=0).fit(train[:, :2], times=train[:, 2])
    counts = scipy.sparse.coo_array((np.ones(len(train)), tuple(train[:, :2].T))).toarray()
    relevant = {user: set(test[test[:, 0] == user, 1]) for user in set(test[:, 0])}
    rule = np.argsort(-counts - counts.sum(axis=0) / counts.sum(axis=0).max())[:, :10]
    found = ranking_scores(model, test, exclude_seen=False)
    assert found["ndcg"] > 0.98 * reference.ranking_scores(rule, relevant, 10, 80)["ndcg"]
    lists = model.recommend(range(200), exclude_seen=False)[0]
    assert found == pytest.approx(reference.ranking_scores(lists, relevant, 10, 80))


def test_the_rows_order_and_the_times_form_change_nothing():
    def lists(rows, times, horizon):
        model = Recommender("ease", alpha=30, horizon=horizon, random_state=0).fit(X[rows], times=times)
        return model.recommend([*range(50), -1], exclude_seen=False)

    order = np.random.default_rng(0).permutation(len(X))
    expected, dates = lists(slice(None), DAYS, 10), DATES[order]
    for times in (
        dates.to_numpy("M8[D]"),
        pl.Series(dates.dt.tz_localize("Asia/Tokyo")),
        dates.dt.date.tolist(),
    ):
        found = lists(order, times, "10D")
        assert_array_equal(found[0], expected[0])
        assert_allclose(found[1], expected[1], rtol=1e-5)


@pytest.mark.parametrize("n_users", [4, 400])
@pytest.mark.parametrize("method", ["auto", "popularity"])
def test_a_stranger_gets_what_is_popular_lately(method, n_users):
    rows = [(user, "old", user % 50) for user in range(n_users)] + [(0, "other", 1)]
    rows += [(user, "new", 80 + user % 40 // 2) for user in range(0, n_users, 2)]
    model = Recommender(method, n_factors=2).fit([row[:2] for row in rows], times=[row[2] for row in rows])
    assert model.recommend(-1, 2)[0].tolist() == ["new", "old"]
    model.partial_fit([(user, "newest") for user in range(n_users // 4)], times=[999] * (n_users // 4))
    assert model.recommend(-1, 1)[0].tolist() == ["newest"]


def test_pairs_single_lists_and_explanations_agree_with_the_full_lists(case):
    model, rows = case
    users, items = [3, -1, *range(10, 30)], np.sort(model.item_ids_)
    scores = full_lists(model, users)
    pairs = np.array([(user, item) for item in items for user in users])
    assert_allclose(model.predict(pairs).reshape(-1, len(users)).T, scores, rtol=1e-4, atol=1e-5)
    assert_allclose(full_lists(model, 3), scores[0], rtol=1e-4, atol=1e-5)
    own = np.unique(rows[rows[:, 0] == 3, 1])
    found, new_scores = model.recommend(3)
    assert not np.isin(found, own).any()
    assert_allclose(new_scores, scores[0, found], rtol=1e-4, atol=1e-5)
    assert own[0] not in model.recommend(3, 200, exclude_seen=False, exclude=[(3, own[0])])[0]

    # What is left of a score without a user's contributions is the same for all who lack, or have, the item.
    for item in own[:2]:
        rests = {True: [], False: []}
        for row, user in enumerate(users[2:], 2):
            named, parts = model.explain(user, item, n=999)
            assert (np.diff(parts) <= 0).all()
            rests[item in named].append(scores[row, item] - parts.sum())
        assert all(np.ptp(each) < 0.02 * np.abs(scores[:, item]).max() for each in rests.values() if each)


def test_a_history_and_new_events_in_any_order_give_the_same_list(case):
    model, rows = case
    _, items, times = rows[rows[:, 0] == 3].T
    expected = model.recommend(3, exclude_seen=False)
    found = model.recommend_for([999, *items[::-1]], times=[0, *times[::-1]], exclude_seen=False)
    assert_allclose(found[1], expected[1], rtol=2e-2)
    later, before = copy.deepcopy(model), pickle.dumps(model)
    for part in slice(None, None, 2), slice(1, None, 2):
        later.partial_fit([(500, item) for item in items[part]], times=times[part])
    later = pickle.loads(pickle.dumps(later))
    for exclude_seen in True, False:
        assert_array_equal(
            later.recommend(500, exclude_seen=exclude_seen),
            later.recommend_for(items, times=times, exclude_seen=exclude_seen),
        )
    later.partial_fit([(3, 7), (3, 777)], times=[120, 121])
    assert_allclose(
        later.recommend(3)[1], later.recommend_for([*items, 7, 777], times=[*times, 120, 121])[1], rtol=1e-4
    )
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("method", ["auto", "ease", "als", "popularity"])
@pytest.mark.parametrize(
    "rows",
    [
        [(0, 0, 0)],
        [(user, user % 7, 5) for user in range(300)],
        [(user, 0, day) for user in range(80) for day in range(6)],
        [(user, 6 * user + day, day) for user in range(80) for day in range(6)],
    ],
    ids=["one event", "one time", "one item", "no overlap"],
)
def test_degenerate_logs_give_lists(method, rows):
    rows = np.array([*rows, (-1, -1, 3)])
    for horizon in None, 1, 99:
        model = Recommender(method, n_factors=2, horizon=horizon).fit(
            rows[:, :2], rows[:, 0] >= 0, times=rows[:, 2]
        )
        assert np.isfinite(model.recommend([0, -1, -5], 1, exclude_seen=False)[1]).all()


NOON = pd.Timestamp("2024-01-01 12:00")
THREE = [(1, 1), (1, 2), (2, 1)]


@pytest.mark.parametrize(
    ("horizon", "times", "message"),
    [
        (None, [NOON, pd.NaT, NOON], "missing value at row 1"),
        (None, [1, 2, np.nan], "missing value at row 2"),
        (None, [1, np.inf, 2], "infinity at row 1"),
        (None, [NOON, NOON, NOON.tz_localize("UTC")], "mixes time zones: row 2"),
        (None, [NOON.tz_localize(zone) for zone in ("UTC", "Asia/Tokyo", "UTC")], "mixes time zones: row 1"),
        (None, pd.Series(["01/02/2024"] * 3), "text '01/02/2024' at row 0"),
        (None, [1, 2], "each row needs one time"),
        ("14D", None, "pass times"),
        ("14D", [1, 2, 3], "times holds numbers"),
        (14, [NOON] * 3, "must be a span"),
        ("1m", [NOON] * 3, "months or minutes"),
    ],
)
def test_bad_times_are_named(horizon, times, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Recommender(horizon=horizon).fit(THREE, times=times)


def test_later_times_must_be_like_those_of_the_fit():
    timed, plain = Recommender().fit(THREE, times=[NOON] * 3), Recommender().fit(THREE)
    before = pickle.dumps(timed)
    for call, message in [
        (lambda: timed.partial_fit(THREE), "pass times"),
        (lambda: timed.partial_fit(THREE, times=[1, 2, 3]), "holds numbers.* the fit had dates"),
        (lambda: timed.recommend_for([1], times=[NOON.tz_localize("UTC")]), "without a time zone"),
        (lambda: plain.partial_fit(THREE, times=[NOON] * 3), "fitted without times"),
        (lambda: plain.recommend_for([1], times=[NOON]), "fitted without times"),
        (lambda: plain.fit(pd.DataFrame(THREE), times=pd.Series([1, 2, 3])[::-1]), "another order"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert pickle.dumps(timed) == before


def test_splits_by_time_test_on_the_last_periods():
    for times, horizon in (DAYS, 7), (DATES, "7D"):
        for start, (train, test) in zip(
            [78, 85, 92], SplitByTime(horizon, 3).split(X, times=times), strict=True
        ):
            assert_array_equal(train, np.flatnonzero(start >= DAYS))
            assert_array_equal(test, np.flatnonzero((start < DAYS) & (start + 7 >= DAYS)))
    for options, message in ({"times": DAYS}, "no row lies before period 1"), ({}, "needs each row's time"):
        with pytest.raises(ValueError, match=message):
            list(SplitByTime(50, 2).split(X, **options))


def test_a_search_routes_the_times_to_the_splits_and_the_model():
    model = Recommender("ease", horizon="10D", random_state=0)
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(model, {"alpha": [30]}, cv=SplitByTime("10D"), refit=False).fit(X, times=DATES)
    assert search.best_score_ == model.set_params(alpha=30).fit(X[PAST], times=DATES[PAST]).score(X[~PAST])
