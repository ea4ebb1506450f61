"""The names in an expression that are not columns: transforms, and the caller's functions and constants."""

import copy
import importlib
import inspect
import pickle
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from fastls._output._warnings import warn
from fastls.linear.formula import _formulaic
from fastls.linear.formula._splines import natural_splines


@cache
def transforms() -> dict[str, Any]:
    import pandas as pd

    ours = {"pd": pd, "sqrt": np.sqrt, "ns": _formulaic.as_stateful(natural_splines)}
    return _formulaic.transforms() | ours


class Borrowed:
    """A value from the caller's scope. It pickles as a module's name or as bytes, so a fit always opens."""

    def __init__(self, name: str, value: Any) -> None:
        self.name = name
        self.value = copy.deepcopy(value) if isinstance(value, (list, dict, set, np.ndarray)) else value

    def __deepcopy__(self, memo: Any) -> "Borrowed":
        return self

    def __reduce__(self) -> tuple[type, tuple[Any]]:
        if isinstance(self.value, ModuleType):
            return str, (self.value.__name__,)
        try:
            stored = pickle.dumps(self.value)
        except (pickle.PicklingError, AttributeError, TypeError):
            stored = b""
        if not stored or b"__main__" in stored:
            where = "only in a program that defines it too" if stored else "no more"
            warn(
                f"the formula uses {self.name!r}, which a pickle cannot hold, so the loaded fit predicts "
                f"{where}. Define it in a module that can be imported, or add its result to the data"
            )
        return bytes, (stored,)


def value_of(name: str, borrowed: Borrowed | str | bytes) -> Any:
    if isinstance(borrowed, Borrowed):
        return borrowed.value
    try:
        return importlib.import_module(borrowed) if isinstance(borrowed, str) else pickle.loads(borrowed)
    except (EOFError, AttributeError, ImportError):
        raise ValueError(
            f"this fit cannot predict: its formula uses {name!r}, which its pickle does not hold. Define or "
            "install that here if it has a module, or else fit again"
        ) from None


def borrow(name: str) -> Borrowed | None:
    """What the name means in the code that called fastls."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "fastls":
        frame = frame.f_back
    # A comprehension or a lambda has its own frame, and sees only the outer names that its code uses.
    while frame and name not in frame.f_locals and _is_inline(frame.f_code.co_name):
        if frame.f_back is None or frame.f_back.f_globals is not frame.f_globals:
            break
        frame = frame.f_back
    for names in (frame.f_locals, frame.f_globals) if frame else ():
        if name in names:
            return Borrowed(name, names[name])
    return None


def _is_inline(code_name: str) -> bool:
    return code_name.startswith("<") and code_name != "<module>"
