"""The scikit-learn estimator."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from fastls import _native
from fastls._inputs import (
    as_count,
    as_flag,
    as_seed,
    as_weights,
    estimator_features,
    estimator_table,
    remember_features,
    without_ignored_cells,
)
from fastls._inputs._scales import Scales, relative_weights
from fastls._inputs._scoring import RegressorMixin
from fastls._inputs._targets import single_target
from fastls._stored import State, Stored, damaged
from fastls.fmlp._ensemble import Ensemble, Rows
from fastls.fmlp._levels import encoded, incomplete_columns, needs_encoding
from fastls.fmlp._training import FIRST_RATE, train_one_epoch, train_until_stalled

# `predict` holds about this many of the members' outputs at a time: 16 MB.
_OUTPUTS = 2**22


class FMLPRegressor(Stored, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """An ensemble of factorized multilayer perceptrons, which predicts a mean and a spread.

    The first layer also weighs every pair of columns, through factors: see `fastls.fmlp.forward`. Columns
    and target are standardised inside, and training stops when the error on held-out rows stalls. X may have
    categorical columns and missing values.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default (16, 16)
        The units of each hidden layer.
    n_factors : int, default 4
        The length of the factor vectors. 0 gives a plain multilayer perceptron.
    n_members : int, default 16
        The networks in the ensemble. They train eight at a time, so a multiple of 8 wastes nothing.
    random_state : int, RandomState, Generator or None
        Seeds the first weights and the order of the rows.

    Attributes
    ----------
    n_features_in_ : int
    feature_names_in_ : ndarray
        Only if X had column names.

    Examples
    --------
    >>> import numpy as np
    >>> from fastls import FMLPRegressor
    >>> X = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    >>> model = FMLPRegressor(random_state=0).fit(X, X[:, 0] * X[:, 1])
    >>> mean, spread = model.predict([[0.5, 0.6]], return_std=True)
    >>> mean.round(1)
    array([0.3])
    """

    _format = 3
    _parts: ClassVar = {"_ensemble": Ensemble, "_scales": Scales, "_target": Scales}

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (16, 16),
        *,
        n_factors: int = 4,
        n_members: int = 16,
        random_state: Any = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.n_factors = n_factors
        self.n_members = n_members
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train from new random weights. Rows are drawn in proportion to `sample_weight`."""
        return self._learn(X, y, sample_weight, partial=False)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one more pass, over these rows, at a rate that falls from call to call."""
        return self._learn(X, y, sample_weight, partial=True)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the members' mean for each row and, if `return_std`, their standard deviation.

        The spread shows where the members disagree. It leaves out the noise in y.
        """
        return_std = as_flag(return_std, "return_std")
        table = estimator_features(self, X)
        if len(self._flagged) or needs_encoding(table):
            table = encoded(table, self._flagged, self._scales.mean, None)
        rows = Rows(table, scaling=self._scales.scaling())
        n_rows = rows.table.n_rows
        _native.core.require_memory(16.0 * n_rows, "the prediction")
        mean, spread = np.empty(n_rows), np.zeros(n_rows if return_std else 0)
        size = -(-_OUTPUTS // self._ensemble.n_members)
        for first in range(0, n_rows, size):
            outputs = self._ensemble.outputs(rows, np.arange(first, min(first + size, n_rows)))
            mean[first : first + size] = outputs.mean(axis=1, dtype=np.float64)
            if return_std:
                spread[first : first + size] = outputs.std(axis=1, dtype=np.float64)
        centre, deviation = _target_units(self._target)
        mean = centre + deviation * mean
        if not np.isfinite(mean).all():
            raise damaged(self, "its weights are not finite")
        return (mean, deviation * spread) if return_std else mean

    def _learn(self, X: Any, y: Any, sample_weight: Any, *, partial: bool) -> Self:
        hidden, n_factors, n_members = self._checked_shape()
        resume = partial and hasattr(self, "n_features_in_")
        table = given = estimator_features(self, X) if resume else estimator_table(X, categorical=True)
        _native.core.require_memory(80.0 * table.n_columns + 40.0 * table.n_rows, "training")
        targets = single_target(y, table)
        weights, total = relative_weights(as_weights(sample_weight, table), table.n_rows)
        table, targets = without_ignored_cells(table, weights), without_ignored_cells(targets, weights)
        flagged = self._flagged if resume else np.empty(0, np.intp)
        if len(flagged) or needs_encoding(table):
            flagged = flagged if resume else incomplete_columns(table)
            table = encoded(table, flagged, self._scales.mean if resume else None, weights)
        scales, target = Scales(table, weights, total), Scales(targets, weights, total)
        if resume:
            ensemble, rate, seed = self._ensemble, self._rate, self._seed
            if (hidden, n_factors, n_members) != (
                ensemble.sizes[1:-1],
                ensemble.n_factors,
                ensemble.n_members,
            ):
                raise ValueError(
                    "hidden_layer_sizes, n_factors or n_members has changed: call fit, not partial_fit"
                )
            scales, target = self._scales + scales, self._target + target
            rng = np.random.default_rng(seed)
        else:
            rate, rng = FIRST_RATE, np.random.default_rng(as_seed(self.random_state))
            fan_in = max(float(np.where(scales.filled > 0.5, 1, scales.filled).sum()), 1)
            ensemble = Ensemble(
                table.n_columns, hidden, n_factors=n_factors, n_members=n_members, fan_in=fan_in, seed=rng
            )

        rows = Rows(table, scaling=scales.scaling())
        centre, deviation = _target_units(target)
        # Only a row of weight zero can lie far enough out to overflow float32.
        standard = np.clip((targets.to_numpy()[:, 0] - centre) / (deviation or 1), -1e9, 1e9).astype(
            np.float32
        )
        if partial:
            ensemble, rate = train_one_epoch(ensemble, rows, standard, weights, rate, rng)
        else:
            ensemble, rate = train_until_stalled(ensemble, rows, standard, weights, rng)

        self._ensemble: Ensemble = ensemble
        self._scales: Scales = scales
        self._target: Scales = target
        # The columns whose missing values have an input of their own.
        self._flagged: NDArray[np.intp] = flagged
        self._rate: float = rate
        self._seed: int = int(rng.integers(2**63))
        if not resume:
            remember_features(self, given.n_columns, given.names, given.header)
        return self

    def _checked_shape(self) -> tuple[tuple[int, ...], int, int]:
        given: Any = self.hidden_layer_sizes
        sizes = tuple(
            as_count(size, "hidden_layer_sizes") for size in (given if np.iterable(given) else [given])
        )
        if not sizes:
            raise ValueError("hidden_layer_sizes must name at least one layer")
        return sizes, as_count(self.n_factors, "n_factors", minimum=0), as_count(self.n_members, "n_members")

    @classmethod
    def _upgrade(cls, state: State, found: int) -> State:
        return state | {"_flagged": np.empty(0, np.intp)} if found < 3 and "_ensemble" in state else state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


def _target_units(target: Scales) -> tuple[float, float]:
    return float(target.mean[0]), float(target.variance[0]) ** 0.5
