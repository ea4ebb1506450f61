import math
import pickle
from unittest import mock

import numpy as np
import optuna
import pytest

from fastls import tune
from fastls.tune.integrations import _optuna

optuna.logging.set_verbosity(optuna.logging.ERROR)


def branching(trial):
    """Lowest, at 0, for the "rbf" kernel with C = 10 and gamma = 0.01."""
    kernel = trial.suggest_categorical("kernel", ["linear", "poly", "rbf"])
    loss = (math.log10(trial.suggest_float("C", 1e-3, 1e3, log=True)) - 1) ** 2
    if kernel == "rbf":
        return loss + (math.log10(trial.suggest_float("gamma", 1e-4, 1, log=True)) + 2) ** 2
    return loss + 3 + (trial.suggest_int("degree", 2, 5) if kernel == "poly" else 0)


def run(objective, n_trials, direction="minimize", n_jobs=1, **options):
    study = optuna.create_study(direction=direction, sampler=tune.OptunaSampler(**{"seed": 0} | options))
    study.optimize(objective, n_trials, n_jobs=n_jobs, catch=(ArithmeticError,))
    return study


def test_conditions_are_learned_from_the_trials():
    space = run(branching, 20, strategy="random").sampler._proposer.dimensions
    assert {name: dimension.when for name, dimension in space.items()} == {
        "kernel": {},
        "C": {},
        "gamma": {"kernel": ["rbf"]},
        "degree": {"kernel": ["poly"]},
    }


def test_layers_that_depend_on_a_count():
    def objective(trial):
        return sum(trial.suggest_int(f"units{i}", 1, 500) for i in range(trial.suggest_int("layers", 1, 3)))

    space = run(objective, 20, strategy="random").sampler._proposer.dimensions
    assert [space[f"units{i}"].when for i in range(3)] == [{}, {"layers": [2, 3]}, {"layers": [3]}]


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_it_finds_the_optimum_in_either_direction(direction, sign):
    study = run(lambda trial: sign * (trial.suggest_float("x", -5, 5) - 1) ** 2, 15, direction)
    assert study.best_params["x"] == pytest.approx(1, abs=0.05)


def test_experience_guides_the_very_first_trials():
    studies = {f"data {seed}": run(branching, 60, strategy="random", seed=seed) for seed in range(4)}
    past = tune.Experience.from_optuna(studies)
    assert (past.datasets, len(past)) == (list(studies), 240)
    study = run(branching, 4, experience=past)
    assert study.trials[0].value < 1
    assert len(study.sampler._proposer.problem.past.scores) == 240


@pytest.mark.parametrize("error", [optuna.TrialPruned, ArithmeticError])
def test_it_moves_away_from_pruned_and_failed_trials(error):
    def objective(trial):
        if trial.suggest_float("x", 0, 1) > 0.4:
            raise error
        return (trial.params["x"] - 0.2) ** 2 + trial.suggest_float("y", 0, 1)

    assert np.mean([trial.value is None for trial in run(objective, 24).trials[8:]]) < 0.3


@pytest.mark.parametrize("strategy", ["grid", "random"])
def test_a_finite_space_is_covered_before_anything_repeats(strategy):
    values = [None, True, 2.5, "a", float("inf")]
    study = run(lambda trial: len(str(trial.suggest_categorical("x", values))), 7, strategy=strategy)
    assert {trial.params["x"] for trial in study.trials[:5]} == set(values)


def test_a_condition_that_cannot_be_learned_causes_no_repeats():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        return 1 + x if x > 0.4 else x + trial.suggest_float("y", 0, 1)

    assert len({str(trial.params) for trial in run(objective, 16).trials}) >= 14


def test_a_bound_that_depends_on_another_value_causes_no_repeats():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        return (x - 0.3) ** 2 - trial.suggest_float("y", 0, x)

    study = run(objective, 40)
    assert len({str(trial.params) for trial in study.trials}) == 40
    assert study.best_value == pytest.approx(-0.55, abs=0.02)


def test_a_dependent_range_of_integers_is_covered_without_repeats():
    study = run(lambda trial: trial.suggest_int("k", 1, n := trial.suggest_int("n", 1, 12)) / n + n, 25)
    assert len({str(trial.params) for trial in study.trials}) == 25


