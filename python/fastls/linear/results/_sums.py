"""The moments of moments.hpp, as Python sees them. Symbols and units are those of that header."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastls.linear.results._fit import Doubles


class Sums(NamedTuple):
    """The tuple that the compiled module takes and returns."""

    sums: Doubles
    shift: Doubles
    scale: Doubles
    epsilon: Doubles
    weight_scale: float
    rows: int
    exact: bool

    @property
    def features(self) -> int:
        return len(self.epsilon)

    @property
    def weight(self) -> float:
        return float(self.sums[self.features, self.features, 0])

    def totals(self) -> Doubles:
        """Σ w z, for each column."""
        p = self.features
        return np.concatenate([self.sums[:p, p, 0], self.sums[p, p:, 0]])

    def origin(self, centred: bool) -> Doubles:
        """The means or the caller's zero, in z."""
        return self.totals() / self.weight if centred else -self.shift * self.scale

    def squares(self, centred: bool) -> Doubles:
        """Σ w (z − origin)², for each column."""
        p, origin = self.features, self.origin(centred)
        diagonal = np.concatenate([self.sums[: p + 1, :, 0].diagonal(), self.sums[p + 1, p + 1 :, 0]])
        return np.maximum(diagonal - origin * (2 * self.totals() - self.weight * origin), 0)

    def caller_squares(self, centred: bool) -> Doubles:
        """The same in the caller's units."""
        with np.errstate(over="ignore"):
            return self.squares(centred) / self.scale / self.scale / self.weight_scale

    def cross(self, centred: bool) -> Doubles:
        """Σ w (z − origin)(z − origin)ᵀ, features × targets."""
        p, totals, origin = self.features, self.totals(), self.origin(centred)
        cross = self.sums[:p, p + 1 :, 0] - origin[:p, None] * totals[p + 1 :]
        if not centred:
            cross -= (totals - self.weight * origin)[:p, None] * origin[p + 1 :]
        return cross

    def with_targets(self, count: int) -> Self:
        """Without the targets after the first `count`."""
        m = self.features + 1 + count
        return self._replace(sums=self.sums[:, :m].copy(), shift=self.shift[:m], scale=self.scale[:m])

    def with_features(self, kept: NDArray[np.bool_]) -> Self:
        """As if the other features were zero."""
        columns = np.append(kept, np.ones(len(self.shift) - self.features, dtype=bool))
        mask = np.append(kept, [True, True])[:, None] & columns
        return self._replace(sums=self.sums * mask[..., None], shift=self.shift * columns)

    def minus(self, part: Doubles, rows: int) -> Self:
        """Without some rows, whose sums in the same frame are `part`. It overwrites `part`."""
        if not self.exact:
            return self._replace(sums=np.subtract(self.sums, part, out=part), rows=self.rows - rows)
        high, low = _two_sum(self.sums[..., 0], -part[..., 0])
        part[..., 0], part[..., 1] = _two_sum(high, low + (self.sums[..., 1] - part[..., 1]))
        return self._replace(sums=part, rows=self.rows - rows)


def _two_sum(a: Doubles, b: Doubles) -> tuple[Doubles, Doubles]:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)
