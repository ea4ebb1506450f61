"""Bayesian matrix factorization by Gibbs sampling, on standardised ratings.

A rating is b_u + b_i + q_u·p_i plus normal noise, whose precision has a Gamma prior for each user. Each of a
user's parameters is normal about μ + Σ v_i / √n, over the n items that they rated, and the v_i are normal
about zero: so who rated what counts, as in SVD++. The same holds for items. Every precision is sampled too.

The prediction is the mean over the draws. That has a higher rank than one draw has, so it is kept as its best
approximation by `n_factors` factors, while the draws have as many as the ratings can support.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs import Doubles
from fastls._native._blas import one_blas_thread
from fastls._output._progress import Progress
from fastls.factorization.ratings._blocks import ITEMS, USERS, Part
from fastls.factorization.ratings._solvers import Start
from fastls.factorization.serving._lists import Floats, Lists, Offsets

USUAL_SWEEPS = 100
# The blocks, and the ratings by user and by item.
BYTES_PER_RATING = 36.0
# The first draws still remember the start, and are left out of the mean.
_BURN_IN = 0.15
# A draw has a factor for so many ratings of the mean id, but at least this many. More gain nothing.
_RATINGS_A_FACTOR, _LEAST_RANK = 3, 6
# With the bias and the ratings, a draw's factors fill whole strips of the Gram kernel.
_STRIP = 8
# The users' noise varies as if each had this many ratings of the common noise beside their own.
_NOISE_PRIOR_WEIGHT = 10.0
# A variance's prior is worth one value with this square. Needless factors can fade to that.
_PRIOR_SQUARES = 0.05
# Without biases, this precision holds them at zero.
_FIXED = 1e12
_INITIAL_SD = 0.1


class Spread(NamedTuple):
    """A rating's variance is the user's noise plus, for each side, prior / (1 + count / halving).

    `noise` has an entry for each user of the fit, and a last one for all others.
    """

    noise: Doubles
    priors: tuple[float, float]
    halvings: tuple[float, float]

    def deviations(self, users: NDArray[np.int32], counts: tuple[Offsets, Offsets]) -> Doubles:
        """`counts` are those of each pair's user and item."""
        variances = self.noise[np.where(users < len(self.noise), users, -1)]
        for count, prior, halving in zip(counts, self.priors, self.halvings, strict=True):
            variances += prior / (1 + count / halving)
        return np.sqrt(variances)

    def scaled(self, scale: float) -> "Spread":
        first, second = self.priors
        return Spread(self.noise * scale**2, (first * scale**2, second * scale**2), self.halvings)


class Posterior(NamedTuple):
    """The mean, for each axis; and ridge penalties that stand for the priors of a later row."""

    factors: list[Floats]
    biases: list[Floats]
    bias_penalties: list[float]
    penalty: float
    losses: list[float]
    spread: Spread


class _Side:
    """The users' or the items' part of the chain. A row of parameters has the factors, and then the bias."""

    def __init__(
        self, lists: Lists, n_others: int, rank: int, start: Start, random: np.random.Generator
    ) -> None:
        self.lists, self.counts, self._random, self._biased = lists, lists.lengths, random, start.biases
        shape = len(self.counts), rank + 1
        self.draw = _INITIAL_SD * random.standard_normal(shape, np.float32)
        self.draw[:, -1] = 0
        self.weights = np.ones(shape[0], np.float32)
        # For each row, the sum over the kept draws of the variance that it adds to a prediction.
        self.doubt, self.prior_doubt = np.zeros(shape[0]), 0.0
        self._scales = (self.counts.clip(1) ** -0.5).astype(np.float32)
        self._prior, self._effects = np.zeros(shape, np.float32), np.zeros((n_others, shape[1]), np.float32)
        self._precisions = np.full(shape[1], 1 / _INITIAL_SD)
        self._effect_precisions = self._precisions / _INITIAL_SD

    def sample_rows(self, other: "_Side", kept: bool) -> tuple[Floats, Doubles]:
        """Returns the rows' conditional means, and their sums of squared errors."""
        if not self._biased:
            self._prior[:, -1], self._precisions[-1] = 0, _FIXED
        fixed = other.draw[:, :-1].copy(), other.draw[:, -1].copy()
        model = self._prior, self._precisions, self.weights, other.weights
        arguments: Any = *self.lists, *fixed, *model, self._seed()
        means, self.draw, squares = _native.core.sample_rows(*arguments)
        if kept:
            sizes = np.append(
                np.einsum("ij,ij,i->j", fixed[0], fixed[0], other.counts) / other.counts.sum(), 1
            )
            self.doubt += np.einsum("ij,j->i", np.square(self.draw - means), sizes)
            self.prior_doubt += float((sizes * self.draw.var(axis=0)).sum())
        return means, squares

    def sample_prior(self, other: "_Side") -> None:
        deviations, count = self.draw - self._prior, len(self.draw)
        precisions = self._precisions, self._effect_precisions
        _native.core.sample_effects(
            *other.lists[:3], self._scales, *precisions, self._seed(), self._effects, deviations
        )
        deviations -= self._random.normal(deviations.mean(axis=0), (count * self._precisions) ** -0.5)
        self._prior = self.draw - deviations
        self._precisions, self._effect_precisions = map(self._precisions_of, (deviations, self._effects))

    def _precisions_of(self, values: Floats) -> Doubles:
        """A draw for each column, under a prior that is worth one value."""
        squares = np.einsum("ij,ij->j", values, values, dtype=np.float64)
        return np.asarray(self._random.gamma((1 + len(values)) / 2, 2 / (_PRIOR_SQUARES + squares)))

    def _seed(self) -> int:
        return int(self._random.integers(2**63))


