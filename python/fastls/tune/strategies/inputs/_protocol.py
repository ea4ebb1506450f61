"""What a strategy is given. Scores are oriented so that higher is better."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from fastls.tune.space._dimensions import Array, Label
from fastls.tune.space._space import Labels, Space, row_key
from fastls.tune.strategies.inputs._curves import Curves

Status: TypeAlias = Literal["pending", "complete", "pruned", "failed"]
_STATUS_CODES = {status: code for code, status in enumerate(get_args(Status))}


class Exhausted(Exception):
    """Every configuration of a finite space, or every candidate, has been proposed.

    Examples
    --------
    >>> from fastls import tune
    >>> issubclass(tune.Exhausted, Exception)
    True
    """


@dataclass(frozen=True)
class PastRuns:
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
    past: PastRuns | None = None
    meta_features: Mapping[str, float] | None = None
    seed: int = 0
    constraint: Callable[[dict[str, Any]], bool] | None = None
    n_objectives: int = 1

    def allows(self, params: dict[str, Any]) -> bool:
        answer = True if self.constraint is None else self.constraint(params)
        # A number would be read the wrong way round by whoever means "at most 0".
        if not isinstance(answer, bool | np.bool_):
            raise TypeError(f"constraint must return True or False, but gave {answer!r:.60} for {params}")
        return bool(answer)


class History:
    """This data set's trials, whoever proposed them. The time to record one does not grow with their number.

    Attributes
    ----------
    curves : what the complete and pruned trials reported
    constraints : {name: {position: the value that a finished trial measured}}
    """

    def __init__(self, space: Space, sign: float = 1.0, *other_signs: float) -> None:
        """There is a sign for each objective: 1 to maximize, -1 to minimize."""
        self._space, self._width = space, len(space.axes)
        # For each trial: its row, whether it is feasible, its status, and its scores.
        self._table = np.empty((16, self._width + 3 + len(other_signs)))
        self._positions: dict[int, int] = {}
        self.keys: list[bytes] = []
        self.seen: set[bytes] = set()
        self.curves = Curves(sign)
        self.constraints: dict[str, dict[int, float]] = {}

    def record(
        self,
        number: int,
        labels: Mapping[str, Label],
        status: Status,
        score: float | Array = np.nan,
        reports: Mapping[int, float] = {},
        constraints: Mapping[str, float] = {},
        feasible: bool = True,
    ) -> None:
        """Add a trial, or give a known one its outcome. The labels need not be in the space.

        The score is oriented already. The reports are as the objective made them.
        """
        if number not in self._positions:
            row = self._space.row(labels)
            if len(self) == len(self._table):
                self._table = np.concatenate([self._table, self._table])
            self._table[len(self)] = np.nan
            self._table[len(self), : self._width] = row
            self._positions[number] = len(self)
            self.keys.append(row_key(row))
            self.seen.add(self.keys[-1])
        position = self._positions[number]
        feasible = feasible and all(value <= 0 for value in constraints.values())
        result = self._table[position, self._width :]
        changed = result[1] != _STATUS_CODES[status]
        result[:2], result[2:] = (feasible, _STATUS_CODES[status]), score
        for name, value in constraints.items() if status != "pending" else ():
            self.constraints.setdefault(name, {})[position] = value
        if reports and changed and status == "complete":
            self.curves.add_complete(reports, float(result[2]), feasible)
        elif reports and changed and status == "pruned":
            self.curves.add_pruned(position, reports)

    def estimates(self) -> tuple[Array, Array]:
        """Scores of complete trials, forecasts of pruned ones or else NaN; their standard deviations."""
        scores, deviations = np.where(self.having("complete"), self.scores, np.nan), np.zeros(len(self))
        if forecasts := self.curves.forecasts():
            scores[list(forecasts)], deviations[list(forecasts)] = np.array([*forecasts.values()]).T
        return scores, deviations

    def take(self, positions: NDArray[np.intp]) -> "History":
        """Some of the trials, with forecasts as the scores of pruned ones. `seen` still holds all."""
        part, new_positions = History(self._space), {old: new for new, old in enumerate(positions.tolist())}
        part._table, scores = self._table[positions], self.estimates()[0][positions]
        part._table[np.isfinite(scores), self._width + 1] = _STATUS_CODES["complete"]
        part._table[:, self._width + 2] = scores
        part._positions, part.keys, part.seen = (
            new_positions,
            [self.keys[old] for old in new_positions],
            self.seen,
        )
        for name, measured in self.constraints.items():
            if values := {
                new_positions[old]: value for old, value in measured.items() if old in new_positions
            }:
                part.constraints[name] = values
        return part

    def copy(self) -> "History":
        return copy.deepcopy(self, {id(self._space): self._space})

    def having(self, status: Status) -> NDArray[np.bool_]:
        return np.asarray(self._table[: len(self), self._width + 1] == _STATUS_CODES[status])

    def __len__(self) -> int:
        return len(self._positions)

    @property
    def rows(self) -> Array:
        return self._table[: len(self), : self._width]

    @property
    def feasible(self) -> NDArray[np.bool_]:
        return np.asarray(self._table[: len(self), self._width] == 1)

    @property
    def feasible_scores(self) -> Array:
        """The scores of the complete, feasible trials, and -inf for all others."""
        return np.where(self.having("complete") & self.feasible, self.scores, -np.inf)

    @property
    def objectives(self) -> Array:
        """(trials, objectives) scores. Only those of complete trials mean anything."""
        return self._table[: len(self), self._width + 2 :]

    @property
    def scores(self) -> Array:
        """Those of the first objective."""
        return self.objectives[:, 0]
