"""Which library's frames `to_frame` returns."""

import importlib.util
from types import ModuleType


def frame_library() -> ModuleType:
    """pandas, or else polars."""
    for name in ("pandas", "polars"):
        if importlib.util.find_spec(name):
            return importlib.import_module(name)
    raise ImportError("to_frame needs pandas or polars; install one of them")
