"""EASE (Steck, 2019): the ridge regression of each item's column of X on all the others.

With P = (XᵀX + αI)⁻¹, the coefficient of item i for item j is −P_ij / P_jj, so one inverse gives them all.
With fewer users than items, αP = I − XᵀK⁻¹X for K = XXᵀ + αI, and only K is inverted. The partial correlation
of two items is −P_ij / √(P_ii·P_jj).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._output._progress import Progress
from fastls.factorization.ranking._events import Events, Matrix
from fastls.factorization.serving._change import Change
from fastls.factorization.serving._lists import Codes, Floats, Lists, Offsets, Rows
from fastls.factorization.serving._top_n import Ranked, Request, as_cosines, by_table, in_parts

# For each cell of the inverse, if it takes float64 and is then copied to float32.
MOST_BYTES = 12

# Up to this condition number, float32 gives scores about four digits.
_SINGLE_CONDITION = 1e4
# Past this one, float64 gives the dual form no more, so alpha is raised to keep within it.
_LARGEST_CONDITION = 1e10
# Here alpha has long ceased to change any list, and scores are still far above the biases that break ties.
_LARGEST_ALPHA = 1e6
# Weights past this would overflow when they are multiplied and summed in float32.
_LARGEST_NORM = 1e12


class Primal(NamedTuple):
    """`coefficients[i, j]` is that of item i for item j, and `pivots` the diagonal of αP."""

    coefficients: Floats
    pivots: Floats
    alpha: float

    def well_shaped(self, n_users: int, n_items: int) -> bool:
        return (self.coefficients.shape, self.pivots.shape) == ((n_items, n_items), (n_items,))

    def best(self, users: Codes | None, histories: Lists, biases: Floats, request: Request) -> Ranked:
        return self._ranked(histories, np.ones_like(biases), biases, request)

    def nearest(self, items: Codes, request: Request) -> Ranked:
        return _nearest(self, items, request)

    def updated(
        self, change: Change, events: Events, weighting: str, users: Rows, late: Rows
    ) -> "Primal | Dual":
        return fit_ease(events.matrix(weighting), self.alpha) if len(late) else self

    def _ranked(self, histories: Lists, scales: Floats, biases: Floats, request: Request) -> Ranked:
        def rank(queries: slice, part: Request) -> Ranked:
            table = _native.core.multiply_dense(*histories.chosen(queries), self.coefficients)
            return by_table(table, scales, biases, part)

        return in_parts(rank, len(biases), request)


class Dual(NamedTuple):
    """K⁻¹, the diagonal of αP, and the columns of X as they were when K was formed.

    A user is `current` while their history is still their row of X.
    """

    inverse: NDArray[Any]
    pivots: Floats
    alpha: float
    current: NDArray[np.bool_]
    starts: Offsets
    ends: Offsets
    users: Codes
    weights: Floats

    def well_shaped(self, n_users: int, n_items: int) -> bool:
        square = self.current.ndim == 1 and self.inverse.shape == 2 * self.current.shape != (0, 0)
        return square and self.current.dtype == bool and self.pivots.shape == self.starts.shape == (n_items,)

    def best(self, users: Codes | None, histories: Lists, biases: Floats, request: Request) -> Ranked:
        return self._ranked(histories, np.ones_like(biases), biases, request, users)

    def nearest(self, items: Codes, request: Request) -> Ranked:
        return _nearest(self, items, request)

    def updated(
        self, change: Change, events: Events, weighting: str, users: Rows, late: Rows
    ) -> "Primal | Dual":
        if len(late):
            return fit_ease(events.matrix(weighting), self.alpha)
        changed = users[users < len(self.current)]
        return self._replace(current=change.written("current users", self.current, changed, False))

    @property
    def _by_item(self) -> Lists:
        return Lists(self.starts, self.ends, self.users, self.weights)

    def _neighbours(self, histories: Lists, users: Codes | None) -> NDArray[Any]:
        """x·XᵀK⁻¹ for each history x. For row u of X, that is row u of I − αK⁻¹."""
        size = len(self.inverse)
        found = np.empty((len(histories.starts), size), self.inverse.dtype)
        rest: NDArray[np.bool_] | slice = slice(None)
        if users is not None:
            current = (users < size) & self.current.take(users, mode="clip")
            found[current] = -self.alpha * self.inverse[users[current]]
            found[current, users[current]] += 1
            if current.all():
                return found
            rest = ~current
        overlaps = _native.core.multiply_lists(
            *histories.chosen(rest), *self._by_item, size, False, found.dtype == np.float64
        )
        found[rest] = _native.core.multiply_matrices(overlaps, self.inverse)
        return found

    def _ranked(
        self, histories: Lists, scales: Floats, biases: Floats, request: Request, users: Codes | None = None
    ) -> Ranked:
        """A history x scores (x·XᵀK⁻¹X − x·(1 − pivots)) / pivots."""
        scales = scales / self.pivots

        def rank(queries: slice, part: Request) -> Ranked:
            chosen = histories.chosen(queries)
            neighbours = self._neighbours(chosen, None if users is None else users[queries])
            table = _native.core.multiply_dense(*self._by_item, np.ascontiguousarray(neighbours.T))
            owners, items, weights = chosen.entries()
            table[items, owners] -= weights * (1 - self.pivots[items].astype(table.dtype))
            return by_table(table.astype(np.float32, copy=False), scales, biases, part, transposed=True)

        return in_parts(rank, len(biases), request)


def _nearest(model: Primal | Dual, items: Codes, request: Request) -> Ranked:
    roots = np.sqrt(model.pivots)
    histories = Lists.singles(items)._replace(values=np.reciprocal(roots[items]))
    return as_cosines(model._ranked(histories, roots, np.zeros_like(roots), request))


def require_room(shape: tuple[int, int], bytes_each: float = 4) -> None:
    purpose = f"method='ease' on {shape[0]:,} users and {shape[1]:,} items (method='als' needs far less)"
    _native.core.require_memory(bytes_each * min(shape) ** 2, purpose)


def fit_ease(matrix: Matrix, alpha: float) -> Primal | Dual:
    norm = matrix.norm()
    if not 1 / _LARGEST_NORM < norm < _LARGEST_NORM:
        raise ValueError("the strengths are too large or too small for weighting='linear': use 'log'")
    alpha = min(max(alpha, norm**2 / _LARGEST_CONDITION), norm**2 * _LARGEST_ALPHA)
    (n_users, n_items), in_double = matrix.shape, norm**2 > _SINGLE_CONDITION * alpha
    require_room(matrix.shape, MOST_BYTES if in_double else 4)
    if n_items <= n_users:
        inverse = _penalised_inverse(matrix.by_item, matrix.by_user, alpha, in_double)
        diagonal = inverse.diagonal().copy()
        inverse /= -diagonal
        np.fill_diagonal(inverse, 0)
        return Primal(inverse.astype(np.float32, copy=False), (alpha * diagonal).astype(np.float32), alpha)
    inverse = _penalised_inverse(matrix.by_user, matrix.by_item, alpha, in_double)
    pivots = 1 - _native.core.quadratic_forms(*matrix.by_item, inverse)
    # No pivot is below α / (α + norm²), but rounding could take one to zero.
    pivots = pivots.clip(alpha / (alpha + 2 * norm**2), 1)
    return Dual(inverse, pivots.astype(np.float32), alpha, np.ones(n_users, bool), *matrix.by_item)


def _penalised_inverse(rows: Lists, columns: Lists, alpha: float, in_double: bool) -> NDArray[Any]:
    """(AAᵀ + αI)⁻¹, for the matrix A that has these rows and columns."""
    size, done = len(rows.starts), 0
    with Progress("solving", size, "row") as progress:
        gram = _native.core.multiply_lists(*rows, *columns, size, True, in_double)
        np.fill_diagonal(gram, gram.diagonal() + alpha)
        while done < size:
            before, done = done, _native.core.invert_step(gram, done)
            progress.advance(done - before)
    return gram
