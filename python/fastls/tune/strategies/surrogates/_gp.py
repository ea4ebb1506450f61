"""Gaussian processes whose offset and scale are unknown, and the strategy "gp".

The model is y = offset + g / u, where g is a Gaussian process with a given mean m and covariance K.
The offset has a flat prior and u > 0 a scale-free one, so the units of the scores do not matter, and
the evidence of two such models can be compared.
"""

import math

import numpy as np

from fastls.tune.space._dimensions import Array
from fastls.tune.strategies.inputs._scores import Observations
from fastls.tune.strategies.surrogates._acquisition import Prediction
from fastls.tune.strategies.surrogates._kernel import Kernel, inverse_factor

# A fit is cubic in the trials: these sizes keep a suggestion within tens of milliseconds.
MAX_TRIALS = 300
MAX_TRIALS_FOR_KERNEL = 100
# The kernel is fitted again whenever the trials have grown by this factor.
REFIT_GROWTH = 1.1
KERNEL_STEPS = 15


class Posterior:
    """g given y at the first `len(y)` points. Further points are pending: they only lower the variance."""

    def __init__(self, mean: Array, covariance: Array, y: Array) -> None:
        n = len(y)
        self._R = inverse_factor(covariance)
        # A triangular factor's leading block is the factor of the finished trials alone.
        ones, scores, prior = (self._R[:n, :n] @ np.column_stack([np.ones(n), y, mean[:n]])).T
        total = ones @ ones
        self._ones = ones / total
        y_level, prior_level = self._ones @ scores, self._ones @ prior
        scores, prior = scores - y_level * ones, prior - prior_level * ones
        a, b, dof = scores @ scores, scores @ prior, n - 1
        informative = np.ptp(y) > 0
        # u maximises u^dof · exp(-½ ‖u · scores - prior‖²)
        u = (b + math.sqrt(b * b + 4 * a * dof)) / (2 * a) if informative else 1.0
        self._residual = u * scores - prior
        self._u, self._offset = u, y_level - prior_level / u
        self._total, self._raw_ones = total, ones
        self.log_evidence = 0.0
        if informative:
            determinants = np.log(self._R.diagonal()[:n]).sum() - 0.5 * math.log(total * (a * u * u + dof))
            self.log_evidence = dof * math.log(u) - 0.5 * self._residual @ self._residual + determinants

    def predict(self, mean: Array, variance: Array | float, cross: Array) -> tuple[Array, Array]:
        """y's mean and standard deviation, from g's prior there and its (new, known) covariance."""
        V = cross @ self._R.T
        finished = V[:, : len(self._residual)]
        left = variance - np.einsum("ij,ij->i", V, V)
        if V.shape == finished.shape:
            left += (1 - finished @ self._raw_ones) ** 2 / self._total  # the offset's uncertainty
        return self._offset + (mean + finished @ self._residual) / self._u, np.sqrt(
            np.maximum(left, 0)
        ) / self._u


class GaussianProcess:
    """A Gaussian process on this data set alone (Snoek et al. 2012)."""

    informed = False

    def __init__(self, prior: Kernel, refit_growth: float = REFIT_GROWTH) -> None:
        self._prior = self.kernel = prior
        self._n_fitted, self._refit_growth = 0, refit_growth

    def fit(self, seen: Observations, rng: np.random.Generator) -> None:
        if not self._n_fitted <= len(seen.y) < self._n_fitted * self._refit_growth:
            sample = seen.at_most(MAX_TRIALS_FOR_KERNEL, rng)
            self.kernel = self.kernel.fitted(
                [(sample.X, sample.y[:, None])], self._prior, KERNEL_STEPS, sample.noises()
            )
            self._n_fitted = len(seen.y)
        self.seen = seen.at_most(MAX_TRIALS, rng)
        self.X = np.vstack([self.seen.X, seen.pending[-MAX_TRIALS:]])
        self.covariance = self.kernel(self.X, self.X) + self.kernel.noise * np.eye(len(self.X))
        self.covariance[np.diag_indices(len(self.seen.y))] += self.seen.noises()
        self.posterior = Posterior(np.zeros(len(self.X)), self.covariance, self.seen.y)

    def predict(self, X: Array) -> Prediction:
        return Prediction(
            *self.posterior.predict(np.zeros(len(X)), 1.0, self.kernel(X, self.X)), self.seen.best
        )
