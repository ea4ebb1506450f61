"""Gradient descent for one neuron, an epoch at a time.

It works on standardised columns followed by the bias input, and on the objective divided by the total weight:

    loss = mean(w e²) + Σ decay_j coef_j²,    g = mean(w e x) − decay · coef = −½ ∂loss/∂coef

Each method is a generator of (coef, loss), one for each epoch, that ends when more epochs would not help.
"""

import math
from collections.abc import Iterator

import numpy as np

from fastls import _native
from fastls._inputs import Doubles, Table
from fastls._inputs._scales import Scales

Epochs = Iterator[tuple[Doubles, float]]

# The gradient, beside the target's size, at which a fit has converged. Rounding leaves about 1e-15.
_TOLERANCE = 1e-11
# A fixed step gains digits slowly, so it settles for fewer.
_FIXED_TOLERANCE = 1e-6
# A fixed stochastic step ends in noise: it has stalled when this many epochs fail to gain this share.
_PATIENCE, _GAIN = 5, 1e-4
# The most earlier directions, and numbers in them (32 MB), that a new direction is kept conjugate to.
_DIRECTIONS, _DIRECTION_VALUES = 512, 2**22
# On sparse rows the decay, which touches every coefficient, may cost this many times as much as the rows.
_DECAY_COST = 4


class Neuron:
    """The compiled passes over one table."""

    def __init__(
        self,
        table: Table,
        weights: Doubles | None,
        scales: Scales,
        *,
        penalty: float,
        fit_intercept: bool,
        sign_output: bool = False,
        per_nonzero: bool = True,
        rng: np.random.Generator | None,
    ) -> None:
        """`penalty` is alpha for each unit of weight. Without `rng` the rows are not shuffled."""
        # Damping a column by its penalty keeps the decay below 1, however small the column's units.
        scaling = scales.scaling(centre=fit_intercept, per_nonzero=per_nonzero, damping=penalty)
        self.shift, self.scale = scaling
        self.decay = np.append(penalty * self.scale**2, 0)
        self.n_rows, self.size = table.n_rows, table.n_columns + 1
        squares = scales.variance + (scales.mean - self.shift) ** 2
        self.squared_row = max(float(squares @ self.scale**2) + fit_intercept, 1)
        self._decay_interval = math.ceil(self.size / (_DECAY_COST * (1 + scales.filled.sum())))
        self._parts = (table.data, scaling, fit_intercept, weights, sign_output)
        self._penalised, self._rng = penalty > 0, rng

    def standardised(self, coef: Doubles, intercept: float) -> Doubles:
        """Coefficients in the caller's units as those of the standardised columns."""
        scaled = np.divide(coef, self.scale, out=np.zeros_like(self.scale), where=self.scale > 0)
        return np.append(scaled, intercept + self.shift @ coef)

    def unstandardised(self, coef: Doubles) -> tuple[Doubles, float]:
        slopes = coef[:-1] * self.scale
        return slopes, float(coef[-1] - self.shift @ slopes)

    def batch(self, y: Doubles | None, coef: Doubles) -> tuple[Doubles, float]:
        """The negative gradient, and mean(w e²). None stands for targets of zero."""
        g, errors = _native.core.batch_pass(self._parts, y, coef)
        return g / self.n_rows - self.decay * coef, errors / self.n_rows

    def stochastic(
        self,
        y: Doubles | None,
        coef: Doubles,
        rate: float,
        *,
        slowing: float = 0.0,
        seen: int = 0,
        cut: bool = False,
        drift: Doubles | None = None,
    ) -> tuple[Doubles, float]:
        """The coefficients after a step on each row, and mean(w e²) as met. See Steps in descent.hpp."""
        seed = None if self._rng is None else int(self._rng.integers(2**63))
        decay = self.decay if self._penalised else None
        coef, errors = _native.core.stochastic_pass(
            self._parts, y, coef, rate, slowing, seen, cut, decay, drift, self._decay_interval, seed
        )
        return coef, errors / self.n_rows

    def penalty(self, coef: Doubles) -> float:
        return float((self.decay * coef) @ coef)


def diverged(rate: float) -> ValueError:
    return ValueError(f"training diverged: learning_rate={rate:g} is too large for this data, so lower it")


