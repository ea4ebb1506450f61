import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastls._inputs.keys._ids import encode_ids

NUMBERS = [30, 10, 30, 20, 10]
WORDS = ["c", "a", "c", "b", "a"]
DAYS = [datetime.date(2020, 1, n) for n in NUMBERS]
CODES = [0, 1, 0, 2, 1]


@given(st.data(), st.sampled_from(["i1", "u1", "i2", ">i4", "u4", "i8", "u8"]), st.sampled_from([1, -1, 3]))
def test_integers_are_numbered_by_first_appearance(isa, data, dtype, step):
    limits = np.iinfo(dtype)
    values = data.draw(st.lists(st.integers(limits.min, limits.max) | st.integers(0, 5)))
    column = np.array(values, dtype)[::step]
    keys, codes = encode_ids(column, "ids")
    assert keys.tolist() == list(dict.fromkeys(column.tolist()))
    assert keys[codes].tolist() == column.tolist()


@pytest.mark.parametrize("spacing", [1, 2**40])
def test_many_ids(isa, spacing):
    column = np.random.default_rng(0).integers(-5000, 5000, 30_000) * spacing
    keys, codes = encode_ids(column, "ids")
    np.testing.assert_array_equal(codes, pd.factorize(column)[0])
    np.testing.assert_array_equal(keys[codes], column)


@pytest.mark.parametrize("values", [NUMBERS, WORDS, DAYS, [n / 4 for n in NUMBERS]])
@pytest.mark.parametrize(
    "form",
    [
        list,
        iter,
        np.array,
        pd.Series,
        pd.Index,
        pd.Categorical,
        pd.array,
        lambda values: pd.Series(values, dtype="category"),
        pl.Series,
        pa.array,
        lambda values: pa.array(values).dictionary_encode(),
    ],
)
def test_every_container_gives_the_same_codes(values, form):
    keys, codes = encode_ids(form(values), "ids")
    assert codes.dtype == np.int32
    assert codes.tolist() == CODES
    assert keys[codes].tolist() == values


@pytest.mark.parametrize(
    "values",
    [[7, "7", 7, (7, 8), "7"], [2**70, -1, 2**70, 2**63, -1], [2**53 + 1, 0.5, 2**53 + 1, 2**53, 0.5]],
)
def test_lists_are_not_coerced(values):
    keys, codes = encode_ids(values, "ids")
    assert codes.tolist() == CODES
    assert keys[codes].tolist() == values


def test_the_two_zeros_are_one_id():
    assert encode_ids(np.array([0.0, 1.0, -0.0]), "ids").codes.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    "column",
    [
        [1, 1, None],
        ["a", "a", float("nan")],
        ["a", "a", pd.NA],
        np.array([1, 1, np.nan]),
        np.array([1, 1, "NaT"], "M8[s]"),
        np.ma.array([1, 1, 1], mask=[0, 0, 1]),
        pd.Series([1, 1, None], dtype="Int64"),
        pd.Series(["a", "a", None]),
        pd.Categorical(["a", "a", None]),
        pl.Series([1, 1, None]),
        pa.array(["a", "a", None]),
    ],
)
def test_a_missing_id_is_named(column):
    with pytest.raises(ValueError, match=r"groups has a missing id .* at row 2"):
        encode_ids(column, "groups")


@pytest.mark.parametrize(
    ("column", "message"),
    [([1, [2]], "row 1: an id must be hashable"), ("ab", "not str"), (np.eye(2), r"shape is \(2, 2\)")],
)
def test_what_is_no_column_of_ids_is_refused(column, message):
    with pytest.raises((TypeError, ValueError), match=message):
        encode_ids(column, "ids")
