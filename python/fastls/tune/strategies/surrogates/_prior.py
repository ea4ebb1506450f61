"""What the past data sets say about a new one: a plausible score surface for each of them.

Each data set's scores are smoothed by a Gaussian process around the mean surface of all, so they need no
configurations in common. All surfaces are weighted sums of one kernel at shared inducing points, the anchors:

    surfaces(x) = k(x, anchors) @ weights + levels          (points, data sets)

At an anchor that a data set ran, its surface is the measured score, since the residual from smoothing may
recur on the new data set. To pick the best of many points, the smooth surfaces are safer.
"""

import numpy as np

from fastls.tune.space._dimensions import Array
from fastls.tune.strategies.surrogates._kernel import inverse_factor
from fastls.tune.strategies.surrogates._past import Tasks

# A prediction costs one kernel value an anchor. Past runs with fewer distinct rows are smoothed exactly.
MAX_ANCHORS = 320
# Anchors are spread over at most so many runs.
MAX_ANCHOR_SOURCES = 4000
# Scores that the kernel fits exactly are still smoothed a little, as the anchors cannot follow every one.
MIN_NOISE = 1e-3
# Scores lie within ±1. A surface beyond this is an overshoot.
MAX_SURFACE = 1.5
# Points whose kernel value exceeds this are identical but for rounding.
SAME_POINT = 1 - 1e-10


class Prior:
    """The past data sets' surfaces.

    Attributes
    ----------
    kernel : the one that they share
    anchors : (anchors, features)
    """

    def __init__(self, tasks: Tasks, rng: np.random.Generator) -> None:
        self.tasks = tasks
        self.kernel = tasks.kernel(rng)
        self.n_datasets = len(tasks.samples)
        self.anchors = _choose_anchors(tasks.stacked()[0], self.kernel.lengths, rng)
        K = self.kernel(self.anchors, self.anchors)
        basis = inverse_factor(K + 1e-6 * np.eye(len(K))).T  # makes the weights' prior standard normal
        noise = max(self.kernel.noise, MIN_NOISE)
        self._weights, self._levels, self._measured = self._smooth(tasks, basis, noise)

    def __call__(self, X: Array, *, smooth: bool = False) -> tuple[Array, Array]:
        """The surfaces at X, and each point's novelty: 0 at a past run, 1 far from all of them."""
        K = self.kernel(X, self.anchors)
        surfaces = K @ self._weights + self._levels
        similarity = K.max(axis=1)
        if not smooth:
            points = np.flatnonzero(similarity > SAME_POINT)
            measured = self._measured[K[points].argmax(axis=1)]
            surfaces[points] = np.where(np.isnan(measured), surfaces[points], measured)
        return np.clip(surfaces, -MAX_SURFACE, MAX_SURFACE), 1 - similarity**2

    def _smooth(self, tasks: Tasks, basis: Array, noise: float) -> tuple[Array, Array, Array]:
        """The weights, the levels, and the scores that were measured at the anchors (NaN if none)."""
        size = len(basis)
        precision, rhs, blocks = np.eye(size), np.zeros(size), []
        sums, counts = np.zeros((2, size, self.n_datasets))
        for X, Y, members in tasks.designs():
            K = self.kernel(X, self.anchors)
            same = (K > SAME_POINT).T
            sums[:, members], counts[:, members] = same @ Y, same.sum(axis=1, keepdims=True)
            features = K @ basis
            centre = features.mean(axis=0)
            features -= centre  # each data set has a level of its own
            # A few runs say little about the range that their scores were scaled by.
            gain, own = _ridge(features, Y - Y.mean(axis=0), noise + len(X) ** -2)
            # Integrating out a data set's deviation leaves this normal equation for the mean surface.
            precision += len(members) * gain
            rhs += own.sum(axis=1)
            blocks.append((members, gain, own, centre, Y.mean(axis=0)))
        mean = np.linalg.solve(precision, rhs)
        weights, levels = np.empty((size, self.n_datasets)), np.empty(self.n_datasets)
        for members, gain, own, centre, level in blocks:
            weights[:, members] = (mean - gain @ mean)[:, None] + own
            levels[members] = level - centre @ weights[:, members]
        return basis @ weights, levels, sums / np.where(counts > 0, counts, np.nan)


def _ridge(F: Array, Y: Array, noise: float) -> tuple[Array, Array]:
    """S F and S Y for the ridge smoother S = (FᵀF + noise I)⁻¹ Fᵀ, by the smaller of its two forms."""
    if len(F) < F.shape[1]:
        R = inverse_factor(F @ F.T + noise * np.eye(len(F)))
        whitened = R @ F
        return whitened.T @ whitened, whitened.T @ (R @ Y)
    R = inverse_factor(F.T @ F + noise * np.eye(F.shape[1]))
    inverse = R.T @ R
    return np.eye(len(R)) - noise * inverse, inverse @ (F.T @ Y)


def _choose_anchors(X: Array, lengths: Array, rng: np.random.Generator) -> Array:
    """k-means++ seeding: rows of X, each drawn in proportion to its squared distance from earlier ones."""
    X = np.unique(X[rng.permutation(len(X))[:MAX_ANCHOR_SOURCES]], axis=0)
    if len(X) <= MAX_ANCHORS:
        return X
    Z = X / lengths
    norms = np.einsum("ij,ij->i", Z, Z)
    distance, chosen = np.full(len(X), 1e6), []
    for draw in rng.random(MAX_ANCHORS):
        sums = np.cumsum(distance)
        chosen.append(pick := int(np.searchsorted(sums, draw * sums[-1])))
        distance = np.clip(norms - 2 * (Z @ Z[pick]) + norms[pick], 0, distance)
    return X[np.unique(chosen)]
