"""Least squares from a formula, and a table of several fits."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastls.linear.formula._data import Data
from fastls.linear.formula._design import Design
from fastls.linear.results._fit import Fit, effects_of, inference_of
from fastls.linear.results._inference import Kept
from fastls.linear.results._titles import named_fits
from fastls.linear.robust._errors import Errors
from fastls.linear.robust._regression import regress
from fastls.linear.solving._gaps import drops_gaps

_STARS = {0.001: "***", 0.01: "**", 0.05: "*"}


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
        What to do with a row that has a gap in anything that the fit uses.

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
    drop, errors = drops_gaps(missing), Errors.checked(cov, cluster, lags)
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
    return regress(
        x,
        y,
        columns.native(sample_weight) if isinstance(sample_weight, str) else sample_weight,
        fit_intercept=design.parts.intercept,
        drop=drop,
        factors=design.effects(columns),
        clusters=[columns.factor([name] if columns.has(name) else name.split(":")) for name in names],
        errors=errors,
        design=design,
    )


def table(fits: Mapping[str, Fit] | list[Fit]) -> Any:
    """Several fits side by side, as a pandas frame of text for a report.

    Each coefficient has its standard error below it in brackets, and one to three stars for p below 0.05,
    0.01 and 0.001. pandas writes it out: ``to_html()``, or ``to_latex(escape=True)``.

    Parameters
    ----------
    fits : dict from titles to Fit, or list of Fit
        Each has one target.

    Examples
    --------
    >>> import fastls
    >>> fit = fastls.lstsq([0, 1, 2, 3], [0, 1.5, 1.5, 3], fit_intercept=True)
    >>> fastls.table({"(1)": fit})
                     (1)
    intercept       0.15
                (0.3969)
    x0               0.9
                (0.2121)
    Errors     classical
    Rows               4
    R²             0.900
    """
    import pandas as pd

    # Each row's key is its section, what it is of, and whether it holds errors.
    columns: dict[str, dict[tuple[int, str, bool], str]] = {}
    for title, fit in named_fits(fits).items():
        summary, effects = fit.summary(), effects_of(fit)
        cells = columns[title] = {}
        has_errors = not isinstance(inference_of(fit), Kept)
        for name, coef, error, p, known in zip(
            summary.names, summary.coef, summary.stderr, summary.p, summary.identified, strict=True
        ):
            stars = next((mark for level, mark in _STARS.items() if p < level), "")
            cells[0, name, False] = f"{coef:.4g}{stars}" if known else "not identified"
            cells[0, name, True] = f"({error:.4g})" if known and has_errors else ""
        cells |= {(1, f"{name} effects", False): "yes" for name in (effects.names if effects else ())}
        figures = {
            "Errors": inference_of(fit).errors_name(),
            "Rows": f"{fit.n_rows:,}",
            "R²": f"{summary.r2:.3f}",
        }
        if summary.within_r2 is not None and np.isfinite(summary.within_r2):
            figures["Within R²"] = f"{summary.within_r2:.3f}"
        cells |= {(2, name, False): text for name, text in figures.items()}
    keys = sorted(dict.fromkeys(key for cells in columns.values() for key in cells), key=lambda key: key[0])
    text = {title: [cells.get(key, "") for key in keys] for title, cells in columns.items()}
    return pd.DataFrame(text, ["" if errors else name for _, name, errors in keys])
