"""Item features as sparse rows: indicators of levels, words and tags, and shares of quantiles."""

import re
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from fastls._inputs import Doubles, is_sparse
from fastls._inputs._table import index_of
from fastls._inputs._text import as_typed
from fastls._inputs.keys._factors import as_ids, check_spelling
from fastls._inputs.keys._ids import as_values, encode
from fastls._inputs.keys._keys import as_series, key_columns
from fastls.factorization.serving._lists import Lists

# The commonest terms are used, since the regression on them takes 4 bytes for each pair.
_MOST_TERMS = 4096
# A number is split between the two nearest of this many quantiles, so its effect may be any broken line.
_KNOTS = 9
# The mean squared length of one column's part of a row, at most, so that a long text drowns no other column.
_MOST_WORDS = 4.0
_WORD = re.compile(r"\w+")

# A column's name, and a word, a level or the number of a knot.
Term = tuple[str, Hashable]


class Described(NamedTuple):
    """The caller's `item_features`: distinct ids, and for these rows a sparse matrix or named columns."""

    ids: NDArray[Any]
    columns: dict[str, Any]


def as_described(features: Any, id_name: str | None) -> Described:
    """The ids are the column or pandas index that is named as X's items, or else the first column."""
    if is_sparse(features) or (isinstance(features, np.ndarray) and features.ndim == 2):
        matrix = scipy.sparse.csr_array(features).astype(np.float64)
        if not np.isfinite(matrix.data).all():
            row = matrix.indptr.searchsorted(np.isfinite(matrix.data).argmin(), side="right") - 1
            raise ValueError(f"item_features has NaN or infinity at row {row}")
        return Described(np.arange(matrix.shape[0]), {"": matrix})
    if (named := key_columns(features, "item_features")) is None:
        raise TypeError(f"item_features must be a frame or a sparse matrix, not {type(features).__name__}")
    columns, index = {str(name): column for name, column in named}, index_of(features)
    if id_name not in columns and index is not None and index.name is not None:
        name, column = index.name, index
    else:
        name = id_name if id_name in columns else next(iter(columns))
        column = columns.pop(str(name))
    what = f"the id column {name!r} of item_features"
    _, ids, codes = check_spelling(as_ids(column, what), what)
    if len(ids) < len(codes):
        row = int(np.argmax(codes != np.arange(len(codes))))
        raise ValueError(
            f"{what} repeats {as_values(ids)[codes[row]]!r:.60} at row {row}: each item needs one row, "
            "with its id in the first column or in the one that is named as in X"
        )
    if not columns:
        raise ValueError("item_features has no column but the ids")
    return Described(ids, columns)


class Encoder(NamedTuple):
    """`knots` has each column's quantiles, or None. A last feature, past the `terms`, is the constant 1."""

    knots: dict[str, Doubles | None]
    terms: dict[Term, int]
    scales: Doubles

    @classmethod
    def of(cls, described: Described, taken: NDArray[np.bool_]) -> "Encoder":
        """With the terms that two items have, of which one at least is `taken` by some user."""
        knots = {name: _knots(column) for name, column in described.columns.items()}
        matrix, terms = _term_matrix(described, knots)
        counts, useful = (np.bincount(rows.indices, minlength=len(terms)) for rows in (matrix, matrix[taken]))
        chosen = np.flatnonzero((counts > 1) & (useful > 0))
        chosen = np.sort(chosen[np.argsort(-useful[chosen], kind="stable")[: _MOST_TERMS - 1]])
        names, columns = np.unique([terms[j][0] for j in chosen], return_inverse=True)
        squares = np.bincount(matrix.indices, matrix.data**2, len(terms))[chosen] / matrix.shape[0]
        lengths = np.bincount(columns, squares, len(names))[columns]
        # A matrix may be on any scale. Of a frame, only long texts are scaled down.
        scales = np.sqrt(_MOST_WORDS / (lengths if "" in knots else lengths.clip(_MOST_WORDS)))
        return cls(knots, {terms[j]: place for place, j in enumerate(chosen.tolist())}, scales)

    def rows(self, described: Described) -> Lists:
        if described.columns.keys() != self.knots.keys():
            raise ValueError(
                f"item_features has the columns {list(described.columns)}, but the fit had {list(self.knots)}"
            )
        matrix, terms = _term_matrix(described, self.knots)
        places = np.array([self.terms.get(term, -1) for term in terms], np.int32)[matrix.indices]
        lists = Lists.bounded(matrix.indptr.astype(np.int64), places, matrix.data).where(places >= 0)
        weights = lists.values * self.scales[lists.others]
        constants = Lists.singles(np.full(matrix.shape[0], len(self.scales), np.int32))
        return lists._replace(values=weights.astype(np.float32)).joined(constants)


