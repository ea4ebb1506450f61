"""Reads text such as "a + 2 * b" or "a = b = 0" as functions of a fit's parameters."""

import ast
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fastls._inputs import Doubles

# Each function, and its derivative.
_FUNCTIONS: dict[str, Any] = {
    "exp": (np.exp, np.exp),
    "log": (np.log, np.reciprocal),
    "sqrt": (np.sqrt, lambda x: 0.5 / np.sqrt(x)),
}


class Combination(NamedTuple):
    """A function at some values of the parameters. `gradient` is None for a constant."""

    value: Any
    gradient: Doubles | None = None
    linear: bool = True


class Unreadable(ValueError):
    """Says what is wrong, for a caller that adds what was asked."""


def expressions_of(text: str, names: Sequence[str]) -> list[ast.expr]:
    """Those that commas separate. The name `_3` stands for parameter 3."""
    python = re.sub(r"(?<![=<>!])=(?!=)", "==", _with_aliases(text, names)).replace("^", "**")
    try:
        tree = ast.parse(f"[{python}]", mode="eval").body
    except (SyntaxError, ValueError):
        raise Unreadable("it is no arithmetic on the coefficients") from None
    if not isinstance(tree, ast.List) or not tree.elts:
        raise Unreadable("it is empty")
    return tree.elts


def differences(tree: ast.expr) -> list[ast.expr]:
    """What must be zero if an equation holds. A chain of equations gives several."""
    if not isinstance(tree, ast.Compare):
        return [tree]
    if not all(isinstance(each, ast.Eq) for each in tree.ops):
        raise Unreadable("it takes equations, not inequalities")
    return [ast.BinOp(left, ast.Sub(), right) for left, right in pairwise([tree.left, *tree.comparators])]


def _with_aliases(text: str, names: Sequence[str]) -> str:
    """Names are data, and may hold any sign. So each becomes a plain one before the text is parsed."""

    def squeezed(name: str) -> str:
        return "".join(name.replace("`", "").split())

    # I(x**2) may be typed for I(x ** 2), unless that would be another name.
    present = [j for j, name in enumerate(names) if squeezed(name) and squeezed(name) in squeezed(text)]
    present.sort(key=lambda j: len(names[j]), reverse=True)
    exact = [re.escape(names[j]) for j in present]
    loose = ["[ `]*".join(map(re.escape, re.findall(r"\w+|[^\s`]", names[j]))) for j in present]
    patterns = [rf"(`{a}`|(?<![\w.]){a}(?![\w.\[:]))" for a in exact]
    patterns += [rf"((?<![\w.]){a}(?![\w.\[:]))" for a in loose]

    def alias(found: re.Match[str]) -> str:
        if (group := found.lastindex or 0) <= 2 * len(present):
            j = present[(group - 1) % len(present)]
            if names.count(names[j]) > 1:
                raise Unreadable(f"several coefficients are called {names[j]!r}")
            return f" _{j} "
        if found[0].removeprefix("np.") in _FUNCTIONS:
            return found[0].removeprefix("np.")
        raise Unreadable(f"the fit has no coefficient {found[0]!r}")

    other = r"(`[^`]*`|(?<![\w.])[^\W\d][\w.]*(?:\[[^\]]*\])?)"
    return re.sub("|".join([*patterns, other]), alias, text)


def evaluate(tree: ast.expr, parameters: Doubles) -> Combination:
    """By the chain rule, from the leaves up."""
    match tree:
        case ast.Constant(value=int() | float() as number):
            return Combination(np.float64(number))
        case ast.Name(id=name) if name[1:].isdigit():
            return Combination(parameters[int(name[1:])], np.eye(1, len(parameters), int(name[1:]))[0])
        case ast.UnaryOp(op=ast.UAdd() | ast.USub() as sign, operand=operand):
            a, factor = evaluate(operand, parameters), 1 if isinstance(sign, ast.UAdd) else -1
            return _chained(factor * a.value, True, (a, factor))
        case ast.Call(func=ast.Name(id=name), args=[operand], keywords=[]) if name in _FUNCTIONS:
            a, (function, derivative) = evaluate(operand, parameters), _FUNCTIONS[name]
            return _chained(function(a.value), False, (a, derivative(a.value)))
        case ast.BinOp(op=ast.Add() | ast.Sub()):
            return _sum(tree, parameters)
        case ast.BinOp(left=left, op=ast.Mult() | ast.Div() | ast.Pow() as sign, right=right):
            a, b = evaluate(left, parameters), evaluate(right, parameters)
            if isinstance(sign, ast.Mult):
                linear = a.gradient is None or b.gradient is None
                return _chained(a.value * b.value, linear, (a, b.value), (b, a.value))
            if isinstance(sign, ast.Div):
                ratio = a.value / b.value
                return _chained(ratio, b.gradient is None, (a, 1 / b.value), (b, -ratio / b.value))
            power = a.value**b.value
            return _chained(
                power, False, (a, b.value * a.value ** (b.value - 1)), (b, power * np.log(a.value))
            )
    raise Unreadable("it takes only +, -, *, /, **, exp, log and sqrt")


def _sum(tree: ast.expr, parameters: Doubles) -> Combination:
    """A loop, since a sum may have more terms than Python allows levels of recursion."""
    terms = []
    while isinstance(tree, ast.BinOp) and isinstance(tree.op, (ast.Add, ast.Sub)):
        terms.append((evaluate(tree.right, parameters), 1 if isinstance(tree.op, ast.Add) else -1))
        tree = tree.left
    terms.append((evaluate(tree, parameters), 1))
    return _chained(sum(sign * term.value for term, sign in terms), True, *terms)


def _chained(value: Any, linear: bool, *arguments: tuple[Combination, Any]) -> Combination:
    """Each argument comes with the derivative by it."""
    terms = [factor * each.gradient for each, factor in arguments if each.gradient is not None]
    if not terms:
        return Combination(value)
    return Combination(value, np.sum(terms, axis=0), linear and all(each.linear for each, _ in arguments))
