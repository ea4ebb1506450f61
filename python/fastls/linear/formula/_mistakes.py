"""Formulas that the grammar would accept, or refuse obscurely, though they mean something else."""

import ast
from collections.abc import Sequence

from fastls.linear.formula._syntax import Item, Operand, is_number

INSTRUMENTS = "'y ~ controls | effects | instrumented ~ instruments', where the effects may be left out"
_GRAMMAR = {"+", "-", "*", "/", ":", "**", "^", "%in%", "(", ")", "[", "]", "."}
_POWERS = ("**", "^")


def text_of(items: Sequence[Item]) -> str:
    text = " ".join(item.text if isinstance(item, Operand) else item for item in items)
    return text.replace("( ", "(").replace(" )", ")").replace(" : ", ":")


def split(items: Sequence[Item], sign: str) -> list[list[Item]]:
    """Split at each `sign` that is outside brackets."""
    parts: list[list[Item]] = [[]]
    depth = 0
    for item in items:
        depth += (item in ("(", "[")) - (item in (")", "]"))
        if item == sign and depth == 0:
            parts.append([])
        else:
            parts[-1].append(item)
    return parts


def arithmetic(items: Sequence[Item], meaning: str) -> ValueError:
    python = text_of([{"^": "**", ":": "*"}.get(i, i) if isinstance(i, str) else i for i in items])
    python = python.replace("= =", "==").replace("> =", ">=").replace("< =", "<=").replace("! =", "!=")
    return ValueError(f"in a formula, {text_of(items)!r:.200} {meaning}. For arithmetic, write I({python})")


def check_targets(items: Sequence[Item]) -> None:
    if not all(isinstance(item, Operand) or item in "+()" for item in items):
        raise arithmetic(items, "is no target: only + may join targets, which are then fitted one by one")


def check_terms(items: Sequence[Item]) -> None:
    for summand in split(items, "+"):
        if "~" in summand or (summand.count("=") == 1 and not {"<", ">", "!"} & {*map(str, summand)}):
            raise ValueError(
                f"{text_of(summand)!r:.100} cannot be read. For instruments, write {INSTRUMENTS}"
            )
        if "|" in summand:
            raise ValueError(
                f"{text_of(summand)!r:.100} is a random effect, which fastls does not fit. For fixed "
                "effects, write 'y ~ x | group', and for their slopes 'y ~ x | group[x]'"
            )
        if any(isinstance(item, str) and item[0] in "`'\"," for item in summand):
            raise ValueError(
                f"the formula cannot be read at {text_of(summand)!r:.100}: join terms by +, and put a pair "
                "of backticks around a name with spaces, as in `unit price`"
            )
        for j in range(len(summand)):
            if meaning := _misread(summand, j):
                raise arithmetic(summand, meaning)
        for each in summand:
            if isinstance(each, Operand):
                check_operand(each)


def _misread(items: Sequence[Item], j: int) -> str | None:
    item = items[j]
    before, after = items[j - 1] if j else "+", items[j + 1] if j + 1 < len(items) else "+"
    if isinstance(item, Operand):
        return None
    if is_number(item):
        intercept = item in "01" and before in ("+", "-", "(") and after in ("+", "-", ")")
        return None if intercept or before in _POWERS else "has a number, where only 0 or 1 may stand alone"
    if item not in _GRAMMAR:
        return f"has {item!r:.40}, which is not part of the grammar"
    if item in _POWERS and len(left_operands(items, j)) == 1:
        return "is only an interaction with itself"
    if item in "*:" and isinstance(before, Operand) and isinstance(after, Operand):
        return "is only an interaction with itself" if before.text == after.text else None
    return None


def left_operands(items: Sequence[Item], j: int) -> list[Operand]:
    """The operands to the left of the operator at j: one, or all in a bracket."""
    found, depth = [], 0
    for item in reversed(items[:j]):
        depth += (item == ")") - (item == "(")
        if isinstance(item, Operand):
            found.append(item)
        if depth <= 0:
            break
    return found


def check_operand(operand: Operand) -> None:
    for node in ast.walk(operand.tree):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitXor):
            sides = (node.left, node.right)
            if any(isinstance(side, (ast.Constant, ast.UnaryOp, ast.BinOp)) for side in sides):
                raise ValueError(
                    f"in {operand.text!r:.100}, ^ is Python's exclusive or. For a power, write "
                    f"{operand.text.replace('^', '**')}"
                )
