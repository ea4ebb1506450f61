"""Pictures of one study."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from fastls.plot._axes import log_ticks, many_axes, one_axes, plain
from fastls.tune import Study
from fastls.tune.space._axis import Axis
from fastls.tune.space._dimensions import is_number, label_key
from fastls.tune.storage._record import Record
from fastls.tune.study._snapshot import Snapshot
from fastls.tune.study._study import engine_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_UNSCORED: dict[str, dict[str, Any]] = {
    "failed": {"marker": "x", "color": "tab:red", "linewidths": 1, "s": 22},
    "pruned": {"marker": "|", "color": "tab:gray", "linewidths": 1, "s": 40},
}
# Trials that have no score sit at this share of the axes' height.
_UNSCORED_HEIGHT = 0.02
INFEASIBLE: dict[str, Any] = {"facecolors": "none", "edgecolors": "tab:gray", "s": 18, "label": "infeasible"}
_CURVES: dict[str, dict[str, Any]] = {
    "best": {"color": "tab:orange", "linewidth": 2.2, "zorder": 4},
    "complete": {"color": "tab:blue", "alpha": 0.7, "zorder": 3},
    "infeasible": {"color": "tab:blue", "alpha": 0.7, "linestyle": ":"},
    "pruned": {"color": "tab:gray", "alpha": 0.5},
    "failed": {"color": "tab:red", "alpha": 0.5},
}
# Diverged trials would flatten the others, so the axis ends at this quantile of the curves' worst reports.
_SHOWN_QUANTILE = 0.8
# Longer tick labels would push the panel aside.
_LABEL_WIDTH = 24


def history(study: Study, *, ax: "Axes | None" = None) -> "Axes":
    """Draw each trial's score and the best so far. Infeasible trials are hollow.

    Failed trials are crosses along the bottom, and pruned ones ticks.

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
    snapshot = _with_results(study)
    numbers, scores = _scores(snapshot.feasible())
    best = (np.maximum if snapshot.maximize else np.minimum).accumulate(scores)
    ax = one_axes(ax)
    ax.scatter(numbers, scores, s=18, alpha=0.7, linewidths=0, label="trial")
    ax.step(numbers, best, where="post", color="tab:orange", label="best so far")
    _mark_others(ax, snapshot, snapshot.records, [trial.number for trial in snapshot.records])
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="trial", ylabel=_score_label(snapshot), title=plain(snapshot.name or ""))
    ax.legend(loc="best")
    return ax


