"""The splits of a cross-validation, and the score of the errors on one."""

import warnings
from collections.abc import Iterator
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv

from fastls import _native
from fastls._inputs import Doubles, as_count, check_finite
from fastls._inputs._parts import Positions, take_rows
from fastls._inputs._rows import check_order
from fastls._inputs._table import index_of
from fastls._output._warnings import warn
from fastls.linear.data._sample import Sample
from fastls.linear.selection._errors import Errors

MSE = "neg_mean_squared_error"
# The scores that need only the sum of squared errors.
FROM_SQUARES = (MSE, "neg_root_mean_squared_error", "r2")
# Squared errors of a y outside this factor of 1 would overflow or vanish.
_WIDEST_Y = 1e140


def check_sample(sample: Sample) -> None:
    if sample.count() < 2:
        raise ValueError("cross-validation needs 2 or more rows of positive weight, but there is 1 sample")
    _native.core.require_memory(16.0 * sample.x.n_rows, "cross-validation")
    if sample.count() < sample.x.n_rows:
        # No fold will read the rows of no weight.
        check_finite(sample.x, sample.y)


def check_units(sample: Sample, squares: Doubles) -> None:
    """Refuse errors that overflowed, or that vanished only because y is tiny."""
    if np.isfinite(squares).all() and squares.max() > _WIDEST_Y**-2:
        return
    if not np.isfinite(squares).all() or 0 < np.abs(sample.y.to_numpy()).max() < 1 / _WIDEST_Y:
        raise ValueError("the squared errors do not fit in float64: bring X and y to less extreme units")


def splits(cv: Any, sample: Sample, X: Any, y: Any, groups: Any) -> Iterator[tuple[Positions, Positions]]:
    """The training and test rows of positive weight, for each split that has such test rows."""
    counted = sample.counted()
    if isinstance(cv, Integral):
        if groups is not None:
            raise ValueError("groups needs a cv that keeps groups together, such as GroupKFold()")
        count = as_count(cv, "cv", minimum=2)
        if count > len(counted):
            raise ValueError(
                f"cv asks for {count} folds, but only {len(counted)} rows have a positive weight"
            )
        size, longer = divmod(len(counted), count)
        for first, end in pairwise(i * size + min(i, longer) for i in range(count + 1)):
            yield np.concatenate([counted[:first], counted[end:]]), counted[first:end]
        return
    check_order(index_of(X), index_of(groups), "groups")
    found = False
    for number, split in enumerate(check_cv(cv).split(X, y, groups)):
        train, test = (_positions(rows, sample, number) for rows in split)
        if len(test) and not len(train):
            raise ValueError(f"split {number} of cv has no training row of positive weight")
        if len(test):
            found = True
            yield train, test
    if not found:
        raise ValueError("cv gave no test row of positive weight (a generator of splits works only once)")


def _positions(rows: Any, sample: Sample, number: int) -> Positions:
    rows, n = np.asarray(rows), sample.x.n_rows
    if rows.dtype == bool and rows.shape == (n,):
        rows = np.flatnonzero(rows)
    if rows.ndim != 1 or (len(rows) and (rows.dtype.kind not in "iu" or rows.min() < -n or rows.max() >= n)):
        raise ValueError(f"split {number} of cv must hold positions among the {n} rows of X")
    positions: Positions = rows.astype(np.intp) % n
    return positions if sample.weights is None else positions[sample.weights[positions] > 0]


class _Identity(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Lets a scorer see finished predictions, as in scikit-learn's own leave-one-out."""

    def predict(self, X: Doubles) -> Doubles:
        return X


def check_scoring_option(scoring: Any) -> None:
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise TypeError(f"scoring must be None, a scorer's name or a callable, not {scoring!r:.60}")
    get_scorer(scoring)


def check_one_row_scoring(scoring: Any) -> None:
    """Refuse a score that compares the errors with the spread of y, of which one row has none."""
    if scoring is None:
        return
    scorer, y = get_scorer(scoring), np.ones(1)
    with warnings.catch_warnings(action="ignore"):
        try:
            hit, near, far = (scorer(_Identity(), y * factor, y) for factor in (1, 2, 1e6))
        except (IndexError, ValueError):  # The user's own, which needs the real targets.
            return
    if np.isnan(hit) or hit == near == far:
        raise ValueError(f"scoring={scoring!r} is undefined on a split of cv with one test row")


def score(scoring: Any, errors: Errors, sample: Sample, rows: Positions, per_target: bool) -> Doubles:
    """Each fit's score on the rows that the errors belong to: for each target, or in one column for all."""
    y, weights = take_rows(sample.y, rows).to_numpy(), sample.weights_at(rows)
    check_units(sample, errors.squares)
    if errors.each is None:
        scores = _from_squares(scoring, errors.squares / weights.sum(), y, weights / weights.sum())
        return scores if per_target else scores.mean(axis=1, keepdims=True)
    scorer, each = get_scorer(scoring), errors.each
    parts = list(range(y.shape[1])) if per_target or sample.y.flat else [slice(None)]

    def scores_with(**options: Any) -> Doubles:
        found = [[scorer(_Identity(), y[:, t] - e[:, t], y[:, t], **options) for t in parts] for e in each]
        return np.array(found, dtype=np.float64)

    if sample.weights is not None:
        # A scorer has no public way to say whether it takes weights.
        try:
            return scores_with(sample_weight=weights)
        except TypeError as error:
            if "sample_weight" not in str(error):
                raise
        warn(f"scoring={scoring!r} does not support sample_weight, so only the fits are weighted")
    return scores_with()


def _from_squares(scoring: str, mean_squares: Doubles, y: Doubles, shares: Doubles) -> Doubles:
    if scoring != "r2":
        return -mean_squares if scoring == MSE else -np.sqrt(mean_squares)
    deviations = y - y[0]
    deviations -= np.einsum("i,it->t", shares, deviations)
    variances = np.einsum("i,it,it->t", shares, deviations, deviations)
    # A constant target scores 1 if it is matched and 0 if not, as in scikit-learn.
    scores: Doubles = 1 - mean_squares / np.where(variances > 0, variances, 1)
    return np.where(variances > 0, scores, mean_squares == 0)
