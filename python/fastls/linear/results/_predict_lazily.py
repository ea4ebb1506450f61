"""Fitted values of a Dask collection."""

from typing import Any

import dask
import dask.array
import numpy as np

from fastls._inputs import Doubles, Header, as_table
from fastls._inputs._features import fitted_table
from fastls.linear.data._chunks import Blocks
from fastls.linear.results._predict import estimated_values


def predict_lazily(
    X: Any, coef: Doubles, intercept: Any, header: Header, owner: str, means: Doubles | None = None
) -> Any:
    """The fitted values as a Dask array with the row chunks of X."""
    x = Blocks(X, "X")
    fitted_table(_no_rows(X), header, owner)
    lengths = np.diff(x.bounds()).tolist() if x.measured else [np.nan] * len(x.blocks)
    model = dask.delayed((coef.copy(), np.copy(intercept), vars(header), owner, means), traverse=False)
    return dask.array.concatenate(
        [
            dask.array.from_delayed(dask.delayed(_predict)(block, model), (length, *coef.shape[1:]), float)
            for block, length in zip(x.blocks, lengths, strict=True)
        ]
    )


def _no_rows(X: Any) -> Any:
    if hasattr(X, "chunks"):
        return np.empty((0, *X.shape[1:]))
    from dask.dataframe.utils import make_meta

    return make_meta(X)


def _predict(X: Any, model: tuple[Doubles, Doubles, dict[str, Any], str, Doubles | None]) -> Doubles:
    coef, intercept, header, owner, means = model
    x = as_table(X, "X", allow_empty=True, categorical=header["levels"])
    return estimated_values(x, coef, intercept, Header(**header), owner, means)
