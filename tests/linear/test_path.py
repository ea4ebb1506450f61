import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastls
from fastls.linear.solving import _problem
from reference import linear as reference

ALPHAS = np.array([3, 0, 1e-8, 1e-3, 0.1, 1, 3, 30, 1e3, 1e5, 1e9])


def assert_matches_ridge(X, y, storage=np.asarray, **options):
    path = fastls.ridge_path(storage(X), y, ALPHAS, **options)
    assert_array_equal(path.alphas, ALPHAS)
    for alpha, found in zip(ALPHAS, path, strict=True):
        fit = fastls.ridge(X, y, alpha, **options)
        parameters = (reference.parameters(each, options["fit_intercept"]) for each in (found, fit))
        assert reference.scaled_error(*parameters, X, **options) < 1e-12
        assert found.rss == pytest.approx(fit.rss, rel=1e-8, abs=1e-25 * (y @ y))
    return path


@given(
    seed=st.integers(0, 2**32),
    shape=st.sampled_from([(12, 3), (300, 40), (300, 33), (10, 12), (9, 50)]),
    condition=st.sampled_from([1, 3, 1e3]),
    units=st.sampled_from([0, 1, 6]),
    offset=st.sampled_from([0, 3, 1e6]),
    noise=st.sampled_from([1, 1e-9]),
    weighted=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_each_fit_is_that_of_ridge(
    isa, seed, shape, condition, units, offset, noise, weighted, fit_intercept
):
    rng = np.random.default_rng(seed)
    X = reference.conditioned(rng, *shape, condition)
    y = X @ rng.normal(size=shape[1]) + noise * rng.normal(size=shape[0])
    X = (X + offset * fit_intercept) * 10 ** rng.uniform(-units / 2, units / 2, shape[1])
    weights = rng.integers(1, 4, len(X)) * (np.arange(len(X)) != 2) if weighted else None
    assert_matches_ridge(X, y, fit_intercept=fit_intercept, sample_weight=weights)


def test_one_decomposition_serves_an_easy_path(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 40)), rng.normal(size=(400, 3))
    monkeypatch.delattr(_problem.Primal, "solve")
    path = fastls.ridge_path(X, y, ALPHAS, fit_intercept=True)
    fit = fastls.ridge(X, y, ALPHAS[7], fit_intercept=True)
    for name in ("coef", "intercept", "rss", "stderr", "effective_dof"):
        assert_allclose(getattr(path, name)[7], getattr(fit, name), rtol=1e-10)


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csc_array, pd.DataFrame])
def test_a_dummy_trap(storage):
    X, y = np.eye(3).repeat(4, axis=0), np.repeat([1.0, 2, 6], 4)
    path = assert_matches_ridge(X, y, storage, fit_intercept=True, sample_weight=None)
    assert_allclose(path.coef[1], [-2, -1, 3])
    assert_array_equal(pickle.loads(pickle.dumps(path)).rank, 2)


def test_errors_of_an_ill_conditioned_path_are_those_of_lstsq():
    x = np.linspace(3, 9, 80)
    X, y = np.vander(x, 10)[:, :-1], np.sin(7 * x)
    path = fastls.ridge_path(X, y, [0, 1], fit_intercept=True)
    assert_allclose(path.stderr[0], fastls.lstsq(X, y, fit_intercept=True).stderr, rtol=1e-9)


@pytest.mark.parametrize("shape", [(6, 14), (6, 40), (30, 4)])
def test_several_targets(shape):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape), rng.normal(size=(shape[0], 2))
    path, fit = fastls.ridge_path(X, y, [1, 2, 3]), fastls.ridge(X, y, 2)
    assert_allclose(path.coef[1], fit.coef)
    assert path.effective_dof[1] == pytest.approx(fit.effective_dof)


@pytest.mark.parametrize("alphas", [[], [[1, 2]], [1, -1], [np.nan], ["1"], None])
def test_bad_alphas_are_named(alphas):
    with pytest.raises((TypeError, ValueError), match="alphas"):
        fastls.ridge_path([1, 2], [1, 2], alphas)


def test_it_loads_neither_scipy_nor_scikit_learn():
    code = (
        "import sys, fastls, numpy as np; X = np.random.rand(99, 40);"
        "fastls.ridge_path(X, X[:, 0], range(9));"
        "assert not {'scipy', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
