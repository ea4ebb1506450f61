"""Turns scikit-learn's parameter grids and scipy's distributions into a space."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastls.tune.space._dimensions import Choice, Dimension, Float, Int, with_distinct_labels
from fastls.tune.space._space import Space

# A non-uniform distribution is replaced by this many quantiles: more than a search has trials.
QUANTILES = 200
# scipy never draws a uniform distribution's bounds, which may be invalid, as C=0 is. A surrogate would.
MARGIN = 1e-6


def as_alternatives(grid: Any, argument: str) -> list[dict[str, Dimension]]:
    """The alternatives of a grid or a list of grids, whose entries may already be dimensions."""
    if isinstance(grid, Space):
        return grid.alternatives
    grids = [grid] if isinstance(grid, Mapping) else grid
    if not isinstance(grids, list | tuple) or not grids or not all(isinstance(g, Mapping) for g in grids):
        raise TypeError(f"{argument} must be a dict or a list of dicts, not {grid!r}")
    found = [{name: _dimension(f"{argument}[{name!r}]", entry) for name, entry in g.items()} for g in grids]
    for (first, one), (second, other) in itertools.permutations(enumerate(found), 2):
        if _may_overlap(one, other):
            for name, dimension in other.items():
                if isinstance(dimension, Choice) and (first < second or isinstance(one[name], Int)):
                    other[name] = with_distinct_labels(dimension, one[name])
    return found


def _may_overlap(one: dict[str, Dimension], other: dict[str, Dimension]) -> bool:
    """Whether some labels could be a configuration of both, which would then be tried only once."""
    if one.keys() != other.keys():
        return False
    pairs = [(one[name], other[name]) for name in one]
    return all(
        set(a.labels) & set(b.labels) for a, b in pairs if isinstance(a, Choice) and isinstance(b, Choice)
    )


def _dimension(where: str, entry: Any) -> Dimension:
    if isinstance(entry, Dimension):
        return entry
    if hasattr(entry, "rvs"):
        return _distribution(entry)
    if isinstance(entry, str | bytes) or not isinstance(entry, Sequence | np.ndarray):
        raise TypeError(
            f"{where} must be a list, a distribution, or a tune.Float, Int or Choice, not {entry!r}; "
            "wrap a single value in a list"
        )
    if getattr(entry, "ndim", 1) != 1 or len(entry) == 0:
        raise ValueError(f"{where} must be a one-dimensional list with at least one value")
    return Choice(entry)


def _distribution(entry: Any) -> Dimension:
    family = getattr(getattr(entry, "dist", None), "name", None)
    if family in ("randint", "uniform", "loguniform", "reciprocal"):
        low, high = map(float, entry.support())
        if family == "randint":
            return Int(low, high)
        if family == "uniform":
            return Float(low + MARGIN * (high - low), high - MARGIN * (high - low))
        # One that has been shifted is not log-uniform between its bounds.
        if low > 0 and math.isclose(entry.median(), math.sqrt(low) * math.sqrt(high)):
            return Float(low, high, log=True)
    if hasattr(entry, "ppf"):
        values = entry.ppf((np.arange(QUANTILES) + 0.5) / QUANTILES)
        counts = hasattr(entry, "pmf") and (values == np.rint(values)).all()
        return Choice(values.astype(np.int64) if counts else values)
    # The same draws every time, so that stored runs of one search meet the next one's space.
    state = np.random.RandomState(0)
    return Choice([entry.rvs(random_state=state) for _ in range(QUANTILES)])
