"""Searches that run out of time, are interrupted or killed, or meet trials that hang, die or all fail."""

import os
import subprocess
import sys
import time

import joblib
import numpy as np
import pandas as pd
import polars as pl
import psutil
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.datasets import load_diabetes
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_validate
from sklearn.pipeline import make_pipeline

from fastls import SMBOSearchCV, tune
from fastls.tune.integrations.search._digests import digest

X, Y = load_diabetes(return_X_y=True)
SPACE = {"alpha": tune.Float(1e-3, 10, log=True)}


@pytest.fixture
def fits(monkeypatch):
    """The alpha of each fit of `Ridge`. Set `fits.interrupt` to the number of a fit that gets Ctrl-C."""

    class Fits(list):
        interrupt = None

    def fit(self, X, y, sample_weight=None):
        seen.append(self.alpha)
        if len(seen) == seen.interrupt:
            raise KeyboardInterrupt
        return plain(self, X, y, sample_weight)

    seen, plain = Fits(), Ridge.fit
    monkeypatch.setattr(Ridge, "fit", fit)
    return seen


def search_of(**options):
    return SMBOSearchCV(Ridge(), SPACE, **{"n_iter": 6, "cv": 2, "random_state": 0} | options)


def assert_same_results(one, other):
    assert one.cv_results_["params"] == other.cv_results_["params"]
    for key in (key for key in one.cv_results_ if key.endswith("_score")):
        np.testing.assert_array_equal(one.cv_results_[key], other.cv_results_[key])


def test_a_timeout_replaces_the_default_number_of_trials(monkeypatch, fits):
    monkeypatch.setattr(time, "monotonic", lambda: float(len(fits)))  # Each fit takes a second.
    for options, count in [
        ({"timeout": 50}, 25),
        ({"timeout": 50, "n_iter": 3}, 3),
        ({"timeout": 0}, 1),
        ({}, 20),
    ]:
        search = search_of(**{"n_iter": None, "strategy": "random"} | options).fit(X, Y)
        assert len(search.cv_results_["params"]) == count
        assert search.best_estimator_.alpha == search.best_params_["alpha"]


@pytest.mark.parametrize(("fit", "count"), [(8, 3), (13, 6)])
def test_ctrl_c_keeps_the_finished_trials(fits, fit, count):
    search, fits.interrupt = search_of(), fit
    with pytest.raises(KeyboardInterrupt):
        search.fit(X, Y)
    assert len(search.cv_results_["params"]) == count
    assert search.best_params_ == search.study_.best_params
    assert not hasattr(search, "best_estimator_")


def test_ctrl_c_before_any_result_leaves_the_last_fit(fits):
    search = search_of().fit(X, Y)
    fits.interrupt = len(fits) + 1
    with pytest.raises(KeyboardInterrupt):
        search.fit(X, Y)
    assert search.score(X, Y) > 0


@pytest.mark.parametrize(
    "options", [{}, {"prune": True, "cv": 3}, {"scoring": ["r2", "explained_variance"], "refit": "r2"}]
)
def test_the_same_call_resumes_and_ends_as_if_never_interrupted(tmp_path, fits, options):
    whole, fits.interrupt = search_of(**options).fit(X, Y), 2 * len(fits) - 3
    count, options = len(fits), options | {"storage": tmp_path / "runs.db"}
    with pytest.raises(KeyboardInterrupt):
        search_of(**options).fit(X, Y)
    assert_same_results(search_of(**options).fit(X.copy(order="F"), Y), whole)
    assert len(fits) <= 2 * count + 3
    assert tune.studies(options["storage"]) == ["search"]
    search_of(**options).fit(X, Y)
    assert tune.studies(options["storage"]) == ["search", "search #2"]


def test_a_search_that_ran_out_of_time_resumes_on_the_same_random_folds(tmp_path):
    options = {"storage": tmp_path / "runs.db", "cv": KFold(2, shuffle=True), "random_state": None}
    options |= {"scoring": lambda model, X, y: y.sum()}
    frame = pd.DataFrame(X).add_prefix("x")
    first = search_of(timeout=0, **options).fit(frame, Y).cv_results_
    second = search_of(**options).fit(frame.copy(), Y).cv_results_
    assert (len(second["params"]), second["params"][:1]) == (6, first["params"])
    assert set(second["split0_test_score"]) == set(first["split0_test_score"])


@pytest.mark.parametrize(
    ("options", "data"),
    [
        ({}, {"X": np.where(X[200, 3] == X, 0, X)}),
        ({}, {"y": Y[::-1]}),
        ({}, {"sample_weight": np.ones(len(Y))}),
        ({"cv": 3}, {}),
        ({"scoring": lambda model, X, y: 2.0}, {}),
        ({"estimator__fit_intercept": False}, {}),
        ({"space": {"alpha": tune.Float(1e-3, 20, log=True)}}, {}),
    ],
)
def test_another_call_or_other_data_starts_another_study(tmp_path, options, data):
    search = search_of(storage=tmp_path / "runs.db", timeout=0, strategy="random")
    search.set_params(scoring=(lambda model, X, y: 1.0) if "scoring" in options else None).fit(X, Y)
    assert search.set_params(**options).fit(**{"X": X, "y": Y} | data).study_.name == "search #2"


def test_data_of_every_form_is_known_by_its_content():
    cells = pd.DataFrame({"x": [0.5, np.nan], "kind": ["a", None]})
    forms = [lambda f: f, pl.from_pandas, pa.table, pd.DataFrame.to_numpy, lambda f: f.to_numpy().tolist()]
    for form in [
        *forms,
        lambda f: f.astype({"kind": "category"}),
        lambda f: sparse.csc_array(f.isna() * 1.0),
    ]:
        assert digest(form(cells)) == digest(form(cells.copy())) != digest(form(cells.fillna({"kind": "b"})))


