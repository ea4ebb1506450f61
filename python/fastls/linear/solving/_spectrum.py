"""Ridge fits for many alphas from one eigendecomposition.

The eigenvalues of the Gram matrix G itself would lose the columns of small units to those of large ones. So
the decomposition starts from a root W of (G + α₀I)⁻¹, which the solver finds whatever the units. With
WᵀW = Q diag(μ) Qᵀ and the basis B = WQ,

    (G + αI)⁻¹ = B diag(f) Bᵀ,    f = 1 / (1 + (α − α₀) μ),

for α ≥ α₀. The f are the filters, and the loadings are BᵀXᵀy. Each μ is off by a rounding of the largest,
which the filters amplify as α grows; past a limit, the next alpha starts a new decomposition.
"""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from fastls import _native
from fastls._inputs import Doubles
from fastls._inputs._parts import Positions
from fastls._native._blas import one_blas_thread

# Up to this size LAPACK gains little from threads, which would go on spinning beside those of the next pass.
_SERIAL_SIZE = 1000


class Spectrum(NamedTuple):
    """`which` places its alphas among all. The eigenvalues μ rise, and are scaled so that the last is 1."""

    which: Positions
    basis: Doubles
    eigenvalues: Doubles
    filters: Doubles

    def coefficients(self, loadings: Doubles) -> Doubles:
        """Fits × features × targets."""
        filtered = self.filters.T[:, :, None] * loadings[:, None]
        coef = _native.core.multiply(self.basis, filtered.reshape(len(loadings), -1))
        return np.ascontiguousarray(coef.reshape(len(coef), len(self.filters), -1).swapaxes(0, 1))


def spectra(
    alphas: Doubles, root_at: Callable[[float], Doubles | None], amplification: float
) -> Iterator[Spectrum]:
    """Cover the alphas, all but those for which `root_at` gives None."""
    left = np.argsort(alphas, kind="stable")
    while len(left):
        root = root_at(float(alphas[left[0]]))
        if root is not None:
            spectrum = decompose(root, alphas, left, amplification)
            yield spectrum
        left = left[1 if root is None else len(spectrum.which) :]


def residual_squares(spectrum: Spectrum, alphas: Doubles, loadings: Doubles, total: Doubles) -> Doubles:
    """Fits × targets, from y's `total` squares: rss = yᵀy − 2 βᵀXᵀy + βᵀGβ, and BᵀGB = I − α₀ BᵀB."""
    filters, basis = spectrum.filters, spectrum.basis * np.sqrt(alphas[spectrum.which[0]])
    explained = filters * (2 - filters * (1 - np.einsum("jr,jr->r", basis, basis)))
    return total - _native.core.multiply(explained, loadings**2)


def decompose(root: Doubles, alphas: Doubles, rising: Positions, amplification: float) -> Spectrum:
    """The spectrum of the first of the alphas at `rising`, whose root this is, and of all that it serves."""
    p, rank = root.shape
    if rank < p or len(rising) == 1:
        # A root that leaves directions out is right for its own alpha only.
        basis = root if rank else np.zeros((p, 1))
        return Spectrum(rising[:1], basis, np.ones(basis.shape[1]), np.ones((1, basis.shape[1])))
    _native.core.require_memory(48.0 * p * p, "the eigendecomposition")
    size = np.abs(root).max()
    scaled = root / size
    with one_blas_thread() if p <= _SERIAL_SIZE else nullcontext():
        values, vectors = np.linalg.eigh(_native.core.multiply(scaled.T, scaled))
    eigenvalues = np.maximum(values / values[-1], 0)
    with np.errstate(over="ignore", invalid="ignore"):
        steps = (alphas[rising] - alphas[rising[0]]) * size * size * values[-1]
        served = np.count_nonzero(steps / (1 + steps * eigenvalues[0]) <= amplification)
    filters = 1 / (1 + steps[:served, None] * eigenvalues)
    return Spectrum(rising[:served], _native.core.multiply(root, vectors), eigenvalues, filters)
