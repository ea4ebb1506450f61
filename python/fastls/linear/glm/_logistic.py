"""Logistic regression as a scikit-learn estimator."""

import math
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastls._inputs import Doubles, Table, as_choice, as_flag, as_number, as_weights, is_dask
from fastls._inputs._rows import check_order
from fastls._inputs._scoring import ClassifierMixin
from fastls._inputs._table import index_of
from fastls._stored import damaged
from fastls.linear.data._sample import Sample, columns_of
from fastls.linear.glm._classes import class_factors, encode_classes
from fastls.linear.glm._model import GeneralisedModel
from fastls.linear.glm._path import Path, Problem
from fastls.linear.results._model import estimator_rows


class LogisticModel(ClassifierMixin, GeneralisedModel):
    """The predictions of a fitted logistic regression. For a Dask collection, each is a lazy array."""

    classes_: NDArray[Any]

    def _adopt(self, classes: NDArray[Any], path: Path) -> Self:
        self.classes_, self.coef_, self.intercept_ = (
            classes,
            path.coef[-1].T.copy(),
            path.intercept[-1].copy(),
        )
        return self

    def decision_function(self, X: Any) -> Any:
        """The log-odds of the second class or, with more than two, a score for each class."""
        return self._linear(X, np.asarray)

    def predict(self, X: Any) -> Any:
        """The most probable class of each row."""
        return self._linear(X, partial(_best_classes, getattr(self, "classes_", None)))

    def predict_proba(self, X: Any) -> Any:
        """The probability of each class, as rows x classes."""
        return self._linear(X, _probabilities)

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`, which stays accurate where that underflows."""
        return self._linear(X, log_probabilities)

    def _check(self) -> None:
        super()._check()
        if hasattr(self, "coef_") and len(self.classes_) != max(len(self.coef_), 2):
            raise damaged(self, "its coefficients and its classes differ in number")


def _best_classes(classes: Any, scores: Doubles) -> Any:
    return classes.take((scores > 0).view(np.uint8) if scores.ndim == 1 else scores.argmax(axis=1))


def _probabilities(scores: Doubles) -> Any:
    from scipy.special import expit, softmax

    return expit(np.column_stack([-scores, scores])) if scores.ndim == 1 else softmax(scores, axis=1)


def log_probabilities(scores: Doubles) -> Any:
    from scipy.special import log_expit, log_softmax

    return log_expit(np.column_stack([-scores, scores])) if scores.ndim == 1 else log_softmax(scores, axis=1)


def encoded_target(X: Any, y: Any, sample_weight: Any) -> tuple[NDArray[Any], Any]:
    """The classes, and y as positions among them."""
    if is_dask(y):
        from fastls.linear.glm._chunked import encode_lazily

        return encode_lazily(y)
    weights = None
    if isinstance(X, Table):
        check_order(X.index, index_of(y), "y")
        weights = as_weights(sample_weight, X)
    if weights is None or getattr(y, "shape", (0,))[:1] != weights.shape:
        return encode_classes(y)
    return encode_classes(y, allow_missing=weights == 0)


def class_totals(n_classes: int, sample: Sample) -> Doubles:
    """The weight of each class."""
    [codes] = columns_of(sample.y)
    if n_classes == 2 and sample.weights is None:
        second = np.count_nonzero(codes)
        return np.array([len(codes) - second, second], dtype=np.float64)
    return np.bincount(codes.astype(np.intp, copy=False), sample.weights, n_classes).astype(np.float64)


def penalty_of(C: Any, l1_ratio: float) -> tuple[float, float]:
    """The factors of sum(|coef|) and of sum(coef**2) / 2, beside the total loss."""
    if isinstance(C, Real) and math.inf == C:
        return 0.0, 0.0
    inverse = min(1 / as_number(C, "C", positive=True), 1e300)
    return l1_ratio * inverse, (1 - l1_ratio) * inverse


def uses_alpha(alpha: Any, C: Any, default: int, names: str) -> bool:
    """Whether the penalty is given as alpha, which scikit-learn 1.10 prefers, or as its inverse C."""

    def is_default(value: Any) -> bool:
        return value == "deprecated" if isinstance(value, str) else np.ndim(value) == 0 and value == default

    if not is_default(alpha) and not is_default(C):
        raise ValueError(f"give only one of {names}: each is the other's inverse")
    return is_default(C)


def l1_share(penalty: Any, l1_ratio: Any, argument: str = "l1_ratio") -> float:
    """The L1 penalty's share. scikit-learn's older argument `penalty` overrules `l1_ratio`."""
    kind = as_choice(penalty, "penalty", ("deprecated", "l1", "l2", "elasticnet"))
    if kind in ("l1", "l2"):
        return float(kind == "l1")
    if l1_ratio is None and kind == "elasticnet":
        raise ValueError(f"penalty='elasticnet' needs {argument}")
    if (share := as_number(0.0 if l1_ratio is None else l1_ratio, argument)) > 1:
        raise ValueError(f"{argument} must lie between 0 and 1, not {share:g}")
    return share


class LogisticRegression(LogisticModel):
    """Logistic regression for two classes or, by the softmax, for many. It ends at the optimum, or raises.

    As scikit-learn's does, it minimises C times the weighted sum of the log losses, plus
    ``l1_ratio * sum(abs(coef)) + (1 - l1_ratio) / 2 * sum(coef**2)``. The intercept is never penalised.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet"} or None, optional
        scikit-learn's older way to choose. "l2" and "l1" overrule `l1_ratio`, and None overrules `C`.
    C : float, default 1.0
        The inverse of the penalty's strength. With ``numpy.inf`` there is none: a categorical column then
        loses its first level, and columns that separate the classes are named in a warning.
    alpha : float, default 1.0
        The penalty's strength, 1 / C. Give only one of the two.
    l1_ratio : float, default 0.0
        From 0 for ridge's penalty to 1 for the lasso's.
    fit_intercept : bool, default True
    class_weight : dict or "balanced", optional
        What the weights of each class's rows are multiplied by. "balanced" gives all classes the same total.
    dual, tol, intercept_scaling, random_state, solver, max_iter, verbose, warm_start, n_jobs
        scikit-learn's settings of its solvers. They have no effect.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    coef_ : ndarray of shape (1, features) or (classes, features)
        With two classes, those of the second.
    intercept_ : ndarray of shape (1,) or (classes,)
    n_iter_ : ndarray of shape (1,)
        The steps that the fit took.

    Examples
    --------
    >>> import fastls
    >>> model = fastls.LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> model.predict_proba([[1.5], [3]]).round(3)
    array([[0.5  , 0.5  ],
           [0.192, 0.808]])
    """

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        alpha: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: Any = False,
        tol: Any = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: Any = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: Any = "lbfgs",
        max_iter: Any = 100,
        verbose: Any = 0,
        warm_start: Any = False,
        n_jobs: Any = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X (rows x features) and classes y, with the inputs and weights that `ridge` takes."""
        C = self.C
        if uses_alpha(self.alpha, C, 1, "alpha and C"):
            C = 1 / alpha if (alpha := as_number(self.alpha, "alpha")) else math.inf
        penalty = (0.0, 0.0) if self.penalty is None else penalty_of(C, l1_share(self.penalty, self.l1_ratio))
        fit_intercept, X = as_flag(self.fit_intercept, "fit_intercept"), estimator_rows(X)
        classes, codes = encoded_target(X, y, sample_weight)

        def pose(totals: Doubles) -> tuple[Problem, Doubles | None]:
            factors = class_factors(self.class_weight, classes, totals)
            totals = totals if factors is None else totals * factors
            return Problem.of_classes(totals, classes, fit_intercept, [penalty]), factors

        path = self._fit_path(
            X, codes, sample_weight, any(penalty), partial(class_totals, len(classes)), pose
        )
        self.n_iter_ = path.steps.astype(np.int32)
        return self._adopt(classes, path)
