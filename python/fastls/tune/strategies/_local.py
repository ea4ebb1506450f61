"""A Gaussian process on the trials around the best one, for long studies.

A global process has one scale of scores and distances, so its errors hide the last small gains. This one is
fitted to the best trial's nearest neighbours, with both rescaled. Their extent is the trust region (after
Eriksson et al. 2019): it shrinks as trials gather, and widens when the best trial moves. It depends on the
trials alone, whichever worker ran them.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fastls.tune.space._dimensions import Array
from fastls.tune.strategies._feasible_set import FeasibleSet
from fastls.tune.strategies._maximise import Objective
from fastls.tune.strategies.inputs._scores import Observations, scaled
from fastls.tune.strategies.surrogates._acquisition import Prediction
from fastls.tune.strategies.surrogates._gp import Posterior
from fastls.tune.strategies.surrogates._kernel import Kernel

# So many neighbours for each feature, within bounds that keep the fit meaningful and to a few milliseconds.
NEIGHBOURS_PER_FEATURE, MIN_NEIGHBOURS, MAX_NEIGHBOURS = 10, 30, 120
# The neighbourhood changes slowly, so the kernel is refitted only every few trials, with a few steps.
REFIT_TRIALS, KERNEL_STEPS = 8, 8
# A region with a smaller radius has converged. Features span 2 units.
MIN_RADIUS = 1e-7
# The search for the acquisition's maximum: rounds, and the tries in each.
N_ROUNDS, N_TRIES = 2, 200
# The step of finite differences, as a share of the radius.
DIFFERENCE = 0.03


class LocalProcess:
    """After `fit`, `radius` is the root mean square of the farthest neighbour's offsets."""

    def __init__(self, n_features: int) -> None:
        self._prior = self._kernel = Kernel.default(n_features)
        self._count = min(max(NEIGHBOURS_PER_FEATURE * n_features, MIN_NEIGHBOURS), MAX_NEIGHBOURS)
        self._n_fitted = 0

    def fit(self, seen: Observations, centre: Array) -> bool:
        """Fit to the trials nearest to `centre`. False if the region is a point or its scores are equal."""
        distances = np.where(seen.failed, np.inf, np.linalg.norm(seen.X - centre, axis=1))
        nearest = np.argsort(distances, kind="stable")[: min(self._count, np.count_nonzero(~seen.failed))]
        near, self._centre, self.radius = (
            seen.take(nearest),
            centre,
            distances[nearest[-1]] / math.sqrt(len(centre)),
        )
        if self.radius < MIN_RADIUS or np.ptp(near.y) == 0:
            return False
        near = replace(near, y=scaled(near.y))
        self._X, self._best = (near.X - centre) / self.radius, near.best
        if not 0 <= len(seen.y) - self._n_fitted < REFIT_TRIALS:
            self._kernel = self._kernel.fitted([(self._X, near.y[:, None])], self._prior, KERNEL_STEPS)
            self._n_fitted = len(seen.y)
        covariance = self._kernel(self._X, self._X) + self._kernel.noise * np.eye(len(nearest))
        self._posterior = Posterior(np.zeros(len(nearest)), covariance, near.y)
        return True

    def predict(self, X: Array) -> Prediction:
        cross = self._kernel((X - self._centre) / self.radius, self._X)
        return Prediction(*self._posterior.predict(np.zeros(len(X)), 1.0, cross), self._best)

    def ranked_rows(
        self, objective: Objective, feasible_set: FeasibleSet, best: Array, rng: np.random.Generator
    ) -> Array:
        """Feasible rows in the trust region around the row `best`, by falling `objective`."""
        space, found = feasible_set.space, []
        variables = space.branches[space.alternative_of(best[None])[0]].variables
        variables = [
            variable
            for variable in variables
            if variable.axis.numeric and not np.isnan(best[variable.column])
        ]
        continuous = np.array(
            [variable.column for variable in variables if variable.domain.size == math.inf], np.intp
        )
        discrete = np.array(
            [variable.column for variable in variables if variable.domain.size < math.inf], np.intp
        )
        point = centre = space.to_unit(best[None], rng)[0]
        reach = self.radius / 2  # the unit cube is half as wide as the features' range
        for _ in range(N_ROUNDS):
            moves = np.zeros((N_TRIES, len(point)))
            if len(continuous):
                moves[:, continuous] = self._newton_moves(feasible_set, point, continuous, reach, rng)
            shape = N_TRIES, len(discrete)
            moves[:, discrete] = rng.normal(0, reach, shape) * (
                rng.random(shape) < 0.5 / max(len(discrete), 1)
            )
            tries = np.clip(np.clip(point + moves, centre - reach, centre + reach), 0, 1)
            rows = space.at(tries)
            # Drop tiny moves: rounding in the map to the unit cube would make the best trial look new.
            usable = (np.abs(tries - centre).max(axis=1) > DIFFERENCE**2 * reach) & feasible_set.allowed(rows)
            values = np.where(usable, objective(space.features(rows)), -np.inf)
            found.append((rows[usable], values[usable]))
            point = tries[values.argmax()]
        rows, values = (np.concatenate(part) for part in zip(*found, strict=True))
        return rows[np.argsort(-values, kind="stable")]

    def _newton_moves(
        self,
        feasible_set: FeasibleSet,
        point: Array,
        columns: NDArray[np.intp],
        reach: float,
        rng: np.random.Generator,
    ) -> Array:
        """Damped Newton steps on the mean, with noise along its flat directions.

        Moves of one size in all directions would hardly ever stay on a narrow ridge.
        """
        size, step = len(columns), DIFFERENCE * reach
        first, second = np.triu_indices(size, 1)
        eye = np.eye(size)
        offsets = np.vstack([np.zeros(size), eye, -eye, eye[first] + eye[second]])
        points = np.tile(point, (len(offsets), 1))
        points[:, columns] = np.clip(point[columns], step, 1 - step) + step * offsets
        means = self.predict(feasible_set.space.features(feasible_set.space.at(points))).mean
        up, down, both = np.split(means[1:] - means[0], [size, 2 * size])
        gradient, hessian = (up - down) / (2 * step), np.diag(up + down)
        hessian[first, second] = hessian[second, first] = both - up[first] - up[second]
        free = np.where(gradient > 0, point[columns] < 1, point[columns] > 0)
        curvatures, directions = np.linalg.eigh(hessian * np.outer(free, free) / step**2)
        # A damping of |gradient| / length keeps a step within that length.
        lengths = reach * math.sqrt(size) * 10 ** rng.uniform(-1.5, 1, (N_TRIES, 1))
        damped = np.abs(curvatures) + (np.linalg.norm(gradient * free) + 1e-12) / lengths
        steps = (gradient * free) @ directions / damped
        scatter = rng.standard_normal(damped.shape) * np.sqrt(damped.min(axis=1, keepdims=True) / damped)
        steps += scatter * reach * 10 ** rng.uniform(-3, 0, (N_TRIES, 1))
        return np.asarray(steps @ directions.T * free)
