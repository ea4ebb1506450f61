"""The curves of a comparison of strategies."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fastls.plot._axes import many_axes, named_legend, plain
from fastls.tune import Comparison
from fastls.tune.comparison._comparison import OPTIMAL

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PANELS = {
    "average_rank": ("average rank", 1),
    "hyperparameter_rank": ("average hyperparameter rank", 1),
    "regret": ("normalised regret (%)", 100),
}
_ORACLE_STYLE: dict[str, Any] = {"color": "black", "linestyle": ":"}


def comparison(result: Comparison, *, axes: "Sequence[Axes] | None" = None) -> "list[Axes]":
    """Draw average rank, hyperparameter rank and regret against the number of trials.

    Bands show one standard error. The scales are logarithmic, since most is decided in the first trials.

    Parameters
    ----------
    result : tune.Comparison
        What `tune.compare` returned.
    axes : list of matplotlib.axes.Axes, optional
        Three axes to draw in; by default those of a new figure.

    Returns
    -------
    list of matplotlib.axes.Axes

    Examples
    --------
    >>> from fastls import plot, tune
    >>> runs = {"data": ["a", "a", "b", "b"], "depth": [1, 2, 1, 2], "score": [0.7, 0.9, 0.8, 0.6]}
    >>> past = tune.Experience.from_frame(runs, dataset="data", score="score", maximize=True)
    >>> result = tune.compare(past, {"depth": tune.Int(1, 2)}, ["grid", "random"], n_trials=2)
    >>> plot.comparison(result)[0].get_ylabel()
    'average rank'
    """
    if not isinstance(result, Comparison):
        raise TypeError(f"result must come from tune.compare, not be a {type(result).__name__}")
    panels = many_axes(axes, len(_PANELS))
    trials = np.arange(1, len(result.regret[OPTIMAL]) + 1)
    for ax, (measure, (label, factor)) in zip(panels, _PANELS.items(), strict=True):
        lines = []
        for index, (name, curve) in enumerate(getattr(result, measure).items()):
            style = _ORACLE_STYLE if name == OPTIMAL else {"color": f"C{index}"}
            mean, error = factor * curve, factor * result.stderr[measure][name]
            marker = "o" if len(trials) == 1 else ""
            lines += ax.plot(trials, mean, label=plain(name), linewidth=1.4, marker=marker, **style)
            ax.fill_between(trials, mean - error, mean + error, color=style["color"], alpha=0.08, linewidth=0)
        ax.set(xlabel="trials", ylabel=label, xscale="log")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.margins(x=0)
    for ax, lowest in zip(panels[1:], (0.95, -0.05), strict=True):
        ax.set_yscale("symlog", linthresh=1, linscale=0.5)  # linear below 1, so that zero has a place
        ax.yaxis.set_major_formatter("{x:g}")
        ax.set_ylim(bottom=lowest)
    names = [plain(name) for name in result.regret]
    named_legend(
        panels[-1], lines, names, loc="center left", bbox_to_anchor=(1, 0.5), fontsize="small", frameon=False
    )
    return panels
