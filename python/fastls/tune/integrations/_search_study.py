"""The study behind one fit of `SMBOSearchCV`: its space, its experience and its place in the storage."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from fastls._inputs import as_seed
from fastls._output._warnings import warn
from fastls.tune.experience._experience import tables_of
from fastls.tune.experience._meta_features import meta_features
from fastls.tune.experience.bundled import bundled_runs
from fastls.tune.experience.runs._alignment import Omissions, align
from fastls.tune.experience.runs._imports import stored_runs
from fastls.tune.experience.runs._meta_table import renamed
from fastls.tune.experience.runs._pipelines import last_step, model_name
from fastls.tune.models._space_for import space_for
from fastls.tune.space._dimensions import Choice, is_number
from fastls.tune.space._grids import as_alternatives
from fastls.tune.space._space import Labels, Space
from fastls.tune.storage._database import Database
from fastls.tune.storage._record import Header
from fastls.tune.storage._stored_study import claim_name
from fastls.tune.strategies import Problem, make_strategy
from fastls.tune.study._engine import Engine
from fastls.tune.study._settings import checked_text

# Stands in for the hyperparameters of an empty grid, which means the estimator as it is.
AS_GIVEN = "(as given)"


def space_of(search: Any) -> tuple[Space, bool]:
    """The space to search, and whether the user gave it."""
    space = _given_space(search)
    return space or Space(space_for(search.estimator)), space is not None


def open_engine(search: Any, space: Space, X: Any, y: Any) -> Engine:
    """The engine for the arguments that the search holds."""
    name = checked_text("name", search.name)
    model = checked_text("model", search.model) or model_name(search.estimator, space)
    database = None if search.storage is None else Database(search.storage, create=True)
    if isinstance(search.experience, str):
        if search.experience != "auto":
            raise ValueError(
                f'experience must be "auto", None or a tune.Experience, not {search.experience!r}'
            )
        experience = [] if (known := bundled_runs(search.estimator, space)) is None else [known]
        if database is not None:
            aliases = _aliases(search.estimator, space)
            experience += [runs.renamed(aliases) for runs in stored_runs(database, model)]
    else:
        experience = list(tables_of(search.experience))
    features = None
    # The estimator is the judge of X, which need not be a table at all.
    with suppress(TypeError, ValueError):
        features = meta_features(X, None if is_regressor(search.estimator) else y)
    seed, omissions = as_seed(search.random_state), Omissions()
    if database is not None:
        # A search that is refused must not take its name, so a wrong strategy has to show before the claim.
        past = align(experience, space)
        make_strategy(search.strategy, Problem(space, None, past, renamed(features or {}, past)))
        name = claim_name(database, Header(name or "search", model, True, space.to_json(), features or {}))
    engine = Engine.open(
        space,
        maximize=True,
        method=search.strategy,
        omissions=omissions,
        experience=experience,
        meta_features=features,
        storage=search.storage,
        name=name,
        model=model,
        seed=seed,
    )
    # What does not fit is worth a warning only in experience that the user passed.
    if not isinstance(search.experience, str) and (note := omissions.describe("past runs")):
        warn(note)
    return engine


def own_values(estimator: Any, space: Space, more: list[str]) -> tuple[dict[str, Any], Labels]:
    """The estimator's own values of the hyperparameters and of `more`, and labels for the first.

    They need not be in the space.
    """
    given, params = estimator.get_params(), dict[str, Any]()
    for name, dimension in space.alternatives[0].items():
        if name in given and all(given[parent] == value for parent, value in dimension.when.items()):
            params[name] = given[name]
    values = params | {name: given[name] for name in more if name in given}
    with suppress(ValueError):
        return values, space.check(params)
    plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in params.items()}
    return values, {
        name: value
        if isinstance(value, int | str | None) or (is_number(value) and math.isfinite(value))
        else repr(value)
        for name, value in plain.items()
    }


def _given_space(search: Any) -> Space | None:
    given = [
        name for name in ("space", "param_grid", "param_distributions") if getattr(search, name) is not None
    ]
    if not given:
        return None
    if len(given) > 1:
        raise ValueError(f"{given[0]} and {given[1]} are two names for one argument: pass only one")
    alternatives = as_alternatives(getattr(search, given[0]), given[0])
    return Space(alternatives if any(alternatives) else {AS_GIVEN: Choice([True])})


def _aliases(estimator: Any, space: Space) -> dict[str, str]:
    """The space's names for what the model's parameters are called alone and under `make_pipeline`."""
    prefix, last = last_step(estimator)
    own = [name.removeprefix(prefix) for name in space.axes if name.startswith(prefix)]
    aliases = {old + name: prefix + name for name in own for old in ("", f"{type(last).__name__.lower()}__")}
    return {old: new for old, new in aliases.items() if old not in space.axes}
