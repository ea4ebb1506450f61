"""One regression for each group of rows, or for each window."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs import Table, as_count, as_flag, as_number, as_table, as_targets, as_weights, check_finite
from fastls._inputs._ids import object_array
from fastls._inputs._keys import encode_keys
from fastls.linear.results._fits import Fits

# Past this, one fit of deficient rank takes many seconds, during which Ctrl-C goes unheard.
_MOST_FEATURES = 1024


def grouped(
    X: Any,
    y: Any,
    groups: Any,
    *,
    alpha: float = 0,
    fit_intercept: bool = False,
    sample_weight: Any = None,
    missing: str = "raise",
) -> Fits:
    """Fit each group of rows on its own, with the accuracy and the rank of `lstsq`.

    Parameters
    ----------
    X, y, fit_intercept, sample_weight
        As for `lstsq`, with at most 1024 features.
    groups : array, series or list of shape (rows,)
        Each row's key, of any hashable kind: tuples combine several keys. The rows may come in any order.
    alpha : float, default 0
        The ridge penalty of every fit.
    missing : {"raise", "drop"}, default "raise"
        With "drop", a row with a NaN in X, y or its weight does not count.

    Returns
    -------
    Fits
        One fit for each key of ``.groups``. The keys rise or, if they cannot be compared, come in order of
        first appearance. A group in which no row counts is NaN.

    Examples
    --------
    >>> import fastls
    >>> fits = fastls.grouped([1, 1, 2, 2], [5, 2, 10, 4], ["b", "a", "b", "a"])
    >>> fits.groups.tolist(), fits.coef.tolist()
    (['a', 'b'], [[2.0], [5.0]])
    """
    job = _Job(X, y, alpha, fit_intercept, sample_weight, missing)
    keys = encode_keys(groups, "groups", job.x.n_rows)
    labels = keys.columns[0] if len(keys.columns) == 1 else object_array(zip(*keys.columns, strict=True))
    return job.run(_native.core.fit_groups, keys.codes, keys.n_groups, groups=labels)


def rolling(
    X: Any,
    y: Any,
    window: int | None,
    *,
    alpha: float = 0,
    min_rows: int | None = None,
    fit_intercept: bool = False,
    sample_weight: Any = None,
    missing: str = "raise",
) -> Fits:
    """Fit the window that ends at each row, with the accuracy and the rank of `lstsq`.

    The time does not depend on the window's length, and a row outside a window has no effect on its fit.

    Parameters
    ----------
    X, y, fit_intercept, sample_weight
        As for `lstsq`, with at most 1024 features.
    window : int or None
        Fit i takes this many rows, up to and including row i. With None it takes all rows up to there.
    alpha : float, default 0
        The ridge penalty of every fit.
    min_rows : int, optional
        A window in which fewer rows count is NaN. The default is `window` or, if that is None, the number
        of features plus one for an intercept. Rows of weight zero do not count.
    missing : {"raise", "drop"}, default "raise"
        With "drop", a row with a NaN in X, y or its weight keeps its place and does not count.

    Returns
    -------
    Fits
        One fit for each row.

    Examples
    --------
    >>> import fastls
    >>> fastls.rolling([0, 1, 2, 3], [0, 1, 4, 9], 2, fit_intercept=True).coef[:, 0]
    array([nan,  1.,  3.,  5.])
    """
    job = _Job(X, y, alpha, fit_intercept, sample_weight, missing)
    length = job.x.n_rows if window is None else as_count(window, "window")
    if min_rows is None:
        min_rows = job.x.n_columns + job.fit_intercept if window is None else length
    min_rows = as_count(min_rows, "min_rows")
    if window is not None and min_rows > length:
        raise ValueError(f"min_rows is {min_rows}, which a window of {length} rows can never hold")
    return job.run(_native.core.fit_windows, length, min_rows)


class _Job:
    """The checked arguments that both functions take."""

    def __init__(
        self, X: Any, y: Any, alpha: Any, fit_intercept: Any, sample_weight: Any, missing: Any
    ) -> None:
        if not isinstance(missing, str) or missing not in ("raise", "drop"):
            raise ValueError(f"missing must be 'raise' or 'drop', not {missing!r:.60}")
        self.drop = missing == "drop"
        self.alpha = as_number(alpha, "alpha")
        self.fit_intercept = as_flag(fit_intercept, "fit_intercept")
        self.x = as_table(X, "X")
        if self.x.n_columns > _MOST_FEATURES:
            raise ValueError(
                f"X has {self.x.n_columns} features, and many fits at once take at most {_MOST_FEATURES}: "
                "call lstsq or ridge for each"
            )
        self.y = as_targets(y, self.x.n_rows)
        one_weight = isinstance(sample_weight, Real | None) or getattr(sample_weight, "ndim", 1) == 0
        if self.drop and not one_weight:
            sample_weight = _nan_as_zero(as_table(sample_weight, "sample_weight")).to_numpy()
        self.weights = as_weights(sample_weight, self.x.n_rows)

    def run(
        self,
        kernel: Callable[..., dict[str, NDArray[Any]]],
        *arguments: Any,
        groups: NDArray[Any] | None = None,
    ) -> Fits:
        x, y = self.x, self.y
        try:
            found = kernel(
                x.data, y.data, self.weights, self.alpha, self.fit_intercept, self.drop, *arguments
            )
        except _native.core.NotFinite:
            check_finite(*(map(_nan_as_zero, (x, y)) if self.drop else (x, y)))
            raise
        return Fits(
            found.pop("coef"),
            found.pop("intercept"),
            found.pop("rss"),
            flat=y.flat,
            n_rows=found.pop("n_rows"),
            alpha=self.alpha,
            fit_intercept=self.fit_intercept,
            known=found,
            groups=groups,
            feature_names=x.names,
            target_names=y.names,
        )


def _nan_as_zero(table: Table) -> Table:
    def clean(values: NDArray[Any]) -> NDArray[Any]:
        return np.where(np.isnan(values), 0, values)

    data = table.data
    if table.sparse:
        data = (*data[:2], clean(data[2]), data[3])
    else:
        data = list(map(clean, data)) if type(data) is list else clean(data)
    shape = (table.n_rows,) if table.flat else (table.n_rows, table.n_columns)
    return Table(table.argument, data, shape, table.names)
