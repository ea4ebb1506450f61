"""The lasso and the elastic net, with the penalty chosen by cross-validation."""

from typing import Any, Self

import numpy as np

from fastls._inputs import Doubles, as_flag, estimator_table
from fastls.linear.data._sample import Sample
from fastls.linear.penalised._estimators import NetModel
from fastls.linear.penalised._folds import net_folds
from fastls.linear.penalised._grid import Grid, as_l1_ratio
from fastls.linear.results._model import ValidatedModel
from fastls.linear.selection._folds import check_sample, splits

_FOLDS = 5


class ValidatedNet(NetModel, ValidatedModel):
    """What `LassoCV` and `ElasticNetCV` share."""

    eps: float
    alphas: Any
    fit_intercept: bool
    positive: bool

    def _choose(self, X: Any, y: Any, sample_weight: Any, groups: Any, l1_ratios: list[float]) -> float:
        """Fit, and return the l1_ratio that was chosen."""
        sample = Sample.checked(estimator_table(X, categorical=True), y, sample_weight)
        fit_intercept, positive = (
            as_flag(self.fit_intercept, "fit_intercept"),
            as_flag(self.positive, "positive"),
        )
        grid = Grid.checked(self.alphas, self.eps, l1_ratios)
        sample = sample.for_alphas(grid.stand_in(), fit_intercept)
        check_sample(sample)
        with sample.naming_bad_cells():
            parts = splits(_FOLDS if self.cv is None else self.cv, sample, X, y, groups)
            whole, folds = net_folds(sample, fit_intercept, positive, parts)
            alphas = np.array([np.sort(grid.alphas(whole, ratio))[::-1] for ratio in l1_ratios])
            paths = list(zip(alphas, l1_ratios, strict=True))
            errors = np.stack(
                [[fold.mean_squares(sample, *path) for path in paths] for fold in folds], axis=-1
            )
            row, place = np.unravel_index(errors.mean(axis=-1).argmin(), alphas.shape)
            fit, found = whole.fit(float(alphas[row, place]), l1_ratios[row])
        self.alpha_ = float(alphas[row, place])
        self.alphas_ = alphas if grid.given is None and len(alphas) > 1 else alphas[0]
        self.mse_path_ = np.squeeze(errors)
        self._curve = alphas[row], errors[row]
        self._adopt_net(fit, found)
        return l1_ratios[row]


class LassoCV(ValidatedNet):
    """`Lasso` with the alpha that cross-validates best. A tall table is read once for all folds and alphas.

    Parameters
    ----------
    eps : float, default 1e-3
    alphas : int or array of shape (alphas,), default 100
        The penalties to try. A count asks for a logarithmic grid, which falls from the least alpha that
        keeps no feature to `eps` times that.
    fit_intercept : bool, default True
    cv : int, splitter or iterable of splits, default 5
        A number means that many consecutive folds.
    positive : bool, default False

    Attributes
    ----------
    alpha_ : float
        Several targets share it.
    alphas_ : ndarray of shape (alphas,)
        The penalties tried, the largest first.
    mse_path_ : ndarray of shape (alphas, folds)
        The held-out mean squared errors, averaged over the targets.
    coef_, sparse_coef_, intercept_, dual_gap_, n_iter_, result_
        As for `ElasticNet`, fitted to all rows.

    Examples
    --------
    >>> import fastls, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(50, 6))
    >>> y = 3 * X[:, 1] + rng.normal(size=50)
    >>> fastls.LassoCV(alphas=[0.001, 0.2, 2]).fit(X, y).coef_.nonzero()
    (array([1]),)
    """

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        cv: Any = None,
        positive: bool = False,
    ) -> None:
        self.eps = eps
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.positive = positive

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Choose alpha and fit. Weights count in the errors too, and `groups` goes to the splitter."""
        self._choose(X, y, sample_weight, groups, [1.0])
        return self


class ElasticNetCV(ValidatedNet):
    """`ElasticNet` with the alpha and the l1_ratio that cross-validate best.

    Parameters
    ----------
    l1_ratio : float or list of float, default 0.5
        Those to try. Several give `mse_path_`, and the `alphas_` of a count, a first axis over them.
    eps, alphas, fit_intercept, cv, positive
        As for `LassoCV`.

    Attributes
    ----------
    l1_ratio_ : float
    alpha_, alphas_, mse_path_, coef_, sparse_coef_, intercept_, dual_gap_, n_iter_, result_
        As for `LassoCV`.

    Examples
    --------
    >>> import fastls, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(50, 6))
    >>> y = 3 * X[:, 1] + rng.normal(size=50)
    >>> fastls.ElasticNetCV(l1_ratio=[0.1, 1]).fit(X, y).l1_ratio_
    1.0
    """

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        cv: Any = None,
        positive: bool = False,
    ) -> None:
        self.l1_ratio = l1_ratio
        self.eps = eps
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.positive = positive

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Choose the penalty and fit. Weights count in the errors too, and `groups` goes to the splitter."""
        ratios = np.asarray(self.l1_ratio, dtype=object)
        if ratios.ndim > 1 or ratios.size == 0:
            raise ValueError(f"l1_ratio must be a number or a list of some, but its shape is {ratios.shape}")
        self.l1_ratio_ = self._choose(X, y, sample_weight, groups, list(map(as_l1_ratio, ratios.flat)))
        return self


def curve_of(model: ValidatedNet) -> tuple[Doubles, Doubles]:
    """The alphas of the l1_ratio that a fitted model chose, and their errors as alphas × folds."""
    return model._curve
