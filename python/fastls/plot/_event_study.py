"""The coefficients of an event study over time."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastls.linear.formula._values import instant_of
from fastls.linear.results._fit import Fit, parts_of
from fastls.linear.results._titles import named_fits
from fastls.plot._axes import named_legend, one_axes, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Past this many periods, not each has a tick.
_MOST_TICKS = 16
# The share of the distance between two periods over which several fits are spread.
_DODGE = 0.4


class _Study(NamedTuple):
    """For each period in order: the lower bound, the estimate and the upper bound, or None at a reference."""

    label: str
    periods: dict[Any, tuple[float, float, float] | None]


def event_study(
    fit: Fit | Mapping[str, Fit] | list[Fit],
    *,
    term: str | None = None,
    level: float = 0.95,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw each period's coefficient with its interval, and the reference period at zero.

    Parameters
    ----------
    fit : Fit, dict from titles to Fit, or list of Fit
        From a formula with a term such as ``i(year, treated, ref=2004)``.
    term : str, optional
        Which term to draw if there are several, such as "year:treated".
    level : float, default 0.95
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import fastls, pandas as pd
    >>> data = pd.DataFrame({"id": sorted([0, 1, 2, 3] * 3), "year": [2003, 2004, 2005] * 4})
    >>> data = data.assign(treated=data.id > 1, y=[1, 2, 2, 0, 2, 3, 2, 3, 7, 1, 3, 6])
    >>> fit = fastls.ols("y ~ i(year, treated, ref=2004) | id + year", data)
    >>> fastls.plot.event_study(fit).get_xlabel()
    'year'
    """
    fits = named_fits(fit)
    studies = [_study(each, term, level) for each in fits.values()]
    places, kind = _places(studies)
    ax, across = one_axes(ax), sorted(places.values())
    step = min(np.diff(across), default=1)
    ax.axhline(0, color="grey", linewidth=0.8)
    handles = []
    for i, (_, periods) in enumerate(studies):
        shift = _DODGE * step * ((i + 0.5) / len(studies) - 0.5)
        estimated = {places[period] + shift: each for period, each in periods.items() if each}
        lower, coef, upper = np.reshape(list(estimated.values()), (-1, 3)).T
        bars = ax.errorbar(
            list(estimated), coef, [coef - lower, upper - coef], fmt="o", markersize=5, capsize=3
        )
        references = [
            places[period] + shift for period in periods if period in places and not periods[period]
        ]
        colour = bars.lines[0].get_color()
        ax.plot(references, [0] * len(references), "o", color=colour, markerfacecolor="white", markersize=5)
        handles.append(bars)
    if kind == "dates":
        ax.xaxis_date()
    elif kind == "text" or len(places) <= _MOST_TICKS:
        ticks = list(places)[:: -(-len(places) // _MOST_TICKS)]
        names = [f"{tick:g}" if isinstance(tick, float) else plain(tick) for tick in ticks]
        ax.set_xticks([places[tick] for tick in ticks], names, rotation=45 * (len("".join(names)) > 60))
    ax.set(xlabel=plain(studies[0].label), ylabel=f"coefficient, with its {100 * level:g}% interval")
    if len(studies) > 1:
        named_legend(ax, handles, [*map(plain, fits)], frameon=False)
    return ax


def _study(fit: Fit, term: str | None, level: float) -> _Study:
    design = parts_of(fit).design
    if design is None:
        raise TypeError("fit must come from a formula, such as 'y ~ i(year, treated, ref=2004) | id + year'")
    candidates = {}
    for block in design.features:
        coded = [(key, reduced) for key, reduced in block if key in design.codings]
        if len(coded) == 1 and not design.codings[coded[0][0]].contrasts:
            candidates[":".join(design.label(key) for key, _ in block)] = block, *coded[0]
    by_i = [name for name, (_, key, _) in candidates.items() if design.variables[key].expression.by_i]
    crossed = [name for name, (block, _, _) in candidates.items() if len(block) > 1]
    chosen = (by_i or crossed or list(candidates)) if term is None else [term]
    if len(chosen) != 1 or chosen[0] not in candidates:
        raise ValueError(
            "an event study needs one term of periods, alone or times a number, such as i(year, treated, "
            f"ref=2004). Choose it with term=: this fit has {list(candidates)}"
        )
    block, time, reduced = candidates[chosen[0]]
    coding, summary = design.codings[time], fit.summary(level)
    row = {name: j for j, name in enumerate(summary.names)}
    periods: dict[Any, tuple[float, float, float] | None] = {}
    for place, period in enumerate(coding.levels):
        j = row.get(":".join(design.label(key) + f"[{period}]" * (key == time) for key, _ in block))
        if (reduced or coding.pinned) and place in coding.references:
            periods[period] = None
        elif j is not None and summary.identified[j]:
            periods[period] = summary.lower[j], summary.coef[j], summary.upper[j]
    if not any(periods.values()):
        raise ValueError(f"no coefficient of {chosen[0]!r} is identified: name a reference period, with ref=")
    return _Study(design.variables[time].expression.column or design.label(time), periods)


def _places(studies: list[_Study]) -> tuple[dict[Any, float], str]:
    """Where each period stands, and whether they are "numbers", "dates" or "text"."""
    from matplotlib.dates import date2num

    periods = list(dict.fromkeys(period for study in studies for period in study.periods))
    if all(instant_of(period) for period in periods):
        return {period: float(date2num(instant_of(period))) for period in periods}, "dates"  # type: ignore[no-untyped-call]
    if not all(isinstance(period, (int, float)) for period in periods):
        return {period: float(j) for j, period in enumerate(periods)}, "text"
    # A reference such as -1000 or infinity marks those who are never treated, and is no period.
    estimated = [period for study in studies for period, each in study.periods.items() if each]
    low, high = min(estimated), max(estimated)
    margin = high - low or np.inf
    near = [period for period in periods if np.isfinite(period) and low - margin <= period <= high + margin]
    return {period: float(period) for period in sorted(near)}, "numbers"
