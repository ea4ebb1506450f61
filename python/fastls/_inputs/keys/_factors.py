"""Key columns that may have gaps, each of which divides the rows by itself: clusters and absorbed effects."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs._rows import check_order
from fastls._inputs._table import index_of
from fastls._inputs.keys._ids import MissingId, as_tuples
from fastls._inputs.keys._keys import as_series, encode_keys, key_columns


class Factor(NamedTuple):
    """Row i has the level `labels[codes[i]]`, or a gap if its code is -1. The labels rise."""

    name: str
    labels: NDArray[Any]
    codes: NDArray[np.int32]

    @property
    def data(self) -> tuple[NDArray[np.int32], int]:
        """What a kernel takes."""
        return self.codes, len(self.labels)

    def take(self, rows: Any) -> "Factor":
        return self if rows is None else self._replace(codes=self.codes[rows])


def as_factors(keys: Any, argument: str, n_rows: int, gaps: bool, index: Any = None) -> list[Factor]:
    """From one column, or from a frame, dict, matrix or list of them. `index` is that of X."""
    if isinstance(keys, list) and keys and isinstance(keys[0], Factor):
        return keys
    named = key_columns(keys, argument)
    if isinstance(keys, Mapping):
        named = list(keys.items())
    elif isinstance(keys, np.ndarray) and keys.ndim == 2:
        named = [(None, column) for column in keys.T]
    elif isinstance(keys, (list, tuple)) and keys and _is_column(keys[0]):
        named = [(getattr(column, "name", None), column) for column in keys]
    elif isinstance(keys, str):
        raise TypeError(f"{argument} must be the key column itself, not its name: only ols takes names")
    named = named or [(getattr(keys, "name", None), keys)]
    factors = []
    for j, (name, column) in enumerate(named):
        name = str(name) if name not in (None, "") else f"{argument}{j}" if len(named) > 1 else argument
        check_order(index, index_of(column), argument)
        factors.append(
            as_factor(column, name, argument if len(named) == 1 else f"{name!r} of {argument}", n_rows, gaps)
        )
    return factors


def _is_column(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, (str, bytes, tuple))


def as_factor(column: Any, name: str, argument: str, n_rows: int, gaps: bool) -> Factor:
    """Unless `gaps`, a missing key is an error that names its row."""
    try:
        keys = encode_keys(column, argument, n_rows)
    except MissingId as error:
        if not gaps or len(error.rows) != n_rows:
            raise
        known = ~error.rows
        rest = as_factor(_filtered(column, known), name, argument, int(np.count_nonzero(known)), True)
        codes = np.full(n_rows, -1, np.int32)
        codes[known] = rest.codes
        return rest._replace(codes=codes)
    return Factor(name, keys.columns[0], keys.codes)


def _filtered(column: Any, known: NDArray[np.bool_]) -> Any:
    if (series := as_series(column)) is not None:
        return series[np.flatnonzero(known)].to_native()
    return column[known] if hasattr(column, "dtype") else list(compress(column, known))


def crossed_codes(factors: Sequence[Factor]) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """The first row of each combination of levels, and each row's combination."""
    firsts, codes = np.empty(0, np.int64), factors[0].codes
    for factor in factors[1:]:
        firsts, codes = _native.core.encode_integers(
            codes.astype(np.int64) * (len(factor.labels) + 1) + factor.codes + 1
        )
    return firsts, codes


def crossed(factors: Sequence[Factor]) -> Factor:
    """With a level for each combination that occurs."""
    if len(factors) == 1:
        return factors[0]
    firsts, codes = crossed_codes(factors)
    known = np.min([factor.codes[firsts] for factor in factors], axis=0, initial=0) >= 0
    labels = as_tuples(factor.labels[factor.codes[firsts[known]]] for factor in factors)
    places = np.where(known, known.cumsum() - 1, -1).astype(np.int32)
    return Factor(":".join(factor.name for factor in factors), labels, places[codes])
