"""What is stored of a study and of each trial, in a file or a pickle. Every value is fit for JSON."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

from fastls.tune.space._dimensions import Label
from fastls.tune.space._space import Labels

State: TypeAlias = Literal["pending", "complete", "pruned", "failed", "interrupted"]
# Both are tuples in a study of several objectives.
Score: TypeAlias = float | tuple[float, ...]
Directions: TypeAlias = bool | tuple[bool, ...]
# A `Trial` copies the dicts of the record that it is given, so this one stays empty.
_EMPTY: dict[Any, Any] = {}


class Header(NamedTuple):
    """A study's description."""

    name: str
    model: str | None
    maximize: Directions
    space: list[dict[str, Any]]
    meta_features: dict[str, float]
    # What `Study.load` needs to go on as the study began. Release 0.1 stored none.
    settings: Mapping[str, Any] = {}


class Record(NamedTuple):
    """All that is known of one trial. Only the `Trial` that owns a record changes its dicts."""

    number: int
    labels: Labels
    state: State
    score: Score | None
    error: str | None
    started: float
    duration: float | None
    # The worker that may still report a result; None once it has. It stays set if the worker vanished.
    worker: str | None
    traceback: str | None = None
    notes: dict[str, Any] = _EMPTY
    constraints: dict[str, float] = _EMPTY
    reports: dict[int, float] = _EMPTY
    # Hyperparameters that the trial determined by itself, such as the rounds of boosting.
    found: Mapping[str, Label] = {}


def is_feasible(constraints: Mapping[str, float], required: Iterable[str]) -> bool:
    """Whether a trial has measured each of the `required` constraints, and meets all that it measured."""
    return all(name in constraints for name in required) and all(v <= 0 for v in constraints.values())
