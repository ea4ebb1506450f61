"""Reads a space, with its conditions, from what an Optuna objective has asked for so far."""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from fastls.tune.space._branch import Variable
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
from fastls.tune.space._space import Space

# A hyperparameter's range is the union of its bounds in this many latest trials: enough for bounds that
# depend on a branch, and few enough to follow an edited objective.
RECENT_USES = 20
# An integer with more values would explain any hyperparameter's presence by chance.
MAX_PARENT_VALUES = 32
# A range that changes twice within so many uses depends on other values. Nobody edits an objective so often.
DEPENDENT_USES = 5
# What is searched in place of such a range: the position within whatever bounds a trial gives it.
POSITION = FloatDistribution(0, 1)


def distributions_of(trials: Sequence[FrozenTrial]) -> dict[str, Any]:
    """Each hyperparameter that the trials have had and that leaves a choice, with its present range."""
    found = {name: _hull(used[-RECENT_USES:]) for name, used in _uses(trials).items()}
    return {name: d for name, d in found.items() if not d.single() and is_supported(d)}


def dependent_ranges(trials: Sequence[FrozenTrial]) -> set[str]:
    """The hyperparameters whose bounds move from trial to trial, as those of y in [0, x] do."""
    found = set()
    for name, used in _uses(trials).items():
        changes = np.flatnonzero([a != b for a, b in itertools.pairwise(used)])
        ranges = all(not isinstance(d, CategoricalDistribution) for d in used)
        if ranges and (np.diff(changes) < DEPENDENT_USES).any() and all(map(is_supported, used)):
            found.add(name)
    return found


def position_of(value: float, distribution: Any, proposed: float | None) -> float:
    """Where a value lies in its range: at the proposed position, if that is what it came from."""
    domain = _variable(distribution).domain
    if proposed is not None and (distribution.single() or domain.at(np.array([proposed]))[0] == value):
        return proposed
    return float(domain.unit(np.array([float(value)]))[0])


def value_at(position: float, distribution: Any, taken: Collection[float]) -> Any:
    """The value at a position in a range, or else the nearest that is not taken, if there is one."""
    variable = _variable(distribution)
    (wanted,) = variable.domain.at(np.array([position]))
    if wanted in taken and variable.domain.size < math.inf:
        near = variable.nearest(wanted + distribution.step * np.arange(-len(taken), len(taken) + 1)).tolist()
        wanted = min(near, key=lambda code: (code in taken, abs(code - wanted)))
    return variable.value(wanted)


def choice_of(params: Mapping[str, Any], ignored: Collection[str]) -> frozenset[tuple[str, str]]:
    """A key for the other hyperparameters' values."""
    return frozenset((name, repr(value)) for name, value in params.items() if name not in ignored)


def exhausted_choices(
    trials: Sequence[FrozenTrial], independent: Collection[str], dependent: Collection[str]
) -> set[frozenset[tuple[str, str]]]:
    """The values of the independent hyperparameters for which every dependent value has been tried."""
    groups = defaultdict(list)
    for trial in trials if dependent else ():
        if trial.state.is_finished() and not trial.params.keys().isdisjoint(dependent):
            groups[choice_of(trial.params, trial.params.keys() - independent)].append(trial)
    exhausted = set()
    for choice, group in groups.items():
        taken = {choice_of(each.params, each.params.keys() - dependent) for each in group}
        # One dependent range may bound another, so the largest count decides.
        sizes = (
            math.prod(_size(d) for name, d in t.distributions.items() if name in dependent) for t in group
        )
        if len(taken) >= max(sizes):
            exhausted.add(choice)
    return exhausted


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


def _uses(trials: Sequence[FrozenTrial]) -> dict[str, list[Any]]:
    uses = defaultdict(list)
    for trial in trials:
        for name, distribution in trial.distributions.items():
            uses[name].append(distribution)
    return uses


def _variable(distribution: Any) -> Variable:
    return Space({"": dimension_of(distribution)}).branches[0].variables[0]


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
        few = isinstance(distribution, IntDistribution) and _size(distribution) <= MAX_PARENT_VALUES
        if not (few or isinstance(distribution, CategoricalDistribution)):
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
    if distribution.step is not None:
        return float(round((distribution.high - distribution.low) / distribution.step) + 1)
    return 1 if distribution.single() else math.inf


def _allows(distribution: Any, value: Any) -> bool:
    if isinstance(distribution, CategoricalDistribution):
        return value in distribution.choices
    return value in range(distribution.low, distribution.high + 1, distribution.step)
