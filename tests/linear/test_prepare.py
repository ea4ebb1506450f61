"""Extra tables travel with their rows."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest

from fastls.linear.data._prepare import prepare

X = np.arange(12.0).reshape(6, 2)
Y = np.array([0, np.nan, 2, 3, 4, 5])
OFFSET = np.array([0, 10, 20, np.nan, 40, 50])


def offsets(sample):
    return sample.extras["offset"].to_numpy().ravel().tolist()


def test_a_missing_extra_drops_its_row_and_the_levels_that_only_it_has():
    levels = pd.DataFrame({"g": pd.Categorical(list("aabcab"))})
    sample = prepare(X, Y, missing="drop", extras={"offset": OFFSET, "instruments": levels})
    assert (offsets(sample), sample.dropped) == ([0, 20, 40, 50], 2)
    assert sample.extras["instruments"].names == ("g[a]", "g[b]")
    part = sample.take(np.array([1, 3]))
    assert (offsets(part), part.position(1)) == ([20, 50], 5)


def test_a_bad_extra_is_named():
    with pytest.raises(ValueError, match=r"offset contains a missing value .* at row 3"):
        prepare(X, X[:, 0], extras={"offset": OFFSET})
    with pytest.raises(ValueError, match="X has 6 rows but offset has 2"):
        prepare(X, X[:, 0], extras={"offset": [1, 2]})


@pytest.mark.parametrize("offset", [OFFSET, da.from_array(OFFSET, 4)])
def test_extras_are_cut_to_the_chunks(offset):
    chunks = prepare(da.from_array(X, (3, 2)), Y, missing="drop", extras={"offset": offset})
    assert chunks.reduce(offsets) == [0, 20, 40, 50]
