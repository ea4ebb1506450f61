"""One BLAS thread for matrices too small to gain from more.

While trials or kernels keep the cores busy, BLAS threads that wait for each other make a call many times
slower, and they go on spinning after it.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

# The limit holds for the whole process, so only one thread at a time may set it and put it back.
_owner = threading.Lock()


@cache
def _libraries(with_scipy: bool) -> Any:
    """SciPy brings its own BLAS, so the search is repeated once that has loaded."""
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    if not _owner.acquire(blocking=False):
        yield
        return
    try:
        with _libraries("scipy.linalg" in sys.modules).limit(limits=1):
            yield
    finally:
        _owner.release()
