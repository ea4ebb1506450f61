import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from fastls import Recommender
from fastls._output import _progress
from fastls.factorization.ranking import _ease, _search
from reference import ranking as reference
from reference.ranking import play_counts, tastes

GIVEN = {
    "ease": {"method": "ease", "alpha": 20},
    "als": {"method": "als", "n_factors": 8, "alpha": 5, "confidence": 3, "weighting": "log"},
    "popularity": {"method": "popularity"},
}
each_method = pytest.mark.parametrize("method", GIVEN)
each_form = pytest.mark.parametrize("shape", [(70, 25), (25, 70)], ids=["primal", "dual"])
EVENTS = tastes(5000)
TRAIN, TEST = EVENTS[:4000], EVENTS[4000:]


def given(method, **settings):
    return Recommender(random_state=0, **GIVEN[method] | settings)


def table(found, scores):
    """Full lists of items 0, 1, 2 … as a matrix."""
    return np.take_along_axis(scores, np.argsort(found), axis=-1)


def all_scores(model):
    return table(*model.recommend(np.sort(model.user_ids_), len(model.item_ids_), exclude_seen=False))


def weighed(counts, weighting):
    log = np.log2(1 + counts / np.median(counts[counts > 0]))
    return {"binary": np.sign(counts), "log": log, "linear": counts}[weighting]


@each_form
@pytest.mark.parametrize("weighting", ["binary", "log", "linear"])
@pytest.mark.parametrize("alpha", [1e-3, 3, 1e4])
def test_ease_is_a_ridge_regression_for_each_item(isa, shape, weighting, alpha):
    counts = play_counts(*shape).clip(max=50)
    X = weighed(counts, weighting)
    model = Recommender("ease", alpha=alpha, weighting=weighting).fit(scipy.sparse.csr_array(counts))
    coefficients = reference.ease(X, alpha)
    expected, tolerance = X @ coefficients, 2e-4 * np.abs(X @ coefficients).max()
    assert_allclose(all_scores(model), expected, atol=tolerance)
    history = {item: count for item, count in enumerate(counts[3]) if count}
    assert_allclose(
        table(*model.recommend_for(history, shape[1], exclude_seen=False)), expected[3], atol=tolerance
    )

    partial = np.sign(coefficients[2]) * np.sqrt(np.abs(coefficients[2] * coefficients[:, 2]))
    assert_allclose(table(*model.similar_items(2, shape[1] - 1)), np.delete(partial, 2), atol=2e-4)


def test_als_minimises_the_loss_of_the_implicit_package(isa):
    counts = play_counts(60, 40).clip(max=20)
    model = Recommender("als", n_factors=5, alpha=4, confidence=2, n_epochs=300, random_state=0)
    model.fit(scipy.sparse.csr_array(counts))
    q, p = model.user_factors_, model.item_factors_
    assert model.weighting_ == "linear"
    assert_allclose(q, reference.implicit_rows(counts, p, 4, 2), atol=2e-3)
    assert_allclose(p, reference.implicit_rows(counts.T, q, 4, 2), atol=2e-3)
    assert_allclose(all_scores(model), q @ p.T, atol=1e-5)
    history = {item: count for item, count in enumerate(counts[3]) if count}
    assert_allclose(table(*model.recommend_for(history, 40, exclude_seen=False)), q[3] @ p.T, atol=2e-3)


@each_method
def test_a_stranger_gets_the_items_with_the_most_users(method):
    model = given(method).fit(TRAIN, 1 + 1000 * (TRAIN[:, 1] == 119))
    shares = np.bincount(np.unique(TRAIN, axis=0)[:, 1]) / 300
    found, scores = model.recommend([999, 0], 120)
    assert_allclose(table(found[0], scores[0]), shares, rtol=1e-6)
    assert hasattr(model, "item_factors_") == (method == "als")


def test_popularity_s_neighbours_share_users():
    X = np.sign(play_counts(40, 20))
    cosines = X.T @ X[:, 4] / np.sqrt(X.sum(axis=0) * X[:, 4].sum())
    model = given("popularity").fit(scipy.sparse.csr_array(X))
    assert_allclose(table(*model.similar_items(4, 19)), np.delete(cosines, 4), atol=1e-6)


def test_items_that_the_model_cannot_tell_apart_come_by_popularity():
    X = [("a", "lone"), ("b", "rare"), ("c", "hit"), ("d", "hit")]
    assert Recommender().fit(X).recommend("a", 2)[0].tolist() == ["hit", "rare"]


