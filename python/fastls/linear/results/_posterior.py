"""The Bayesian reading of ridge: a normal prior of variance σ² / α on each coefficient."""

import numpy as np

from fastls import _native
from fastls._inputs import Doubles, Table
from fastls._inputs._parts import blocks_of, take_rows
from fastls.linear.inference._base import Inference
from fastls.linear.inference._kinds import Classical


def predictive_deviations(inference: Inference, x: Table) -> Doubles:
    """The standard deviation of a new y of weight 1 at each row: σ √(1 + 1/Σw + ‖rootᵀ(x − means)‖²)."""
    noise = inference.scale()
    if np.isnan(noise).any():
        raise ValueError("return_std needs more rows than parameters, to estimate the noise from")
    assert isinstance(inference, Classical)
    deviations = np.empty((x.n_rows, len(noise)))
    alphas = np.broadcast_to(inference.alpha, len(noise))
    for alpha in np.unique(alphas):
        found = _native.core.describe(inference.moments, float(alpha), inference.fit_intercept)
        root, means, weight = found["root"], found["means"], found["weight"]
        if root.shape[1] < len(root):
            raise ValueError(
                f"return_std needs a larger alpha than {alpha:g}: the columns of X are dependent, so nothing "
                "else bounds the coefficients"
            )
        for rows in blocks_of(np.arange(x.n_rows), x.n_columns):
            spread = _native.core.multiply(take_rows(x, rows).to_numpy() - means, root)
            variances = 1 + inference.fit_intercept / weight + np.einsum("ij,ij->i", spread, spread)
            deviations[np.ix_(rows, alphas == alpha)] = np.sqrt(variances)[:, None]
    deviations *= noise
    return deviations
