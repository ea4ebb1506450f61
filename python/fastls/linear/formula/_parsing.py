"""A formula's parts, by formulaic's grammar. What follows a bar names the absorbed effects."""

import ast
import re
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

_AS_LEVELS = re.compile(r"C\((?:`([^`]+)`|(\w+))\)")
_QUOTED = re.compile(r"""\bQ\((["'])(.+?)\1\)""")
_TICKED = re.compile("`([^`]+)`")
# Names that a transform may be given as values.
_NO_COLUMNS = {"np", "contr", "Diff", "Helmert", "Poly", "Sum", "Treatment", "bool", "float", "int", "str"}
# The transforms that keep no state, and give the same on an array as on a series.
ARITHMETIC: dict[str, Any] = {"np": np, "I": np.asarray} | {
    name: getattr(np, name) for name in ("log", "log2", "log10", "exp")
}


class Term(NamedTuple):
    """`column` is the one that the term is, if any, and `levels` says that it asks for its levels."""

    source: Any
    label: str
    variables: frozenset[str]
    column: str | None
    levels: bool
    arithmetic: CodeType | None


class Parts(NamedTuple):
    """Each effect crosses one or more columns."""

    targets: tuple[Term, ...]
    terms: tuple[Term, ...]
    intercept: bool
    effects: tuple[tuple[str, ...], ...]


@lru_cache(maxsize=256)
def parse(formula: str) -> Parts:
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    try:
        parsed: Any = Formula(formula)
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"the formula cannot be read: {error}") from None
    left, right = getattr(parsed, "lhs", None), getattr(parsed, "rhs", None)
    sides = right if isinstance(right, tuple) else (right, ())
    if left is None or isinstance(left, tuple) or not len(left) or len(sides) > 2:
        raise ValueError(f"the formula must read 'y ~ terms' or 'y ~ terms | effects', not {formula!r:.200}")
    terms = tuple(_term(each) for each in sides[0] if each != "1")
    effects = tuple(tuple(map(_key_column, each.factors)) for each in sides[1] if each != "1")
    return Parts(tuple(map(_term, left)), terms, len(terms) < len(sides[0]), effects)


def _column(factor: Any) -> str | None:
    if factor.eval_method.value == "lookup":
        return str(factor.expr)
    found = _AS_LEVELS.fullmatch(factor.expr)
    return found and (found[1] or found[2])


def _key_column(factor: Any) -> str:
    if (column := _column(factor)) is None:
        raise ValueError(
            f"an absorbed effect must be a column, or columns joined by ':', not {factor.expr!r}"
        )
    return column


def _variables(factor: Any) -> set[str]:
    """formulaic's own list leaves out the arguments of transforms that keep a state."""
    if factor.eval_method.value != "python":
        return {factor.expr} if factor.eval_method.value == "lookup" else set()
    quoted = {name for _, name in _QUOTED.findall(factor.expr)} | set(_TICKED.findall(factor.expr))
    nodes = list(ast.walk(ast.parse(_TICKED.sub("np", factor.expr))))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    return (
        quoted
        | {node.id for node in nodes if isinstance(node, ast.Name) and node not in called} - _NO_COLUMNS
    )


def _term(term: Any) -> Term:
    label = ":".join(factor.expr for factor in term.factors)
    variables = frozenset(name for factor in term.factors for name in _variables(factor))
    if len(term.factors) > 1:
        return Term(term, label, variables, None, False, None)
    column = _column(term.factors[0])
    if column is not None:
        return Term(term, label, frozenset([column]), column, column != label, None)
    return Term(term, label, variables, None, False, _as_arithmetic(label, variables))


def _as_arithmetic(text: str, variables: frozenset[str]) -> CodeType | None:
    """formulaic takes a millisecond to evaluate anything, which plain arithmetic on columns can skip."""

    def plain(node: ast.expr) -> bool:
        if isinstance(node, ast.Call):
            module, _, name = ast.unparse(node.func).rpartition(".")
            known = (
                isinstance(getattr(np, name, None), np.ufunc)
                if module == "np"
                else not module and name in ARITHMETIC
            )
            return known and not node.keywords and all(map(plain, node.args))
        if isinstance(node, ast.BinOp):
            return plain(node.left) and plain(node.right)
        return (
            plain(node.operand)
            if isinstance(node, ast.UnaryOp)
            else isinstance(node, (ast.Name, ast.Constant))
        )

    try:
        tree = ast.parse(text, mode="eval")
    except SyntaxError:
        return None
    return compile(tree, "formula", "eval") if variables and plain(tree.body) else None
