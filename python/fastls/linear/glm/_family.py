"""A target's distribution and link, and the values that they allow."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls._inputs import check_finite
from fastls.linear.data._sample import Sample, columns_of


class Family(NamedTuple):
    """As in cpp/linear/glm/rows/family.hpp. Poisson and gamma are the Tweedie powers 1 and 2."""

    distribution: str
    link: str
    power: float = 0.0
    classes: int = 1

    @property
    def name(self) -> str:
        if self.distribution != "tweedie":
            return self.distribution.replace("_", " ")
        return {1.0: "Poisson", 2.0: "gamma"}.get(self.power, f"Tweedie (power {self.power:g})")

    @property
    def allows_negatives(self) -> bool:
        return self.distribution == "tweedie" and self.power <= 0


def target_of(sample: Sample, family: Family, name: str = "y") -> NDArray[Any]:
    """The one column of y. A value outside the family's range is an error, unless its row has no weight."""
    if sample.y.n_columns != 1:
        raise ValueError(
            f"y must be one target, but it has {sample.y.n_columns} columns: fit a model for each"
        )
    [y] = columns_of(sample.y)
    if not len(y):
        return y
    lowest, highest = y.min(), y.max()
    if not np.isfinite([lowest, highest]).all():
        check_finite(sample.y)
    refused: Callable[[Any], Any]
    if family.distribution == "binomial":
        refused, wanted = lambda y: (y < 0) | (y > 1), "have two values, or be a share from 0 to 1"
    elif family.power >= 2:
        refused, wanted = lambda y: y <= 0, "be above 0"
    else:
        refused, wanted = lambda y: (y < 0) & (not family.allows_negatives), "not be negative"
    if refused(lowest) or refused(highest):
        rows = np.flatnonzero(refused(y) if sample.weights is None else refused(y) & (sample.weights > 0))
        if len(rows):
            hint = ". A Tweedie power between 1 and 2 allows zeros" * bool(y[rows[0]] == 0)
            raise ValueError(
                f"the target of a {family.name} model must {wanted}, but {name} is {y[rows[0]]:g} at row "
                f"{sample.position(rows[0])}{hint}"
            )
    return y


def weighted_total(y: NDArray[Any], weights: NDArray[Any] | None) -> NDArray[np.float64]:
    """The sum of the weights, and that of y under them."""
    if weights is None:
        return np.array([len(y), y.sum(dtype=np.float64)])
    return np.array([weights.sum(dtype=np.float64), np.einsum("i,i", y, weights, dtype=np.float64)])


def checked_mean(totals: NDArray[np.float64], family: Family, name: str = "y") -> NDArray[np.float64]:
    """The mean of y, from which a fit starts, out of `weighted_total`."""
    mean: NDArray[np.float64] = totals[1:] / totals[0]
    if not np.isfinite(mean[0]):
        raise ValueError(
            f"the sum of {name} overflows float64: bring it and the weights to less extreme units"
        )
    if family.distribution == "binomial" and not 0 < mean[0] < 1:
        raise ValueError(f"{name} has only one class, {mean[0]:g}, so there is nothing to tell apart")
    if mean[0] <= 0 and (family.power, family.link, family.distribution) != (0, "identity", "tweedie"):
        cause = "has a mean of at most 0" if family.allows_negatives else "is 0 in every row"
        raise ValueError(f"{name} {cause}, and the means of a {family.name} model are positive")
    return mean


def refuse_start(sample: Sample) -> ValueError:
    """Say why a kernel raised `NotFinite`."""
    check_finite(sample.x, sample.y)
    return ValueError(
        "the fit has no finite start: bring the columns and offsets to less extreme units or, under an "
        "identity or inverse link, fit an intercept"
    )
