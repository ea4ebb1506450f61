"""A choice among models, each of which keeps its space, its experience and its rounds."""

import pickle
from collections import Counter

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_friedman1
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from fastls import tune
from tune.search.boosters import LIGHT, assert_plain_fits_score_the_same, searched

BOOSTER, NEIGHBOURS = LGBMRegressor(**LIGHT), make_pipeline(StandardScaler(), KNeighborsRegressor())
CHOOSER = Pipeline([("model", DummyRegressor())])
X, Y = make_friedman1(300, noise=0.5, random_state=0)


def test_the_leader_gets_the_trials_and_starts_as_it_would_alone():
    space = tune.space_for([NEIGHBOURS, BOOSTER, LinearRegression()])
    search = searched(CHOOSER, X, Y, space=space, n_iter=5, experience="auto")
    tried = search.cv_results_["params"]
    assert Counter(type(each["model"]) for each in tried) == {
        LGBMRegressor: 3,
        Pipeline: 1,
        LinearRegression: 1,
    }
    assert tried[0]["model__kneighborsregressor__n_neighbors"] == 5
    alone = searched(BOOSTER, X, Y, space=tune.space_for(BOOSTER), n_iter=1, experience="auto").best_params_
    assert tried[1] == {"model": BOOSTER} | {f"model__{name}": value for name, value in alone.items()}
    assert_plain_fits_score_the_same(search, X, Y)
    assert pickle.loads(pickle.dumps(search)).study_.best_score == search.best_score_


def test_another_model_wins_where_it_is_better():
    space = tune.space_for([BOOSTER, SVR(), LinearRegression()], step="regressor")
    search = searched(
        TransformedTargetRegressor(), X, X @ np.arange(10), space=space, n_iter=4, experience="auto"
    )
    assert isinstance(search.best_estimator_.regressor_, LinearRegression)


def test_a_choice_that_is_written_with_conditions_keeps_the_rounds():
    space = {"model": tune.Choice({"boost": BOOSTER, "line": LinearRegression()})}
    for name, dimension in tune.space_for(BOOSTER).items():
        dimension.when = {"model": "boost"}
        space[f"model__{name}"] = dimension
    tried = searched(CHOOSER, X, Y, space=space, n_iter=2).cv_results_["params"]
    assert ["model__n_estimators" in each for each in tried] == [True, False]


def test_models_of_one_class_are_told_apart_and_a_finite_choice_ends():
    space = tune.space_for([LinearRegression(), LinearRegression(fit_intercept=False)])
    assert [part["model"].labels for part in space] == [("LinearRegression",), ("LinearRegression 2",)]
    assert len(searched(CHOOSER, X, Y, space=space, n_iter=9).cv_results_["params"]) == 2


def test_mistakes_are_named():
    with pytest.raises(ValueError, match=r"no such step.*Pipeline"):
        searched(BOOSTER, space=tune.space_for([BOOSTER, SVR()]))
    with pytest.raises(ValueError, match="empty list"):
        tune.space_for([])
    with pytest.raises(TypeError, match="instance"):
        tune.space_for([BOOSTER, SVC])
