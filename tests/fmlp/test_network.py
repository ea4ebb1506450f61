import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from fastls import fmlp
from reference import fmlp as reference


@st.composite
def networks(draw):
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    sizes = (draw(st.integers(1, 5)), *draw(st.lists(st.integers(1, 9), max_size=3)), 1)
    shape = (draw(st.integers(1, 19)), sizes[0])
    X = rng.normal(size=shape) * (rng.random(shape) < draw(st.sampled_from([0.3, 1])))
    return reference.random_weights(rng, sizes, draw(st.integers(0, 3))), X, rng.normal(size=len(X))


def example(n=40):
    rng = np.random.default_rng(0)
    return reference.random_weights(rng, (3, 16, 5, 1), 2), rng.integers(0, 4, (n, 3)), rng.normal(size=n)


@given(networks())
def test_forward_is_the_double_sum(isa, network):
    weights, X, _ = network
    for rows in (X, sparse.csr_array(X)):
        np.testing.assert_allclose(fmlp.forward(weights, rows), reference.forward(weights, X), atol=1e-13)


@settings(max_examples=20)
@given(networks())
def test_backward_agrees_with_finite_differences(isa, network):
    weights, X, output_grad = network
    expected = reference.flat(reference.differences(weights, X, output_grad))
    for rows in (X, sparse.csr_array(X)):
        found = fmlp.backward(weights, rows, output_grad)
        assert [[a.shape for a in layer] for layer in found] == [[a.shape for a in w] for w in weights]
        np.testing.assert_allclose(reference.flat(found), expected, atol=1e-6)


def test_many_rows_give_the_same_bits_on_any_threads(isa, on_threads):
    weights, X, grad = example(20_001)
    first, *others = on_threads(
        lambda: np.concatenate([fmlp.forward(weights, X), reference.flat(fmlp.backward(weights, X, grad))])
    )
    for other in others:
        np.testing.assert_array_equal(other, first)
    np.testing.assert_allclose(first[: len(X)], reference.forward(weights, X), atol=1e-13)
    parts = [fmlp.backward(weights, X[i::101], grad[i::101]) for i in range(101)]
    np.testing.assert_allclose(first[len(X) :], sum(map(reference.flat, parts)), atol=1e-10)


@pytest.mark.parametrize(
    "form", [np.ndarray.tolist, pd.DataFrame, sparse.coo_matrix, np.float32, np.uint8, np.asfortranarray]
)
def test_any_form_of_x_gives_the_same_outputs(form):
    weights, X, _ = example()
    np.testing.assert_array_equal(fmlp.forward(weights, form(X)), fmlp.forward(weights, X))


def test_a_first_layer_without_factors_is_plain():
    ((b, w, v), *others), X, grad = example()
    expected = reference.forward([(b, w, 0 * v), *others], X)
    np.testing.assert_allclose(fmlp.forward([(b, w), *others], X), expected, atol=1e-13)
    assert len(fmlp.backward([(b, w), *others], X, grad)[0]) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: [], "list of layers"),
        (lambda w: [w[0], w[0]], "list of layers"),
        (lambda w: w[:2], "one unit, but it has 5"),
        (lambda w: [w[0], w[2]], r"weights\[1\]\[1\] must have shape \(16, 1\)"),
        (lambda w: [w[0], w[1][::-1], w[2]], r"weights\[1\]\[0\] must be b"),
        (lambda w: [*w[:2], ([np.nan], w[2][1])], r"weights\[2\]\[0\] contains NaN"),
    ],
)
def test_bad_weights_are_named(change, message):
    weights, X, _ = example()
    with pytest.raises(ValueError, match=message):
        fmlp.forward(change(weights), X)


def test_bad_rows_are_named():
    weights, X, grad = example()
    holed = np.where(np.arange(120).reshape(40, 3) == 22, np.nan, X)
    for rows, message in [(holed, "row 7, column 1"), (X[:, :2], "2 columns"), (X * 1e200, "overflows")]:
        with pytest.raises(ValueError, match=message):
            fmlp.forward(weights, rows)
        with pytest.raises(ValueError, match=message):
            fmlp.backward(weights, sparse.csr_array(rows), grad)
    with pytest.raises(ValueError, match="output_grad must have one value"):
        fmlp.backward(weights, X, grad[1:])
    with pytest.raises(ValueError, match=r"output_grad contains a missing value .* row 7"):
        fmlp.backward(weights, X, holed[:, 1])
