"""Poisson, gamma and Tweedie regression as scikit-learn estimators."""

from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np

from fastls._inputs import Doubles, Table, as_choice, as_flag, as_number
from fastls._inputs._scoring import RegressorMixin, check_scored
from fastls._inputs._targets import single_target
from fastls.linear.data._sample import Sample
from fastls.linear.glm._family import Family, checked_mean, target_of, weighted_total
from fastls.linear.glm._logistic import l1_share
from fastls.linear.glm._model import GeneralisedModel
from fastls.linear.glm._path import Problem
from fastls.linear.results._model import estimator_rows


class _Regressor(RegressorMixin, GeneralisedModel):
    def __init__(
        self,
        *,
        alpha: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        solver: Any = "lbfgs",
        max_iter: Any = 100,
        tol: Any = 1e-4,
        warm_start: Any = False,
        verbose: Any = 0,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.verbose = verbose

    def _family(self) -> Family:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X (rows x features) and one target, with the inputs and weights that `ridge` takes."""
        family, alpha = self._family(), as_number(self.alpha, "alpha")
        share = l1_share("elasticnet", self.l1_ratio)
        fit_intercept, X = as_flag(self.fit_intercept, "fit_intercept"), estimator_rows(X)

        def pose(totals: Doubles) -> tuple[Problem, None]:
            penalty = share * alpha * totals[0], (1 - share) * alpha * totals[0]
            return Problem(family, fit_intercept, checked_mean(totals, family), [penalty]), None

        y = single_target(y, X) if isinstance(X, Table) else y
        path = self._fit_path(X, y, sample_weight, alpha > 0, partial(_totals, family), pose)
        self.coef_, self.intercept_ = path.coef[0, :, 0].copy(), float(path.intercept[0, 0])
        self.n_iter_, self._link, self._power = int(path.steps[0]), family.link, family.power
        return self

    def predict(self, X: Any) -> Any:
        """The mean of y for new rows, which must have the columns of the fit. For Dask, a lazy array."""
        return self._linear(X, np.exp if getattr(self, "_link", None) == "log" else np.asarray)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the deviance about the mean of y that the model explains."""
        from sklearn.metrics import d2_tweedie_score

        check_scored(X, y, sample_weight)
        means = np.asarray(self.predict(X))
        return float(d2_tweedie_score(y, means, sample_weight=sample_weight, power=self._power))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        power = getattr(self, "power", 1)
        tags.target_tags.positive_only = isinstance(power, Real) and not power <= 0
        return tags


def _totals(family: Family, sample: Sample) -> Doubles:
    return weighted_total(target_of(sample, family), sample.weights)


class PoissonRegressor(_Regressor):
    """Poisson regression with a log link, for counts and rates. It ends at the optimum, or raises.

    As scikit-learn's does, it minimises half the weighted mean deviance plus alpha times
    ``l1_ratio * sum(abs(coef)) + (1 - l1_ratio) / 2 * sum(coef**2)``.
    For rates, pass the counts over the exposure as y, and the exposure as `sample_weight`.

    Parameters
    ----------
    alpha : float, default 1.0
        The penalty. Without one, a categorical column loses its first level, and separation gives a warning.
    l1_ratio : float, default 0.0
        From 0 for ridge's penalty to 1 for the lasso's.
    fit_intercept : bool, default True
    solver, max_iter, tol, warm_start, verbose
        scikit-learn's settings of its solvers. They have no effect.

    Attributes
    ----------
    coef_ : ndarray of shape (features,)
    intercept_ : float
    n_iter_ : int
        The steps that the fit took.

    Examples
    --------
    >>> import fastls
    >>> fastls.PoissonRegressor(alpha=0).fit([[0], [1], [2]], [1, 2, 4]).predict([[3]]).round(6)
    array([8.])
    """

    def _family(self) -> Family:
        return Family("tweedie", "log", 1.0)


class GammaRegressor(_Regressor):
    """Gamma regression with a log link, for positive amounts whose spread grows with their mean.

    The objective, the parameters and the attributes are those of `PoissonRegressor`.

    Examples
    --------
    >>> import fastls
    >>> fastls.GammaRegressor(alpha=0).fit([[0], [0], [1], [1]], [1, 3, 4, 8]).predict([[0], [1]]).round(6)
    array([2., 6.])
    """

    def _family(self) -> Family:
        return Family("tweedie", "log", 2.0)


class TweedieRegressor(_Regressor):
    """Regression for a target whose variance is proportional to a power of its mean.

    The objective, the other parameters and the attributes are those of `PoissonRegressor`.

    Parameters
    ----------
    power : float, default 0.0
        0 is the normal distribution, 1 Poisson, 2 gamma and 3 the inverse Gaussian. Between 1 and 2 it suits
        amounts that are often zero, such as the cost of claims.
    link : {"auto", "identity", "log"}, default "auto"
        "auto" is the identity up to a power of 0, and otherwise the logarithm.

    Examples
    --------
    >>> import fastls
    >>> model = fastls.TweedieRegressor(power=1.5, alpha=0).fit([[0], [0], [1], [1]], [0, 4, 3, 9])
    >>> model.predict([[0], [1]]).round(6)
    array([2., 6.])
    """

    def __init__(
        self,
        *,
        power: float = 0.0,
        alpha: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        link: str = "auto",
        solver: Any = "lbfgs",
        max_iter: Any = 100,
        tol: Any = 1e-4,
        warm_start: Any = False,
        verbose: Any = 0,
    ) -> None:
        super().__init__(
            alpha=alpha,
            l1_ratio=l1_ratio,
            fit_intercept=fit_intercept,
            solver=solver,
            max_iter=max_iter,
            tol=tol,
            warm_start=warm_start,
            verbose=verbose,
        )
        self.power = power
        self.link = link

    def _family(self) -> Family:
        negative = isinstance(self.power, Real) and self.power < 0
        power = -as_number(-self.power, "power") if negative else as_number(self.power, "power")
        link = as_choice(self.link, "link", ("auto", "identity", "log"))
        return Family("tweedie", ("log" if power > 0 else "identity") if link == "auto" else link, power)
