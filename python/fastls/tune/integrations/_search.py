"""A scikit-learn search that picks its candidates one after another."""

import inspect
import itertools
import os
import re
import time
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import partial
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection._search import BaseSearchCV
from sklearn.utils import Tags, get_tags

from fastls._inputs import as_count
from fastls._stored import Stored
from fastls.tune._experience import Experience
from fastls.tune._study import study_of
from fastls.tune.integrations._search_study import AS_GIVEN, open_engine
from fastls.tune.strategies import Pool
from fastls.tune.study._loop import InBatches, run_trials
from fastls.tune.study._outcome import Outcome
from fastls.tune.study._trial import Trial

# However many jobs there are, a search learns from its results at least this many times.
MIN_ROUNDS = 5

# scikit-learn hands `_run_search` no data, and sends the search's attributes to its workers with every fit.
_DATA: ContextVar[tuple[Any, Any]] = ContextVar("data")
_ALL_FAILED = re.compile(r"\s*All the \d+ fits failed")

Fold = dict[str, Any]


class SMBOSearchCV(Stored, BaseSearchCV):  # type: ignore[misc]
    """Cross-validated hyperparameter search that learns from each trial and from earlier data sets.

    It takes the place of `GridSearchCV` or `RandomizedSearchCV`, and has their attributes and methods.

    Parameters
    ----------
    estimator : estimator
    space : dict or list of dicts, optional
        For each parameter a list, a scipy distribution, or a `tune.Float`, `Int` or `Choice`. Estimators
        with bundled experience need none.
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

    __module__ = "fastls"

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
    ) -> None:
        super().__init__(
            estimator,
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
        self.param_grid = param_grid
        self.param_distributions = param_distributions

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Run the search. `params` are `groups` for the splitter and the arguments of the estimator's fit."""
        before, token = dict(vars(self)), _DATA.set((X, y))
        try:
            super().fit(X, y, **params)
        except BaseException:
            self.__dict__ = before
            raise
        finally:
            _DATA.reset(token)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = get_tags(self.estimator).target_tags.multi_output
        return tags

    def _run_search(
        self, evaluate_candidates: Callable[..., dict[str, Any]], *, callback_ctx: Any = None
    ) -> None:
        n_iter = as_count(self.n_iter, "n_iter")
        # Before 1.9, scikit-learn sets n_splits_ only after the search. Asking `cv` would use up a generator.
        enclosed = inspect.getclosurevars(evaluate_candidates).nonlocals
        if "n_splits" in enclosed:
            self.n_splits_ = enclosed["n_splits"]
        engine = open_engine(self, *_DATA.get())
        width = max(min(effective_n_jobs(self.n_jobs) // max(self.n_splits_, 1), n_iter // MIN_ROUNDS), 1)
        task = None
        if callback_ctx is not None:  # from scikit-learn 1.9
            listed = Pool(engine.problem).listed
            n_fits = min(n_iter, len(listed.rows) if listed else n_iter) * self.n_splits_
            task = callback_ctx.subcontext(task_name="search", max_subtasks=n_fits, sequential_subtasks=False)
            task.call_on_fit_task_begin(estimator=self)
            evaluate_candidates = partial(evaluate_candidates, callback_ctx=_Numbering(task))
        rounds = _Rounds(self, evaluate_candidates)
        evaluator = InBatches(lambda trials: list(map(self._outcome, rounds.evaluate(trials))), width)
        run_trials(engine, evaluator, n_iter)
        if task is not None:
            task.call_on_fit_task_end(estimator=self)
        folds = rounds.all_folds()
        # This dict is the one that scikit-learn goes on to use.
        rounds.results.clear()
        rounds.results.update(super()._format_results(rounds.candidates, self.n_splits_, folds))
        self.study_ = study_of(engine)

    def _format_results(self, candidates: Any, n_splits: int, out: list[Fold], more: Any = None) -> Any:
        """Between rounds the raw folds will do. Formatting each time would repeat every warning."""
        return {"folds": out}

    def _outcome(self, folds: list[Fold]) -> Outcome:
        """The mean score that guides the search, or the cause of a failure."""
        for fold in folds:
            if fold["fit_error"]:
                return Outcome("failed", error=fold["fit_error"].strip())
        scores = [fold["test_scores"] for fold in folds]
        if named := next((score for score in scores if isinstance(score, dict)), None):
            metric = self.refit if self.refit in list(named) else next(iter(named))
            scores = [score[metric] if isinstance(score, dict) else score for score in scores]
        return Outcome.of_score(float(np.mean(scores)))


class _Rounds:
    """Evaluates a few candidates at a time, and ends with what one call for them all would have given."""

    def __init__(self, search: SMBOSearchCV, evaluate_candidates: Callable[..., dict[str, Any]]) -> None:
        self.search, self.evaluate_candidates = search, evaluate_candidates
        self.cv = _SameSplits(search.cv) if hasattr(search.cv, "split") else None
        self.candidates: list[dict[str, Any]] = []
        self.results: dict[str, Any] = {}
        self.folds: list[Fold] = []
        self.refused: list[Fold] = []
        self.first_refusal: ValueError | None = None

    def evaluate(self, trials: list[Trial]) -> list[list[Fold]]:
        """Each trial's folds."""
        batch = [{name: v for name, v in trial.params.items() if name != AS_GIVEN} for trial in trials]
        n_splits, started = self.search.n_splits_, time.perf_counter()
        count = len(batch) * n_splits
        try:
            self.results = self.evaluate_candidates(batch, self.cv)
            folds = self.results["folds"][-count:]
        except ValueError as error:
            # scikit-learn takes a round whose fits all fail for the end of the search.
            if self.search.error_score == "raise" or not _ALL_FAILED.match(str(error)):
                raise
            self.first_refusal = self.first_refusal or error
            spent = (time.perf_counter() - started) / count
            folds = [{"fit_error": _cause(error), "fit_time": spent, "score_time": 0.0} for _ in range(count)]
            self.refused += folds
        self.candidates += batch
        self.folds += folds
        return [folds[start : start + n_splits] for start in range(0, count, n_splits)]

    def all_folds(self) -> list[Fold]:
        """Every fold, with `error_score` in those of refused rounds. Raises if there is no other."""
        if self.first_refusal is None:
            return self.folds
        if not self.results:
            raise self.first_refusal
        model, fill = self.results["folds"][0], self.search.error_score
        for key in model.keys() & {"test_scores", "train_scores"}:
            for fold in self.refused:
                fold[key] = dict.fromkeys(model[key], fill) if isinstance(model[key], dict) else fill
        warnings.warn(
            f"{len(self.refused)} fits failed out of a total of {len(self.folds)} and score {fill}. "
            f"error_score='raise' shows more. The first cause:\n{self.refused[0]['fit_error']}",
            FitFailedWarning,
            stacklevel=2,
        )
        return [{key: fold.get(key) for key in model} for fold in self.folds]


class _Numbering:
    """The callback context of a search, whose fits are numbered throughout and not from 0 in each round."""

    def __init__(self, task: Any) -> None:
        self._task, self._numbers = task, itertools.count()

    def subcontext(self, **options: Any) -> Any:
        return self._task.subcontext(**options | {"task_id": next(self._numbers)})


class _SameSplits:
    """A splitter's first splits, every time: one that shuffles would give each candidate other folds."""

    def __init__(self, cv: Any) -> None:
        self._cv = cv
        self._splits: list[Any] | None = None

    def split(self, *data: Any, **params: Any) -> Iterator[Any]:
        if self._splits is None:
            self._splits = list(self._cv.split(*data, **params))
        return iter(self._splits)

    def get_n_splits(self, *data: Any, **params: Any) -> int:
        return int(self._cv.get_n_splits(*data, **params))


def _cause(error: ValueError) -> str:
    """The exception at the end of the tracebacks that scikit-learn quotes."""
    last = str(error).rpartition('\n  File "')[2].splitlines()[1:]
    return "\n".join(line for line in last if not line.startswith(" ")) or str(error)
