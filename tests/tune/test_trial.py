"""The trial in the objective: reports, notes and constraints, here and on workers."""

import functools
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from joblib.externals.loky import ProcessPoolExecutor

from fastls import tune


def make(**options):
    return tune.Study({"x": tune.Int(0, 7)}, **{"maximize": False, "strategy": "grid"} | options)


@pytest.fixture(params=[False, True], ids=["in memory", "stored"])
def storage(request, tmp_path):
    return {"storage": tmp_path / "runs.db", "name": "a"} if request.param else {}


@pytest.fixture(params=["here", "threads", "processes", pytest.param("dask", marks=pytest.mark.cluster)])
def executor(request):
    if request.param == "dask":
        with request.getfixturevalue("cluster")(1, 1) as client:
            yield client
    elif request.param == "here":
        yield None
    else:
        with (ThreadPoolExecutor if request.param == "threads" else ProcessPoolExecutor)(1) as pool:
            yield pool


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_all_that_an_objective_gives_its_trial_is_stored_wherever_it_runs(executor, tmp_path):
    def objective(params, trial):
        x = params["x"]
        trial.notes["seen"] = [np.int64(x)]
        trial.notes["seen"].append("later")
        trial.set_constraint("size", 0.5 - x)
        for step in range(20):
            trial.report(loss := 5 * x + 1 / (1 + step), step)
            if x == 2:
                raise OSError("broken")
            if trial.should_prune():
                raise tune.Pruned
        return loss

    study = make(storage=tmp_path / "runs.db", name="a")
    with pytest.warns(UserWarning, match="OSError: broken"):
        study.optimize(objective, 5, executor=executor)
    for each in study, tune.Study.load(tmp_path / "runs.db", "a"), pickle.loads(pickle.dumps(study)):
        trials = each.trials
        assert [t.state for t in trials] == ["complete", "complete", "failed", "pruned", "pruned"]
        assert [t.notes for t in trials] == [{"seen": [x, "later"]} for x in range(5)]
        assert [t.constraints for t in trials] == [{"size": 0.5 - x} for x in range(5)]
        assert [t.reports[0] for t in trials] == [1, 6, 11, 16, 21]
        assert [len(t.reports) for t in trials[:3]] == [20, 20, 1]
        assert len(trials[4].reports) < 10
        assert "in objective" in trials[2].traceback
        assert each.best_trial.number == 1


class Model:
    def __call__(self, params, trial):
        return trial.number


@pytest.mark.parametrize(
    ("objective", "expected"),
    [
        (lambda params, trial: trial.number, 1),
        (lambda params, trial, /: trial.number, 1),
        (lambda params, *, trial: trial.number, 1),
        (lambda params, trial=None: trial.number, 1),
        (functools.partial(lambda data, params, trial: data + trial.number, 5), 6),
        (Model(), 1),
        (lambda trial: trial["x"], 1),
        (lambda params, trial=7: trial, 7),
        (lambda params, other=3: other, 3),
    ],
)
def test_only_a_later_parameter_named_trial_gets_it(objective, expected):
    study = make()
    study.optimize(objective, 2)
    assert study.trials[1].score == expected


def test_other_workers_see_reports_and_notes_before_the_result(tmp_path):
    study, other = (make(storage=tmp_path / "runs.db", name="a") for _ in range(2))
    trial = study.ask()
    for step in range(2):
        trial.notes["step"] = step
        trial.report(math.nan if step else 0.5, step)
        np.testing.assert_equal(
            (other.trials[0].notes, other.trials[0].reports), (trial.notes, trial.reports)
        )
    other.tell(0, 1.0)
    assert (study.best_trial.notes, list(study.best_trial.reports)) == ({"step": 1}, [0, 1])


def test_a_copy_of_a_trial_brings_back_what_it_was_given(storage):
    study = make(**storage)
    copy = pickle.loads(pickle.dumps(study.ask()))
    copy.report(0.5, 3)
    copy.notes["a"] = None
    study.tell(copy, state="pruned")
    (trial,) = study.trials
    assert (trial.state, trial.score, trial.reports, trial.notes) == ("pruned", None, {3: 0.5}, {"a": None})


