import numpy as np


def assert_alike(found, expected, **tolerances):
    """`assert_allclose` with `strict=True`, which NumPy 1.26 lacks."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(found, expected, **tolerances)
