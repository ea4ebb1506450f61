"""Ridge regression with the penalty chosen by cross-validation."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from fastls import _native
from fastls._inputs import Doubles, Table, as_flag, estimator_table
from fastls._output._warnings import warn
from fastls.linear.data._sample import Sample
from fastls.linear.results._fit import classical_fit
from fastls.linear.results._model import ValidatedModel
from fastls.linear.selection._alphas import default_alphas
from fastls.linear.selection._folds import (
    FROM_SQUARES,
    MSE,
    check_one_row_scoring,
    check_sample,
    check_scoring_option,
    score,
    splits,
)
from fastls.linear.selection._held_out import held_out
from fastls.linear.selection._leave_one_out import leave_one_out
from fastls.linear.selection._partition import Fold, folds_of
from fastls.linear.selection._path import as_alphas
from fastls.linear.solving._problem import RidgeProblem, problem_of
from fastls.linear.solving._solution import solve

# A scorer that needs predictions gets those of as many alphas at a time as fit in 128 MB.
_MOST_PREDICTIONS = 2**24


class RidgeCV(ValidatedModel):
    """Ridge regression with the alpha that cross-validates best, at the cost of a few fits.

    Parameters
    ----------
    alphas : array of shape (alphas,), optional
        The penalties to try. It warns if the best is the largest or the smallest of them. The default is a
        logarithmic grid that spans the spectrum of X, whatever its units.
    fit_intercept : bool, default True
    scoring : str or callable, optional
        As in scikit-learn, and by default the negated mean squared error for leave-one-out and R² for folds.
        A callable gets the predictions as its X, with an estimator that returns them unchanged.
    cv : int, splitter or iterable of splits, optional
        By default, exact leave-one-out. A number means that many consecutive folds.
    alpha_per_target : bool, default False
        Whether each target gets its own alpha.

    Attributes
    ----------
    alpha_, best_score_ : float, or ndarray of shape (targets,) with `alpha_per_target`
    alphas_ : ndarray of shape (alphas,)
        The penalties tried.
    cv_scores_ : ndarray of shape (alphas,), or (alphas, targets) with `alpha_per_target`
        The score of each, averaged over the splits. Higher is better.
    coef_, intercept_, result_
        As for `Ridge`, fitted to all rows.

    Examples
    --------
    >>> import fastls, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(50, 20))
    >>> y = X @ rng.normal(size=20) + 3 * rng.normal(size=50)
    >>> fastls.RidgeCV([0.1, 10, 1000]).fit(X, y).alpha_
    10.0
    """

    def __init__(
        self,
        alphas: Any = None,
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        alpha_per_target: bool = False,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.alpha_per_target = alpha_per_target

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Choose alpha and fit. Weights count in the scores too, and `groups` goes to the splitter."""
        sample = Sample.checked(estimator_table(X, categorical=True), y, sample_weight)
        fit_intercept = as_flag(self.fit_intercept, "fit_intercept")
        per_target = as_flag(self.alpha_per_target, "alpha_per_target") and sample.y.n_columns > 1
        given = None if self.alphas is None else as_alphas(self.alphas)
        check_scoring_option(self.scoring)
        check_sample(sample)
        if self.cv is None and groups is not None:
            raise ValueError("groups needs a cv that keeps groups together, such as GroupKFold()")

        with sample.naming_bad_cells():
            filled = sample._replace(x=_without_empty_columns(sample.x))
            if self.cv is None:
                problem, folds = problem_of(filled, fit_intercept), None
            else:
                problem, folds = folds_of(filled, fit_intercept, splits(self.cv, filled, X, y, groups))
            alphas = default_alphas(problem) if given is None else given
            if folds is None:
                scoring, scores = self._leave_one_out(problem, alphas, per_target)
            else:
                scoring, scores = self._folds(filled, folds, alphas, per_target)
            if np.isnan(scores).all(axis=0).any():
                raise ValueError(f"scoring={scoring!r} gave NaN for every alpha")
            best = np.nanargmax(scores, axis=0)
            alpha = alphas[best] if per_target else float(alphas[best[0]])
            if problem.sample.x is sample.x:
                solution = problem.solution(np.copy(alpha) if per_target else alpha)
            else:
                solution = solve(sample, alpha, fit_intercept)
        if given is not None:
            _warn_of_edges(given, alphas[best])

        self.alpha_, self.alphas_ = alpha, alphas
        self.best_score_ = np.nanmax(scores, axis=0) if per_target else float(scores[best[0], 0])
        self.cv_scores_ = scores if per_target else scores[:, 0]
        self._score_name = scoring if isinstance(scoring, str) else "score"
        return self._adopt(classical_fit(solution))

    def _leave_one_out(self, problem: RidgeProblem, alphas: Doubles, per_target: bool) -> tuple[Any, Doubles]:
        sample, scoring = problem.sample, self.scoring or MSE
        rows, keep, parts = sample.counted(), scoring not in FROM_SQUARES, []
        for batch in _batches(alphas, keep * sample.y.n_rows * sample.y.n_columns):
            errors = leave_one_out(problem, batch, keep)
            errors.each = None if errors.each is None else errors.each[:, rows]
            parts.append(score(scoring, errors, sample, rows, per_target))
        # By default the weights stay precisions, as in scikit-learn: the score is −mean(w e²).
        return scoring, np.vstack(parts) * (1 if self.scoring else sample.weights_at(rows).mean())

    def _folds(
        self, sample: Sample, folds: Iterator[Fold], alphas: Doubles, per_target: bool
    ) -> tuple[Any, Doubles]:
        keep = self.scoring not in (None, *FROM_SQUARES)
        # R² is undefined on a single row, and then the default falls back on the squared error.
        scores: dict[Any, list[Doubles]] = {
            name: [] for name in ([self.scoring] if self.scoring else ["r2", MSE])
        }
        for training, test, moments in folds:
            if len(test) == 1:
                check_one_row_scoring(self.scoring)
                scores.pop("r2", None)
            parts = []
            for batch in _batches(alphas, keep * len(test) * sample.y.n_columns):
                errors = held_out(training, sample, test, batch, keep, moments)
                parts.append([score(name, errors, sample, test, per_target) for name in scores])
            for each, part in zip(scores.values(), np.concatenate(parts, axis=1), strict=True):
                each.append(part)
        scoring = next(iter(scores))
        return scoring, np.mean(scores[scoring], axis=0)


