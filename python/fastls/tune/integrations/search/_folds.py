"""Fits and scores one candidate on one fold."""

import math
import time
import traceback
from collections.abc import Mapping, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing, get_tags

from fastls._output._warnings import warn
from fastls.tune.integrations.search._callbacks import observed
from fastls.tune.integrations.search._scoring import Routed, Score, Scoring
from fastls.tune.models._boosting import Booster, Rows, Staged, Stop
from fastls.tune.models._family import Params
from fastls.tune.models._staging import fit_staged, with_model
from fastls.tune.models._wrappers import clone_with

Split = tuple[Any, Any]


@dataclass
class Fold:
    """What came of one fit.

    Attributes
    ----------
    test, train : None if it was not scored
    error : the traceback of a fit that failed
    cause : the last line of that, or of the traceback of a scorer that failed
    wrappers, staged : a staged fit, which is kept until the rounds are chosen
    """

    fit_time: float
    score_time: float = 0.0
    test: Score | None = None
    train: Score | None = None
    error: str | None = None
    cause: str | None = None
    wrappers: Any = None
    staged: Staged | None = None


@dataclass(frozen=True)
class Job:
    """All that is the same for each fit of a search. `search` is only shown to callbacks."""

    search: Any
    estimator: Any
    X: Any
    y: Any
    routed: Routed
    scoring: Scoring
    error_score: float | str
    train_scores: bool

    def fit(self, params: Params, split: Split, staging: tuple[Booster, Stop] | None, task: Any) -> Fold:
        """A plain fit with its scores, or a staged one without. `task` is the context of the callbacks."""
        model, fold, started = clone_with(self.estimator, params), Fold(0.0), time.perf_counter()
        X, y = self._part(split[0], split, model)
        fit_params = self._of_rows(self.routed.fit, split[0])
        shown = {hook: self._of_rows(each, split[0]) for hook, each in self.routed.hooks.items()}
        try:
            with observed(task, self.search, model, X, y, shown):
                if staging is None:
                    fit_plainly(model, X, y, fit_params)
                else:
                    held_out = Rows(*self._part(split[1], split, model), self.weights(split[1]))
                    booster, stop = staging
                    fold.wrappers, fold.staged = fit_staged(
                        booster, model, Rows(X, y), held_out, fit_params, stop
                    )
        except Exception as error:
            # After a staged fit has failed, a plain one decides whether the candidate does.
            if self.error_score == "raise" and staging is None:
                raise
            fold.error, fold.cause = traceback.format_exc(), _cause(error)
        fold.fit_time = time.perf_counter() - started
        if staging is None and fold.error is None:
            self._score(fold, model, split, self.train_scores)
        return fold

    def score_at(self, fold: Fold, split: Split, booster: Booster, rounds: int, train: bool = False) -> None:
        """Score a staged fit after so many rounds."""
        assert fold.staged is not None
        self._score(fold, with_model(fold.wrappers, booster.truncated(fold.staged, rounds)), split, train)

    def guiding(self, fold: Fold) -> float:
        """The fold's value of the metric that guides the search."""
        return float(self.error_score) if fold.test is None else self.scoring.guiding(fold.test)

    def weights(self, rows: Any) -> Any:
        """The weights that the model's fit gives these rows, if any."""
        named = [v for name, v in self.routed.fit.items() if name.endswith("sample_weight") and v is not None]
        return _safe_indexing(named[-1], rows) if named and _length(named[-1]) else None

    def _score(self, fold: Fold, model: Any, split: Split, train: bool) -> None:
        started = time.perf_counter()
        fold.test = self._scores(fold, model, split[1], split)
        fold.score_time += time.perf_counter() - started
        fold.train = self._scores(fold, model, split[0], split) if train else None

    def _scores(self, fold: Fold, model: Any, rows: Any, split: Split) -> Score | None:
        X, y = self._part(rows, split, model)
        try:
            arguments = (model, X) if y is None else (model, X, y)
            scores = self.scoring.scorer(*arguments, **self._of_rows(self.routed.score, rows))
        except Exception as error:
            if self.error_score == "raise":
                raise
            fold.cause = _cause(error)
            self._warn_of_scoring(traceback.format_exc())
            return None
        if not isinstance(scores, Mapping):
            return _number(scores)
        # Of several metrics, one that fails gives its traceback.
        for failure in (score for score in scores.values() if isinstance(score, str)):
            self._warn_of_scoring(failure)
        return {name: _number(self.error_score if isinstance(s, str) else s) for name, s in scores.items()}

    def _warn_of_scoring(self, details: str) -> None:
        warn(f"Scoring failed, so this fold scores {self.error_score}. Details:\n{details}")

    def _part(self, rows: Any, split: Split, model: Any) -> tuple[Any, Any]:
        y = None if self.y is None else _safe_indexing(self.y, rows)
        if not get_tags(model).input_tags.pairwise:
            return _safe_indexing(self.X, rows), y
        if len(shape := np.shape(self.X)) != 2 or shape[0] != shape[1]:
            raise ValueError(f"X should be a square kernel matrix, but has the shape {shape}")
        return (self.X if hasattr(self.X, "tocsr") else np.asarray(self.X))[np.ix_(rows, split[0])], y

    def _of_rows(self, params: Params, rows: Any) -> Params:
        """An argument with an entry for each row of X is split with the rows."""
        count = _length(self.X)
        return {name: _safe_indexing(v, rows) if _length(v) == count else v for name, v in params.items()}


def fit_plainly(model: Any, X: Any, y: Any, params: Params) -> None:
    model.fit(*((X,) if y is None else (X, y)), **params)


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _length(data: Any) -> int | None:
    shape = getattr(data, "shape", None)
    if shape is not None:
        return shape[0] if len(shape) else None
    return len(data) if isinstance(data, Sized) and not isinstance(data, str | Mapping) else None


def _number(score: Any) -> float:
    if (
        isinstance(score, str)
        or math.prod(getattr(score, "shape", ())) != 1
        or not hasattr(score, "__float__")
    ):
        raise ValueError(f"scoring must return a number, not {score!r}")
    return float(score.item() if hasattr(score, "item") else score)
