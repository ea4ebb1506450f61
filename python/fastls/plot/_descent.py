"""Pictures of gradient descent."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from fastls.plot._axes import named_legend, one_axes, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Longer curves would hide behind their markers.
_MARKED_EPOCHS = 30


def loss_curves(models: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the loss of each epoch for fitted models, to compare their step sizes.

    Parameters
    ----------
    models : a fitted `Adaline` or `Perceptron`, a list of them, or a mapping from labels to them
        Those in a list are labelled with their `learning_rate`.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from fastls import Adaline, plot
    >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 7]
    >>> models = [Adaline(solver="batch", learning_rate=rate).fit(X, y) for rate in (0.1, 0.5)]
    >>> [line.get_label() for line in plot.loss_curves(models).lines]
    ['learning_rate=0.1', 'learning_rate=0.5']
    """
    curves = _labelled_curves(models)
    ax = one_axes(ax)
    marker = "." if max(len(curve) for _, curve in curves) <= _MARKED_EPOCHS else None
    lines = [
        ax.plot(range(1, len(curve) + 1), curve, marker="." if len(curve) == 1 else marker, label=label)[0]
        for label, curve in curves
    ]
    lowest, highest = min(min(curve) for _, curve in curves), max(max(curve) for _, curve in curves)
    if highest > 10 * lowest > 0:
        ax.set_yscale("log")
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="epoch", ylabel="loss")
    named_legend(ax, lines, [label for label, _ in curves])
    return ax


def _labelled_curves(models: Any) -> list[tuple[str, list[float]]]:
    if isinstance(models, Mapping):
        labels, models = [plain(label) for label in models], list(models.values())
    else:
        models = list(models) if isinstance(models, Iterable) else [models]
        labels = [f"learning_rate={_short(getattr(model, 'learning_rate', None))}" for model in models]
    if not models:
        raise ValueError("models is empty")
    for model in models:
        if not hasattr(model, "loss_curve_"):
            raise ValueError(f"models must be fitted and have a loss_curve_, but {model!r:.60} has none")
    return [(label, model.loss_curve_) for label, model in zip(labels, models, strict=True)]


def _short(rate: object) -> str:
    return f"{rate:.3g}" if isinstance(rate, float) else plain(rate)
