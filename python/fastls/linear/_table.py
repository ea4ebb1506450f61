"""Several fits side by side, for a report."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastls.linear.results._fit import Fit, parts_of
from fastls.linear.results._titles import named_fits

_STARS = {0.001: "***", 0.01: "**", 0.05: "*"}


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
        summary, (inference, _, effects, *_) = fit.summary(), parts_of(fit)
        cells = columns[title] = {}
        for name, coef, error, p, known in zip(
            summary.names, summary.coef, summary.stderr, summary.p, summary.identified, strict=True
        ):
            stars = next((mark for level, mark in _STARS.items() if p < level), "")
            cells[0, name, False] = f"{coef:.4g}{stars}" if known else "not identified"
            cells[0, name, True] = f"({error:.4g})" if known and inference.has_errors else ""
        cells |= {(1, f"{name} effects", False): "yes" for name in (effects.names if effects else ())}
        figures = {
            "Errors": inference.errors_name(),
            "Rows": f"{fit.n_rows:,}",
            "R²": f"{summary.r2:.3f}",
        }
        if summary.within_r2 is not None and np.isfinite(summary.within_r2):
            figures["Within R²"] = f"{summary.within_r2:.3f}"
        cells |= {(2, name, False): text for name, text in figures.items()}
    keys = sorted(dict.fromkeys(key for cells in columns.values() for key in cells), key=lambda key: key[0])
    text = {title: [cells.get(key, "") for key in keys] for title, cells in columns.items()}
    return pd.DataFrame(text, ["" if errors else name for _, name, errors in keys])
