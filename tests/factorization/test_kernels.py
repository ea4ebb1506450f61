import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastls import _native
from fastls.factorization.ratings._blocks import ITEMS, USERS, Part
from reference import factorization as reference

seeds = st.integers(0, 2**32)


def floats(rng, *shape):
    return rng.normal(0, 0.3, shape).astype(np.float32)


def sort(users, items, values, share=0.0):
    users, items = users.astype(np.int32), items.astype(np.int32)
    return _native.core.sort_ratings(
        users, users.max() + 1, items, items.max() + 1, values, 0.0, 1.0, share, 0
    )


def listed(blocks, axis, part):
    """The ratings as sorted rows of user, item and value."""
    bounds, others, values = _native.core.list_ratings(blocks, axis, part)
    owners = np.arange(len(bounds) - 1).repeat(np.diff(bounds))
    return sorted_rows(*(owners, others)[:: 1 - 2 * axis], values)


def sorted_rows(*columns):
    return np.column_stack(columns)[np.lexsort(columns)]


@pytest.mark.parametrize(("count", "shape"), [(1, (1, 1)), (700, (9, 30)), (45_000, (40, 3000))])
@pytest.mark.parametrize("axis", [USERS, ITEMS])
def test_blocks_hold_every_rating_once(isa, count, shape, axis):
    rng = np.random.default_rng(0)
    codes, values = rng.integers(0, shape, (count, 2)).T, floats(rng, count)
    blocks = sort(*codes, values, share=0.1)
    training, held_out, everything = (listed(blocks, axis, part) for part in Part)
    np.testing.assert_array_equal(everything, sorted_rows(*codes, values))
    np.testing.assert_array_equal(sorted_rows(*np.vstack([training, held_out]).T), everything)
    assert abs(len(held_out) - 0.1 * count) < 2 * count**0.5
    assert not np.isin(held_out[:, :2] @ [1e4, 1], training[:, :2] @ [1e4, 1]).any()

    sizes = codes.max(axis=1) + 1
    q, p = (floats(rng, size, 21) for size in sizes)
    biases = [floats(rng, size) for size in sizes]
    for part, rows in zip(Part, (training, held_out, everything), strict=True):
        ids, y = rows[:, :2].T.astype(int), rows[:, 2]
        residuals = y - biases[1 - axis][ids[1 - axis]]
        counts, other = np.bincount(ids[axis], minlength=sizes[axis]), biases[1 - axis]
        fitted, penalty, dof, squares = _native.core.fit_biases(blocks, axis, part, counts, other, 0, 3)
        assert squares == pytest.approx(np.square(residuals - fitted[ids[axis]]).sum(), rel=1e-4, abs=1e-5)
        for _ in range(30):
            fitted, penalty, dof, _ = _native.core.fit_biases(blocks, axis, part, counts, other, 0, penalty)
        sums = np.bincount(ids[axis], residuals, sizes[axis])
        np.testing.assert_allclose(fitted, sums / (counts + penalty), rtol=0.02, atol=1e-5)
        assert dof == pytest.approx((counts / (counts + penalty)).sum(), rel=0.02)
        errors = residuals - biases[axis][ids[axis]] - (q[ids[USERS]] * p[ids[ITEMS]]).sum(axis=1)
        found = _native.core.squared_error(blocks, part, q, biases[USERS], p, biases[ITEMS])
        assert found == pytest.approx(errors @ errors, rel=1e-5)


