"""The files of every released format open whole, and give the answers that they gave then."""

import json
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastls
from fastls import tune
from fastls._stored import Stored
from stored.relocation import Unpickler
from stored.specimens import (
    ATTACHED,
    ATTACHED_DATABASE,
    DATABASE,
    SPECIMENS,
    of_attached_study,
    of_database,
    plain,
)
from stored.write import write

HERE = Path(__file__).parent
RELEASED = sorted(HERE.glob("format_*"))
# NumPy 1.26 and 2 both have these.
PLAIN_MODULES = {"builtins", "numpy", "numpy._core.multiarray", "numpy.core.multiarray"}
# A search holds what scikit-learn's own searches hold.
SEARCH_MODULES = {"numpy.ma", "numpy.ma.core", "sklearn.metrics._scorer", "sklearn.model_selection._split"}
SEARCH_MODULES |= {"sklearn.utils._metadata_requests"}  # In the scorers of scikit-learn 1.6.


@pytest.fixture(scope="module", params=[*RELEASED, None], ids=lambda path: path.name if path else "today")
def folder(request, tmp_path_factory):
    if request.param:
        return request.param
    write(written := tmp_path_factory.mktemp("stored") / "today")
    return written


def answers(folder):
    return dict(
        pair for path in folder.glob("answers*.json") for pair in json.loads(path.read_text()).items()
    )


def assert_answers(found, folder, name):
    for answer, old in zip(plain(found), answers(folder)[name], strict=True):
        if np.asarray(old).dtype.kind == "f":
            # The networks and the factors are float32, whose rounding depends on the instruction set.
            single = name.startswith(("FMLPRegressor", "MatrixFactorization", "Recommender"))
            assert np.shape(answer) == np.shape(old)
            assert_allclose(answer, old, rtol=1e-4 if single else 1e-9, atol=1e-6 if single else 0)
        else:
            assert answer == old


def each_pickle(folder):
    names = answers(folder).keys() - {DATABASE, ATTACHED}
    return [(name, (folder / f"{name}.pickle").read_bytes()) for name in sorted(names)]


def test_every_public_class_that_stores_has_a_specimen():
    public = [getattr(module, name) for module in (fastls, tune) for name in module.__all__]
    storing = {each.__name__ for each in public if isinstance(each, type) and issubclass(each, Stored)}
    assert storing | {"Summary"} == {name.split("-")[0] for name in SPECIMENS}


def test_the_pickles_open_whole_and_answer_as_they_did(folder):
    for name, data in each_pickle(folder):
        (make, ask), loaded = SPECIMENS[name], pickle.loads(data)
        fresh = make()
        assert type(loaded) is type(fresh)
        # A search's private attributes are scikit-learn's, and come and go with its versions.
        ours = [each for each in vars(fresh) if name != "SMBOSearchCV" or not each.startswith("_")]
        assert [each for each in ours if not hasattr(loaded, each)] == [], name
        assert_answers(ask(loaded), folder, name)


def test_the_database_resumes(folder, tmp_path):
    assert_answers(of_database(shutil.copy(folder / DATABASE, tmp_path)), folder, DATABASE)


def test_a_pickled_study_goes_on_with_its_database(folder, tmp_path):
    path = shutil.copy(folder / ATTACHED_DATABASE, tmp_path)
    study = Unpickler((folder / f"{ATTACHED}.pickle").read_bytes(), path).load()
    assert_answers(of_attached_study(study, path), folder, ATTACHED)


def test_the_files_hold_plain_state_and_nothing_of_their_machine(folder):
    for name, data in each_pickle(folder):
        (reader := Unpickler(data)).load()
        foreign = {module for module, _ in reader.named if not re.match(r"fastls($|\.(?!_native))", module)}
        assert foreign <= PLAIN_MODULES | (SEARCH_MODULES if name == "SMBOSearchCV" else set()), name
        assert b"fastls_format" in data
    for path in folder.iterdir():
        assert not re.search(rb"avx2|avx512|baseline|[/\\](home|tmp|Users|var)[/\\]", path.read_bytes()), path


@pytest.mark.parametrize("name", SPECIMENS)
def test_a_new_pickle_names_public_classes_only(name):
    (reader := Unpickler(pickle.dumps(SPECIMENS[name][0]()))).load()
    assert {module for module, _ in reader.named if module.startswith("fastls")} <= {"fastls", "fastls.tune"}
