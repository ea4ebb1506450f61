"""The FMLP as its formula reads: a literal double sum, and gradients by differences."""

from itertools import pairwise

import numpy as np


def forward(weights, X):
    (b, w, v), *others = weights
    a = b + X @ w
    for i in range(X.shape[1]):
        for j in range(i + 1, X.shape[1]):
            a = a + 0.5 * np.outer(X[:, i] * X[:, j], (v[i] * v[j]).sum(axis=1))
    for b, w in others:
        a = b + (a / (1 + np.abs(a))) @ w
    return a[:, 0]


def differences(weights, X, output_grad, h=1e-7):
    """Central differences of output_grad @ forward. The step is small because σ″ jumps at zero."""
    weights = [[np.array(array, dtype=np.float64) for array in layer] for layer in weights]
    gradients = [[np.zeros_like(array) for array in layer] for layer in weights]
    for layer, layer_gradients in zip(weights, gradients, strict=True):
        for array, gradient in zip(layer, layer_gradients, strict=True):
            for place, value in np.ndenumerate(array):
                array[place] = value + h
                above = forward(weights, X)
                array[place] = value - h
                gradient[place] = output_grad @ (above - forward(weights, X)) / (2 * h)
                array[place] = value
    return gradients


def random_weights(rng, sizes, n_factors):
    layers = [
        (rng.normal(size=units), rng.normal(size=(inputs, units)) / inputs**0.5)
        for inputs, units in pairwise(sizes)
    ]
    return [(*layers[0], 0.5 * rng.normal(size=(sizes[0], sizes[1], n_factors))), *layers[1:]]


def flat(weights):
    return np.concatenate([np.ravel(array) for layer in weights for array in layer])
