"""The penalties of a lasso or an elastic net, as scikit-learn takes them."""

from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from fastls._inputs import Doubles, as_count, as_number
from fastls.linear.penalised._problem import NetProblem
from fastls.linear.selection._path import as_alphas

_COUNT, _MOST = 100, 10**6


def as_l1_ratio(value: Any) -> float:
    if (ratio := as_number(value, "l1_ratio")) > 1:
        raise ValueError(f"l1_ratio must lie between 0 and 1, not {ratio:g}")
    return ratio


class Grid(NamedTuple):
    """The `given` alphas, or `count` from the least that keeps no feature down to `eps` times that."""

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
        largest = problem.origin.l1 / l1_ratio
        if largest == 0:
            return np.full(self.count, np.finfo(np.float64).resolution)
        if not 0 < largest * self.eps < np.inf:
            raise ValueError("the alphas do not fit in float64: bring X and y to less extreme units")
        return np.geomspace(largest, largest * self.eps, self.count)
