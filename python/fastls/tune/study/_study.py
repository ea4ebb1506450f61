"""The ask-and-tell loop of sequential model-based optimization."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any, Literal, Self

from fastls._output._warnings import warn
from fastls._stored import Stored
from fastls.tune.experience._experience import Experience, tables_of
from fastls.tune.experience.runs import _meta_table
from fastls.tune.experience.runs._alignment import Omissions
from fastls.tune.space._dimensions import Dimension
from fastls.tune.space._space import Space, SpaceLike
from fastls.tune.storage._workers import this_worker
from fastls.tune.strategies._importances import importances
from fastls.tune.study import _display
from fastls.tune.study._engine import Engine, NoBestTrial, engine_state
from fastls.tune.study._optimize import DEFAULT_TRIALS, optimize
from fastls.tune.study._outcome import CannotPrune, Outcome, checked_result
from fastls.tune.study._settings import (
    checked_candidates,
    checked_constraint,
    checked_directions,
    checked_pruner,
    checked_seed,
    checked_text,
)
from fastls.tune.study._trial import Trial


class Study(Stored):
    """A search for the best hyperparameters on one data set.

    Parameters
    ----------
    space : mapping or list of mappings
        Each name's `Float`, `Int` or `Choice`. A list holds alternatives.
    maximize : bool or list of bool
        Whether a higher score is better. With a list there are several objectives, and scores are tuples.
    strategy : str or regressor, default "auto"
        "auto", "fmlp", "mlp", "gp", "smac", "scot", "mkl-gp", "random", "grid", or a surrogate of your
        own with `predict(X, return_std=True)`.
    experience : Experience, optional
        Runs on other data sets. What overlaps with `space` is used, and one warning names the rest.
        Of several objectives, it informs the first.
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
    pruner : "auto" or None, default "auto"
        What answers `trial.should_prune()`: a forecast from the trial's reports, or nothing ("no").
    constraint : callable, optional
        `constraint(params)` is True for the configurations that may be proposed. For what only a trial can
        measure, see `Trial.set_constraint`.

    Examples
    --------
    >>> from fastls import tune
    >>> study = tune.Study({"x": tune.Int(-3, 3)}, maximize=False, strategy="random", seed=0)
    >>> study.optimize(lambda params: (params["x"] - 1) ** 2)
    >>> study.best_params, len(study.trials)
    ({'x': 1}, 7)
    """

    _format = 3

    def __init__(
        self,
        space: SpaceLike,
        *,
        maximize: bool | Sequence[bool],
        strategy: Any = "auto",
        experience: Experience | None = None,
        candidates: Iterable[Mapping[str, Any]] | None = None,
        meta_features: Mapping[str, float] | Sequence[float] | None = None,
        storage: str | os.PathLike[str] | None = None,
        name: str | None = None,
        model: str | None = None,
        seed: int | None = None,
        pruner: Literal["auto"] | None = "auto",
        constraint: Callable[[dict[str, Any]], bool] | None = None,
    ) -> None:
        checked, omissions = Space(space), Omissions()
        self._engine = Engine.open(
            checked,
            maximize=checked_directions(maximize),
            method=strategy,
            name=checked_text("name", name),
            model=checked_text("model", model),
            experience=tables_of(experience),
            omissions=omissions,
            seed=checked_seed(seed),
            candidates=checked_candidates(candidates, checked),
            meta_features=None if meta_features is None else _meta_table.one_dataset(meta_features),
            storage=storage,
            prunes=checked_pruner(pruner),
            constraint=checked_constraint(constraint),
            as_given=False,
        )
        notes = [omissions.describe("past runs"), self._engine.omissions.describe("trials of another space")]
        if any(notes):
            warn(". ".join(filter(None, notes)))
        self._engine.register()

    @classmethod
    def load(cls, path: str | os.PathLike[str], name: str) -> "Study":
        """Open a stored study without its space. The file changes only if the study then goes on.

        It goes on with its candidates, seed, pruner and strategy ("auto" in place of a regressor), and no
        experience. It cannot if it had a `constraint` or objects in its space, which a file does not hold.
        Labels stand for such objects.

        Parameters
        ----------
        path : path
            The study's `storage`.
        name : str
            One of `tune.studies(path)`.

        Examples
        --------
        >>> import os, tempfile
        >>> from fastls import tune
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = os.path.join(folder, "runs.db")
        ...     with tune.Study({"x": tune.Int(0, 3)}, maximize=True, storage=path, name="a") as study:
        ...         study.optimize(lambda params: -abs(params["x"] - 2))
        ...     with tune.Study.load(path, "a") as loaded:
        ...         loaded.best_params
        {'x': 2}
        """
        study = cls.__new__(cls)
        study._engine = Engine.load(path, name)
        return study

    def close(self) -> None:
        """Release the storage file, so that it can be moved or deleted. A `with` block ends with this.

        The trials can still be read, as they were last seen. Adding more opens the file for each write.
        """
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def ask(self) -> Trial:
        """Start a trial. Until its result is told, other suggestions keep away from it.

        Raises
        ------
        Exhausted
            If every configuration has been proposed.
        """
        return self._engine.ask(this_worker())

    def tell(
        self,
        trial: Trial | int,
        score: float | Sequence[float] | None = None,
        *,
        state: Literal["pruned"] | None = None,
    ) -> None:
        """Give a trial, or the trial of that number, its score. NaN or infinity marks it as failed.

        For a trial that was stopped early, pass `state="pruned"` and no score.
        """
        if state is not None and (state != "pruned" or score is not None):
            raise ValueError(f"state can only be 'pruned', without a score; got {state!r} and {score!r}")
        if state and self._engine.problem.n_objectives > 1:
            raise CannotPrune
        self._engine.tell(trial, Outcome("pruned") if state else self._outcome(score))

    def enqueue(self, params: Mapping[str, Any]) -> None:
        """Have a configuration tried next, in turn and also if it has been before.

        The strategy fills in what `params` leave out. With `storage`, any worker may take it.

        Examples
        --------
        >>> from fastls import tune
        >>> study = tune.Study({"rate": tune.Float(0, 1), "depth": tune.Int(1, 9)}, maximize=True)
        >>> study.enqueue({"rate": 0.1})
        >>> study.ask().params["rate"]
        0.1
        """
        try:
            self._engine.enqueue(params)
        except ValueError as error:
            raise ValueError(f"params: {error}") from None

    def add(self, params: Mapping[str, Any], score: float | Sequence[float]) -> Trial:
        """Record a result obtained elsewhere. `params` must be in the space."""
        outcome = self._outcome(score)
        try:
            labels = self._engine.problem.space.check(params)
        except ValueError as error:
            raise ValueError(f"params: {error}") from None
        return self._engine.add(labels, outcome)

    def _outcome(self, score: object) -> Outcome:
        return Outcome.of_score(checked_result(score, self._engine.problem.n_objectives))

    def optimize(
        self,
        objective: Callable[..., float | Sequence[float]],
        n_trials: int | None = DEFAULT_TRIALS,
        timeout: float | None = None,
        n_jobs: int | None = 1,
        executor: Executor | None = None,
        callbacks: Iterable[Callable[["Study", Trial], object]] = (),
        *,
        trial_timeout: float | None = None,
    ) -> None:
        """Run trials until `n_trials` more are done, the time is up or the space runs out.

        A trial whose objective raises or returns NaN is recorded as failed, and the first exception of each
        type gives a warning. If the first ten trials raise, or all of a shorter run, and the study has no
        result yet, the cause is raised. Ctrl-C keeps what is done.

        Parameters
        ----------
        objective : callable
            Takes a dict of hyperparameters and returns the score. A second parameter named `trial` gets the
            `Trial`, for reports, pruning, notes and constraints.
        n_trials : int or None, default 30, or no limit if there is a `timeout`
            None sets no limit. Pruned and failed trials count.
        timeout : float, optional
            No trial starts after this many seconds. Running ones finish.
        n_jobs : int, default 1
            Trials to run at a time; -1 means one for each CPU. Without an `executor` they run in threads.
        executor : concurrent.futures.Executor or dask.distributed.Client, optional
            Runs the trials: as many at a time as it has workers, unless `n_jobs` is above 1.
        callbacks : list of callable
            `callback(study, trial)` is called after each trial, and ends the run by returning True. One that
            asks for the best trial while there is none is skipped.
        trial_timeout : float, optional
            A trial that takes more seconds is ended and fails, and so does one whose process dies. Trials
            then run in other processes, so the objective must be picklable by cloudpickle.
        """
        listed = [callbacks] if callable(callbacks) else list(callbacks or ())
        if not all(map(callable, listed)):
            raise TypeError(f"callbacks must be a list of functions, not {callbacks!r}")
        bound = [partial(callback, self) for callback in listed]
        optimize(
            self._engine, objective, n_trials, timeout, n_jobs, executor, bound, trial_timeout=trial_timeout
        )

    @property
    def trials(self) -> list[Trial]:
        """Every trial in order, other workers' included."""
        return self._engine.trials()

    @property
    def best_trial(self) -> Trial:
        """The first of the feasible trials with the best score.

        A feasible trial lies in the space, passes `constraint`, and has set and met every constraint that
        any trial has set.
        """
        if self._engine.problem.n_objectives > 1:
            raise ValueError("a study of several objectives has no one best trial: choose from best_trials")
        self._engine.refresh()
        if self._engine.best is None:
            if count := len(self._engine.snapshot().having("complete")):
                raise NoBestTrial(
                    f"the study has no feasible trial yet: {count} complete ones break a constraint, did not "
                    "set one that another trial set, or lie outside the space; see to_frame()"
                )
            raise NoBestTrial("the study has no complete trial yet")
        return self._engine.best

    @property
    def best_trials(self) -> list[Trial]:
        """The Pareto front, in the order of the trials: the feasible ones that no other beats.

        One trial beats another if it is better in some objective and worse in none.

        Examples
        --------
        >>> from fastls import tune
        >>> study = tune.Study({"x": tune.Int(0, 9)}, maximize=[True, False], strategy="grid")
        >>> study.optimize(lambda params: (min(params["x"], 2), params["x"]))
        >>> [trial.score for trial in study.best_trials]
        [(0.0, 0.0), (1.0, 1.0), (2.0, 2.0)]
        """
        return self._engine.front()

    @property
    def best_params(self) -> dict[str, Any]:
        """The hyperparameters of the best trial."""
        return self._engine.params(self.best_trial.number)

    @property
    def best_score(self) -> float:
        """The score of the best trial."""
        return float(self.best_trial.score)

    @property
    def space(self) -> dict[str, Dimension] | list[dict[str, Dimension]]:
        """Each name's dimension; a list of such dicts if there are alternatives."""
        alternatives = [dict(each) for each in self._engine.problem.space.alternatives]
        return alternatives if len(alternatives) > 1 else alternatives[0]

    @property
    def name(self) -> str | None:
        """The study's name, if it has one."""
        return self._engine.name

    @property
    def maximize(self) -> bool | list[bool]:
        """Whether a higher score is better; a list if there are several objectives."""
        maximize = self._engine.maximize
        return list(maximize) if isinstance(maximize, tuple) else maximize

    def importances(self) -> dict[str, float]:
        """How much each hyperparameter moves the score over the space: shares of 1, the largest first.

        A share is the variance that drawing only this hyperparameter anew would cause, by a Gaussian process
        on the complete and pruned trials. A conditional one counts where it exists. All are 0 if the scores
        are equal.

        Examples
        --------
        >>> from fastls import tune
        >>> study = tune.Study({"x": tune.Float(0, 1), "y": tune.Float(0, 1)}, maximize=True, seed=0)
        >>> study.optimize(lambda params: params["x"] + 3 * params["y"], n_trials=12)
        >>> {name: round(share, 1) for name, share in study.importances().items()}
        {'y': 0.9, 'x': 0.1}
        """
        return importances(engine_of(self, one_objective=True).history(), self._engine.problem.space)

    def to_frame(self) -> Any:
        """The trials and their notes as a pandas frame.

        Labels stand for objects.
        """
        return _display.trials_frame(self._engine.snapshot())

    def __repr__(self) -> str:
        return _display.study_overview(self._engine.snapshot()).text()

    def _repr_html_(self) -> str:
        return _display.study_overview(self._engine.snapshot()).html()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_engine": self._engine.to_state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._engine = Engine.from_state(vars(self)["_engine"])

    @classmethod
    def _upgrade(cls, state: dict[str, Any], found: int) -> dict[str, Any]:
        if found < 2:
            problem, method, maximize, name = map(state.pop, ("_problem", "_method", "_maximize", "_name"))
            state["_engine"] = engine_state(problem, method, maximize, name, *state.pop("_ledger"))
        if found < 3:
            state["_engine"] |= {"as_given": True, "refused": []}
            if state["_engine"]["storage"]:
                state["_engine"]["storage"]["closed"] = False
        return state


def engine_of(study: object, *, one_objective: bool = False) -> Engine:
    """The engine of a `study` argument."""
    if not isinstance(study, Study):
        raise TypeError(f"study must be a tune.Study, such as a search's study_, not {type(study).__name__}")
    if one_objective and study._engine.problem.n_objectives > 1:
        raise ValueError(
            "study has several objectives, and this needs one: see best_trials and plot.pareto_front"
        )
    return study._engine


def study_of(engine: Engine) -> Study:
    study = Study.__new__(Study)
    study._engine = engine
    return study
