import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastls.linear.results._fit_keys import as_groups

FRAMES = [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch]
LEVELS = ["low", "mid", "high"]
GRADES = ["high", "low", "mid", "low"]


def rows_of(keys):
    return list(zip(*(column[keys.codes].tolist() for column in keys.columns), strict=True))


@pytest.mark.parametrize("frame", FRAMES)
@given(
    st.lists(
        st.tuples(st.sampled_from(["", "a", "é", "B", "b" * 20]), st.integers(-2, 2), st.dates()), min_size=1
    ),
    st.integers(1, 3),
)
def test_the_groups_of_a_frame_are_its_distinct_rows_in_rising_order(frame, rows, width):
    rows = [row[:width] for row in rows]
    columns = {name: list(column) for name, column in zip("abc", zip(*rows, strict=True), strict=False)}
    keys = as_groups(frame(columns), len(rows))
    assert (keys.names, keys.codes.dtype, rows_of(keys)) == (tuple(columns), np.int32, rows)
    assert keys.codes.tolist() == [sorted(set(rows)).index(row) for row in rows]


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(GRADES, ["none", *LEVELS], ordered=True),
        pd.Series(GRADES, dtype=pd.CategoricalDtype(LEVELS, ordered=True)),
        pl.Series(GRADES, dtype=pl.Enum(["none", *LEVELS])),
        pa.DictionaryArray.from_arrays([2, 0, 1, 0], LEVELS, ordered=True),
    ],
)
def test_ordered_categories_keep_their_order(column):
    keys = as_groups(column, 4)
    assert (keys.columns[0].tolist(), keys.codes.tolist()) == (LEVELS, [2, 0, 1, 0])


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(GRADES, LEVELS),
        pl.Series(GRADES, dtype=pl.Categorical),
        pa.DictionaryArray.from_arrays([0, 1, 2, 3], GRADES),
        pa.chunked_array([pa.array(part).dictionary_encode() for part in (GRADES[:2], GRADES[2:])]),
        pa.chunked_array([GRADES[:1], GRADES[1:]], pa.large_string()),
        pa.array(GRADES, pa.string_view()),
    ],
)
def test_other_categories_and_text_rise(column):
    keys = as_groups(column, 4)
    assert (keys.columns[0].tolist(), keys.codes.tolist()) == (sorted(LEVELS), [0, 1, 2, 1])


def test_keys_that_cannot_be_compared_come_as_they_appear():
    assert as_groups(["b", 1, "b", "a"], 4).columns[0].tolist() == ["b", 1, "a"]


@pytest.mark.parametrize("form", [pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize("step", ["30min", "1ns"])
def test_times_are_told_apart_across_a_change_of_the_clocks(form, step):
    times = pd.date_range("2023-10-29", periods=6, freq=step, tz="UTC", unit="ns").tz_convert("Europe/Paris")
    keys = as_groups(form(pd.Series(times[::-1])), 6)
    assert keys.codes.tolist() == [5, 4, 3, 2, 1, 0]
    assert [key.utcoffset() for key in keys.columns[0]] == [time.utcoffset() for time in times]


@pytest.mark.parametrize("gap", [None, float("nan"), pd.NA, pd.NaT, (1, None)])
def test_a_gap_inside_a_tuple_is_a_missing_key(gap):
    with pytest.raises(ValueError, match=r"groups has a missing id .* at row 1"):
        as_groups([("a", 1), ("a", gap), ("a", 1)], 3)


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("column", [["x", None], [0.5, np.nan], [datetime.date.max, None]])
def test_a_gap_in_a_frame_is_named(frame, column):
    with pytest.raises(ValueError, match=r"column 'b' of groups has a missing id .* at row 1"):
        as_groups(frame({"a": [1, 2], "b": column}), 2)


@pytest.mark.parametrize(
    ("keys", "error", "message"),
    [
        (pd.DataFrame(index=[0, 1]), ValueError, "no columns"),
        (pl.LazyFrame({"a": [1, 2]}), TypeError, "collect it first"),
        (pl.DataFrame({"a": ["x"], "b": [1]}), ValueError, "X has 2 rows but .*groups has 1"),
        (pa.DictionaryArray.from_arrays([0, 1], ["x", None]), ValueError, "missing id .* at row 1"),
    ],
)
def test_bad_keys_are_refused(keys, error, message):
    with pytest.raises(error, match=message):
        as_groups(keys, 2)
