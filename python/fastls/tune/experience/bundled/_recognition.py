"""`experience="auto"`: finds the shipped runs that apply to an estimator and to the user's space."""

from collections.abc import Mapping
from typing import Any

from fastls.tune.experience.bundled._ensembles import ensemble_runs
from fastls.tune.experience.bundled._small import small_runs, small_table
from fastls.tune.experience.bundled._tables import ENSEMBLES, ScoreTable, as_runs
from fastls.tune.experience.runs._run_table import RunTable
from fastls.tune.models._catalogue import booster_to_stage, family_of, tunes_family
from fastls.tune.models._wrappers import Option, final_model, options
from fastls.tune.space._space import Space


def bundled_runs(
    estimator: Any, space: Space, fit_params: Mapping[str, Any] = {}, *, is_grid: bool = False
) -> list[RunTable]:
    """What the bundle knows about tuning the estimator over the space: a table for each model in it.

    `is_grid` says that the space is written as for `GridSearchCV`, so that no rounds are found.
    """
    if not (models := options(estimator, space)):
        if final_model(estimator, space.axes)[0].removesuffix("__") in space.axes:
            return []
        found = _runs(estimator, space, fit_params, is_grid)
        return [as_runs(*found)] if found and found[0].columns else []
    tables = []
    for option in models:
        if found := _runs(option.estimator, option.space, fit_params, is_grid):
            table, is_ensemble = found
            tables.append(
                as_runs(table.with_columns({option.step: option.label, **table.columns}), is_ensemble)
            )
    # For one surrogate of all the models, runs of only some would say nothing about which to choose.
    comparable = len(tables) == len(models) and len({runs.maximize for runs in tables}) == 1
    return tables if comparable or (not is_grid and options_to_race(estimator, space)) else []


def options_to_race(estimator: Any, space: Space) -> list[Option]:
    """The models of a choice, if each is to be tuned by a strategy of its own.

    That is so if one has the space of its family, unless the small tables compare them all.
    """
    models = options(estimator, space)
    families = [tunes_family(option.estimator, option.space.axes) for option in models]
    # On the small tables, boosting has its rounds in the space.
    compared = all(
        small_table(final_model(option.estimator)[1])
        and not booster_to_stage(option.estimator, option.space.axes, {})
        for option in models
    )
    return models if len(models) > 1 and any(families) and not compared else []


def _runs(
    estimator: Any, space: Space, fit_params: Mapping[str, Any], is_grid: bool
) -> tuple[ScoreTable, bool] | None:
    """One model's runs, and whether they are from the tables of ensembles."""
    prefix, model = final_model(estimator)
    staged = not is_grid and booster_to_stage(estimator, space.axes, fit_params) is not None
    if not staged and (name := small_table(model)):
        table = small_runs(name, model, prefix, space)
        return (table, False) if len(table.scores) else None
    family = family_of(model)
    if family is None or family.name not in ENSEMBLES:
        return None
    return ensemble_runs(family, model, prefix, space, staged), True
