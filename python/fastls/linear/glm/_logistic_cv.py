"""Logistic regression with its penalty chosen by cross-validation."""

from collections.abc import Iterator
from itertools import islice
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, indexable

from fastls import _native
from fastls._inputs import Doubles, as_count, as_flag, as_number, estimator_table, is_dask
from fastls._inputs._dask import load_whole
from fastls._inputs._parts import Positions, take_rows
from fastls._inputs._scoring import check_scored
from fastls._inputs._table import header_of_table
from fastls.linear.data._sample import Sample
from fastls.linear.glm._classes import class_factors, reweighted
from fastls.linear.glm._logistic import (
    LogisticModel,
    LogisticRegression,
    class_totals,
    encoded_target,
    l1_share,
    penalty_of,
    uses_alpha,
)
from fastls.linear.glm._model import remember_columns
from fastls.linear.glm._path import Path, Problem, fit_paths
from fastls.linear.selection._validation import (
    Choice,
    Curve,
    Split,
    Validated,
    check_sample,
    cross_validate,
    refuse_groups,
    splits,
)

# Up to this many rows, so many folds are fitted at once, each on one thread. Each has its own row vectors.
_MOST_ROWS_TOGETHER, _FOLDS_TOGETHER = 100_000, 10
# Held-out scores are computed for about this many rows x candidates x classes at a time.
_SCORED_VALUES = 2**18


