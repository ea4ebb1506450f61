"""The step and alpha of each epoch, and the search that settles those left to "auto".

The search trains once while alpha falls, which passes through ever less regularised models, and notes where
the held-out error is lowest. The fit then follows the same path to that point, on all ratings.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastls._output._progress import Progress
from fastls.factorization.ratings._blocks import Part
from fastls.factorization.ratings._solvers import Solver

# With m ratings a user and n an item, noise alone looks like a pattern of strength 1/√m + 1/√n, and a factor
# grows only if its pattern is stronger than alpha. So alpha starts somewhat above that.
_FIRST_ALPHA, _LARGEST_FIRST_ALPHA = 1.5, 0.2
# Alpha falls to this share of its first value in a solver's usual number of epochs.
_FALL = 0.24
# A factor grows by step·√(m·n)·strength an epoch. A step of this over (m·n)^¼ keeps that the same for all
# tables; longer ones add noise.
_RATE, _RATE_RANGE = 0.15, (0.002, 0.05)
# The step when alpha and the epochs are both given, so that there is no search.
_PLAIN_RATE = 0.02
# Over this last share of the epochs the step falls towards zero, which averages out its noise.
_COOLING = 1 / 3

# These three are shares of the usual number of epochs. Factors start small, so the first epochs say little.
_PATIENCE, _LEAST_SEARCH, _LONGEST_SEARCH = 0.3, 1.0, 8.0
# A smaller relative gain in the held-out squared error is no reason to go on.
_TOLERANCE = 1e-4
# A given step may slow or speed the search by at most these factors.
_PACE_RANGE = (0.25, 2.0)

# With too few ratings to hold any out: strong regularisation, and enough epochs to converge.
_TINY_ALPHA, _TINY_EPOCHS = 0.15, 6.0


class Settings(NamedTuple):
    """None stands for "auto"."""

    alpha: float | None
    learning_rate: float | None
    n_epochs: int | None

    @property
    def need_search(self) -> bool:
        return self.alpha is None or self.n_epochs is None


class Schedule(NamedTuple):
    """Alpha falls geometrically from `first_alpha` to `alpha`, in step with the distance travelled."""

    rate: float
    first_alpha: float
    alpha: float
    n_epochs: int

    def epoch(self, number: int) -> tuple[float, float]:
        """The step and alpha of one epoch."""
        rate = self.rate * min(1, (1 - number / self.n_epochs) / _COOLING)
        if self.first_alpha == self.alpha:
            return rate, self.alpha
        done = (number + 1) / self.n_epochs
        travelled = (done - max(done - 1 + _COOLING, 0) ** 2 / (2 * _COOLING)) / (1 - _COOLING / 2)
        return rate, self.first_alpha * (self.alpha / self.first_alpha) ** travelled


def without_search(settings: Settings, usual_epochs: int, caution: float) -> Schedule:
    """`caution` scales an automatic step."""
    alpha = _TINY_ALPHA if settings.alpha is None else settings.alpha
    rate = settings.learning_rate or caution * (_RATE_RANGE[1] if settings.need_search else _PLAIN_RATE)
    return Schedule(rate, alpha, alpha, settings.n_epochs or round(_TINY_EPOCHS * usual_epochs))


def search(settings: Settings, solvers: Sequence[Solver], caution: float, progress: Progress) -> Schedule:
    """Train the solvers, one for each validation split, side by side."""
    usual = solvers[0].usual_epochs
    per_user, per_item = (solvers[0].n_ratings / len(count) for count in solvers[0].counts)
    suited_rate = float(np.clip(_RATE / (per_user * per_item) ** 0.25, *_RATE_RANGE))

    # The path is walked faster or slower to suit whichever of the epochs and the step is given.
    length = float(usual)
    if settings.n_epochs:
        length = settings.n_epochs * (1 - _COOLING / 2)
    elif settings.learning_rate:
        length = usual / float(np.clip(settings.learning_rate / suited_rate, *_PACE_RANGE))
    rate = settings.learning_rate or caution * min(suited_rate * usual / length, _RATE_RANGE[1])
    if settings.alpha is None:
        first_alpha = min(_FIRST_ALPHA * (per_user**-0.5 + per_item**-0.5), _LARGEST_FIRST_ALPHA)
        fall = _FALL ** (1 / length)
    else:
        first_alpha, fall = settings.alpha, 1.0

    best_error, best_epoch, last_gain = math.inf, 1, 1
    for epoch in range(1, math.ceil(_LONGEST_SEARCH * length) + 1):
        for solver in solvers:
            solver.epoch(rate, first_alpha * fall**epoch)
        error = sum(solver.squared_error(Part.HELD_OUT) for solver in solvers)
        if error < best_error * (1 - _TOLERANCE):
            last_gain = epoch
        if error < best_error:
            best_error, best_epoch = error, epoch
        progress.advance()
        if epoch >= max(last_gain + _PATIENCE * length, _LEAST_SEARCH * length):
            break

    # Cooling shortens the steps, so the same distance takes more epochs.
    epochs = best_epoch / (1 - _COOLING / 2)
    if settings.n_epochs and not settings.learning_rate:
        rate = min(rate * epochs / settings.n_epochs, caution * _RATE_RANGE[1])
    return Schedule(rate, first_alpha, first_alpha * fall**best_epoch, settings.n_epochs or round(epochs))
