"""The curves that `compare` returns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastls._output._frames import make_frame
from fastls._output._report import Report, Section
from fastls._stored import Stored
from fastls.tune.space._dimensions import Array

OPTIMAL = "optimal"
MEASURES = ("average_rank", "hyperparameter_rank", "regret")


class Comparison(Stored):
    """How good each strategy's best result was after each number of trials. `compare` makes it.

    Each measure maps the strategies' names and "optimal", an oracle that starts with the best
    configuration, to an array whose entry `t - 1` is the mean over data sets and seeds after `t` trials.
    Lower is better.

    Attributes
    ----------
    average_rank : dict
        The rank among the strategies and the oracle. Ties share the mean of their ranks.
    hyperparameter_rank : dict
        1 + the number of configurations that are strictly better than the best one found.
    regret : dict
        The gap to the best score, as a share of the data set's range of scores (0 if it has none).
    stderr : dict
        `stderr["regret"][name]` and so on: standard errors over the data sets, NaN with only one.
    datasets : list
        The data sets that were held out.

    Examples
    --------
    >>> from fastls import tune
    >>> runs = {"data": ["a", "a", "b", "b"], "depth": [1, 2, 1, 2], "score": [0.7, 0.9, 0.8, 0.6]}
    >>> past = tune.Experience.from_frame(runs, dataset="data", score="score", maximize=True)
    >>> tune.compare(past, {"depth": tune.Int(1, 2)}, ["grid"], n_trials=2).average_rank
    {'grid': array([1.75, 1.5 ]), 'optimal': array([1.25, 1.5 ])}
    """

    average_rank: dict[str, Array]
    hyperparameter_rank: dict[str, Array]
    regret: dict[str, Array]

    def __init__(self, datasets: Sequence[Any], replays: Mapping[str, Array]) -> None:
        # A replay is (hyperparameter rank and regret, data sets, seeds, trials). One seed may stand for all.
        self.datasets = list(datasets)
        oracle = np.array([1.0, 0.0]).reshape(2, 1, 1, 1)
        ranks, regrets = np.stack(np.broadcast_arrays(*replays.values(), oracle), axis=1)
        among = np.array([(ranks < own).sum(axis=0) + ((ranks == own).sum(axis=0) + 1) / 2 for own in ranks])
        names, count = [*replays, OPTIMAL], len(self.datasets)
        self.stderr: dict[str, dict[str, Array]] = {}
        for measure, values in zip(MEASURES, (among, ranks, regrets), strict=True):
            each = values.mean(axis=2)
            errors = each.std(axis=1) / (np.sqrt(count - 1) or np.nan)
            setattr(self, measure, dict(zip(names, each.mean(axis=1), strict=True)))
            self.stderr[measure] = dict(zip(names, errors, strict=True))

    def to_frame(self) -> Any:
        """A pandas frame with a row for each strategy and trial."""
        names, n_trials = np.array(list(self.regret), dtype=object), len(self.regret[OPTIMAL])
        columns = {
            "strategy": names.repeat(n_trials),
            "trial": np.tile(np.arange(1, n_trials + 1), len(names)),
        }
        for measure in MEASURES:
            columns[measure] = np.concatenate(list(getattr(self, measure).values()))
            columns[f"{measure}_stderr"] = np.concatenate(list(self.stderr[measure].values()))
        return make_frame(columns)

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()

    def _report(self) -> Report:
        n_trials = len(self.regret[OPTIMAL])
        shown = [t for t in (1, 3, 10, 30, 100) if t < n_trials] + [n_trials]
        rows = [["", *map(str, shown), "mean"]]
        for name, curve in self.regret.items():
            if name != OPTIMAL:
                values = [*(curve[t - 1] for t in shown), curve.mean()]
                rows.append([name, *(f"{100 * value:.2f}" for value in values)])
        return Report([Section([f"Regret in % on {len(self.datasets)} data sets, by trial"], rows)])
