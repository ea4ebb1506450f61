"""Pictures of one study."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fastls.plot._axes import many_axes, one_axes, plain
from fastls.tune import Study
from fastls.tune._study import engine_of
from fastls.tune.space._axis import Axis
from fastls.tune.space._dimensions import is_number, label_key
from fastls.tune.study._engine import Snapshot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FAILED: dict[str, Any] = {"marker": "x", "color": "tab:red", "linewidths": 1, "s": 22, "label": "failed"}
# Failed trials have no score, so they sit at this share of the axes' height.
_FAILED_HEIGHT = 0.02
# Longer tick labels would push the panel aside.
_LABEL_WIDTH = 24


def history(study: Study, *, ax: "Axes | None" = None) -> "Axes":
    """Draw each trial's score and the best so far. Failed trials are crosses along the bottom.

    Parameters
    ----------
    study : tune.Study
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastls import plot, tune
    >>> study = tune.Study({"x": tune.Float(-1, 1)}, maximize=False, strategy="random")
    >>> study.optimize(lambda params: params["x"] ** 2, n_trials=10)
    >>> plot.history(study).get_xlabel()
    'trial'
    """
    shown = _with_results(study)
    complete, failed = shown.having("complete"), shown.having("failed")
    numbers = [trial.number for trial in complete]
    scores = np.array([trial.score for trial in complete])
    best = (np.maximum if shown.maximize else np.minimum).accumulate(scores)
    ax = one_axes(ax)
    ax.scatter(numbers, scores, s=18, alpha=0.7, linewidths=0, label="trial")
    ax.step(numbers, best, where="post", color="tab:orange", label="best so far")
    _mark_failures(ax, [trial.number for trial in failed])
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="trial", ylabel=_score_label(shown), title=plain(shown.name or ""))
    ax.legend(loc="best")
    return ax


def slices(
    study: Study, names: str | Sequence[str] | None = None, *, axes: "Sequence[Axes] | None" = None
) -> "list[Axes]":
    """Draw the score against each hyperparameter, over the trials in which it was active.

    Colour shows the order of the trials, a ring marks the best, and crosses mark failures.

    Parameters
    ----------
    study : tune.Study
    names : str or list of str, optional
        The hyperparameters to draw; by default all.
    axes : list of matplotlib.axes.Axes, optional
        One for each hyperparameter; by default the panels of a new figure.

    Returns
    -------
    list of matplotlib.axes.Axes

    Examples
    --------
    >>> from fastls import plot, tune
    >>> study = tune.Study({"C": tune.Float(0.01, 100, log=True)}, maximize=True, strategy="random")
    >>> study.optimize(lambda params: -abs(params["C"] - 1), n_trials=10)
    >>> plot.slices(study)[0].get_xscale()
    'log'
    """
    shown = _with_results(study)
    complete, failed = shown.having("complete"), shown.having("failed")
    known = shown.problem.space.axes
    names = list(known) if names is None else [names] if isinstance(names, str) else list(names)
    if not names or not known.keys() >= set(names):
        raise ValueError(f"names must be among {list(known)}, got {names}")
    panels = many_axes(axes, len(names), sharey=True)
    last, best = max(complete[-1].number, 1), shown.best
    for name, ax in zip(names, panels, strict=True):
        scored, lost = ([t for t in trials if name in t.labels] for trials in (complete, failed))
        x = _positions(ax, known[name], [trial.labels[name] for trial in scored + lost])
        y = np.array([trial.score for trial in scored])
        dots = ax.scatter(
            x[: len(y)], y, c=[t.number for t in scored], s=20, cmap="viridis", vmin=0, vmax=last
        )
        if best is not None and best in scored:
            at = scored.index(best)
            ax.scatter(x[at], y[at], s=110, facecolors="none", edgecolors="tab:orange", label="best")
        _mark_failures(ax, x[len(y) :])
        ax.set_xlabel(plain(name))
    panels[0].set_ylabel(_score_label(shown))
    if axes is None:
        ticks = range(0, last + 1, 1 + last // 6)
        panels[0].figure.colorbar(dots, ax=panels, label="trial", ticks=ticks)
    return panels


def _with_results(study: Study) -> Snapshot:
    snapshot = engine_of(study).snapshot()
    if not snapshot.having("complete"):
        raise ValueError("the study has no complete trial yet")
    return snapshot


def _score_label(study: Snapshot) -> str:
    return f"score ({'higher' if study.maximize else 'lower'} is better)"


def _mark_failures(ax: "Axes", x: Sequence[float]) -> None:
    if len(x):
        ax.scatter(x, [_FAILED_HEIGHT] * len(x), transform=ax.get_xaxis_transform(), **_FAILED)
        # matplotlib leaves out of its limits what is not drawn in data coordinates on both axes.
        ax.update_datalim([(position, 0) for position in x], updatey=False)
        ax.autoscale_view()


def _positions(ax: "Axes", axis: Axis, labels: list[Any]) -> list[float]:
    """Where the values stand on the x axis, whose scale and ticks are set to suit."""
    if not axis.labels and all(map(is_number, labels)):
        if axis.log and min([axis.low, *labels]) > 0:
            ax.set_xscale("log")
        elif axis.log and any(label > 0 for label in labels):
            ax.set_xscale("symlog", linthresh=min(label for label in labels if label > 0))
        elif labels and all(isinstance(label, int) for label in labels):
            ax.locator_params(axis="x", integer=True)
        return labels
    ordered = [*sorted(filter(is_number, labels)), *axis.labels, *labels]
    places = {key: place for place, key in enumerate(dict.fromkeys(map(label_key, ordered)))}
    texts = [f"{label:.3g}" if isinstance(label, float) else str(label) for _, label in places]
    texts = [text if len(text) <= _LABEL_WIDTH else f"{text[: _LABEL_WIDTH - 3]}..." for text in texts]
    slanted: dict[str, Any] = {"rotation": 40, "ha": "right"} if sum(map(len, texts)) > _LABEL_WIDTH else {}
    ax.set_xticks(range(len(places)), list(map(plain, texts)), **slanted)
    ax.set_xlim(-0.5, len(places) - 0.5)
    return [places[label_key(label)] for label in labels]
