"""Least squares on the best subset of the features."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs import Doubles, Table, as_count, as_flag, estimator_table
from fastls.linear.data._sample import Sample, columns_of
from fastls.linear.inference._kinds import Selected
from fastls.linear.results._fit import Fit
from fastls.linear.results._model import LinearModel
from fastls.linear.selection._errors import HeldOut
from fastls.linear.selection._folds import EachFold
from fastls.linear.selection._scores import check_units
from fastls.linear.selection._validation import (
    DEFAULT_FOLDS,
    MSE,
    Choice,
    Curve,
    Split,
    Validated,
    check_sample,
    cross_validate,
    splits,
)
from fastls.linear.solving._problem import Primal

Members = NDArray[np.bool_]

# Up to this many columns the bounds keep most searches short. Past it, or with more columns than rows, they
# prune little, and a search may have to visit every subset.
_MOST_COLUMNS, _MOST_SUBSETS = 40, 10**8
# The double-double factor of this many columns takes about a second.
_MOST_COLUMNS_EVER = 500
# The share of y's squares below which a subset's rss is measured again.
_CLOSE_FIT = 1e-3
# Past this, looking for repeated rows would cost more than it could change.
_MANY_ROWS_A_COLUMN = 8
_CRITERIA = ("cv", "bic", "vc")


class BestSubset(Validated, LinearModel):
    """Least squares on the subset of features with the least squared error, found exactly.

    It takes one target and up to 40 columns. With more (up to 500), or with more columns than rows, it takes
    an `n_features` for which there are at most 100 million subsets of that size or less.

    Parameters
    ----------
    n_features : int, optional
        The size of the subset. By default `criterion` chooses it, from 0 up to the rank of X or, with
        more columns than rows, up to half the rows.
    criterion : {"cv", "bic", "vc"}, default "cv"
        With n rows, h parameters (the intercept counts) and ρ = h / n, the size that minimises:

        - "cv": the mean squared error on held-out rows, searching anew in each training set;
        - "bic": n ln(rss / n) + h ln n;
        - "vc": (rss / n) / (1 − √(ρ − ρ ln ρ + ln n / 2n)), or infinity if that divisor is not positive.
    cv : int, splitter or iterable of splits, optional
        The splits for "cv", as in scikit-learn. By default, five consecutive folds.
    fit_intercept : bool, default True

    Attributes
    ----------
    support_ : ndarray of bool, of shape (features,)
        The chosen features.
    n_features_ : int
        How many they are.
    subsets_ : ndarray of bool, of shape (sizes, features)
        Row s is the best subset of s features.
    rss_ : ndarray of shape (sizes,)
        The residual sum of squares of each.
    criterion_values_ : ndarray of shape (sizes,), or None if `n_features` was given
    coef_, intercept_, result_
        As for `LinearRegression`. A feature that was left out has the coefficient zero.

    Examples
    --------
    >>> import fastls, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 6))
    >>> y = X[:, 1] - 2 * X[:, 4] + rng.normal(size=200)
    >>> np.flatnonzero(fastls.BestSubset(2).fit(X, y).support_)
    array([1, 4])
    """

    def __init__(
        self,
        n_features: int | None = None,
        criterion: str = "cv",
        *,
        cv: Any = None,
        fit_intercept: bool = True,
    ) -> None:
        self.n_features = n_features
        self.criterion = criterion
        self.cv = cv
        self.fit_intercept = fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Search and fit. Weights count in the held-out error too, and `groups` goes to the splitter."""
        sample = _with_one_target(Sample.checked(estimator_table(X), y, sample_weight))
        fit_intercept = as_flag(self.fit_intercept, "fit_intercept")
        if not (isinstance(self.criterion, str) and self.criterion in _CRITERIA):
            raise ValueError(f"criterion must be one of {_CRITERIA}, not {self.criterion!r:.60}")
        p, size = sample.x.n_columns, self.n_features
        most = p if size is None else as_count(size, "n_features", minimum=0, maximum=p)
        if p > _MOST_COLUMNS:
            _refuse_long_search(p, min(most, sample.count()), f"over {_MOST_COLUMNS} columns")

        validated = size is None and self.criterion == "cv"
        if validated:
            check_sample(sample)

        with sample.naming_bad_cells():
            problem, values = Primal(sample, fit_intercept, exact=True), None
            if validated:
                cv = min(DEFAULT_FOLDS, sample.count()) if self.cv is None else self.cv
                values = _cross_validate(problem, list(splits(cv, sample, X, y, groups)))
                most = len(values) - 1
            subsets, shares = _search(problem, most, choosing=size is None)
            total = problem.moments.squares(fit_intercept)[-1:]
            check_units(HeldOut.of_moments(problem.moments), total)
            rss = shares * total
            # Of a close fit, the search and the sums may keep too few digits. The solver turns to the rows.
            for each in np.flatnonzero((shares > 0) & (shares < _CLOSE_FIT)):
                rss[each] = _restricted(problem, subsets[each]).solutions([0.0])[0]["rss"][0]
            if size is None:
                h = np.arange(len(subsets)) + fit_intercept
                formula = _bic if self.criterion == "bic" else _vc
                values = formula(rss, h, sample.count()) if values is None else values[: len(h)]
                size = int(np.argmin(values))
            elif size >= len(subsets):
                raise ValueError(f"n_features must be at most the rank of X, {len(subsets) - 1}, not {size}")
            fit = _fit_to(problem, subsets[size])

        self.support_, self.n_features_ = subsets[size].copy(), int(size)
        self.subsets_, self.rss_, self.criterion_values_ = subsets, rss, values
        self._criterion = self.criterion
        return self._adopt(fit)

    def _choice(self) -> Choice | None:
        if (values := self.criterion_values_) is None:
            return None
        name = MSE if self._criterion == "cv" else f"neg_{self._criterion}"
        curve = Curve(np.arange(len(values), dtype=float), -values[:, None, None], name)
        return Choice(curve, self.n_features_, "number of features")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags


