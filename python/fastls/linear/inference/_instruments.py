"""What a fit with instruments keeps of their diagnostics."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypedDict

import numpy as np

from fastls._inputs import Doubles
from fastls._stored import Stored, require_shapes

# A covariance whose correlations have an eigenvalue below this is singular.
_SINGULAR = 1e-10


class AndersonRubin(TypedDict):
    """The Anderson-Rubin test as a function of d, for the null hypothesis coef = estimate + unit * d.

    `theta` is the instruments' coefficients in a regression of the null residuals, and `covariance` is
    theirs. Both are polynomials in d, with the constant term first.
    """

    estimate: float
    unit: float
    theta: Doubles
    covariance: Doubles
    dof: float


@dataclass(eq=False)
class InstrumentTests(Stored):
    """`strength` is the first-stage F. `misfit` is Sargan's or Hansen's J, on `spare` degrees of freedom."""

    _format = 3
    first_stages: dict[str, Any]
    robust: bool
    strength: float
    misfit: float
    spare: int
    anderson_rubin: AndersonRubin | None

    def notes(self, level: float) -> list[str]:
        from scipy.special import chdtrc

        name = "Kleibergen-Paap" if self.robust else "Cragg-Donald"
        notes = [f"Instrument strength ({name} F): {self.strength:.6g}."]
        if self.spare:
            notes.append(
                f"Over-identification ({'Hansen J' if self.robust else 'Sargan'}): chi2({self.spare}) = "
                f"{self.misfit:.6g}, p = {chdtrc(self.spare, self.misfit):.3g}."
            )
        else:
            notes.append("Over-identification: no test, since no instrument is spare.")
        if self.anderson_rubin:
            found = accepted_intervals(self.anderson_rubin, level)
            text = " and ".join(f"[{lower:.6g}, {upper:.6g}]" for lower, upper in found or ())
            text = (
                "none, for too few clusters or rows"
                if found is None
                else text or "empty, as the instruments disagree"
            )
            notes.append(
                f"Anderson-Rubin {100 * level:.6g}% interval for {next(iter(self.first_stages))}: {text}."
            )
        return notes

    def _check(self) -> None:
        if test := self.anderson_rubin:
            count = self.spare + 1
            require_shapes(self, (2, count), theta=test["theta"])
            require_shapes(self, (3, count, count), covariance=test["covariance"])


def quadratic_form(values: Doubles, covariance: Doubles) -> float:
    """The Wald statistic of these values being zero. NaN if their covariance is not positive definite."""
    with np.errstate(all="ignore"):
        deviations = np.sqrt(covariance.diagonal())
        correlations = covariance / deviations / deviations[:, None]
    if not np.isfinite(correlations).all() or np.linalg.eigvalsh(correlations)[0] < _SINGULAR:
        return np.nan
    return float(values / deviations @ np.linalg.solve(correlations, values / deviations))


def accepted_intervals(test: AndersonRubin, level: float) -> list[tuple[float, float]] | None:
    """The coefficients that the test accepts, which may be unbounded or none. None if it is undefined."""
    from scipy.linalg import eigvals
    from scipy.special import fdtri

    (a, b), covariance = test["theta"], test["covariance"]
    critical = len(a) * fdtri(len(a), test["dof"], level)

    def statistic(d: float) -> float:
        return quadratic_form(a + d * b, covariance[0] + d * covariance[1] + d * d * covariance[2])

    if not np.isfinite([critical, statistic(0)]).all():
        return None
    # The statistic is critical where det(critical * covariance - theta theta') = 0: a quadratic eigenproblem.
    terms = critical * covariance - [np.outer(a, a), np.outer(a, b) + np.outer(b, a), np.outer(b, b)]
    scale = np.sqrt(abs(terms[0]).max() / abs(terms[2]).max())
    terms = terms * (scale ** np.arange(3) / abs(terms[0]).max())[:, None, None]
    one, zero = np.eye(len(a)), np.zeros_like(terms[0])
    roots = eigvals(
        np.block([[zero, one], [-terms[0], -terms[1]]]), np.block([[one, zero], [zero, terms[2]]])
    )
    bounds = [-np.inf, *np.unique(roots[np.isfinite(roots) & (roots.imag == 0)].real * scale), np.inf]
    accepted: list[tuple[float, float]] = []
    for lower, upper in pairwise(bounds):
        if statistic(np.tan((np.arctan(lower) + np.arctan(upper)) / 2)) <= critical:
            accepted.append((accepted.pop()[0] if accepted and accepted[-1][1] == lower else lower, upper))
    return [
        (test["estimate"] + test["unit"] * lower, test["estimate"] + test["unit"] * upper)
        for lower, upper in accepted
    ]
