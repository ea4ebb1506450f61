"""A file of release 0.1 opens after its class has changed."""

import os
import pickle
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import fastls
from fastls import _moved
from stored.specimens import NEW, X, Y

FORMAT_1 = Path(__file__).with_name("format_1")


def test_a_class_that_moved_and_gained_a_field_and_an_argument(monkeypatch):
    data = (FORMAT_1 / "Ridge.pickle").read_bytes()
    wanted = pickle.loads(data).predict(NEW)

    class Later(fastls.Ridge):
        _format = fastls.Ridge._format + 1

        def __init__(self, alpha=1.0, *, fit_intercept=True, effective_dof=None, clip="never"):
            super().__init__(alpha, fit_intercept=fit_intercept, effective_dof=effective_dof)
            self.clip = clip

        __init__.__module__ = "fastls.later"

        @classmethod
        def _upgrade(cls, state, found):
            state = super()._upgrade(state, found)
            return state | {"largest_": abs(state["coef_"]).max()} if found < cls._format else state

    monkeypatch.setitem(sys.modules, "fastls.later", ModuleType("fastls.later"))
    sys.modules["fastls.later"].Later = Later
    old = "fastls.linear._estimators"
    monkeypatch.setitem(_moved.MOVED, old, {"Ridge": "fastls.later.Later"})
    monkeypatch.setitem(sys.modules, old, _moved._Alias(old))

    loaded = pickle.loads(data)
    assert type(loaded) is Later
    assert (loaded.alpha, loaded.clip, loaded.largest_) == (2.0, "never", abs(loaded.coef_).max())
    assert_array_equal(loaded.predict(NEW), wanted)
    assert clone(loaded).fit(X, Y).get_params()["clip"] == "never"


class Mine(fastls.Ridge):
    def __init__(self, alpha=3.0):
        super().__init__(alpha)


def test_a_subclass_keeps_its_type_and_gets_the_arguments_that_it_lacks():
    model = Mine()
    del model.effective_dof
    loaded = pickle.loads(pickle.dumps(model))
    assert (type(loaded), loaded.alpha, loaded.effective_dof) == (Mine, 3.0, None)


def test_a_later_format_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(fastls.Moments, "_format", fastls.Moments._format + 1)
        data = pickle.dumps(fastls.Moments())
    with pytest.raises(ValueError, match="needs a newer fastls"):
        pickle.loads(data)


def test_each_alias_leads_to_a_class_and_hides_no_module():
    for module, classes in _moved.MOVED.items():
        path = Path(fastls.__file__).parent.parent.joinpath(*module.split("."))
        assert module == "fastls" or not (path.with_suffix(".py").exists() or (path / "__init__.py").exists())
        assert all(isinstance(getattr(import_module(module), name), type) for name in classes)


@pytest.mark.parametrize("name", ["Fit", "Study"])
def test_an_old_file_opens_before_fastls_is_imported(name):
    program = "import pickle, sys; print(type(pickle.load(sys.stdin.buffer)).__name__)"
    data = (FORMAT_1 / f"{name}.pickle").read_bytes()
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, "-c", program], input=data, capture_output=True, env=environment)
    assert done.stdout.decode().strip() == name, done.stderr
