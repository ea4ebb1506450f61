import json
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastls.tune import Choice, Float, Int
from fastls.tune.space._space import Space, row_keys

NESTED = {
    "leaf": Int(1, 2, when={"middle": [True, "x"], "top": "a"}),
    "middle": Choice([True, 1, "x"], when={"top": ["a", "b"]}),
    "top": Choice(["a", "b", None]),
}
ALTERNATIVES = [{"gamma": Choice(["scale", 0.5])}, {"gamma": Float(1, 4, log=True, points=3), "n": Int(0, 1)}]


def values(dimension):
    space = Space({"x": dimension})
    return [space.params(space.labels(row))["x"] for row in space.grid()]


@pytest.mark.parametrize(
    ("dimension", "expected"),
    [
        (Float(0.1, 0.5, step=0.1), [0.1, 0.2, 0.3, 0.4, 0.5]),
        (Float(-0.3, 0.35, step=0.3), [-0.3, 0.0, 0.3]),
        (Float(2**-5, 2**6, log=True, points=12), [2.0**k for k in range(-5, 7)]),
        (Float(1e-4, 1e3, log=True, points=8), [1e-4, 1e-3, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0]),
        (Float(-0.1, 0.2, points=4), [-0.1, 0.0, 0.1, 0.2]),
        (Float(2, 2), [2.0]),
        (Int(1, 10, step=4), [1, 5, 9]),
        (Int(1, 4, log=True, points=9), [1, 2, 3, 4]),
        (Int(2**53 - 1, 2**53), [2**53 - 1, 2**53]),
        (Choice(np.array([3, 1, 3])), [3, 1]),
        (Choice([1, 1.0, True, "1", None, np.inf, (1, 2)]), [1, 1.0, True, "1", None, np.inf, (1, 2)]),
        (Choice({"a": "b", "b": "a"}), ["b", "a"]),
    ],
)
def test_finite_dimensions_hold_exactly_these_values(dimension, expected):
    assert repr(values(dimension)) == repr(expected)


def test_objects_are_handed_out_themselves_and_stored_as_text():
    objects = [lambda: 1, lambda: 2, object(), {"a": 1}, np.ones(2), dict]
    assert all(a is b for a, b in zip(values(Choice(objects)), objects, strict=True))
    space = Space({"x": Choice(objects)})
    assert [space.check({"x": o})["x"] for o in objects[:3]] == ["<lambda>", "<lambda> #2", "<object object>"]


@pytest.mark.parametrize(("plain", "size"), [(NESTED, 9), (ALTERNATIVES, 8)])
def test_grid_samples_json_and_pickle_agree(plain, size):
    space = Space(plain)
    grid = np.array(list(space.grid()))
    assert len(set(row_keys(grid))) == len(grid) == size
    assert set(row_keys(space.sample(500, np.random.default_rng(0)))) == set(row_keys(grid))
    assert len(np.unique(space.features(grid), axis=0)) == size
    for twin in (
        Space.from_json(json.loads(json.dumps(space.to_json())))[0],
        pickle.loads(pickle.dumps(space)),
    ):
        assert twin.to_json() == space.to_json()
        np.testing.assert_array_equal([twin.row(labels) for labels in space.labels_of_each(grid)], grid)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.floats(1e-200, 1e200), st.floats(1e-6, 1e6), st.sampled_from(["log", "step", "points", "plain"]))
def test_samples_are_in_the_space_and_its_features_in_bounds(low, growth, kind):
    high = low * (1 + growth)
    options = {"log": {"log": True}, "step": {"step": (high - low) / 7}, "points": {"points": 5}, "plain": {}}
    space = Space({"x": Float(low, high, **options[kind])})
    rows = space.at(np.linspace(0, 1, 9)[:, None].repeat(2, axis=1))
    assert low == rows.min() and rows.max() <= high
    assert space.branches[0].holds(rows).all()
    assert all(space.check(labels) == labels for labels in space.labels_of_each(rows))
    assert np.abs(space.features(rows)).max() < 1 + 1e-6