@given(seeds, st.integers(1, 30), st.integers(1, 4), st.integers(1, 11), st.sampled_from([0, 0.1, 50]))
def test_sgd_follows_the_update_rule(isa, seed, count, repeats, lines, alpha):
    # Pairs share no user or item, and repeats are equal, so the order of the visits does not matter.
    rng = np.random.default_rng(seed)
    items, values = rng.permutation(count), floats(rng, count)
    blocks = sort(*(np.tile(column, repeats) for column in (np.arange(count), items, values)))
    q, p = floats(rng, 2, count, 16 * lines)
    user_biases, item_biases, *decay = abs(floats(rng, 4, count))
    expected, squares = [], 0
    for u, i in enumerate(items):
        state = q[u].astype(float), p[i].astype(float), user_biases[u], item_biases[i]
        for _ in range(repeats):
            *state, error = reference.sgd_step(
                *state, values[u], (decay[0][u], decay[1][i]), 0.02, 0.01, alpha
            )
            squares += error**2
        expected.append(np.hstack(state))
    found = _native.core.sgd_epoch(
        blocks, Part.ALL, q, user_biases, p, item_biases, *decay, 0.02, 0.01, alpha, seed
    )
    np.testing.assert_allclose(np.c_[q, p[items], user_biases, item_biases[items]], expected, atol=1e-6)
    assert found == pytest.approx(squares, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("shape", [(3000, 200), (200, 3000)])
def test_an_epoch_visits_every_block_once(isa, shape):
    rng = np.random.default_rng(0)
    codes, values = rng.integers(0, shape, (700_000, 2)).T, floats(rng, 700_000)
    blocks = sort(*codes, values)
    q, p = (np.zeros((size, 16), np.float32) for size in shape)
    a, b = (np.zeros(size, np.float32) for size in shape)
    squares = _native.core.sgd_epoch(blocks, Part.ALL, q, a, p, b, a, b, 0, 0, 0, 1)
    assert squares == pytest.approx((values.astype(float) ** 2).sum(), rel=1e-6)


@given(seeds, st.integers(0, 40), st.sampled_from([0.0, 0.05]), st.sampled_from([3.0, np.inf]))
def test_ridge_rows_equal_least_squares(isa, seed, k, alpha, bias_penalty):
    rng = np.random.default_rng(seed)
    counts = rng.permutation([0, 1, k, k + 1, 96, 97, 250, *rng.integers(0, 60, 4)])
    ends = counts.cumsum()
    others, values = rng.integers(0, 70, ends[-1], dtype=np.int32), floats(rng, ends[-1])
    p, biases = floats(rng, 70, k), floats(rng, 70)
    found = _native.core.ridge_rows(ends - counts, ends, others, values, p, biases, alpha, 0.5, bias_penalty)
    for j, (count, end) in enumerate(zip(counts, ends, strict=True)):
        rated, y = others[end - count : end], values[end - count : end]
        q, bias = reference.ridge_row(p[rated], y - biases[rated], max(alpha * count, 0.5), bias_penalty)
        np.testing.assert_allclose(np.r_[found[0][j], found[1][j]], np.r_[q, bias], atol=1e-6)


@given(
    seeds, st.sampled_from([0, 1, 7, 8, 97, 200]), st.integers(1, 300), st.integers(0, 35), st.integers(1, 90)
)
def test_scores_and_top_n_equal_a_full_sort(isa, seed, n_queries, n_items, k, n):
    # Small whole numbers make float32 exact, and ties common.
    rng = np.random.default_rng(seed)
    q, p, biases = (
        rng.integers(-3, 4, s).astype(np.float32) for s in [(n_queries, k), (n_items, k), n_items]
    )
    candidates = rng.permutation(np.arange(n_items, dtype=np.int32))[: rng.integers(0, 2 * n_items)]
    seen = rng.random((n_queries, n_items)) < rng.random((n_queries, 1))
    scores = np.c_[q @ p.T + biases, np.zeros(n_queries)]

    rows, columns = np.indices(scores.shape, np.int32).reshape(2, -1)
    columns[columns == n_items] = -1
    pairs = _native.core.score_pairs(q, np.zeros(n_queries, np.float32), p, biases, rows, columns)
    np.testing.assert_array_equal(pairs, scores.ravel())

    scores[:, :-1][seen] = -np.inf
    ends, excluded = seen.sum(axis=1).cumsum(), seen.nonzero()[1].astype(np.int32)
    found = _native.core.top_n(q, ends - seen.sum(axis=1), ends, excluded, p, biases, candidates, n)
    np.testing.assert_array_equal(found, reference.top_n(scores[:, candidates], n))


@pytest.mark.parametrize("code", [-1, 2])
def test_codes_out_of_range_are_refused(code):
    good, bad = np.array([0, 1], np.int32), np.array([0, code], np.int32)
    with pytest.raises(ValueError, match="out of range"):
        _native.core.sort_ratings(good, 2, bad, 2, np.ones(2), 0.0, 1.0, 0.0, 0)
