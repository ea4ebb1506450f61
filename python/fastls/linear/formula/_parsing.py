"""A formula's parts: `targets ~ terms | effects | instrumented ~ instruments`."""

import ast
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from fastls.linear.formula import _formulaic, _mistakes
from fastls.linear.formula._mistakes import INSTRUMENTS, split, text_of
from fastls.linear.formula._syntax import (
    Expression,
    Item,
    Operand,
    column_of,
    column_operand,
    expressions_of,
    is_number,
    items_of,
    words_of,
)

# The keys of the variables that a term multiplies.
Term = tuple[str, ...]


class Effect(NamedTuple):
    """An absorbed factor: the columns that it crosses, whether each level has a constant, and its slopes."""

    columns: tuple[str, ...]
    intercept: bool
    slopes: tuple[str, ...]


class Parts(NamedTuple):
    """`expressions` has every variable by its key.

    `quotients` has, for each use of `/`, the variables on its left, and the error if they are numbers.
    """

    expressions: dict[str, Expression]
    targets: tuple[Term, ...]
    terms: tuple[Term, ...]
    intercept: bool
    effects: tuple[Effect, ...]
    instrumented: tuple[Term, ...]
    instruments: tuple[Term, ...]
    quotients: tuple[tuple[Term, str], ...]


def parse(formula: str, labels: Sequence[str], *, strict: bool = True) -> Parts:
    """`labels` are the frame's column names. `strict` also rejects likely mistakes that are grammatical."""
    words = words_of(formula)
    return _parse(formula, tuple(labels if "." in words else filter(words.__contains__, labels)), strict)


@lru_cache(maxsize=256)
def _parse(formula: str, labels: tuple[str, ...], strict: bool) -> Parts:
    items = list(items_of(formula, set(labels) if strict else None))
    first, *later = (split(part, "~") for part in split(items, "|"))
    instrumenting = later.pop() if later and len(later[-1]) == 2 else []
    shapes = [len(part) for part in (first, *later)]
    if shapes not in ([2], [2, 1]) or not all([*first, *instrumenting, *(part[0] for part in later)]):
        raise ValueError(
            f"the formula must read 'y ~ terms', 'y ~ terms | effects' or, with instruments, {INSTRUMENTS}; "
            f"not {formula!r:.200}"
        )
    reader, (left, right) = _Reader(strict, labels), first
    absorbed: list[Item] = later[0][0] if later else ["0"]
    if strict:
        _mistakes.check_targets(left)
        for operand in left:
            if isinstance(operand, Operand):
                _mistakes.check_operand(operand)
    targets, effects = reader.terms(left), reader.effects(absorbed)
    instrumented, instruments = map(reader.terms, instrumenting) if instrumenting else ((), ())
    elsewhere = _columns_in([*left, *absorbed, *(item for side in instrumenting for item in side)])
    terms = reader.terms(right, [label for label in labels if label not in elsewhere], intercept=True)
    parts = Parts(
        reader.expressions,
        targets,
        tuple(filter(None, terms)),
        () in terms,
        effects,
        instrumented,
        instruments,
        tuple(reader.quotients),
    )
    if strict:
        _check_roles(parts, bool(instrumenting))
    return parts


def _columns_in(items: list[Item]) -> set[str | None]:
    nodes = [node for item in items if isinstance(item, Operand) for node in ast.walk(item.tree)]
    functions = {node.func for node in nodes if isinstance(node, ast.Call)}
    return {column_of(node) for node in nodes if node not in functions}


