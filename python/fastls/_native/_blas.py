"""One BLAS thread for matrices too small to gain from more.

While trials or kernels keep the cores busy, BLAS threads that wait for each other make a call many times
slower, and they go on spinning after it.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

# The limit holds for the whole process, so the first thread to come sets it and the last to go puts it back.
_lock = threading.Lock()
_limit = ExitStack()
_users = 0


@cache
def _libraries(with_scipy: bool) -> Any:
    """SciPy brings its own BLAS, so the search is repeated once that has loaded."""
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_libraries("scipy.linalg" in sys.modules).limit(limits=1))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
