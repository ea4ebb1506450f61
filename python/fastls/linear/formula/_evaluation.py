"""Evaluates each variable of a formula, and stores what is needed to evaluate it on new rows."""

from __future__ import annotations

import builtins
import zlib
from dataclasses import dataclass, field
from functools import reduce
from types import ModuleType
from typing import Any

import numpy as np

from fastls._inputs._frames import Categorical
from fastls.linear.formula import _formulaic
from fastls.linear.formula._data import Data
from fastls.linear.formula._program import Hooks, Misspelt, Name, Program, compiled
from fastls.linear.formula._scope import Borrowed, borrow, transforms, value_of
from fastls.linear.formula._syntax import Expression
from fastls.linear.formula._values import (
    Mask,
    Numbers,
    Text,
    Values,
    as_categorical,
    blanked,
    cells_of,
    missing_in,
    read,
    read_levels,
    rounding_of,
    spread,
    take,
    with_rounding,
)

# The lengths of the slices on which an expression is re-evaluated, to detect dependence on other rows.
_SHORT_RUNS, _LONG_RUN = (1, 2, 9), 512
# Slices end at the rows of the lowest and highest result, and at this many rows with a missing value.
_MISSING_TRIED = 4
# The relative tolerance of that test: above the rounding of a moving sum, and far below a change of mean.
_SAME = 1e-7
_OTHER_PACKAGES = {"factor": "C(g)", "ifelse": "np.where(test, a, b)", "C": "C(...) around the whole term"}
_OTHER_PACKAGES |= {"offset": "offset= in glm, or I(y - x) ~ in ols", "relevel": "C(g, Treatment('a'))"}


@dataclass(eq=False)
class Variable:
    """An expression, with the state that was stored at fit time and is reused for new rows.

    columns: those that it reads. borrowed: the caller's functions and constants that it uses. states: means
    and knots, by the text of each call. suffixes: see `Numbers`; None if categorical. reach: which rows a
    value depends on: its own "row", "neighbours" as for a lag, or "all". digest: if the reach is "all", a
    checksum of the values, which recognises the fit's own data.
    """

    expression: Expression
    columns: tuple[str, ...] = ()
    borrowed: dict[str, Borrowed | str | bytes] = field(default_factory=dict)
    states: dict[str, Any] = field(default_factory=dict)
    suffixes: tuple[str, ...] | None = None
    reach: str = "row"
    digest: int | None = None


def learn(expression: Expression, data: Data) -> tuple[Variable, Values]:
    variable = Variable(expression)
    if expression.column is not None:
        variable.columns = (expression.column,)
        values = (
            data.values(expression.column) if expression.options is None else data.levels(expression.column)
        )
    else:
        values = _Evaluation(variable, data, learning=True).fit_transform()
    variable.suffixes = values.suffixes if isinstance(values, Numbers) else None
    return variable, values


def evaluate(variable: Variable, data: Data) -> Values:
    """The variable's values on new rows, with the state from fit time."""
    expression = variable.expression
    if expression.column is None:
        values = _Evaluation(variable, data, learning=False).transform()
    else:
        values = (
            data.levels(expression.column) if variable.suffixes is None else data.values(expression.column)
        )
    if variable.suffixes is not None and isinstance(values, Categorical):
        if (values.codes >= 0).any():
            raise ValueError(f"{expression.label!r} has levels in these rows, but had numbers in the fit")
        return _all_missing(variable, data.n_rows)
    return values


def options_of(expression: Expression, data: Data) -> dict[str, Any]:
    """The other arguments of `C` or `i`."""
    if expression.options in (None, "{}"):
        return {}
    variable = Variable(Expression(expression.label, str(expression.options), options=""))
    return _Evaluation(variable, data, learning=True, transforms_first=True).options()


def _all_missing(variable: Variable, n_rows: int) -> Values:
    if variable.suffixes is None:
        return Categorical(np.full(n_rows, -1, np.int32), np.empty(0, np.int32), ())
    return Numbers([np.full(n_rows, np.nan) for _ in variable.suffixes], variable.suffixes)


