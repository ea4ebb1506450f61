"""Which trials are pruned, and what the surrogate makes of them."""

import math

import numpy as np
import pytest

from fastls import tune

STEPS = np.arange(40)


def decay(limit, speed=0.2):
    return limit + np.exp(-speed * STEPS)


def play(study, curve, score=lambda curve: curve[-1]):
    """One trial that reports this curve. Returns the trial."""
    trial = study.ask()
    trial.set_constraint("latency", 0)
    for step, value in enumerate(curve):
        trial.report(value, step)
        if trial.should_prune():
            study.tell(trial, state="pruned")
            return trial
    study.tell(trial, score(curve))
    return trial


def after(*curves, **options):
    options = {"maximize": False, "strategy": "random", "seed": 0} | options
    score = options.pop("score", lambda curve: curve[-1])
    study = tune.Study({"x": tune.Float(0, 1)}, **options)
    assert {play(study, curve, score).state for curve in curves} == {"complete"}
    return study


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (-1, 1), (1e-150, 0), (-1e300, 0), (1, 1e6)])
def test_a_worse_limit_is_pruned_and_a_slow_start_is_not_whatever_the_units(scale, shift):
    def outcome(curve):
        study = after(scale * decay(0.4) + shift, scale * decay(0.3) + shift, maximize=scale < 0)
        return play(study, scale * curve + shift)

    assert len(outcome(decay(0.9)).reports) < 10
    assert outcome(decay(0.25)).state == "complete"
    slow = 0.2 + 1.2 * np.exp(-0.12 * STEPS)
    assert (slow > decay(0.3))[:18].all()
    assert outcome(slow).state == "complete"


def test_nothing_is_pruned_without_a_pruner_before_two_results_or_against_the_scores():
    curves = decay(0.4), decay(0.3)
    for study in after(*curves, pruner=None), after(curves[0]), after(*curves, score=lambda c: -c[-1]):
        assert play(study, decay(5)).state == "complete"
    with pytest.raises(ValueError, match="pruner"):
        after(pruner="median")


def test_noise_delays_pruning_and_seldom_costs_a_better_trial():
    rng = np.random.default_rng(0)

    def lengths(limit, noise):
        def noisy(limit):
            return decay(limit) + rng.normal(0, noise, len(STEPS))

        return np.array([len(play(after(noisy(0.5), noisy(0.3)), noisy(limit)).reports) for _ in range(20)])

    assert lengths(0.45, 0).mean() < lengths(0.45, 0.05).mean() < len(STEPS)
    assert (lengths(0.2, 0.05) == len(STEPS)).mean() >= 0.9


@pytest.mark.parametrize(
    "bad", [math.nan, math.inf, 1e300, 50, 2.0**STEPS], ids=lambda bad: f"{np.max(bad):g}"
)
def test_a_curve_that_diverges_is_pruned_and_the_search_goes_on(bad):
    study = after(decay(0.4), decay(0.3), strategy="auto")
    for _ in range(5):
        assert len(play(study, np.where(STEPS < 2, decay(0.3), bad)).reports) < 6
    assert play(study, decay(0.2)) is study.best_trial


def test_where_the_best_report_is_the_score_a_trial_that_has_won_may_overfit():
    study = after(*(decay(limit) + 0.01 * STEPS for limit in (0.4, 0.3)), score=min)
    assert play(study, decay(0, speed=1) + 0.05 * STEPS, min) is study.best_trial


def test_an_infeasible_trial_is_not_the_one_to_beat():
    study = after(decay(0.4), decay(0.3))
    trial = study.ask()
    trial.set_constraint("latency", 1)
    for step, value in enumerate(decay(-5)):
        trial.report(value, step)
    study.tell(trial, trial.reports[39])
    assert play(study, decay(0.25)) is study.best_trial


def test_the_surrogate_sees_where_each_pruned_curve_was_heading():
    study, limits = after(decay(0.4), decay(0.3)), [0.5, 0.8, 1.5]
    assert {play(study, decay(limit)).state for limit in limits} == {"pruned"}
    scores, deviations = study._engine.history().estimates()
    assert scores[2] > scores[3] > scores[4]
    assert (np.abs(-scores[2:] - limits) < 2 * deviations[2:]).all()


def test_pruning_finds_the_best_in_a_fraction_of_the_steps():
    def objective(params, trial):
        curve = decay(math.dist(params.values(), (0.7, 0.2, 0.5)) ** 2, speed=0.1 + 0.3 * params["x"])
        for step, value in enumerate(curve):
            trial.report(value, step)
            if trial.should_prune():
                raise tune.Pruned
        return value

    study = tune.Study({name: tune.Float(0, 1) for name in "xyz"}, maximize=False, seed=0)
    study.optimize(objective, 20)
    assert study.best_score < 0.05**2
    far = [trial for trial in study.trials[2:] if math.dist(trial.params.values(), (0.7, 0.2, 0.5)) > 0.6]
    assert {trial.state for trial in far} == {"pruned"}
