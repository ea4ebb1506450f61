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


@pytest.mark.parametrize(
    ("dimension", "labels"),
    [
        (tune.Int(4, 64, log=True), ["4", "8", "16", "32", "64"]),
        (tune.Float(0.02, 0.3, log=True), ["0.02", "0.05", "0.1", "0.2"]),
        (tune.Int(10, 1000, log=True), ["10", "30", "100", "300", "1000"]),
    ],
)
def test_a_short_logarithmic_axis_has_few_and_plain_labels(dimension, labels):
    study = tune.Study({"x": dimension}, maximize=True, strategy="random", seed=0)
    study.optimize(lambda params: params["x"], 5)
    (ax,) = plot.slices(study)
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_xticklabels(which="both")] == labels


def test_importances_are_drawn_in_order_under_the_users_names():
    study = make()
    ax = plot.importances(study)
    ax.figure.canvas.draw()
    assert [bar.get_width() for bar in ax.patches] == list(study.importances().values())
    assert [label.get_text().replace("\\", "") for label in ax.get_yticklabels()] == list(study.importances())


def test_trials_of_every_kind_are_told_apart_and_a_diverged_one_runs_off_the_axes():
    def objective(params, trial):
        trial.set_constraint("size", 1 if params["x"] == 0 else -1)
        for step in range(3 if params["x"] > 3 else 5):
            trial.report(1e9 if params["x"] == 9 else params["x"] + 1 / (1 + step), step)
        if params["x"] > 3:
            raise tune.Pruned
        return np.nan if params["x"] == 3 else params["x"] + 0.2

    study = tune.Study({"x": tune.Int(0, 9)}, maximize=False, strategy="grid")
    with pytest.raises(ValueError, match="no reports"):
        plot.learning_curves(study)
    study.optimize(objective)
    ax = plot.learning_curves(study)
    ax.figure.canvas.draw()
    assert [line.get_ydata().tolist() for line in ax.lines] == [[*t.reports.values()] for t in study.trials]
    assert ax.get_legend_handles_labels()[1] == ["infeasible", "best", "complete", "failed", "pruned"]
    assert ax.get_ylim()[1] < 20
    ax = plot.history(study)
    assert ax.lines[0].get_ydata().tolist() == [1.2, 1.2]
    assert [len(marks.get_offsets()) for marks in ax.collections] == [2, 1, 1, 6]


def test_the_pareto_front_marks_the_best_trials_and_hollows_the_infeasible():
    def objective(params, trial):
        trial.set_constraint("size", params["n"] - 3)
        return params["n"], 10.0 ** abs(params["n"] - 2)

    study = tune.Study({"n": tune.Int(0, 4)}, maximize=[True, False], strategy="grid")
    study.optimize(objective)
    ax = plot.pareto_front(study, objectives=(1, 0), names=["$a$", "b"])
    drawn = {dots.get_label(): dots.get_offsets()[:, 1].tolist() for dots in ax.collections}
    assert drawn == {"trial": [0, 1], "infeasible": [4], "Pareto front": [2, 3]}
    assert (ax.get_xscale(), ax.get_ylabel()) == ("log", r"\$a\$ (higher is better)")
    for wrong in {"objectives": (0, 0)}, {"objectives": 1}, {"objectives": (0, 2)}, {"names": ["a"]}:
        with pytest.raises(ValueError, match=next(iter(wrong))):
            plot.pareto_front(study, **wrong)
