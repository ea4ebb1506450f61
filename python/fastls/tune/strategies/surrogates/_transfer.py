"""The surrogate of "auto" with experience: a Gaussian process whose prior comes from past data sets.

With m(x) the mean of their surfaces and d(x) the deviations from it, the new data set's scores are, up
to offset and scale, a process with mean m and covariance

    (1 - SHARE) · d(x)ᵀd(x') + a(x) a(x') · Matérn(x, x')

The second term is the variation that no past data set shows. Two more processes are fitted: the same with the
past scores negated, as a wrong `maximize` would leave them, and one without experience. The three are
weighted by their marginal likelihoods, so misleading experience is soon ignored.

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
# The experience is in doubt once the posterior probability that it applies falls below this.
MIN_TRUST = 0.84
# The evidence for or against the process without experience is tempered by this power: all three models are
# misspecified, and tied scores favour that one.
EVIDENCE_WEIGHT = 0.5
# Offset and scale cost two degrees of freedom, so with fewer results only the past is used, unless in doubt.
MIN_RESULTS = 3
# The error of a past surface during those trials. It keeps them apart when all past data sets agree.
PRIOR_ONLY_STD = 0.05
# A prior on the variance between data sets, which few cannot show: this many pseudo-data sets, of this
# variance.
PSEUDO_DATASETS = 3
PSEUDO_VARIANCE = 0.2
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
        pseudo = PSEUDO_DATASETS * PSEUDO_VARIANCE
        surfaces = _stretched(prior(prior.anchors)[0])
        variance = (surfaces - surfaces.mean(axis=0)).var(axis=1).mean()
        self._variance = (count * variance + pseudo) / (count + PSEUDO_DATASETS)
        lengths = np.minimum(prior.kernel.lengths, MAX_PRIOR_LENGTH)
        self._plain = GaussianProcess(Kernel(lengths, prior.kernel.noise), REFIT_GROWTH)
        self._tried: Array | None = None
        self.in_doubt = False

    def fit(self, seen: Observations, rng: np.random.Generator) -> None:
        self.in_doubt = False
        if len(seen.y) > 1:
            plain = self._plain
            plain.fit(replace(seen, y=stretched(seen.y)), rng)
            self._known = self._terms(plain.X)
            self._posteriors = [
                Posterior(known.mean, _covariance(known, known, plain.covariance), plain.seen.y)
                for known in self._known
            ]
            evidence = np.array([each.log_evidence for each in (*self._posteriors, plain.posterior)])
            logs = np.log(PRIOR_CHANCES) + EVIDENCE_WEIGHT * evidence
            logs[:2] = np.logaddexp(*logs[:2]) + log_softmax(np.log(PRIOR_CHANCES[:2]) + evidence[:2])
            self._weights = softmax(np.maximum(logs, logs.max() - MAX_LOG_ODDS))
            self.in_doubt = bool(self._weights[0] < MIN_TRUST)
        prior_only = len(seen.y) < MIN_RESULTS and not self.in_doubt
        self._tried = np.vstack([seen.X, seen.pending]) if prior_only else None

    def predict(self, X: Array) -> Prediction:
        if self._tried is not None:
            return self._predict_from_prior(X, self._tried)
        K, each = self._plain.kernel(X, self._plain.X), []
        # A trial's score includes the noise, and so can beat the best by it, as on a rough plateau.
        own = 1 + self._plain.kernel.noise
        for terms, known, posterior in zip(self._terms(X), self._known, self._posteriors, strict=True):
            variance = np.einsum("ij,ij->i", terms.deviations, terms.deviations) + own * terms.amplitude**2
            each.append(posterior.predict(terms.mean, variance, _covariance(terms, known, K)))
        each.append(self._plain.posterior.predict(np.zeros(len(X)), own, K))
        mean, std = np.swapaxes(each, 0, 1)
        return Prediction(mean, std, self._plain.seen.best, self._weights, is_stretched=True)

    def _predict_from_prior(self, X: Array, tried: Array) -> Prediction:
        """Predict from the past alone: a mixture in which the new data set equals one of the past ones."""
        surfaces = self.prior(X, smooth=True)[0].T
        reached = self.prior(tried, smooth=True)[0].max(axis=0, initial=-2.0)
        unlike = 1 - self._plain.kernel(X, tried).max(axis=1, initial=0.0) ** 2
        std = np.broadcast_to(PRIOR_ONLY_STD * np.sqrt(np.maximum(unlike, 0)), surfaces.shape)
        return Prediction(surfaces, std, reached[:, None], np.full(len(reached), 1 / len(reached)))

    def _terms(self, X: Array) -> list[_Terms]:
        """The prior's terms at X, for the past scores and for their negation."""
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
