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
from fastls.factorization.ranking._events import Matrix, product
from fastls.factorization.ranking._scores import Table
from fastls.factorization.serving._change import Change
from fastls.factorization.serving._lists import Codes, Floats, Lists, Rows

# For each cell of the inverse, if it takes float64 and is then copied to float32.
MOST_BYTES = 12

# Up to this condition number, float32 gives scores about four digits.
_SINGLE_CONDITION = 1e4
# Past this one, float64 gives the dual form no more, so alpha is raised to keep within it.
_LARGEST_CONDITION = 1e10
# Here alpha has long ceased to change any list, and scores are still far above the biases that break ties.
_LARGEST_ALPHA = 1e6
# The neighbours of so many users take about a second, and 64 MB.
_MOST_CACHED = 4096
# Weights past this would overflow when they are multiplied and summed in float32.
_LARGEST_NORM = 1e12


class Primal(NamedTuple):
    """`coefficients[i, j]` is that of item i for item j, and `pivots` the diagonal of αP."""

    coefficients: Floats
    pivots: Floats
    alpha: float

    def well_shaped(self, n_users: int, n_items: int) -> bool:
        return (self.coefficients.shape, self.pivots.shape) == ((n_items, n_items), (n_items,))

    def scores(self, users: Codes | None, histories: Lists) -> Table:
        return Table(_native.core.multiply_dense(*histories, self.coefficients), np.ones_like(self.pivots))

    def without_users(self, change: Change, users: Rows) -> "Primal":
        return self


class Dual(NamedTuple):
    """K⁻¹, the diagonal of αP, and X as it was when K was formed.

    A user is `current` until they have new events. `neighbours` is empty, or has x·XᵀK⁻¹ for each one's
    decayed history x, which then stands for their row of X.
    """

    inverse: NDArray[Any]
    pivots: Floats
    alpha: float
    current: NDArray[np.bool_]
    by_item: Lists
    by_user: Lists
    neighbours: NDArray[Any]

    def well_shaped(self, n_users: int, n_items: int) -> bool:
        square = self.current.ndim == 1 and self.inverse.shape == 2 * self.current.shape != (0, 0)
        fitting = self.pivots.shape == self.by_item.starts.shape == (n_items,)
        fitting &= self.neighbours.shape in ((0, 0), self.inverse.shape)
        return square and fitting and self.current.dtype == bool

    def scores(self, users: Codes | None, histories: Lists) -> Table:
        """A history x scores (x·XᵀK⁻¹X − x·(1 − pivots)) / pivots."""
        neighbours = self._neighbours(histories, users)
        if len(neighbours) == 1:
            table = _native.core.combine_rows(*self.by_user, neighbours[0], len(self.pivots))
        else:
            table = _native.core.multiply_dense(*self.by_item, np.ascontiguousarray(neighbours.T)).T
        owners, items, weights = histories.entries()
        table[owners, items] -= weights * (1 - self.pivots[items].astype(table.dtype))
        return Table(table.astype(np.float32, copy=False), np.reciprocal(self.pivots))

    def with_decayed(self, histories: Lists) -> "Dual":
        """Saves each list a product with the inverse, unless that would take long here."""
        return (
            self._replace(neighbours=self._neighbours(histories, None))
            if len(self.inverse) <= _MOST_CACHED
            else self
        )

    def without_users(self, change: Change, users: Rows) -> "Dual":
        """Once the histories of these users have changed."""
        changed = users[users < len(self.current)]
        return self._replace(current=change.written("current users", self.current, changed, False))

    def _neighbours(self, histories: Lists, users: Codes | None) -> NDArray[Any]:
        """x·XᵀK⁻¹ for each history x. For row u of X, that is row u of I − αK⁻¹."""
        size = len(self.inverse)
        found = np.empty((len(histories.starts), size), self.inverse.dtype)
        rest: NDArray[np.bool_] | slice = slice(None)
        if users is not None:
            current = (users < size) & self.current.take(users, mode="clip")
            if len(self.neighbours):
                found[current] = self.neighbours[users[current]]
            else:
                found[current] = -self.alpha * self.inverse[users[current]]
                found[current, users[current]] += 1
            if current.all():
                return found
            rest = ~current
        overlaps = product(histories.chosen(rest), self.by_item, size, found.dtype == np.float64)
        found[rest] = _native.core.multiply_matrices(overlaps, self.inverse)
        return found


def require_room(shape: tuple[int, int], bytes_each: float = 4) -> None:
    purpose = f"method='ease' on {shape[0]:,} users and {shape[1]:,} items (method='als' needs far less)"
    _native.core.require_memory(bytes_each * min(shape) ** 2, purpose)


def require_range(norm: float) -> None:
    if not 1 / _LARGEST_NORM < norm < _LARGEST_NORM:
        raise ValueError("the strengths are too large or too small for weighting='linear': use 'log'")


def fit_ease(matrix: Matrix, alpha: float) -> Primal | Dual:
    norm = matrix.norm()
    require_range(norm)
    alpha = min(max(alpha, norm**2 / _LARGEST_CONDITION), norm**2 * _LARGEST_ALPHA)
    (n_users, n_items), in_double = matrix.shape, norm**2 > _SINGLE_CONDITION * alpha
    require_room(matrix.shape, MOST_BYTES if in_double else 4)
    if n_items <= n_users:
        inverse = penalised_inverse(matrix.by_item, matrix.by_user, alpha, in_double)
        diagonal = inverse.diagonal().copy()
        inverse /= -diagonal
        np.fill_diagonal(inverse, 0)
        return Primal(inverse.astype(np.float32, copy=False), (alpha * diagonal).astype(np.float32), alpha)
    inverse = penalised_inverse(matrix.by_user, matrix.by_item, alpha, in_double)
    pivots = 1 - _native.core.quadratic_forms(*matrix.by_item, inverse)
    # No pivot is below α / (α + norm²), but rounding could take one to zero.
    pivots = pivots.clip(alpha / (alpha + 2 * norm**2), 1)
    return Dual(
        inverse,
        pivots.astype(np.float32),
        alpha,
        np.ones(n_users, bool),
        matrix.by_item,
        matrix.by_user.packed(),
        np.empty((0, 0)),
    )


def penalised_inverse(rows: Lists, columns: Lists, alpha: float, in_double: bool) -> NDArray[Any]:
    """(AAᵀ + αI)⁻¹, for the matrix A that has these rows and columns."""
    size, done = len(rows.starts), 0
    with Progress("solving", size, "row") as progress:
        gram = _native.core.multiply_lists(*rows, *columns, size, True, in_double)
        np.fill_diagonal(gram, gram.diagonal() + alpha)
        while done < size:
            before, done = done, _native.core.invert_step(gram, done)
            progress.advance(done - before)
    return gram
