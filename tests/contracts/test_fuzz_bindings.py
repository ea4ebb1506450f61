"""The compiled module trusts no argument: real calls into it are recorded, damaged and made again."""

from collections import defaultdict
from functools import cache

import numpy as np
import pytest
from hypothesis import given, note
from hypothesis import strategies as st

from contracts.calls import CALLS, build, run
from contracts.fuzzing import ODD, cases, damaged, damages, refusal_allowed, seeds
from contracts.spy import KERNELS, spying
from contracts.state import leaves, replaced
from fastls import _native


def copied(value):
    """Some kernels write to their arguments. Each copy ends with its allocation, where ASan is watching."""
    if isinstance(value, (tuple, list)):
        return (list if isinstance(value, list) else tuple)(map(copied, value))
    return value.copy() if isinstance(value, np.ndarray) else value


@cache
def recorded():
    """For each kernel, the arguments that it last got from each call of the table."""
    found = defaultdict(dict)
    for call in CALLS:

        def record(name, kernel, *arguments, call=call):
            found[name][call] = copied(arguments)
            return kernel(*arguments)

        with spying(record):
            run(build(call, "small"))
    return {name: list(each.values()) for name, each in found.items()}


def as_sparse(array):
    rows, columns = np.nonzero(array)
    return rows.searchsorted(np.arange(len(array) + 1)), columns.copy(), array[rows, columns], array.shape[1]


def in_another_form(arguments, rng):
    """A leading table may also come as a list of columns, or as sparse rows."""
    first = arguments[0]
    if not (isinstance(first, np.ndarray) and first.ndim == 2 and first.dtype == float):
        return arguments
    return ((first, list(first.T), as_sparse(first))[rng.integers(3)], *arguments[1:])


@pytest.mark.parametrize("name", ["weight_scale", "rows", "exact"])
def test_any_value_among_the_numbers_of_stored_moments_is_taken_or_refused(name):
    moments, *options = recorded()["solve_moments"][0]
    for value in [*ODD, 10**400]:
        with refusal_allowed():
            _native.core.solve_moments(_native.core.load_moments(moments.state() | {name: value}), *options)


@cases(0.4)
@given(st.sampled_from(KERNELS), st.lists(damages, min_size=1, max_size=2), seeds)
def test_a_kernel_returns_or_refuses(name, chosen, seed):
    rng = np.random.default_rng(seed)
    arguments = copied(in_another_form(recorded()[name][seed % len(recorded()[name])], rng))
    for damage in chosen:
        found = leaves(arguments)
        path, leaf = found[rng.integers(len(found))]
        if rng.random() < 0.9:
            arguments = replaced(arguments, path, damaged(leaf, damage, rng))
        else:
            whole = arguments[path[0]]
            new = whole[:-1] if isinstance(whole, (tuple, list)) else ODD[rng.integers(len(ODD))]
            arguments = replaced(arguments, path[:1], new)
        note(f"changed {path}")
    with refusal_allowed():
        getattr(_native.core, name)(*arguments)
