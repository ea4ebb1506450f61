"""The study behind one fit of `SMBOSearchCV`: its space, its experience and its place in the storage."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from fastls._inputs import as_seed
from fastls.tune._alignment import Omissions
from fastls.tune._bundled import recognise
from fastls.tune._database import Database
from fastls.tune._dimensions import Choice
from fastls.tune._experience import Experience
from fastls.tune._grids import as_alternatives
from fastls.tune._meta_features import meta_features
from fastls.tune._meta_table import renamed
from fastls.tune._pipelines import last_step
from fastls.tune._settings import checked_experience, checked_text
from fastls.tune._space import Space
from fastls.tune._storage import Header, claim_name
from fastls.tune._study import Study
from fastls.tune.strategies import Problem, make_strategy

if TYPE_CHECKING:
    from fastls.tune._search import SMBOSearchCV

# Stands in for the hyperparameters of an empty grid, which means the estimator as it is.
AS_GIVEN = "(as given)"


def start_study(search: "SMBOSearchCV", X: Any, y: Any) -> Study:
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
    experience = search.experience
    if isinstance(experience, str):
        if experience != "auto":
            raise ValueError(f'experience must be "auto", None or a tune.Experience, not {experience!r}')
        experience = known.experience if known else Experience()
        if database is not None:
            experience += Experience.open(database.path, model=model)._renamed(
                _aliases(search.estimator, space)
            )
        experience = Experience._of(experience._sources)
        experience._unasked = True
    features = None
    # The estimator is the judge of X, which need not be a table at all.
    with suppress(TypeError, ValueError):
        features = meta_features(X, y)
    experience, seed = checked_experience(experience), as_seed(search.random_state)
    if database is not None:
        # A search that is refused must not take its name, so a wrong strategy has to show before the claim.
        past = experience._aligned(space, Omissions())
        make_strategy(search.strategy, Problem(space, None, past, renamed(features or {}, past)))
        name = claim_name(database, Header(name or "search", model, True, space.to_json(), features or {}))
    return Study(
        space,
        maximize=True,
        strategy=search.strategy,
        experience=experience,
        meta_features=features,
        storage=search.storage,
        name=name,
        model=model,
        seed=seed,
    )


def model_name(estimator: Any, space: Space | None = None) -> str:
    """The class that is being tuned: of a pipeline, that of its last step, or those the space puts there."""
    prefix, last = last_step(estimator)
    axis = space.axes.get(prefix.removesuffix("__")) if space else None
    if axis is not None:
        choices = [value for d in axis.dimensions if isinstance(d, Choice) for value in d.values]
        return " or ".join(sorted(set(map(model_name, choices))))
    inner = getattr(last, "estimator", None)
    return type(last).__name__ + (f"({model_name(inner)})" if hasattr(inner, "fit") else "")


def _given_space(search: "SMBOSearchCV") -> Space | None:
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
