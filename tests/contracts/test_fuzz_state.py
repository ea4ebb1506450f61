"""A model whose stored arrays were damaged refuses to load or to work, or else gives numbers."""

import pickle
from functools import cache

import numpy as np
import pytest
from hypothesis import given, note
from hypothesis import strategies as st

import fastls
from contracts.calls import network, ratings, table, target
from contracts.fuzzing import cases, damaged, damages, has_nan, refusal_allowed, seeds
from contracts.state import leaves, replaced

X, Y, PAIRS, RATINGS = table(12, 3), target(12), *ratings(30, 7, 6)
MORE_PAIRS, MORE_RATINGS = ratings(12, 9, 8, seed=1)


def predict(model):
    return model.predict(X)


def learn_more(model):
    return model.partial_fit(X, Y > 0).predict(X)


def infer(fit):
    """NaN is a proper standard error, so these only have to run."""
    fit.rank, fit.effective_dof, fit.stderr, fit.intercept_stderr, repr(fit)


def summarise(fit):
    repr(fit.summary())


def tabulate(fits):
    fits.to_frame(), fits[-1].summary(), fits[1:].predict(X)


def folded():
    model = fastls.MatrixFactorization(3, n_epochs=2, random_state=0)
    return model.fit(PAIRS, RATINGS).partial_fit(*ratings(9, 8, 7))


def ranker(method, pairs):
    return (
        lambda: fastls.Recommender(method, n_factors=3, random_state=0).fit(pairs).partial_fit([(8, 1)]),
        lambda model: model.recommend(np.arange(9), 3, min_count=2)[1],
        lambda model: model.recommend_for([0, 2])[1],
        lambda model: model.similar_items([0, 5])[1],
        lambda model: model.partial_fit(MORE_PAIRS).recommend(8)[1],
    )


def timed_ranker():
    features = np.eye(3)[np.arange(12) % 3]
    return fastls.Recommender(random_state=0).fit(PAIRS, times=PAIRS.sum(axis=1), item_features=features)


# How to make each model, and what to do with it.
MODELS = {
    "Fit": (lambda: fastls.ridge(X, X[:, :2] ** 2, [1, 2], fit_intercept=True), predict, infer, summarise),
    "path": (lambda: fastls.ridge_path(X, Y, [0, 1]), predict, infer, tabulate),
    "groups": (lambda: fastls.grouped(X, Y, np.arange(12) % 2), predict, infer, tabulate),
    "Moments": (
        lambda: fastls.Moments().update(X, Y),
        lambda moments: moments.solve(fit_intercept=True).coef,
        lambda moments: (moments + moments).update(X, Y).solve(1.0).coef,
        lambda moments: infer(moments.solve()),
    ),
    "Ridge": (
        lambda: fastls.Ridge().fit(X, Y),
        predict,
        learn_more,
        summarise,
        lambda model: model.predict(X, return_std=True)[0],
    ),
    "RidgeCV": (lambda: fastls.RidgeCV().fit(X, Y), predict, summarise),
    "BestSubset": (lambda: fastls.BestSubset(2).fit(X, Y), predict, summarise),
    "Adaline": (lambda: fastls.Adaline(random_state=0).fit(X, Y), predict, learn_more),
    "Perceptron": (lambda: fastls.Perceptron(n_epochs=2, random_state=0).fit(X, Y > 0), predict, learn_more),
    "FMLPRegressor": (
        lambda: network(3, n_members=9).partial_fit(X, Y),
        lambda model: model.predict(X, return_std=True),
        learn_more,
    ),
    "primal": ranker("ease", PAIRS),
    "dual": ranker("ease", PAIRS[:, ::-1]),
    "als": ranker("als", PAIRS),
    "timed": (
        timed_ranker,
        lambda model: model.recommend(np.arange(9), 3, exclude_seen=False)[1],
        lambda model: model.predict(MORE_PAIRS),
        lambda model: model.explain(0, 11)[1],
        lambda model: model.partial_fit(MORE_PAIRS, times=MORE_PAIRS[:, 0]).recommend(8)[1],
    ),
    "gibbs": (
        lambda: fastls.MatrixFactorization(3, solver="gibbs", n_epochs=2, random_state=0).fit(PAIRS, RATINGS),
        lambda model: model.predict(MORE_PAIRS, return_std=True),
    ),
    "popularity": ranker("popularity", PAIRS),
    "MatrixFactorization": (
        folded,
        lambda model: model.predict(MORE_PAIRS),
        lambda model: model.recommend(np.arange(9), 3)[1],
        lambda model: model.recommend(1, items=[0, 6])[1],
        lambda model: model.similar_items([0, 6])[1],
        lambda model: model.partial_fit(MORE_PAIRS, MORE_RATINGS).predict(MORE_PAIRS),
    ),
}


@cache
def stored(name):
    make, *uses = MODELS[name]
    data = pickle.dumps(make())
    assert not any(has_nan(use(pickle.loads(data))) for use in uses)
    return data


@cases(0.2)
@given(st.sampled_from([*MODELS, *["MatrixFactorization"] * 3]), damages, seeds)
def test_a_damaged_model_gives_numbers_or_refuses(name, damage, seed):
    rng = np.random.default_rng(seed)
    model, uses = pickle.loads(stored(name)), MODELS[name][1:]
    arrays = [(path, leaf) for path, leaf in leaves(model) if isinstance(leaf, np.ndarray)]
    path, array = arrays[rng.integers(len(arrays))]
    note(f"damaged {path}")
    with refusal_allowed():
        loaded = replaced(model, path, damaged(array, damage, rng))
        assert not has_nan(uses[rng.integers(len(uses))](loaded))


@pytest.mark.parametrize("name", MODELS)
def test_every_use_survives_any_one_array_being_emptied(name):
    for path, array in leaves(pickle.loads(stored(name))):
        for use in MODELS[name][1:] if isinstance(array, np.ndarray) and array.ndim else ():
            with refusal_allowed():
                assert not has_nan(use(replaced(pickle.loads(stored(name)), path, array[:0]))), path


@pytest.mark.parametrize("dtype", [object, str, bool, complex])
@pytest.mark.parametrize("name", MODELS)
def test_every_use_survives_any_one_array_being_of_another_type(name, dtype):
    for path, array in leaves(pickle.loads(stored(name))):
        for use in MODELS[name][1:] if isinstance(array, np.ndarray) else ():
            with refusal_allowed():
                loaded = replaced(pickle.loads(stored(name)), path, array.astype(dtype))
                assert not has_nan(use(loaded)), path


@pytest.mark.parametrize("value", [-(2**31), -1, 2**31 - 1])
@pytest.mark.parametrize("name", MODELS)
def test_every_use_survives_any_one_array_of_integers_being_out_of_range(name, value):
    for path, array in leaves(pickle.loads(stored(name))):
        for use in MODELS[name][1:] if isinstance(array, np.ndarray) and array.dtype.kind == "i" else ():
            with refusal_allowed():
                loaded = replaced(pickle.loads(stored(name)), path, np.full_like(array, value))
                assert not has_nan(use(loaded)), path


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("part", ["coef", "intercept"])
def test_a_damaged_fit_among_many_does_not_pass_for_one_that_lacks_rows(part, value):
    fits = pickle.loads(stored("groups"))
    getattr(fits, part).flat[0] = value
    with pytest.raises(ValueError, match="not finite"):
        fits.predict(X)


def test_a_selection_of_features_must_stay_boolean():
    with pytest.raises(ValueError, match="damaged"):
        replaced(pickle.loads(stored("BestSubset")), ("result_", "_inference", "selection"), np.ones(3))
