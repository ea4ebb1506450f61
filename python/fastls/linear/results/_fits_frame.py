"""Many fits as one table."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls._output._frames import make_frame
from fastls.linear.results._fit_keys import FitKeys


def fits_frame(
    fits: Any, target_names: tuple[str, ...] | None, keys: FitKeys | None, index: Any, backend: Any
) -> Any:
    """See `Fits.to_frame`."""
    if index is not None and fits.rss.ndim == 2:
        index = (np.array(index) if isinstance(index, range) else index).repeat(fits.rss.shape[1])
    return make_frame(_columns(fits, target_names, keys), index, backend)


def _columns(
    fits: Any, target_names: tuple[str, ...] | None, keys: FitKeys | None
) -> dict[str, NDArray[Any]]:
    n, p = fits.coef.shape[:2]
    k = 1 if fits.rss.ndim == 1 else fits.rss.shape[1]

    def of_fits(**fields: NDArray[Any] | None) -> dict[str, NDArray[Any]]:
        return {
            name: np.repeat(values, k) if values.ndim == 1 else values.ravel()
            for name, values in fields.items()
            if values is not None
        }

    def of_terms(
        suffix: str, slopes: NDArray[Any], intercept: NDArray[Any]
    ) -> list[tuple[str, NDArray[Any]]]:
        names = fits.feature_names or [f"x{j}" for j in range(p)]
        return [(name + suffix, slopes[:, j].ravel()) for j, name in enumerate(names)] + [
            ("intercept" + suffix, intercept.ravel())
        ]

    first = (
        of_fits(alpha=fits.alphas) if keys and keys.names else of_fits(group=fits.groups, alpha=fits.alphas)
    )
    if fits.rss.ndim == 2:
        first["target"] = np.tile(target_names or np.arange(k), n)
    last = of_fits(rank=fits.rank, effective_dof=fits.effective_dof, n_rows=fits.n_rows)
    last["rss"] = fits.rss.ravel()
    terms = of_terms("", fits.coef, fits.intercept)
    if hasattr(fits, "stderr"):
        terms += of_terms("_stderr", fits.stderr, fits.intercept_stderr)

    # A key or a feature may be called "rank", or as another is: it then gets an underscore.
    taken, columns = {*first, *last, "intercept", "intercept_stderr"}, {}

    def free(name: str) -> str:
        while name in taken:
            name += "_"
        taken.add(name)
        return name

    if keys and keys.names:
        columns = {
            free(str(name)): np.repeat(each, k) for name, each in zip(keys.names, keys.of_fits(), strict=True)
        }
    columns |= first
    for place, (name, values) in enumerate(terms):
        columns[free(name) if place % (p + 1) < p else name] = values
    return columns | last
