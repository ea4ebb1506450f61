"""The kernels read a categorical variable's codes as its indicator columns, alone or times a number."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastls
from fastls import _native
from fastls._inputs import Table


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
        columns.append(places[codes, None] == np.arange(width))
        if rng.random() < 0.6:
            parts.append((codes, places, width))
            continue
        values = (9 * rng.normal(size=2 * n) + rng.choice([0, 2000])).astype(rng.choice(["f8", "f4", "i4"]))
        parts.append((codes, places, width, values[::2]))
        columns[-1] = columns[-1] * values[::2, None]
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
def test_a_code_with_no_level_is_missing(isa, code):
    codes = np.arange(2000) % 3
    codes[1234] = code
    table = [np.arange(2000.0), (codes, np.arange(3, dtype=np.int32), 3)]
    assert _native.core.find_non_finite(table) == (1234, 1)
    with pytest.raises(_native.core.NotFinite):
        _native.core.fit(table, np.ones(2000), None, 1.0, True)
    with pytest.raises(_native.core.NotFinite):
        _native.core.multiply(table, np.ones((4, 1)))


def slopes(values, n_levels=4):
    codes, places = np.arange(len(values)) % n_levels, np.arange(-1, n_levels - 1, dtype=np.int32)
    columns = [(codes, places, n_levels - 1), (codes, places, n_levels - 1, values)]
    names = [f"{prefix}g[{j}]" for prefix in ("", "x:") for j in range(1, n_levels)]
    return Table.of_columns("X", columns, len(values), names)


@pytest.mark.parametrize("row", [1236, 1237], ids=["reference level", "another"])
@pytest.mark.parametrize(("cell", "cause"), [(np.nan, "a missing value"), (np.inf, "infinity")])
def test_a_bad_multiplier_is_named_whatever_its_level(isa, row, cell, cause):
    values, y = np.random.default_rng(0).normal(size=(2, 40_000))
    values[row] = cell
    with pytest.raises(ValueError, match=rf"{cause}.* at row {row}, column 'x:g"):
        fastls.lstsq(slopes(values), y)
    with pytest.raises(_native.core.NotFinite):
        _native.core.multiply(slopes(values).data, np.ones((6, 1)))
    if cause == "infinity":
        with pytest.raises(ValueError, match=f"infinity at row {row}"):
            fastls.lstsq(slopes(values), y, missing="drop")
    else:
        dropped = fastls.lstsq(slopes(values), y, missing="drop")
        assert_allclose(dropped.coef, fastls.lstsq(slopes(values).to_numpy(), y, missing="drop").coef)


def test_a_multiplier_keeps_the_rounding_of_its_type(isa):
    """Within each level the values are constant but for float32's rounding, so no slope is identified."""
    rng = np.random.default_rng(0)
    noise = 10 * rng.random(400, dtype=np.float32)
    values = (np.float32(10.1) + noise) - noise
    assert len(set(values)) > 1
    stated = values.astype(float).view(np.dtype(float, metadata={"epsilon": 2**-23}))
    y = rng.normal(size=400)
    ranks = [
        fastls.lstsq(slopes(each), y, fit_intercept=True).rank
        for each in (values, stated, values.astype(float))
    ]
    assert ranks == [3, 3, 6]
