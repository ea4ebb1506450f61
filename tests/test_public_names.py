"""Every call that a release accepted still binds.

`public_names.txt` records the names and signatures of 0.1, and never changes. A later release adds its own
record with `python tests/test_public_names.py VERSION`.
"""

import ast
import inspect
import math
import sys
from functools import reduce
from importlib import import_module
from inspect import Parameter
from pathlib import Path

import pytest

import fastls

HERE = Path(__file__).parent
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
# Changes under which every earlier call means what it did. Without the newer `timeout`, None stands for 20.
SAME_MEANING = {
    (record, "fastls.SMBOSearchCV"): ["n_iter has another default"]
    for record in ("public_names", "public_names_0.2")
}


def signature(function):
    full = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in full.parameters.values() if each.name != "self"]
    return str(full.replace(parameters=bare, return_annotation=full.empty))


def members(cls):
    for name in sorted(
        {name for base in cls.__mro__ if base.__module__.startswith("fastls") for name in vars(base)}
    ):
        # scikit-learn generates the set_*_request methods.
        if not name.startswith("_") and not name.endswith("_request"):
            member = getattr(cls, name)
            yield name + (signature(member) if callable(member) else "")


def listing():
    for module in map(import_module, ["fastls", "fastls.fmlp", "fastls.plot", "fastls.tune"]):
        for name in sorted(module.__all__):
            value, full_name = getattr(module, name), f"{module.__name__}.{name}"
            assert inspect.getdoc(value), f"{full_name} has no docstring"
            # Users get these from fastls and never construct them.
            made_by_us = name in ("Comparison", "Exhausted", "Experience", "Fit", "Fits", "Pruned", "Trial")
            yield full_name + ("" if made_by_us else signature(value))
            if inspect.isclass(value):
                yield from (f"{full_name}.{member}" for member in members(value))


def parameters(text):
    """The parameters of a signature as `signature` writes it."""
    function = ast.parse(f"def recorded{text}: ...")
    exec(compile(function, "signature", "exec"), namespace := {"nan": math.nan})
    return list(inspect.signature(namespace["recorded"]).parameters.values())


def breaks(old, new):
    """How a call that bound to the `old` signature fails, or means something else, with `new`."""
    old, new = parameters(old), parameters(new)
    by_name = {each.name: each for each in new}
    for position, before in enumerate(old):
        if before.kind in VARIADIC:
            if before.kind not in [each.kind for each in new]:
                yield f"{before} is gone"
            elif before.kind == Parameter.VAR_POSITIONAL and new[position].kind != before.kind:
                yield f"{before} has moved"
        elif (now := by_name.get(before.name)) is None:
            yield f"{before.name} is gone"
        elif before.kind in POSITIONAL and (now.kind not in POSITIONAL or new.index(now) != position):
            yield f"{before.name} has moved"
        elif now.kind == Parameter.POSITIONAL_ONLY != before.kind:
            yield f"{before.name} is no keyword"
        elif before.default is not Parameter.empty and repr(now.default) != repr(before.default):
            yield f"{before.name} has another default"
    for now in new:
        optional = now.default is not Parameter.empty or now.kind in VARIADIC
        if not optional and now.name not in [each.name for each in old]:
            yield f"{now.name} is new and required"


@pytest.mark.parametrize("record", sorted(HERE.glob("public_names*.txt")), ids=lambda path: path.stem)
def test_every_released_call_still_binds(record):
    public = {line.partition("(")[0] for line in listing()}
    for line in record.read_text().splitlines():
        name, bracket, rest = line.partition("(")
        assert name in public
        if bracket:
            now = signature(reduce(getattr, name.split(".")[1:], fastls))
            assert list(breaks(bracket + rest, now)) == SAME_MEANING.get((record.stem, name), []), name


@pytest.mark.parametrize(
    ("new", "broken"),
    [
        ("(a, b=1, *, c=2, d=3)", False),
        ("(a=0, b=1, c=2)", False),
        ("(a, b=1, d=3, *, c=2)", False),
        ("(a, d=3, b=1, *, c=2)", True),
        ("(a, *, b=1, c=2)", True),
        ("(a, /, b=1, *, c=2)", True),
        ("(a, b=1.0, *, c=2)", True),
        ("(a, b, *, c=2)", True),
        ("(a, b=1, *, c=2, d)", True),
        ("(x, b=1, *, c=2)", True),
        ("(a, b=1)", True),
    ],
)
def test_breaks_are_found(new, broken):
    assert any(breaks("(a, b=1, *, c=2)", new)) == broken


if __name__ == "__main__":
    with open(HERE / f"public_names_{sys.argv[1]}.txt", "x") as file:
        print(*listing(), sep="\n", file=file)
