"""Where each weight lies in the flat array that the kernels take."""

from itertools import pairwise
from typing import Any

from numpy.typing import NDArray

Layers = list[tuple[NDArray[Any], ...]]


def count_weights(sizes: tuple[int, ...], n_factors: int) -> int:
    """`sizes` are the number of inputs and each layer's units."""
    return sizes[0] * sizes[1] * n_factors + sum((inputs + 1) * units for inputs, units in pairwise(sizes))


def layer_views(flat: NDArray[Any], sizes: tuple[int, ...], n_factors: int) -> Layers:
    """Writable views [(b, w, v), (b, w), ...] of `flat`'s first axis. Its other axes stay at the end."""
    layers: Layers = []
    for inputs, units in pairwise(sizes):
        depth = 1 if layers else 1 + n_factors
        end = inputs * depth * units
        rows = flat[:end].reshape(inputs, depth, units, *flat.shape[1:])
        factors = () if layers else (rows[:, 1:].swapaxes(1, 2),)
        layers.append((flat[end : end + units], rows[:, 0], *factors))
        flat = flat[end + units :]
    return layers
