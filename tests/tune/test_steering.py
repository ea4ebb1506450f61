"""Constraints, known or measured, and configurations that the user enqueues."""

import math
import pickle

import numpy as np
import pytest

from fastls import tune

PLANE = {"x": tune.Float(0, 10), "y": tune.Float(0, 10)}
GRID = {"x": tune.Int(0, 9), "y": tune.Int(0, 9)}
LARGE_GRID = {"x": tune.Int(0, 99), "y": tune.Int(0, 99)}
SVC = {
    "kernel": tune.Choice({"linear": (1,), "rbf": (2,)}),
    "C": tune.Float(0.01, 100, log=True),
    "gamma": tune.Float(1e-3, 1, log=True, when={"kernel": "rbf"}),
}


def make(space=PLANE, **options):
    return tune.Study(space, **{"maximize": False, "seed": 0} | options)


def bowl(params):
    return params["x"] ** 2 + params["y"] ** 2


@pytest.mark.parametrize("space", [PLANE, GRID, LARGE_GRID], ids=["plane", "listed", "large"])
@pytest.mark.parametrize("strategy", ["auto", "random", "smac"])
def test_a_known_constraint_holds_where_one_in_a_hundred_meets_it(space, strategy):
    def constraint(params):
        return math.dist(params.values(), (5, 5)) < (0.057 * space["x"].high if space is not GRID else 1.1)

    study = make(space, strategy=strategy, constraint=constraint)
    study.optimize(bowl, 12)
    assert len({str(trial.params) for trial in study.trials}) == (5 if space is GRID else 12)
    assert all(constraint(trial.params) for trial in study.trials)
    if (strategy, space) == ("auto", PLANE):
        assert study.best_score < 1.02 * (math.sqrt(50) - 0.57) ** 2


def test_a_known_constraint_gets_objects_and_filters_the_grid_and_the_portfolio():
    runs = {"dataset": ["a"] * 3, "kernel": ["rbf", "linear", "linear"], "C": [1, 2, 3], "score": [1, 2, 3]}
    past = tune.Experience.from_frame(runs | {"gamma": [0.1, None, None]}, maximize=False)
    study = make(SVC, experience=past, constraint=lambda params: params["kernel"] == (1,))
    assert study.ask().params == {"kernel": (1,), "C": 2}
    study = make(GRID, strategy="grid", constraint=lambda params: params["x"] == params["y"])
    study.optimize(bowl)
    assert [trial.params["x"] for trial in study.trials] == list(range(10))


@pytest.mark.parametrize("space", [PLANE, GRID, LARGE_GRID], ids=["plane", "listed", "large"])
def test_a_constraint_that_nothing_meets_is_an_error(space, monkeypatch):
    monkeypatch.setattr("fastls.tune.strategies._feasible_set.MAX_DRAWS", 2000)
    with pytest.raises(ValueError, match="the constraint"):
        make(space, constraint=lambda params: False).optimize(bowl)
    with pytest.raises(TypeError, match="True or False"):
        make(space, constraint=lambda params: params["x"] - 3).ask()


@pytest.mark.parametrize(
    ("measure", "bound"),
    [
        (lambda excess: excess, 32.5),
        (lambda excess: 1e9 * math.expm1(excess), 34),
        (lambda excess: max(excess, 0), 38),
        (lambda excess: float(excess > 0), 40),
        (lambda excess: math.inf if excess > 0 else -1, 40),
    ],
    ids=["linear", "steep", "cut off", "flag", "infinite"],
)
def test_the_search_finds_the_edge_of_a_measured_constraint(measure, bound):
    def objective(params, trial):
        trial.set_constraint("sum", measure(8 - params["x"] - params["y"]))
        trial.set_constraint("idle", -1)
        return bowl(params)

    study = make()
    study.optimize(objective, 30)
    assert 32 <= study.best_score < bound


def test_a_small_feasible_region_is_found_and_only_it_gives_the_best_and_experience(tmp_path):
    def objective(params, trial):
        trial.set_constraint("far", math.dist(params.values(), (7, 7)) - 0.5)
        return bowl(params)

    study = make(storage=tmp_path / "runs.db", name="a")
    study.optimize(objective, 3)
    with pytest.raises(ValueError, match="no feasible trial yet: 3"):
        _ = study.best_params
    study.optimize(objective, 17)
    feasible = study.to_frame().query("feasible")
    assert study.best_score == feasible.score.min()
    assert len(tune.Experience.open(tmp_path / "runs.db")) == len(feasible) < 20


