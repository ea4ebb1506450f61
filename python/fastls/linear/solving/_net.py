"""The problem of a lasso, an elastic net or a non-negative fit: see cpp/linear/penalised/."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastls import _native
from fastls._inputs import Table
from fastls._output._warnings import warn
from fastls.linear.results._fit import Fit
from fastls.linear.results._inference import Doubles, Kept
from fastls.linear.solving._problem import Primal
from fastls.linear.solving._sample import Sample


class Origin(NamedTuple):
    """See `NetOrigin` in net_path.hpp."""

    weight: float
    l1: float
    squares: Doubles


class NetProblem:
    """`layout` has the arguments of `Fit` and `Fits` that describe the rows and the columns."""

    def __init__(self, layout: dict[str, Any], n_targets: int, fit_intercept: bool, positive: bool) -> None:
        self.layout = layout
        self.n_targets = n_targets
        self.fit_intercept = fit_intercept
        self.positive = positive

    @cached_property
    def origin(self) -> Origin:
        return Origin(*self._origin())

    def path(self, alphas: Doubles, l1_ratio: float | None) -> _native.core.NetPath:
        """`alphas` is fits × 1, or fits × targets. With no `l1_ratio` they are ridge's, and not a mean's."""
        shares = [0, 1 / self.origin.weight] if l1_ratio is None else [l1_ratio, 1 - l1_ratio]
        found = self._path(alphas[..., None] * np.full((self.n_targets, 2), shares))
        if not found["converged"]:
            from sklearn.exceptions import ConvergenceWarning

            warn(
                "the fit keeps very many nearly dependent columns and did not reach its optimum, so the "
                "coefficients are inexact: a larger alpha will help",
                ConvergenceWarning,
            )
        return found

    def inference(self, alpha: float | Doubles, l1_ratio: float | None, coef: Doubles) -> Kept:
        return Kept(
            alpha=alpha,
            fit_intercept=self.fit_intercept,
            l1_ratio=l1_ratio,
            positive=self.positive,
            squares=self.origin.squares,
            counts=np.count_nonzero(coef, axis=0),
        )

    def fit(
        self, alpha: float | Doubles, l1_ratio: float | None, notes: tuple[str, ...] = ()
    ) -> tuple[Fit, _native.core.NetPath]:
        """`alpha` is one for all targets or one for each."""
        found = self.path(np.reshape(alpha, (1, -1)), l1_ratio)
        coef, intercept, rss = found["coef"][0], found["intercept"][0].tolist(), found["rss"][0].tolist()
        inference = self.inference(alpha, l1_ratio, coef)
        return Fit(
            {"coef": coef, "intercept": intercept, "rss": rss}, inference, notes=notes, **self.layout
        ), found

    def _origin(self) -> tuple[float, float, Doubles]:
        raise NotImplementedError

    def _path(self, penalties: Doubles) -> _native.core.NetPath:
        raise NotImplementedError


class OnMoments(NetProblem):
    """Moments that are not exact need the `rows` that could make them so."""

    def __init__(
        self,
        moments: _native.core.Moments,
        rows: Primal | None,
        layout: dict[str, Any],
        fit_intercept: bool,
        positive: bool,
    ) -> None:
        super().__init__(layout, moments.targets, fit_intercept, positive)
        self.moments = moments
        self.rows = rows

    def inference(self, alpha: float | Doubles, l1_ratio: float | None, coef: Doubles) -> Kept:
        found = super().inference(alpha, l1_ratio, coef)
        found.moments = self.moments if l1_ratio is None else None
        return found

    def _origin(self) -> tuple[float, float, Doubles]:
        return _native.core.net_origin(self.moments, self.fit_intercept, self.positive)

    def _path(self, penalties: Doubles) -> _native.core.NetPath:
        while not (
            found := _native.core.net_path(self.moments, self.fit_intercept, penalties, self.positive)
        ):
            if self.rows is None:
                raise ValueError(
                    "positive=True cannot go on from a fit of dependent columns that was made without it: "
                    "start from an unfitted estimator"
                )
            self.moments = self.rows.exact_moments()
        return found


class OnColumns(NetProblem):
    """It copies X once."""

    def __init__(self, sample: Sample, fit_intercept: bool, positive: bool) -> None:
        super().__init__(_layout_of(sample), sample.y.n_columns, fit_intercept, positive)
        self.columns = _native.core.copy_columns(*sample.data, fit_intercept)

    def _origin(self) -> tuple[float, float, Doubles]:
        return _native.core.columns_origin(self.columns, self.positive)

    def _path(self, penalties: Doubles) -> _native.core.NetPath:
        return _native.core.columns_path(self.columns, penalties, self.positive)


def has_gram(x: Table) -> bool:
    """Whether the Gram matrix of all columns is worth forming."""
    return _native.core.choose_method(x.data, True) == "primal"


def on_primal(primal: Primal, positive: bool) -> OnMoments:
    return OnMoments(primal.moments, primal, _layout_of(primal.sample), primal.fit_intercept, positive)


def net_problem(sample: Sample, fit_intercept: bool, positive: bool, *, exact: bool = False) -> NetProblem:
    """A fit with no penalty on ‖β‖₁ always needs `exact` moments."""
    with sample.naming_bad_cells():
        if has_gram(sample.x):
            return on_primal(Primal(sample, fit_intercept, exact=exact), positive)
        return OnColumns(sample, fit_intercept, positive)


def _layout_of(sample: Sample) -> dict[str, Any]:
    return sample.layout() | {"n_rows": sample.count()}
