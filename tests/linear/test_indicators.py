"""The kernels read a categorical variable's codes as its indicator columns."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fastls import _native


def variables(rng, n, widths):
    """The table as the kernels take it, and with its indicators built. A width of 0 is a number."""
    parts, columns = [], []
    for width in widths:
        if width == 0:
            parts.append(rng.normal(size=n) + rng.choice([0, 1e6]))
            columns.append(parts[-1][:, None])
            continue
        places = rng.permutation(np.arange(-rng.integers(2), width, dtype=np.int32))
        shares = rng.dirichlet(np.full(len(places), rng.choice([0.3, 9])))
        codes = rng.choice(len(places), n, p=shares).astype(rng.choice(["i1", "u2", "i4", "i8"]))
        parts.append((codes, places, width))
        columns.append(places[codes, None] == np.arange(width))
    return parts, np.hstack(columns).astype(float)


@given(
    seed=st.integers(0, 2**32),
    n=st.sampled_from([1, 9, 300, 5000]),
    widths=st.lists(st.sampled_from([0, 0, 1, 2, 5, 60]), min_size=1, max_size=6),
    alpha=st.sampled_from([0.0, 1.0]),
    weighted=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_a_fit_is_that_of_the_dummies(isa, seed, n, widths, alpha, weighted, fit_intercept):
    rng = np.random.default_rng(seed)
    (parts, X), y = variables(rng, n, widths), rng.normal(size=(n, rng.choice([1, 4])))
    weights = np.append(1, rng.lognormal(size=n - 1) * rng.integers(0, 3, n - 1)) if weighted else None
    found, wanted = (_native.core.fit(x, y, weights, alpha, fit_intercept) for x in (parts, X))
    assert found["rank"] == wanted["rank"]
    assert_allclose(found["coef"], wanted["coef"], atol=1e-9 * abs(wanted["coef"]).max())
    assert_allclose(found["rss"], wanted["rss"], rtol=1e-8, atol=1e-15)
    coef = rng.normal(size=found["coef"].shape)
    assert_allclose(_native.core.multiply(parts, coef), X @ coef, atol=1e-8)


@pytest.mark.parametrize("code", [-1, 3])
def test_a_code_with_no_level_is_a_gap(isa, code):
    codes = np.arange(2000) % 3
    codes[1234] = code
    table = [np.arange(2000.0), (codes, np.arange(3, dtype=np.int32), 3)]
    assert _native.core.find_non_finite(table) == (1234, 1)
    with pytest.raises(_native.core.NotFinite):
        _native.core.fit(table, np.ones(2000), None, 1.0, True)
    with pytest.raises(_native.core.NotFinite):
        _native.core.multiply(table, np.ones((4, 1)))
