"""What every strategy promises, through `Study`, with experience and without."""

import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from fastls import tune
from fastls.tune.space._space import Space
from fastls.tune.strategies import STRATEGIES

OWN = GaussianProcessRegressor(Matern(nu=2.5), alpha=1e-3, optimizer=None)
MODELS = [name for name in STRATEGIES if name not in ("grid", "random")] + [pytest.param(OWN, id="own")]
TRANSFER = [model for model in MODELS if model != "gp"]
SAMPLING = ["random", *MODELS]
ALL = ["grid", *SAMPLING]

PLANE = {"x": tune.Float(0, 1), "y": tune.Float(0, 1)}
FINITE = {
    "kind": tune.Choice(["a", "b", None]),
    "x": tune.Float(0, 1, points=3),
    "n": tune.Int(1, 2, when={"kind": "a"}),
}
MIXED = [
    {
        "kind": tune.Choice(["a", "b"]),
        "x": tune.Float(0, 1),
        "n": tune.Int(1, 1000, log=True, when={"kind": "a"}),
        "y": tune.Float(1e-3, 1, log=True, when={"kind": "b"}),
    },
    {"kind": tune.Choice({"pair": (1, 2)}), "x": tune.Choice([0.25, 0.5]), "y": tune.Float(0, 1, step=0.1)},
]

with_and_without = pytest.mark.parametrize("informed", [False, True], ids=["alone", "experience"])


def score(params, shift=0.0):
    distance = (params["x"] - 0.7 - shift) ** 2 + (params.get("y", 0.3) - 0.3 + shift) ** 2
    return -distance - 0.1 * (params.get("kind") == "b")


def past_runs(space, shifts=(-0.05, 0.0, 0.05), count=30):
    checked, rng = Space(space), np.random.default_rng(0)
    runs = [
        (i, shift, checked.labels(row))
        for i, shift in enumerate(shifts)
        for row in checked.sample(count, rng)
    ]
    return pd.DataFrame([{"dataset": f"d{i}", "score": score(p, shift), **p} for i, shift, p in runs])


def experience(frame):
    meta = {name: {"size": float(i)} for i, name in enumerate(frame.dataset.unique())}
    return tune.Experience.from_frame(
        frame, dataset="dataset", score="score", maximize=True, meta_features=meta
    )


def study_of(strategy, space, informed=False, **options):
    past = experience(past_runs(space)) if informed else None
    options = {"maximize": True, "seed": 0, "experience": past, "meta_features": {"size": 1.2}} | options
    return tune.Study(space, strategy=strategy, **options)


def proposed(study):
    return [tuple(trial.params.items()) for trial in study.trials]


def points(trials):
    return np.array([[trial.params["x"], trial.params["y"]] for trial in trials])


@with_and_without
@pytest.mark.parametrize("strategy", SAMPLING)
def test_proposals_lie_in_a_mixed_space_and_repeat_with_the_seed(strategy, informed):
    first, second = (study_of(strategy, MIXED, informed) for _ in range(2))
    for study in first, second:
        study.optimize(score, n_trials=9)
    assert proposed(first) == proposed(second)
    assert len(set(proposed(first))) == 9
    for trial in first.trials:
        assert Space(MIXED).params(Space(MIXED).check(trial.params)) == trial.params
        assert {type(value) for value in trial.params.values()} <= {str, tuple, int, float}
        assert type(trial.params.get("n", 0)) is int


@with_and_without
@pytest.mark.parametrize("strategy", ALL)
def test_a_finite_space_is_used_up_once_whatever_becomes_of_the_trials(strategy, informed):
    study = study_of(strategy, FINITE, informed)
    study.add({"kind": "a", "x": 0.5, "n": 2}, -0.04)
    for number in range(11):
        trial = study.ask()
        if number % 5:  # every fifth stays pending
            study.tell(trial, math.nan if number % 4 == 0 else score(trial.params))
    assert len(set(proposed(study))) == 12
    with pytest.raises(tune.Exhausted):
        study.ask()


@pytest.mark.parametrize("strategy", ALL)
def test_only_candidates_are_proposed(strategy):
    candidates = [{"x": x, "y": y} for x, y in np.random.default_rng(1).random((8, 2)).tolist()]
    study = study_of(strategy, PLANE, informed=True, candidates=candidates + candidates[:2])
    study.add({"x": 0.5, "y": 0.5}, -0.08)
    study.optimize(score, n_trials=20)
    assert sorted(proposed(study)[1:]) == sorted(tuple(c.items()) for c in candidates)


