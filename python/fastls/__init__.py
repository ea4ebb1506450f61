"""Fast least squares, matrix factorization, and tuning that learns from earlier runs."""

from importlib import import_module
from typing import Any

import lazy_loader

# Loading the compiled module registers it with threadpoolctl.
from fastls import _moved, _native  # noqa: F401

__version__ = "0.3.0"

# Each name in __init__.pyi is imported on first use, so that `lstsq` does not wait for scikit-learn.
_import, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("fmlp", "plot", "tune")]

_moved.register()


def __getattr__(name: str) -> Any:
    value = globals()[name] = _moved.find(__name__, name) if name in _moved.MOVED[__name__] else _import(name)
    return value


def _new(name: str) -> object:
    """An empty instance of a class, by its name in pickles. Pickles name this function: it must stay here."""
    module, _, attribute = name.rpartition(".")
    cls = getattr(import_module(module), attribute)
    return cls.__new__(cls)
