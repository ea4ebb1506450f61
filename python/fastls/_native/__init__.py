"""The compiled module for this CPU, and its thread settings.

Call kernels as `_native.core.name(...)`, looked up at the call, so that tests can switch instruction sets.
"""

import operator
import os
from typing import TYPE_CHECKING, Any

import threadpoolctl

from fastls._native import _isa
from fastls._native._processors import default_threads

isa = _isa.choose(os.environ.get("FASTLS_ISA", ""))

if TYPE_CHECKING:
    from fastls._native import core as core
else:
    core = _isa.load(isa)

# Far past any machine; a larger count is a mistake that would exhaust the system's threads.
_MAX_THREADS = 4096


def config() -> dict[str, Any]:
    """Describe how fastls runs in this process.

    Returns
    -------
    dict
        ``"isa"`` is the instruction set in use: ``"avx512"``, ``"avx2"`` or ``"baseline"``.
        ``"available_isas"`` lists those that the environment variable ``FASTLS_ISA`` may name here.
        ``"threads"`` is the most threads that a call uses.

    Examples
    --------
    >>> import fastls
    >>> fastls.config()["isa"] in fastls.config()["available_isas"]
    True
    """
    return {"isa": isa, "available_isas": _isa.available(), "threads": core.thread_limit()}


def set_num_threads(n: int) -> None:
    """Set the most threads that a call uses, for the whole process.

    The default is the number of CPUs that the process may use, or ``OMP_NUM_THREADS`` if that is set.
    ``threadpoolctl.threadpool_limits`` works too. No compiled kernel's result depends on the number.

    Parameters
    ----------
    n : int
        From 1 to 4096.

    Examples
    --------
    >>> import fastls
    >>> before = fastls.config()["threads"]
    >>> fastls.set_num_threads(1)
    >>> fastls.config()["threads"]
    1
    >>> fastls.set_num_threads(before)
    """
    if isinstance(n, bool) or not hasattr(n, "__index__"):
        raise TypeError(f"n must be a whole number of threads, not {n!r}")
    if not 1 <= n <= _MAX_THREADS:
        raise ValueError(f"n must be from 1 to {_MAX_THREADS} threads, not {n}")
    core.set_thread_limit(operator.index(n))


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = internal_api = "fastls"
    # threadpoolctl finds a library by its file name, and the probe is the one that is always loaded.
    filename_prefixes = ("_fastls_cpu",)

    def get_num_threads(self) -> int:
        return core.thread_limit()

    def set_num_threads(self, num_threads: int) -> None:
        core.set_thread_limit(min(num_threads, _MAX_THREADS))

    def get_version(self) -> str:
        from fastls import __version__

        return __version__


core.set_thread_limit(min(default_threads(), _MAX_THREADS))
threadpoolctl.register(_Controller)
