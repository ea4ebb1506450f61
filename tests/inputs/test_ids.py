import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastls
from fastls._inputs.keys._factors import as_ids
from fastls._inputs.keys._ids import encode, object_array
from fastls._inputs.keys._vocabulary import Vocabulary

NUMBERS = [30, 10, 30, 20, 10]
WORDS = ["c", "a", "c", "b", "a"]
DAYS = [datetime.date(2020, 1, n) for n in NUMBERS]
CODES = [0, 1, 0, 2, 1]


@given(st.data(), st.sampled_from(["i1", "u1", "i2", ">i4", "u4", "i8", "u8"]), st.sampled_from([1, -1, 3]))
def test_integers_are_numbered_by_first_appearance(isa, data, dtype, step):
    limits = np.iinfo(dtype)
    values = data.draw(st.lists(st.integers(limits.min, limits.max) | st.integers(0, 5)))
    column = np.array(values, dtype)[::step]
    _, keys, codes = as_ids(column, "ids")
    assert keys.tolist() == list(dict.fromkeys(column.tolist()))
    assert keys[codes].tolist() == column.tolist()


@given(st.lists(st.none() | st.text("ab\0é", max_size=10), min_size=1), st.integers(0, 3), st.booleans())
def test_arrow_text_is_numbered_as_a_list_is(values, skipped, in_pandas):
    column = pa.chunked_array(
        [pa.array(["skipped"] * skipped + values[:9], pa.string())[skipped:], values[9:]][
            : 1 + (len(values) > 9)
        ],
        pa.string(),
    )
    found = as_ids(
        pd.Series(column, dtype="string[pyarrow]") if in_pandas else column, "ids", allow_missing=True
    )
    wanted = as_ids(values, "ids", allow_missing=True)
    assert (found.labels.tolist(), found.codes.tolist()) == (wanted.labels.tolist(), wanted.codes.tolist())


@given(st.lists(st.sampled_from([None, np.nan, "\ud800", b"a"]) | st.text("ab\0é", max_size=20)))
def test_an_array_of_objects_is_numbered_as_a_list_is(values):
    found, wanted = (encode(each, "ids") for each in (object_array(values)[::-1], values[::-1]))
    assert [each.tolist() for each in found] == [each.tolist() for each in wanted]


@pytest.mark.parametrize("spacing", [1, 2**40])
def test_many_ids(isa, spacing):
    column = np.random.default_rng(0).integers(-5000, 5000, 30_000) * spacing
    _, keys, codes = as_ids(column, "ids")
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
    _, keys, codes = as_ids(form(values), "ids")
    assert codes.dtype == np.int32
    assert codes.tolist() == CODES
    assert keys[codes].tolist() == values


@pytest.mark.parametrize(
    "values",
    [[7, "8", 7, (7, 8), "8"], [2**70, -1, 2**70, 2**63, -1], [2**53 + 1, 0.5, 2**53 + 1, 2**53, 0.5]],
)
def test_lists_are_not_coerced(values):
    _, keys, codes = as_ids(values, "ids")
    assert codes.tolist() == CODES
    assert keys[codes].tolist() == values


def test_the_two_zeros_are_one_id():
    assert as_ids(np.array([0.0, 1.0, -0.0]), "ids").codes.tolist() == [0, 1, 0]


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
        as_ids(column, "groups")


@pytest.mark.parametrize(
    ("column", "message"),
    [([1, [2]], "row 1: an id must be hashable"), ("ab", "not str"), (np.eye(2), r"shape is \(2, 2\)")],
)
def test_what_is_no_column_of_ids_is_refused(column, message):
    with pytest.raises((TypeError, ValueError), match=message):
        as_ids(column, "ids")


@pytest.mark.parametrize(
    "form", [list, pd.Series, pl.Series, pa.array, lambda values: pd.Series(values, dtype="category")]
)
@pytest.mark.parametrize("values", [NUMBERS, WORDS, DAYS])
def test_missing_ids_may_get_a_code_of_their_own(form, values):
    _, labels, codes = as_ids(form([None, *values, None]), "ids", allow_missing=True)
    assert (codes.tolist(), labels[codes[1:-1]].tolist()) == ([-1, *CODES, -1], values)


X, Y = np.arange(4.0), [1, 3, 2, 5]
USES = {
    "groups": lambda ids: fastls.grouped(X, Y, ids),
    "windows": lambda ids: fastls.rolling(X, Y, groups=pd.DataFrame({"firm": ids, "region": 1})),
    "effects": lambda ids: fastls.lstsq(X, Y, absorb=ids),
    "clusters": lambda ids: fastls.lstsq(X, Y, cluster=ids),
    "formula": lambda ids: fastls.ols("y ~ x | g", pd.DataFrame({"x": X, "y": Y, "g": ids})),
    "users": lambda ids: fastls.Recommender().fit(pd.DataFrame({"user": ids, "item": 1})),
    "items": lambda ids: fastls.MatrixFactorization(0).fit(pd.DataFrame({"user": 1, "item": ids}), Y),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ([7, "7"], "7.* and '7'"),
        (["007", 7.0], "'007'.* and 7.0"),
        ([b"a", "a"], "b'a'.* and 'a'"),
        ([(1, 7), (1, "7")], "7.* and '7'"),
        ([1e18, 1e18 + 1024], "too large for float64"),
    ],
)
def test_ids_that_may_not_be_what_they_seem_are_refused(use, ids, message):
    with pytest.raises(ValueError, match=message):
        use(pd.Series(2 * ids))


@pytest.mark.parametrize("use", sorted(USES.keys() - {"formula"}))
def test_spaces_around_an_id_are_refused_and_letter_case_is_not(use):
    with pytest.raises(ValueError, match=r"'b' and ' b '|' b ' and 'b'"):
        USES[use](pd.Series(2 * ["b", " b "]))
    USES[use](pd.Series(2 * ["b", "B"]))


@pytest.mark.parametrize(
    ("known", "asked"),
    [(46, "46"), (46, "999"), ("46", 46.0), ("a", 1), ("a", " a"), ("\xe9", "e\u0301"), ((1, 2), (1, "2"))],
)
def test_a_label_that_is_unknown_only_for_its_form_is_refused(known, asked):
    with pytest.raises(ValueError, match="is unknown, but the fit has"):
        Vocabulary(object_array([known]), "item").find(object_array([known, asked]))


@pytest.mark.parametrize(("known", "asked"), [(46, "guest"), ("7", "007"), ("a", "A"), (1, 2.5)])
def test_other_labels_are_just_unknown(known, asked):
    assert Vocabulary(object_array([known]), "item").find(object_array([asked, known])).tolist() == [-1, 0]


def test_equal_instants_match_in_any_type_unit_and_zone():
    day = pd.Timestamp("2020-01-02")
    forms = [day, day.date(), day.to_pydatetime(), day.tz_localize("UTC").tz_convert("Asia/Tokyo")]
    arrays = [*(object_array([each]) for each in forms), *(np.array([day], f"M8[{u}]") for u in ("D", "ns"))]
    for known in arrays:
        assert [Vocabulary(known, "day").find(asked)[0] for asked in arrays] == [0] * len(arrays)