class _Reader:
    def __init__(self, strict: bool, labels: Sequence[str]) -> None:
        self.expressions: dict[str, Expression] = {}
        self.quotients: list[tuple[Term, str]] = []
        self._strict, self._labels = strict, labels

    def terms(
        self, items: list[Item], others: list[str] | None = None, intercept: bool = False
    ) -> tuple[Term, ...]:
        """`others` are the columns that a dot stands for. The intercept is the empty term."""
        if self._strict:
            _mistakes.check_terms(items)
        if "." in items and not others:
            raise ValueError("the '.' of the formula stands for no column: it is for the other regressors")
        found: dict[str, Expression] = {}
        aliases: dict[str, str] = {}

        def alias(operand: Operand) -> str:
            each = expressions_of(operand)
            for expression in each:
                found.setdefault(expression.key, expression)
                aliases.setdefault(
                    expression.key, _formulaic.alias(len(aliases), isinstance(operand.tree, ast.Constant))
                )
            return f"({':'.join(aliases[expression.key] for expression in each)})"

        algebra = []
        for j, item in enumerate(items):
            if item == ".":
                item = f"({' + '.join(alias(column_operand(name)) for name in others or ())})"
            elif is_number(item) and item not in ("0", "1") and not (j and items[j - 1] in ("**", "^")):
                item = Operand(str(item), ast.parse(str(item), mode="eval").body)
            algebra.append(alias(item) if isinstance(item, Operand) else item)
        keys = list(found)
        terms = [tuple(keys[j] for j in term) for term in _expanded(algebra, items) if term or intercept]
        for key in (key for term in terms for key in term):
            self.expressions.setdefault(key, found[key])
        if self._strict:
            self._check(items, {key for term in terms for key in term})
        return tuple(terms)

    def _check(self, items: list[Item], used: set[str]) -> None:
        for summand in split(items, "+"):
            for j in (j for j, item in enumerate(summand) if item == "/"):
                keys = (
                    each.key for left in _mistakes.left_operands(summand, j) for each in expressions_of(left)
                )
                error = _mistakes.arithmetic(summand, "nests terms within levels, and these are numbers")
                self.quotients.append((tuple(keys), str(error)))
        if "-" not in items:
            return
        operands = [*(item for item in items if isinstance(item, Operand))]
        operands += map(column_operand, self._labels if "." in items else ())
        counts = Counter(each.key for operand in operands for each in expressions_of(operand))
        for summand in split(items, "+"):
            keys = (
                each.key for item in summand if isinstance(item, Operand) for each in expressions_of(item)
            )
            if any(key not in used and counts[key] == 1 for key in keys):
                raise _mistakes.arithmetic(summand, "removes a term that the formula does not have")

    def effects(self, items: list[Item]) -> tuple[Effect, ...]:
        if any(is_number(item) and item not in ("0", "1") for item in items) and "**" not in items:
            raise ValueError(
                f"the effects {text_of(items)!r:.200} have a number: a column of that name needs backticks"
            )
        operands = [item for item in items if isinstance(item, Operand)]
        aliases = iter(map(_formulaic.alias, range(len(operands))))
        algebra = [next(aliases) if isinstance(i, Operand) else ":" if i == "^" else i for i in items]
        merged: dict[frozenset[str], Effect] = {}
        for term in filter(None, _expanded(algebra, items)):
            each = [self._effect(operands[j]) for j in term]
            columns = tuple(dict.fromkeys(effect.columns[0] for effect in each))
            known = merged.get(frozenset(columns), Effect(columns, False, ()))
            slopes = dict.fromkeys(key for effect in (known, *each) for key in effect.slopes)
            intercept = known.intercept or all(effect.intercept for effect in each)
            merged[frozenset(columns)] = Effect(known.columns, intercept, tuple(slopes))
        return tuple(merged.values())

    def _effect(self, operand: Operand) -> Effect:
        tree, intercept, slopes = operand.tree, True, []
        if isinstance(tree, ast.Subscript):
            inside, intercept, tree = tree.slice, not isinstance(tree.slice, ast.List), tree.value
            for slope in inside.elts if isinstance(inside, (ast.List, ast.Tuple)) else [inside]:
                _mistakes.check_operand(Operand(operand.text, slope))
                slopes += expressions_of(Operand(operand.text, slope))
            self.expressions |= {each.key: each for each in slopes if each.key not in self.expressions}
        levels = expressions_of(Operand(operand.text, tree))
        if len(levels) > 1 or levels[0].column is None or not (intercept or slopes):
            raise ValueError(
                f"an absorbed effect must be a column, columns joined by '^', or such as firm[trend], not "
                f"{operand.text!r:.100}. For instruments, write {INSTRUMENTS}"
            )
        return Effect((levels[0].column,), intercept, tuple(each.key for each in slopes))


def _expanded(algebra: list[str], items: list[Item]) -> tuple[_formulaic.Term, ...]:
    if (terms := _formulaic.expand(" ".join(algebra))) is None:
        raise ValueError(
            f"the formula cannot be read at {text_of(items)!r:.200}: join terms by +, * or :, close each "
            "bracket, and put backticks around a name with spaces, as in `unit price`"
        )
    return terms


def _check_roles(parts: Parts, instrumenting: bool) -> None:
    def label(term: frozenset[str]) -> str:
        return repr(":".join(sorted(parts.expressions[key].label for key in term)))

    controls, instrumented, instruments = (
        set(map(frozenset, terms)) for terms in (parts.terms, parts.instrumented, parts.instruments)
    )
    if instrumenting and not (instrumented and instruments):
        raise ValueError(f"both sides of the second ~ need a column: write {INSTRUMENTS}")
    for term in instrumented & (controls | instruments):
        role = "a control" if term in controls else "an instrument"
        raise ValueError(f"{label(term)} is instrumented, and also {role}: write {INSTRUMENTS}")
    for term in controls & instruments:
        raise ValueError(
            f"{label(term)} is a control, which instruments itself: leave it out of the last part"
        )
    # Other packages list the instruments after the bar, and the controls on both sides of it.
    absorbed = {effect.columns for effect in parts.effects if effect.intercept and not effect.slopes}
    uses = Counter(key for term in parts.terms for key in term)
    for key in (term[0] for term in parts.terms if len(term) == 1 and uses[term[0]] == 1):
        each = parts.expressions[key]
        if (each.column,) in absorbed and each.options is None:
            raise ValueError(
                f"{each.label!r} is a regressor, and is also absorbed after the bar. Leave one out or, for "
                f"instruments, write {INSTRUMENTS}"
            )
