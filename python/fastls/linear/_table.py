"""Several fits side by side, for a report."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastls._inputs import as_count, as_number
from fastls.linear.results._fit import Fit, parts_of
from fastls.linear.results._titles import named_fits

# A term is its name, and how many before it in its fit have the same. The intercept is None.
_Term = tuple[str, int] | None
_Selection = str | re.Pattern[str] | Sequence[str | re.Pattern[str]] | None
_LEVEL = re.compile(r"\[.*?\](?=:|$)")
# Numbers outside this range would be mostly zeros in plain digits.
_SMALLEST, _LARGEST = 1e-9, 1e15
_SIGNIFICANT = 4


def table(
    fits: Mapping[str, Fit] | list[Fit],
    *,
    keep: _Selection = None,
    drop: _Selection = None,
    labels: Mapping[str, str] | None = None,
    digits: int | None = None,
    stars: Sequence[float] | None = (0.05, 0.01, 0.001),
) -> Any:
    """Several fits side by side, as a pandas frame of text for a report.

    Each coefficient has its standard error below it in brackets. Then come the absorbed effects, the kind of
    errors and the goodness of fit. ``to_html()`` and ``to_latex()`` write it out, with all text escaped.

    Parameters
    ----------
    fits : dict from titles to Fit, or list of Fit
        Each has one target.
    keep, drop : str, compiled regular expression, or a list of those, optional
        The coefficients to show, in this order, or to leave out. "region" stands for all of its levels.
    labels : dict, optional
        Other text for a coefficient, a variable, an effect or any other row.
    digits : int, optional
        The decimal places of coefficients and errors. By default they have four significant digits.
    stars : sequence of float or None, default (0.05, 0.01, 0.001)
        A coefficient gets a star for each of these that its p value is below.

    Examples
    --------
    >>> import fastls
    >>> fit = fastls.lstsq([0, 1, 2, 3], [0, 1.5, 1.5, 3], fit_intercept=True)
    >>> fastls.table({"(1)": fit}, labels={"x0": "Dose"}, digits=2, stars=[0.1, 0.05])
                     (1)
    intercept       0.15
                  (0.40)
    Dose           0.90*
                  (0.21)
    Errors     classical
    Rows               4
    R2             0.900
    """
    from fastls._output._paper import PaperTable

    digits = None if digits is None else as_count(digits, "digits", minimum=0, maximum=17)
    levels = sorted((as_number(each, "stars", positive=True) for each in stars or ()), reverse=True)
    named, labels = named_fits(fits), dict(labels or {})
    targets = {title: (parts_of(fit).layout.target_names or ("y",))[0] for title, fit in named.items()}
    columns = [_column(fit, digits, levels, labels) for fit in named.values()]
    terms = _chosen(list(dict.fromkeys(term for found, _, _ in columns for term in found)), keep, drop)
    constant = "(intercept)" if ("intercept", 0) in terms else "intercept"
    rows = []
    if len(set(targets.values())) > 1:
        rows.append([labels.get("Target", "Target"), *(_label(name, labels) for name in targets.values())])
    head = len(rows)
    for term in terms:
        cells = [found.get(term, ("", "")) for found, _, _ in columns]
        name = _label(constant if term is None else term[0], labels)
        rows += [[name, *(coef for coef, _ in cells)], ["", *(error for _, error in cells)]]
    body = len(rows)
    for part in 1, 2:
        found: list[Any] = [column[part] for column in columns]
        for name in dict.fromkeys(name for each in found for name in each):
            rows.append([labels.get(name, name), *(each.get(name, "") for each in found)])
    frame = PaperTable([row[1:] for row in rows], [row[0] for row in rows], list(named))
    frame.attrs |= {"rules": [rows[j][0] for j in (head, body) if j], "stars": levels}
    return frame


def _column(
    fit: Fit, digits: int | None, levels: list[float], labels: Mapping[str, str]
) -> tuple[dict[_Term, tuple[str, str]], dict[str, str], dict[str, str]]:
    """One fit's coefficients with their errors, its effects, and its other figures."""
    summary, (inference, _, effects, _) = fit.summary(), parts_of(fit)
    terms: dict[_Term, tuple[str, str]] = {}
    counts: Counter[str] = Counter()
    for j, name in enumerate(summary.names):
        term = None if j == 0 and inference.fit_intercept else (name, counts[name])
        counts[name] += term is not None
        if not summary.identified[j]:
            terms[term] = "not identified", ""
            continue
        error = f"({_number(summary.stderr[j], digits)})" * inference.has_errors
        terms[term] = _number(summary.coef[j], digits) + "*" * sum(summary.p[j] < p for p in levels), error
    absorbed = {f"{_label(name, labels)} effects": "yes" for name in (effects.terms() if effects else ())}
    figures = {"Errors": inference.errors_name(), "Rows": f"{fit.n_rows:,}", **inference.figures()}
    if fit.instrument_strength is not None:
        figures["First-stage F"] = f"{fit.instrument_strength:.1f}"
    return terms, absorbed, figures


def _number(value: float, digits: int | None) -> str:
    if digits is not None:
        return f"{value:z.{digits}f}"
    if not _SMALLEST <= abs(value) < _LARGEST:
        return f"{value:z.{_SIGNIFICANT}g}"
    places = _SIGNIFICANT - 1 - math.floor(math.log10(abs(value)))
    return np.format_float_positional(value, max(places, 0), unique=False, trim="-")


def _chosen(terms: list[_Term], keep: _Selection, drop: _Selection) -> list[_Term]:
    def matching(selection: _Selection, argument: str) -> list[_Term]:
        found = []
        for wanted in [selection] if isinstance(selection, (str, re.Pattern)) else selection or ():
            names = ["intercept" if term is None else term[0] for term in terms]
            each = [term for term, name in zip(terms, names, strict=True) if _matches(wanted, name)]
            if not each:
                raise ValueError(f"{argument} has {wanted!r:.60}, which is none of {names!r:.300}")
            found += each
        return list(dict.fromkeys(found))

    dropped = set(matching(drop, "drop"))
    return [term for term in (terms if keep is None else matching(keep, "keep")) if term not in dropped]


def _matches(wanted: str | re.Pattern[str], name: str) -> bool:
    return (
        bool(wanted.search(name))
        if isinstance(wanted, re.Pattern)
        else wanted in (name, _LEVEL.sub("", name))
    )


def _label(name: str, labels: Mapping[str, str]) -> str:
    """A variable's label also stands in its levels and interactions."""
    if name in labels or not labels:
        return labels.get(name, name)
    known = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
    return re.sub(rf"(?:^|(?<=:))(?:{known})(?=[:\[]|$)", lambda found: labels[found[0]], name)