def _encoded(column: Any) -> tuple[NDArray[Any], NDArray[np.int32]]:
    try:
        return encode(column, "item_features")
    except TypeError:  # Its cells are lists, as of tags.
        cells = (column if (series := as_series(column)) is None else series).to_list()
        return encode(
            [tuple(c) if isinstance(c, (list, set, np.ndarray)) else c for c in cells], "item_features"
        )


def _numbers(labels: NDArray[Any]) -> Doubles:
    kind = labels.dtype.kind
    return (labels.astype(f"{kind}8[s]") if kind in "mM" else labels).astype(np.float64)


def _knots(column: Any) -> Doubles | None:
    """None for a column of levels or text, which includes numbers of two values."""
    if is_sparse(column) or str(getattr(column, "dtype", getattr(column, "type", ""))).startswith(
        ("cat", "dict")
    ):
        return None
    labels, codes = _encoded(column)
    if labels.dtype.kind not in "iufmM" or len(labels) <= 2:
        return None
    values = _numbers(labels)[codes[codes >= 0]]
    knots = np.unique(np.quantile(values[np.isfinite(values)], np.linspace(0, 1, _KNOTS)))
    return knots if len(knots) > 1 else None


def _terms_of(label: Any) -> list[Hashable]:
    """Text gives its words, and itself as a whole. Zero and False give nothing."""
    if isinstance(label, tuple):
        return [as_typed(part) for part in label]
    if not isinstance(label, str):
        return [float(label) if isinstance(label, (int, float)) else str(label)] if label else []
    text = as_typed(label)
    return [*_WORD.findall(text), text] if text else []


def _term_matrix(described: Described, knots: dict[str, Doubles | None]) -> tuple[Any, list[Term]]:
    """Items × terms, and the terms. Each distinct value of a column is read once."""
    blocks: list[Any] = []
    terms: list[Term] = []
    for name, points in knots.items():
        column = described.columns[name]
        if is_sparse(column):
            used, columns = np.unique(column.indices, return_inverse=True)
            blocks.append(
                scipy.sparse.csr_array((column.data, columns, column.indptr), (column.shape[0], len(used)))
            )
            terms += [(name, j) for j in used.tolist()]
            continue
        labels, codes = _encoded(column)
        numbering: dict[Hashable, int] = {}
        if points is None:
            found = [dict.fromkeys(_terms_of(label)) for label in as_values(labels)] + [{}]
            columns = np.array(
                [numbering.setdefault(term, len(numbering)) for each in found for term in each], int
            )
            bounds = np.cumsum([0, *map(len, found)])
            by_label = scipy.sparse.csr_array(
                (np.ones(len(columns)), columns, bounds), (len(found), len(numbering))
            )
        else:
            numbering = {j: j for j in range(len(points))}
            place = np.append(np.interp(_numbers(labels), points, np.arange(len(points))), -1)
            by_label = scipy.sparse.csr_array((1 - np.abs(place[:, None] - np.arange(len(points)))).clip(0))
        # A missing value takes the last row, which is empty.
        blocks.append(by_label[codes])
        terms += [(name, term) for term in numbering]
    matrix = scipy.sparse.hstack(blocks, format="csr")
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix, terms
