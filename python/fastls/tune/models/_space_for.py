"""The space that is searched when the user gives none."""

from typing import Any, overload

from fastls.tune.models._catalogue import FAMILIES, family_of
from fastls.tune.models._wrappers import final_model, model_name, nested
from fastls.tune.space._dimensions import Choice, Dimension


@overload
def space_for(  # type: ignore[overload-overlap]
    estimator: list[Any] | tuple[Any, ...], *, step: str = "model"
) -> list[dict[str, Dimension]]: ...
@overload
def space_for(estimator: object) -> dict[str, Dimension]: ...
def space_for(estimator: Any, *, step: str = "model") -> dict[str, Dimension] | list[dict[str, Dimension]]:
    """Return the space that `SMBOSearchCV` searches for this estimator when it is given none.

    Parameters
    ----------
    estimator : estimator or list of estimators
        A classifier or regressor of LightGBM, XGBoost or CatBoost; scikit-learn's histogram gradient
        boosting, random forests, extra trees, nearest neighbours, MLPs, `AdaBoostClassifier`, `SVC` or
        `SVR`; its or fastls's logistic, Poisson, gamma or Tweedie regression; or a recommender of fastls. It
        may stand at the end of a pipeline, or inside `TransformedTargetRegressor` or
        `CalibratedClassifierCV`.

        A list is a choice among models. One that has no space is tried as it is.
    step : str, default "model"
        For a list, the parameter that takes the chosen model, such as the name of a pipeline's last step.

    Returns
    -------
    dict, or a list with one for each model
        A new one, under the names that `set_params` takes. That of a boosting library lacks the number of
        rounds, which the search finds from each fit.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from sklearn.linear_model import RidgeCV
    >>> from fastls import tune
    >>> list(tune.space_for(RandomForestRegressor()))
    ['max_features', 'min_samples_leaf', 'max_samples']
    >>> [list(part) for part in tune.space_for([RidgeCV(), RandomForestRegressor(bootstrap=False)])]
    [['model'], ['model', 'model__max_features', 'model__min_samples_leaf']]
    """
    if isinstance(estimator, list | tuple):
        return _choice(estimator, step)
    if not (space := _space(estimator)):
        prefix = final_model(estimator)[0]
        raise ValueError(
            f"space is needed: fastls has none for {model_name(estimator)} with these settings. "
            f"It has one for {', '.join(dict.fromkeys(each.title for each in FAMILIES.values()))}. "
            "Write your own with this model's names, like\n"
            f'    {{"{prefix}alpha": tune.Float(1e-3, 10, log=True), "{prefix}max_depth": tune.Int(2, 12), '
            f'"{prefix}loss": tune.Choice(["huber", "squared_error"])}}'
        )
    return space


def _space(estimator: Any) -> dict[str, Dimension]:
    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        raise TypeError(
            f"estimator must be an instance of an estimator, such as SVC(), not {estimator!r:.60}"
        )
    prefix, model = final_model(estimator)
    family = family_of(model)
    return {} if family is None else nested(family.space(model), prefix)


def _choice(estimators: list[Any] | tuple[Any, ...], step: str) -> list[dict[str, Dimension]]:
    if not estimators:
        raise ValueError("estimator is an empty list: give at least one model to choose from")
    if not isinstance(step, str):
        raise TypeError(f"step must be the name of a pipeline's step, not {step!r:.60}")
    names, alternatives = list[str](), []
    for estimator in estimators:
        space = nested(_space(estimator), f"{step}__")
        names.append(name := model_name(estimator))
        label = name if names.count(name) == 1 else f"{name} {names.count(name)}"
        alternatives.append({step: Choice({label: estimator}), **space})
    return alternatives
