"""SMAC++: a random forest over hyperparameters and meta-features (Hutter et al. 2011)."""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from fastls.tune.space._dimensions import Array
from fastls.tune.strategies.inputs._scores import Observations
from fastls.tune.strategies.surrogates._acquisition import Prediction
from fastls.tune.strategies.surrogates._past import Tasks

# SMAC's own settings.
N_TREES = 10
FEATURE_SHARE = 5 / 6
MIN_SPLIT = 10
MIN_STD = 0.01
# A tree on all the experience takes a tenth of a second. So each sees a sample of it, and a suggestion
# regrows only the oldest trees. Without experience it regrows all, and splits down to single trials.
MAX_PAST_RUNS = 3000
N_REGROWN = 3


class Forest:
    def __init__(self, tasks: Tasks) -> None:
        self.informed = bool(tasks.samples)
        self._tasks = tasks
        self._past = tasks.described() if self.informed else None
        self._trees: list[DecisionTreeRegressor] = []

    def fit(self, seen: Observations, rng: np.random.Generator) -> None:
        count = N_REGROWN if self.informed and self._trees else N_TREES
        self._trees = [*self._trees[count:], *(self._grow(seen, rng) for _ in range(count))]
        self._best = seen.best

    def predict(self, X: Array) -> Prediction:
        rows = self._tasks.with_meta(X).astype(np.float32)
        each = np.array([tree.predict(rows, check_input=False) for tree in self._trees])
        return Prediction(each.mean(axis=0), np.maximum(each.std(axis=0), MIN_STD), self._best)

    def _grow(self, seen: Observations, rng: np.random.Generator) -> DecisionTreeRegressor:
        drawn = rng.integers(max(len(seen.y), 1), size=len(seen.y))
        X, y = self._tasks.with_meta(seen.X[drawn]), seen.y[drawn]
        if self._past is not None:
            past_X, past_y = self._past
            drawn = rng.integers(len(past_y), size=min(len(past_y), MAX_PAST_RUNS))
            X, y = np.vstack([past_X[drawn], X]), np.concatenate([past_y[drawn], y])
        tree = DecisionTreeRegressor(
            max_features=FEATURE_SHARE,
            min_samples_split=MIN_SPLIT if self.informed else 2,
            random_state=int(rng.integers(2**31)),
        )
        return tree.fit(X.astype(np.float32), y, check_input=False)
