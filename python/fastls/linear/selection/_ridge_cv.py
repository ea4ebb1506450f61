"""Ridge regression with the penalty chosen by cross-validation."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.model_selection import KFold

from fastls import _native
from fastls._inputs import Doubles, Table, as_flag
from fastls._output._warnings import warn
from fastls._stored import State
from fastls.linear.data._sample import Sample
from fastls.linear.results._fit import classical_fit
from fastls.linear.results._model import LinearModel
from fastls.linear.selection._alphas import default_alphas
from fastls.linear.selection._errors import HeldOut
from fastls.linear.selection._folds import Folds, gram_folds, summed_folds, validation_rows
from fastls.linear.selection._held_out import held_out
from fastls.linear.selection._iterative import iterating_is_quicker, iterative_curve, leave_one_out_is_slow
from fastls.linear.selection._leave_one_out import leave_one_out
from fastls.linear.selection._path import as_alphas
from fastls.linear.selection._scores import FROM_SQUARES, batches, check_scoring, check_varies, name_of, score
from fastls.linear.selection._validation import (
    DEFAULT_FOLDS,
    MSE,
    Choice,
    Curve,
    Validated,
    cross_validate,
    refuse_groups,
    splits,
)
from fastls.linear.solving._problem import Dual, Primal, RidgeProblem, problem_of
from fastls.linear.solving._solution import solve

_LEAVE_ONE_OUT, _SHUFFLED = "leave-one-out", f"{DEFAULT_FOLDS} shuffled folds"


@dataclass(repr=False, eq=False)
class RidgeCV(Validated, LinearModel):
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
        By default exact leave-one-out or, for a sparse or categorical X on which that would take minutes,
        five shuffled folds. A number means that many consecutive folds.
    alpha_per_target : bool, default False
        Whether each target gets its own alpha.
    gcv_mode : optional
        An option of scikit-learn's solver, which changes nothing here.

    Attributes
    ----------
    alpha_, best_score_ : float, or ndarray of shape (targets,) with `alpha_per_target`
    alphas_ : ndarray of shape (alphas,)
        The penalties tried.
    cv_scores_ : ndarray of shape (alphas,), or (alphas, targets) with `alpha_per_target`
        The score of each, averaged over the splits. Higher is better.
    cv_method_ : {"leave-one-out", "5 shuffled folds", "cv"}
        Which splits gave the scores: one of the two defaults, or those of `cv`.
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

    alphas: Any = None
    _: KW_ONLY
    fit_intercept: bool = True
    scoring: Any = None
    cv: Any = None
    alpha_per_target: bool = False
    gcv_mode: str | None = None

    _format: ClassVar = 3

    @classmethod
    def _upgrade(cls, state: State, found: int) -> State:
        return state | (
            {"cv_method_": "cv" if state["cv"] is not None else _LEAVE_ONE_OUT} if "alpha_" in state else {}
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Choose alpha and fit. Weights count in the scores too, and `groups` goes to the splitter."""
        fit_intercept = as_flag(self.fit_intercept, "fit_intercept")
        per_target = as_flag(self.alpha_per_target, "alpha_per_target")
        given = None if self.alphas is None else as_alphas(self.alphas)
        check_scoring(self.scoring)
        if self.cv is None:
            refuse_groups(groups)
        needs_rows = self.scoring not in (None, *FROM_SQUARES)
        with validation_rows(X, y, sample_weight, self.cv, groups, needs_rows=needs_rows) as rows:
            problem: RidgeProblem | None
            if isinstance(rows, list):
                (problem, folds), method = summed_folds(rows, fit_intercept, 1.0), "cv"
                scoring = self._fold_scoring(min(part.moments.rows for part in rows))
                curve = self._folds(problem, folds, given, scoring)
            else:
                method, problem, curve = self._in_memory(rows, fit_intercept, given, X, y, groups)
            per_target &= curve.scores.shape[1] > 1
            best = curve.candidates[curve.best]
            alpha = best if per_target else float(best[0])
            if problem:
                solution = problem.solution(np.copy(alpha) if per_target else alpha)
            else:
                assert isinstance(rows, Sample)
                solution = solve(rows, np.copy(alpha) if per_target else alpha, fit_intercept)
        if given is not None:
            _warn_of_edges(given, best)

        self.alpha_, self.alphas_ = alpha, curve.candidates
        self.best_score_ = np.nanmax(curve.mean, axis=0) if per_target else float(np.nanmax(curve.mean))
        self.cv_scores_ = curve.mean if per_target else curve.mean[:, 0]
        self._score_name, self.cv_method_ = curve.name, method
        return self._adopt(classical_fit(solution))

    def _in_memory(
        self, rows: Sample, fit_intercept: bool, given: Doubles | None, X: Any, y: Any, groups: Any
    ) -> tuple[str, RidgeProblem | None, Curve]:
        """The method, the problem of these rows if it was formed, and the curve."""
        sample, scoring = _without_empty_columns(rows), self.scoring or MSE
        problem: RidgeProblem | None = None
        if self.cv is not None:
            method, parts = "cv", list(splits(self.cv, sample, X, y, groups))
            scoring = self._fold_scoring(min(len(test) for _, test in parts))
        elif leave_one_out_is_slow(sample):
            shuffled = KFold(DEFAULT_FOLDS, shuffle=True, random_state=0)
            method, parts = _SHUFFLED, list(splits(shuffled, sample, np.arange(sample.x.n_rows), None, None))
        else:
            method, parts = _LEAVE_ONE_OUT, []

        if method == _LEAVE_ONE_OUT:
            problem = problem_of(sample, fit_intercept)
            curve = self._leave_one_out(problem, given, scoring)
        elif iterating_is_quicker(sample):
            curve = iterative_curve(sample, fit_intercept, parts, given, scoring, self.alpha_per_target)
        else:
            problem, folds = gram_folds(sample, fit_intercept, parts)
            curve = self._folds(problem, folds, given, scoring)
        if any(len(test) == 1 for _, test in parts):
            check_varies(scoring, curve.scores)
        if self.cv is None and not self.scoring and sample.weights is not None:
            # By default the weights stay precisions, as in scikit-learn: the score is −mean(w e²).
            curve = curve._replace(scores=curve.scores * sample.weights_at(sample.counted()).mean())
        return method, problem if sample is rows else None, curve

    def _fold_scoring(self, fewest_rows: int) -> Any:
        """R² is undefined on a single row, and then the default falls back on the squared error."""
        return self.scoring or ("r2" if fewest_rows > 1 else MSE)

    def _leave_one_out(self, problem: Primal | Dual, given: Doubles | None, scoring: Any) -> Curve:
        sample, keep = problem.sample, scoring not in FROM_SQUARES

        def evaluate(test: HeldOut, alphas: Doubles) -> Doubles:
            scores = []
            for batch in batches(alphas, keep * sample.y.n_rows * sample.y.n_columns):
                errors = leave_one_out(problem, batch, keep)
                errors.each = None if errors.each is None else errors.each[:, test.rows]
                scores.append(score(scoring, errors, test, self.alpha_per_target))
            return np.vstack(scores)

        alphas = default_alphas(problem) if given is None else given
        return cross_validate(alphas, [HeldOut(sample, sample.counted())], evaluate, name_of(scoring))

    def _folds(
        self, whole: RidgeProblem, folds: Folds[RidgeProblem], given: Doubles | None, scoring: Any
    ) -> Curve:
        keep = scoring not in FROM_SQUARES

        def evaluate(fold: tuple[RidgeProblem, HeldOut], alphas: Doubles) -> Doubles:
            training, test = fold
            groups = batches(alphas, keep * test.n_rows * training.n_targets)
            errors = (held_out(training, test, group, keep) for group in groups)
            return np.vstack([score(scoring, each, test, self.alpha_per_target) for each in errors])

        alphas = default_alphas(whole) if given is None else given
        return cross_validate(alphas, folds, evaluate, name_of(scoring))

    def _choice(self) -> Choice:
        order = np.argsort(self.alphas_)
        scores = self.cv_scores_[order].reshape(len(order), -1, 1)
        return Choice(Curve(self.alphas_[order], scores, self._score_name), self.alpha_)


def _without_empty_columns(sample: Sample) -> Sample:
    """A wide X is made dense, and hashed features leave most columns empty."""
    x = sample.x
    if not x.sparse or x.n_columns <= x.n_rows or _native.core.find_non_finite(x.data):
        return sample
    starts, columns, values, _ = x.data
    used, places = np.unique(columns, return_inverse=True)
    width = max(len(used), 1)
    return sample._replace(x=Table(x.argument, (starts, places, values, width), (x.n_rows, width)))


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
