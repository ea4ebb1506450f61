import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import fastls
from fastls import plot

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(40, 12)), columns=["_a", r"$\nope$", *"cdefghijkl"])
y = X.iloc[:, :2].sum(axis=1) * 3 + rng.normal(size=40)


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.mark.parametrize("against", ["alpha", "dof"])
def test_the_path_has_a_line_for_each_feature_and_names_stay_text(ax, against):
    path = fastls.ridge_path(X, y, [10, 0, 1e3, 1])
    assert plot.coefficient_path(path, against=against, ax=ax) is ax
    ax.figure.draw_without_rendering()
    assert len(ax.lines) == 12
    assert [text.get_text() for text in ax.get_legend().texts[:2]] == ["_a", r"\$\nope\$"]
    places = path.alphas if against == "alpha" else path.effective_dof
    assert_allclose(ax.lines[2].get_xydata(), np.c_[places, path.coef[:, 0]][np.argsort(places)])


@pytest.mark.parametrize("model", [fastls.RidgeCV(), fastls.BestSubset(), fastls.BestSubset(criterion="vc")])
def test_the_choice_is_marked_at_the_lowest_error(ax, model):
    curve, mark = plot.cross_validation(model.fit(X, y), ax=ax).lines
    assert curve.get_xdata()[np.argmin(curve.get_ydata())] == mark.get_xdata()[0]


@pytest.mark.parametrize("model", [fastls.LassoCV(), fastls.ElasticNetCV(l1_ratio=[0.1, 1])])
def test_a_lasso_shows_the_standard_errors_of_its_folds(ax, model):
    curve, mark = plot.cross_validation(model.fit(X, y), ax=ax).lines
    assert curve.get_xdata()[np.argmin(curve.get_ydata())] == mark.get_xdata()[0] == model.alpha_
    errors = model.mse_path_.reshape(-1, 100, 5)[-1]
    low, high = np.transpose(ax.collections[0].get_segments())[1]
    assert_allclose([(high + low) / 2, (high - low) / 2], [errors.mean(1), errors.std(1, ddof=1) / 5**0.5])


@pytest.mark.parametrize("against", ["alpha", "dof"])
def test_a_lasso_path_draws_the_features_that_ever_enter(ax, against):
    path = fastls.elastic_net_path(X, np.c_[y, -y], 9, eps=0.3)
    plot.coefficient_path(path, against=against, target=1, ax=ax)
    assert len(ax.lines) == len(ax.get_legend().texts) == path.coef[..., 1].any(axis=0).sum() < 12


def test_residuals_of_one_of_several_targets(ax):
    targets = np.c_[y, y**2]
    fit = fastls.lstsq(X, targets)
    fitted = fit.predict(X)[:, 1]
    points = plot.residuals(fit, X, targets, target=1, ax=ax).lines[0]
    assert_allclose(points.get_xydata(), np.c_[fitted, y**2 - fitted])
    with pytest.raises(ValueError, match="choose one with target="):
        plot.residuals(fit, X, targets, ax=ax)
    with pytest.raises(ValueError, match="predicts 2"):
        plot.residuals(fit, X, y, ax=ax)


def test_the_wrong_object_is_refused():
    with pytest.raises(TypeError, match="ridge_path"):
        plot.coefficient_path(fastls.lstsq(X, y))
    with pytest.raises(TypeError, match="chose its own size"):
        plot.cross_validation(fastls.BestSubset(2).fit(X, y))
