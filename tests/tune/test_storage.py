import gc
import json
import multiprocessing
import os
import pickle
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, nullcontext
from pathlib import Path

import psutil
import pytest

from fastls import tune
from fastls.tune.space._space import Space
from fastls.tune.storage import _database, _forks, _workers
from fastls.tune.study import _trial_log
from fastls.tune.study._engine import Engine
from fastls.tune.study._outcome import Outcome

SPACE = {"x": tune.Float(0, 1), "kind": tune.Choice({"small": (1,), "big": (9, 9)})}
forks = pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / ("runs #%41 é.db" if sys.platform == "win32" else "runs ?#%41 é.db")


def make(path, space=SPACE, **options):
    defaults = {"maximize": True, "strategy": "random", "seed": 0, "name": "a", "model": "m"}
    return tune.Study(space, storage=path, **defaults | options)


def filled(path, n_trials=3, **options):
    study = make(path, **options)
    study.optimize(lambda params: params["x"], n_trials)
    return study


def sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


def in_processes(work, count=1):
    processes = [multiprocessing.get_context("fork").Process(target=work) for _ in range(count)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * count


def test_resuming_gives_the_trials_of_an_unbroken_study(path):
    filled(path)
    resumed, unbroken = filled(path), filled(None, 6)
    assert [(t.params, t.score) for t in resumed.trials] == [(t.params, t.score) for t in unbroken.trials]
    assert len(make(shutil.copy(path, path.parent / "copy.db")).trials) == 6
    del resumed
    assert sorted(os.listdir(path.parent)) == ["copy.db", path.name]
    assert {json.loads(text)["kind"] for (text,) in sql(path, "SELECT params FROM trials")} == {
        "small",
        "big",
    }


def test_names_are_only_text(path):
    text = "'; DROP TABLE trials; --\"\n"
    make(path, {text: tune.Choice([text])}, name=text, model=text).optimize(lambda params: 1.0)
    assert tune.Experience.open(path, model=text).to_frame()[text].tolist() == [text]


def test_the_path_is_fixed_when_the_study_opens(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    study = make(path.name)
    monkeypatch.chdir(path.parent.parent)
    pickle.loads(pickle.dumps(study)).optimize(lambda params: 1.0, 2)
    assert len(study.trials) == len(make(path).trials) == 2


@pytest.mark.parametrize("options", [{"maximize": False}, {"model": "other"}, {"strategy": "?", "name": "b"}])
def test_a_refused_study_changes_nothing(path, options):
    filled(path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=next(iter(options))):
        make(path, **options)
    assert path.read_bytes() == before


def test_a_changed_space_keeps_every_trial_and_uses_what_overlaps(path):
    make(path, {"x": tune.Int(0, 3), "old": tune.Choice([1])}, strategy="grid").optimize(lambda p: p["x"])
    with pytest.warns(UserWarning, match="2 of 4 trials.*2 whose 'x'.*'old'") as caught:
        study = make(path, {"x": tune.Int(2, 5)}, strategy="grid")
    study.optimize(lambda params: params["x"])
    assert len(caught) == 1
    assert [trial.params["x"] for trial in study.trials] == [0, 1, 2, 3, 4, 5]
    assert study._engine._log.history.rows[:, 0].tolist() == [2, 3, 4, 5]


def test_experience_is_one_models_other_studies(path):
    filled(path, 2, meta_features={"rows": 10})
    filled(path, 3, name="b", maximize=False, meta_features={"rows": 20})
    filled(path, 4, name="c", model="other")
    past = tune.Experience.open(path, model="m")
    assert (past.datasets, len(past)) == (["a", "b"], 5)
    with pytest.warns(UserWarning, match=r"no study of model 'new', only of \['m', 'other'\]"):
        assert len(tune.Experience.open(path, model="new")) == 0
    copied = tune.Experience.open(shutil.copy(path, path.parent / "copy.db"), model="m")
    seen = make(path, experience=past + copied)._engine.problem
    assert (seen.past.names, seen.past.meta_features["rows"].tolist()) == (["b"], [20])
    assert (len(seen.past.scores), seen.past.scores.max() < 0, seen.meta_features) == (3, True, {"rows": 10})
    with pytest.raises(ValueError, match=r"\['m', 'other'\]"):
        tune.Experience.open(path)


def overwrite(path, offset, content):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(content)


SPOILERS = {
    "text": (lambda path: path.write_text("a,b\n1,2\n" * 99), "not a fastls database"),
    "one byte": (lambda path: path.write_text("x"), "not a fastls database"),
    "cut short": (lambda path: os.truncate(path, 9000), "damaged"),
    "overwritten page": (lambda path: overwrite(path, 3 * 4096, b"\xff" * 4096), "damaged"),
    "bad JSON": (lambda path: sql(path, "UPDATE trials SET params = '{' WHERE number = 1"), "damaged"),
    "bad score": (lambda path: sql(path, "UPDATE trials SET score = 'x'"), "damaged"),
    "no table": (lambda path: sql(path, "DROP TABLE trials"), "damaged"),
    "foreign": (lambda path: path.unlink() or sql(path, "CREATE TABLE studies (id)"), "another program's"),
    "newer": (lambda path: sql(path, "PRAGMA user_version = 99"), "newer fastls"),
}


@pytest.mark.parametrize("kind", SPOILERS)
@pytest.mark.parametrize("use", [make, tune.Experience.open])
def test_a_file_that_cannot_be_used_is_left_as_it_was(path, kind, use):
    spoil, message = SPOILERS[kind]
    filled(path)
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        use(path)
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, [path.name])


def test_missing_files_and_folders_are_not_created(path):
    for call in (lambda: tune.Experience.open(path), lambda: make(path / "runs.db")):
        with pytest.raises(FileNotFoundError, match="does not exist"):
            call()
    for wrong in ("sqlite:///runs.db", ":memory:", path.parent):
        with pytest.raises(ValueError, match="storage"):
            make(wrong)
    study = make(path)
    if sys.platform == "win32":
        study.close()  # There an open file cannot be deleted.
    path.unlink()
    with pytest.raises(FileNotFoundError):
        study.ask()
    assert not path.exists()


@forks
def test_a_file_that_is_replaced_under_a_study_is_noticed(path):
    study = filled(path)
    filled(path.parent / "other.db")
    os.replace(path.parent / "other.db", path)
    with pytest.raises(ValueError, match="no longer holds study 'a'"):
        study.ask()


def test_a_full_disk_leaves_the_file_and_the_study_as_they_were(path):
    study = filled(path)
    trial, before = study.ask(), path.read_bytes()
    study._engine._log.stored.database._connection.execute("PRAGMA max_page_count = 1")
    with pytest.raises(OSError, match="is full"):
        study._engine.tell(trial, Outcome("failed", error="a long error " * 999))
    assert (path.read_bytes(), trial.state) == (before, "pending")
    study.tell(trial, 5.0)
    assert make(path).best_score == 5.0


@forks
def test_a_file_size_limit_keeps_what_was_told(path):
    import resource

    def work():
        study, told = filled(path), []
        resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size,) * 2)
        with pytest.raises(OSError, match="may be full"):
            study.optimize(lambda params: 1.0, 500, callbacks=[lambda study, trial: told.append(trial)])
        assert sum(trial.state == "complete" for trial in study.trials) == 3 + len(told)

    in_processes(work)
    assert len(filled(path).trials) >= 6


