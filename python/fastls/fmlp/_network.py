"""The forward and backward passes of one network, in float64."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastls import _native
from fastls._inputs import Table, as_table, check_finite, naming_bad_cells
from fastls._inputs._arrays import real_array
from fastls.fmlp._layout import Layers, count_weights, layer_views

_FORM = "weights must be a list of layers: (b, w, v) for the first and (b, w) for each of the others"


def forward(weights: Sequence[Sequence[ArrayLike]], X: Any) -> NDArray[np.float64]:
    """Compute a factorized multilayer perceptron's output for each row.

    Unit k of the first layer is σ(b_k + Σ_i w_ik x_i + ½ Σ_i Σ_{j>i} ⟨v_ik, v_jk⟩ x_i x_j), where
    σ(a) = a / (1 + abs(a)). Ordinary layers follow, and the last has one unit and no σ.

    Parameters
    ----------
    weights : list of tuples of arrays
        ``(b, w, v)`` for the first layer and ``(b, w)`` for each of the others. ``b`` has shape (units,),
        ``w`` (inputs, units) and ``v`` (inputs, units, n_factors). Without ``v`` it is a plain MLP.
    X : array, frame or sparse matrix of shape (n_rows, inputs)
        The time is linear in its non-zero values.

    Returns
    -------
    ndarray of shape (n_rows,)

    Examples
    --------
    >>> from fastls import fmlp
    >>> first = ([0.0], [[0.0], [0.0]], [[[1.0]], [[1.0]]])
    >>> last = ([0.0], [[1.0]])
    >>> fmlp.forward([first, last], [[2.0, 3.0], [2.0, 0.0]])
    array([0.75, 0.  ])
    """
    _, sizes, n_factors, flat = _flatten(weights)
    table = _rows(X, sizes[0])
    with naming_bad_cells(table):
        return _finite(_native.core.fmlp_forward(sizes, n_factors, flat, table.data))


def backward(weights: Sequence[Sequence[ArrayLike]], X: Any, output_grad: ArrayLike) -> Layers:
    """Compute the gradient of ``output_grad @ forward(weights, X)`` with respect to the weights.

    Parameters
    ----------
    weights, X
        As for `forward`.
    output_grad : array of shape (n_rows,)
        The derivative of the loss with respect to each row's output.

    Returns
    -------
    list of tuples of ndarrays
        Shaped like `weights`, and summed over the rows.

    Examples
    --------
    >>> from fastls import fmlp
    >>> first = ([0.0], [[0.0], [0.0]], [[[1.0]], [[1.0]]])
    >>> last = ([0.0], [[1.0]])
    >>> (b, w, v), _ = fmlp.backward([first, last], [[2.0, 3.0]], [16.0])
    >>> w.ravel(), v.ravel()
    (array([2., 3.]), array([3., 3.]))
    """
    layers, sizes, n_factors, flat = _flatten(weights)
    table = _rows(X, sizes[0])
    factors = as_table(output_grad, "output_grad", allow_empty=True)
    if (factors.n_rows, factors.n_columns) != (table.n_rows, 1):
        raise ValueError(
            f"output_grad must have one value for each of X's {table.n_rows} rows, "
            f"but it has {factors.n_rows} rows and {factors.n_columns} columns"
        )
    check_finite(factors)
    with naming_bad_cells(table):
        gradient = _native.core.fmlp_backward(sizes, n_factors, flat, table.data, factors.to_numpy()[:, 0])
    views = layer_views(_finite(gradient), sizes, n_factors)
    return [tuple(a.copy() for a in view[: len(layer)]) for view, layer in zip(views, layers, strict=True)]


def _rows(X: Any, n_inputs: int) -> Table:
    table = as_table(X, "X", allow_empty=True)
    if table.n_columns != n_inputs:
        raise ValueError(f"X has {table.n_columns} columns, but the first layer has {n_inputs} inputs")
    return table


def _finite(result: NDArray[np.float64]) -> NDArray[np.float64]:
    if not np.isfinite(result).all():
        raise ValueError("the result overflows float64: X or weights has values that are too large")
    return result


def _flatten(weights: Any) -> tuple[Layers, tuple[int, ...], int, NDArray[np.float64]]:
    """The checked layers, their sizes, the number of factors, and the array that the kernels take."""
    if not isinstance(weights, (list, tuple)) or not all(isinstance(each, (list, tuple)) for each in weights):
        raise TypeError(_FORM)
    if not weights or len(weights[0]) not in (2, 3) or any(len(layer) != 2 for layer in weights[1:]):
        raise ValueError(_FORM)
    layers = [
        tuple(_checked(array, f"weights[{i}][{j}]", j + 1) for j, array in enumerate(layer))
        for i, layer in enumerate(weights)
    ]
    sizes = (len(layers[0][1]), *(len(layer[0]) for layer in layers))
    if sizes[-1] != 1:
        raise ValueError(f"the last layer of weights must have one unit, but it has {sizes[-1]}")
    n_factors = layers[0][2].shape[2] if len(layers[0]) == 3 else 0
    for i, layer in enumerate(layers):
        for j in range(1, len(layer)):
            wanted = (sizes[i], sizes[i + 1], n_factors)[: j + 1]
            if layer[j].shape != wanted:
                raise ValueError(f"weights[{i}][{j}] must have shape {wanted}, not {layer[j].shape}")
    flat = np.empty(count_weights(sizes, n_factors))
    for views, layer in zip(layer_views(flat, sizes, n_factors), layers, strict=True):
        for view, array in zip(views, layer, strict=False):
            view[...] = array
    return layers, sizes, n_factors, flat


def _checked(value: Any, argument: str, ndim: int) -> NDArray[Any]:
    array = real_array(value, argument)
    if array.ndim != ndim or 0 in array.shape[:2]:
        axes = ("b: (units,)", "w: (inputs, units)", "v: (inputs, units, n_factors)")[ndim - 1]
        raise ValueError(f"{argument} must be {axes}, but its shape is {array.shape}")
    if not np.isfinite(array).all():
        place = np.argwhere(~np.isfinite(array))[0].tolist()
        raise ValueError(f"{argument} contains NaN or infinity at {place}")
    return array
