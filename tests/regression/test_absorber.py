"""The absorber alone, against dense projections and against answers that are known by construction."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastls
from fastls import _native


def design_of(factors):
    """D, with each level's parameters side by side."""
    blocks = []
    for codes, levels, slopes, constant in factors:
        terms = np.column_stack([np.ones(len(codes))] * constant + slopes)
        blocks.append((np.eye(levels)[codes][:, :, None] * terms[:, None]).reshape(len(codes), -1))
    return np.hstack(blocks)


@given(
    seed=st.integers(0, 2**32),
    kinds=st.lists(
        st.sampled_from([(0, True), (0, True), (1, True), (2, True), (1, False)]), min_size=1, max_size=3
    ),
    m=st.sampled_from([1, 3, 9]),
)
@settings(max_examples=40)
def test_one_absorber_serves_changing_weights_and_columns(isa, seed, kinds, m):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(200, 500))
    variables = [rng.integers(0, 6, n), rng.normal(size=n)]
    factors = []
    for slopes, constant in kinds:
        levels = int(rng.integers(1, 25))
        codes = np.minimum(rng.geometric(0.15, n) - 1, levels - 1).astype(np.int32)
        factors.append((codes, levels, variables[:slopes], constant))
    absorber, D, start = _native.core.Absorber(factors, n), design_of(factors), None
    for w in None, rng.integers(0, 4, n) * rng.random(n), 10 ** rng.uniform(-3, 3, n):
        Z = rng.normal(size=(n, m)) + D @ rng.normal(size=(D.shape[1], m))
        absorber.set_weights(w)
        found = absorber.remove([Z[:, :1], Z[:, 1:]], start=start)
        root = np.ones((n, 1)) if w is None else np.sqrt(w)[:, None]
        wanted = Z - D @ np.linalg.lstsq(D * root, Z * root, rcond=1e-12)[0]
        counted, start = root[:, 0] > 0, found["effects"]
        assert_allclose(found["values"][counted], wanted[counted], atol=1e-7)
        effects = np.vstack([each.reshape(-1, m) for each in start])
        assert_allclose((Z - D @ effects)[counted], wanted[counted], atol=1e-7)


