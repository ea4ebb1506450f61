"""Checks of the arguments that `Study`, `SMBOSearchCV` and `OptunaSampler` share."""

import secrets
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any

from fastls._inputs import as_count, as_flag
from fastls.tune.space._space import Labels, Space
from fastls.tune.storage._record import Directions


def checked_text(argument: str, text: str | None) -> str | None:
    if text is not None and not isinstance(text, str):
        raise TypeError(f"{argument} must be a string, not {text!r}")
    if text == "":
        raise ValueError(f"{argument} must not be empty")
    return text


def checked_directions(maximize: Any) -> Directions:
    if not isinstance(maximize, list | tuple) and getattr(maximize, "ndim", 0) != 1:
        return as_flag(maximize, "maximize")
    if len(maximize) < 2:
        raise ValueError(f"maximize must be True, False, or a list of two or more of them, not {maximize!r}")
    return tuple(as_flag(each, "each entry of maximize") for each in maximize)


def checked_seconds(argument: str, seconds: Any, *, positive: bool = False) -> float | None:
    if seconds is None:
        return None
    if isinstance(seconds, bool) or not isinstance(seconds, Real):
        raise TypeError(f"{argument} must be a number of seconds, not {seconds!r}")
    if not (float(seconds) > 0 or (float(seconds) == 0 and not positive)):
        raise ValueError(f"{argument} must {'be positive' if positive else 'not be negative'}, got {seconds}")
    return float(seconds)


def checked_seed(seed: object) -> int:
    return secrets.randbits(31) if seed is None else as_count(seed, "seed", minimum=0, maximum=2**64 - 1)


def checked_pruner(pruner: object) -> bool:
    """Whether to prune."""
    if pruner is not None and not (isinstance(pruner, str) and pruner == "auto"):
        raise ValueError(f"pruner must be 'auto' or None, not {pruner!r:.60}")
    return pruner is not None


def checked_constraint(constraint: Any) -> Callable[[dict[str, Any]], bool] | None:
    if constraint is None or callable(constraint):
        checked: Callable[[dict[str, Any]], bool] | None = constraint
        return checked
    raise TypeError(f"constraint must be a function of a dict of hyperparameters, not {constraint!r:.60}")


def checked_candidates(candidates: Iterable[Mapping[str, Any]] | None, space: Space) -> list[Labels] | None:
    if candidates is None:
        return None
    if isinstance(candidates, Mapping | str) or hasattr(candidates, "columns"):
        raise TypeError(f"candidates must be a list of dicts, not a {type(candidates).__name__}")
    checked = []
    for index, params in enumerate(candidates):
        try:
            checked.append(space.check(params))
        except (TypeError, ValueError) as error:
            raise type(error)(f"candidates[{index}]: {error}") from None
    if not checked:
        raise ValueError("candidates is empty")
    return checked