@each_method
def test_each_form_of_the_same_events_gives_the_same_model(method):
    expected = given(method).fit(TRAIN).recommend(range(300))
    counts = pd.DataFrame(TRAIN, columns=["user", "item"]).groupby(["user", "item"], sort=False).size()
    pairs = counts.index.to_frame(index=False)
    for X, y in [
        (pairs, counts),
        (pl.from_pandas(pairs), pl.Series(counts.to_numpy(np.uint8))),
        (pairs.astype("category"), counts * 2.0**40),
        (map(tuple, TRAIN.tolist()), np.ones(len(TRAIN), bool)),
        (np.r_[TRAIN, TEST], np.arange(len(EVENTS)) < len(TRAIN)),
    ]:
        assert_array_equal(given(method).fit(X, y).recommend(range(300)), expected)


@pytest.mark.parametrize("method", ["auto", "ease", "als"])
def test_a_search_beats_popularity_and_its_choice_can_be_given(method):
    model = Recommender(method, n_factors=16, random_state=0).fit(TRAIN)
    scores = model.validation_scores_
    assert set(scores) == {"popularity", *(["ease", "als"] if method == "auto" else [method])}
    assert scores[model.method_] > 2 * scores["popularity"]
    assert model.score(TEST) > 2 * given("popularity").fit(TRAIN).score(TEST)
    chosen = {
        name: getattr(model, f"{name}_") or "auto" for name in ["method", "alpha", "confidence", "weighting"]
    }
    again = clone(model).set_params(**chosen).fit(TRAIN)
    assert again.validation_scores_ == {}
    assert_array_equal(again.recommend(range(300)), model.recommend(range(300)))


@pytest.mark.parametrize("method", ["ease", "als"])
def test_play_counts_in_the_millions_do_no_harm(method):
    plays = np.ceil(np.random.default_rng(0).lognormal(4, 3.5, len(TRAIN)))
    model = Recommender(method, n_factors=16, random_state=0)
    assert plays.max() > 1e6
    assert model.fit(TRAIN, plays).score(TEST) > 0.95 * model.fit(TRAIN).score(TEST)


def test_without_any_taste_the_lists_are_as_good_as_popularity_s():
    train, test = np.split(tastes(12_000, 3000, 600, n_groups=1), 2)
    assert Recommender(random_state=0).fit(train).score(test) > 0.95 * given("popularity").fit(train).score(
        test
    )


@pytest.mark.parametrize("peak", [-7, -3, 5, 11])
def test_a_climb_leaves_a_plateau_and_finds_the_peak(peak):
    grid = _search.Grid(None, (range(-12, 13), range(-10, 11), range(2)), (0, -4, 4, 8))

    def score(point):
        height = 30 - 7 * abs(point.alpha - peak) - abs(point.confidence - 3) / 9 + point.weighting
        return np.full(2, max(height, 0))

    assert _search._climb(grid, score, 0) == (peak, 3, 1)


def test_a_climb_does_not_follow_noise_to_heavier_settings():
    grid = _search.Grid(None, (range(9), range(9), range(1)), (0,))
    assert _search._climb(grid, lambda point: np.array([1.1, -1, 0.5, -0.5]) * sum(point), 0) == (0, 0, 0)


def test_ease_is_tried_on_the_popular_items_and_fitted_on_all(monkeypatch):
    expected = Recommender("ease", random_state=0).fit(TRAIN).score(TEST)
    monkeypatch.setattr(_search, "_inverse_size", lambda events, share: 60 if share < 0.1 else 100)
    model = Recommender("ease", random_state=0).fit(TRAIN)
    assert model.score(TEST) > 0.97 * expected
    assert model.similar_items(119)[1][0] > 0


@pytest.mark.parametrize("lacking", ["memory", "time"])
def test_auto_does_without_an_ease_that_is_too_large(monkeypatch, lacking):
    if lacking == "memory":
        monkeypatch.setattr(_ease, "MOST_BYTES", 1e12)
    else:
        monkeypatch.setattr(_search, "_inverse_size", lambda *_: 100)
        monkeypatch.setattr(_search, "_ACCEPTED_SIZE", 100)
    assert set(Recommender(n_factors=8).fit(TRAIN).validation_scores_) == {"popularity", "als"}


