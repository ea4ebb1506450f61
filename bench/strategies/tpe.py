"""Optuna's TPE as a strategy for `tune.compare`."""

from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from fastls.tune.space._space import Labels
from fastls.tune.strategies import History, Problem
from fastls.tune.strategies._feasible_set import FeasibleSet


class TPE:
    """TPE with its defaults. It searches numbers as ordered, and gets the nearest untried candidate.

    So it never spends a trial on a repeat, as it would by itself.
    """

    def __init__(self, problem: Problem) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._study = optuna.create_study(
            direction="maximize", sampler=optuna.samplers.TPESampler(seed=problem.seed)
        )
        self._space, self._feasible_set = problem.space, FeasibleSet(problem)
        (branch,) = problem.space.branches
        self._variables = branch.variables
        self._distributions: dict[str, BaseDistribution] = {
            name: CategoricalDistribution([str(axis.code(label)) for label in axis.labels])
            if axis.labels
            else FloatDistribution(0, 1)
            for name, axis in problem.space.axes.items()
        }
        self._n_told = 0

    def propose(self, history: History, rng: np.random.Generator) -> Labels:
        for row, score in zip(history.rows[self._n_told :], history.scores[self._n_told :], strict=True):
            params: dict[str, Any] = {
                s.axis.name: str(row[s.column])
                if s.axis.labels
                else float(s.domain.unit(row[s.column, None])[0])
                for s in self._variables
                if not np.isnan(row[s.column])
            }
            distributions = {name: self._distributions[name] for name in params}
            self._study.add_trial(
                optuna.create_trial(params=params, distributions=distributions, value=score)
            )
        self._n_told = len(history)

        trial, wish = self._study.ask(), np.full((1, len(self._variables)), np.nan)
        for variable in self._variables:
            if variable.active(wish)[0]:
                name, distribution = variable.axis.name, self._distributions[variable.axis.name]
                if isinstance(distribution, CategoricalDistribution):
                    wish[0, variable.column] = float(
                        str(trial.suggest_categorical(name, distribution.choices))
                    )
                else:
                    wish[0, variable.column] = variable.domain.at(
                        np.array([trial.suggest_float(name, 0, 1)])
                    )[0]
        self._study.tell(trial, state=optuna.trial.TrialState.FAIL)  # the candidate is told in its place
        assert self._feasible_set.listed is not None
        free = self._feasible_set.listed.rows[rng.permutation(self._feasible_set.free(history))]
        distances = np.linalg.norm(self._space.features(free) - self._space.features(wish), axis=1)
        return self._space.labels(free[distances.argmin()])