def test_a_loose_tolerance_stops_early_and_a_start_is_used(isa):
    rng = np.random.default_rng(0)
    first = rng.integers(0, 200, 4000, np.int32)
    second = ((first + rng.integers(0, 30, 4000)) // 2).astype(np.int32)
    absorber, z = _native.core.Absorber([(first, 200), (second, 115)], 4000), np.sin(first / 9.0 + second)
    absorber.set_weights(None)
    exact = absorber.remove([z])
    cold, warm = (absorber.remove([z], 1e-2, start)["values"] for start in (None, exact["effects"]))
    assert 1e-6 < abs(cold - exact["values"]).max() < 0.5
    assert_allclose(warm, exact["values"], atol=1e-10)


def with_known_residuals(first, second, weights, rng):
    """Each pair of levels gets two rows whose weighted residuals cancel, so those are what is left."""
    keys = [np.repeat(each, 2) for each in (first, second)]
    pairs = weights.reshape(-1, 2)
    residuals = (
        pairs[:, ::-1] / pairs.sum(axis=1, keepdims=True) * [1, -1] * rng.normal(size=(len(pairs), 1))
    ).ravel()
    return keys, residuals, residuals + sum(rng.normal(size=each.max() + 1)[each] for each in keys)


def links(shape, levels, rng):
    rows = np.arange(2 * levels)
    if shape == "chain":
        return rows // 2, (rows + 1) // 2
    if shape == "ring":
        return rows // 2, (rows // 2 + rng.integers(0, 3, len(rows))) % levels
    return rng.integers(0, levels, 4 * levels), rng.integers(0, levels // 4, 4 * levels)


@pytest.mark.parametrize(("shape", "levels"), [("chain", 25_000), ("ring", 5000), ("random", 2000)])
@pytest.mark.parametrize("decades", [0, 3, 12])
def test_long_chains_and_uneven_weights_leave_the_exact_residuals(isa, shape, levels, decades):
    rng = np.random.default_rng(decades)
    first, second = links(shape, levels, rng)
    w = 10 ** rng.uniform(0, decades, 2 * len(first))
    keys, residuals, z = with_known_residuals(first, second, w, rng)
    # One column varies only between the two rows of a pair, and is orthogonal to the residuals. The effects
    # span the other.
    x = residuals * rng.normal(size=len(first)).repeat(2)
    x -= residuals * (w * x @ residuals) / (w * residuals @ residuals)
    X = np.c_[x, np.sin(keys[0]) + np.cos(keys[1])]
    fit = fastls.lstsq(X, z + 2 * x, absorb=keys, sample_weight=w)
    assert fit.summary().identified.tolist() == [True, False]
    assert fit.coef[0] == pytest.approx(2, rel=1e-11)
    assert_allclose(fit.residuals(X, z + 2 * x, absorb=keys), residuals, atol=1e-8)


def test_what_does_not_converge_is_refused():
    """A chain with slopes, half of whose rows weigh next to nothing, is past what the factor can resolve."""
    rng, rows = np.random.default_rng(0), np.arange(18_000, dtype=np.int32)
    factors = [(rows // 12, 1500, [rng.normal(size=9000).repeat(2)], True), ((rows + 6) // 12, 1501)]
    absorber = _native.core.Absorber(factors, len(rows))
    absorber.set_weights(np.where(rng.random(len(rows)) < 0.4, 1, 1e-14))
    with pytest.raises(ValueError, match="did not converge"):
        absorber.remove([rng.normal(size=len(rows))])


def test_small_variation_beside_huge_effects_keeps_its_digits(isa):
    rng = np.random.default_rng(0)
    keys, x, y = rng.integers(0, 30, (2000, 2)), *rng.integers(-999, 999, (2, 2000))
    huge = rng.integers(0, 10**13, 30)[keys].sum(axis=1)
    found, wanted = fastls.lstsq(x + huge, y - huge, absorb=keys), fastls.lstsq(x, y, absorb=keys)
    assert_allclose([found.coef, found.stderr], [wanted.coef, wanted.stderr], rtol=1e-4)


@pytest.mark.parametrize("scale", [1e-250, 1e250])
def test_the_units_of_the_weights_do_not_matter(isa, scale):
    rng = np.random.default_rng(0)
    (x, y, w), keys = rng.random((3, 300)), rng.integers(0, 9, (300, 2))
    found, wanted = (fastls.lstsq(x, y, absorb=keys, sample_weight=each) for each in (w * scale, w))
    assert_allclose([found.coef, found.stderr], [wanted.coef, wanted.stderr], rtol=1e-10)
    with pytest.raises(ValueError, match="less extreme units"):
        fastls.lstsq(x, y * scale, absorb=keys)


def test_singletons_go_one_after_another(isa):
    first, second = np.array([[0, 1, 1, 2, 2, 2, 3], [0, 0, 1, 1, 2, 2, 3]], np.int32)
    kept = np.array([1, 1, 1, 1, 1, 1, 2], np.uint8)
    assert _native.core.drop_singletons([(first, 4), (second, 4)], kept) == 4
    assert kept.tolist() == [0, 0, 0, 0, 1, 1, 2]


def test_misuse_is_refused(isa):
    codes = np.arange(4, dtype=np.int32) % 2
    with pytest.raises(ValueError, match="out of range"):
        _native.core.Absorber([(codes, 1)], 4)
    absorber = _native.core.Absorber([(codes, 2)], 4)
    with pytest.raises(ValueError, match="no weights"):
        absorber.remove([np.ones(4)])
    with pytest.raises(ValueError, match="positive, finite sum"):
        absorber.set_weights(np.zeros(4))
