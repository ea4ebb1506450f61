"""Labels that were typed in two ways, and numbers that came as text."""

import numpy as np
import pytest

from fastls._inputs._text import refuse_numbers_as_text, refuse_typed_twice


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ("b", " b ", "spaces"),
        ("b", "b\xa0", "spaces"),
        ("b", "\ufeffb", "spaces"),
        ("New York", "New  York", "spaces"),
        ("caf\xe9", "cafe\u0301", "accent"),
        (7, "7", "type"),
    ],
)
@pytest.mark.parametrize("case", [True, False])
def test_both_spellings_are_named(first, second, cause, case):
    with pytest.raises(ValueError, match=cause) as error:
        refuse_typed_twice(np.array(["a", first, "z", second], dtype=object), "g", case=case)
    assert f"{first!r} and {second!r}" in str(error.value)


def test_letter_case_tells_ids_apart_but_not_levels():
    refuse_typed_twice(["ab", "Ab", "a b", ""], "id", case=False)
    with pytest.raises(ValueError, match="'ab' and 'Ab', which differ only in letter case"):
        refuse_typed_twice(["ab", "Ab"], "g")
    with pytest.raises(ValueError, match="blank"):
        refuse_typed_twice(["a", " "], "g")


@pytest.mark.parametrize(
    ("labels", "row"),
    [
        (["1.5", "2.25", "#DIV/0!", "4"], 2),
        (["1", "2", "3", "-"], 3),
        ([1.5, 2, "n.a.", 4], 2),
        (["1", "2,5", "3,25"], 1),
        (["12", "1,200", "1 300", "1'400"], 1),
        (["12 kg", "13kg", "14.5 KG"], 0),
        (["$1,200.50", "$13", "($7)"], 0),
        (["1.200,50 \u20ac", "3 \u20ac", "4 \u20ac"], 0),
        (["5%", "6.5 %", "7%"], 0),
        (["1.5", "2.5", "3"], 0),
        ([f"{k} {unit}" for k in range(4) for unit in ("kg", "g", "lb")], 1),
    ],
)
def test_numbers_as_text_name_a_cell(labels, row):
    with pytest.raises(ValueError, match=f"at row {row + 1}") as error:
        refuse_numbers_as_text(labels, np.arange(-1, len(labels)), "x", "write C(x)")
    assert repr(labels[row]) in str(error.value)


@pytest.mark.parametrize(
    "labels",
    [
        ["01002", "10115", "7"],
        ["1st", "2nd", "3rd", "4th", "5th", "6th", "7th"],
        ["18-24", "25-34", "65+"],
        ["2020Q1", "2020Q2", "2021Q1"],
        ["2020-01-05", "05.01.2020", "12:30"],
        ["4", "f", "r"],
        ["36 months", "60 months"],
        ["A1", "A2", "B1"],
    ],
)
def test_levels_with_digits_pass(labels):
    refuse_numbers_as_text(labels, np.arange(len(labels)), "x", "write C(x)")