@pytest.mark.parametrize("strategy", MODELS)
def test_it_learns_from_its_own_trials(strategy):
    study = study_of(strategy, PLANE, maximize=False)
    study.optimize(lambda params: -score(params), n_trials=25)
    # The median distance of random points from the optimum is 0.45.
    assert np.median(np.linalg.norm(points(study.trials[12:]) - [0.7, 0.3], axis=1)) < 0.3


@pytest.mark.parametrize("strategy", TRANSFER)
def test_it_starts_near_the_optimum_of_the_experience(strategy):
    trial = study_of(strategy, PLANE, informed=True).ask()
    assert np.linalg.norm(points([trial]) - [0.7, 0.3]) < 0.3


@with_and_without
@pytest.mark.parametrize("strategy", MODELS)
def test_pending_trials_keep_suggestions_apart(strategy, informed):
    study = study_of(strategy, PLANE, informed)
    study.optimize(score, n_trials=7)
    batch = points([study.ask() for _ in range(4)])
    assert min(math.dist(a, b) for a, b in itertools.combinations(batch, 2)) > 0.05


@with_and_without
@pytest.mark.parametrize("strategy", MODELS)
def test_it_moves_away_from_failures(strategy, informed):
    study = study_of(strategy, PLANE, informed)
    for x, y in itertools.product(np.linspace(0.05, 0.95, 5), repeat=2):
        study.add({"x": x, "y": y}, math.nan if x > 0.6 else -((x - 0.3) ** 2) - (y - 0.3) ** 2)
    study.optimize(lambda p: math.nan if p["x"] > 0.6 else -((p["x"] - 0.3) ** 2) - (p["y"] - 0.3) ** 2, 8)
    assert sum(trial.state == "failed" for trial in study.trials[25:]) <= 2


@with_and_without
@pytest.mark.parametrize(
    "scores",
    [[0.1] * 7, [math.nan] * 7, [1e308, -1e308, 0, 1, 5e-324, 2, 3], [0, 0, 0, 0, 0, 0, 5e-324]],
    ids=["equal", "failed", "huge", "tiny"],
)
@pytest.mark.parametrize("strategy", MODELS)
def test_degenerate_scores_give_fresh_proposals(strategy, informed, scores):
    study = study_of(strategy, PLANE, informed)
    for params, value in zip(np.random.default_rng(0).random((7, 2)), scores, strict=True):
        study.add(dict(zip("xy", params, strict=True)), value)
    for _ in range(2):
        study.tell(study.ask(), scores[0])
    assert len(set(proposed(study))) == 9
    assert ((points(study.trials) >= 0) & (points(study.trials) <= 1)).all()


@pytest.mark.parametrize("strategy", TRANSFER)
def test_experience_that_is_partial_or_says_nothing(strategy):
    frame = past_runs(PLANE)
    frame.loc[frame.dataset == "d0", "score"] = 0.5
    frame = frame[(frame.dataset != "d1") | ~frame.dataset.duplicated()]
    with pytest.warns(UserWarning, match="did not record 'y'"):
        partial = study_of(strategy, PLANE, experience=experience(frame.drop(columns="y")))
    useless = study_of(strategy, PLANE, experience=experience(frame[frame.dataset != "d2"]))
    for study in partial, useless:
        study.optimize(score, n_trials=7)
        assert len(set(proposed(study))) == 7


@pytest.mark.parametrize("strategy", ALL)
def test_a_pickled_study_goes_on(strategy):
    study = study_of(strategy, FINITE, informed=True)
    study.optimize(score, n_trials=9)
    study = pickle.loads(pickle.dumps(study))
    study.optimize(score)
    assert len(set(proposed(study))) == len(study.trials) == 12


@pytest.mark.parametrize("strategy", ["smac", "scot", "mkl-gp"])
def test_missing_meta_features_are_named(strategy):
    with pytest.raises(ValueError, match=f'"{strategy}" needs meta-features .* the study has none'):
        study_of(strategy, PLANE, informed=True, meta_features=None)
    plain = tune.Experience.from_frame(past_runs(PLANE), dataset="dataset", score="score", maximize=True)
    with pytest.raises(ValueError, match="the experience has none"):
        study_of(strategy, PLANE, experience=plain)