def _with_one_target(sample: Sample) -> Sample:
    y = sample.y
    if y.n_columns > 1:
        raise ValueError(f"BestSubset takes one target, but y has {y.n_columns} columns")
    if not y.flat:
        from sklearn.utils.validation import column_or_1d

        y = Table("y", column_or_1d(columns_of(y)[0][:, None], warn=True), (y.n_rows,), y.names)
    return sample._replace(y=y)


def _refuse_long_search(p: int, most: int, cause: str) -> None:
    if p > _MOST_COLUMNS_EVER:
        raise ValueError(f"BestSubset takes at most {_MOST_COLUMNS_EVER} columns, but X has {p}")
    allowed = sum(sum(math.comb(p, s) for s in range(size + 1)) <= _MOST_SUBSETS for size in range(1, 28))
    if most > allowed and 2**p > _MOST_SUBSETS:
        raise ValueError(
            f"with {cause}, an exact search has a limit of {_MOST_SUBSETS:,} subsets: for these {p} columns "
            f"give an n_features of at most {allowed}, or drop some columns"
        )


def _search(problem: Primal, most: int, *, choosing: bool) -> tuple[Members, Doubles]:
    """The best subset of each size, and its share of the rss of no features."""
    moments, p = problem.moments, problem.moments.features
    free = _distinct_rows(problem.sample) - problem.fit_intercept
    if free < p:
        # Nearer to one feature a row, some subset matches any y, and the criteria mean nothing.
        most = min(most, free // 2) if choosing else most
        _refuse_long_search(p, min(most, free - 1), "more columns than rows")
    members, shares = _native.core.best_subsets(moments, problem.fit_intercept, most)
    return members.astype(bool), shares


def _distinct_rows(sample: Sample) -> int:
    """A repeated row is only a heavier one. Many rows are taken to be distinct enough."""
    if sample.count() > _MANY_ROWS_A_COLUMN * sample.x.n_columns:
        return sample.count()
    rows = sample.take(sample.counted())
    return len(np.unique(np.c_[rows.x.to_numpy(), rows.y.to_numpy()], axis=0))


def _cross_validate(problem: Primal, parts: list[Split]) -> Doubles:
    """The mean squared error of each size. A fold's last subset stands in for the sizes past it."""
    p, lengths = problem.moments.features, []

    def evaluate(fold: tuple[Primal, HeldOut], sizes: Doubles) -> Doubles:
        training, test = fold
        subsets, shares = _search(training, p, choosing=True)
        # Past a perfect fit, only rounding would tell the sizes apart.
        subsets = subsets[: np.count_nonzero(shares) + 1]
        lengths.append(len(subsets))
        squares = test.squares(np.array([_coefficients(training, each) for each in subsets]), training.centre)
        check_units(test, squares)
        return -np.pad(squares, ((0, len(sizes) - len(subsets)), (0, 0)), "edge") / test.weight

    curve = cross_validate(np.arange(p + 1.0), EachFold(problem.sample, parts, problem.part), evaluate, MSE)
    return -curve.mean[: max(lengths), 0]


def _moments_of(problem: Primal, members: Members) -> "_native.core.Moments":
    """As if the other features were zero."""
    return problem.moments.with_features(np.where(members, np.arange(len(members)), -1))


def _coefficients(problem: Primal, members: Members) -> Doubles:
    return _native.core.solve_moments(_moments_of(problem, members), 0.0, problem.fit_intercept)["coef"]


def _restricted(problem: Primal, members: Members) -> Primal:
    """The problem in which the other columns are zero."""
    x = problem.sample.x
    if x.sparse:
        starts, columns, values, width = x.data
        data: Any = (starts, columns, values * members[columns], width)
    else:
        zeros = np.broadcast_to(0.0, x.n_rows)
        data = [column if kept else zeros for column, kept in zip(columns_of(x), members, strict=True)]
    sample = problem.sample._replace(x=x.with_rows(data, x.n_rows))
    return Primal(sample, problem.fit_intercept, _moments_of(problem, members))


def _fit_to(problem: Primal, members: Members) -> Fit:
    problem = _restricted(problem, members)
    sample, moments, fit_intercept = problem.sample, problem.moments, problem.fit_intercept
    [found] = problem.solutions([0.0])
    inference = Selected(
        alpha=0.0,
        fit_intercept=fit_intercept,
        n_rows=moments.rows,
        known_rank=found["rank"],
        rss=found["rss"],
        moments=moments,
        selection=members.copy(),
    )
    return Fit(found["coef"], found["intercept"], inference, sample.layout)


def _bic(rss: Doubles, h: NDArray[Any], n: int) -> Doubles:
    with np.errstate(divide="ignore"):
        values: Doubles = n * np.log(rss / n) + h * math.log(n)
    return values


def _vc(rss: Doubles, h: NDArray[Any], n: int) -> Doubles:
    """The practical bound for regression of Vapnik, Cherkassky and others."""
    ratio = h / n
    divisor = 1 - np.sqrt(ratio - ratio * np.log(np.where(h > 0, ratio, 1)) + math.log(n) / (2 * n))
    bound: Doubles = np.divide(rss / n, divisor, out=np.full(len(rss), np.inf), where=divisor > 0)
    return bound
