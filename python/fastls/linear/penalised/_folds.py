"""The held-out errors of lasso and elastic net paths."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastls import _native
from fastls._inputs import Doubles, Table
from fastls._inputs._parts import Positions, blocks_of
from fastls.linear.data._sample import Sample, columns_of
from fastls.linear.penalised._problem import NetProblem, OnColumns, has_gram, on_primal
from fastls.linear.results._predict import fitted_values
from fastls.linear.selection._errors import Errors, add_rows
from fastls.linear.selection._folds import check_units
from fastls.linear.selection._held_out import squares_from
from fastls.linear.selection._partition import Split, folds_of
from fastls.linear.solving._problem import Centre, Primal, RidgeProblem


class NetFold(NamedTuple):
    """The `centre` is that of the training rows' moments, and `moments` are the test rows', if any."""

    training: NetProblem
    test: Positions
    centre: Centre | None = None
    moments: _native.core.Moments | None = None

    def mean_squares(self, sample: Sample, alphas: Doubles, l1_ratio: float) -> Doubles:
        """For each alpha, averaged over the targets."""
        found = self.training.path(alphas[:, None], l1_ratio)
        coef = np.ascontiguousarray(found["coef"].swapaxes(0, 1))
        if self.centre is None:
            squares = _by_predictions(sample, self.test, coef, found["intercept"])
        else:
            quick = squares_from(self.moments.products(*self.centre), coef) if self.moments else None
            squares = _by_centred_rows(sample, self.test, coef, self.centre) if quick is None else quick
        check_units(sample, squares)
        means: Doubles = squares.mean(axis=1) / sample.weights_at(self.test).sum()
        return means


def net_folds(
    sample: Sample, fit_intercept: bool, positive: bool, splits: Iterator[Split]
) -> tuple[NetProblem, Iterator[NetFold]]:
    """The problem of all rows, and each split's."""

    def on_columns(rows: Sample) -> NetProblem:
        return OnColumns(rows, fit_intercept, positive)

    def problem(ridge: RidgeProblem) -> NetProblem:
        return on_primal(ridge, positive) if isinstance(ridge, Primal) else on_columns(ridge.sample)

    if not has_gram(sample.x):
        return on_columns(sample), (NetFold(on_columns(sample.take(rows)), test) for rows, test in splits)
    whole, folds = folds_of(sample, fit_intercept, splits)
    return problem(whole), (
        NetFold(problem(training), test, training.centre, moments) for training, test, moments in folds
    )


def _by_centred_rows(sample: Sample, rows: Positions, coef: Doubles, centre: Centre) -> Doubles:
    """Σ w e², as fits × targets. Offsets cost no digits, but each row is read as a dense one."""
    (p, fits, _), squares = coef.shape, []
    for t, y in enumerate(columns_of(sample.y)):
        errors, own = Errors(fits, len(rows), 1, keep=False), np.r_[: p + 1, p + 1 + t]
        one = sample._replace(y=Table("y", y, y.shape)), rows, Centre(*(each[own] for each in centre))
        add_rows(errors, np.arange(fits), *one, coef[..., t].copy(), np.eye(fits), np.ones((fits, 1)))
        squares.append(errors.squares)
    return np.hstack(squares)


def _by_predictions(sample: Sample, rows: Positions, coef: Doubles, intercept: Doubles) -> Doubles:
    """The same, with the rounding that `predict` has."""
    squares = np.zeros_like(intercept)
    for block in blocks_of(rows, sample.x.n_columns + intercept.size):
        part = sample.take(block)
        errors = fitted_values(part.x, coef.reshape(len(coef), -1), intercept.ravel())
        errors = errors.reshape(-1, *intercept.shape) - part.y.to_numpy()[:, None]
        with np.errstate(over="ignore"):
            squares += np.einsum("iat,iat,i->at", errors, errors, sample.weights_at(block))
    return squares
