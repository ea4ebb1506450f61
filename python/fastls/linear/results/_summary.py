"""The table of a fit's coefficients and their uncertainty."""

import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls._stored import Stored
from fastls.linear.results._inference import Doubles, Inference, Kept

_COLUMNS = ("coef", "stderr", "t", "p", "lower", "upper")
_LEAST_P = 1e-300
_UNIDENTIFIED = "not identified"
_NOTES = {
    "unidentified": "Not identified: the column depends on others, so other values fit as well. "
    "The coefficients shown have minimum norm.",
    "saturated": "No degree of freedom is left to estimate the noise.",
    "ridge": "Ridge: errors and intervals are those of the posterior, and p is twice its smaller tail.",
    "negative": "An error of nan has a negative variance, which two-way clusters can give if they are few.",
}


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

    def to_frame(self) -> Any:
        """A pandas frame of coef, stderr, t, p, lower and upper, by name (or by target and name)."""
        import pandas as pd

        index = pd.Index(self.names)
        if self.coef.ndim == 2:
            index = pd.MultiIndex.from_product([self._targets or range(self.coef.shape[1]), self.names])
        return pd.DataFrame({name: getattr(self, name).T.ravel() for name in _COLUMNS}, index)

    def _tables(self) -> Iterator[tuple[str, list[Sequence[str]]]]:
        """Each target's title and cells."""
        columns = (self.coef, self.stderr, self.t, self.p, self.lower, self.upper, self.identified)
        values = np.stack(columns, axis=-1).reshape(len(self.names), len(self._titles), len(columns))
        for target, title in enumerate(self._titles):
            rows: list[Sequence[str]] = [
                ["", *_COLUMNS[:4], f"{50 - 50 * self._level:.6g}%", f"{50 + 50 * self._level:.6g}%"]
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

    def __repr__(self) -> str:
        blocks = []
        for title, rows in self._tables():
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            lines = (
                "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
                for row in rows
            )
            blocks.append("\n".join([title, *lines]))
        return "\n".join(["\n\n".join(blocks), *self._notes])

    def _repr_html_(self) -> str:
        def line(cells: Sequence[str], tag: str) -> str:
            name, *rest = map(html.escape, cells)
            numbers = "".join(f'<{tag} style="text-align:right">{cell}</{tag}>' for cell in rest)
            return f'<tr><th style="text-align:left">{name}</th>{numbers}</tr>'

        parts = []
        for title, (heads, *rows) in self._tables():
            parts.append("<p>" + html.escape(title).replace("\n", "<br>") + "</p>")
            body = "".join(line(row, "td") for row in rows)
            parts.append(f"<table><thead>{line(heads, 'th')}</thead><tbody>{body}</tbody></table>")
        parts += [f"<p>{html.escape(note)}</p>" for note in self._notes]
        # The class keeps MathJax from reading two dollar signs in the names as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class Estimates(NamedTuple):
    """The fields of a `Fit`, and each target's noise and residual degrees of freedom."""

    coef: Doubles
    intercept: Any
    rss: Any
    noise: Doubles
    residual_dof: Doubles
    n_rows: Any
    overall_squares: Doubles | None  # Of y, if effects were absorbed.


def critical_t(dof: Any, level: float) -> Any:
    """The t within which ±t holds `level` of Student's law. SciPy 1.12's `stdtrit` has only nine digits."""
    from scipy.special import betainccinv, betaincinv

    return np.sqrt(dof * betaincinv(0.5, dof / 2, level) / betainccinv(dof / 2, 0.5, level))


def summarise(
    fit: Estimates,
    inference: Inference,
    feature_names: tuple[str, ...],
    target_names: tuple[str, ...] | None,
    level: float,
    first_notes: list[str],
) -> Summary:
    from scipy.special import stdtr

    noise, dof, unit = fit.noise, fit.residual_dof, inference.unit_errors()
    p, k = len(fit.coef), len(noise)
    names = ["intercept", *feature_names]
    shown = np.append(inference.fit_intercept, inference.shown(p))
    coef = np.vstack([np.ravel(fit.intercept), fit.coef.reshape(p, k)])[shown]
    errors = np.vstack([unit.intercept, unit.coef])[shown]
    stderr, identified = np.vstack(inference.standard_errors(noise)[::-1])[shown], ~np.isnan(errors)
    left, tested = (np.where(each > 0, each, np.nan) for each in (dof, inference.test_dof(dof)))
    (total, centred), within = inference.total_squares(), None
    with np.errstate(divide="ignore", invalid="ignore"):
        t = coef / stderr
        if fit.overall_squares is not None:
            within, total, centred = (
                np.where(total > 0, 1 - fit.rss / total, np.nan),
                fit.overall_squares,
                True,
            )
        r2 = np.where(total > 0, 1 - fit.rss / total, np.nan)
    adjusted = 1 - (1 - r2) * (fit.n_rows - centred) / left
    reach = critical_t(tested, level) * stderr

    alphas, titles = np.broadcast_to(inference.alpha, k), []
    n_rows, about_mean = np.broadcast_to(fit.n_rows, k), np.broadcast_to(centred, k)
    targets = _named(target_names, k)
    for i, target in enumerate(targets):
        model = f"Ridge (alpha {alphas[i]:.6g})" if alphas[i] else "Least squares"
        titles.append(
            f"{model} of {target} on {n_rows[i]:,} rows, "
            f"{round(dof[i], 2):,.12g} residual degrees of freedom\n"
            f"{'' if about_mean[i] else 'uncentred '}R² {r2[i]:.6g}, adjusted {adjusted[i]:.6g}, "
            f"{'' if within is None else f'within {within[i]:.6g}, '}residual sd {noise[i]:.6g}"
        )
    applies = (
        not identified.all(),
        (dof <= 0).any(),
        alphas.any(),
        (np.isnan(stderr) & identified & (dof > 0)).any(),
    )
    tables: list[Any] = [
        coef,
        stderr,
        t,
        2 * stdtr(tested, -np.abs(t)),
        coef - reach,
        coef + reach,
        identified,
    ]
    figures: list[Any] = [r2, adjusted, noise, dof]
    if fit.coef.ndim == 1:
        tables, figures = [table[:, 0] for table in tables], [float(figure[0]) for figure in figures]
        within = None if within is None else within.item()
    notes = first_notes + [note for note, wanted in zip(_NOTES.values(), applies, strict=True) if wanted]
    notes += [inference.note] if inference.note else []
    kept = tuple(name for name, wanted in zip(names, shown, strict=True) if wanted)
    fields: list[Any] = [kept, *tables, *figures, titles, notes, within, level, targets]
    return Summary(*fields)


def list_kept(
    values: Doubles,
    r2: Any,
    n_rows: int,
    inference: Kept,
    feature_names: tuple[str, ...],
    target_names: tuple[str, ...] | None,
    notes: tuple[str, ...],
) -> Summary:
    """`values` has the intercept and then the coefficients, for each target."""
    k, shown = values.shape[1], np.append(inference.fit_intercept, values[1:].any(axis=1))
    targets, alphas = _named(target_names, k), np.broadcast_to(inference.alpha, k)
    titles = [
        f"{inference.model(alphas[i])} of {target} on {n_rows:,} rows, "
        f"{inference.counts[i]:,} of {len(feature_names):,} features kept\n"
        f"{'' if inference.fit_intercept else 'uncentred '}R² {np.ravel(r2)[i]:.6g}"
        for i, target in enumerate(targets)
    ]
    coef = values[shown] if np.ndim(r2) else values[shown, 0]
    fields: list[Any] = [
        tuple(compress(("intercept", *feature_names), shown)),
        coef,
        *(np.full_like(coef, np.nan) for _ in _COLUMNS[1:]),
        np.ones(coef.shape, dtype=bool),
        r2,
        *(r2 * np.nan for _ in range(3)),
        titles,
        [*notes, f"No standard errors: {inference.reason}."],
    ]
    return replace(Summary(*fields), _targets=targets, _has_errors=False)


def _named(target_names: tuple[str, ...] | None, k: int) -> tuple[str, ...]:
    return target_names or tuple(f"y{i}" if k > 1 else "y" for i in range(k))
