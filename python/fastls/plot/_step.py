"""One step of sequential model-based optimisation over one hyperparameter."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fastls.plot._axes import log_ticks, many_axes, plain
from fastls.tune import Study
from fastls.tune.space._dimensions import Array
from fastls.tune.strategies.inputs._scores import Observations, scaled
from fastls.tune.strategies.surrogates._transfer import MIN_RESULTS
from fastls.tune.study._study import engine_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_N_POINTS = 400


def smbo_step(study: Study, *, axes: "Sequence[Axes] | None" = None) -> "list[Axes]":
    """Draw the surrogate's present mean and uncertainty, and the expected improvement.

    The study is left as it was.

    Parameters
    ----------
    study : tune.Study
        One numeric hyperparameter, a strategy with a surrogate, and three results that are not all equal.
    axes : list of matplotlib.axes.Axes, optional
        Two axes to draw in; by default those of a new figure.

    Returns
    -------
    list of matplotlib.axes.Axes

    Examples
    --------
    >>> from fastls import plot, tune
    >>> study = tune.Study({"x": tune.Float(-1, 1)}, maximize=False, strategy="gp", seed=0)
    >>> study.optimize(lambda params: params["x"] ** 2, n_trials=5)
    >>> plot.smbo_step(study)[1].get_ylabel()
    'relative expected improvement'
    """
    engine = engine_of(study, one_objective=True)
    space, (axis, *others) = engine.problem.space, engine.problem.space.axes.values()
    if others or axis.labels:
        raise ValueError(f"study must have one hyperparameter, a number, but it has {list(space.axes)}")
    surrogate, history = engine.surrogate(), engine.history()
    if surrogate is None:
        raise ValueError(f"study has no surrogate to draw: its strategy is {engine.method!r}")
    complete = history.having("complete")
    tried, scores = history.rows[complete, 0], history.scores[complete]
    if len(scores) < MIN_RESULTS or scores.min() == scores.max():
        raise ValueError(f"study needs {MIN_RESULTS} complete trials whose scores are not all equal")
    surrogate.fit(Observations.of(history, space), np.random.default_rng(engine.problem.seed))
    unit = np.linspace(0, 1, _N_POINTS)
    x = np.unique(np.concatenate([branch.at(unit[:, None]) for branch in space.branches]))
    x = x[~np.isnan(x)]
    prediction = surrogate.predict(space.features(x[:, None]))
    logs = prediction.log_expected_improvement()
    sign = 1 if engine.maximize else -1
    low, middle, high = sign * _unscaled(prediction.band(), scores)

    posterior, improvement = panels = many_axes(axes, 2)
    # Undoing a stretch keeps the quantiles, but not the moments.
    centre, spread = ("median", "95% band") if prediction.is_stretched else ("mean", "± 2 sd")
    posterior.plot(x, middle, label=centre)
    posterior.fill_between(x, low, high, alpha=0.2, linewidth=0, label=spread)
    posterior.scatter(tried, sign * scores, color="black", s=18, zorder=3, label="trials")
    posterior.set_ylabel("score")
    posterior.legend(loc="best", fontsize="small")
    improvement.plot(x, np.exp(logs - logs.max()), color="tab:green")
    improvement.set_ylabel("relative expected improvement")
    for ax in panels:
        ax.axvline(x[logs.argmax()], color="tab:green", linestyle=":")
        ax.set_xlabel(plain(axis.name))
        if axis.log and axis.low > 0:
            ax.set_xscale("log")
            log_ticks(ax, axis.low, axis.high)
    return panels


def _unscaled(values: Array, scores: Array) -> Array:
    """From the surrogate's scale back to the scores': a line, except where outliers were pulled in."""
    knots, first = np.unique(scaled(scores), return_index=True)
    beyond = values - np.clip(values, -1, 1)
    return np.asarray(np.interp(values, knots, scores[first]) + beyond * np.ptp(scores) / 2)
