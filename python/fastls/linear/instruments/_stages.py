"""The regressions that two-stage least squares is made of, on columns that were absorbed once."""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from fastls import _native
from fastls._inputs import Doubles, Table
from fastls.linear.data._sample import Sample, columns_of
from fastls.linear.effects._absorb import Within, within
from fastls.linear.effects._factors import Slopes
from fastls.linear.inference._base import Inference
from fastls.linear.inference._estimate import classical_of, identified_values, infer
from fastls.linear.inference._options import CovarianceType
from fastls.linear.solving._solution import Solution


class SecondStage(NamedTuple):
    """`rows` has the first stages' fitted values as x, and the model's own residuals as y."""

    rows: Within
    solution: Solution


class Stages:
    """The columns [instrumented, controls, instruments, y], less their effects.

    The instrumented columns are the first `count` of `sample.x`.
    """

    def __init__(self, sample: Sample, count: int, fit_intercept: bool, slopes: Slopes) -> None:
        self.given, self.count, self._options = sample, count, (fit_intercept, slopes)
        x, instruments = sample.x, sample.extras["instruments"]
        self.names = (*(x.names or ()), *(instruments.names or ()))
        self.n_features, self.n_instruments = x.n_columns, instruments.n_columns
        data: list[Any] = [*columns_of(x), *columns_of(instruments)]
        # Instrumented levels are built, since each is the target of a first stage.
        end = list(accumulate(map(_width, data))).index(count) + 1
        if any(type(each) is tuple for each in data[:end]):
            data[:end] = _table(data[:end], x.n_rows, self.names[:count]).to_numpy().T
        self.all = within(sample._replace(x=_table(data, x.n_rows, self.names)), fit_intercept, slopes)
        self._data = [*columns_of(self.all.sample.x), *columns_of(self.all.sample.y)]
        self._starts = list(accumulate(map(_width, self._data), initial=0))

    def under(self, weights: Doubles) -> Stages:
        return Stages(self.given._replace(weights=weights), self.count, *self._options)

    def first(self, j: int) -> Within:
        """Instrumented column j on the controls and the instruments."""
        target = Table("y", [self._data[j]], (self.given.x.n_rows,), self.names[j : j + 1])
        return self._regression(self.count, len(self.names), target, [j])

    def reduced(self, mixes: Doubles) -> Within:
        """The reduced form: combinations of [instrumented, y], one for each column of `mixes`, as targets."""
        targets = _native.core.multiply([*self._data[: self.count], self._data[-1]], mixes)
        return self._regression(
            self.count, len(self.names), Table("y", targets, targets.shape), [-1] * len(mixes.T)
        )

    def fitted(self, first: Solution) -> Doubles:
        x = self._columns(self.count, len(self.names))
        return _native.core.predict(x, first.coef, np.array(first.intercept))[:, 0]

    def second(self, firsts: list[Solution]) -> SecondStage:
        count, p, n = self.count, self.n_features, self.given.x.n_rows
        rows = self._regression(0, p, self.all.sample.y, [-1])
        fitted = [self.fitted(each) for each in firsts]
        rows = rows._replace(
            sample=rows.sample._replace(x=_table(fitted + self._columns(count, p), n, self.names[:p]))
        )
        if rows.rounding is not None:
            # A fitted column has its source's rounding error but a smaller norm, so its relative error is
            # larger.
            for j, first in enumerate(firsts):
                assert first.moments is not None
                whole = first.moments.squares(False)[-1]
                explained = max(whole - first.rss[0], np.finfo(float).eps * whole, np.finfo(float).tiny)
                rows.rounding[j] = min(rows.rounding[j] * np.sqrt(whole / explained), 1)
        solution = rows.solve()
        both = [*self._columns(0, p), self._data[-1]]
        residuals = _native.core.predict(
            both, np.vstack([-solution.coef, [1]]), np.negative(solution.intercept)
        )
        weights = rows.sample.weights
        rss = (
            np.einsum("it,it->", residuals, residuals)
            if weights is None
            else np.einsum("i,it,it->", weights, residuals, residuals)
        )
        rows = rows._replace(sample=rows.sample._replace(y=Table("y", residuals, residuals.shape)))
        return SecondStage(rows, solution._replace(rss=[float(rss)]))

    def regress(self, rows_of: Callable[[Stages], Within], cov: CovarianceType) -> tuple[Solution, Inference]:
        """One of the least-squares regressions above, with these errors."""

        def refit(weights: Doubles) -> Doubles:
            rows = rows_of(self.under(weights))
            solution = rows.solve()
            return identified_values(solution, classical_of(rows, solution))

        rows = rows_of(self)
        solution = rows.solve()
        return solution, infer(rows, solution, cov, refit)

    def refit(self, weights: Doubles) -> Doubles:
        """Both stages under other weights."""
        stages = self.under(weights)
        rows, solution = stages.second([stages.first(j).solve() for j in range(self.count)])
        return identified_values(solution, classical_of(rows, solution))

    def _columns(self, first: int, end: int) -> list[Any]:
        return [each for each, start in zip(self._data, self._starts, strict=False) if first <= start < end]

    def _regression(self, first: int, end: int, y: Table, targets: list[int]) -> Within:
        """y on the columns from `first` up to `end`. `targets` are the columns whose effects y takes."""
        rows, x = self.all, _table(self._columns(first, end), y.n_rows, self.names[first:end])
        rows = rows._replace(sample=rows.sample._replace(x=x, y=y))
        if rows.removed is None or rows.rounding is None or rows.squares is None:
            return rows
        chosen = [*range(first, end), *targets]
        removed = [each[..., chosen] for each in rows.removed]
        return rows._replace(
            removed=removed, rounding=rows.rounding[first:end].copy(), squares=rows.squares[chosen]
        )


def _width(column: Any) -> int:
    return int(column[2]) if type(column) is tuple else 1


def _table(data: list[Any], n_rows: int, names: tuple[str, ...]) -> Table:
    return Table.of_columns("data", data, n_rows, names)
