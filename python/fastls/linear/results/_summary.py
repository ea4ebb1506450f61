"""The table of a fit's coefficients and their uncertainty."""

import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls._stored import Stored
from fastls.linear.results._inference import Doubles, Inference

_HEADS = ("", "coef", "stderr", "t", "p", "2.5%", "97.5%")
_UNIDENTIFIED = "not identified"
_NOTES = {
    "unidentified": "Not identified: the column depends on others, so other values fit as well. "
    "The coefficients shown have minimum norm.",
    "saturated": "No degree of freedom is left to estimate the noise.",
    "ridge": "Ridge: errors and intervals are those of the posterior, and p is twice its smaller tail.",
}


@dataclass(eq=False, repr=False)
class Summary(Stored):
    """What `Fit.summary` returns, and documents."""

    __module__ = "fastls"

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

    def _tables(self) -> Iterator[tuple[str, list[Sequence[str]]]]:
        """Each target's title and cells."""
        columns = (self.coef, self.stderr, self.t, self.p, self.lower, self.upper, self.identified)
        values = np.stack(columns, axis=-1).reshape(len(self.names), len(self._titles), len(columns))
        for target, title in enumerate(self._titles):
            rows: list[Sequence[str]] = [_HEADS]
            for name, (coef, error, t, p, lower, upper, known) in zip(
                self.names, values[:, target], strict=True
            ):
                rest = [f"{error:.5g}", f"{t:.4g}", f"{p:.3g}", f"{lower:.6g}", f"{upper:.6g}"]
                rows.append([name, f"{coef:.6g}", *(rest if known else [_UNIDENTIFIED, "", "", "", ""])])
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
        parts += [f"<p>{note}</p>" for note in self._notes]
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


def summarise(
    fit: Estimates,
    inference: Inference,
    feature_names: tuple[str, ...] | None,
    target_names: tuple[str, ...] | None,
) -> Summary:
    from scipy.special import stdtr, stdtrit

    noise, dof, unit = fit.noise, fit.residual_dof, inference.unit_errors()
    p, k = len(fit.coef), len(noise)
    names = ["intercept", *(feature_names or (f"x{j}" for j in range(p)))]
    shown = np.append(inference.fit_intercept, inference.shown(p))
    coef = np.vstack([np.ravel(fit.intercept), fit.coef.reshape(p, k)])[shown]
    errors = np.vstack([unit.intercept, unit.coef])[shown]
    stderr, identified, left = errors * noise, ~np.isnan(errors), np.where(dof > 0, dof, np.nan)
    total, centred = inference.total_squares()
    with np.errstate(divide="ignore", invalid="ignore"):
        t = coef / stderr
        r2 = np.where(total > 0, 1 - fit.rss / total, np.nan)
    adjusted = 1 - (1 - r2) * (fit.n_rows - centred) / left
    reach = stdtrit(left, 0.975) * stderr

    alphas, titles = np.broadcast_to(inference.alpha, k), []
    n_rows, about_mean = np.broadcast_to(fit.n_rows, k), np.broadcast_to(centred, k)
    for i, target in enumerate(target_names or [f"y{i}" if k > 1 else "y" for i in range(k)]):
        model = f"Ridge (alpha {alphas[i]:.6g})" if alphas[i] else "Least squares"
        titles.append(
            f"{model} of {target} on {n_rows[i]:,} rows, {dof[i]:,.10g} residual degrees of freedom\n"
            f"{'' if about_mean[i] else 'uncentred '}R² {r2[i]:.6g}, adjusted {adjusted[i]:.6g}, "
            f"residual sd {noise[i]:.6g}"
        )
    applies = (not identified.all(), (dof <= 0).any(), alphas.any())
    tables: list[Any] = [coef, stderr, t, 2 * stdtr(left, -np.abs(t)), coef - reach, coef + reach, identified]
    figures: list[Any] = [r2, adjusted, noise, dof]
    if fit.coef.ndim == 1:
        tables, figures = [table[:, 0] for table in tables], [float(figure[0]) for figure in figures]
    notes = [note for note, wanted in zip(_NOTES.values(), applies, strict=True) if wanted]
    notes += [inference.note] if inference.note else []
    kept = tuple(name for name, wanted in zip(names, shown, strict=True) if wanted)
    fields: list[Any] = [kept, *tables, *figures, titles, notes]
    return Summary(*fields)
