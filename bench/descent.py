"""Gradient descent.

`Adaline` takes a fifth of the time of scikit-learn's `SGDRegressor`.

Whole `fit` calls of ten shuffled stochastic epochs on standard normal float64 columns with unit noise. With a
fixed step, both sides take the same step and the same weight decay. With its default step `Adaline` also
makes a pass over the rows in each epoch to choose it, and stops once it has reached the ridge solution; the
peer then has its own default step. The answers are each side's distance from the ridge solution.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import fastls
from bench.harness import Race, race

PEERS = ["scikit-learn"]
N_EPOCHS, STEP, ALPHA = 10, 1e-4, 100.0


def epochs(quick: bool) -> Iterator[Race]:
    from sklearn.linear_model import SGDRegressor

    n, p = 100_000 if quick else 1_000_000, 30
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    y = X @ rng.standard_normal(p) + 3 + rng.standard_normal(n)
    exact = fastls.ridge(X, y, ALPHA, fit_intercept=True).coef

    def agree(*models: Any) -> str:
        ours, theirs = (np.linalg.norm(model.coef_ - exact) / np.linalg.norm(exact) for model in models)
        if not ours <= 2 * theirs:
            raise AssertionError(f"the error is {ours:.1e}, and the peer's is {theirs:.1e}")
        return f"{ours:.0e} against {theirs:.0e}"

    for name, ours, theirs in (
        ("fixed step", {"learning_rate": STEP}, {"learning_rate": "constant", "eta0": STEP}),
        ("default step", {}, {}),
    ):
        adaline = fastls.Adaline(ALPHA, n_epochs=N_EPOCHS, random_state=0).set_params(**ours)
        peer = SGDRegressor(alpha=ALPHA / n, max_iter=N_EPOCHS, tol=None, random_state=0, **theirs)
        yield from race(
            f"Adaline, {name}, {n:,} × {p}",
            partial(adaline.fit, X, y),
            {"SGDRegressor": partial(peer.fit, X, y)},
            agree=agree,
            targets={"SGDRegressor": 6},
            turns=3,
        )


PARTS = {"epochs": epochs}
