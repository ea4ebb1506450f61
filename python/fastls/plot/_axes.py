"""What every plot shares: matplotlib on demand, new or given axes, and text that stays text."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PANEL_INCHES = (3.6, 3.0)
PANELS_PER_ROW = 4


def one_axes(ax: "Axes | None") -> "Axes":
    """The given axes, or those of a new figure."""
    if ax is None:
        ax = _pyplot().subplots(layout="constrained")[1]
    return ax


def many_axes(axes: "Sequence[Axes] | None", count: int, *, sharey: bool = False) -> "list[Axes]":
    """The given axes, which must number `count`, or the panels of a new figure."""
    if axes is not None:
        given = list(np.ravel(np.array(axes, dtype=object)))
        if len(given) != count:
            raise ValueError(f"axes must hold {count} axes, not {len(given)}")
        return given
    rows = math.ceil(count / PANELS_PER_ROW)
    columns = math.ceil(count / rows)
    size = PANEL_INCHES[0] * columns + 1, PANEL_INCHES[1] * rows + 0.4
    _, grid = _pyplot().subplots(
        rows, columns, figsize=size, sharey=sharey, squeeze=False, layout="constrained"
    )
    for spare in grid.flat[count:]:
        spare.remove()
    return list(grid.flat[:count])


def log_ticks(ax: "Axes", low: float, high: float) -> None:
    """Plain, spaced labels on a logarithmic x axis. On a short one, matplotlib's own run into each other."""
    from matplotlib import ticker

    if high > 300 * low:
        return
    locator: ticker.Locator
    if high < 4 * low:
        locator = ticker.MaxNLocator(4)
    elif math.log2(low).is_integer() and math.log2(high).is_integer():
        locator = ticker.LogLocator(2, numticks=7)
    else:
        locator = ticker.LogLocator(subs=(1, 2, 5) if high <= 30 * low else (1, 3))
    ticks = [tick for tick in locator.tick_values(low, high) if low / 1.001 <= tick <= high * 1.001]
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.set_xticks([], minor=True)


def plain(text: object) -> str:
    """A user's text as matplotlib shows it unchanged: two dollar signs would start a formula."""
    return str(text).replace("$", r"\$")


def named_legend(ax: "Axes", handles: Sequence[Any], labels: Sequence[str], **options: Any) -> None:
    """The labels are set afterwards: before 3.10, matplotlib drops those that start with an underscore."""
    legend = ax.legend(handles, [""] * len(labels), **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)


def _pyplot() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("fastls.plot needs matplotlib: pip install matplotlib") from error
    return pyplot
