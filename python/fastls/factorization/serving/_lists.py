"""The items of each user, or the users of each item, as the kernels take them."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float32]
Codes: TypeAlias = NDArray[np.int32]
Offsets: TypeAlias = NDArray[np.int64]
# NumPy indexes fastest with these.
Rows: TypeAlias = NDArray[np.intp]


class Lists(NamedTuple):
    """List j is `others[starts[j]:ends[j]]` with its `values`. Lists may leave gaps."""

    starts: Offsets
    ends: Offsets
    others: Codes
    values: Floats

    @classmethod
    def empty(cls) -> "Lists":
        return cls(
            np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, np.float32)
        )

    def well_formed(self) -> bool:
        """Whether the lists lie within their arrays. The kernels check the codes in them."""
        starts, ends, others, values = self
        return (
            [(part.dtype, part.ndim) for part in self] == [(part.dtype, 1) for part in self.empty()]
            and (len(starts), len(others)) == (len(ends), len(values))
            and bool(((starts >= 0) & (starts <= ends) & (ends <= len(others))).all())
        )

    def chosen(self, rows: NDArray[Any], filled: Any = True) -> "Lists":
        """Some of the lists, in the same arrays. Those that are not `filled` come out empty."""
        starts = self.starts[rows]
        return Lists(starts, np.where(filled, self.ends[rows], starts), self.others, self.values)

    def packed(self, rows: NDArray[Any]) -> "Lists":
        """A copy of some lists, without gaps."""
        starts = self.starts[rows]
        counts = self.ends[rows] - starts
        ends = counts.cumsum()
        entries = (starts - ends + counts).repeat(counts)
        entries += np.arange(len(entries))
        return Lists(ends - counts, ends, self.others[entries], self.values[entries])
