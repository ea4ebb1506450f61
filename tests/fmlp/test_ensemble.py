import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from fastls import fmlp
from fastls.fmlp._ensemble import GROUP, Ensemble, Rows
from reference import fmlp as reference


def problem(n=50, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3)) * (rng.random((n, 3)) < 0.7)
    indicator = rng.integers(-1, 4, n)
    return X, indicator, np.column_stack([X, indicator[:, None] == np.arange(4)]), rng.normal(size=n)


shapes = given(
    hidden=st.lists(st.integers(1, 19), min_size=1, max_size=3),
    n_factors=st.integers(0, 5),
    n_members=st.integers(1, 20),
)


@shapes
def test_outputs_follow_the_formula(isa, hidden, n_factors, n_members):
    X, indicator, full, _ = problem(9)
    ensemble = Ensemble(7, hidden, n_factors=n_factors, n_members=n_members, seed=0)
    expected = [reference.forward(ensemble.member(m), full) for m in range(n_members)]
    np.testing.assert_allclose(ensemble.outputs(Rows(X, indicator)).T, expected, atol=1e-5)


@shapes
def test_training_is_gradient_descent_at_a_falling_rate(isa, hidden, n_factors, n_members):
    X, indicator, full, y = problem(6)
    ensemble = Ensemble(7, hidden, n_factors=n_factors, n_members=n_members, seed=0)
    m, visits = n_members - 1, np.array([3, 0, 3, 5, 1, 2])
    weights = [[array.astype(float) for array in layer] for layer in ensemble.member(m)]
    start = len(visits) // len(ensemble.weights) * (m // GROUP)
    for i, rate in zip(np.roll(visits, -start), np.linspace(0.01, 0.002, 6), strict=True):
        step = fmlp.backward(weights, full[[i]], rate * (y[i] - reference.forward(weights, full[[i]])))
        weights = [list(map(np.add, *pair)) for pair in zip(weights, step, strict=True)]
    ensemble.train(Rows(X, indicator), y, visits, 0.01, 0.002)
    np.testing.assert_allclose(reference.flat(ensemble.member(m)), reference.flat(weights), atol=2e-6)


def test_a_huge_rate_lands_on_the_target(isa):
    ensemble, rows = Ensemble(3, n_factors=0, n_members=1, seed=0), Rows([[0.5, -1.0, 2.0]])
    target = ensemble.outputs(rows)[0] + 1e-3
    ensemble.train(rows, target, [0], 1e9, 1e9)
    np.testing.assert_allclose(ensemble.outputs(rows)[0], target, atol=1e-5)


def test_every_storage_and_thread_count_gives_the_same_bits(isa, on_threads):
    X, indicator, full, y = problem()
    scaling = np.array([[0.5, 0, -2, 0, 0, 0, 0], [2, 3, 0.5, 1, 1, 1, 1]])
    visits = np.random.default_rng(0).integers(0, len(y), 1500)

    def run(rows):
        ensemble = Ensemble(7, n_members=24, seed=0)
        ensemble.train(rows, y, visits, 0.05, 0.01)
        return ensemble.outputs(rows, visits)

    first, *others = on_threads(lambda: run(Rows((full - scaling[0]) * scaling[1])))
    others.append(run(Rows(sparse.csr_array(full), scaling=scaling)))
    others.append(run(Rows(sparse.csr_array(X), indicator, scaling=scaling[:, :3])))
    others.append(run(Rows(np.asfortranarray(X), indicator, scaling=scaling[:, :3])))
    for other in others:
        np.testing.assert_array_equal(other, first)


def test_a_member_learns_nothing_from_rows_that_it_holds_out(isa):
    X, _, _, y = problem()
    before = Ensemble(3, seed=0)
    for lane in range(GROUP + 1):
        after = before.copy()
        after.train(Rows(X), y, np.arange(50), 0.05, 0.05, held_out=np.full(50, lane, np.uint8))
        unchanged = (after.weights == before.weights).all(axis=1).ravel()
        np.testing.assert_array_equal(unchanged, np.arange(16) % GROUP == lane)


def test_input_weights_move_one_input_to_another():
    ensemble = pickle.loads(pickle.dumps(Ensemble(3, seed=0)))
    ensemble.input_weights[2] = ensemble.input_weights[1]
    first, second = ensemble.outputs(Rows([[0.3], [0.3]], [0, 1]))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    "damage",
    [
        {"sizes": (7, 16, 17, 1)},
        {"sizes": (7, 2**62, 2**62, 1)},
        {"sizes": (7, -16, 16, 1)},
        {"sizes": (7,)},
        {"n_factors": 5},
        {"n_factors": -1},
        {"weights": np.zeros((2, 5, 8), np.float32)},
    ],
)
def test_damaged_state_is_refused(damage):
    X, indicator, _, y = problem()
    ensemble = Ensemble(7, seed=0)
    vars(ensemble).update(damage)
    with pytest.raises(ValueError, match=r"shape|layer"):
        ensemble.outputs(Rows(X, indicator))
    with pytest.raises(ValueError, match=r"shape|layer"):
        ensemble.train(Rows(X, indicator), y, [0], 0.1, 0.1)


@pytest.mark.parametrize(
    ("indicator", "n_targets", "visit"),
    [([0, 2], 2, 1), ([0], 2, 0), ([0, 1], 1, 0), ([0, 1], 2, 2), ([0, 1], 2, -1)],
)
def test_indices_out_of_range_are_refused(indicator, n_targets, visit):
    with pytest.raises(ValueError, match=r"out of range|wrong shape"):
        Ensemble(3, seed=0).train(Rows([[1.0], [2.0]], indicator), np.zeros(n_targets), [visit] * 4, 0.1, 0.1)
