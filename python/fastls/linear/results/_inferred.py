"""The part of a `Fit` that tests, estimates and compares."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fastls._inputs import Doubles, Header, as_number
from fastls.linear.effects._effects import Effects
from fastls.linear.inference._base import Inference, NoInference

if TYPE_CHECKING:
    from fastls.linear.formula._data import Data
    from fastls.linear.formula._design import Design
    from fastls.linear.results._wald import Parameters, WaldTest

# Past this many coefficients, a summary would wait seconds for the overall test, so it leaves that out.
_MOST_TESTED = 500


class Inferred:
    coef: Doubles
    intercept: Any
    rss: Any
    feature_names: tuple[str, ...] | None
    _target_names: tuple[str, ...] | None
    _header: Header | None
    _inference: Inference
    _effects: Effects | None
    _design: Design | None

    @property
    def deviance(self) -> Any:
        """Twice what the log-likelihood lacks of a perfect fit's, at a dispersion of 1. For `ols`, `rss`."""
        return self._by_target(self._inference.deviance())

    @property
    def log_likelihood(self) -> Any:
        """At its maximum. For least squares it is that of normal noise, with the weights as precisions."""
        return self._by_target(self._inference.log_likelihood())

    @property
    def aic(self) -> Any:
        """2 K - 2 `log_likelihood`. K counts the identified coefficients and effects, and no dispersion."""
        return self._by_target(2 * self._inference.n_parameters() - 2 * self._inference.log_likelihood())

    @property
    def bic(self) -> Any:
        """As `aic`, with log(`n_rows`) for each parameter in place of 2."""
        inference = self._inference
        return self._by_target(
            np.log(inference.n_rows) * inference.n_parameters() - 2 * inference.log_likelihood()
        )

    def wald_test(self, hypothesis: Any = None) -> WaldTest:
        """Test linear equations in the coefficients together, under the fit's standard errors.

        Parameters
        ----------
        hypothesis : str, list of str, matrix R, or tuple (R, q), optional
            Equations in the summary's names, such as ``"a = b = 0, 2 * c = -1"``. Or R @ parameters = q,
            where R has a column for each of those names and q is zero unless it is given. By default, that
            every coefficient but the intercept is zero.

        Returns
        -------
        test
            ``statistic`` is F, or chi-squared if the fit tests by the normal distribution, and ``p`` is its
            tail. It prints with its degrees of freedom.

        Examples
        --------
        >>> import fastls
        >>> fit = fastls.lstsq([0, 1, 2, 3], [0, 1.5, 1.5, 3], fit_intercept=True)
        >>> fit.wald_test("intercept = 0, x0 = 1")
        F = 0.111111 on 2 and 2 degrees of freedom, p = 0.9
        """
        from fastls.linear.results._wald import wald_test

        return wald_test(hypothesis, self._parameters())

    def estimate(self, combination: Any, *, level: float = 0.95) -> Any:
        """A function of the coefficients, with its standard error and interval.

        Parameters
        ----------
        combination : str, dict from names to weights, or list of those
            Such as ``"a + 2 * b"``, in the summary's names. It may multiply and divide them, and take powers,
            exp, log and sqrt: the error is then the delta method's.
        level : float, default 0.95

        Returns
        -------
        pandas.DataFrame
            A row for each combination, with the summary's columns: coef, stderr, t, p, lower and upper.

        Examples
        --------
        >>> import fastls
        >>> fit = fastls.lstsq([0, 1, 2, 3], [0, 1.5, 1.5, 3], fit_intercept=True)
        >>> fit.estimate("intercept + 2 * x0").round(2)
                            coef  stderr     t     p  lower  upper
        intercept + 2 * x0  1.95    0.26  7.51  0.02   0.83   3.07
        """
        from fastls.linear.results._wald import estimates

        return estimates(combination, self._parameters(), as_level(level))

    def marginal_effects(self, data: Any, *, level: float = 0.95) -> Any:
        """How the prediction changes with each variable of the formula, averaged over the rows of `data`.

        A number gets its slope, through every interaction and transform that it is in. Each level gets its
        difference from the reference, and a boolean that of true from false. Errors are the delta method's.

        Parameters
        ----------
        data : frame
            Usually that of the fit. Rows that have no prediction are left out.
        level : float, default 0.95

        Returns
        -------
        pandas.DataFrame
            effect, stderr, p, lower and upper, by variable. What the fit cannot identify is NaN.

        Examples
        --------
        >>> import fastls
        >>> data = {"x": [0, 1, 2, 3, 4], "y": [0, 1.5, 3.5, 9, 16]}
        >>> fastls.ols("y ~ x + I(x ** 2)", data).marginal_effects(data).round(2)
           effect  stderr    p  lower  upper
        x    3.95    0.15  0.0    3.3    4.6
        """
        from fastls.linear.results._margins import marginal_effects

        level = as_level(level)
        if self._design is None:
            raise ValueError(
                "marginal effects need a formula, which says how columns belong together: use ols"
            )
        columns, linear = self._linear_predictor(data)
        assert columns is not None
        return marginal_effects(self._design, columns, linear, self._parameters(), bool(self._effects), level)

    def _linear_predictor(self, data: Any) -> tuple[Data | None, Doubles]:
        raise NotImplementedError

    def _overall_notes(self) -> list[str]:
        """A summary's lines on the model as a whole."""
        from fastls.linear.results._wald import overall_test

        test, notes = overall_test(self._parameters()) if len(self.coef) <= _MOST_TESTED else None, []
        if test and not np.isnan(test.statistic).all():
            notes.append(f"Overall test: {test}.")
        try:
            figures = {"Log-likelihood": self.log_likelihood, "AIC": self.aic, "BIC": self.bic}
        except NoInference:
            return notes
        if np.isnan(self.log_likelihood).all():
            return notes
        texts = (
            f"{name} {' and '.join(f'{v:.2f}' for v in np.ravel(each))}" for name, each in figures.items()
        )
        return [*notes, f"{', '.join(texts)}."]

    def _values(self) -> Doubles:
        """The intercept and then the coefficients, for each target."""
        return np.vstack([np.ravel(self.intercept), self.coef.reshape(len(self.coef), np.size(self.rss))])

    def _names(self) -> tuple[str, ...]:
        """Of the intercept, which gives way to a column of that name, and of the coefficients."""
        names = self.feature_names or (self._header and self._header.feature_names())
        names = names or tuple(f"x{j}" for j in range(len(self.coef)))
        return "(intercept)" if "intercept" in names else "intercept", *names

    def _parameters(self) -> Parameters:
        from fastls.linear.results._wald import Parameters

        inference, values = self._inference, self._values()
        identified = ~np.isnan(inference.unit_errors().stacked())
        shown = np.append(inference.fit_intercept, inference.shown(values[1:]))
        count = values.shape[1]
        targets = self._target_names or tuple(f"y{i}" if count > 1 else "y" for i in range(count))
        return Parameters(
            self._names(), values, shown, identified, inference, None if self.coef.ndim == 1 else targets
        )

    def _by_target(self, values: Doubles) -> Any:
        return float(values[0]) if self.coef.ndim == 1 else values


def as_level(level: Any) -> float:
    if not (number := as_number(level, "level", positive=True)) < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {number:g}")
    return number
