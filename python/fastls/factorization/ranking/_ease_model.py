"""EASE as a `Model`, with the items that came after it was solved.

Let P = (XᵀX + αI)⁻¹, and let a new item have the column z, with the overlaps g = Xᵀz. Its ridge regression
on the solved items has the coefficients P·g, and P·x = pivots·(x − scores(x)) / α for any x. So the solved
model's own scores give it, from g alone. By the inverse of the bordered matrix, its pivot is
α / (zᵀz + α − gᵀPg), and in a history it adds (g − scores(g))·pivot / α to the scores of the solved items.
The solved items' coefficients for each other stay as they are, and added items have none for each other.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls.factorization.ranking._ease import Dual, Primal, fit_ease, require_range
from fastls.factorization.ranking._events import Events, Matrix, product
from fastls.factorization.ranking._scores import Table
from fastls.factorization.serving._change import Change
from fastls.factorization.serving._lists import Codes, Floats, Lists, Rows
from fastls.factorization.serving._top_n import Ranked, Request, as_cosines, in_slices, parts_of, table_rows

# Once the added items have this share of all pairs, what the shortcut leaves out shows, and EASE is solved
# again. So the cost of solving is spread over many events.
_MOST_ADDED = 0.1


class Ease(NamedTuple):
    """`solved` says which items `form` knows. Each other item has a list of `overlaps`, and its own pivot."""

    form: Primal | Dual
    solved: NDArray[np.bool_]
    pivots: Floats
    overlaps: Lists

    @classmethod
    def of(cls, form: Primal | Dual, solved: NDArray[np.bool_] | None = None) -> "Ease":
        n_items = len(form.pivots)
        return cls(
            form, np.ones(n_items, bool) if solved is None else solved, form.pivots, Lists.empty(n_items)
        )

    @property
    def alpha(self) -> float:
        return self.form.alpha

    @property
    def has_decayed(self) -> bool:
        """Whether the `users` of `scores` stand for their decayed histories."""
        return isinstance(self.form, Dual) and len(self.form.neighbours) > 0

    def with_decayed(self, histories: Lists) -> "Ease":
        return self._replace(form=self.form.with_decayed(histories)) if isinstance(self.form, Dual) else self

    def well_shaped(self, n_users: int, n_items: int) -> bool:
        n_solved, shapes = (
            len(self.form.pivots),
            {self.solved.shape, self.pivots.shape, self.overlaps.starts.shape},
        )
        fitting = shapes == {(n_items,)} and self.solved.dtype == bool and not self.solved[n_solved:].any()
        return fitting and n_solved <= n_items and self.form.well_shaped(n_users, n_solved)

    def batch_size(self, n_items: int) -> int:
        return table_rows(n_items)

    def scores(self, users: Codes | None, histories: Lists) -> Table:
        if self.solved.all():
            return self.form.scores(users, histories)
        n_solved, histories = len(self.form.pivots), histories.packed()
        known = histories.where(self.solved[histories.others])
        table = np.zeros((len(self.pivots), len(histories.starts)), np.float32)
        table[:n_solved] = self.form.scores(users, known).dense().T
        if len(added := np.flatnonzero(self.overlaps.lengths)):
            solutions = np.ascontiguousarray(self._times_inverse(known, table[:n_solved].T).T)
            owners = np.flatnonzero(histories.lengths > known.lengths)
            extra = histories.where(~self.solved[histories.others]).packed(owners)
            extra = extra._replace(values=extra.values * self.pivots[extra.others] / np.float32(self.alpha))
            if len(owners):
                shifts = product(extra, self.overlaps, n_solved)
                table[:n_solved, owners] += (
                    shifts - self.form.scores(None, Lists.of_dense(shifts)).dense()
                ).T
            table[added] = _native.core.multiply_dense(*self.overlaps.chosen(added), solutions)
        return Table(table.T, np.ones_like(self.pivots))

    def contributions(self, history: Lists, item: int) -> Floats:
        # The coefficient of k for j is that of j for k, times pivot k over pivot j.
        reverse = self.scores(None, Lists.singles(np.array([item], np.int32))).dense()[0, history.others]
        return np.asarray(history.values * reverse * self.pivots[history.others] / self.pivots[item])

    def nearest(self, items: Codes, request: Request) -> Ranked:
        """By partial correlation."""
        roots = np.sqrt(self.pivots)
        histories = Lists.singles(items)._replace(values=np.reciprocal(roots[items]))

        def rank(queries: slice, part: Request) -> Ranked:
            values, scales = self.scores(None, histories.chosen(queries))
            return Table(values, scales * roots).best(np.zeros_like(roots), part)

        return as_cosines(in_slices(rank, table_rows(len(roots)), request))

    def updated(self, change: Change, events: Events, weighting: str, users: Rows, late: Rows) -> "Ease":
        count = events.n_items - len(self.pivots)
        model = Ease(
            self.form.without_users(change, users),
            change.extended("solved items", self.solved, count, False),
            change.extended("pivots", self.pivots, count, 1),
            change.with_empty_lists("overlaps", self.overlaps, count),
        )
        if len(late := late[~model.solved[late]]) == 0:
            return model
        matrix = events.matrix(weighting)
        require_range(float(matrix.by_user.values.max()))
        counts = matrix.by_item.lengths
        if counts[~model.solved].sum() > _MOST_ADDED * counts.sum():
            return Ease.of(fit_ease(matrix, self.alpha), counts > 0)
        for part in parts_of(len(late), table_rows(events.n_items)):
            model = model._with_items(change, matrix, late[part])
        return model

    def _with_items(self, change: Change, matrix: Matrix, items: Rows) -> "Ease":
        products = product(matrix.by_item.chosen(items), matrix.by_user, len(self.pivots))
        squares = products[np.arange(len(items)), items]
        products = (products * self.solved)[:, : len(self.form.pivots)]
        overlaps = Lists.of_dense(products)
        explained = (products * self._times_inverse(overlaps, self.form.scores(None, overlaps).dense())).sum(
            1
        )
        pivots = self.alpha / (self.alpha + (squares - explained).clip(0))
        return self._replace(
            pivots=change.written("pivots", self.pivots, items, pivots),
            overlaps=change.with_lists("overlaps", self.overlaps, items, overlaps),
        )

    def _times_inverse(self, vectors: Lists, scores: Floats) -> Floats:
        """P·x for each of the vectors x, from their scores."""
        owners, items, weights = vectors.entries()
        residuals = -scores
        residuals[owners, items] += weights
        residuals *= self.form.pivots / np.float32(self.alpha)
        return residuals
