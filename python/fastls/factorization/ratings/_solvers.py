"""SGD and ALS, one epoch at a time, on standardised ratings."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from fastls import _native
from fastls.factorization.ratings._biases import Biases
from fastls.factorization.ratings._blocks import ITEMS, USERS, Part
from fastls.factorization.serving._lists import Floats

# Keeps a ridge solve positive definite when alpha is 0.
LEAST_PENALTY = 1e-6

# Small factors grow first along the strongest patterns, so that stopping early regularises.
_INITIAL_SD = 0.02
# Enough to start from; the solvers go on training the biases.
_BIAS_SWEEPS = 2
# The biases start near their optimum, where a full step would only add noise.
_BIAS_RATE = 0.1
# The SGD kernel takes rows of whole cache lines.
_LINE_FLOATS = 16
# Standardised ratings have a mean square of 1, or 17 with the mean left in.
_DIVERGED_LOSS = 100.0
# The product of two such factors is far beyond any standardised rating.
_DIVERGED_FACTOR = 300.0
# Gradient descent that stops early shrinks a user with few ratings far more than alpha·n does. A ridge solve
# matches that if its penalty is at least this many times the mean squared error.
_EARLY_STOP_PENALTY = 5.0


class Diverged(ValueError):
    """The step was too long."""


class Start(NamedTuple):
    """How a model begins. Without biases, the first factor starts as `mean`. Constant ratings are `flat`."""

    n_factors: int
    biases: bool
    mean: float
    flat: bool
    seed: int


class Solver(ABC):
    """A model in training. `factors`, `biases` and `bias_penalties` have an entry for each axis."""

    usual_epochs: ClassVar[int]
    """About how many epochs suit ordinary ratings."""
    bytes_per_rating: ClassVar[float]
    """The most memory that a fit needs."""

    def __init__(self, blocks: "_native.core.RatingBlocks", part: Part, start: Start) -> None:
        self.blocks, self.part = blocks, part
        self.counts = [_native.core.rating_counts(blocks, axis, part) for axis in (USERS, ITEMS)]
        self.n_ratings = int(self.counts[USERS].sum())
        self.random = np.random.default_rng(start.seed)
        self.losses: list[float] = []

        biases = Biases(blocks, part, self.counts)
        for _ in range(_BIAS_SWEEPS if start.biases else 0):
            biases.sweep()
        self.biases = biases.values
        self.bias_penalties = biases.penalties if start.biases else [math.inf] * 2

        self.factors = [self._initial_factors(len(count), start) for count in self.counts]
        if not start.biases:
            self.factors[USERS][:, 0] += math.sqrt(abs(start.mean))
            self.factors[ITEMS][:, 0] += math.copysign(math.sqrt(abs(start.mean)), start.mean)

    @abstractmethod
    def epoch(self, rate: float, alpha: float) -> None:
        """Train on each rating once, and append the mean squared error to `losses`."""

    def diverged(self) -> bool:
        """Whether the last updates, which no loss has seen yet, have ruined the model."""
        return False

    def least_penalty(self) -> float:
        """The smallest penalty on the factors of a user or item that is folded in later."""
        return LEAST_PENALTY

    def squared_error(self, part: Part) -> float:
        (q, p), (user_biases, item_biases) = self.factors, self.biases
        return _native.core.squared_error(self.blocks, part, q, user_biases, p, item_biases)

    def _allocate(self, n_rows: int, n_factors: int) -> Floats:
        return np.empty((n_rows, n_factors), np.float32)

    def _initial_factors(self, n_rows: int, start: Start) -> Floats:
        factors = self._allocate(n_rows, start.n_factors)
        self.random.random(out=factors, dtype=np.float32)
        factors -= 0.5
        factors *= 0 if start.flat else _INITIAL_SD * math.sqrt(12)
        factors[:, start.n_factors :] = 0
        return factors


class Sgd(Solver):
    usual_epochs = 35
    bytes_per_rating = 20.0

    def __init__(self, blocks: "_native.core.RatingBlocks", part: Part, start: Start) -> None:
        super().__init__(blocks, part, start)
        self._biased = start.biases
        self._decay = [
            (penalty / np.maximum(count, 1) if start.biases else 0 * count).astype(np.float32)
            for penalty, count in zip(self.bias_penalties, self.counts, strict=True)
        ]

    def epoch(self, rate: float, alpha: float) -> None:
        (q, p), (user_biases, item_biases) = self.factors, self.biases
        # A longer step would overshoot the penalty of an id with one rating.
        bias_rate = min(_BIAS_RATE * rate, 1 / max(self.bias_penalties))
        seed = int(self.random.integers(2**63))
        squares = _native.core.sgd_epoch(
            self.blocks,
            self.part,
            q,
            user_biases,
            p,
            item_biases,
            self._decay[USERS],
            self._decay[ITEMS],
            rate,
            bias_rate,
            alpha,
            seed,
        )
        if not squares <= _DIVERGED_LOSS * self.n_ratings:
            raise Diverged
        self.losses.append(squares / self.n_ratings)

    def diverged(self) -> bool:
        return not all(np.maximum(-f.min(), f.max()) < _DIVERGED_FACTOR for f in self.factors)

    def least_penalty(self) -> float:
        # Without biases a larger penalty would shrink the user's mean rating too.
        return max(_EARLY_STOP_PENALTY * self.losses[-1] * self._biased, LEAST_PENALTY)

    def _allocate(self, n_rows: int, n_factors: int) -> Floats:
        width = -(-n_factors // _LINE_FLOATS) * _LINE_FLOATS
        memory = np.empty(n_rows * width + _LINE_FLOATS, np.float32)
        first = -(memory.ctypes.data // memory.itemsize) % _LINE_FLOATS
        return memory[first : first + n_rows * width].reshape(n_rows, width)


class Als(Solver):
    usual_epochs = 10
    bytes_per_rating = 28.0

    def __init__(self, blocks: "_native.core.RatingBlocks", part: Part, start: Start) -> None:
        super().__init__(blocks, part, start)
        self._lists = [_native.core.list_ratings(blocks, axis, part) for axis in (USERS, ITEMS)]

    def epoch(self, rate: float, alpha: float) -> None:
        # The users come last, so that folding one in again gives the same factors.
        for axis in ITEMS, USERS:
            bounds, others, values = self._lists[axis]
            self.factors[axis], self.biases[axis] = _native.core.ridge_rows(
                bounds[:-1],
                bounds[1:],
                others,
                values,
                self.factors[1 - axis],
                self.biases[1 - axis],
                alpha,
                LEAST_PENALTY,
                self.bias_penalties[axis],
            )
        self.losses.append(self.squared_error(self.part) / self.n_ratings)


SOLVERS: dict[str, type[Solver]] = {"sgd": Sgd, "als": Als}
