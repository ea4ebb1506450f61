"""A stand-in for the compiled module that sees each call into it."""

from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from unittest import mock

from fastls import _native

# Settings, and the loading of stored state, which test_fuzz_state.py covers.
_SETTINGS = {"load_moments", "require_memory", "set_thread_limit", "thread_limit"}

KERNELS = sorted(
    name
    for name, value in vars(_native.core).items()
    if callable(value) and not isinstance(value, type) and name not in _SETTINGS
)


@contextmanager
def spying(around):
    """Each call of a kernel becomes `around(name, kernel, *arguments)`."""
    members = vars(_native.core)
    watched = {name: partial(around, name, members[name]) for name in KERNELS}
    with mock.patch.object(_native, "core", SimpleNamespace(**members | watched)):
        yield
