"""MKL-GP: one Gaussian process over the new data set and its nearest ones (Yogatama and Mann 2014).

k = WITHIN_SHARE · [same data set] · Matérn(x, x') + (1 - WITHIN_SHARE) · (1 - ‖x - x'‖ / diameter)

Scores are standardised on each data set.
"""

import dataclasses
import math

import numpy as np

from fastls.tune.space._dimensions import Array
from fastls.tune.strategies.inputs._scores import Observations
from fastls.tune.strategies.surrogates._acquisition import Prediction
from fastls.tune.strategies.surrogates._gp import MAX_TRIALS
from fastls.tune.strategies.surrogates._joint import JointProcess
from fastls.tune.strategies.surrogates._kernel import squared_distances
from fastls.tune.strategies.surrogates._past import Tasks, distances

WITHIN_SHARE = 0.3
N_NEIGHBOURS = 20
# The process is cubic in the past runs: this many take a tenth of a second.
MAX_PAST_RUNS = 1200


class MultipleKernelProcess:
    informed = True

    def __init__(self, tasks: Tasks, rng: np.random.Generator) -> None:
        self._kernel = tasks.kernel(rng)
        nearest = np.argsort(distances(tasks.meta), kind="stable")[:N_NEIGHBOURS]
        X, y, dataset = tasks.stacked()
        for index in nearest:
            own = dataset == index
            y[own] = (y[own] - y[own].mean()) / y[own].std()
        subset = rng.permutation(np.flatnonzero(np.isin(dataset, nearest)))[:MAX_PAST_RUNS]
        X, self._past_y, dataset = X[subset], y[subset], dataset[subset]
        covariance = self._shared(X, X) + WITHIN_SHARE * (dataset[:, None] == dataset) * self._kernel(X, X)
        self._process = JointProcess(
            covariance,
            lambda A: self._shared(A, X),
            lambda A, B: self._shared(A, B) + WITHIN_SHARE * self._kernel(A, B),
            max(self._kernel.noise, 1e-3),
        )

    @staticmethod
    def _shared(A: Array, B: Array) -> Array:
        return (1 - WITHIN_SHARE) * (1 - np.sqrt(squared_distances(A, B)) / (2 * math.sqrt(A.shape[1])))

    def fit(self, seen: Observations, rng: np.random.Generator) -> None:
        seen = seen.at_most(MAX_TRIALS, rng)
        y = seen.y if len(seen.y) else np.zeros(1)
        self._centre, self._scale = float(y.mean()), float(y.std()) or 1.0
        self._best = seen.best
        self._process.fit(self._past_y, dataclasses.replace(seen, y=(seen.y - self._centre) / self._scale))

    def predict(self, X: Array) -> Prediction:
        mean, std = self._process.predict(X)
        return Prediction(self._centre + self._scale * mean, self._scale * std, self._best)
