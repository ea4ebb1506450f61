"""The public names and signatures. A later release may add to public_names.txt, but change nothing in it."""

import inspect
from importlib import import_module
from pathlib import Path

LISTING = Path(__file__).with_name("public_names.txt")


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
            made_by_us = name in ("Comparison", "Exhausted", "Experience", "Fit", "Fits", "Trial")
            yield full_name + ("" if made_by_us else signature(value))
            if inspect.isclass(value):
                yield from (f"{full_name}.{member}" for member in members(value))


def test_the_public_interface_is_the_listed_one():
    assert list(listing()) == LISTING.read_text().splitlines()


if __name__ == "__main__":
    LISTING.write_text("\n".join(listing()) + "\n")
