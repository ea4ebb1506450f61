"""A Python expression as a function, with hooks that keep states, missing values and arithmetic right."""

import ast
import operator
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fastls._inputs._text import as_typed, typed_twice
from fastls.linear.formula import _formulaic
from fastls.linear.formula._syntax import quoted_column

# An expression that calls one of these sees the missing values of its columns.
_HANDLERS = {"isna", "notna", "isnull", "notnull", "isnan", "isfinite", "fillna", "nan_to_num"}
_HANDLERS |= {"ffill", "bfill", "interpolate", "combine_first"}
# Methods that compare a column with each item of their argument.
_LOOKUPS, _LISTS = ("isin", "map"), (list, tuple, set, dict)
_COMPARISONS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}
_LOGICAL = (ast.BitAnd, ast.BitOr, ast.BitXor, ast.Invert, ast.Not)
_OWN_SCOPE = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Name(NamedTuple):
    """One use of a name.

    role: "column" within Q(), "function" before a bracket, or "value". attribute: what follows its dot.
    compared: whether it is one side of a comparison, where a column keeps its exact type.
    """

    id: str
    role: str
    attribute: str | None = None
    compared: bool = False


class Program(NamedTuple):
    """`function` takes a `Hooks`, and then the value of each name.

    plain: whether it has only operators and calls, so that its functions alone decide if it works row by row.
    """

    function: Callable[..., Any]
    names: tuple[Name, ...]
    handles_missing: bool
    plain: bool


@lru_cache(maxsize=1024)
def compiled(code: str) -> Program:
    tree = ast.parse(code, mode="eval")
    nodes = list(ast.walk(tree))
    functions = [node.func for node in nodes if isinstance(node, ast.Call)]
    handles = any(getattr(each, "attr", getattr(each, "id", None)) in _HANDLERS for each in functions)
    plain = not any(
        isinstance(node, (ast.Subscript, ast.MatMult, *_OWN_SCOPE))
        or (isinstance(node, ast.Attribute) and node not in functions)
        for node in nodes
    )
    bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
    bound |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    rewriter = _Rewriter(bound)
    body = ast.unparse(rewriter.visit(tree))
    function = _formulaic.as_function(["_hooks", *rewriter.names.values()], body)
    return Program(function, tuple(rewriter.names), handles, plain)


def _hook(name: str, *arguments: ast.expr, keywords: Sequence[ast.keyword] = ()) -> ast.Call:
    return ast.Call(
        ast.Attribute(ast.Name("_hooks", ast.Load()), name, ast.Load()), [*arguments], [*keywords]
    )


