"""A Gaussian process on the trials around the best one, for long studies.

One process over the whole space has one scale of scores and of distances, on which the last gains are lost
in its errors. This one sees only the best trial's nearest neighbours, with both rescaled. Their extent is the
trust region (after Eriksson et al. 2019): it shrinks as trials gather, and widens when the best moves on. So
it follows from the trials alone, whichever worker made them.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fastls.tune.space._dimensions import Array
from fastls.tune.strategies._maximise import Objective
from fastls.tune.strategies._pool import Pool
from fastls.tune.strategies.inputs._scores import Observations, scaled
from fastls.tune.strategies.surrogates._acquisition import Prediction
from fastls.tune.strategies.surrogates._gp import Posterior
from fastls.tune.strategies.surrogates._kernel import Kernel

# So many neighbours for each feature, within bounds that keep the fit meaningful and to a few milliseconds.
NEIGHBOURS_PER_FEATURE, MIN_NEIGHBOURS, MAX_NEIGHBOURS = 10, 30, 120
# The neighbourhood changes slowly, so the kernel is only nudged, and only every so many trials.
REFIT_TRIALS, KERNEL_STEPS = 8, 8
# A region with a smaller radius has converged. Features span 2 units.
MIN_RADIUS = 1e-7
# The search for the acquisition's maximum: rounds, and the tries in each.
N_ROUNDS, N_TRIES = 2, 200
# Differences are taken over this share of the radius.
DIFFERENCE = 0.03


class LocalProcess:
    """After `fit`, `radius` is the root mean square of the farthest neighbour's offsets."""

    def __init__(self, n_features: int) -> None:
        self._prior = self._kernel = Kernel.default(n_features)
        self._count = min(max(NEIGHBOURS_PER_FEATURE * n_features, MIN_NEIGHBOURS), MAX_NEIGHBOURS)
        self._n_fitted = 0

    def fit(self, seen: Observations, centre: Array) -> bool:
        """Whether there is anything left to learn around these features."""
        distances = np.where(seen.failed, np.inf, np.linalg.norm(seen.X - centre, axis=1))
        kept = np.argsort(distances, kind="stable")[: min(self._count, np.count_nonzero(~seen.failed))]
        near, self._centre, self.radius = (
            seen.take(kept),
            centre,
            distances[kept[-1]] / math.sqrt(len(centre)),
        )
        if self.radius < MIN_RADIUS or np.ptp(near.y) == 0:
            return False
        near = replace(near, y=scaled(near.y))
        self._X, self._best = (near.X - centre) / self.radius, near.best
        if not 0 <= len(seen.y) - self._n_fitted < REFIT_TRIALS:
            self._kernel = self._kernel.fitted([(self._X, near.y[:, None])], self._prior, KERNEL_STEPS)
            self._n_fitted = len(seen.y)
        covariance = self._kernel(self._X, self._X) + self._kernel.noise * np.eye(len(kept))
        self._posterior = Posterior(np.zeros(len(kept)), covariance, near.y)
        return True

    def predict(self, X: Array) -> Prediction:
        cross = self._kernel((X - self._centre) / self.radius, self._X)
        return Prediction(*self._posterior.predict(np.zeros(len(X)), 1.0, cross), self._best)

    def ranked_rows(self, objective: Objective, pool: Pool, best: Array, rng: np.random.Generator) -> Array:
        """Rows of the pool in the region around the row `best`, by falling `objective` of their features."""
        space, found = pool.space, []
        slots = space.branches[space.alternative_of(best[None])[0]].slots
        slots = [slot for slot in slots if slot.axis.numeric and not np.isnan(best[slot.column])]
        smooth = np.array([slot.column for slot in slots if slot.domain.size == math.inf], np.intp)
        stepped = np.array([slot.column for slot in slots if slot.domain.size < math.inf], np.intp)
        place = centre = space.places(best[None], rng)[0]
        reach = self.radius / 2  # the unit cube is half as wide as the features' range
        for _ in range(N_ROUNDS):
            moves = np.zeros((N_TRIES, len(place)))
            if len(smooth):
                moves[:, smooth] = self._newton_moves(pool, place, smooth, reach, rng)
            shape = N_TRIES, len(stepped)
            moves[:, stepped] = rng.normal(0, reach, shape) * (rng.random(shape) < 0.5 / max(len(stepped), 1))
            tries = np.clip(np.clip(place + moves, centre - reach, centre + reach), 0, 1)
            rows = space.at(tries)
            # The way through the unit cube rounds, which would pass the best trial off as a new one.
            usable = (np.abs(tries - centre).max(axis=1) > DIFFERENCE**2 * reach) & pool.allowed(rows)
            values = np.where(usable, objective(space.features(rows)), -np.inf)
            found.append((rows[usable], values[usable]))
            place = tries[values.argmax()]
        rows, values = (np.concatenate(part) for part in zip(*found, strict=True))
        return rows[np.argsort(-values, kind="stable")]

    def _newton_moves(
        self, pool: Pool, place: Array, columns: NDArray[np.intp], reach: float, rng: np.random.Generator
    ) -> Array:
        """Damped Newton steps on the mean, with scatter along its flat directions.

        Moves of one size in all directions would hardly ever stay on a narrow ridge.
        """
        size, step = len(columns), DIFFERENCE * reach
        first, second = np.triu_indices(size, 1)
        eye = np.eye(size)
        offsets = np.vstack([np.zeros(size), eye, -eye, eye[first] + eye[second]])
        places = np.tile(place, (len(offsets), 1))
        places[:, columns] = np.clip(place[columns], step, 1 - step) + step * offsets
        means = self.predict(pool.space.features(pool.space.at(places))).mean
        up, down, both = np.split(means[1:] - means[0], [size, 2 * size])
        gradient, hessian = (up - down) / (2 * step), np.diag(up + down)
        hessian[first, second] = hessian[second, first] = both - up[first] - up[second]
        free = np.where(gradient > 0, place[columns] < 1, place[columns] > 0)
        curvatures, directions = np.linalg.eigh(hessian * np.outer(free, free) / step**2)
        # A damping of |gradient| / length keeps a step within that length.
        lengths = reach * math.sqrt(size) * 10 ** rng.uniform(-1.5, 1, (N_TRIES, 1))
        damped = np.abs(curvatures) + (np.linalg.norm(gradient * free) + 1e-12) / lengths
        steps = (gradient * free) @ directions / damped
        scatter = rng.standard_normal(damped.shape) * np.sqrt(damped.min(axis=1, keepdims=True) / damped)
        steps += scatter * reach * 10 ** rng.uniform(-3, 0, (N_TRIES, 1))
        return np.asarray(steps @ directions.T * free)
