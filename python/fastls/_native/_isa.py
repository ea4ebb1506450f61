"""Chooses and loads the compiled module of one instruction set."""

import os
from importlib import import_module
from types import ModuleType

try:
    from fastls._native._fastls_cpu import level
except ModuleNotFoundError as error:
    raise ImportError(
        "this copy of fastls is not compiled: run `pip install .` or `make build` in its checkout"
    ) from error

# By the level that the probe reports.
_NAMES = ("baseline", "avx2", "avx512")


def available() -> list[str]:
    """The instruction sets that were built and that this CPU runs, the best last."""
    folder = os.path.dirname(__file__)
    return [name for name in _NAMES[: level + 1] if os.path.isdir(os.path.join(folder, name))]


def choose(requested: str) -> str:
    """The instruction set that `requested` names or, if it is empty, the best one."""
    usable = available()
    if not usable:
        raise ImportError("this copy of fastls was built for no instruction set that this CPU runs")
    name = requested.strip().lower() or usable[-1]
    if name in usable:
        return name
    if name not in _NAMES:
        cause = "is not an instruction set"
    elif _NAMES.index(name) > level:
        cause = "cannot run on this CPU"
    else:
        cause = "was not built"
    raise ImportError(f"FASTLS_ISA={requested!r} {cause}: unset it, or choose one of {', '.join(usable)}")


def load(name: str) -> ModuleType:
    return import_module(f"fastls._native.{name}.core")