def test_a_lock_that_is_never_released_is_an_error(path, monkeypatch):
    study = make(path)
    monkeypatch.setattr(_database, "LOCK_TIMEOUT_SECONDS", 0)
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(TimeoutError, match="locked"):
            study.ask()
    assert study.ask().number == 0


@forks
@pytest.mark.parametrize("space", [{"x": tune.Float(0, 1)}, {"x": tune.Int(1, 80)}])
def test_eight_processes_lose_and_double_nothing(path, space):
    in_processes(lambda: filled(path, 10, space=space), count=8)
    trials = make(path, space).trials
    assert [trial.number for trial in trials] == list(range(80))
    assert len({trial.score for trial in trials}) == 80
    assert all(trial.score == trial.params["x"] for trial in trials)


@forks
def test_a_dead_workers_trial_fails_and_can_still_be_told(path):
    study = make(path)
    mine = study.ask()
    in_processes(study.ask)
    assert [(t.state, t.error) for t in study.trials] == [("pending", None), ("failed", "its worker died")]
    study.tell(1, 2.0)
    make(path).tell(mine, 1.0)
    assert [trial.score for trial in study.trials] == [1.0, 2.0]


@forks
def test_a_search_retries_a_dead_workers_trial_until_it_has_died_three_times(path):
    def engine():
        options = {"maximize": True, "method": "random", "seed": 0, "storage": path, "name": "a"}
        (opened := Engine.open(Space(SPACE), retries=True, **options)).register()
        return opened

    for expected in "interrupted", "interrupted", "failed":
        in_processes(lambda: engine().ask(_workers.this_worker()))
        assert [trial.state for trial in engine().trials()] == [expected]


