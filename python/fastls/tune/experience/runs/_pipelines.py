"""The estimator at the end of scikit-learn pipelines."""

from collections.abc import Container
from typing import Any

from fastls.tune.space._dimensions import Choice
from fastls.tune.space._space import Space


def last_step(estimator: Any, tuned: Container[str] = ()) -> tuple[str, Any]:
    """What the names of its parameters begin with, and the estimator. A step in `tuned` ends the descent."""
    from sklearn.pipeline import Pipeline

    prefix = ""
    while isinstance(estimator, Pipeline) and estimator.steps and prefix.removesuffix("__") not in tuned:
        step, estimator = estimator.steps[-1]
        prefix += f"{step}__"
    return prefix, estimator


def clone_with(estimator: Any, params: dict[str, Any]) -> Any:
    """The values are cloned too: setting "step__C" would otherwise change the space's own object."""
    from sklearn.base import clone

    return clone(estimator).set_params(**clone(params, safe=False))


def model_name(estimator: Any, space: Space | None = None) -> str:
    """The class that is being tuned: of a pipeline, that of its last step, or those the space puts there."""
    prefix, last = last_step(estimator)
    axis = space.axes.get(prefix.removesuffix("__")) if space else None
    if axis is not None:
        choices = [value for d in axis.dimensions if isinstance(d, Choice) for value in d.values]
        return " or ".join(sorted(set(map(model_name, choices))))
    inner = getattr(last, "estimator", None)
    return type(last).__name__ + (f"({model_name(inner)})" if hasattr(inner, "fit") else "")