class LogisticRegressionCV(Validated, LogisticModel):
    """`LogisticRegression` with C, and perhaps l1_ratio, chosen by cross-validation.

    Parameters
    ----------
    Cs : int or array, default 10
        The candidates, or how many of them to spread evenly over the logarithms from 1e-4 to 1e4.
    alphas : int or array, default 10
        The same as penalties, 1 / Cs. Give only one of the two.
    l1_ratios : array, optional
        The candidates for `l1_ratio`. By default the penalty is ridge's.
    cv : int or splitter, optional
        By default five stratified folds.
    scoring : str or callable, optional
        As in scikit-learn. The default is accuracy; "neg_log_loss" suits a model of probabilities better.
    refit : bool, default True
        Whether to fit all rows with the best candidate, or to average the best fit of each fold.
    use_legacy_attributes : bool, default True
        Whether the choice, `scores_`, `coefs_paths_` and `n_iter_` have the shapes of scikit-learn up to
        1.9, which repeats them for each class, or those below.
    penalty, fit_intercept, class_weight
        As for `LogisticRegression`.
    dual, solver, tol, max_iter, n_jobs, verbose, intercept_scaling, random_state
        scikit-learn's settings of its solvers. They have no effect.

    Attributes
    ----------
    C_, alpha_, l1_ratio_ : float
        The choice. A tie goes to the earlier candidate.
    Cs_, alphas_, l1_ratios_ : ndarray
    scores_, n_iter_ : ndarray of shape (folds, l1_ratios, Cs)
    coefs_paths_ : ndarray of shape (folds, l1_ratios, Cs, 1 or classes, features and any intercept)
    classes_, coef_, intercept_
        As for `LogisticRegression`.

    Examples
    --------
    >>> import fastls
    >>> X, y = [[0], [1], [2], [3], [4], [5], [6], [7]], [0, 0, 0, 1, 0, 1, 1, 1]
    >>> fastls.LogisticRegressionCV(Cs=[0.01, 1], cv=4, scoring="neg_log_loss").fit(X, y).C_
    array([1.])
    """

    def __init__(
        self,
        *,
        Cs: Any = 10,
        alphas: Any = 10,
        l1_ratios: Any = None,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: Any = False,
        penalty: str = "deprecated",
        scoring: Any = None,
        solver: Any = "lbfgs",
        tol: Any = 1e-4,
        max_iter: Any = 100,
        class_weight: Any = None,
        n_jobs: Any = None,
        verbose: Any = 0,
        refit: bool = True,
        intercept_scaling: Any = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool = True,
    ) -> None:
        self.Cs = Cs
        self.alphas = alphas
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Choose and fit. The weights count in the scores too, and `groups` goes to the splitter."""
        Cs, ratios = self._candidates()
        refit, legacy = (
            as_flag(self.refit, "refit"),
            as_flag(self.use_legacy_attributes, "use_legacy_attributes"),
        )
        X, y = (load_whole(each, name) if is_dask(each) else each for each, name in ((X, "X"), (y, "y")))
        x = estimator_table(X, categorical=True)
        classes, codes = encoded_target(x, y, sample_weight)
        sample = Sample.checked(x, codes, sample_weight)
        [X] = indexable(X)
        search = _Search(self, X, sample, classes, np.sort(Cs), ratios)
        check_sample(sample)
        if self.cv is None or isinstance(self.cv, Integral):
            refuse_groups(groups)
            y = codes
        folds = splits(check_cv(self.cv, [0, 1], classifier=True), sample, X, y, groups)
        curve = cross_validate(search.Cs, search.fitted(folds), search.scores, search.name)

        # From here on the candidates are in the caller's order, and arrays start folds x l1_ratios x Cs.
        order = np.argsort(np.argsort(Cs, kind="stable"))
        scores = curve.scores[order].T
        coef, intercept, steps = (
            np.array([[getattr(path, part)[order] for path in fold] for fold in search.paths])
            for part in ("coef", "intercept", "steps")
        )
        ranked = np.nan_to_num(scores.sum(axis=0, keepdims=True) if refit else scores, nan=-np.inf)
        best, best_ratio = np.divmod(
            ranked.swapaxes(1, 2).reshape(len(ranked), -1).argmax(axis=1), len(ratios)
        )
        if refit:
            found = search.refitted(Cs[best[0]], ratios[best_ratio[0]])
        else:
            own = np.arange(len(scores)), best_ratio, best
            found = Path(coef[own].mean(axis=0)[None], intercept[own].mean(axis=0)[None], steps, None)
        paths = np.concatenate([coef, intercept[..., None, :]], axis=3) if self.fit_intercept else coef
        self.Cs_, self.l1_ratios_ = Cs, np.array([None] if self.l1_ratios is None else ratios)
        self.C_: Any = float(Cs[best].mean())
        self.alphas_ = 1 / Cs
        self.alpha_: Any = float(self.alphas_[best].mean())
        self.l1_ratio_: Any = float(ratios[best_ratio].mean())
        self.scores_: Any = scores
        self.coefs_paths_: Any = paths.swapaxes(3, 4)
        self.n_iter_ = steps.astype(np.int32)
        self._curve = curve.candidates, curve.scores[:, best_ratio[:1]], curve.name
        remember_columns(self, header_of_table(sample.x))
        self._adopt(classes, found)
        if legacy:
            self._repeat_for_classes()
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The score that `scoring` names."""
        check_scored(X, y, sample_weight)
        options = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(get_scorer(self.scoring or "accuracy")(self, X, y, **options))

    def _candidates(self) -> tuple[Doubles, Doubles]:
        name = "alphas" if uses_alpha(self.alphas, self.Cs, 10, "alphas and Cs") else "Cs"
        grid = getattr(self, name)
        if isinstance(grid, Integral):
            Cs = np.logspace(-4, 4, as_count(grid, name, maximum=100_000))
        elif np.ndim(grid) == 1 and len(grid):
            Cs = np.array([as_number(each, f"each of {name}", positive=True) for each in grid])
            Cs = Cs if name == "Cs" else 1 / Cs
        else:
            raise ValueError(f"{name} must be a number of candidates or a list of them, not {grid!r:.60}")
        given: Any = [None] if self.l1_ratios is None else self.l1_ratios
        if np.ndim(given) != 1 or not len(given):
            raise ValueError(f"l1_ratios must be a list of numbers from 0 to 1, not {given!r:.60}")
        return Cs, np.array([l1_share(self.penalty, each, "l1_ratios") for each in given])

    def _repeat_for_classes(self) -> None:
        def reshaped(values: NDArray[Any]) -> NDArray[Any]:
            return values[:, 0] if self.l1_ratios is None else values.swapaxes(1, 2)

        labels = self.classes_[-len(self.coef_) :]
        self.C_, self.alpha_, self.l1_ratio_ = (
            np.full(len(labels), each) for each in (self.C_, self.alpha_, self.l1_ratio_)
        )
        self.scores_ = dict.fromkeys(labels, reshaped(self.scores_))
        self.coefs_paths_ = {label: reshaped(self.coefs_paths_[..., k, :]) for k, label in enumerate(labels)}
        self.n_iter_ = reshaped(self.n_iter_)[None]

    def _choice(self) -> Choice:
        note = f", l1_ratio {np.ravel(self.l1_ratio_)[0]:g}" * (len(self.l1_ratios_) > 1)
        return Choice(Curve(*self._curve), np.ravel(self.C_)[0], "C", note)


