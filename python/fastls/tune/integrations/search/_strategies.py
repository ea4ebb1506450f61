"""Variants of "auto" for a known estimator: cost-aware proposals, and a bandit over several models."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from fastls.tune.experience.bundled import log_cost, options_to_race
from fastls.tune.experience.runs._alignment import align
from fastls.tune.experience.runs._run_table import RunTable
from fastls.tune.models._boosting import Booster
from fastls.tune.models._catalogue import tunes_family
from fastls.tune.models._wrappers import Option
from fastls.tune.space._dimensions import Array
from fastls.tune.space._space import Labels
from fastls.tune.strategies import Exhausted, FeasibleSet, History, Problem
from fastls.tune.strategies._auto import Auto
from fastls.tune.strategies._maximise import Objective
from fastls.tune.strategies._portfolio import portfolio
from fastls.tune.strategies.surrogates._transfer import TransferProcess

# A trial is chosen by its expected improvement over its expected time to this power. In replays of the
# bundle, 2 halves the time of ten trials at the same loss, and 3 loses quality.
COST_POWER = 2.0
# The power for the first trials, which must differ from each other more than they must be quick.
PORTFOLIO_COST_POWER = 0.5
# After so many trials the power falls as 1 / n, so that a long search also reaches the slow configurations.
COST_TRIALS = 10
# It also falls when scores vary widely: once the median trial's loss is this share above the best.
COST_SPREAD = 0.05
# The optimistic bonus of a model: the share of the loss that tuning may still remove after its first trial,
# divided by n after n trials. Models with experience and boosted models start near their best. Others get a
# bonus for each hyperparameter, up to BONUS_HYPERPARAMETERS of them.
BONUS_NEAR_BEST = 0.02
BONUS_PER_HYPERPARAMETER = 0.05
BONUS_HYPERPARAMETERS = 3


def strategy_for(estimator: Any, problem: Problem, experience: Sequence[RunTable]) -> Auto:
    if models := options_to_race(estimator, problem.space):
        return Race(problem, models, experience)
    cost = None if problem.past is None else log_cost(estimator, problem.space)
    return Auto(problem) if cost is None else CostAware(problem, cost)


class CostAware(Auto):
    """Expected improvement per second (Snoek et al. 2012), by the times of the bundled runs."""

    def __init__(self, problem: Problem, log_seconds: Callable[[Array], Array]) -> None:
        super().__init__(problem)
        self._log_seconds = log_seconds

    def acquisition(self, predict: Any, seen: Any, history: History, *more: Any, **options: Any) -> Objective:
        log_improvement = super().acquisition(predict, seen, history, *more, **options)
        power = COST_POWER * COST_TRIALS / max(len(history), COST_TRIALS)
        if len(scores := history.scores[history.having("complete")]):
            spread, usual = scores.max() - np.median(scores), COST_SPREAD * _loss(scores.max())
            power *= usual / spread if spread > usual else 1
        return lambda X: log_improvement(X) - power * self._log_seconds(X)

    def _from_portfolio(self, history: History, rng: np.random.Generator) -> Array:
        if self._portfolio is None and isinstance(process := self.surrogate, TransferProcess):
            own = np.random.default_rng(self.problem.seed)
            self._portfolio = portfolio(
                process.prior, self.feasible_set, own, lambda X: PORTFOLIO_COST_POWER * self._log_seconds(X)
            )
        return super()._from_portfolio(history, rng)


class Race(Auto):
    """Tunes each model of a choice by its own strategy. Each trial goes to the one that may end up best."""

    def __init__(self, problem: Problem, models: list[Option], experience: Sequence[RunTable]) -> None:
        super().__init__(problem)
        self._models, self._strategies, self._shares = models, list[Auto](), list[float]()
        for model in models:
            own = replace(problem, space=model.space, past=align(experience, model.space))
            self._strategies.append(strategy_for(model.estimator, own, experience))
            near_best = own.past is not None or isinstance(
                tunes_family(model.estimator, own.space.axes), Booster
            )
            count = min(len(own.space.axes) - 1, BONUS_HYPERPARAMETERS)
            self._shares.append(BONUS_NEAR_BEST if near_best else BONUS_PER_HYPERPARAMETER * count)

    def propose(
        self, history: History, rng: np.random.Generator, feasible_set: FeasibleSet | None = None
    ) -> Labels:
        if feasible_set is not None:
            return super().propose(history, rng, feasible_set)
        histories = [self._history_of(model, history) for model in self._models]
        bounds = self._upper_bounds(histories)
        for index in sorted(range(len(bounds)), key=lambda index: -bounds[index]):
            strategy, own = self._strategies[index], histories[index]
            if not len(own) and strategy.problem.past is None:
                return _starting_point(self._models[index])
            with suppress(Exhausted):
                return strategy.propose(own, rng)
        raise Exhausted("all configurations of the space have been proposed")

    def _history_of(self, model: Option, history: History) -> History:
        space, own = self.problem.space, History(model.space)
        chosen = history.rows[:, list(space.axes).index(model.step)] == space.axes[model.step].code(
            model.label
        )
        scores = history.estimates()[0]
        for number in np.flatnonzero(chosen).tolist():
            labels = space.labels(history.rows[number])
            if history.having("pending")[number]:
                own.record(number, labels, "pending")
            else:  # A pruned trial counts with its forecast.
                own.record(
                    number, labels, "complete" if np.isfinite(scores[number]) else "failed", scores[number]
                )
        return own

    def _upper_bounds(self, histories: list[History]) -> Array:
        """An upper bound on the score that each model may reach. Models without a trial come first."""
        bests = np.array([max(own.scores[own.having("complete")], default=-math.inf) for own in histories])
        counts = np.array([len(own) for own in histories])
        if not counts.all() or bests.max() == -math.inf:
            return -counts.astype(float)

        return np.asarray(bests + _loss(bests.max()) * np.array(self._shares) / counts)


def _loss(score: float) -> float:
    """Scores are negated losses, or else measures like accuracy that end at 1."""
    return 1 - score if 0 < score <= 1 else abs(score)


def _starting_point(model: Option) -> Labels:
    """The model's own values where the space has them, and the middle of the space elsewhere."""
    space, given = model.space, model.estimator.get_params()
    own: Labels = {}
    for variable in space.branches[0].variables:
        with suppress(KeyError, ValueError):
            own = space.check_part(own | {variable.axis.name: given[variable.axis.name]})
    return space.labels(space.pinned(own).at(np.full((1, len(space.axes) + 1), 0.5))[0])
