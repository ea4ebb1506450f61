"""Linear fits of rows that arrive in chunks."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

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
from fastls._stored import State, Stored
from fastls.linear.results._fit import Fit, inference_of, target_names_of
from fastls.linear.results._inference import Classical, moments_of_format_1

_Names = tuple[str, ...] | None


class _Held(NamedTuple):
    """The sums, and what a `Fit` is told of their columns."""

    sums: _native.core.Moments
    flat: bool
    feature_names: _Names
    target_names: _Names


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
        # It is replaced whole and never changed, so a failed call leaves no trace and copies may share it.
        self._held: _Held | None = None

    @property
    def n_rows(self) -> int:
        """The rows of positive weight so far."""
        return self._held.sums.rows if self._held else 0

    def update(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take in a chunk of rows, and return this object. A chunk that is refused changes nothing.

        Parameters
        ----------
        X, y, sample_weight
            As for `lstsq`, with the columns of the earlier chunks. A chunk may be empty.
        """
        if is_dask(X):
            from fastls.linear._dask import add_chunks

            return self._absorb(add_chunks(_of_chunk, X, y, sample_weight)._held)
        x = as_table(X, "X", allow_empty=True)
        targets = as_targets(y, x.n_rows)
        weights = as_weights(sample_weight, x.n_rows, allow_all_zero=True)
        _check_columns(self._held, (x.n_columns, targets.n_columns), x.names, targets.names)
        with naming_bad_cells(x, targets):
            sums = _native.core.gather_part(x.data, targets.data, weights)
        return self._absorb(_Held(sums, targets.flat, x.names, targets.names))

    def solve(self, alpha: Any = 0, *, fit_intercept: bool = False) -> Fit:
        """The fit of all rows so far. The moments stay as they are.

        Parameters
        ----------
        alpha : float or array of shape (targets,), default 0
            The ridge penalty, for all targets or for each.
        fit_intercept : bool, default False
        """
        held = self._held
        if held is None or held.sums.rows == 0:
            raise ValueError("there is nothing to fit: no row of positive weight has been seen")
        alpha = as_alpha(alpha, held.sums.targets)
        fit_intercept = as_flag(fit_intercept, "fit_intercept")
        found = _native.core.solve_moments(held.sums, alpha, fit_intercept)
        return Fit(
            found,
            Classical(alpha=alpha, fit_intercept=fit_intercept, known_rank=found["rank"], moments=held.sums),
            flat=held.flat,
            n_rows=held.sums.rows,
            feature_names=held.feature_names,
            target_names=held.target_names,
        )

    def _absorb(self, part: _Held | None) -> Self:
        while True:
            before = self._held
            after = _added(before, part)
            # Adding releases the GIL, so another thread's chunk may have come in meanwhile.
            if self._held is before:
                self._held = after
                return self

    def __add__(self, other: Moments) -> Self:
        if not isinstance(other, Moments):
            return NotImplemented
        return type(self)()._absorb(self._held)._absorb(other._held)

    def __radd__(self, other: int) -> Self:
        # sum() starts from 0.
        return self + Moments() if type(other) is int and other == 0 else NotImplemented

    def __repr__(self) -> str:
        if not self._held:
            return "Moments()"
        sums = self._held.sums
        return f"Moments(n_rows={sums.rows}, features={sums.features}, targets={sums.targets})"

    @classmethod
    def _upgrade(cls, state: State, found: int) -> State:
        if found < 2:
            held = state["_held"]
            state["_held"] = held | {"sums": moments_of_format_1(held["sums"])} if held else None
        return state

    def __getstate__(self) -> State:
        held = self._held
        return super().__getstate__() | {"_held": held and held._asdict() | {"sums": held.sums.state()}}

    def _load(self, state: State) -> State:
        held = state["_held"]
        return state | {"_held": held and _Held(**held | {"sums": _native.core.load_moments(held["sums"])})}


def solve_dask(X: Any, y: Any, alpha: Any, fit_intercept: Any, sample_weight: Any) -> Fit:
    """Fit a Dask collection. The options are checked first, since the pass may take hours."""
    alpha = as_alpha(alpha, np.size(alpha))
    fit_intercept = as_flag(fit_intercept, "fit_intercept")
    return Moments().update(X, y, sample_weight).solve(alpha, fit_intercept=fit_intercept)


def moments_of_fit(fit: Fit) -> Moments:
    """The moments of a fit's rows, to which more can be added."""
    inference, sums, cause = inference_of(fit), None, "wide"
    if isinstance(inference, Classical):
        coef, rss, cause = fit.coef.reshape(len(fit.coef), -1), np.ravel(fit.rss), "ill-conditioned"
        sums = _native.core.reopen_moments(
            inference.moments, coef, rss, inference.alpha, inference.fit_intercept
        )
    if sums is None:
        raise ValueError(
            f"partial_fit cannot go on from this fit: its X was too {cause} for fit to keep exact sums "
            "of the rows. Start from an unfitted estimator, and give the first rows to partial_fit too"
        )
    return Moments()._absorb(_Held(sums, fit.coef.ndim == 1, fit.feature_names, target_names_of(fit)))


def sums_of(moments: Moments) -> _native.core.Moments:
    """For moments that have seen rows."""
    assert moments._held is not None
    return moments._held.sums


def _of_chunk(X: Any, y: Any, sample_weight: Any) -> Moments:
    return Moments().update(X, y, sample_weight)


def _check_columns(held: _Held | None, shape: tuple[int, int], features: _Names, targets: _Names) -> None:
    if held is None:
        return
    k, names = held.sums.targets, held.target_names
    check_features(
        Table("X", None, (0, shape[0]), features), held.sums.features, held.feature_names, "Moments"
    )
    if shape[1] != k:
        raise ValueError(f"y has {shape[1]} target(s), but the earlier rows had {k}")
    if k > 1 and names and targets and names != targets:
        raise ValueError(f"y has the columns {targets!r:.200}, but the earlier rows had {names!r:.200}")


def _added(one: _Held | None, other: _Held | None) -> _Held | None:
    if one is None or other is None:
        return one or other
    _check_columns(one, (other.sums.features, other.sums.targets), other.feature_names, other.target_names)
    return _Held(
        _native.core.add_moments(one.sums, other.sums),
        one.flat,
        one.feature_names or other.feature_names,
        one.target_names or other.target_names,
    )
