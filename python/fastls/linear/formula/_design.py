"""A formula with what its transforms have learnt, which turns any frame into the columns of its fit.

A term that is one column goes to the kernels as that column. formulaic builds the others.
"""

from __future__ import annotations

import copy
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from fastls._inputs import Header, Table
from fastls._stored import Stored

if TYPE_CHECKING:
    from fastls._inputs.keys._factors import Factor
    from fastls.linear.formula._data import Data
    from fastls.linear.formula._parsing import Parts, Term


@dataclass(eq=False)
class Design(Stored):
    """For each side, `learnt` has the transforms' states and the built terms' levels, from its first use."""

    formula: str
    learnt: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def parts(self) -> Parts:
        from fastls.linear.formula._parsing import parse

        return parse(self.formula)

    def features(self, data: Data) -> Table:
        parts = self.parts
        return self._table("features", parts.terms, parts.intercept or bool(parts.effects), data)

    def targets(self, data: Data) -> Table:
        y = self._table("targets", self.parts.targets, False, data)
        if y.header:
            raise ValueError(
                f"the target {y.header.label(min(y.header.levels))!r} has levels: write I(y == 'yes')"
            )
        return (
            Table(f"the target {y.names[0]!r}", y.data, (y.n_rows,), y.names)
            if y.names and y.n_columns == 1
            else y
        )

    def effects(self, data: Data) -> list[Factor]:
        return [data.factor(names) for names in self.parts.effects]

    def _table(self, side: str, terms: tuple[Term, ...], intercept: bool, data: Data) -> Table:
        from fastls._inputs._frames import Categorical

        found = {term: _plain(term, data) for term in terms}
        # How an interaction is coded depends on its columns' other terms and, with no intercept, on all.
        shared = {name for term in terms if len(term.source.factors) > 1 for name in term.variables}
        whole = not intercept and side == "features" and any(column is None for column in found.values())
        built = [term for term in terms if whole or found[term] is None or term.variables & shared]
        columns = self._built(side, built, intercept, data) if built else {}
        named = [
            each
            for term in terms
            for each in (columns[term] if term in columns else [(term.label, found[term])])
        ]
        if not named:
            return Table("data", np.empty((data.n_rows, 0)), (data.n_rows, 0), ())
        labels = tuple(label for label, _ in named)
        levels = {j: column.levels for j, (_, column) in enumerate(named) if isinstance(column, Categorical)}
        parts = [
            (column.codes, column.places, len(column.levels)) if isinstance(column, Categorical) else column
            for _, column in named
        ]
        if levels:
            return Table.of_frame(
                "data", parts, data.n_rows, Header(len(parts), labels, True, levels, levels), data.index
            )
        return Table("data", parts, (data.n_rows, len(parts)), labels, None, data.index)

    def _built(
        self, side: str, terms: list[Term], intercept: bool, data: Data
    ) -> dict[Term, list[tuple[str, Any]]]:
        """Each term's names and columns. A row that formulaic finds incomplete is NaN in all."""
        from formulaic import Formula, ModelSpec
        from formulaic.errors import FormulaicError
        from formulaic.parser.types import Factor

        learnt = copy.deepcopy(self.learnt.get(side, {"transforms": {}, "levels": {}}))
        encoders = {
            name: (Factor.Kind.CATEGORICAL, {"categories": each}) for name, each in learnt["levels"].items()
        }
        formula = Formula([*Formula("1" if intercept else "0"), *(term.source for term in terms)])
        spec = ModelSpec(
            formula, output="numpy", transform_state=learnt["transforms"], encoder_state=encoders
        )
        as_levels = {
            name
            for term in terms
            for factor in term.source.factors
            for name in term.variables
            if re.match(rf"C\(`?{re.escape(name)}`?[,)]", factor.expr)
        }
        frame = data.to_pandas(sorted({name for term in terms for name in term.variables}), as_levels)
        dropped: set[int] = set()
        try:
            with np.errstate(all="ignore"):
                if side not in self.learnt and 0 < len(complete := frame.dropna()) < len(frame):
                    # A gap would make a transform's mean NaN, and with it every row.
                    first = ModelSpec(formula, output="numpy").get_model_matrix(complete, context={})
                    spec = spec.update(transform_state=first.model_spec.transform_state)
                matrix = spec.get_model_matrix(frame, context={}, drop_rows=dropped)
        except FormulaicError as error:
            raise ValueError(f"the formula cannot be evaluated: {error}") from None
        spec, values = matrix.model_spec, np.asarray(matrix, dtype=np.float64)
        if dropped:
            known, values = values, np.full((data.n_rows, values.shape[1]), np.nan)
            values[np.delete(np.arange(data.n_rows), list(dropped))] = known
        levels = {
            name: list(state["categories"])
            for name, (_, state) in spec.encoder_state.items()
            if "categories" in state
        }
        self.learnt.setdefault(side, {"transforms": spec.transform_state, "levels": levels})
        names = [re.sub(r"\[T\.", "[", name) for name in spec.column_names]
        return {term: [(names[j], values[:, j]) for j in spec.term_indices[term.source]] for term in terms}


def _plain(term: Term, data: Data) -> Any:
    """The term's column, or None if formulaic must build it."""
    from fastls.linear.formula._parsing import ARITHMETIC

    if term.column is not None:
        return data.levels(term.column) if term.levels else data.column(term.column)
    if term.arithmetic is None:
        return None
    columns = {name: data.column(name) for name in term.variables}
    if any(isinstance(column, tuple) for column in columns.values()):
        return None
    # In float64, since integers would wrap around in silence.
    with np.errstate(all="ignore"):
        return eval(
            term.arithmetic,
            ARITHMETIC | {name: np.asarray(each, np.float64) for name, each in columns.items()},
        )
