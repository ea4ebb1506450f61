"""Finds the key columns in what the caller passed."""

from typing import Any

import numpy as np


def key_columns(keys: Any, argument: str) -> list[tuple[Any, Any]] | None:
    """The name and the series of each column of a frame. None for anything else."""
    if isinstance(keys, (np.ndarray, list, tuple, range)):
        return None
    from fastls._inputs._frames import as_frame

    frame = as_frame(keys, argument)
    if frame is None or frame.flat:
        return None
    if not frame.columns:
        raise ValueError(f"{argument} is a frame with no columns")
    return list(zip(frame.labels, frame.columns, strict=True))


def as_series(column: Any) -> Any:
    """A polars or Arrow column as a narwhals series. None for anything else."""
    if isinstance(column, (np.ndarray, list, tuple, range)) or hasattr(column, "factorize"):
        return None
    import narwhals.stable.v2 as nw

    arrow = nw.dependencies.get_pyarrow()
    if arrow is not None and isinstance(column, arrow.Array):
        column = arrow.chunked_array([column])
    series = nw.from_native(column, pass_through=True, allow_series=True)
    return series if isinstance(series, nw.Series) else None
