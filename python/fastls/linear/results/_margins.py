"""Average marginal effects, with errors by the delta method.

With the mean μ(η), η = xᵀβ and the rows' shares w, a slope is Σ w μ′ ẋᵀβ, where ẋ is the derivative of a
row's columns. Its gradient in β is Σ w (μ′ ẋ + μ″ ẋᵀβ x). A contrast is a difference of two Σ w μ.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fastls._inputs import Doubles, Table
from fastls._output._warnings import warn
from fastls.linear.formula._changes import Contrast, Slope, changes_of
from fastls.linear.formula._coding import recoded
from fastls.linear.formula._data import Data
from fastls.linear.formula._design import Design
from fastls.linear.formula._evaluation import evaluate
from fastls.linear.formula._values import Numbers, Values, take
from fastls.linear.results._predict import fitted_values
from fastls.linear.results._wald import Parameters, inference_frame

# Below this share of its two sides, a difference of gradients is their rounding.
_CANCELLED = 1e-12


def marginal_effects(
    design: Design, data: Data, linear: Doubles, parameters: Parameters, absorbs: bool, level: float
) -> Any:
    """`linear` is the linear predictor of each row of the data, or NaN."""
    linear = linear.reshape(data.n_rows, -1)
    counts = np.ones(data.n_rows)
    if (key := design.numbers.get("frequency")) and all(map(data.has, design.variables[key].columns)):
        frequencies = evaluate(design.variables[key], data)
        assert isinstance(frequencies, Numbers)
        counts = frequencies.columns[0].astype(np.float64)
    if not (counted := np.isfinite(linear).all(axis=1) & (counts > 0)).any():
        raise ValueError("no row of data has a prediction, so there is nothing to average")
    rows = None if counted.all() else np.flatnonzero(counted)
    values = {key: take(each, rows) for key, each in design.evaluated(design.features, data).items()}
    average = _Average(design, values, linear[counted], counts[counted] / counts[counted].sum(), parameters)
    found = [each for change in changes_of(design, data, values, rows) for each in average.of(change)]
    covariances = parameters.inference.covariances()
    effects, variances = np.full((2, len(found), len(covariances)), np.nan)
    for i, (_, effect, gradients) in enumerate(found):
        known = np.isfinite(effect) & ~((gradients != 0) & ~parameters.identified)[1:].any(axis=0)
        for target in np.flatnonzero(known):
            effects[i, target] = effect[target]
            variances[i, target] = covariances[target].variances(gradients[None, :, target])[0]
    if absorbs and average.curved:
        variances[:] = np.nan
        warn(
            "these marginal effects depend on the absorbed effects, whose errors are not known, so their own "
            "errors are NaN. To get them, fit the effects as categorical columns"
        )
    labels = [label for label, _, _ in found]
    return inference_frame(labels, "effect", effects, variances, parameters, level).drop(columns="t")


class _Average:
    """Over some rows. Each result is a label, the effect by target, and its gradient by target."""

    def __init__(
        self,
        design: Design,
        values: dict[str, Values],
        linear: Doubles,
        shares: Doubles,
        parameters: Parameters,
    ) -> None:
        self._design, self._values, self._shares = design, values, shares[:, None]
        self._coef, self._inference = parameters.values[1:], parameters.inference
        self._x, _ = design.new_features(values, len(linear))
        # The intercept, the absorbed effects and any offset stay as they are.
        self._rest = linear - self._times_coef(self._x)
        _, self._slope, self._curvature = self._mean(linear)
        self.curved = bool(np.any(self._curvature))

    def of(self, change: Slope | Contrast) -> Iterator[tuple[str, Doubles, Doubles]]:
        if isinstance(change, Slope):
            yield change.label, *self._derivative(change.derivatives)
            return
        base, base_gradient = self._at(change.reference)
        for label, values in change.levels:
            mean, gradient = self._at(values)
            difference = gradient - base_gradient
            yield label, mean - base, np.where(abs(difference) > _CANCELLED * abs(gradient), difference, 0)

    def _at(self, changed: Mapping[str, Values]) -> tuple[Doubles, Doubles]:
        x, rows = self._design.new_features(self._values | dict(changed), len(self._rest), quiet=True)
        if rows is not None:  # Some rows would be in a combination of levels that the fit never saw.
            return np.full(self._coef.shape[1], np.nan), np.zeros((len(self._coef) + 1, self._coef.shape[1]))
        mean, slope, _ = self._mean(self._rest + self._times_coef(x))
        return (self._shares * mean).sum(axis=0), _column_sums(x, self._shares * slope, True)

    def _derivative(self, derivatives: Mapping[str, Numbers]) -> tuple[Doubles, Doubles]:
        """A block is linear in each of its variables, so the product rule takes them one at a time."""
        design, count = self._design, len(self._rest)
        coded = {
            key: each if isinstance(each, Numbers) else recoded(each, design.codings[key].levels)
            for key, each in self._values.items()
        }
        change, gradient, first = (
            np.zeros_like(self._rest),
            np.zeros((len(self._coef) + 1, self._coef.shape[1])),
            0,
        )
        for block in design.features:
            span = slice(first, first := first + design.table("data", [block], coded, count).n_columns)
            for key in [key for key, _ in block if key in derivatives and span.stop > span.start]:
                dx = design.table("data", [block], coded | {key: derivatives[key]}, count)
                change += fitted_values(dx, self._coef[span], 0.0)
                gradient[1:][span] += _column_sums(dx, self._shares * self._slope, False)
        if self.curved:
            gradient += _column_sums(self._x, self._shares * self._curvature * change, True)
        return (self._shares * self._slope * change).sum(axis=0), gradient

    def _times_coef(self, x: Table) -> Doubles:
        return fitted_values(x, self._coef, 0.0)

    def _mean(self, linear: Doubles) -> list[Doubles]:
        return [np.broadcast_to(each, linear.shape) for each in self._inference.inverse_link(linear)]


def _column_sums(x: Table, weights: Doubles, constant: bool) -> Doubles:
    """Xᵀ · weights, after the weights' own sum if `constant`."""
    sums = [weights.sum(axis=0, keepdims=True)] if constant else []
    for column in x.data if x.n_columns else ():
        if type(column) is tuple:
            codes, places, width, *multiplier = column
            terms = weights * multiplier[0][:, None] if multiplier else weights
            bins = places[codes] + 1
            sums.append(np.transpose([np.bincount(bins, each, width + 1)[1:] for each in terms.T]))
        else:
            sums.append(np.einsum("i,it->t", column, weights)[None])
    return np.vstack(sums)