def fixed_batch_steps(neuron: Neuron, y: Doubles, coef: Doubles, rate: float, *, stop_early: bool) -> Epochs:
    """coef += rate · g. Unless `stop_early`, it never ends."""
    g, errors = neuron.batch(y, coef)
    first = loss = errors + neuron.penalty(coef)
    while True:
        coef = coef + rate * g
        g, errors = neuron.batch(y, coef)
        before, loss = loss, errors + neuron.penalty(coef)
        # On a quadratic, a fixed step either lowers the loss every time or grows without bound.
        if not loss <= before + _FIXED_TOLERANCE * first + _TOLERANCE**2 * (coef @ coef) < np.inf:
            raise diverged(rate)
        yield coef, loss
        if stop_early and g @ g <= _FIXED_TOLERANCE**2 * first:
            return


def fixed_stochastic_steps(
    neuron: Neuron, y: Doubles, coef: Doubles, rate: float, *, ceiling: float, stop_early: bool
) -> Epochs:
    """The Widrow-Hoff rule. A loss above `ceiling` is divergence. Unless `stop_early`, it never ends."""
    lowest, stalled = np.inf, 0
    while not (stop_early and stalled == _PATIENCE):
        coef, errors = neuron.stochastic(y, coef, rate)
        loss = errors + neuron.penalty(coef)
        if not loss <= ceiling:
            raise diverged(rate)
        yield coef, loss
        lowest, stalled = (loss, 0) if loss < (1 - _GAIN) * lowest else (lowest, stalled + 1)


def slowing_stochastic_steps(neuron: Neuron, y: Doubles, coef: Doubles, seen: int) -> Epochs:
    """One epoch of a stream that is `seen` rows old. Steps shrink as 1 / √rows and never overshoot."""
    rate = 0.5 / neuron.squared_row
    coef, errors = neuron.stochastic(y, coef, rate, slowing=rate, seen=seen, cut=True)
    yield coef, errors + neuron.penalty(coef)


def best_steps(neuron: Neuron, y: Doubles, coef: Doubles, *, stochastic: bool) -> Epochs:
    """Each epoch proposes a direction, and the step and momentum are those that minimise the loss.

    The batch direction is g, which makes this conjugate gradients. The stochastic one is where an
    epoch of variance-reduced steps (SVRG) leads: unlike that of plain steps, their noise fades at the end.
    """
    g, errors = neuron.batch(y, coef)
    loss = errors + neuron.penalty(coef)
    enough = _TOLERANCE**2 * loss
    # Longer steps go further and shorter ones leave less noise; this balances the two over an epoch.
    rate = min(0.5, math.sqrt(neuron.squared_row / neuron.n_rows)) / neuron.squared_row
    kept = max(min(neuron.size, _DIRECTIONS, _DIRECTION_VALUES // neuron.size), 1)
    # Earlier directions d and their products H d with the Hessian, scaled so that dᵀ H d = 1.
    directions, products = np.zeros((2, kept, neuron.size))
    count = 0
    while g @ g > enough:
        direction = g
        if stochastic:
            direction, _ = neuron.stochastic(None, np.zeros_like(coef), rate, cut=True, drift=g)
        direction = direction - (products[:count] @ direction) @ directions[:count]
        minus_product, errors = neuron.batch(None, direction)
        curvature = errors + neuron.penalty(direction)
        if curvature > 0:
            step = float(g @ direction) / curvature
            coef, g = coef + step * direction, g + step * minus_product
            loss = max(loss - step**2 * curvature, 0)
            length = math.sqrt(curvature)
            directions[count % kept], products[count % kept] = direction / length, -minus_product / length
        # Once the directions span everything, rounding is all that is left of the next one: start afresh.
        count = count + 1 if curvature > 0 and count + 1 != neuron.size else 0
        if g @ g <= enough:
            break
        yield coef, loss
    yield coef, loss


def perceptron_steps(neuron: Neuron, y: Doubles, coef: Doubles, rate: float, *, stochastic: bool) -> Epochs:
    """Rosenblatt's rule. The loss is the share of the weight that is misclassified; it ends at zero."""
    g = coef if stochastic else neuron.batch(y, coef)[0]
    while True:
        coef = neuron.stochastic(y, coef, rate)[0] if stochastic else coef + rate * g
        if not math.isfinite(coef @ coef):
            raise diverged(rate)
        g, mistakes = neuron.batch(y, coef)
        yield coef, mistakes
        if mistakes == 0:
            return
