"""fastls's strategies and experience as an Optuna sampler."""

import math
import threading
import warnings
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState

from fastls._stored import Stored
from fastls.tune._experience import Experience, experience_of, tables_of
from fastls.tune._settings import checked_seed
from fastls.tune.experience import _meta_table
from fastls.tune.experience._alignment import Omissions, align
from fastls.tune.experience._imports import optuna_identity
from fastls.tune.integrations._optuna_space import (
    dimension_of,
    distributions_of,
    is_supported,
    labels_of,
    space_of,
)
from fastls.tune.space._dimensions import Choice, Dimension
from fastls.tune.space._space import Labels, Space
from fastls.tune.strategies import STRATEGIES, Exhausted, History, Problem, Status, make_strategy

_LOCK = threading.RLock()


class OptunaSampler(Stored, optuna.samplers.BaseSampler):
    """A sampler for single-objective Optuna studies, with fastls's strategies and experience.

    It learns the space and its conditions from the trials so far. Failed and pruned trials count as bad.

    Parameters
    ----------
    experience : Experience, optional
        Runs on other data sets, under the names that the objective suggests.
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

    __module__ = "fastls.tune"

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
        # Until a condition has shown itself, the runs in which it did not hold must not be thrown out.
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
            dimensions, identity = space_of(search_space, trials), optuna_identity(study)
            proposer = self._proposer
            if proposer is None or (proposer.identity, proposer.dimensions) != (identity, dimensions):
                proposals = proposer.proposals if proposer and proposer.identity == identity else {}
                problem = self._problem(Space(dimensions), identity)
                proposer = self._proposer = _Proposer(identity, self._method, problem, proposals)
            sign = 1.0 if study.direction == optuna.study.StudyDirection.MAXIMIZE else -1.0
            return proposer.propose(trial.number, trials, sign)

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: Any
    ) -> Any:
        """A value that the strategy did not foresee: from experience on first sight, and else at random."""
        unseen = not any(param_name in other.params for other in _others(study, trial))
        if unseen and len(self._experience) and self._method not in ("random", "grid", "gp"):
            value = self._past_favourite(study, trial, param_name, param_distribution)
            if value:
                return value[param_name]
        entropy = np.random.SeedSequence([self._seed, trial.number, zlib.crc32(param_name.encode())])
        sampler = optuna.samplers.RandomSampler(int(entropy.generate_state(1)[0]))
        return sampler.sample_independent(study, trial, param_name, param_distribution)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_proposer": None}

    def _problem(self, space: Space, identity: str) -> Problem:
        omissions = Omissions()
        past = align(tables_of(self._experience), space, omissions, own=identity)
        # The objective may yet ask for other hyperparameters, and leave some of these out.
        omissions.extra.clear()
        if past is not None:
            omissions.unrecorded.clear()
        if (note := omissions.describe("past runs")) and not self._warned:
            self._warned = True
            warnings.warn(note, UserWarning, stacklevel=2)
        return Problem(space, None, past, _meta_table.renamed(self._features, past), self._seed)

    def _past_favourite(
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
        slot = space.branches[0].by_name[name]
        winners = np.sort(slot.nearest(winners))
        values, counts = np.unique(winners, return_counts=True)
        return {name: slot.value(values[counts.argmax()] if slot.axis.labels else winners[len(winners) // 2])}


class _Proposer:
    """A strategy for one space of one study, and the history that it has seen."""

    def __init__(
        self, identity: str, method: Any, problem: Problem, proposals: dict[int, dict[str, Any]]
    ) -> None:
        self.identity, self.problem, self.proposals = identity, problem, proposals
        self.dimensions: dict[str, Dimension] = problem.space.alternatives[0]
        self.strategy = make_strategy(method, problem)
        self.history = History(problem.space)
        self.labels: dict[int, Labels] = {}
        self.outcomes: dict[int, tuple[Status, float]] = {}

    def propose(self, number: int, trials: list[FrozenTrial], sign: float) -> dict[str, Any]:
        self._catch_up(trials, sign)
        space, rng = self.problem.space, np.random.default_rng([self.problem.seed, number])
        try:
            labels = self.strategy.propose(self.history, rng)
        except Exhausted:
            labels = space.labels(space.sample(1, rng)[0])
        self.proposals[number] = space.params(labels)
        return dict(self.proposals[number])

    def _catch_up(self, trials: list[FrozenTrial], sign: float) -> None:
        changed, moved = [], False
        for trial in trials:
            number = trial.number
            if number in self.outcomes and self.outcomes[number][0] != "pending":
                continue
            outcome: tuple[Status, float] = "failed" if trial.state.is_finished() else "pending", math.nan
            if trial.state == TrialState.COMPLETE and trial.value is not None and math.isfinite(trial.value):
                outcome = "complete", sign * trial.value
            if labels := labels_of(trial.params, self.proposals.get(number, {}), self.dimensions):
                moved |= self.labels.get(number, labels) != labels
                self.labels[number], self.outcomes[number] = labels, outcome
                changed.append(number)
        if moved:
            self.history, changed = History(self.problem.space), list(self.labels)
        for number in changed:
            self.history.record(number, self.labels[number], *self.outcomes[number])


def _others(study: optuna.Study, trial: FrozenTrial) -> list[FrozenTrial]:
    """The study's other trials that have begun."""
    if len(study.directions) > 1:
        raise ValueError(
            "OptunaSampler does not support multi-objective studies; use one objective, not several"
        )
    return [
        t
        for t in study.get_trials(deepcopy=False)
        if t.number != trial.number and t.state != TrialState.WAITING
    ]
