"""The estimator at the end of scikit-learn pipelines."""

from collections.abc import Container
from typing import Any


def last_step(estimator: Any, tuned: Container[str] = ()) -> tuple[str, Any]:
    """What the names of its parameters begin with, and the estimator. A step in `tuned` ends the descent."""
    from sklearn.pipeline import Pipeline

    prefix = ""
    while isinstance(estimator, Pipeline) and estimator.steps and prefix.removesuffix("__") not in tuned:
        step, estimator = estimator.steps[-1]
        prefix += f"{step}__"
    return prefix, estimator
