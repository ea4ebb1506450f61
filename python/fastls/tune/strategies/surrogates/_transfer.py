"""The surrogate of "auto" with experience: a Gaussian process whose prior comes from past data sets.

With m(x) the mean of their surfaces and d(x) the deviations from it, the new data set's scores are, up
to offset and scale, a process with mean m and covariance

    (1 - SHARE) · d(x)ᵀd(x') + a(x) a(x') · Matérn(x, x')

The second term is what no past data set shows. Two more processes run beside this one: the same with the
past turned upside down, as a wrong `maximize` would leave it, and a plain one. The three are weighted by
their evidence, so experience that misleads is soon ignored.

All see stretched scores. Data sets differ most in how badly their bad configurations do, which would
otherwise dominate the covariance, and has no bearing on where the best one is.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from fastls.tune.space._dimensions import Array
from fastls.tune.strategies.inputs._scores import Observations, stretched
from fastls.tune.strategies.surrogates._acquisition import Prediction
from fastls.tune.strategies.surrogates._gp import GaussianProcess, Posterior
from fastls.tune.strategies.surrogates._kernel import Kernel
from fastls.tune.strategies.surrogates._prior import Prior

# The share of the variance that is new on each data set. Far from every past run it rises to 1.
SHARE = 0.3
# Before the first result: the chances that the experience applies, applies reversed, and does not apply.
PRIOR_CHANCES = (0.85, 0.05, 0.1)
# It is in doubt as soon as the results lower the first, to under this.
DOUBT = 0.84
# No model is true, and tied scores flatter the plain one, so the evidence for or against that counts half.
EVIDENCE_WEIGHT = 0.5
# Offset and scale use up two results, so with fewer than this the past alone decides, unless in doubt.
MIN_RESULTS = 3
# How far a surface may be off in those trials. It keeps them apart when all past data sets agree.
BLIND_STD = 0.05
# Few data sets cannot show how much data sets differ: add so many imagined ones of this variance.
IMAGINED_DATASETS = 3
IMAGINED_VARIANCE = 0.2
# A hyperparameter that never mattered, or was never recorded, may matter now: twice the features' span.
MAX_PRIOR_LENGTH = 4.0
# The kernel starts from that of the past, so it is fitted again less often than that of "gp".
REFIT_GROWTH = 1.25
# No process's weight falls to zero: below this its expected improvement is never the larger.
MAX_LOG_ODDS = 30.0


class _Terms(NamedTuple):
    mean: Array
    deviations: Array
    amplitude: Array


class TransferProcess:
    informed = True

    def __init__(self, prior: Prior) -> None:
        self.prior = prior
        count = prior.n_datasets
        imagined = IMAGINED_DATASETS * IMAGINED_VARIANCE
        surfaces = _stretched(prior(prior.anchors)[0])
        variance = (surfaces - surfaces.mean(axis=0)).var(axis=1).mean()
        self._variance = (count * variance + imagined) / (count + IMAGINED_DATASETS)
        lengths = np.minimum(prior.kernel.lengths, MAX_PRIOR_LENGTH)
        self._alone = GaussianProcess(Kernel(lengths, prior.kernel.noise), REFIT_GROWTH)
        self._tried: Array | None = None
        self.in_doubt = False

    def fit(self, seen: Observations, rng: np.random.Generator) -> None:
        self.in_doubt = False
        if len(seen.y) > 1:
            alone = self._alone
            alone.fit(replace(seen, y=stretched(seen.y)), rng)
            self._known = self._terms(alone.X)
            self._posteriors = [
                Posterior(known.mean, _covariance(known, known, alone.covariance), alone.seen.y)
                for known in self._known
            ]
            evidence = np.array([each.log_evidence for each in (*self._posteriors, alone.posterior)])
            logs = np.log(PRIOR_CHANCES) + EVIDENCE_WEIGHT * evidence
            logs[:2] = np.logaddexp(*logs[:2]) + log_softmax(np.log(PRIOR_CHANCES[:2]) + evidence[:2])
            self._weights = softmax(np.maximum(logs, logs.max() - MAX_LOG_ODDS))
            self.in_doubt = bool(self._weights[0] < DOUBT)
        blind = len(seen.y) < MIN_RESULTS and not self.in_doubt
        self._tried = np.vstack([seen.X, seen.pending]) if blind else None

    def predict(self, X: Array) -> Prediction:
        if self._tried is not None:
            return self._blind(X, self._tried)
        K, each = self._alone.kernel(X, self._alone.X), []
        # A trial's score includes the noise, and so can beat the best by it, as on a rough plateau.
        own = 1 + self._alone.kernel.noise
        for terms, known, posterior in zip(self._terms(X), self._known, self._posteriors, strict=True):
            variance = np.einsum("ij,ij->i", terms.deviations, terms.deviations) + own * terms.amplitude**2
            each.append(posterior.predict(terms.mean, variance, _covariance(terms, known, K)))
        each.append(self._alone.posterior.predict(np.zeros(len(X)), own, K))
        mean, std = np.swapaxes(each, 0, 1)
        return Prediction(mean, std, self._alone.seen.best, self._weights, is_stretched=True)

    def _blind(self, X: Array, tried: Array) -> Prediction:
        """The belief that the new data set is a past one, and that the trials scored as they would there."""
        surfaces = self.prior(X, smooth=True)[0].T
        reached = self.prior(tried, smooth=True)[0].max(axis=0, initial=-2.0)
        unlike = 1 - self._alone.kernel(X, tried).max(axis=1, initial=0.0) ** 2
        std = np.broadcast_to(BLIND_STD * np.sqrt(np.maximum(unlike, 0)), surfaces.shape)
        return Prediction(surfaces, std, reached[:, None], np.full(len(reached), 1 / len(reached)))

    def _terms(self, X: Array) -> list[_Terms]:
        """Those of the past as it is, and reversed."""
        surfaces, novelty = self.prior(X)
        amplitude, terms = np.sqrt(self._variance * (SHARE + (1 - SHARE) * novelty**2)), []
        for values in map(_stretched, (surfaces, -surfaces)):
            mean = values.mean(axis=1)
            deviations = (values - mean[:, None]) * math.sqrt((1 - SHARE) / self.prior.n_datasets)
            terms.append(_Terms(mean, deviations, amplitude))
        return terms


def _stretched(surfaces: Array) -> Array:
    return stretched(np.maximum(surfaces, -1))


def _covariance(terms: _Terms, known: _Terms, matern: Array) -> Array:
    """Between some points and the trials."""
    return terms.deviations @ known.deviations.T + terms.amplitude[:, None] * matern * known.amplitude
