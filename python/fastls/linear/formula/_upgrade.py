"""The design of a fit that release 0.2 stored, which kept its formula and formulaic's states."""

import ast
from typing import Any

from fastls._stored import State
from fastls.linear.formula import _formulaic
from fastls.linear.formula._coding import Block, blocks_of, coding_of
from fastls.linear.formula._data import Data
from fastls.linear.formula._design import Design
from fastls.linear.formula._evaluation import Variable, options_of
from fastls.linear.formula._parsing import parse
from fastls.linear.formula._program import compiled
from fastls.linear.formula._syntax import Expression, quoted_column
from fastls.linear.formula._values import level_of

# The only names that were not columns, unless they were called.
_VALUES = {"np", "contr", "Diff", "Helmert", "Poly", "Sum", "Treatment", "bool", "float", "int", "str"}


def design_of_format_2(state: State, header: State | None) -> Design:
    """`header` has the levels of the terms that were one categorical column, and `state` the others'."""
    try:
        return _design(state, header)
    except ValueError:
        # Its contrasts were computed from the data. The fit opens, and `predict` asks for a new one.
        return Design(state["formula"], {}, {}, True, [], [], ())


def _design(state: State, header: State | None) -> Design:
    parts, sides = parse(state["formula"], (), strict=False), state["learnt"].values()
    states = {call: each for side in sides for call, each in side["transforms"].items()}
    levels = {label: each for side in sides for label, each in side["levels"].items()}
    reduced = {}
    for j, each in header["levels"].items() if header else ():
        assert header is not None
        levels[header["labels"][j]], reduced[header["labels"][j]] = each, j in header["reduced"]
    variables, codings, spanning = {}, {}, set()
    for key, expression in parts.expressions.items():
        variables[key] = _variable(expression, states, expression.label in levels)
        if expression.label in levels:
            known = tuple(map(level_of, levels[expression.label]))
            options = options_of(expression, Data({})) | {"levels": known}
            codings[key] = coding_of(expression, options, known)
        if codings[key].spans if key in codings else _is_full_basis(expression.code):
            spanning.add(key)
    features: list[Block] = [
        ((block[0][0], reduced.get(parts.expressions[block[0][0]].label, block[0][1])), *block[1:])
        if len(block) == 1
        else block
        for block in blocks_of(parts.terms, [()] if parts.intercept or parts.effects else [], spanning)
    ]
    targets = blocks_of(parts.targets, [], set())
    return Design(
        state["formula"], variables, codings, parts.intercept, features, targets, parts.effects, dense=True
    )


def _variable(expression: Expression, states: dict[str, Any], categorical: bool) -> Variable:
    variable = Variable(expression, suffixes=None if categorical else ("",))
    names = compiled(expression.code).names
    columns = (
        name.id
        for name in names
        if name.role == "column" or (name.role == "value" and name.id not in _VALUES)
    )
    variable.columns = tuple(dict.fromkeys(columns))
    for node in ast.walk(ast.parse(expression.code)):
        if isinstance(node, ast.Call):
            call = ast.unparse(node)
            for spelling in call, ast.unparse(_Ticked().visit(ast.parse(call))):
                if (key := _formulaic.state_key(spelling)) in states:
                    variable.states[call] = states[key]
    # Format 2 did not store `reach`. An expression that may use other rows gets all of them, as it did then.
    methods = [name for name in names if name.attribute and name.id != "np"]
    shifts = any(name.id == "lag" or (name.attribute or "") in ("diff", "roll") for name in names)
    variable.reach = "neighbours" if methods or shifts else "row"
    return variable


class _Ticked(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        column = quoted_column(node)
        return self.generic_visit(node) if column is None else ast.Name(f"`{column}`", ast.Load())


def _is_full_basis(code: str) -> bool:
    return code.startswith("bs(") and "include_intercept=True" in code
