import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats

from fastls.tune import meta_features

X = np.random.default_rng(0).gamma([1, 2, 9], size=(60, 3))
Y = np.repeat([0, 1, 2], [30, 20, 10])


def test_values_equal_their_definitions():
    found, correlation = meta_features(X, Y), np.corrcoef(X.T)
    expected = {
        "log_rows_per_feature": np.log(20),
        "n_classes": 3,
        "class_entropy": stats.entropy([30, 20, 10], base=3),
        "smallest_class_share": 1 / 6,
        "log_skewness_max": np.log1p(np.abs(stats.skew(X))).max(),
        "log_kurtosis_mean": np.log(stats.kurtosis(X, fisher=False)).mean(),
        "correlation_mean": np.abs(correlation[np.triu_indices(3, 1)]).mean(),
        "first_component_share": np.linalg.eigvalsh(correlation)[-1] / 3,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    "form", [pd.DataFrame, pl.DataFrame, sparse.coo_matrix, np.ndarray.tolist, lambda X: X * 1e300]
)
def test_other_forms_give_the_same(form):
    assert meta_features(form(X), pd.Series(Y).map("class {}".format)) == pytest.approx(meta_features(X, Y))


@pytest.mark.parametrize("kind", [object, "string", "string[pyarrow]", "category"])
def test_text_missing_cells_and_a_regression_target(kind):
    text = pd.Series(list("wxyz"), dtype=kind)
    frame = pd.DataFrame({"a": pd.array([1, None, 0, 1], dtype="Int64"), "b": text, "c": 0.1})
    found = meta_features(frame, [0.5, 1.5, 2.5, 3.1])
    assert (found["non_numeric_share"], found["missing_share"]) == pytest.approx((1 / 3, 1 / 8))
    assert found["n_classes"] == 0
    for odd in found, meta_features(["some", "texts"]), meta_features([[np.nan]], [1]):
        assert list(odd) == list(meta_features(X, Y))
        assert np.isfinite(list(odd.values())).all()


def test_bad_shapes_are_named():
    with pytest.raises(ValueError, match="X must be a table"):
        meta_features(X[:0])
    with pytest.raises(ValueError, match="y must have one entry for each of X's 60 rows"):
        meta_features(X, Y[1:])
