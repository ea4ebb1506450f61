"""Pareto fronts. Higher is better in every column."""

import numpy as np
from numpy.typing import NDArray

from fastls.tune.space._dimensions import Array

# The boxes multiply with four objectives or more. Leaving out the smallest only underestimates a gain.
MAX_BOXES = 300


def non_dominated(scores: Array) -> NDArray[np.intp]:
    """The positions, in order, of the rows that no other beats. Equal rows do not beat each other."""
    left, front = np.lexsort(-scores.T[::-1]), [np.empty(0, np.intp)]
    while len(left):
        # Nothing beats the first in lexicographic order.
        rows, top = scores[left], scores[left[0]]
        front.append(left[(rows == top).all(axis=1)])
        left = left[(rows > top).any(axis=1)]
    return np.sort(np.concatenate(front))


def free_boxes(front: Array, reference: Array) -> tuple[Array, Array]:
    """The lower and upper corners of disjoint boxes that fill the region above `reference` which no point of
    the front dominates. The front lies within ±1.
    """
    lower, upper = reference[None].copy(), np.full((1, len(reference)), np.inf)
    for point in front[np.argsort(-front[:, 0])]:
        cut = (lower < point).all(axis=1)
        pieces, low, high = [(lower[~cut], upper[~cut])], lower[cut], upper[cut]
        # From each box that the point reaches into, slice off what lies above it, one objective at a time.
        for j in reversed(range(len(point))):
            sliced = high[:, j] > point[j]
            pieces.append((np.where(np.arange(len(point)) == j, point, low[sliced]), high[sliced]))
            high[:, j] = np.minimum(high[:, j], point[j])
        lower, upper = (np.vstack(corners) for corners in zip(*pieces, strict=True))
        if len(lower) > MAX_BOXES:
            largest = np.argsort(-(np.minimum(upper, 2) - lower).prod(axis=1))[:MAX_BOXES]
            lower, upper = lower[largest], upper[largest]
    return lower, upper
