"""Sparse ridge fits that iterate first, and form their Gram matrix only if it is asked for."""

import copy
from functools import cached_property
from typing import Any

from fastls import _native
from fastls._inputs import Doubles
from fastls.linear.data._sample import Sample
from fastls.linear.inference._base import Inference
from fastls.linear.inference._kinds import Classical
from fastls.linear.solving._solution import Solution


class _Deferred(Classical):
    """Holds a copy of the sparse rows, far smaller than their Gram matrix. It pickles as `Classical`."""

    def __init__(self, rows: tuple[Any, Any, Any], **fields: Any) -> None:
        Inference.__init__(self, **fields)
        self._rows = copy.deepcopy(rows)

    @cached_property
    def moments(self) -> _native.core.Moments:  # type: ignore[override]
        moments = _native.core.fit(*self._rows, self.alpha, self.fit_intercept)["moments"]
        assert moments is not None
        return moments


def iterate_first(
    sample: Sample, alpha: float | Doubles, fit_intercept: bool
) -> tuple[Solution, Classical] | None:
    """None unless iterating is quicker than the direct fit, and as accurate."""
    found = sample.x.sparse and _native.core.fit_if_iterating_is_quicker(*sample.data, alpha, fit_intercept)
    if not found:
        return None
    inference = _Deferred(
        sample.data, alpha=alpha, fit_intercept=fit_intercept, n_rows=found["rows"], rss=found["rss"]
    )
    return Solution.of_rows(found, alpha, fit_intercept, sample.layout), inference