def test_a_running_search_is_not_joined(tmp_path):
    def scoring(model, X_test, y_test):
        if not names:
            names.append(None)
            names.append(clone(search).fit(X, Y).study_.name)
        return 0.0

    names, search = [], search_of(storage=tmp_path / "runs.db", n_iter=1, scoring=scoring)
    assert [search.fit(X, Y).study_.name, names[1]] == ["search", "search #2"]


KILLED = """
import os, sys
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from fastls import SMBOSearchCV, tune

def fit(self, *data, fits=[], plain=Ridge.fit):
    fits.append(None)
    if len(fits) == 8:
        print("waiting", flush=True)
        sys.stdin.read()
    return plain(self, *data)

Ridge.fit = fit
space = {"alpha": tune.Float(1e-3, 10, log=True)}
search = SMBOSearchCV(Ridge(), space, n_iter=6, cv=2, random_state=0, storage=sys.argv[1])
search.fit(*load_diabetes(return_X_y=True))
"""


def test_the_same_call_resumes_after_a_kill(tmp_path, fits):
    command = [sys.executable, "-c", KILLED, str(tmp_path / "runs.db")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout.readline() == "waiting\n"
        child.kill()
    resumed = search_of(storage=tmp_path / "runs.db").fit(X, Y)
    assert len(fits) == 3 * 2 + 1
    assert_same_results(resumed, search_of().fit(X, Y))


def test_clones_learn_from_other_searches_but_not_from_each_other(tmp_path):
    options = {"storage": tmp_path / "runs.db", "n_iter": 3}
    search_of(name="earlier", **options).fit(X[:99], Y[:99])
    search = search_of(**options).fit(X, Y)
    for outer in search, make_pipeline(clone(search).set_params(random_state=1)):
        for fitted in cross_validate(outer, X, Y, cv=2, return_estimator=True)["estimator"]:
            study = (fitted if outer is search else fitted[-1]).study_
            assert study._engine.problem.past.names == ["earlier"]


def test_a_fitted_search_holds_no_open_file(tmp_path):
    search = search_of(storage=tmp_path / "runs.db", n_iter=2).fit(X, Y)
    assert len(search.study_.to_frame()) == 2
    with pytest.raises(ValueError, match="fits failed") as caught:
        clone(search).fit(X * np.nan, Y)
    assert not [file for file in psutil.Process().open_files() if str(tmp_path) in file.path], caught
    assert os.listdir(tmp_path) == ["runs.db"]


def fragile():
    """The class is local, so that it travels to workers as one from a notebook does."""

    class Fragile(RegressorMixin, BaseEstimator):
        def __init__(self, does="work"):
            self.does = does

        def fit(self, X, y):
            if self.does == "hang":
                time.sleep(600)
            if self.does == "die":
                os._exit(9)
            self.mean_ = y.mean()
            return self

        def predict(self, X):
            return np.full(len(X), self.mean_)

    return Fragile()


@pytest.mark.filterwarnings("ignore:One or more of the")
def test_a_trial_that_hangs_or_dies_fails_and_leaves_no_process():
    before = set(psutil.Process().children())
    search = SMBOSearchCV(
        fragile(), {"does": ["hang", "work", "die"]}, strategy="grid", cv=2, trial_timeout=3
    )
    with pytest.warns(FitFailedWarning, match="4 fits failed out of a total of 6"):
        search.fit(X, Y)
    errors = [trial.error and trial.error.partition(":")[0] for trial in search.study_.trials]
    assert (errors, search.best_params_) == (["TimeoutError", None, "WorkerDied"], {"does": "work"})
    left = set(psutil.Process().children()) - before
    assert all("resource_tracker" in " ".join(process.cmdline()) for process in left)


@pytest.mark.filterwarnings("ignore:One or more of the")
def test_a_trial_that_kills_a_worker_of_joblib_fails():
    search = SMBOSearchCV(fragile(), {"does": ["die", "work"]}, strategy="grid", cv=2, n_jobs=2)
    with joblib.parallel_config("loky"), pytest.warns(FitFailedWarning, match="TerminatedWorkerError"):
        assert search.fit(X, Y).best_params_ == {"does": "work"}


def test_an_error_that_every_fit_shares_ends_the_search_at_once(fits):
    with pytest.raises(ValueError, match=r"(?s)same error.*could not convert string to float: 'red'"):
        search_of(n_iter=50, cv=5).fit(pd.DataFrame({"x": X[:, 0], "colour": "red"}), Y)
    assert len(fits) == 5 + 2
    with (
        pytest.raises(ValueError, match=r"(?s)same error.*predict_proba"),
        pytest.warns(match="Scoring failed"),
    ):
        search_of(n_iter=50, scoring="neg_log_loss").fit(X, Y)


@pytest.mark.filterwarnings("ignore:One or more of the")
def test_an_error_of_only_a_part_of_the_space_does_not():
    grid = {"solver": ["svd", "lsqr"], "shrinkage": [0.1, 0.2, 0.3]}  # "svd" cannot shrink.
    with pytest.warns(FitFailedWarning, match="6 fits failed"):
        search = SMBOSearchCV(LinearDiscriminantAnalysis(), grid, strategy="grid", cv=2).fit(X, Y > 140)
    assert search.study_.trials[0].state == "failed"


@pytest.mark.parametrize("wrong", [{"timeout": -1}, {"timeout": "1h"}, {"trial_timeout": 0}])
def test_bad_limits_are_named(wrong):
    with pytest.raises((TypeError, ValueError), match=next(iter(wrong))):
        search_of(**wrong).fit(X, Y)
