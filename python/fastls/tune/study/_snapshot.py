"""A study at one moment, for its frame, its summary and its plots."""

from typing import Any, NamedTuple

from fastls.tune.space._space import Labels
from fastls.tune.storage._record import Directions, Record
from fastls.tune.strategies import Problem


class Snapshot(NamedTuple):
    name: str | None
    maximize: Directions
    method: Any
    problem: Problem
    path: str | None
    records: list[Record]
    # The numbers of the trials that are not known to be allowed.
    infeasible: set[int]
    # The feasible trials that no other beats. With one objective, the first is the best trial.
    front: list[Record]
    queue: list[Labels]

    def having(self, *states: str) -> list[Record]:
        return [record for record in self.records if record.state in states]

    def feasible(self) -> list[Record]:
        """The complete trials that are feasible."""
        return [record for record in self.having("complete") if record.number not in self.infeasible]
