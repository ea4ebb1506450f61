import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fastls import tune

SPACE = {
    "kernel": tune.Choice(["linear", "rbf"]),
    "C": tune.Float(0.01, 100, log=True),
    "gamma": tune.Float(1e-3, 1, log=True, when={"kernel": "rbf"}),
}
GRID = {"x": tune.Int(0, 4)}


def make(space=SPACE, **options):
    return tune.Study(space, **{"maximize": True, "strategy": "random", "seed": 0} | options)


@pytest.mark.parametrize(("maximize", "best"), [(True, 1), (False, 2)])
def test_the_best_is_the_first_with_the_best_score(maximize, best):
    study = make(maximize=maximize)
    trials = [study.ask() for _ in range(5)]
    for trial, score in reversed(list(zip(trials, [2, 5, -1, 5, -1], strict=True))):
        study.tell(trial, score)
    assert (study.best_params, study.best_score) == (trials[best].params, trials[best].score)
    assert [trial.number for trial in study.trials] == list(range(5))


@pytest.mark.parametrize("score", [np.nan, np.inf, -np.inf])
def test_a_score_that_is_not_finite_fails_the_trial(score):
    study = make()
    trial = study.ask()
    study.tell(trial.number, score)
    assert (trial.state, trial.score, trial.error) == ("failed", None, f"the score is {score}")
    with pytest.raises(ValueError, match="no complete trial"):
        _ = study.best_params


@pytest.mark.parametrize("score", [None, "0.5", [1.0], np.ones(3), 1j, np.complex64(1), {"a": 1}])
def test_a_score_that_is_no_number_leaves_the_trial_pending(score):
    study = make()
    trial = study.ask()
    with pytest.raises(TypeError, match="score"):
        study.tell(trial, score)
    study.tell(trial, np.array(0.5, np.float32))
    assert study.best_score == 0.5


def test_a_trial_is_told_once_and_to_its_own_study():
    study = make()
    trial = study.ask()
    for stranger in (make(seed=1).ask(), make().ask(), 1, -1):
        with pytest.raises(ValueError, match="not asked of this study"):
            study.tell(stranger, 1.0)
    study.tell(pickle.loads(pickle.dumps(trial)), 1.0)
    with pytest.raises(ValueError, match="already been told"):
        study.tell(trial, 2.0)
    assert study.best_score == 1.0


def test_changing_params_does_not_change_the_record():
    study = make(GRID, strategy="grid")
    trial = study.ask()
    trial.params.clear()
    study.tell(trial, 1.0)
    study.best_params.clear()
    assert study.best_params == {"x": 0}


def test_added_results_count_and_are_not_proposed():
    study = make(GRID)
    study.add({"x": 3}, 9.0)
    assert sorted(study.ask().params["x"] for _ in range(4)) == [0, 1, 2, 4]
    with pytest.raises(tune.Exhausted):
        study.ask()
    with pytest.raises(ValueError, match="params: 'x' is 7"):
        study.add({"x": 7}, 10.0)
    assert (study.best_params, len(study.trials)) == ({"x": 3}, 5)


def test_only_candidates_are_proposed_each_once():
    study = make(GRID, candidates=[{"x": 4}, {"x": 1}, {"x": 4}])
    study.optimize(lambda params: params["x"])
    assert sorted(trial.params["x"] for trial in study.trials) == [1, 4]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"maximize": "minimize"}, TypeError, "maximize"),
        ({"experience": {"C": [1]}}, TypeError, "from_frame"),
        ({"candidates": []}, ValueError, "candidates is empty"),
        ({"candidates": [{"kernel": "poly", "C": 1}]}, ValueError, r"candidates\[0\]"),
        ({"meta_features": {"rows": np.nan}}, ValueError, "'rows'"),
        ({"seed": -1}, ValueError, "seed"),
        ({"seed": 0.5}, TypeError, "seed"),
        ({"name": 3}, TypeError, "name"),
        ({"storage": "runs.db"}, ValueError, "needs a name"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        make(**options)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda study: pickle.loads(pickle.dumps(study))])
@pytest.mark.parametrize(("space", "strategy"), [(SPACE, "random"), (GRID, "grid")])
def test_a_copy_goes_on_as_the_original(duplicate, space, strategy):
    study = make(space, strategy=strategy, seed=None)
    study.optimize(lambda params: 1.0, 2)
    other = duplicate(study)
    assert other.ask().params == study.ask().params
    assert other.best_params == study.best_params


def test_threads_share_a_study():
    study = make({"x": tune.Int(1, 200)})
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: study.tell(study.ask(), 1.0), range(200)))
    assert sorted(trial.params["x"] for trial in study.trials) == list(range(1, 201))


def test_the_frame_has_labels_and_keeps_clashing_names_apart():
    study = make({"score": tune.Choice({"small": (1,), "big": (9, 9)}), "n": tune.Int(1, 1)}, strategy="grid")
    assert len(study.to_frame()) == 0
    study.optimize(lambda params: len(params["score"]))
    frame = study.to_frame()
    assert list(frame) == ["number", "param_score", "n", "score", "state", "duration", "error"]
    assert (list(frame["param_score"]), list(frame["score"])) == (["small", "big"], [1, 2])
    assert frame["n"].dtype == np.int64


def test_the_default_strategy_survives_hard_scores():
    def search(objective, first):
        study = make({"x": tune.Float(0, 1)}, maximize=False, strategy="auto")
        study.add({"x": 0.9}, first)
        study.optimize(lambda params: objective(params["x"]), 14)
        return study

    assert len({trial.params["x"] for trial in search(lambda x: 1.0, 1.0).trials}) == 15
    assert search(lambda x: (x - 0.3) ** 2, 1e300).best_score < 1e-3
    failing = search(lambda x: (x - 0.3) ** 2 if x < 0.5 else np.nan, np.nan)
    assert failing.best_score < 1e-3
    assert sum(trial.state == "failed" for trial in failing.trials[-7:]) <= 1


def test_summaries_show_the_best_and_escape_text():
    study = make({"<i>": tune.Choice(["<script>", "b"])}, name="<u>", strategy="grid")
    assert "0 trials" in repr(study)
    study.tell(study.ask(), 0.875)
    study.ask()
    assert all(part in repr(study) for part in ("<u>", "1 complete, 1 pending", "0.875", "<script>"))
    page = study._repr_html_()
    assert "&lt;script&gt;" in page
    assert not any(tag in page for tag in ("<script>", "<u>", "<i>"))


def test_long_names_keep_their_ends_in_the_summary():
    study = tune.Study(
        {f"{'wrapper__' * 9}{name}": tune.Int(1, 2) for name in ("rate", "depth")}, maximize=True
    )
    for _ in range(2):
        assert "__rate" in repr(study)
        assert "__depth" in repr(study)
        study.tell(study.ask(), 1.0)
