"""SCoT: a ranking SVM over hyperparameters and meta-features, and a Gaussian process on its scores.

After Bardenet et al. 2013. The SVM minimises ½‖w‖² + ½ COST · Σ max(0, 1 - wᵀ(φ_better - φ_worse))² over
pairs of runs on one data set, with φ the Nyström features of the kernel.
"""

import dataclasses
import math

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from fastls.tune.space._dimensions import Array
from fastls.tune.strategies.inputs._scores import Observations
from fastls.tune.strategies.surrogates._acquisition import Prediction
from fastls.tune.strategies.surrogates._gp import MAX_TRIALS
from fastls.tune.strategies.surrogates._joint import JointProcess
from fastls.tune.strategies.surrogates._kernel import Kernel, inverse_factor
from fastls.tune.strategies.surrogates._past import Tasks

COST = 1.0
# These sizes keep the first suggestion under a second, and later ones near 20 ms.
N_LANDMARKS = 300
MAX_PAST_PAIRS = 6000
MAX_NEW_PAIRS = 300
MAX_PAST_RUNS = 600
MAX_NEWTON_STEPS = 6
# The SVM's scores are a smooth function, so the process needs only enough noise to stay well posed.
NOISE = 1e-3


class RankingProcess:
    informed = True

    def __init__(self, tasks: Tasks, rng: np.random.Generator) -> None:
        self._tasks = tasks
        # Two typical data sets lie half a length scale apart.
        meta_length = 2 * math.sqrt(2 * tasks.meta.var(axis=0).sum()) or 1.0
        # The SVM cannot scale up as a Gaussian process does, so long length scales would leave it linear.
        lengths = tasks.kernel(rng).lengths
        lengths = np.minimum(lengths, Kernel.default(len(lengths)).lengths)
        lengths = np.append(lengths, np.full(tasks.meta.shape[1], meta_length))
        self._kernel = kernel = Kernel(lengths, NOISE)
        X, y = tasks.described()
        self._landmarks = X[rng.permutation(len(X))[:N_LANDMARKS]]
        K = kernel(self._landmarks, self._landmarks)
        self._basis = inverse_factor(K + 1e-6 * np.eye(len(K))).T

        pairs = _pairs(X, y, tasks.stacked()[2], MAX_PAST_PAIRS, rng)
        differences = (kernel(pairs[0], self._landmarks) - kernel(pairs[1], self._landmarks)) @ self._basis
        # The active set of past pairs is frozen here: later fits add their pairs to this quadratic.
        self._weights, hessian = _rank(differences, np.zeros(len(differences)))
        self._whitening = inverse_factor(hessian).T

        past = X[rng.permutation(len(X))[:MAX_PAST_RUNS]]
        self._past_features = self._features(past)
        self._process = JointProcess(
            kernel(past, past), lambda A: kernel(tasks.with_meta(A), past), self._within, NOISE
        )

    def _within(self, A: Array, B: Array) -> Array:
        return self._kernel(self._tasks.with_meta(A), self._tasks.with_meta(B))

    def _features(self, X: Array) -> Array:
        return self._kernel(X, self._landmarks) @ self._basis

    def fit(self, seen: Observations, rng: np.random.Generator) -> None:
        seen = seen.at_most(MAX_TRIALS, rng)
        features = self._features(self._tasks.with_meta(seen.X))
        better, worse = _pairs(features, seen.y, np.zeros(len(seen.y), np.intp), MAX_NEW_PAIRS, rng)
        differences = better - worse
        change, _ = _rank(differences @ self._whitening, differences @ self._weights)
        weights = self._weights + self._whitening @ change
        past, new = self._past_features @ weights, features @ weights
        centre, scale = past.mean(), past.std() or 1.0
        latent = (new - centre) / scale
        self._process.fit((past - centre) / scale, dataclasses.replace(seen, y=latent))
        self._best = latent.max() if len(latent) else (past.min() - centre) / scale
        # Map back to the trials' scale by an increasing line, which moves no maximum of the acquisition.
        varied = len(latent) > 1 and np.ptp(latent) > 0 and np.ptp(seen.y) > 0
        self._slope = seen.y.std() / latent.std() if varied else 1.0
        self._offset = seen.y.mean() - self._slope * latent.mean() if len(latent) else 0.0

    def predict(self, X: Array) -> Prediction:
        mean, std = self._process.predict(X)
        offset, slope = self._offset, self._slope
        return Prediction(offset + slope * mean, slope * std, offset + slope * self._best)


def _pairs(
    X: Array, y: Array, datasets: NDArray[np.intp], count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The rows of the better and the worse run of at most `count` random pairs. `datasets` is sorted."""
    if len(y) == 0:
        return X, X
    first = rng.integers(len(y), size=2 * count)
    second = rng.integers(datasets.searchsorted(datasets[first]), datasets.searchsorted(datasets[first] + 1))
    pairs = np.where(y[first] > y[second], [first, second], [second, first])[:, y[first] != y[second]]
    better, worse = rng.permutation(np.unique(pairs, axis=1), axis=1)[:, :count]
    return X[better], X[worse]


def _rank(differences: Array, margins: Array) -> tuple[Array, Array]:
    """Newton's method on the SVM's objective, for pairs that have these margins at w = 0.

    Returns w and the Hessian.
    """
    within = margins < 1
    for _ in range(MAX_NEWTON_STEPS):
        active = differences[within]
        hessian = np.eye(differences.shape[1]) + COST * (active.T @ active)
        weights = cho_solve(cho_factor(hessian), COST * (1 - margins[within]) @ active)
        before, within = within, margins + differences @ weights < 1
        if (before == within).all():
            break
    return weights, hessian
