"""Splits a formula into operators and operands. Names and quoted text never reach another parser."""

import ast
import copy
import keyword
import re
import unicodedata
from collections.abc import Container, Iterator
from functools import lru_cache
from typing import NamedTuple

_WORD = r"(?:[\w.]|[^\x00-\x7f\s])+"
_TOKEN = re.compile(rf""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]+`|{_WORD}|\*\*|%in%|\s+|.""", re.DOTALL)
_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE]\d*)?")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
# The keywords that an expression may need. Any other, such as `yield`, can only be a column.
_OPERATORS = {"and", "or", "not", "if", "else", "in", "is", "for", "lambda", "None", "True", "False"}


class Operand(NamedTuple):
    """A column or a Python expression. In `tree`, a name in backticks has them in its `id`."""

    text: str
    tree: ast.expr


# Operators, brackets and numbers are text.
Item = Operand | str


class Expression(NamedTuple):
    """One variable of a formula.

    label: its name in results. code: Python for its values, where Q('name') is a column.
    column: the column's name, if the values are just that. options: Python for a dict of the other
    arguments of `C` or `i`, or None outside those. `i` always gives the option "ref".
    """

    label: str
    code: str
    column: str | None = None
    options: str | None = None

    @property
    def key(self) -> str:
        return self.code if self.options is None else f"{self.code}, {self.options}"

    @property
    def by_i(self) -> bool:
        return self.options is not None and self.options.startswith("{'ref':")


@lru_cache(maxsize=256)
def words_of(formula: str) -> frozenset[str]:
    return frozenset(_TOKEN.findall(formula))


def is_number(item: Item) -> bool:
    return isinstance(item, str) and _NUMBER.fullmatch(item) is not None


def items_of(formula: str, columns: Container[str] | None) -> Iterator[Item]:
    """`columns` tells a name such as Sepal.Length from an attribute. If None, any lone name is a column."""
    tokens, start = _TOKEN.findall(formula), 0
    while start < len(tokens):
        token, end = tokens[start], start + 1
        if token == "{":
            end = _past_bracket(tokens, start)
            yield _operand(tokens[start + 1 : end - 1], columns or ())
        elif columns is None and _is_name(token) and tokens[end : end + 1] not in (["("], ["["]):
            yield _operand([token], [token])
        elif _is_name(token):
            while end < len(tokens) and tokens[end][0] in "([.":
                end = _past_bracket(tokens, end) if tokens[end] in "([" else end + 1
            yield _operand(tokens[start:end], columns or ())
        elif not token.isspace():
            yield token
        start = end


def _is_name(token: str) -> bool:
    if token[0] == "`":
        return len(token) > 1
    return token != "." and not is_number(token) and re.fullmatch(_WORD, token) is not None


def _past_bracket(tokens: list[str], start: int) -> int:
    wanted: list[str] = []
    for end in range(start, len(tokens)):
        if tokens[end] in _CLOSERS:
            wanted.append(_CLOSERS[tokens[end]])
        elif tokens[end] == wanted[-1]:
            wanted.pop()
        if not wanted:
            return end + 1
    raise ValueError(f"the formula cannot be read: {''.join(tokens[start:])!r:.100} lacks a {wanted[-1]!r}")


def column_operand(name: str) -> Operand:
    return Operand(name, ast.Name(f"`{name}`", ast.Load()))


def _operand(tokens: list[str], columns: Container[str]) -> Operand:
    text = "".join(tokens).strip()
    if len(tokens) == 1 and (text in columns or "." not in text or text[0] == "`"):
        return column_operand(text[1:-1] if text[0] == "`" else text)._replace(text=text)
    quoted = {}
    for j, token in enumerate(tokens):
        if _is_name(token) and (token[0] == "`" or (token in columns and _needs_backticks(token))):
            quoted[f"_quoted_{j}"] = token if token[0] == "`" else f"`{token}`"
            tokens[j] = f" _quoted_{j} "
    try:
        tree = ast.parse(f"({''.join(tokens)})", mode="eval").body
    except (SyntaxError, ValueError):
        raise ValueError(
            f"the formula cannot be read: {text!r:.100} is not Python. A name with spaces or signs needs "
            "backticks, as in np.log(`unit price`)"
        ) from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = quoted.get(node.id, node.id)
    return Operand(text, tree)


def _needs_backticks(word: str) -> bool:
    if keyword.iskeyword(word):
        return word not in _OPERATORS
    return not (word.isidentifier() and unicodedata.is_normalized("NFKC", word))


def called(tree: ast.AST) -> str | None:
    """The name of the function, if this is a call of a plain name."""
    return tree.func.id if isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name) else None


def quoted_column(tree: ast.AST) -> str | None:
    """The name in Q('name')."""
    if isinstance(tree, ast.Call) and called(tree) == "Q" and len(tree.args) == 1:
        name = tree.args[0]
        return str(name.value) if isinstance(name, ast.Constant) else None
    return None


def column_of(tree: ast.AST) -> str | None:
    if isinstance(tree, ast.Name):
        return tree.id[1:-1] if tree.id[0] == "`" else tree.id
    return quoted_column(tree)


class _Quoter(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id[0] != "`":
            return node
        return ast.Call(ast.Name("Q", ast.Load()), [ast.Constant(node.id[1:-1])], [])


def code_of(tree: ast.expr) -> str:
    return ast.unparse(_Quoter().visit(copy.deepcopy(tree)))


def column_expression(name: str) -> Expression:
    return Expression(name, f"Q({name!r})", name)


def expressions_of(operand: Operand) -> list[Expression]:
    """One variable, or the two that `i` multiplies."""
    tree = operand.tree
    if called(tree) != "i":
        return [_expression(tree)]
    given = _arguments(operand.tree, ("levels", "times", "ref"), ("ref2",), "i(year, treated, ref=2004)")
    found = [_with_options(_expression(given["levels"]), {"ref": given.get("ref", ast.Constant(None))})]
    if "times" in given:
        second = _expression(given["times"])
        found.append(_with_options(second, {"ref": given["ref2"]}) if "ref2" in given else second)
    return found


def _expression(tree: ast.expr) -> Expression:
    if called(tree) == "C":
        given = _arguments(tree, ("data", "contrasts"), ("levels", "spans_intercept"), "C(g, Treatment('a'))")
        return _with_options(_expression(given.pop("data")), given)._replace(label=ast.unparse(tree))
    if (column := column_of(tree)) is not None:
        found = column_expression(column)
        return found if isinstance(tree, ast.Name) else found._replace(label=ast.unparse(tree))
    return Expression(ast.unparse(tree), code_of(tree))


def _with_options(expression: Expression, options: dict[str, ast.expr]) -> Expression:
    return expression._replace(options=code_of(ast.Dict([*map(ast.Constant, options)], [*options.values()])))


def _arguments(
    call: ast.expr, positional: tuple[str, ...], named: tuple[str, ...], example: str
) -> dict[str, ast.expr]:
    assert isinstance(call, ast.Call)
    given = dict(zip(positional, call.args, strict=False)) | {str(k.arg): k.value for k in call.keywords}
    complete = positional[0] in given and len(given) == len(call.args) + len(call.keywords)
    if not complete or given.keys() - {*positional, *named}:
        raise ValueError(
            f"{ast.unparse(call)!r:.100} has the wrong arguments: write {example}. It also takes "
            f"{' and '.join(named)}"
        )
    return given
