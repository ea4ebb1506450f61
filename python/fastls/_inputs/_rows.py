"""The targets, weights and penalties that go with the rows of X."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls._inputs._scalars import as_number
from fastls._inputs._table import Table, as_table, check_finite


def check_order(rows: Any, other: Any, argument: str) -> None:
    """Raise if the pandas index `other` has the labels of X's `rows` in another order. Either may be None."""
    if rows is None or other is None or len(rows) != len(other) or rows.equals(other):
        return
    if rows.nlevels != other.nlevels or not _reordered(rows, other):
        return
    raise ValueError(
        f"X and {argument} have the same index labels in another order, and rows are matched by position: "
        f"pass {argument}.loc[X.index] to match them by label, or {argument}.to_numpy() if they are in step"
    )


def _reordered(a: Any, b: Any) -> bool:
    codes, labels = a.append(b).factorize(use_na_sentinel=False)
    ours, theirs = codes[: len(a)], codes[len(a) :]
    here, there = (np.bincount(each, minlength=len(labels)) for each in (ours, theirs))
    if np.array_equal(here, there):
        return not np.array_equal(ours, theirs)
    # Labels that were reset share numbers with any others by chance, and a lag reorders repeated ones.
    if max(here.max(), there.max()) > 1 or any(np.array_equal(each, np.arange(len(a))) for each in (a, b)):
        return False
    return not np.array_equal(ours[there[ours] > 0], theirs[here[theirs] > 0])


def _count(x: Table | int) -> int:
    return x.n_rows if isinstance(x, Table) else x


def aligned_table(value: Any, argument: str, x: Table | int) -> Table:
    """A dense table with a row for each row of `x`, which may be just their number."""
    table = as_table(value, argument, allow_empty=True)
    n_rows, index = (x.n_rows, x.index) if isinstance(x, Table) else (x, None)
    if table.n_rows != n_rows:
        raise ValueError(
            f"X has {n_rows} rows but {argument} has {table.n_rows}: inconsistent numbers of samples"
        )
    if index is not None:
        check_order(index, table.index, argument)
    if table.sparse:
        dense = table.to_numpy()
        return as_table(dense[:, 0] if table.flat else dense, argument, allow_empty=True)
    return table


def as_targets(y: Any, x: Table | int) -> Table:
    """One target or a column for each, never sparse."""
    if y is None:
        raise ValueError("a fit requires y to be passed, but the target y is None")
    return aligned_table(y, "y", x)


def has_row_weights(sample_weight: Any) -> bool:
    """Whether it is more than None or one number for all rows."""
    return not isinstance(sample_weight, Real | None) and getattr(sample_weight, "ndim", None) != 0


def as_weights(sample_weight: Any, x: Table | int, *, allow_all_zero: bool = False) -> NDArray[Any] | None:
    """One finite weight ≥ 0 for each row, of any real type and stride. A number stands for all rows."""
    if sample_weight is None:
        return None
    if not has_row_weights(sample_weight):
        sample_weight = np.broadcast_to(as_number(sample_weight, "sample_weight"), _count(x))
    table = aligned_table(sample_weight, "sample_weight", x)
    if table.n_columns != 1:
        raise ValueError(
            f"sample_weight must have one value for each row, but it has {table.n_columns} columns"
        )
    weights: NDArray[Any] = table.data[0] if type(table.data) is list else table.data.reshape(table.n_rows)
    lowest, highest = weights.min(initial=0), weights.max(initial=0)
    if not (lowest >= 0 and highest < np.inf):
        check_finite(table)
        row = int(np.argmax(weights < 0))
        raise ValueError(f"sample_weight must not be negative, but it is {weights[row]} at row {row}")
    if highest == 0 and not allow_all_zero:
        raise ValueError("sample_weight is zero for every row: at least one weight must be non-zero")
    return weights


def as_alpha(alpha: Any, n_targets: int | None = None) -> float | NDArray[np.float64]:
    """One penalty for all targets, or a copy of one for each."""
    if type(alpha) is float and 0 <= alpha < math.inf:
        return alpha
    if isinstance(alpha, str) or np.ndim(alpha) == 0:
        return as_number(alpha, "alpha")
    alphas = [as_number(value, "alpha") for value in np.ravel(alpha)]
    if not alphas or (n_targets is not None and len(alphas) not in (1, n_targets)):
        raise ValueError(
            f"alpha has {len(alphas)} values for {n_targets or 'the'} target(s): give one, or one for each"
        )
    return alphas[0] if len(alphas) == 1 else np.array(alphas)
