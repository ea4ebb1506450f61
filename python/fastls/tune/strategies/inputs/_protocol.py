"""What a strategy is given, and what it answers. Scores are oriented so that higher is better."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from fastls.tune.space._dimensions import Array, Label
from fastls.tune.space._space import Labels, Space, row_key

Status: TypeAlias = Literal["pending", "complete", "failed"]
_STATUS_CODES = {status: code for code, status in enumerate(get_args(Status))}


class Exhausted(Exception):
    """Every configuration of a finite space, or every candidate, has been proposed.

    Examples
    --------
    >>> from fastls import tune
    >>> issubclass(tune.Exhausted, Exception)
    True
    """

    __module__ = "fastls.tune"


@dataclass(frozen=True)
class Past:
    """Runs on other data sets, aligned to the space.

    Attributes
    ----------
    rows : (runs, names of the space) codes, see `Axis.code`. NaN where a hyperparameter was inactive
        or not recorded. Numbers may lie between the allowed values.
    scores : (runs,) finite
    datasets : (runs,) positions in `names`
    names : the data sets; some may have no run
    meta_features : {feature: (data sets,) values, NaN where unknown}
    """

    rows: Array
    scores: Array
    datasets: NDArray[np.intp]
    names: Sequence[object]
    meta_features: Mapping[str, Array] | None = None


@dataclass(frozen=True)
class Problem:
    """All that stays the same during a study. `candidates` have passed `space.check`."""

    space: Space
    candidates: Sequence[Labels] | None = None
    past: Past | None = None
    meta_features: Mapping[str, float] | None = None
    seed: int = 0


class History:
    """This data set's trials, whoever proposed them. Recording one takes constant time."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._table = np.empty((16, len(space.axes) + 2))  # a row, a status and a score
        self._positions: dict[int, int] = {}
        self.keys: list[bytes] = []
        self.seen: set[bytes] = set()

    def record(self, number: int, labels: Mapping[str, Label], status: Status, score: float = np.nan) -> None:
        """Add a trial, or give a known one its outcome. The labels need not be in the space."""
        if number not in self._positions:
            row = self._space.row(labels)
            if len(self) == len(self._table):
                self._table = np.concatenate([self._table, self._table])
            self._table[len(self), :-2] = row
            self._positions[number] = len(self)
            self.keys.append(row_key(row))
            self.seen.add(self.keys[-1])
        self._table[self._positions[number], -2:] = _STATUS_CODES[status], score

    def copy(self) -> "History":
        return copy.deepcopy(self, {id(self._space): self._space})

    def having(self, status: Status) -> NDArray[np.bool_]:
        return np.asarray(self._table[: len(self), -2] == _STATUS_CODES[status])

    def __len__(self) -> int:
        return len(self._positions)

    @property
    def rows(self) -> Array:
        return self._table[: len(self), :-2]

    @property
    def scores(self) -> Array:
        """Only those of complete trials mean anything."""
        return self._table[: len(self), -1]


class Strategy(Protocol):
    """Built from a `Problem`, quickly: any training waits for the first proposal. Not thread-safe."""

    def propose(self, history: History, rng: np.random.Generator) -> Labels:
        """A configuration that is not in `history`. Raises `Exhausted` if there is none."""
