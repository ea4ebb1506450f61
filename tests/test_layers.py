"""Imports and includes point one way, and no module reads another's private attributes."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parent.parent
# The subfolders of each folder that has any, lowest level first. Each may use those on a lower level only.
# A folder's own files stand at ".".
PYTHON_LEVELS = {
    "fastls": [". _native", "_output", "_inputs", "linear factorization fmlp", "tune", "plot"],
    "fastls/_inputs": [".", "keys"],
    # Linear models
    "fastls/linear": [
        "data",
        "formula",
        "solving",
        "effects",
        "inference",
        "results",
        "instruments",
        "selection",
        "penalised",
        "descent glm",
        ".",
    ],
    # Recommending
    "fastls/factorization": ["serving", "ratings ranking", "."],
    # Tuning
    "fastls/tune": [
        "space",
        "models strategies storage",
        "experience",
        "study",
        "integrations comparison",
        ".",
    ],
    "fastls/tune/experience": ["runs", "bundled", "."],
    "fastls/tune/integrations": ["search ."],
    "fastls/tune/storage": ["migrations", "."],
    "fastls/tune/strategies": ["inputs", "surrogates", "."],
}
CPP_LEVELS = {
    "cpp": ["runtime", "kernels", "linear", "factorization fmlp", "bindings"],
    "cpp/bindings": ["probe .", "linear"],
    "cpp/linear": [
        "moments",
        "solve",
        "methods",
        "inference",
        "batched selection descent penalised",
        "effects",
        "glm",
    ],
    "cpp/linear/glm": ["rows", "steps", "."],
    "cpp/factorization": [".", "ratings ranking"],
    "cpp/kernels": [".", "sparse"],
    "cpp/linear/moments": [".", "combining"],
    "cpp/linear/batched": ["rows", "lanes", "."],
}
# Private attributes that other modules may read, each with its reason.
SHARED_ATTRIBUTES = {
    "_asdict": "the public interface of named tuples",
    "_fields": "the same",
    "_make": "the same",
    "_replace": "the same",
    "_new": "pickles name it",
}

FILES = {path.relative_to(ROOT / "python"): path for path in sorted((ROOT / "python/fastls").rglob("*.py"))}
MODULES = {".".join(path.with_suffix("").parts).removesuffix(".__init__"): path for path in FILES}
TREES = {name: ast.parse(FILES[path].read_text(encoding="utf-8")) for name, path in MODULES.items()}


def imported(module):
    """The modules of fastls that this one imports: also inside a function, or for annotations alone."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in MODULES)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            for alias in node.names if node.module in MODULES else ():
                name = f"{node.module}.{alias.name}"
                if name != "fastls.__version__":
                    yield name if name in MODULES else node.module


def assert_downward(user, used, levels):
    """Where the two paths part, the user's branch must stand higher."""
    for depth, branches in enumerate(zip((*user.parent.parts, "."), (*used.parent.parts, "."), strict=False)):
        if branches[0] != branches[1]:
            order = levels["/".join(user.parts[:depth])]
            level = {name: number for number, names in enumerate(order) for name in names.split()}
            assert level[branches[0]] > level[branches[1]], f"{user} uses {used}"
            return


def test_python_imports_point_down():
    # `Experience.from_datasets` runs a study on each data set.
    for module in MODULES.keys() - {"fastls", "fastls.tune.experience._measuring"}:
        for used in imported(module):
            assert_downward(MODULES[module], MODULES[used], PYTHON_LEVELS)


def test_python_imports_have_no_cycle():
    graph = {module: set(imported(module)) - {module} for module in MODULES}
    TopologicalSorter(graph).prepare()


def test_no_module_reads_the_private_attributes_of_another():
    found = set()
    for module, tree in TREES.items():
        attributes = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
        private = [node for node in attributes if re.fullmatch(r"_[a-z]\w*", node.attr)]
        own = {node.attr for node in private if ast.unparse(node.value) in ("self", "cls", "super()")}
        own |= {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
        found |= {
            f"{module}: {node.attr}" for node in private if node.attr not in own | set(SHARED_ATTRIBUTES)
        }
    assert sorted(found) == []


def test_cpp_includes_point_down_and_have_no_cycle():
    graph = {}
    for path in (ROOT / "cpp").rglob("*.?pp"):
        text, user = path.read_text(encoding="utf-8"), path.relative_to(ROOT)
        graph[user] = {Path("cpp", name) for name in re.findall(r'#include "(.+)"', text)}
        for used in graph[user]:
            assert_downward(user, used, CPP_LEVELS)
        assert "bindings" in user.parts or not re.search("#include <(pybind11|Python)", text), user
    TopologicalSorter(graph).prepare()


def test_the_bindings_see_no_vector_code():
    """They are compiled once, for the baseline, so a vector type would differ from the kernels' own."""
    seen, waiting = set(), list((ROOT / "cpp/bindings").rglob("*.?pp"))
    while waiting:
        text = waiting.pop().read_text(encoding="utf-8")
        assert "<Eigen" not in text, sorted(seen)
        new = set(re.findall(r'#include "(.+)"', text)) - seen
        seen |= new
        waiting += [ROOT / "cpp" / name for name in new]
