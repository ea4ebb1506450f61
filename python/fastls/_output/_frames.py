"""Which library's frames `to_frame` returns."""

import importlib.util
from types import ModuleType
from typing import Any

_BACKENDS = ("pandas", "polars", "pyarrow")


def frame_library(backend: Any = None) -> ModuleType:
    """The one that is named or given; by default pandas, or else polars."""
    if backend is not None:
        name = backend.__name__ if isinstance(backend, ModuleType) else backend
        if not isinstance(name, str) or name not in _BACKENDS:
            raise ValueError(f"backend must be None, 'pandas', 'polars' or 'pyarrow', not {backend!r:.60}")
        return importlib.import_module(name)
    for name in _BACKENDS[:2]:
        if importlib.util.find_spec(name):
            return importlib.import_module(name)
    raise ImportError("to_frame needs pandas or polars; install one of them")
