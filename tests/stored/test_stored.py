"""The files of every released format open whole, and give the answers that they gave then."""

import io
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
from fastls._stored import FORMAT, Stored
from stored.specimens import DATABASE, SPECIMENS, of_database, plain
from stored.write import write

HERE = Path(__file__).parent
RELEASED = [HERE / f"format_{number}" for number in range(1, FORMAT + 1)]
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


def assert_answers(found, folder, name):
    wanted = json.loads((folder / "answers.json").read_text())[name]
    for answer, old in zip(plain(found), wanted, strict=True):
        if np.asarray(old).dtype.kind == "f":
            # The networks and the factors are float32, whose rounding depends on the instruction set.
            single = name in ("FMLPRegressor", "MatrixFactorization")
            assert np.shape(answer) == np.shape(old)
            assert_allclose(answer, old, rtol=1e-4 if single else 1e-9, atol=1e-6 if single else 0)
        else:
            assert answer == old


def each_pickle(folder):
    names = json.loads((folder / "answers.json").read_text()).keys() - {DATABASE}
    return [(name, (folder / f"{name}.pickle").read_bytes()) for name in sorted(names)]


def test_every_public_class_that_stores_has_a_specimen():
    public = [getattr(module, name) for module in (fastls, tune) for name in module.__all__]
    storing = {each.__name__ for each in public if isinstance(each, type) and issubclass(each, Stored)}
    assert storing == {name.split("-")[0] for name in SPECIMENS}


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


class _Recorder(pickle.Unpickler):
    def __init__(self, data):
        super().__init__(io.BytesIO(data))
        self.modules = set()

    def find_class(self, module, name):
        self.modules.add(module)
        return super().find_class(module, name)


def test_the_files_hold_plain_state_and_nothing_of_their_machine(folder):
    for name, data in each_pickle(folder):
        (recorder := _Recorder(data)).load()
        foreign = {module for module in recorder.modules if not re.match(r"fastls\.(?!_native)", module)}
        assert foreign <= PLAIN_MODULES | (SEARCH_MODULES if name == "SMBOSearchCV" else set()), name
        assert b"fastls_format" in data
    for path in folder.iterdir():
        assert not re.search(rb"avx2|avx512|baseline|[/\\](home|tmp|Users|var)[/\\]", path.read_bytes()), path


def test_a_later_format_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr("fastls._stored.FORMAT", FORMAT + 1)
        data = pickle.dumps(fastls.Moments())
    with pytest.raises(ValueError, match="needs a newer fastls"):
        pickle.loads(data)
