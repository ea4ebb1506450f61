"""The penalties of a lasso or an elastic net, as scikit-learn takes them."""

import math
from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from fastls._inputs import Doubles, as_count, as_number
from fastls.linear.penalised._problem import NetProblem, OnMoments
from fastls.linear.selection._path import as_alphas
from fastls.linear.selection._validation import Curve

_COUNT, _MOST, _EPS = 100, 10**6, 1e-3
# An open grid goes on a decade at a time, for at most this many. Without a Gram matrix it takes only as many
# alphas at a time as an iteration can solve together.
_MOST_DECADES, _BLOCK = 24, 8
# It goes on while the error falls by this share for each factor of e in alpha, until the fit is this close.
_LEAST_FALL, _PERFECT = 1e-5, 1e-12
# A column may still matter if it could explain this share of the error, and this many rows' worth of it.
_LEAST_GAIN, _NOISE_ROWS = 1e-3, 10
# Without a Gram matrix small alphas are costly, so an error this far above the best ends the search.
_RISEN = 1.1


def as_l1_ratio(value: Any) -> float:
    if (ratio := as_number(value, "l1_ratio")) > 1:
        raise ValueError(f"l1_ratio must lie between 0 and 1, not {ratio:g}")
    return ratio


class Grid(NamedTuple):
    """The `given` alphas, or `count` from the least that keeps no feature down to `eps` times that.

    A grid with the default `eps` is open: a cross-validation may extend it.
    """

    given: Doubles | None
    count: int  # type: ignore[assignment]
    eps: float

    @classmethod
    def checked(cls, alphas: Any, eps: Any, l1_ratios: list[float]) -> Self:
        eps = as_number(eps, "eps", positive=True)
        if alphas is not None and not isinstance(alphas, Integral):
            given = as_alphas(alphas)
            return cls(given, len(given), eps)
        if not all(l1_ratios):
            raise ValueError("with l1_ratio=0 no alpha sets all coefficients to zero: give a list of alphas")
        return cls(None, _COUNT if alphas is None else as_count(alphas, "alphas", maximum=_MOST), eps)

    def stand_in(self) -> Any:
        """Enough to tell, before the rows are read, whether the alphas are zero."""
        return 1.0 if self.given is None else self.given

    def alphas(self, problem: NetProblem, l1_ratio: float) -> Doubles:
        if self.given is not None:
            return self.given
        largest, eps = problem.origin.l1 / l1_ratio, self.eps
        if largest == 0:
            return np.full(self.count, np.finfo(np.float64).resolution)
        if not 0 < largest * eps < np.inf:
            raise ValueError("the alphas do not fit in float64: bring X and y to less extreme units")
        return np.geomspace(largest, largest * eps, self.count)

    def search(
        self, whole: NetProblem, l1_ratios: list[float], validate: Callable[[Doubles], Curve]
    ) -> Curve:
        """The curve of this grid, with a column for each l1_ratio. An extension is kept only if it helps."""
        kept = curve = validate(
            np.transpose([np.sort(self.alphas(whole, ratio))[::-1] for ratio in l1_ratios])
        )
        if self.given is not None or self.eps != _EPS or self.count == 1 or whole.origin.l1 == 0:
            return curve
        in_decade = math.ceil((self.count - 1) / 3)
        block = in_decade if isinstance(whole, OnMoments) else min(in_decade, _BLOCK)
        factors = _EPS ** (np.arange(1, block + 1) / (self.count - 1))
        for _ in range(_MOST_DECADES * in_decade // block):
            if not _may_improve(curve, whole, np.array(l1_ratios)):
                break
            curve = curve.joined(validate(factors[:, None] * curve.candidates[-1]))
            kept = curve if curve.mean.max() > kept.mean.max() else kept
        return kept


def _may_improve(curve: Curve, whole: NetProblem, l1_ratios: Doubles) -> bool:
    """Whether an alpha below the grid's end could predict better."""
    errors, (before, last) = -curve.mean, curve.candidates[-2:]
    best = errors.min()
    if best <= _PERFECT * errors[0].max():
        return False
    falling = errors[-2] - errors[-1] > _LEAST_FALL * best * np.log(before / last)
    if (falling & (errors[-1] == best)).any():
        return True
    if errors[-1].min() > _RISEN * best and not isinstance(whole, OnMoments):
        return False
    # The curve is flat until a column of small units enters. One that is still out has a covariance of at
    # most alpha · l1_ratio with the residuals, so it could explain the square of that over its variance.
    least_gain = best * max(_LEAST_GAIN, _NOISE_ROWS / whole.n_rows)
    return bool((last * l1_ratios).max() > math.sqrt(least_gain) * math.sqrt(whole.origin.least_variance))
