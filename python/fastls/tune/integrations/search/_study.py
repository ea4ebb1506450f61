"""The study behind one fit of `SMBOSearchCV`: its space, its experience and its place in the storage."""

from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from typing import Any

from sklearn.base import is_regressor

from fastls._inputs import as_seed
from fastls._output._warnings import warn
from fastls.tune.experience._experience import tables_of
from fastls.tune.experience._meta_features import meta_features
from fastls.tune.experience.bundled import bundled_runs
from fastls.tune.experience.runs._alignment import Omissions, align
from fastls.tune.experience.runs._imports import stored_runs
from fastls.tune.experience.runs._meta_table import renamed
from fastls.tune.experience.runs._run_table import RunTable
from fastls.tune.integrations.search._digests import Identity
from fastls.tune.integrations.search._folds import Job
from fastls.tune.integrations.search._strategies import strategy_for
from fastls.tune.models._catalogue import booster_to_stage
from fastls.tune.models._family import Params
from fastls.tune.models._space_for import space_for
from fastls.tune.models._wrappers import final_model, model_name
from fastls.tune.space._dimensions import Choice, Dimension, label_of
from fastls.tune.space._grids import as_alternatives
from fastls.tune.space._space import Labels, Space
from fastls.tune.storage._database import Database
from fastls.tune.storage._record import Header
from fastls.tune.storage._searches import StoredSearch, studies_of_origin
from fastls.tune.strategies import Problem, make_strategy
from fastls.tune.study._engine import Engine
from fastls.tune.study._settings import checked_text

# Stands in for the hyperparameters of an empty grid, which means the estimator as it is.
AS_GIVEN = "(as given)"


class SearchStudy:
    """Opens the engine for the arguments that the search holds. `exits` closes it, and releases its claim.

    Attributes
    ----------
    tries_as_given : whether the first trial is the estimator as given, as it is if the user gave no space
    is_grid : whether the space has only lists and distributions, and so must score as in `GridSearchCV`
    finished : set it to say that the same call is not to resume this study
    """

    def __init__(self, search: Any, job: Job, identity: Identity | None, exits: ExitStack) -> None:
        self._estimator, self._fit_params = search.estimator, job.routed.fit
        self.space, self.tries_as_given, self.is_grid = _space_of(search)
        self.stored: StoredSearch | None = None
        self.finished = False
        name = checked_text("name", search.name)
        model = checked_text("model", search.model) or model_name(search.estimator, self.space)
        database = None
        if search.storage is not None:
            database = exits.enter_context(closing(Database(search.storage, create=True)))
        if isinstance(search.experience, str):
            if search.experience != "auto":
                raise ValueError(
                    f'experience must be "auto", None or a tune.Experience, not {search.experience!r}'
                )
            experience = bundled_runs(search.estimator, self.space, job.routed.fit, is_grid=self.is_grid)
            if database is not None and identity is not None:
                # In nested cross-validation, the other clones have seen this one's test rows.
                siblings = studies_of_origin(database, identity.origin) if identity.is_clone else set()
                experience += self._under_own_names(stored_runs(database, model), siblings)
        else:
            experience = list(tables_of(search.experience))
        features = None
        # Only the estimator can refuse X, which need not be a table at all.
        with suppress(TypeError, ValueError):
            features = meta_features(job.X, None if is_regressor(search.estimator) else job.y)
        seed, omissions = as_seed(search.random_state), Omissions()
        if database is not None and identity is not None:
            # Check the strategy first, so that a search which is refused does not take a name in the file.
            past = align(experience, self.space)
            make_strategy(search.strategy, Problem(self.space, None, past, renamed(features or {}, past)))
            header = Header(name or "search", model, True, self.space.to_json(), features or {})
            self.stored = stored = StoredSearch(
                database, header, identity.call, identity.origin, identity.seed
            )
            exits.callback(lambda: stored.release(self.finished))
            name, experience = stored.name, [runs for runs in experience if runs.origin != stored.uid]
        self.engine = Engine.open(
            self.space,
            maximize=True,
            method=search.strategy,
            omissions=omissions,
            experience=experience,
            meta_features=features,
            storage=search.storage,
            name=name,
            model=model,
            seed=seed,
            retries=True,
        )
        exits.callback(self.engine.close)
        if isinstance(search.strategy, str) and search.strategy == "auto" and not self.is_grid:
            self.engine.strategy = strategy_for(search.estimator, self.engine.problem, experience)
        # What does not fit is worth a warning only in experience that the user passed.
        if not isinstance(search.experience, str) and (note := omissions.describe("past runs")):
            warn(note)

    def as_given(self) -> tuple[Params, Labels]:
        """The estimator's own values of all that other trials set, and the labels of those in the space.

        They need not lie within its bounds.
        """
        given, tuned = self._estimator.get_params(), Params()
        for name, dimension in self.space.alternatives[0].items():
            if name in given and all(given[parent] == value for parent, value in dimension.when.items()):
                tuned[name] = given[name]
        labels = {name: label_of(value) for name, value in tuned.items()}
        with suppress(ValueError):
            labels = self.space.check(tuned)
        prefix, model = final_model(self._estimator)
        if (booster := booster_to_stage(self._estimator, self.space.axes, self._fit_params)) is None:
            return tuned, labels
        own = model.get_params()
        stopping = booster.own_stopping_off(own)
        names = [booster.name_in(own, booster.rounds), *stopping]
        more = {name: own[name] for name in names if name in own} | (
            stopping if booster.stops_by_eval_set else {}
        )
        return tuned | {prefix + name: value for name, value in more.items()}, labels

    def _under_own_names(self, stored: list[RunTable], left_out: set[str]) -> list[RunTable]:
        """Stored runs may be of the bare model, or of one at the end of `make_pipeline`."""
        prefix, model = final_model(self._estimator)
        own = [name.removeprefix(prefix) for name in self.space.axes if name.startswith(prefix)]
        names = {
            old + name: prefix + name for name in own for old in ("", f"{type(model).__name__.lower()}__")
        }
        names = {old: new for old, new in names.items() if old not in self.space.axes}
        return [runs.renamed(names) for runs in stored if runs.origin not in left_out]


def _space_of(search: Any) -> tuple[Space, bool, bool]:
    """The space, whether it is the default one, and whether it is written as for `GridSearchCV`."""
    given = [
        name for name in ("space", "param_grid", "param_distributions") if getattr(search, name) is not None
    ]
    if not given:
        return Space(space_for(search.estimator)), True, False
    if len(given) > 1:
        raise ValueError(f"{given[0]} and {given[1]} are two names for one argument: pass only one")
    written = getattr(search, given[0])
    alternatives = as_alternatives(written, given[0])
    grids = (
        alternatives if isinstance(written, Space) else [written] if isinstance(written, Mapping) else written
    )
    is_grid = not any(isinstance(entry, Dimension) for grid in grids for entry in grid.values())
    space = Space(alternatives if any(alternatives) else {AS_GIVEN: Choice([True])})
    _require_steps(search.estimator, space)
    return space, False, is_grid


def _require_steps(estimator: Any, space: Space) -> None:
    """The boosting libraries take any name as a parameter, and would ignore a choice among models."""
    known = estimator.get_params()
    for name, axis in space.axes.items():
        values = [value for each in axis.dimensions if isinstance(each, Choice) for value in each.values]
        if "__" not in name and name not in known and any(hasattr(value, "fit") for value in values):
            raise ValueError(
                f"Invalid parameter {name!r}: the space chooses its model, but the estimator has no such "
                f"step. Search Pipeline([({name!r}, model)]), or give space_for the step's name as step="
            )
