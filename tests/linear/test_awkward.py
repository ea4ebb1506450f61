"""Every route holds its promise on awkward, realistic tables."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from reference.routes import ROUTES


@pytest.mark.parametrize("name", ROUTES)
@given(seed=st.integers(0, 2**32))
def test_a_route_matches_the_precise_answer(isa, name, seed):
    found = list(ROUTES[name](np.random.default_rng(seed)))
    assume(found)
    assert [each for each in found if not each[1] <= each[2]] == []


def test_the_rss_of_a_close_subset_on_near_copies_keeps_its_digits(isa):
    errors = {name: error for name, error, _ in ROUTES["subsets"](np.random.default_rng(824))}
    assert errors["rss"] < 1e-9


@pytest.mark.parametrize(
    ("name", "seed"),
    [("rolling", 582), ("folds", 1087), ("wide", 1261)],
    ids=[
        "two entries of a null vector that cancel",
        "a held-out row far from the others",
        "a direction of light rows",
    ],
)
def test_a_rare_case_matches_the_precise_answer(isa, name, seed):
    found = list(ROUTES[name](np.random.default_rng(seed)))
    assert found and [each for each in found if not each[1] <= each[2]] == []
