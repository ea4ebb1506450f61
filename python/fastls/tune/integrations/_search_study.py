"""The study behind one fit of `SMBOSearchCV`: its space, its experience and its place in the storage."""

import warnings
from contextlib import suppress
from typing import Any

from fastls._inputs import as_seed
from fastls.tune._experience import tables_of
from fastls.tune._settings import checked_text
from fastls.tune.experience._alignment import Omissions, align
from fastls.tune.experience._imports import stored_runs
from fastls.tune.experience._meta_features import meta_features
from fastls.tune.experience._meta_table import renamed
from fastls.tune.experience._pipelines import last_step, model_name
from fastls.tune.experience.bundled import recognise
from fastls.tune.space._dimensions import Choice
from fastls.tune.space._grids import as_alternatives
from fastls.tune.space._space import Space
from fastls.tune.storage._database import Database
from fastls.tune.storage._record import Header
from fastls.tune.storage._stored_study import claim_name
from fastls.tune.strategies import Problem, make_strategy
from fastls.tune.study._engine import Engine

# Stands in for the hyperparameters of an empty grid, which means the estimator as it is.
AS_GIVEN = "(as given)"


def open_engine(search: Any, X: Any, y: Any) -> Engine:
    """The engine for the arguments that the search holds."""
    space = _given_space(search)
    known = (
        recognise(search.estimator, space) if space is None or isinstance(search.experience, str) else None
    )
    if space is None:
        if known is None:
            raise ValueError(f"space is needed: fastls has no bundled one for {model_name(search.estimator)}")
        space = Space(known.space)
    name = checked_text("name", search.name)
    model = checked_text("model", search.model) or model_name(search.estimator, space)
    database = None if search.storage is None else Database(search.storage, create=True)
    if isinstance(search.experience, str):
        if search.experience != "auto":
            raise ValueError(
                f'experience must be "auto", None or a tune.Experience, not {search.experience!r}'
            )
        experience = [known.runs] if known else []
        if database is not None:
            aliases = _aliases(search.estimator, space)
            experience += [runs.renamed(aliases) for runs in stored_runs(database, model)]
    else:
        experience = list(tables_of(search.experience))
    features = None
    # The estimator is the judge of X, which need not be a table at all.
    with suppress(TypeError, ValueError):
        features = meta_features(X, y)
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
        warnings.warn(note, UserWarning, stacklevel=2)
    return engine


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
