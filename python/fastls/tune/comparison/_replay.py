"""Replays tuning on tables of known results, one held-out data set at a time."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from fastls._inputs import as_count
from fastls._output._progress import Progress
from fastls._output._warnings import warn
from fastls.tune.comparison._comparison import OPTIMAL, Comparison
from fastls.tune.experience._experience import Experience, tables_of
from fastls.tune.experience.runs._alignment import Omissions, align
from fastls.tune.space._dimensions import Array
from fastls.tune.space._space import Space, SpaceLike, row_key, row_keys
from fastls.tune.strategies import PastRuns
from fastls.tune.study._engine import Engine
from fastls.tune.study._loop import InBatches, run_trials
from fastls.tune.study._outcome import Outcome
from fastls.tune.study._trial import Trial

# The curves of every data set and seed are held in memory.
MAX_TRIALS = 100_000
MAX_SEEDS = 10_000


def compare(
    past: Experience,
    space: SpaceLike,
    strategies: Iterable[Any] | Mapping[str, Any],
    n_trials: int = 50,
    seeds: int | Iterable[int] = 3,
    *,
    datasets: Iterable[Any] | None = None,
) -> Comparison:
    """Compare strategies by replaying past runs, leaving one data set out at a time.

    Each strategy gets the other data sets as experience and the held-out one's configurations as
    candidates. It learns a held-out score only by trying that configuration.

    Parameters
    ----------
    past : Experience
        The runs. Repeats of a configuration on the held-out data set count with their mean score.
    space : mapping or list of mappings
        The hyperparameters, as for `Study`.
    strategies : list or dict
        Names or regressors, as for `Study`. A dict gives them labels.
    n_trials : int, default 50
        The curves' length. They stay level once the candidates run out.
    seeds : int or list of int, default 3
        How many times to replay each data set, or the seeds themselves.
    datasets : list, optional
        The data sets to hold out; by default each in turn. Their results do not depend on which others
        are listed, so a long comparison can be run in parts.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from fastls import tune
    >>> runs = {"data": ["a"] * 3 + ["b"] * 3, "depth": [1, 2, 3] * 2, "score": [1, 2, 5, 2, 4, 6]}
    >>> past = tune.Experience.from_frame(runs, dataset="data", score="score", maximize=True)
    >>> tune.compare(past, {"depth": tune.Int(1, 3)}, ["grid", "auto"], n_trials=3)
    Regret in % on 2 data sets, by trial
               1     3   mean
    grid  100.00  0.00  54.17
    auto    0.00  0.00   0.00
    """
    if not isinstance(past, Experience):
        raise TypeError(
            f"past must be a tune.Experience, not {type(past).__name__}; see Experience.from_frame"
        )
    checked, labelled, seed_list = Space(space), _labelled(strategies), _seeds(seeds)
    n_trials = as_count(n_trials, "n_trials", minimum=1, maximum=MAX_TRIALS)
    omissions = Omissions()
    aligned = align(tables_of(past), checked, omissions)
    folds = [] if aligned is None else _folds(past, aligned, checked, datasets)
    if not folds:
        raise ValueError("past has no run on the data sets to hold out that is a configuration of space")
    if note := omissions.describe("past runs"):
        warn(note)
    for strategy in labelled.values():  # a wrong one should fail before the long run
        folds[0].engine(strategy, 0)

    replays = {label: np.empty((2, len(folds), len(seed_list), n_trials)) for label in labelled}
    with Progress("compare", len(folds) * len(labelled) * len(seed_list), "replay") as progress:
        for i, j in np.ndindex(len(folds), len(seed_list)):
            for label, strategy in labelled.items():
                replays[label][:, i, j] = folds[i].replay(strategy, seed_list[j], n_trials)
                progress.advance()
    return Comparison([fold.name for fold in folds], replays)


class _Fold:
    """One held-out data set."""

    def __init__(self, past: Experience, aligned: PastRuns, space: Space, index: int, runs: Any) -> None:
        self.name = aligned.names[index]
        self._past, self._space, self._index = past, space, index
        described = {name: values[index] for name, values in (aligned.meta_features or {}).items()}
        self._meta_features = {name: value for name, value in described.items() if np.isfinite(value)}
        # In the order of their values, since the table's order might follow the scores.
        keyed = np.nan_to_num(aligned.rows[runs], nan=-np.inf)
        _, first, group = np.unique(keyed, axis=0, return_index=True, return_inverse=True)
        self._rows, group = aligned.rows[runs[first]], group.ravel()
        # Means of the differences from one repeat, so that equal scores stay exactly equal.
        scores = aligned.scores[runs] / 2
        self._scores = 2 * (
            scores[first] + np.bincount(group, scores - scores[first][group]) / np.bincount(group)
        )

    def engine(self, strategy: Any, seed: int) -> Engine:
        return Engine.open(
            self._space,
            maximize=True,
            method=strategy,
            experience=tables_of(self._past.without(self.name)),
            candidates=self._space.labels_of_each(self._rows),
            meta_features=self._meta_features or None,
            seed=int(np.random.SeedSequence([seed, self._index]).generate_state(1)[0]),
        )

    def replay(self, strategy: Any, seed: int, n_trials: int) -> Array:
        """The hyperparameter rank and the regret after each trial."""
        engine, table = (
            self.engine(strategy, seed),
            dict(zip(row_keys(self._rows), self._scores, strict=True)),
        )
        ordered = np.sort(self._scores)
        found = np.full(n_trials, ordered[-1])

        def look_up(trials: list[Trial]) -> list[Outcome]:
            (trial,) = trials
            found[trial.number] = table[row_key(self._space.row(engine.labels(trial.number)))]
            return [Outcome.of_score(float(found[trial.number]))]

        def can_improve() -> bool:
            return engine.best is None or bool(engine.best.score != ordered[-1])

        run_trials(engine, InBatches(look_up), n_trials, may_start=can_improve, quiet=True)
        best = np.maximum.accumulate(found)
        rank = 1 + len(ordered) - np.searchsorted(ordered, best, side="right")
        return np.array([rank, (ordered[-1] / 2 - best / 2) / (ordered[-1] / 2 - ordered[0] / 2 or 1.0)])


def _folds(past: Experience, aligned: PastRuns, space: Space, datasets: Iterable[Any] | None) -> list[_Fold]:
    if isinstance(datasets, str):
        raise TypeError(f"datasets must be a list of names, not {datasets!r}")
    skipped = set() if datasets is None else set(map(str, past.without(*datasets).datasets))
    exact = np.flatnonzero(space.holds(aligned.rows))
    exact = exact[np.argsort(aligned.datasets[exact], kind="stable")]
    indices, starts = np.unique(aligned.datasets[exact], return_index=True)
    return [
        _Fold(past, aligned, space, int(index), runs)
        for index, runs in zip(indices, np.split(exact, starts)[1:], strict=True)
        if str(aligned.names[index]) not in skipped
    ]


def _labelled(strategies: Iterable[Any] | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(strategies, str) or not isinstance(strategies, Iterable):
        raise TypeError(f"strategies must be a list or a dict, not {strategies!r}")
    if isinstance(strategies, Mapping):
        pairs = [(str(label), strategy) for label, strategy in strategies.items()]
    else:
        pairs = [
            (s if isinstance(s, str) else getattr(s, "__name__", type(s).__name__), s) for s in strategies
        ]
    labels = [label for label, _ in pairs]
    if not labels:
        raise ValueError("strategies is empty")
    for label in labels:
        if [*labels, OPTIMAL].count(label) > 1:
            raise ValueError(f"strategies: the name {label!r} is taken; a dict can give each another label")
    return dict(pairs)


def _seeds(seeds: int | Iterable[int]) -> list[int]:
    if isinstance(seeds, Integral) or not isinstance(seeds, Iterable):
        return list(range(as_count(seeds, "seeds", minimum=1, maximum=MAX_SEEDS)))
    listed = [as_count(seed, "seeds", minimum=0, maximum=2**64 - 1) for seed in seeds]
    if not listed:
        raise ValueError("seeds is empty")
    return listed
