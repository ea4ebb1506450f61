import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, load_wine
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier

from fastls import SMBOSearchCV, tune

DATASETS = {"iris": load_iris(return_X_y=True), "wine": load_wine(return_X_y=True)}
SPACE = {"var_smoothing": tune.Float(1e-9, 1, log=True)}


def measure(estimator=None, space=SPACE, datasets=DATASETS, **options):
    estimator = GaussianNB() if estimator is None else estimator
    return tune.Experience.from_datasets(estimator, space, datasets, **{"n_iter": 4, "cv": 2} | options)


@pytest.mark.parametrize(
    ("estimator", "name", "scoring"),
    [(GaussianNB(), "var_smoothing", None), (Ridge(), "alpha", "neg_mean_absolute_error")],
)
def test_scores_are_those_of_cross_validation_on_common_configurations(estimator, name, scoring):
    frame = measure(estimator, {name: SPACE["var_smoothing"]}, scoring=scoring).to_frame()
    assert frame.groupby(name).size().tolist() == [2] * 4
    for row in frame.to_dict("records"):
        model = type(estimator)(**{name: row[name]})
        assert row["score"] == cross_val_score(model, *DATASETS[row["dataset"]], cv=2, scoring=scoring).mean()


def test_configurations_fill_the_space():
    values = measure(datasets={"iris": DATASETS["iris"]}, n_iter=8).to_frame()["var_smoothing"]
    assert sorted(np.floor(-np.log10(values) / 9 * 8)) == list(range(8))


@pytest.mark.parametrize(("n_iter", "expected"), [(3, 3), (5, 5), (50, 5)])
def test_a_finite_space_is_never_repeated(n_iter, expected):
    space = [{"max_depth": [1, 2, 3]}, {"max_depth": [3, 4, 5]}]
    frame = measure(DecisionTreeClassifier(), space, {"iris": DATASETS["iris"]}, n_iter=n_iter).to_frame()
    assert len(frame) == frame["max_depth"].nunique() == expected


def test_frames_give_the_same_as_arrays():
    frames = {
        name: (pd.DataFrame(X), pd.Series(y).map("abc".__getitem__)) for name, (X, y) in DATASETS.items()
    }
    pd.testing.assert_frame_equal(measure(datasets=frames).to_frame(), measure().to_frame())


def test_every_configuration_gets_the_same_folds():
    space = {"var_smoothing": [1e-20, 1e-21, 1e-22]}
    frame = measure(space=space, cv=KFold(2, shuffle=True)).to_frame()
    assert (frame.groupby("dataset")["score"].nunique() == 1).all()


def test_objects_of_the_space_stay_as_they_were():
    tree = DecisionTreeClassifier()
    measure(Pipeline([("model", GaussianNB())]), {"model": [tree], "model__max_depth": [1, 2]})
    assert tree.max_depth is None


def test_an_interrupted_run_resumes_and_is_found_by_the_search(tmp_path):
    calls, path = [], tmp_path / "runs.db"

    def scoring(model, X, y):
        calls.append(1)
        if len(calls) == 11:
            raise KeyboardInterrupt
        return model.score(X, y)

    with pytest.raises(KeyboardInterrupt):
        measure(scoring=scoring, storage=path)
    past = measure(scoring=scoring, storage=path)
    assert len(calls) == 2 * 4 * 2 + 1
    pd.testing.assert_frame_equal(past.to_frame(), measure().to_frame())
    assert len(past + tune.Experience.open(path)) == 8
    # "scot" refuses experience without meta-features.
    search = SMBOSearchCV(GaussianNB(), SPACE, n_iter=1, strategy="scot", storage=path).fit(*DATASETS["iris"])
    assert list(search.study_._engine.problem.past.names) == ["iris", "wine"]


def test_stored_scores_are_not_passed_off_for_other_data(tmp_path):
    measure(storage=tmp_path / "runs.db")
    with pytest.raises(ValueError, match="other data named 'iris'"):
        measure(datasets={"iris": DATASETS["wine"]}, storage=tmp_path / "runs.db")


def test_failures_are_left_out_and_named():
    with pytest.warns(FitFailedWarning, match="1 of 2 configurations failed on .*var_smoothing"):
        assert len(measure(space={"var_smoothing": [-1, 1]})) == 2
    with pytest.raises(ValueError, match="Invalid parameter 'depth'"):
        measure(space={"depth": [1, 2]})


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"datasets": list(DATASETS.values())}, TypeError, "datasets must be a dict"),
        ({"datasets": {}}, ValueError, "datasets is empty"),
        ({"datasets": {"a": load_iris()}}, TypeError, r"datasets\['a'\] must be a pair"),
        ({"datasets": {"a": DATASETS["iris"], "a ": DATASETS["wine"]}}, ValueError, "same as another"),
        ({"datasets": {"a": (DATASETS["iris"][0], [0, 1])}}, ValueError, r"datasets\['a'\]"),
        ({"n_iter": 0}, ValueError, "n_iter"),
        ({"n_iter": 10**9}, ValueError, "n_iter"),
        ({"scoring": ["accuracy", "f1"]}, TypeError, "one metric"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        measure(**options)
