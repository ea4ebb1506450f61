"""Hyperparameter tuning that learns from earlier runs."""

from importlib.util import find_spec
from typing import Any

import lazy_loader

# Each name in __init__.pyi is imported on first use.
_import, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    # Refusing only the call keeps `import *` and `help` working without Optuna.
    return _without_optuna if name == "OptunaSampler" and find_spec("optuna") is None else _import(name)


def _without_optuna(*arguments: object, **options: object) -> None:
    raise ImportError("tune.OptunaSampler needs Optuna: pip install optuna")
