"""The one cross-validation driver: the splits of `cv`, the loop over folds, and the curve that it gives."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from fastls import _native
from fastls._inputs import Doubles, as_count
from fastls._inputs._parts import Positions
from fastls._inputs._rows import check_order
from fastls._inputs._table import index_of
from fastls._output._progress import Progress
from fastls.linear.data._sample import Sample

Split = tuple[Positions, Positions]
_Fold = TypeVar("_Fold")

MSE = "neg_mean_squared_error"
DEFAULT_FOLDS = 5


class Curve(NamedTuple):
    """Each candidate's held-out scores, as candidates × columns × folds. Higher is better.

    A column is a target that chooses for itself, or an l1_ratio. `name` is the score's, as in scikit-learn.
    """

    candidates: Doubles
    scores: Doubles
    name: str

    @property
    def mean(self) -> Doubles:
        mean: Doubles = self.scores.mean(axis=2)
        return mean

    @property
    def best(self) -> Positions:
        """The position of each column's best candidate. A tie goes to the first."""
        best: Positions = np.nanargmax(self.mean, axis=0)
        return best

    def joined(self, more: "Curve") -> "Curve":
        candidates = np.concatenate([self.candidates, more.candidates])
        return Curve(candidates, np.concatenate([self.scores, more.scores]), self.name)

    def checked(self) -> "Curve":
        if np.isnan(self.mean).all(axis=0).any():
            raise ValueError(f"scoring gave NaN for every alpha: {self.name} is undefined on some split")
        return self


def cross_validate(
    candidates: Doubles, folds: Iterable[_Fold], evaluate: Callable[[_Fold, Doubles], Doubles], name: str
) -> Curve:
    """`evaluate` fits all candidates to a fold's training rows, and scores them as candidates × columns.

    An item of `folds` may stand for several, whose scores then have a third axis.
    """
    scores = []
    with Progress("Cross-validation", None, "fold") as progress:
        for fold in folds:
            scores.append(np.atleast_3d(evaluate(fold, candidates)))
            progress.advance(scores[-1].shape[2])
    return Curve(candidates, np.concatenate(scores, axis=2), name).checked()


class Choice(NamedTuple):
    """What a fitted model chose, for each column of its curve. `axis` names the sorted candidates."""

    curve: Curve
    chosen: Any
    axis: str = "alpha"
    note: str = ""


class Validated:
    """An estimator that chooses by cross-validation. List it before its other base classes."""

    cv: Any

    def _choice(self) -> Choice | None:
        """None if nothing was chosen."""
        raise NotImplementedError

    def get_metadata_routing(self) -> Any:
        """What scikit-learn's meta-estimators are to pass on: `groups`, if `cv` asks for them."""
        request = super().get_metadata_routing()  # type: ignore[misc]
        if request.fit.requests.get("groups") is None:
            wanted = bool(get_routing_for_object(self.cv).consumes("split", ["groups"]))
            request.fit.add_request(param="groups", alias=wanted)
        return request


def choice_of(model: Any) -> Choice | None:
    return model._choice() if isinstance(model, Validated) and hasattr(model, "coef_") else None


def check_sample(sample: Sample) -> None:
    if sample.count() < 2:
        raise ValueError("cross-validation needs 2 or more rows of positive weight, but there is 1 sample")
    _native.core.require_memory(16.0 * sample.x.n_rows, "cross-validation")


def refuse_groups(groups: Any) -> None:
    if groups is not None:
        raise ValueError("groups needs a cv that keeps groups together, such as GroupKFold()")


def fold_bounds(cv: Any, n_rows: int) -> list[int]:
    """The first row of each of `cv` consecutive folds, and the end."""
    count = as_count(cv, "cv", minimum=2)
    if count > n_rows:
        raise ValueError(f"cv asks for {count} folds, but only {n_rows} rows have a positive weight")
    size, longer = divmod(n_rows, count)
    return [i * size + min(i, longer) for i in range(count + 1)]


def splits(cv: Any, sample: Sample, X: Any, y: Any, groups: Any) -> Iterator[Split]:
    """The training and test rows of positive weight, for each split that has such test rows."""
    if isinstance(cv, Integral):
        refuse_groups(groups)
        counted = sample.counted()
        for first, end in pairwise(fold_bounds(cv, len(counted))):
            yield np.concatenate([counted[:first], counted[end:]]), counted[first:end]
        return
    check_order(index_of(X), index_of(groups), "groups")
    found = False
    for number, split in enumerate(check_cv(cv).split(X, y, groups)):
        train, test = (_positions(rows, sample, number) for rows in split)
        if len(test) and not len(train):
            raise ValueError(f"split {number} of cv has no training row of positive weight")
        if len(test):
            found = True
            yield train, test
    if not found:
        raise ValueError("cv gave no test row of positive weight (a generator of splits works only once)")


def _positions(rows: Any, sample: Sample, number: int) -> Positions:
    rows, n = np.asarray(rows), sample.x.n_rows
    if rows.dtype == bool and rows.shape == (n,):
        rows = np.flatnonzero(rows)
    if rows.ndim != 1 or (len(rows) and (rows.dtype.kind not in "iu" or rows.min() < -n or rows.max() >= n)):
        raise ValueError(f"split {number} of cv must hold positions among the {n} rows of X")
    positions: Positions = rows.astype(np.intp) % n
    return positions if sample.weights is None else positions[sample.weights[positions] > 0]
