"""The trade-off between a study's objectives."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fastls.plot._axes import one_axes, plain
from fastls.plot._study import INFEASIBLE
from fastls.tune import Study
from fastls.tune.study._study import engine_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Positive losses whose largest is more than this many times their smallest get a logarithmic axis.
_LOG_RATIO = 30


def pareto_front(
    study: Study,
    *,
    objectives: Sequence[int] = (0, 1),
    names: Sequence[str] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw each complete trial's scores, and mark `study.best_trials`. Infeasible trials are hollow.

    Parameters
    ----------
    study : tune.Study
        One with several objectives.
    objectives : pair of int, default (0, 1)
        The objectives on the x and the y axis. With more than two, the front is that of all of them.
    names : list of str, optional
        What each of the study's objectives measures.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastls import plot, tune
    >>> study = tune.Study({"x": tune.Float(0, 1)}, maximize=[True, False], strategy="random")
    >>> study.optimize(lambda params: (params["x"], params["x"] ** 2), n_trials=10)
    >>> plot.pareto_front(study, names=["accuracy", "latency"]).get_ylabel()
    'latency (lower is better)'
    """
    snapshot = engine_of(study).snapshot()
    if not isinstance(maximize := snapshot.maximize, tuple):
        raise ValueError("study has one objective, and so no front: see plot.history")
    if np.shape(objectives) != (2,) or len(set(objectives) & set(range(len(maximize)))) != 2:
        raise ValueError(f"objectives must be two of {list(range(len(maximize)))}, not {objectives!r}")
    if names is not None and (isinstance(names, str) or len(names) != len(maximize)):
        raise ValueError(f"names must list all {len(maximize)} objectives, not be {names!r}")
    if not (complete := snapshot.having("complete")):
        raise ValueError("the study has no complete trial yet")
    pair = list(map(int, objectives))
    points, numbers = np.array([r.score for r in complete])[:, pair], [r.number for r in complete]
    infeasible = np.isin(numbers, list(snapshot.infeasible))
    best = np.isin(numbers, [record.number for record in snapshot.front])

    ax = one_axes(ax)
    for chosen, style in [
        (~infeasible & ~best, {"s": 18, "alpha": 0.6, "linewidths": 0, "label": "trial"}),
        (infeasible, INFEASIBLE),
        (best, {"s": 30, "color": "tab:orange", "zorder": 3, "label": "Pareto front"}),
    ]:
        if chosen.any():
            ax.scatter(*points[chosen].T, **style)
    if len(maximize) == 2:  # The steps bound what the front dominates.
        x, y = points[best][np.argsort(points[best, 0])].T
        ax.step(x, y, where="pre" if maximize[pair[0]] else "post", color="tab:orange", linewidth=1)
    for axis, index, values in zip("xy", pair, points.T, strict=True):
        name = f"score_{index}" if names is None else plain(names[index])
        ax.set(**{f"{axis}label": f"{name} ({'higher' if maximize[index] else 'lower'} is better)"})
        if 0 < values.min() < values.max() / _LOG_RATIO and not maximize[index]:
            ax.set(**{f"{axis}scale": "log"})
    ax.set_title(plain(snapshot.name or ""))
    ax.legend(loc="best")
    return ax
