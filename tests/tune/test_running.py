import gc
import itertools
import os
import signal
import sys
import threading
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor

import pytest
from joblib.externals.loky import ProcessPoolExecutor

from fastls import tune
from fastls._output import _progress
from fastls.tune.study import _optimize

both_ways = pytest.mark.parametrize("n_jobs", [1, 3])


def make(high=99, **options):
    return tune.Study({"x": tune.Int(0, high)}, maximize=True, strategy="grid", **options)


def value(params):
    return params["x"]


def states(study):
    return [trial.state for trial in study.trials]


@both_ways
def test_each_call_runs_its_trials_until_the_space_runs_out(n_jobs):
    study = make(9)
    for n_trials, expected in [(0, 0), (4, 4), (4, 8), (None, 10), (4, 10)]:
        study.optimize(value, n_trials, n_jobs=n_jobs)
        assert [trial.score for trial in study.trials] == list(range(expected))


@both_ways
def test_failures_are_recorded_and_the_study_goes_on(n_jobs, tmp_path):
    def objective(params):
        if params["x"] == 0:
            raise OSError("no file \udcff")
        return [None, float("nan"), None, 1.0][params["x"]]

    study = make(3, storage=tmp_path / "runs.db", name="a")
    with pytest.warns(UserWarning, match="failed with (OS|Type)Error"):
        study.optimize(objective, n_jobs=n_jobs)
    assert states(study) == ["failed", "failed", "failed", "complete"]
    assert [trial.error[:9] for trial in study.trials[:3]] == ["OSError: ", "the score", "TypeError"]


@both_ways
@pytest.mark.parametrize("n_trials", [2, 99])
@pytest.mark.parametrize(
    ("objective", "error"),
    [(lambda p: p["y"], KeyError), (lambda p: None, TypeError)],
)
def test_the_cause_is_raised_if_all_early_trials_fail(n_jobs, n_trials, objective, error):
    study = make()
    with pytest.warns(UserWarning, match="failed with"), pytest.raises(error, match="trials failed"):
        study.optimize(objective, n_trials, n_jobs=n_jobs)
    assert set(states(study)) == {"failed"}
    assert len(study.trials) < _optimize.EARLY_FAILURES + n_jobs


@both_ways
def test_the_first_failure_of_each_kind_warns_and_all_keep_their_tracebacks(n_jobs, tmp_path):
    def objective(params):
        return params["typo"] if params["x"] % 3 == 1 else 1 / (params["x"] % 3)

    with pytest.warns(UserWarning, match="Traceback") as caught:
        make(8, storage=tmp_path / "runs.db", name="a").optimize(objective, n_jobs=n_jobs)
    assert [warning.filename for warning in caught] == [__file__] * 2
    trials = tune.Study.load(tmp_path / "runs.db", "a").trials
    assert ["in objective" in (trial.traceback or "") for trial in trials] == [True, True, False] * 3


@pytest.mark.parametrize("bad", [float("inf"), float("nan")])
def test_scores_that_are_not_finite_never_end_the_search(bad):
    study = make()
    with pytest.warns(UserWarning, match="none of the 15 trials gave a finite score"):
        study.optimize(lambda params: bad, 15)
    study.optimize(lambda params: 1.0 if params["x"] == 40 else bad, 30)
    assert study.best_params == {"x": 40}


def test_a_timeout_replaces_the_default_number_of_trials_but_not_a_given_one():
    for options, expected in [({}, 30), ({"timeout": 3600}, 100), ({"timeout": 3600, "n_trials": 30}, 30)]:
        (study := make()).optimize(value, **options)
        assert len(study.trials) == expected


def test_a_callback_may_ask_for_the_best_before_there_is_one():
    study = make()
    study.optimize(lambda p: p["x"] or float("nan"), callbacks=[lambda study, trial: study.best_score > 2])
    assert states(study) == ["failed"] + ["complete"] * 3


def test_no_trial_starts_after_the_timeout(monkeypatch):
    study = make()
    monkeypatch.setattr(_optimize.time, "monotonic", lambda: len(study.trials))
    study.optimize(value, None, timeout=4.5)
    assert states(study) == ["complete"] * 5


def test_callbacks_see_each_trial_and_can_stop():
    study, scores = make(), []
    study.optimize(value, callbacks=[lambda s, t: scores.append(s.best_score), lambda s, t: t.score >= 2])
    assert scores == [0, 1, 2]


