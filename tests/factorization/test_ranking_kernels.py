import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastls import _native
from fastls.factorization.ranking._events import list_events
from fastls.factorization.serving._lists import Lists
from reference import ranking as reference
from reference.factorization import top_n

seeds = st.integers(0, 2**32)
precisions = st.sampled_from([np.float32, np.float64])


def as_lists(matrix):
    rows = scipy.sparse.csr_array(matrix)
    return Lists.bounded(rows.indptr.astype(np.int64), rows.indices, rows.data.astype(np.float32))


@given(seeds, st.sampled_from([1, 40, 60_000]), st.integers(1, 50), st.integers(1, 50))
def test_events_are_summed_and_sorted_both_ways(isa, seed, count, n_users, n_items):
    rng = np.random.default_rng(seed)
    users, items = (rng.integers(n, size=count, dtype=np.int32) for n in (n_users, n_items))
    strengths = rng.integers(3, size=count, dtype=np.uint8)
    matrix = scipy.sparse.coo_array((strengths.astype(float), (users, items)), (n_users, n_items)).toarray()
    lists = list_events(users, n_users, items, n_items, strengths)
    for found, expected in (lists, matrix), (lists.transposed(n_items), matrix.T):
        for part, wanted in zip(found, as_lists(expected), strict=True):
            assert_array_equal(part, wanted)


@given(seeds, st.integers(1, 40), st.integers(1, 40), st.integers(1, 230), precisions)
def test_the_sparse_products_equal_dense_ones(isa, seed, n_rows, depth, width, dtype):
    # Small whole numbers make float32 exact.
    core, rng = _native.core, np.random.default_rng(seed)
    X = reference.play_counts(n_rows, depth, seed) % 7
    right = rng.integers(-9, 9, (depth, width)).astype(dtype)
    rows, columns, in_double = as_lists(X), as_lists(X.T), dtype is np.float64
    assert_array_equal(core.multiply_dense(*rows, right), (X @ right).astype(dtype), strict=True)
    assert_array_equal(core.multiply_lists(*rows, *as_lists(right), width, False, in_double), X @ right)
    assert_array_equal(core.multiply_lists(*rows, *columns, n_rows, True, in_double), np.triu(X @ X.T))
    square = right @ right.T
    assert_array_equal(core.quadratic_forms(*rows, square), np.diag(X @ square @ X.T))


