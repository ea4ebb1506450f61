"""The public tables of tuning runs, from the folder that FASTLS_REFERENCE_DATA names."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from fastls import tune

TRIALS = {"adaboost": 100, "svm": 150, "random_forest": 30}


def _read(name: str) -> Any:
    if "FASTLS_REFERENCE_DATA" not in os.environ:
        raise SystemExit("set FASTLS_REFERENCE_DATA to the folder that holds tuning/svm.csv")
    return pd.read_csv(Path(os.environ["FASTLS_REFERENCE_DATA"]) / "tuning" / f"{name}.csv")


def _spaces(listed: Callable[..., tune.Choice]) -> dict[str, Callable[[], dict[str, Any]]]:
    return {
        "adaboost": lambda: {"iterations": listed("iterations"), "product_terms": listed("product_terms")},
        "svm": lambda: {
            "kernel": listed("kernel"),
            "C": listed("C"),
            "gamma": listed("gamma", kernel="rbf"),
            "degree": listed("degree", kernel="poly"),
        },
        "random_forest": lambda: {
            **{name: listed(name) for name in ("bootstrap", "criterion", "imputer")},
            "max_features": tune.Float(0.1, 0.9),
            "min_samples_leaf": tune.Int(1, 20),
            "min_samples_split": tune.Int(2, 20),
        },
    }


@cache
def load(table: str) -> tuple[tune.Experience, dict[str, Any]]:
    """A table's experience and space. Data sets with one constant score are left out."""
    frame = _read(table)
    frame = frame[frame.groupby("dataset").accuracy.transform("nunique") > 1]
    space = _spaces(lambda name, **when: tune.Choice(sorted(frame[name].dropna().unique()), when=when))[
        table
    ]()
    features = _read("meta_features") if table != "random_forest" else None
    past = tune.Experience.from_frame(
        frame, dataset="dataset", score="accuracy", maximize=True, meta_features=features
    )
    return past, space