def test_notes_can_be_changed_like_a_dict_also_after_the_result(tmp_path):
    study = make(storage=tmp_path / "runs.db", name="a")
    study.optimize(lambda params: 1.0, 1)
    notes, twin = study.best_trial.notes, {}
    for method, *arguments in [
        ("update", {"a": 1, "b": 2, "c": 3, "d": 4}),
        ("setdefault", "e'; --", {"f": [1.5]}),
        ("pop", "a"),
        ("__delitem__", "b"),
        ("popitem",),
        ("__ior__", {"g": "é"}),
        ("clear",),
    ]:
        assert getattr(notes, method)(*arguments) == getattr(twin, method)(*arguments)
        assert tune.Study.load(tmp_path / "runs.db", "a").best_trial.notes == twin


def test_the_frame_shows_notes_and_keeps_their_names_apart():
    study = make()
    study.optimize(lambda params: 1.0, 1)
    study.optimize(lambda params, trial: trial.notes.update(rounds=87, x="n", score=[1]) or 2.0, 1)
    frame = study.to_frame()
    assert frame.loc[1, ["score", "x", "rounds", "note_x", "note_score"]].tolist() == [2.0, 1, 87, "n", [1]]
    assert math.isnan(frame.loc[0, "rounds"])


def test_an_interrupted_trial_starts_afresh(storage):
    def objective(params, trial):
        trial.report(9.0, 5)
        trial.notes["a"] = 1
        raise KeyboardInterrupt

    study = make(**storage)
    with pytest.raises(KeyboardInterrupt):
        study.optimize(objective)
    study.optimize(lambda params, trial: trial.report(1.0, 0) or 1.0, 1)
    (trial,) = (make(**storage) if storage else study).trials
    assert (trial.reports, trial.notes) == ({0: 1.0}, {})


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda trial: trial.report("0.5", 1), "score must be one number"),
        (lambda trial: trial.report(1, 0.5), "step"),
        (lambda trial: trial.report(1, -1), "step"),
        (lambda trial: trial.report(1, 2**63), "step"),
        (lambda trial: trial.notes.update(model=object()), r"notes\['model'\]"),
        (lambda trial: trial.notes.update({1: 2}), "must be a string"),
        (lambda trial: trial.set_constraint("a", math.nan), "NaN"),
        (lambda trial: trial.set_constraint("a", True), "not a bool"),
        (lambda trial: trial.set_constraint(1, 1), "key"),
    ],
)
def test_bad_values_are_named_and_leave_the_trial_as_it_was(misuse, message, storage):
    study = make(**storage)
    trial = study.ask()
    with pytest.raises((TypeError, ValueError), match=message):
        misuse(trial)
    study.tell(trial, 1.0)
    assert (trial.state, trial.reports, trial.notes, trial.constraints) == ("complete", {}, {}, {})


def test_a_steps_first_report_stands_and_an_ended_trial_takes_none():
    study = make()
    trial = study.ask()
    trial.report(1.0, 0)
    with pytest.warns(UserWarning, match="step 0"):
        trial.report(2.0, 0)
    study.tell(trial, 1.0)
    with pytest.raises(ValueError, match="has ended"):
        trial.report(3.0, 1)
    assert trial.reports == {0: 1.0}


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("objective", [lambda p, t: 0, lambda p, *, t: 0, lambda p, trial, t: 0])
def test_a_parameter_that_would_get_no_value_is_named_before_any_trial(objective, n_jobs):
    study = tune.Study({"x": tune.Float(0, 1)}, maximize=True)
    with pytest.raises(TypeError, match=r"'t' would get no value.*named `trial`"):
        study.optimize(objective, 2, n_jobs=n_jobs)
    assert not study.trials


def test_a_decorator_may_supply_an_argument():
    @functools.wraps(lambda params, data: data)
    def objective(params):
        return objective.__wrapped__(params, 3.0)

    study = tune.Study({"x": tune.Float(0, 1)}, maximize=True)
    study.optimize(objective, 1)
    assert study.best_trial.score == 3
