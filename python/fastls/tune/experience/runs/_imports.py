"""Reads the runs that storage files, Optuna studies and scikit-learn searches hold."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fastls.tune.experience.runs import _meta_table
from fastls.tune.experience.runs._frames import dataset_name
from fastls.tune.experience.runs._run_table import RunTable
from fastls.tune.storage._database import Database
from fastls.tune.storage._record import is_feasible
from fastls.tune.storage._stored_study import read_results


def stored_runs(database: Database, model: str | None) -> list[RunTable]:
    return [
        RunTable.from_trials(
            r.name, r.labels, r.scores, maximize=r.maximize, meta_features=r.meta_features, origin=r.uid
        )
        for r in read_results(database, model)
    ]


def optuna_trials(study: Any) -> list[Any]:
    """All of a study's trials. Under Hyperband, a sampler gets a subclass that shows only one bracket."""
    import optuna

    return optuna.Study.get_trials(study, deepcopy=False)


def optuna_constraints(trial: Any) -> Mapping[str, float]:
    """Those of `set_constraint`, which is new in Optuna 5, and those of a sampler's `constraints_func`."""
    values = trial.system_attrs.get("constraints") or ()
    return {str(index): value for index, value in enumerate(values)} | getattr(trial, "constraints", {})


def optuna_identity(study: Any) -> str:
    """An id for an Optuna study: its name, which other storages may reuse, and its first trial's start."""
    first = optuna_trials(study)[:1]
    return f"optuna {study.study_name} {first[0].datetime_start if first else ''}"


def optuna_runs(studies: Any, meta_features: Any) -> list[RunTable]:
    if hasattr(studies, "get_trials"):
        studies = [studies]
    if isinstance(studies, str) or not hasattr(studies, "__iter__"):
        raise TypeError(f"studies must be an Optuna study, or a list or dict of them, not {studies!r}")
    named = studies.items() if isinstance(studies, Mapping) else [(None, study) for study in studies]
    described = None if meta_features is None else _meta_table.each_dataset(meta_features, "dataset")
    found = []
    for name, study in named:
        if not hasattr(study, "get_trials"):
            raise TypeError(f"studies must hold Optuna studies, not {type(study).__name__}")
        name = dataset_name(study.study_name if name is None else name)
        if len(study.directions) != 1:
            raise ValueError(
                f"studies: {name!r} is multi-objective, and experience has one score for each run"
            )
        if described is not None and str(name) not in described:
            raise ValueError(f"meta_features lacks data set {name!r}")
        # A pruned trial's last value is not on the scale of the final ones.
        trials = [trial for trial in study.get_trials(deepcopy=False) if trial.state.name == "COMPLETE"]
        required = {key for trial in trials for key in optuna_constraints(trial)}
        trials = [trial for trial in trials if is_feasible(optuna_constraints(trial), required)]
        found.append(
            RunTable.from_trials(
                name,
                [trial.params for trial in trials],
                [trial.value for trial in trials],
                maximize=study.direction.name == "MAXIMIZE",
                meta_features=described[str(name)] if described else None,
                origin=optuna_identity(study),
            )
        )
    return found


def search_runs(search: Any, dataset: Any, metric: str | None, meta_features: Any) -> RunTable:
    if not hasattr(search, "cv_results_"):
        raise ValueError(
            f"search must be a fitted scikit-learn search, and {type(search).__name__} has no cv_results_"
        )
    name = dataset_name(dataset)
    if name is None:
        raise ValueError(f"dataset must name the search's data set, not be {dataset!r}")
    # From scikit-learn 1.10, a halving search's cv_results_ hold only its last round.
    results = getattr(search, "all_cv_results_", search.cv_results_)
    metrics = [key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")]
    if metric is None:
        metric = metrics[0] if len(metrics) == 1 else getattr(search, "refit", None)
    if metric not in metrics:
        raise ValueError(f"score must name one of the search's metrics {metrics}")
    scores = list(results[f"mean_test_{metric}"])
    params = results["params"]
    if "n_resources" in results:
        # Successive halving: only the first round has scored every candidate on the same budget.
        scores = [
            score if round_ == 0 else math.nan for score, round_ in zip(scores, results["iter"], strict=True)
        ]
    features = None if meta_features is None else _meta_table.one_dataset(meta_features)
    runs = RunTable.from_trials(name, params, scores, maximize=True, meta_features=features)
    scoring = getattr(search, "scoring", None)
    return replace(runs, metric=scoring if isinstance(scoring, str) else str(metric))
