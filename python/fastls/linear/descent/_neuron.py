"""What `Adaline` and `Perceptron` share: their options, and the rows that they have seen."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from fastls import _native
from fastls._inputs import (
    Doubles,
    Table,
    as_choice,
    as_count,
    as_flag,
    as_number,
    as_seed,
    as_weights,
    estimator_features,
    estimator_table,
    remember_features,
    unless_auto,
    without_ignored_cells,
)
from fastls._inputs._scales import Scales, relative_weights
from fastls._stored import Stored

# Where n_epochs="auto" gives up.
MOST_EPOCHS = 1000


class Training(NamedTuple):
    """One call's checked rows and options. `n_epochs` is None for "auto"; `scales` include earlier calls."""

    table: Table
    weights: Doubles | None
    total_weight: float
    scales: Scales
    resume: bool
    alpha: float
    fit_intercept: bool
    stochastic: bool
    n_epochs: int | None
    rng: np.random.Generator | None


class NeuronEstimator(Stored, BaseEstimator):  # type: ignore[misc]
    _parts: ClassVar = {"_scales": Scales}

    def _training(self, X: Any, sample_weight: Any, *, partial: bool) -> Training:
        stochastic = as_choice(self.solver, "solver", ("sgd", "batch")) == "sgd"
        alpha, fit_intercept = as_number(self.alpha, "alpha"), as_flag(self.fit_intercept, "fit_intercept")
        n_epochs = unless_auto(self.n_epochs, "n_epochs", as_count)
        resume = partial and hasattr(self, "n_features_in_")
        table = estimator_features(self, X) if resume else estimator_table(X)
        # Some twenty vectors of coefficients, and copies of the targets and weights.
        _native.core.require_memory(160.0 * table.n_columns + 32.0 * table.n_rows, "gradient descent")
        weights, total = relative_weights(as_weights(sample_weight, table), table.n_rows)
        table = without_ignored_cells(table, weights)
        scales = Scales(table, weights, total)
        if resume:
            scales = self._scales + scales
            # A row's weight counts beside those of earlier calls too.
            gain = (total / table.n_rows) / (scales.weight / scales.n_rows)
            if gain != 1:
                weights = np.full(table.n_rows, gain) if weights is None else weights * gain
        rng = None
        if as_flag(self.shuffle, "shuffle"):
            rng = np.random.default_rng([as_seed(self.random_state), scales.n_rows])
        return Training(
            table,
            weights,
            total,
            scales,
            resume,
            alpha,
            fit_intercept,
            stochastic,
            1 if partial else n_epochs,
            rng,
        )

    def _remember(self, training: Training, curve: list[float]) -> None:
        self._scales: Scales = training.scales
        if training.resume:
            self.loss_curve_.extend(curve)
        else:
            self.loss_curve_: list[float] = curve
            remember_features(self, training.table.n_columns, training.table.names, training.table.header)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
