"""A scikit-learn search that picks its candidates one after another."""

import os
import time
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import GridSearchCV, check_cv
from sklearn.utils import Tags, get_tags, indexable

from fastls._inputs import as_count, as_flag
from fastls._stored import Stored
from fastls.tune.experience._experience import Experience
from fastls.tune.experience.runs._pipelines import clone_with
from fastls.tune.integrations._callbacks import observed, root_task, subtask, with_callbacks
from fastls.tune.integrations._candidates import Candidate
from fastls.tune.integrations._cv_results import cv_results, metric_names, report_failures
from fastls.tune.integrations._folds import Job, fit_plainly
from fastls.tune.integrations._scoring import Scoring, route
from fastls.tune.integrations._search_loop import SearchLoop
from fastls.tune.study._study import study_of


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
    n_iter : int, default 20
        The most configurations to try. None is tried twice.
    strategy : str or regressor, default "auto"
        As in `tune.Study`.
    experience : "auto", tune.Experience or None, default "auto"
        "auto" is the bundled experience for this estimator, if any, and the runs of `model` in `storage`.
    cv, scoring, refit, n_jobs, verbose, pre_dispatch, error_score, return_train_score
        As in `GridSearchCV`. Of several metrics, the search follows the one that `refit` names, or else
        the first.
    random_state : int, RandomState or Generator, optional
    storage : path, optional
        An SQLite file to which each fit adds a study.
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
        As in `GridSearchCV`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from fastls import SMBOSearchCV
    >>> search = SMBOSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 10, 100]})
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'n_neighbors': 10}
    """

    def __init__(
        self,
        estimator: Any,
        space: Any = None,
        *,
        n_iter: int = 20,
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
        self._check_arguments()
        scoring = Scoring.of(self.estimator, self.scoring, self.error_score)
        self._followed_metric(list(scoring.named) if scoring.named else None)
        X, y = indexable(X, y)
        routed = route(self, params)
        cv = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = list(cv.split(X, y, **routed.split))
        if not splits:
            raise ValueError("cv gave no splits: is it a generator that has been used up?")
        task = root_task(self, 1 + (self.refit is not False))
        options = self.error_score, self.return_train_score, routed.hooks
        job = Job(self, self.estimator, X, y, routed.fit, scoring.scorer, routed.score, *options)
        with observed(task, self, None, X, y, routed.hooks):
            loop = SearchLoop(self, job, splits, task)
            loop.run()
            found = self._results(loop.evaluation.candidates, len(splits), scoring)
            if self.refit:
                found |= self._refitted(job, found["best_params_"], subtask(task, "refit-with-best-params"))
            # Only now, so that a fit which fails leaves the last one whole.
            for name in [name for name in vars(self) if name.endswith("_")]:
                delattr(self, name)
            self.__dict__.update(found, study_=study_of(loop.engine), scorer_=scoring.named or scoring.scorer)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = get_tags(self.estimator).target_tags.multi_output
        return tags

    def _check_arguments(self) -> None:
        as_count(self.n_iter, "n_iter")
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
        with observed(task, self, model, job.X, job.y, job.hook_params):
            fit_plainly(model, job.X, job.y, job.fit_params)
        found = {"best_estimator_": model, "refit_time_": time.perf_counter() - started}
        return found | {name: getattr(model, name) for name in ["feature_names_in_"] if hasattr(model, name)}
