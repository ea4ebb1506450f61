"""Least squares from a formula."""

from typing import Any

from fastls.linear._regress import regress
from fastls.linear.effects._absorb import singleton_rows
from fastls.linear.formula._frame import model_frame
from fastls.linear.inference._options import CovarianceType
from fastls.linear.instruments._two_stage import two_stage
from fastls.linear.results._fit import Fit


def ols(
    formula: str,
    data: Any,
    *,
    cov: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
    time: str | None = None,
    entity: str | None = None,
    frequency: str | None = None,
    sample_weight: Any = None,
    missing: str = "drop",
) -> Fit:
    """Fit a formula by ordinary or two-stage least squares, with the accuracy of `lstsq`.

    Parameters
    ----------
    formula : str
        Such as ``"np.log(wage) ~ education * region | firm[trend] + state^year"``. After a bar stand the
        absorbed effects, with their slopes in brackets. A last part such as ``| price ~ tax`` has
        instrumented columns and their instruments. It may call your own functions. A formula is code: never
        build one from untrusted text.
    data : pandas, polars or Arrow frame
        Text and categorical columns stand for their levels. A name with spaces or signs needs backticks.
    cov, lags
        As for `lstsq`.
    cluster : str or list of up to three, optional
        The columns to cluster the errors by. "a^b" is one way, with a cluster for each pair.
    time, entity : str, optional
        For "HAC" and "Driscoll-Kraay" errors, the columns of each row's period and of its series.
    frequency : str, optional
        The column that counts how many equal rows each one stands for.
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
    kind = CovarianceType.checked(cov, cluster, lags, time, entity)
    keys = {"cluster": cluster, "time": time, "entity": entity}
    frame = model_frame(formula, data, sample_weight, missing, keys=keys, numbers={"frequency": frequency})
    sample, design = frame.sample()
    if design.codings and (alone := singleton_rows(sample, design.slopes)) is not None:
        sample, design = frame.sample(unused=alone)
    if design.n_instrumented:
        return two_stage(sample, design, kind)
    return regress(sample, 0.0, design.intercept, cov=kind, design=design, slopes=design.slopes)
