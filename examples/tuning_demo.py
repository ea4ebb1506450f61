"""Tunes an SVC on handwritten digits, which the bundled experience has never seen.

python examples/tuning_demo.py
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from fastls import SMBOSearchCV, tune

STRATEGIES = {"random": "random search", "fmlp": "SMBO with the FMLP", "auto": 'SMBO, "auto" (default)'}
SHOWN_TRIALS = (1, 3, 5, 10)
N_ROWS = 400
N_SEEDS = 2


def show_tuning() -> None:
    """Print the best cross-validated accuracy that each strategy has found after a few trials."""
    X, y = load_digits(return_X_y=True)
    rows = np.random.default_rng(0).permutation(len(y))[:N_ROWS]
    X, y = scale(X[rows]), y[rows]
    past = tune.Experience.bundled("svc")
    print(f"Tuning an SVC on {N_ROWS} digit images, with experience of {len(past.datasets)} other data sets")
    print(
        f"  {f'best accuracy, mean of {N_SEEDS} seeds':<34}"
        + "".join(f"{f'trial {t}':>10}" for t in SHOWN_TRIALS)
    )
    for strategy, label in STRATEGIES.items():
        curves = []
        for seed in range(N_SEEDS):
            search = SMBOSearchCV(SVC(), n_iter=SHOWN_TRIALS[-1], strategy=strategy, cv=3, random_state=seed)
            curves.append(np.maximum.accumulate(search.fit(X, y).cv_results_["mean_test_score"]))
        best = np.mean(curves, axis=0)
        print(f"  {label:<34}" + "".join(f"{best[t - 1]:10.1%}" for t in SHOWN_TRIALS), flush=True)


if __name__ == "__main__":
    show_tuning()
