"""Formulas.

A reference level, a missing intercept or an interaction with levels costs little more than the plain formula.

Whole `ols` calls from a pandas frame with categorical columns, standard errors included. Flights has 327,346
rows and 104 destinations, and its plain formula is `arr_delay ~ dep_delay + dest`. Calls take turns.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import fastls
from bench import tables
from bench.harness import Figure, Race, close, race, seconds, with_peak_memory

PEERS = ["statsmodels"]
# Each formula's terms, and the most that it may take of the plain formula's time.
_TERMS = {"dep_delay + C(dest, Treatment('ATL'))": 1.2, "0 + dep_delay + dest": 1.2, "dep_delay * dest": 4}
_MOST_MEGABYTES = 50


def _ours(formula: str, data: Any, **options: Any) -> Any:
    fit = fastls.ols(formula, data, **options)
    return np.sort([[fit.intercept, *fit.coef], [fit.intercept_stderr, *fit.stderr]])


def terms(quick: bool) -> Iterator[Figure]:
    X, y = tables.frame("flights, levels")
    data = X[["dep_delay", "dest"]].assign(arr_delay=y)
    calls = [partial(_ours, f"arr_delay ~ {each}", data) for each in ("dep_delay + dest", *_TERMS)]
    for call in calls:
        call()
    times = np.array([[seconds(call) for call in calls] for _ in range(5 if quick else 31)])
    yield Figure("the plain formula", 1e3 * float(np.median(times[:, 0])), "ms")
    for j, (each, most) in enumerate(_TERMS.items(), 1):
        yield Figure(f"`{each}`", float(np.median(times[:, j] / times[:, 0])), "of its time", at_most=most)
    for each, call in zip(("dep_delay + dest", *_TERMS), calls, strict=True):
        if (megabytes := with_peak_memory(call)[1]) is not None:
            yield Figure(f"`{each}`, peak memory", megabytes, "MB", at_most=_MOST_MEGABYTES)


def wages(quick: bool) -> Iterator[Race]:
    import statsmodels.formula.api as sm

    X, y = tables.frame("wages")
    formula = "np.log(wage) ~ " + " + ".join(X.columns)

    def statsmodels(data: Any) -> Any:
        fit = sm.ols(formula, data).fit(cov_type="HC1")
        return np.sort([fit.params, fit.bse])

    data = X.assign(wage=np.exp(y))
    text = data.astype(dict.fromkeys(X.select_dtypes("category"), str))
    for kind, frame in ("categorical", data), ("text", text):
        yield from race(
            f"wages, 28,155 rows, {kind} columns, HC1",
            partial(_ours, formula, frame, cov="HC1"),
            {"statsmodels": partial(statsmodels, frame)},
            agree=close(1e-6),
            targets={"statsmodels": 15},
            turns=3 if quick else 9,
        )


PARTS = {"terms": terms, "wages": wages}
