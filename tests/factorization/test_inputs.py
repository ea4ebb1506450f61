import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

from fastls import MatrixFactorization, Recommender


def frame(X):
    return pd.DataFrame(X, columns=["user", "item"])


FORMS = {
    "list": lambda X: X.tolist(),
    "zip": lambda X: zip(*X.T, strict=True),
    "text": lambda X: np.char.add("id", X.astype(str)),
    "large": lambda X: X.astype(np.uint64) * np.uint64(2**57) + np.uint64(1),
    "negative": lambda X: -X,
    "beyond 64 bits": lambda X: X.astype(object) * 2**70,
    "floats": lambda X: X.astype(float),
    "bytes wide": lambda X: np.asfortranarray(X.astype(np.uint8)),
    "big-endian": lambda X: X.astype(">i4"),
    "dates": lambda X: X.astype("M8[ns]"),
    "mixed": lambda X: [(int(user), f"film {item}") for user, item in X],
    "tuples": lambda X: [(("shop", int(user)), (int(item), 0)) for user, item in X],
    "pandas": frame,
    "nullable": lambda X: frame(X).astype("Int64"),
    "categorical": lambda X: frame(X).astype(str).astype("category"),
    "polars": lambda X: pl.DataFrame(X, orient="row").cast({"column_1": pl.String}),
    "polars categorical": lambda X: pl.DataFrame(X, orient="row").cast(pl.String).cast(pl.Categorical),
    "arrow": lambda X: pa.table({"user": X[:, 0], "item": X[:, 1].astype(str)}),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_ids_gives_the_same_model(quick, model, ratings, form):
    X, y, X_test, _ = ratings
    other = quick().fit(form(X), y)
    np.testing.assert_array_equal(other.predict(form(X_test)), model.predict(X_test))
    rows = [model.item_ids_.tolist().index(item) for item in model.recommend(model.user_ids_[3])[0]]
    found = other.recommend(other.user_ids_[3])[0]
    np.testing.assert_array_equal(found, other.item_ids_[rows], strict=True)

    # A new user and a new item.
    batch = np.array([[125, 3], [125, 90], [4, 90]])
    for each, pairs in (model, batch), (other, form(batch)):
        each.partial_fit(pairs, [5, 1, 2])
    np.testing.assert_array_equal(other.predict(form(batch)), model.predict(batch))
    assert other.item_ids_.dtype == found.dtype


@pytest.mark.parametrize(
    "form",
    [list, pd.Series, pl.Series, np.uint8, np.float16, lambda y: y[:, None], lambda y: pd.array(y, "Int8")],
)
def test_every_form_of_ratings_gives_the_same_model(quick, ratings, form):
    X, y = ratings[0], (25 * ratings[1]).clip(0, 127).round()
    np.testing.assert_array_equal(quick().fit(X, form(y)).predict(X), quick().fit(X, y).predict(X))


@pytest.mark.parametrize("layout", ["coo", "csr", "csc"])
def test_a_sparse_matrix_is_its_stored_entries(quick, ratings, layout):
    X, y = ratings[0], ratings[1].round() - 3
    matrix = scipy.sparse.coo_array((y, tuple(X.T)), shape=(500, 500)).asformat(layout)
    entries = matrix.tocoo()
    assert np.count_nonzero(entries.data == 0) > 1000
    sparse, listed = quick().fit(matrix), quick().fit(np.c_[entries.row, entries.col], entries.data)
    np.testing.assert_array_equal(sparse.predict(ratings[2]), listed.predict(ratings[2]))
    np.testing.assert_array_equal(sparse.recommend(range(120)), listed.recommend(range(120)))
    assert sparse.item_ids_.tolist() == list(range(80))


@pytest.mark.parametrize(
    ("fitted", "asked"), [(int, str), (str, int), (str, float), (float, str), (str, lambda n: b"%d" % n)]
)
def test_a_type_mismatch_is_refused(quick, fitted, asked):
    model = quick().fit([(fitted(n), fitted(n % 3)) for n in range(9)], range(9))
    calls = [
        lambda: model.predict([(asked(7), fitted(1))]),
        lambda: model.predict([(fitted(7), asked(1))]),
        lambda: model.recommend(asked(7)),
        lambda: model.recommend(fitted(7), items=[asked(1)]),
        lambda: model.recommend(fitted(7), exclude=[asked(1)]),
        lambda: model.partial_fit([(asked(7), fitted(1))], [3]),
    ]
    for call in calls:
        with pytest.raises(ValueError, match=f"{type(asked(7)).__name__}.*{fitted.__name__}.*one type"):
            call()
    assert len(model.user_ids_) == 9


def test_unknown_ids_get_the_mean_and_the_known_bias(quick, model, ratings):
    X, y = ratings[:2]
    pairs = [(X[0, 0], 999), (999, X[0, 1]), (999, 999)]
    expected = y.mean() + np.array([model.user_biases_[0], model.item_biases_[0], 0])
    np.testing.assert_allclose(model.predict(pairs), expected)
    np.testing.assert_allclose(quick(biases=False).fit(X, y).predict(pairs), y.mean())


def test_swapped_columns_are_refused(quick, ratings):
    X, y = frame(ratings[0]), ratings[1]
    model = quick().fit(X, y)
    for call in model.predict, lambda X: model.partial_fit(X, y):
        with pytest.raises(ValueError, match="item stands where user was"):
            call(X[["item", "user"]])


PAIRS = [(1, 1), (2, 1)]


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([(1, 1), (None, 1)], [1, 2], "user column of X has a missing id .* row 1"),
        (frame([(1, "a"), (1, None)]), [1, 2], "item column of X has a missing id .* row 1"),
        (np.ma.array(PAIRS, mask=[[0, 0], [0, 1]]), [1, 2], "missing id .* row 1"),
        (PAIRS, [1, None], "y contains a missing value .* row 1"),
        (PAIRS, [1, np.inf], "y contains infinity at row 1"),
        (PAIRS, [1, 1e200], r"y has 1e\+200 at row 1"),
        (PAIRS, ["1", "2"], "y holds text"),
        (PAIRS, [1], "X has 2 rows but y has 1"),
        (PAIRS, PAIRS, "one rating for each row"),
        (PAIRS, None, "y is None"),
        ([1, 2], [1, 2], "two columns"),
        (["ab", "cd"], [1, 2], "two columns"),
        (pd.DataFrame(np.eye(3)), [1, 2, 3], "two columns.* it has 3"),
        (None, [1], "not NoneType"),
        (scipy.sparse.csr_array([[0, np.nan]]), None, "nan at row 0, column 1"),
        (scipy.sparse.csr_array(np.eye(2)), [1, 2], "y must be None"),
    ],
)
def test_bad_input_is_named(method, X, y, message):
    model = MatrixFactorization(0).fit(PAIRS, [1, 2])
    with pytest.raises((TypeError, ValueError), match=message):
        getattr(model, method)(X, y)
    assert model.user_ids_.tolist() == [1, 2]


@pytest.mark.parametrize("model", [MatrixFactorization(), Recommender()], ids=str)
@pytest.mark.parametrize(("X", "y"), [([], []), (scipy.sparse.csr_array((2, 2)), None)])
def test_a_fit_needs_a_pair(model, X, y):
    with pytest.raises(ValueError, match="X is empty"):
        model.fit(X, y)


def test_nothing_asked_gives_nothing(model):
    assert model.predict([]).shape == (0,)
    assert model.recommend([], 3)[0].shape == model.similar_items([], 3)[1].shape == (0, 3)
