"""Accuracy on NIST's problems.

fastls gets all the digits that float64 data allow, also where NumPy and scikit-learn get none.

The fewest correct digits of any coefficient, against the certified values of NIST's Statistical Reference
Datasets, capped at 15. The figure is the worse of a fitted intercept and a column of ones. Rounding the data
to float64 already costs digits: the ceiling is what the exact solution of the rounded problem scores.
"""

import json
import os
from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path

import numpy as np

import fastls
from bench.harness import Figure

PEERS = ["scikit-learn"]


def digits(found: Iterable[float], certified: list[str]) -> float:
    errors = [abs(Decimal(float(f)) / Decimal(c) - 1) for f, c in zip(found, certified, strict=True)]
    return max(float(-max(*errors, Decimal("1e-15")).log10()), 0.0)


def nist(quick: bool) -> Iterator[Figure]:
    from sklearn.linear_model import LinearRegression

    if "FASTLS_REFERENCE_DATA" not in os.environ:
        return
    folder = Path(os.environ["FASTLS_REFERENCE_DATA"], "nist")
    for name, problem in json.loads((folder / "certified.json").read_text()).items():
        table = np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1)
        y, X = table[:, 0], table[:, 1:]
        if problem["degree"] > 1:
            X = np.vander(X[:, 0], problem["degree"] + 1, increasing=True)[:, 1:]
        intercept, certified = problem["intercept"], problem["coefficients"]
        design = np.column_stack([np.ones(len(X)), X]) if intercept else X
        fit = fastls.lstsq(X, y, fit_intercept=intercept)
        peer = LinearRegression(fit_intercept=intercept).fit(X, y)
        with_intercept, with_ones, numpy, sklearn = (
            digits(found, certified)
            for found in (
                [fit.intercept] * intercept + list(fit.coef),
                fastls.lstsq(design, y).coef,
                np.linalg.lstsq(design, y)[0],
                [peer.intercept_] * intercept + list(peer.coef_),
            )
        )
        ceiling = problem["float64_ceiling_digits"]
        note = f"ceiling {ceiling:.2f}; NumPy {numpy:.1f}; scikit-learn {sklearn:.1f}"
        yield Figure(name, min(with_intercept, with_ones), "digits", at_least=ceiling - 0.5, note=note)


PARTS = {"nist": nist}