def score_name_of(model: RidgeCV) -> str:
    """What a fitted model's `cv_scores_` measure."""
    return model._score_name


def _batches(alphas: Doubles, predictions_each: int) -> list[Doubles]:
    return np.array_split(alphas, min(len(alphas) * predictions_each // _MOST_PREDICTIONS + 1, len(alphas)))


def _without_empty_columns(x: Table) -> Table:
    """A wide X is made dense, and hashed features leave most columns empty."""
    if not x.sparse or x.n_columns <= x.n_rows or _native.core.find_non_finite(x.data):
        return x
    starts, columns, values, _ = x.data
    used, places = np.unique(columns, return_inverse=True)
    width = max(len(used), 1)
    return Table(x.argument, (starts, places, values, width), (x.n_rows, width))


def _warn_of_edges(alphas: Doubles, best: Doubles) -> None:
    low, high = alphas.min(), alphas.max()
    edges = {"smallest": low, "largest": high} if low > 0 else {"largest": high}
    found = [
        f"{name} ({edge:.3g})" + (f" for {count} of {len(best)} targets" if len(best) > 1 else "")
        for name, edge in edges.items()
        if (count := np.count_nonzero(best == edge))
    ]
    if found and low < high:
        warn(
            f"the best alpha lies on the edge of alphas: it is the {', and the '.join(found)}. A better one "
            "may lie beyond: widen alphas, or leave it out for a grid that follows the data"
        )
