"""The list of model families, and which one an estimator belongs to."""

from collections.abc import Collection, Mapping
from typing import Any

from fastls.tune.models import _fastls, _sklearn
from fastls.tune.models._boosting import Booster
from fastls.tune.models._catboost import CatBoost
from fastls.tune.models._family import Family, Params, is_instance
from fastls.tune.models._hist_boosting import HistBoosting
from fastls.tune.models._lightgbm import LightGBM
from fastls.tune.models._wrappers import final_model
from fastls.tune.models._xgboost import XGBoost

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        LightGBM(),
        XGBoost(),
        CatBoost(),
        HistBoosting(),
        _sklearn.RandomForest(),
        _sklearn.ExtraTrees(),
        _sklearn.AdaBoost(),
        _sklearn.LogisticRegression(),
        _sklearn.GeneralisedLinear(),
        _sklearn.SVC(),
        _sklearn.SVR(),
        _sklearn.Neighbours(),
        _sklearn.MLP(),
        _fastls.LogisticRegression(),
        _fastls.GeneralisedLinear(),
        _fastls.Ratings(),
        _fastls.Ranking(),
    )
}


def family_of(model: Any) -> Family | None:
    """The model's family, if that family's space suits its settings."""
    family = _by_class(model)
    return family if family is not None and family.accepts(model) else None


def alias_values(estimator: Any, params: Params) -> Params:
    """What else to set on an estimator that has been given `params`, so that no alias overrules them."""
    prefix, model = final_model(estimator)
    if (family := _by_class(model)) is None:
        return {}
    tuned = {name.removeprefix(prefix): value for name, value in params.items() if name.startswith(prefix)}
    return {prefix + name: value for name, value in family.alias_values(model.get_params(), tuned).items()}


def tunes_family(estimator: Any, names: Collection[str]) -> Family | None:
    """The family of the estimator's final model, if `names` has over half of that family's space."""
    prefix, model = final_model(estimator)
    if (family := family_of(model)) is None:
        return None
    own = family.space(model)
    kept = [name for name in own if any(prefix + alias in names for alias in family.aliases(name))]
    return family if 2 * len(kept) > len(own) else None


def booster_to_stage(estimator: Any, names: Collection[str], fit_params: Mapping[str, Any]) -> Booster | None:
    """The adapter that finds the rounds, if tuning `names` leaves them open and all settings are safe."""
    family, (prefix, model) = tunes_family(estimator, names), final_model(estimator)
    if not isinstance(family, Booster) or any(
        prefix + name in names for name in family.aliases(family.rounds)
    ):
        return None
    passed = {name.rpartition("__")[2] for name, value in fit_params.items() if value is not None}
    return (
        family
        if passed <= set(family.safe_fit_params.split()) and family.is_safe(model.get_params())
        else None
    )


def _by_class(model: Any) -> Family | None:
    return next((each for each in FAMILIES.values() if is_instance(model, each.package, each.classes)), None)
