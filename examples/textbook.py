"""Two textbook results: what ridge does to collinear columns, and three models of the prostate cancer data.

    python examples/textbook.py [prostate.csv]

The table is that of Stamey and others (1989), as The Elements of Statistical Learning uses it: eight inputs,
`lpsa`, and `train` (T or F). It needs pandas and matplotlib, and draws prostate.png. Without a path it looks
in the folder that FASTLS_REFERENCE_DATA names.
"""

import os
import sys
from pathlib import Path

import numpy as np

import fastls


def collinearity() -> None:
    X = np.c_[np.ones(3), [-0.2, 0.2, 1], [-0.1996, 0.1993, 1.0017]]
    y = [0.49, 0.64, 1.39]
    with np.printoptions(precision=4, suppress=True):
        print("least squares on x1:      ", fastls.lstsq(X[:, :2], y).coef)
        print("on x1 and its near copy:  ", fastls.lstsq(X, y).coef)
        print("ridge on both, alpha 0.01:", fastls.ridge(X, y, 0.01).coef)


def prostate(path: Path) -> None:
    import pandas as pd
    from matplotlib import pyplot

    table = pd.read_csv(path)
    table.loc[31, "lweight"] = 6.10758  # The book's early printings had this misprint, and its figures too.
    inputs = table.drop(columns=["lpsa", "train"])
    inputs = (inputs - inputs.mean()) / inputs.std()
    train = table["train"] == "T"
    X, y = inputs[train], table["lpsa"][train]

    least, subset, ridge = fastls.LinearRegression(), fastls.BestSubset(2), fastls.Ridge(effective_dof=4.16)
    print(f"\n{least.fit(X, y).summary()}\n")
    for name, model, printed in [
        ("least squares", least, 0.586),
        (f"best two ({', '.join(X.columns[subset.fit(X, y).support_])})", subset, 0.574),
        (f"ridge at 4.16 dof (alpha {ridge.fit(X, y).alpha_:.2f})", ridge, 0.540),
    ]:
        error = np.mean((model.predict(inputs[~train]) - table["lpsa"][~train]) ** 2)
        print(f"{name:32} test MSE {error:.5f}; the book prints {printed:.3f}")

    figure, axes = pyplot.subplots(2, 2, figsize=(11, 7), layout="constrained")
    fits = fastls.ridge_path(X, y, np.geomspace(0.01, 1e4, 60), fit_intercept=True)
    fastls.plot.coefficient_path(fits, against="dof", ax=axes[0, 0])
    fastls.plot.cross_validation(fastls.RidgeCV().fit(X, y), ax=axes[0, 1])
    fastls.plot.cross_validation(fastls.BestSubset(criterion="bic").fit(X, y), ax=axes[1, 0])
    fastls.plot.residuals(ridge, X, y, ax=axes[1, 1])
    figure.savefig("prostate.png")


if __name__ == "__main__":
    collinearity()
    if sys.argv[1:]:
        prostate(Path(sys.argv[1]))
    elif folder := os.environ.get("FASTLS_REFERENCE_DATA"):
        prostate(Path(folder, "prostate.csv"))
    else:
        print("\nFor the second part, give the path of prostate.csv.")
