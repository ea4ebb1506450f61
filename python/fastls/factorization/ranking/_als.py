"""Alternating least squares for implicit feedback (Hu, Koren and Volinsky, 2008).

It minimises Σ c·(t − q_u·p_i)² + α·(Σ‖q_u‖² + Σ‖p_i‖²) over all pairs. A pair with events has t = 1 and
c = confidence · weight; any other has t = 0 and c = 1.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._output._progress import Progress
from fastls.factorization.ranking._events import Events, Matrix
from fastls.factorization.ranking._scores import Product
from fastls.factorization.serving._change import Change
from fastls.factorization.serving._lists import Codes, Floats, Lists, Rows
from fastls.factorization.serving._top_n import Ranked, Request, by_cosine

# With alpha at confidence times the largest singular value, all factors are zero. A search stops here.
HEAVIEST_SHARE = 0.7

# Steps of conjugate gradients for each row in an epoch.
_STEPS = 2
# A row that is solved once gets this many for each factor, and stops when it has four digits.
_STEPS_TO_CONVERGE = 8
# Conjugate gradients take the cube of a confidence, in float32.
_LARGEST_CONFIDENCE = 1e10
# Far past the point where all factors vanish, and within float32.
_LARGEST_ALPHA = 1e15
# Float32 cannot resolve a direction that is weaker than this share of the whole, so alpha is at least that.
_LEAST_ALPHA = 1e-9
# The histories that are scored at once: enough to hide the packing of the items' factors.
_BATCH = 96 * 256
# Factors with a smaller sum of squares have been penalised away.
_VANISHED = 1e-20


class Factors(NamedTuple):
    """`gram` is that of the items' factors."""

    users: Floats
    items: Floats
    gram: NDArray[np.float64]
    alpha: float
    confidence: float

    def well_shaped(self, n_users: int, n_items: int) -> bool:
        width = self.gram.shape[:1]
        return (self.users.shape, self.items.shape) == ((n_users, *width), (n_items, *width))

    def batch_size(self, n_items: int) -> int:
        return _BATCH

    def scores(self, users: Codes | None, histories: Lists) -> Product:
        queries = self._solved(histories, self.items, self.gram) if users is None else self.users[users]
        return Product(queries, self.items)

    def contributions(self, history: Lists, item: int) -> Floats:
        """The user's factors are A⁻¹·Σ c·p over their items, so each adds c·pᵀA⁻¹ times the item's."""
        factors, c = self.items[history.others].astype(np.float64), self.confidence * history.values
        system = self.gram + self.alpha * np.eye(len(self.gram)) + factors.T * (c - 1) @ factors
        return np.asarray(
            c * (factors @ np.linalg.lstsq(system, self.items[item], rcond=None)[0]), np.float32
        )

    def nearest(self, items: Codes, request: Request) -> Ranked:
        return by_cosine(self.items, items, request)

    def updated(self, change: Change, events: Events, weighting: str, users: Rows, late: Rows) -> "Factors":
        """The items of the fit stay fixed: moving one would shift every user's scores."""
        n_users, n_items = events.shape
        q = change.extended("user factors", self.users, n_users - len(self.users))
        p, gram = change.extended("item factors", self.items, n_items - len(self.items)), self.gram
        histories = events.weights(weighting, users)
        q = change.written("user factors", q, users, self._solved(histories, p, gram))
        if len(late):
            takers = events.matrix(weighting).by_item.packed(late)
            p = change.written("item factors", p, late, self._solved(takers, q, _native.core.factor_gram(q)))
            gram = _native.core.factor_gram(p)
            q = change.written("user factors", q, users, self._solved(histories, p, gram))
        return self._replace(users=q, items=p, gram=gram)

    def _solved(self, lists: Lists, fixed: Floats, gram: NDArray[np.float64]) -> Floats:
        """The best factors for a few lists, at a cost that does not grow with the `fixed` side."""
        lists = lists.packed()
        _require_range(lists, self.confidence)
        used, codes = np.unique(lists.others, return_inverse=True)
        require_room(len(lists.starts), fixed.shape[1])
        factors = np.zeros((len(lists.starts), fixed.shape[1]), np.float32)
        lists, steps = lists._replace(others=codes.astype(np.int32)), _STEPS_TO_CONVERGE * fixed.shape[1]
        _native.core.implicit_rows(*lists, fixed[used], gram, self.alpha, self.confidence, steps, factors)
        return factors


def require_room(n_rows: int, n_factors: int) -> None:
    """For the factors, and for the whitened copy of one side."""
    _native.core.require_memory(8.0 * n_rows * n_factors, "these factors")


def _require_range(weights: Lists, confidence: float) -> None:
    if (largest := confidence * float(weights.values.max(initial=0))) > _LARGEST_CONFIDENCE:
        raise ValueError(
            f"confidence times a pair's weight is {largest:.3g}, which is too large for float32: keep it "
            f"below {_LARGEST_CONFIDENCE:g}, as with weighting='log'"
        )


def fit_als(
    matrix: Matrix, n_factors: int, alpha: float, confidence: float, n_epochs: int, seed: int
) -> Factors:
    core, (n_users, n_items) = _native.core, matrix.shape
    require_room(n_users + n_items, n_factors)
    _require_range(matrix.by_user, confidence)
    alpha = min(alpha, _LARGEST_ALPHA)
    # Each factor starts with a squared norm of alpha, so that the first solve neither vanishes nor explodes.
    users = np.random.default_rng(seed).random((n_users, n_factors), np.float32)
    users -= 0.5
    users *= np.sqrt(12 * max(alpha, 1.0) / n_users)
    items = np.zeros((n_items, n_factors), np.float32)
    with Progress("fitting", n_epochs, "epoch") as progress:
        item_gram = np.zeros((n_factors, n_factors))
        for _ in range(n_epochs):
            user_gram = core.factor_gram(users)
            # Moving a common factor from one side to the other changes no score. The penalty is least when
            # both have one norm, which the sweeps alone would take many epochs to reach.
            if min(norms := (user_gram.trace(), item_gram.trace())) > _VANISHED:
                ratio = (norms[1] / norms[0]) ** 0.25
                users *= np.float32(ratio)
                items /= np.float32(ratio)
                user_gram *= ratio**2
            alpha = max(alpha, _LEAST_ALPHA * float(user_gram.trace()))
            core.implicit_rows(*matrix.by_item, users, user_gram, alpha, confidence, _STEPS, items)
            # The users come last, so that each has the factors that their history would get.
            item_gram = core.factor_gram(items)
            alpha = max(alpha, _LEAST_ALPHA * float(item_gram.trace()))
            core.implicit_rows(*matrix.by_user, items, item_gram, alpha, confidence, _STEPS, users)
            progress.advance()
    return Factors(users, items, item_gram, alpha, confidence)
