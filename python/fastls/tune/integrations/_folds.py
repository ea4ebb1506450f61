"""Fits and scores one candidate on one fold."""

import copy
import math
import time
import traceback
from collections.abc import Mapping, Sized
from dataclasses import dataclass
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from fastls._output._warnings import warn
from fastls.tune.experience.bundled import Family
from fastls.tune.experience.runs._pipelines import clone_with, last_step
from fastls.tune.integrations._boosting import Rows, Staged, fit_staged
from fastls.tune.integrations._callbacks import observed
from fastls.tune.integrations._scoring import call_scorer

Params = dict[str, Any]
Split = tuple[Any, Any]
Score = float | dict[str, float]


@dataclass
class Fold:
    """What came of one fit. A boosted model is kept until all folds have agreed on its rounds.

    Attributes
    ----------
    test, train : None if it was not scored
    error : the traceback of a fit that failed
    """

    fit_time: float
    score_time: float = 0.0
    test: Score | None = None
    train: Score | None = None
    error: str | None = None
    cause: str | None = None
    model: Any = None
    staged: Staged | None = None


@dataclass(frozen=True)
class Job:
    """All that is the same for each fit of a search. `search` is only shown to callbacks."""

    search: Any
    estimator: Any
    X: Any
    y: Any
    fit_params: Params
    scorer: Any
    score_params: Params
    error_score: float | str
    train_scores: bool
    hook_params: dict[str, Params]

    def fit(self, params: Params, split: Split, boosting: Family | None, task: Any) -> Fold:
        """`task` is the context of scikit-learn's callbacks, if it has them."""
        model, started = clone_with(self.estimator, params), time.perf_counter()
        X, y = self._part(model, split[0], split)
        fit_params, staged = self._of_rows(self.fit_params, split[0]), None
        shown = {hook: self._of_rows(each, split[0]) for hook, each in self.hook_params.items()}
        try:
            with observed(task, self.search, model, X, y, shown):
                if boosting is None:
                    fit_plainly(model, X, y, fit_params)
                else:
                    staged = self._fit_boosted(boosting, model, X, y, fit_params, split)
        except Exception as error:
            if self.error_score == "raise":
                raise
            cause = f"{type(error).__name__}: {error}"
            return Fold(time.perf_counter() - started, error=traceback.format_exc(), cause=cause)
        fold = Fold(time.perf_counter() - started, model=model, staged=staged)
        if staged is None:
            self.score(fold, split)
            fold.model = None
        return fold

    def score(self, fold: Fold, split: Split, rounds: int = 0) -> None:
        model, started = fold.model, time.perf_counter()
        if fold.staged is not None:
            model = _with_last_step(model, fold.staged.cut(last_step(model)[1], rounds))
        fold.test = self._score(model, split[1], split)
        fold.score_time += time.perf_counter() - started
        fold.train = self._score(model, split[0], split) if self.train_scores else None

    def _fit_boosted(
        self, family: Family, model: Any, X: Any, y: Any, params: Params, split: Split
    ) -> Staged:
        """The steps before the booster are fitted first, so that they can prepare its held-out rows."""
        prefix, booster = last_step(model)
        X_test, y_test = self._part(model, split[1], split)
        weights = self.fit_params.get(f"{prefix}sample_weight", self.fit_params.get("sample_weight"))
        if prefix:
            inlet = _Inlet(booster)
            X_test = model.set_params(**{prefix[:-2]: inlet}).fit(X, y, **params).predict(X_test)
            (X, y, params), _ = inlet.received_, model.set_params(**{prefix[:-2]: booster})
        held_out = Rows(X_test, y_test, None if weights is None else _take(weights, split[1]))
        return fit_staged(family, booster, Rows(X, y), held_out, params)

    def _score(self, model: Any, rows: Any, split: Split) -> Score | None:
        X, y = self._part(model, rows, split)
        try:
            arguments = (model, X) if y is None else (model, X, y)
            scores = call_scorer(self.scorer, arguments, self._of_rows(self.score_params, rows))
        except Exception:
            if self.error_score == "raise":
                raise
            self._warn_of_scoring(traceback.format_exc())
            return None
        if not isinstance(scores, Mapping):
            return _number(scores)
        # Of several metrics, one that fails gives its traceback.
        for failure in (score for score in scores.values() if isinstance(score, str)):
            self._warn_of_scoring(failure)
        return {name: _number(self.error_score if isinstance(s, str) else s) for name, s in scores.items()}

    def _warn_of_scoring(self, details: str) -> None:
        message = f"Scoring failed, so this fold scores {self.error_score}. Details:\n{details}"
        warn(message)

    def _part(self, model: Any, rows: Any, split: Split) -> tuple[Any, Any]:
        y = None if self.y is None else _take(self.y, rows)
        if not get_tags(model).input_tags.pairwise:
            return _take(self.X, rows), y
        if len(shape := np.shape(self.X)) != 2 or shape[0] != shape[1]:
            raise ValueError(f"X should be a square kernel matrix, but has the shape {shape}")
        return (self.X if hasattr(self.X, "tocsr") else np.asarray(self.X))[np.ix_(rows, split[0])], y

    def _of_rows(self, params: Params, rows: Any) -> Params:
        """An argument with an entry for each row of X goes with the rows."""
        count = _length(self.X)
        return {name: _take(v, rows) if _length(v) == count else v for name, v in params.items()}


def fit_plainly(model: Any, X: Any, y: Any, params: Params) -> None:
    model.fit(*((X,) if y is None else (X, y)), **params)


class _Inlet(BaseEstimator):  # type: ignore[misc]
    """Stands at the end of a pipeline, and shows what reaches that place."""

    def __init__(self, booster: Any) -> None:
        self.booster = booster

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        self.received_ = X, y, params
        return self

    def predict(self, X: Any) -> Any:
        return X

    def get_metadata_routing(self) -> Any:
        return self.booster.get_metadata_routing()


def _with_last_step(model: Any, last: Any) -> Any:
    """The fitted model with another end. The original stays as it is."""
    if not last_step(model)[0]:
        return last
    (name, inner), changed = model.steps[-1], copy.copy(model)
    changed.steps = [*model.steps[:-1], (name, _with_last_step(inner, last))]
    return changed


def _length(data: Any) -> int | None:
    shape = getattr(data, "shape", None)
    if shape is not None:
        return shape[0] if len(shape) else None
    return len(data) if isinstance(data, Sized) and not isinstance(data, str | Mapping) else None


def _take(data: Any, rows: Any) -> Any:
    if hasattr(data, "iloc"):
        return data.iloc[rows]
    table: Any = nw.from_native(data, eager_only=True, allow_series=True, pass_through=True)
    if table is not data:
        return table[rows].to_native()
    return data[rows, ...] if hasattr(data, "shape") else [data[row] for row in rows]


def _number(score: Any) -> float:
    if (
        isinstance(score, str)
        or math.prod(getattr(score, "shape", ())) != 1
        or not hasattr(score, "__float__")
    ):
        raise ValueError(f"scoring must return a number, not {score!r}")
    return float(score.item() if hasattr(score, "item") else score)
