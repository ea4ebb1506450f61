"""Formula fits that release 0.2 pickled, with the predictions and residuals that it gave for rows 5 to 24."""

import pickle
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

STORED = pickle.loads((Path(__file__).parent / "formulas_of_0.2.pickle").read_bytes())
DATA = pd.DataFrame(STORED["columns"]).assign(day=lambda frame: pd.to_datetime(frame.year.astype(str)))


@pytest.mark.parametrize("case", STORED["fits"], ids=lambda case: case[0])
def test_it_predicts_as_it_did(case):
    _, stored, predicted, residuals = case
    fit = pickle.loads(stored)
    for each in fit, pickle.loads(pickle.dumps(fit)):
        assert_allclose(each.predict(DATA[5:25]), predicted, atol=1e-10)
        assert_allclose(each.residuals(DATA)[5:25], residuals, atol=1e-10)
