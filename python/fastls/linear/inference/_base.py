"""The base class of a `Fit`'s inference: standard errors, tests, intervals and goodness of fit."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls._inputs import Doubles
from fastls._stored import State, require_shapes
from fastls.linear.inference._covariance import Covariance


class NoInference(ValueError, AttributeError):
    """An attribute that this fit lacks. `hasattr` is False, and reading it raises with the reason."""


class StandardErrors(NamedTuple):
    """The last axis runs over the targets. NaN marks what is not identified."""

    coef: Doubles
    intercept: Doubles

    def stacked(self) -> Doubles:
        """The intercept's standard error in the first row, and the coefficients' below it."""
        return np.vstack([self.intercept, self.coef])


class Statistics(NamedTuple):
    """The goodness of fit, for each target. `within_r2` is None without absorbed effects."""

    r2: Doubles
    adjusted_r2: Doubles
    residual_sd: Doubles
    residual_dof: Doubles
    within_r2: Doubles | None = None


@dataclass(eq=False, kw_only=True)
class Inference:
    """A fit's scale, covariance, reference distribution and statistics. Each way of fitting has a subclass.

    It pickles as its `kind` and its fields, so those are part of the stored format of `Fit`.
    """

    kind: ClassVar[str]
    # Whether a summary shows standard errors, or only the coefficients that are not zero.
    has_errors: ClassVar[bool] = True

    alpha: float | Doubles
    fit_intercept: bool
    # The rows of positive weight, and the rank if the solver found it. Each is an array if each target kept
    # its own rows.
    n_rows: Any
    known_rank: Any = None
    # For each target.
    rss: Any
    # The sum of the logarithms of the rows' weights, if the fit has a normal likelihood and that is known.
    log_weights: float | None = None
    # With absorbed effects: their number of parameters, and y's total sum of squares before absorbing.
    absorbed_dof: int = 0
    overall_squares: Doubles | None = None
    # What a summary calls a fit without a penalty.
    estimator: str = "Least squares"

    # What a subclass provides

    def rank(self) -> Any:
        return self.known_rank

    def effective_dof(self) -> Doubles | None:
        """The trace of the hat matrix without the intercept: one for each target, or one for all."""
        return None

    def unit_errors(self) -> StandardErrors:
        """The classical standard errors at a scale of 1. Raises `NoInference` if the fit has none."""
        raise NotImplementedError

    def total_squares(self) -> tuple[Doubles, bool]:
        """The total sum of squares, and whether it is centred, as it is if the model spans a constant."""
        raise NotImplementedError

    def covariances(self) -> list[Covariance]:
        """One for each target."""
        raise NoInference(
            "one fit of many keeps its standard errors, and no covariance: fit its rows by lstsq"
        )

    def errors_name(self) -> str:
        return "posterior" if np.any(self.alpha) else "classical"

    def shown(self, coef: Doubles) -> NDArray[np.bool_]:
        """The features that a summary lists. `coef` is features × targets."""
        return np.ones(len(coef), dtype=bool)

    def dof_by_target(self) -> bool:
        return bool(np.ndim(self.alpha) or np.ndim(self.known_rank))

    def along_path(self, alpha: float, coef: Doubles, rss: Doubles) -> Inference:
        """The inference of another fit to the same rows."""
        return replace(self, alpha=alpha, rss=rss)

    # Scale and distribution

    def residual_dof(self) -> Doubles:
        dof = self.effective_dof()
        assert dof is not None
        left: Doubles = self.n_rows - self.fit_intercept - dof - self.absorbed_dof
        return left

    def scale(self) -> Doubles:
        """Each target's estimated noise standard deviation. Raises if the fit has no standard errors."""
        self.unit_errors()
        scale: Doubles = np.sqrt(self.rss / positive_or_nan(self.residual_dof()))
        return scale

    def standard_errors(self) -> StandardErrors:
        scale = self.scale()
        return StandardErrors(*(scale * each for each in self.unit_errors()))

    def test_dof(self) -> Doubles:
        """The degrees of freedom of t and F tests, or NaN if none is left."""
        return positive_or_nan(self.residual_dof())

    def p_values(self, t: Doubles) -> Doubles:
        """The two-sided p values of these t statistics."""
        from scipy.special import stdtr

        p: Doubles = 2 * stdtr(self.test_dof(), -np.abs(t))
        return p

    def critical_value(self, level: float) -> Doubles:
        """The multiple of a standard error that gives a two-sided interval of this level."""
        return critical_t(self.test_dof(), level)

    # The likelihood

    def inverse_link(self, linear: Doubles) -> tuple[Doubles, Any, Any]:
        """The mean at this linear predictor, with its first and second derivative."""
        return linear, 1.0, 0.0

    def deviance(self) -> Doubles:
        return np.asarray(self.rss, np.float64)

    def log_likelihood(self) -> Doubles:
        if self.log_weights is None:
            raise NoInference(
                "this fit has no likelihood. That takes least squares without a penalty or instruments, on "
                "rows in memory; with weights, it takes ols"
            )
        with np.errstate(divide="ignore"):
            log_variance = np.log(2 * np.pi * self.deviance() / self.n_rows)
        found: Doubles = (self.log_weights - self.n_rows * (log_variance + 1)) / 2
        return found

    def n_parameters(self) -> Doubles:
        """The number of identified parameters, not counting the dispersion."""
        count: Doubles = self.n_rows - self.residual_dof()
        return count

    def interval(
        self, linear: Doubles, variance: Doubles, level: float, new: bool
    ) -> tuple[Doubles, Doubles]:
        """The confidence interval of y's mean or, if `new`, the prediction interval, by row and target."""
        half_width = self.critical_value(level) * np.sqrt(variance + new * self.scale() ** 2)
        return linear - half_width, linear + half_width

    # Statistics, and the words of a summary

    def figures(self) -> dict[str, str]:
        """The goodness of fit of the first target, for the last rows of a table."""
        r2, *_, within = self.statistics()
        found = {"R2" if np.all(self.centred()) else "Uncentred R2": f"{r2[0]:.3f}"}
        return found if within is None or np.isnan(within[0]) else found | {"Within R2": f"{within[0]:.3f}"}

    def r2(self) -> Doubles:
        """Absorbed effects count as part of the model."""
        total = self.total_squares()[0] if self.overall_squares is None else self.overall_squares
        return r_squared(self.rss, total)

    def centred(self) -> Any:
        """Whether R² is about the mean of y."""
        return self.overall_squares is not None or self.total_squares()[1]

    def statistics(self) -> Statistics:
        scale, dof, r2 = self.scale(), self.residual_dof(), self.r2()
        within = None if self.overall_squares is None else r_squared(self.rss, self.total_squares()[0])
        return Statistics(
            r2, 1 - (1 - r2) * (self.n_rows - self.centred()) / positive_or_nan(dof), scale, dof, within
        )

    def titles(self, targets: tuple[str, ...], n_features: int) -> list[str]:
        """The lines above each target's table."""
        r2, adjusted, scale, dof, within = self.statistics()
        alphas, n_rows, centred = (
            np.broadcast_to(each, len(targets)) for each in (self.alpha, self.n_rows, self.centred())
        )
        return [
            f"{f'Ridge (alpha {alphas[i]:.6g})' if alphas[i] else self.estimator} of {target} on "
            f"{n_rows[i]:,} rows, {round(dof[i], 2):,.12g} residual degrees of freedom\n"
            f"{'' if centred[i] else 'uncentred '}R2 {r2[i]:.6g}, adjusted {adjusted[i]:.6g}, "
            f"{'' if within is None else f'within {within[i]:.6g}, '}residual sd {scale[i]:.6g}"
            for i, target in enumerate(targets)
        ]

    def notes(self) -> list[str]:
        """The lines below the table."""
        notes = []
        if np.isnan(self.unit_errors().stacked()[np.append(self.fit_intercept, self._estimated())]).any():
            notes.append(
                "Not identified: the column depends on others, so other values fit as well. "
                "The coefficients shown have minimum norm."
            )
        if (self.residual_dof() <= 0).any():
            notes.append("No degree of freedom is left to estimate the noise.")
        if np.any(self.alpha):
            notes.append(
                "Ridge: errors and intervals are those of the posterior, and p is twice its smaller tail."
            )
        return notes

    def _estimated(self) -> NDArray[np.bool_]:
        return self.shown(self.unit_errors().coef)

    # Storing

    def check(self, owner: object, n_features: int, n_targets: int) -> None:
        """Raise `ValueError` unless this belongs to coefficients of that shape."""
        require_shapes(owner, (n_targets,), rss=self.rss, squares=self.overall_squares)

    def state(self) -> State:
        found = {field.name: getattr(self, field.name) for field in fields(self)}
        moments = found.get("moments")
        return found | {"kind": self.kind, **({} if moments is None else {"moments": moments.state()})}


def positive_or_nan(values: Any) -> Doubles:
    return np.where(values > 0, values, np.nan)


def r_squared(rss: Any, total: Doubles) -> Doubles:
    """NaN where y leaves nothing to explain."""
    r2: Doubles = 1 - rss / positive_or_nan(total)
    return r2


def critical_t(dof: Any, level: float) -> Doubles:
    """The two-sided critical value of Student's t. SciPy 1.12's `stdtrit` has only nine digits."""
    from scipy.special import betainccinv, betaincinv, erfinv

    if np.all(np.isinf(dof)):
        return np.full(np.shape(dof), np.sqrt(2) * erfinv(level))
    t: Doubles = np.sqrt(dof * betaincinv(0.5, dof / 2, level) / betainccinv(dof / 2, 0.5, level))
    return t
