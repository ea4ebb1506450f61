"""Scores from held-out errors."""

import inspect
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer

from fastls._inputs import Doubles
from fastls._inputs._parts import take_rows
from fastls._output._warnings import warn
from fastls.linear.selection._errors import HeldOut, Residuals
from fastls.linear.selection._validation import MSE

# The scores that need only the sum of squared errors.
FROM_SQUARES = (MSE, "neg_root_mean_squared_error", "r2")
# Squared errors of a y outside this factor of 1 would overflow or vanish.
_WIDEST_Y = 1e140
# The predictions or coefficients of as many alphas at a time as fit in 128 MB.
_MOST_VALUES = 2**24


def check_units(test: HeldOut, squares: Doubles) -> None:
    """Refuse errors that overflowed, or that vanished only because y is tiny."""
    if np.isfinite(squares).all() and squares.max() > _WIDEST_Y**-2:
        return
    moments = test.target_moments()
    means = moments.centres(True)[0][moments.features + 1 :]
    if not np.isfinite(squares).all() or 0 < np.abs(means).max() < 1 / _WIDEST_Y:
        raise ValueError("the squared errors do not fit in float64: bring X and y to less extreme units")


class _Identity(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Lets a scorer see finished predictions, as in scikit-learn's own leave-one-out."""

    def predict(self, X: Doubles) -> Doubles:
        return X


def check_scoring(scoring: Any) -> None:
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise TypeError(f"scoring must be None, a scorer's name or a callable, not {scoring!r:.60}")
    get_scorer(scoring)


def name_of(scoring: Any) -> str:
    return scoring if isinstance(scoring, str) else "score"


def batches(alphas: Doubles, values_each: int) -> list[Doubles]:
    return np.array_split(alphas, min(len(alphas) * values_each // _MOST_VALUES + 1, len(alphas)))


def score(scoring: Any, errors: Residuals, test: HeldOut, per_target: bool) -> Doubles:
    """Each fit's score on the rows that the errors belong to: for each target, or in one column for all."""
    check_units(test, errors.squares)
    if test.n_rows == 1 and str(scoring).startswith(("r2", "d2_", "explained_variance")):
        raise _undefined_on_one_row(scoring)
    if errors.each is None:
        scores = _from_squares(scoring, errors.squares / test.weight, test)
        return scores if per_target else scores.mean(axis=1, keepdims=True)
    sample, scorer, options = test.in_memory, get_scorer(scoring), {}
    y = take_rows(sample.y, test.rows).to_numpy()
    parts = list(range(y.shape[1])) if per_target or sample.y.flat else [slice(None)]
    if sample.weights is not None and _takes_weights(scoring):
        options["sample_weight"] = sample.weights_at(test.rows)
    elif sample.weights is not None:
        warn(f"scoring={scoring!r} does not support sample_weight, so only the fits are weighted")
    each = errors.each
    found = [[scorer(_Identity(), y[:, t] - e[:, t], y[:, t], **options) for t in parts] for e in each]
    return np.array(found, dtype=np.float64)


def check_varies(scoring: Any, scores: Doubles) -> None:
    """For splits of one test row: a score that compares the errors with the spread of y is then constant."""
    if callable(scoring) and len(scores) > 1 and (scores == scores[0]).all():
        raise _undefined_on_one_row(scoring)


def _undefined_on_one_row(scoring: Any) -> ValueError:
    return ValueError(f"scoring={scoring!r} is undefined on a split of cv with one test row")


def _takes_weights(scoring: Any) -> bool:
    if isinstance(scoring, str):
        return scoring != "neg_max_error"
    arguments = inspect.signature(scoring).parameters.values()
    return any(each.name == "sample_weight" or each.kind is each.VAR_KEYWORD for each in arguments)


def _from_squares(scoring: str, mean_squares: Doubles, test: HeldOut) -> Doubles:
    if scoring != "r2":
        return -mean_squares if scoring == MSE else -np.sqrt(mean_squares)
    moments = test.target_moments()
    variances = moments.squares(True)[moments.features + 1 :] / moments.weight
    # A constant target scores 1 if it is matched and 0 if not, as in scikit-learn.
    scores: Doubles = 1 - mean_squares / np.where(variances > 0, variances, 1)
    return np.where(variances > 0, scores, mean_squares == 0)
