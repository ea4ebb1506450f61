"""Standardised ratings in the blocks that the kernels train on."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from fastls import _native
from fastls._inputs.keys._ratings import Ratings

# The two axes. Whatever exists for both is a sequence in this order.
USERS, ITEMS = 0, 1

# Ratings become float64 this many at a time, in the second-level cache.
_BATCH = 1 << 16
# Products of float32 factors lose digits below this.
_SMALLEST_SCALE = 1e-30
# Without biases the factors carry the mean, and steps diverge if that is many times the scale.
_LARGEST_MEAN = 4.0


class Part(IntEnum):
    TRAINING = 0
    HELD_OUT = 1
    ALL = 2


class Units(NamedTuple):
    """The kernels see (rating − centre) / scale. `mean` is the ratings' own."""

    mean: float
    centre: float
    scale: float


def choose_units(ratings: Ratings, *, centred: bool) -> Units:
    values = ratings.values
    middle, span = (ratings.lowest + ratings.highest) / 2, ratings.highest - ratings.lowest
    if 0 < span < _SMALLEST_SCALE:
        raise ValueError(f"the ratings differ by less than {_SMALLEST_SCALE}: scale them up")
    total = squares = 0.0
    for first in range(0, len(values), _BATCH):
        batch = np.subtract(values[first : first + _BATCH], middle, dtype=np.float64)
        total += float(batch.sum())
        # Not through BLAS, whose sums depend on its threads.
        squares += float(np.square(batch, out=batch).sum())
    shift = total / len(values)
    mean, spread = middle + shift, math.sqrt(max(squares / len(values) - shift**2, 0))
    if centred:
        return Units(mean, mean, spread or 1.0)
    return Units(mean, 0.0, max(spread, abs(mean) / _LARGEST_MEAN) or 1.0)


def sort_ratings(
    ratings: Ratings, units: Units, held_out_share: float, seed: int
) -> "_native.core.RatingBlocks":
    users, items, _ = ratings.pairs
    return _native.core.sort_ratings(
        users.codes,
        len(users.labels),
        items.codes,
        len(items.labels),
        ratings.values,
        units.centre,
        units.scale,
        held_out_share,
        seed,
    )
