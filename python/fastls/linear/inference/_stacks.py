"""The inference of many fits at once: along a path of alphas, or on separate groups or windows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls._inputs import Doubles
from fastls._stored import State, damaged, require_shapes
from fastls.linear.inference._base import Inference, StandardErrors, positive_or_nan
from fastls.linear.inference._kinds import Precomputed


@dataclass(eq=False)
class PathStack:
    """Fits to the same rows, which share one inference but for their alphas.

    coef is fits × features × targets, and rss is fits × targets.
    """

    shared: Inference
    alphas: Doubles
    coef: Doubles
    rss: Doubles

    @property
    def n_rows(self) -> NDArray[np.int64]:
        return np.full(len(self.alphas), self.shared.n_rows)

    def at(self, i: int) -> Inference:
        return self.shared.along_path(float(self.alphas[i]), self.coef[i], self.rss[i].copy())

    def sliced(self, part: slice) -> PathStack:
        return PathStack(self.shared, self.alphas[part], self.coef[part], self.rss[part])

    def total_squares(self) -> Doubles:
        return self.shared.total_squares()[0]

    def rank(self) -> NDArray[np.int64] | None:
        rank = self._each[0].rank() if self._each else 0
        return None if rank is None else np.full(len(self.alphas), rank)

    def effective_dof(self) -> Doubles | None:
        found: list[Any] = [each.effective_dof() for each in self._each]
        if any(dof is None for dof in found):
            return None
        return np.array([dof if self.shared.dof_by_target() else dof[0] for dof in found])

    def standard_errors(self) -> StandardErrors:
        found = [each.standard_errors() for each in self._each]
        intercept = np.reshape([each.intercept for each in found], self.rss.shape)
        return StandardErrors(
            np.reshape([each.coef for each in found], self.coef.shape),
            intercept if self.shared.fit_intercept else np.zeros_like(intercept),
        )

    def check(self, owner: object, n_fits: int, n_features: int, n_targets: int) -> None:
        self.shared.check(owner, n_features, n_targets)

    def state(self) -> State:
        return {"shared": self.shared.state()}

    @cached_property
    def _each(self) -> list[Inference]:
        return [self.at(i) for i in range(len(self.alphas))]


@dataclass(eq=False)
class SeparateStack:
    """Fits to different rows, for which the kernel has computed every statistic. rss is fits × targets.

    `statistics` has, for each fit: n_rows, rank, effective_dof, total_squares, the errors and
    intercept_errors at a scale of 1 and, without an intercept, spans_constant. If each target kept its own
    rows, all have a last axis over the targets; total_squares always has.
    """

    alpha: float
    fit_intercept: bool
    statistics: dict[str, NDArray[Any]]
    rss: Doubles

    # Only a path has an alpha for each fit.
    alphas = None

    @property
    def n_rows(self) -> NDArray[np.int64]:
        return self.statistics["n_rows"]

    def at(self, i: int) -> Inference:
        found = {name: values[i] for name, values in self.statistics.items()}
        spans = found.get("spans_constant")
        return Precomputed(
            alpha=self.alpha,
            fit_intercept=self.fit_intercept,
            n_rows=_plain(found["n_rows"]),
            known_rank=_plain(found["rank"]),
            rss=self.rss[i].copy(),
            dof=self._by_target(found["effective_dof"], 0).copy(),
            errors=self._by_target(found["errors"], 1).copy(),
            intercept_errors=self._by_target(found["intercept_errors"], 0).copy(),
            squares=found["total_squares"].copy(),
            squares_centred=self.fit_intercept or (spans is not None and _plain(spans == 1)),
        )

    def sliced(self, part: slice) -> SeparateStack:
        statistics = {name: values[part] for name, values in self.statistics.items()}
        return replace(self, statistics=statistics, rss=self.rss[part])

    def total_squares(self) -> Doubles:
        return self.statistics["total_squares"]

    def rank(self) -> NDArray[np.int64]:
        return self.statistics["rank"]

    def effective_dof(self) -> Doubles:
        return self.statistics["effective_dof"]

    def standard_errors(self) -> StandardErrors:
        found = self.statistics
        dof = positive_or_nan(found["n_rows"] - self.fit_intercept - found["effective_dof"])
        scale = np.sqrt(self.rss / self._by_target(dof, 1))
        intercept = self._by_target(found["intercept_errors"], 1)
        return StandardErrors(
            self._by_target(found["errors"], 2) * scale[:, None, :],
            intercept * scale if self.fit_intercept else intercept.copy(),
        )

    def check(self, owner: object, n_fits: int, n_features: int, n_targets: int) -> None:
        found = dict(self.statistics)
        for values in found.values():
            if values.dtype.kind not in "biuf":
                raise damaged(owner, f"an array holds {values.dtype}, where real numbers belong")
        own = (n_targets,) * (found["n_rows"].ndim > 1)
        require_shapes(owner, (n_fits, n_features, *own), errors=found.pop("errors"))
        require_shapes(owner, (n_fits, n_targets), total_squares=found.pop("total_squares"))
        require_shapes(owner, (n_fits, *own), **found)

    def state(self) -> State:
        return {"alpha": self.alpha, "fit_intercept": self.fit_intercept, "statistics": self.statistics}

    def _by_target(self, values: Any, axes: int) -> NDArray[Any]:
        """A view with a last axis over the targets, after `axes` other axes."""
        each = values if values.ndim > axes else values[..., None]
        return np.broadcast_to(each, (*values.shape[:axes], self.rss.shape[1]))


def _plain(value: Any) -> Any:
    """A Python scalar, or a copy if there is one for each target."""
    return value.copy() if np.ndim(value) else value.item()
