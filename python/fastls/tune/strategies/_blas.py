"""One BLAS thread while a surrogate works.

Its matrices are too small to gain from more, and while trials keep the cores busy, BLAS threads that
wait for each other make a suggestion many times slower.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

# The limit holds for the whole process, so only one thread at a time may set it and put it back.
_owner = threading.Lock()


@cache
def _libraries() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    if not _owner.acquire(blocking=False):
        yield
        return
    try:
        with _libraries().limit(limits=1):
            yield
    finally:
        _owner.release()
