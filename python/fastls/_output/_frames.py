"""Columns as a frame."""

import importlib
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from numpy.typing import NDArray

_BACKENDS = ("pandas", "polars", "pyarrow")


def make_frame(columns: Mapping[str, NDArray[Any]], index: Any = None, backend: Any = None) -> Any:
    """A frame of the library that `backend` is or names, by default pandas. Only pandas keeps the index."""
    name = backend.__name__ if isinstance(backend, ModuleType) else "pandas" if backend is None else backend
    if not isinstance(name, str) or name not in _BACKENDS:
        raise ValueError(f"backend must be None, 'pandas', 'polars' or 'pyarrow', not {backend!r:.60}")
    library = importlib.import_module(name)
    if name == "pandas":
        return library.DataFrame(columns, index)
    # polars and Arrow infer the type of text and tuples from a list, but not from an array of objects.
    plain = {
        label: values.tolist() if values.dtype == object else values for label, values in columns.items()
    }
    return library.table(plain) if name == "pyarrow" else library.DataFrame(plain, strict=False)
