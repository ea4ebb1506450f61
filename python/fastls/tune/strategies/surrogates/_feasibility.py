"""The chance that a configuration meets the constraints that trials measure (Gardner et al. 2014)."""

import numpy as np
from scipy.special import log_ndtr

from fastls.tune.space._dimensions import Array
from fastls.tune.strategies.inputs._protocol import History
from fastls.tune.strategies.inputs._scores import Observations
from fastls.tune.strategies.surrogates._acquisition import MIN_STD
from fastls.tune.strategies.surrogates._gp import GaussianProcess
from fastls.tune.strategies.surrogates._kernel import Kernel

# Constraint values are clipped at this multiple of their typical size.
MAX_RATIO = 100.0
# The probability of feasibility is raised to this power. Infeasible points often score far better, so with a
# power of 1 most trials would be infeasible.
FEASIBILITY_POWER = 3.0


class Feasibility:
    """A Gaussian process for each constraint that some trial has broken."""

    def __init__(self) -> None:
        self._processes: dict[str, GaussianProcess] = {}

    def fit(self, history: History, features: Array, rng: np.random.Generator) -> None:
        """`features` are those of the history's rows."""
        processes = {}
        for name, measured in history.constraints.items():
            slack = _slack(np.fromiter(measured.values(), float))
            if slack.min() < 0:
                process = self._processes.get(name) or GaussianProcess(Kernel.default(features.shape[1]))
                seen = Observations(features[list(measured)], slack, np.zeros(len(slack), bool), features[:0])
                process.fit(seen, rng)
                processes[name] = process
        self._processes = processes

    def log_weight(self, X: Array) -> Array:
        """What to add to the logarithm of the expected improvement."""
        total = np.zeros(len(X))
        for process in self._processes.values():
            prediction = process.predict(X)
            total += log_ndtr(prediction.mean / np.maximum(prediction.std, MIN_STD))
        return FEASIBILITY_POWER * total


def _slack(values: Array) -> Array:
    """Positive where the constraint is met: linear near the limit, and logarithmic far from it."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    typical = float(np.quantile(sizes, 0.75, method="lower")) if len(sizes) else 1.0
    with np.errstate(over="ignore"):
        slack = np.arcsinh(np.clip(-values / typical, -MAX_RATIO, MAX_RATIO))
    # A flag, or a violation that is cut off at zero, does not mean that all feasible trials lie on the limit.
    return slack if slack.max() > 0 else np.where(slack == 0, 0.5, slack)
