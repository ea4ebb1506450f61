"""Trials that really hang, and workers that really die."""

import math
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import BrokenExecutor

import psutil
import pytest

from fastls import tune
from fastls.tune.study._processes import Processes, WorkerDied

SLEEPER = [sys.executable, "-c", "import time; time.sleep(600)"]


def make(high, **options):
    return tune.Study({"x": tune.Int(0, high)}, maximize=True, strategy="grid", **options)


def assert_all_end(folder):
    """Each file's name is the id of a process that the test started."""

    def runs(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    pids, deadline = [int(path.name) for path in folder.iterdir()], time.monotonic() + 60
    assert pids
    while any(map(runs, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def pids(tmp_path):
    (folder := tmp_path / "pids").mkdir()
    return folder


def troubled(pids):
    """A closure, as in a notebook. 1 hangs holding the GIL, and 2 dies; both have a child."""
    command = SLEEPER

    def objective(params, trial):
        (pids / str(os.getpid())).touch()
        if params["x"] == 1 or (params["x"] == 2 and sys.platform != "win32"):
            (pids / str(subprocess.Popen(command).pid)).touch()
        if params["x"] == 1:
            sum(range(10**15))
        if params["x"] == 2:
            psutil.Process().kill()
        trial.notes["x"] = params["x"]
        return params["x"]

    return objective


def assert_survived(study, pids):
    assert [trial.score for trial in study.trials] == [0, None, None, 3]
    assert "trial_timeout of 2 seconds" in study.trials[1].error
    assert "worker died" in study.trials[2].error
    assert study.best_trial.notes == {"x": 3}
    assert_all_end(pids)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_hang_and_a_death_each_fail_one_trial_and_leave_no_process(n_jobs, pids, tmp_path):
    study = make(3, storage=tmp_path / "runs.db", name="a")
    with pytest.warns(UserWarning, match="failed with (TimeoutError|WorkerDied)"):
        study.optimize(troubled(pids), n_jobs=n_jobs, trial_timeout=2)
    assert_survived(tune.Study.load(tmp_path / "runs.db", "a"), pids)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_dask_worker_outlives_both(pids, cluster):
    study = make(3)
    with cluster(1, 2) as client:
        before = client.run(os.getpid)
        with pytest.warns(UserWarning, match="failed with (TimeoutError|WorkerDied)"):
            study.optimize(troubled(pids), executor=client, trial_timeout=2)
        assert_survived(study, pids)
        assert client.run(os.getpid) == before


def test_a_worker_is_reused_and_replaced_unnoticed_if_it_dies_while_idle():
    with Processes(lambda call: call(), 1, 60) as workers:
        first = workers.submit(os.getpid).result()
        with pytest.raises(TimeoutError, match="its own"):
            workers.submit(lambda: exec("raise TimeoutError('its own')")).result()
        assert workers.submit(os.getpid).result() == first
        psutil.Process(first).kill()
        assert workers.submit(os.getpid).result() != first
        with pytest.raises(WorkerDied):
            workers.submit(sys.exit).result()


def test_a_worker_that_joblib_retires_for_its_memory_is_replaced(pids):
    def grow():
        (pids / str(os.getpid())).touch()
        sys.modules["os"].hoard = b"x" * 350_000_000
        time.sleep(1.1)  # joblib looks once a second.

    with Processes(lambda call: call(), 1, 60) as workers:
        workers.submit(grow).result()
        assert_all_end(pids)
        time.sleep(0.2)  # It warns if a call arrives before it has noticed.
        assert workers.submit(lambda: 7).result() == 7


@pytest.mark.parametrize("options", [{"n_jobs": 2}, {"trial_timeout": math.inf}])
def test_a_broken_pool_of_the_objectives_own_fails_only_its_trial(options):
    def objective(params):
        if params["x"] == 0:
            raise BrokenExecutor
        return 1.0

    with pytest.warns(UserWarning, match="BrokenExecutor"):
        (study := make(2)).optimize(objective, **options)
    assert [trial.score for trial in study.trials] == [None, 1, 1]


def test_an_exception_in_the_search_ends_the_running_trials(pids):
    def objective(params):
        (pids / str(os.getpid())).touch()
        while params["x"] or len(list(pids.iterdir())) < 2:
            time.sleep(0.01)
        return 1.0

    def interrupt(study, trial):
        raise KeyboardInterrupt

    study = make(9)
    with pytest.raises(KeyboardInterrupt):
        study.optimize(objective, n_jobs=2, trial_timeout=600, callbacks=[interrupt])
    assert [trial.state for trial in study.trials] == ["complete", "interrupted"]
    assert_all_end(pids)


def test_workers_end_when_the_search_is_killed(pids):
    script = f"""
import os, pathlib, time, psutil
from fastls.tune.study._processes import Processes

def work(parent):
    pathlib.Path({str(pids)!r}, str(os.getpid())).touch()
    psutil.Process(parent).kill()
    time.sleep(600)

Processes(work, 1, 600).submit(os.getpid()).result()
"""
    assert subprocess.run([sys.executable, "-c", script], stderr=subprocess.DEVNULL).returncode != 0
    assert_all_end(pids)


def test_an_objective_that_cannot_be_sent_is_an_error_at_once():
    study, lock = make(99), threading.Lock()
    with pytest.raises(BrokenExecutor, match="must be picklable"):
        study.optimize(lambda params: lock.locked(), trial_timeout=60)
    assert len(study.trials) == 1
