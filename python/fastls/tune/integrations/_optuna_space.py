"""Reads a space, with its conditions, from what an Optuna objective has asked for so far."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from fastls.tune.space._dimensions import (
    Choice,
    Dimension,
    Float,
    Int,
    Label,
    is_number,
    label_of,
    position_in,
)

# A range is the hull of so many of its latest uses: wide enough for one that depends on a branch, and short
# enough to follow an objective that was edited.
RECENT_USES = 20
# An integer with more values would explain any hyperparameter's presence by chance.
MAX_PARENT_VALUES = 32


def distributions_of(trials: Sequence[FrozenTrial]) -> dict[str, Any]:
    """Each hyperparameter that the trials have had and that leaves a choice, with its present range."""
    uses = defaultdict(list)
    for trial in trials:
        for name, distribution in trial.distributions.items():
            uses[name].append(distribution)
    found = {name: _hull(used[-RECENT_USES:]) for name, used in uses.items()}
    return {name: d for name, d in found.items() if not d.single() and is_supported(d)}


def is_supported(distribution: Any) -> bool:
    """Whether a dimension can hold it, which a range of 64-bit seeds, for one, is too wide for."""
    if isinstance(distribution, FloatDistribution | IntDistribution):
        return is_number(distribution.low) and is_number(distribution.high)
    return isinstance(distribution, CategoricalDistribution)


def dimension_of(distribution: Any, when: Mapping[str, Any] | None = None) -> Dimension:
    if isinstance(distribution, CategoricalDistribution):
        return Choice(distribution.choices, when=when)
    kind = Int if isinstance(distribution, IntDistribution) else Float
    return kind(distribution.low, distribution.high, log=distribution.log, step=distribution.step, when=when)


def space_of(distributions: Mapping[str, Any], trials: Sequence[FrozenTrial]) -> dict[str, Dimension]:
    """The dimensions, each conditional on an earlier one if that one's value has decided its presence."""
    space: dict[str, Dimension] = {}
    for name, distribution in distributions.items():
        having = [trial.params for trial in trials if name in trial.params]
        # A trial that ended early may just not have come to it.
        lacking = [t.params for t in trials if name not in t.params and t.state == TrialState.COMPLETE]
        parents = {other: distributions[other] for other in space} if having and lacking else {}
        space[name] = dimension_of(distribution, _condition(parents, having, lacking))
    return space


def labels_of(
    params: Mapping[str, Any], proposal: Mapping[str, Any], space: Mapping[str, Dimension]
) -> dict[str, Label]:
    """A trial's labels, with the proposed values for what it has not asked for, or ended before.

    Without those the strategy would not recognise its own proposal, and would make it again and again.
    """
    values = dict(params)
    labels = {}
    for name, dimension in space.items():
        active = all(
            parent in values and values[parent] in wanted for parent, wanted in dimension.when.items()
        )
        if active and name in proposal:
            values.setdefault(name, proposal[name])
        if name in values:
            labels[name] = label_of(values[name])
            if isinstance(dimension, Choice) and (place := position_in(dimension, values[name])) is not None:
                labels[name] = dimension.labels[place]
    return labels


def _hull(used: Sequence[Any]) -> Any:
    last = used[-1]
    if not isinstance(last, FloatDistribution | IntDistribution):
        return last
    alike = [d for d in used if type(d) is type(last) and (d.log, d.step) == (last.log, last.step)]
    # Only ranges on one lattice have a hull whose every step is valid in one of them.
    alike = [d for d in alike if last.step is None or (d.low - last.low) % last.step == 0]
    low, high = min(d.low for d in alike), max(d.high for d in alike)
    kind: Any = type(last)
    return kind(low, high, log=last.log, step=last.step)


def _condition(
    parents: Mapping[str, Any], having: list[dict[str, Any]], lacking: list[dict[str, Any]]
) -> dict[str, list[Any]] | None:
    for parent, distribution in sorted(parents.items(), key=lambda entry: _size(entry[1])):
        if _size(distribution) > MAX_PARENT_VALUES and not isinstance(distribution, CategoricalDistribution):
            continue
        if all(parent in params for params in having):
            present = {repr(params[parent]): params[parent] for params in having}
            if not any(parent in params and repr(params[parent]) in present for params in lacking):
                allowed = [value for _, value in sorted(present.items()) if _allows(distribution, value)]
                return {parent: allowed} if allowed else None
    return None


def _size(distribution: Any) -> float:
    if isinstance(distribution, CategoricalDistribution):
        return len(distribution.choices)
    if isinstance(distribution, IntDistribution):
        return (distribution.high - distribution.low) // distribution.step + 1
    return float("inf")


def _allows(distribution: Any, value: Any) -> bool:
    if isinstance(distribution, CategoricalDistribution):
        return value in distribution.choices
    return value in range(distribution.low, distribution.high + 1, distribution.step)
