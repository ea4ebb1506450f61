"""What is kept of a study and of each trial, in a file or a pickle. Every value is fit for JSON."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

from fastls.tune.space._space import Labels

State: TypeAlias = Literal["pending", "complete", "pruned", "failed", "interrupted"]


class Header(NamedTuple):
    """What a study says about itself."""

    name: str
    model: str | None
    maximize: bool
    space: list[dict[str, Any]]
    meta_features: dict[str, float]
    # What `Study.load` needs to go on as the study began. Release 0.1 kept none.
    settings: Mapping[str, Any] = {}


class Record(NamedTuple):
    """One trial at one moment. Its mappings never change."""

    number: int
    labels: Labels
    state: State
    score: float | None
    error: str | None
    started: float
    duration: float | None
    # Who may still report a result. It stays on a trial that was given up because its worker vanished.
    worker: str | None
    traceback: str | None = None
    notes: Mapping[str, Any] = {}
    constraints: Mapping[str, float] = {}
    reports: Mapping[int, float] = {}

    @property
    def feasible(self) -> bool:
        return is_feasible(self.constraints)


def is_feasible(constraints: Mapping[str, float]) -> bool:
    return all(value <= 0 for value in constraints.values())