@pytest.mark.skipif(not hasattr(optuna.Trial, "set_constraint"), reason="needs Optuna 5")
def test_it_finds_the_edge_of_a_constraint_better_than_tpe():
    def objective(trial):
        x, y = (trial.suggest_float(name, 0, 10) for name in "xy")
        trial.set_constraint("c", 8 - x - y)
        return x**2 + y**2

    peer = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    peer.optimize(objective, 30)
    assert 32 <= run(objective, 30).best_value < min(peer.best_value, 32.5)


@pytest.mark.parametrize("experienced", [False, True])
def test_under_hyperband_it_sees_every_bracket_and_the_pruned_curves(experienced, monkeypatch):
    def objective(trial):
        limit = (trial.suggest_float("x", 0, 1) - 0.3) ** 2 + (trial.suggest_float("y", 0, 1) - 0.6) ** 2
        for step in range(27):
            trial.report(limit + 1 / (1 + step), step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return limit + 1 / 27

    past = tune.Experience.from_optuna(run(objective, 20, strategy="random")) if experienced else None
    monkeypatch.setattr(_optuna, "make_strategy", built := mock.Mock(wraps=_optuna.make_strategy))
    sampler, pruner = tune.OptunaSampler(past, seed=0), optuna.pruners.HyperbandPruner(max_resource=27)
    study = optuna.create_study(sampler=sampler, pruner=pruner, study_name="brackets")
    study.optimize(objective, 30)
    assert (len({str(trial.params) for trial in study.trials}), built.call_count) == (30, 1)
    history = sampler._proposer._history
    assert history.having("pruned").any()
    assert np.isfinite(history.estimates()[0]).all()
    assert study.best_value < 1 / 27 + 0.03**2


def test_running_trials_keep_suggestions_apart():
    study = run(lambda trial: trial.suggest_int("x", 1, 8), 1)
    for _ in range(7):
        study.ask().suggest_int("x", 1, 8)
    assert len({trial.params["x"] for trial in study.trials}) == 8


def test_a_seed_repeats_also_through_a_pickle():
    first, second = (
        run(branching, 8, strategy="random"),
        pickle.loads(pickle.dumps(run(branching, 4, strategy="random"))),
    )
    second.optimize(branching, 4)
    assert [trial.params for trial in first.trials] == [trial.params for trial in second.trials]


def test_a_range_too_wide_for_a_dimension_is_drawn_at_random():
    study = run(lambda trial: trial.suggest_int("seed", 0, 2**62) % 2 + trial.suggest_float("x", 0, 1), 3)
    assert len({trial.params["seed"] for trial in study.trials}) == 3


def test_import_takes_complete_trials_of_one_objective():
    study = run(branching, 3, strategy="random")
    study.tell(study.ask(), state=optuna.trial.TrialState.PRUNED)
    past = tune.Experience.from_optuna(study)
    assert past.to_frame()["score"].tolist() == [trial.value for trial in study.trials[:3]]
    study.sampler = tune.OptunaSampler(past)
    study.optimize(branching, 1)
    assert study.sampler._proposer.problem.past is None
    with pytest.raises(ValueError, match="multi-objective"):
        tune.Experience.from_optuna([optuna.create_study(directions=["minimize"] * 2)])


def test_trials_that_a_constraints_func_of_optuna_4_refused_are_no_experience(monkeypatch):
    for cls in optuna.trial.FrozenTrial, optuna.trial.BaseTrial:
        monkeypatch.delattr(cls, "constraints", raising=False)
    study, distributions = optuna.create_study(), {"x": optuna.distributions.IntDistribution(0, 3)}
    for x, constraints in enumerate([(1.0, -1.0), (-1.0, 0.0), None, (float("nan"), 0.0)]):
        options = {"params": {"x": x}, "distributions": distributions, "value": x}
        study.add_trial(optuna.trial.create_trial(system_attrs={"constraints": constraints}, **options))
    assert tune.Experience.from_optuna(study).to_frame()["x"].tolist() == [1]
