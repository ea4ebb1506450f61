"""Searches with no space: which estimators have one."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import sklearn
from lightgbm import LGBMRegressor
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, PoissonRegressor, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from xgboost import XGBRegressor, XGBRFClassifier

import fastls
from fastls import tune
from tune.search.boosters import CLASSES, FOLDS, X, Y, searched


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model",
    [
        ensemble.RandomForestClassifier(5, random_state=0),
        ensemble.RandomForestRegressor(5, bootstrap=False, random_state=0),
        ensemble.ExtraTreesClassifier(5, random_state=0),
        ensemble.ExtraTreesRegressor(5, random_state=0),
        LogisticRegression(),
        PoissonRegressor(),
        fastls.LogisticRegression(l1_ratio=0.5),
        fastls.PoissonRegressor(),
        fastls.GammaRegressor(),
        fastls.TweedieRegressor(power=1.5),
        make_pipeline(StandardScaler(), make_pipeline(SVC())),
        SVR(),
        SVR(kernel="linear"),
        KNeighborsClassifier(metric="cosine"),
        KNeighborsRegressor(),
        MLPClassifier(max_iter=5, random_state=0),
        MLPRegressor(max_iter=5, solver="lbfgs", random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_estimator_as_given_is_the_first_trial(model, tmp_path):
    search = searched(model, storage=tmp_path / "runs.db")
    as_given = cross_val_score(model, X, CLASSES if is_classifier(model) else Y, cv=FOLDS).mean()
    scores, own = search.cv_results_["mean_test_score"], model.get_params()
    assert scores[0] == as_given <= search.best_score_
    assert all(own[name] == value for name, value in search.cv_results_["params"][0].items())
    assert set(search.cv_results_["params"][1]) <= set(tune.space_for(model)) <= set(own)
    for study in (
        search.study_,
        pickle.loads(pickle.dumps(search)).study_,
        tune.Study.load(search.storage, "search"),
    ):
        assert [trial.score for trial in study.trials] == scores.tolist()
        assert len(study.to_frame()) == 3


@pytest.mark.parametrize(
    "model",
    [fastls.MatrixFactorization(), *map(fastls.Recommender, ["auto", "ease", "als"])],
    ids=repr,
)
def test_our_recommenders_have_spaces(model):
    pairs = np.random.default_rng(0).integers(0, 40, (900, 2))
    search = searched(model, pairs, 1.0 + pairs.sum(axis=1) % 5, n_iter=5, cv=fastls.LeaveLastOut(2))
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    if getattr(model, "method", "auto") != "auto":
        assert search.best_estimator_.method == model.method


@pytest.mark.filterwarnings("ignore:`XGBRFClassifier` is deprecated")
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (Ridge, {}),
        (LogisticRegressionCV, {}),
        (fastls.LogisticRegressionCV, {}),
        (XGBRFClassifier, {}),
        (LGBMRegressor, {"boosting_type": "dart"}),
        (XGBRegressor, {"booster": "gblinear"}),
    ],
)
def test_any_other_estimator_is_told_what_has_a_space(kind, settings):
    model = kind(**settings)
    with pytest.raises(
        ValueError, match=r"(?s)space is needed.*LightGBM.*Recommender.*\"step__alpha\": tune"
    ):
        tune.space_for(sklearn.pipeline.Pipeline([("step", model)]))
    with pytest.raises(TypeError, match="instance"):
        tune.space_for(type(model))


def test_no_library_is_imported_to_recognise_another():
    code = (
        "import sys, fastls; from sklearn.svm import SVR; fastls.SMBOSearchCV; fastls.tune.space_for(SVR());"
        "assert not {'lightgbm', 'xgboost', 'catboost'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
