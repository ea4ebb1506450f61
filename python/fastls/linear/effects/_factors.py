"""The absorbed factors of a sample: what the kernels take of them, and how many effects they identify."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import combinations, permutations
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs import Doubles
from fastls._inputs.keys._factors import Factor
from fastls.linear.data._sample import Sample, columns_of
from fastls.linear.effects._effects import Effects, LevelSlopes

# For each absorbed factor: whether its levels have constants, and the columns of extras["slopes"] on which
# they have slopes. Empty means constants alone.
Slopes: TypeAlias = Sequence[tuple[bool, tuple[int, ...]]]
# So many rows nearly always show that a variable varies within the levels of a factor.
_FIRST_ROWS = 4096


class AbsorbedFactor(NamedTuple):
    """`variables` has the columns of its slopes, by their index in extras["slopes"]."""

    factor: Factor
    constant: bool
    variables: dict[int, NDArray[Any]]

    @property
    def data(self) -> _native.core.Factor:
        """What a kernel takes."""
        return *self.factor.data, list(self.variables.values()), self.constant


def absorbed_factors(sample: Sample, slopes: Slopes = ()) -> list[AbsorbedFactor]:
    factors = sample.keys["absorb"]
    variables = columns_of(sample.extras["slopes"]) if "slopes" in sample.extras else []
    return [
        AbsorbedFactor(factor, constant, {j: variables[j] for j in columns})
        for factor, (constant, columns) in zip(factors, slopes or [(True, ())] * len(factors), strict=True)
    ]


def count_levels(factor: Factor, weights: Doubles | None) -> int:
    """The number of levels that have a row of positive weight."""
    return _native.core.connected_groups(factor.data, factor.data, weights)[0]


class WeightedFactors:
    """Absorbed factors under some weights. `levels` is what `Absorber.set_weights` returned for those."""

    def __init__(
        self, factors: list[AbsorbedFactor], weights: Doubles | None, levels: list[tuple[Doubles, Doubles]]
    ) -> None:
        self.factors, self.weights = factors, weights
        self.squares, self.bases = zip(*levels, strict=True)
        self._groups: dict[tuple[int, int], tuple[int, NDArray[np.int32], NDArray[np.int32]]] = {}
        for f, g in combinations(range(len(factors)), 2):
            count, first, second = _native.core.connected_groups(
                factors[f].factor.data, factors[g].factor.data, weights
            )
            self._groups[f, g], self._groups[g, f] = (count, first, second), (count, second, first)
        self.dof = self._rank()

    def _rank(self) -> int:
        """How many effects are identified: exact for two factors without slopes, and otherwise a bound."""
        chosen = range(len(self.factors))
        rank = self._constants(chosen)
        rank += sum(int(np.count_nonzero(self.squares[f][:, self.factors[f].constant :])) for f in chosen)
        repeated: dict[tuple[int, int], int] = {}
        for f, g in permutations(chosen, 2):
            for j in self.factors[f].variables:
                repeated[f, j] = max(repeated.get((f, j), 0), self._shared_slopes(f, g, j))
        return rank - sum(repeated.values())

    def _constants(self, chosen: Iterable[int]) -> int:
        """How many of these factors' constants are identified.

        Two factors share one in each connected group. Among more, the pairs of any spanning tree share
        independent ones, so the tree with the most groups gives the least bound.
        """
        waiting = [f for f in chosen if self.factors[f].constant]
        count = sum(int(np.count_nonzero(self.squares[f][:, 0])) for f in waiting)
        tree = [waiting.pop()] if waiting else []
        while waiting:
            shared, joining = max((self._groups[f, g][0], g) for f in tree for g in waiting)
            count -= shared
            tree.append(joining)
            waiting.remove(joining)
        return count

    def _shared_slopes(self, f: int, g: int, j: int) -> int:
        """In how many connected groups factor g can already fit variable j, on which f has slopes."""
        count, own_groups, other_groups = self._groups[f, g]
        groups, other = np.unique(own_groups[self._has_slope(f, j)]), self.factors[g]
        if j in other.variables and self._has_slope(g, j).any():
            return len(np.intersect1d(groups, other_groups[self._has_slope(g, j)])) if g < f else 0
        if not other.constant:
            return 0
        one_value = np.empty(len(other_groups))
        for rows in (slice(_FIRST_ROWS), slice(None)):
            counted: Any = slice(None) if self.weights is None else self.weights[rows] > 0
            codes, values = other.factor.codes[rows][counted], self.factors[f].variables[j][rows][counted]
            one_value[codes] = values
            varies = np.bincount(other_groups[codes[one_value[codes] != values]], minlength=count) > 0
            groups = groups[~varies[groups]]
            if not len(groups):
                break
        return len(groups)

    def _has_slope(self, f: int, j: int) -> NDArray[np.bool_]:
        own = self.factors[f]
        identified: NDArray[np.bool_] = self.squares[f][:, own.constant + list(own.variables).index(j)] > 0
        return identified

    def count_levels(self, way: Factor) -> int:
        """`count_levels`, without a pass over the rows if `way` is one of these factors."""
        own = [f for f, each in enumerate(self.factors) if each.factor.codes is way.codes and each.constant]
        return int(np.count_nonzero(self.seen(own[0]))) if own else count_levels(way, self.weights)

    def nested_in(self, clusters: list[Factor]) -> list[int]:
        """The factors whose every level lies within a cluster of some one way."""
        return [
            f
            for f, each in enumerate(self.factors)
            if any(self._is_nested(each.factor, way) for way in clusters)
        ]

    def _is_nested(self, factor: Factor, way: Factor) -> bool:
        """Whether each level of `factor` lies within one cluster, so that no level connects two."""
        for rows in () if factor.codes is way.codes else (slice(_FIRST_ROWS), slice(None)):
            weights, part = None if self.weights is None else self.weights[rows], way.take(rows)
            if _native.core.connected_groups(factor.take(rows).data, part.data, weights)[0] < count_levels(
                part, weights
            ):
                return False
        return True

    def dof_beyond(self, nested: list[int]) -> int:
        """The effects that count as parameters for clustered errors, as in fixest: nested constants count as
        one.
        """
        return self.dof - max(self._constants(nested) - 1, 0)

    def leverages(self) -> Doubles:
        """Of a single factor, for each row: its leverage by the effects alone, over its weight."""
        [(factor, constant, variables)] = self.factors
        rows = np.column_stack([np.ones(len(factor.codes))] * constant + list(variables.values()))
        terms = np.einsum("isk,ik->is", self.bases[0][factor.codes], rows)
        inverses = 1 / np.where(self.squares[0] > 0, self.squares[0], np.inf)
        leverages: Doubles = np.einsum("is,is->i", terms * terms, inverses[factor.codes])
        return leverages

    def seen(self, f: int) -> NDArray[np.bool_]:
        """Which levels of a factor have a row that counts."""
        factor, constant, _ = self.factors[f]
        if constant:
            return np.asarray(self.squares[f][:, 0] > 0)
        return np.bincount(factor.codes, self.weights, len(factor.labels)) > 0

    def effects(
        self, values: list[Doubles], squares: Doubles, count: int, variable_names: Sequence[str]
    ) -> tuple[Effects, Doubles]:
        """The centred effects of the first `count` factors, and the intercept that centring leaves.

        `values` has levels x parameters x targets for each factor.
        """
        seen = [self.seen(f) for f in range(count)]
        intercept, constants, slopes = np.zeros(len(squares)), [], {}
        for f, (_, constant, variables) in enumerate(self.factors):
            own, weights = values[f][:, 0] * constant, self.squares[f][:, 0]
            mean = np.einsum("l,lt->t", weights / weights.sum(), own) if constant else 0
            intercept += mean
            if f < count:
                constants.append(own[seen[f]] - mean)
            if variables:
                dependent = (self.bases[f] * (self.squares[f] == 0)[..., None])[seen[f], constant:]
                slopes[f] = LevelSlopes(
                    names=tuple(variable_names[j] for j in variables),
                    columns=tuple(variables),
                    constant=constant,
                    values=values[f][seen[f], constant:],
                    dependent=np.pad(dependent, [(0, 0), (0, 0), (1 - constant, 0)]),
                )
        groups = {
            (f, g): (first[seen[f]], second[seen[g]])
            for (f, g), (groups, first, second) in self._groups.items()
            if f < g and groups > 1 and self.factors[f].constant and self.factors[g].constant
        }
        named = [each.factor for each in self.factors[:count]]
        labels = [factor.labels[each] for factor, each in zip(named, seen, strict=True)]
        return Effects(
            tuple(each.name for each in named), labels, constants, squares, groups, slopes
        ), intercept
