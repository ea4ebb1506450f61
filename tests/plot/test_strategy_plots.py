import numpy as np
import pytest
from matplotlib import pyplot

from fastls import plot, tune


@pytest.fixture(autouse=True)
def _no_figure_stays_open():
    yield
    pyplot.close("all")


def parabola(strategy, n_trials=6, space=None):
    study = tune.Study(
        space or {"$a^$": tune.Float(0.01, 100, log=True)}, maximize=False, strategy=strategy, seed=0
    )
    study.optimize(lambda params: 50 + 10 * (np.log10(params["$a^$"]) - 0.5) ** 2, n_trials)
    return study


@pytest.mark.parametrize("n_trials", [1, 3])
def test_comparison_draws_each_measure_for_each_strategy(n_trials):
    runs = {"data": ["a"] * 3 + ["b"] * 3, "n": [1, 2, 3] * 2, "score": [1, 2, 5, 2, 6, 4]}
    past = tune.Experience.from_frame(runs, dataset="data", score="score", maximize=True)
    result = tune.compare(past, {"n": tune.Int(1, 3)}, {"$a^$": "grid", "_b": "random"}, n_trials)
    axes = plot.comparison(result)
    axes[0].figure.canvas.draw()
    measures = result.average_rank, result.hyperparameter_rank, result.regret
    for ax, curves, factor in zip(axes, measures, (1, 1, 100), strict=True):
        np.testing.assert_allclose(
            [line.get_ydata() for line in ax.lines], factor * np.array([*curves.values()])
        )
    assert [text.get_text() for text in axes[2].get_legend().texts] == [r"\$a^\$", "_b", "optimal"]


def test_a_step_is_drawn_in_the_scores_own_units():
    belief, improvement = plot.smbo_step(parabola("gp", 8))
    belief.figure.canvas.draw()
    x, mean = belief.lines[0].get_data()
    tried, scores = belief.collections[1].get_offsets().T
    np.testing.assert_allclose(scores, 50 + 10 * (np.log10(tried) - 0.5) ** 2)
    np.testing.assert_allclose(np.interp(tried, x, mean), scores, rtol=0.1)
    assert abs(np.log10(x[improvement.lines[0].get_ydata().argmax()]) - 0.5) < 0.3


def test_a_step_with_experience_is_drawn_in_the_same_units():
    x = np.tile(np.linspace(0, 1, 20), 2)
    runs = {"data": np.arange(2).repeat(20), "x": x, "score": np.sin(3 * x)}
    past = tune.Experience.from_frame(runs, dataset="data", score="score", maximize=True)
    study = tune.Study({"x": tune.Float(0, 1)}, maximize=True, experience=past, seed=0)
    tried = np.linspace(0, 0.5, 6)
    for x in tried:
        study.add({"x": x}, 7 * np.sin(3 * x))
    line = plot.smbo_step(study)[0].lines[0]
    np.testing.assert_allclose(np.interp(tried, *line.get_data()), 7 * np.sin(3 * tried), atol=0.35)


def test_drawing_a_step_does_not_change_the_next_trial():
    drawn, untouched = parabola("fmlp"), parabola("fmlp")
    plot.smbo_step(drawn)
    assert drawn.ask().params == untouched.ask().params


def test_what_cannot_be_drawn_says_why():
    with pytest.raises(ValueError, match="no surrogate"):
        plot.smbo_step(parabola("random"))
    with pytest.raises(ValueError, match="needs 3 complete trials"):
        plot.smbo_step(parabola("gp", 2))
    with pytest.raises(ValueError, match="one hyperparameter"):
        plot.smbo_step(parabola("gp", 1, {"$a^$": tune.Int(1, 9), "b": tune.Int(1, 9)}))
    with pytest.raises(TypeError, match=r"tune\.compare"):
        plot.comparison({})
