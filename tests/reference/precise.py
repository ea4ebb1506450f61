"""Ridge regression in 300 digits, for any shape and rank. Each result is rounded once."""

from decimal import Context, Decimal, localcontext
from functools import cached_property, wraps

import numpy as np
import pandas as pd

# With no penalty, this one picks the minimum norm. It is far below any direction that float64 data can have.
_VANISHING = Decimal("1e-120")


def in_300_digits(function):
    @wraps(function)
    def call(*args, **options):
        with localcontext(Context(prec=300)):
            return function(*args, **options)

    return call


def decimals(values):
    """Without passing an integer through a float."""
    columns = [column.tolist() for _, column in pd.DataFrame(values).items()]
    return np.array([[Decimal(value) for value in column] for column in columns], dtype=object).T


def _inverse(matrix):
    matrix = matrix.copy()
    for k in range(len(matrix)):
        pivot, column = matrix[k, k], matrix[:, k].copy()
        matrix[:, k], matrix[k, k], column[k] = Decimal(0), Decimal(1), Decimal(0)
        matrix[k] /= pivot
        matrix -= np.outer(column, matrix[k])
    return matrix


class Precise:
    """The fit of an `Awkward` table. Parameters are the coefficients, and then the intercept if any."""

    @in_300_digits
    def __init__(self, table, alpha=0.0):
        self.table, self.alpha, self.p = table, alpha, table.X.shape[1]
        self._design, self._y = self._rows(table)
        self._w = decimals(np.ones(len(table.y)) if table.weights is None else table.weights)[:, 0]
        weighted = self._design.T * self._w
        self._penalty = Decimal(alpha) or _VANISHING
        self._gram, self._side = weighted @ self._design, weighted @ self._y
        system = self._gram.copy()
        system[range(self.p), range(self.p)] += self._penalty
        self._inverse = _inverse(system)
        self._solution = self._inverse @ self._side
        self._residuals = self._y - self._design @ self._solution
        self.parameters = self._solution.astype(float)
        self.rss = float(self._w @ self._residuals**2)
        shrinkage = self._inverse.diagonal() * self._penalty
        self.effective_dof = float(self.p - shrinkage[: self.p].sum())
        self.identified = (shrinkage < Decimal("1e-60")) | (alpha > 0)
        self.unit_errors = np.where(self.identified, self._inverse.diagonal().astype(float) ** 0.5, np.nan)

    @property
    def _squares(self):
        X, weights = self.table.X.to_numpy(dtype=float), self._w.astype(float)
        return weights @ (X - self.table.fit_intercept * np.average(X, axis=0, weights=weights)) ** 2

    @property
    def inflation(self):
        """The largest variance inflation factor: about the condition of the scaled Gram matrix."""
        return np.nanmax(self.unit_errors[: self.p] ** 2 * self._squares, initial=1)

    @property
    def terms(self):
        """The squares that cancel in an rss from sums, which is good to 1e-30 of them."""
        return self.parameters[: self.p] ** 2 @ self._squares

    @staticmethod
    def _rows(table):
        X = table.X.assign(ones=1) if table.fit_intercept else table.X
        return decimals(X), decimals(table.y)[:, 0]

    @property
    def rank(self):
        assert self.alpha == 0
        return round(self.effective_dof)

    @cached_property
    @in_300_digits
    def basis(self):
        """Columns that span the others, and the least part of one outside the rest: a norm for each."""
        order = np.roll(np.arange(len(self._gram)), self.table.fit_intercept)
        gram, kept = self._gram[np.ix_(order, order)], []
        for k, j in enumerate(order):
            if gram[k, k] > self._gram[j, j] * Decimal("1e-200"):
                kept.append(j)
                gram = gram - np.outer(gram[:, k], gram[k] / gram[k, k])
        kept.sort()
        outside = _inverse(self._gram[np.ix_(kept, kept)]).diagonal().astype(float) ** -0.5
        return {j: norm for j, norm in zip(kept, outside, strict=True) if j < self.p}

    @in_300_digits
    def errors_on(self, other):
        design, y = self._rows(other)
        return (y - design @ self._solution).astype(float)

    @in_300_digits
    def left_out_errors(self):
        leverages = self._w * ((self._design @ self._inverse) * self._design).sum(axis=1)
        return (self._residuals / (1 - leverages)).astype(float)

    @in_300_digits
    def rss_of(self, features):
        kept = [*features, *range(self.p, len(self._gram))]
        system = self._gram[np.ix_(kept, kept)] + np.eye(len(kept), dtype=int) * _VANISHING
        return float(self._w @ self._y**2 - self._side[kept] @ _inverse(system) @ self._side[kept])
