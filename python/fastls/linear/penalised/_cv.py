"""The lasso and the elastic net, with the penalty chosen by cross-validation."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastls._inputs import as_flag
from fastls.linear.penalised._estimators import NetModel
from fastls.linear.penalised._folds import on_columns, on_grams
from fastls.linear.penalised._grid import Grid, as_l1_ratio
from fastls.linear.penalised._problem import has_gram_for_folds
from fastls.linear.selection._folds import gram_folds, summed_folds, validation_rows
from fastls.linear.selection._validation import (
    DEFAULT_FOLDS,
    MSE,
    Choice,
    Curve,
    Validated,
    splits,
)


@dataclass(repr=False, eq=False, kw_only=True)
class ValidatedNet(Validated, NetModel):
    """What `LassoCV` and `ElasticNetCV` share."""

    eps: float = 1e-3
    alphas: Any = 100
    cv: Any = None
    precompute: Any = "auto"
    verbose: bool | int = False
    n_jobs: int | None = None

    def _choose(self, X: Any, y: Any, sample_weight: Any, groups: Any, l1_ratios: list[float]) -> float:
        """Fit, and return the l1_ratio that was chosen."""
        fit_intercept = as_flag(self.fit_intercept, "fit_intercept")
        positive = as_flag(self.positive, "positive")
        grid, cv = (
            Grid.checked(self.alphas, self.eps, l1_ratios),
            DEFAULT_FOLDS if self.cv is None else self.cv,
        )

        with validation_rows(X, y, sample_weight, cv, groups) as rows:
            if isinstance(rows, list):
                summed, folds = summed_folds(rows, fit_intercept, grid.stand_in())
                whole, validate = on_grams(summed, folds, summed.sums.layout, l1_ratios, positive)
            else:
                rows = rows.for_alphas(grid.stand_in(), fit_intercept)
                parts = list(splits(cv, rows, X, y, groups))
                if has_gram_for_folds(rows.x):
                    whole, validate = on_grams(
                        *gram_folds(rows, fit_intercept, parts), rows.layout, l1_ratios, positive
                    )
                else:
                    whole, validate = on_columns(rows, parts, fit_intercept, l1_ratios, positive)
            curve = grid.search(whole, l1_ratios, validate)
            row, place = np.unravel_index(curve.mean.T.argmax(), curve.mean.T.shape)
            alphas, errors = curve.candidates.T.copy(), -curve.scores.swapaxes(0, 1)
            fit, found = whole.fit(float(alphas[row, place]), l1_ratios[row])
        self.alpha_ = float(alphas[row, place])
        self.alphas_ = alphas if grid.given is None and len(alphas) > 1 else alphas[0]
        self.mse_path_ = np.squeeze(errors)
        self._curve = alphas[row], errors[row]
        self._adopt_net(fit, found)
        return l1_ratios[row]

    def _choice(self) -> Choice:
        alphas, errors = self._curve
        note = f", l1_ratio {self.l1_ratio_:g}" if hasattr(self, "l1_ratio_") else ""
        return Choice(Curve(alphas, -errors[:, None], MSE), self.alpha_, note=note)


class LassoCV(ValidatedNet):
    """`Lasso` with the alpha that cross-validates best. A tall table is read once for all folds and alphas.

    Parameters
    ----------
    eps : float, default 1e-3
        Where a grid ends. With the default, it goes on while smaller alphas predict better.
    alphas : int or array of shape (alphas,), default 100
        The penalties to try. A count asks for a logarithmic grid, which falls from the least alpha that
        keeps no feature to `eps` times that.
    fit_intercept : bool, default True
    cv : int, splitter or iterable of splits, default 5
        A number means that many consecutive folds.
    positive : bool, default False
    precompute, copy_X, max_iter, tol, random_state, selection, verbose, n_jobs
        Options of scikit-learn's solver, which change nothing here.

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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Choose alpha and fit. Weights count in the errors too, and `groups` goes to the splitter."""
        self._choose(X, y, sample_weight, groups, [1.0])
        return self


@dataclass(repr=False, eq=False, kw_only=True)
class ElasticNetCV(ValidatedNet):
    """`ElasticNet` with the alpha and the l1_ratio that cross-validate best.

    Parameters
    ----------
    l1_ratio : float or list of float, default 0.5
        Those to try. Several give `mse_path_`, and the `alphas_` of a count, a first axis over them.
    eps, alphas, fit_intercept, cv, positive, precompute, copy_X, max_iter, tol, random_state, selection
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

    l1_ratio: Any = 0.5

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Choose the penalty and fit. Weights count in the errors too, and `groups` goes to the splitter."""
        ratios = np.asarray(self.l1_ratio, dtype=object)
        if ratios.ndim > 1 or ratios.size == 0:
            raise ValueError(f"l1_ratio must be a number or a list of some, but its shape is {ratios.shape}")
        self.l1_ratio_ = self._choose(X, y, sample_weight, groups, list(map(as_l1_ratio, ratios.flat)))
        return self