def _digest(values: Values) -> int:
    cells = cells_of(values)
    return zlib.crc32(
        repr(cells.tolist()).encode() if cells.dtype == object else np.nan_to_num(cells).tobytes()
    )


class _Evaluation:
    """An expression with its names looked up."""

    def __init__(
        self, variable: Variable, data: Data, learning: bool, transforms_first: bool = False
    ) -> None:
        self._variable, self._data, self._learning = variable, data, learning
        self._label, self._as_levels = variable.expression.label, variable.expression.options is not None
        self._program: Program = compiled(variable.expression.code)
        self._by_row = self._program.plain
        self._columns = {name: data.series(name.id) for name in self._names(transforms_first)}
        self._others = {name: self._other(name) for name in self._program.names if name not in self._columns}
        masks = [mask for series in self._columns.values() if (mask := series.array.isna()).any()]
        self._missing: Mask | None = reduce(np.logical_or, masks) if masks else None

    def _names(self, transforms_first: bool) -> list[Name]:
        """The names in the expression that refer to columns."""

        def is_column(name: Name) -> bool:
            known = transforms().get(name.id)
            if name.role != "value" or (
                isinstance(known, ModuleType) and hasattr(known, name.attribute or "")
            ):
                return name.role == "column"
            if not self._learning:
                return name.id in self._variable.columns
            return self._data.has(name.id) and not (transforms_first and known)

        names = list(filter(is_column, self._program.names))
        if self._learning:
            self._variable.columns = tuple(dict.fromkeys(name.id for name in names))
        return names

    def _other(self, name: Name) -> Any:
        borrowed, known = self._variable.borrowed, transforms().get(name.id)
        # A caller's `scale = 2` is meant in I(scale * x), but not in scale(x).
        if known is not None and (name.role == "function" or name.attribute or isinstance(known, type)):
            return known
        if self._learning and name.id not in borrowed and (found := borrow(name.id)):
            borrowed[name.id] = found
        if name.id in borrowed:
            value = value_of(name.id, borrowed[name.id])
            self._by_row &= name.role == "function" or bool(name.attribute) or np.isscalar(value)
            return value
        if (known := known or getattr(builtins, name.id, None)) is not None:
            return known
        if name.role == "value":
            raise self._data.absent(name.id)
        hint = f"write {_OTHER_PACKAGES[name.id]}" if name.id in _OTHER_PACKAGES else "NumPy's begin with np."
        raise ValueError(f"the term {self._label!r} calls {name.id!r}, which is not defined: {hint}")

    def options(self) -> dict[str, Any]:
        found: dict[str, Any] = self._run(Hooks({}, True, True), None)
        return found

    def fit_transform(self) -> Values:
        """Evaluate at fit time: on the complete rows, or on all if the expression depends on other rows."""
        variable = self._variable
        if not self._columns:
            self._refuse_names_of_columns()
        rows = self._complete_rows()
        if rows is not None and not len(rows):
            variable.suffixes = ("",)
            return _all_missing(variable, self._data.n_rows)
        values = self._evaluate(rows)
        if not (self._by_row and self._columns):
            variable.reach = self._reach(values, np.arange(self._data.n_rows) if rows is None else rows)
        if variable.reach != "row" and rows is not None:
            values = self._evaluate_all(learning=True)
        else:
            values = self._finished(values, rows)
        variable.digest = _digest(values) if variable.reach == "all" else None
        if isinstance(values, Categorical) and not self._as_levels:
            self._check_text()
        return values

    def transform(self) -> Values:
        variable = self._variable
        rows = self._complete_rows() if variable.reach == "row" else None
        if self._data.n_rows == 0 or (rows is not None and not len(rows)):
            return _all_missing(variable, self._data.n_rows)
        self._as_levels |= variable.suffixes is None
        values = (
            self._finished(self._evaluate(rows), rows) if variable.reach == "row" else self._evaluate_all()
        )
        reach = variable.reach
        # What x.fillna(x.mean()) does shows only in rows with a missing value, and the fit may have had none.
        if reach != "all" and self._program.handles_missing and self._missing is not None:
            reach = self._reach(values, np.arange(self._data.n_rows))
        if reach == "all" and _digest(values) != variable.digest:
            raise ValueError(
                f"the term {self._label!r} depends on all the rows that it is given, so it has values only "
                "for the fit's own data. Use scale(x) or center(x), which keep their mean; give pd.cut its "
                "edges; or add the result to the data as a column"
            )
        return values

    def _evaluate_all(self, learning: bool = False) -> Values:
        """Evaluate on all rows, or on the complete ones if a function like np.median then gives only NaN."""
        complete = self._complete_rows()
        for rows in [None] if complete is None or not len(complete) else [None, complete]:
            if learning:
                self._variable.states.clear()
                self._learning = True
            values = self._finished(self._evaluate(rows), rows)
            missing = missing_in(values)
            if self._variable.reach != "all" or missing is None or not missing.all():
                break
        return values

    def _complete_rows(self) -> Any:
        return (
            None if self._missing is None or self._program.handles_missing else np.flatnonzero(~self._missing)
        )

    def _finished(self, values: Values, rows: Any) -> Values:
        if rows is not None:
            assert self._missing is not None
            values = spread(values, ~self._missing)
        elif (
            self._missing is not None and self._variable.reach == "all" and not self._program.handles_missing
        ):
            values = blanked(values, self._missing)
        floats = (series.to_numpy() for series in self._columns.values() if series.dtype.kind == "f")
        if isinstance(values, Numbers) and (epsilon := max(map(rounding_of, floats), default=0.0)):
            return values._replace(columns=[with_rounding(column, epsilon) for column in values.columns])
        return values

    def _evaluate(self, rows: Any) -> Values:
        """Evaluate on `rows`. A result is missing if it depends on a comparison with a missing value."""
        states, integers = self._variable.states, self._variable.expression.options is not None
        hooks = Hooks(states, self._learning, integers)
        values = self._as_values(self._run(hooks, rows), rows)
        self._learning = False
        self._by_row &= hooks.by_row
        if hooks.guessed:
            other = self._as_values(self._run(Hooks(states, False, integers, guess=True), rows), rows)
            values = blanked(values, (cells_of(values) != cells_of(other)).any(axis=1))
        return values

    def _run(self, hooks: Hooks, rows: Any) -> Any:
        arguments = [
            self._argument(name, rows) if name in self._columns else self._others[name]
            for name in self._program.names
        ]
        try:
            with np.errstate(all="ignore"):
                return self._program.function(hooks, *arguments)
        except MemoryError:
            raise
        except Misspelt as error:
            raise ValueError(f"in the term {self._label!r}, {error}") from None
        except Exception as error:
            self._check_text()
            if isinstance(error, TypeError):
                self._refuse_names_of_columns(builtin_only=True)
            hint = ". Join conditions by & or |, each in brackets" * ("truth value" in str(error))
            hint += ". A power is written **" * ("^" in self._label)
            raise ValueError(
                f"the term {self._label!r} cannot be evaluated: {type(error).__name__}: {error}{hint}"
            ) from error

    def _argument(self, name: Name, rows: Any) -> Any:
        series = self._columns[name] if rows is None else self._columns[name].iloc[rows]
        dtype, exact = series.dtype, name.compared or self._variable.expression.options is not None
        if dtype.kind in "iuf" and not exact:
            return series if dtype == np.float64 else series.astype(np.float64)
        if dtype.kind in "biu" and not isinstance(dtype, np.dtype) and not series.hasnans:
            return series.astype(dtype.numpy_dtype)
        return series

    def _as_values(self, result: Any, rows: Any) -> Values:
        import pandas as pd

        count, what = self._data.n_rows if rows is None else len(rows), f"the term {self._label!r}"
        result = _formulaic.plain_result(result)
        if isinstance(result, (pd.Series, pd.DataFrame)) and self._columns:
            index = next(iter(self._columns.values())).index
            index = index if rows is None else index[rows]
            if not result.index.equals(index) and index.is_unique and result.index.is_unique:
                # Sorted or grouped rows keep their labels. A function that made a new series has lost them.
                result = result.reindex(index) if _relabelled(result.index, index) else result
        if isinstance(result, np.ndarray) and result.ndim == 2:
            result = dict(enumerate(result.T))
        named = dict(result.items()) if isinstance(result, (dict, pd.DataFrame)) else {None: result}
        found = []
        for column in named.values():
            if np.ndim(column) == 0 and isinstance(column, (int, float)):
                column = np.full(count, column)
            if np.ndim(column) != 1 or len(column) != count:
                raise ValueError(f"{what} must give a value for each of {count:,} rows, not {column!r:.60}")
            series = column if isinstance(column, pd.Series) else pd.Series(column, copy=False)
            found.append(read_levels(series, what) if self._as_levels else read(series, what))
        if list(named) == [None]:
            return as_categorical(found[0]) if isinstance(found[0], Text) else found[0]
        if not found or not all(isinstance(each, Numbers) for each in found):
            raise ValueError(f"{what} gives several columns, which must then be numbers")
        columns = [each.columns[0] for each in found if isinstance(each, Numbers)]
        return Numbers(columns, tuple(f"[{name}]" for name in named))

    def _reach(self, values: Values, rows: Any) -> str:
        """Find `Variable.reach` by evaluating on slices: a lag goes missing at their ends; a mean changes."""
        if not self._columns:
            return "all"
        count, reach = len(rows), None
        centres = {count // 2}
        if isinstance(values, Numbers) and not np.isnan(column := values.columns[0]).all():
            centres |= {int(np.nanargmin(column)), int(np.nanargmax(column))}
        if self._missing is not None and count == len(self._missing):
            centres.update(np.flatnonzero(self._missing)[:_MISSING_TRIED].tolist())
        long = max(min(count // 2, _LONG_RUN), 1)
        runs = [slice(long), slice(-long, None)]
        runs += [slice(max(at + 1 - length, 0), at + 1) for at in sorted(centres) for length in _SHORT_RUNS]
        for run in runs:
            try:
                found = cells_of(self._evaluate(rows[run]))
            except (ValueError, Warning):
                continue  # It cannot be evaluated on such rows, so it cannot be wrong on them.
            wanted = cells_of(take(values, run))
            if found.shape != wanted.shape:
                return "all"
            lost = (found != found) & (wanted == wanted)
            if not (_alike(found, wanted) | lost).all():
                return "all"
            reach = "neighbours" if lost.any() else reach or "row"
        return reach or "all"

    def _check_text(self) -> None:
        for name, series in self._columns.items():
            if series.dtype.kind in "OU" and name.attribute is None and not name.compared:
                self._data.check_text(name.id)

    def _refuse_names_of_columns(self, builtin_only: bool = False) -> None:
        """Report a name such as `id`, or one of the caller's arrays, as a missing column."""
        for name, value in self._others.items():
            if name.role == "value" and not name.attribute and not np.isscalar(value):
                ours = name.id not in self._variable.borrowed
                if not builtin_only or (ours and name.id not in ("int", "float", "str", "bool")):
                    raise self._data.absent(name.id) from None


def _relabelled(labels: Any, index: Any) -> bool:
    """Whether these are some of the index's labels, and not the numbers of a new series."""
    import pandas as pd

    fresh = labels.equals(pd.RangeIndex(len(index)))
    return not fresh and labels.nlevels == index.nlevels and bool(labels.isin(index).all())


def _alike(found: Any, wanted: Any) -> Any:
    if found.dtype == object or wanted.dtype == object:
        return (found == wanted) | ((found != found) & (wanted != wanted))
    size = np.abs(wanted[np.isfinite(wanted)])
    return np.isclose(found, wanted, _SAME, _SAME * size.mean() if size.size else 0, equal_nan=True)
