"""Linear fits of rows that arrive in chunks."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from fastls import _native
from fastls._inputs import (
    Header,
    as_alpha,
    as_flag,
    as_table,
    as_targets,
    as_weights,
    is_dask,
    naming_bad_cells,
    with_seen_levels,
)
from fastls._inputs._features import check_header, labels_differ
from fastls._inputs._header import header_of
from fastls._inputs._table import header_of_table
from fastls._stored import State, Stored
from fastls.linear.results._fit import Fit, header_of_fit, inference_of, target_names_of
from fastls.linear.results._inference import Classical, Kept, moments_of_format_1
from fastls.linear.solving._fitting import warn_of_doubt
from fastls.linear.solving._gaps import complete_rows


class _Held(NamedTuple):
    """The sums, with an indicator for every level seen, and the columns of X and y."""

    sums: _native.core.Moments
    flat: bool
    x: Header
    y: Header

    def with_header(self, x: Header) -> _Held:
        """With these levels, of which the new ones have had no row."""
        same = (x.levels, x.reduced) == (self.x.levels, self.x.reduced)
        return self._replace(x=x, sums=self.sums if same else self.sums.with_features(x.sources(self.x)))

    def for_alphas(self, alphas: Any, fit_intercept: bool) -> _Held:
        """Without the reference levels, if no alpha is a penalty."""
        return self if np.any(alphas) else self.with_header(self.x.with_reference_levels(fit_intercept))

    def layout(self) -> dict[str, Any]:
        """The arguments of `Fit` and `Fits` that describe the rows and the columns."""
        return {
            "flat": self.flat,
            "n_rows": self.sums.rows,
            "feature_names": self.x.feature_names() if self.x.levels else self.x.names,
            "target_names": self.y.names,
            "header": self.x if self.x.levels or self.x.labels != self.x.names else None,
        }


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
            As for `lstsq`, with the columns of the earlier chunks. A chunk may be empty, and its
            categorical columns may have other levels.
        """
        if is_dask(X):
            from fastls.linear._dask import add_chunks

            return self._absorb(add_chunks(partial(_of_chunk, False), X, y, sample_weight)._held)
        x = as_table(X, "X", allow_empty=True, categorical=True)
        targets = as_targets(y, x)
        weights = as_weights(sample_weight, x, allow_all_zero=True)
        _check_columns(self._held, header_of_table(x), header_of_table(targets))
        x = with_seen_levels(x, weights)
        with naming_bad_cells(x, targets):
            sums = _native.core.gather_part(x.data, targets.data, weights)
        return self._absorb(_Held(sums, targets.flat, header_of_table(x), header_of_table(targets)))

    def solve(self, alpha: Any = 0, *, fit_intercept: bool = False) -> Fit:
        """The fit of all rows so far. The moments stay as they are.

        Parameters
        ----------
        alpha : float or array of shape (targets,), default 0
            The ridge penalty, for all targets or for each.
        fit_intercept : bool, default False
        """
        held = filled(self)
        alpha, fit_intercept = as_alpha(alpha, held.sums.targets), as_flag(fit_intercept, "fit_intercept")
        held = held.for_alphas(alpha, fit_intercept)
        found = _native.core.solve_moments(held.sums, alpha, fit_intercept)
        warn_of_doubt(held.x, found["doubtful"])
        inference = Classical(
            alpha=alpha, fit_intercept=fit_intercept, known_rank=found["rank"], moments=held.sums
        )
        return Fit(found, inference, **held.layout())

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
            held = state["_held"] or None
            if held:
                sums = moments_of_format_1(held["sums"])
                p = len(sums["epsilon"])
                x, y = (
                    header_of(p, held["feature_names"]),
                    header_of(len(sums["shift"]) - p - 1, held["target_names"]),
                )
                held = {"sums": sums, "flat": held["flat"], "x": vars(x), "y": vars(y)}
            state["_held"] = held
        return state

    def __getstate__(self) -> State:
        held = self._held
        plain = held and {"sums": held.sums.state(), "flat": held.flat, "x": vars(held.x), "y": vars(held.y)}
        return super().__getstate__() | {"_held": plain}

    def _load(self, state: State) -> State:
        if held := state["_held"]:
            sums = _native.core.load_moments(held["sums"])
            held = _Held(sums, held["flat"], Header(**held["x"]), Header(**held["y"]))
        return state | {"_held": held}


def dask_moments(X: Any, y: Any, sample_weight: Any, drop: bool = False) -> Moments:
    from fastls.linear._dask import add_chunks

    return add_chunks(partial(_of_chunk, drop), X, y, sample_weight)


def solve_dask(X: Any, y: Any, alpha: Any, fit_intercept: Any, sample_weight: Any, drop: bool = False) -> Fit:
    """Fit a Dask collection. The options are checked first, since the pass may take hours."""
    alpha = as_alpha(alpha, np.size(alpha))
    fit_intercept = as_flag(fit_intercept, "fit_intercept")
    return dask_moments(X, y, sample_weight, drop).solve(alpha, fit_intercept=fit_intercept)


def moments_of_fit(fit: Fit) -> Moments:
    """The moments of a fit's rows, to which more can be added."""
    inference, sums, cause = inference_of(fit), None, "wide"
    if isinstance(inference, Classical):
        coef, rss, cause = fit.coef.reshape(len(fit.coef), -1), np.ravel(fit.rss), "ill-conditioned"
        sums = _native.core.reopen_moments(
            inference.moments, coef, rss, inference.alpha, inference.fit_intercept
        )
    elif isinstance(inference, Kept):
        sums = inference.moments
    if sums is None:
        raise ValueError(
            f"partial_fit cannot go on from this fit: its X was too {cause} for fit to keep exact sums "
            "of the rows. Start from an unfitted estimator, and give the first rows to partial_fit too"
        )
    x = header_of(len(fit.coef), fit.feature_names, header_of_fit(fit))
    spans = list(x.spans())
    for j in reversed(x.reduced):
        sums = _native.core.with_complement(sums, spans[j].start, len(spans[j]))
    y = header_of(sums.targets, target_names_of(fit))
    return Moments()._absorb(_Held(sums, fit.coef.ndim == 1, replace(x, reduced=()), y))


def filled(moments: Moments) -> _Held:
    held = moments._held
    if held is None or held.sums.rows == 0:
        raise ValueError("there is nothing to fit: no row of positive weight has been seen")
    return held


def _of_chunk(drop: bool, X: Any, y: Any, sample_weight: Any) -> Moments:
    if drop:
        X, y, sample_weight, _ = complete_rows(
            as_table(X, "X", allow_empty=True, categorical=True), y, sample_weight
        )
    return Moments().update(X, y, sample_weight)


def _check_columns(held: _Held | None, x: Header, y: Header) -> None:
    if held is None:
        return
    check_header(x, held.x, "X", "Moments")
    if y.count != held.y.count:
        raise ValueError(f"y has {y.count} target(s), but the earlier rows had {held.y.count}")
    if y.count > 1 and labels_differ(y, held.y):
        raise ValueError(
            f"y has the columns {y.labels!r:.200}, but the earlier rows had {held.y.labels!r:.200}"
        )


def _added(one: _Held | None, other: _Held | None) -> _Held | None:
    if one is None or other is None:
        return one or other
    _check_columns(one, other.x, other.y)
    x = one.x.joined(other.x)
    sums = _native.core.add_moments(one.with_header(x).sums, other.with_header(x).sums)
    return _Held(sums, one.flat, x, one.y.joined(other.y))
