"""Past tuning runs, from wherever they are kept."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from fastls._inputs import as_flag
from fastls._inputs.keys._ids import object_array
from fastls._output._warnings import warn
from fastls._stored import Stored
from fastls.tune.experience._overview import experience_overview
from fastls.tune.experience.runs import _imports
from fastls.tune.experience.runs._frames import dataset_name, read_columns, runs_frame
from fastls.tune.experience.runs._run_table import RunTable
from fastls.tune.space._space import SpaceLike
from fastls.tune.storage._database import Database
from fastls.tune.storage._stored_study import model_names


class Experience(Stored):
    """The scores that one model's hyperparameters got on other data sets.

    The class methods make one, `a + b` joins two, and `Experience()` is empty. `len` counts the runs.
    It never changes, and needs no space: each study takes what overlaps with its own.

    Examples
    --------
    >>> from fastls import tune
    >>> table = {"data": ["iris", "iris", "wine"], "C": [1, 10, 1], "accuracy": [0.9, 0.96, 0.98]}
    >>> past = tune.Experience.from_frame(table, dataset="data", score="accuracy", maximize=True)
    >>> past.datasets, len(past.without("wine"))
    (['iris', 'wine'], 2)
    """

    def __init__(self) -> None:
        self._sources: tuple[RunTable, ...] = ()
        self._space: Any = None

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        *,
        dataset: str = "dataset",
        score: str = "score",
        maximize: bool,
        meta_features: Any = None,
    ) -> Self:
        """Read a table with one run in each row.

        Empty rows, and runs without a finite score, are skipped. Stray spaces, letter case and numbers held
        as text make no difference.

        Parameters
        ----------
        frame : pandas, polars or Arrow table, or dict of columns
            Every column but the next two is a hyperparameter, whose cell is empty where it was inactive.
        dataset, score : str
            The columns that hold the data set's name and the score.
        maximize : bool
            Whether a higher score was better.
        meta_features : table, dict or list of str, optional
            The data sets' characteristics: a table with the `dataset` column and one row each, a dict
            `{dataset: {feature: value}}`, or the names of columns of `frame`.
        """
        maximize = as_flag(maximize, "maximize")
        return cls._of(
            [RunTable.from_columns(read_columns(frame, "frame"), dataset, score, maximize, meta_features)]
        )

    @classmethod
    def from_optuna(cls, studies: Any, *, meta_features: Any = None) -> Self:
        """Read the complete, feasible trials of Optuna studies, each on a data set of its own.

        Parameters
        ----------
        studies : optuna.Study, list of them, or dict
            A data set is named by its key in the dict, or else by the study's name.
        meta_features : table or dict, optional
            As in `from_frame`.
        """
        return cls._of(_imports.optuna_runs(studies, meta_features))

    @classmethod
    def from_search(
        cls, search: Any, *, dataset: str, score: str | None = None, meta_features: Any = None
    ) -> Self:
        """Read a fitted `GridSearchCV`, `RandomizedSearchCV`, `SMBOSearchCV` or the like.

        Parameters
        ----------
        search : estimator
            Anything with `cv_results_`. Of a halving search, the first round is read.
        dataset : str
            The name of the data set that it was fitted on.
        score : str, optional
            Which of several metrics to read; by default the one that `refit` names.
        meta_features : dict, optional
            That data set's characteristics.
        """
        return cls._of([_imports.search_runs(search, dataset, score, meta_features)])

    @classmethod
    def open(cls, path: str | os.PathLike[str], *, model: str | None = None) -> Self:
        """Read the complete, feasible trials that a storage file holds. A study's name is its data set's.

        Parameters
        ----------
        path : path
            The `storage` of earlier studies. It must exist.
        model : str, optional
            Read only this model's studies. A file of several models needs it. If the file has only other
            models, the experience is empty and a warning lists them.
        """
        if model is not None and not isinstance(model, str):
            raise TypeError(f"model must be a string, not {model!r}")
        database = Database(path, create=False)
        if model is not None and (models := model_names(database)) and model not in models:
            message = f"storage {database.path!r} has no study of model {model!r}, only of {models}"
            warn(message)
        return cls._of(_imports.stored_runs(database, model))

    @classmethod
    def bundled(cls, name: str) -> "Experience":
        """Load runs that come with fastls. The result's `space` holds their hyperparameters.

        Parameters
        ----------
        name : str
            "lightgbm", "xgboost", "hist_boosting" and "random_forest" are losses on tables of 1,000 to 20,000
            rows, for boosting at the best number of rounds. "svc", "adaboost" and "hist_gradient_boosting"
            are accuracies on small, standardised tables, and "classifiers" is the choice among those three,
            as a pipeline's step called "model".

        Examples
        --------
        >>> from fastls import tune
        >>> past = tune.Experience.bundled("svc")
        >>> list(past.space), len(past) // len(past.datasets)
        (['kernel', 'C', 'gamma', 'degree'], 288)
        """
        from fastls.tune.experience.bundled import load

        runs, space = load(name)
        return Experience._of([runs], space)

    @classmethod
    def from_datasets(
        cls,
        estimator: Any,
        space: Any,
        datasets: Mapping[Any, tuple[Any, Any]],
        *,
        n_iter: int = 100,
        cv: Any = None,
        scoring: Any = None,
        n_jobs: int | None = None,
        storage: str | os.PathLike[str] | None = None,
        model: str | None = None,
        random_state: Any = 0,
    ) -> Self:
        """Cross-validate the same configurations on each data set, and record its meta-features.

        Configurations that fail are left out, with a warning. If the first ten fail, the cause is raised.

        Parameters
        ----------
        estimator : scikit-learn estimator
        space : dict or list of dicts
            As in `SMBOSearchCV`.
        datasets : dict
            `{name: (X, y)}`.
        n_iter : int, default 100
            How many configurations to spread over the space, at most 100,000. A smaller space is run whole.
        cv, scoring, n_jobs
            As in scikit-learn's `cross_val_score`.
        storage : path, optional
            An SQLite file that keeps each score, in a study named after the data set. The same call
            resumes, also with more data sets. Another `cv` or `scoring` needs another file.
        model : str, optional
            As in `SMBOSearchCV`, which finds these runs in `storage` by itself.
        random_state : int, RandomState or Generator, default 0
            Picks the configurations.

        Examples
        --------
        >>> from sklearn.datasets import load_iris, load_wine
        >>> from sklearn.naive_bayes import GaussianNB
        >>> from fastls import tune
        >>> datasets = {"iris": load_iris(return_X_y=True), "wine": load_wine(return_X_y=True)}
        >>> len(tune.Experience.from_datasets(GaussianNB(), {"var_smoothing": [1e-9, 1e-3, 1]}, datasets))
        6
        """
        from fastls.tune.experience._measuring import measure  # scikit-learn takes a second to import

        options = {"cv": cv, "scoring": scoring, "n_jobs": n_jobs}
        return cls._of(measure(estimator, space, datasets, n_iter, options, storage, model, random_state))

    @property
    def datasets(self) -> list[Any]:
        """The data sets' names."""
        return list({str(name): name for runs in self._sources for name in runs.datasets}.values())

    @property
    def space(self) -> "SpaceLike | None":
        """The space that bundled experience covers; None for any other."""
        if isinstance(self._space, list):
            return [dict(alternative) for alternative in self._space]
        return None if self._space is None else dict(self._space)

    def without(self, *datasets: Any) -> Self:
        """The experience from all other data sets."""
        unwanted = {str(dataset_name(name)) for name in datasets}
        unknown = unwanted - set(map(str, self.datasets))
        if unknown:
            raise ValueError(f"datasets: the experience has no data set {min(unknown)!r}; see its .datasets")
        sources = []
        for runs in self._sources:
            keep = np.array([str(name) not in unwanted for name in runs.datasets])
            sources.append(runs if keep.all() else runs.take(keep[runs.codes]))
        return self._of(sources, self._space)

    def to_frame(self) -> Any:
        """The runs as a pandas frame: dataset, hyperparameters, score.

        Where some sources maximized and others minimized, the latter's scores are negated.
        """
        sources, empty = self._sources, np.empty(0)
        mixed = len({runs.maximize for runs in sources}) > 1
        scores = [-runs.scores if mixed and not runs.maximize else runs.scores for runs in sources]
        datasets = [object_array(runs.datasets)[runs.codes] for runs in sources]
        params = {
            name: np.concatenate([runs.column(name) for runs in sources])
            for name in dict.fromkeys(name for runs in sources for name in runs.columns)
        }
        return runs_frame(
            {"dataset": np.concatenate([empty, *datasets]), "score": np.concatenate([empty, *scores])}, params
        )

    def __len__(self) -> int:
        return sum(len(runs.scores) for runs in self._sources)

    def __add__(self, other: "Experience") -> Self:
        if not isinstance(other, Experience):
            return NotImplemented
        # If one study was read twice, only the reading with more runs is used.
        sources: dict[object, RunTable] = {}
        for runs in self._sources + other._sources:
            key = id(runs) if runs.origin is None else (runs.origin, *runs.datasets)
            if key not in sources or len(runs.scores) > len(sources[key].scores):
                sources[key] = runs
        return self._of(sources.values(), self._space or other._space)

    def __radd__(self, other: int) -> Self:
        """Lets `sum` join a list."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __repr__(self) -> str:
        return experience_overview(self._sources, self.datasets).text()

    def _repr_html_(self) -> str:
        return experience_overview(self._sources, self.datasets).html()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_sources": [runs.to_state() for runs in self._sources]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._sources = tuple(map(RunTable.from_state, vars(self)["_sources"]))

    @classmethod
    def _upgrade(cls, state: dict[str, Any], found: int) -> dict[str, Any]:
        if found < 2:
            state["_sources"] = [runs.to_state() for runs in state["_sources"]]
            del state["_unasked"]
        return state

    @classmethod
    def _of(cls, sources: Iterable[RunTable], space: Any = None) -> Self:
        experience = cls()
        experience._sources = tuple(runs for runs in sources if len(runs.scores))
        experience._space = space
        return experience


def tables_of(experience: object) -> tuple[RunTable, ...]:
    """The runs of an `experience` argument."""
    if experience is None:
        return ()
    if not isinstance(experience, Experience):
        raise TypeError(
            f"experience must be a tune.Experience or None, not {type(experience).__name__}; "
            "Experience.from_frame makes one from a table"
        )
    return experience._sources


def experience_of(tables: Iterable[RunTable]) -> Experience:
    return Experience._of(tables)
