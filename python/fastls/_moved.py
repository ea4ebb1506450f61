"""Where the classes that the pickles of release 0.1 name are today."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

# A module that is gone, and the present place of each class that it held.
MOVED: dict[str, dict[str, str]] = {
    # Linear models
    "fastls.linear._adaline": {"Adaline": "fastls.Adaline"},
    "fastls.linear._fit": {"Fit": "fastls.Fit"},
    "fastls.linear._fits": {"Fits": "fastls.Fits"},
    "fastls.linear._perceptron": {"Perceptron": "fastls.Perceptron"},
    "fastls.linear._summary": {"Summary": "fastls.Summary"},
    # Recommending
    "fastls.factorization._estimator": {"MatrixFactorization": "fastls.MatrixFactorization"},
    # Tuning
}


class _Alias(ModuleType):
    """Stands in for a module that is gone. It imports nothing until a pickle asks for a class."""

    def __getattr__(self, name: str) -> Any:
        if name not in MOVED[self.__name__]:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        module, _, present = MOVED[self.__name__][name].rpartition(".")
        return getattr(import_module(module), present)


def register() -> None:
    sys.modules.update({name: _Alias(name) for name in MOVED})
