import numpy as np
import pytest
from matplotlib.figure import Figure

from fastls import Adaline, Perceptron, plot

X, y = [[0], [1], [2], [3]], [1, 3, 4, 7]


def test_each_model_gets_its_curve_and_label():
    models = [
        Adaline(solver="batch", learning_rate=rate, n_epochs=9).fit(X, y) for rate in (0.1 + 0.2, "auto")
    ]
    ax = Figure().subplots()
    assert plot.loss_curves(models, ax=ax) is ax
    for line, model in zip(ax.lines, models, strict=True):
        np.testing.assert_array_equal(line.get_xydata(), list(enumerate(model.loss_curve_, start=1)))
    assert [text.get_text() for text in ax.get_legend().texts] == ["learning_rate=0.3", "learning_rate=auto"]


def test_labels_stay_text_and_a_loss_of_zero_stays_visible():
    model = Perceptron(random_state=0).fit(X, [0, 0, 0, 1])
    ax = plot.loss_curves({"_$x^$": model}, ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_legend().texts] == [r"_\$x^\$"]
    assert ax.get_ylim()[0] <= 0 == model.loss_curve_[-1]


@pytest.mark.parametrize(("models", "message"), [([], "empty"), (Adaline(), "must be fitted")])
def test_models_without_curves_are_refused(models, message):
    with pytest.raises(ValueError, match=message):
        plot.loss_curves(models)