def test_logarithmic_dimensions_give_each_decade_its_share():
    space = Space({"x": Float(1e-3, 1e3, log=True), "n": Int(100, 10**6, log=True)})
    rows = space.sample(4000, np.random.default_rng(0))
    np.testing.assert_allclose((rows < [1, 1e4]).mean(axis=0), 0.5, atol=0.03)


@pytest.mark.parametrize("listed", [[1, 10, 100], [1, 2, 3], [0, 0.01, 0.1, 1], [-5, 0, 5]])
def test_a_choice_of_numbers_is_ordered_on_the_scale_of_its_spacing(listed):
    features = Space({"x": Choice(listed[::-1])}).features(np.array(listed, dtype=float)[:, None])
    np.testing.assert_allclose(features[:, 0], np.linspace(-1, 1, len(listed)), atol=1e-12)


def test_other_forms_of_a_configuration_check_to_the_same_labels():
    space = Space({"x": Choice([0.1, 0.2]), "n": Int(1, 5), "g": Float(0, 1, when={"n": 1})})
    assert repr(space.check({"n": 3.0, "x": np.float32(0.1), "g": np.nan})) == "{'x': 0.1, 'n': 3}"


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"top": "c"}, "'top' is 'c', which is not in Choice"),
        ({"top": "a"}, "'middle' is missing"),
        ({"top": None, "middle": 1}, "'middle' is 1, but it exists only when"),
        ({"top": None, "other": 1}, "'other' is not among"),
        ({"top": "a", "middle": "x", "leaf": 1.5}, "'leaf' is 1.5"),
        ({"top": "a", "middle": "x", "leaf": True}, "'leaf' is True"),
    ],
)
def test_a_configuration_outside_says_why(params, message):
    with pytest.raises(ValueError, match=message):
        Space(NESTED).check(params)


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: Float(1, 0), ValueError, "low must not exceed high"),
        (lambda: Float(0, np.inf), ValueError, "high must be finite"),
        (lambda: Float(np.nan, 1), ValueError, "low must be finite"),
        (lambda: Float("0", 1), TypeError, "low must be a number"),
        (lambda: Float(0, 1, log=True), ValueError, "needs low > 0"),
        (lambda: Float(1, 2, log=True, step=0.5), ValueError, "use points"),
        (lambda: Float(0, 1, step=0), ValueError, "step must be positive"),
        (lambda: Float(0, 1, step=1e-30), ValueError, "lost in the rounding"),
        (lambda: Float(0, 1, step=0.5, points=3), ValueError, "not both"),
        (lambda: Float(0, 1, points=10**9), ValueError, "points must be from 2"),
        (lambda: Int(0, 2.5), ValueError, "whole number"),
        (lambda: Int(0, 2**64), ValueError, r"2\*\*53"),
        (lambda: Int(0, 1, when="a"), TypeError, "when must map"),
        (lambda: Choice([]), ValueError, "at least one"),
        (lambda: Choice("abc"), TypeError, "list or a mapping"),
        (lambda: Space({}), ValueError, "no hyperparameter"),
        (lambda: Space({"x": [1, 2]}), TypeError, r"space\['x'\] must be"),
        (lambda: Space({"x": Int(0, 1, when={"y": 1})}), ValueError, "condition on 'y'"),
        (lambda: Space({"x": Int(0, 1, when={"x": 1})}), ValueError, "circle"),
        (lambda: Space({"y": Int(0, 1), "x": Int(0, 1, when={"y": 2})}), ValueError, "can never hold"),
        (lambda: Space({"y": Float(0, 1), "x": Int(0, 1, when={"y": 1})}), ValueError, "is continuous"),
    ],
)
def test_a_bad_space_says_why(build, error, message):
    with pytest.raises(error, match=message):
        build()
