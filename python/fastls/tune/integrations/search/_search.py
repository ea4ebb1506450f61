"""A scikit-learn search that picks its candidates one after another."""

import copy
import math
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import GridSearchCV, check_cv
from sklearn.utils import Tags, get_tags, indexable

from fastls._inputs import as_count, as_flag
from fastls._inputs._rows import check_order
from fastls._inputs._table import index_of
from fastls._stored import Stored
from fastls.tune.experience._experience import Experience
from fastls.tune.integrations.search._callbacks import observed, root_task, subtask, with_callbacks
from fastls.tune.integrations.search._candidates import Candidate, Evaluation
from fastls.tune.integrations.search._cv_results import cv_results, metric_names, report_failures
from fastls.tune.integrations.search._digests import Identity, is_unseeded, origin_of
from fastls.tune.integrations.search._folds import Job, Split, fit_plainly
from fastls.tune.integrations.search._loop import SearchLoop
from fastls.tune.integrations.search._scoring import Routed, Scoring
from fastls.tune.integrations.search._study import SearchStudy
from fastls.tune.models._wrappers import clone_with
from fastls.tune.study._settings import checked_seconds
from fastls.tune.study._study import study_of

DEFAULT_N_ITER = 20


class SMBOSearchCV(Stored, GridSearchCV):  # type: ignore[misc]
    """Cross-validated hyperparameter search that learns from each trial and from earlier data sets.

    It takes the place of `GridSearchCV` or `RandomizedSearchCV`, and has their attributes and methods.

    Parameters
    ----------
    estimator : estimator
    space : dict or list of dicts, optional
        For each parameter a list, a scipy distribution, or a `tune.Float`, `Int` or `Choice`. By default it
        is `tune.space_for(estimator)`: then the estimator as given is the first trial, and a boosted model's
        number of rounds is found from each fit.
    n_iter : int, optional
        The most configurations to try: by default 20, or with `timeout` as many as there is time for.
    timeout : float, optional
        No trial starts after this many seconds. Running ones finish, and the refit follows.
    trial_timeout : float, optional
        Run each trial in another process, and let it fail if its folds take more seconds than this together,
        or if that process dies.
    strategy : str or regressor, default "auto"
        As in `tune.Study`.
    experience : "auto", tune.Experience or None, default "auto"
        "auto" is the bundled experience for this estimator, if any, and the runs of `model` in `storage`.
    cv, scoring, refit, n_jobs, verbose, pre_dispatch, error_score, return_train_score
        As in `GridSearchCV`. Of several metrics, the search follows the one that `refit` names, or else
        the first.
    random_state : int, RandomState or Generator, optional
    storage : path, optional
        An SQLite file to which each fit adds a study. The same call on the same data resumes a search that
        was interrupted, killed or out of time.
    name : str, optional
        That study's name, to which a number is added if it is taken.
    model : str, optional
        Which stored studies learn from each other; by default those of the same class of estimator.
    param_grid, param_distributions : optional
        Other names for `space`.
    prune : bool, default False
        Whether to drop a candidate whose first folds are well behind the best one's. Its other folds and
        its mean score are then NaN.

    Attributes
    ----------
    study_ : tune.Study
        The trials, in the order of `cv_results_`.
    cv_results_, best_estimator_, best_params_, best_score_, best_index_, scorer_, n_splits_, refit_time_
        As in `GridSearchCV`. After Ctrl-C they hold the finished trials, and there is no `best_estimator_`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from fastls import SMBOSearchCV
    >>> search = SMBOSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 10, 100]})
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'n_neighbors': 10}
    """

    # Set on a clone: the origin of the search that it descends from.
    _cloned_from: str | None = None

    def __init__(
        self,
        estimator: Any,
        space: Any = None,
        *,
        n_iter: int | None = None,
        timeout: float | None = None,
        trial_timeout: float | None = None,
        strategy: Any = "auto",
        experience: Experience | str | None = "auto",
        cv: Any = None,
        random_state: Any = None,
        scoring: Any = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        n_jobs: int | None = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        storage: str | os.PathLike[str] | None = None,
        name: str | None = None,
        model: str | None = None,
        param_grid: Any = None,
        param_distributions: Any = None,
        prune: bool = False,
    ) -> None:
        super().__init__(
            estimator,
            param_grid,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.space = space
        self.n_iter = n_iter
        self.timeout = timeout
        self.trial_timeout = trial_timeout
        self.strategy = strategy
        self.experience = experience
        self.random_state = random_state
        self.storage = storage
        self.name = name
        self.model = model
        self.param_distributions = param_distributions
        self.prune = prune

    @with_callbacks
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Run the search. `params` are `groups` for the splitter and the arguments of the estimator's fit."""
        n_iter, deadline = self._checked_budget()
        self._check_arguments()
        scoring = Scoring.of(self.estimator, self.scoring, self.refit, self.error_score)
        self._followed_metric(list(scoring.named) if scoring.named else None)
        X, y = indexable(X, y)
        for name, value in {"y": y, **params}.items():
            check_order(index_of(X), index_of(value), name)
        # Only this inherited method can tell whether the metric inside a scorer takes weights.
        routed = Routed.of(self._get_routed_params_for_fit(params), params)
        job = Job(self, self.estimator, X, y, routed, scoring, self.error_score, self.return_train_score)
        cv = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits, task = _splits(cv, job), root_task(self, 1 + (self.refit is not False))
        identity = None
        if self.storage is not None:
            identity = Identity.of(self, self._cloned_from, cv, splits, scoring.followed, X, y, params)
        with observed(task, self, None, X, y, routed.hooks), ExitStack() as exits:
            study = SearchStudy(self, job, identity, exits)
            if study.stored is not None and is_unseeded(cv):
                # A search that resumes this one needs the same folds.
                (cv := copy.copy(cv)).random_state = study.stored.seed
                splits = _splits(cv, job)
            loop = SearchLoop(self, study, Evaluation(job, splits, self.prune), n_iter, deadline)
            found = {}
            try:
                loop.run(task)
                found = self._results(loop.candidates, len(splits), scoring)
                if self.refit:
                    found |= self._refitted(
                        job, found["best_params_"], subtask(task, "refit-with-best-params")
                    )
            except KeyboardInterrupt:
                with suppress(ValueError):  # There is no result yet.
                    self._keep(found or self._results(loop.candidates, len(splits), scoring), study, scoring)
                raise
            self._keep(found, study, scoring)
            study.finished = not loop.timed_out
        return self

    def __sklearn_clone__(self) -> Self:
        twin: Self = super().__sklearn_clone__()
        if self.storage is not None:
            twin._cloned_from = self._cloned_from or origin_of(self)
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = get_tags(self.estimator).target_tags.multi_output
        return tags

    def _keep(self, found: dict[str, Any], study: SearchStudy, scoring: Scoring) -> None:
        """Replace all that an earlier fit has left. A fit that fails does not get here."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.__dict__.update(found, study_=study_of(study.engine), scorer_=scoring.named or scoring.scorer)

    def _checked_budget(self) -> tuple[int | None, float]:
        """The number of trials, if it is limited, and the deadline."""
        timeout = checked_seconds("timeout", self.timeout)
        checked_seconds("trial_timeout", self.trial_timeout, positive=True)
        n_iter = DEFAULT_N_ITER if timeout is None else None
        n_iter = n_iter if self.n_iter is None else as_count(self.n_iter, "n_iter")
        return n_iter, math.inf if timeout is None else time.monotonic() + timeout

    def _check_arguments(self) -> None:
        if not hasattr(self.estimator, "fit"):
            raise TypeError(f"estimator must be an object with a fit method, not {self.estimator!r:.60}")
        if not (isinstance(self.refit, bool | np.bool_ | str) or callable(self.refit)):
            raise ValueError(
                f"refit must be True, False, a metric's name or a function, not {self.refit!r:.60}"
            )
        if not (isinstance(self.error_score, Real) or self.error_score == "raise"):
            raise ValueError(f'error_score must be a number or "raise", not {self.error_score!r:.60}')
        as_flag(self.prune, "prune")
        as_count(int(self.verbose) if isinstance(self.verbose, bool) else self.verbose, "verbose", minimum=0)

    def _followed_metric(self, metrics: list[str] | None) -> str | None:
        """The name of the metric that ranks the candidates, unless `refit` does without one."""
        if metrics is None:
            return "score"
        if self.refit is False or callable(self.refit):
            return None
        if self.refit not in metrics:
            raise ValueError(
                f"For multi-metric scoring, refit must be one of {metrics}, a function or False, "
                f"not {self.refit!r}"
            )
        return str(self.refit)

    def _results(self, candidates: list[Candidate], n_splits: int, scoring: Scoring) -> dict[str, Any]:
        report_failures(candidates, self.error_score)
        metrics = list(scoring.named) if scoring.named else metric_names(candidates)
        results = cv_results(candidates, n_splits, metrics, self.error_score, self.return_train_score)
        found = {"cv_results_": results, "n_splits_": n_splits, "multimetric_": metrics is not None}
        if callable(self.refit):
            if not isinstance(best := self.refit(results), Integral):
                raise TypeError(f"refit must return the index of a candidate, not {best!r:.60}")
            if not 0 <= int(best) < len(candidates):
                raise IndexError(f"refit returned {best}, but there are {len(candidates)} candidates")
        elif metric := self._followed_metric(metrics):
            best = results[f"rank_test_{metric}"].argmin()
            found["best_score_"] = results[f"mean_test_{metric}"][best]
        else:
            return found
        return found | {"best_index_": best, "best_params_": results["params"][best]}

    def _refitted(self, job: Job, params: dict[str, Any], task: Any) -> dict[str, Any]:
        model, started = clone_with(job.estimator, params), time.perf_counter()
        with observed(task, self, model, job.X, job.y, job.routed.hooks):
            fit_plainly(model, job.X, job.y, job.routed.fit)
        found = {"best_estimator_": model, "refit_time_": time.perf_counter() - started}
        return found | {name: getattr(model, name) for name in ["feature_names_in_"] if hasattr(model, name)}


def _splits(cv: Any, job: Job) -> list[Split]:
    """Each as two arrays of row numbers, also where `cv` gives masks."""
    splits = [tuple(map(np.asarray, split)) for split in cv.split(job.X, job.y, **job.routed.split)]
    if not splits:
        raise ValueError("cv gave no splits: is it a generator that has been used up?")
    return [(_row_numbers(train), _row_numbers(test)) for train, test in splits]


def _row_numbers(rows: Any) -> Any:
    return np.flatnonzero(rows) if rows.dtype == bool else rows