def test_an_ease_that_cannot_fit_is_refused_with_its_size():
    ids = np.arange(1_000_000)
    with pytest.raises(MemoryError, match=r"1,000,000 items .*'als'.* 4000.00 GB"):
        Recommender("ease").fit(np.c_[ids, ids])


@pytest.mark.parametrize("method", ["auto", *GIVEN])
@pytest.mark.parametrize(
    "X",
    [
        [(0, 0)],
        [(0, item) for item in range(300)],
        [(user, 0) for user in range(300)],
        [(user, user) for user in range(300)],
        [(user, item) for user in range(80) for item in range(6)],
    ],
    ids=["one pair", "one user", "one item", "no overlap", "full"],
)
def test_degenerate_logs_give_lists(method, X):
    model = Recommender(method, n_factors=4, random_state=0).fit(X)
    assert np.isfinite(model.recommend([0, -5], 1, exclude_seen=False)[1]).all()
    assert not np.isnan(model.similar_items(0)[1]).any()


@pytest.mark.parametrize("method", ["ease", "als"])
@pytest.mark.parametrize("alpha", [0, 1e-300, 1e300])
def test_any_alpha_gives_lists(method, alpha):
    for X in TRAIN, TRAIN[:, ::-1], TRAIN[:5]:
        assert np.isfinite(given(method, alpha=alpha).fit(X).recommend(X[0, 0], 2)[1]).all()


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({"method": "bpr"}, None, "method must be 'auto'"),
        ({"weighting": None}, None, "weighting must be 'auto'"),
        ({"alpha": -1}, None, "alpha must be finite and at least 0"),
        ({"confidence": 0}, None, "confidence must be finite and above 0"),
        ({"n_factors": 0}, None, "n_factors must be at least 1"),
        ({"n_epochs": "many"}, None, "n_epochs must be 'auto' or a number"),
        ({}, [1, -2, 1], "y has -2 at row 1: a strength must not be negative"),
        ({}, [1, 1, np.nan], "row 2"),
        ({}, [1, "n/a", 1], "'n/a' at row 1"),
        ({}, [0, 0, 0], "all strengths are 0"),
        ({"method": "als", "confidence": 1e30}, [1e30, 1, 1], "too large"),
        ({"method": "ease", "weighting": "linear"}, [1e30, 1, 1], "too large"),
    ],
)
def test_bad_input_is_named_and_loses_nothing(settings, y, message):
    model = given("als").fit(TRAIN)
    before = model.recommend(range(9))
    with pytest.raises(ValueError, match=message):
        model.set_params(**Recommender(**settings).get_params()).fit([(0, 0), (0, 1), (1, 0)], y)
    assert_array_equal(model.recommend(range(9)), before)