class _Rewriter(ast.NodeTransformer):
    """Gives each use of a name a parameter of its own, since one name can be a column and a function."""

    def __init__(self, bound: set[str]) -> None:
        self.names: dict[Name, str] = {}
        self._bound, self._depth = bound, 0

    def _operand(self, node: ast.expr, role: str = "value", **use: Any) -> ast.expr:
        if (column := quoted_column(node)) is not None:
            name = Name(column, "column", **use)
        elif isinstance(node, ast.Name) and not (self._depth and node.id in self._bound):
            name = Name(node.id, role, **use)
        else:
            found: ast.expr = node if isinstance(node, ast.Name) else self.visit(node)
            return found
        return ast.Name(self.names.setdefault(name, f"_name{len(self.names)}"), ast.Load())

    def visit(self, node: ast.AST) -> Any:
        self._depth += isinstance(node, _OWN_SCOPE)
        found = super().visit(node)
        self._depth -= isinstance(node, _OWN_SCOPE)
        return found

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._operand(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        return ast.Attribute(self._operand(node.value, attribute=node.attr), node.attr, node.ctx)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if quoted_column(node) is not None:
            return self._operand(node)
        key, function = ast.unparse(node), self._operand(node.func, "function")
        arguments, keywords = [*map(self.visit, node.args)], [*map(self.visit, node.keywords)]
        if self._depth:  # It may be called many times, so it has no one state.
            return ast.Call(function, arguments, keywords)
        return _hook("call", ast.Constant(key), function, *arguments, keywords=keywords)

    def visit_Compare(self, node: ast.Compare) -> Any:
        if self._depth or not all(type(each) in _COMPARISONS for each in node.ops):
            return self.generic_visit(node)
        sides = [self._operand(side, compared=True) for side in (node.left, *node.comparators)]
        found: ast.expr | None = None
        for each, left, right in zip(node.ops, sides, sides[1:], strict=False):
            test = _hook("compare", ast.Constant(_COMPARISONS[type(each)]), left, right)
            found = test if found is None else ast.BinOp(found, ast.BitAnd(), test)
        return found

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        if isinstance(node.op, _LOGICAL):
            return self.generic_visit(node)
        left, right = (_hook("number", self.visit(side)) for side in (node.left, node.right))
        return ast.BinOp(left, node.op, right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, _LOGICAL):
            return self.generic_visit(node)
        return ast.UnaryOp(node.op, _hook("number", self.visit(node.operand)))


class Hooks:
    """One run of a program.

    states: each transform's means or knots, by the text of its call. They are filled in if `learning`.
    integers: whether integers keep their type, to name levels. guess: the result to assume for a comparison
    with a missing value. Afterwards, `guessed` says whether there was such a comparison, and `by_row` whether
    every function is known to be elementwise.
    """

    def __init__(self, states: dict[str, Any], learning: bool, integers: bool, guess: bool = False) -> None:
        self._states, self._learning, self._integers, self._guess = states, learning, integers, guess
        self.guessed, self.by_row = False, True

    def number(self, value: Any) -> Any:
        """An operand of arithmetic. NumPy would add booleans by `or`, and let integers wrap around."""
        dtype = getattr(value, "dtype", None)
        if dtype is None or dtype.kind not in "biu":
            return value
        if not self._integers:
            return value.astype(np.float64)
        return (
            value
            if dtype.itemsize == 8
            else value.astype(np.int64 if isinstance(dtype, np.dtype) else "Int64")
        )

    def call(self, key: str, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if _formulaic.is_stateful(function):
            state = self._states.setdefault(key, {}) if self._learning else dict(self._states[key])
            return _on_finite_rows(function, *arguments, _state=state, **keywords)
        if isinstance(function, np.ufunc) and function.signature is None:
            if any("d" in loop for loop in function.types):
                arguments = tuple(map(self.number, arguments))
        elif function is not _formulaic.transforms()["I"]:
            self.by_row = False
            if (
                getattr(function, "__name__", "") in _LOOKUPS
                and arguments
                and isinstance(arguments[0], _LISTS)
            ):
                _refuse_other_spellings(getattr(function, "__self__", None), arguments[0], "list both")
        return function(*arguments, **keywords)

    def compare(self, name: str, left: Any, right: Any) -> Any:
        import pandas as pd

        for column, word in (left, right), (right, left):
            if isinstance(word, str):
                _refuse_other_spellings(column, [word], f"use .eq({word!r})")
        result = getattr(operator, name)(left, right)
        if np.ndim(result) != 1:
            return result
        unknown = np.asarray(pd.isna(left)) | np.asarray(pd.isna(right))
        if not unknown.any():
            return result.astype(bool)
        self.guessed = True
        found = np.where(unknown, self._guess, pd.array(result, "boolean").to_numpy(bool, na_value=False))
        return pd.Series(found, result.index) if isinstance(result, pd.Series) else found


class Misspelt(ValueError):
    """Text that a comparison would miss, though it looks the same."""


def _refuse_other_spellings(column: Any, words: Collection[Any], remedy: str) -> None:
    import pandas as pd

    if not (isinstance(column, pd.Series) and column.dtype.kind in "OU"):
        return
    wanted = {as_typed(word): word for word in words if isinstance(word, str)}
    for label in column.dropna().unique() if wanted else ():
        if isinstance(label, str) and label not in words and (typed := as_typed(label)) in wanted:
            raise Misspelt(str(typed_twice(wanted[typed], label, "the comparison", remedy)))


def _on_finite_rows(transform: Any, data: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Apply a transform to the finite values only: one NaN would spoil a mean, and so every row."""
    import pandas as pd

    if np.ndim(data) != 1 or data.dtype.kind not in "biuf":
        return transform(data, *arguments, **keywords)
    x = pd.Series(data, copy=False).to_numpy(np.float64, na_value=np.nan)
    finite = np.isfinite(x)
    result = transform(x if finite.all() else x[finite], *arguments, **keywords)

    def filled(column: Any) -> Any:
        every = x.copy()
        every[finite] = column
        return every

    if not finite.all():
        result = _formulaic.plain_result(result)
        if isinstance(result, dict):
            return {name: filled(column) for name, column in result.items()}
        result = filled(result) if result.ndim == 1 else np.column_stack([*map(filled, result.T)])
    one_column = type(result) is np.ndarray and result.ndim == 1
    return pd.Series(result, data.index, copy=False) if one_column and isinstance(data, pd.Series) else result
