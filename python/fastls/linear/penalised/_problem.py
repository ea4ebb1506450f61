"""The problem of a lasso, an elastic net or a non-negative fit: see cpp/linear/penalised/."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastls import _native
from fastls._inputs import Doubles, Table, as_alpha, as_flag
from fastls.linear.data._prepare import Data, summed
from fastls.linear.data._sample import Layout, Sample
from fastls.linear.data._sums import Sums
from fastls.linear.inference._kinds import ActiveSet
from fastls.linear.results._fit import Fit
from fastls.linear.solving._problem import FromMoments, Primal, Summed

# For a sparse X in cross-validation: a Gram matrix of few columns is always quick, and a large one takes 50
# bytes × columns². Between them, the two methods take equally long at this many columns³ for each entry.
_FEW_COLUMNS, _MOST_COLUMNS, _CUBES_FOR_ENTRY = 512, 4096, 1000


class Origin(NamedTuple):
    """See `NetOrigin` in net_path.hpp."""

    weight: float
    l1: float
    least_variance: float
    squares: Doubles


class NetProblem:
    def __init__(
        self, layout: Layout, n_rows: int, n_targets: int, fit_intercept: bool, positive: bool
    ) -> None:
        self.layout = layout
        self.n_rows = n_rows
        self.n_targets = n_targets
        self.fit_intercept = fit_intercept
        self.positive = positive

    @cached_property
    def origin(self) -> Origin:
        return Origin(*self._origin())

    def path(self, alphas: Doubles, l1_ratio: float | None) -> _native.core.NetPath:
        """`alphas` is fits × 1, or fits × targets. Without `l1_ratio` they are on the scale of `ridge`."""
        shares = [0, 1 / self.origin.weight] if l1_ratio is None else [l1_ratio, 1 - l1_ratio]
        return _converged(self._path(alphas[..., None] * np.full((self.n_targets, 2), shares)), alphas)

    def inference(
        self, alpha: float | Doubles, l1_ratio: float | None, found: _native.core.NetPath
    ) -> ActiveSet:
        """That of the first fit of a path."""
        return ActiveSet(
            alpha=alpha,
            fit_intercept=self.fit_intercept,
            n_rows=self.n_rows,
            rss=found["rss"][0].tolist(),
            l1_ratio=l1_ratio,
            positive=self.positive,
            squares=self.origin.squares,
            counts=np.count_nonzero(found["coef"][0], axis=0),
        )

    def fit(self, alpha: float | Doubles, l1_ratio: float | None) -> tuple[Fit, _native.core.NetPath]:
        """`alpha` is one for all targets or one for each."""
        found = self.path(np.reshape(alpha, (1, -1)), l1_ratio)
        inference = self.inference(alpha, l1_ratio, found)
        return Fit(found["coef"][0], found["intercept"][0].tolist(), inference, self.layout), found

    def _origin(self) -> tuple[float, float, float, Doubles]:
        raise NotImplementedError

    def _path(self, penalties: Doubles) -> _native.core.NetPath:
        raise NotImplementedError


class OnMoments(NetProblem):
    def __init__(self, problem: FromMoments, layout: Layout, positive: bool) -> None:
        super().__init__(layout, problem.moments.rows, problem.n_targets, problem.fit_intercept, positive)
        self.problem = problem

    def inference(
        self, alpha: float | Doubles, l1_ratio: float | None, found: _native.core.NetPath
    ) -> ActiveSet:
        inference = super().inference(alpha, l1_ratio, found)
        inference.moments = self.problem.moments if l1_ratio is None else None
        return inference

    def _origin(self) -> tuple[float, float, float, Doubles]:
        return _native.core.net_origin(self.problem.moments, self.fit_intercept, self.positive)

    def _path(self, penalties: Doubles) -> _native.core.NetPath:
        options = self.fit_intercept, penalties, self.positive
        found = _native.core.net_path(self.problem.moments, *options)
        if not (found := found or _native.core.net_path(self.problem.exact_moments(), *options)):
            raise ValueError(
                "positive=True cannot go on from a fit of dependent columns that was made without it: "
                "start from an unfitted estimator"
            )
        return found


class OnColumns(NetProblem):
    """It copies X once."""

    def __init__(self, sample: Sample, fit_intercept: bool, positive: bool) -> None:
        super().__init__(sample.layout, sample.count(), sample.y.n_columns, fit_intercept, positive)
        self.columns = _native.core.copy_columns(*sample.data, fit_intercept)

    def _origin(self) -> tuple[float, float, float, Doubles]:
        return _native.core.columns_origin(self.columns, self.positive)

    def _path(self, penalties: Doubles) -> _native.core.NetPath:
        return _native.core.columns_paths([self.columns], penalties, self.positive, [None], False)[0]


def scored_paths(
    problems: list[OnColumns], alphas: Doubles, l1_ratio: float, starts: list[Doubles | None]
) -> list[_native.core.NetPath]:
    """The paths of several folds, one a thread. A start has coefficients near the first alpha's solution."""
    penalties = alphas[:, None, None] * np.full((problems[0].n_targets, 2), [l1_ratio, 1 - l1_ratio])
    found = _native.core.columns_paths(
        [each.columns for each in problems], penalties, problems[0].positive, starts, True
    )
    return [_converged(each, alphas) for each in found]


def _converged(found: _native.core.NetPath, alphas: Doubles) -> _native.core.NetPath:
    if not found["converged"]:
        raise ValueError(
            f"the fit did not converge: at an alpha of {alphas.min():.3g} it keeps very many nearly "
            "dependent columns. Give a larger alpha (or eps), or an l1_ratio below 1"
        )
    return found


def has_gram(x: Table) -> bool:
    """Whether the Gram matrix of all columns is worth forming."""
    return _native.core.choose_method(x.data, True) == "primal"


def has_gram_for_folds(x: Table) -> bool:
    """The same, for paths in several folds. They cost columns³ on a Gram matrix, or else sparse entries."""
    p = x.n_columns
    if not x.sparse or p <= _FEW_COLUMNS:
        return has_gram(x)
    return p <= min(_MOST_COLUMNS, x.n_rows) and p**3 <= _CUBES_FOR_ENTRY * len(x.data[1])


def net_problem(
    data: Data, alphas: Any, l1_ratio: float | None, fit_intercept: Any, positive: Any
) -> NetProblem:
    """With no `l1_ratio`, the alphas are ridge's. The options are checked before any pass over the rows."""
    fit_intercept, positive = as_flag(fit_intercept, "fit_intercept"), as_flag(positive, "positive")
    rows = summed(data).for_alphas(alphas, fit_intercept)
    if isinstance(rows, Sums):
        return OnMoments(Summed(rows, fit_intercept), rows.layout, positive)
    with rows.naming_bad_cells():
        if not has_gram(rows.x):
            return OnColumns(rows, fit_intercept, positive)
        # A fit with no L1 penalty always needs exact moments.
        return OnMoments(
            Primal(rows, fit_intercept, exact=not (l1_ratio and np.all(alphas))), rows.layout, positive
        )


def fit_net(
    data: Data, alpha: Any, l1_ratio: float | None, fit_intercept: Any, positive: Any
) -> tuple[Fit, _native.core.NetPath]:
    problem = net_problem(data, as_alpha(alpha), l1_ratio, fit_intercept, positive)
    return problem.fit(as_alpha(alpha, problem.n_targets), l1_ratio)
