"""Least squares from a formula."""

from typing import Any

from fastls.linear._regress import regress
from fastls.linear.data._missing import drops_missing
from fastls.linear.data._prepare import prepare
from fastls.linear.formula._data import Data
from fastls.linear.formula._design import Design
from fastls.linear.inference._options import CovarianceType
from fastls.linear.results._fit import Fit


def ols(
    formula: str,
    data: Any,
    *,
    cov: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
    sample_weight: Any = None,
    missing: str = "drop",
) -> Fit:
    """Fit a formula by least squares, with the accuracy of `lstsq`.

    Parameters
    ----------
    formula : str
        In formulaic's grammar, such as ``"np.log(wage) ~ education * region | firm + year"``. The columns
        after a bar are absorbed effects. A formula is code: never build one from untrusted text.
    data : pandas, polars or Arrow frame
        Text and categorical columns stand for their levels. An odd name needs backticks.
    cov, lags
        As for `lstsq`.
    cluster : str or list of two, optional
        The columns to cluster the errors by. "a:b" is one way, with a cluster for each pair.
    sample_weight : str or array of shape (rows,), optional
        The rows' precisions, or their column.
    missing : {"drop", "raise"}, default "drop"
        What to do with a row that has a missing value in anything that the fit uses.

    Returns
    -------
    Fit
        Its `predict`, `residuals` and `interval` take a frame, and repeat the formula's transforms.

    Examples
    --------
    >>> import fastls, pandas as pd
    >>> data = pd.DataFrame({"y": [1, 3, 4, 7, 6, 9], "x": [0, 1, 0, 1, 0, 1], "shop": list("aabbcc")})
    >>> fit = fastls.ols("y ~ x | shop", data, cluster="shop")
    >>> fit.coef.round(3), fit.stderr.round(3)
    (array([2.667]), array([0.373]))
    """
    if not isinstance(formula, str):
        raise TypeError(
            f"formula must be text such as 'y ~ x', not {type(formula).__name__}: lstsq takes arrays"
        )
    drop, kind = drops_missing(missing), CovarianceType.checked(cov, cluster, lags)
    design, columns = Design(formula), Data(data, drop)
    if columns.n_rows == 0:
        raise ValueError("data has no rows")
    names = [] if cluster is None else [cluster] if isinstance(cluster, str) else cluster
    if not (
        isinstance(names, (list, tuple))
        and all(isinstance(name, str) for name in names)
        and (names or cluster is None)
    ):
        raise TypeError(
            f"cluster must be the name of a column of data, or a list of two, not {cluster!r:.60}"
        )
    y, x = design.targets(columns), design.features(columns)
    if x.n_columns == 0 and not (design.parts.intercept or design.parts.effects):
        raise ValueError(f"the formula {formula!r:.200} has nothing to fit")
    weights = columns.native(sample_weight) if isinstance(sample_weight, str) else sample_weight
    clusters = [columns.factor([name] if columns.has(name) else name.split(":")) for name in names]
    keys = {name: each for name, each in (("absorb", design.effects(columns)), ("cluster", clusters)) if each}
    return regress(
        prepare(x, y, weights, missing, keys), 0.0, design.parts.intercept, cov=kind, design=design
    )