def assert_inverts(n, dtype, seed):
    X = np.log2(1 + reference.play_counts(n // 2 + 1, n, seed))
    gram = X.T @ X + 1e-3 * np.square(X).sum() * np.eye(n)
    found, done = np.triu(gram).astype(dtype), 0
    while done < n:
        done = _native.core.invert_step(found, done)
    assert_array_equal(found, found.T)
    assert_allclose(found @ gram, np.eye(n), atol=1e4 * np.finfo(dtype).eps)


@given(seeds, st.integers(1, 200), precisions)
def test_the_inverse_undoes_its_matrix(isa, seed, n, dtype):
    assert_inverts(n, dtype, seed)


def test_so_does_one_that_takes_larger_blocks(isa):
    assert_inverts(1531, np.float32, 0)


def test_a_matrix_that_is_not_positive_definite_is_refused():
    with pytest.raises(ValueError, match="positive definite"):
        _native.core.invert_step(np.ones((3, 3)), 0)


@given(seeds, st.integers(1, 130), st.integers(1, 900), st.integers(1, 70), st.sampled_from([0.3, 1, 40]))
def test_implicit_rows_fall_to_the_weighted_ridge_solution(isa, seed, n_rows, n_fixed, k, confidence):
    core, rng = _native.core, np.random.default_rng(seed)
    weights = np.log2(1 + reference.play_counts(n_rows, n_fixed, seed))
    weights[rng.integers(n_rows)] = 0
    # A common direction dominates, as popularity does.
    fixed = (rng.normal(0, 0.2, (n_fixed, k)) + rng.random((n_fixed, 1))).astype(np.float32)
    gram, exact = core.factor_gram(fixed), fixed.astype(float)
    assert_allclose(gram, exact.T @ exact, rtol=1e-12, atol=1e-12)

    solved, losses = rng.normal(size=(n_rows, k)).astype(np.float32), []
    for steps in 0, 1, 2, 8 * k:
        core.implicit_rows(*as_lists(weights), fixed, gram, 2.0, confidence, steps, solved)
        losses.append(reference.implicit_loss(weights, solved.astype(float), exact, 2.0, confidence))
    assert (np.diff(losses) <= 1e-6 * losses[0]).all()
    assert_allclose(solved, reference.implicit_rows(weights, exact, 2.0, confidence), atol=1e-3)


@given(seeds, st.integers(0, 50), st.integers(1, 200), st.integers(1, 30), st.booleans())
def test_the_top_of_a_table_equals_a_full_sort(isa, seed, n_queries, n_items, n, by_columns):
    rng = np.random.default_rng(seed)
    table, scales, biases = (
        rng.integers(-3, 4, shape).astype(np.float32) for shape in [(n_queries, n_items), n_items, n_items]
    )
    seen = rng.random(table.shape) < rng.random((n_queries, 1))
    candidates = rng.permutation(n_items).astype(np.int32)[: rng.integers(2 * n_items)]
    stored = table.T.copy() if by_columns else table
    found = _native.core.top_n_given(stored, by_columns, scales, biases, *as_lists(seen)[:3], candidates, n)
    assert_array_equal(found, top_n(np.where(seen, -np.inf, table * scales + biases)[:, candidates], n))


@given(seeds, st.sampled_from([1, 7, 8, 100]), st.integers(1, 150), st.integers(1, 40))
def test_cosines_do_not_depend_on_the_items_lengths(isa, seed, n_queries, n_items, k):
    rng = np.random.default_rng(seed)
    queries, p = rng.normal(size=(n_queries, k)).astype(np.float32), rng.normal(size=(n_items, k))
    stretched = (p * 10.0 ** rng.integers(-30, 30, (n_items, 1))).astype(np.float32)
    nothing, items = as_lists(np.zeros((n_queries, 1)))[:3], np.arange(n_items, dtype=np.int32)
    found = _native.core.top_n(queries, *nothing, stretched, None, items, 5)[1]
    assert_allclose(found, top_n(queries @ p.T / np.linalg.norm(p, axis=1), 5)[1], atol=1e-5)


@given(seeds, st.integers(0, 30), st.integers(0, 40), st.integers(1, 120), precisions)
def test_a_row_of_a_product_has_the_same_bits_alone_and_in_a_batch(isa, seed, n_rows, depth, width, dtype):
    core, rng = _native.core, np.random.default_rng(seed)
    left = (rng.normal(size=(n_rows, depth)) * (rng.random((n_rows, depth)) < 0.7)).astype(dtype)
    right = (rng.normal(size=(depth, width)) * (rng.random((depth, width)) < 0.5)).astype(np.float32)
    found = core.multiply_matrices(left, right.astype(dtype))
    assert_allclose(found, left @ right, atol=1e3 * np.finfo(dtype).eps)
    assert_array_equal(core.multiply_dense(*as_lists(right.T), left.T.copy()).T, found)
    for row, wanted in zip(left[:2], found, strict=False):
        assert_array_equal(core.multiply_matrices(row[None], right.astype(dtype))[0], wanted)
        assert_array_equal(core.combine_rows(*as_lists(right), row, width)[0], wanted)


def test_threads_share_the_columns_of_one_long_product(isa, on_threads):
    X, weights = reference.play_counts(1500, 900) + np.eye(1500, 900, 5), np.sin(np.arange(1500))
    rows = as_lists(X + (np.random.default_rng(0).random(X.shape) < 0.5))
    expected = _native.core.multiply_dense(*rows.transposed(900), weights[:, None]).T
    assert_array_equal(on_threads(lambda: _native.core.combine_rows(*rows, weights, 900)), [expected] * 3)


def test_long_lists_are_solved_alike_in_bands_of_fixed_rows(isa):
    core, rng = _native.core, np.random.default_rng(0)
    fixed = rng.standard_normal((132_000, 64), np.float32)
    lists = as_lists(rng.random((40, len(fixed))) < rng.random((40, 1)) ** 4 / 20)
    gram, found, expected = (
        core.factor_gram(fixed),
        np.zeros((40, 64), np.float32),
        np.zeros((40, 64), np.float32),
    )
    core.implicit_rows(*lists, fixed, gram, 2.0, 50, 3, found)
    used, codes = np.unique(lists.others, return_inverse=True)
    core.implicit_rows(
        *lists._replace(others=codes.astype(np.int32)), fixed[used], gram, 2.0, 50, 3, expected
    )
    assert len(used) * 64 < 2**23 < fixed.size
    assert_allclose(found, expected, atol=1e-5)


@given(seeds, st.integers(1, 40), st.integers(1, 40))
def test_the_spectral_norm_is_near_the_largest_singular_value(isa, seed, n_rows, n_columns):
    X = np.sign(reference.play_counts(n_rows, n_columns, seed))
    assert 0.85 < _native.core.spectral_norm(*as_lists(X), *as_lists(X.T)) / np.linalg.norm(X, 2) < 1 + 1e-9
