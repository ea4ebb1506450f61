"""The compiled module. cpp/bindings/ has one file for each section."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Doubles: TypeAlias = NDArray[np.float64]
# An array, a list of columns, or the indptr, indices, data and width of a CSR matrix.
_Table: TypeAlias = NDArray[Any] | list[NDArray[Any]] | tuple[NDArray[Any], NDArray[Any], NDArray[Any], int]

# runtime

class NotFinite(ValueError): ...

def thread_limit() -> int: ...
def set_thread_limit(threads: int, /) -> None: ...
def require_memory(size: float, purpose: str, /) -> None: ...
def find_non_finite(table: _Table, /) -> tuple[int, int] | None: ...
