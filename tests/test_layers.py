"""Imports and includes point one way."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# Each may use those on a lower level only.
PYTHON_LEVELS = {
    "_frames": 0,
    "_native": 0,
    "_progress": 0,
    "_stored": 0,
    "_inputs": 1,
    "linear": 2,
    "factorization": 2,
    "fmlp": 2,
    "tune": 3,
    "plot": 4,
}
CPP_LEVELS = {"runtime": 0, "linear": 1, "factorization": 2, "fmlp": 2, "bindings": 3}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        yield from (name.split(".")[1] for name in names if name.startswith("fastls."))


@pytest.mark.parametrize(
    "part", sorted({p.stem for p in (ROOT / "python/fastls").glob("*") if "__" not in p.name} - {"py"})
)
def test_python_imports(part):
    package = ROOT / "python/fastls"
    for path in [*package.glob(f"{part}.py"), *package.glob(f"{part}/**/*.py")]:
        for used in set(imported_parts(path)) - {part, "__version__"}:
            assert PYTHON_LEVELS[used] < PYTHON_LEVELS[part], f"{path} imports fastls.{used}"


@pytest.mark.parametrize("part", CPP_LEVELS)
def test_cpp_includes(part):
    for path in (ROOT / "cpp" / part).rglob("*.?pp"):
        text = path.read_text(encoding="utf-8")
        for used in set(re.findall(r'#include "(\w+)/', text)) - {part}:
            assert CPP_LEVELS[used] < CPP_LEVELS[part], f"{path} includes {used}/"
        assert part == "bindings" or not re.search(r"#include <(pybind11|Python)", text), (
            f"{path} knows Python"
        )


def test_the_bindings_see_no_vector_code():
    """They are compiled once, for the baseline, so a vector type would differ from the kernels' own."""
    seen, waiting = set(), list((ROOT / "cpp/bindings").glob("*.?pp"))
    while waiting:
        text = waiting.pop().read_text(encoding="utf-8")
        assert "<Eigen" not in text, sorted(seen)
        new = set(re.findall(r'#include "(.+)"', text)) - seen
        seen |= new
        waiting += [ROOT / "cpp" / name for name in new]
