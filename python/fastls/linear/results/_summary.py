"""The table of a fit's coefficients and their uncertainty."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls._inputs import Doubles
from fastls._output._frames import make_frame
from fastls._output._report import Report, Section
from fastls._stored import Stored
from fastls.linear.inference._base import Inference

_COLUMNS = ("coef", "stderr", "t", "p", "lower", "upper")
_LEAST_P = 1e-300
_UNIDENTIFIED = "not identified"


@dataclass(eq=False, repr=False)
class Summary(Stored):
    """What `Fit.summary` returns, and documents."""

    names: tuple[str, ...]
    coef: Doubles
    stderr: Doubles
    t: Doubles
    p: Doubles
    lower: Doubles
    upper: Doubles
    identified: NDArray[np.bool_]
    r2: Any
    adjusted_r2: Any
    residual_sd: Any
    residual_dof: Any
    _titles: list[str] = field(default_factory=list)
    _notes: list[str] = field(default_factory=list)
    within_r2: Any = None
    _level: float = 0.95
    _targets: tuple[str, ...] = ()
    # Without them, each target lists the coefficients that are not zero.
    _has_errors: bool = True
    # The heading of `t`: "z" if the tests are by the normal distribution.
    _statistic: str = "t"

    def to_frame(self) -> Any:
        """A pandas frame of coef, stderr, t, p, lower and upper, by name (or by target and name)."""
        import pandas as pd

        index = pd.Index(self.names)
        if self.coef.ndim == 2:
            index = pd.MultiIndex.from_product([self._targets or range(self.coef.shape[1]), self.names])
        return make_frame({name: getattr(self, name).T.ravel() for name in _COLUMNS}, index)

    def _tables(self) -> Iterator[tuple[str, list[Sequence[str]]]]:
        """Each target's title and cells."""
        columns = (self.coef, self.stderr, self.t, self.p, self.lower, self.upper, self.identified)
        values = np.stack(columns, axis=-1).reshape(len(self.names), len(self._titles), len(columns))
        for target, title in enumerate(self._titles):
            rows: list[Sequence[str]] = [
                [
                    "",
                    "coef",
                    "stderr",
                    self._statistic,
                    "p",
                    f"{50 - 50 * self._level:.6g}%",
                    f"{50 + 50 * self._level:.6g}%",
                ]
            ]
            for name, (coef, error, t, p, lower, upper, known) in zip(
                self.names, values[:, target], strict=True
            ):
                rest = [
                    f"{error:.5g}",
                    f"{t:.4g}",
                    f"<{_LEAST_P:g}" if p < _LEAST_P else f"{p:.3g}",
                    f"{lower:.6g}",
                    f"{upper:.6g}",
                ]
                rows.append([name, f"{coef:.6g}", *(rest if known else [_UNIDENTIFIED, "", "", "", ""])])
            if not self._has_errors:
                rows = [row[:2] for row, coef in zip(rows, [1, *values[:, target, 0]], strict=True) if coef]
            yield title, rows

    def _report(self) -> Report:
        return Report([Section(title.split("\n"), rows) for title, rows in self._tables()], self._notes)

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()


def summarise(
    values: Doubles,
    inference: Inference,
    names: tuple[str, ...],
    target_names: tuple[str, ...] | None,
    flat: bool,
    level: float,
    notes: list[str],
) -> Summary:
    """`values` and `names` have the intercept and then the coefficients, the former for each target."""
    k, shown = values.shape[1], np.append(inference.fit_intercept, inference.shown(values[1:]))
    targets = target_names or tuple(f"y{i}" if k > 1 else "y" for i in range(k))
    coef = values[shown]
    if inference.has_errors:
        stderr = inference.standard_errors().stacked()[shown]
        with np.errstate(divide="ignore", invalid="ignore"):
            t = coef / stderr
        reach = inference.critical_value(level) * stderr
        identified = ~np.isnan(inference.unit_errors().stacked()[shown])
        columns = [coef, stderr, t, inference.p_values(t), coef - reach, coef + reach, identified]
    else:
        columns = [coef, *(np.full_like(coef, np.nan) for _ in _COLUMNS[1:]), np.ones(coef.shape, dtype=bool)]
    fields: dict[str, Any] = {
        name: each[:, 0] if flat else each
        for name, each in zip((*_COLUMNS, "identified"), columns, strict=True)
    }
    for name, each in inference.statistics()._asdict().items():
        fields[name] = float(each[0]) if flat and each is not None else each
    return Summary(
        tuple(compress(names, shown)),
        **fields,
        _titles=inference.titles(targets, len(values) - 1),
        _notes=notes + inference.notes(),
        _level=level,
        _targets=targets,
        _has_errors=inference.has_errors,
        _statistic="z" if inference.has_errors and np.isinf(inference.test_dof()).all() else "t",
    )
