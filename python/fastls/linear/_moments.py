"""Linear fits of rows that arrive in chunks."""

from typing import Any, Self

import numpy as np

from fastls import _native
from fastls._inputs import (
    Table,
    as_alpha,
    as_flag,
    as_table,
    as_targets,
    as_weights,
    check_features,
    is_dask,
    naming_bad_cells,
)
from fastls._stored import Stored
from fastls.linear.results._fit import Fit

# The places of the features' precisions, the shifts and the rows in the compiled module's moments.
_SHIFT, _EPSILON, _ROWS = 1, 3, 5


class Moments(Stored):
    """All that a linear fit needs to know about the rows seen so far, in memory that does not grow with them.

    Feed it with `update`, add two with ``+`` (or many with `sum`), pickle it, and `solve` it for any alpha.
    The result has the accuracy and the rank of `lstsq` on all the rows.

    Examples
    --------
    >>> import fastls
    >>> monday = fastls.Moments().update([0, 1], [1, 3])
    >>> tuesday = fastls.Moments().update([2, 3], [5, 7])
    >>> (monday + tuesday).solve(fit_intercept=True)
    Fit(coef=[2.], intercept=1., n_rows=4)
    """

    __module__ = "fastls"

    def __init__(self) -> None:
        # Empty, or the `sums` and the arguments that tell a Fit about its columns. It is replaced whole and
        # never changed, so a failed call leaves no trace and copies may share it.
        self._held: dict[str, Any] = {}

    @property
    def n_rows(self) -> int:
        """The rows of positive weight so far."""
        return int(self._held["sums"][_ROWS]) if self._held else 0

    def update(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take in a chunk of rows, and return this object. A chunk that is refused changes nothing.

        Parameters
        ----------
        X, y, sample_weight
            As for `lstsq`, with the columns of the earlier chunks. A chunk may be empty.
        """
        if is_dask(X):
            from fastls.linear._dask import reduce_moments

            return self._absorb(reduce_moments(X, y, sample_weight)._held)
        return self._update(as_table(X, "X", allow_empty=True), y, sample_weight)

    def solve(self, alpha: Any = 0, *, fit_intercept: bool = False) -> Fit:
        """The fit of all rows so far. The moments stay as they are.

        Parameters
        ----------
        alpha : float or array of shape (targets,), default 0
            The ridge penalty, for all targets or for each.
        fit_intercept : bool, default False
        """
        columns = dict(self._held)
        sums = columns.pop("sums", None)
        if sums is None or sums[_ROWS] == 0:
            raise ValueError("there is nothing to fit: no row of positive weight has been seen")
        alpha = as_alpha(alpha, _shape(sums)[1])
        fit_intercept = as_flag(fit_intercept, "fit_intercept")
        solution = _native.core.solve_moments(sums, alpha, fit_intercept)
        return Fit(
            solution, n_rows=sums[_ROWS], alpha=alpha, fit_intercept=fit_intercept, moments=sums, **columns
        )

    @classmethod
    def _of_fit(cls, fit: Fit) -> Self:
        """The moments of a fit's rows, to which more can be added."""
        sums = None
        if fit._method == "primal" and fit._moments is not None:
            coef, rss = fit.coef.reshape(len(fit.coef), -1), np.ravel(fit.rss)
            sums = _native.core.reopen_moments(fit._moments, coef, rss, fit._alpha, fit._fit_intercept)
        if sums is None:
            cause = "ill-conditioned" if fit._method == "primal" else "wide"
            raise ValueError(
                f"partial_fit cannot go on from this fit: its X was too {cause} for fit to keep exact sums "
                "of the rows. Start from an unfitted estimator, and give the first rows to partial_fit too"
            )
        return cls()._absorb(_held(sums, fit.coef.ndim == 1, fit.feature_names, fit._target_names))

    def _update(self, x: Table, y: Any, sample_weight: Any) -> Self:
        targets = as_targets(y, x.n_rows)
        weights = as_weights(sample_weight, x.n_rows, allow_all_zero=True)
        _check_columns(self._held, (x.n_columns, targets.n_columns), x.names, targets.names)
        with naming_bad_cells(x, targets):
            sums = _native.core.gather_part(x.data, targets.data, weights)
        return self._absorb(_held(sums, targets.flat, x.names, targets.names))

    def _absorb(self, part: dict[str, Any]) -> Self:
        while True:
            before = self._held
            after = _added(before, part)
            # Adding releases the GIL, so another thread's chunk may have come in meanwhile.
            if self._held is before:
                self._held = after
                return self

    def __add__(self, other: "Moments") -> Self:
        if not isinstance(other, Moments):
            return NotImplemented
        return type(self)()._absorb(self._held)._absorb(other._held)

    def __radd__(self, other: int) -> Self:
        # sum() starts from 0.
        return self + Moments() if type(other) is int and other == 0 else NotImplemented

    def __repr__(self) -> str:
        if not self._held:
            return "Moments()"
        features, targets = _shape(self._held["sums"])
        return f"Moments(n_rows={self.n_rows}, features={features}, targets={targets})"


def solve_dask(X: Any, y: Any, alpha: Any, fit_intercept: Any, sample_weight: Any) -> Fit:
    """Fit a Dask collection. The options are checked first, since the pass may take hours."""
    alpha = as_alpha(alpha, np.size(alpha))
    fit_intercept = as_flag(fit_intercept, "fit_intercept")
    return Moments().update(X, y, sample_weight).solve(alpha, fit_intercept=fit_intercept)


_Names = tuple[str, ...] | None


def _held(sums: tuple[Any, ...], flat: bool, features: _Names, targets: _Names) -> dict[str, Any]:
    return {"sums": sums, "flat": flat, "feature_names": features, "target_names": targets}


def _shape(sums: tuple[Any, ...]) -> tuple[int, int]:
    """The numbers of features and targets."""
    features = len(sums[_EPSILON])
    return features, len(sums[_SHIFT]) - features - 1


def _check_columns(held: dict[str, Any], shape: tuple[int, int], features: _Names, targets: _Names) -> None:
    if not held:
        return
    (p, k), names = _shape(held["sums"]), held["target_names"]
    check_features(Table("X", None, (0, shape[0]), features), p, held["feature_names"], "Moments")
    if shape[1] != k:
        raise ValueError(f"y has {shape[1]} target(s), but the earlier rows had {k}")
    if k > 1 and names and targets and names != targets:
        raise ValueError(f"y has the columns {targets!r:.200}, but the earlier rows had {names!r:.200}")


def _added(one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    if not (one and other):
        return one or other
    _check_columns(one, _shape(other["sums"]), other["feature_names"], other["target_names"])
    names = (one[name] or other[name] for name in ("feature_names", "target_names"))
    return _held(_native.core.add_moments(one["sums"], other["sums"]), one["flat"], *names)
