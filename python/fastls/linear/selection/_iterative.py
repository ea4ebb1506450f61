"""Cross-validation of ridge fits by conjugate gradients, for sparse or categorical X of many columns.

Each fold solves its alphas from the largest down, each from the last one's solution. Small alphas take the
most steps, so the default grid ends once the score has passed its peak.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastls import _native
from fastls._inputs import Doubles
from fastls.linear.data._sample import Sample
from fastls.linear.selection._alphas import LEAST_DOF, LEAST_SHRINKAGE, STEPS_IN_DECADE, check_range
from fastls.linear.selection._errors import HeldOut
from fastls.linear.selection._folds import EachFold
from fastls.linear.selection._scores import FROM_SQUARES, batches, name_of, score
from fastls.linear.selection._validation import Curve, Split, cross_validate

# With fewer rows or columns than this, a decomposition takes under a second.
_LEAST_SIZE = 1024
# Leave-one-out takes over 20 seconds past this many operations, and minutes soon after. A wide X is made
# dense for it, in at most the next figure's bytes.
_MOST_OPERATIONS, _MOST_BYTES = 1e12, 2e9
# The grid goes on by this many alphas at a time.
_BLOCK = 3
# As shares of the best score: a gain that is worth going on for, and a loss that shows the peak has passed.
_LEAST_GAIN, _CLEAR_LOSS = 1e-6, 5e-3


def _is_large_and_sparse(sample: Sample) -> bool:
    x = sample.x
    sparse = x.sparse or (x.header is not None and x.n_columns > 2 * x.header.count)
    return sparse and min(sample.count(), x.n_columns) > _LEAST_SIZE


def leave_one_out_is_slow(sample: Sample) -> bool:
    n, p = sample.count(), sample.x.n_columns
    operations = 30 * min(n, p) ** 3 + 2 * n * p * min(n, p)
    return _is_large_and_sparse(sample) and (
        operations > _MOST_OPERATIONS or (p > n and 8 * n * p > _MOST_BYTES)
    )


def iterating_is_quicker(sample: Sample) -> bool:
    """Than a decomposition for each fold."""
    return _is_large_and_sparse(sample) and sample.x.n_columns > 2 * _LEAST_SIZE


def iterative_curve(
    sample: Sample,
    fit_intercept: bool,
    splits: list[Split],
    given: Doubles | None,
    scoring: Any,
    per_target: bool,
) -> Curve:
    """An alpha at which some fold does not converge scores NaN, unless it might have been the best."""
    folds, keep = EachFold(sample, splits, sample.take), scoring not in FROM_SQUARES

    def evaluate(fold: tuple[Sample, HeldOut], alphas: Doubles) -> Doubles:
        (training, test), k = fold, sample.n_targets
        scores, done = np.full((len(alphas), k if per_target else 1), -np.inf), 0
        for batch in batches(alphas, 4 * k * (sample.x.n_columns + keep * test.n_rows)):
            coef, intercept = _native.core.iterate_path(*training.data, batch, fit_intercept)
            if count := int(np.sum(~np.isnan(intercept).any(axis=1))):
                errors = test.predicted_errors(coef[:count], intercept[:count], keep)
                scores[done : (done := done + count)] = score(scoring, errors, test, per_target)
            if count < len(batch):
                break
        return scores

    def validate(alphas: Doubles) -> Curve:
        return cross_validate(alphas, folds, evaluate, name_of(scoring))

    if given is None:
        curve = _search(_native.core.sparse_column_squares(*sample.data, fit_intercept), validate)
        order = np.arange(len(curve.candidates))[::-1]
    else:
        falling = np.argsort(-given, kind="stable")
        curve, order = validate(given[falling]), np.argsort(falling)
    failed = curve.mean.min(axis=1) == -np.inf
    if failed.any() and curve.best.max() + 1 >= failed.argmax():
        raise ValueError(
            f"the fits did not converge at an alpha of {curve.candidates[failed.argmax()]:.3g}, which "
            "may be the best: give larger alphas, or drop rare or redundant columns"
        )
    scores = np.where(failed[:, None, None], np.nan, curve.scores)
    return Curve(curve.candidates[order], scores[order], curve.name)


def _search(squares: Doubles, validate: Callable[[Doubles], Curve]) -> Curve:
    """The curve of the default grid, from the largest alpha down. `squares` are those of the columns."""
    squares = squares[squares > 0]
    if len(squares) == 0:
        return validate(np.ones(1))
    check_range(squares.min(), squares.sum())
    bounds = squares.sum() / LEAST_DOF, np.median(squares), squares.min() * LEAST_SHRINKAGE
    top, middle, bottom = (math.ceil(STEPS_IN_DECADE * math.log10(bound)) for bound in bounds)
    alphas = 10 ** (np.arange(top, bottom - 1, -1) / STEPS_IN_DECADE)
    curve = validate(alphas[: top - middle])
    while (done := len(curve.candidates)) < len(alphas) and np.isfinite(last := curve.mean[-1]).all():
        best = np.nanmax(curve.mean, axis=0)
        rising = last - curve.mean[-2] > _LEAST_GAIN * np.abs(best)
        # The curve is flat until alpha falls to the squares of the next columns.
        flat = (last >= best - _CLEAR_LOSS * np.abs(best)) & (alphas[done - 1] > squares.min())
        if not (rising | flat).any():
            break
        curve = curve.joined(validate(alphas[done : done + _BLOCK]))
    return curve
