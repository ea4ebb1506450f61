"""The coefficients of one or several fits, with their intervals."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, cast

import numpy as np

from fastls.linear.results._fit import Fit, parts_of
from fastls.linear.results._titles import named_fits
from fastls.plot._axes import named_legend, one_axes, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The height of a new figure for each bar, and at most.
_BAR_INCHES, _MOST_INCHES = 0.22, 40


def coefficients(fits: Fit | Mapping[str, Fit] | list[Fit], *, ax: "Axes | None" = None) -> "Axes":
    """Draw each coefficient with its 95% interval, leaving out the intercept and what is not identified.

    Parameters
    ----------
    fits : Fit, dict from titles to Fit, or list of Fit
        Each has one target.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import fastls
    >>> fit = fastls.lstsq([0, 1, 2, 3], [0, 1.5, 1.5, 3], fit_intercept=True)
    >>> fastls.plot.coefficients(fit).get_xlabel()
    'coefficient, with its 95% interval'
    """
    bars = {}
    for title, fit in named_fits(fits).items():
        summary = fit.summary()
        shown = np.flatnonzero(summary.identified)
        shown = shown[shown >= parts_of(fit).inference.fit_intercept]
        bars[title] = {summary.names[j]: (summary.lower[j], summary.coef[j], summary.upper[j]) for j in shown}
    places = {
        name: i for i, name in enumerate(dict.fromkeys(name for each in bars.values() for name in each))
    }
    new, ax = ax is None, one_axes(ax)
    if new:
        cast("Figure", ax.figure).set_figheight(
            min(1.4 + _BAR_INCHES * len(places) * (len(bars) + 1) / 2, _MOST_INCHES)
        )
    ax.axvline(0, color="grey", linewidth=0.8)
    handles = []
    for i, each in enumerate(bars.values()):
        lower, coef, upper = np.reshape(list(each.values()), (-1, 3)).T
        heights = np.array([places[name] for name in each]) + 0.7 * ((i + 0.5) / len(bars) - 0.5)
        reach = np.array([coef - lower, upper - coef])
        handles.append(ax.errorbar(coef, heights, xerr=reach, fmt="o", markersize=4))
    ax.set_yticks(range(len(places)), [*map(plain, places)])
    ax.set(ylim=(max(len(places), 1) - 0.5, -0.5), xlabel="coefficient, with its 95% interval")
    if len(bars) > 1:
        named_legend(ax, handles, [*map(plain, bars)], loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax
