"""fastls's strategies and experience as an Optuna sampler."""

import math
import threading
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState

from fastls._output._warnings import warn
from fastls._stored import Stored
from fastls.tune.experience._experience import Experience, experience_of, tables_of
from fastls.tune.experience.runs import _meta_table
from fastls.tune.experience.runs._alignment import Omissions, align
from fastls.tune.experience.runs._imports import optuna_constraints, optuna_identity, optuna_trials
from fastls.tune.integrations._optuna_space import (
    POSITION,
    choice_of,
    dependent_ranges,
    dimension_of,
    distributions_of,
    exhausted_choices,
    is_supported,
    labels_of,
    position_of,
    space_of,
    value_at,
)
from fastls.tune.space._dimensions import Choice, Dimension
from fastls.tune.space._space import Labels, Space
from fastls.tune.strategies import STRATEGIES, Exhausted, FeasibleSet, History, Problem, Status, make_strategy
from fastls.tune.study._settings import checked_seed

_LOCK = threading.RLock()


class OptunaSampler(Stored, optuna.samplers.BaseSampler):
    """A sampler for Optuna studies of one objective or several, with fastls's strategies and experience.

    It learns the space and its conditions from the trials so far. It heeds their constraints, and takes
    a pruned trial for what its reports were heading to. Failed trials count as bad.

    Parameters
    ----------
    experience : Experience, optional
        Runs on other data sets, under the names that the objective suggests. Of several objectives,
        it informs the first.
    strategy : str or regressor, default "auto"
        As in `Study`.
    seed : int, optional
        Makes a sequential study repeat.
    meta_features : dict or sequence, optional
        Characteristics of this data set.

    Examples
    --------
    >>> import optuna
    >>> from fastls import tune
    >>> study = optuna.create_study(sampler=tune.OptunaSampler(seed=0))
    >>> study.optimize(lambda trial: abs(trial.suggest_int("x", -2, 2)), n_trials=5)
    >>> study.best_params
    {'x': 0}
    """

    def __init__(
        self,
        experience: Experience | None = None,
        strategy: Any = "auto",
        seed: int | None = None,
        *,
        meta_features: Mapping[str, float] | Sequence[float] | None = None,
    ) -> None:
        if isinstance(strategy, str) and strategy not in STRATEGIES:
            raise ValueError(f"strategy must be one of {list(STRATEGIES)}, got {strategy!r}")
        # Keep runs with empty cells: they may reflect a condition that the trials have not revealed yet.
        self._experience = experience_of(replace(runs, gaps=True) for runs in tables_of(experience))
        self._method, self._seed = strategy, checked_seed(seed)
        self._features = {} if meta_features is None else _meta_table.one_dataset(meta_features)
        self._warned = False
        self._proposer: _Proposer | None = None

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, Any]:
        """Every hyperparameter that an earlier trial has had."""
        return distributions_of(_others(study, trial))

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, Any]
    ) -> dict[str, Any]:
        """The strategy's next configuration, or a random one once a finite space has run out."""
        with _LOCK:
            trials = _others(study, trial)
            if not search_space:
                return {}
            dependent, identity = dependent_ranges(trials) & search_space.keys(), optuna_identity(study)
            dimensions = space_of(search_space | dict.fromkeys(dependent, POSITION), trials)
            proposer = self._proposer
            if proposer is None or proposer.subject != (identity, dependent, dimensions):
                # Earlier proposals are void if the dependent ranges changed: they hold values, not positions.
                proposals = (
                    proposer.proposals if proposer and proposer.subject[:2] == (identity, dependent) else {}
                )
                problem = self._problem(Space(dimensions), identity, dependent)
                signs = [1.0 if each.name == "MAXIMIZE" else -1.0 for each in study.directions]
                problem = replace(problem, n_objectives=len(signs))
                proposer = _Proposer(identity, dependent, self._method, problem, signs, proposals)
                self._proposer = proposer
            proposal = proposer.propose(trial.number, trials)
            return {name: value for name, value in proposal.items() if name not in dependent}

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: Any
    ) -> Any:
        """A value in a dependent range, or an unforeseen one: from experience at first, later at random."""
        others, proposer = _others(study, trial), self._proposer
        if proposer and param_name in proposer.dependent and proposer.identity == optuna_identity(study):
            position = proposer.proposals.get(trial.number, {}).get(param_name)
            if position is not None and is_supported(param_distribution):
                matching = (t.params for t in others if t.params.keys() == {*trial.params, param_name})
                taken = {params[param_name] for params in matching if trial.params.items() <= params.items()}
                return value_at(position, param_distribution, taken)
        unseen = not any(param_name in other.params for other in others)
        if unseen and len(self._experience) and self._method not in ("random", "grid", "gp"):
            value = self._best_past_value(study, trial, param_name, param_distribution)
            if value:
                return value[param_name]
        entropy = np.random.SeedSequence([self._seed, trial.number, zlib.crc32(param_name.encode())])
        sampler = optuna.samplers.RandomSampler(int(entropy.generate_state(1)[0]))
        return sampler.sample_independent(study, trial, param_name, param_distribution)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_proposer": None}

    def _problem(self, space: Space, identity: str, dependent: set[str]) -> Problem:
        omissions = Omissions()
        # Past runs lack the bounds that turn values into positions, so dependent ranges' columns are hidden.
        aside = {name: f"{name} (value)" for name in dependent}
        past = align(
            [runs.renamed(aside) for runs in tables_of(self._experience)], space, omissions, own=identity
        )
        # The objective may yet ask for other hyperparameters, and leave some of these out.
        omissions.extra.clear()
        if past is not None:
            omissions.unrecorded.clear()
        if (note := omissions.describe("past runs")) and not self._warned:
            self._warned = True
            warn(note)
        return Problem(space, None, past, _meta_table.renamed(self._features, past), self._seed)

    def _best_past_value(
        self, study: optuna.Study, trial: FrozenTrial, name: str, distribution: Any
    ) -> dict[str, Any]:
        """The most typical of the past data sets' best values, given this trial's categorical choices."""
        if not is_supported(distribution):
            return {}
        dimensions = {name: dimension_of(distribution)}
        for other, value in trial.params.items():
            if other != name and isinstance(trial.distributions[other], CategoricalDistribution):
                dimensions[other] = Choice([value])
        space = Space(dimensions)
        past = align(tables_of(self._experience), space, own=optuna_identity(study))
        if past is None or np.isnan(past.rows[:, 0]).all():
            return {}
        rows = np.flatnonzero(~np.isnan(past.rows[:, 0]))
        # Shuffled, since ties are common and tables are sorted.
        rows = np.random.default_rng(self._seed).permutation(rows)
        rows = rows[np.argsort(-past.scores[rows], kind="stable")]
        winners = past.rows[rows[np.unique(past.datasets[rows], return_index=True)[1]], 0]
        variable = space.branches[0].by_name[name]
        winners = np.sort(variable.nearest(winners))
        values, counts = np.unique(winners, return_counts=True)
        return {
            name: variable.value(
                values[counts.argmax()] if variable.axis.labels else winners[len(winners) // 2]
            )
        }


class _Proposer:
    """A strategy for one space of one study, and the history that it has seen."""

    def __init__(
        self,
        identity: str,
        dependent: set[str],
        method: Any,
        problem: Problem,
        signs: list[float],
        proposals: dict[int, dict[str, Any]],
    ) -> None:
        self.identity, self.dependent, self.problem, self.proposals = identity, dependent, problem, proposals
        self.dimensions: dict[str, Dimension] = problem.space.alternatives[0]
        self.subject = identity, dependent, self.dimensions
        self._strategy, self._signs = make_strategy(method, problem), signs
        self._history = History(problem.space, *signs)
        self._labels: dict[int, Labels] = {}
        self._finished: set[int] = set()

    def propose(self, number: int, trials: list[FrozenTrial]) -> dict[str, Any]:
        self._catch_up(trials)
        space, rng = self.problem.space, np.random.default_rng([self.problem.seed, number])
        feasible_set = None
        if exhausted := exhausted_choices(trials, self.dimensions.keys() - self.dependent, self.dependent):
            # To the strategy, every position in a dependent range is new.
            feasible_set = FeasibleSet(
                replace(
                    self.problem, constraint=lambda params: choice_of(params, self.dependent) not in exhausted
                )
            )
        labels = None
        if feasible_set is None or len(feasible_set.sample_unit(1, rng)):
            with suppress(Exhausted):
                labels = self._strategy.propose(self._history, rng, feasible_set)
        self.proposals[number] = space.params(labels or space.labels(space.sample(1, rng)[0]))
        return self.proposals[number]

    def _catch_up(self, trials: list[FrozenTrial]) -> None:
        changed, moved = [], False
        for trial in trials:
            if trial.number not in self._finished and (labels := self._labels_of(trial)):
                moved |= self._labels.get(trial.number, labels) != labels
                self._labels[trial.number] = labels
                changed.append(trial)
        if moved:
            self._history = History(self.problem.space, *self._signs)
            changed = [trial for trial in trials if trial.number in self._labels]
        for trial in changed:
            self._record(trial)
            if trial.state.is_finished():
                self._finished.add(trial.number)

    def _record(self, trial: FrozenTrial) -> None:
        status: Status = "failed" if trial.state.is_finished() else "pending"
        score = np.array(math.nan)
        if trial.state == TrialState.COMPLETE and np.isfinite(trial.values).all():
            status, score = "complete", np.multiply(self._signs, trial.values)
        elif trial.state == TrialState.PRUNED:
            status = "pruned"
        self._history.record(
            trial.number,
            self._labels[trial.number],
            status,
            score,
            trial.intermediate_values,
            optuna_constraints(trial),
        )

    def _labels_of(self, trial: FrozenTrial) -> Labels:
        proposal, params = self.proposals.get(trial.number, {}), dict(trial.params)
        for name in self.dependent & params.keys():
            params[name] = position_of(params[name], trial.distributions[name], proposal.get(name))
        return labels_of(params, proposal, self.dimensions)


def _others(study: optuna.Study, trial: FrozenTrial) -> list[FrozenTrial]:
    """The study's other trials that have begun."""
    return [t for t in optuna_trials(study) if t.number != trial.number and t.state != TrialState.WAITING]
