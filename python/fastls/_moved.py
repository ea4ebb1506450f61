"""Where the classes that pickles name by a private path are today."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

# The module that a pickle names, and the present place of each class in it. All but the first are gone.
MOVED: dict[str, dict[str, str]] = {
    "fastls": {"Summary": "fastls.linear.results._summary.Summary"},
    # Linear models
    "fastls.linear._adaline": {"Adaline": "fastls.Adaline"},
    "fastls.linear._fit": {"Fit": "fastls.Fit"},
    "fastls.linear._fits": {"Fits": "fastls.Fits"},
    "fastls.linear._perceptron": {"Perceptron": "fastls.Perceptron"},
    "fastls.linear._ridge_cv": {"RidgeCV": "fastls.RidgeCV"},
    "fastls.linear._subsets": {"BestSubset": "fastls.BestSubset"},
    "fastls.linear._summary": {"Summary": "fastls.Summary"},
    # Recommending
    "fastls.factorization._estimator": {"MatrixFactorization": "fastls.MatrixFactorization"},
    # Tuning
    "fastls.tune._cells": {"Cells": "fastls.tune.experience.runs._cells.Cells"},
    "fastls.tune._comparison": {"Comparison": "fastls.tune.Comparison"},
    "fastls.tune._database": {"Database": "fastls.tune.storage._database.Database"},
    "fastls.tune._dimensions": {
        "Choice": "fastls.tune.Choice",
        "Float": "fastls.tune.Float",
        "Int": "fastls.tune.Int",
    },
    "fastls.tune._experience": {"Experience": "fastls.tune.Experience"},
    "fastls.tune._optuna": {"OptunaSampler": "fastls.tune.OptunaSampler"},
    "fastls.tune._runs": {"Runs": "fastls.tune.experience.runs._run_table.RunTable"},
    "fastls.tune._search": {"SMBOSearchCV": "fastls.SMBOSearchCV"},
    "fastls.tune._space": {"Space": "fastls.tune.space._space.Space"},
    "fastls.tune._storage": {
        "Header": "fastls.tune.storage._record.Header",
        "StoredStudy": "fastls.tune.storage._stored_study.StoredStudy",
    },
    "fastls.tune._study": {"Study": "fastls.tune.Study"},
    "fastls.tune._trial": {"Record": "fastls.tune.storage._record.Record", "Trial": "fastls.tune.Trial"},
    "fastls.tune.strategies._protocol": {
        "Exhausted": "fastls.tune.Exhausted",
        "Past": "fastls.tune.strategies.PastRuns",
        "Problem": "fastls.tune.strategies.Problem",
    },
}


class _Alias(ModuleType):
    """Stands in for a module that is gone. It imports nothing until a pickle asks for a class."""

    def __getattr__(self, name: str) -> Any:
        if name not in MOVED[self.__name__]:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return find(self.__name__, name)


def find(module: str, name: str) -> Any:
    present_module, _, present_name = MOVED[module][name].rpartition(".")
    return getattr(import_module(present_module), present_name)


def register() -> None:
    sys.modules.update({name: _Alias(name) for name in MOVED if name != "fastls"})
