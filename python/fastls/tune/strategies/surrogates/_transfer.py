"""The surrogate of "auto" with experience: a Gaussian process whose prior comes from past data sets.

With m(x) the mean of their surfaces and d(x) the deviations from it, the new data set's scores are, up
to offset and scale, a process with mean m and covariance

    (1 - SHARE) · d(x)ᵀd(x') + a(x) a(x') · Matérn(x, x')

The second term is what no past data set shows. A plain Gaussian process runs beside this one, and the two
are weighted by their evidence, so experience that misleads is soon ignored.

Both see stretched scores. Data sets differ most in how badly their bad configurations do, which would
otherwise dominate the covariance, and has no bearing on where the best one is.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from fastls.tune.space._dimensions import Array
from fastls.tune.strategies.inputs._scores import Observations, stretched
from fastls.tune.strategies.surrogates._acquisition import Prediction
from fastls.tune.strategies.surrogates._gp import GaussianProcess, Posterior
from fastls.tune.strategies.surrogates._kernel import Kernel
from fastls.tune.strategies.surrogates._prior import Prior

# The share of the variance that is new on each data set. Far from every past run it rises to 1.
SHARE = 0.3
# The odds that the experience applies, before the first result.
PRIOR_ODDS = 9.0
# Neither model is true, and tied scores flatter the plain one, so the evidence counts half.
EVIDENCE_WEIGHT = 0.5
# Offset and scale use up two results, so the first trials go by the past alone.
PORTFOLIO_SIZE = 3
# How far a surface may be off in those trials. It keeps them apart when all past data sets agree.
PORTFOLIO_STD = 0.05
# Few data sets cannot show how much data sets differ: add so many imagined ones of this variance.
IMAGINED_DATASETS = 3
IMAGINED_VARIANCE = 0.2
# A hyperparameter that never mattered, or was never recorded, may matter now: twice the features' span.
MAX_PRIOR_LENGTH = 4.0
# The kernel starts from that of the past, so it is fitted again less often than that of "gp".
REFIT_GROWTH = 1.25
# Neither process's weight falls to zero: below this its expected improvement is never the larger.
MAX_LOG_ODDS = 30.0


class _Terms(NamedTuple):
    mean: Array
    deviations: Array
    amplitude: Array


class TransferProcess:
    informed = True

    def __init__(self, prior: Prior) -> None:
        self._prior = prior
        count = prior.n_datasets
        imagined = IMAGINED_DATASETS * IMAGINED_VARIANCE
        surfaces, _ = self._surfaces(prior.anchors)
        variance = (surfaces - surfaces.mean(axis=0)).var(axis=1).mean()
        self._variance = (count * variance + imagined) / (count + IMAGINED_DATASETS)
        lengths = np.minimum(prior.kernel.lengths, MAX_PRIOR_LENGTH)
        self._alone = GaussianProcess(Kernel(lengths, prior.kernel.noise), REFIT_GROWTH)
        self._tried: Array | None = None

    def fit(self, seen: Observations, rng: np.random.Generator) -> None:
        if len(seen.y) < PORTFOLIO_SIZE:
            self._tried = np.vstack([seen.X, seen.pending])
            return
        self._tried = None
        alone = self._alone
        alone.fit(replace(seen, y=stretched(seen.y)), rng)
        self._known = known = self._terms(alone.X)
        covariance = self._covariance(known, alone.covariance)
        self._posterior = Posterior(known.mean, covariance, alone.seen.y)
        evidence = self._posterior.log_evidence - alone.posterior.log_evidence
        log_odds = math.log(PRIOR_ODDS) + EVIDENCE_WEIGHT * evidence
        self._weights = expit(np.clip([log_odds, -log_odds], -MAX_LOG_ODDS, MAX_LOG_ODDS))

    def predict(self, X: Array) -> Prediction:
        if self._tried is not None:
            return self._portfolio(X, self._tried)
        terms, K = self._terms(X), self._alone.kernel(X, self._alone.X)
        # A trial's score includes the noise, and so can beat the best by it, as on a rough plateau.
        own = 1 + self._alone.kernel.noise
        variance = np.einsum("ij,ij->i", terms.deviations, terms.deviations) + own * terms.amplitude**2
        both = [
            self._posterior.predict(terms.mean, variance, self._covariance(terms, K)),
            self._alone.posterior.predict(np.zeros(len(X)), own, K),
        ]
        mean, std = np.swapaxes(both, 0, 1)
        return Prediction(mean, std, self._alone.seen.best, self._weights, is_stretched=True)

    def _portfolio(self, X: Array, tried: Array) -> Prediction:
        """The belief that the new data set is a past one, and that the trials scored as they would there."""
        surfaces = self._prior(X, smooth=True)[0].T
        reached = self._prior(tried, smooth=True)[0].max(axis=0, initial=-2.0)
        unlike = 1 - self._alone.kernel(X, tried).max(axis=1, initial=0.0) ** 2
        std = np.broadcast_to(PORTFOLIO_STD * np.sqrt(np.maximum(unlike, 0)), surfaces.shape)
        return Prediction(surfaces, std, reached[:, None], np.full(len(reached), 1 / len(reached)))

    def _surfaces(self, X: Array) -> tuple[Array, Array]:
        surfaces, novelty = self._prior(X)
        return stretched(np.maximum(surfaces, -1)), novelty

    def _terms(self, X: Array) -> _Terms:
        surfaces, novelty = self._surfaces(X)
        mean = surfaces.mean(axis=1)
        deviations = (surfaces - mean[:, None]) * math.sqrt((1 - SHARE) / self._prior.n_datasets)
        return _Terms(mean, deviations, np.sqrt(self._variance * (SHARE + (1 - SHARE) * novelty**2)))

    def _covariance(self, terms: _Terms, matern: Array) -> Array:
        """Between some points and the trials."""
        known = self._known
        return terms.deviations @ known.deviations.T + terms.amplitude[:, None] * matern * known.amplitude