def test_a_live_worker_keeps_its_trial_however_long_and_a_reused_process_id_does_not(path, monkeypatch):
    make(path).ask()
    monkeypatch.setattr(_trial_log, "LEASE_SECONDS", -1.0)
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        sql(path, f"UPDATE trials SET worker = '{_workers._machine()}|{other.pid}||'")
        assert make(path).trials[0].state == "pending"
        sql(path, "UPDATE trials SET started = started - 3600")
        assert make(path).trials[0].error == "its worker died"
        other.communicate(b"\n")


def test_a_closed_study_holds_no_file_and_can_be_read_without_it(path):
    def is_open():
        name = os.path.join(path.parent.name, path.name)  # Other tests' files have the same last part.
        return any(name in file.path for file in psutil.Process().open_files())

    with filled(path) as study:
        assert is_open()
    assert (is_open(), os.listdir(path.parent)) == (False, [path.name])
    study.optimize(lambda params: 2.0, 1)
    assert (is_open(), os.listdir(path.parent)) == (False, [path.name])
    assert len(make(path).trials) == 4
    path.unlink()
    study.close()
    for each in study, pickle.loads(pickle.dumps(study)):
        assert (each.best_score, len(each.to_frame())) == (2.0, 4)


def test_what_a_trial_found_is_among_its_params_everywhere_but_in_experience(path):
    study = make(path, {"x": tune.Int(1, 1)})
    trial = study.ask()
    trial.notes["rounds"] = 87
    study._engine.tell(trial, Outcome("complete", 1.0, found={"rounds": 87}))
    for each in study, tune.Study.load(path, "a"), pickle.loads(pickle.dumps(study)):
        assert each.best_params == each.trials[0].params == {"x": 1, "rounds": 87}
        assert list(each.to_frame())[:4] == ["number", "x", "rounds", "score"]
    assert list(tune.Experience.open(path).to_frame()) == ["dataset", "x", "score"]


def test_a_worker_on_another_machine_is_given_up_in_time(path, monkeypatch):
    make(path).ask()
    sql(path, "UPDATE trials SET worker = 'elsewhere|1|1|'")
    assert make(path).trials[0].state == "pending"
    monkeypatch.setattr(_trial_log, "LEASE_SECONDS", -1.0)
    assert make(path).trials[0].state == "failed"


def test_a_trial_takes_as_many_database_steps_among_many_as_among_few(path):
    study, steps = filled(path), []
    study._engine._log.stored.database._connection.set_progress_handler(lambda: steps.append(1), 1)

    def cost():
        steps.clear()
        study.tell(study.ask(), 1.0)
        return len(steps)

    few = cost()
    study.optimize(lambda params: 1.0, 50)
    assert 0 < cost() <= few


@forks
@pytest.mark.parametrize("own_study", [False, True])
@pytest.mark.parametrize("locked", [False, True], ids=["drafting", "in a transaction"])
def test_a_child_that_is_forked_during_ask_works_or_fails_at_once(path, locked, own_study, monkeypatch):
    monkeypatch.setattr(_forks, "WAIT_SECONDS", 0.01)
    inside, release, parent = threading.Event(), threading.Event(), os.getpid()

    def constraint(params):
        if os.getpid() == parent and study._engine._log.stored.database._connection.in_transaction == locked:
            inside.set()
            release.wait()
        return True

    def work():
        expected = pytest.raises(RuntimeError, match="forked while") if locked else nullcontext()
        with expected:
            (make(path) if own_study else study).optimize(lambda params: 1.0, 1)

    study = make(path, constraint=constraint)
    filled(path, 1)  # News, for which the suggestion is made again inside the transaction.
    asking = threading.Thread(target=study.ask)
    asking.start()
    try:
        assert inside.wait(60)
        in_processes(work)
    finally:
        release.set()
        asking.join()
    assert [trial.state for trial in study.trials] == ["complete"] * (2 - locked) + ["pending"]


@pytest.mark.parametrize(
    ("given", "uri"),
    [("file://server/share/a%20b.db", "file:////server/share/a%20b.db"), ("file:///C:/a%23.db",) * 2],
)
def test_the_uris_of_windows_paths_lose_their_host(given, uri):
    assert _database._hostless(given) == uri


def test_a_study_in_a_reference_cycle_closes_its_own_connection(path):
    gc.collect()
    before, cycle = set(_database._OPEN), [filled(path)]
    cycle.append(cycle)
    (connection,) = _database._OPEN - before
    del cycle
    gc.collect()
    assert connection not in _database._OPEN
    with pytest.raises(sqlite3.ProgrammingError, match="closed"):
        connection.execute("SELECT 1")


@forks
def test_results_survive_kills():
    command = [sys.executable, "-m", "bench.kills", "15"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "lost=0, left_pending=0" in done.stdout
