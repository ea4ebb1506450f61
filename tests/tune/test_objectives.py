"""Studies of several objectives."""

import math
import pickle

import numpy as np
import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fastls import plot, tune
from fastls.tune.strategies.inputs._pareto import free_boxes, non_dominated
from fastls.tune.strategies.surrogates._hypervolume import JointPrediction

PLANE = {"x": tune.Float(0, 1), "y": tune.Float(0, 1)}
tables = st.tuples(st.integers(0, 9), st.integers(1, 4)).flatmap(
    lambda shape: arrays(float, shape, elements=st.sampled_from([-1, -0.5, 0, 0.5, 1]))
)


def make(space=PLANE, **options):
    return tune.Study(space, **{"maximize": [True, False], "seed": 0} | options)


def trade(params):
    """The front is the line y = 0.3. The second objective has other units."""
    return params["x"], 1e6 * (params["x"] ** 2 + 3 * (params["y"] - 0.3) ** 2)


def shortfall(scores, reach=1.0):
    """How far the nearest trial stays behind a point of the true front, on average."""
    first, second = np.transpose(scores)
    x = np.linspace(0, reach, 50)[:, None]
    return np.maximum(x - first, second / 1e6 - x**2).min(axis=1).mean()


@given(tables)
def test_the_front_is_what_no_row_beats(scores):
    beaten = [any((other >= row).all() and (other > row).any() for other in scores) for row in scores]
    assert non_dominated(scores).tolist() == [i for i, is_beaten in enumerate(beaten) if not is_beaten]


@given(tables)
def test_the_boxes_cover_once_what_the_front_does_not_dominate(front):
    points = np.random.default_rng(0).uniform(-0.7, 1.5, (200, 1, front.shape[1]))
    lower, upper = free_boxes(front, np.full(front.shape[1], -0.7))
    inside = ((lower < points) & (points < upper)).all(axis=2).sum(axis=1)
    assert (inside == ~(points <= front).all(axis=2).any(axis=1)).all()


@pytest.mark.parametrize("count", [2, 3])
def test_the_expected_gain_is_that_of_sampling(count):
    rng = np.random.default_rng(count)
    front, mean, std = (
        rng.uniform(-1, 0.5, (6, count)),
        rng.uniform(0, 0.5, count),
        rng.uniform(0.2, 0.5, count),
    )
    lower, upper = free_boxes(front, np.full(count, -1.0))
    prediction = JointPrediction(mean[:, None], std[:, None], lower, np.minimum(upper, 1), np.zeros(1))
    points, draws = rng.uniform(-1, 1, (100_000, count)), rng.normal(mean, std, (100_000, count))
    gained = (points < draws).all(axis=1) & ~(points[:, None] <= front).all(axis=2).any(axis=1)
    assert math.exp(prediction.log_expected_improvement()[0]) == pytest.approx(2**count * gained.mean(), 0.03)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_the_search_covers_the_front_better_than_twice_as_many_random_trials(n_jobs):
    study, chance = make(), make(strategy="random")
    study.optimize(trade, 30, n_jobs=n_jobs)
    chance.optimize(trade, 60)
    assert shortfall([t.score for t in study.best_trials]) < shortfall([t.score for t in chance.trials])


def test_the_sampler_does_too_and_heeds_constraints():
    def objective(trial):
        params = {name: trial.suggest_float(name, 0, 1) for name in PLANE}
        trial.set_constraint("x", params["x"] - 0.5)
        return trade(params)

    if not hasattr(optuna.Trial, "set_constraint"):
        pytest.skip("needs Optuna 5")
    study = optuna.create_study(directions=["maximize", "minimize"], sampler=tune.OptunaSampler(seed=0))
    study.optimize(objective, 30)
    assert sum(trial.params["x"] <= 0.5 for trial in study.trials[10:]) > 14
    assert shortfall([trial.values for trial in study.best_trials], 0.5) < 0.015


