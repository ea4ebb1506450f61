"""Stored studies without their space, and importances."""

import math
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from fastls import tune

RELEASED = Path(__file__).parents[1] / "stored" / "format_1" / "studies.sqlite"
SPACE = {
    "kernel": tune.Choice(["linear", "rbf", None]),
    "C": tune.Float(0.01, 100, log=True),
    "gamma": tune.Float(0, 1, step=0.01, when={"kernel": "rbf"}),
    "idle": tune.Int(1, 9),
}


def objective(params):
    return math.log10(params["C"]) + 10 * (params.get("gamma", 0.5) - 0.5)


def filled(path, space=SPACE, n_trials=4, **options):
    options = {"maximize": True, "strategy": "random", "seed": 3, "name": "a", "storage": path} | options
    study = tune.Study(space, **options)
    study.optimize(objective, n_trials)
    return study


def test_reading_changes_nothing(tmp_path):
    path = tmp_path / "runs.db"
    frame = filled(path).to_frame()
    filled(path, name="b", maximize=False)
    before = path.read_bytes()
    assert tune.studies(path) == ["a", "b"]
    study = tune.Study.load(path, "a")
    assert (study.name, study.maximize, study.space) == ("a", True, SPACE)
    assert study.to_frame().equals(frame)
    assert "4 complete" in repr(study)
    assert len(filled(path, SPACE | {"C": tune.Float(1e-3, 1e3, log=True)}, n_trials=0).trials) == 4
    assert path.read_bytes() == before


@pytest.mark.parametrize("candidates", [None, [{"kernel": None, "C": 1, "idle": i} for i in range(1, 10)]])
def test_a_loaded_study_goes_on_as_it_would_have(tmp_path, candidates):
    filled(tmp_path / "runs.db", candidates=candidates)
    study = tune.Study.load(tmp_path / "runs.db", "a")
    study.optimize(objective, 3)
    unbroken = filled(None, n_trials=7, candidates=candidates)
    assert [t.params for t in study.trials] == [t.params for t in unbroken.trials]


@pytest.mark.parametrize(
    ("options", "lacking"),
    [
        ({"space": SPACE | {"idle": tune.Choice({"pair": (1, 2)})}}, "the objects of 'idle'"),
        ({"constraint": lambda params: params["C"] > 1}, "its constraint"),
    ],
)
def test_what_a_file_does_not_hold_is_named_when_it_is_needed(tmp_path, options, lacking):
    best = filled(tmp_path / "runs.db", **options).best_score
    study = tune.Study.load(tmp_path / "runs.db", "a")
    assert study.best_score == best
    for go_on in study.ask, lambda: study.optimize(objective):
        with pytest.raises(ValueError, match=lacking):
            go_on()


def test_a_file_of_the_first_release_is_read_as_it_is(tmp_path):
    path = Path(shutil.copy(RELEASED, tmp_path))
    studies = [tune.Study.load(path, name) for name in tune.studies(path)]
    assert [len(study.to_frame()) for study in studies] == [6, 6]
    assert (path.read_bytes(), os.listdir(tmp_path)) == (RELEASED.read_bytes(), [path.name])


def test_a_wrong_name_or_path_is_named(tmp_path):
    with pytest.raises(FileNotFoundError):
        tune.studies(tmp_path / "runs.db")
    filled(tmp_path / "runs.db")
    with pytest.raises(ValueError, match=r"no study 'b', only \['a'\]"):
        tune.Study.load(tmp_path / "runs.db", "b")


@pytest.mark.parametrize("strategy", ["random", "auto"])
def test_importances_are_the_total_sobol_indices_and_repeat(strategy):
    study = filled(None, n_trials=60, strategy=strategy)
    # Twice the variance that each causes: C's and gamma's directly, and the kernel's by switching gamma.
    exact = {"kernel": 4 / 9 * 100 / 12, "C": 2 * 16 / 12, "gamma": 2 / 3 * 100 / 12, "idle": 0}
    shares = study.importances()
    assert shares == pytest.approx(
        {name: part / sum(exact.values()) for name, part in exact.items()}, abs=0.06
    )
    assert list(shares.values()) == sorted(shares.values(), reverse=True)
    assert shares == study.importances()


def test_the_choice_among_alternatives_is_credited_to_what_names_them():
    space = [{"model": tune.Choice([name]), f"{name}_x": tune.Float(0, 1)} for name in "ab"]
    study = tune.Study(space, maximize=True, strategy="random", seed=0)
    study.optimize(lambda params: 5 * (params["model"] == "a") + params.get("b_x", 0))
    assert study.importances()["model"] > 0.9


def test_importances_of_few_or_equal_scores():
    study = tune.Study(SPACE, maximize=True, strategy="random", seed=0)
    with pytest.raises(ValueError, match="at least 2 trials"):
        study.importances()
    study.optimize(lambda params: 0.1, 5)
    assert not np.any(list(study.importances().values()))
