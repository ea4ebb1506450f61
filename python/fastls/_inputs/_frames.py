"""The columns of pandas, polars and Arrow frames."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from fastls._inputs._arrays import real_array


def frame_columns(value: Any, argument: str) -> tuple[list[NDArray[Any]], list[Any], bool] | None:
    """The columns and labels of a frame or series, and whether it is a series. None for anything else."""
    if nw.dependencies.is_pandas_dataframe(value):
        # narwhals takes five times as long a column, and refuses repeated labels.
        columns = [
            _pandas_column(column, f"column {label!r} of {argument}") for label, column in value.items()
        ]
        return columns, list(value.columns), False
    if nw.dependencies.is_pandas_series(value):
        return [_pandas_column(value, argument)], [value.name], True
    if type(value).__name__ == "RecordBatch":
        value = nw.dependencies.get_pyarrow().Table.from_batches([value])
    frame = nw.from_native(value, pass_through=True, allow_series=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"{argument} is a lazy frame: collect it first")
    if isinstance(frame, nw.Series):
        return [_column(frame, argument)], [frame.name or None], True
    if isinstance(frame, nw.DataFrame):
        columns = [
            _column(column, f"column {column.name!r} of {argument}") for column in frame.iter_columns()
        ]
        return columns, frame.columns, False
    return None


def _not_numeric(what: str, dtype: object) -> ValueError:
    return ValueError(f"{what} has type {dtype}: convert or encode it as numbers, or leave it out")


def _pandas_column(column: Any, what: str) -> NDArray[Any]:
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind not in "mM":
        return real_array(column.to_numpy(), what)
    if dtype.kind in "biuf":
        # Nullable, Arrow-backed or sparse. A float type keeps its own precision.
        if column.hasnans:
            return real_array(column.to_numpy(dtype=np.float64, na_value=np.nan), what)
        return real_array(column.to_numpy(dtype=getattr(dtype, "numpy_dtype", None)), what)
    if "decimal" in str(dtype):
        return real_array(column.to_numpy(dtype=object), what)
    raise _not_numeric(what, dtype)


def _column(column: Any, what: str) -> NDArray[Any]:
    dtype = column.dtype
    if not (dtype.is_numeric() or dtype == nw.Boolean):
        raise _not_numeric(what, dtype)
    if not dtype.is_float() and (column.null_count() or dtype in (nw.Decimal, nw.Int128, nw.UInt128)):
        column = column.cast(nw.Float64)
    return real_array(column.to_numpy(), what)
