"""The ask-and-tell loop of sequential model-based optimization."""

import copy
import os
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np

from fastls._inputs import as_flag
from fastls._stored import Stored
from fastls.tune import _display, _meta_table, _running
from fastls.tune._alignment import Omissions
from fastls.tune._database import Database
from fastls.tune._experience import Experience
from fastls.tune._ledger import Ledger
from fastls.tune._settings import checked_candidates, checked_experience, checked_seed, checked_text
from fastls.tune._space import Labels, Space, SpaceLike
from fastls.tune._storage import Header, StoredStudy
from fastls.tune._trial import Record, Trial, checked_score, finished
from fastls.tune._workers import this_worker
from fastls.tune.strategies import Exhausted, Problem, make_strategy


class Study(Stored):
    """A search for the best hyperparameters on one data set.

    Parameters
    ----------
    space : mapping or list of mappings
        Each name's `Float`, `Int` or `Choice`. A list holds alternatives.
    maximize : bool
        Whether a higher score is better.
    strategy : str or regressor, default "auto"
        "auto", "fmlp", "mlp", "gp", "smac", "scot", "mkl-gp", "random", "grid", or a surrogate of your
        own with `predict(X, return_std=True)`.
    experience : Experience, optional
        Runs on other data sets. What overlaps with `space` is used, and one warning names the rest.
    candidates : list of dict, optional
        The only configurations to propose.
    meta_features : dict or sequence, optional
        Characteristics of this data set, such as `tune.meta_features(X, y)`.
    storage : path, optional
        An SQLite file that keeps the trials. The same call resumes the study, also in many processes at once.
    name : str, optional
        The study's name in `storage`, which needs one, and its data set's name as experience.
    model : str, optional
        What is being tuned. `Experience.open` reads the studies of one model.
    seed : int, optional
        Makes a sequential study repeat.

    Examples
    --------
    >>> from fastls import tune
    >>> study = tune.Study({"x": tune.Int(-3, 3)}, maximize=False, strategy="random", seed=0)
    >>> study.optimize(lambda params: (params["x"] - 1) ** 2)
    >>> study.best_params, len(study.trials)
    ({'x': 1}, 7)
    """

    __module__ = "fastls.tune"

    def __init__(
        self,
        space: SpaceLike,
        *,
        maximize: bool,
        strategy: Any = "auto",
        experience: Experience | None = None,
        candidates: Iterable[Mapping[str, Any]] | None = None,
        meta_features: Mapping[str, float] | Sequence[float] | None = None,
        storage: str | os.PathLike[str] | None = None,
        name: str | None = None,
        model: str | None = None,
        seed: int | None = None,
    ) -> None:
        checked = Space(space)
        self._maximize, self._method = as_flag(maximize, "maximize"), strategy
        self._name, model = checked_text("name", name), checked_text("model", model)
        experience, seed = checked_experience(experience), checked_seed(seed)
        pool = checked_candidates(candidates, checked)
        features = {} if meta_features is None else _meta_table.one_dataset(meta_features)
        stored = None
        if storage is not None:
            if name is None:
                raise ValueError("storage needs a name for the study, such as name='churn'")
            header = Header(name, model, self._maximize, checked.to_json(), features)
            stored = StoredStudy(Database(storage, create=True), header)
            features = stored.header.meta_features
        omissions = Omissions()
        past = experience._aligned(checked, omissions, own=stored.uid if stored else None)
        self._problem = Problem(checked, pool, past, _meta_table.renamed(features, past), seed)
        self._strategy = make_strategy(strategy, self._problem)
        self._ledger = Ledger(checked, self._maximize, stored)
        if stored and stored.uid:
            self._ledger.refresh()
        notes = [omissions.describe("past runs"), self._ledger.omissions.describe("trials of another space")]
        if any(notes):
            warnings.warn(". ".join(filter(None, notes)), UserWarning, stacklevel=2)
        if stored:
            stored.register()

    def ask(self) -> Trial:
        """Start a trial. Until its result is told, other suggestions keep away from it.

        Raises
        ------
        Exhausted
            If every configuration has been proposed.
        """
        return self._ask(this_worker())

    def tell(self, trial: Trial | int, score: float) -> None:
        """Give a trial, or the trial of that number, its score. NaN or infinity marks it as failed."""
        self._tell(trial, checked_score(score))

    def add(self, params: Mapping[str, Any], score: float) -> Trial:
        """Record a result obtained elsewhere. `params` must be in the space."""
        score = checked_score(score)
        try:
            labels = self._problem.space.check(params)
        except ValueError as error:
            raise ValueError(f"params: {error}") from None
        with self._ledger.changing() as writes:
            record = Record(len(self._ledger.trials), labels, "pending", None, None, time.time(), None, None)
            writes.append(finished(record, score, None, None))
        return self._ledger.trials[record.number]

    def optimize(
        self,
        objective: Callable[[dict[str, Any]], float],
        n_trials: int | None = 30,
        timeout: float | None = None,
        n_jobs: int | None = 1,
        executor: Executor | None = None,
        callbacks: Iterable[Callable[["Study", Trial], object]] = (),
    ) -> None:
        """Run trials until `n_trials` more are done, the time is up or the space runs out.

        A trial whose objective raises or returns NaN is recorded as failed. If the first ten fail, or all
        of a shorter run, and the study has no result yet, the cause is raised. Ctrl-C keeps what is done.

        Parameters
        ----------
        objective : callable
            Takes a dict of hyperparameters and returns the score.
        n_trials : int or None, default 30
            None sets no limit.
        timeout : float, optional
            No trial starts after this many seconds. Running ones finish.
        n_jobs : int, default 1
            Trials to run at a time; -1 means one for each CPU. Without an `executor` they run in threads.
        executor : concurrent.futures.Executor or dask.distributed.Client, optional
            Runs the trials: as many at a time as it has workers, unless `n_jobs` is above 1.
        callbacks : list of callable
            `callback(study, trial)` is called after each trial, and ends the run by returning True.
        """
        _running.Run(self, objective, n_trials, timeout, n_jobs, executor, callbacks).execute()

    @property
    def trials(self) -> list[Trial]:
        """Every trial in order, other workers' included."""
        self._ledger.refresh()
        return list(self._ledger.trials)

    @property
    def best_params(self) -> dict[str, Any]:
        """The hyperparameters of the first trial with the best score."""
        return self._ledger.params(self._best().number)

    @property
    def best_score(self) -> float:
        """The best score so far."""
        score = self._best().score
        assert score is not None
        return score

    def to_frame(self) -> Any:
        """The trials as a pandas frame (polars, if only that is installed), with labels for objects."""
        return _display.trials_frame(self.trials, self._problem.space)

    def __repr__(self) -> str:
        return _display.study_overview(self).text()

    def _repr_html_(self) -> str:
        return _display.study_overview(self).html()

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        del state["_strategy"]
        with self._ledger.lock:
            records = [trial._record for trial in self._ledger.trials]
            return state | {"_ledger": (copy.deepcopy(self._ledger.stored), records)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        stored, records = state["_ledger"]
        self._strategy = make_strategy(self._method, self._problem)
        self._ledger = Ledger(self._problem.space, self._maximize, stored)
        self._ledger.take_in(records)

    def _best(self) -> Trial:
        self._ledger.refresh()
        if self._ledger.best is None:
            raise ValueError("the study has no complete trial yet")
        return self._ledger.best

    def _propose(self) -> Labels:
        rng = np.random.default_rng([self._problem.seed, len(self._ledger.trials)])
        return self._strategy.propose(self._ledger.history, rng)

    def _ask(self, worker: str) -> Trial:
        ledger = self._ledger
        with ledger.lock:
            # A suggestion can take seconds, above all the first. So draft it before locking the file, and
            # make another only if other workers have changed the study in the meantime.
            draft, drafted_at = None, ledger.changes
            if ledger.stored and not ledger.interrupted:
                with suppress(Exhausted):
                    draft = self._propose()
            with ledger.changing() as writes:
                if ledger.interrupted:
                    number = min(ledger.interrupted)
                    labels = ledger.trials[number]._record.labels
                else:
                    number = len(ledger.trials)
                    labels = draft if draft is not None and drafted_at == ledger.changes else self._propose()
                writes.append(Record(number, labels, "pending", None, None, time.time(), None, worker))
            ledger.trials[number].params = ledger.params(number)
            return ledger.trials[number]

    def _tell(self, trial: Trial | int, score: float, error: str | None = None) -> None:
        if isinstance(trial, bool) or not isinstance(trial, Trial | Integral):
            raise TypeError(f"trial must come from ask(), or be its number, not {trial!r}; see also add()")
        number = trial.number if isinstance(trial, Trial) else int(trial)
        with self._ledger.changing() as writes:
            known = self._ledger.trials
            record = known[number]._record if 0 <= number < len(known) else None
            if record is None or (isinstance(trial, Trial) and not trial._is_of(record)):
                raise ValueError(f"trial {number} was not asked of this study")
            if record.worker is None:
                raise ValueError(f"trial {number} has already been told: it is {record.state}")
            writes.append(finished(record, score, error, max(time.time() - record.started, 0.0)))
        if isinstance(trial, Trial):
            trial._record = writes[-1]

    def _interrupt(self, worker: str) -> None:
        """Free a worker's pending trials to be handed out again."""
        with self._ledger.changing() as writes:
            for number in self._ledger.pending.get(worker, ()):
                writes.append(self._ledger.trials[number]._record._replace(state="interrupted"))