class _Search:
    """Fits and scores the folds. Held-out rows get a weight of zero, so that no training rows are copied.

    `Cs` rise. `paths` has a path for each fold and each l1_ratio.
    """

    def __init__(
        self,
        model: LogisticRegressionCV,
        X: Any,
        sample: Sample,
        classes: NDArray[Any],
        Cs: Doubles,
        ratios: Doubles,
    ) -> None:
        self.sample, self.classes, self.Cs, self.ratios = sample, classes, Cs, ratios
        self.X = X
        self.paths: list[list[Path]] = []
        self.scorer, self.name = get_scorer(model.scoring), model.scoring or "accuracy"
        self.name = self.name if isinstance(self.name, str) else "score"
        self.fit_intercept = as_flag(model.fit_intercept, "fit_intercept")
        factors = class_factors(model.class_weight, classes, class_totals(len(classes), sample))
        self.codes, self.weights = sample.y.data, reweighted(sample.weights, sample.y.data, factors)
        self._job(self.weights, Cs, 0)  # It refuses a y of one class, before the splitter meets it.

    def _job(self, weights: NDArray[Any] | None, Cs: Doubles, ratio: float) -> tuple[Any, Any, Problem]:
        totals = class_totals(len(self.classes), self.sample._replace(weights=weights))
        penalties = [penalty_of(C, ratio) for C in Cs]
        return self.codes, weights, Problem.of_classes(totals, self.classes, self.fit_intercept, penalties)

    def refitted(self, C: float, ratio: float) -> Path:
        return fit_paths(self.sample, [self._job(self.weights, np.array([C]), ratio)])[0]

    def fitted(self, folds: Iterator[Split]) -> Iterator[tuple[Positions, list[Path]]]:
        """Each fold's test rows and paths."""
        n_rows, count = self.sample.x.n_rows, len(self.ratios)
        together = _FOLDS_TOGETHER if n_rows <= _MOST_ROWS_TOGETHER else 1
        while batch := list(islice(folds, together)):
            jobs = []
            for train, _ in batch:
                weights = np.bincount(train, minlength=n_rows) * (
                    1.0 if self.weights is None else self.weights
                )
                jobs += [self._job(weights, self.Cs, ratio) for ratio in self.ratios]
            paths = (
                fit_paths(self.sample, jobs)
                if together > 1
                else [fit_paths(self.sample, [job])[0] for job in jobs]
            )
            for i, (_, test) in enumerate(batch):
                self.paths.append(paths[i * count : (i + 1) * count])
                yield test, self.paths[-1]

    def scores(self, fold: tuple[Positions, list[Path]], Cs: Doubles) -> Doubles:
        """As Cs x l1_ratios."""
        test, paths = fold
        score = self._own_scores if self.name in ("accuracy", "neg_log_loss") else self._scorer_scores
        return np.column_stack([score(test, path) for path in paths])

    def _own_scores(self, test: Positions, path: Path) -> Doubles:
        fits, features, width = path.coef.shape
        coef = np.ascontiguousarray(path.coef.swapaxes(0, 1)).reshape(features, -1)
        total, size = np.zeros(fits), max(_SCORED_VALUES // (fits * width), 256)
        for rows in np.split(test, range(size, len(test), size)):
            codes = self.codes[rows]
            scores = _native.core.predict(take_rows(self.sample.x, rows).data, coef, path.intercept.ravel())
            found = _row_scores(scores.reshape(len(rows), fits, width), codes, self.name)
            total += np.einsum("i,if->f", self.sample.weights_at(rows), found)
        return total / float(self.sample.weights_at(test).sum())

    def _scorer_scores(self, test: Positions, path: Path) -> Doubles:
        X, y, scores = _safe_indexing(self.X, test), self.classes[self.codes[test]], []
        options = {} if self.sample.weights is None else {"sample_weight": self.sample.weights[test]}
        model = LogisticRegression()
        remember_columns(model, header_of_table(self.sample.x))
        for coef, intercept in zip(path.coef, path.intercept, strict=True):
            model.classes_, model.coef_, model.intercept_ = self.classes, coef.T, intercept
            scores.append(self.scorer(model, X, y, **options))
        return np.array(scores, dtype=np.float64)


def _row_scores(scores: Doubles, codes: NDArray[Any], name: str) -> Any:
    """From rows x fits x classes to rows x fits. scikit-learn's log loss stops at the spacing of 1."""
    if scores.shape[2] == 1:
        if name == "accuracy":
            return (scores[..., 0] > 0) == (codes == 1)[:, None]
        own = scores[..., 0] * (2.0 * codes - 1)[:, None]
        logs = np.minimum(own, 0) - np.log1p(np.exp(-np.abs(own)))
    elif name == "accuracy":
        return scores.argmax(axis=2) == codes[:, None]
    else:
        from scipy.special import logsumexp

        logs = scores[np.arange(len(codes)), :, codes] - logsumexp(scores, axis=2)
    return np.maximum(logs, np.log(np.finfo(np.float64).eps))
