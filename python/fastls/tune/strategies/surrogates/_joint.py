"""One Gaussian process over past runs and trials together, which "scot" and "mkl-gp" share."""

from collections.abc import Callable

import numpy as np

from fastls.tune.space._dimensions import Array
from fastls.tune.strategies.inputs._scores import Observations
from fastls.tune.strategies.surrogates._kernel import inverse_factor


class JointProcess:
    """A zero-mean process of unit variance. The past block of its Cholesky factor is computed once.

    `to_past(X)` is the covariance between points of the new data set and the past runs, and
    `within(A, B)` that among points of the new data set.
    """

    def __init__(
        self,
        past_covariance: Array,
        to_past: Callable[[Array], Array],
        within: Callable[[Array, Array], Array],
        noise: float,
    ) -> None:
        self._past_R = inverse_factor(past_covariance + noise * np.eye(len(past_covariance)))
        self._to_past, self._within, self._noise = to_past, within, noise
        self._last: tuple[Array, Array] | None = None

    def fit(self, past_y: Array, seen: Observations) -> None:
        self._X = np.vstack([seen.X, seen.pending])
        self._V = self._to_past(self._X) @ self._past_R.T
        left = self._within(self._X, self._X) - self._V @ self._V.T
        self._R = inverse_factor(left + self._noise * np.eye(len(left)))
        n = len(seen.y)
        self._past_z = self._past_R @ past_y
        # Pending trials count as having scored what is expected of them, which only lowers the variance.
        self._z = self._R[:n, :n] @ (seen.y - self._V[:n] @ self._past_z)

    def predict(self, X: Array) -> tuple[Array, Array]:
        """The mean and standard deviation."""
        if self._last is None or self._last[0] is not X:  # listed candidates come again and again
            self._last = X, self._to_past(X) @ self._past_R.T
        V = self._last[1]
        W = (self._within(X, self._X) - V @ self._V.T) @ self._R.T
        variance = 1 - np.einsum("ij,ij->i", V, V) - np.einsum("ij,ij->i", W, W)
        return V @ self._past_z + W[:, : len(self._z)] @ self._z, np.sqrt(np.maximum(variance, 0))