def slices(
    study: Study, names: str | Sequence[str] | None = None, *, axes: "Sequence[Axes] | None" = None
) -> "list[Axes]":
    """Draw the score against each hyperparameter, over the trials in which it was active.

    Colour shows the order of the trials, a ring marks the best, crosses mark failures and ticks
    pruned trials. Infeasible trials are hollow.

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
    snapshot = _with_results(study)
    known = snapshot.problem.space.axes
    names = list(known) if names is None else [names] if isinstance(names, str) else list(names)
    if not names or not known.keys() >= set(names):
        raise ValueError(f"names must be among {list(known)}, got {names}")
    panels = many_axes(axes, len(names), sharey=True)
    last, best = max(snapshot.having("complete")[-1].number, 1), next(iter(snapshot.front), None)
    for name, ax in zip(names, panels, strict=True):
        trials = [trial for trial in snapshot.having("complete", *_UNSCORED) if name in trial.labels]
        x = np.array(_positions(ax, known[name], [trial.labels[name] for trial in trials]), float)
        scored = [
            i
            for i, trial in enumerate(trials)
            if trial.state == "complete" and trial.number not in snapshot.infeasible
        ]
        numbers, scores = _scores([trials[i] for i in scored])
        dots = ax.scatter(x[scored], scores, c=numbers, s=20, cmap="viridis", vmin=0, vmax=last)
        if best is not None and best.number in numbers:
            at = numbers.index(best.number)
            ax.scatter(
                x[scored[at]], scores[at], s=110, facecolors="none", edgecolors="tab:orange", label="best"
            )
        _mark_others(ax, snapshot, trials, x.tolist())
        ax.set_xlabel(plain(name))
    panels[0].set_ylabel(_score_label(snapshot))
    if axes is None:
        ticks = range(0, last + 1, 1 + last // 6)
        panels[0].figure.colorbar(dots, ax=panels, label="trial", ticks=ticks)
    return panels


def importances(study: Study, *, ax: "Axes | None" = None) -> "Axes":
    """Draw `study.importances()` as bars, the largest at the top.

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
    >>> study = tune.Study({"x": tune.Float(0, 1), "y": tune.Float(0, 1)}, maximize=True, strategy="random")
    >>> study.optimize(lambda params: params["x"] + 9 * params["y"], n_trials=20)
    >>> [label.get_text() for label in plot.importances(study).get_yticklabels()]
    ['y', 'x']
    """
    engine_of(study)
    shares, is_new = study.importances(), ax is None
    ax = one_axes(ax)
    if is_new:
        cast("Figure", ax.figure).set_figheight(1.2 + 0.3 * len(shares))
    bars = ax.barh(range(len(shares)), list(shares.values()))
    ax.bar_label(bars, [f"{share:.0%}" for share in shares.values()], padding=3)
    ax.set_yticks(range(len(shares)), list(map(plain, shares)))
    ax.xaxis.set_major_formatter("{x:.0%}")
    ax.set(xlim=(0, 1.15 * max(shares.values()) or 1), ylim=(len(shares) - 0.4, -0.6))
    ax.set(xlabel="share of the score's variation", title=plain(study.name or ""))
    return ax


def learning_curves(study: Study, *, ax: "Axes | None" = None) -> "Axes":
    """Draw what each trial reported, coloured by its state. A dot shows where a pruned one stopped.

    Curves that diverge run off the axes.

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
    >>> study = tune.Study({"x": tune.Float(0, 1)}, maximize=False)
    >>> trial = study.ask()
    >>> for epoch in range(5):
    ...     trial.report(1 / (1 + epoch), epoch)
    >>> plot.learning_curves(study).get_xlabel()
    'step'
    """
    snapshot = engine_of(study, one_objective=True).snapshot()
    trials = [trial for trial in snapshot.records if any(map(math.isfinite, trial.reports.values()))]
    if not trials:
        raise ValueError("the study has no reports: its objective must take `trial` and call trial.report")
    ax, named, worst = one_axes(ax), set(), []
    sign, top = 1 if snapshot.maximize else -1, -math.inf
    for trial in trials:
        kind: str = "best" if snapshot.front and trial is snapshot.front[0] else trial.state
        kind = "infeasible" if kind == "complete" and trial.number in snapshot.infeasible else kind
        steps, values = np.array([pair for pair in sorted(trial.reports.items()) if math.isfinite(pair[1])]).T
        style: dict[str, Any] = {"linewidth": 1, "color": "tab:green", **_CURVES.get(kind, {})}
        style["label"] = None if kind in named else kind
        if kind == "pruned" or len(steps) == 1:
            style |= {"marker": "o", "markersize": 3, "markevery": [-1]}
        ax.plot(steps, values, **style)
        named.add(kind)
        worst.append((sign * values).min())
        top = max(top, (sign * values).max())
    edge = np.quantile(worst, 1 - _SHOWN_QUANTILE, method="higher")
    if edge < top and min(worst) < edge - (top - edge):
        margin = 0.05 * (top - edge)
        ax.set_ylim(*sorted([sign * (edge - margin), sign * (top + margin)]))
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="step", ylabel=f"reported {_score_label(snapshot)}", title=plain(snapshot.name or ""))
    ax.legend(loc="lower right" if snapshot.maximize else "upper right")
    return ax


def _with_results(study: Study) -> Snapshot:
    snapshot = engine_of(study, one_objective=True).snapshot()
    if not snapshot.having("complete"):
        raise ValueError("the study has no complete trial yet")
    return snapshot


def _score_label(study: Snapshot) -> str:
    return f"score ({'higher' if study.maximize else 'lower'} is better)"


def _scores(trials: list[Record]) -> tuple[list[int], NDArray[np.float64]]:
    return [trial.number for trial in trials], np.array([trial.score for trial in trials], float)


def _mark_others(ax: "Axes", study: Snapshot, trials: list[Record], x: Sequence[float]) -> None:
    """The trials that cannot be the best, each at its `x`."""
    pairs = list(zip(x, trials, strict=True))
    if points := [(at, t.score) for at, t in pairs if t.state == "complete" and t.number in study.infeasible]:
        ax.scatter(*np.array(points).T, **INFEASIBLE)
    for state, style in _UNSCORED.items():
        if places := [at for at, trial in pairs if trial.state == state]:
            heights = [_UNSCORED_HEIGHT] * len(places)
            ax.scatter(places, heights, transform=ax.get_xaxis_transform(), label=state, **style)
            # matplotlib leaves out of its limits what is not drawn in data coordinates on both axes.
            ax.update_datalim([(place, 0) for place in places], updatey=False)
            ax.autoscale_view()


def _positions(ax: "Axes", axis: Axis, labels: list[Any]) -> list[float]:
    """Where the values stand on the x axis, whose scale and ticks are set to suit."""
    if not axis.labels and all(map(is_number, labels)):
        if axis.log and min([axis.low, *labels]) > 0:
            ax.set_xscale("log")
            log_ticks(ax, min([axis.low, *labels]), max([axis.high, *labels]))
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