@pytest.mark.parametrize("strategy", ["auto", "gp", "smac", "fmlp", "scot", "mkl-gp", "random"])
def test_every_strategy_copes_with_experience_labels_failures_and_a_constant_objective(strategy):
    def objective(params):
        return (
            math.nan if params["x"] > 0.8 else np.array([1.0, params["x"], params.get("n", 3) - params["x"]])
        )

    space = {"x": PLANE["x"], "k": tune.Choice(["a", "b"]), "n": tune.Int(1, 5, when={"k": "a"})}
    runs = {
        "dataset": ["a"] * 3 + ["b"] * 3,
        "x": [0.1, 0.5, 0.7] * 2,
        "k": ["b"] * 6,
        "score": [1, 3, 2] * 2,
    }
    past = tune.Experience.from_frame(runs, maximize=True, meta_features={"a": {"f": 1}, "b": {"f": 2}})
    study = make(
        space, maximize=[True, False, False], strategy=strategy, experience=past, meta_features={"f": 1}
    )
    study.optimize(objective, 9)
    assert len({str(trial.params) for trial in study.trials}) == 9
    assert study.best_trials
    assert strategy != "auto" or study.trials[0].params == {"x": 0.5, "k": "b"}


def test_the_front_holds_only_feasible_trials_and_is_stored(tmp_path):
    def objective(params, trial):
        trial.set_constraint("size", params["n"] - 3)
        return [params["n"], math.inf if params["n"] == 1 else abs(params["n"] - 2)]

    options = {"space": {"n": tune.Int(0, 5)}, "strategy": "grid", "storage": tmp_path / "a.db", "name": "a"}
    (study := make(**options)).optimize(objective)
    for each in (
        study,
        make(**options),
        tune.Study.load(tmp_path / "a.db", "a"),
        pickle.loads(pickle.dumps(study)),
    ):
        assert [trial.score for trial in each.best_trials] == [(2.0, 0.0), (3.0, 1.0)]
        assert (each.maximize, each.trials[1].state) == ([True, False], "failed")
        assert each.to_frame().loc[3, ["score_0", "score_1", "feasible"]].tolist() == [3, 1, True]
        assert "Pareto front: 2 trials" in repr(each)
    assert tune.Experience.open(tmp_path / "a.db").to_frame()["score"].tolist() == [0, 2, 3]
    for other in True, [True, True], [True, False, True]:
        with pytest.raises(ValueError, match="has maximize="):
            make(**options, maximize=other)


def prune(params):
    raise tune.Pruned


@pytest.mark.parametrize(
    "misuse",
    [
        lambda study: study.best_trial,
        lambda study: study.best_params,
        lambda study: study.best_score,
        lambda study: study.importances(),
        lambda study: study.ask().report(1.0, 0),
        lambda study: study.ask().should_prune(),
        lambda study: study.tell(study.ask(), state="pruned"),
        lambda study: study.optimize(prune),
        lambda study: study.optimize(prune, n_jobs=2),
        lambda study: study.optimize(lambda params, trial: pickle.loads(pickle.dumps(trial)).should_prune()),
        plot.history,
        plot.slices,
    ],
)
def test_what_needs_one_best_trial_points_to_the_front(misuse):
    study = make()
    study.add({"x": 0, "y": 0}, (1, 2))
    with pytest.raises(ValueError, match="best_trials"):
        misuse(study)
    assert len(study.trials) <= 3


@pytest.mark.parametrize("score", [1.0, (1.0,), (1, 2, 3), ("1", 2), None, {0: 1, 1: 2}, [[1], [2]]])
def test_a_wrong_score_is_refused_and_can_be_told_again(score):
    study = make()
    trial = study.ask()
    with pytest.raises((TypeError, ValueError), match="must be 2 numbers"):
        study.tell(trial, score)
    study.tell(trial, np.array([1, 2], np.float32))
    assert study.best_trials[0].score == (1.0, 2.0)


@pytest.mark.parametrize("maximize", [[], [True], ["maximize", "minimize"], [True, None]])
def test_wrong_directions_are_refused(maximize):
    with pytest.raises((TypeError, ValueError), match="maximize"):
        make(maximize=maximize)