def test_long_fits_show_progress(monkeypatch, capsys):
    monkeypatch.setattr(_progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(_progress, "_watched", lambda: True)
    Recommender(n_factors=4).fit(TRAIN)
    shown = capsys.readouterr().err
    assert all(stage in shown for stage in ["validating", "solving", "fitting"])


@each_form
@each_method
def test_new_events_on_known_items_move_their_users_alone(method, shape):
    counts = play_counts(*shape)
    model = given(method).fit(scipy.sparse.csr_array(counts))
    before = model.recommend(range(1, shape[0]))
    events = [(0, 0), (999, 5), (0, 7), (999, 5), (0, 7), (999, 9), (998, 3)]
    model.partial_fit(events, [2, 1, 1, 4, 1, 1, 0])
    counts[0, [0, 7]] += 2
    for user, history in (0, {i: c for i, c in enumerate(counts[0]) if c}), (999, {5: 5, 9: 1}), (998, {}):
        assert_allclose(model.recommend(user, 5), model.recommend_for(history, 5), atol=1e-5)
    if method != "popularity":
        assert_array_equal(model.recommend(range(1, shape[0])), before)
    users = (counts > 0).sum(axis=0) + np.isin(range(shape[1]), [5, 9])
    assert_allclose(table(*model.recommend(-1, shape[1])), users / (shape[0] + 2), rtol=1e-6)


@pytest.mark.parametrize("method", ["ease", "als"])
def test_a_new_item_reaches_the_users_with_its_takers_taste(method):
    model = pickle.loads(pickle.dumps(given(method).fit(TRAIN)))
    for takers in range(0, 60, 6), range(60, 180, 6):
        model.partial_fit([(user, 500) for user in takers])
    wanted = (model.recommend(range(180, 300))[0] == 500).any(axis=1).reshape(-1, 6).mean(axis=0)
    assert wanted[0] > 0.8 > 0.2 > wanted[1:].max()
    assert (model.similar_items(500, 3)[0] % 6 == 0).all()


@pytest.mark.parametrize("columns", [[0, 1], [1, 0]], ids=["primal", "dual"])
def test_ease_in_chunks_with_new_items_equals_one_fit(columns):
    X, model = (
        TRAIN[np.argsort(TRAIN[:, columns[1]], kind="stable")][:, columns],
        given("ease", weighting="binary"),
    )
    for chunk in np.array_split(X, 4):
        model.partial_fit(chunk)
    assert_array_equal(all_scores(model), all_scores(clone(model).fit(X)))


@pytest.mark.parametrize("method", ["ease", "als"])
def test_a_failed_update_leaves_the_model_as_it_was(method):
    model = given(method, weighting="linear").fit(TRAIN).partial_fit([(0, 1), (400, 2)])
    before = all_scores(model)
    with pytest.raises(ValueError, match="too large"):
        model.partial_fit([(0, 3), (401, 500), (0, 500)], [1e30] * 3)
    assert_array_equal(all_scores(model), before)


@each_method
def test_the_least_strength_is_still_an_event(method):
    model = given(method).fit([*TRAIN, (500, 0)], [*np.ones(len(TRAIN)), 2.0**-200])
    model.partial_fit([(501, 0)], [1e-320])
    for found in *model.recommend([500, 501], 200)[0], model.recommend_for({0: 2.0**-200}, 200)[0]:
        assert 0 not in found
    with pytest.raises(ValueError, match="scale them up"):
        model.fit(TRAIN[:2], [1e-60, 1e-50])


@pytest.mark.parametrize(("method", "options"), [("ease", {}), ("als", {"confidence": 1})])
@pytest.mark.parametrize("alpha", [1e-9, 1e30])
def test_alpha_is_reported_as_it_was_used(method, options, alpha):
    plays = 1e6 * (1 + TRAIN[:, 0] % 3)
    model = given(method, alpha=alpha, weighting="linear", **options).fit(TRAIN, plays)
    assert model.alpha_ != alpha
    assert clone(model).set_params(alpha=model.alpha_).fit(TRAIN, plays).alpha_ == pytest.approx(
        model.alpha_, rel=0.5
    )


@pytest.mark.parametrize("weighting", ["binary", "log", "linear"])
def test_popularity_sums_the_weights_that_were_asked_for(weighting):
    counts = play_counts(40, 20).clip(max=50)
    unit, model = np.median(counts[counts > 0]), given("popularity", weighting=weighting)
    model.fit(scipy.sparse.csr_array(counts)).partial_fit([(0, 0), (0, 20), (0, 20)], [5, 7, 1])
    counts = np.c_[counts, 8 * np.eye(40, 1)] + 5 * np.eye(40, 1) * np.eye(1, 21)
    weights = np.log2(1 + counts / unit) if weighting == "log" else weighed(counts, weighting)
    assert_allclose(table(*model.recommend(-1, 21)), weights.mean(axis=0), rtol=1e-5)
    timed = clone(model).fit([(0, "a"), (1, "a"), (2, "b")], [1, 1, 99], times=[1, 1, 1])
    assert timed.recommend(-1, 1)[0].tolist() == ["a" if weighting == "binary" else "b"]


@each_form
@each_method
def test_pairs_score_as_in_the_lists_and_contributions_add_up(method, shape):
    model = given(method, n_epochs=60).fit(scipy.sparse.csr_array(play_counts(*shape)))
    scores, pairs = all_scores(model), np.indices(shape).reshape(2, -1).T
    assert_allclose(model.predict(pairs[::-1])[::-1], scores.ravel(), atol=1e-6)
    assert model.predict([(0, 999), (999, 0)]).tolist() == [0, table(*model.recommend(999, shape[1]))[0]]
    for item in range(4 * (method != "popularity")):
        assert model.explain(3, item, n=99)[1].sum() == pytest.approx(scores[3, item], abs=2e-3)
    assert model.explain(999, 0)[0].shape == (0,)
    assert_array_equal(table(*model.recommend(3, shape[1], exclude_seen=False)), scores[3])
