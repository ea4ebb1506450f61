"""What is kept of a study and of each trial, in a file or a pickle. Every value is fit for JSON."""

from typing import Any, Literal, NamedTuple, TypeAlias

from fastls.tune.space._space import Labels

State: TypeAlias = Literal["pending", "complete", "failed", "interrupted"]


class Header(NamedTuple):
    """What a study says about itself."""

    name: str
    model: str | None
    maximize: bool
    space: list[dict[str, Any]]
    meta_features: dict[str, float]


class Record(NamedTuple):
    """One trial at one moment."""

    number: int
    labels: Labels
    state: State
    score: float | None
    error: str | None
    started: float
    duration: float | None
    # Who may still report a result. It stays on a trial that was given up because its worker vanished.
    worker: str | None