def sample(blocks: "_native.core.RatingBlocks", start: Start, n_sweeps: int) -> Posterior:
    core, random = _native.core, np.random.default_rng(start.seed)
    sizes = [len(core.rating_counts(blocks, axis, Part.ALL)) for axis in (USERS, ITEMS)]
    # Transposing sorts each list, which puts the repeats of a pair side by side.
    by_user = Lists.bounded(*core.list_ratings(blocks, ITEMS, Part.ALL)).transposed(sizes[USERS])
    n_ratings = len(by_user.others)
    suited = max(n_ratings / sum(sizes) / _RATINGS_A_FACTOR, _LEAST_RANK)
    rank = min(math.ceil((suited + 2) / _STRIP) * _STRIP - 2, start.n_factors)
    users = _Side(by_user, sizes[ITEMS], rank, start, random)
    items = _Side(by_user.transposed(sizes[ITEMS]), sizes[USERS], rank, start, random)
    if not start.biases:
        users.draw[:, 0] += math.sqrt(abs(start.mean))
        items.draw[:, 0] += math.copysign(math.sqrt(abs(start.mean)), start.mean)

    mean, burn_in = _Mean(sizes, start.n_factors), int(_BURN_IN * n_sweeps)
    noise, losses = np.zeros(sizes[USERS]), []
    with Progress("sampling", n_sweeps, "sweep") as progress:
        for sweep in range(n_sweeps):
            items.sample_rows(users, kept := sweep >= burn_in)
            items.sample_prior(users)
            user_means, squares = users.sample_rows(items, kept)
            users.sample_prior(items)
            losses.append(float(squares.sum()) / n_ratings)
            # One more rating of unit variance keeps the noise of a perfect fit above zero.
            squares += _NOISE_PRIOR_WEIGHT * (1 + losses[-1] * n_ratings) / (1 + n_ratings)
            dof = users.counts + _NOISE_PRIOR_WEIGHT
            users.weights = random.gamma(dof / 2, 2 / squares).astype(np.float32)
            if kept:
                # The users' conditional means have the expectation of their draws, and less noise.
                mean.add(user_means, items.draw)
                noise += squares / (dof - 2)
            progress.advance()

    factors, biases = mean.result()
    noise /= mean.count
    common = float((noise * users.counts).sum()) / n_ratings
    priors, halvings = zip(*(_doubt_by_count(side, mean.count) for side in (users, items)), strict=True)
    variances = np.square(factors[USERS], dtype=np.float64).mean(axis=0)
    # The penalty of the typical factor, where each counts by the variance that it explains.
    penalty = common * (variances.sum() + 1e-6) / (np.square(variances).sum() + 1e-12)
    bias_penalties = [
        common / (float(side.draw[:, -1].var()) + 1e-6) if start.biases else math.inf
        for side in (users, items)
    ]
    spread = Spread(np.append(noise, common), priors, halvings)
    return Posterior(
        factors,
        biases if start.biases else [0 * each for each in biases],
        bias_penalties,
        penalty,
        losses,
        spread,
    )


def _doubt_by_count(side: _Side, n_draws: int) -> tuple[float, float]:
    """The variance that a row without ratings adds, and the number of ratings that halves it."""
    doubt = side.doubt / n_draws
    prior = max(side.prior_doubt / n_draws, 1.1 * float(np.median(doubt)), 1e-12)
    return prior, max(float(np.median(side.counts * doubt / (prior - doubt).clip(0.01 * prior))), 1e-6)


class _Mean:
    """The mean of the draws' predictions, truncated to a given rank whenever twice that has gathered."""

    def __init__(self, sizes: list[int], rank: int) -> None:
        self.count, self._rank = 0, rank
        self._parts = [[np.zeros((size, rank), np.float32)] for size in sizes]
        self._biases = [np.zeros(size) for size in sizes]

    def add(self, *sides: Floats) -> None:
        self.count += 1
        for parts, biases, side in zip(self._parts, self._biases, sides, strict=True):
            parts.append(side[:, :-1])
            biases += side[:, -1]
        if sum(part.shape[1] for part in self._parts[USERS]) >= 2 * self._rank:
            self._truncate()

    def result(self) -> tuple[list[Floats], list[Floats]]:
        """With factors of the same mean square on both sides."""
        self._truncate()
        (q,), (p,) = self._parts
        ratio = (len(q) / len(p)) ** 0.25
        factors = [q * np.float32(ratio / self.count**0.5), p / np.float32(ratio * self.count**0.5)]
        return factors, [(biases / self.count).astype(np.float32) for biases in self._biases]

    @one_blas_thread()
    def _truncate(self) -> None:
        """With QᵀQ = AᵀA and PᵀP = BᵀB, the singular values of Q·Pᵀ are those of A·Bᵀ."""
        q, p = map(np.hstack, self._parts)
        if self._rank:
            a, b = (_root(_native.core.factor_gram(side)) for side in (q, p))
            left, values, right = np.linalg.svd(a @ b.T)
            values = values[: self._rank]
            scales = (values > 1e-6 * values[0]) / np.sqrt(values.clip(1e-30))
            q = _native.core.multiply_matrices(
                q, (b.T @ right[: self._rank].T * scales).astype(np.float32, order="C")
            )
            p = _native.core.multiply_matrices(
                p, (a.T @ left[:, : self._rank] * scales).astype(np.float32, order="C")
            )
        self._parts = [[q], [p]]


def _root(gram: Doubles) -> Doubles:
    values, vectors = np.linalg.eigh(gram)
    return np.asarray(np.sqrt(values.clip(0))[:, None] * vectors.T)
