"""Linear fits of rows that arrive in chunks."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np

from fastls import _native
from fastls._inputs._header import header_of
from fastls._inputs._table import header_of_table
from fastls._stored import State, Stored
from fastls.linear._regress import regress
from fastls.linear.data._prepare import prepare
from fastls.linear.data._sample import Sample
from fastls.linear.data._sums import Sums, require_rows
from fastls.linear.inference._kinds import ActiveSet, Classical
from fastls.linear.inference._stored import moments_of_format_1
from fastls.linear.results._fit import Fit, parts_of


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
        self._held: Sums | None = None

    @property
    def n_rows(self) -> int:
        """The rows of positive weight so far."""
        return self._held.moments.rows if self._held else 0

    def update(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take in a chunk of rows, and return this object. A chunk that is refused changes nothing.

        Parameters
        ----------
        X, y, sample_weight
            As for `lstsq`, with the columns of the earlier chunks. A chunk may be empty, and its
            categorical columns may have other levels.
        """
        return self._add(sums_of_chunk(X, y, sample_weight, self._held))

    def solve(self, alpha: Any = 0, *, fit_intercept: bool = False) -> Fit:
        """The fit of all rows so far. The moments stay as they are.

        Parameters
        ----------
        alpha : float or array of shape (targets,), default 0
            The ridge penalty, for all targets or for each.
        fit_intercept : bool, default False
        """
        return regress(require_rows(self._held), alpha, fit_intercept)

    def _add(self, part: Sums | None) -> Self:
        while True:
            before = self._held
            after = before + part if before and part else before or part
            # Adding releases the GIL, so another thread's chunk may have come in meanwhile.
            if self._held is before:
                self._held = after
                return self

    def __add__(self, other: Moments) -> Self:
        if not isinstance(other, Moments):
            return NotImplemented
        return type(self)()._add(self._held)._add(other._held)

    def __radd__(self, other: int) -> Self:
        # sum() starts from 0.
        return self + Moments() if type(other) is int and other == 0 else NotImplemented

    def __repr__(self) -> str:
        if not self._held:
            return "Moments()"
        sums = self._held.moments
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
        return super().__getstate__() | {"_held": self._held and self._held.state()}

    def _load(self, state: State) -> State:
        return state | {"_held": Sums.from_state(state["_held"]) if state["_held"] else None}


def sums_of_chunk(X: Any, y: Any, sample_weight: Any, earlier: Sums | None) -> Sums:
    """The sums of more rows, perhaps none, which must have the columns of the earlier ones."""
    data = prepare(X, y, sample_weight, allow_empty=True)
    if not isinstance(data, Sample):
        return data.reduce(Sums.of)
    if earlier:
        earlier.check_columns(header_of_table(data.x), header_of_table(data.y))
    return Sums.of(data)


def sums_of_fit(fit: Fit) -> Sums:
    """The moments of a fit's rows, to which more can be added."""
    inference, layout, *_ = parts_of(fit)
    sums, cause = None, "wide"
    if isinstance(inference, Classical):
        coef, rss, cause = fit.coef.reshape(len(fit.coef), -1), np.ravel(fit.rss), "ill-conditioned"
        sums = _native.core.reopen_moments(
            inference.moments, coef, rss, inference.alpha, inference.fit_intercept
        )
    elif isinstance(inference, ActiveSet):
        sums = inference.moments
    if sums is None:
        raise ValueError(
            f"partial_fit cannot go on from this fit: its X was too {cause} for fit to keep exact sums "
            "of the rows. Start from an unfitted estimator, and give the first rows to partial_fit too"
        )
    x = header_of(len(fit.coef), fit.feature_names, layout.header)
    spans = list(x.spans())
    for j in reversed(x.reduced):
        sums = _native.core.with_complement(sums, spans[j].start, len(spans[j]))
    y = header_of(sums.targets, layout.target_names)
    return Sums(sums, layout.flat, replace(x, reduced=()), y)
