"""The items of each user, or the users of each item, as the kernels take them."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastls import _native

Floats: TypeAlias = NDArray[np.float32]
Codes: TypeAlias = NDArray[np.int32]
Offsets: TypeAlias = NDArray[np.int64]
# NumPy indexes fastest with these.
Rows: TypeAlias = NDArray[np.intp]

# This many codes stay in the second-level cache.
_COUNTED_AT_ONCE = 1 << 15


class Lists(NamedTuple):
    """Sparse rows: list j is `others[starts[j]:ends[j]]` with its `values`.

    Packed lists follow each other and fill their arrays. Other lists may leave entries unused.
    """

    starts: Offsets
    ends: Offsets
    others: Codes
    values: Floats

    @classmethod
    def empty(cls, count: int = 0) -> "Lists":
        return cls.bounded(np.zeros(count + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))

    @classmethod
    def of_dense(cls, matrix: Floats) -> "Lists":
        filled = matrix != 0
        bounds = np.append(0, np.count_nonzero(filled, axis=1).cumsum())
        return cls.bounded(bounds, filled.nonzero()[1].astype(np.int32), matrix[filled])

    @classmethod
    def bounded(cls, bounds: Offsets, others: Codes, values: Floats) -> "Lists":
        """Packed lists."""
        return cls(bounds[:-1], bounds[1:], others[: bounds[-1]], values[: bounds[-1]])

    @classmethod
    def grouped(cls, owners: NDArray[Any], others: NDArray[Any], values: Floats, count: int) -> "Lists":
        """`count` lists, in which entry e belongs to `owners[e]`."""
        order, counts = owners.argsort(kind="stable"), np.bincount(owners, minlength=count)
        ends = counts.cumsum()
        return cls(ends - counts, ends, others[order].astype(np.int32), values[order])

    @classmethod
    def one(cls, others: Codes, values: Floats) -> "Lists":
        return cls.bounded(np.array([0, len(others)], np.int64), others, values)

    @classmethod
    def singles(cls, others: Codes) -> "Lists":
        """A list for each of `others`, which holds it with the value 1."""
        return cls.bounded(
            np.arange(len(others) + 1, dtype=np.int64), others, np.ones(len(others), np.float32)
        )

    @property
    def lengths(self) -> Offsets:
        return self.ends - self.starts

    def well_formed(self) -> bool:
        """Whether the lists lie within their arrays. The kernels check the codes in them."""
        starts, ends, others, values = self
        return (
            [(part.dtype, part.ndim) for part in self] == [(part.dtype, 1) for part in self.empty()]
            and (len(starts), len(others)) == (len(ends), len(values))
            and bool(((starts >= 0) & (starts <= ends) & (ends <= len(others))).all())
        )

    def chosen(self, rows: NDArray[Any] | slice, filled: Any = True) -> "Lists":
        """Some of the lists, in the same arrays. Those that are not `filled` come out empty."""
        starts = self.starts[rows]
        return Lists(starts, np.where(filled, self.ends[rows], starts), self.others, self.values)

    def packed(self, rows: NDArray[Any] | slice = slice(None)) -> "Lists":
        """A packed copy of some lists."""
        starts = self.starts[rows]
        counts = self.ends[rows] - starts
        ends = counts.cumsum()
        entries = (starts - ends + counts).repeat(counts)
        entries += np.arange(len(entries))
        return Lists(ends - counts, ends, self.others[entries], self.values[entries])

    def transposed(self, n_others: int) -> "Lists":
        """For each code, the numbers of the lists that hold it, in rising order."""
        return Lists.bounded(*_native.core.transpose_lists(*self, n_others))

    def where(self, wanted: NDArray[np.bool_]) -> "Lists":
        """Some entries of packed lists."""
        bounds = np.flatnonzero(wanted).searchsorted(np.append(0, self.ends))
        return Lists.bounded(bounds, self.others[wanted], self.values[wanted])

    def totals(self, n_others: int) -> NDArray[np.float64]:
        """The sum of each code's values in packed lists."""
        return np.bincount(self.others, self.values, n_others).astype(np.float64, copy=False)

    def occurrences(self, n_others: int) -> Offsets:
        """How often each code occurs in packed lists."""
        counts = np.zeros(n_others, np.int64)
        # In parts, since NumPy first copies the codes to 64 bits.
        size = max(n_others, _COUNTED_AT_ONCE)
        for first in range(0, len(self.others), size):
            counts += np.bincount(self.others[first : first + size], minlength=n_others)
        return counts

    def entries(self) -> tuple[Rows, Codes, Floats]:
        """The number of its list, the code and the value of each entry."""
        return np.arange(len(self.starts)).repeat(self.lengths), *self.packed()[2:]

    def joined(self, more: "Lists") -> "Lists":
        """A copy in which each list is followed by its counterpart in `more`."""
        both: Any = zip(self.entries(), more.entries(), strict=True)
        owners, others, values = (np.concatenate(parts) for parts in both)
        return Lists.grouped(owners, others, values, len(self.starts))
