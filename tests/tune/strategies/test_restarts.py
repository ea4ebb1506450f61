"""What a study does once it has converged."""

import numpy as np
import pytest
from scipy.optimize import rosen

from fastls import tune
from fastls.tune.space._space import Space
from fastls.tune.strategies import History, _auto, _restarts


def converged(space, objective, peak, count):
    """A study whose trials all lie at a local optimum."""
    study = tune.Study(space, maximize=False, seed=0)
    for step in range(count):
        params = {name: v + 1e-6 * step if isinstance(v, float) else v for name, v in peak.items()}
        study.add(params, objective(params) + 1e-2 * step)
    return study


def test_it_leaves_the_false_valley_of_rosenbrocks_function():
    space = {name: tune.Float(-2, 2) for name in "abcde"}
    peak = dict(zip(space, [-0.962, 0.936, 0.881, 0.778, 0.605], strict=True))
    study = converged(space, lambda params: rosen([*params.values()]), peak, 150)
    assert study.best_score > 3.9
    study.optimize(lambda params: rosen([*params.values()]), 100, callbacks=[lambda s, t: s.best_score < 3])
    assert study.best_score < 3


def test_lines_cross_labels_and_conditions_and_keep_to_the_constraint():
    space = {
        "x": tune.Float(0, 1),
        "kind": tune.Choice(["a", "b", "c"]),
        "n": tune.Int(1, 4, when={"kind": "b"}),
    }
    study = tune.Study(space, maximize=False, seed=0, constraint=lambda params: params["x"] < 0.9)
    for step in range(150):
        study.add({"x": 0.5 + 1e-9 * step, "kind": "a"}, 1.0 + step)
    study.optimize(lambda params: {"a": 2.0, "b": float("nan"), "c": 0.0}[params["kind"]], 12)
    assert study.best_params["kind"] == "c"
    assert max(trial.params["x"] for trial in study.trials) < 0.9


def test_a_fresh_start_finds_a_peak_that_lies_on_no_line(monkeypatch):
    def objective(params):
        x = np.array([*params.values()])
        return min(1 + 1e4 * ((x - 0.2) ** 2).sum(), 30 * ((x - 0.8) ** 2).sum())

    monkeypatch.setattr(_auto.Auto, "_refined", lambda *arguments: np.empty(0))
    study = converged({name: tune.Float(0, 1) for name in "xy"}, objective, {"x": 0.2, "y": 0.2}, 190)
    study.optimize(objective, 24)
    assert study.best_score < 0.5


@pytest.mark.parametrize(("speed", "phase"), [(1e-3, (0, None)), (0.0, (280, None))])
def test_only_a_search_whose_best_trial_stands_still_is_restarted(speed, phase):
    space = Space({name: tune.Float(0, 1) for name in "xy"})
    history = History(space)
    for number in range(300):
        history.record(number, {"x": speed * number, "y": 1e-9 * number}, "complete", number)
    assert _restarts.current_phase(history, space, 0, 100) == phase
