"""What the fuzz tests share: their number of cases, odd values, and the rule that they all check.

`FASTLS_FUZZ_CASES=100000` runs that many cases in all, from a new seed each time.
"""

import os
import signal
import warnings
from contextlib import contextmanager

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

_CASES = os.environ.get("FASTLS_FUZZ_CASES")
_USUAL_CASES = 2500
# A case takes milliseconds.
_CPU_SECONDS = 20

# A count is either small or past any memory: one between could be granted, and take minutes.
COUNTS = [0, 1, 2, 3, 17, -1, -(2**31), 2**44, 2**62, 2**63 - 1, -(2**63), 2**64]
REALS = [0.0, -0.0, 0.5, -1.5, 1e30, 1e-30, 1e160, 1e-160, 1.7e308, -1.7e308, 5e-324, np.nan, np.inf, -np.inf]
OTHERS = [
    None,
    True,
    False,
    "",
    "auto",
    b"1",
    1j,
    [],
    [1, 2],
    [[0.5], [1, 2]],
    (None,),
    {},
    np.float32(2),
    ...,
]
ODD = COUNTS + REALS + OTHERS


def cases(share):
    return settings(max_examples=round(share * int(_CASES or _USUAL_CASES)), derandomize=not _CASES)


@contextmanager
def refusal_allowed():
    """The block must end soon. It may warn, or raise one of the three exceptions with a message."""

    def hang(*_):
        raise AssertionError(f"the case took over {_CPU_SECONDS} s")

    timed = hasattr(signal, "setitimer")
    if timed:
        handler = signal.signal(signal.SIGVTALRM, hang)
        signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_SECONDS)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (ValueError, TypeError, MemoryError) as error:
        assert str(error)
    finally:
        if timed:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, handler)


def _pick(rng, values):
    return values[rng.integers(len(values))]


def _cell(array, rng):
    if array.dtype.kind in "iu":
        limits = np.iinfo(array.dtype)
        return _pick(rng, [0, 1, limits.min, limits.max, max(-2, limits.min), min(array.size, limits.max)])
    return _pick(rng, REALS)


def _overwritten(array, rng, share):
    array = array.copy()
    array[rng.random(array.shape) < share] = _cell(array, rng)
    return array


def _cut(array, rng):
    axis = rng.integers(array.ndim)
    return array.take(np.arange(rng.integers(max(array.shape[axis], 1))), axis)


_TYPES = ["f2", "f4", "f8", ">f8", "g", "i1", "i4", "i8", "u1", "u8", "?", "c16", "O", "U3", "M8[s]"]

ARRAY_DAMAGES = {
    "cut": _cut,
    "shortened": lambda a, rng: a[:-1].copy(),
    "lengthened": lambda a, rng: a.repeat(2, rng.integers(a.ndim)),
    "flattened": lambda a, rng: a.ravel().copy(),
    "given an axis": lambda a, rng: np.expand_dims(a, rng.integers(a.ndim + 1)).copy(),
    "without an axis": lambda a, rng: np.array(a.take(0, rng.integers(a.ndim))),
    "transposed": lambda a, rng: a.copy().T,
    "reversed": lambda a, rng: a.copy()[::-1],
    "one row repeated": lambda a, rng: np.broadcast_to(a[:1], a.shape),
    "retyped": lambda a, rng: a.astype(_pick(rng, _TYPES)),
    "rescaled": lambda a, rng: (a * _pick(rng, REALS)).astype(a.dtype),
    "a few overwritten": lambda a, rng: _overwritten(a, rng, 2 / a.size),
    "half overwritten": lambda a, rng: _overwritten(a, rng, 0.5),
    "all overwritten": lambda a, rng: _overwritten(a, rng, 1),
    "random bytes": lambda a, rng: np.frombuffer(rng.bytes(a.nbytes), a.dtype).reshape(a.shape).copy(),
}

seeds = st.integers(0, 2**32)
damages = st.sampled_from(list(ARRAY_DAMAGES))


def damaged(value, damage, rng):
    """An array after that damage, if it can take it; a shorter tuple or list; or else an odd value."""
    if isinstance(value, np.ndarray):
        try:
            with warnings.catch_warnings(action="ignore"):
                return ARRAY_DAMAGES[damage](value, rng)
        except (ValueError, TypeError, ArithmeticError, IndexError, RuntimeError):
            return value[None]
    if isinstance(value, (tuple, list)) and damage in ("cut", "shortened"):
        return value[:-1]
    alike = COUNTS if type(value) is int else REALS if type(value) is float else ODD
    return _pick(rng, ODD if damage == "retyped" else alike)


def has_nan(value):
    array = np.asarray(value)
    return array.dtype.kind == "f" and bool(np.isnan(array).any())
