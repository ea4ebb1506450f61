"""The bread of a sandwich, and the scores in its coordinates. See cpp/linear/inference/sandwich.hpp."""

from __future__ import annotations

from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np

from fastls import _native
from fastls._inputs import Doubles
from fastls.linear.inference._base import Inference
from fastls.linear.inference._covariance import Covariance
from fastls.linear.inference._kinds import Classical, Unavailable
from fastls.linear.inference._sandwich import Sandwich

# Up to this many columns, reading all as dense is faster than reading any as sparse.
_NARROW = 24
# The most cancellation that uncentred sparse sums may have. It leaves the meat nine correct digits.
_MOST_CANCELLATION = 1e6
# Rounding error, relative to the classical variance: in scores that should be zero, and in the meat.
_SCORE_NOISE, _MEAT_NOISE = 1e-18, 1e-15


class Meat(NamedTuple):
    """targets x rank x rank, before any small-sample correction.

    cancellation: if the meat is a difference, the size of its terms relative to the classical meat.
    """

    sums: Doubles
    cancellation: float = 0.0


class Scores(NamedTuple):
    """What the kernels take, and the matrix from their coordinates to the bread's, if those differ."""

    data: _native.core.Scores
    to_basis: Doubles | None = None
    cancellation: float = 0.0

    def meat(self, sums: Doubles) -> Meat:
        if (basis := self.to_basis) is not None:
            sums = np.array([_native.core.multiply(basis.T, _native.core.multiply(m, basis)) for m in sums])
        return Meat(sums, self.cancellation)


class Bread(NamedTuple):
    """The inverse Gram matrix, held as the classical covariance for a noise variance of 1.

    `shift`, `basis` and `coef` give a row's coordinates and its residuals.
    """

    inference: Classical
    covariance: Covariance
    shift: Doubles
    basis: Doubles
    coef: Doubles

    @classmethod
    def of(cls, inference: Inference, coef: Doubles) -> Bread:
        if isinstance(inference, Unavailable):
            raise ValueError(
                f"this fit can have no robust errors: {inference.reason}. Absorb columns of many levels"
            )
        assert isinstance(inference, Classical)
        covariance, p = inference.classical_covariances(np.ones(coef.shape[1]))[0], len(coef)
        shift, rest = inference.moments.centres(inference.fit_intercept)
        slopes = covariance.basis[1:]
        basis = np.vstack([slopes, covariance.basis[0] - np.einsum("j,jr->r", rest[:p], slopes)])
        fitted = np.vstack([coef, rest[p + 1 :] - np.einsum("j,jt->t", rest[:p], coef)])
        return cls(inference, covariance, shift, basis, fitted)

    def for_residuals(self, count: int) -> Bread:
        """The same bread, for rows whose `count` targets are already residuals, of any estimator."""
        width = len(self.basis)
        return self._replace(
            shift=np.append(self.shift[:width], np.zeros(count)), coef=np.zeros((width, count))
        )

    def scores(self, rows: tuple[Any, ...]) -> Scores:
        return Scores((*rows, self.shift, self.coef, [], self.basis))

    def sparse_scores(self, rows: tuple[Any, Any, Any]) -> Scores:
        """Scores that read indicators and other sparse columns by their non-zeros, if that is accurate."""
        if len(self.basis) <= _NARROW or not (sparse := _native.core.sparse_features(*rows)):
            return self.scores(rows)
        shift, both = self.shift.copy(), np.c_[self.basis, self.coef]
        both[-1] -= np.einsum("j,jr->r", shift[sparse], both[sparse])
        shift[sparse] = 0
        moments, (width, rank) = self.inference.moments, self.basis.shape
        raw, centred = moments.squares(False)[:width], moments.squares(True)[:width]
        squares = np.where(np.append(shift[: width - 1] == 0, True), raw, centred)
        cancellation = float(np.einsum("j,jr->r", squares, both[:, :rank] ** 2).max())
        if not cancellation <= _MOST_CANCELLATION:
            return self.scores(rows)
        dense = np.delete(np.arange(width), sparse)
        data = *rows, shift, both[:, rank:], sparse, np.eye(len(dense))
        return Scores(data, both[np.append(dense, sparse), :rank], cancellation)

    def free_rows(self, absorbed: int | None = None) -> float:
        """The residual degrees of freedom, counting `absorbed` fixed effects. NaN if none is left."""
        fit = self.inference
        free = (
            fit.n_rows - fit.rank() - fit.fit_intercept - (fit.absorbed_dof if absorbed is None else absorbed)
        )
        return free if free > 0 else np.nan

    def sandwich(self, name: str, meat: Meat, correction: float, dof: float) -> Sandwich:
        classical = self.inference
        shared: dict[str, Any] = {field.name: getattr(classical, field.name) for field in fields(Classical)}
        shared["known_rank"] = classical.rank()
        noise = (_SCORE_NOISE + _MEAT_NOISE * meat.cancellation) * np.divide(classical.rss, classical.n_rows)
        return Sandwich(
            **shared,
            name=name,
            basis=self.covariance.basis,
            means=self.covariance.means,
            meat=meat.sums * correction,
            dof=dof,
            unit=tuple(classical.unit_errors()),
            noise=noise,
        )
