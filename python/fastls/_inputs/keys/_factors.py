"""Key columns as codes: levels, effects, clusters, groups, users and items."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls import _native
from fastls._inputs._rows import check_order
from fastls._inputs._table import index_of
from fastls._inputs._text import refuse_typed_twice
from fastls._inputs.keys._ids import as_tuples, encode
from fastls._inputs.keys._keys import as_series, key_columns
from fastls._inputs.keys._vocabulary import check_types


class Factor(NamedTuple):
    """Row i has the label `labels[codes[i]]`, or is missing if its code is -1. The labels are distinct."""

    name: str
    labels: NDArray[Any]
    codes: NDArray[np.int32]

    @property
    def data(self) -> tuple[NDArray[np.int32], int]:
        """What a kernel takes."""
        return self.codes, len(self.labels)

    def take(self, rows: Any) -> "Factor":
        return self if rows is None else self._replace(codes=self.codes[rows])

    def sorted(self, by: NDArray[Any] | None = None) -> "Factor":
        """The same rows, with the labels rising by themselves or `by` these values, if those compare."""
        values = self.labels if by is None else by
        try:
            if values.dtype == object:
                # Python compares text several times as fast as NumPy compares objects.
                order = np.array(sorted(range(len(values)), key=values.tolist().__getitem__), np.intp)
            else:
                order = np.argsort(values, kind="stable")
        except TypeError:
            return self
        # Labels that already rise, as they often do, need no pass over the rows.
        if (order[1:] > order[:-1]).all():
            return self
        places = np.append(np.argsort(order), -1).astype(np.int32)
        return Factor(self.name, self.labels[order], places.take(self.codes))


def as_ids(column: Any, argument: str, *, allow_missing: bool = False) -> Factor:
    """The labels come in order of first appearance. A missing id is an error that names its row."""
    labels, codes = encode(column, argument)
    if not allow_missing and codes.min(initial=0) < 0:
        raise ValueError(f"{argument} has a missing id (None, NaN, null or masked) at row {codes.argmin()}")
    check_types(labels, argument)
    return Factor(argument, labels, codes)


def check_spelling(factor: Factor, argument: str) -> Factor:
    """Refuse ids that differ only in spaces or in how accents are stored. Letter case tells ids apart."""
    refuse_typed_twice(factor.labels, argument, case=False)
    return factor


def as_factor(column: Any, name: str, argument: str, n_rows: int, allow_missing: bool) -> Factor:
    """The labels rise. Ordered categories keep their own order, and labels that cannot be compared theirs."""
    factor = as_ids(column, argument, allow_missing=allow_missing)._replace(name=name)
    if len(factor.codes) != n_rows:
        raise ValueError(
            f"X has {n_rows} rows but {argument} has {len(factor.codes)}: each row needs one key"
        )
    return factor.sorted(_category_ranks(column, factor.labels))


def _category_ranks(column: Any, labels: NDArray[Any]) -> NDArray[Any] | None:
    if getattr(getattr(column, "dtype", None), "ordered", False):
        return np.asarray(column.dtype.categories.get_indexer(labels))
    if (series := as_series(column)) is None:
        return None
    import narwhals.stable.v2 as nw

    if series.dtype not in (nw.Categorical, nw.Enum) or not nw.is_ordered_categorical(series):
        return None
    rank = {level: i for i, level in enumerate(series.cat.get_categories().to_list())}
    return np.array([rank[label] for label in labels.tolist()])


def as_factors(keys: Any, argument: str, n_rows: int, allow_missing: bool, index: Any = None) -> list[Factor]:
    """From one column of ids, or from a frame, dict, matrix or list of them. `index` is that of X."""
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
        what = argument if len(named) == 1 else f"{name!r} of {argument}"
        factors.append(check_spelling(as_factor(column, name, what, n_rows, allow_missing), what))
    return factors


def _is_column(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, (str, bytes, tuple))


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