def test_the_bar_shows_the_best_score(monkeypatch, capsys):
    make().optimize(value)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(_progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(_progress, "_watched", lambda: True)
    make().optimize(lambda params: 0.875)
    assert "best 0.875" in capsys.readouterr().err


@both_ways
def test_ctrl_c_keeps_what_is_done_and_the_next_run_does_the_rest(n_jobs, tmp_path):
    release = threading.Event()

    def objective(params):
        if params["x"] == 4:
            signal.raise_signal(signal.SIGINT)
        if params["x"] >= 4:
            release.wait()
        return params["x"]

    study = make(9, storage=tmp_path / "runs.db", name="a")
    try:
        with pytest.raises(KeyboardInterrupt):
            study.optimize(objective, n_jobs=n_jobs)
    finally:
        release.set()
    assert set(states(study)) == {"complete", "interrupted"}
    resumed = make(9, storage=tmp_path / "runs.db", name="a")
    resumed.optimize(value)
    assert [trial.score for trial in resumed.trials] == list(range(10))


@pytest.mark.parametrize("stored", [False, True])
def test_ctrl_c_at_any_point_of_a_trial_leaves_a_sound_study(stored, tmp_path):
    """Python looks for signals on entering a function, so raise at every call that a trial makes."""
    for target in itertools.count(1, 5 if stored else 1):
        study = make(1, **{"storage": tmp_path / f"{target}.db", "name": "a"} if stored else {})
        calls = itertools.count(1)

        def trace(frame, event, argument, calls=calls, target=target):
            ours = frame.f_code.co_filename.startswith(os.path.dirname(tune.__file__))
            if ours and not frame.f_code.co_flags & 0x20 and next(calls) == target:  # Not a generator.
                raise KeyboardInterrupt

        before = sys.gettrace()
        gc.disable()  # Python swallows what a finalizer raises.
        sys.settrace(trace)
        try:
            study.optimize(value, 1)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(before)
            gc.enable()
        study.optimize(value)
        assert [trial.score for trial in study.trials] == [0, 1], target
    assert target > 20


@pytest.mark.parametrize("own_executor", [False, True])
def test_a_slow_trial_does_not_hold_up_the_others(own_executor):
    others_done = threading.Event()

    def objective(params):
        if params["x"] == 9:
            others_done.set()
        return float(params["x"] > 0 or others_done.wait(60))

    study = make(9)
    with ThreadPoolExecutor(2) as pool:
        study.optimize(objective, **{"executor": pool} if own_executor else {"n_jobs": 2})
        assert pool.submit(int).result() == 0
    assert [trial.score for trial in study.trials] == [1.0] * 10


@pytest.mark.parametrize("width", [1, 2, 5])
def test_an_executor_gets_as_many_trials_at_a_time_as_it_has_workers(width):
    study, together, most = make(4 * width - 1), threading.Barrier(width), []

    def objective(params):
        together.wait(60)
        most.append(states(study).count("pending"))
        return 1.0

    with ThreadPoolExecutor(width) as pool:
        study.optimize(objective, executor=pool)
    assert (max(most), set(states(study))) == (width, {"complete"})


def test_a_broken_pool_is_raised_and_leaves_nothing_pending():
    study = make()
    with ProcessPoolExecutor(1) as pool, pytest.raises(BrokenExecutor):
        study.optimize(lambda params: params["x"] if params["x"] < 2 else os._exit(1), executor=pool)
    assert states(study) == ["complete", "complete", "failed"]


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_dask_cluster_that_loses_a_worker_loses_no_trial(tmp_path, cluster):
    marker = tmp_path / "killed"

    def objective(params):
        if params["x"] == 5 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return params["x"]

    study = make(11, storage=tmp_path / "runs.db", name="a")
    with cluster(2, 1) as client:
        study.optimize(objective, executor=client.get_executor())
    assert marker.exists()
    assert [trial.score for trial in study.trials] == list(range(12))


@pytest.mark.parametrize(
    "options",
    [
        {"objective": 1},
        {"n_trials": -1},
        {"n_trials": 2.5},
        {"timeout": -1},
        {"timeout": "1m"},
        {"trial_timeout": 0},
        {"trial_timeout": "1m"},
        {"n_jobs": 0},
        {"executor": 4},
        {"callbacks": [1]},
    ],
)
def test_bad_arguments_are_named_before_any_trial(options):
    study = make()
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        study.optimize(**{"objective": value} | options)
    assert study.trials == []
