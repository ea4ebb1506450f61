"""The Matérn 5/2 kernel, and the fit of its length scales and noise.

k(r) = (1 + r + r²/3) exp(-r), with r = √5 ‖(x - x') / lengths‖
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from fastls.tune.space._dimensions import Array

# Log-normal priors, as standard deviations of the logarithm, and hard bounds. Features span 2 units,
# and the noise is a share of the signal's variance.
LENGTH_PRIOR_SD = 1.0
NOISE_PRIOR_SD = 3.0
LENGTH_BOUNDS = (0.03, 50.0)
NOISE_BOUNDS = (1e-8, 3.0)


def squared_distances(A: Array, B: Array) -> Array:
    """Between each row of A and each row of B."""
    # With the norms as two more columns, one product does it all.
    left, right = np.ones((len(A), A.shape[1] + 2)), np.ones((len(B), B.shape[1] + 2))
    left[:, 2:], left[:, 0] = A, np.einsum("ij,ij->i", A, A)
    right[:, 2:], right[:, 1] = -2 * B, np.einsum("ij,ij->i", B, B)
    squares = left @ right.T
    return np.asarray(np.abs(squares, out=squares))  # rounding can leave one just below zero


def nearest_distances(points: Array, X: Array) -> Array:
    """From each row of X to the nearest of `points`; large if there are none."""
    return np.asarray(np.sqrt(squared_distances(X, points).min(axis=1, initial=1e9)))


def inverse_factor(K: Array) -> Array:
    """The lower triangular R with R K Rᵀ = I. Products with it are faster than triangular solves."""
    for jitter in (0.0, 1e-8, 1e-5, 1e-2):
        factor, failed = lapack.dpotrf(K + jitter * np.eye(len(K)) if jitter else K, lower=True)
        if not failed:
            return np.asarray(lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]) if len(K) else K
    raise np.linalg.LinAlgError("the surrogate's covariance matrix is not positive definite")


@dataclass(frozen=True)
class Kernel:
    lengths: Array
    noise: float
    # When this kernel is a prior: the upper bound on the fitted length scales.
    longest: float = LENGTH_BOUNDS[1]

    @classmethod
    def default(cls, n_features: int, longest: float = LENGTH_BOUNDS[1]) -> "Kernel":
        """Distances grow as the root of the dimension, and so do the lengths (Hvarfner et al. 2024)."""
        return cls(np.full(n_features, 0.5 * math.sqrt(n_features)), 1e-3, longest)

    def __call__(self, A: Array, B: Array) -> Array:
        scale = math.sqrt(5) / self.lengths
        values = squared_distances(A * scale, B * scale)
        r = np.sqrt(values)
        values *= 1 / 3
        values += r
        values += 1
        values *= np.exp(np.negative(r, out=r), out=r)
        return values

    def fitted(
        self,
        samples: Sequence[tuple[Array, Array]],
        prior: "Kernel",
        n_steps: int,
        noises: Array | float = 0.0,
    ) -> "Kernel":
        """The most probable kernel, searched from this one.

        Each sample is (X, Y), with a column of Y for each independent function that was measured at X.
        `noises` are known variances, for each row of a single sample, which add to the kernel's own.
        """
        samples = [(X, Y[:, np.ptp(Y, axis=0) > 0]) for X, Y in samples if len(Y) > 2]
        count = sum(Y.shape[1] for _, Y in samples)
        if count == 0:
            return self
        centre = prior._logs()
        precision = np.append(np.full(len(self.lengths), LENGTH_PRIOR_SD), NOISE_PRIOR_SD) ** -2

        def loss(logs: Array) -> tuple[float, Array]:
            gradient = precision * (logs - centre)
            value = 0.5 * float(gradient @ (logs - centre))
            for X, Y in samples:
                part, slope = negative_log_likelihood(logs, X, Y, noises)
                value, gradient = value + part, gradient + slope
            return value / count, gradient / count

        bounds = np.log([(LENGTH_BOUNDS[0], prior.longest)] * len(self.lengths) + [NOISE_BOUNDS])
        options = {"maxiter": n_steps, "maxfun": 2 * n_steps, "gtol": 0.05, "ftol": 1e-4}
        logs = minimize(loss, self._logs(), jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
        return Kernel(np.exp(logs[:-1]), math.exp(logs[-1]))

    def _logs(self) -> Array:
        return np.asarray(np.log(np.append(self.lengths, self.noise)))


def negative_log_likelihood(
    logs: Array, X: Array, Y: Array, noises: Array | float = 0.0
) -> tuple[float, Array]:
    """Its value and gradient at log(lengths, noise), summed over Y's columns y.

    Each one's offset and scale are integrated out.
    With P = K⁻¹ - K⁻¹11ᵀK⁻¹ / 1ᵀK⁻¹1, it is ½ ((n - 1) log yᵀPy + log |K| + log 1ᵀK⁻¹1).
    """
    (n, count), noise = Y.shape, math.exp(logs[-1])
    Z = X * (math.sqrt(5) * np.exp(-logs[:-1]))
    squares = squared_distances(Z, Z)
    r = np.sqrt(squares)
    decay = np.exp(-r)
    slope = (1 + r) * decay  # ∂k/∂log(length j) = slope · (z_j - z'_j)² / 3
    K = slope + squares * decay / 3
    K.flat[:: n + 1] = 1 + noise + noises
    R = inverse_factor(K)
    P = R.T @ R
    ones = P.sum(axis=1)
    total = ones.sum()
    P -= ones[:, None] * (ones / total)
    alpha = P @ Y
    fits = np.maximum(np.einsum("ij,ij->j", Y, alpha), 1e-300)
    value = 0.5 * (n - 1) * np.log(fits).sum() + count * (0.5 * math.log(total) - np.log(R.diagonal()).sum())
    P *= count
    P -= alpha @ (alpha * ((n - 1) / fits)).T  # now twice the derivative by K
    slope *= P
    by_length = (slope.sum(axis=1) @ (Z * Z) - np.einsum("ij,ij->j", Z, slope @ Z)) / 3
    return float(value), np.append(by_length, 0.5 * noise * P.trace())
