"""The model inside pipelines and other wrappers, and spaces that choose it."""

import copy
from collections.abc import Container, Iterator, Mapping
from typing import Any, NamedTuple

from fastls.tune.models._family import Dimensions, Params, is_instance
from fastls.tune.space._dimensions import Choice, Dimension, Label
from fastls.tune.space._space import Space

# These fit their `estimator` to the same X and the same kind of y, and adjust what it predicts.
_CLASSIFIER_WRAPPERS = ("CalibratedClassifierCV", "FixedThresholdClassifier", "TunedThresholdClassifierCV")


def is_pipeline(estimator: Any) -> bool:
    return is_instance(estimator, "sklearn", ("Pipeline",))


def transforms_target(estimator: Any) -> bool:
    return is_instance(estimator, "sklearn", ("TransformedTargetRegressor",))


def wrapped(estimator: Any) -> tuple[str, Any] | None:
    """The name and value of the parameter that holds a wrapper's model; None if it is no wrapper."""
    if is_pipeline(estimator) and estimator.steps:
        return estimator.steps[-1][0], estimator.steps[-1][1]
    if transforms_target(estimator):
        return "regressor", estimator.regressor
    if is_instance(estimator, "sklearn", _CLASSIFIER_WRAPPERS):
        return "estimator", estimator.estimator
    return None


def wrappers(estimator: Any) -> Iterator[Any]:
    """The wrappers around the final model, outermost first."""
    while inner := wrapped(estimator):
        yield estimator
        estimator = inner[1]


def final_model(estimator: Any, tuned: Container[str] = ()) -> tuple[str, Any]:
    """The prefix of the innermost model's parameters, and that model. It stops at a step that is `tuned`."""
    prefix = ""
    while prefix.removesuffix("__") not in tuned and (inner := wrapped(estimator)):
        prefix, estimator = f"{prefix}{inner[0]}__", inner[1]
    return prefix, estimator


def clone_with(estimator: Any, params: Params) -> Any:
    """The values are cloned too: setting "step__C" would otherwise change the space's own object."""
    from sklearn.base import clone

    return clone(estimator).set_params(**clone(params, safe=False))


def nested(space: Mapping[str, Dimension], prefix: str, when: Mapping[str, Any] | None = None) -> Dimensions:
    """The space of a pipeline's step, under the pipeline's names and, if given, a further condition."""
    result = {}
    for name, dimension in space.items():
        result[prefix + name] = moved = copy.copy(dimension)
        moved.when = {prefix + parent: value for parent, value in dimension.when.items()} or dict(when or {})
    return result


class Option(NamedTuple):
    """One model of a choice: the search's estimator with that model in `step`, and its part of the space."""

    step: str
    label: Label
    estimator: Any
    space: Space


def options(estimator: Any, space: Space) -> list[Option]:
    """The models among which the space chooses; none unless each of its alternatives chooses one."""
    step = final_model(estimator, space.axes)[0].removesuffix("__")
    models: dict[Label, Any] = {}
    parts: dict[Label, list[Dimensions]] = {}
    for branch in space.branches:
        if (chooser := branch.by_name.get(step)) is None or not isinstance(chooser.dimension, Choice):
            return []
        for label, model in zip(chooser.dimension.labels, chooser.dimension.values, strict=True):
            code, part = chooser.axis.code(label), dict[str, Dimension]()
            for variable in branch.variables:  # Parents come first.
                parents_kept = all(parent.axis.name in part for parent in variable.conditions)
                if parents_kept and code in variable.conditions.get(chooser, [code]):
                    part[variable.axis.name] = kept = copy.copy(variable.dimension)
                    kept.when = {parent: value for parent, value in kept.when.items() if parent != step}
            models[label] = model
            parts.setdefault(label, []).append(part | {step: Choice({label: model})})
    return [
        Option(step, label, clone_with(estimator, {step: model}), Space(parts[label]))
        for label, model in models.items()
    ]


def model_name(estimator: Any, space: Space | None = None) -> str:
    """The class that is being tuned: of a pipeline, that of its last step, or those the space puts there."""
    step = ""
    while is_pipeline(estimator) and estimator.steps:
        step, estimator = f"{step}__{estimator.steps[-1][0]}".removeprefix("__"), estimator.steps[-1][1]
        if space is not None and step in space.axes:
            choices = [
                value for d in space.axes[step].dimensions if isinstance(d, Choice) for value in d.values
            ]
            return " or ".join(sorted(set(map(model_name, choices))))
    inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    return type(estimator).__name__ + (f"({model_name(inner)})" if hasattr(inner, "fit") else "")
