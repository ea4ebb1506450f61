import numpy as np
import pytest
from matplotlib import pyplot

from fastls import plot, tune

SPACE = {
    "$a^$": tune.Choice(["$b^$", None, 3]),
    "C": tune.Float(0.01, 100, log=True),
    "alpha": tune.Choice([0, 0.01, 0.1, 1]),
    "n": tune.Int(1, 4, when={"$a^$": 3}),
}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def make(maximize=True):
    study = tune.Study(SPACE, maximize=maximize, strategy="random", name="$c^$")
    for c, score in [(1, 2.0), (2, 1.0), (99, np.nan), (3, 5.0)]:
        study.add({"$a^$": "$b^$", "C": c, "alpha": 0.1}, score)
    return study


@pytest.mark.parametrize(("maximize", "best"), [(True, [2, 2, 5]), (False, [2, 1, 1])])
def test_history_shows_scores_the_best_so_far_and_failures(maximize, best):
    ax = plot.history(make(maximize))
    ax.figure.canvas.draw()
    assert ax.collections[0].get_offsets().tolist() == [[0, 2], [1, 1], [3, 5]]
    assert ax.lines[0].get_ydata().tolist() == best
    assert ax.collections[1].get_offsets()[:, 0].tolist() == [2]


def test_slices_show_active_values_on_their_own_scales():
    panels = plot.slices(make())
    panels[0].figure.canvas.draw()
    assert [ax.get_xscale() for ax in panels] == ["linear", "log", "symlog", "linear"]
    assert [len(ax.collections[0].get_offsets()) for ax in panels] == [3, 3, 3, 0]
    assert panels[1].get_xlim()[1] > 99


def test_given_axes_are_used_and_mistakes_are_named():
    _, ax = pyplot.subplots()
    assert plot.slices(make(), "C", axes=[ax]) == [ax]
    with pytest.raises(ValueError, match="axes must hold 4"):
        plot.slices(make(), axes=[ax])
    with pytest.raises(ValueError, match="names"):
        plot.slices(make(), ["gamma"])
    with pytest.raises(ValueError, match="no complete trial"):
        plot.history(tune.Study(SPACE, maximize=True, strategy="random"))