def at_most_five(params):
    return params["d"] <= 5


@pytest.mark.filterwarnings("ignore:.*trials of another space")
@pytest.mark.parametrize(
    "change",
    [
        {"constraint": at_most_five},
        {"space": {"d": tune.Int(1, 5)}},
        {"space": {"d": tune.Choice([2, 5])}},
        {"space": {"d": tune.Float(0, 9)}},
    ],
)
@pytest.mark.parametrize("added", [False, True])
def test_a_resumed_study_has_only_an_allowed_trial_as_its_best(change, added, tmp_path):
    options = {"space": {"d": tune.Int(1, 20)}, "maximize": True, "storage": tmp_path / "a.db", "name": "a"}
    first = make(**options)
    for d in 20, 5:
        first.add({"d": d}, d) if added else (first.enqueue({"d": d}), first.tell(first.ask(), d))
    study = make(**options | change)
    assert study.best_params == {"d": 5}
    study.add({"d": 2}, 2)
    for each in study, tune.Study.load(tmp_path / "a.db", "a"), pickle.loads(pickle.dumps(study)):
        assert (each.best_params, each.best_trials) == ({"d": 5}, [each.trials[1]])
        assert each.to_frame()["feasible"].tolist() == [False, True, True]
        assert "Infeasible: 1" in repr(each)


def test_an_added_result_that_the_constraint_refuses_is_not_the_best(tmp_path):
    study = make({"d": tune.Int(1, 20)}, constraint=at_most_five, storage=tmp_path / "a.db", name="a")
    study.add({"d": 3}, 1.0)
    study.add({"d": 20}, 0.0)
    assert study.best_params == tune.Study.load(tmp_path / "a.db", "a").best_params == {"d": 3}


@pytest.mark.parametrize("order", [1, -1])
def test_a_trial_that_never_set_a_constraint_which_others_set_is_not_feasible(order, tmp_path):
    study = make(storage=tmp_path / "a.db", name="a")
    for score, keys in [(0, ""), (1, "a"), (2, "ab"), (3, "ab")][::order]:
        trial = study.ask()
        for key in keys:
            trial.set_constraint(key, -1)
        study.tell(trial, score)
    assert study.best_score == tune.Study.load(tmp_path / "a.db", "a").best_score == 2
    assert sorted(tune.Experience.open(tmp_path / "a.db").to_frame()["score"]) == [2, 3]


def test_a_rare_region_of_finite_scores_is_found_and_then_searched():
    def objective(params):
        return -params["a"] if sum(params.values()) < 1 else math.inf

    study = make({name: tune.Float(0, 1) for name in "abcd"}, seed=3)
    study.optimize(objective, 80)
    assert {trial.state for trial in study.trials[:10]} == {"failed"}
    assert study.best_score < -0.5


@pytest.mark.parametrize("strategy", ["auto", "random"])
def test_enqueued_configurations_come_in_turn_and_are_filled_in(strategy, tmp_path):
    options = {"strategy": strategy, "storage": tmp_path / "runs.db", "name": "a"}
    whole, first = {"kernel": (1,), "C": 0.3}, make(SVC, **options)
    for params in whole, {"gamma": 0.01}, {"C": np.float64(7)}, whole:
        first.enqueue(params)
    other = make(SVC, **options)
    found = [study.ask().params for study in (other, first, other, first, other)]
    assert found[0] == found[3] == whole != found[4]
    assert (found[1]["kernel"], found[1]["gamma"], found[2]["C"]) == ((2,), 0.01, 7)


def test_the_surrogate_fills_in_the_best_for_what_is_given():
    study = make()
    study.optimize(lambda params: (params["x"] - params["y"]) ** 2 + params["x"], 20)
    study.enqueue({"x": 6})
    assert study.ask().params == {"x": 6, "y": pytest.approx(6, abs=1.5)}


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"C": 1000}, "'C' is 1000"),
        ({"c": 1}, "'c' is not among"),
        ({"kernel": "linear", "gamma": 0.1}, "exists only when"),
        ({"kernel": "linear", "C": 50}, "constraint refuses"),
    ],
)
def test_what_cannot_be_tried_is_refused_when_it_is_enqueued(params, message):
    study = make(SVC, constraint=lambda params: params["C"] < 10)
    with pytest.raises(ValueError, match=message):
        study.enqueue(params)
    assert "Enqueued" not in repr(study)
