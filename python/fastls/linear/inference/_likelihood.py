"""The inference of a generalised linear model: that of its last weighted least-squares step."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from fastls._inputs import Doubles
from fastls._stored import damaged, require_shapes
from fastls.linear.inference._base import Statistics, r_squared
from fastls.linear.inference._kinds import Classical
from fastls.linear.inference._sandwich import Sandwich


@dataclass(eq=False, kw_only=True)
class Likelihood(Classical):
    """The moments are those of the working response under the expected information, so `rss` is Pearson's.

    family, link, power: as in glm/_family.py. theta: a negative binomial's.
    deviances: the fit's, and that of a constant. maximum: the log-likelihood.
    separating: for each combination that separated rows, its intercept and
    coefficients, scaled so that it is within 1 of zero in the rows that were fitted.
    """

    kind = "likelihood"
    family: str
    link: str
    power: float
    theta: float
    deviances: tuple[float, float]
    maximum: float
    separating: Doubles

    @property
    def estimates_scale(self) -> bool:
        return self.family == "tweedie" and self.power != 1

    def scale(self) -> Doubles:
        return super().scale() if self.estimates_scale else np.ones(1)

    def test_dof(self) -> Doubles:
        return super().test_dof() if self.estimates_scale else np.full(1, np.inf)

    def r2(self) -> Doubles:
        return r_squared(self.deviances[0], np.full(1, self.deviances[1]))

    def centred(self) -> bool:
        return self.fit_intercept or self.absorbed_dof > 0

    def deviance(self) -> Doubles:
        return np.full(1, self.deviances[0])

    def log_likelihood(self) -> Doubles:
        return np.full(1, self.maximum)

    def n_parameters(self) -> Doubles:
        return super().n_parameters() + (self.family == "negative_binomial")

    def figures(self) -> dict[str, str]:
        found = {"Pseudo R2": f"{self.r2()[0]:.3f}"}
        return found | {"Log-likelihood": f"{self.maximum:,.1f}"} if np.isfinite(self.maximum) else found

    def statistics(self) -> Statistics:
        return super().statistics()._replace(within_r2=None)

    def titles(self, targets: tuple[str, ...], n_features: int) -> list[str]:
        return [
            f"{self.estimator} of {targets[0]}, {self.link} link, on {self.n_rows:,} rows, "
            f"{self.residual_dof()[0]:,.0f} residual degrees of freedom\n"
            f"deviance {self.deviances[0]:,.7g}, pseudo R2 {self.r2()[0]:.4g}"
            + f", dispersion {self.scale()[0] ** 2:.6g}" * self.estimates_scale
            + f", theta {self.theta:.6g}" * (self.family == "negative_binomial")
        ]

    def notes(self) -> list[str]:
        notes = [note for note in super().notes() if self.estimates_scale or "estimate the noise" not in note]
        if self.family == "negative_binomial" and np.isinf(self.theta):
            notes.append("The counts vary no more than Poisson's would, so this is the Poisson fit.")
        return notes

    def inverse_link(self, linear: Doubles) -> tuple[Any, Any, Any]:
        from scipy.special import expit, ndtr

        if self.link == "logit":
            mean, rest = expit(linear), expit(-linear)
            return mean, mean * rest, mean * rest * (rest - mean)
        if self.link == "probit":
            density = np.exp(-0.5 * linear**2) / np.sqrt(2 * np.pi)
            return ndtr(linear), density, -linear * density
        if self.link == "log":
            with np.errstate(over="ignore"):
                mean = np.exp(linear)
            return mean, mean, mean
        mean = 1 / np.where(linear <= 0, np.nan, linear)
        return mean, -(mean**2), 2 * mean**3

    def interval(
        self, linear: Doubles, variance: Doubles, level: float, new: bool
    ) -> tuple[Doubles, Doubles]:
        """The mean's interval is the linear predictor's, transformed. A new y's comes from the family's
        distribution, widened by the variance of the estimated mean.
        """
        if not new:
            half_width = self.critical_value(level) * np.sqrt(variance)
            lower, upper = (self.inverse_link(each)[0] for each in (linear - half_width, linear + half_width))
            if self.link == "inverse":
                return upper, np.where((linear > 0) & (linear <= half_width), np.inf, lower)
            return lower, upper
        mean, slope, _ = self.inverse_link(linear)
        with np.errstate(divide="ignore", invalid="ignore"):
            cv2 = np.where(mean > 0, variance * (slope / mean) ** 2, 0)
            lower, upper = (self._quantiles(mean, cv2, share) for share in ((1 - level) / 2, (1 + level) / 2))
        return np.where(mean == 0, 0, lower), np.where(mean == 0, 0, upper)

    def _quantiles(self, mean: Doubles, cv2: Doubles, share: float) -> Any:
        """Quantiles of a new y. `cv2` is the squared coefficient of variation of the estimated mean."""
        from scipy import stats

        if self.family == "binomial":
            return np.where(np.isnan(mean), np.nan, 1 - mean < share)
        if not self.estimates_scale:
            # A Poisson count whose mean has a gamma distribution is negative binomial.
            excess = np.maximum(cv2 + (1 + cv2) / self.theta, 1e-8 / mean)
            return stats.nbinom.ppf(share, 1 / excess, 1 / (1 + mean * excess))
        # The Tweedie probability of zero, and a gamma distribution for the rest with matching mean and
        # variance.
        spread = self.scale()[0] ** 2 * mean ** (self.power - 2)
        positive = -np.expm1(-1 / (spread * (2 - self.power))) if self.power < 2 else 1.0
        shape = 1 / ((1 + spread) * (1 + cv2) * positive - 1)
        return stats.gamma.ppf(np.maximum(1 - (1 - share) / positive, 0), shape) * mean / (positive * shape)

    def check(self, owner: object, n_features: int, n_targets: int) -> None:
        super().check(owner, n_features, n_targets)
        require_shapes(owner, (len(self.separating), n_features + 1), separating=self.separating)
        if n_targets != 1 or self.link not in ("logit", "probit", "log", "inverse"):
            raise damaged(owner, "it is no generalised linear model of one target")


@dataclass(eq=False, kw_only=True)
class RobustLikelihood(Likelihood, Sandwich):
    """The same, with robust or clustered errors."""

    kind = "robust_likelihood"


def likelihood_inference(working: Classical, **model: Any) -> Likelihood:
    """`model` has the fields of `Likelihood` that are not those of `working`."""
    kind = RobustLikelihood if isinstance(working, Sandwich) else Likelihood
    return kind(**{field.name: getattr(working, field.name) for field in fields(working)} | model)
