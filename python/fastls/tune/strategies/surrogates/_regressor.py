"""A user's regressor as the surrogate."""

import inspect
from typing import Any

import numpy as np

from fastls.tune.space._dimensions import Array
from fastls.tune.strategies.inputs._scores import Observations
from fastls.tune.strategies.surrogates._acquisition import Prediction
from fastls.tune.strategies.surrogates._past import Tasks

# The regressor is fitted anew for every suggestion, and may be cubic in its rows.
MAX_PAST_RUNS = 500


def is_regressor(candidate: Any) -> bool:
    """Whether it is an object with `fit` and a `predict` that can take `return_std`."""
    if isinstance(candidate, type) or not all(
        callable(getattr(candidate, m, None)) for m in ("fit", "predict")
    ):
        return False
    parameters = inspect.signature(candidate.predict).parameters.values()
    return any(p.name == "return_std" or p.kind is p.VAR_KEYWORD for p in parameters)


class Regressor:
    """It reads the features and, with experience, any meta-features and a flag for the new data set."""

    def __init__(self, template: Any, tasks: Tasks, rng: np.random.Generator) -> None:
        self.informed = bool(tasks.samples)
        self._template, self._tasks = template, tasks
        if self.informed:
            X, y = tasks.described()
            subset = rng.permutation(len(y))[:MAX_PAST_RUNS]
            self._past_X, self._past_y = np.column_stack([X[subset], np.zeros(len(subset))]), y[subset]

    def _columns(self, X: Array) -> Array:
        return np.column_stack([self._tasks.with_meta(X), np.ones(len(X))]) if self.informed else X.copy()

    def fit(self, seen: Observations, rng: np.random.Generator) -> None:
        from sklearn.base import clone

        X, y = self._columns(seen.X), seen.y.copy()
        if self.informed:
            X, y = np.vstack([self._past_X, X]), np.concatenate([self._past_y, y])
        self._model, self._best = clone(self._template, safe=False), seen.best
        if hasattr(self._model, "set_params"):
            # A seeded study repeats, also with a regressor that was left unseeded.
            unset = [name for name, value in self._model.get_params().items() if value is None]
            seed = int(rng.integers(2**31))
            self._model.set_params(**{name: seed for name in unset if name.split("__")[-1] == "random_state"})
        self._model.fit(X, y)

    def predict(self, X: Array) -> Prediction:
        answer = self._model.predict(self._columns(X), return_std=True)
        call = f"strategy: {type(self._model).__name__}.predict(X, return_std=True)"
        if not isinstance(answer, tuple | list) or [np.size(part) for part in answer] != [len(X)] * 2:
            raise TypeError(f"{call} must return a mean and a standard deviation for each row")
        mean, std = (np.asarray(part, dtype=float).ravel() for part in answer)
        if not (np.isfinite(mean).all() and np.isfinite(std).all() and (std >= 0).all()):
            raise ValueError(f"{call} returned NaN, infinity or a negative standard deviation")
        return Prediction(mean, std, self._best)
