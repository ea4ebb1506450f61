"""Pictures for choosing and checking a linear model."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastls._inputs import as_choice, as_count, as_targets, check_finite
from fastls._inputs._rows import check_order
from fastls._inputs._table import index_of
from fastls.linear.formula._data import Data
from fastls.linear.results._fit import Fit, parts_of
from fastls.linear.results._fits import Fits
from fastls.linear.selection._validation import choice_of
from fastls.plot._axes import named_legend, one_axes, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The default cycle has this many colours; any further lines are grey and unnamed.
_COLOURS = 10
_LABEL_WIDTH = 24
# Past this many points a vector file stores them as an image, and they grow faint.
_MANY_POINTS = 2000
_SCORE_LABELS = {
    "neg_mean_squared_error": "mean squared error",
    "neg_root_mean_squared_error": "root mean squared error",
    "r2": "R²",
}
_CRITERION_LABELS = {"neg_bic": "BIC", "neg_vc": "VC bound on the squared error"}


def coefficient_path(
    path: Fits, *, against: str = "alpha", target: int | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Draw each coefficient as the penalty changes. The legend names the ten largest.

    Parameters
    ----------
    path : Fits
        From `fastls.ridge_path` or `fastls.elastic_net_path`.
    against : {"alpha", "dof"}, default "alpha"
        The horizontal axis: the penalty, or the effective degrees of freedom.
    target : int, optional
        Which target to draw, if there are several.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import fastls
    >>> path = fastls.ridge_path([[1, 0], [1, 2], [0, 3]], [1, 2, 2], [0.1, 1, 10, 100])
    >>> fastls.plot.coefficient_path(path, against="dof").get_xlabel()
    'effective degrees of freedom'
    """
    if not isinstance(path, Fits) or path.alphas is None:
        raise TypeError(
            f"path must be the result of ridge_path or elastic_net_path, not this {type(path).__name__}"
        )
    as_choice(against, "against", ("alpha", "dof"))
    places = path.alphas if against == "alpha" else path.effective_dof
    if places is None:
        raise ValueError("an iterative path or an elastic net has no degrees of freedom: use against='alpha'")
    places = _one_target(places, target) if places.ndim > 1 else places
    order = np.argsort(path.alphas)[:: 1 if against == "alpha" else -1]
    coef = _one_target(path.coef.reshape(*path.coef.shape[:2], -1), target)[order]
    largest = np.argsort(-np.abs(coef).max(axis=0), kind="stable")
    # A lasso leaves most of a wide table at zero throughout.
    largest = largest[: max(np.count_nonzero(coef.any(axis=0)), 1)]
    named = np.sort(largest[:_COLOURS])

    ax = one_axes(ax)
    ax.plot(places[order], coef[:, largest[_COLOURS:]], color="0.8", linewidth=0.7)
    lines = ax.plot(places[order], coef[:, named], marker="o" if len(places) < 5 else None)
    names = path.feature_names or [f"x{j}" for j in range(coef.shape[1])]
    labels = [plain(names[j][:_LABEL_WIDTH]) for j in named]
    named_legend(ax, lines, labels, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    ax.grid(axis="y", linewidth=0.4)
    ax.set(xlabel="effective degrees of freedom", ylabel="coefficient")
    if against == "alpha":
        _alpha_axis(ax, places)
    return ax


def cross_validation(model: Any, *, target: int | None = None, ax: "Axes | None" = None) -> "Axes":
    """Draw the curve from which a model chose its alpha or its size, and mark the choice.

    Parameters
    ----------
    model : fitted RidgeCV, LassoCV, ElasticNetCV or BestSubset
        The bars of a lasso or an elastic net are one standard error of the mean over the folds.
    target : int, optional
        Which target to draw, if each has its own alpha.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import fastls
    >>> model = fastls.RidgeCV().fit([[0], [1], [2], [3]], [0, 2, 1, 3])
    >>> fastls.plot.cross_validation(model).get_ylabel()
    'held-out mean squared error'
    """
    if (choice := choice_of(model)) is None:
        raise TypeError(
            "model must be a fitted RidgeCV, LassoCV or ElasticNetCV, or a fitted BestSubset that chose its "
            "own size"
        )
    places, scores, name = choice.curve
    chosen = float(_one_target(np.ravel(choice.chosen), target))
    scores = _one_target(scores.swapaxes(1, 2), target) * (-1 if name.startswith("neg_") else 1)
    values, folds = scores.mean(axis=1), scores.shape[1]
    label = "held-out " + _SCORE_LABELS.get(name, name.removeprefix("neg_").replace("_", " "))

    ax = one_axes(ax)
    ax.plot(places, values, marker="o", markersize=3)
    if folds > 1:
        bars = scores.std(axis=1, ddof=1) / np.sqrt(folds)
        ax.errorbar(places, values, bars, fmt="none", ecolor="0.7", elinewidth=0.7, zorder=1)
    ax.axvline(
        chosen, color="tab:orange", linestyle="--", linewidth=1, label=f"chosen: {chosen:.3g}{choice.note}"
    )
    if choice.axis == "number of features":
        ax.locator_params(axis="x", integer=True)
    else:
        _alpha_axis(ax, places)
    ax.set(xlabel=choice.axis, ylabel=_CRITERION_LABELS.get(name, label))
    ax.legend(loc="best")
    return ax


def residuals(
    model: Any, X: Any, y: Any = None, *, target: int | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Draw the residuals against the fitted values. A curve or a funnel shows what the model misses.

    Parameters
    ----------
    model : Fit, or any fitted regressor
    X, y
        Rows that the model can predict, and their targets. After a formula, X is the frame, and has y too.
    target : int, optional
        Which target to draw, if there are several.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import fastls
    >>> x, y = [0, 1, 2, 3], [0, 1, 4, 9]
    >>> fastls.plot.residuals(fastls.lstsq(x, y), x, y).get_ylabel()
    'residual'
    """
    if isinstance(model, Fits) or not hasattr(model, "predict"):
        raise TypeError(f"model must be one fit or a fitted regressor, not {type(model).__name__}")
    predictions = np.asarray(model.predict(X), dtype=np.float64)
    fitted = predictions[:, None] if predictions.ndim == 1 else predictions
    if y is None and isinstance(model, Fit) and (design := parts_of(model).design):
        targets = as_targets(design.new_targets(Data(X)), len(fitted))
    else:
        targets = as_targets(y, len(fitted))
        check_order(index_of(X), targets.index, "y")
        check_finite(targets)
    if targets.n_columns != fitted.shape[1]:
        raise ValueError(f"y has {targets.n_columns} target(s), but the model predicts {fitted.shape[1]}")
    fitted, observed = _one_target(fitted, target), _one_target(targets.to_numpy(), target)

    ax, many = one_axes(ax), len(fitted) > _MANY_POINTS
    style: dict[str, Any] = {"markersize": 2, "alpha": 0.25} if many else {"markersize": 4.5, "alpha": 0.7}
    ax.plot(fitted, observed - fitted, "o", markeredgewidth=0, rasterized=many, **style)
    ax.axhline(0, color="0.3", linewidth=0.8)
    ax.set(xlabel="fitted value", ylabel="residual")
    return ax


def _one_target(values: Any, target: int | None) -> Any:
    """The last axis runs over the targets."""
    count = values.shape[-1]
    if target is None and count > 1:
        raise ValueError(f"there are {count} targets: choose one with target=")
    return values[..., as_count(target or 0, "target", minimum=0, maximum=count - 1)]


def _alpha_axis(ax: "Axes", alphas: Any) -> None:
    ax.set_xlabel("alpha")
    if alphas.min() > 0:
        ax.set_xscale("log")
    elif alphas.max() > 0:
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0].min())
        ax.set_xlim(left=0)
