"""`Experience.from_datasets`: scores the same configurations on each of several data sets."""

import itertools
import math
import os
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import qmc
from sklearn.base import is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import check_cv, cross_val_score

from fastls._inputs import as_count, as_seed
from fastls._output._warnings import warn
from fastls.tune.experience._meta_features import meta_features
from fastls.tune.experience.runs._frames import dataset_name
from fastls.tune.experience.runs._imports import stored_runs
from fastls.tune.experience.runs._run_table import RunTable
from fastls.tune.models._wrappers import clone_with, model_name
from fastls.tune.space._grids import as_alternatives
from fastls.tune.space._space import Labels, Space, row_key
from fastls.tune.storage._database import Database
from fastls.tune.study._engine import Engine
from fastls.tune.study._optimize import optimize
from fastls.tune.study._settings import checked_text

# Every configuration is held in memory and cross-validated on every data set.
MAX_CONFIGURATIONS = 100_000
# Sobol points drawn for each configuration wanted, since integers and choices make some of them coincide.
_OVERSAMPLING = 8


def measure(
    estimator: Any,
    space: Any,
    datasets: Mapping[Any, tuple[Any, Any]],
    n_iter: int,
    options: dict[str, Any],
    storage: str | os.PathLike[str] | None,
    model: str | None,
    random_state: Any,
) -> list[RunTable]:
    """One study for each data set. `options` are for `cross_val_score`.

    What can be checked without fitting is checked for all data sets first.
    """
    space = Space(as_alternatives(space, "space"))
    model = checked_text("model", model) or model_name(estimator, space)
    n_iter = as_count(n_iter, "n_iter", maximum=MAX_CONFIGURATIONS)
    if isinstance(options["scoring"], list | tuple | set | dict):
        raise TypeError(f"scoring must be one metric, not {options['scoring']!r}")
    design = _design(space, n_iter, as_seed(random_state))
    tables = _checked_datasets(datasets)
    features, folds = {}, {}
    for name, (X, y) in tables.items():
        try:
            features[name] = meta_features(X, y)
            folds[name] = list(check_cv(options["cv"], y, classifier=is_classifier(estimator)).split(X, y))
        except ValueError as error:
            raise ValueError(f"datasets[{name!r}]: {error}") from error
    if storage is not None:
        _refuse_other_data(stored_runs(Database(storage, create=True), model), features)

    sources = []
    for name, (X, y) in tables.items():
        engine = Engine.open(
            space,
            maximize=True,
            method="grid",
            seed=0,
            candidates=design,
            meta_features=features[name],
            storage=storage,
            name=str(name),
            model=model,
        )
        if note := engine.omissions.describe("trials of another space"):
            warn(note)
        engine.register()
        arguments = options | {"X": X, "y": y, "cv": folds[name]}
        optimize(engine, partial(_score, estimator, arguments), n_trials=None, warns=False)
        sources.append(_runs(engine, name, features[name]))
    return sources


def _score(estimator: Any, options: dict[str, Any], params: dict[str, Any]) -> float:
    return float(cross_val_score(clone_with(estimator, params), error_score="raise", **options).mean())


def _design(space: Space, count: int, seed: int) -> list[Labels]:
    """At most `count` distinct configurations: all of a small finite space, or else Sobol points."""
    rng = np.random.default_rng(seed)
    rows: Any = [] if space.continuous else list(itertools.islice(space.grid(), _OVERSAMPLING * count + 1))
    if 0 < len(rows) <= _OVERSAMPLING * count:
        # In a grid's own order the invalid combinations come together, which would look like a broken model.
        rows = rng.permutation(rows)
    else:
        sobol = qmc.Sobol(len(space.axes) + 1, seed=rng)
        rows = space.at(sobol.random_base2(math.ceil(math.log2(_OVERSAMPLING * count))))
    distinct = {row_key(row): row for row in rows}
    return [space.labels(row) for row in itertools.islice(distinct.values(), count)]


def _checked_datasets(datasets: Any) -> dict[Any, tuple[Any, Any]]:
    if not isinstance(datasets, Mapping):
        raise TypeError(f"datasets must be a dict {{name: (X, y)}}, not a {type(datasets).__name__}")
    if not datasets:
        raise ValueError("datasets is empty")
    tables: dict[Any, tuple[Any, Any]] = {}
    for key, pair in datasets.items():
        name = dataset_name(key)
        if name is None or str(name) in map(str, tables):
            raise ValueError(f"datasets: the name {key!r} is empty, or the same as another")
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"datasets[{key!r}] must be a pair (X, y), not a {type(pair).__name__}")
        tables[name] = pair[0], pair[1]
    return tables


def _refuse_other_data(stored: list[RunTable], features: dict[Any, dict[str, float]]) -> None:
    """Resuming under a name whose data has changed would pass the old scores off as the new data's."""
    before = {name: values for runs in stored for name, values in runs.meta_features.items()}
    for name, now in features.items():
        old = before.get(str(name), {})
        if not all(math.isclose(old[key], now[key], abs_tol=1e-6) for key in old.keys() & now.keys()):
            raise ValueError(f"datasets: storage holds scores of other data named {name!r}; use another name")


def _runs(engine: Engine, name: Any, features: dict[str, float]) -> RunTable:
    records = engine.snapshot().records
    failed = [record for record in records if record.state == "failed"]
    if failed:
        warn(
            f"{len(failed)} of {len(records)} configurations failed on {name!r} and are left out, such as "
            f"{failed[0].labels}: {failed[0].error or 'the score is not finite'}",
            FitFailedWarning,
        )
    engine.close()
    return RunTable.from_trials(
        name,
        [record.labels for record in records],
        [record.score if isinstance(record.score, float) else math.nan for record in records],
        maximize=True,
        meta_features=features,
        origin=engine.uid,
    )
