"""The ensembles of "fmlp" and "mlp", after Schilling et al. 2015.

The inputs are a configuration's features, the data set's meta-features and an indicator of the data set.
The factorized first layer multiplies them in pairs, so a data set can shift and reshape the surface.
"""

import numpy as np
from numpy.typing import ArrayLike

from fastls.fmlp._ensemble import Ensemble, Rows
from fastls.tune.space._dimensions import Array
from fastls.tune.strategies.inputs._scores import Observations
from fastls.tune.strategies.surrogates._acquisition import Prediction
from fastls.tune.strategies.surrogates._kernel import nearest_distances
from fastls.tune.strategies.surrogates._past import Tasks

# Inputs within ±1.5 reach the bend of the softsign units.
INPUT_SCALE = 1.5
# Every non-zero input slows a step by a tenth, so meta-features enter as a few principal components. They are
# scaled below the indicator, or the network would use them to identify data sets, and overfit.
N_META_COMPONENTS = 3
META_SCALE = 0.3
# Training on the experience. The most steps take under a second.
STEPS_PER_RUN = 20
MIN_STEPS, MAX_STEPS = 20_000, 200_000
# Training steps for each new trial (2 and 10 ms), and the most new trials that count towards one fit.
STEPS_PER_TRIAL, STEPS_PER_TRIAL_ALONE = 600, 3000
MAX_TRIALS_AT_ONCE = 30
# The step size falls from the first to the last, in both kinds of training.
FIRST_RATE, LAST_RATE = 0.05, 0.002
# The members are trained on the same rows, so their spread understates the error. EXTRA_STD is added at
# EXTRA_STD_DISTANCE from the trials and beyond, and proportionally less nearer to them.
EXTRA_STD = 0.1
EXTRA_STD_DISTANCE = 0.3


class Networks:
    def __init__(self, n_factors: int, n_features: int, tasks: Tasks, rng: np.random.Generator) -> None:
        self.informed = bool(tasks.samples)
        self._new = len(tasks.samples)
        self._meta = _components(tasks.meta)
        n_columns = n_features + self._meta.shape[1]
        self._ensemble = Ensemble(n_columns + self._new + 1, n_factors=n_factors, seed=rng)
        self._n_learned = 0
        if self.informed:
            self._past = X, y, datasets = tasks.stacked()
            visits = rng.integers(len(y), size=np.clip(STEPS_PER_RUN * len(y), MIN_STEPS, MAX_STEPS))
            self._ensemble.train(self._rows(X, datasets), y, visits, FIRST_RATE, LAST_RATE)
            weights = self._ensemble.input_weights
            weights[-1] = weights[n_columns:-1].mean(axis=0)

    def fit(self, seen: Observations, rng: np.random.Generator) -> None:
        self._seen = seen
        if len(seen.y) <= self._n_learned:
            return
        X, y, datasets = seen.X, seen.y, np.full(len(seen.y), self._new)
        n_steps = STEPS_PER_TRIAL if self.informed else STEPS_PER_TRIAL_ALONE
        n_steps *= min(len(y) - self._n_learned, MAX_TRIALS_AT_ONCE)
        visits = rng.integers(len(y), size=n_steps)
        if self.informed:
            # Every other step is on a past run, so that the experience is not forgotten.
            drawn = rng.integers(len(self._past[1]), size=n_steps // 2)
            visits[::2] = len(y) + np.arange(len(drawn))
            pairs = zip((X, y, datasets), self._past, strict=True)
            X, y, datasets = (np.concatenate([new, old[drawn]]) for new, old in pairs)
        ensemble = self._ensemble.copy()  # Ctrl-C leaves the old one whole
        ensemble.train(self._rows(X, datasets), y, visits, FIRST_RATE, LAST_RATE)
        self._ensemble, self._n_learned = ensemble, len(seen.y)

    def predict(self, X: Array) -> Prediction:
        outputs = self._ensemble.outputs(self._rows(X, self._new)).astype(float)
        extra = EXTRA_STD * np.minimum(nearest_distances(self._seen.X, X) / EXTRA_STD_DISTANCE, 1)
        return Prediction(outputs.mean(axis=1), np.hypot(outputs.std(axis=1), extra), self._seen.best)

    def _rows(self, X: Array, datasets: ArrayLike) -> Rows:
        indicator = np.broadcast_to(datasets, len(X))
        return Rows(np.hstack([INPUT_SCALE * X, self._meta[indicator]]), indicator)


def _components(meta: Array) -> Array:
    """The leading principal components, with a typical length of `META_SCALE` together."""
    if meta.shape[1] == 0:
        return meta
    U, S, _ = np.linalg.svd(meta - meta.mean(axis=0), full_matrices=False)
    scores = (U * S)[:, :N_META_COMPONENTS]
    return np.asarray(META_SCALE * scores / (np.sqrt(scores.var(axis=0).sum()) or 1.0))
