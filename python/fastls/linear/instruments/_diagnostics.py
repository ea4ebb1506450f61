"""The instruments' strength, the test of over-identification, and what the Anderson-Rubin interval needs.

All work on theta: the instruments' coefficients in a regression on them and the controls, in the coordinates
in which their classical covariance is the identity times the noise variance.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from fastls._inputs import Doubles, Table
from fastls.linear.inference._base import Inference
from fastls.linear.inference._bread import Bread
from fastls.linear.inference._estimate import classical_of
from fastls.linear.inference._instruments import AndersonRubin, InstrumentTests, quadratic_form
from fastls.linear.inference._options import CovarianceType
from fastls.linear.inference._robust import robust_errors
from fastls.linear.instruments._stages import Stages
from fastls.linear.solving._solution import Solution

# The test of over-identification uses each kind of errors without its leverage correction.
_PLAIN = {"HC2": "HC0", "HC3": "HC0", "CRV3": "cluster"}


class Diagnostics:
    """`residuals` and `second` are those of the second stage."""

    def __init__(
        self,
        stages: Stages,
        cov: CovarianceType,
        firsts: list[tuple[Solution, Inference]],
        residuals: Table,
        second: Solution,
    ) -> None:
        self._stages, self._cov, self._firsts, self._second = stages, cov, firsts, second
        rows, count = stages.first(0), stages.n_instruments
        bread = Bread.of(classical_of(rows, firsts[0][0]), firsts[0][0].coef)
        basis = bread.covariance.basis
        # From the intercept and the coefficients to theta.
        self._whiten = np.zeros((count, len(basis)))
        self._whiten[:, -count:] = np.linalg.inv(np.linalg.qr(basis[-count:].T, mode="r")).T
        self._theta = np.hstack([self._theta_of(first) for first, _ in firsts])

        # The covariance of the residuals' theta, were the instruments valid.
        inference = bread.inference
        rows_left = inference.n_rows - max(inference.absorbed_dof - 1, 0)
        self._moment_covariance = np.eye(count) * second.rss[0] / rows_left
        if cov.kind != "classical" and count > stages.count:
            rows = rows._replace(sample=rows.sample._replace(y=residuals))
            meat = robust_errors(
                bread.for_residuals(1), cov._replace(kind=_PLAIN.get(cov.kind, cov.kind)), rows
            ).meat
            factor = 1 if "cluster" in rows.sample.keys else inference.n_rows / rows_left
            self._moment_covariance = bread.covariance._replace(meat=meat.sums[0] * factor).between(
                self._whiten
            )

    def tests(self, first_stages: dict[str, Any]) -> InstrumentTests:
        count, theta, (first, first_inference) = self._stages.count, self._theta, self._firsts[0]
        estimate = self._second.coef[:count, 0]
        residual = np.append(-estimate, 1)
        if count == 1:
            # A change in the coefficient that moves the residuals by about their own size.
            unit = float(np.sqrt(self._second.rss[0] / (first.rss[0] + (theta**2).sum()))) or 1.0
            theta_of, covariances = self._reduced(np.transpose([residual, residual + np.array([unit, 0])]))
            own = first_inference.covariances()[0].between(self._whiten)
            strength = quadratic_form(theta[:, 0], own)
            interval = AndersonRubin(
                estimate=float(estimate[0]),
                unit=unit,
                theta=np.array([theta_of[:, 0], -unit * theta[:, 0]]),
                covariance=np.array(
                    [covariances[0], covariances[0] + unit**2 * own - covariances[1], unit**2 * own]
                ),
                dof=float(first_inference.test_dof()[0]),
            )
        else:
            mixes = self._by_strength()
            theta_of, covariances = self._reduced(np.transpose([residual, np.append(mixes[:, 0], 0)]))
            # Whether the weakest combination has anything beyond the others (Kleibergen and Paap, 2006).
            rest = _complement(theta @ mixes[:, 1:])
            strength, interval = quadratic_form(rest.T @ theta_of[:, 1], rest.T @ covariances[1] @ rest), None
        overidentifying = _complement(theta)
        j_statistic = (
            quadratic_form(
                overidentifying.T @ theta_of[:, 0],
                overidentifying.T @ self._moment_covariance @ overidentifying,
            )
            if overidentifying.size
            else np.nan
        )
        robust = self._cov.kind != "classical"
        return InstrumentTests(
            first_stages, robust, strength / len(theta), j_statistic, overidentifying.shape[1], interval
        )

    def _theta_of(self, solution: Solution) -> Doubles:
        return self._whiten[:, 1:] @ solution.coef

    def _reduced(self, mixes: Doubles) -> tuple[Doubles, list[Doubles]]:
        """Theta and its covariance, for combinations of the instrumented columns and y."""
        solution, inference = self._stages.regress(partial(Stages.reduced, mixes=mixes), self._cov)
        return self._theta_of(solution), [each.between(self._whiten) for each in inference.covariances()]

    def _by_strength(self) -> Doubles:
        """The combinations of the instrumented columns, from the least explained to the best."""
        stages, weights = self._stages, self._stages.all.sample.weights
        left = np.array(
            [
                stages.first(j).sample.y.to_numpy()[:, 0] - stages.fitted(first)
                for j, (first, _) in enumerate(self._firsts)
            ]
        )
        # The residuals may be dependent, as with schooling and experience, so theta is what is whitened.
        root = np.linalg.inv(np.linalg.qr(self._theta, mode="r"))
        products = np.einsum("ai,bi->ab", left if weights is None else left * weights, left)
        mixes: Doubles = root @ np.linalg.eigh(root.T @ products @ root)[1][:, ::-1]
        return mixes


def _complement(columns: Doubles) -> Doubles:
    """An orthonormal basis of what is orthogonal to them."""
    basis: Doubles = np.linalg.qr(columns, mode="complete")[0][:, columns.shape[1] :]
    return basis
